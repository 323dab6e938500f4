"""Kinks: a track ends, and one of the same charge starts from there in another direction, as in K → μν."""

from math import atan2, nan, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import kernel, routine
from trackfit.core.sorting import sort_indices
from trackfit.core.vec import cross, dot, load, minus, norm
from trackfit.detector.field import Field
from trackfit.tracking.state import Five, corrected, diagonal, load_matrix, v_axis
from trackfit.vertexing.columns import FITTED, KINK, VERTEX, place_of, put
from trackfit.vertexing.crossing import best_meeting, path_to_hit, path_with_turns, width_squared
from trackfit.vertexing.fit import ROUGH, settle
from trackfit.vertexing.rays import RAY, aim, place_ray, ray_helix, ray_state

MOST_MOTHERS = 256  # that are tried for each daughter: those that end nearest in depth to where it starts
KINK_CHI2 = 9.0
SIGNIFICANT_ANGLE = 5.0  # standard deviations; a smaller kink is scattering, in a track that was found in two pieces
SLACK = 3.0  # mm by which a kink may lie before the mother's last hit, or after the daughter's first
END_SLOPE_FACTOR = 4.0  # of the variance of a direction at a track's end, over that at its start


@routine
def _move_to_end(ray: Record, row: Record, field: Field) -> None:
    """Put a ray at its track's last hit, by way of a bend that takes up the scattering on the way there."""
    start, hit = load_matrix(ray.covariance), load(row.last_hit)
    path = path_with_turns(ray_helix(ray, field), hit)
    aim(ray, field, hit, path)
    state = ray_state(ray)
    offset = minus(hit, state.position)
    u, v = dot(offset, state.u), dot(offset, v_axis(state))
    per_path = 1.5 / max(abs(path), 1.0)  # the mean slope at the end of a random walk in angle, per offset
    state = corrected(state, Five(u, v, u * per_path, v * per_path, 0.0))
    slope = END_SLOPE_FACTOR * max(start.slope_u.slope_u, start.slope_v.slope_v) + (u * u + v * v) * per_path**2 / 4
    width = max(start.u.u, start.v.v) + slope * (0.1 * path) ** 2
    place_ray(ray, field, state, diagonal(width, width, slope, slope, start.qop.qop))


@routine
def _fit_kink(
    kink: Record,
    pair: Records,
    mother: Record,
    daughter: Record,
    field: Field,
    region: Record,
    vertex: Record,
    ones: Floats,
) -> bool:
    """Fit a mother's ray at its end and a daughter's ray, and tell whether they make a kink."""
    a, b = ray_helix(pair[0], field), ray_helix(pair[1], field)
    limit = path_to_hit(b, load(daughter.first_hit))
    gap = norm(minus(load(daughter.first_hit), load(mother.last_hit)))
    meeting = best_meeting(pair[0], pair[1], a, b, 1.5 * gap, limit + SLACK)
    width = width_squared(pair[0], meeting.path_a) + width_squared(pair[1], meeting.path_b)
    if not meeting.gap_squared < 2.0 * KINK_CHI2 * width:
        return False
    put(vertex, meeting.point)
    aim(pair[0], field, meeting.point, meeting.path_a)
    aim(pair[1], field, meeting.point, meeting.path_b)
    settle(vertex, pair, ones, field, region, len(pair) < 0, ROUGH)
    point, before, after = place_of(vertex), load(pair[0].direction), load(pair[1].direction)
    slack = SLACK + 2.0 * sqrt(vertex.sigma_x**2 + vertex.sigma_y**2 + vertex.sigma_z**2)
    is_between = min(
        dot(minus(point, load(mother.last_hit)), before), dot(minus(load(daughter.first_hit), point), after)
    ) > -min(slack, gap)
    sine = norm(cross(before, after))
    kink.angle = atan2(sine, dot(before, after))
    variance = pair[0].covariance[2, 2] + pair[1].covariance[2, 2]
    kink.mother_id, kink.daughter_id = mother.track_id, daughter.track_id
    kink.x, kink.y, kink.z, kink.chi2 = vertex.x, vertex.y, vertex.z, vertex.chi2
    kink.sigma_x, kink.sigma_y, kink.sigma_z = vertex.sigma_x, vertex.sigma_y, vertex.sigma_z
    kink.qt = sine * abs(daughter.charge / daughter.qop) if daughter.charge != 0 else nan
    return (
        vertex.status == FITTED
        and vertex.chi2 < KINK_CHI2
        and is_between
        and kink.angle**2 > SIGNIFICANT_ANGLE**2 * variance
    )


@kernel
def find_kinks(
    rows: Records, rays: Records, offsets: Ints, field: Field, regions: Records, shares: Floats
) -> tuple[Records, Ints]:
    """The kinks of all events, and their offsets. A daughter has no membership (`shares`) in a primary vertex."""
    kinks, kink_offsets, count = np.empty(len(rows) + 1, KINK), np.zeros(len(offsets), np.int64), 0
    depths, mothers = np.empty(len(rows), np.float64), np.empty(len(rows), np.int64)
    kink_of = np.empty(len(rows), np.int64)  # per mother
    pair, vertex, ones = np.empty(2, RAY), np.empty(1, VERTEX)[0], np.ones(2, np.float64)
    trial = np.empty(1, KINK)
    for event in range(len(regions)):
        center, deepest, n_mothers = load(regions[event].center), 0.0, 0
        for track in range(offsets[event], offsets[event + 1]):
            depths[track], kink_of[track] = norm(minus(load(rows[track].last_hit), center)), -1
            if rays[track].is_usable and shares[track] == 0.0:
                deepest = max(deepest, norm(minus(load(rows[track].first_hit), center)))
        for track in range(offsets[event], offsets[event + 1]):
            if rays[track].is_usable and depths[track] < deepest:
                mothers[n_mothers] = track
                n_mothers += 1
        sort_indices(mothers, n_mothers, depths)
        for track in range(offsets[event], offsets[event + 1]):
            if shares[track] > 0.0 or not rays[track].is_usable:
                continue
            start, best = load(rows[track].first_hit), -1
            depth, low, high = norm(minus(start, center)), 0, n_mothers
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if depths[mothers[middle]] < depth else (low, middle)
            for mother in mothers[max(low - MOST_MOTHERS, 0) : low]:
                gap = norm(minus(start, load(rows[mother].last_hit)))
                if mother == track or rows[mother].charge != rows[track].charge or gap > depths[mother]:
                    continue
                pair[0], pair[1] = rays[mother], rays[track]
                _move_to_end(pair[0], rows[mother], field)
                is_kink = _fit_kink(trial[0], pair, rows[mother], rows[track], field, regions[event], vertex, ones)
                if is_kink and (best < 0 or trial[0].chi2 < kinks[count].chi2):
                    kinks[count], best = trial[0], mother
            if best >= 0 and kink_of[best] < 0:
                kink_of[best] = count
                count += 1
            elif best >= 0 and kinks[count].chi2 < kinks[kink_of[best]].chi2:  # a mother has one daughter
                kinks[kink_of[best]] = kinks[count]
        kink_offsets[event + 1] = count
    return kinks[:count], kink_offsets
