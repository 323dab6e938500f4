"""Where a stretch of track that crosses no layer meets a plane or a cylinder."""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import routine
from trackfit.core.maths.vectors import ALMOST_ZERO, dot, load, minus, norm, rejected, unit
from trackfit.detector.field import Field, field_at
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.helix import curvature
from trackfit.propagation.navigation import NO_LAYER, transverse_circle
from trackfit.propagation.state import State
from trackfit.propagation.transport import transport

# A radius of 0 makes a plane, whose axis is its normal. A surface that is a layer ends at that layer's edges.
SURFACE = np.dtype([("center", "f8", 3), ("axis", "f8", 3), ("radius", "f8"), ("layer", "i8")])
MAX_BEND = 0.3  # rad in a step, over which the height above a surface is nearly a parabola
OVERSHOOT = 0.01  # mm past a turning point, so that the next step starts on its far side
ON_SURFACE = 1e-7  # mm


class Height(NamedTuple):
    value: float
    slope: float  # its change per mm of path
    to_turning: float  # the path to where that slope changes its sign, or inf


def make_surfaces(centers: Floats, axes: Floats, radius: Floats | float = 0.0) -> Records:
    surfaces = np.zeros(len(axes), SURFACE)
    surfaces["center"], surfaces["axis"] = centers, axes / np.linalg.norm(axes, axis=1, keepdims=True)
    surfaces["radius"], surfaces["layer"] = radius, NO_LAYER
    return surfaces


def layer_surfaces(layers: Records, index: Ints) -> Records:
    own = layers[index]
    surfaces = make_surfaces(own["center"], own["axis"], np.where(own["kind"] == CYLINDER, own["level"], 0.0))
    surfaces["layer"] = index
    return surfaces


@routine
def height_of(field: Field, surface: Record, state: State) -> Height:
    axis, offset = load(surface.axis), minus(state.position, load(surface.center))
    bend = curvature(state, field_at(field, state.position))
    value, slope = dot(offset, axis), dot(state.direction, axis)
    climb, change = slope, dot(bend, axis)
    if surface.radius > 0.0:
        outward, circle = rejected(offset, axis), transverse_circle(surface, state, bend)
        value, slope = norm(outward) - surface.radius, dot(unit(outward), state.direction)
        climb, change = circle.outward, circle.outward_rate
    return Height(value, slope, -climb / change if climb * change < 0.0 else inf)


@routine
def moved_by(field: Field, state: State, path: float) -> State:
    return transport(field, state, path)[0]


@routine
def next_crossing(field: Field, surface: Record, start: State, done: float, length: float, is_above: bool) -> float:
    """The first path between `done` and `length` at which the track has changed sides, or else inf."""
    state = moved_by(field, start, done)
    height = height_of(field, surface, state)
    if (height.value > 0.0) != is_above:
        return done
    while done < length and abs(height.value) <= length - done:
        bend = norm(curvature(state, field_at(field, state.position))) + ALMOST_ZERO
        step = min(length - done, MAX_BEND / bend, field.grid.longest_step, height.to_turning + OVERSHOOT)
        further = moved_by(field, state, step)
        there = height_of(field, surface, further)
        if (there.value > 0.0) != is_above:
            return done + path_to_surface(field, surface, state, 0.0, step, height.value / (height.value - there.value))
        state, height, done = further, there, done + step
    return inf


@routine
def path_to_surface(field: Field, surface: Record, state: State, low: float, high: float, share: float) -> float:
    """By Newton's method, and by halving where that leaves the range of paths, in which the height is monotonic.

    It starts at this share of the range. A leg often ends on the surface, where halving would be slow to arrive.
    """
    path = low + share * (high - low)
    for _ in range(60):
        height = height_of(field, surface, moved_by(field, state, path))
        if abs(height.value) < ON_SURFACE:
            break
        step = -height.value / height.slope
        low, high = (path, high) if step > 0.0 else (low, path)
        path = path + step if low < path + step < high else 0.5 * (low + high)
    return path
