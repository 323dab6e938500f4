"""Continue tracks from the gas into the layers, and find their hits there with the layer finder's Kalman filter."""

from math import inf

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.jit.lanes import SINGLE_LANES, broadcast, lane_numbers
from trackfit.core.maths.vectors import load, minus, shifted
from trackfit.core.units import NOISE
from trackfit.detector.gas import Volume, is_read_out
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.propagation.beam import path_limit_to_beam
from trackfit.propagation.material_effects import BACKWARD, FORWARD
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import start_track
from trackfit.propagation.state import Matrix5, State, load_matrix5, load_state, reversed_covariance, reversed_state
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.knots import Spirals, copied
from trackfit.tracking.gas.links import LINK
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.branches import Limits, empty_queue
from trackfit.tracking.layers.following.candidates import CANDIDATE, Workspace, clear, empty_entries
from trackfit.tracking.layers.following.combinatorial_filter import FilterOptions, follow, launch
from trackfit.tracking.layers.index.layer_bins import empty_grid, fill_grid
from trackfit.tracking.layers.precision import in_single_precision

MIN_TOTAL_GAIN = -8.0  # on the layers; below it the search for a track's hits is given up
HITS_PER_LAYER = 4  # the most that a track gets, on average
SCATTERING = 1.5  # multiplies the scattering variance, to allow for its tails


def find_layer_hits(volume: Volume, geometry: Geometry, spirals: Spirals, hits: Records, offsets: Ints) -> Records:
    """Links from tracks to hits on layers, with `hit` and `track` filled in. Events are those of `offsets`."""
    count = len(spirals.tracks)
    reversed_spirals = copied(spirals, np.arange(count), np.ones(count, bool))  # for the errors at the far ends
    fit_knots(volume, reversed_spirals, 1)
    room = count * HITS_PER_LAYER * len(geometry.layers)
    found = Candidates(np.zeros(count + 1, np.int64), np.zeros(room, np.int64), np.zeros(room), np.zeros(count))
    _follow_ends(volume, in_single_precision(geometry), spirals, reversed_spirals.tracks, hits, offsets, found)
    weights = np.zeros(found.offsets[-1])
    assign(found, len(hits), HARD, weights)
    won = np.flatnonzero(weights)
    links = np.zeros(len(won), LINK)
    links["hit"], links["track"] = found.hits[won], np.searchsorted(found.offsets, won, side="right") - 1
    return links


@long_kernel
def _follow_ends(
    volume: Volume,
    geometry: Geometry,
    spirals: Spirals,
    far_ends: Records,
    hits: Records,
    offsets: Ints,
    found: Candidates,
) -> None:
    grid, candidates, queue = empty_grid(len(hits), len(geometry.layers)), np.empty(1, CANDIDATE), empty_queue(1)
    entries, labels = empty_entries(1, HITS_PER_LAYER * len(geometry.layers)), np.empty(len(hits), np.int64)
    for hit in range(len(hits)):
        labels[hit] = NOISE
    for layer in range(len(geometry.layers)):
        grid.layer_bins[layer].hole_cost = geometry.layers[layer].hole_cost
    known = -1
    for k, track in enumerate(spirals.tracks):
        own = hits[offsets[track.event] : offsets[track.event + 1]]
        if track.event != known:
            known = track.event
            fill_grid(grid, geometry, own, labels)
        work = Workspace(geometry, own, grid, candidates, entries, queue)
        clear(work, 0, 0.0)
        for sense in (BACKWARD, FORWARD):
            knot = spirals.knots[track.first if sense == BACKWARD else track.stop - 1]
            state = reversed_state(load_state(knot)) if sense == BACKWARD else load_state(knot)
            covariance = reversed_covariance(load_matrix5((track if sense == BACKWARD else far_ends[k]).covariance))
            # A track that ends deep in the gas was born there, or ended there.
            leaves = not is_read_out(volume.medium, shifted(state.position, state.direction, volume.medium.longest_gap))
            if leaves and track.is_fitted and not (volume.medium.is_target and sense == BACKWARD):
                _follow_end(work, state, covariance, sense)
        count = candidates[0].count
        for place in range(count):
            found.hits[found.offsets[k] + place] = offsets[track.event] + grid.points[entries.points[place]].hit
            found.gains[found.offsets[k] + place] = max(entries.gains[place], 0.0) + 1e-3
        found.offsets[k + 1] = found.offsets[k] + count


@formula
def _follow_end(work: Workspace, state: State, covariance: Matrix5, sense: float) -> None:
    """Add the hits beyond one end of a track, if their total gain is positive. Tracks are few, so one lane is used."""
    setup, candidate = work.geometry.setup, work.candidates[0]
    state = State(minus(state.position, load(setup.origin)), state.direction, state.u, state.qop)
    limit = path_limit_to_beam(work.geometry, state) if sense == BACKWARD else inf
    before, candidate.gain = candidate.count, 0.0
    options = FilterOptions(sense, sense, SCATTERING, FINDER.end_cost, inf, inf, False, False, False)
    first_lane = lane_numbers(SINGLE_LANES) == 0
    track = start_track(work.geometry, state, covariance, NO_LAYER)
    start = broadcast((0, 0.0, track, Limits(limit, MIN_TOTAL_GAIN)), first_lane)
    follow(work, options, launch(work, options, 0, first_lane, *start))
    candidate.count = candidate.count if candidate.gain > 0.0 else before
