"""Follow particles through a detector, step by step, until they leave it, stop or have turned too often."""

from math import copysign, hypot, nan, pi

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.vectors import dot, load, minus, norm, scaled
from trackfit.core.units import GEV_PER_TESLA_MM, LIGHT_SPEED
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, margin, normal_at, to_local
from trackfit.propagation.helix import helix_of
from trackfit.propagation.material_effects import slant
from trackfit.propagation.navigation import NO_LAYER, Search, next_layer
from trackfit.propagation.perigee import move_to_perigee, perigee_parameters
from trackfit.propagation.state import State, Vector5, diagonal, state_at, store_vector5
from trackfit.simulation.interactions import leave_target, pass_medium, step_in_medium
from trackfit.simulation.ionisation import SimulatedGas, cross_gas, step_in_gas
from trackfit.simulation.response import HIT, Recorder, pass_layer
from trackfit.simulation.stepper import advance, onto_surface, safe_step
from trackfit.simulation.world import World, locate_in_world

LOOK_AHEAD = 1.25  # layers are sought this many steps ahead, since the paths to them are approximate
SAME_PLACE = 1e-3  # mm
MAX_STEPS = 1_000_000
USUAL_HITS = 16  # for each particle; only a first guess at the memory


def fly(geometry: Geometry, world: World, particles: Records, max_turns: float, gas: SimulatedGas | None) -> Records:
    """The hits of all particles. Fills in each one's `n_hits` and `perigee`."""
    hits = np.empty(USUAL_HITS * len(particles), HIT)
    count, stream, done = np.zeros(1, np.int64), np.zeros(1, np.uint64), 0
    while True:
        done = _fly_until_full(geometry, world, particles, done, 2 * pi * max_turns, hits, count, stream, gas)
        if done == len(particles):
            return hits[: count[0]]
        hits = np.concatenate([hits, np.empty(len(hits) + particles["n_hits"][done], HIT)], dtype=HIT)


@kernel
def _fly_until_full(
    geometry: Geometry,
    world: World,
    particles: Records,
    first: int,
    max_turn: float,
    hits: Records,
    count: Ints,
    stream: np.ndarray,
    gas: SimulatedGas | None,  # with None, nothing about gas is compiled
) -> int:
    """Returns the first particle whose hits did not fit."""
    for index in range(first, len(particles)):
        particle, before = particles[index], count[0]
        momentum = load(particle.momentum)
        size = norm(momentum)
        state = state_at(load(particle.position), scaled(momentum, 1.0 / size), particle.charge / size)
        store_vector5(
            particle.perigee, _true_perigee(geometry, state) if size > 0.0 else Vector5(nan, nan, nan, nan, nan)
        )
        if gas is not None and gas.volume.medium.is_target and size > 0.0:
            store_vector5(particle.perigee, perigee_parameters(state))  # in a target, at the vertex
        if particle.charge != 0:
            stream[0] = particle.key
            _follow(geometry, world, state, particle, max_turn, Recorder(hits, count, index, stream), gas)
        particle.n_hits = count[0] - before
        if count[0] > len(hits):
            count[0] = before
            return index
    return len(particles)


@formula
def _true_perigee(geometry: Geometry, state: State) -> Vector5:
    no_errors = diagonal(0.0, 0.0, 0.0, 0.0, 0.0)
    return perigee_parameters(move_to_perigee(state, no_errors, field_at(geometry.field, state.position))[0])


@routine
def _follow(
    geometry: Geometry,
    world: World,
    state: State,
    particle: Record,
    turn_left: float,
    recorder: Recorder,
    gas: SimulatedGas | None,
) -> None:
    setup, has_entered, time = geometry.setup, False, 0.0
    state, is_moving, layer = leave_target(geometry, state, particle, recorder.stream)
    for _ in range(MAX_STEPS if is_moving else 0):
        is_outside, is_receding = locate_in_world(world, state.position, state.direction)
        if turn_left <= 1e-9 or is_receding or (is_outside and has_entered):
            return
        has_entered = not is_outside
        field = field_at(geometry.field, state.position)
        turn_rate = GEV_PER_TESLA_MM * abs(state.qop) * norm(field)
        step = min(
            safe_step(geometry, state, field, turn_rate), turn_left / turn_rate, world.radius + world.half_length
        )
        step = min(step, step_in_medium(setup, state, particle))
        if gas is not None:
            step = min(step, step_in_gas(gas, recorder.particle, state))
        path = step
        twin = NO_LAYER if layer == NO_LAYER else _twin_ahead(geometry.layers, layer, state)
        if twin != NO_LAYER:
            layer, path = twin, 0.0
        elif len(geometry.layers):
            search = Search(state, helix_of(state, field), layer, NO_LAYER, 0.0)
            layer, path = next_layer(geometry.layers, geometry.stack_starts, search, LOOK_AHEAD * step)
        path = step if layer == NO_LAYER else path

        pace = hypot(1.0, particle.mass * state.qop / particle.charge) / LIGHT_SPEED  # ns per mm
        if gas is not None:
            state, is_moving = cross_gas(gas, state, path, recorder)
        else:
            state = advance(geometry.field, state, path)
            if setup.medium_per_mm:
                state, is_moving = pass_medium(setup, path, state, particle, recorder.stream)
        if not is_moving:
            return
        turn_left, time, before = turn_left - turn_rate * path, time + pace * path, state.position

        if layer != NO_LAYER:
            state, is_reached = onto_surface(geometry.field, geometry.layers[layer], state, 0.0)
            if is_reached:
                time, n_hits = time + pace * dot(minus(state.position, before), state.direction), recorder.n_hits[0]
                entering = state
                state, is_moving = pass_layer(geometry.field, geometry.layers, layer, state, particle, recorder)
                _set_times(recorder.hits[n_hits : recorder.n_hits[0]], geometry.layers[layer], entering, time, pace)
                if not is_moving:
                    return


@formula
def _twin_ahead(layers: Records, index: int, state: State) -> int:
    """The next layer if it lies in the same place, as the other side of a sensor does. The navigator passes it by."""
    layer = layers[index]
    other = index + (1 if dot(normal_at(layer, state.position), state.direction) > 0.0 else -1)
    if not (0 <= other < len(layers) and layers[other].level == layer.level and layers[other].kind == layer.kind):
        return NO_LAYER
    local = to_local(layers[other], state.position)
    return other if abs(local.height) < SAME_PLACE and margin(layers[other], local) >= 0.0 else NO_LAYER


@formula
def _set_times(hits: Records, layer: Record, state: State, time: float, pace: float) -> None:
    """Of the hits in a layer, since their particle's birth. It was on the layer's surface at this time."""
    normal = normal_at(layer, state.position)
    for hit in hits:
        height = dot(minus(load(hit.position), state.position), normal)
        hit.time = time + pace * copysign(slant(layer, state), dot(normal, state.direction)) * height
