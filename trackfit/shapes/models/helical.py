"""The geometry of helices and spirals: a curve that winds about w, where t is the angle from u.

    radius(t) = RADIUS + GROWTH x expansion(t),  with  expansion(t) = (exp(TAPER t) - 1) / TAPER
    height(t) = RISE x t + SAG x the integral of expansion

This holds Archimedes' spiral (TAPER = 0) and the logarithmic one exactly. In space a spiral can rise evenly with the
angle, or at a fixed slope as a slowing particle does.
"""

from math import atan2, cos, exp, pi, sin, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import Vec, cross, dot, minus, scaled, shifted, unit
from trackfit.shapes.models.frame import (
    from_frame,
    hypotenuse,
    into_frame,
    move_curve,
    out_of_frame,
    rigid_slopes,
    set_frame,
    to_frame,
    vector,
)
from trackfit.shapes.models.least_squares import StopRule, Workspace, least_squares
from trackfit.shapes.models.model import FIRST, FIRST_SCALAR_STEP, LAST, ORIGIN, SCALARS, U, V
from trackfit.shapes.models.shape_geometry import FreeParameters, ShapeGeometry

RADIUS, RISE, GROWTH, TAPER, SAG = range(SCALARS, SCALARS + 5)
RADIUS_STEP, RISE_STEP, GROWTH_STEP, TAPER_STEP, SAG_STEP = range(FIRST_SCALAR_STEP, FIRST_SCALAR_STEP + 5)
# Taper and sag are left alone until a spiral can tell them: it is this long, in rad, or its radius changes so much.
MIN_SWEEP, MIN_CHANGE = 7.5, 0.6
MAX_ITERATIONS = 8  # of Newton's method for the nearest point
ALONG_SHARE = 1e-3  # it ends when the miss along the curve is this share of the whole


class CurvePoint(NamedTuple):
    """The curve at one angle."""

    radius: float
    height: float
    widening: float  # the radius's change with the angle
    climb: float  # the height's
    expansion: float
    integral: float  # the integral of expansion


@formula
def curve_point(model: Floats, t: float) -> CurvePoint:
    x = model[TAPER] * t
    if abs(x) < 0.02:
        integral = t * t * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720))))
    else:
        integral = (exp(min(x, 50.0)) - 1.0 - x) / model[TAPER] ** 2
    expansion = t + model[TAPER] * integral
    radius, height = model[RADIUS] + model[GROWTH] * expansion, model[RISE] * t + model[SAG] * integral
    widening = model[GROWTH] * (1.0 + model[TAPER] * expansion)
    return CurvePoint(radius, height, widening, model[RISE] + model[SAG] * expansion, expansion, integral)


@formula
def _window(model: Floats) -> tuple[float, float]:
    """The angles among which a point's turn is sought. A spiral's are near its extent, or it would fill the plane."""
    margin = pi if model[GROWTH] != 0.0 else max(pi, model[LAST] - model[FIRST])
    return model[FIRST] - margin, model[LAST] + margin


@routine
def _nearest(model: Floats, point: Vec) -> tuple[float, Vec, CurvePoint]:
    """The angle of the nearest place, the miss in its outward, forward and upward directions, and the place."""
    low, high = _window(model)
    reach, azimuth = hypotenuse(point.x, point.y), atan2(point.y, point.x)
    t = 0.5 * (low + high)
    for _ in range(MAX_ITERATIONS):  # first the angle at which radius and height agree best, which tells the turn
        here = curve_point(model, t)
        gradient = (reach - here.radius) * here.widening + (point.z - here.height) * here.climb
        before, t = t, min(max(t + gradient / (here.widening**2 + here.climb**2 + 1e-12 * here.radius**2), low), high)
        if abs(t - before) < 0.3:
            break
    azimuth += 2 * pi * np.floor((t - azimuth) / (2 * pi) + 0.5)
    azimuth += 2 * pi if azimuth < low else -2 * pi if azimuth > high else 0.0
    lead, outward, forward = 0.0, reach, 0.0
    for iteration in range(MAX_ITERATIONS):
        here = curve_point(model, azimuth + lead)
        miss = Vec(outward - here.radius, forward, point.z - here.height)
        velocity = Vec(here.widening, here.radius, here.climb)
        speed = dot(velocity, velocity)
        change = dot(miss, velocity) / max(speed + miss.x * here.radius, 0.3 * speed, 1e-300)
        is_opposite = change**2 * speed < ALONG_SHARE**2 * dot(miss, miss) or abs(change) < 1e-9
        if is_opposite or iteration == MAX_ITERATIONS - 1:
            break
        lead += min(max(change, -1.0), 1.0)
        outward, forward = reach * cos(lead), -reach * sin(lead)
    return azimuth + lead, miss, here


@formula
def project(model: Floats, columns: Floats, i: int) -> tuple[float, float]:
    t, miss, here = _nearest(model, to_frame(model, columns, i))
    return dot(miss, miss) + min(here.radius, 0.0) ** 2, t  # a spiral ends on its axis


@formula
def gap(model: Floats, columns: Floats, i: int) -> float:
    """To the hollow cylinder that holds the curve."""
    point, (low, high) = to_frame(model, columns, i), _window(model)
    reach, one, other = hypotenuse(point.x, point.y), curve_point(model, low).radius, curve_point(model, high).radius
    return max(min(one, other) - reach, reach - max(one, other), 0.0) ** 2


@formula
def length(model: Floats, t: float) -> float:
    """Exact for a helix, and close for a spiral: it serves only to tell how densely points lie."""
    here = curve_point(model, t)
    around = model[RADIUS] * t + model[GROWTH] * here.integral
    size = sqrt(around**2 + here.height**2 + (here.radius - model[RADIUS]) ** 2)
    return size if t >= 0.0 else -size


@formula
def linearise(model: Floats, columns: Floats, i: int, rows: Floats) -> None:
    point = to_frame(model, columns, i)
    t, miss, here = _nearest(model, point)
    velocity = Vec(here.widening, here.radius, here.climb)
    first = unit(Vec(here.radius, -here.widening, 0.0))
    cosine, sine, taper = cos(t), sin(t), model[TAPER]
    expansion_slope = t * here.expansion - here.integral  # the changes of expansion and of its integral with the taper
    integral_slope = (expansion_slope - here.integral) / taper if abs(taper * t) > 1e-3 else t**3 / 6
    sweep = model[LAST] - model[FIRST]
    long = 1.0 if sweep > MIN_SWEEP or (sweep > pi and sweep * abs(model[GROWTH]) > MIN_CHANGE * model[RADIUS]) else 0.0
    for direction in range(2):
        normal, row = first if direction == 0 else unit(cross(first, velocity)), rows[direction]
        in_frame = Vec(normal.x * cosine - normal.y * sine, normal.x * sine + normal.y * cosine, normal.z)
        foot = minus(point, Vec(miss.x * cosine - miss.y * sine, miss.x * sine + miss.y * cosine, miss.z))
        rigid_slopes(row, foot, in_frame, dot(miss, normal))
        row[RADIUS_STEP], row[RISE_STEP], row[GROWTH_STEP] = normal.x, normal.z * t, normal.x * here.expansion
        row[TAPER_STEP] = long * (normal.x * model[GROWTH] * expansion_slope + normal.z * model[SAG] * integral_slope)
        row[SAG_STEP] = long * normal.z * here.integral


_fit = least_squares(linearise)


@formula
def refit(
    model: Floats,
    columns: Floats,
    members: Ints,
    weights: Floats,
    free: FreeParameters,
    stop_rule: StopRule,
    workspace: Workspace,
) -> None:
    """Count the angle from the middle of the extent, where the scalars are best known, and fit."""
    middle = 0.5 * (model[FIRST] + model[LAST])
    here = curve_point(model, middle)
    u, v = vector(model, U), vector(model, V)
    origin = shifted(vector(model, ORIGIN), cross(u, v), here.height)
    cosine, sine = cos(middle), sin(middle)
    set_frame(model, origin, shifted(scaled(u, cosine), v, sine), shifted(scaled(v, cosine), u, -sine))
    model[RADIUS], model[GROWTH], model[RISE] = here.radius, here.widening, here.climb
    model[SAG] *= 1.0 + model[TAPER] * here.expansion
    model[FIRST], model[LAST] = model[FIRST] - middle, model[LAST] - middle
    first, last = locate(model, model[FIRST]), locate(model, model[LAST])
    _fit(model, columns, members, weights, free, stop_rule, workspace)
    if model[LAST] - model[FIRST] < pi:  # a short arc's radius can change a lot, and its ends must stay where they were
        angles = _nearest(model, into_frame(model, first))[0], _nearest(model, into_frame(model, last))[0]
        model[FIRST], model[LAST] = min(angles), max(angles)


@formula
def locate(model: Floats, t: float) -> Vec:
    here = curve_point(model, t)
    return out_of_frame(model, Vec(here.radius * cos(t), here.radius * sin(t), here.height))


def profile(model: Floats, t: Floats) -> tuple[Floats, Floats]:
    """The radius and the height at each angle."""
    x = np.minimum(model[TAPER] * t, 50.0)
    small = np.abs(x) < 1e-3
    integral = t * t * np.where(small, 1 / 2 + x / 6 + x * x / 24, (np.expm1(x) - x) / np.where(small, 1.0, x * x))
    return model[RADIUS] + model[GROWTH] * (t + model[TAPER] * integral), model[RISE] * t + model[SAG] * integral


def slopes(model: Floats, t: Floats) -> tuple[Floats, Floats]:
    """The changes of the radius and of the height with the angle."""
    x = np.minimum(model[TAPER] * t, 50.0)
    expansion = t * np.where(x == 0.0, 1.0, np.expm1(x) / np.where(x == 0.0, 1.0, x))
    return model[GROWTH] * np.exp(x), model[RISE] + model[SAG] * expansion


def trace(model: Floats, t: Floats) -> Floats:
    radius, height = profile(model, t)
    return from_frame(model, radius * np.cos(t), radius * np.sin(t), height)


def step_powers(dimensions: int) -> Floats:
    return np.array([1.0, 1, 1, 0, 0, 0, 1, 1, 1, 0, 1])


HELICAL = ShapeGeometry(project, gap, length, refit, move_curve, trace, step_powers, locate=locate, has_turns=True)
