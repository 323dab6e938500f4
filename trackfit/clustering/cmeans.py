"""Fuzzy c-means: centres that minimise the sum of weight x membership^m x squared distance (Bezdek)."""

import numpy as np

from trackfit.clustering.distances import BLOCK, block_distances, load_run
from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import kernel, routine
from trackfit.core.maths.powers import fast_power

TOUCHING = 1e-280  # added to squared distances, so that a point on a centre belongs wholly to it


@kernel
def fuzzy_centres(
    points: Floats, weights: Floats, centres: Floats, m: float, max_iterations: int, tolerance: float
) -> tuple[float, int]:
    """Move the centres in place until their squared steps sum to at most `tolerance`.

    Returns that sum for the last iteration, and the number of iterations.
    """
    count, width = points.shape
    block, fit_weights = np.empty((width, BLOCK), np.float64), np.empty((len(centres), BLOCK), np.float64)
    chosen, scratch = np.empty(BLOCK, np.int64), np.empty((2, BLOCK), np.float64)
    iteration, moved = 0, np.inf
    while iteration < max_iterations and moved > tolerance:
        sums, totals = np.zeros((len(centres), width), np.float64), np.zeros(len(centres), np.float64)
        for start in range(0, count, BLOCK):
            size = load_run(points, start, chosen, block)
            _find_fit_weights(block, size, weights[start:], centres, m, fit_weights, scratch)
            for k in range(len(centres)):
                for axis in range(width):
                    total, moment, place = 0.0, 0.0, centres[k, axis]
                    for i in range(size):
                        total += fit_weights[k, i]
                        moment += fit_weights[k, i] * (block[axis, i] - place)
                    sums[k, axis] += moment
                totals[k] += total
        iteration, moved = iteration + 1, 0.0
        for k in range(len(centres)):
            for axis in range(width):
                step = sums[k, axis] / totals[k] if totals[k] > 0.0 else 0.0
                centres[k, axis] += step
                moved += step * step
    return moved, iteration


@kernel
def fuzzy_objective(points: Floats, weights: Floats, centres: Floats, m: float) -> float:
    block, fit_weights = np.empty((points.shape[1], BLOCK), np.float64), np.empty((len(centres), BLOCK), np.float64)
    chosen, scratch, total = np.empty(BLOCK, np.int64), np.empty((2, BLOCK), np.float64), 0.0
    for start in range(0, len(points), BLOCK):
        size = load_run(points, start, chosen, block)
        _find_fit_weights(block, size, weights[start:], centres, m, fit_weights, scratch)
        for k in range(len(centres)):
            block_distances(block, size, centres[k], scratch[0])
            for i in range(size):
                total += fit_weights[k, i] * scratch[0, i]
    return total


@routine
def _find_fit_weights(
    block: Floats, size: int, weights: Floats, centres: Floats, m: float, fit_weights: Floats, scratch: Floats
) -> None:
    """Fill in weight x membership^m for each centre and each point of the block."""
    total, nearest = scratch[0], scratch[1]
    for i in range(size):
        total[i], nearest[i] = 0.0, np.inf
    for k in range(len(centres)):
        row = fit_weights[k]
        block_distances(block, size, centres[k], row)
        if m == 2.0:
            for i in range(size):
                row[i] = 1.0 / (row[i] + TOUCHING)
                total[i] += row[i]
        else:
            for i in range(size):
                nearest[i] = min(nearest[i], row[i] + TOUCHING)
    if m != 2.0:
        _raise_to_powers(size, weights, m, fit_weights, total, nearest)
        return
    for i in range(size):
        total[i] = 1.0 / total[i]
    for k in range(len(centres)):
        for i in range(size):
            fit_weights[k, i] = weights[i] * (fit_weights[k, i] * total[i]) ** 2


@routine
def _raise_to_powers(size: int, weights: Floats, m: float, fit_weights: Floats, total: Floats, nearest: Floats) -> None:
    """Turn squared distances into fit weights for any m. Ratios to the nearest distance cannot overflow."""
    for k in range(len(fit_weights)):
        for i in range(size):
            ratio = nearest[i] / (fit_weights[k, i] + TOUCHING)
            share = fast_power(ratio, 1.0 / (m - 1.0))
            total[i] += share
            fit_weights[k, i] = share * ratio  # which is share^m
    for i in range(size):
        total[i] = weights[i] * fast_power(total[i], -m)
    for k in range(len(fit_weights)):
        for i in range(size):
            fit_weights[k, i] *= total[i]
