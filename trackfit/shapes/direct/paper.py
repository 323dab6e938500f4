"""The objective of Belashev and Dolgy (doi:10.17076/mat151): no noise, no costs, and shapes without ends.

It is the sum over points and prototypes of weight x membership^m x squared distance. Hard memberships are m = 1.
"""

from functools import cached_property

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.engine.objective import Candidates
from trackfit.engine.refinement import refiner
from trackfit.shapes.models.least_squares import CAREFUL, EXACT, Effort
from trackfit.shapes.models.measuring import measure
from trackfit.shapes.models.model import REDUNDANT, SIGMA
from trackfit.shapes.search.problem import Scene, kinds_of

TRIALS_PER_PROTOTYPE, MAX_TRIALS = 12, 150
TRIAL_WORK = 3e7  # distances, after which no further trial begins
MAX_ROUNDS = 500


def bezdek(squares: Floats, m: float) -> Floats:
    """Memberships from squared distances (prototypes x points): in proportion to distance^(-2 / (m - 1))."""
    if m == 1.0:
        return (np.arange(len(squares))[:, None] == squares.argmin(axis=0)).astype(float)
    nearest = squares.min(axis=0)
    shares = np.divide(nearest, squares, out=np.ones_like(squares), where=squares > nearest) ** (1.0 / (m - 1.0))
    return shares / shares.sum(axis=0)


class Partition:
    """Models that share all the points among them."""

    def __init__(self, scene: Scene, models: Floats, m: float) -> None:
        self.scene, self.models, self.m, self.effort = scene, models, m, CAREFUL
        self.squares, self.places = np.empty((2, len(models), scene.count))
        self.offsets = np.arange(len(models) + 1) * scene.count
        self.measure()

    @cached_property
    def hits(self) -> Ints:
        """Every point, for each model. Only a refit needs them."""
        return np.tile(np.arange(self.scene.count), len(self.models))

    def measure(self) -> None:
        for shape, _, start, stop in self.scene.runs(self.models):
            measured = measure(shape.geometry)(self.models[start:stop], self.scene.columns)
            self.squares[start:stop], self.places[start:stop] = measured
        np.fmin(self.squares, 1e300, out=self.squares)  # a fit that broke down attracts no points

    def labels(self) -> Ints:
        return self.squares.argmin(axis=0)

    def pulls(self) -> Floats:
        return bezdek(self.squares, self.m) ** self.m * self.scene.weights

    def objective(self) -> float:
        return float(np.vdot(self.pulls(), self.squares))

    def outline(self, kinds: list[bool]) -> None:
        """Set the extents and widths of the models of some kinds from the points nearest to them."""
        labels = self.labels()
        for k in np.flatnonzero(np.array(kinds)[kinds_of(self.models)]):
            own = labels == k
            self.scene.outline(self.models[k], self.squares[k, own], self.places[k, own], self.scene.weights[own])

    def refine(self, rounds: int, tolerance: float, effort: Effort = CAREFUL) -> "Partition":
        """Refit and reassign until a round wins less than this share of the objective."""
        pulls, self.effort = self.pulls().ravel(), effort
        table = Candidates(self.offsets, self.hits, self.squares.ravel(), np.zeros(len(self.models)))
        _refine(
            self, table, pulls, self.scene.count, np.array([self.m]), rounds, tolerance * float(pulls @ table.gains)
        )
        return self

    def finish(self) -> None:
        """Describe the final models."""
        self.outline([True] * len(self.scene.shapes))
        held = np.bincount(self.labels(), self.scene.weights > 0.0, len(self.models))
        across = np.array([rules.freedom.across for rules in self.scene.rules])[kinds_of(self.models)]
        if not self.scene.sigma:  # an exact fit leaves nothing from which to tell the scatter
            self.models[across * held <= self.scene.n_steps[kinds_of(self.models)], SIGMA] = np.inf
        self.models[held == 0, REDUNDANT] = 1.0


def _refit(partition: Partition, table: Candidates, pulls: Floats) -> None:
    partition.scene.refit(partition.models, table.offsets, table.hits, pulls, partition.effort)
    partition.measure()
    winding = [shape.geometry.winds for shape in partition.scene.shapes]
    if any(winding):
        partition.outline(winding)
    pulls[:] = partition.pulls().ravel()


def _total(table: Candidates, n_points: int, m: float, pulls: Floats) -> float:
    """Here the table holds squared distances in place of gains, and the refit has already shared out the points."""
    return float(pulls @ table.gains)


_refine = refiner(_refit, _total)


def completed(scene: Scene, models: Floats, m: float) -> Partition:
    """Add the prototypes that the counts still ask for, each on the points that are served worst."""
    for kind in scene.missing(models):
        members = np.arange(scene.count)
        if len(models):
            errors = Partition(scene, models, m).squares.min(axis=0) * scene.weights
            members = errors.argsort()[-max(scene.count // (len(models) + 1), scene.n_steps[kind]) :]
        models = scene.joined(models, scene.fitted_to(kind, members)[None])
    return Partition(scene, models, m)


def shaken(best: Partition) -> Partition:
    """Replace one prototype after another by a random one, and keep what helps.

    This serves points that do not lie on the shapes, where there is nothing for proposals to grow along.
    """
    scene, lowest = best.scene, best.objective()
    trials = min(TRIALS_PER_PROTOTYPE * len(best.models), MAX_TRIALS, int(TRIAL_WORK / (10 * best.squares.size)))
    for turn in range(max(trials, 1)):
        k = turn % len(best.models)
        kind = kinds_of(best.models)[k]
        errors = np.delete(best.squares, k, axis=0).min(axis=0) if len(best.models) > 1 else np.ones(scene.count)
        fewest = -(-scene.n_steps[kind] // scene.rules[kind].freedom.across) * (1 + scene.shapes[kind].geometry.winds)
        drawn = (errors * scene.weights / scene.random.exponential(size=scene.count)).argsort()[-fewest:]
        models = best.models.copy()
        models[k] = scene.fitted_to(kind, np.arange(scene.count) if turn == 0 else drawn)
        models[k, REDUNDANT] = best.models[k, REDUNDANT]
        trial = Partition(scene, models, best.m).refine(30, 1e-3)
        if trial.objective() < lowest * (1.0 - 1e-9):
            best, lowest = trial, trial.objective()
    return best


def converged(partition: Partition) -> Partition:
    return partition.refine(MAX_ROUNDS, 1e-13, EXACT)
