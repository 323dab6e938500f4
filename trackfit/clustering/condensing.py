"""Condense a thick cloud, such as the bright pixels of a picture, to k-means centres along its middle."""

import numpy as np

from trackfit.clustering.distances import squared_distance
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.vectors import load

ITERATIONS = 3  # of k-means


def condense(points: Floats, weights: Floats, radius: float) -> tuple[Floats, Floats]:
    """The centres of clusters of about this radius, in the plane or in space, and their summed weights."""
    in_space = np.zeros((len(points), 3))
    in_space[:, : points.shape[1]] = points - points[0]
    labels = np.unique(_cluster(in_space, weights, radius), return_inverse=True)[1]
    totals = np.bincount(labels, weights).astype(float)
    return np.column_stack([np.bincount(labels, weights * column) / totals for column in points.T]), totals


@kernel
def _cluster(points: Floats, weights: Floats, radius: float) -> Ints:
    """k-means, started from a centre on each point that has none within the radius yet.

    Centres look only at the points near them, so the time does not grow with their number.
    """
    grid, found = make_grid(points, radius), np.empty(len(points), np.int64)
    labels, squares = np.zeros(len(points), np.int64), np.empty(len(points), np.float64)
    centres, totals, count = np.zeros((len(points), 3), np.float64), np.zeros(len(points), np.float64), 0
    for iteration in range(ITERATIONS):
        for i in range(len(points)):
            squares[i] = np.inf
        for item in range(len(points) if iteration == 0 else count):
            k = item
            if iteration == 0:
                if squares[item] < np.inf:
                    continue
                k, count = count, count + 1
                centres[k, 0], centres[k, 1], centres[k, 2] = load(points[item])
            for i in found[: within(grid, load(centres[k]), radius, found)]:
                if squared_distance(points, i, centres, k) < squares[i]:
                    labels[i], squares[i] = k, squared_distance(points, i, centres, k)
        for k in range(count):
            totals[k] = 0.0
        for i in range(len(points)):  # a running mean
            totals[labels[i]] += weights[i]
            for axis in range(3):
                centres[labels[i], axis] += (
                    (points[i, axis] - centres[labels[i], axis]) * weights[i] / totals[labels[i]]
                )
    return labels
