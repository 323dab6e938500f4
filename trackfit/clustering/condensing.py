"""Condense a thick cloud, such as the bright pixels of a picture, to k-means centres along its middle."""

import numpy as np

from trackfit.clustering.distances import nearest_centres, squared_distance
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.vectors import load

MIN_POINTS, N_PROBES = 100, 48
ON_GRID = 0.7  # the share of the points whose nearest neighbour must be one pitch away
FIRST_RADIUS, MAX_RADIUS = 2.3, 64.0  # in pitches
MIN_NEIGHBOURS = 7  # within the first radius; a curve that is one pixel wide has four at most
SPANNING = 4.0  # a radius of this many times the rms thickness spans a stripe from any point of it
ITERATIONS = 3  # of k-means


def thickness_of(points: Floats) -> float:
    """The rms distance of pixels or voxels from the middle of their stripes, in each direction across them.

    It is 0 for points that are on no grid, or that form thin curves or fill whole areas. Grid points need this care
    because they are not independent: one speck lights several pixels, and a few specks would pass for a line.
    """
    if len(points) < MIN_POINTS:
        return 0.0
    probes = points[np.arange(N_PROBES) * (len(points) - 1) // (N_PROBES - 1)]
    gaps = np.sort(np.sqrt(nearest_centres(probes, points)[2]))
    pitch = gaps[N_PROBES // 2]
    if np.count_nonzero(np.abs(gaps - pitch) < 0.05 * pitch) < ON_GRID * N_PROBES:
        return 0.0
    around = [points[np.abs(points[:, 0] - probe[0]) < MAX_RADIUS * pitch] - probe for probe in probes]
    distances, radius = [np.linalg.norm(offsets, axis=1) for offsets in around], FIRST_RADIUS * pitch
    if np.median([np.count_nonzero(own < radius) - 1 for own in distances]) < MIN_NEIGHBOURS:
        return 0.0
    while radius < MAX_RADIUS * pitch:
        near = [offsets[own < radius] for offsets, own in zip(around, distances, strict=True)]
        variances = np.linalg.eigvalsh([np.cov(offsets.T, bias=True) for offsets in near])
        thickness = float(np.sqrt(max(np.median(variances[:, :-1].mean(axis=1)), 0.0)))
        if SPANNING * thickness < 1.1 * radius:
            return thickness if np.median(list(map(len, near))) < 0.1 * len(points) else 0.0
        radius = SPANNING * thickness
    return 0.0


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
