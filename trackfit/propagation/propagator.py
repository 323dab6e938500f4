"""The propagator: the one way in which reconstruction takes a track from layer to layer.

`step_to_next_layer` asks the navigator for the next layer, and transports the state and its covariance there. If the
detector has a medium, `cross_medium` adds what lay on the way. The caller may then take in a hit, and `cross_layer`
adds the layer's material. All serve one track, or a track in each lane.
"""

from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import Vec
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.helix import Helix, helix_of
from trackfit.propagation.material_effects import Effect, affected, cross_material, medium_effect, spread_over
from trackfit.propagation.navigation import NO_LAYER, Search, next_layer
from trackfit.propagation.state import Matrix5, State, Vector5, corrected, diagonal, symmetric, transformed
from trackfit.propagation.transport import transport_on

NO_COVARIANCE = diagonal(0.0, 0.0, 0.0, 0.0, 0.0)  # for a caller that needs only the trajectory
EDGE_SLACK = 0.003  # the share of the detector's extent by which a search lets a track miss a layer's edge


class PropagatedTrack(NamedTuple):
    """A track on its way through the detector."""

    state: State
    covariance: Matrix5
    field: Vec  # at the state's position
    layer: int  # the last one that it reached, or NO_LAYER


class Step(NamedTuple):
    """The outcome of one step. A track that met a layer lies on its surface, and has not yet crossed its material."""

    track: PropagatedTrack
    meets_layer: bool
    path: float
    jacobian: Matrix5


@formula
def start_track(geometry: Geometry, state: State, covariance: Matrix5, layer: int) -> PropagatedTrack:
    return PropagatedTrack(state, covariance, field_at(geometry.field, state.position), layer)


@formula
def helix_ahead(track: PropagatedTrack) -> Helix:
    """The helix in the track's local field, on which the caller can work out how far the next step may go."""
    return helix_of(track.state, track.field)


@formula
def step_to_next_layer(
    geometry: Geometry,
    track: PropagatedTrack,
    helix: Helix,
    limit: float,
    slack: float,
    target: int = NO_LAYER,
    path_if_none: float = 0.0,
) -> Step:
    """Go to the first layer within `limit` mm and two thirds of a turn. If there is none, go `path_if_none` mm instead.

    `helix` is `helix_ahead(track)`. A layer counts if the track passes within `slack` mm of its edge. A caller that
    knows its `target` layer, and the path to it, is stopped only by the layers before that one.
    """
    layer, path = broadcast(NO_LAYER, limit), limit
    if any_of(limit > 0.0):
        search = Search(track.state, helix, track.layer, target, slack)
        layer, path = next_layer(geometry.layers, geometry.stack_starts, search, limit)
    meets_layer = layer != NO_LAYER
    layer, path = where(meets_layer, (layer, path), (track.layer, path_if_none))
    state, jacobian = transport_on(geometry.field, track.state, track.field, helix, path)
    covariance = transformed(jacobian, symmetric(*track.covariance))
    return Step(start_track(geometry, state, covariance, layer), meets_layer, path, jacobian)


@formula
def cross_medium(step: Step, effect: Effect) -> PropagatedTrack:
    """The track at the end of a step, with the `medium_effect` of its path."""
    (state, covariance, field, layer), by = step.track, step.jacobian
    # The step was bent with the first q/p, but that changed steadily on the way.
    change = state.qop * effect.qop_growth
    offset, turn = change / 3.0, change / 2.0
    bent = Vector5(by.u.qop * offset, by.v.qop * offset, by.slope_u.qop * turn, by.slope_v.qop * turn, 0.0 * change)
    state, covariance = affected(corrected(state, bent), covariance, effect)
    return PropagatedTrack(state, spread_over(covariance, effect.var_scattering, step.path), field, layer)


@formula
def after_medium(setup: Record, step: Step, sense: float, scattering_scale: float) -> PropagatedTrack:
    """`cross_medium` as a search needs it: for the most common species, and with no cost in a vacuum."""
    if not setup.medium_per_mm:
        return step.track
    state = step.track.state
    qop_squared = scattering_qop_squared(setup, state.direction, state.qop, step.track.covariance.qop.qop)
    effect = medium_effect(setup, state, setup.mass, qop_squared, sense, abs(step.path))
    material, variance, growth, var_growth, derivative = effect
    return cross_medium(step, Effect(material, variance * scattering_scale, growth, var_growth, derivative))


@formula
def cross_layer(
    geometry: Geometry, track: PropagatedTrack, mass: float, qop_squared: float, sense: float, share: float
) -> tuple[PropagatedTrack, float]:
    """The track after a share of its layer's material, and the variance of the scattering angle that this added.

    The share is 0 for a track that is on no layer. `sense` is FORWARD or BACKWARD in time. The material acts as it
    would at `qop_squared`, since the track's own q/p may still be poorly known.
    """
    layer, before = geometry.layers[max(track.layer, 0)], track.covariance
    state, after = cross_material(layer, track.state, before, mass, qop_squared, sense, share)
    return PropagatedTrack(state, after, track.field, track.layer), after.slope_u.slope_u - before.slope_u.slope_u
