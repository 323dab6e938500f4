"""What matter does to a track: multiple scattering, energy loss with its straggling, and an electron's radiation."""

from math import log, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import ALMOST_ZERO, dot
from trackfit.detector.geometry import normal_at
from trackfit.detector.materials import scattering_variance, stopping_power
from trackfit.propagation.state import Matrix5, State, added, diagonal, qop_scaled, scatterer_moved, widened

FORWARD, BACKWARD = 1.0, -1.0  # in time: a reversed state regains the energy that the particle lost
STRAGGLING = 0.2  # the width of the energy loss in a thin layer, over its mean
GRAZING = 0.03  # the smallest cosine of incidence that counts; a flatter track leaves a sensor through its side
NEGLIGIBLE_ELECTRONS = 0.01  # mol/cm³ times mm, which take about 3 keV
MAX_LOSS = 0.5  # of the momentum in one layer, so that a particle that would stop there can still be fitted
MAX_DEVIATION = 0.2  # of q/p from where the loss is worked out, as a share, up to which that loss is linear
SLOW_POWER = 2.7  # the momentum that is lost per mm goes about as 1 / beta to this power
HIGHLAND_PATH = 100.0  # mm of a medium at which Highland's logarithm is taken, so that the steps' variances add up
PHOTONS_PER_X0 = 1.0 / log(2.0)  # Bethe and Heitler: -log(E' / E) has a gamma distribution of this shape


class Effect(NamedTuple):
    """Of one piece of matter on one track."""

    radiation_lengths: float
    var_scattering: float
    qop_growth: float  # q/p after, over q/p before, less 1
    var_growth: float
    qop_derivative: float  # of q/p after, by q/p before


NO_EFFECT = Effect(0.0, 0.0, 0.0, 0.0, 1.0)


@formula
def slant(layer: Record, state: State) -> float:
    """The path through a layer, over its thickness."""
    return 1.0 / max(abs(dot(normal_at(layer, state.position), state.direction)), GRAZING)


@formula
def layer_effect(layer: Record, state: State, mass: float, qop_squared: float, sense: float, share: float) -> Effect:
    """Of a share of a layer, at `qop_squared`, since the state's own q/p may be little known."""
    path_factor = share * slant(layer, state)
    radiation_lengths = layer.radiation_lengths * path_factor
    effect = Effect(radiation_lengths, scattering_variance(qop_squared, mass, radiation_lengths), 0.0, 0.0, 1.0)
    qop = where(layer.electron_density * layer.thickness > NEGLIGIBLE_ELECTRONS, state.qop, 0.0)
    return _with_loss(broadcast(effect, qop), layer, layer.thickness * path_factor, mass, qop_squared, sense, qop)


@formula
def medium_effect(setup: Record, state: State, mass: float, qop_squared: float, sense: float, path: float) -> Effect:
    """Of a path through the medium between the layers."""
    per_mm = scattering_variance(qop_squared, mass, setup.medium_per_mm * HIGHLAND_PATH) / HIGHLAND_PATH
    effect = broadcast(Effect(setup.medium_per_mm * path, per_mm * path, 0.0, 0.0, 1.0), path)
    return _with_loss(effect, setup, path, mass, qop_squared, sense, state.qop)


@formula
def _with_loss(
    effect: Effect, matter: Record, path: float, mass: float, qop_squared: float, sense: float, qop: float
) -> Effect:
    """Add the ionisation on a path, unless q/p is 0. It is worked out at `qop_squared`, and is linear from there."""
    slows = qop != 0.0
    if not any_of(slows):
        return effect
    momentum, slowness = 1.0 / sqrt(qop_squared), mass * mass * qop_squared
    # The share of the momentum that is lost, by dp = dE / beta.
    lost = where(slows, stopping_power(momentum, mass, matter) * path * sqrt(qop_squared * (1.0 + slowness)), 0.0)
    power = SLOW_POWER * slowness / (1.0 + slowness)
    lost = min(lost / max(1.0 - 0.5 * sense * power * lost, 0.5), MAX_LOSS)  # the rate changes on the way
    steepness = 1.0 + (2.0 + power) * lost * (1.0 + 0.5 * (2.0 + power + sense) * lost)
    growth, derivative = sense * lost / (1.0 - sense * lost), steepness if sense > 0.0 else 1.0 / steepness
    deviation = min(max(1.0 - 1.0 / (momentum * abs(qop) + ALMOST_ZERO), -MAX_DEVIATION), MAX_DEVIATION)
    growth += min(derivative - 1.0 - growth, 1.0) * deviation
    return Effect(effect.radiation_lengths, effect.var_scattering, growth, (STRAGGLING * growth) ** 2, derivative)


@formula
def with_soft_photons(effect: Effect, soft_loss: float, sense: float) -> Effect:
    """Add what an electron radiates in photons that each take less than the share `soft_loss` of its energy."""
    radiation_lengths, var_scattering, growth, var_growth, derivative = effect
    lost = min(PHOTONS_PER_X0 * radiation_lengths * soft_loss, MAX_LOSS)
    factor, var_growth = 1.0 / (1.0 - sense * lost), var_growth + 0.5 * soft_loss * lost
    return Effect(radiation_lengths, var_scattering, growth * factor + (factor - 1.0), var_growth, derivative * factor)


@formula
def affected(state: State, covariance: Matrix5, effect: Effect) -> tuple[State, Matrix5]:
    slowed = State(state.position, state.direction, state.u, state.qop + state.qop * effect.qop_growth)
    covariance = qop_scaled(covariance, effect.qop_derivative)
    return slowed, widened(covariance, effect.var_scattering, effect.var_growth * state.qop**2)


@formula
def spread_over(covariance: Matrix5, var_scattering: float, path: float) -> Matrix5:
    """The covariance if the scattering that it already holds was spread evenly over the path behind the track."""
    var_offset = var_scattering * path * path / 12.0
    even = diagonal(var_offset, var_offset, 0.0, 0.0, 0.0)
    return added(scatterer_moved(covariance, var_scattering, -0.5 * path), even)


@formula
def cross_material(
    layer: Record, state: State, covariance: Matrix5, mass: float, qop_squared: float, sense: float, share: float
) -> tuple[State, Matrix5]:
    """Scatter and slow down in a share of a layer."""
    if not any_of(layer.thickness * share != 0.0):
        return state, covariance
    return affected(state, covariance, layer_effect(layer, state, mass, qop_squared, sense, share))
