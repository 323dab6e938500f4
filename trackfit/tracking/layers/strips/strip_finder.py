"""Find an event's tracks through strips and any other hits, in passes from strict to loose over the free hits.

A pass follows each hit that no convincing candidate has claimed, layer by layer. Strips cross in many places where no
particle went, so candidates share hits with such ghosts. The objective chooses among them, as it does among points.
"""

from math import log
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine, subkernel
from trackfit.core.jit.lanes import DOUBLE_LANES, next_places
from trackfit.core.units import NOISE
from trackfit.engine.objective import Candidates
from trackfit.tracking.layers.ambiguity_resolution import resolve_ambiguities
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.strips.strip_branches import MAX_BRANCHES, STRIP_BRANCH, Demands, Search, empty_options
from trackfit.tracking.layers.strips.strip_filter import place_track
from trackfit.tracking.layers.strips.strip_following import MIN_HITS, follow_strips
from trackfit.tracking.layers.strips.strip_plan import STRIPS, StripPlan
from trackfit.tracking.layers.strips.views import VIEWS, empty_views, fill_views, hits_per_view


class Room(NamedTuple):
    seeds: Ints  # the measurements of a batch
    branches: Records  # of two generations
    candidates: Records


@long_kernel
def find_on_strips(plan: StripPlan, hits: Records, lines: Records, offsets: Ints, hints: Ints, labels: Ints) -> None:
    """Label each hit, all NOISE so far, with its track's number within its event, and place the strips of the tracks.

    `hints` are the labels that a search among the points alone has given. Those tracks are extended, or else kept.
    """
    max_hits, layers = 0, plan.geometry.layers
    for event in range(len(offsets) - 1):
        max_hits = max(max_hits, offsets[event + 1] - offsets[event])
    index, options, is_claimed = empty_views(max_hits, len(layers)), empty_options(), np.empty(max_hits, np.bool_)
    size = MAX_BRANCHES + STRIPS.rivals * max_hits
    chosen, seeds = np.empty(size, np.int64), np.empty(size, np.int64)
    room = Room(seeds, np.empty(2 * MAX_BRANCHES, STRIP_BRANCH), np.empty(STRIPS.rivals * max_hits, STRIP_BRANCH))
    for event in range(len(offsets) - 1):
        own, n_tracks = slice(offsets[event], offsets[event + 1]), 0
        for cuts in plan.passes:
            if cuts.crosses and n_tracks > STRIPS.max_beside_cosmic:
                continue
            n_free = fill_views(index, layers, hits[own], lines[own], hints[own], labels[own])
            if n_free < MIN_HITS:
                break
            demands, claims = _demands(cuts, hits_per_view(index)), is_claimed[: len(hits[own])]
            geometry = plan.beamless if cuts.crosses else plan.geometry
            search = Search(geometry, plan.neighbours, cuts, demands, index, options, chosen, claims)
            count = _find_candidates(search, plan.seeding, room)
            n_new = _select(search, room.candidates[:count], labels[own], n_tracks)
            for done in range(0, n_new, DOUBLE_LANES):
                track = room.candidates[chosen[next_places(done, n_new)]]
                place_track(search, track, hits[own], lines[own], labels[own])
            n_tracks += n_new
        _keep_hinted(hints[own], labels[own], n_tracks, seeds)


@formula
def _demands(cuts: Record, occupancy: float) -> Demands:
    """With so many free hits in a view."""
    cost = max(cuts.cost, min(STRIPS.crowding_cost * log(occupancy), STRIPS.max_crowding_cost))
    excess = max(log(occupancy / STRIPS.busy_view), 0.0)
    min_gain, hole_scale = cuts.min_gain - STRIPS.busy_floor * excess, cuts.hole_scale + STRIPS.busy_holes * excess
    return Demands(cost + STRIPS.busy_cost * excess, min_gain, hole_scale)


@routine
def _find_candidates(search: Search, seeding: Records, room: Room) -> int:
    """A batch ends with its layer if it fills a vector, since its tracks will claim most hits of the next layers."""
    for hit in range(len(search.is_claimed)):
        search.is_claimed[hit] = False
    index, cuts, (seeds, branches, candidates), count, size = search.hits, search.cuts, room, 0, 0
    setup = search.geometry.setup
    is_inward = setup.surrounds and not (setup.has_beam or cuts.outward)  # such tracks meet the outermost layer first
    for rank in range(len(seeding)):
        row = seeding[len(seeding) - 1 - rank if is_inward else rank]
        place, stop = index.starts[VIEWS * row.layer], index.starts[VIEWS * (row.layer + 1)]
        place = place if row.before <= cuts.max_before and row.after >= cuts.min_after else stop
        while True:
            while place < stop and (size + 1) * cuts.max_branches <= MAX_BRANCHES:
                seeds[size] = place
                size, place = size + (not search.is_claimed[index.measurements[place].hit]), place + 1
            if place < stop or size >= (1 if rank == len(seeding) - 1 else DOUBLE_LANES):
                follow_strips(search, seeds[:size], branches, candidates[count:])
                count, size = _accept(search, candidates, count, count + STRIPS.rivals * size), 0
            if place == stop:
                break
    return count


@formula
def _accept(search: Search, candidates: Records, first: int, stop: int) -> int:
    """Close the gaps among a batch's candidates. A convincing one keeps its hits from seeding others."""
    count = first
    for candidate in candidates[first:stop]:
        if candidate.count:
            for entry in range(candidate.count if candidate.net_gain > FINDER.convincing_gain else 0):
                search.is_claimed[search.hits.measurements[candidate.measurements[entry]].hit] = True
            candidates[count] = candidate
            count += 1
    return count


@subkernel
def _select(search: Search, candidates: Records, labels: Ints, n_tracks: int) -> int:
    """Label the hits of the best set of candidates, and list those as chosen. Returns their number."""
    if not len(candidates):
        return 0
    offsets = np.zeros(len(candidates) + 1, np.int64)
    for k in range(len(candidates)):
        offsets[k + 1] = offsets[k] + candidates[k].count
    hits, gains = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float64)
    table = Candidates(offsets, hits, gains, np.empty(len(candidates), np.float64))
    _fill_table(search, candidates, table)
    weights, n_new = resolve_ambiguities(table, len(candidates), 0.0, len(labels)), 0
    for k in range(len(candidates)):
        if _n_kept(weights, offsets[k], offsets[k + 1]) >= MIN_HITS:
            for entry in range(offsets[k], offsets[k + 1]):
                if weights[entry] > 0.0:
                    labels[hits[entry]] = n_tracks + n_new
            candidates[k].seed, search.chosen[n_new] = n_tracks + n_new, k
            n_new += 1
    return n_new


@formula
def _fill_table(search: Search, candidates: Records, table: Candidates) -> None:
    """Any coordinate could have been among those that only determine the track, so all get the same gain."""
    for k, candidate in enumerate(candidates):
        first, n_coordinates = table.offsets[k], 0.0
        for entry in range(candidate.count):
            measurement = search.hits.measurements[candidate.measurements[entry]]
            table.hits[first + entry] = measurement.hit
            table.gains[first + entry] = 1.0 if measurement.half_length > 0.0 else 2.0
            n_coordinates += table.gains[first + entry]
        table.costs[k], each = -candidate.net_gain, candidate.gain / max(n_coordinates - STRIPS.free_coordinates, 1.0)
        for entry in range(first, first + candidate.count):
            table.gains[entry] = table.gains[entry] * each + FINDER.lost_hit_cost
            table.costs[k] += table.gains[entry]


@formula
def _n_kept(weights: Floats, first: int, stop: int) -> float:
    total = 0.0
    for weight in weights[first:stop]:
        total += weight
    return total


@formula
def _keep_hinted(hints: Ints, labels: Ints, n_tracks: int, owners: Ints) -> None:
    """A free point joins the track that took others with its hint. If none did, they form a track of their own."""
    for hit in range(len(hints)):
        owners[hit] = NOISE
    for hit in range(len(hints)):
        if hints[hit] != NOISE:
            owners[hints[hit]] = max(owners[hints[hit]], labels[hit])
    for hit in range(len(hints)):
        if hints[hit] != NOISE and labels[hit] == NOISE:
            if owners[hints[hit]] == NOISE:
                owners[hints[hit]], n_tracks = n_tracks, n_tracks + 1
            labels[hit] = owners[hints[hit]]
