"""Distances from centres to a block of points held as one row per coordinate, which the processor does in vectors."""

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.kernel import formula, kernel, routine

BLOCK = 256  # points; a block and its results stay in the fastest cache


@formula
def squared_distance(first: Floats, i: int, second: Floats, j: int) -> float:
    """Between a row of one array and a row of another."""
    total = 0.0
    for axis in range(first.shape[1]):
        total += (first[i, axis] - second[j, axis]) ** 2
    return total


@formula
def load_block(points: Floats, chosen: Ints, size: int, block: Floats) -> None:
    for axis in range(points.shape[1]):
        for i in range(size):
            block[axis, i] = points[np.uint64(chosen[i]), axis]


@formula
def load_run(points: Floats, start: int, chosen: Ints, block: Floats) -> int:
    """Load a block of consecutive points, and return its size."""
    size = min(BLOCK, len(points) - start)
    for i in range(size):
        chosen[i] = start + i
    load_block(points, chosen, size, block)
    return size


@formula
def block_distances(block: Floats, size: int, centre: Floats, squares: Floats) -> None:
    """Squared distances to one centre. Plane and space, the usual cases, take a single pass."""
    if len(centre) == 2:
        x, y = centre[0], centre[1]
        for i in range(size):
            squares[i] = (block[0, i] - x) ** 2 + (block[1, i] - y) ** 2
    elif len(centre) == 3:
        x, y, z = centre[0], centre[1], centre[2]
        for i in range(size):
            squares[i] = (block[0, i] - x) ** 2 + (block[1, i] - y) ** 2 + (block[2, i] - z) ** 2
    else:
        for i in range(size):
            squares[i] = 0.0
        for axis in range(len(centre)):
            place = centre[axis]
            for i in range(size):
                squares[i] += (block[axis, i] - place) ** 2


@routine
def two_nearest(block: Floats, size: int, centres: Floats, nearest: Ints, squares: Floats) -> None:
    """The nearest centre of each point. The rows of `squares` get the two smallest squared distances, and scratch."""
    first, second, trial = squares[0], squares[1], squares[2]
    for i in range(size):
        first[i] = second[i] = np.inf
        nearest[i] = 0
    for k in range(len(centres)):
        block_distances(block, size, centres[k], trial)
        for i in range(size):
            new, best, runner_up, label = trial[i], first[i], second[i], nearest[i]
            loser = best if new < best else new
            second[i] = loser if loser < runner_up else runner_up
            nearest[i] = k if new < best else label
            first[i] = new if new < best else best


@kernel
def nearest_centres(points: Floats, centres: Floats) -> tuple[Ints, Floats, Floats]:
    """Each point's nearest centre, and its squared distances to that and to the next nearest."""
    count = len(points)
    labels, first, second = np.empty(count, np.int64), np.empty(count, np.float64), np.empty(count, np.float64)
    block, squares = np.empty((points.shape[1], BLOCK), np.float64), np.empty((3, BLOCK), np.float64)
    chosen = np.empty(BLOCK, np.int64)
    for start in range(0, count, BLOCK):
        size = load_run(points, start, chosen, block)
        two_nearest(block, size, centres, labels[start:], squares)
        for i in range(size):
            first[start + i], second[start + i] = squares[0, i], squares[1, i]
    return labels, first, second


@kernel
def total_error(points: Floats, weights: Floats, centres: Floats, labels: Ints) -> float:
    """The weighted sum of squared distances to the points' own centres."""
    total = 0.0
    for i in range(len(points)):
        total += weights[i] * squared_distance(points, i, centres, labels[i])
    return total
