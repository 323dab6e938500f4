"""The gap between two prototypes, its errors, and what kind of intersection a least gap is."""

from math import floor, inf, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import (
    Covariance3,
    added,
    diagonal3,
    inverted,
    plus_outer,
    rows_of,
    store_covariance3,
    times,
    trace,
)
from trackfit.core.maths.vectors import Vec, dot, minus, norm, shifted, store
from trackfit.shapes.meeting.fitted_curves import (
    POINT,
    Curves,
    covariance_across,
    extent_of,
    is_determined,
    length_at,
    nearest_place,
    period_of,
    point_at,
    project,
    tangent_at,
)
from trackfit.shapes.models.model import SIGMA

KINDS = ("crossing", "tangent", "closest", "parallel", "coincident")
CROSSING, TANGENT, CLOSEST, PARALLEL, COINCIDENT, UNRELATED = range(6)
SIGNIFICANT = 3.0  # standard errors
ROUNDING = 1e-7  # of the prototypes' size: gaps and angles below this count as none
SPACINGS = 3.0  # an extent ends at its last point, so the shape may go on for a few of their mean spacings
N_PROBES = 25  # places at which a stretch is tried for its least and greatest distance


class Pair(NamedTuple):
    """The distance to the `other` prototype is followed along the `sampled` one."""

    sampled: int
    other: int
    rounding: float  # as a length


@routine
def pair_of(curves: Curves, first: int, second: int) -> Pair:
    """Sample the one that is a point, or else the one that turns most: it has the shorter range to search."""
    size, start = 0.0, point_at(curves, first, extent_of(curves, first)[0])
    for k in (first, second):
        low, high = extent_of(curves, k)
        for t in (low, 0.5 * (low + high), high):
            size = max(size, norm(minus(point_at(curves, k, t), start)))
    rounding = ROUNDING * size + 2e-15 * (norm(start) + size)
    if curves.families[first] != POINT and (
        curves.families[second] == POINT or curves.turns[second] > curves.turns[first]
    ):
        return Pair(second, first, rounding)
    return Pair(first, second, rounding)


@routine
def distance_at(curves: Curves, pair: Pair, t: float) -> float:
    return sqrt(project(curves, pair.other, point_at(curves, pair.sampled, t))[0])


@routine
def distances_between(curves: Curves, pair: Pair, low: float, high: float) -> tuple[float, float]:
    """The least and the greatest."""
    least, most = inf, 0.0
    for j in range(N_PROBES):
        distance = distance_at(curves, pair, low + (high - low) * j / (N_PROBES - 1))
        least, most = min(least, distance), max(most, distance)
    return least, most


@routine
def gap_errors(curves: Curves, pair: Pair, t: float) -> tuple[Covariance3, float]:
    """The covariance of the gap at a place, and the smallest gap that is neither chance nor rounding."""
    other_t = nearest_place(curves, pair.other, point_at(curves, pair.sampled, t))
    ours = covariance_across(curves, pair.sampled, t, tangent_at(curves, pair.sampled, t))
    both = added(ours, covariance_across(curves, pair.other, other_t, tangent_at(curves, pair.other, other_t)))
    known = is_determined(curves, pair.sampled) and is_determined(curves, pair.other)  # unknown errors count as none
    return both, pair.rounding + (SIGNIFICANT * sqrt(trace(both) / (curves.dimensions - 1)) if known else 0.0)


@routine
def relation(curves: Curves, pair: Pair) -> int:
    """Whether the two keep their distance all along, as parallel lines and concentric circles do."""
    if curves.kinds[pair.sampled] != curves.kinds[pair.other]:
        return UNRELATED
    first, last = extent_of(curves, pair.sampled)
    least, most = distances_between(curves, pair, first, last)
    error = gap_errors(curves, pair, first)[1] + gap_errors(curves, pair, last)[1]
    if most <= 0.5 * error:
        return COINCIDENT
    return PARALLEL if most - least <= error < 2 * least and curves.families[pair.sampled] != POINT else UNRELATED


@routine
def describe(curves: Curves, pair: Pair, t: float, touches: bool, row: Record) -> None:
    """Fill in an intersection, all but the numbers of its prototypes."""
    ours = point_at(curves, pair.sampled, t)
    other_t = nearest_place(curves, pair.other, ours)
    gap, (both, error) = minus(point_at(curves, pair.other, other_t), ours), gap_errors(curves, pair, t)
    along, other_along = tangent_at(curves, pair.sampled, t), tangent_at(curves, pair.other, other_t)
    touches = touches or 1.0 - abs(dot(along, other_along)) < 1e-3 * ROUNDING
    if not (is_determined(curves, pair.sampled) and is_determined(curves, pair.other)):
        covariance = diagonal3(Vec(inf, inf, inf))
    elif touches:
        contact = _contact_length(curves, pair, t, norm(gap) + error / SIGNIFICANT)
        covariance = plus_outer(_transformed(both, diagonal3(Vec(0.5, 0.5, 0.5))), along, contact**2)
    else:
        information = plus_outer(plus_outer(diagonal3(Vec(2.0, 2.0, 2.0)), along, -1.0), other_along, -1.0)
        covariance = _transformed(both, inverted(information))
    store(row.position, shifted(ours, gap, 0.5))
    store_covariance3(row.covariance, covariance)
    row.kind, row.distance = CLOSEST if norm(gap) > error else TANGENT if touches else CROSSING, norm(gap)
    row.within = _is_within(curves, pair.sampled, t) and _is_within(curves, pair.other, other_t)
    row.places[0], row.places[1] = (t, other_t) if pair.sampled < pair.other else (other_t, t)


@formula
def _transformed(covariance: Covariance3, matrix: Covariance3) -> Covariance3:
    """The covariance of a symmetric matrix times the vector."""
    x, y, z = rows_of(matrix)
    a, b, c = times(covariance, x), times(covariance, y), times(covariance, z)
    return Covariance3(dot(x, a), dot(y, b), dot(z, c), dot(x, b), dot(x, c), dot(y, c))


@routine
def _contact_length(curves: Curves, pair: Pair, t: float, gap: float) -> float:
    """How far along the curves stay within a gap of each other."""
    first, last = extent_of(curves, pair.sampled)
    share = 1e-6
    while share < 1.0 and distance_at(curves, pair, t + share * (last - first)) <= gap:
        share *= 1.07
    return norm(minus(point_at(curves, pair.sampled, t + share * (last - first)), point_at(curves, pair.sampled, t)))


@routine
def end_margin(curves: Curves, k: int) -> float:
    """How far past the ends, in t, still counts as within."""
    first, last = extent_of(curves, k)
    blur = curves.models[k, SIGMA] / (length_at(curves, k, last) - length_at(curves, k, first))
    spacings = SPACINGS / curves.counts[k] if curves.counts[k] > 0.0 else 0.0
    return (last - first) * (ROUNDING + spacings + (SIGNIFICANT * blur if blur < inf else 0.0))


@routine
def _is_within(curves: Curves, k: int, t: float) -> bool:
    (first, last), period = extent_of(curves, k), period_of(curves, k)
    offset = t - 0.5 * (first + last)
    offset -= period * floor(offset / period + 0.5) if period > 0.0 else 0.0
    return abs(offset) <= 0.5 * (last - first) + end_margin(curves, k)
