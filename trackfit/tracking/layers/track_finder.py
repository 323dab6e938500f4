"""Find an event's tracks in layers, in passes from strict to loose over the hits that are still free.

A pass makes seeds of three hits (seeding/), follows them with a Kalman filter (following/), and resolves the
ambiguities among the candidates. The hits of the tracks that it keeps are then taken out of the grid (index/).
"""

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, subkernel
from trackfit.core.units import NOISE
from trackfit.engine.objective import Candidates
from trackfit.tracking.layers.ambiguity_resolution import label_tracks, noise_cost, resolve_ambiguities
from trackfit.tracking.layers.finder_tuning import TUNING
from trackfit.tracking.layers.following.branches import empty_queue
from trackfit.tracking.layers.following.candidates import CANDIDATE, MAX_HITS, SEED_HITS, Workspace
from trackfit.tracking.layers.index.layer_bins import empty_grid, fill_grid, occupancy, thin_grid
from trackfit.tracking.layers.plan.passes import Plan
from trackfit.tracking.layers.search_pass import BATCH_OVERSHOOT, COUNTS, PassBuffers, batch_size, find_candidates
from trackfit.tracking.layers.seeding.doublet_search import CLAIMED, FREE, SEED, empty_seed_buffers

MIN_HITS = SEED_HITS  # on a track
ENTRIES_PER_HIT = 4  # in the table of candidates; a pass that fills it resolves their ambiguities early


@long_kernel
def find_tracks(plan: Plan, hits: Records, offsets: Ints, labels: Ints, notes_density: bool) -> None:
    """Label each hit with its track's number within its event, and if asked note the background density at it."""
    max_hits, geometry = 0, plan.geometry
    for event in range(len(offsets) - 1):
        max_hits = max(max_hits, offsets[event + 1] - offsets[event])
    n_seeds, n_entries = batch_size(max_hits) + BATCH_OVERSHOOT, _table_size(max_hits)
    grid, seeding = empty_grid(max_hits, len(geometry.layers)), empty_seed_buffers(max_hits)
    candidates, queue = np.empty(n_seeds, CANDIDATE), empty_queue(n_seeds)
    waiting, batch, counts = np.empty(n_seeds, SEED), np.empty(n_seeds, SEED), np.empty(1, COUNTS)
    starts, points = np.empty(n_entries, np.int64), np.empty(n_entries, np.int64)
    gains, costs, starts[0] = np.empty(n_entries, np.float64), np.empty(n_entries, np.float64), 0
    for event in range(len(offsets) - 1):
        first, stop = offsets[event], offsets[event + 1]
        # The table is cut to the event's own size, so that the result cannot depend on the other events.
        table = Candidates(starts, points[: _table_size(stop - first)], gains, costs)
        work = Workspace(geometry, hits[first:stop], grid, candidates, queue)
        buffers = PassBuffers(table, counts[0], seeding, waiting, batch)
        _run_passes(work, buffers, plan, labels[first:stop], notes_density)


@formula
def _table_size(n_hits: int) -> int:
    return ENTRIES_PER_HIT * n_hits + 16 * MAX_HITS


@subkernel
def _run_passes(work: Workspace, buffers: PassBuffers, plan: Plan, labels: Ints, notes_density: bool) -> None:
    for hit in range(len(labels)):
        labels[hit] = NOISE
    n_hits = n_free = fill_grid(work.grid, work.geometry, work.hits)
    n_tracks, table, counts = 0, buffers.table, buffers.counts
    for cuts in plan.passes:
        if occupancy(work.grid) < cuts.min_occupancy or n_free > cuts.max_free * n_hits:
            continue
        triple, free_before = cuts.first_triple, n_free
        while triple < cuts.stop_triple and n_free >= MIN_HITS:
            triple = find_candidates(work, buffers, cuts, plan.triples, triple)
            if counts.candidates == 0:
                continue
            n_unclaimed = n_free - _release(buffers.seeding.claims[:n_free])
            extra_cost = noise_cost(cuts, n_unclaimed, n_tracks + counts.convincing)
            weights = resolve_ambiguities(table, counts.candidates, extra_cost, n_free)
            n_tracks = label_tracks(work, table, counts.candidates, weights, labels, n_tracks, notes_density)
            n_free = thin_grid(work.grid, work.geometry.layers, n_free, labels)
            has_thinned = n_free < TUNING.max_share_left * free_before
            if triple == cuts.stop_triple and has_thinned and _pays_to_repeat(work, cuts, counts):
                triple, free_before = cuts.first_triple, n_free


@formula
def _pays_to_repeat(work: Workspace, cuts: Record, counts: Record) -> bool:
    """If many seeds only just passed the cut, more just failed it, and the lower background now lets those pass."""
    if cuts.repeats:
        return occupancy(work.grid) >= cuts.min_occupancy
    return counts.marginal > TUNING.min_marginal_share * counts.convincing + TUNING.few_hits


@formula
def _release(claims: Ints) -> int:
    """Free the claimed points, and return their number."""
    count = 0
    for point in range(len(claims)):
        count, claims[point] = count + (claims[point] >= CLAIMED), FREE
    return count
