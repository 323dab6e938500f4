"""The secondary vertex finder, for the tracks that no primary vertex explains well.

It lists the displaced tracks, builds candidates from them, and lets the engine select those that lower the objective
most, with each track in one vertex at most.
"""

from math import inf

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine, subkernel
from trackfit.core.jit.lanes import DOUBLE_LANES, keep, lane_numbers
from trackfit.core.maths.sorting import sort_by_buckets
from trackfit.core.maths.vectors import load
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select_entries
from trackfit.vertexing.fitting.closest_approach import path_to_hit
from trackfit.vertexing.fitting.impacts import nearest_vertex
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, chi2_at, track_helix
from trackfit.vertexing.secondary.layer_evidence import missed_layers
from trackfit.vertexing.secondary.other_origins import ORIGIN, background_density
from trackfit.vertexing.secondary.secondary_candidates import MAX_MEMBERS, Workspace, build_candidates
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.secondary.track_pairs import APPROACH, FIRM, LOOSE, SEGMENT_ROWS, Pairing, segment_of
from trackfit.vertexing.vertex_records import LINK, NO_VERTEX, VERTEX, Found, add_vertex, allocate_found, position_of


@subkernel
def _select(work: Workspace, n_displaced: int) -> tuple[Candidates, Floats, Records]:
    """The candidates, a weight of 1 for each entry that is selected and 0 for the rest, and their vertices."""
    max_candidates = SETTINGS.entries_per_track // 2 * n_displaced + MAX_MEMBERS
    max_entries = SETTINGS.entries_per_track * n_displaced + 2 * MAX_MEMBERS
    starts, costs = np.zeros(max_candidates, np.int64), np.empty(max_candidates, np.float64)
    vertices = np.empty(max_candidates, VERTEX)
    hits, gains = np.empty(max_entries, np.int64), np.empty(max_entries, np.float64)
    count = build_candidates(work, n_displaced, vertices, Candidates(starts, hits, gains, costs))
    candidates = Candidates(starts, hits, gains, costs[:count])
    return candidates, select_entries(candidates, len(work.tracks)), vertices


@routine
def _report(candidates: Candidates, weights: Floats, vertices: Records, found: Found, event: int, first: int) -> None:
    """Append the candidates that keep two tracks or more to `found`. The event's tracks and links start at `first`."""
    n_links = first
    for k in range(len(candidates.costs)):
        vertex = vertices[k]
        vertex.first_link, vertex.n_links = n_links, 0
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            if weights[entry] > 0.0:
                found.indices[n_links + vertex.n_links] = first + candidates.hits[entry]
                found.memberships[n_links + vertex.n_links] = 1.0
                vertex.n_links += 1
        if vertex.n_links >= 2:
            add_vertex(found, event, vertex)
            n_links += vertex.n_links


@formula
def _is_soft(track: Record, primaries: Records) -> bool:
    return track.charge == 0 and nearest_vertex(track, primaries)[1] < SETTINGS.soft_chi2


@formula
def _list_displaced(work: Workspace, bonds: Ints, origins: Records, keys: Floats) -> int:
    """List the event's displaced tracks in their order along the beam, and return their number.

    A track that has missed a layer on its way from the beam may be displaced, however well it fits a primary vertex.
    """
    tracks, field, n_open, count = work.tracks, work.geometry.field, 0, 0
    for index in range(len(tracks)):
        track, work.displaced[n_open] = tracks[index], index
        is_open = bonds[index] != FIRM or (track.charge != 0 and len(tracks) <= SETTINGS.max_for_photons)
        n_open += track.is_usable and is_open and not _is_soft(track, work.primaries)
    for first in range(0, n_open, DOUBLE_LANES):
        indices = work.displaced[min(first + lane_numbers(DOUBLE_LANES), n_open - 1)]
        vector, origin = tracks[indices], origins[indices]
        helix, local = track_helix(vector, field), field_at(field, load(vector.position))
        path = path_to_hit(helix, load(vector.first_hit))
        origin.first_missed, origin.second_missed = missed_layers(work.geometry, helix, local, path, vector.origin_path)
    for index in work.displaced[:n_open]:
        keys[index], work.displaced[count] = tracks[index].along_beam, index
        count += bonds[index] != FIRM or origins[index].first_missed < inf
    sort_by_buckets(work.displaced[:count], keys)
    for first in range(0, count, DOUBLE_LANES):
        indices = work.displaced[min(first + lane_numbers(DOUBLE_LANES), count - 1)]
        segment = segment_of(tracks[indices], load(tracks[indices].first_hit), field, work.beam, bonds[indices])
        keep(work.pairing.segments[first // DOUBLE_LANES], segment)
    for place in range(count):
        index, work.pairing.groups[place] = work.displaced[place], NO_VERTEX
        own = origins[index]
        own.density = background_density(tracks[index], own, work.primaries, work.beam, len(tracks))
        work.all_origins[place] = own
    return count


@routine
def _set_bonds(tracks: Records, primaries: Records, indices: Ints, allows_loose: bool, bonds: Ints) -> None:
    """Note how firmly each track is in a primary vertex."""
    for vertex in primaries:
        for index in indices[vertex.first_link : vertex.first_link + vertex.n_links]:
            chi2 = chi2_at(tracks[index], position_of(vertex))
            is_loose = allows_loose and chi2 > SETTINGS.loose_chi2 and vertex.n_links > SETTINGS.large_vertex
            bonds[index] = max(bonds[index], LOOSE if is_loose else FIRM)


@routine
def _release(primaries: Found, secondaries: Found, n_events: int, is_taken: Bools) -> None:
    """Take the tracks of secondary vertices out of the primary ones."""
    for vertex in secondaries.vertices[: secondaries.offsets[n_events]]:
        for index in secondaries.indices[vertex.first_link : vertex.first_link + vertex.n_links]:
            is_taken[index] = True
    for vertex in primaries.vertices[: primaries.offsets[n_events]]:
        kept = vertex.first_link
        for link in range(vertex.first_link, vertex.first_link + vertex.n_links):
            primaries.indices[kept], primaries.memberships[kept] = primaries.indices[link], primaries.memberships[link]
            kept += not is_taken[primaries.indices[link]]
        vertex.n_links = kept - vertex.first_link


@long_kernel
def find_secondaries(tracks: Records, offsets: Ints, geometry: Geometry, beams: Records, primaries: Found) -> Found:
    """Each event's secondary vertices. A track belongs to one at most, and then leaves `primaries`."""
    n_rows, capacity = len(tracks), MAX_MEMBERS
    found = allocate_found(len(beams), n_rows // 2, n_rows)
    segments = np.empty((n_rows // DOUBLE_LANES + 1, SEGMENT_ROWS, DOUBLE_LANES), np.float64)
    pairing = Pairing(segments, np.empty(n_rows + DOUBLE_LANES, np.int64), np.empty(SETTINGS.max_approaches, APPROACH))
    members, indices, links = (np.empty(capacity, LINEARISED), np.empty(capacity, np.int64), np.empty(capacity, LINK))
    member_origins, ones = np.empty(capacity, ORIGIN), np.empty(capacity, np.float64)
    keys, displaced = np.empty(n_rows, np.float64), np.empty(n_rows, np.int64)
    origins, listed_origins, bonds = np.empty(n_rows, ORIGIN), np.empty(n_rows, ORIGIN), np.zeros(n_rows, np.int64)
    arrays = displaced, listed_origins, pairing, members, indices, member_origins, ones, links
    for place in range(capacity):
        ones[place] = 1.0

    for event in range(len(beams)):
        first, stop = offsets[event], offsets[event + 1]
        found.offsets[event + 1] = found.offsets[event]
        parents = primaries.vertices[primaries.offsets[event] : primaries.offsets[event + 1]]
        _set_bonds(tracks, parents, primaries.indices, stop - first <= SETTINGS.max_uncrowded, bonds)
        work = Workspace(tracks[first:stop], geometry, beams[event], parents, *arrays)
        n_displaced = _list_displaced(work, bonds[first:stop], origins, keys)
        if n_displaced >= 2:
            candidates, weights, vertices = _select(work, n_displaced)
            _report(candidates, weights, vertices, found, event, first)
    _release(primaries, found, len(beams), np.zeros(n_rows, np.bool_))
    return found
