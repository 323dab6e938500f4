"""What matter does to a simulated particle: it scatters, loses energy and, if it is an electron, radiates."""

from math import ceil, exp, inf, log, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.random import Keys, next_normals, next_uniform
from trackfit.core.maths.vectors import dot
from trackfit.detector.geometry import Geometry, margin, normal_at, to_local
from trackfit.detector.materials import scattering_variance, stopping_power
from trackfit.detector.particles import radiates
from trackfit.propagation.material_effects import HIGHLAND_PATH, PHOTONS_PER_X0, STRAGGLING, slant
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.state import State, Vector5, corrected

MAX_LOSS = 0.02  # the share of its kinetic energy that a particle may lose before its stopping power is renewed
AT_REST = 1e-3  # a particle has stopped when a layer leaves it this share of its kinetic energy
SHORTEST_STEP, MAX_RADIATION_LENGTHS = 0.1, 0.02  # a step in a medium, in mm and in X0


@routine
def pass_material(layer: Record, share: float, state: State, particle: Record, stream: Keys) -> tuple[State, bool]:
    """Take a state through a share of a layer. Also says whether it still moves."""
    path_factor, momentum = share * slant(layer, state), particle.charge / state.qop
    radiation_lengths = layer.radiation_lengths * path_factor
    remaining = _remaining(layer, layer.thickness * path_factor, radiation_lengths, momentum, particle, stream)
    if remaining == 0.0:
        return state, False
    radiation_lengths *= particle.charge**2  # as a unit charge would need
    width = sqrt(scattering_variance(1.0 / (momentum * remaining), particle.mass, radiation_lengths))
    (scatter_u, scatter_v), change = next_normals(stream), particle.charge / remaining - state.qop
    return corrected(state, Vector5(0.0, 0.0, width * scatter_u, width * scatter_v, change)), True


@formula
def leave_target(geometry: Geometry, state: State, particle: Record, stream: Keys) -> tuple[State, bool, int]:
    """A particle that is born in the target crosses the part ahead of it. Also returns the layer that it leaves."""
    if geometry.setup.target_depth:
        layer = geometry.layers[geometry.setup.target]
        local = to_local(layer, state.position)
        if abs(local.height) < 0.5 * layer.thickness and margin(layer, local) >= 0.0:
            is_rising = dot(normal_at(layer, state.position), state.direction) > 0.0
            share = 0.5 - (local.height if is_rising else -local.height) / layer.thickness
            state, is_moving = pass_material(layer, share, state, particle, stream)
            return state, is_moving, geometry.setup.target
    return state, True, NO_LAYER


@formula
def step_in_medium(setup: Record, state: State, particle: Record) -> float:
    """The longest step over which the medium changes the momentum little."""
    if not setup.medium_per_mm:
        return inf
    momentum = particle.charge / state.qop
    loss = stopping_power(momentum, particle.mass, setup) * particle.charge**2
    slowing = MAX_LOSS * _kinetic(momentum, particle.mass) / loss
    return max(min(slowing, MAX_RADIATION_LENGTHS / setup.medium_per_mm), SHORTEST_STEP)


@routine
def pass_medium(setup: Record, path: float, state: State, particle: Record, stream: Keys) -> tuple[State, bool]:
    """Add the medium along the step that has led to the state. Also says whether it still moves."""
    momentum = particle.charge / state.qop
    remaining = _remaining(setup, path, setup.medium_per_mm * path, momentum, particle, stream)
    if remaining == 0.0:
        return state, False
    stretch = setup.medium_per_mm * HIGHLAND_PATH * particle.charge**2
    width = sqrt(scattering_variance(1.0 / (momentum * remaining), particle.mass, stretch) * path / HIGHLAND_PATH)
    (angle_u, angle_v), (aside_u, aside_v) = next_normals(stream), next_normals(stream)
    u, v = path * (angle_u / 2.0 + aside_u / sqrt(12.0)), path * (angle_v / 2.0 + aside_v / sqrt(12.0))
    change = particle.charge / remaining - state.qop
    return corrected(state, Vector5(width * u, width * v, width * angle_u, width * angle_v, change)), True


@formula
def _remaining(
    matter: Record, path: float, radiation_lengths: float, momentum: float, particle: Record, stream: Keys
) -> float:
    """The momentum after a path through matter; 0 if the particle stops in it."""
    mass, (fluctuation, _) = particle.mass, next_normals(stream)
    # Straggling acts like a path that is longer or shorter, and the loss goes as the square of the charge.
    path *= max(1.0 + STRAGGLING * fluctuation, 0.0) * particle.charge**2
    kinetic = _kinetic(momentum, mass)
    at_rest = AT_REST * kinetic
    while path > 0.0:
        per_mm = stopping_power(momentum, mass, matter)
        part = min(path, MAX_LOSS * kinetic / per_mm)
        kinetic, path = kinetic - part * per_mm, path - part
        if kinetic < at_rest:
            return 0.0
        momentum = sqrt(kinetic * (kinetic + 2.0 * mass))
    if radiates(mass) and radiation_lengths > 0.0:
        kinetic *= exp(-_next_gamma(stream, PHOTONS_PER_X0 * radiation_lengths))
        return sqrt(kinetic * (kinetic + 2.0 * mass)) if kinetic > at_rest else 0.0
    return momentum


@formula
def _kinetic(momentum: float, mass: float) -> float:
    return momentum**2 / (sqrt(momentum**2 + mass**2) + mass)


@routine
def _next_gamma(stream: Keys, shape: float) -> float:
    """A number from the gamma distribution, as a sum of parts with shapes below 1 (Jöhnk)."""
    total, parts = 0.0, ceil(2.0 * shape)
    own = shape / parts
    while parts > 0:
        x, y = next_uniform(stream) ** (1.0 / own), next_uniform(stream) ** (1.0 / (1.0 - own))
        if 0.0 < x + y <= 1.0:
            total, parts = total - log(1.0 - next_uniform(stream)) * x / (x + y), parts - 1
    return total
