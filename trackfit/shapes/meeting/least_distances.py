"""The places where one curve comes nearest to another: sample the distance, zoom into its dips, and merge them."""

from math import asinh, inf, pi, sinh, sqrt

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import routine, subkernel
from trackfit.core.maths.vectors import dot, minus, norm
from trackfit.shapes.meeting.curve_pair import Pair, distance_at, distances_between, end_margin, gap_errors
from trackfit.shapes.meeting.fitted_curves import (
    POINT,
    Curves,
    extent_of,
    nearest_place,
    period_of,
    point_at,
)

SAMPLES = 64  # along a curve, and along each turn of a helix
ZOOM, ZOOMS = 25, 2  # each dip is sampled again this finely, this often, since it may turn out to be two
GOLDEN, GOLDEN_STEPS = 0.5 * (3.0 - sqrt(5.0)), 36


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
        reach = 0.5 * span + (2 * pi if beyond else end_margin(curves, k) + 0.1)
        count = SAMPLES * (reach / pi + 0.5)
    samples = np.empty(int(count) if count < 1e7 else SAMPLES, np.float64)
    for j in range(len(samples)):
        offset = reach * (2.0 * j / (len(samples) - 1) - 1.0)
        samples[j] = middle + (span * sinh(offset) if period > 0.0 else offset)
    return samples


@routine
def _add_dips(curves: Curves, pair: Pair, samples: Floats, reach: int, dips: Floats, count: int) -> int:
    """Append the stretch of so many samples each way around each least distance. Returns the new count."""
    before, here = distance_at(curves, pair, samples[0]), distance_at(curves, pair, samples[1])
    for j in range(1, len(samples) - 1):
        after = distance_at(curves, pair, samples[j + 1])
        if before > here <= after and count < len(dips):
            dips[count, 0], dips[count, 1] = samples[max(j - reach, 0)], samples[min(j + reach, len(samples) - 1)]
            count += 1
        before, here = here, after
    return count


@routine
def _bottom(curves: Curves, pair: Pair, low: float, high: float) -> float:
    """Golden-section search, which unlike Newton's method does not mind the sharp bottom at a crossing."""
    best = low + GOLDEN * (high - low)
    least = distance_at(curves, pair, best)
    for _ in range(GOLDEN_STEPS):
        trial = best + GOLDEN * (high - best if high - best > best - low else low - best)
        distance = distance_at(curves, pair, trial)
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
    error = gap_errors(curves, pair, middle)[1]
    if distance_at(curves, pair, middle) < error and distances_between(curves, pair, minimum[0], t)[1] < error:
        minimum[0], minimum[1] = middle, 1.0
        return True
    return False
