"""The geometry of lines and circles: a curve that leaves the origin along u and bends toward v; t is its length.

Curvature takes the place of centre and radius, so an arc can pass smoothly through straight and bend the other way.
"""

from math import pi, sin, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.angles import fast_atan2
from trackfit.core.maths.vectors import Vec, across, dot, minus, rejected, scaled, shifted, unit
from trackfit.shapes.models.frame import (
    from_frame,
    hypotenuse,
    move_curve,
    out_of_frame,
    position,
    rigid_slopes,
    set_frame,
    to_frame,
)
from trackfit.shapes.models.least_squares import least_squares
from trackfit.shapes.models.model import FIRST, FIRST_SCALAR_STEP, LAST, SCALARS
from trackfit.shapes.models.shape_geometry import ShapeGeometry

CURVATURE, BEND = SCALARS, FIRST_SCALAR_STEP  # the scalar, and the step that changes it


@formula
def _outward(curvature: float, point: Vec) -> tuple[float, float]:
    """The signed distance within the arc's plane, and the distance from its centre in radii."""
    if curvature == 0.0:
        return -point.y, 1.0
    radii = hypotenuse(curvature * point.x, 1.0 - curvature * point.y)
    return (curvature * (point.x**2 + point.y**2) - 2.0 * point.y) / (1.0 + radii), radii


@formula
def gap(model: Floats, columns: Floats, i: int) -> float:
    point = to_frame(model, columns, i)
    return _outward(model[CURVATURE], point)[0] ** 2 + point.z**2


@formula
def project(model: Floats, columns: Floats, i: int) -> tuple[float, float]:
    point, curvature = to_frame(model, columns, i), model[CURVATURE]
    along = point.x
    if curvature != 0.0:
        angle = fast_atan2(curvature * point.x, 1.0 - curvature * point.y)
        laps = np.floor((0.5 * curvature * (model[FIRST] + model[LAST]) - angle) / (2 * pi) + 0.5)
        along = (angle + 2 * pi * laps) / curvature  # within half a lap of the middle of the extent
    return _outward(curvature, point)[0] ** 2 + point.z**2, along


@formula
def length(model: Floats, t: float) -> float:
    return t


@formula
def period(model: Floats) -> float:
    return 0.0 if model[CURVATURE] == 0.0 else 2 * pi / abs(model[CURVATURE])


@formula
def linearise(model: Floats, columns: Floats, i: int, rows: Floats) -> None:
    point, curvature = to_frame(model, columns, i), model[CURVATURE]
    distance, radii = _outward(curvature, point)
    per_radii = 1.0 / max(radii, 1e-12)  # a point on the centre has no direction
    normal = Vec(curvature * point.x * per_radii, (curvature * point.y - 1.0) * per_radii, 0.0)
    rigid_slopes(rows[0], point, normal, distance)
    rows[0, BEND] = 0.5 * (distance**2 - point.x**2 - point.y**2) * per_radii
    rigid_slopes(rows[1], point, Vec(0.0, 0.0, 1.0), point.z)
    rows[1, BEND] = 0.0


@formula
def through(model: Floats, columns: Floats, sample: Ints) -> bool:
    """The line through two points, or the circle through three."""
    origin = position(columns, sample[0])
    chord, other = minus(position(columns, sample[1]), origin), minus(position(columns, sample[-1]), origin)
    tangent = chord if len(sample) == 2 else shifted(scaled(chord, dot(other, other)), other, -dot(chord, chord))
    if dot(tangent, tangent) == 0.0:
        return False
    u = unit(tangent)
    inward = rejected(chord, u)
    sagitta = sqrt(dot(inward, inward))
    straight = sagitta**2 < 1e-20 * dot(chord, chord)
    set_frame(model, origin, u, across(u) if straight else scaled(inward, 1.0 / sagitta))
    model[CURVATURE] = 0.0 if straight else 2.0 * sagitta / dot(chord, chord)
    return True


@formula
def locate(model: Floats, t: float) -> Vec:
    curvature = model[CURVATURE]
    if curvature == 0.0:
        return out_of_frame(model, Vec(t, 0.0, 0.0))
    return out_of_frame(
        model, Vec(sin(curvature * t) / curvature, 2.0 * sin(0.5 * curvature * t) ** 2 / curvature, 0.0)
    )


def trace(model: Floats, t: Floats) -> Floats:
    angle = model[CURVATURE] * t
    return from_frame(model, t * np.sinc(angle / pi), 0.5 * t * angle * np.sinc(angle / (2 * pi)) ** 2, 0.0)


def step_powers(dimensions: int) -> Floats:
    return np.array([1.0, 1, 1, 0, 0, 0, -1, 0, 0, 0, 0])


ARC = ShapeGeometry(
    project, gap, length, least_squares(linearise), move_curve, trace, step_powers, period, locate, through
)
