"""The rules by which a finished fit labels any points."""

from dataclasses import dataclass

import numpy as np

from trackfit.clustering.distances import nearest_centres
from trackfit.core.arrays import Floats, Ints
from trackfit.core.units import NOISE
from trackfit.shapes.direct.paper import Partition, bezdek
from trackfit.shapes.models.model import ORIGIN, REDUNDANT, SIGMA, blank_model
from trackfit.shapes.models.point import CENTRE, Point
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.models.shape_geometry import columns_of, distance_kernel
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture


@dataclass
class NearestCentre:
    """For k-means and its kin, which are too quick to afford a Problem."""

    centres: Floats
    fuzzy: bool = False
    m: float = 1.0  # the power of a membership that weighs a point in a fit

    def models(self) -> Floats:
        models = np.tile(blank_model(self.centres.shape[1]), (len(self.centres), 1))
        models[:, ORIGIN : ORIGIN + self.centres.shape[1]] = self.centres
        return models

    def prototypes(self, points: Floats, weights: Floats, labels: Ints) -> list[Prototype]:
        models, (count, dimensions) = self.models(), self.centres.shape
        squares = weights * np.sum((points - self.centres[labels]) ** 2, axis=1)
        held = np.bincount(labels, weights > 0.0, count)
        variances = np.bincount(labels, squares, count) / (dimensions * np.maximum(held - 1, 1))
        models[:, SIGMA] = np.where(held > 1, np.sqrt(variances), np.inf)
        # Fuzzy centres can fall together, and then part their points by rounding alone.
        apart = nearest_centres(self.centres, self.centres)[2] > 1e-6 * variances if self.fuzzy else True
        models[:, REDUNDANT] = (held == 0) | ~np.asarray(apart)
        return [Point.from_model(model, dimensions) for model in models]

    def labels(self, points: Floats) -> Ints:
        return nearest_centres(points, self.centres)[0]

    def memberships(self, points: Floats) -> Floats:
        return bezdek(distance_kernel(CENTRE)(self.models(), columns_of(points))[0], self.m).T


@dataclass
class NearestShape:
    """The paper's rule: no noise, and no ends."""

    problem: Problem
    models: Floats
    fuzzy: bool
    m: float = 1.0
    centres = None

    def prototypes(self, points: Floats, weights: Floats, labels: Ints) -> list[Prototype]:
        return [self.problem.prototype(model) for model in self.models]

    def labels(self, points: Floats) -> Ints:
        return Partition(self.problem.with_points(points), self.models, self.m).labels()

    def memberships(self, points: Floats) -> Floats:
        return bezdek(Partition(self.problem.with_points(points), self.models, self.m).squares, self.m).T


@dataclass
class LikeliestShape(NearestShape):
    """The densest prototype at a point, unless the noise is denser."""

    noise: float = 1.0

    def labels(self, points: Floats) -> Ints:
        return Mixture(self.problem.with_points(points), self.models, self.noise).labels()

    def memberships(self, points: Floats) -> Floats:
        mixture = Mixture(self.problem.with_points(points), self.models, self.noise)
        memberships = np.zeros((len(points), len(self.models)))
        memberships[mixture.hits, mixture.owners] = mixture.memberships(POSTERIOR)
        return memberships


class NoPrototypes:
    """For an event in which nothing was found."""

    fuzzy, m, centres = False, 1.0, None

    def prototypes(self, points: Floats, weights: Floats, labels: Ints) -> list[Prototype]:
        return []

    def labels(self, points: Floats) -> Ints:
        return np.full(len(points), NOISE)

    def memberships(self, points: Floats) -> Floats:
        return np.zeros((len(points), 0))


Labeller = NearestCentre | NearestShape | NoPrototypes
