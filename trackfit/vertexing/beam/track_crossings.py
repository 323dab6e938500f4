"""A beam spot from nothing but tracks: the median and the width of the points where pairs of them cross."""

from math import inf, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import dot, load, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, DOUBTED, INFERRED
from trackfit.vertexing.fitting.closest_approach import closest_approach, path_to_hit
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, linearise, track_helix

MAX_PAIRS, ENOUGH_CROSSINGS, MIN_CROSSINGS = 4000, 200, 3
CROSSING_CHI2 = 4.0
MAX_WIDENING = 6.0  # times the tracks' errors and the described beam's width: the widest spot that may replace it
MARGIN = 1.5  # the size of the beam spot over the half width of the crossings


@formula
def _list_crossings(rows: Records, field: Field, sigma: float, tracks: Records, points: Floats, order: Ints) -> int:
    """List where a sample of the pairs cross, and return their number. `tracks` is workspace for two."""
    n_tracks, count = len(rows), 0
    for pair in range(min(n_tracks * (n_tracks - 1) // 2, MAX_PAIRS)):
        first = pair * 7919 % n_tracks if n_tracks % 7919 else pair % n_tracks  # a prime stride samples evenly
        row_a, row_b = rows[first], rows[(first + 1 + pair // n_tracks) % n_tracks]
        linearise(tracks[0], row_a, field, sigma)
        linearise(tracks[1], row_b, field, sigma)
        if not (tracks[0].is_usable and tracks[1].is_usable):
            continue
        a, b = track_helix(tracks[0], field), track_helix(tracks[1], field)
        limit_a, limit_b = path_to_hit(a, load(row_a.first_hit)), path_to_hit(b, load(row_b.first_hit))
        approach = closest_approach(tracks[0], tracks[1], a, b, limit_a, limit_b)
        if approach.chi2 < CROSSING_CHI2 and approach.variance < inf:
            points[0, count], points[1, count], points[2, count] = approach.point
            points[3, count], order[count] = sqrt(approach.variance), count
            count += 1
        if count == ENOUGH_CROSSINGS:
            break
    return count


@kernel
def infer_beam_spots(rows: Records, offsets: Ints, field: Field, beams: Records, sigma: float) -> None:
    """Replace each beam spot that is unknown or in doubt, where enough tracks cross."""
    points, tracks = np.empty((4, ENOUGH_CROSSINGS), np.float64), np.empty(2, LINEARISED)  # x, y, z and the error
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
        sort_indices(order, count, points[3])
        error, longest = points[3, order[count // 2]], 0
        small_error = points[3, order[count // 6]]  # chance crossings lie far off, and have large ones
        for axis in range(3):
            values = points[axis]
            sort_indices(order, count, values)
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
