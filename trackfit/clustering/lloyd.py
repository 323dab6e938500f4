"""Weighted k-means from a start to the nearest local minimum. Other kernels can call these."""

from math import sqrt

import numpy as np

from trackfit.clustering.distances import BLOCK, load_block, squared_distance, two_nearest
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.random import Keys, next_uniform


@kernel
def kmeans_plus_plus(points: Floats, weights: Floats, count: int, stream: Keys) -> Floats:
    """Random starting centres, each a point that is likely to lie far from those before it (k-means++)."""
    centres = np.empty((count, points.shape[1]), np.float64)
    odds = np.empty(len(points), np.float64)
    total = 0.0
    for i in range(len(points)):
        odds[i] = weights[i]
        total += odds[i]
    for k in range(count):
        drawn, rest = 0, next_uniform(stream) * total
        while drawn < len(points) - 1 and rest >= odds[drawn]:
            rest -= odds[drawn]
            drawn += 1
        for axis in range(points.shape[1]):
            centres[k, axis] = points[drawn, axis]
        total = 0.0
        for i in range(len(points)):
            new = weights[i] * squared_distance(points, i, centres, k)
            odds[i] = new if k == 0 else min(odds[i], new)
            total += odds[i]
    return centres


@kernel
def lloyd(points: Floats, weights: Floats, centres: Floats, max_iterations: int, tolerance: float) -> tuple[Ints, int]:
    """Move the centres (k x d) in place, until their squared steps sum to at most `tolerance`.

    Returns the labels of the points (n x d), which agree with the final centres, and the number of iterations.
    A point is looked at again only when the centres have moved by more than its margin, the lead of its nearest centre
    over the next (Hamerly's bound).
    """
    count, width = points.shape
    labels, margins = np.zeros(count, np.int64), np.zeros(count, np.float64)
    sums, totals = np.zeros((len(centres), width), np.float64), np.zeros(len(centres), np.float64)
    sizes, drifts = np.zeros(len(centres), np.int64), np.zeros(len(centres), np.float64)
    block, squares = np.empty((width, BLOCK), np.float64), np.empty((3, BLOCK), np.float64)
    chosen, nearest = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64)
    first, second, leads, changed = squares[0], squares[1], squares[2], np.empty(BLOCK, np.int64)
    iteration, moved = 0, np.inf
    while True:
        cursor = 0
        while cursor < count:
            size, cursor = _points_to_check(labels, margins, drifts, cursor, chosen)
            load_block(points, chosen, size, block)
            two_nearest(block, size, centres, nearest, squares)
            for place in range(size):
                leads[place] = sqrt(second[place]) - sqrt(first[place])
            n_changed = np.uint64(0)
            for place in range(size):  # list the changes without a branch, which could not be predicted
                i = np.uint64(chosen[place])
                margins[i], changed[n_changed] = leads[place], place
                n_changed += np.uint64((iteration == 0) | (nearest[place] != labels[i]))
            for place in changed[:n_changed]:
                i = np.uint64(chosen[place])
                if iteration > 0:
                    _tally(points, i, -weights[i], labels[i], sums, totals, sizes)
                labels[i] = nearest[place]
                _tally(points, i, weights[i], labels[i], sums, totals, sizes)
        if iteration == max_iterations or moved <= tolerance:
            return labels, iteration
        moved = _move_centres(points, weights, labels, sums, totals, sizes, centres, drifts)
        iteration += 1


@formula
def _points_to_check(labels: Ints, margins: Floats, drifts: Floats, cursor: int, chosen: Ints) -> tuple[int, int]:
    """Shrink the margins from the cursor on, until a block is full of points with none left."""
    size = 0
    while size < BLOCK // 2 and cursor < len(labels):
        stop = min(cursor + BLOCK - size, len(labels))
        for i in range(np.uint64(cursor), np.uint64(stop)):
            margins[i] -= drifts[np.uint64(labels[i])]
            chosen[np.uint64(size)] = i
            size += margins[i] <= 0.0
        cursor = stop
    return size, cursor


@formula
def _tally(points: Floats, i: np.uint64, weight: float, k: int, sums: Floats, totals: Floats, sizes: Ints) -> None:
    """Add a point to a cluster, or with a negative weight take it out. For precision, sums count from point 0."""
    totals[k] += weight
    sizes[k] += (weight > 0.0) - (weight < 0.0)
    for axis in range(points.shape[1]):
        sums[k, axis] += weight * (points[i, axis] - points[0, axis])


@routine
def _move_centres(
    points: Floats,
    weights: Floats,
    labels: Ints,
    sums: Floats,
    totals: Floats,
    sizes: Ints,
    centres: Floats,
    drifts: Floats,
) -> float:
    """Put each centre at its points' mean, and note by how much its points' margins may have shrunk."""
    moved = longest = 0.0
    stray = -1
    for k in range(len(centres)):
        adopts = sizes[k] == 0 and stray < 0  # in each iteration one empty cluster takes the worst served point
        if adopts:
            worst = 0.0
            for i in range(len(points)):
                error = weights[i] * squared_distance(points, i, centres, labels[i])
                if error > worst and sizes[labels[i]] > 1:
                    stray, worst = i, error
        step = 0.0
        for axis in range(points.shape[1]):
            new = centres[k, axis]
            if sizes[k] > 0:
                new = points[0, axis] + sums[k, axis] / totals[k]
            elif adopts and stray >= 0:
                new = points[stray, axis]
            step += (new - centres[k, axis]) ** 2
            centres[k, axis] = new
        drifts[k] = sqrt(step)
        moved, longest = moved + step, max(longest, drifts[k])
    for k in range(len(centres)):
        drifts[k] += longest
    return moved
