"""Prompt tracks, side by side in lanes. A bundle holds neighbours along the beam, which mostly reach the same vertices.

Each track has a slot, and a bundle is named by its first slot.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, keep, lane_numbers, recall, room_for
from trackfit.core.maths.sorting import group_by
from trackfit.core.maths.vectors import ZERO, Vec, load

REACH = 5.0  # standard deviations within which a track is offered to a vertex
BROAD = 1.5  # times the mean reach; tracks that reach further are bundled apart, so as not to widen the rest
WIDTH = DOUBLE_LANES


class Sight(NamedTuple):
    """The part of a RAY that measures a point. The formulas of rays.py take either."""

    position: Vec
    direction: Vec
    first: Vec
    second: Vec
    first_bend: float
    second_bend: float
    determinant: float


SIGHT = Sight(ZERO, ZERO, ZERO, ZERO, 0.0, 0.0, 0.0)
SIGHT_ROWS = room_for(SIGHT)


class Cells(NamedTuple):
    """Slices of the luminous region along its long axis, each with the bundles that can reach it."""

    low: float
    inverse_width: float
    starts: Ints
    bundles: Ints


class Bundles(NamedTuple):
    tracks: Ints  # per slot; the last bundle is filled up with copies
    slots: Ints  # per track, in the order in which they were given
    sights: Floats  # a block for each bundle
    cells: Cells


@formula
def sight_at(bundles: Bundles, first: int) -> Sight:
    return recall(bundles.sights[first // WIDTH], SIGHT)


@formula
def is_own(bundles: Bundles, first: int) -> bool:
    """Which lanes are no copies."""
    return first + lane_numbers(WIDTH) < len(bundles.slots)


@formula
def _cell_of(cells: Cells, level: float) -> int:
    return min(max(int((level - cells.low) * cells.inverse_width), 0), len(cells.starts) - 2)


@formula
def stretch_at(cells: Cells, level: float) -> tuple[int, int]:
    """The part of `cells.bundles` that can reach a level."""
    cell = _cell_of(cells, level)
    return cells.starts[cell], cells.starts[cell + 1]


@routine
def _cells_reached(rays: Records, tracks: Ints, first: int, cells: Cells) -> tuple[int, int]:
    low, high = inf, -inf
    for slot in range(first, first + WIDTH):
        ray = rays[tracks[slot]]
        low, high = min(low, ray.level - REACH * ray.sigma_level), max(high, ray.level + REACH * ray.sigma_level)
    return _cell_of(cells, low), _cell_of(cells, high) + 1


@kernel
def make_bundles(rays: Records, prompt: Ints) -> Bundles:
    """Bundle these tracks. Cells are as wide as their mean reach."""
    count, low, high, mean_sigma = len(prompt), inf, -inf, 0.0
    for track in prompt:
        low, high = min(low, rays[track].level), max(high, rays[track].level)
        mean_sigma += rays[track].sigma_level / count
    inverse_width = 1.0 / max(REACH * mean_sigma, (high - low) / count)
    n_cells, n_slots = int((high - low) * inverse_width) + 1, (count + WIDTH - 1) // WIDTH * WIDTH
    # A bundle spans its reach and the gaps between its tracks, and those cross the region three times at most.
    room = 3 * n_cells + 2 * n_slots + 3 * n_slots // WIDTH
    cells = Cells(low, inverse_width, np.empty(n_cells + 1, np.int64), np.empty(room, np.int64))
    tracks, slots = np.empty(n_slots, np.int64), np.empty(count, np.int64)
    keys, owners = np.empty(room, np.int64), np.empty(room, np.int64)
    sights = np.empty((n_slots // WIDTH, SIGHT_ROWS, WIDTH), np.float64)
    for place in range(count):
        ray = rays[prompt[place]]
        keys[place] = _cell_of(cells, ray.level) + n_cells * (ray.sigma_level > BROAD * mean_sigma)
    group_by(keys[:count], owners[: 2 * n_cells + 1], tracks)
    for slot in range(count):
        slots[tracks[slot]], tracks[slot] = slot, prompt[tracks[slot]]
    for slot in range(count, n_slots):
        tracks[slot] = tracks[count - 1]

    size = 0
    for first in range(0, n_slots, WIDTH):
        ray = rays[tracks[first + lane_numbers(WIDTH)]]
        vectors = load(ray.position), load(ray.direction), load(ray.first), load(ray.second)
        keep(sights[first // WIDTH], (vectors, ray.first_bend, ray.second_bend, ray.determinant))
        start, stop = _cells_reached(rays, tracks, first, cells)
        for cell in range(start, stop):
            keys[size], owners[size] = cell, first
            size += 1
    group_by(keys[:size], cells.starts, cells.bundles)
    for place in range(size):
        cells.bundles[place] = owners[cells.bundles[place]]
    return Bundles(tracks, slots, sights, cells)
