"""Carry a track from one stop to the next. It may curl, leave the wires and come back."""

from math import pi, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import ALMOST_ZERO, dot, load, minus, norm
from trackfit.detector.geometry import normal_at, to_local
from trackfit.propagation.beam import approaches_beam, beam_variances, path_to_beam, scattering_qop_squared
from trackfit.propagation.helix import moved
from trackfit.propagation.material_effects import GRAZING, cross_material
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import EDGE_SLACK, PropagatedTrack, after_medium, helix_ahead, step_to_next_layer
from trackfit.propagation.state import widened
from trackfit.tracking.layers.wires.search_tree import Workspace, add_stop
from trackfit.tracking.layers.wires.wire_event import NONE
from trackfit.tracking.layers.wires.wire_settings import WIRES

# A track that runs along a layer passes many wires, so it also stops between layers.
FLAT_COSINE = 0.5  # of the incidence, below which it does
FLAT_HEIGHT, FLAT_STEP = 1.5, 2.0  # how near to the layer it must be, and how far it goes, in pitches
FREE_TURN = 0.2  # rad in a step that meets no layer, so that the track may turn back toward one
MAX_STEPS = 64  # between two stops


@routine
def next_stop(work: Workspace, track: PropagatedTrack, stop: Record, turn: float, sense: float, doubt: float) -> int:
    """Add the next stop at which the track may have a hit, and return it, or NONE if the track ends.

    `turn` is that since its last hit. `doubt` multiplies the variance of the scattering at the present stop.
    """
    geometry, setup, path = work.geometry, work.geometry.setup, stop.path
    twin = NONE if stop.layer == NO_LAYER else work.event.views[stop.near].next
    if twin != NONE:
        return add_stop(work.tree, track, twin, path, turn, stop.depth + 1)
    near, pitch = geometry.layers[stop.near], work.event.pitches[stop.near]
    for _ in range(MAX_STEPS):
        before = track.state
        cosine = abs(dot(normal_at(near, before.position), before.direction))
        is_flat = cosine < FLAT_COSINE and abs(to_local(near, before.position).height) < FLAT_HEIGHT * pitch
        if track.layer != NO_LAYER:
            track = _scattered(work, track, geometry.layers[track.layer], 1.0, sense, doubt)
        elif is_flat:
            track = _scattered(work, track, near, FLAT_STEP * max(cosine, GRAZING), sense, doubt)

        helix, doubt = helix_ahead(track), WIRES.scattering
        per_turn = 1.0 / max(abs(helix.rate), ALMOST_ZERO)
        free_path = min(FLAT_STEP * pitch if is_flat else 2.0 * setup.extent, FREE_TURN * per_turn)
        slack = EDGE_SLACK * setup.extent + min(2.0 * sqrt(track.covariance.v.v), 0.1 * setup.extent)
        limit = free_path if is_flat else (pi - turn) * per_turn
        step = step_to_next_layer(geometry, track, helix, limit, slack, NO_LAYER, free_path)
        state, covariance, field, layer = after_medium(setup, step, sense, WIRES.scattering)
        meets_layer, length = step.meets_layer, step.path
        path, turn = path + length, turn + length / per_turn
        # A hit after more than half a turn could not be told from chance, nor fitted.
        if not (turn < pi and norm(minus(state.position, load(setup.beam_center))) < 1.1 * setup.extent):
            break
        # A track ends at the beam, or it would run on into one that leaves the collision the opposite way.
        was_approaching = setup.has_beam and approaches_beam(setup, before.position, before.direction)
        if was_approaching and not approaches_beam(setup, state.position, state.direction) and meets_beam(setup, track):
            break
        track = PropagatedTrack(state, covariance, field, layer if meets_layer else NO_LAYER)
        if geometry.layers[layer].is_sensitive if meets_layer else is_flat:
            layer = work.event.views[layer].first if meets_layer else stop.near
            return add_stop(work.tree, track, layer, path, turn, stop.depth + 1)
    return NONE


@formula
def _scattered(
    work: Workspace, track: PropagatedTrack, layer: Record, share: float, sense: float, doubt: float
) -> PropagatedTrack:
    """Neither the species is known, nor in which sense a curling track ran, so the energy loss is only a guess."""
    setup, before = work.geometry.setup, track.covariance
    qop_squared = scattering_qop_squared(setup, track.state.direction, track.state.qop, before.qop.qop)
    state, after = cross_material(layer, track.state, before, setup.mass, qop_squared, sense, share)
    var_qop = (WIRES.loss_error * (state.qop - track.state.qop)) ** 2 + (WIRES.qop_drift * state.qop) ** 2
    after = widened(after, (doubt - 1.0) * (after.slope_u.slope_u - before.slope_u.slope_u), var_qop)
    return PropagatedTrack(state, after, track.field, track.layer)


@routine
def meets_beam(setup: Record, track: PropagatedTrack) -> bool:
    """Within three sigmas, ahead or behind."""
    c, helix = track.covariance, helix_ahead(track)
    path = path_to_beam(setup, helix)
    miss = minus(moved(helix, path).position, load(setup.beam_center))
    variances, var_v = beam_variances(setup, WIRES.beam_miss), c.v.v + path**2 * c.slope_v.slope_v
    return miss.x**2 / variances.x + miss.y**2 / variances.y + miss.z**2 / (variances.z + var_v) < 9.0
