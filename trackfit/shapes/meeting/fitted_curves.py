"""The prototypes of one fit, of any families, as compiled code takes them."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import Covariance3, diagonal3, plus_outer
from trackfit.core.maths.vectors import ZERO, Vec, dot, minus, rejected, unit
from trackfit.shapes.models import arc, helical
from trackfit.shapes.models.frame import position, vector
from trackfit.shapes.models.model import FIRST, LAST, N_STEPS, ORIGIN, WIDTH
from trackfit.shapes.models.point import CENTRE
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.models.uncertainty import DELTA

POINT, ARC, HELICAL = range(3)
FAMILIES = {CENTRE: POINT, arc.ARC: ARC, helical.HELICAL: HELICAL}


class Curves(NamedTuple):
    """A row for each prototype. In the plane, z is 0."""

    families: Ints
    kinds: Ints  # equal for prototypes of one shape
    models: Floats
    windows: Floats  # the same models, with the extents around which a nearest place is sought
    turns: Floats
    counts: Floats  # of points
    variations: Floats  # this and the next three are the fields of Uncertainty
    scales: Floats
    excesses: Floats
    wanders: Floats
    dimensions: int
    column: Floats  # room for one point


def curves_of(prototypes: Sequence[Prototype], dimensions: int) -> Curves:
    count, kinds = len(prototypes), [prototype.kind for prototype in prototypes]
    models = np.array([prototype.model for prototype in prototypes]).reshape(count, WIDTH)
    variations, scales = np.zeros((count, N_STEPS, 2, WIDTH)), np.zeros((count, N_STEPS))
    turns, counts, excesses, wanders = np.zeros((4, count))
    for k, prototype in enumerate(prototypes):
        errors = slice(len(prototype.uncertainty.scales))
        variations[k, errors], scales[k, errors], excesses[k], wanders[k] = prototype.uncertainty
        turns[k], counts[k] = prototype.turns, prototype.n_points
    families = np.array([FAMILIES[prototype.shape.geometry] for prototype in prototypes], np.int64)
    shapes = families, np.array([kinds.index(kind) for kind in kinds], np.int64), models, models, turns, counts
    return Curves(*shapes, variations, scales, excesses, wanders, dimensions, np.zeros((3, 1)))


@routine
def _locate(family: int, model: Floats, t: float) -> Vec:
    if family == POINT:
        return vector(model, ORIGIN)
    return arc.locate(model, t) if family == ARC else helical.locate(model, t)


@formula
def point_at(curves: Curves, k: int, t: float) -> Vec:
    return _locate(curves.families[k], curves.models[k], t)


@routine
def tangent_at(curves: Curves, k: int, t: float) -> Vec:
    """Zero for a point."""
    first, last = extent_of(curves, k)
    delta = DELTA * (last - first if last > first else 1.0) / max(curves.turns[k], 1.0)
    chord = minus(point_at(curves, k, t + delta), point_at(curves, k, t - delta))
    return unit(chord) if dot(chord, chord) > 0.0 else ZERO


@formula
def extent_of(curves: Curves, k: int) -> tuple[float, float]:
    return curves.models[k, FIRST], curves.models[k, LAST]


@routine
def length_at(curves: Curves, k: int, t: float) -> float:
    """The path length from t = 0."""
    return helical.length(curves.models[k], t) if curves.families[k] == HELICAL else t


@formula
def period_of(curves: Curves, k: int) -> float:
    """The circumference of a circle, and 0 for any other shape."""
    return arc.period(curves.models[k]) if curves.families[k] == ARC else 0.0


@routine
def project(curves: Curves, k: int, point: Vec) -> tuple[float, float]:
    """The squared distance of a point from a curve that goes on past its ends, and roughly the t opposite it."""
    column = curves.column
    column[0, 0], column[1, 0], column[2, 0] = point
    if curves.families[k] == POINT:
        offset = minus(position(column, 0), vector(curves.models[k], ORIGIN))
        return dot(offset, offset), 0.0
    if curves.families[k] == ARC:
        return arc.project(curves.windows[k], column, 0)
    return helical.project(curves.windows[k], column, 0)


@routine
def nearest_place(curves: Curves, k: int, point: Vec) -> float:
    t = project(curves, k, point)[1]
    if period_of(curves, k) > 0.0:  # an arc's t comes from a rough arctangent
        t += dot(minus(point, point_at(curves, k, t)), tangent_at(curves, k, t))
    return t


@routine
def is_determined(curves: Curves, k: int) -> bool:
    total = 0.0
    for scale in curves.scales[k]:
        total += scale
    return total < inf


@routine
def covariance_across(curves: Curves, k: int, t: float, tangent: Vec) -> Covariance3:
    """The errors of the position at t, across the curve. Those that the points do not limit are left out."""
    family, covariance = curves.families[k], diagonal3(ZERO)
    for s in range(N_STEPS):
        if 0.0 < curves.scales[k, s] < inf:
            ahead = _locate(family, curves.variations[k, s, 0], t)
            behind = _locate(family, curves.variations[k, s, 1], t)
            covariance = plus_outer(covariance, rejected(minus(ahead, behind), tangent), curves.scales[k, s] ** 2)
    return covariance
