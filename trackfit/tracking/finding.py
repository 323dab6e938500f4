"""Find the tracks of an event in layers: propose, grow and select, from strict to loose on the hits that are left."""

from math import log
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.units import NOISE
from trackfit.core.vec import load, minus, unit
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select
from trackfit.tracking.following import MOST_HITS, STOP, Event, grow
from trackfit.tracking.grid import (
    SHEET,
    SPOT,
    Grid,
    Window,
    cells_needed,
    density_at,
    fill_grid,
    gather,
    measure_sheets,
    spots_of,
)
from trackfit.tracking.helix import helix_of
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import hit_errors
from trackfit.tracking.navigation import NO_LAYER
from trackfit.tracking.partners import ANCHORS, add_anchor, find_windows
from trackfit.tracking.plan import Plan
from trackfit.tracking.prediction import BATCH, LANES, Expectation, expectation_of, lane_of, predict, surface_of
from trackfit.tracking.seeds import SEED, SEEDS_PER_HIT, add_pair, add_seeds
from trackfit.tracking.state import State, state_at

FEWEST_HITS = 3
MOST_IN_WINDOW = 64  # a window with more hits than this says nothing
ENTRIES_PER_HIT = 4  # room for candidates; a pass that fills it selects early
LOST_HIT_COST = 3.0  # a hit that goes to another track leaves a hole
USUAL_FREE_PER_TRACK, FEW_HITS = 4.0, 30.0
SAFE_COST = 12.0  # even in pure noise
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


@kernel
def find_tracks(geometry: Geometry, plan: Plan, hits: Records, offsets: Ints, labels: Ints, densities: bool) -> None:
    """Label each hit with its track's number within its event, and if asked note the background density at it."""
    most, n_layers = 0, len(geometry.layers)
    for number in range(len(offsets) - 1):
        most = max(most, offsets[number + 1] - offsets[number])
    n_entries = ENTRIES_PER_HIT * most + 16 * MOST_HITS
    grid = Grid(np.empty(n_layers, SHEET), np.empty(cells_needed(most, n_layers), np.int64), np.empty(most, SPOT))
    free, cells, order = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    keys, weights = np.empty(most, np.float64), np.empty(n_entries, np.float64)
    found, trail, batches = np.empty(MOST_IN_WINDOW, np.int64), np.empty(MOST_HITS, STOP), np.zeros(1, BATCH)
    starts, members = np.zeros(n_entries, np.int64), np.empty(n_entries, np.int64)
    gains, costs = np.empty(n_entries, np.float64), np.empty(n_entries, np.float64)
    size, claimed, kinds = np.zeros(1, np.int64), np.zeros(most, np.bool_), np.zeros(n_entries, np.int64)
    partners, seeds, quota = np.empty(1024, np.int64), np.empty(SEEDS_PER_HIT, SEED), np.zeros(1, np.int64)
    cost, anchors = np.zeros(1, np.float64), np.zeros(1, ANCHORS)
    quota[0] = n_entries

    for number in range(len(offsets) - 1):
        own, own_labels = hits[offsets[number] : offsets[number + 1]], labels[offsets[number] : offsets[number + 1]]
        event, n_tracks = Event(geometry, own, grid, found, trail), 0
        room = ENTRIES_PER_HIT * len(own) + 16 * MOST_HITS  # the event's own, so that its neighbours cannot matter
        proposals = Proposals(
            Candidates(starts, members[:room], gains, costs),
            size,
            cost,
            claimed,
            partners,
            anchors[0],
            batches[0],
            seeds,
        )
        n_free, stale = _prepare(geometry, own, own_labels, free), True
        measure_sheets(grid, geometry.layers, own, free[:n_free])
        for step in plan.passes:
            triple, cost[0] = step.first_triple, _cost_of(step, n_free, n_tracks)
            while triple < step.stop_triple and n_free >= FEWEST_HITS:
                if stale:
                    fill_grid(grid, own, free[:n_free], cells, order, keys)
                triple = _propose(event, proposals, step, plan.triples, triple)
                stale = size[0] > 0
                if stale:
                    candidates = Candidates(starts[: size[0] + 1], members, gains, costs[: size[0]])
                    count = _keep(candidates, select(candidates, len(own), kinds, quota))
                    candidates = Candidates(starts[: count + 1], members, gains, costs[:count])
                    assign(candidates, len(own), HARD, weights)
                    n_tracks = _label(event, candidates, weights, own_labels, n_tracks, densities)
                    n_free = _still_free(own_labels, claimed, free, n_free)


@formula
def _cost_of(step: Record, n_free: int, n_tracks: int) -> float:
    """Where many hits are left beside few tracks, they are mostly noise, and a further track needs more evidence."""
    noisiness = max(n_free / (USUAL_FREE_PER_TRACK * n_tracks + FEW_HITS), 1.0)
    return max(step.cost, min(step.cost + step.wariness * log(noisiness), SAFE_COST))


@routine
def _prepare(geometry: Geometry, hits: Records, labels: Ints, free: Ints) -> int:
    """List the hits that lie on layers, and give them the errors that seeding uses."""
    count = 0
    for index in range(len(hits)):
        hit, labels[index] = hits[index], NOISE
        if hit.layer != NO_LAYER:
            position = load(hit.position)
            ray = state_at(position, unit(minus(position, load(geometry.setup.beam_center))), 0.0)
            left = helix_of(ray, field_at(geometry.field, position)).left
            errors = hit_errors(State(position, ray.direction, left, 0.0), ellipsoid_of(hit))
            hit.var_left, hit.var_up = errors.uu, errors.vv
            free[count] = index
            count += 1
    return count


@routine
def _propose(event: Event, proposals: Proposals, step: Record, triples: Records, first: int) -> int:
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
        mean += trail[place].gain / max(count - 3, 1)
    table.costs[k] = -worth
    for place in range(count):
        gain = max(trail[place].gain if place >= 3 else max(mean, worth / count), -2.0) + LOST_HIT_COST
        table.hits[first + place], table.gains[first + place] = trail[place].hit, gain
        table.costs[k] += gain
        proposals.claimed[trail[place].hit] |= worth > CONVINCING
    table.offsets[k + 1], proposals.size[0] = first + count, k + 1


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
        if kept < FEWEST_HITS:
            continue
        for entry in range(tracks.offsets[k], tracks.offsets[k + 1]):
            if weights[entry] > 0.0:
                hit = event.hits[tracks.hits[entry]]
                labels[tracks.hits[entry]] = n_tracks
                if densities:
                    hit.density = density_at(event.grid, event.geometry.layers[hit.layer], hit)
        n_tracks += 1
    return n_tracks


@routine
def _still_free(labels: Ints, claimed: Bools, free: Ints, n_free: int) -> int:
    count = 0
    for place in range(n_free):
        claimed[free[place]] = False
        if labels[free[place]] == NOISE:
            free[count] = free[place]
            count += 1
    return count
