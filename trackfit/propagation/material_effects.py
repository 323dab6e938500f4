"""What the material of a layer does to a track: multiple scattering, and energy loss with its straggling."""

from math import sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import dot
from trackfit.detector.geometry import normal_at
from trackfit.detector.materials import scattering_variance, stopping_power
from trackfit.propagation.state import Matrix5, State, widened

FORWARD, BACKWARD = 1.0, -1.0  # in time: a reversed state regains the energy that the particle lost
STRAGGLING = 0.2  # the width of the energy loss in a thin layer, over its mean
GRAZING = 0.03  # the smallest cosine of incidence that counts; a flatter track leaves a sensor through its side
NEGLIGIBLE_ELECTRONS = 0.01  # mol/cm³ times mm, which take about 3 keV
MAX_LOSS = 0.5  # of the momentum in one layer, so that a particle that would stop there can still be fitted


@formula
def slant(layer: Record, state: State) -> float:
    """The path through a layer, over its thickness."""
    return 1.0 / max(abs(dot(normal_at(layer, state.position), state.direction)), GRAZING)


@formula
def energy_loss(layer: Record, slant: float, momentum: float, mass: float) -> float:
    return stopping_power(momentum, mass, layer.electron_density, layer.excitation) * layer.thickness * slant


@formula
def cross_material(
    layer: Record, state: State, covariance: Matrix5, mass: float, qop_squared: float, sense: float, share: float
) -> tuple[State, Matrix5]:
    """Scatter and slow down in a share of a layer, at `qop_squared`, since the state's own q/p may be little known."""
    if not any_of(layer.thickness * share != 0.0):
        return state, covariance
    path_factor = share * slant(layer, state)
    var_scattering = scattering_variance(qop_squared, mass, layer.radiation_lengths * path_factor)
    change = broadcast(0.0, var_scattering)
    slows = (state.qop != 0.0) & (layer.electron_density * layer.thickness > NEGLIGIBLE_ELECTRONS)
    if any_of(slows):
        momentum = 1.0 / sqrt(qop_squared)
        # The share of the momentum that is lost, by dp = dE / beta.
        lost = energy_loss(layer, path_factor, momentum, mass) * sqrt(momentum**2 + mass**2) * qop_squared
        change = where(slows, state.qop * sense * min(lost, MAX_LOSS), 0.0)
    slowed = State(state.position, state.direction, state.u, state.qop + change)
    return slowed, widened(covariance, var_scattering, (STRAGGLING * change) ** 2)
