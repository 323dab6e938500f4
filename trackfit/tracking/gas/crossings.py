"""Continue tracks from the gas into layers: find their hits there, and give each crossing a knot, for one joint fit."""

from math import inf

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.kernel import kernel
from trackfit.core.vec import shifted
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume, is_read_out
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.tracking.following import END_COST, Walk, follow
from trackfit.tracking.gas.links import LINK
from trackfit.tracking.gas.paths import Paths, state_of_knot, taken
from trackfit.tracking.gas.smoothing import smooth
from trackfit.tracking.grid import SHEET, SPOT, Grid, cells_needed, fill_grid, measure_sheets
from trackfit.tracking.helix import helix_of
from trackfit.tracking.navigation import NO_LAYER
from trackfit.tracking.overlaps import add_overlaps
from trackfit.tracking.source import path_to_beam
from trackfit.tracking.state import load_matrix, reversed_covariance, reversed_state
from trackfit.tracking.trail import MOST_HITS, STOP, Event
from trackfit.tracking.transport import BACKWARD, FORWARD

MOST_IN_WINDOW = 64
HOPELESS = -8.0  # a gain on the layers from which a track does not recover
SCATTERING = 1.5  # times the variance that the material gives, for its tails


def find_layer_hits(volume: Volume, geometry: Geometry, paths: Paths, hits: Records, offsets: Ints) -> Records:
    """Links from tracks to hits on layers, with `hit` and `track` filled in. Events are those of `offsets`."""
    count = len(paths.tracks)
    turned = taken(paths, np.arange(count), np.ones(count, bool))  # only for the errors at the tracks' far ends
    smooth(volume, turned, 1)
    room = count * min(4 * len(geometry.layers), MOST_HITS)
    found = Candidates(np.zeros(count + 1, np.int64), np.zeros(room, np.int64), np.zeros(room), np.zeros(count))
    _follow_ends(volume, geometry, paths, turned.tracks, hits, offsets, found)
    weights = np.zeros(found.offsets[-1])
    assign(found, len(hits), HARD, weights)
    won = np.flatnonzero(weights)
    links = np.zeros(len(won), LINK)
    links["hit"], links["track"] = found.hits[won], np.searchsorted(found.offsets, won, side="right") - 1
    return links


@kernel
def _follow_ends(
    volume: Volume, geometry: Geometry, paths: Paths, turned: Records, hits: Records, offsets: Ints, found: Candidates
) -> None:
    most, n_layers = len(hits), len(geometry.layers)
    grid = Grid(np.empty(n_layers, SHEET), np.empty(cells_needed(most, n_layers), np.int64), np.empty(most, SPOT))
    free, cells, order = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    keys, window, trail = np.empty(most, np.float64), np.empty(MOST_IN_WINDOW, np.int64), np.empty(MOST_HITS, STOP)
    known = -1
    for k, track in enumerate(paths.tracks):
        own = hits[offsets[track.event] : offsets[track.event + 1]]
        if track.event != known:
            known, n_free = track.event, 0
            for index in range(len(own)):
                free[n_free] = index
                n_free += own[index].layer != NO_LAYER
            measure_sheets(grid, geometry.layers, own, free[:n_free])
            fill_grid(grid, own, free[:n_free], cells, order, keys)
        event, count, total = Event(geometry, own, grid, window, trail), 0, 0.0
        for sense in (BACKWARD, FORWARD):
            knot = paths.knots[track.first if sense == BACKWARD else track.stop - 1]
            state = reversed_state(state_of_knot(knot)) if sense == BACKWARD else state_of_knot(knot)
            covariance = reversed_covariance(load_matrix((track if sense == BACKWARD else turned[k]).covariance))
            # A track that ends deep in the gas was born there, or ended there.
            leaves = not is_read_out(volume.medium, shifted(state.position, state.direction, volume.medium.longest_gap))
            if leaves and track.is_fitted and not (volume.medium.is_target and sense == BACKWARD):
                limit = inf
                if sense == BACKWARD and geometry.setup.has_beam:
                    limit = path_to_beam(geometry.setup, helix_of(state, field_at(geometry.field, state.position)))
                walk = Walk(sense, limit, SCATTERING, HOPELESS, END_COST, inf)
                longer, gain = follow(event, state, covariance, NO_LAYER, walk, count, 0.0)
                count = longer if gain > 0.0 else count
        count, total = add_overlaps(event, count, total)
        count = min(count, len(found.hits) // len(paths.tracks))
        for place in range(count):
            found.hits[found.offsets[k] + place] = offsets[track.event] + trail[place].hit
            found.gains[found.offsets[k] + place] = max(trail[place].gain, 0.0) + 1e-3
        found.offsets[k + 1] = found.offsets[k] + count
