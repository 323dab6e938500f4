"""Points, in any number of dimensions: the centres of round clusters."""

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, routine
from trackfit.shapes.models.least_squares import StopRule, Workspace
from trackfit.shapes.models.model import ORIGIN, blank_model
from trackfit.shapes.models.prototype import Prototype, Shape, Support, checked_vector
from trackfit.shapes.models.shape_geometry import FreeParameters, ShapeGeometry
from trackfit.shapes.models.uncertainty import Uncertainty


class Point(Prototype):
    """A cluster's `center`."""

    PARAMETERS = ("center",)

    def __init__(self, center: ArrayLike) -> None:
        self.dimensions = int(np.size(center))
        self.model = _model_at(checked_vector("center", center, (self.dimensions,)))

    @property
    def center(self) -> Floats:
        return self.model[ORIGIN : ORIGIN + self.dimensions].T.copy()

    def _estimate_uncertainty(self, support: Support) -> Uncertainty:
        steps = self.sigma * np.eye(self.dimensions, len(self.model), ORIGIN)
        variations = np.stack([self.model + steps, self.model - steps], axis=1)
        return Uncertainty(variations, np.full(self.dimensions, 0.5 / np.sqrt(support.weights.sum())), 0.0, 0.0)


def _model_at(center: Floats) -> Floats:
    model = blank_model(len(center))
    model[ORIGIN : ORIGIN + len(center)] = center
    return model


@formula
def gap(model: Floats, columns: Floats, i: int) -> float:
    square = 0.0
    for axis in range(len(columns)):
        square += (columns[axis, i] - model[ORIGIN + axis]) ** 2
    return square


@formula
def project(model: Floats, columns: Floats, i: int) -> tuple[float, float]:
    return gap(model, columns, i), 0.0


@formula
def length(model: Floats, t: float) -> float:
    return 0.0


@routine
def refit(
    model: Floats,
    columns: Floats,
    members: Ints,
    weights: Floats,
    free: FreeParameters,
    stop_rule: StopRule,
    workspace: Workspace,
) -> None:
    """The weighted mean."""
    for axis in free.steps:
        total = moment = 0.0
        for j in range(len(members)):
            total += weights[j]
            moment += weights[j] * (columns[axis, members[j]] - model[ORIGIN + axis])
        if total > 0.0:
            model[ORIGIN + axis] += moment / total


@routine
def move(model: Floats, step: Floats) -> None:
    for axis in range(len(step)):
        model[ORIGIN + axis] += step[axis]


def trace(model: Floats, t: Floats) -> Floats:
    return np.zeros((*t.shape, 1)) + model[ORIGIN:].T


def start(points: Floats, weights: Floats) -> list[Floats]:
    return [_model_at(weights @ points / weights.sum())]


CENTRE = ShapeGeometry(project, gap, length, refit, move, trace, step_powers=np.ones, is_curve=False)
POINT = Point.shape = Shape("point", CENTRE, Point, lambda dimensions: tuple(range(dimensions)), start)
