"""Tracks as lines to draw: each follows the field from its start to its last hit."""

from math import inf, pi

import numpy as np

from trackfit.core.arrays import Floats, Ints, native, offsets_of
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import dot, load, minus, norm, store
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import Field
from trackfit.propagation.state import state_at
from trackfit.simulation.stepper import advance

TURN_PER_POINT, MIN_POINTS = 0.08, 24
MAX_TURNS = 40
NEAR = 0.15  # a pass within this share of the distance from the start counts as reaching the last hit


def trace(field: Field, starts: Floats, directions: Floats, qops: Floats, ends: Floats) -> list[Floats]:
    """Points on each track. One with no measured q/p is straight, and one with no sound parameters has no points."""
    starts, directions, ends, qops = native(starts), native(directions), native(ends), native(np.nan_to_num(qops))
    chords = np.linalg.norm(ends - starts, axis=1)
    is_sound = np.isfinite(directions).all(axis=1) & np.isfinite(chords) & (chords > 0)
    turn_rates = np.maximum(GEV_PER_TESLA_MM * field.grid.peak * np.abs(qops), 1e-12)
    steps = np.where(is_sound, np.minimum(TURN_PER_POINT / turn_rates, chords / MIN_POINTS), 0.0)
    lengths = _lengths(field, starts, directions, qops, ends, steps)
    counts = np.where(is_sound, np.ceil(lengths / np.where(is_sound, steps, 1.0)) + 2, 0).astype(np.int64)
    offsets = offsets_of(counts)
    points = _sample(field, starts, directions, qops, lengths, offsets)
    return np.split(points, offsets[1:-1]) if len(starts) else []


@kernel
def _lengths(field: Field, starts: Floats, directions: Floats, qops: Floats, ends: Floats, steps: Floats) -> Floats:
    """The path to the first near pass by each end, or else to the nearest pass."""
    lengths = np.zeros(len(starts))
    for track in range(len(starts)):
        state = state_at(load(starts[track]), load(directions[track]), qops[track])
        end, step, nearest, before = load(ends[track]), steps[track], inf, 0.0
        near = NEAR * norm(minus(end, state.position))
        for count in range(int(2 * pi * MAX_TURNS / TURN_PER_POINT) if step > 0.0 else 0):
            offset = minus(end, state.position)
            ahead = dot(offset, state.direction)
            if ahead <= 0.0 < before and norm(offset) < nearest:
                nearest, lengths[track] = norm(offset), step * (count + ahead / (before - ahead))
                if nearest < min(near, 4.0 * step):
                    break
            state, before = advance(field, state, step), ahead
    return lengths


@kernel
def _sample(field: Field, starts: Floats, directions: Floats, qops: Floats, lengths: Floats, offsets: Ints) -> Floats:
    points = np.zeros((offsets[-1], 3))
    for track in range(len(starts)):
        state = state_at(load(starts[track]), load(directions[track]), qops[track])
        for point in range(offsets[track], offsets[track + 1]):
            store(points[point], state.position)
            state = advance(field, state, lengths[track] / (offsets[track + 1] - offsets[track] - 1))
    return points
