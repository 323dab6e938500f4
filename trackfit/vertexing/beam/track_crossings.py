"""A beam spot from nothing but tracks: the median and the width of the points where pairs of them cross."""

from math import inf, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, any_of, broadcast, each, lane_numbers, lane_of, where
from trackfit.core.maths.sorting import sort_by_buckets
from trackfit.core.maths.vectors import ZERO, dot, load, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, DOUBTED, INFERRED
from trackfit.vertexing.fitting.closest_approach import (
    FARTHEST,
    Approach,
    approach_cost,
    approach_near,
    crossing_paths,
    offset_variances,
    path_to_hit,
)
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, linearise, track_helix

MAX_PAIRS, ENOUGH_CROSSINGS, MIN_CROSSINGS = 4000, 200, 3
STRIDE = 7919  # through the tracks; a prime samples them evenly
CROSSING_CHI2 = 4.0
MAX_WIDENING = 6.0  # times the tracks' errors and the described beam's width: the widest spot that may replace it
MARGIN = 1.5  # the size of the beam spot over the half width of the crossings


@formula
def _crossing(track_a: Record, track_b: Record, field: Field) -> Approach:
    """`closest_approach` for pairs in lanes, within half a turn of where the tracks are given."""
    a, b = track_helix(track_a, field), track_helix(track_b, field)
    limit_a, limit_b = path_to_hit(a, load(track_a.first_hit)), path_to_hit(b, load(track_b.first_hit))
    errors_a, errors_b, is_curved = offset_variances(track_a), offset_variances(track_b), a.rate_per_qop != 0.0
    best, least = broadcast((Approach(ZERO, inf, inf, 1.0, 0.0, 0.0), inf), limit_a)
    for side in (1.0, -1.0, 0.0):  # the last is for tracks whose projections coincide or vanish
        path_a, path_b = broadcast((0.0, 0.0), limit_a)
        if side != 0.0:
            if not any_of(is_curved):
                continue
            path_a, path_b = where(is_curved, crossing_paths(a, b, side, FARTHEST), (inf, inf))
        exists = path_a < inf
        path_a, path_b = where(exists, (path_a, path_b), (0.0, 0.0))
        approach = approach_near(a, b, path_a, path_b, errors_a, errors_b)
        cost = approach_cost(approach, abs(path_a * a.rate) + abs(path_b * b.rate), limit_a, limit_b)
        best, least = where(exists & (cost < least), (approach, cost), (best, least))
    return best


@formula
def _list_crossings(rows: Records, field: Field, sigma: float, tracks: Records, points: Floats, order: Ints) -> int:
    """List where a sample of the pairs cross, and return their number. `tracks` is workspace, one for each row."""
    n_tracks, count = 0, 0
    for row in rows:
        linearise(tracks[n_tracks], row, field, sigma)
        n_tracks += tracks[n_tracks].is_usable
    n_pairs = min(n_tracks * (n_tracks - 1) // 2, MAX_PAIRS)
    stride, lanes = STRIDE if n_tracks % STRIDE else 1, lane_numbers(DOUBLE_LANES)
    for start in range(0, n_pairs, DOUBLE_LANES):
        first, second = lanes, lanes
        for lane in range(DOUBLE_LANES):
            index = (start + lane) * stride % n_tracks
            partner = (index + 1 + (start + lane) // n_tracks) % n_tracks
            first, second = where(lanes == lane, (index, partner), (first, second))
        approaches = _crossing(tracks[first], tracks[second], field)
        for lane in each((start + lanes < n_pairs) & (approaches.chi2 < CROSSING_CHI2) & (approaches.variance < inf)):
            approach = lane_of(approaches, lane)
            points[0, count], points[1, count], points[2, count] = approach.point
            points[3, count], order[count] = sqrt(approach.variance), count
            count += 1
            if count == ENOUGH_CROSSINGS:
                return count
    return count


@long_kernel
def infer_beam_spots(rows: Records, offsets: Ints, field: Field, beams: Records, sigma: float) -> None:
    """Replace each beam spot that is unknown or in doubt, where enough tracks cross."""
    points, tracks = np.empty((4, ENOUGH_CROSSINGS), np.float64), np.empty(len(rows), LINEARISED)  # x, y, z, error
    order, center, size = np.empty(ENOUGH_CROSSINGS, np.int64), np.empty(3, np.float64), np.empty(3, np.float64)
    for event in range(len(beams)):
        beam = beams[event]
        if beam.source in (DESCRIBED, INFERRED):
            continue
        count = _list_crossings(rows[offsets[event] : offsets[event + 1]], field, sigma, tracks, points, order)
        is_doubted = beam.source == DOUBTED
        beam.source = DESCRIBED if is_doubted else beam.source
        if count < MIN_CROSSINGS:
            continue
        sort_by_buckets(order[:count], points[3])
        error, longest = points[3, order[count // 2]], 0
        small_error = points[3, order[count // 6]]  # chance crossings lie far off, and have large ones
        for axis in range(3):
            values = points[axis]
            sort_by_buckets(order[:count], values)
            center[axis] = values[order[count // 2]]
            half_width = 0.5 * (values[order[count - 1 - count // 6]] - values[order[count // 6]])
            size[axis] = MARGIN * max(half_width, error)
            longest = axis if size[axis] > size[longest] else longest
        width = sqrt(dot(load(size), load(size)) - size[longest] ** 2)
        if is_doubted and width > MAX_WIDENING * (small_error + norm(rejected(load(beam.sigma), load(beam.axis)))):
            continue  # the tracks come from scattered decays, and not from a beam that has moved
        store(beam.center, load(center))
        store(beam.sigma, load(size))
        for axis in range(3):
            beam.axis[axis] = 1.0 if axis == longest else 0.0
        beam.source = INFERRED
