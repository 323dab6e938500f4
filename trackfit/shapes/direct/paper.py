"""The objective of Belashev and Dolgy (doi:10.17076/mat151): no noise, no costs, and shapes without ends.

It is the sum over points and prototypes of weight x membership^m x squared distance. Hard memberships are m = 1.
"""

from functools import cached_property

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.maths.random import next_uniforms
from trackfit.engine.refinement import refiner
from trackfit.shapes.models.least_squares import CAREFUL, StopRule
from trackfit.shapes.models.model import REDUNDANT, SIGMA
from trackfit.shapes.models.shape_geometry import distance_kernel
from trackfit.shapes.search.problem import Problem, kinds_of

TRIALS_PER_PROTOTYPE, MAX_TRIALS = 12, 150
TRIAL_WORK = 3e7  # distances, after which no further trial begins


def bezdek(squares: Floats, m: float) -> Floats:
    """Memberships from squared distances (prototypes x points): in proportion to distance^(-2 / (m - 1))."""
    if m == 1.0:
        return (np.arange(len(squares))[:, None] == squares.argmin(axis=0)).astype(float)
    nearest = squares.min(axis=0)
    shares = np.divide(nearest, squares, out=np.ones_like(squares), where=squares > nearest) ** (1.0 / (m - 1.0))
    return shares / shares.sum(axis=0)


class Partition:
    """Models that share all the points among them."""

    def __init__(self, problem: Problem, models: Floats, m: float) -> None:
        self.problem, self.models, self.m, self.stop_rule = problem, models, m, CAREFUL
        self.squares, self.places = np.empty((2, len(models), problem.count))
        self.offsets = np.arange(len(models) + 1) * problem.count
        self.measure()

    @cached_property
    def hits(self) -> Ints:
        """Every point, for each model. Only a refit needs them."""
        return np.tile(np.arange(self.problem.count), len(self.models))

    def measure(self) -> None:
        for shape, _, start, stop in self.problem.runs(self.models):
            measured = distance_kernel(shape.geometry)(self.models[start:stop], self.problem.columns)
            self.squares[start:stop], self.places[start:stop] = measured
        np.fmin(self.squares, 1e300, out=self.squares)  # a fit that broke down attracts no points

    def labels(self) -> Ints:
        return self.squares.argmin(axis=0)

    def fit_weights(self) -> Floats:
        return bezdek(self.squares, self.m) ** self.m * self.problem.weights

    def objective(self) -> float:
        return float(np.vdot(self.fit_weights(), self.squares))

    def set_extents(self, kinds: Bools) -> None:
        """Set the extents and widths of the models of some kinds from the points nearest to them."""
        labels = self.labels()
        for k in np.flatnonzero(kinds[kinds_of(self.models)]):
            own = np.flatnonzero(labels == k)
            self.problem.set_extent(self.models[k], own, self.squares[k, own], self.places[k, own])

    def refine(self, rounds: int, tolerance: float, stop_rule: StopRule = CAREFUL) -> "Partition":
        """Refit and reassign until a round wins less than this share of the objective."""
        fit_weights, self.stop_rule = self.fit_weights().ravel(), stop_rule
        tolerance *= float(fit_weights @ self.squares.ravel())
        _refine(self, self, fit_weights, self.problem.count, np.array([self.m]), rounds, tolerance)
        return self

    def finish(self) -> None:
        """Describe the final models."""
        self.set_extents(np.ones(len(self.problem.shapes), bool))
        held = np.bincount(self.labels(), self.problem.weights > 0.0, len(self.models))
        across = np.array([setup.free.across for setup in self.problem.setups])[kinds_of(self.models)]
        if not self.problem.sigma:  # an exact fit leaves nothing from which to tell the scatter
            self.models[across * held <= self.problem.n_steps[kinds_of(self.models)], SIGMA] = np.inf
        self.models[held == 0, REDUNDANT] = 1.0


def _refit(partition: Partition, _: Partition, fit_weights: Floats) -> None:
    problem = partition.problem
    problem.refit(partition.models, partition.offsets, partition.hits, fit_weights, partition.stop_rule)
    partition.measure()
    if problem.has_turns.any():
        partition.set_extents(problem.has_turns)


def _share(partition: Partition, n_points: int, m: float, fit_weights: Floats) -> float:
    """Fill in the weights of the next refit, and return the objective."""
    fit_weights[:] = partition.fit_weights().ravel()
    return float(fit_weights @ partition.squares.ravel())


_refine = refiner(_refit, _share)


def completed(problem: Problem, models: Floats, m: float) -> Partition:
    """Add the prototypes that the counts still ask for, each on the points that are served worst."""
    for kind in problem.missing(models):
        members = np.arange(problem.count)
        if len(models):
            errors = Partition(problem, models, m).squares.min(axis=0) * problem.weights
            members = errors.argsort()[-max(problem.count // (len(models) + 1), problem.n_steps[kind]) :]
        models = problem.joined(models, problem.fitted_to(kind, members)[None])
    return Partition(problem, models, m)


def with_random_restarts(best: Partition) -> Partition:
    """Replace one prototype after another by a random one, and keep what helps.

    This serves points that do not lie on the shapes, where there is nothing for proposals to grow along.
    """
    problem, lowest = best.problem, best.objective()
    trials = min(TRIALS_PER_PROTOTYPE * len(best.models), MAX_TRIALS, int(TRIAL_WORK / (10 * best.squares.size)))
    for attempt in range(max(trials, 1)):
        k = attempt % len(best.models)
        kind = kinds_of(best.models)[k]
        errors = np.delete(best.squares, k, axis=0).min(axis=0) if len(best.models) > 1 else np.ones(problem.count)
        size = problem.shapes[kind].min_points(problem.dimensions) * (1 + problem.shapes[kind].geometry.has_turns)
        drawn = (errors * problem.weights / -np.log(next_uniforms(problem.stream, problem.count))).argsort()[-size:]
        models = best.models.copy()
        models[k] = problem.fitted_to(kind, np.arange(problem.count) if attempt == 0 else drawn)
        models[k, REDUNDANT] = best.models[k, REDUNDANT]
        trial = Partition(problem, models, best.m).refine(30, 1e-3)
        if trial.objective() < lowest * (1.0 - 1e-9):
            best, lowest = trial, trial.objective()
    return best
