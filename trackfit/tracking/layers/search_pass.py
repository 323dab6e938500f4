"""One pass of the search: seed on each triple of layers, and grow the seeds into candidates, a batch at a time."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, each, lanes_at
from trackfit.engine.objective import Candidates
from trackfit.tracking.layers.following.candidates import SEED_HITS, Event
from trackfit.tracking.layers.following.growth import grow
from trackfit.tracking.layers.seeding.seeds import BUSY, CLAIMED, FREE, SEEDS_PER_HIT, Seeding, list_anchors, make_seeds

LOST_HIT_COST = 3.0  # a hit that goes to another track leaves a hole
CONVINCING = 8.0  # a candidate that beats its cost by this much keeps its hits from seeding others in the same pass
MARGIN = 1.0  # a seed with a gain this close to the least was only just tried
SMALLEST_BATCH, LARGEST_BATCH, HITS_PER_SEED = 96, 512, 16
OVERSHOOT = SINGLE_LANES * SEEDS_PER_HIT  # the seeds of one vector of anchors

TALLY = np.dtype([("candidates", "i8"), ("convincing", "i8"), ("marginal", "i8")])


class Proposals(NamedTuple):
    """The candidates of one pass, and room to make them in."""

    table: Candidates
    tally: Record
    seeding: Seeding
    waiting: Records  # SEED rows
    growing: Records


@formula
def batch_size(n_hits: int) -> int:
    """Large batches fill the vectors, but a track that is seeded twice within one is also grown twice."""
    return min(max(n_hits // HITS_PER_SEED, SMALLEST_BATCH), LARGEST_BATCH)


@routine
def propose(event: Event, proposals: Proposals, step: Record, triples: Records, first: int) -> int:
    """Make candidates on each triple, until the pass ends or the room is half full. Returns the next triple."""
    table, seeding = proposals.table, proposals.seeding
    proposals.tally.candidates = proposals.tally.convincing = proposals.tally.marginal = 0
    n_waiting, index = 0, first
    while index < step.stop_triple and 2 * table.offsets[proposals.tally.candidates] <= len(table.hits):
        fan = triples[index : index + triples[index].fan_size]
        n_anchors = list_anchors(event.grid, seeding, fan) if event.grid.sheets[fan[0].inner].count > 0 else 0
        for place in range(0, n_anchors, SINGLE_LANES):
            if make_seeds(event, seeding, step, fan, place, n_anchors):
                n_waiting = _enlist(seeding, proposals.waiting, n_waiting)
            while n_waiting >= batch_size(len(event.hits)):
                n_waiting = _grow_batch(event, proposals, step, triples, n_waiting)
        index += len(fan)
    while n_waiting > 0:
        n_waiting = _grow_batch(event, proposals, step, triples, n_waiting)
    return index


@formula
def _enlist(seeding: Seeding, waiting: Records, n_waiting: int) -> int:
    for anchor in each(lanes_at(seeding.counts, 0) > 0):
        for place in range(seeding.counts[anchor]):
            waiting[n_waiting] = seeding.best[anchor, place]
            n_waiting += 1
        seeding.counts[anchor] = 0
    return n_waiting


@routine
def _grow_batch(event: Event, proposals: Proposals, step: Record, triples: Records, n_waiting: int) -> int:
    """Grow the waiting seeds that share no hit with an earlier one. Returns how many wait on, to see how that fares."""
    claims, size, kept = proposals.seeding.claims, 0, 0
    for seed in proposals.waiting[:n_waiting]:
        claim = max(claims[seed.inner], claims[seed.middle], claims[seed.outer])
        if claim == FREE:
            claims[seed.inner] = claims[seed.middle] = claims[seed.outer] = BUSY
            proposals.growing[size] = seed
            size += 1
        elif claim == BUSY:
            proposals.waiting[kept] = seed
            kept += 1
    for seed in proposals.growing[:size]:
        claims[seed.inner] = claims[seed.middle] = claims[seed.outer] = FREE
    grow(event, step, triples, proposals.growing[:size])
    for owner, trail in enumerate(event.trails[:size]):
        worth = trail.total + trail.overlaps - step.cost
        if trail.total > 0.5 * step.cost and worth > 0.0 and not _is_known(claims, trail):
            _record(proposals, trail, worth)
            proposals.tally.marginal += (
                worth > CONVINCING and proposals.growing[owner].gain < step.least_seed_gain + MARGIN
            )
    return kept


@formula
def _is_known(claims: Ints, trail: Record) -> bool:
    """Whether it only repeats hits of a convincing candidate, as when a batch has two seeds of one track."""
    for place in range(trail.count):
        if claims[trail.spots[place]] != claims[trail.spots[0]]:
            return False
    return claims[trail.spots[0]] >= CLAIMED


@formula
def _record(proposals: Proposals, trail: Record, worth: float) -> None:
    """Enter a trail as a candidate. The seed's hits, which nothing predicted, take the mean gain of the others."""
    table, k, count = proposals.table, proposals.tally.candidates, trail.count
    first = table.offsets[k]
    if first + count > len(table.hits):
        return
    mean = 0.0
    for place in range(count):
        mean += trail.gains[place] / max(count - SEED_HITS, 1)
    table.costs[k] = -worth
    for place in range(count):
        gain = max(trail.gains[place] if place >= SEED_HITS else max(mean, worth / count), -2.0) + LOST_HIT_COST
        table.hits[first + place], table.gains[first + place] = trail.spots[place], gain
        table.costs[k] += gain
        if worth > CONVINCING:
            proposals.seeding.claims[trail.spots[place]] = CLAIMED + k
    table.offsets[k + 1], proposals.tally.candidates = first + count, k + 1
    proposals.tally.convincing += worth > CONVINCING
