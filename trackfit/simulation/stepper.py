"""The simulation's stepper: exact in a uniform field, and by Runge-Kutta steps in a map.

Reconstruction crosses a map in pieces of helices, so simulated events are an independent check of it.
"""

from math import copysign, inf

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, scaled, shifted, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import Geometry, normal_at, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.helix import curvature, helix_of, moved
from trackfit.propagation.navigation import transverse_circle
from trackfit.propagation.state import State, state_at

MAX_TURN = 0.4  # rad in a step, over which the search for layers can be trusted
ROUGHEST_STEP, SHORTEST_STEP = 2e-5, 0.01  # in rad and mm; a step's error in angle is some 20 times below its roughness
OVERSHOOT = 0.2  # mm past a turning point, so that the next step starts on its far side
ON_SURFACE = 1e-6  # mm


@formula
def advance(field: Field, state: State, path: float) -> State:
    """The state after a signed path length through no material."""
    if field.grid.is_map:
        return _through_map(field, state, path)
    return moved(helix_of(state, load(field.grid.uniform)), path)


@routine
def _through_map(field: Field, state: State, path: float) -> State:
    position, direction, size = state.position, state.direction, field.grid.longest_step
    while abs(path) > 0.0:
        step = copysign(min(size, abs(path)), path)
        there, heading, roughness = _runge_kutta(field, position, direction, GEV_PER_TESLA_MM * state.qop, step)
        if roughness > ROUGHEST_STEP and abs(step) > SHORTEST_STEP:
            size = 0.5 * abs(step)
        else:
            position, direction, path = there, heading, path - step
            size = min(2.0 * size, field.grid.longest_step)
    return state_at(position, direction, state.qop)


@formula
def _runge_kutta(field: Field, position: Vec, direction: Vec, strength: float, step: float) -> tuple[Vec, Vec, float]:
    """Nyström's fourth-order step for x'' = strength cross(x', B), and how unevenly the path bends along it."""
    first = cross(direction, scaled(field_at(field, position), strength))
    middle = shifted(shifted(position, direction, step / 2), first, step * step / 8)
    middle_field = scaled(field_at(field, middle), strength)
    second = cross(shifted(direction, first, step / 2), middle_field)
    third = cross(shifted(direction, second, step / 2), middle_field)
    straight = shifted(position, direction, step)
    end_field = scaled(field_at(field, shifted(straight, third, step * step / 2)), strength)
    fourth = cross(shifted(direction, third, step), end_field)
    inner = shifted(second, third, 1.0)
    turn = shifted(shifted(first, fourth, 1.0), inner, 2.0)
    roughness = abs(step) * norm(minus(shifted(first, fourth, 1.0), inner))
    return (
        shifted(straight, shifted(first, inner, 1.0), step * step / 6),
        unit(shifted(direction, turn, step / 6)),
        roughness,
    )


@routine
def onto_surface(field: Field, layer: Record, state: State, height: float) -> tuple[State, bool]:
    """Move a nearby state to a height above a layer (Newton). If it only grazes that height, leave it and say False."""
    there, path = state, 0.0
    for _ in range(8):
        distance = height - to_local(layer, there.position).height
        if abs(distance) < ON_SURFACE:
            return there, True
        slope = dot(normal_at(layer, there.position), there.direction)
        if abs(slope) < 1e-3:
            break
        path += distance / slope
        there = advance(field, state, path)  # always on the same helix, which is then worked out once
    return state, False


@routine
def safe_step(geometry: Geometry, state: State, field: Vec, turn_rate: float) -> float:
    """The longest step for which the navigator is reliable. It ends just after the path turns back through a stack."""
    if turn_rate == 0.0:
        return geometry.field.grid.longest_step
    step, bend = min(MAX_TURN / turn_rate, geometry.field.grid.longest_step), curvature(state, field)
    for stack in range(len(geometry.stack_starts) - 1):
        layer = geometry.layers[geometry.stack_starts[stack]]
        if layer.kind == CYLINDER:
            circle = transverse_circle(layer, state, bend)
            slope, bending = max(circle.outward, 0.0), circle.outward_rate
        else:
            slope, bending = dot(load(layer.axis), state.direction), dot(load(layer.axis), bend)
        step = min(step, OVERSHOOT - slope / bending if slope * bending < 0.0 else inf)
    return step
