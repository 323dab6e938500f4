"""A luminous region for an event that has none described: where its tracks cross."""

from math import inf, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import dot, load, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, DOUBTED, INFERRED
from trackfit.vertexing.fitting.closest_approach import best_meeting, path_to_hit
from trackfit.vertexing.fitting.linearised_tracks import RAY, ray_helix, start_ray

MAX_PAIRS, ENOUGH_CROSSINGS, MIN_CROSSINGS = 4000, 200, 3
CROSSING_CHI2 = 4.0
NARROW = 6.0  # times the tracks' errors and the described beam's width: the widest region that may replace it
MARGIN = 1.5  # on the spread of the crossings


@formula
def _list_crossings(tracks: Records, field: Field, sigma: float, rays: Records, points: Floats, order: Ints) -> int:
    """Where a sample of the pairs meet. Returns their number; `rays` is room for two."""
    n_tracks, count = len(tracks), 0
    for pair in range(min(n_tracks * (n_tracks - 1) // 2, MAX_PAIRS)):
        first = pair * 7919 % n_tracks if n_tracks % 7919 else pair % n_tracks  # a prime stride samples evenly
        row_a, row_b = tracks[first], tracks[(first + 1 + pair // n_tracks) % n_tracks]
        start_ray(rays[0], row_a, field, sigma)
        start_ray(rays[1], row_b, field, sigma)
        if not (rays[0].is_usable and rays[1].is_usable) or count == ENOUGH_CROSSINGS:
            continue
        a, b = ray_helix(rays[0], field), ray_helix(rays[1], field)
        limit_a, limit_b = path_to_hit(a, load(row_a.first_hit)), path_to_hit(b, load(row_b.first_hit))
        meeting = best_meeting(rays[0], rays[1], a, b, limit_a, limit_b)
        if meeting.chi2 < CROSSING_CHI2 and meeting.variance < inf:
            points[0, count], points[1, count], points[2, count] = meeting.point
            points[3, count], order[count] = sqrt(meeting.variance), count
            count += 1
    return count


@kernel
def infer_regions(rows: Records, offsets: Ints, field: Field, regions: Records, sigma: float) -> None:
    """Replace each region that is unknown or in doubt, where enough tracks cross."""
    points, rays = np.empty((4, ENOUGH_CROSSINGS), np.float64), np.empty(2, RAY)  # x, y, z and the error
    order, center, size = np.empty(ENOUGH_CROSSINGS, np.int64), np.empty(3, np.float64), np.empty(3, np.float64)
    for event in range(len(regions)):
        region = regions[event]
        if region.source in (DESCRIBED, INFERRED):
            continue
        count = _list_crossings(rows[offsets[event] : offsets[event + 1]], field, sigma, rays, points, order)
        is_doubted = region.source == DOUBTED
        region.source = DESCRIBED if is_doubted else region.source
        if count < MIN_CROSSINGS:
            continue
        sort_indices(order, count, points[3])
        error, longest = points[3, order[count // 2]], 0
        small_error = points[3, order[count // 6]]  # chance crossings lie far off, and have large ones
        for axis in range(3):
            values = points[axis]
            sort_indices(order, count, values)
            center[axis] = values[order[count // 2]]
            spread = 0.5 * (values[order[count - 1 - count // 6]] - values[order[count // 6]])
            size[axis] = MARGIN * max(spread, error)
            longest = axis if size[axis] > size[longest] else longest
        width = sqrt(dot(load(size), load(size)) - size[longest] ** 2)
        if is_doubted and width > NARROW * (small_error + norm(rejected(load(region.sigma), load(region.axis)))):
            continue  # the tracks come from scattered decays, and not from a beam that has moved
        store(region.center, load(center))
        store(region.sigma, load(size))
        for axis in range(3):
            region.axis[axis] = 1.0 if axis == longest else 0.0
        region.source = INFERRED
