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
from trackfit.vertexing.fitting.closest_approach import closest_approach, path_to_hit, path_with_turns
from trackfit.vertexing.fitting.linearised_tracks import (
    LINEARISED,
    propagate,
    propagate_near,
    set_state,
    track_helix,
    track_state,
)
from trackfit.vertexing.fitting.position_fit import MEDIUM, fit_position
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import FITTED, KINK, VERTEX, copy_position, position_of, set_position

NONE = -1

# An endpoint is a mother at its last hit, or a daughter at its first.
ENDPOINT = np.dtype(
    [
        ("point", "f8", 3),
        ("distance", "f8"),  # from the centre of the beam spot
        ("direction", "f8", 3),
        ("radius", "f8"),  # from the axis of the beam; mothers are sorted by it
        ("offset", "f8"),  # by how much its point and its direction may be off
        ("angle", "f8"),
        ("bend", "f8"),
        ("charge", "f8"),
        ("track_index", "i8"),
    ]
)


@formula
def _describe_endpoints(
    endpoints: Records, rows: Records, tracks: Records, indices: Ints, n_daughters: int, field: Field, beam: Record
) -> None:
    for first in range(0, len(indices), DOUBLE_LANES):
        places = min(first + lane_numbers(DOUBLE_LANES), len(indices) - 1)
        end, track, row = endpoints[places], tracks[indices[places]], rows[indices[places]]
        hit, helix = where(places < n_daughters, load(row.first_hit), load(row.last_hit)), track_helix(track, field)
        path, errors = path_with_turns(helix, hit), load_matrix5(track.covariance)
        there = moved(helix, path)
        store(end.point, hit)
        store(end.direction, there.direction)
        end.distance, end.radius = _distance_and_radius(hit, beam)
        end.offset = SETTINGS.endpoint_sigmas * sqrt(min(errors.u.u, errors.v.v))
        scattering = 3.0 * norm(minus(hit, there.position)) / max(abs(path), 1.0)
        end.angle = SETTINGS.endpoint_sigmas * sqrt(errors.slope_u.slope_u) + scattering
        end.bend, end.charge, end.track_index = norm(load(track.bend)), track.charge, indices[places]


@formula
def _may_join(end: Record, start: Record) -> bool:
    """The daughter starts not far ahead of the mother's end, and their tangents roughly cross between the two."""
    offset, before, after = minus(load(start.point), load(end.point)), load(end.direction), load(start.direction)
    gap, normal = norm(offset), cross(before, after)
    is_ahead = min(dot(offset, before), dot(offset, after)) > 0.0
    is_ahead &= (gap <= end.distance) & (end.distance < start.distance)
    is_alike = (end.charge == start.charge) & (end.track_index != start.track_index)
    margin = end.offset + start.offset + (end.angle + start.angle) * gap + 0.5 * gap * gap * max(end.bend, start.bend)
    margin *= norm(normal)
    between = min(dot(cross(before, offset), normal), dot(cross(offset, after), normal))
    between += SETTINGS.kink_slack * dot(normal, normal)
    return is_ahead & is_alike & (abs(dot(offset, normal)) < margin) & (between > -margin)


@formula
def _move_to_end(track: Record, hit: Vec, field: Field) -> None:
    """Move a track to its last hit, with a bend that accounts for the scattering on the way there."""
    start, path = load_matrix5(track.covariance), path_with_turns(track_helix(track, field), hit)
    propagate(track, field, path)
    propagate_near(track, field, hit, 0.0)
    state = track_state(track)
    offset = minus(hit, state.position)
    u, v = dot(offset, state.u), dot(offset, v_axis(state))
    per_path = 1.5 / max(abs(path), 1.0)  # the mean slope at the end of a random walk in angle, per offset
    state = corrected(state, Vector5(u, v, u * per_path, v * per_path, 0.0))
    slope = SETTINGS.end_slope_factor * max(start.slope_u.slope_u, start.slope_v.slope_v)
    slope += (u * u + v * v) * per_path**2 / 4
    width = max(start.u.u, start.v.v) + slope * (0.1 * path) ** 2
    set_state(track, field, state, diagonal(width, width, slope, slope, start.qop.qop))


@formula
def _fit_pair(vertex: Record, pair: Records, end: Vec, start: Vec, field: Field, beam: Record, ones: Floats) -> bool:
    """Fit a vertex to a mother and a daughter, and tell whether it lies between their endpoints."""
    _move_to_end(pair[0], end, field)
    a, b, gap = track_helix(pair[0], field), track_helix(pair[1], field), norm(minus(start, end))
    approach = closest_approach(pair[0], pair[1], a, b, 1.5 * gap, path_to_hit(b, start) + SETTINGS.kink_slack)
    if not approach.chi2 < 2.0 * SETTINGS.kink_chi2:
        return False
    set_position(vertex, approach.point)
    propagate_near(pair[0], field, approach.point, approach.path_a)
    propagate_near(pair[1], field, approach.point, approach.path_b)
    fit_position(vertex, pair, ones, field, beam, False, MEDIUM)
    point, error = position_of(vertex), norm(Vec(vertex.sigma_x, vertex.sigma_y, vertex.sigma_z))
    clearance = min(dot(minus(point, end), load(pair[0].direction)), dot(minus(start, point), load(pair[1].direction)))
    return vertex.status == FITTED and clearance > -min(SETTINGS.kink_slack + 2.0 * error, gap)


@formula
def _angle(pair: Records) -> tuple[float, float]:
    """The angle between two tracks, and the smallest that would be a kink."""
    before, after = load(pair[0].direction), load(pair[1].direction)
    variance = load_matrix5(pair[0].covariance).slope_u.slope_u + load_matrix5(pair[1].covariance).slope_u.slope_u
    floor = SETTINGS.min_straight_kink if pair[0].charge == 0 else 0.0
    smallest = max(SETTINGS.min_kink_significance * sqrt(variance), floor)
    return atan2(norm(cross(before, after)), dot(before, after)), smallest


@formula
def _describe_kink(kink: Record, vertex: Record, pair: Records, mother: Record, daughter: Record) -> None:
    kink.mother_id, kink.daughter_id, kink.angle = mother.track_id, daughter.track_id, _angle(pair)[0]
    copy_position(kink, vertex)
    sine = norm(cross(load(pair[0].direction), load(pair[1].direction)))
    kink.qt = sine * abs(daughter.charge / daughter.qop) if daughter.charge != 0 else nan


@formula
def _list_mothers(ends: Records, start: Record, mothers: Ints) -> int:
    """List the ends that a daughter may join, the outermost first, and return their number."""
    stop, count = neighbours(ends.radius, start.radius / SETTINGS.min_radius_ratio, 0)[0], 0
    for last in range(stop - 1, max(stop - SETTINGS.max_mothers, 0) - 1, -DOUBLE_LANES):
        if count >= SETTINGS.max_kink_fits:
            break
        places = last - lane_numbers(DOUBLE_LANES)
        for lane in each((places >= 0) & _may_join(ends[max(places, 0)], start)):
            mothers[count] = last - lane
            count += 1
    return min(count, SETTINGS.max_kink_fits)


@formula
def _distance_and_radius(hit: Vec, beam: Record) -> tuple[float, float]:
    """A hit's distance from the centre of the beam spot, and from its axis."""
    offset = minus(hit, load(beam.center))
    return norm(offset), norm(rejected(offset, load(beam.axis)))


@formula
def _list_tracks(
    rows: Records, tracks: Records, weights: Floats, beam: Record, indices: Ints, radii: Floats
) -> tuple[int, int]:
    """List the daughters, then the tracks that end before one of those starts. Returns where each list ends."""
    n_daughters, farthest, outermost = 0, 0.0, 0.0
    for index in range(len(tracks)):
        if tracks[index].is_usable and weights[index] == 0.0 and not isnan(rows[index].first_hit[0]):
            distance, radius = _distance_and_radius(load(rows[index].first_hit), beam)
            indices[n_daughters], farthest, outermost = index, max(farthest, distance), max(outermost, radius)
            n_daughters += 1
    count = n_daughters
    for index in range(len(tracks)):
        (distance, radii[index]), indices[count] = _distance_and_radius(load(rows[index].last_hit), beam), index
        ends_earlier = (distance < farthest) & (SETTINGS.min_radius_ratio * radii[index] <= outermost)
        count += tracks[index].is_usable & ends_earlier
    return n_daughters, count


@long_kernel
def find_kinks(
    all_rows: Records, all_tracks: Records, offsets: Ints, field: Field, beams: Records, weights: Floats
) -> tuple[Records, Ints]:
    """The kinks of all events, and their offsets. A daughter has no weight in a primary vertex."""
    capacity, count = 2 * len(all_rows) + 1, 0
    kinks, kink_offsets = np.empty(capacity, KINK), np.zeros(len(offsets), np.int64)
    radii, indices, kink_of = np.empty(capacity, np.float64), np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    endpoints, mothers = np.empty(capacity, ENDPOINT), np.empty(SETTINGS.max_kink_fits + DOUBLE_LANES, np.int64)
    pair, ones = np.empty(2, LINEARISED), np.empty(2, np.float64)
    vertex, ones[0], ones[1] = np.empty(1, VERTEX)[0], 1.0, 1.0
    for event in range(len(beams)):
        first, stop, beam = offsets[event], offsets[event + 1], beams[event]
        rows, tracks, kink_offsets[event + 1] = all_rows[first:stop], all_tracks[first:stop], count
        n_daughters, n_endpoints = _list_tracks(rows, tracks, weights[first:stop], beam, indices, radii)
        if n_endpoints == n_daughters:
            continue
        sort_by_buckets(indices[n_daughters:n_endpoints], radii)
        _describe_endpoints(endpoints, rows, tracks, indices[:n_endpoints], n_daughters, field, beam)
        ends = endpoints[n_daughters:n_endpoints]
        for place in range(len(ends)):
            kink_of[place] = NONE
        for start in endpoints[:n_daughters]:
            best, least = NONE, SETTINGS.kink_chi2
            for place in mothers[: _list_mothers(ends, start, mothers)]:
                mother, daughter = ends[place].track_index, start.track_index
                pair[0], pair[1] = tracks[mother], tracks[daughter]
                if _fit_pair(vertex, pair, load(ends[place].point), load(start.point), field, beam, ones):
                    angle, smallest = _angle(pair)
                    if vertex.chi2 < least and angle > smallest:
                        _describe_kink(kinks[count], vertex, pair, rows[mother], rows[daughter])
                        best, least = place, vertex.chi2
            if best != NONE and kink_of[best] == NONE:
                kink_of[best] = count
                count += 1
            elif best != NONE and least < kinks[kink_of[best]].chi2:  # a mother has one daughter
                kinks[kink_of[best]] = kinks[count]
        kink_offsets[event + 1] = count
    return kinks[:count], kink_offsets
