"""Prototypes over a background of noise: their entries in the engine's table, their selection and their refinement."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, offsets_of
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.refinement import refiner
from trackfit.engine.selection import select
from trackfit.shapes.models.least_squares import QUICK, Effort
from trackfit.shapes.models.model import COUNT
from trackfit.shapes.search.growing import lister, settler
from trackfit.shapes.search.problem import Scene, kinds_of

POSTERIOR = 1.0  # the temperature at which memberships are probabilities
LEAST_NOISE = 0.5  # points; clean data do not prove that noise is impossible
TINY = 1e-300


class Mixture:
    """Model k has the density densities[e] at point hits[e], for each entry e in offsets[k]:offsets[k + 1]."""

    def __init__(self, scene: Scene, models: Floats, noise: float) -> None:
        self.scene, self.models, self.noise = scene, models, noise
        parts = [
            lister(shape.geometry)(models[start:stop], rules, scene.cloud, noise)
            for shape, rules, start, stop in scene.runs(models)
        ]
        nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        self.counts, self.hits, self.densities = map(np.concatenate, zip(nothing, *parts, strict=True))
        self.offsets = offsets_of(self.counts)
        self.totals = np.bincount(self.hits, self.densities, scene.count).astype(float)
        self.rigid, self.effort = False, QUICK

    @property
    def owners(self) -> Ints:
        """The model of each entry."""
        return np.repeat(np.arange(len(self.models)), self.counts)

    def costs(self) -> Floats:
        """A prototype pays for its parameters, and for the points that it promises: so also for empty stretches."""
        return self.scene.prices(self.models) + self.models[:, COUNT]

    def table(self) -> Candidates:
        """For memberships and refinement, to which prices make no difference."""
        return Candidates(
            self.offsets, self.hits, np.log(self.densities / self.noise + TINY), self.models[:, COUNT].copy()
        )

    def memberships(self, temperature: float) -> Floats:
        shares = np.empty(len(self.hits))
        assign(self.table(), self.scene.count, temperature, shares)
        return shares

    def labels(self) -> Ints:
        labels, won = np.full(self.scene.count, -1), self.memberships(HARD) > 0.0
        labels[self.hits[won]] = self.owners[won]
        return labels

    def highest(self, start: int = 0, stop: int | None = None) -> Floats:
        """At each point, the highest density among a run of models."""
        entries, highest = (
            slice(self.offsets[start], self.offsets[-1 if stop is None else stop]),
            np.zeros_like(self.totals),
        )
        np.maximum.at(highest, self.hits[entries], self.densities[entries])
        return highest

    def objective(self, temperature: float) -> float:
        explained = np.maximum(self.highest(), self.noise) if temperature == HARD else self.totals + self.noise
        return float(self.costs().sum() - self.scene.weights @ np.log(explained / self.noise))

    def energy(self) -> float:
        """The objective with the background's own terms, by which mixtures with different noise can be compared."""
        return self.objective(POSTERIOR) + self.noise - self.scene.count * np.log(self.noise)

    def estimate_noise(self, densities: Floats, rounds: int) -> None:
        for _ in range(rounds):
            self.noise = float(self.scene.weights @ (self.noise / (self.noise + densities))) + LEAST_NOISE

    def selected(self, quotas: Ints) -> Floats:
        """The models that together do best.

        A candidate's count includes points that a rival may win, so it pays for its count point by point.
        """
        weights, ratios, owners = self.scene.weights[self.hits], self.densities / self.noise, self.owners
        shares = weights * ratios / (1.0 + ratios)
        per_share = self.models[:, COUNT] / (np.bincount(owners, shares, len(self.models)) + TINY)
        gains = weights * np.log1p(ratios) - shares * per_share[owners]
        candidates = Candidates(self.offsets, self.hits, gains, self.scene.prices(self.models))
        return self.models[select(candidates, self.scene.count, kinds_of(self.models), quotas)]

    def refine(self, temperatures: tuple[float, ...], rounds: int, tolerance: float, effort: Effort = QUICK) -> None:
        table, shares, self.effort = self.table(), np.empty(len(self.hits)), effort
        assign(table, self.scene.count, temperatures[0], shares)
        _refine(self, table, shares, self.scene.count, np.array(temperatures), rounds, tolerance)

    def settle(self) -> None:
        """Bring the densities up to date with the geometry."""
        for shape, rules, start, stop in self.scene.runs(self.models):
            entries = self.offsets[start : stop + 1], self.hits, self.densities
            state = self.totals, self.noise, self.rigid
            settler(shape.geometry)(self.models[start:stop], rules, self.scene.cloud, *entries, *state)
        if not self.rigid:
            self.estimate_noise(self.totals, 2)

    def worths(self) -> Floats:
        """By how much the objective would rise without each model."""
        totals = self.totals[self.hits] + self.noise
        gains = self.scene.weights[self.hits] * np.log(totals / np.maximum(totals - self.densities, self.noise))
        return np.bincount(self.owners, gains, len(self.models)) - self.costs()

    def needless(self) -> Ints:
        """The models, weakest first, without any one of which the energy would be lower."""
        weights, costs, worths = self.scene.weights, self.costs(), self.worths()
        found = []
        for k in worths.argsort():
            # Its points would go to the noise, which then explains all others a little better.
            count, entries = self.models[k, COUNT], slice(self.offsets[k], self.offsets[k + 1])
            if worths[k] > count * np.log1p(count / self.noise):
                continue
            without = self.totals + self.noise + count
            without[self.hits[entries]] -= self.densities[entries]
            loss = weights @ np.log((self.totals + self.noise) / np.maximum(without, self.noise))
            if min(worths[k], loss - costs[k] + count) < 0.0:
                found.append(k)
        return np.array(found, np.int64)


def _refit(mixture: Mixture, table: Candidates, shares: Floats) -> None:
    scene = mixture.scene
    scene.refit(mixture.models, table.offsets, table.hits, shares * scene.weights[table.hits], mixture.effort)
    mixture.settle()
    np.log(mixture.densities / mixture.noise + TINY, out=table.gains)
    table.costs[:] = mixture.models[:, COUNT]
    table.costs[:1] += mixture.noise - scene.count * np.log(mixture.noise)  # so that rounds can be compared


_refine = refiner(_refit)
