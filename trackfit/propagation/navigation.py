"""Find the next layer on a track's path, by walking each stack of layers in the direction of travel."""

from math import copysign, inf, pi, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, largest, not_, where
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, cross, dot, load, minus, norm, rejected, scaled
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, first_above, margin, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.helix import Helix, arc_length, helix_of, moved
from trackfit.propagation.state import State

NO_LAYER = -1
SHORTEST_PATH = 1e-6


class Shadow(NamedTuple):
    """A track seen along the axis of a stack of cylinders, as a circle."""

    radius_squared: float  # of the track's position
    outward: float  # position . direction
    spread: float
    rate: float  # of turning, per mm of path


@formula
def next_layer(geometry: Geometry, state: State, current: int, limit: float, slack: float) -> tuple[int, float]:
    """The first layer within `limit` mm and half a turn, and the path to it in the field at the state.

    `current` is the layer that the track is leaving. A layer counts if the track passes within `slack` of its edge.
    """
    helix = helix_of(state, field_at(geometry.field, state.position))
    return next_layer_on(geometry.layers, geometry.stack_starts, state, helix, current, limit, slack)


@routine
def next_layer_on(
    layers: Records,
    starts: Ints,
    state: State,
    helix: Helix,
    current: int,
    limit: float,
    slack: float,
    goal: int = NO_LAYER,
) -> tuple[int, float]:
    """`next_layer`, for a caller that has the state's helix at hand. No stack is searched from a known `goal` on."""
    bend = scaled(helix.left, helix.rate * helix.sine)
    found, limit = broadcast(NO_LAYER, helix.rate), min(pi / max(abs(helix.rate), 1e-12), limit)
    n_stacks, stack = len(starts) - 1, 0
    # The current stack most likely holds the answer, which then prunes the others.
    while stack < n_stacks and starts[stack + 1] <= largest(current):
        stack += 1
    for _ in range(n_stacks):
        first, stop = starts[stack], starts[stack + 1]
        if layers[first].kind == CYLINDER:
            layer, limit = _next_cylinder(layers, first, stop, current, goal, state, helix, bend, limit, slack)
        else:
            layer, limit = _next_plane(layers, first, stop, current, goal, state, helix, bend, limit, slack)
        found = where(layer != NO_LAYER, layer, found)
        stack = stack + 1 if stack + 1 < n_stacks else 0
    return found, limit


@formula
def _next_cylinder(
    layers: Records,
    first: int,
    stop: int,
    current: int,
    goal: int,
    state: State,
    helix: Helix,
    bend: Vec,
    limit: float,
    slack: float,
) -> tuple[int, float]:
    shadow = shadow_of(layers[first], state, bend)
    step = where(shadow.outward >= 0.0, 1, -1)
    index = _first_ahead(layers, first, stop, current, sqrt(shadow.radius_squared), step)
    found, seeking = broadcast(NO_LAYER, limit), (index < stop) & (limit > 0.0)
    while any_of(seeking):
        layer = layers[min(max(index, first), stop - 1)]
        path = where(index >= first, path_to_cylinder(shadow, layer.level, 1.0 * step), inf)
        # After its closest approach, a track meets the same cylinders on the way out.
        turns, seeking = seeking & (path == inf) & (step < 0), seeking & (index != goal) & (path <= limit)
        if any_of(seeking):
            position = moved(helix, where(seeking, path, 0.0)).position
            meets = seeking & (path > SHORTEST_PATH) & _is_inside(layer, position, slack)
            found, limit, seeking = where(meets, (index, path, False), (found, limit, seeking))
        step = where(turns, 1, step)
        index += step
        seeking = (seeking | turns) & (index < stop)
    return found, limit


@formula
def _next_plane(
    layers: Records,
    first: int,
    stop: int,
    current: int,
    goal: int,
    state: State,
    helix: Helix,
    bend: Vec,
    limit: float,
    slack: float,
) -> tuple[int, float]:
    normal = load(layers[first].axis)
    level, climb, lift = dot(normal, state.position), dot(normal, state.direction), dot(normal, bend)
    step = where(climb >= 0.0, 1, -1)
    index = _first_ahead(layers, first, stop, current, level, step)
    found, seeking = broadcast(NO_LAYER, limit), limit > 0.0
    while True:
        layer = layers[min(max(index, first), stop - 1)]
        path = path_to_plane(layer.level - level, climb, lift)
        seeking &= (index >= first) & (index < stop) & (index != goal) & (path <= limit)
        if not any_of(seeking):
            return found, limit
        there, is_rough = moved(helix, where(seeking, path, 0.0)), seeking & (abs(lift) * path > 0.02)
        if any_of(is_rough):  # the parabola has left the helix
            path += where(is_rough, (layer.level - dot(normal, there.position)) / dot(normal, there.direction), 0.0)
            there = where(is_rough, moved(helix, where(is_rough, path, 0.0)), there)
        meets = seeking & (path > SHORTEST_PATH) & (path <= limit) & _is_inside(layer, there.position, slack)
        sideways = rejected(minus(there.position, load(layer.center)), normal)
        leaves = (dot(sideways, sideways) > layer.stack_radius**2) & (dot(sideways, there.direction) > 0.0)
        if any_of(seeking & not_(meets) & (dot(sideways, sideways) < layer.low_v**2)):
            last = rejected(minus(moved(helix, limit).position, load(layer.center)), normal)
            sagitta = 0.125 * norm(bend) * (limit - path) ** 2
            leaves |= max(norm(sideways), norm(last)) + sagitta + slack < layer.stack_bore
        found, limit = where(meets, (index, path), (found, limit))
        seeking &= not_(meets | leaves)
        index += step


@formula
def _first_ahead(layers: Records, first: int, stop: int, current: int, level: float, step: int) -> int:
    """In a stack, for a track that moves up (step 1) or down (-1) from a level."""
    is_new = (current < first) | (current >= stop)
    if any_of(is_new):
        return where(is_new, first_above(layers, first, stop, level) + min(step, 0), current + step)
    return current + step


@formula
def _is_inside(layer: Record, position: Vec, slack: float) -> bool:
    if any_of(layer.high_u < inf):
        return margin(layer, to_local(layer, position)) > -slack
    # For whole rings, the azimuth does not matter.
    offset, axis = minus(position, load(layer.center)), load(layer.axis)
    v = where(layer.kind == CYLINDER, dot(offset, axis), norm(rejected(offset, axis)))
    return (v > layer.low_v - slack) & (v < layer.high_v + slack)


@formula
def shadow_of(cylinder: Record, state: State, bend: Vec) -> Shadow:
    axis = load(cylinder.axis)
    position, heading = rejected(minus(state.position, load(cylinder.center)), axis), rejected(state.direction, axis)
    left, sine_squared = cross(axis, heading), dot(heading, heading)
    rate = dot(left, bend) / max(sine_squared, ALMOST_ZERO)
    return Shadow(dot(position, position), dot(position, heading), sine_squared + rate * dot(position, left), rate)


@formula
def path_to_cylinder(shadow: Shadow, radius: float, side: float) -> float:
    """The signed path to where the track crosses a radius outward (side 1) or inward (-1); inf if it never does."""
    # In the tangent of half the turning angle, the crossing solves a quadratic equation.
    excess = shadow.radius_squared - radius * radius
    square_term = shadow.spread + 0.25 * excess * shadow.rate**2
    discriminant = shadow.outward**2 - square_term * excess
    root, crosses = side * sqrt(max(discriminant, 0.0)), discriminant > 0.0
    near, far = (-side * excess, abs(shadow.outward + root)), (abs(root - shadow.outward), side * square_term)
    numerator, denominator = where(crosses, where(side * shadow.outward >= 0.0, near, far), (0.0, 1.0))
    half = arc_length(0.5 * shadow.rate * numerator, denominator, 0.5 * numerator, shadow.rate)
    return where(crosses, 2.0 * half, inf)


@formula
def path_to_plane(height: float, climb: float, lift: float) -> float:
    """The path s at which climb s + lift s² / 2 reaches a height; inf if it never does."""
    discriminant = climb * climb + 2.0 * lift * height
    return where(discriminant > 0.0, 2.0 * height / (climb + copysign(sqrt(abs(discriminant)), climb)), inf)
