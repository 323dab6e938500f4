"""Find the tracks of an event in layers: propose, grow and select, from strict to loose on the hits that are left."""

from math import log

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
from trackfit.tracking.grid import SHEET, SPOT, Grid, cells_needed, density_at, fill_grid, measure_sheets
from trackfit.tracking.helix import helix_of
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import hit_errors
from trackfit.tracking.navigation import NO_LAYER
from trackfit.tracking.partners import ANCHORS
from trackfit.tracking.plan import Plan
from trackfit.tracking.prediction import BATCH
from trackfit.tracking.proposals import Proposals, propose
from trackfit.tracking.seeds import SEED, SEEDS_PER_HIT
from trackfit.tracking.state import State, state_at
from trackfit.tracking.trail import MOST_HITS, STOP, Event

FEWEST_HITS = 3
MOST_PARTNERS = 1024  # above any pass's own limit
MOST_IN_WINDOW = 64  # a window with more hits than this says nothing
ENTRIES_PER_HIT = 4  # room for candidates; a pass that fills it selects early
USUAL_FREE_PER_TRACK, FEW_HITS = 4.0, 30.0  # as many hits as these are left over in any event
SAFE_COST = 12.0  # even in pure noise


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
    partners, seeds, quota = np.empty(MOST_PARTNERS, np.int64), np.empty(SEEDS_PER_HIT, SEED), np.zeros(1, np.int64)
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
                triple = propose(event, proposals, step, plan.triples, triple)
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
