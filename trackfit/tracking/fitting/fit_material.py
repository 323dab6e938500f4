"""The matter that the final fit crosses on its way from a track's last hit to its origin."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, not_, where
from trackfit.core.maths.vectors import dot
from trackfit.detector.geometry import Geometry, normal_at
from trackfit.propagation.material_effects import (
    BACKWARD,
    GRAZING,
    Effect,
    affected,
    layer_effect,
    medium_effect,
    with_soft_photons,
)
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import PropagatedTrack, Step, cross_medium
from trackfit.propagation.state import State, scatterer_moved
from trackfit.tracking.fitting.bundle import Hit


class Passed(NamedTuple):
    """What lies behind the filter."""

    radiation_lengths: float
    qop_factor: float  # by which matter has changed q/p
    qop_derivative: float  # of the matter since the last step or hit, which no Jacobian holds yet
    n_legs: int


NOTHING_PASSED = Passed(0.0, 1.0, 1.0, 0)


class Estimate(NamedTuple):
    """What the filter knows of a track."""

    track: PropagatedTrack
    qop_squared: float  # at which the material acts
    passed: Passed


@formula
def enter_sensor(
    geometry: Geometry, trial: Record, estimate: Estimate, hit: Hit, support_ahead: bool, is_first: bool
) -> tuple[Estimate, float, bool]:
    """Cross the material that comes before a hit. Also returns the path to the support, and whether that is ahead.

    A layer's support and first sensor are crossed once, before or after its hits. Each further hit adds a sensor.
    """
    is_on_layer = hit.layer != NO_LAYER
    if not any_of(is_on_layer):
        return estimate, broadcast(0.0, hit.height), is_on_layer
    layer = geometry.layers[max(hit.layer, 0)]
    lever = path_to_support(layer, estimate.track.state, hit.height)
    is_behind = support_ahead & (lever <= 0.0)
    share = where(is_on_layer, where(is_first, 0.0, layer.second_share * hit.membership) + is_behind, 0.0)
    estimate = through_layer(geometry, trial, estimate, share, where(share >= 1.0, lever, 0.0))
    return estimate, lever, is_on_layer & support_ahead & not_(is_behind)


@formula
def path_to_support(layer: Record, state: State, height: float) -> float:
    """The signed path from a point at some height above a layer to the layer's support."""
    rise = layer.support_height - height
    if not any_of(abs(rise) < inf):
        return broadcast(0.0, rise)
    incidence = dot(normal_at(layer, state.position), state.direction)
    return where(abs(rise) < inf, rise * incidence / max(incidence * incidence, GRAZING**2), 0.0)


@formula
def share_after_origin(geometry: Geometry, track: PropagatedTrack, to_origin: float) -> float:
    """The share of its layer that a track has crossed, if it was born `to_origin` mm before the layer's middle."""
    layer, setup = geometry.layers[max(track.layer, 0)], geometry.setup
    height = to_origin * abs(dot(normal_at(layer, track.state.position), track.state.direction))
    depth = max(layer.thickness, where(track.layer == setup.target, 2.0 * setup.target_depth, 0.0), 1e-9)
    return min(max(0.5 + height / depth, 0.0), 1.0)


@formula
def through_layer(geometry: Geometry, trial: Record, estimate: Estimate, share: float, lever: float) -> Estimate:
    """Cross a share of the current layer's material, which lies `lever` mm further along the track."""
    state, covariance, field, index = estimate.track
    layer = geometry.layers[max(index, 0)]
    if not any_of(layer.thickness * share != 0.0):
        return estimate
    effect = _with_photons(
        trial, estimate, layer_effect(layer, state, trial.mass, estimate.qop_squared, BACKWARD, share)
    )
    state, covariance = affected(state, covariance, effect)
    track = PropagatedTrack(state, scatterer_moved(covariance, effect.var_scattering, lever), field, index)
    return _after(estimate, track, effect)


@routine
def through_medium(setup: Record, trial: Record, estimate: Estimate, step: Step) -> Estimate:
    """Add the medium along the step that has led to the estimate."""
    effect = medium_effect(setup, step.track.state, trial.mass, estimate.qop_squared, BACKWARD, abs(step.path))
    effect = _with_photons(trial, estimate, effect)
    return _after(estimate, cross_medium(step, effect), effect)


@formula
def _with_photons(trial: Record, estimate: Estimate, effect: Effect) -> Effect:
    if not any_of(trial.soft_loss > 0.0):
        return effect
    soft = with_soft_photons(effect, trial.soft_loss, BACKWARD)
    material, var_scattering, growth, var_growth, derivative = soft
    keeps, ahead = trial.photon_keeps, trial.photon_depth - estimate.passed.radiation_lengths
    growth, var_growth = (1.0 + growth) * keeps - 1.0, var_growth + trial.photon_variance
    hard = Effect(material, var_scattering, growth, var_growth, derivative * keeps)
    return where((ahead > 0.0) & (ahead <= material), hard, soft)


@formula
def _after(estimate: Estimate, track: PropagatedTrack, effect: Effect) -> Estimate:
    (material, qop_factor, derivative, n_legs), factor = estimate.passed, 1.0 + effect.qop_growth
    material, derivative = material + effect.radiation_lengths, derivative * effect.qop_derivative
    passed = Passed(material, qop_factor * factor, derivative, n_legs)
    return Estimate(track, estimate.qop_squared * factor * factor, passed)
