"""The navigator: find the next layer on a track's path, by trying each stack's layers in the direction of travel."""

from math import copysign, inf, pi, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, largest, not_, where
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, cross, dot, load, minus, norm, rejected, scaled
from trackfit.detector.geometry import first_above, margin, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.helix import Helix, arc_length, moved
from trackfit.propagation.state import State

NO_LAYER = -1
SHORTEST_PATH = 1e-6
MAX_TURN = 4.0 * pi / 3.0  # rad, in which a track from the axis comes back to a cylinder as wide as its own circle
MIN_RETURNING_TURN = 1.0  # a track whose circle is wider than the outermost cylinder is taken not to come back


class TransverseCircle(NamedTuple):
    """A track seen along the axis of a stack of cylinders, as a circle."""

    radius_squared: float  # of the track's position
    outward: float  # position . direction, which is positive while the radius grows
    outward_rate: float  # the change of `outward` per mm of path
    rate: float  # the turn per mm of path


class Search(NamedTuple):
    """The track for which the next layer is sought."""

    state: State
    helix: Helix  # in the field at the state
    current: int  # the layer that the track is leaving, or NO_LAYER
    target: int  # a layer that it is known to reach, before which that stack's search ends; or NO_LAYER
    slack: float  # a layer counts if the track passes within this many mm of its edge


@routine
def next_layer(layers: Records, starts: Ints, search: Search, limit: float) -> tuple[int, float]:
    """The first layer within `limit` mm and MAX_TURN, and the path to it. `starts` are those of the stacks."""
    helix = search.helix
    bend = scaled(helix.left, helix.rate * helix.sine)
    found, limit = broadcast(NO_LAYER, helix.rate), min(MAX_TURN / max(abs(helix.rate), 1e-12), limit)
    n_stacks, stack = len(starts) - 1, 0
    # Start with the current stack. It most likely holds the answer, which then shortens the search in the others.
    while stack < n_stacks and starts[stack + 1] <= largest(search.current):
        stack += 1
    for _ in range(n_stacks):
        first, stop = starts[stack], starts[stack + 1]
        if layers[first].kind == CYLINDER:
            layer, limit = _next_cylinder(layers, first, stop, search, bend, limit)
        else:
            layer, limit = _next_plane(layers, first, stop, search, bend, limit)
        found = where(layer != NO_LAYER, layer, found)
        stack = stack + 1 if stack + 1 < n_stacks else 0
    return found, limit


@formula
def _next_cylinder(
    layers: Records, first: int, stop: int, search: Search, bend: Vec, limit: float
) -> tuple[int, float]:
    state, helix, current, target, slack = search
    circle = transverse_circle(layers[first], state, bend)
    stride = where(circle.outward >= 0.0, 1, -1)
    index = _first_ahead(layers, first, stop, current, sqrt(circle.radius_squared), stride)
    found, n_turns, passed = broadcast((NO_LAYER, 0, SHORTEST_PATH), limit)
    searching, stays_in = limit > 0.0, abs(circle.rate) * layers[stop - 1].level > MIN_RETURNING_TURN * helix.sine
    searching &= (index < stop) | stays_in
    while any_of(searching):
        layer = layers[min(max(index, first), stop - 1)]
        exists = (index >= first) & (index < stop)
        path = where(exists, path_to_cylinder(circle, layer.level, 1.0 * stride), inf)
        # A sensor that stands off its cylinder can be met by a track that stays on one side of that.
        is_behind = exists & (path == inf) & (stride * (layer.level**2 - circle.radius_squared) < 0.0)
        # Beyond its least or its greatest radius, a track meets the same cylinders again.
        turns = searching & (path == inf) & not_(is_behind) & (n_turns < 2)
        goes_on = turns | (searching & is_behind)
        searching &= (index != target) & (path <= limit)
        if any_of(searching):
            position = moved(helix, where(searching, path, 0.0)).position
            along = dot(minus(position, load(layer.center)), load(layers[first].axis))
            meets = searching & (path >= passed) & _is_inside(layer, position, along, slack)
            passed = where(searching, max(path, passed), passed)  # or it could meet the cylinder that it just left
            found, limit, searching = where(meets, (index, path, False), (found, limit, searching))
        stride, n_turns = where(turns, -stride, stride), n_turns + turns
        index += stride
        searching = (searching | goes_on) & ((index < stop) | stays_in)
    return found, limit


@formula
def _next_plane(layers: Records, first: int, stop: int, search: Search, bend: Vec, limit: float) -> tuple[int, float]:
    state, helix, current, target, slack = search
    normal = load(layers[first].axis)
    level, slope, bending = dot(normal, state.position), dot(normal, state.direction), dot(normal, bend)
    stride = where(slope >= 0.0, 1, -1)
    index = _first_ahead(layers, first, stop, current, level, stride)
    found, searching = broadcast(NO_LAYER, limit), limit > 0.0
    while True:
        layer = layers[min(max(index, first), stop - 1)]
        path = path_to_plane(layer.level - level, slope, bending)
        is_rough = abs(bending) * path > 0.02
        searching &= (index >= first) & (index < stop) & (index != target) & (path <= where(is_rough, 2.0, 1.0) * limit)
        if not any_of(searching):
            return found, limit
        there, is_rough = moved(helix, where(searching, path, 0.0)), searching & is_rough
        if any_of(is_rough):  # the parabola is too far from the helix, so take a Newton step
            path += where(is_rough, (layer.level - dot(normal, there.position)) / dot(normal, there.direction), 0.0)
            there = where(is_rough, moved(helix, where(is_rough, path, 0.0)), there)
        sideways = rejected(minus(there.position, load(layer.center)), normal)
        radius = norm(sideways)
        meets = searching & (path > SHORTEST_PATH) & (path <= limit) & _is_inside(layer, there.position, radius, slack)
        found, limit, searching = where(meets, (index, path, False), (found, limit, searching))
        # The search ends once the track has left the stack sideways, or stays within the hole of all its discs.
        searching &= (radius <= layer.stack_radius) | (dot(sideways, there.direction) <= 0.0)
        if any_of(searching & (radius < layer.stack_bore)):
            last = rejected(minus(moved(helix, limit).position, load(layer.center)), normal)
            sagitta = 0.125 * norm(bend) * (limit - path) ** 2
            searching &= not_(max(radius, norm(last)) + sagitta + slack < layer.stack_bore)
        if not any_of(searching):
            return found, limit
        index += stride


@formula
def _first_ahead(layers: Records, first: int, stop: int, current: int, level: float, stride: int) -> int:
    """The first layer of a stack ahead of a track whose level rises (stride 1) or falls (stride -1)."""
    is_new = (current < first) | (current >= stop)
    if any_of(is_new):
        return where(is_new, first_above(layers, first, stop, level) + min(stride, 0), current + stride)
    return current + stride


@formula
def _is_inside(layer: Record, position: Vec, v: float, slack: float) -> bool:
    """`v` is the position's second coordinate if the layer is a whole ring, for which the azimuth does not matter."""
    if any_of(layer.high_u < inf):
        return margin(layer, to_local(layer, position)) > -slack
    return (v > layer.low_v - slack) & (v < layer.high_v + slack)


@formula
def transverse_circle(cylinder: Record, state: State, bend: Vec) -> TransverseCircle:
    axis = load(cylinder.axis)
    position, heading = rejected(minus(state.position, load(cylinder.center)), axis), rejected(state.direction, axis)
    left, sine_squared = cross(axis, heading), dot(heading, heading)
    rate = dot(left, bend) / max(sine_squared, ALMOST_ZERO)
    return TransverseCircle(
        dot(position, position), dot(position, heading), sine_squared + rate * dot(position, left), rate
    )


@formula
def path_to_cylinder(circle: TransverseCircle, radius: float, side: float) -> float:
    """The signed path to where the track crosses a radius outward (side 1) or inward (-1); inf if it never does."""
    # In the tangent of half the turning angle, the crossing solves a quadratic equation.
    excess = circle.radius_squared - radius * radius
    square_term = circle.outward_rate + 0.25 * excess * circle.rate**2
    discriminant = circle.outward**2 - square_term * excess
    root, crosses = side * sqrt(max(discriminant, 0.0)), discriminant > 0.0
    near, far = (-side * excess, abs(circle.outward + root)), (abs(root - circle.outward), side * square_term)
    numerator, denominator = where(crosses, where(side * circle.outward >= 0.0, near, far), (0.0, 1.0))
    half = arc_length(0.5 * circle.rate * numerator, denominator, 0.5 * numerator, circle.rate)
    return where(crosses, 2.0 * half, inf)


@formula
def path_to_plane(height: float, slope: float, bending: float) -> float:
    """The path s at which slope s + bending s² / 2 reaches a height; inf if it never does."""
    discriminant = slope * slope + 2.0 * bending * height
    return where(discriminant > 0.0, 2.0 * height / (slope + copysign(sqrt(abs(discriminant)), slope)), inf)
