"""One pass of the search: seed on each triple of layers, and grow the best seeds into candidates."""

from typing import NamedTuple

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import load
from trackfit.engine.objective import Candidates
from trackfit.tracking.grid import Window, gather, spots_of
from trackfit.tracking.growth import grow
from trackfit.tracking.partners import add_anchor, find_windows
from trackfit.tracking.prediction import LANES, Expectation, expectation_of, lane_of, predict, surface_of
from trackfit.tracking.seeds import add_pair, add_seeds
from trackfit.tracking.trail import SEED_HITS, Event

LOST_HIT_COST = 3.0  # a hit that goes to another track leaves a hole
CONVINCING = 8.0  # a candidate that beats its cost by this much keeps its hits from seeding others in the same pass


class Proposals(NamedTuple):
    """The candidates of one pass, and room to make them in."""

    table: Candidates
    size: Ints  # one number: how many there are
    cost: Floats  # one number: of a track in this pass
    claimed: Bools
    partners: Ints
    anchors: Record
    batch: Record
    seeds: Records


@routine
def propose(event: Event, proposals: Proposals, step: Record, triples: Records, first: int) -> int:
    """Make candidates on each triple, until the pass ends or the room is half full. Returns the next triple."""
    table, sheets = proposals.table, event.grid.sheets
    proposals.size[0] = 0
    for index in range(first, step.stop_triple):
        triple = triples[index]
        if min(sheets[triple.inner].count, sheets[triple.middle].count, sheets[triple.outer].count) > 0:
            _propose_on(event, proposals, step, triple)
            if 2 * table.offsets[proposals.size[0]] > len(table.hits):
                return index + 1
    return step.stop_triple


@formula
def _propose_on(event: Event, proposals: Proposals, step: Record, triple: Record) -> None:
    """Pair each hit of the middle layer with its partners on the inner one, and work off the pairs in batches."""
    layers, grid, anchors = event.geometry.layers, event.grid, proposals.anchors
    prior = expectation_of(event.geometry.setup, step, triple, layers[triple.inner], layers[triple.middle])
    place, stop = spots_of(grid, triple.middle)
    while place < stop:
        count = 0
        while place < stop and count < LANES:
            spot, place = grid.spots[place], place + 1
            if not proposals.claimed[spot.hit] and triple.low_v <= spot.v <= triple.high_v:
                add_anchor(anchors, count, event.hits, spot.hit)
                count += 1
        if count > 0:
            inner = surface_of(layers[triple.inner], grid.sheets[triple.inner])
            find_windows(anchors, count, prior, load(triple.field), inner)
            _pair(event, proposals, step, triple, prior, count)


@formula
def _pair(event: Event, proposals: Proposals, step: Record, triple: Record, prior: Expectation, n_anchors: int) -> None:
    anchors, partners, lanes = proposals.anchors, proposals.partners[: step.most_partners + 1], 0
    for anchor in range(n_anchors):
        middle, axis = anchors.hit[anchor], lane_of(anchors.axis, anchor)
        window = Window(anchors.u[anchor], anchors.v[anchor], anchors.half_u[anchor], anchors.half_v[anchor])
        count = gather(event.grid, triple.inner, window, partners)
        if count > step.most_partners or proposals.claimed[middle]:
            continue
        for place in range(count):
            if lanes == LANES or (place == 0 and lanes + count > LANES):  # a hit's pairs stay together if they can
                _grow_batch(event, proposals, step, triple, prior, lanes)
                lanes = 0
            if not proposals.claimed[partners[place]] and partners[place] != middle:
                add_pair(proposals.batch, lanes, event.hits, partners[place], middle, axis, count)
                lanes += 1
    if lanes > 0:
        _grow_batch(event, proposals, step, triple, prior, lanes)


@routine
def _grow_batch(
    event: Event, proposals: Proposals, step: Record, triple: Record, prior: Expectation, lanes: int
) -> None:
    """For each middle hit of a batch, grow its best seeds until one convinces."""
    batch, seeds, claimed, lane = proposals.batch, proposals.seeds, proposals.claimed, 0
    layers, sheets = event.geometry.layers, event.grid.sheets
    middle_surface = surface_of(layers[triple.middle], sheets[triple.middle])
    predict(batch, lanes, prior, middle_surface, surface_of(layers[triple.outer], sheets[triple.outer]))
    while lane < lanes:
        middle = batch.middle_hit[lane]
        for seed in seeds:
            seed.gain = step.least_seed_gain
        while lane < lanes and batch.middle_hit[lane] == middle:
            add_seeds(batch, lane, event.grid, event.hits, event.geometry.layers, triple.outer, event.found, seeds)
            lane += 1
        for seed in seeds:
            if seed.gain <= step.least_seed_gain or claimed[middle]:
                break
            if not (claimed[seed.inner] or claimed[seed.outer]):
                count, total = grow(event, step, triple, seed, proposals.cost[0])
                if total > proposals.cost[0]:
                    _record(proposals, event.trail, count, total - proposals.cost[0])


@formula
def _record(proposals: Proposals, trail: Records, count: int, worth: float) -> None:
    """Enter the trail as a candidate. The seed's hits, which nothing predicted, take the mean gain of the others."""
    table, k = proposals.table, proposals.size[0]
    first = table.offsets[k]
    if first + count > len(table.hits):
        return
    mean = 0.0
    for place in range(count):
        mean += trail[place].gain / max(count - SEED_HITS, 1)
    table.costs[k] = -worth
    for place in range(count):
        gain = max(trail[place].gain if place >= SEED_HITS else max(mean, worth / count), -2.0) + LOST_HIT_COST
        table.hits[first + place], table.gains[first + place] = trail[place].hit, gain
        table.costs[k] += gain
        proposals.claimed[trail[place].hit] |= worth > CONVINCING
    table.offsets[k + 1], proposals.size[0] = first + count, k + 1
