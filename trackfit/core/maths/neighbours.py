"""Neighbours in space, for kernels. Cells are hashed, so memory follows the points and not the volume they span."""

from math import floor
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.sorting import group_by
from trackfit.core.maths.vectors import Vec, dot, load, minus

Y_STRIDE, Z_STRIDE = 0x9E3779B1, 0x85EBCA77C2B2AF  # odd and unrelated; along x, neighbouring cells stay neighbours


class Grid(NamedTuple):
    """Bucket b holds the places starts[b]:starts[b + 1] of the other arrays."""

    per_cell: float  # one over the side of a cell
    starts: Ints
    indices: Ints
    keys: Ints  # of each point's cell, since several cells can share a bucket
    points: Floats


@kernel
def make_grid(points: Floats, cell: float) -> Grid:
    """Index finite points (n x 3). Searches are quickest where a cell is one to two times their radius."""
    count, n_buckets = len(points), 1
    while n_buckets < 2 * count:
        n_buckets *= 2
    keys, buckets = np.empty(count, np.int64), np.empty(count, np.int64)
    starts, indices = np.empty(n_buckets + 1, np.int64), np.empty(count, np.int64)
    grid = Grid(1.0 / cell, starts, indices, np.empty(count, np.int64), np.empty((count, 3), np.float64))
    for i in range(count):
        x, y, z = _cell_of(grid, load(points[i]), 0.0)
        keys[i] = _key(x, y, z)
        buckets[i] = keys[i] & (n_buckets - 1)
    group_by(buckets, starts, indices)
    for place in range(count):
        grid.keys[place] = keys[indices[place]]
        for axis in range(3):
            grid.points[place, axis] = points[indices[place], axis]
    return grid


@routine
def within(grid: Grid, centre: Vec, radius: float, found: Ints) -> int:
    """Put the indices of the points within a radius into `found`, until it is full, and return their number."""
    size = 0
    if (2.0 * radius * grid.per_cell + 1.0) ** 3 > len(grid.indices):  # more cells than points
        for place in range(len(grid.indices)):
            size = _take(grid, place, centre, radius, found, size)
        return size
    low_x, low_y, low_z = _cell_of(grid, centre, -radius)
    high_x, high_y, high_z = _cell_of(grid, centre, radius)
    for z in range(low_z, high_z + 1):
        for y in range(low_y, high_y + 1):
            for x in range(low_x, high_x + 1):
                key = _key(x, y, z)
                bucket = key & (len(grid.starts) - 2)
                for place in range(grid.starts[bucket], grid.starts[bucket + 1]):
                    if size == len(found):
                        return size
                    if grid.keys[place] == key:
                        size = _take(grid, place, centre, radius, found, size)
    return size


@formula
def _take(grid: Grid, place: int, centre: Vec, radius: float, found: Ints, size: int) -> int:
    offset = minus(load(grid.points[place]), centre)
    if size == len(found):
        return size
    found[size] = grid.indices[place]
    return size + (dot(offset, offset) <= radius * radius)


@formula
def _cell_of(grid: Grid, point: Vec, shift: float) -> tuple[int, int, int]:
    scale = grid.per_cell
    return floor((point.x + shift) * scale), floor((point.y + shift) * scale), floor((point.z + shift) * scale)


@formula
def _key(x: int, y: int, z: int) -> int:
    return np.int64(np.uint64(x) + np.uint64(y) * np.uint64(Y_STRIDE) + np.uint64(z) * np.uint64(Z_STRIDE))  # type: ignore[return-value]
