"""Kinks: a track ends, and one of the same charge starts from there in another direction, as in K → μν."""

from math import atan2, isnan, nan, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, each, lane_numbers, where
from trackfit.core.maths.sorting import sort_by_buckets
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.propagation.helix import moved
from trackfit.propagation.state import Vector5, corrected, diagonal, load_matrix5, v_axis
from trackfit.vertexing.fitting.beam_spot import neighbours
from trackfit.vertexing.fitting.closest_approach import best_meeting, path_to_hit, path_with_turns
from trackfit.vertexing.fitting.linearised_tracks import RAY, follow, move, place_ray, ray_helix, ray_state
from trackfit.vertexing.fitting.point_fit import ROUGH, settle
from trackfit.vertexing.vertex_records import FITTED, KINK, VERTEX, copy_place, place_of, put

MAX_MOTHERS, MAX_FITS = 2048, 16  # for each daughter, from the outermost that may be its mother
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
        ("depth", "f8"),
        ("direction", "f8", 3),
        ("level", "f8"),  # by which tips are sorted: the distance from the luminous region's axis
        ("offset", "f8"),
        ("angle", "f8"),
        ("bend", "f8"),
        ("charge", "f8"),
        ("track", "i8"),
    ]
)


@formula
def _describe_tips(
    tips: Records, rows: Records, rays: Records, tracks: Ints, n_daughters: int, field: Field, region: Record
) -> None:
    for first in range(0, len(tracks), DOUBLE_LANES):
        places = min(first + lane_numbers(DOUBLE_LANES), len(tracks) - 1)
        tip, ray, row = tips[places], rays[tracks[places]], rows[tracks[places]]
        hit, helix = where(places < n_daughters, load(row.first_hit), load(row.last_hit)), ray_helix(ray, field)
        path, errors = path_with_turns(helix, hit), load_matrix5(ray.covariance)
        there = moved(helix, path)
        store(tip.point, hit)
        store(tip.direction, there.direction)
        tip.depth, tip.level = _place(hit, region)
        tip.offset = LEEWAY * sqrt(min(errors.u.u, errors.v.v))  # by how much its point and its direction may be off
        tip.angle = LEEWAY * sqrt(errors.slope_u.slope_u) + 3.0 * norm(minus(hit, there.position)) / max(abs(path), 1.0)
        tip.bend, tip.charge, tip.track = norm(load(ray.bend)), ray.charge, tracks[places]


@formula
def _may_join(end: Record, start: Record) -> bool:
    """The daughter starts not far ahead of the mother's end, and their tangents roughly cross between the two."""
    offset, before, after = minus(load(start.point), load(end.point)), load(end.direction), load(start.direction)
    gap, normal = norm(offset), cross(before, after)
    is_ahead = (min(dot(offset, before), dot(offset, after)) > 0.0) & (gap <= end.depth) & (end.depth < start.depth)
    is_alike = (end.charge == start.charge) & (end.track != start.track)
    leeway = end.offset + start.offset + (end.angle + start.angle) * gap + 0.5 * gap * gap * max(end.bend, start.bend)
    leeway *= norm(normal)
    between = min(dot(cross(before, offset), normal), dot(cross(offset, after), normal)) + SLACK * dot(normal, normal)
    return is_ahead & is_alike & (abs(dot(offset, normal)) < leeway) & (between > -leeway)


@formula
def _move_to_end(ray: Record, hit: Vec, field: Field) -> None:
    """Put a ray at its track's last hit, by way of a bend that takes up the scattering on the way there."""
    start, path = load_matrix5(ray.covariance), path_with_turns(ray_helix(ray, field), hit)
    move(ray, field, path)
    follow(ray, field, hit, 0.0)
    state = ray_state(ray)
    offset = minus(hit, state.position)
    u, v = dot(offset, state.u), dot(offset, v_axis(state))
    per_path = 1.5 / max(abs(path), 1.0)  # the mean slope at the end of a random walk in angle, per offset
    state = corrected(state, Vector5(u, v, u * per_path, v * per_path, 0.0))
    slope = END_SLOPE_FACTOR * max(start.slope_u.slope_u, start.slope_v.slope_v) + (u * u + v * v) * per_path**2 / 4
    width = max(start.u.u, start.v.v) + slope * (0.1 * path) ** 2
    place_ray(ray, field, state, diagonal(width, width, slope, slope, start.qop.qop))


@formula
def _fit_pair(vertex: Record, pair: Records, end: Vec, start: Vec, field: Field, region: Record, ones: Floats) -> bool:
    """Fit the rays of a mother and a daughter, and tell whether they meet between their tips."""
    _move_to_end(pair[0], end, field)
    a, b, gap = ray_helix(pair[0], field), ray_helix(pair[1], field), norm(minus(start, end))
    meeting = best_meeting(pair[0], pair[1], a, b, 1.5 * gap, path_to_hit(b, start) + SLACK)
    if not meeting.chi2 < 2.0 * KINK_CHI2:
        return False
    put(vertex, meeting.point)
    follow(pair[0], field, meeting.point, meeting.path_a)
    follow(pair[1], field, meeting.point, meeting.path_b)
    settle(vertex, pair, ones, field, region, False, ROUGH)
    point, slack = place_of(vertex), SLACK + 2.0 * norm(Vec(vertex.sigma_x, vertex.sigma_y, vertex.sigma_z))
    room = min(dot(minus(point, end), load(pair[0].direction)), dot(minus(start, point), load(pair[1].direction)))
    return vertex.status == FITTED and room > -min(slack, gap)


@formula
def _angle(pair: Records) -> tuple[float, float]:
    """Between two rays, and the smallest that would be a kink."""
    before, after = load(pair[0].direction), load(pair[1].direction)
    variance = load_matrix5(pair[0].covariance).slope_u.slope_u + load_matrix5(pair[1].covariance).slope_u.slope_u
    smallest = max(SIGNIFICANT_ANGLE * sqrt(variance), SMALLEST_STRAIGHT_ANGLE if pair[0].charge == 0 else 0.0)
    return atan2(norm(cross(before, after)), dot(before, after)), smallest


@formula
def _describe_kink(kink: Record, vertex: Record, pair: Records, mother: Record, daughter: Record) -> None:
    kink.mother_id, kink.daughter_id, kink.angle = mother.track_id, daughter.track_id, _angle(pair)[0]
    copy_place(kink, vertex)
    sine = norm(cross(load(pair[0].direction), load(pair[1].direction)))
    kink.qt = sine * abs(daughter.charge / daughter.qop) if daughter.charge != 0 else nan


@formula
def _list_mothers(ends: Records, start: Record, mothers: Ints) -> int:
    """List the ends that a daughter may join, the outermost first, and return their number."""
    stop, count = neighbours(ends, start.level / INWARD, 0)[0], 0
    for last in range(stop - 1, max(stop - MAX_MOTHERS, 0) - 1, -DOUBLE_LANES):
        if count >= MAX_FITS:
            break
        places = last - lane_numbers(DOUBLE_LANES)
        for lane in each((places >= 0) & _may_join(ends[max(places, 0)], start)):
            mothers[count] = last - lane
            count += 1
    return min(count, MAX_FITS)


@formula
def _place(hit: Vec, region: Record) -> tuple[float, float]:
    """A hit's depth and level."""
    offset = minus(hit, load(region.center))
    return norm(offset), norm(rejected(offset, load(region.axis)))


@formula
def _list_tracks(
    rows: Records, rays: Records, shares: Floats, region: Record, tracks: Ints, levels: Floats
) -> tuple[int, int]:
    """List the daughters, then the tracks that end before one of those starts. Returns where each list ends."""
    n_daughters, deepest, outermost = 0, 0.0, 0.0
    for track in range(len(rays)):
        if rays[track].is_usable and shares[track] == 0.0 and not isnan(rows[track].first_hit[0]):
            depth, level = _place(load(rows[track].first_hit), region)
            tracks[n_daughters], deepest, outermost = track, max(deepest, depth), max(outermost, level)
            n_daughters += 1
    count = n_daughters
    for track in range(len(rays)):
        (depth, levels[track]), tracks[count] = _place(load(rows[track].last_hit), region), track
        count += rays[track].is_usable & (depth < deepest) & (INWARD * levels[track] <= outermost)
    return n_daughters, count


@long_kernel
def find_kinks(
    all_rows: Records, all_rays: Records, offsets: Ints, field: Field, regions: Records, shares: Floats
) -> tuple[Records, Ints]:
    """The kinks of all events, and their offsets. A daughter has no membership (`shares`) in a primary vertex."""
    room, count = 2 * len(all_rows) + 1, 0
    kinks, kink_offsets, tips = np.empty(room, KINK), np.zeros(len(offsets), np.int64), np.empty(room, TIP)
    levels, tracks, kink_of = np.empty(room, np.float64), np.empty(room, np.int64), np.empty(room, np.int64)
    mothers, pair, ones = np.empty(MAX_FITS + DOUBLE_LANES, np.int64), np.empty(2, RAY), np.empty(2, np.float64)
    vertex, ones[0], ones[1] = np.empty(1, VERTEX)[0], 1.0, 1.0
    for event in range(len(regions)):
        first, stop, region = offsets[event], offsets[event + 1], regions[event]
        rows, rays, kink_offsets[event + 1] = all_rows[first:stop], all_rays[first:stop], count
        n_daughters, n_tips = _list_tracks(rows, rays, shares[first:stop], region, tracks, levels)
        if n_tips == n_daughters:
            continue
        sort_by_buckets(tracks[n_daughters:n_tips], levels)
        _describe_tips(tips, rows, rays, tracks[:n_tips], n_daughters, field, region)
        ends = tips[n_daughters:n_tips]
        for place in range(len(ends)):
            kink_of[place] = NONE
        for start in tips[:n_daughters]:
            best, least = NONE, KINK_CHI2
            for place in mothers[: _list_mothers(ends, start, mothers)]:
                pair[0], pair[1] = rays[ends[place].track], rays[start.track]
                if _fit_pair(vertex, pair, load(ends[place].point), load(start.point), field, region, ones):
                    angle, smallest = _angle(pair)
                    if vertex.chi2 < least and angle > smallest:
                        _describe_kink(kinks[count], vertex, pair, rows[ends[place].track], rows[start.track])
                        best, least = place, vertex.chi2
            if best != NONE and kink_of[best] == NONE:
                kink_of[best] = count
                count += 1
            elif best != NONE and least < kinks[kink_of[best]].chi2:  # a mother has one daughter
                kinks[kink_of[best]] = kinks[count]
        kink_offsets[event + 1] = count
    return kinks[:count], kink_offsets
