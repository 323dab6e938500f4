"""One step of a spiral: a helix that loses momentum, drifts in the electric field, and scatters."""

from math import exp, log, log1p, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import dot, load, norm, rejected, shifted, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import field_at
from trackfit.detector.gas import FIRST_LISTED, FITTED, LOOSE, Volume, is_read_out
from trackfit.detector.materials import scattering_variance
from trackfit.detector.stopping import LOG_STEP, LOWEST_LOG, N_RIGIDITIES
from trackfit.propagation.helix import curvature, helix_of
from trackfit.propagation.material_effects import FORWARD, cross_material
from trackfit.propagation.state import Matrix5, State, Vector5, diagonal
from trackfit.propagation.transport import transport

BOHR_GEV2_PER_MM = 0.1569e-7  # the variance of the energy lost by a unit charge, at 1 mol/cm³ of electrons
HIGHLAND_STEPS = 20.0  # Highland's logarithm is taken over this many steps, since single scatters are not resolved
MAX_SCATTERING_ANGLE = 0.1  # rad in a step, which only a particle that is about to stop reaches
FITTED_POWER = 3.0  # a fitted share of momentum lost per mm goes as this power of q/p, about as Bethe's does
MAX_RANGE_SHARE, MAX_FITTED_SHARE = 0.9, 0.6  # of its range that a particle may use up in a step
TURN_PER_STEP, SHORTEST_STEP = 0.25, 0.3  # rad; the share of a full step
# While the particle is not known, its curvature may change by up to this share in a radian.
# Its scattering variance is then multiplied by the second number, and each step adds the third as an angle.
CURVATURE_DRIFT, LOOSE_SCATTERING, LOOSE_ANGLE = 0.2, 4.0, 0.003
RATE_DRIFT = 1.0  # the variance of the log of a fitted rate, per unit of the log of the momentum lost


class Move(NamedTuple):
    """A state after a step, how it depends on the one before, and the variances that the step adds."""

    state: State
    jacobian: Matrix5
    by_rate: Vector5  # the derivatives by the fitted rate of loss
    scattering_variance: float
    qop_variance: float
    rate_variance: float


@routine
def advance(volume: Volume, species: int, state: State, rate: float, path: float) -> Move:
    """Move by a signed path that is short against a turn. `rate` counts for the species FITTED only."""
    medium, kind = volume.medium, volume.species[species]
    middle = shifted(state.position, state.direction, 0.5 * path)
    field, length = field_at(volume.field, middle), abs(path)
    in_gas = medium.is_target or is_read_out(medium, middle)
    has_momentum = volume.medium.has_momentum
    abs_qop = _material_qop(medium, state)
    inverse_beta = sqrt(1.0 + (kind.mass * abs_qop / kind.charge) ** 2)
    electric = load(medium.electric)
    electric_qop = state.qop * inverse_beta if in_gas and species != LOOSE else 0.0  # q / (p beta)

    growth = slope = 1.0  # q/p after the step over q/p before, and the derivative of the one by the other
    by_rate = 0.0
    if in_gas and has_momentum and species != LOOSE:
        growth, slope, by_rate = _slowed(volume, species, abs_qop, rate, path)
    mean = State(state.position, state.direction, state.u, state.qop * sqrt(growth))
    end, jacobian = transport(volume.field, mean, path)

    heading = unit(shifted(state.direction, end.direction, 1.0))
    sideways = rejected(electric, heading)
    direction = unit(shifted(end.direction, sideways, electric_qop * path))
    qop = state.qop * growth * exp(-electric_qop * dot(electric, heading) * path)
    position = shifted(end.position, sideways, 0.5 * electric_qop * path * path)

    var_scattering = qop_variance = 0.0
    if in_gas:
        var_scattering = _scattering_in_gas(medium, kind, abs_qop, length)
        bohr = BOHR_GEV2_PER_MM * medium.electron_density * length * (abs_qop * inverse_beta) ** 2
        qop_variance = qop * qop * min(bohr, (growth - 1.0) ** 2)
    if species == LOOSE:
        var_scattering = LOOSE_SCATTERING * var_scattering + LOOSE_ANGLE**2 * length / medium.step
        qop_variance = _curvature_drift(volume, abs_qop, GEV_PER_TESLA_MM * norm(field) * abs_qop) * qop * qop * length
    rate_variance = RATE_DRIFT * rate * rate * abs(growth - 1.0) if species == FITTED else 0.0
    after = State(position, direction, unit(rejected(end.u, direction)), qop)
    by_state, by_its_rate = _with_loss(jacobian, slope, by_rate * state.qop)
    return Move(after, by_state, by_its_rate, min(var_scattering, MAX_SCATTERING_ANGLE**2), qop_variance, rate_variance)


@formula
def through_layer(volume: Volume, species: int, move: Move, layer: Record) -> Move:
    """The same move, and then the material of the layer on which it ends."""
    kind, state = volume.species[species], move.state
    abs_qop = _material_qop(volume.medium, state)
    nothing = diagonal(0.0, 0.0, 0.0, 0.0, 0.0)
    slowed, added = cross_material(layer, state, nothing, kind.mass / kind.charge, abs_qop * abs_qop, FORWARD, 1.0)
    state = State(state.position, state.direction, state.u, state.qop + kind.charge * (slowed.qop - state.qop))
    var_scattering, qop_variance = move.scattering_variance + added.slope_u.slope_u, move.qop_variance + added.qop.qop
    return Move(state, move.jacobian, move.by_rate, var_scattering, qop_variance, move.rate_variance)


@formula
def _material_qop(medium: Record, state: State) -> float:
    """The |q/p| at which matter acts on a track."""
    return max(abs(state.qop), 1e-4) if medium.has_momentum else medium.typical_qop


@formula
def _scattering_in_gas(medium: Record, kind: Record, abs_qop: float, length: float) -> float:
    """The variance of the scattering angle in one step."""
    stretch = HIGHLAND_STEPS * medium.step * kind.charge**2
    scattering = scattering_variance(abs_qop * abs_qop, kind.mass / kind.charge, stretch / medium.radiation_length)
    return (scattering / stretch + medium.distortion) * length


@formula
def _with_loss(jacobian: Matrix5, slope: float, by_rate: float) -> tuple[Matrix5, Vector5]:
    """A step's derivatives by the state and by the rate, from those of its final q/p. It bends with the mean q/p."""
    (u, v, slope_u, slope_v, _), chain, half = jacobian, 0.5 * (1.0 + slope), 0.5 * by_rate
    of_qop = Vector5(0.0, 0.0, 0.0, 0.0, slope)
    return (
        Matrix5(_chained(u, chain), _chained(v, chain), _chained(slope_u, chain), _chained(slope_v, chain), of_qop),
        Vector5(u.qop * half, v.qop * half, slope_u.qop * half, 0.0, by_rate),
    )


@formula
def _chained(row: Vector5, factor: float) -> Vector5:
    return Vector5(row.u, row.v, row.slope_u, row.slope_v, row.qop * factor)


@formula
def _slowed(volume: Volume, species: int, abs_qop: float, rate: float, path: float) -> tuple[float, float, float]:
    """The factor by which |q/p| grows over a path, the derivative of the new q/p, and that of the growth by the rate.

    Over a step the loss is a power of the momentum, which integrates exactly even close to the stopping point.
    """
    share, power = (
        (rate * abs_qop**FITTED_POWER, FITTED_POWER) if species == FITTED else loss_at(volume, species, abs_qop)
    )
    used = min(power * share * path, MAX_RANGE_SHARE)
    growth = exp(-log1p(-used) / power)
    if species == FITTED:
        if used > MAX_FITTED_SHARE:
            return (1.0 - MAX_FITTED_SHARE) ** (-1.0 / power), 1.0, 0.0
        return growth, growth / (1.0 - used), growth / (1.0 - used) * abs_qop**FITTED_POWER * path
    stopped = volume.species[species].stopped_qop
    if abs_qop * growth > stopped and path > 0.0:
        return stopped / abs_qop, 0.0, 0.0
    return growth, growth / (1.0 - used), 0.0


@formula
def loss_at(volume: Volume, species: int, abs_qop: float) -> tuple[float, float]:
    """The share of its momentum that a particle loses per mm, and the power of q/p that it follows."""
    place = min(max((-log(abs_qop) - LOWEST_LOG) / LOG_STEP, 0.0), N_RIGIDITIES - 1.001)
    below = int(place)
    fall = volume.log_rates[species, below] - volume.log_rates[species, below + 1]
    return exp(volume.log_rates[species, below] - fall * (place - below)), max(fall / LOG_STEP, 0.5)


@formula
def energy_loss_at(volume: Volume, species: int, abs_qop: float) -> float:
    """The mean loss in GeV per mm."""
    kind = volume.species[species]
    momentum = kind.charge / abs_qop
    return loss_at(volume, species, abs_qop)[0] * momentum**2 / sqrt(momentum**2 + kind.mass**2)


@formula
def _curvature_drift(volume: Volume, abs_qop: float, turn_rate: float) -> float:
    """The variance per mm of the log of q/p, which covers the loss of any listed species."""
    share = 0.0 if volume.medium.has_species else turn_rate
    for species in range(FIRST_LISTED, len(volume.species)):
        share = max(share, loss_at(volume, species, abs_qop)[0])
    return turn_rate * min(CURVATURE_DRIFT, share / max(turn_rate, 1e-30)) ** 2


@formula
def step_at(volume: Volume, state: State) -> float:
    """The path to the next knot: shorter where the track bends sharply."""
    field = field_at(volume.field, state.position)
    # A steep helix bends little, but twists away from a parabola by more than hits in single file allow.
    bend = norm(curvature(state, field)) if volume.medium.is_thick else abs(helix_of(state, field).rate)
    return volume.medium.step * min(1.0, max(SHORTEST_STEP, TURN_PER_STEP / max(bend * volume.medium.step, 1e-30)))


@formula
def largest_qop(volume: Volume) -> float:
    """Beyond this a track turns by more than a radian and a half in the shortest step, and cannot be followed."""
    return 1.5 / (GEV_PER_TESLA_MM * max(volume.field.grid.peak, 1e-30) * SHORTEST_STEP * volume.medium.step)
