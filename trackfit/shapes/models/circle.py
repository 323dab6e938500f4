"""Circles and their arcs, in the plane and in space."""

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.core.maths.vectors import Vec, across, cross, unit
from trackfit.shapes.models.arc import ARC, BEND, CURVATURE
from trackfit.shapes.models.frame import (
    SHIFT_V,
    SHIFT_W,
    TURN_U,
    TURN_V,
    TURN_W,
    as_vec,
    framed_model,
    from_frame,
    in_space,
)
from trackfit.shapes.models.helical_start import circle_centres
from trackfit.shapes.models.line import principal_axes
from trackfit.shapes.models.model import FIRST, LAST, W
from trackfit.shapes.models.prototype import Prototype, Shape, checked_length, checked_vector, plain

FLATTEST = 1e-100  # the curvature that stands for 0, so that a straight arc has a huge radius and no NaN


class Circle(Prototype):
    """A circle's `center` and `radius`, and in space the unit `normal` of its plane."""

    def __init__(self, center: ArrayLike, radius: float, normal: ArrayLike = (0, 0, 1)) -> None:
        center, radius = checked_vector("center", center, (2, 3)), checked_length("radius", radius)
        w = unit(Vec(*checked_vector("normal", normal, (3,), is_direction=True)))
        w = w if len(center) == 3 else Vec(0.0, 0.0, 1.0)
        self.model, self.dimensions = _model_about(center, radius, np.array(across(w)), np.array(w)), len(center)
        self.model[FIRST], self.model[LAST] = -np.pi * radius, np.pi * radius

    @property
    def PARAMETERS(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("center", "radius", "normal")[: self.dimensions]

    @property
    def curvature(self) -> float:
        return abs(float(self.model[CURVATURE]))

    @property
    def center(self) -> Floats:
        return from_frame(self.model, 0.0, self._signed_radius, 0.0)[..., : self.dimensions]

    @property
    def radius(self) -> float:
        return abs(self._signed_radius)

    @property
    def _signed_radius(self) -> float:
        return plain(1.0 / np.where(self.model[CURVATURE] == 0.0, FLATTEST, self.model[CURVATURE]))

    @property
    def normal(self) -> Floats:
        return self.model[W : W + 3].T.copy()

    @property
    def turns(self) -> float:
        return self.length * self.curvature / (2 * np.pi)

    @property
    def curvature_error(self) -> float:
        """Unlike the radius's, this error stays Gaussian for an arc that is nearly straight."""
        return float(np.sqrt(self._covariance_of(lambda varied: varied.model[CURVATURE, :, None])[0, 0]))


def _model_about(center: Floats, radius: float, outward: Floats, normal: Floats) -> Floats:
    model = framed_model(in_space(center) + radius * outward, cross(as_vec(normal), as_vec(outward)), normal)
    model[CURVATURE] = 1.0 / radius
    return model


def start(points: Floats, weights: Floats) -> list[Floats]:
    """An algebraic circle, and the straight line: from the first alone a fit can be caught on the wrong side."""
    mean, axes = principal_axes(points, weights)
    along, sideways = in_space(axes[:2])
    plane, normal = along + 1j * sideways, np.array(cross(as_vec(along), as_vec(sideways)))
    places = (points - mean) @ plane[: len(mean)]
    centre = circle_centres(places, weights / weights.sum())
    radius = float(np.abs(places - centre) @ weights / weights.sum())
    outward = (np.exp(-1j * np.angle(-centre)) * plane).real
    curved = [_model_about(in_space(mean) + (centre.conj() * plane).real, radius, outward, normal)] if radius else []
    return [*curved, framed_model(mean, along, normal)]


STEPS = {2: (SHIFT_V, TURN_W, BEND), 3: (SHIFT_V, SHIFT_W, TURN_U, TURN_V, TURN_W, BEND)}
LIMITS = {"radius": (BEND, lambda radius: 1.0 / radius if radius else np.inf)}
CIRCLE = Circle.shape = Shape("circle", ARC, Circle, STEPS.get, start, sample_size=3, limits=LIMITS)
