"""Secondary vertices, from the tracks that no primary vertex explains well.

Every pair that meets is a candidate, alone and grown by the other tracks that pass there. The engine selects among
them, by the gains and costs of evidence.py.
"""

from math import exp, inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.sorting import sort_indices
from trackfit.core.vec import dot, load, minus
from trackfit.detector.field import Field
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.engine.selection import select
from trackfit.vertexing.columns import FITTED, LINK, NO_VERTEX, SECONDARY, VERTEX, Found, place_of, put
from trackfit.vertexing.decays import describe_flight
from trackfit.vertexing.ellipsoids import load_ellipsoid
from trackfit.vertexing.evidence import Chance, chance_density, weigh_decay
from trackfit.vertexing.fit import ROUGH, settle
from trackfit.vertexing.momenta import refit_momentum
from trackfit.vertexing.pairing import MEETING, PAIR_CHI2, STRETCH, Pairing, bound_stretch, list_meetings
from trackfit.vertexing.rays import RAY, aim, chi2_at, minimum, with_ray
from trackfit.vertexing.regions import no_sums

JOINING_CHI2 = 12.0  # of two degrees of freedom
MOST_PARTNERS = 256  # the displaced tracks next along the beam with which each is paired; bounds the time per track
MOST_MEETINGS = 64  # that one track keeps
MOST_MEMBERS = MOST_MEETINGS + 2
FITS_PER_TRACK, ENTRIES_PER_TRACK = 24, 16  # on average, at most; this bounds the time where tracks meet by chance
TRIALS_PER_FIT = 8  # trying a further track takes about this share of a fit's time
LOOSE_CHI2 = 4.0  # above which a track of a primary vertex may yet be won by a decay
UNCROWDED = 250  # tracks in an event, up to which so short a decay could stand out
HOPELESS = -8.0  # the worth of a pair that further tracks would hardly save
LARGE = 6  # a candidate of so many tracks is not built again from each of its pairs


class Workshop(NamedTuple):
    """One event, and room to build a candidate in: the last five have a place for each member."""

    pairing: Pairing
    region: Record
    primaries: Records
    members: Records  # rays
    tracks: Ints
    densities: Floats
    ones: Floats
    links: Records


@routine
def _enlist(shop: Workshop, place: int, track: int, vertex: Record, path: float) -> None:
    shop.members[place], shop.tracks[place] = shop.pairing.rays[track], track
    shop.densities[place] = shop.pairing.stretches[track].density
    aim(shop.members[place], shop.pairing.field, place_of(vertex), path)


@formula
def _grow(shop: Workshop, vertex: Record, meetings: Records) -> int:
    """Add to a pair each other partner of its first track that passes its vertex. Returns the number of members."""
    point, size, chi2 = place_of(vertex), 2, vertex.chi2
    sums = with_ray(with_ray(no_sums(), shop.members[0], point, 1.0), shop.members[1], point, 1.0)
    errors = load_ellipsoid(vertex.covariance)
    near = (0.3 * vertex.flight) ** 2 + 25.0 * (errors.xx + errors.yy + errors.zz)
    for meeting in meetings:
        offset = minus(load(meeting.point), point)
        if meeting.partner == shop.tracks[size - 1] or dot(offset, offset) > near:
            continue
        _enlist(shop, size, meeting.partner, vertex, meeting.partner_path)
        trial = with_ray(sums, shop.members[size], point, 1.0)
        _, _, trial_chi2 = minimum(trial, point)
        if trial_chi2 < chi2 + JOINING_CHI2:
            sums, size, chi2 = trial, size + 1, trial_chi2
    return size


@formula
def _weigh(shop: Workshop, vertex: Record, size: int, candidates: Candidates, k: int) -> float:
    """Write the first members, whose vertex is fitted, as candidate k. Returns how much that would gain."""
    members, links, start = shop.members[:size], shop.links[:size], candidates.offsets[k]
    for place in range(size):
        refit_momentum(links[place], members[place], vertex, 1.0)
    describe_flight(vertex, links, shop.primaries, shop.region)
    gains = candidates.gains[start : start + size]
    chance = Chance(shop.primaries, shop.region, len(shop.pairing.rays), shop.densities)
    candidates.costs[k] = weigh_decay(vertex, members, links, chance, gains)
    candidates.offsets[k + 1], worth = start + size, -candidates.costs[k]
    for place in range(size):
        candidates.hits[start + place] = shop.tracks[place]
        worth += max(gains[place], 0.0)
    for track in shop.tracks[: size if worth > 0.0 and size >= LARGE else 0]:
        shop.pairing.stretches[track].group = k
    return worth


@formula
def _propose(shop: Workshop, displaced: Ints, vertices: Records, candidates: Candidates) -> int:
    """Fill in the candidates and their vertices, and return their number."""
    count, pairing, effort = 0, shop.pairing, -float(MOST_MEETINGS)
    for place in range(len(displaced)):
        track = displaced[place]
        if effort > FITS_PER_TRACK * (place + 1):
            continue
        n_meetings = list_meetings(pairing, track, displaced[place + 1 : place + 1 + MOST_PARTNERS])
        for first in range(n_meetings):
            meeting, share = pairing.meetings[first], place + 1
            if effort > FITS_PER_TRACK * share or candidates.offsets[count] > ENTRIES_PER_TRACK * len(displaced):
                break
            if pairing.stretches[track].group == pairing.stretches[meeting.partner].group != NO_VERTEX:
                continue
            put(vertices[count], load(meeting.point))
            _enlist(shop, 0, track, vertices[count], meeting.path)
            _enlist(shop, 1, meeting.partner, vertices[count], meeting.partner_path)
            size = 2
            while True:  # the pair, and then what grows from it
                vertex = vertices[count]
                effort += 0.5 * size
                settle(vertex, shop.members[:size], shop.ones, pairing.field, shop.region, False, ROUGH)
                if vertex.status != FITTED or (size == 2 and vertex.chi2 > PAIR_CHI2):
                    break
                worth = _weigh(shop, vertex, size, candidates, count)
                if worth > 0.0:
                    vertices[count + 1] = vertex
                    count += 1
                if size > 2 or -inf < worth < HOPELESS:
                    break
                effort += (n_meetings - first) / TRIALS_PER_FIT
                size = _grow(shop, vertices[count], pairing.meetings[first + 1 : n_meetings])
                if size == 2:
                    break
    return count


@routine
def _report(candidates: Candidates, weights: Floats, vertices: Records, found: Found, event: int, first: int) -> None:
    """Append the candidates that keep two tracks or more to `found`, in the links that start at the event's first."""
    n_links = first
    for k in range(len(candidates.costs)):
        vertex = vertices[k]
        vertex.kind, vertex.first_link, vertex.n_links = SECONDARY, n_links, 0
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            if weights[entry] > 0.0:
                found.tracks[n_links + vertex.n_links] = first + candidates.hits[entry]
                found.memberships[n_links + vertex.n_links] = 1.0
                vertex.n_links += 1
        if vertex.n_links >= 2:
            found.vertices[found.offsets[event + 1]] = vertex
            found.offsets[event + 1] += 1
            n_links += vertex.n_links


@routine
def _list_displaced(shop: Workshop, rows: Records, rivals: Floats, displaced: Ints, levels: Floats) -> int:
    """List the event's displaced tracks by their level, and return their number."""
    rays, count = shop.pairing.rays, 0
    for track in range(len(rays)):
        if rays[track].is_usable and rivals[track] < inf:
            stretch = shop.pairing.stretches[track]
            bound_stretch(stretch, rays[track], rows[track], shop.pairing.field, shop.region)
            stretch.density = rivals[track] + chance_density(rays[track], shop.primaries, shop.region, len(rays))
            stretch.is_prompt = rivals[track] > 0.0
            levels[track], displaced[count] = rays[track].level, track
            count += 1
    sort_indices(displaced, count, levels)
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


@kernel
def find_secondaries(
    rows: Records, rays: Records, offsets: Ints, field: Field, regions: Records, primaries: Found
) -> Found:
    """Each event's secondary vertices. A track belongs to one at most, and then leaves `primaries`."""
    n_rows, room = len(rows), MOST_MEMBERS
    found = Found(
        np.zeros(len(offsets), np.int64),
        np.empty(n_rows // 2, VERTEX),
        np.empty(n_rows, np.int64),
        np.empty(n_rows, np.float64),
    )
    meetings, stretches = np.empty(MOST_MEETINGS, MEETING), np.empty(n_rows, STRETCH)
    members, tracks, links = np.empty(room, RAY), np.empty(room, np.int64), np.empty(room, LINK)
    densities, ones, quota = np.empty(room, np.float64), np.empty(room, np.float64), np.empty(1, np.int64)
    levels, displaced, rivals = np.empty(n_rows, np.float64), np.empty(n_rows, np.int64), np.zeros(n_rows, np.float64)
    quota[0] = n_rows
    for place in range(room):
        ones[place] = 1.0

    for event in range(len(regions)):
        first, stop = offsets[event], offsets[event + 1]
        found.offsets[event + 1] = found.offsets[event]
        parents = primaries.vertices[primaries.offsets[event] : primaries.offsets[event + 1]]
        _weigh_as_prompt(rays, parents, primaries.tracks, stop - first <= UNCROWDED, rivals)
        pairing = Pairing(rays[first:stop], stretches, field, meetings)
        shop = Workshop(pairing, regions[event], parents, members, tracks, densities, ones, links)
        n_displaced = _list_displaced(shop, rows[first:stop], rivals[first:stop], displaced, levels)
        if n_displaced < 2:
            continue
        most, most_entries = ENTRIES_PER_TRACK // 2 * n_displaced + room, ENTRIES_PER_TRACK * n_displaced + 2 * room
        starts, costs, vertices = np.zeros(most, np.int64), np.empty(most, np.float64), np.empty(most, VERTEX)
        hits, gains = np.empty(most_entries, np.int64), np.empty(most_entries, np.float64)
        count = _propose(shop, displaced[:n_displaced], vertices, Candidates(starts, hits, gains, costs))
        candidates, weights = Candidates(starts, hits, gains, costs[:count]), np.empty(starts[count], np.float64)
        chosen = select(candidates, stop - first, np.zeros(count, np.int64), quota)
        for k in range(count):
            for entry in range(starts[k], starts[k + 1]):
                gains[entry] = gains[entry] if chosen[k] else 0.0
        assign(candidates, stop - first, HARD, weights)
        _report(candidates, weights, vertices, found, event, first)
    _release(primaries, found, len(regions), np.zeros(n_rows, np.bool_))
    return found
