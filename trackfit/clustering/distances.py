"""Distances from centres to a block of points held as one row per coordinate, which the processor does in vectors."""

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.vectors import Vec, dot, minus

BLOCK = 256  # points; a block and its results stay in the fastest cache
AT_ONCE = 4  # centres

Ranking = tuple[int, float, float]  # the nearest centre so far, and the two smallest squared distances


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
    done = len(centres) - len(centres) % AT_ONCE if 2 <= centres.shape[1] <= 3 else 0
    for k in range(0, done, AT_ONCE):
        if centres.shape[1] == 2:
            _rank_four(block, size, centres, k, nearest, first, second, False)
        else:
            _rank_four(block, size, centres, k, nearest, first, second, True)
    for k in range(done, len(centres)):
        block_distances(block, size, centres[k], trial)
        for i in range(size):
            nearest[i], first[i], second[i] = _ranked((nearest[i], first[i], second[i]), k, trial[i])


@formula
def _ranked(ranking: Ranking, k: int, new: float) -> Ranking:
    label, best, runner_up = ranking
    loser = best if new < best else new
    return k if new < best else label, new if new < best else best, loser if loser < runner_up else runner_up


@formula
def _rank_four(
    block: Floats, size: int, centres: Floats, k: int, nearest: Ints, first: Floats, second: Floats, in_space: bool
) -> None:
    """Four centres in one pass, with each point and its ranking in registers."""
    a, b = _centre(centres, k, in_space), _centre(centres, k + 1, in_space)
    c, d = _centre(centres, k + 2, in_space), _centre(centres, k + 3, in_space)
    for i in range(size):
        point = Vec(block[0, i], block[1, i], block[2, i] if in_space else 0.0)
        ranking = _ranked((nearest[i], first[i], second[i]), k, _square(point, a))
        ranking = _ranked(_ranked(ranking, k + 1, _square(point, b)), k + 2, _square(point, c))
        nearest[i], first[i], second[i] = _ranked(ranking, k + 3, _square(point, d))


@formula
def _centre(centres: Floats, k: int, in_space: bool) -> Vec:
    return Vec(centres[k, 0], centres[k, 1], centres[k, 2] if in_space else 0.0)


@formula
def _square(a: Vec, b: Vec) -> float:
    return dot(minus(a, b), minus(a, b))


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
