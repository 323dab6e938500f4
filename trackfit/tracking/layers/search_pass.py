"""One pass of the search: make seeds on each triple of layers, and follow them into candidates, a batch at a time."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, each, lanes_at
from trackfit.propagation.material_effects import FORWARD
from trackfit.tracking.layers.ambiguity_resolution import Contest, enter_candidate, is_curler, is_looper
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.candidates import Workspace
from trackfit.tracking.layers.following.seed_following import follow_seeds
from trackfit.tracking.layers.plan.passes import HIDES_PROMPT
from trackfit.tracking.layers.seeding.doublet_search import BUSY, CLAIMED, FREE, SeedBuffers, queue_middle_points
from trackfit.tracking.layers.seeding.triplets import make_seeds

MIN_BATCH, MAX_BATCH, HITS_PER_SEED = 96, 512, 16
BATCH_OVERSHOOT = SINGLE_LANES * FINDER.seeds_per_point  # the seeds of one vector of middle points
COUNTS = np.dtype(
    [
        ("candidates", "i8"),  # in the table
        ("convincing", "i8"),
        ("marginal", "i8"),  # convincing, from a marginal seed
        ("chances", "i8"),  # pairs of a middle point and a triple that were tried
        ("curlers", "i8"),  # the event's convincing candidates so far that could have come back
        ("loopers", "i8"),  # and those that did
        ("displaced", "i8"),  # the event's hits so far on tracks that need not come from the beam
        ("longest", "i8"),  # the most hits of any candidate so far
    ]
)


class PassBuffers(NamedTuple):
    contest: Contest
    counts: Record
    seeding: SeedBuffers
    waiting: Records  # seeds
    batch: Records  # the seeds that are being followed
    stop: Bools  # another thread sets its one element to end the search


@formula
def batch_size(n_hits: int) -> int:
    """Large batches fill the vectors, but a track that is seeded twice within one is also followed twice."""
    return min(max(n_hits // HITS_PER_SEED, MIN_BATCH), MAX_BATCH)


@routine
def find_candidates(work: Workspace, buffers: PassBuffers, cuts: Record, triples: Records, first: int) -> int:
    """Go through the triples from `first` on, until the pass ends or the table is half full. Returns the next one."""
    table, counts, seeding = buffers.contest.table, buffers.counts, buffers.seeding
    counts.candidates = counts.convincing = counts.marginal = counts.chances = 0
    n_waiting, index = 0, first
    while index < cuts.stop_triple and 2 * table.offsets[counts.candidates] <= len(table.hits):
        group = triples[index : index + triples[index].group_size]
        n_middle = queue_middle_points(work.grid, seeding, group) if work.grid.layer_bins[group[0].inner].count else 0
        counts.chances += n_middle * len(group)
        for place in range(0, n_middle, SINGLE_LANES):
            if buffers.stop[0]:
                break
            if make_seeds(work, seeding, cuts, group, place, n_middle):
                n_waiting = _collect_seeds(seeding, buffers.waiting, n_waiting)
            while n_waiting >= batch_size(len(work.hits)):
                n_waiting = _follow_batch(work, buffers, cuts, triples, n_waiting)
        index += len(group)
    while n_waiting > 0:
        n_waiting = _follow_batch(work, buffers, cuts, triples, n_waiting)
    return index


@formula
def _collect_seeds(seeding: SeedBuffers, waiting: Records, n_waiting: int) -> int:
    for lane in each(lanes_at(seeding.counts, 0) > 0):
        for place in range(seeding.counts[lane]):
            waiting[n_waiting] = seeding.best[lane, place]
            n_waiting += 1
        seeding.counts[lane] = 0
    return n_waiting


@routine
def _follow_batch(work: Workspace, buffers: PassBuffers, cuts: Record, triples: Records, n_waiting: int) -> int:
    """Follow the waiting seeds that share no hit with an earlier one. Returns how many others still wait."""
    claims, size, kept = buffers.seeding.claims, 0, 0
    for seed in buffers.waiting[:n_waiting]:
        claim = max(claims[seed.inner], claims[seed.middle], claims[seed.outer])
        if claim == FREE:
            claims[seed.inner] = claims[seed.middle] = claims[seed.outer] = BUSY
            buffers.batch[size] = seed
            size += 1
        elif claim == BUSY:  # a seed with a hit of a convincing candidate is dropped instead
            buffers.waiting[kept] = seed
            kept += 1
    for seed in buffers.batch[:size]:
        claims[seed.inner] = claims[seed.middle] = claims[seed.outer] = FREE
    counts, follows_round = buffers.counts, tracks_return(buffers.counts)
    follow_seeds(work, cuts, triples, buffers.batch[:size], FORWARD, follows_round)
    for seed in buffers.batch[: size * follows_round]:
        if seed.track_gain > cuts.cost + FINDER.convincing_gain:
            counts.curlers += is_curler(seed)
            counts.loopers += seed.turn > FINDER.returning_turn
    has_erred = follows_round and not tracks_return(counts)
    for slot, seed in enumerate(buffers.batch[:size]):
        if has_erred and is_looper(seed):  # so follow it again
            buffers.waiting[kept] = seed
            kept += 1
        else:
            _accept(work, buffers, cuts, work.candidates[slot], seed)
    return kept


@formula
def _accept(work: Workspace, buffers: PassBuffers, cuts: Record, candidate: Record, seed: Record) -> None:
    """Enter a candidate if it pays its cost, at least half of it without overlaps. A convincing one claims its hits."""
    counts, claims, entries = buffers.counts, buffers.seeding.claims, work.entries
    points = entries.points[candidate.first : candidate.first + candidate.count]
    counts.longest = max(counts.longest, candidate.count)
    net_gain = candidate.gain + candidate.overlap_gain - cuts.cost
    if not (candidate.gain > 0.5 * cuts.cost and net_gain > 0.0) or _is_duplicate(claims, points):
        return
    is_convincing = net_gain > FINDER.convincing_gain
    counts.marginal += is_convincing and seed.gain < cuts.min_seed_gain + FINDER.marginal_seed_gain
    if enter_candidate(buffers.contest, counts.candidates, entries, candidate, seed, cuts.cost, FORWARD):
        for entry in range(candidate.count if is_convincing else 0):
            claims[points[entry]] = CLAIMED + counts.candidates
        counts.candidates, counts.convincing = counts.candidates + 1, counts.convincing + is_convincing
    else:
        buffers.seeding.crowding[work.grid.points[seed.middle].hit] = HIDES_PROMPT


@formula
def tracks_return(counts: Record) -> bool:
    return counts.curlers < FINDER.few_curlers or counts.loopers >= FINDER.min_returning_share * counts.curlers


@formula
def _is_duplicate(claims: Ints, points: Ints) -> bool:
    """Whether all its hits lie on one convincing candidate, as happens when a batch has two seeds of one track."""
    for point in points:
        if claims[point] != claims[points[0]]:
            return False
    return claims[points[0]] >= CLAIMED
