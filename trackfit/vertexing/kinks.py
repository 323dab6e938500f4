"""Kinks: a track ends, and one of the same charge starts from there in another direction, as in K → μν."""

from math import atan2, nan, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.sorting import sort_indices
from trackfit.core.vec import Vec, cross, dot, load, minus, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.tracking.helix import moved
from trackfit.tracking.state import Five, corrected, diagonal, load_matrix, v_axis
from trackfit.vertexing.columns import FITTED, KINK, VERTEX, place_of, put
from trackfit.vertexing.crossing import best_meeting, path_to_hit, path_with_turns, width_squared
from trackfit.vertexing.fit import ROUGH, settle
from trackfit.vertexing.rays import RAY, aim, place_ray, ray_helix, ray_state

MOST_MOTHERS, MOST_FITS = 2048, 16  # for each daughter, from those that end nearest in depth to where it starts
KINK_CHI2 = 9.0
SIGNIFICANT_ANGLE = 5.0  # standard deviations; a smaller kink is scattering, in a track that was found in two pieces
SMALLEST_STRAIGHT_ANGLE = 0.03  # rad; with no momentum measured, scattering may be far above its typical size
SLACK = 3.0  # mm by which a kink may lie before the mother's last hit, or after the daughter's first
INWARD = 0.8  # a daughter starts no nearer to the axis than this share of where the mother ends
LEEWAY = 8.0  # standard deviations at a track's start that its tip may be off
END_SLOPE_FACTOR = 4.0  # of the variance of a direction at a track's end, over that at its start
NONE = -1

# A mother at its last hit, or a daughter at its first. Depth is the distance from the luminous region's centre.
TIP = np.dtype(
    [
        ("point", "f8", 3),
        ("direction", "f8", 3),
        ("offset", "f8"),
        ("angle", "f8"),
        ("bend", "f8"),
        ("radius", "f8"),  # from the axis of the luminous region
        ("charge", "i8"),
        ("track", "i8"),
    ]
)


@routine
def _describe_tip(tip: Record, rays: Records, track: int, hit: Vec, field: Field, region: Record) -> None:
    helix = ray_helix(rays[track], field)
    tip.radius = norm(rejected(minus(hit, load(region.center)), load(region.axis)))
    store(tip.point, hit)
    path, errors = path_with_turns(helix, hit), load_matrix(rays[track].covariance)
    there = moved(helix, path)
    store(tip.direction, there.direction)
    tip.offset = LEEWAY * sqrt(min(errors.u.u, errors.v.v))  # by how much its point and its direction may be off
    tip.angle = LEEWAY * sqrt(errors.slope_u.slope_u) + 3.0 * norm(minus(hit, there.position)) / max(abs(path), 1.0)
    tip.bend, tip.charge, tip.track = norm(load(rays[track].bend)), rays[track].charge, track


@formula
def _may_join(end: Record, start: Record, depth: float) -> bool:
    """The daughter starts not far ahead of the mother's end, and their tangents lie roughly in one plane."""
    offset, before, after = minus(load(start.point), load(end.point)), load(end.direction), load(start.direction)
    gap_squared = dot(offset, offset)
    if end.charge != start.charge or gap_squared > depth * depth or end.track == start.track:
        return False
    gap, normal = sqrt(gap_squared), cross(before, after)
    leeway = end.offset + start.offset + (end.angle + start.angle) * gap + 0.5 * gap_squared * max(end.bend, start.bend)
    return min(dot(offset, before), dot(offset, after)) > 0.0 and abs(dot(offset, normal)) < leeway * norm(normal)


@formula
def _move_to_end(ray: Record, hit: Vec, field: Field) -> None:
    """Put a ray at its track's last hit, by way of a bend that takes up the scattering on the way there."""
    start, path = load_matrix(ray.covariance), path_with_turns(ray_helix(ray, field), hit)
    aim(ray, field, hit, path)
    state = ray_state(ray)
    offset = minus(hit, state.position)
    u, v = dot(offset, state.u), dot(offset, v_axis(state))
    per_path = 1.5 / max(abs(path), 1.0)  # the mean slope at the end of a random walk in angle, per offset
    state = corrected(state, Five(u, v, u * per_path, v * per_path, 0.0))
    slope = END_SLOPE_FACTOR * max(start.slope_u.slope_u, start.slope_v.slope_v) + (u * u + v * v) * per_path**2 / 4
    width = max(start.u.u, start.v.v) + slope * (0.1 * path) ** 2
    place_ray(ray, field, state, diagonal(width, width, slope, slope, start.qop.qop))


@formula
def _fit_pair(vertex: Record, pair: Records, end: Vec, start: Vec, field: Field, region: Record, ones: Floats) -> bool:
    """Fit the rays of a mother and a daughter, and tell whether they meet between their tips."""
    _move_to_end(pair[0], end, field)
    a, b, gap = ray_helix(pair[0], field), ray_helix(pair[1], field), norm(minus(start, end))
    meeting = best_meeting(pair[0], pair[1], a, b, 1.5 * gap, path_to_hit(b, start) + SLACK)
    width = width_squared(pair[0], meeting.path_a) + width_squared(pair[1], meeting.path_b)
    if not meeting.gap_squared < 2.0 * KINK_CHI2 * width:
        return False
    put(vertex, meeting.point)
    aim(pair[0], field, meeting.point, meeting.path_a)
    aim(pair[1], field, meeting.point, meeting.path_b)
    settle(vertex, pair, ones, field, region, False, ROUGH)
    point, slack = place_of(vertex), SLACK + 2.0 * norm(Vec(vertex.sigma_x, vertex.sigma_y, vertex.sigma_z))
    room = min(dot(minus(point, end), load(pair[0].direction)), dot(minus(start, point), load(pair[1].direction)))
    return vertex.status == FITTED and room > -min(slack, gap)


@formula
def _angle(pair: Records) -> tuple[float, float]:
    """Between two rays, and the smallest that would be a kink."""
    before, after = load(pair[0].direction), load(pair[1].direction)
    variance = load_matrix(pair[0].covariance).slope_u.slope_u + load_matrix(pair[1].covariance).slope_u.slope_u
    smallest = max(SIGNIFICANT_ANGLE * sqrt(variance), SMALLEST_STRAIGHT_ANGLE if pair[0].charge == 0 else 0.0)
    return atan2(norm(cross(before, after)), dot(before, after)), smallest


@formula
def _describe_kink(kink: Record, vertex: Record, pair: Records, mother: Record, daughter: Record) -> None:
    kink.mother_id, kink.daughter_id, kink.angle = mother.track_id, daughter.track_id, _angle(pair)[0]
    kink.x, kink.y, kink.z, kink.chi2 = vertex.x, vertex.y, vertex.z, vertex.chi2
    kink.sigma_x, kink.sigma_y, kink.sigma_z = vertex.sigma_x, vertex.sigma_y, vertex.sigma_z
    sine = norm(cross(load(pair[0].direction), load(pair[1].direction)))
    kink.qt = sine * abs(daughter.charge / daughter.qop) if daughter.charge != 0 else nan


@kernel
def find_kinks(
    rows: Records, rays: Records, offsets: Ints, field: Field, regions: Records, shares: Floats
) -> tuple[Records, Ints]:
    """The kinks of all events, and their offsets. A daughter has no membership (`shares`) in a primary vertex."""
    kinks, kink_offsets, count = np.empty(len(rows) + 1, KINK), np.zeros(len(offsets), np.int64), 0
    depths, mothers, kink_of = (
        np.empty(len(rows), np.float64),
        np.empty(len(rows), np.int64),
        np.empty(len(rows), np.int64),
    )
    tips, pair, vertex = np.empty(len(rows) + 1, TIP), np.empty(2, RAY), np.empty(1, VERTEX)[0]
    ones, start = np.empty(2, np.float64), tips[len(rows)]
    ones[0] = ones[1] = 1.0
    for event in range(len(regions)):
        center, deepest, n_mothers = load(regions[event].center), 0.0, 0
        for track in range(offsets[event], offsets[event + 1]):
            if rays[track].is_usable and shares[track] == 0.0:
                deepest = max(deepest, norm(minus(load(rows[track].first_hit), center)))
        for track in range(offsets[event], offsets[event + 1]):
            depths[track], mothers[n_mothers] = norm(minus(load(rows[track].last_hit), center)), track
            n_mothers += rays[track].is_usable and depths[track] < deepest
        sort_indices(mothers, n_mothers, depths)
        for place in range(n_mothers):
            _describe_tip(tips[place], rays, mothers[place], load(rows[mothers[place]].last_hit), field, regions[event])
            kink_of[place] = NONE

        for track in range(offsets[event], offsets[event + 1] if n_mothers else 0):
            if shares[track] > 0.0 or not rays[track].is_usable:
                continue
            hit, best, least, n_fits = load(rows[track].first_hit), NONE, KINK_CHI2, 0
            depth, low, high = norm(minus(hit, center)), 0, n_mothers
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if depths[mothers[middle]] < depth else (low, middle)
            _describe_tip(start, rays, track, hit, field, regions[event])
            for place in range(low - 1, max(low - MOST_MOTHERS, 0) - 1, -1):
                mother = mothers[place]
                if n_fits == MOST_FITS or 2.0 * depths[mother] < depth:
                    break
                if start.radius < INWARD * tips[place].radius or not _may_join(tips[place], start, depths[mother]):
                    continue
                pair[0], pair[1], n_fits = rays[mother], rays[track], n_fits + 1
                if _fit_pair(vertex, pair, load(tips[place].point), hit, field, regions[event], ones):
                    angle, smallest = _angle(pair)
                    if vertex.chi2 < least and angle > smallest:
                        _describe_kink(kinks[count], vertex, pair, rows[mother], rows[track])
                        best, least = place, vertex.chi2
            if best != NONE and kink_of[best] == NONE:
                kink_of[best] = count
                count += 1
            elif best != NONE and least < kinks[kink_of[best]].chi2:  # a mother has one daughter
                kinks[kink_of[best]] = kinks[count]
        kink_offsets[event + 1] = count
    return kinks[:count], kink_offsets
