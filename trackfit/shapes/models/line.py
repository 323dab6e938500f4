"""Line segments, in the plane and in space."""

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.core.maths.vectors import across, cross, unit
from trackfit.shapes.models.arc import ARC
from trackfit.shapes.models.frame import SHIFT_V, SHIFT_W, TURN_V, TURN_W, as_vec, framed_model
from trackfit.shapes.models.model import FIRST, LAST, U
from trackfit.shapes.models.prototype import Prototype, Shape, checked_vector


class Line(Prototype):
    """The `point` in the middle of a segment, and its unit `direction`. Built by hand, it spans point ± direction."""

    PARAMETERS = ("point", "direction")

    def __init__(self, point: ArrayLike, direction: ArrayLike) -> None:
        point = checked_vector("point", point, (2, 3))
        direction = checked_vector("direction", direction, (len(point),), is_direction=True)
        self.model, self.dimensions = _model_along(point, direction), len(point)
        self.model[FIRST], self.model[LAST] = -np.linalg.norm(direction), np.linalg.norm(direction)

    @property
    def point(self) -> Floats:
        return self.at(0.5 * (self.model[FIRST] + self.model[LAST]))

    @property
    def direction(self) -> Floats:
        return self.model[U : U + self.dimensions].T.copy()


def _model_along(point: Floats, direction: Floats) -> Floats:
    u = unit(as_vec(direction))
    return framed_model(point, u, cross(u, across(u)))


def principal_axes(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean, and unit vectors in rows from the largest variance to the smallest."""
    mean = weights @ points / weights.sum()
    return mean, np.linalg.eigh((points - mean).T * weights @ (points - mean))[1].T[::-1]


def start(points: Floats, weights: Floats) -> list[Floats]:
    mean, axes = principal_axes(points, weights)
    return [_model_along(mean, axes[0])]


STEPS = {2: (SHIFT_V, TURN_W), 3: (SHIFT_V, SHIFT_W, TURN_V, TURN_W)}
LINE = Line.shape = Shape("line", ARC, Line, STEPS.get, start, sample_size=2)
