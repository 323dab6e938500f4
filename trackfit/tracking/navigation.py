"""Find the next layer on a track's path, by walking each stack of layers in the direction of travel."""

from math import copysign, inf, pi, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import Vec, cross, dot, load, minus, norm, rejected, scaled
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, first_above, margin, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.tracking.helix import Helix, arc_length, helix_of, moved
from trackfit.tracking.state import State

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
    layers: Records, starts: Ints, state: State, helix: Helix, current: int, limit: float, slack: float
) -> tuple[int, float]:
    """`next_layer`, for a caller that has the state's helix at hand."""
    bend = scaled(helix.left, helix.rate * helix.sine)
    found, limit = NO_LAYER, limit if limit * abs(helix.rate) < pi else min(limit, pi / max(abs(helix.rate), 1e-12))
    n_stacks, stack = len(starts) - 1, 0
    # The current stack most likely holds the answer, which then prunes the others.
    while stack < n_stacks and starts[stack + 1] <= current:
        stack += 1
    for _ in range(n_stacks):
        first, stop = starts[stack], starts[stack + 1]
        if layers[first].kind == CYLINDER:
            layer, path = _next_cylinder(layers, first, stop, current, state, helix, bend, limit, slack)
        else:
            layer, path = _next_plane(layers, first, stop, current, state, helix, bend, limit, slack)
        if layer != NO_LAYER:
            found, limit = layer, path
        stack = stack + 1 if stack + 1 < n_stacks else 0
    return found, limit


@formula
def _next_cylinder(
    layers: Records,
    first: int,
    stop: int,
    current: int,
    state: State,
    helix: Helix,
    bend: Vec,
    limit: float,
    slack: float,
) -> tuple[int, float]:
    shadow = shadow_of(layers[first], state, bend)
    step = 1 if shadow.outward >= 0.0 else -1
    if first <= current < stop:
        layer = current + step
    else:
        layer = first_above(layers, first, stop, sqrt(shadow.radius_squared)) + min(step, 0)
    while layer < stop:
        path = path_to_cylinder(shadow, layers[layer].level, float(step)) if layer >= first else inf
        if path == inf and step < 0:
            step = 1  # the track passes its closest approach, and meets the same cylinders on the way out
        elif not path <= limit:
            break
        elif path > SHORTEST_PATH and _is_inside(layers[layer], moved(helix, path).position, slack):
            return layer, path
        layer += step
    return NO_LAYER, limit


@formula
def _next_plane(
    layers: Records,
    first: int,
    stop: int,
    current: int,
    state: State,
    helix: Helix,
    bend: Vec,
    limit: float,
    slack: float,
) -> tuple[int, float]:
    normal = load(layers[first].axis)
    level, climb, lift = dot(normal, state.position), dot(normal, state.direction), dot(normal, bend)
    step = 1 if climb >= 0.0 else -1
    layer = current + step if first <= current < stop else first_above(layers, first, stop, level) + min(step, 0)
    while first <= layer < stop:
        path = path_to_plane(layers[layer].level - level, climb, lift)
        if not path <= limit:
            break
        if path > SHORTEST_PATH:
            there = moved(helix, path)
            if abs(lift) * path > 0.02:  # the parabola has left the helix
                path += (layers[layer].level - dot(normal, there.position)) / dot(normal, there.direction)
                there = moved(helix, path)
            if SHORTEST_PATH < path <= limit and _is_inside(layers[layer], there.position, slack):
                return layer, path
            sideways = rejected(minus(there.position, load(layers[layer].center)), normal)
            if dot(sideways, sideways) > layers[layer].stack_radius ** 2 and dot(sideways, there.direction) > 0.0:
                break
        layer += step
    return NO_LAYER, limit


@formula
def _is_inside(layer: Record, position: Vec, slack: float) -> bool:
    if layer.high_u == inf:  # a whole ring, for which the azimuth does not matter
        offset, axis = minus(position, load(layer.center)), load(layer.axis)
        v = dot(offset, axis) if layer.kind == CYLINDER else norm(rejected(offset, axis))
        return layer.low_v - slack < v < layer.high_v + slack
    return margin(layer, to_local(layer, position)) > -slack


@formula
def shadow_of(cylinder: Record, state: State, bend: Vec) -> Shadow:
    axis = load(cylinder.axis)
    position, heading = rejected(minus(state.position, load(cylinder.center)), axis), rejected(state.direction, axis)
    left, sine_squared = cross(axis, heading), dot(heading, heading)
    rate = dot(left, bend) / max(sine_squared, 1e-300)
    return Shadow(dot(position, position), dot(position, heading), sine_squared + rate * dot(position, left), rate)


@formula
def path_to_cylinder(shadow: Shadow, radius: float, side: float) -> float:
    """The signed path to where the track crosses a radius outward (side 1) or inward (-1); inf if it never does."""
    # In the tangent of half the turning angle, the crossing solves a quadratic equation.
    excess = shadow.radius_squared - radius * radius
    square_term = shadow.spread + 0.25 * excess * shadow.rate**2
    discriminant = shadow.outward**2 - square_term * excess
    if discriminant <= 0.0:
        return inf
    root = side * sqrt(discriminant)
    if side * shadow.outward >= 0.0:
        numerator, denominator = -side * excess, abs(shadow.outward + root)
    else:
        numerator, denominator = abs(root - shadow.outward), side * square_term
    return 2.0 * arc_length(0.5 * shadow.rate * numerator, denominator, 0.5 * numerator, shadow.rate)


@formula
def path_to_plane(height: float, climb: float, lift: float) -> float:
    """The path s at which climb s + lift s² / 2 reaches a height; inf if it never does."""
    discriminant = climb * climb + 2.0 * lift * height
    return 2.0 * height / (climb + copysign(sqrt(discriminant), climb)) if discriminant > 0.0 else inf
