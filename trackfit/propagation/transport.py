"""Carry a track through the field and through the material of a layer."""

from math import copysign, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import Vec, dot, minus, norm, scaled, shifted
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import normal_at
from trackfit.detector.materials import scattering_variance, stopping_power
from trackfit.propagation.helix import Helix, helix_jacobian, helix_of, moved
from trackfit.propagation.state import Matrix5, State, chained, diagonal, widened

FORWARD, BACKWARD = 1.0, -1.0  # in time: a reversed state regains the energy that the particle lost
STRAGGLING = 0.2  # the width of the energy loss in a thin layer, over its mean
GRAZING = 0.03  # the smallest cosine of incidence that counts; a flatter track leaves a sensor through its side
NEGLIGIBLE_ELECTRONS = 0.01  # mol/cm³ times mm, which take about 3 keV
MAX_LOSS = 0.5  # of the momentum in one layer, so that a particle that would stop there can still be fitted
MAX_STEPS = 2000  # through a map in one move; only a diverging fit needs more
# A step through a map is halved while the field changes, or departs from a linear change, by these shares of its peak.
MAX_CHANGE, MAX_NONLINEARITY, MAX_HALVINGS = 0.1, 0.005, 6


@formula
def transport(field: Field, state: State, path: float) -> tuple[State, Matrix5]:
    """The state after a signed path length through no material, and the Jacobian of that move."""
    local = field_at(field, state.position)
    return transport_on(field, state, local, helix_of(state, local), path)


@routine
def transport_on(field: Field, state: State, local: Vec, helix: Helix, path: float) -> tuple[State, Matrix5]:
    """`transport`, for a caller that has the field at the state, and its helix, at hand."""
    jacobian, remaining = broadcast(diagonal(1.0, 1.0, 1.0, 1.0, 1.0), path), path
    for steps in range(1, MAX_STEPS + 1):
        step, moves = remaining, abs(remaining) > 0.0
        if not any_of(moves):
            break
        if field.grid.is_map:
            step, mean, local = _step_in_map(field, state, local, remaining)
            step, helix = step if steps < MAX_STEPS else remaining, helix_of(state, mean)
        one_step = helix_jacobian(helix, state, step)
        further = moved(helix, step), (broadcast(one_step, path) if steps == 1 else chained(one_step, jacobian))
        state, jacobian = where(moves, further, (state, jacobian))
        remaining -= step
    return state, jacobian


@formula
def _step_in_map(field: Field, state: State, start: Vec, path: float) -> tuple[float, Vec, Vec]:
    """A step over which the field is nearly uniform, the mean field on it (Simpson), and the field at its end."""
    step = copysign(min(abs(path), field.grid.longest_step), path)
    middle = end = field_at(field, shifted(state.position, state.direction, step))
    for halvings in range(MAX_HALVINGS + 1):
        middle = field_at(field, shifted(state.position, state.direction, 0.5 * step))
        change, nonlinearity = minus(end, start), shifted(minus(start, middle), minus(end, middle), 1.0)
        is_long = max(norm(change) / MAX_CHANGE, norm(nonlinearity) / MAX_NONLINEARITY) > field.grid.peak
        if halvings == MAX_HALVINGS or not any_of(is_long):
            break
        step, end = where(is_long, (0.5 * step, middle), (step, end))
    return step, scaled(shifted(shifted(start, middle, 4.0), end, 1.0), 1 / 6), end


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
