"""Where one prototype comes nearest to another, and how well that place is known."""

from math import asinh, floor, inf, pi, sinh, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record
from trackfit.core.jit.kernel import formula, routine, subkernel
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
SAMPLES = 64  # along a curve, and along each turn of a helix
ZOOM, ZOOMS = 25, 2  # each dip is sampled again this finely, this often, since it may turn out to be two
GOLDEN, GOLDEN_STEPS = 0.5 * (3.0 - sqrt(5.0)), 36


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
def _distance(curves: Curves, pair: Pair, t: float) -> float:
    return sqrt(project(curves, pair.other, point_at(curves, pair.sampled, t))[0])


@routine
def _distances_between(curves: Curves, pair: Pair, low: float, high: float) -> tuple[float, float]:
    """The least and the greatest."""
    least, most = inf, 0.0
    for j in range(ZOOM):
        distance = _distance(curves, pair, low + (high - low) * j / (ZOOM - 1))
        least, most = min(least, distance), max(most, distance)
    return least, most


@routine
def _errors(curves: Curves, pair: Pair, t: float) -> tuple[Covariance3, float]:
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
    least, most = _distances_between(curves, pair, first, last)
    error = _errors(curves, pair, first)[1] + _errors(curves, pair, last)[1]
    if most <= 0.5 * error:
        return COINCIDENT
    return PARALLEL if most - least <= error < 2 * least and curves.families[pair.sampled] != POINT else UNRELATED


@subkernel
def minima(curves: Curves, pair: Pair, beyond: bool) -> Floats:
    """A row for each least distance: its t, and 1 if it stands for two crossings that cannot be told apart."""
    if curves.families[pair.sampled] == POINT:
        return np.zeros((1, 2), np.float64)
    if curves.turns[pair.sampled] == 0.0:
        found = np.zeros((1, 2), np.float64)
        found[0, 0] = _nearest_of_lines(curves, pair)
        return found[: 1 if abs(found[0, 0]) < inf else 0]
    samples = _samples(curves, pair.sampled, beyond)
    dips, finer = np.empty((len(samples), 2), np.float64), np.empty((len(samples), 2), np.float64)
    count, zoomed = _add_dips(curves, pair, samples, 2, dips, 0), np.empty(ZOOM, np.float64)
    for _ in range(ZOOMS):
        n_finer = 0
        for dip in dips[:count]:
            for j in range(ZOOM):
                zoomed[j] = dip[0] + (dip[1] - dip[0]) * j / (ZOOM - 1)
            n_finer = _add_dips(curves, pair, zoomed, 1, finer, n_finer)
        dips, finer, count = finer, dips, n_finer
    for dip in dips[:count]:
        dip[0], dip[1] = _bottom(curves, pair, dip[0], dip[1]), 0.0
    return dips[: _merge(curves, pair, dips[:count])]


@routine
def _nearest_of_lines(curves: Curves, pair: Pair) -> float:
    """Between two straight lines the squared distance is a parabola."""
    first, last = extent_of(curves, pair.sampled)
    start, end = point_at(curves, pair.sampled, first), point_at(curves, pair.sampled, last)
    start = minus(start, point_at(curves, pair.other, nearest_place(curves, pair.other, start)))
    change = minus(minus(end, point_at(curves, pair.other, nearest_place(curves, pair.other, end))), start)
    return first - (last - first) * dot(start, change) / dot(change, change)


@subkernel
def _samples(curves: Curves, k: int, beyond: bool) -> Floats:
    (first, last), period = extent_of(curves, k), period_of(curves, k)
    middle, span = 0.5 * (first + last), last - first if last > first else period
    if period > 0.0:  # once around and a little more; most finely over the extent, which may be a tiny part of that
        reach = asinh(0.54 * period / span)
        count = SAMPLES * max(reach, 1.0)
    else:
        reach = 0.5 * span + (2 * pi if beyond else _end_margin(curves, k) + 0.1)
        count = SAMPLES * (reach / pi + 0.5)
    samples = np.empty(int(count) if count < 1e7 else SAMPLES, np.float64)
    for j in range(len(samples)):
        offset = reach * (2.0 * j / (len(samples) - 1) - 1.0)
        samples[j] = middle + (span * sinh(offset) if period > 0.0 else offset)
    return samples


@routine
def _add_dips(curves: Curves, pair: Pair, samples: Floats, reach: int, dips: Floats, count: int) -> int:
    """Append the stretch of so many samples each way around each least distance. Returns the new count."""
    before, here = _distance(curves, pair, samples[0]), _distance(curves, pair, samples[1])
    for j in range(1, len(samples) - 1):
        after = _distance(curves, pair, samples[j + 1])
        if before > here <= after and count < len(dips):
            dips[count, 0], dips[count, 1] = samples[max(j - reach, 0)], samples[min(j + reach, len(samples) - 1)]
            count += 1
        before, here = here, after
    return count


@routine
def _bottom(curves: Curves, pair: Pair, low: float, high: float) -> float:
    """Golden-section search, which unlike Newton's method does not mind the sharp bottom at a crossing."""
    best = low + GOLDEN * (high - low)
    least = _distance(curves, pair, best)
    for _ in range(GOLDEN_STEPS):
        trial = best + GOLDEN * (high - best if high - best > best - low else low - best)
        distance = _distance(curves, pair, trial)
        if distance < least:
            best, trial, least = trial, best, distance
        low, high = (trial, high) if trial < best else (low, trial)
    return best


@routine
def _merge(curves: Curves, pair: Pair, found: Floats) -> int:
    """Join neighbouring minima in place, and return how many are left."""
    count, period = 0, period_of(curves, pair.sampled)
    for j in range(len(found)):
        if count == 0 or not _absorbs(curves, pair, found[count - 1], found[j, 0]):
            found[count, 0], found[count, 1] = found[j, 0], 0.0
            count += 1
    # The samples of a circle overlap, so its last minima may be its first ones again.
    while period > 0.0 and count > 1 and found[count - 1, 0] - period > found[0, 0]:
        count -= 1
    if period > 0.0 and count > 1 and _absorbs(curves, pair, found[0], found[count - 1, 0] - period):
        count -= 1
    return count


@routine
def _absorbs(curves: Curves, pair: Pair, minimum: Floats, t: float) -> bool:
    if norm(minus(point_at(curves, pair.sampled, t), point_at(curves, pair.sampled, minimum[0]))) < 10 * pair.rounding:
        return True
    middle = 0.5 * (minimum[0] + t)
    error = _errors(curves, pair, middle)[1]
    if _distance(curves, pair, middle) < error and _distances_between(curves, pair, minimum[0], t)[1] < error:
        minimum[0], minimum[1] = middle, 1.0
        return True
    return False


@routine
def describe(curves: Curves, pair: Pair, t: float, touches: bool, row: Record) -> None:
    """Fill in an intersection, all but the numbers of its prototypes."""
    ours = point_at(curves, pair.sampled, t)
    other_t = nearest_place(curves, pair.other, ours)
    gap, (both, error) = minus(point_at(curves, pair.other, other_t), ours), _errors(curves, pair, t)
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
    while share < 1.0 and _distance(curves, pair, t + share * (last - first)) <= gap:
        share *= 1.07
    return norm(minus(point_at(curves, pair.sampled, t + share * (last - first)), point_at(curves, pair.sampled, t)))


@routine
def _end_margin(curves: Curves, k: int) -> float:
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
    return abs(offset) <= 0.5 * (last - first) + _end_margin(curves, k)
