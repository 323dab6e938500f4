"""Find the tracks of an event in layers: propose, grow and select, from strict to loose on the hits that are left."""

from math import log

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine, subkernel
from trackfit.core.units import NOISE
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select_freely
from trackfit.tracking.layers.following.candidates import MAX_HITS, TRAIL, Event
from trackfit.tracking.layers.following.combinatorial_filter import empty_walkers
from trackfit.tracking.layers.index.layer_bins import empty_grid, fill_grid, thin_grid
from trackfit.tracking.layers.plan.passes import Plan
from trackfit.tracking.layers.search_pass import OVERSHOOT, TALLY, Proposals, batch_size, propose
from trackfit.tracking.layers.seeding.seeds import CLAIMED, FREE, SEED, empty_seeding

MIN_HITS = 3
ENTRIES_PER_HIT = 4  # room for candidates; a pass that fills it selects early
USUAL_FREE_PER_TRACK, FEW_HITS = 4.0, 30.0  # as many hits as these are left over in any event
MARGINAL_SHARE, THINNED = 0.2, 0.97  # a pass is repeated above this share of its tracks, and below this of the hits
SAFE_COST = 12.0  # even in pure noise


@long_kernel
def find_tracks(plan: Plan, hits: Records, offsets: Ints, labels: Ints, densities: bool) -> None:
    """Label each hit with its track's number within its event, and if asked note the background density at it."""
    most, geometry = 0, plan.geometry
    for number in range(len(offsets) - 1):
        most = max(most, offsets[number + 1] - offsets[number])
    n_seeds = batch_size(most) + OVERSHOOT
    grid, trails, walkers = empty_grid(most, len(geometry.layers)), np.empty(n_seeds, TRAIL), empty_walkers(n_seeds)
    seeding, waiting, growing = empty_seeding(most), np.empty(n_seeds, SEED), np.empty(n_seeds, SEED)
    (starts, members, gains, costs), tallies = _empty_table(_room_for(most)), np.empty(1, TALLY)
    for number in range(len(offsets) - 1):
        first, stop = offsets[number], offsets[number + 1]
        # The event's own room, so that its neighbours cannot matter.
        table = Candidates(starts, members[: _room_for(stop - first)], gains, costs)
        event = Event(geometry, hits[first:stop], grid, trails, walkers)
        _search(event, Proposals(table, tallies[0], seeding, waiting, growing), plan, labels[first:stop], densities)


@formula
def _room_for(n_hits: int) -> int:
    return ENTRIES_PER_HIT * n_hits + 16 * MAX_HITS


@subkernel
def _empty_table(size: int) -> Candidates:
    starts = np.empty(size, np.int64)
    starts[0] = 0
    return Candidates(starts, np.empty(size, np.int64), np.empty(size, np.float64), np.empty(size, np.float64))


@subkernel
def _search(event: Event, proposals: Proposals, plan: Plan, labels: Ints, densities: bool) -> None:
    for hit in range(len(labels)):
        labels[hit] = NOISE
    n_free, n_tracks, tally = fill_grid(event.grid, event.geometry, event.hits), 0, proposals.tally
    n_hits = n_free
    for step in plan.passes:
        is_needed = _crowd(event.grid.sheets) >= step.least_crowd and n_free <= step.most_free * n_hits
        triple, at_start = step.first_triple if is_needed else step.stop_triple, n_free
        while triple < step.stop_triple and n_free >= MIN_HITS:
            triple = propose(event, proposals, step, plan.triples, triple)
            if tally.candidates > 0:
                n_left = n_free - _release(proposals.seeding.claims[:n_free])
                surcharge = _surcharge(step, n_left, n_tracks + tally.convincing)
                tracks, weights = _winners(proposals.table, tally.candidates, surcharge, n_free)
                n_tracks = _label(event, tracks, weights, labels, n_tracks, densities)
                n_free = thin_grid(event.grid, event.geometry.layers, n_free, labels)
                if triple == step.stop_triple and n_free < THINNED * at_start and _pays_to_repeat(event, step, tally):
                    triple, at_start = step.first_triple, n_free


@formula
def _pays_to_repeat(event: Event, step: Record, tally: Record) -> bool:
    """If many tracks were only just seeded, more lay beyond that limit, and thinner hits lift them over it."""
    if step.persists:
        return _crowd(event.grid.sheets) >= step.least_crowd
    return tally.marginal > MARGINAL_SHARE * tally.convincing + FEW_HITS


@formula
def _release(claims: Ints) -> int:
    """Free the claimed spots, and return their number."""
    count = 0
    for spot in range(len(claims)):
        count, claims[spot] = count + (claims[spot] >= CLAIMED), FREE
    return count


@subkernel
def _winners(table: Candidates, size: int, surcharge: float, n_spots: int) -> tuple[Candidates, Floats]:
    """The candidates that together are best, and for each of their entries whether it keeps its hit."""
    candidates = Candidates(table.offsets[: size + 1], table.hits, table.gains, table.costs[:size])
    for k in range(size):
        table.costs[k] += surcharge
    count = _keep(candidates, select_freely(candidates, n_spots))
    tracks = Candidates(table.offsets[: count + 1], table.hits, table.gains, table.costs[:count])
    weights = np.empty(table.offsets[count], np.float64)
    assign(tracks, n_spots, HARD, weights)
    return tracks, weights


@formula
def _crowd(sheets: Records) -> float:
    """How many free hits the average one has on its layer."""
    hits = company = 0.0
    for sheet in sheets:
        hits, company = hits + sheet.count, company + 1.0 * sheet.count * sheet.count
    return company / max(hits, 1.0)


@formula
def _surcharge(step: Record, n_free: int, n_tracks: int) -> float:
    """Where many hits are left beside few tracks, they are mostly noise, and a further track needs more evidence."""
    noisiness = max(n_free / (USUAL_FREE_PER_TRACK * n_tracks + FEW_HITS), 1.0)
    return max(min(step.wariness * log(noisiness), SAFE_COST - step.cost), 0.0)


@routine
def _keep(candidates: Candidates, chosen: Bools) -> int:
    """Move the chosen candidates to the front of the table, and return their number."""
    count = size = first = 0
    for k in range(len(chosen)):
        stop = candidates.offsets[k + 1]
        if chosen[k]:
            for entry in range(first, stop):
                candidates.hits[size], candidates.gains[size] = candidates.hits[entry], candidates.gains[entry]
                size += 1
            candidates.costs[count], candidates.offsets[count + 1] = candidates.costs[k], size
            count += 1
        first = stop
    return count


@routine
def _label(event: Event, tracks: Candidates, weights: Floats, labels: Ints, n_tracks: int, densities: bool) -> int:
    for k in range(len(tracks.costs)):
        kept = 0.0
        for entry in range(tracks.offsets[k], tracks.offsets[k + 1]):
            kept += weights[entry]
        if kept < MIN_HITS:
            continue
        for entry in range(tracks.offsets[k], tracks.offsets[k + 1]):
            if weights[entry] > 0.0:
                spot = event.grid.spots[tracks.hits[entry]]
                labels[spot.hit] = n_tracks
                if densities:
                    event.hits[spot.hit].density = spot.density
        n_tracks += 1
    return n_tracks
