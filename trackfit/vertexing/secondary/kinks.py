"""Kinks: a track ends, and one of the same charge starts from there in another direction, as in K → μν or a scatter."""

from math import inf, isnan, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, each, lane_numbers, where
from trackfit.core.maths.sorting import sort_by_buckets
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.propagation.helix import moved
from trackfit.propagation.state import load_matrix5
from trackfit.vertexing.fitting.beam_spot import neighbours
from trackfit.vertexing.fitting.closest_approach import path_with_turns
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, track_helix
from trackfit.vertexing.secondary.kink_fit import describe_kink, fit_kink
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import KINK, VERTEX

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
def _may_join(end: Record, start: Record, radiate: bool) -> bool:
    """The daughter starts not far ahead of the mother's end, and their tangents roughly cross between the two."""
    offset, before, after = minus(load(start.point), load(end.point)), load(end.direction), load(start.direction)
    gap, normal = norm(offset), cross(before, after)
    is_ahead = min(dot(offset, before), dot(offset, after)) > 0.0
    is_ahead &= ((gap <= end.distance) & (end.distance < start.distance)) | (not radiate)
    is_alike = (end.charge == start.charge) & (end.track_index != start.track_index)
    margin = end.offset + start.offset + (end.angle + start.angle) * gap + 0.5 * gap * gap * max(end.bend, start.bend)
    margin *= norm(normal)
    between = min(dot(cross(before, offset), normal), dot(cross(offset, after), normal))
    between += SETTINGS.kink_slack * dot(normal, normal)
    return is_ahead & is_alike & (abs(dot(offset, normal)) < margin) & (between > -margin)


@formula
def _list_mothers(ends: Records, start: Record, radiate: bool, mothers: Ints) -> int:
    """List the ends that a daughter may join, the outermost first, and return their number."""
    stop, count = neighbours(ends.radius, start.radius / SETTINGS.min_radius_ratio if radiate else inf, 0)[0], 0
    for last in range(stop - 1, max(stop - SETTINGS.max_mothers, 0) - 1, -DOUBLE_LANES):
        if count >= SETTINGS.max_kink_fits:
            break
        places = last - lane_numbers(DOUBLE_LANES)
        for lane in each((places >= 0) & _may_join(ends[max(places, 0)], start, radiate)):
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
    rows: Records, tracks: Records, weights: Floats, beam: Record, radiate: bool, indices: Ints, radii: Floats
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
        count += tracks[index].is_usable & (ends_earlier | (n_daughters > 0 and not radiate))
    return n_daughters, count


@long_kernel
def find_kinks(
    all_rows: Records, all_tracks: Records, offsets: Ints, field: Field, beams: Records, weights: Floats, radiate: bool
) -> tuple[Records, Ints]:
    """The kinks of all events, and their offsets. A daughter has no weight in a primary vertex.

    If tracks `radiate` from the beam, a daughter starts further from it than her mother ends.
    """
    capacity, count = 2 * len(all_rows) + 1, 0
    kinks, kink_offsets = np.empty(capacity, KINK), np.zeros(len(offsets), np.int64)
    radii, indices, kink_of = np.empty(capacity, np.float64), np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    endpoints, mothers = np.empty(capacity, ENDPOINT), np.empty(SETTINGS.max_kink_fits + DOUBLE_LANES, np.int64)
    pair, ones = np.empty(2, LINEARISED), np.empty(2, np.float64)
    vertex, ones[0], ones[1] = np.empty(1, VERTEX)[0], 1.0, 1.0
    for event in range(len(beams)):
        first, stop, beam = offsets[event], offsets[event + 1], beams[event]
        rows, tracks, kink_offsets[event + 1] = all_rows[first:stop], all_tracks[first:stop], count
        n_daughters, n_endpoints = _list_tracks(rows, tracks, weights[first:stop], beam, radiate, indices, radii)
        if n_endpoints == n_daughters:
            continue
        sort_by_buckets(indices[n_daughters:n_endpoints], radii)
        _describe_endpoints(endpoints, rows, tracks, indices[:n_endpoints], n_daughters, field, beam)
        ends = endpoints[n_daughters:n_endpoints]
        for place in range(len(ends)):
            kink_of[place] = NONE
        for start in endpoints[:n_daughters]:
            best, least = NONE, SETTINGS.kink_chi2
            for place in mothers[: _list_mothers(ends, start, radiate, mothers)]:
                mother, daughter = ends[place].track_index, start.track_index
                pair[0], pair[1] = tracks[mother], tracks[daughter]
                if fit_kink(vertex, pair, rows[mother], load(start.point), field, beam, ones) and vertex.chi2 < least:
                    describe_kink(kinks[count], vertex, pair, rows[mother], rows[daughter])
                    best, least = place, vertex.chi2
            if best != NONE and kink_of[best] == NONE:
                kink_of[best] = count
                count += 1
            elif best != NONE and least < kinks[kink_of[best]].chi2:  # a mother has one daughter
                kinks[kink_of[best]] = kinks[count]
        kink_offsets[event + 1] = count
    return kinks[:count], kink_offsets
