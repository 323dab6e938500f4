"""Prototypes over a background of noise: the points near each, their selection and their refinement."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, offsets_of
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.refinement import refiner
from trackfit.engine.selection import select
from trackfit.shapes.models.least_squares import QUICK, StopRule
from trackfit.shapes.models.model import COUNT
from trackfit.shapes.search.growing import entries_kernel, update_kernel
from trackfit.shapes.search.problem import Problem, kinds_of
from trackfit.shapes.shape_settings import SETTINGS

POSTERIOR = 1.0  # the temperature at which memberships are probabilities
TINY = 1e-300


class Mixture:
    """Model k has the density densities[e] at point hits[e], for each entry e in offsets[k]:offsets[k + 1]."""

    def __init__(self, problem: Problem, models: Floats, noise: float) -> None:
        self.problem, self.models, self.noise = problem, models, noise
        parts = [
            entries_kernel(shape.geometry)(models[start:stop], setup, problem.index, noise)
            for shape, setup, start, stop in problem.runs(models)
        ]
        nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        self.counts, self.hits, self.densities = map(np.concatenate, zip(nothing, *parts, strict=True))
        self.offsets = offsets_of(self.counts)
        self.totals = np.bincount(self.hits, self.densities, problem.count).astype(float)
        self.geometry_only, self.stop_rule = False, QUICK

    @property
    def owners(self) -> Ints:
        """The model of each entry."""
        return np.repeat(np.arange(len(self.models)), self.counts)

    def costs(self) -> Floats:
        """A prototype pays for its parameters, and for the points that it predicts, and so also for empty stretches."""
        return self.problem.parameter_costs(self.models) + self.models[:, COUNT]

    def candidates(self) -> Candidates:
        """For memberships and refinement, to which the costs of parameters make no difference."""
        gains = np.log(self.densities / self.noise + TINY)
        return Candidates(self.offsets, self.hits, gains, self.models[:, COUNT].copy())

    def memberships(self, temperature: float) -> Floats:
        shares = np.empty(len(self.hits))
        assign(self.candidates(), self.problem.count, temperature, shares)
        return shares

    def labels(self) -> Ints:
        labels, won = np.full(self.problem.count, -1), self.memberships(HARD) > 0.0
        labels[self.hits[won]] = self.owners[won]
        return labels

    def highest(self, kind: int | None = None) -> Floats:
        """At each point, the highest density among the models, or among those of one kind."""
        ends = [0, -1] if kind is None else kinds_of(self.models).searchsorted([kind, kind + 1])
        entries, highest = slice(*self.offsets[ends]), np.zeros_like(self.totals)
        np.maximum.at(highest, self.hits[entries], self.densities[entries])
        return highest

    def objective(self, temperature: float) -> float:
        explained = np.maximum(self.highest(), self.noise) if temperature == HARD else self.totals + self.noise
        return float(self.costs().sum() - self.problem.weights @ np.log(explained / self.noise))

    def full_objective(self) -> float:
        """The objective with the background's own terms, by which mixtures with different noise can be compared."""
        return self.objective(POSTERIOR) + self.noise - self.problem.count * np.log(self.noise)

    def estimate_noise(self, densities: Floats, rounds: int) -> None:
        for _ in range(rounds):
            self.noise = float(self.problem.weights @ (self.noise / (self.noise + densities))) + SETTINGS.min_noise

    def selected(self, quotas: Ints) -> Floats:
        """The models that together do best.

        A candidate's count includes points that a rival may win, so it pays for its count point by point.
        """
        weights, ratios, owners = self.problem.weights[self.hits], self.densities / self.noise, self.owners
        shares = weights * ratios / (1.0 + ratios)
        per_share = self.models[:, COUNT] / (np.bincount(owners, shares, len(self.models)) + TINY)
        gains = weights * np.log1p(ratios) - shares * per_share[owners]
        candidates = Candidates(self.offsets, self.hits, gains, self.problem.parameter_costs(self.models))
        return self.models[select(candidates, self.problem.count, kinds_of(self.models), quotas)]

    def refine(
        self, temperatures: tuple[float, ...], rounds: int, tolerance: float, stop_rule: StopRule = QUICK
    ) -> None:
        candidates, shares, self.stop_rule = self.candidates(), np.empty(len(self.hits)), stop_rule
        assign(candidates, self.problem.count, temperatures[0], shares)
        _refine(self, candidates, shares, self.problem.count, np.array(temperatures), rounds, tolerance)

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
        totals = self.totals[self.hits] + self.noise
        gains = self.problem.weights[self.hits] * np.log(totals / np.maximum(totals - self.densities, self.noise))
        return np.bincount(self.owners, gains, len(self.models)) - self.costs()

    def needless(self) -> Ints:
        """The models, weakest first, without any one of which the objective would be lower."""
        weights, costs, net_gains = self.problem.weights, self.costs(), self.net_gains()
        found = []
        for k in net_gains.argsort():
            # Its points would go to the noise, which then explains all others a little better.
            count, entries = self.models[k, COUNT], slice(self.offsets[k], self.offsets[k + 1])
            if net_gains[k] > count * np.log1p(count / self.noise):
                continue
            without = self.totals + self.noise + count
            without[self.hits[entries]] -= self.densities[entries]
            loss = weights @ np.log((self.totals + self.noise) / np.maximum(without, self.noise))
            if min(net_gains[k], loss - costs[k] + count) < 0.0:
                found.append(k)
        return np.array(found, np.int64)


def _refit(mixture: Mixture, candidates: Candidates, shares: Floats) -> None:
    problem = mixture.problem
    problem.refit(
        mixture.models, mixture.offsets, mixture.hits, shares * problem.weights[mixture.hits], mixture.stop_rule
    )
    mixture.update()
    np.log(mixture.densities / mixture.noise + TINY, out=candidates.gains)
    candidates.costs[:] = mixture.models[:, COUNT]
    candidates.costs[:1] += mixture.noise - problem.count * np.log(mixture.noise)  # so that rounds can be compared


_refine = refiner(_refit)
