"""What a layer and a particle do to each other: its sensors record hits, and its material acts."""

from math import copysign, inf, isfinite
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.random import Keys, next_normals, next_uniform
from trackfit.core.maths.vectors import Vec, cross, dot, shifted, store
from trackfit.detector.field import Field
from trackfit.detector.geometry import local_axes, margin, normal_at, to_local
from trackfit.propagation.state import State
from trackfit.simulation.interactions import pass_material
from trackfit.simulation.stepper import onto_surface

HIT = np.dtype(
    [
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("qop", "f8"),
        ("particle", "i8"),
        ("layer", "i8"),
        ("charge", "f8"),
        ("time", "f8"),
    ],
    align=True,
)


class Recorder(NamedTuple):
    """Where one particle's hits go. `n_hits` runs on past the end of `hits`, which tells the caller to make room."""

    hits: Records
    n_hits: Ints
    particle: int
    stream: Keys


@formula
def record_hit(recorder: Recorder, position: Vec, state: State, layer: int, charge: float) -> None:
    if recorder.n_hits[0] < len(recorder.hits):
        hit = recorder.hits[recorder.n_hits[0]]
        store(hit.position, position)
        store(hit.direction, state.direction)
        hit.qop, hit.particle, hit.layer, hit.charge, hit.time = state.qop, recorder.particle, layer, charge, 0.0
    recorder.n_hits[0] += 1


@routine
def pass_layer(
    field: Field, layers: Records, index: int, state: State, particle: Record, recorder: Recorder
) -> tuple[State, bool]:
    """Take a state on a layer's surface through its sensors and support. Also says whether it still moves."""
    layer, stream = layers[index], recorder.stream
    sense = copysign(1.0, dot(normal_at(layer, state.position), state.direction))
    first, second, n_sensors = 0.0, inf, 1  # heights of the sensors, counted in the direction of travel
    if layer.depth > 0.0:
        first = layer.depth * (2.0 * next_uniform(stream) - 1.0)
        if next_uniform(stream) < layer.overlap:  # one sensor on each side of the surface
            first, second, n_sensors = -abs(first), layer.depth * next_uniform(stream), 2
    has_support = isfinite(layer.support_height)
    support = sense * layer.support_height if has_support else inf

    height = 0.0
    for _ in range(n_sensors + has_support):
        is_support, is_reached = support < first, True
        if min(first, support) != height:
            height = min(first, support)
            state, is_reached = onto_surface(field, layer, state, sense * height)
        if is_support:
            share, support = 1.0 - layer.second_share, inf
        else:
            share, first, second = layer.second_share, second, inf
            if layer.is_sensitive and is_reached and margin(layer, to_local(layer, state.position)) >= 0.0:
                _measure(layer, index, state, recorder)
        if layer.thickness * share > 0.0:
            state, is_moving = pass_material(layer, share, state, particle, stream)
            if not is_moving:
                return state, False
    if height != 0.0:  # the search for the next layer starts from the surface
        state, _ = onto_surface(field, layer, state, 0.0)
    return state, True


@formula
def _measure(layer: Record, index: int, state: State, recorder: Recorder) -> None:
    position = state.position
    if next_uniform(recorder.stream) < layer.efficiency:
        axis_u, axis_v = local_axes(layer, position)
        if layer.tilt != 0.0:  # a tilted sensor carries some of its error out of the surface
            error, _ = next_normals(recorder.stream)
            position = shifted(position, cross(axis_u, axis_v), layer.tilt * layer.sigma_u * error)
        error_u, error_v = next_normals(recorder.stream)
        position = shifted(shifted(position, axis_u, layer.sigma_u * error_u), axis_v, layer.sigma_v * error_v)
        record_hit(recorder, position, state, index, 0.0)
