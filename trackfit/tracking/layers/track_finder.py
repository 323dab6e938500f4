"""Find an event's tracks in layers, in passes from strict to loose over the hits that are still free.

A pass makes seeds of three hits (seeding/), follows them with a Kalman filter (following/), and resolves the
ambiguities among the candidates. The hits of the tracks that it keeps are then taken out of the grid (index/).
"""

import numpy as np

from trackfit.core.arrays import Bools, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, subkernel
from trackfit.core.threads import raise_if_stopped, stop_flag
from trackfit.core.units import NOISE
from trackfit.engine.objective import Candidates
from trackfit.tracking.fitting.ordering import MAX_HITS_ON_A_TRACK
from trackfit.tracking.layers.ambiguity_resolution import (
    Accepted,
    Contest,
    cost_of_chances,
    label_tracks,
    resolve_ambiguities,
)
from trackfit.tracking.layers.final_selection import select_finally
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.branches import empty_queue
from trackfit.tracking.layers.following.candidates import CANDIDATE, SEED_HITS, Workspace, empty_entries
from trackfit.tracking.layers.index.layer_bins import empty_grid, fill_grid, occupancy, thin_grid
from trackfit.tracking.layers.plan.passes import HIDES_DISPLACED, HIDES_NOTHING, HIDES_PROMPT, Plan
from trackfit.tracking.layers.search_pass import BATCH_OVERSHOOT, COUNTS, PassBuffers, batch_size, find_candidates
from trackfit.tracking.layers.seeding.doublet_search import FREE, SEED, empty_seed_buffers

MIN_HITS = SEED_HITS  # on a track
ENTRIES_PER_HIT, SPARE_ENTRIES = 4, 4096  # in the table of candidates; a pass that fills it resolves them early
FIRST_ROOM = 272  # for the hits of a track; the search is repeated with more if one fills it


def find_tracks(
    plan: Plan, hits: Records, offsets: Ints, notes_density: bool = False, crowded: Ints | None = None
) -> Ints:
    """Each hit's track, numbered within its event. If asked, it notes the background density at the tracks' hits.

    `crowded` gets each event's number of hits that have no track, and that a limit on effort kept from a full search.
    """
    labels, room = np.empty(len(hits), np.int64), FIRST_ROOM
    crowded = np.empty(len(offsets) - 1, np.int64) if crowded is None else crowded
    while _search(plan, hits, offsets, labels, crowded, notes_density, room, stop_flag()) == room < MAX_HITS_ON_A_TRACK:
        room = min(8 * room, MAX_HITS_ON_A_TRACK)
    raise_if_stopped()
    return labels


@long_kernel
def _search(
    plan: Plan, hits: Records, offsets: Ints, labels: Ints, crowded: Ints, notes_density: bool, room: int, stop: Bools
) -> int:
    """Returns the most hits that a candidate had. It ends early if another thread sets `stop`."""
    max_hits, geometry = 0, plan.geometry
    for event in range(len(offsets) - 1):
        max_hits = max(max_hits, offsets[event + 1] - offsets[event])
    n_seeds, n_entries = batch_size(max_hits) + BATCH_OVERSHOOT, _table_size(max_hits)
    grid, seeding = empty_grid(max_hits, len(geometry.layers)), empty_seed_buffers(max_hits)
    candidates, entries, queue = np.empty(n_seeds, CANDIDATE), empty_entries(n_seeds, room), empty_queue(n_seeds)
    waiting, batch, counts = np.empty(n_seeds, SEED), np.empty(n_seeds, SEED), np.empty(1, COUNTS)
    starts, points = np.empty(n_entries, np.int64), np.empty(n_entries, np.int64)
    gains, costs, starts[0] = np.empty(n_entries, np.float64), np.empty(n_entries, np.float64), 0
    seeds, ranks = np.empty(n_entries // MIN_HITS + max_hits, SEED), np.empty(n_entries, np.float64)
    hit_gains, track_seeds, counts[0].longest = np.empty(max_hits, np.float64), np.empty(max_hits, SEED), 0
    for event in range(len(offsets) - 1):
        first, last = offsets[event], offsets[event + 1]
        # The table is cut to the event's own size, so that the result cannot depend on the other events.
        contest = Contest(Candidates(starts, points[: _table_size(last - first)], gains, costs), seeds, ranks)
        work = Workspace(geometry, hits[first:last], grid, candidates, entries, queue)
        buffers = PassBuffers(contest, counts[0], seeding, waiting, batch, stop)
        tracks = Accepted(labels[first:last], hit_gains, track_seeds, notes_density)
        for hit in range(last - first):
            tracks.labels[hit], seeding.crowding[hit], work.hits[hit].rank = NOISE, HIDES_NOTHING, 0.0
        counts[0].curlers = counts[0].loopers = counts[0].displaced = 0
        n_tracks = _run_passes(work, buffers, plan, tracks)
        select_finally(work, buffers, plan.passes[-1], plan.triples, tracks, n_tracks)
        crowded[event] = _count_crowded(seeding.crowding, tracks.labels, counts[0].displaced)
    return counts[0].longest


@formula
def _count_crowded(crowding: Ints, labels: Ints, n_on_displaced: int) -> int:
    """The hits that have no track, and that a limit on effort kept from a full search.

    Any dense noise is too much for the widest passes. So their limits count only as far as the event's tracks are
    displaced ones, or if it has none.
    """
    n_prompt = n_displaced = n_on_tracks = 0
    for hit in range(len(labels)):
        n_on_tracks += labels[hit] != NOISE
        n_prompt += labels[hit] == NOISE and crowding[hit] == HIDES_PROMPT
        n_displaced += labels[hit] == NOISE and crowding[hit] == HIDES_DISPLACED
    hidden = n_displaced * (n_on_displaced + 1) / (n_on_tracks + 1)
    return n_prompt + (n_displaced if hidden > FINDER.max_hidden_share * len(labels) + FINDER.few_hidden else 0)


@formula
def _table_size(n_hits: int) -> int:
    return ENTRIES_PER_HIT * n_hits + SPARE_ENTRIES


@subkernel
def _run_passes(work: Workspace, buffers: PassBuffers, plan: Plan, tracks: Accepted) -> int:
    """Returns the number of tracks."""
    n_hits = n_free = fill_grid(work.grid, work.geometry, work.hits, tracks.labels)
    n_tracks, contest, counts = 0, buffers.contest, buffers.counts
    _set_hole_costs(work)
    for cuts in plan.passes:
        if n_free < MIN_HITS or not _is_called_for(work, cuts, n_free, n_hits):
            continue
        triple, free_before = cuts.first_triple, n_free
        while triple < cuts.stop_triple and n_free >= MIN_HITS and not buffers.stop[0]:
            triple = find_candidates(work, buffers, cuts, plan.triples, triple)
            if counts.candidates == 0:
                continue
            _release(buffers.seeding.claims[:n_free])
            cost = cost_of_chances(cuts, contest, counts.candidates, counts.chances, n_free, n_tracks)
            weights = resolve_ambiguities(contest.table, counts.candidates, cost - cuts.cost, n_free)
            before, n_tracks = n_tracks, label_tracks(work, contest, counts.candidates, weights, tracks, n_tracks)
            if n_tracks > before:
                n_left = thin_grid(work.grid, work.geometry.layers, n_free, tracks.labels)
                counts.displaced, n_free = counts.displaced + (n_free - n_left) * cuts.is_displaced, n_left
            has_thinned = n_free < FINDER.max_share_left * free_before
            if triple == cuts.stop_triple and has_thinned and _pays_to_repeat(work, cuts, counts):
                triple, free_before = cuts.first_triple, n_free
    return n_tracks


@formula
def _set_hole_costs(work: Workspace) -> None:
    """A layer with no hit in a busy event is dead, whatever the description says."""
    is_busy = occupancy(work.grid) >= FINDER.busy_occupancy
    for layer, bins in enumerate(work.grid.layer_bins):
        is_dead = is_busy and bins.count == 0
        bins.hole_cost = FINDER.edge_hole_cost if is_dead else work.geometry.layers[layer].hole_cost


@formula
def _is_called_for(work: Workspace, cuts: Record, n_free: int, n_hits: int) -> bool:
    has_enough_left = n_free >= cuts.min_free * n_hits or n_free <= cuts.few_hits
    return has_enough_left and n_free <= cuts.max_free * n_hits and occupancy(work.grid) >= cuts.min_occupancy


@formula
def _pays_to_repeat(work: Workspace, cuts: Record, counts: Record) -> bool:
    """If many seeds only just passed the cut, more just failed it, and the lower background now lets those pass."""
    if cuts.repeats:
        return occupancy(work.grid) >= cuts.min_occupancy
    return counts.marginal > FINDER.min_marginal_share * counts.convincing + FINDER.few_hits


@formula
def _release(claims: Ints) -> None:
    for point in range(len(claims)):
        claims[point] = FREE
