"""Follow tracks along their legs and on beyond both ends, and note where they cross surfaces."""

from math import inf, pi
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.maths.vectors import ALMOST_ZERO, load, minus, norm, store
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, margin, to_local
from trackfit.propagation.beam import typical_qop_squared
from trackfit.propagation.helix import curvature
from trackfit.propagation.material_effects import (
    BACKWARD,
    FORWARD,
    MAX_LOSS,
    Effect,
    affected,
    layer_effect,
    medium_effect,
    with_soft_photons,
)
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import (
    EDGE_SLACK,
    PropagatedTrack,
    Step,
    cross_medium,
    helix_ahead,
    start_track,
    step_to_next_layer,
)
from trackfit.propagation.state import (
    Matrix5,
    State,
    chained,
    in_standard_frame,
    load_matrix5,
    reversed_covariance,
    reversed_state,
    store_matrix5,
    with_qop_row_times,
)
from trackfit.tracking.extrapolation.smoothed_legs import leg_start, smoothed_state
from trackfit.tracking.extrapolation.surface_search import MAX_BEND, height_of, moved_by, next_crossing, path_to_surface
from trackfit.tracking.fitting.trials import NO_ENTRY, Legs
from trackfit.tracking.track_records import state_of

CROSSING = np.dtype(
    [
        ("track", "i8"),
        ("layer", "i8"),  # of the surface
        ("path", "f8"),  # from the track's start; negative before it
        *((name, "f8", 3) for name in ("position", "direction", "bend")),
        ("qop", "f8"),
        ("covariance", "f8", (5, 5)),  # in the standard frame
    ]
)
NO_LEG = -1
SAME_CROSSING = 1.0  # mm; a hit's update may move the filter back across its surface
MAX_STEPS = 5000
MAX_MEDIUM_LOSS = 0.03  # of the momentum, in one step


class Walk(NamedTuple):
    """One track on its way."""

    geometry: Geometry
    surfaces: Records
    legs: Legs
    trial: Record
    number: int
    finds_all: bool  # or else only the first crossing after the track's start, or failing that the last before it
    crossings: Records  # this track's
    found: Ints  # holds their number, which runs on past their room
    is_above: Bools  # each surface
    last_crossed: Floats  # the path at each surface's last crossing
    room: Floats


class Stretch(NamedTuple):
    """A part of the way that crosses no layer."""

    track: PropagatedTrack  # at its start; reversed if it runs backward
    length: float
    sense: float
    path: float  # of its start
    qop_squared: float  # at which the medium acts
    leg: int


@long_kernel
def walk_tracks(
    geometry: Geometry,
    rows: Records,
    trials: Records,
    legs: Legs,
    surfaces: Records,
    max_turns: float,
    crossings: Records,
) -> int:
    """Fill in crossings, and return their number, which may exceed their room.

    `surfaces` has a row of them for each track, or one row for all. With one surface in a row, one crossing is sought.
    With no turns allowed, only the legs are searched.
    """
    count, total, room = np.zeros(1, np.int64), 0, np.empty((5, 10), np.float64)
    n_surfaces = surfaces.shape[1]
    is_above, last = np.empty(n_surfaces, np.bool_), np.empty(n_surfaces, np.float64)
    for k in range(len(rows)):
        own, count[0] = surfaces[min(k, len(surfaces) - 1)], 0
        walk = Walk(geometry, own, legs, trials[k], k, n_surfaces > 1, crossings[total:], count, is_above, last, room)
        _walk(walk, rows[k], 2.0 * pi * max_turns)
        total += count[0]
    return total


@routine
def _walk(walk: Walk, row: Record, max_turn: float) -> None:
    geometry, first, length = walk.geometry, walk.trial.first_leg, 0.0
    legs = walk.legs.legs[first : first + walk.trial.n_legs]
    state, covariance = state_of(row), load_matrix5(row.state_covariance)
    layer, share = _layer_at(geometry, state)
    end, share_at_end, at_last_hit = start_track(geometry, state, covariance, layer), share, state
    for leg in legs:
        length += leg.path
    if len(legs):
        at_last_hit, path = leg_start(geometry, legs[0]).state, length
        _reset(walk, at_last_hit, inf)
        for place, leg in enumerate(legs):
            stretch = Stretch(leg_start(geometry, leg), leg.path, BACKWARD, path, leg.qop_squared, first + place)
            if place == 0:
                at_end, errors = _state_in(walk, stretch, 0.0)
                end = start_track(geometry, reversed_state(at_end), reversed_covariance(errors), stretch.track.layer)
            _scan(walk, stretch)
            path -= stretch.length
        share_at_end = 1.0 * (end.layer != NO_LAYER)
    if max_turn == 0.0:
        return
    if walk.finds_all or not walk.found[0]:
        _reset(walk, at_last_hit, length)
        _go_on(walk, end, share_at_end, FORWARD, length, max_turn)
    goes_back = not geometry.setup.has_beam if walk.finds_all else walk.found[0] == 0
    if goes_back:
        _reset(walk, state, 0.0)
        start = start_track(geometry, reversed_state(state), reversed_covariance(covariance), layer)
        _go_on(walk, start, (1.0 - share) * (layer != NO_LAYER), BACKWARD, 0.0, min(max_turn, pi))


@formula
def _layer_at(geometry: Geometry, state: State) -> tuple[int, float]:
    """The layer in which a track starts, and the share of that which lies ahead: all of a sensor, and half a target."""
    for index, layer in enumerate(geometry.layers):
        local = to_local(layer, state.position)
        if abs(local.height) <= layer.depth + 0.5 * layer.thickness + 1e-3 and margin(layer, local) >= 0.0:
            return index, 1.0 if layer.is_sensitive else 0.5
    return NO_LAYER, 0.0


@routine
def _reset(walk: Walk, state: State, path: float) -> None:
    """Begin a part of the walk at a path. Of the crossings so far, only one at that place could be found again."""
    for place, surface in enumerate(walk.surfaces):
        walk.is_above[place], walk.last_crossed[place] = height_of(walk.geometry.field, surface, state).value > 0.0, inf
        for crossing in walk.crossings[: walk.found[0]]:
            if crossing.layer == surface.layer and abs(crossing.path - path) < SAME_CROSSING:
                walk.last_crossed[place] = crossing.path


@routine
def _go_on(walk: Walk, track: PropagatedTrack, share: float, sense: float, path: float, turn_left: float) -> None:
    """Cross a share of the track's layer, and go on through all matter until it stops or can meet no surface."""
    geometry, trial, setup = walk.geometry, walk.trial, walk.geometry.setup
    reach = setup.extent + norm(minus(track.state.position, load(setup.beam_center)))
    for surface in walk.surfaces:
        reach = max(reach, surface.radius + norm(minus(load(surface.center), track.state.position)))
    for _ in range(MAX_STEPS):
        state = track.state
        qop_squared = state.qop**2 or typical_qop_squared(setup.typical_momentum, setup.typical_pt, state.direction)
        if share > 0.0:
            effect = layer_effect(geometry.layers[track.layer], state, trial.mass, qop_squared, sense, share)
            if effect.qop_growth >= 0.99 * MAX_LOSS / (1.0 - MAX_LOSS):
                return
            state, covariance = affected(state, track.covariance, with_soft_photons(effect, trial.soft_loss, sense))
            track = PropagatedTrack(state, covariance, track.field, track.layer)
        helix = helix_ahead(track)
        limit = min(reach, (MAX_BEND if geometry.field.grid.is_map else 0.5 * pi) / (abs(helix.rate) + ALMOST_ZERO))
        if setup.medium_per_mm:
            per_mm = abs(medium_effect(setup, state, trial.mass, qop_squared, sense, 1.0).qop_growth)
            limit = min(limit, MAX_MEDIUM_LOSS / (per_mm + ALMOST_ZERO))
        step = step_to_next_layer(geometry, track, helix, limit, 0.0, NO_LAYER, limit)
        stretch = Stretch(track, step.path, sense, path, qop_squared, NO_LEG)
        _scan(walk, stretch)
        track, share, path = _with_medium(walk, stretch, step), 1.0 * step.meets_layer, path + sense * step.path
        track = track if step.meets_layer else PropagatedTrack(track.state, track.covariance, track.field, NO_LAYER)
        turn_left -= abs(helix.rate) * step.path
        is_lost = not (turn_left > 0.0 and abs(path) < reach * (2.0 if walk.finds_all else 50.0) and limit > 1e-3)
        if is_lost or (walk.found[0] and not walk.finds_all):
            return


@formula
def _with_medium(walk: Walk, stretch: Stretch, step: Step) -> PropagatedTrack:
    return cross_medium(step, _effect_on(walk, stretch, step)) if walk.geometry.setup.medium_per_mm else step.track


@formula
def _effect_on(walk: Walk, stretch: Stretch, step: Step) -> Effect:
    """That of the medium, on a step from the stretch's start."""
    setup, trial = walk.geometry.setup, walk.trial
    effect = medium_effect(setup, step.track.state, trial.mass, stretch.qop_squared, stretch.sense, abs(step.path))
    return with_soft_photons(effect, trial.soft_loss, stretch.sense)


@routine
def _state_in(walk: Walk, stretch: Stretch, offset: float) -> tuple[State, Matrix5]:
    """The best estimate at some path from the stretch's start."""
    step = step_to_next_layer(walk.geometry, stretch.track, helix_ahead(stretch.track), 0.0, 0.0, NO_LAYER, offset)
    state, covariance, _, _ = _with_medium(walk, stretch, step)
    if stretch.leg == NO_LEG or walk.legs.legs[stretch.leg].entry == NO_ENTRY:
        return state, covariance
    leg, jacobian = walk.legs.legs[stretch.leg], step.jacobian
    if walk.geometry.setup.medium_per_mm:
        jacobian = with_qop_row_times(jacobian, _effect_on(walk, stretch, step).qop_derivative)
    jacobian = chained(jacobian, load_matrix5(leg.jacobian))
    return smoothed_state(state, covariance, jacobian, walk.legs.earlier_hits[leg.entry], walk.room)


@routine
def _scan(walk: Walk, stretch: Stretch) -> None:
    field, start = walk.geometry.field, stretch.track.state
    for place, surface in enumerate(walk.surfaces):
        done = 0.0
        while done < inf:
            done = next_crossing(field, surface, start, done, stretch.length, walk.is_above[place])
            if done < inf:
                path, walk.is_above[place] = stretch.path + stretch.sense * done, not walk.is_above[place]
                if abs(path - walk.last_crossed[place]) > SAME_CROSSING:
                    _note(walk, stretch, surface, done)
                walk.last_crossed[place] = path
                done = done + 1e-3 if done + 1e-3 < stretch.length else inf


@routine
def _note(walk: Walk, stretch: Stretch, surface: Record, offset: float) -> None:
    """Legs run backward, so where one crossing is sought, each replaces the one before."""
    field, (state, covariance) = walk.geometry.field, _state_in(walk, stretch, offset)
    height = height_of(field, surface, state)
    rough = abs(height.value) / (abs(height.slope) + ALMOST_ZERO)
    state = moved_by(field, state, path_to_surface(field, surface, state, -2.0 * rough, 2.0 * rough, 0.5))
    if not abs(height_of(field, surface, state).value) < 1e-4:
        return
    if surface.layer != NO_LAYER:
        layer = walk.geometry.layers[surface.layer]
        slack = EDGE_SLACK * walk.geometry.setup.extent if walk.finds_all else 0.0
        if margin(layer, to_local(layer, state.position)) < -slack:
            return
    if stretch.sense == BACKWARD:
        state, covariance = reversed_state(state), reversed_covariance(covariance)
    if not walk.finds_all and walk.found[0] and stretch.leg == NO_LEG:
        return
    walk.found[0] = walk.found[0] + 1 if walk.finds_all else 1
    if walk.found[0] <= len(walk.crossings):
        crossing, (state, covariance) = walk.crossings[walk.found[0] - 1], in_standard_frame(state, covariance)
        crossing.track, crossing.layer = walk.number, surface.layer
        crossing.path, crossing.qop = stretch.path + stretch.sense * offset, state.qop
        store(crossing.position, state.position)
        store(crossing.direction, state.direction)
        store(crossing.bend, curvature(state, field_at(field, state.position)))
        store_matrix5(crossing.covariance, covariance)
