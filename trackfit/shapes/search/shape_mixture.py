"""Prototypes over a background of noise: the points near each, their selection and their refinement."""

from math import log
from typing import Any

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, offsets_of
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.refinement import refiner
from trackfit.engine.selection import select
from trackfit.shapes.models.least_squares import CAREFUL, QUICK, StopRule
from trackfit.shapes.models.model import COUNT, KIND
from trackfit.shapes.search import entry_sums
from trackfit.shapes.search.nearby import entries_kernel, update_kernel
from trackfit.shapes.search.problem import Problem, kinds_of

POSTERIOR = 1.0  # the temperature at which memberships are probabilities
NEGLIGIBLE_GAIN = 1e-3  # entries far out in the tails would make rivals of nearly all candidates
NO_ENTRIES = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)


class Mixture:
    """Model k has the density densities[e] at point hits[e], for each entry e in offsets[k]:offsets[k + 1]."""

    def __init__(self, problem: Problem, models: Floats, noise: float) -> None:
        self.problem, self.models, self.noise = problem, models, float(noise)
        parts: list[Any] = [
            entries_kernel(shape.geometry)(models[start:stop], setup, problem.index, noise)
            for shape, setup, start, stop in problem.runs(models)
        ]
        if len(parts) != 1:
            parts = [[np.concatenate(pieces) for pieces in zip(NO_ENTRIES, *parts, strict=True)]]
        self.counts, self.hits, self.densities = parts[0]
        self.offsets = offsets_of(self.counts)
        self.totals = np.bincount(self.hits, self.densities, problem.count).astype(float)
        self.geometry_only, self.stop_rule = False, QUICK

    @property
    def owners(self) -> Ints:
        """The model of each entry."""
        return np.arange(len(self.models)).repeat(self.counts)

    def memberships(self, temperature: float) -> Floats:
        shares = np.empty(len(self.hits))
        _share(self, self.problem.count, temperature, shares)
        return shares

    def labels(self) -> Ints:
        return entry_sums.densest(self.offsets, self.hits, self.densities, self.problem.count, self.noise)[0]

    def highest(self, kind: int | None = None) -> Floats:
        """At each point, the highest density among the models, or among those of one kind."""
        start, stop = (0, len(self.models)) if kind is None else self.models[:, KIND].searchsorted([kind, kind + 1])
        return entry_sums.densest(self.offsets[start : stop + 1], self.hits, self.densities, self.problem.count, 0.0)[1]

    def objective(self, temperature: float) -> float:
        """A prototype pays for its parameters, and for the points that it predicts, and so also for empty stretches."""
        totals = np.maximum(self.highest() - self.noise, 0.0) if temperature == HARD else self.totals
        gain = entry_sums.posterior(self.hits, self.densities, totals, self.problem.weights, self.noise, NO_ENTRIES[2])
        return float((self.problem.parameter_costs(self.models) + self.models[:, COUNT]).sum()) - gain

    def noise_terms(self) -> float:
        return self.noise - self.problem.count * log(self.noise)

    def full_objective(self) -> float:
        """The objective with the background's own terms, by which mixtures with different noise can be compared."""
        return self.objective(POSTERIOR) + self.noise_terms()

    def estimate_noise(self, densities: Floats, steps: int) -> None:
        self.noise = entry_sums.noise_count(self.problem.weights, densities, self.noise, steps)

    def selected(self, quotas: Ints) -> Floats:
        """The models that together do best."""
        problem, entries = self.problem, (self.offsets, self.hits, self.densities)
        gains = entry_sums.selection_gains(self.models, *entries, problem.weights, self.noise)
        kept = np.flatnonzero(gains > NEGLIGIBLE_GAIN)
        offers = kept.searchsorted(self.offsets), self.hits[kept], gains[kept]
        candidates = Candidates(*offers, problem.parameter_costs(self.models))
        return self.models[select(candidates, problem.count, kinds_of(self.models), quotas)]

    def refine(self, temperatures: tuple[float, ...], steps: int, tolerance: float, rule: StopRule = QUICK) -> None:
        self.stop_rule = rule
        shares = self.memberships(temperatures[0])
        _refine(self, self, shares, self.problem.count, np.array(temperatures), steps, tolerance)

    def settle(self) -> None:
        """Refine until the likelihood hardly rises."""
        self.refine((POSTERIOR,), 50, 0.05, CAREFUL)

    def pruned(self, steps: int, tolerance: float, rule: StopRule = QUICK) -> "Mixture":
        """Refine the models, and drop any that then do not pay."""
        self.refine((POSTERIOR,), steps, tolerance, rule)
        needless = np.concatenate([np.flatnonzero(self.problem.is_blob(self.models)), self.needless()])
        if len(needless) == 0:
            return self
        weakest = needless[: (len(needless) + 1) // 2]  # the others may pay once these are gone
        return Mixture(self.problem, np.delete(self.models, weakest, axis=0), self.noise).pruned(steps, tolerance, rule)

    def update(self) -> None:
        """Bring the densities up to date with the geometry."""
        for shape, setup, start, stop in self.problem.runs(self.models):
            entries = self.offsets[start : stop + 1], self.hits, self.densities
            state = self.totals, self.noise, self.geometry_only
            update_kernel(shape.geometry)(self.models[start:stop], setup, self.problem.index, *entries, *state)
        if not self.geometry_only:
            self.estimate_noise(self.totals, 2)

    def net_gains(self) -> Floats:
        """By how much the objective would rise without each model."""
        return self._judged()[0]

    def needless(self) -> Ints:
        """The models, weakest first, without any one of which the objective would be lower."""
        gains, needless = self._judged()
        order = gains.argsort()
        return order[needless[order]]

    def _judged(self) -> tuple[Floats, Bools]:
        entries = self.offsets, self.hits, self.densities, self.totals
        costs = self.problem.parameter_costs(self.models)
        return entry_sums.net_gains(self.models, costs, *entries, self.problem.weights, self.noise)


def _refit(mixture: Mixture, _: Mixture, shares: Floats) -> None:
    weights = shares * mixture.problem.weights[mixture.hits]
    mixture.problem.refit(mixture.models, mixture.offsets, mixture.hits, weights, mixture.stop_rule)
    mixture.update()


def _share(mixture: Mixture, n_points: int, temperature: float, shares: Floats) -> float:
    """Fill in the memberships. Returns the full objective without the costs of parameters, which refits hardly move."""
    hits, densities, noise = mixture.hits, mixture.densities, mixture.noise
    if temperature == POSTERIOR:  # the usual case needs no logarithm of each entry
        gain = entry_sums.posterior(hits, densities, mixture.totals, mixture.problem.weights, noise, shares)
    else:
        gains, costs = np.log(densities / noise + 1e-300), np.zeros(len(mixture.models))
        gain = -assign(Candidates(mixture.offsets, hits, gains, costs), n_points, temperature, shares)
    return mixture.models[:, COUNT].sum() + mixture.noise_terms() - gain


_refine = refiner(_refit, _share)
