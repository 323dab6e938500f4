"""Secondary vertices, from the tracks that no primary vertex explains well.

Every pair that meets is a candidate, alone and grown by the other tracks that pass there. The engine selects among
them, by the gains and costs of evidence.py.
"""

from math import exp, inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine, subkernel
from trackfit.core.jit.lanes import keep, lane_numbers
from trackfit.core.maths.sorting import sort_by_buckets
from trackfit.core.maths.vectors import load
from trackfit.detector.field import Field
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.engine.selection import select_freely
from trackfit.vertexing.fitting.impacts import nearest_vertex
from trackfit.vertexing.fitting.linearised_tracks import RAY, aim, chi2_at, follow, minimum, no_sums, with_ray
from trackfit.vertexing.fitting.momenta import refit_momentum, take_momentum
from trackfit.vertexing.fitting.point_fit import HASTY, settle
from trackfit.vertexing.primary.prompt_tracks import WIDTH
from trackfit.vertexing.secondary.decays import describe_flight, flies_ahead, measure_pointing
from trackfit.vertexing.secondary.evidence import (
    MIN_WITHOUT_POINTING,
    Chance,
    chance_density,
    may_be_decay,
    weigh_decay,
)
from trackfit.vertexing.secondary.pairing import MEETING, PAIR_CHI2, STRETCH_ROWS, Pairing, list_meetings, stretch_of
from trackfit.vertexing.vertex_records import (
    FITTED,
    LINK,
    NO_VERTEX,
    SECONDARY,
    VERTEX,
    Found,
    add_vertex,
    place_of,
    put,
)

JOINING_CHI2 = 12.0  # of two degrees of freedom
MAX_MEETINGS = 64  # that one track keeps
MAX_MEMBERS = MAX_MEETINGS + 2
FITS_PER_TRACK, ENTRIES_PER_TRACK = 24, 16  # on average, at most; this bounds the time where tracks meet by chance
TRIALS_PER_FIT = 8  # trying a further track takes about this share of a fit's time
LOOSE_CHI2 = 4.0  # above which a track of a primary vertex may yet be won by a decay
UNCROWDED = 250  # tracks in an event, up to which so short a decay could stand out
HOPELESS = -8.0  # the worth of a pair that further tracks would hardly save
SOFT_CHI2 = 20.0  # to a collision, below which a track of unknown momentum is far likelier soft than displaced
NEAR_CHI2 = 9.0  # of the distance between two meetings that may be one vertex
SHORTFALL = 2.0  # by which a further track gains less than the better one of a pair, as it also narrows the vertex
LARGE = 6  # a candidate of so many tracks is not built again from each of its pairs


class Workshop(NamedTuple):
    """One event, and room to build a candidate in: the last five have a place for each member."""

    rays: Records
    field: Field
    region: Record
    primaries: Records
    displaced: Ints  # places among the rays; a displaced track is named by its own place here
    chances: Floats  # the `chance_density` of each
    pairing: Pairing
    members: Records  # rays
    tracks: Ints
    densities: Floats
    ones: Floats
    links: Records


@routine
def _enlist(shop: Workshop, place: int, track: int, vertex: Record, path: float) -> None:
    shop.members[place] = shop.rays[shop.displaced[track]]
    shop.tracks[place], shop.densities[place] = track, shop.chances[track]
    follow(shop.members[place], shop.field, place_of(vertex), path)


@formula
def _is_near(a: Record, b: Record) -> bool:
    """Whether two meetings of one track may be at one place."""
    return (a.path - b.path) ** 2 < NEAR_CHI2 * (a.variance + b.variance)


@formula
def _grow(shop: Workshop, vertex: Record, own: Record, meetings: Records) -> int:
    """Add to a pair each other partner of its first track that passes its vertex. Returns the number of members."""
    point, size, chi2 = place_of(vertex), 2, vertex.chi2
    sums = with_ray(with_ray(no_sums(), shop.members[0], point, 1.0), shop.members[1], point, 1.0)
    for meeting in meetings:
        is_new = _is_near(own, meeting)
        for place in range(1, size if is_new else 0):
            is_new &= shop.tracks[place] != meeting.partner
        if not is_new:
            continue
        _enlist(shop, size, meeting.partner, vertex, meeting.partner_path)
        aim(shop.members[size], shop.field, point, 0.0)
        trial = with_ray(sums, shop.members[size], point, 1.0)
        _, _, trial_chi2 = minimum(trial, point)
        if trial_chi2 < chi2 + JOINING_CHI2:
            sums, size, chi2 = trial, size + 1, trial_chi2
    return size


@formula
def _describe(shop: Workshop, vertex: Record, members: Records, links: Records) -> None:
    """The flight of a fitted vertex. Only what may be a V0 needs refitted momenta, for the errors of its pointing."""
    for place in range(len(members)):
        take_momentum(links[place], members[place], vertex)
    describe_flight(vertex, links, shop.primaries, shop.region)
    is_neutral = len(members) == 2 and members[0].charge == -members[1].charge != 0
    if is_neutral and may_be_decay(vertex, 2, shop.region) and flies_ahead(vertex):
        for place in range(2):
            refit_momentum(links[place], members[place], vertex, 1.0)
        describe_flight(vertex, links, shop.primaries, shop.region)
        measure_pointing(vertex, links, shop.primaries, shop.region)


@routine
def _try(shop: Workshop, size: int, vertices: Records, candidates: Candidates, count: int) -> tuple[int, float, float]:
    """Fit the first members at vertices[count], and keep them as a candidate if that pays.

    Returns the new number of candidates, the worth of this one, and the most that one of its tracks gains.
    """
    vertex, members, links, start = vertices[count], shop.members[:size], shop.links[:size], candidates.offsets[count]
    vertex.kind, gains = SECONDARY, candidates.gains[start : start + size]
    settle(vertex, members, shop.ones, shop.field, shop.region, False, HASTY)
    if vertex.status != FITTED or (size == 2 and vertex.chi2 > PAIR_CHI2):
        return count, -inf, 0.0
    _describe(shop, vertex, members, links)
    chance = Chance(shop.primaries, shop.region, len(shop.rays), shop.densities)
    cost = weigh_decay(vertex, members, links, chance, gains)
    worth, best = -cost, 0.0
    for place in range(size):
        worth, best = worth + max(gains[place], 0.0), max(best, gains[place])
    if not (worth > 0.0 and may_be_decay(vertex, size, shop.region)):
        return count, worth, best
    for place in range(size):
        candidates.hits[start + place] = shop.displaced[shop.tracks[place]]
        if size >= LARGE:
            shop.pairing.groups[shop.tracks[place]] = count
    candidates.costs[count], candidates.offsets[count + 1] = cost, start + size
    put(vertices[count + 1], place_of(vertex))
    return count + 1, worth, best


@formula
def _propose(shop: Workshop, n_displaced: int, vertices: Records, candidates: Candidates) -> int:
    """Fill in the candidates and their vertices, and return their number."""
    count, meetings, groups, effort = 0, shop.pairing.meetings, shop.pairing.groups, -float(MAX_MEETINGS)
    for track in range(n_displaced):
        allowed = FITS_PER_TRACK * (track + 1)
        n_meetings = list_meetings(shop.pairing, track, n_displaced) if effort <= allowed else 0
        for first in range(n_meetings):
            meeting, n_near = meetings[first], 0
            if effort > allowed or candidates.offsets[count] > ENTRIES_PER_TRACK * n_displaced:
                break
            if groups[track] == groups[meeting.partner] != NO_VERTEX:
                continue
            for later in range(first + 1, n_meetings):
                n_near += _is_near(meeting, meetings[later])
            if meeting.is_behind and n_near + 2 < MIN_WITHOUT_POINTING and len(shop.primaries):
                continue
            put(vertices[count], load(meeting.point))
            _enlist(shop, 0, track, vertices[count], meeting.path)
            _enlist(shop, 1, meeting.partner, vertices[count], meeting.partner_path)
            pair, effort = vertices[count], effort + 1.0
            count, worth, best_gain = _try(shop, 2, vertices, candidates, count)
            if n_near > 0 and worth > HOPELESS and worth + n_near * (best_gain - SHORTFALL) > 0.0:
                size = _grow(shop, pair, meeting, meetings[first + 1 : n_meetings])
                effort += n_near / TRIALS_PER_FIT
                if size > 2:
                    count, effort = _try(shop, size, vertices, candidates, count)[0], effort + 0.5 * size
    return count


@subkernel
def _choose(shop: Workshop, n_displaced: int) -> tuple[Candidates, Floats, Records]:
    """The candidates, whether each of their entries keeps its track, and their vertices."""
    most = ENTRIES_PER_TRACK // 2 * n_displaced + MAX_MEMBERS
    most_entries = ENTRIES_PER_TRACK * n_displaced + 2 * MAX_MEMBERS
    starts, costs, vertices = np.zeros(most, np.int64), np.empty(most, np.float64), np.empty(most, VERTEX)
    hits, gains = np.empty(most_entries, np.int64), np.empty(most_entries, np.float64)
    count = _propose(shop, n_displaced, vertices, Candidates(starts, hits, gains, costs))
    candidates, weights = Candidates(starts, hits, gains, costs[:count]), np.empty(starts[count], np.float64)
    chosen = select_freely(candidates, len(shop.rays))
    for k in range(count):
        for entry in range(starts[k], starts[k + 1]):
            gains[entry] = gains[entry] if chosen[k] else 0.0
    assign(candidates, len(shop.rays), HARD, weights)
    return candidates, weights, vertices


@routine
def _report(candidates: Candidates, weights: Floats, vertices: Records, found: Found, event: int, first: int) -> None:
    """Append the candidates that keep two tracks or more to `found`, in the links that start at the event's first."""
    n_links = first
    for k in range(len(candidates.costs)):
        vertex = vertices[k]
        vertex.first_link, vertex.n_links = n_links, 0
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            if weights[entry] > 0.0:
                found.tracks[n_links + vertex.n_links] = first + candidates.hits[entry]
                found.memberships[n_links + vertex.n_links] = 1.0
                vertex.n_links += 1
        if vertex.n_links >= 2:
            add_vertex(found, event, vertex)
            n_links += vertex.n_links


@formula
def _is_soft(ray: Record, primaries: Records) -> bool:
    return ray.charge == 0 and nearest_vertex(ray, primaries)[1] < SOFT_CHI2


@formula
def _list_displaced(shop: Workshop, rows: Records, rivals: Floats, levels: Floats) -> int:
    """List the event's displaced tracks by their level, and return their number."""
    rays, count = shop.rays, 0
    for track in range(len(rays)):
        levels[track], shop.displaced[count] = rays[track].level, track
        count += rays[track].is_usable and rivals[track] < inf and not _is_soft(rays[track], shop.primaries)
    sort_by_buckets(shop.displaced[:count], levels)
    for first in range(0, count, WIDTH):
        tracks = shop.displaced[min(first + lane_numbers(WIDTH), count - 1)]
        stretch = stretch_of(rays[tracks], load(rows[tracks].first_hit), shop.field, shop.region, rivals[tracks] > 0.0)
        keep(shop.pairing.stretches[first // WIDTH], stretch)
    for place in range(count):
        track, shop.pairing.groups[place] = shop.displaced[place], NO_VERTEX
        shop.chances[place] = rivals[track] + chance_density(rays[track], shop.primaries, shop.region, len(rays))
    return count


@routine
def _weigh_as_prompt(rays: Records, primaries: Records, tracks: Ints, has_doubts: bool, rivals: Floats) -> None:
    """Fill in the density of prompt tracks around each that a primary vertex holds loosely; infinite for the rest."""
    for vertex in primaries:
        for track in tracks[vertex.first_link : vertex.first_link + vertex.n_links]:
            chi2 = chi2_at(rays[track], place_of(vertex))
            is_loose = has_doubts and chi2 > LOOSE_CHI2 and vertex.n_links > LARGE
            rivals[track] += vertex.strength * exp(plane_gain(chi2, rays[track].determinant, 1.0)) if is_loose else inf


@routine
def _release(primaries: Found, secondaries: Found, n_events: int, is_taken: Bools) -> None:
    """Take the tracks of secondary vertices out of the primary ones."""
    for vertex in secondaries.vertices[: secondaries.offsets[n_events]]:
        for track in secondaries.tracks[vertex.first_link : vertex.first_link + vertex.n_links]:
            is_taken[track] = True
    for vertex in primaries.vertices[: primaries.offsets[n_events]]:
        kept = vertex.first_link
        for link in range(vertex.first_link, vertex.first_link + vertex.n_links):
            primaries.tracks[kept], primaries.memberships[kept] = primaries.tracks[link], primaries.memberships[link]
            kept += not is_taken[primaries.tracks[link]]
        vertex.n_links = kept - vertex.first_link


@long_kernel
def find_secondaries(
    rows: Records, rays: Records, offsets: Ints, field: Field, regions: Records, primaries: Found
) -> Found:
    """Each event's secondary vertices. A track belongs to one at most, and then leaves `primaries`."""
    n_rows, room = len(rows), MAX_MEMBERS
    found = Found(
        np.zeros(len(offsets), np.int64),
        np.empty(n_rows // 2, VERTEX),
        np.empty(n_rows, np.int64),
        np.empty(n_rows, np.float64),
    )
    stretches, chances = np.empty((n_rows // WIDTH + 1, STRETCH_ROWS, WIDTH), np.float64), np.empty(n_rows, np.float64)
    pairing = Pairing(stretches, np.empty(n_rows + WIDTH, np.int64), np.empty(MAX_MEETINGS, MEETING))
    members, tracks, links = np.empty(room, RAY), np.empty(room, np.int64), np.empty(room, LINK)
    densities, ones = np.empty(room, np.float64), np.empty(room, np.float64)
    levels, displaced, rivals = np.empty(n_rows, np.float64), np.empty(n_rows, np.int64), np.zeros(n_rows, np.float64)
    for place in range(room):
        ones[place] = 1.0

    for event in range(len(regions)):
        first, stop = offsets[event], offsets[event + 1]
        found.offsets[event + 1] = found.offsets[event]
        parents = primaries.vertices[primaries.offsets[event] : primaries.offsets[event + 1]]
        _weigh_as_prompt(rays, parents, primaries.tracks, stop - first <= UNCROWDED, rivals)
        shop = Workshop(
            rays[first:stop],
            field,
            regions[event],
            parents,
            displaced,
            chances,
            pairing,
            members,
            tracks,
            densities,
            ones,
            links,
        )
        n_displaced = _list_displaced(shop, rows[first:stop], rivals[first:stop], levels)
        if n_displaced >= 2:
            candidates, weights, vertices = _choose(shop, n_displaced)
            _report(candidates, weights, vertices, found, event, first)
    _release(primaries, found, len(regions), np.zeros(n_rows, np.bool_))
    return found
