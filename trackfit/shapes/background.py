"""The density of the noise: uniform in a box, unless the noise points show that it is not."""

from math import gamma, log, pi
from typing import NamedTuple

import numpy as np

from trackfit.clustering.distances import nearest_centres
from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import kernel
from trackfit.shapes.shape_settings import SETTINGS

MAX_ANCHORS, MAX_SAMPLE = 300, 3000  # places at which the density is estimated, and points from which it is
MAX_LEVELS = 16  # of halvings of the box
FLATTEST = 0.01  # the smallest variance of a neighbourhood, as a share of its largest


class Box(NamedTuple):
    """The bounding box of all points but stray ones, and the volume that the noise is taken to fill."""

    low: Floats
    high: Floats
    log_volume: float


def box_of(points: Floats, cubic: bool) -> Box:
    ordered = np.sort(points, axis=0)
    trimmed = min(int(SETTINGS.stray_share * len(points)) + 1, (len(points) - 1) // 2)
    inner_low, inner_high = ordered[trimmed], ordered[-1 - trimmed]
    distance = SETTINGS.stray_distance + (SETTINGS.stray_points / len(points)) ** 2
    reach = distance * (inner_high - inner_low).max() or np.inf
    near = (points >= inner_low - reach) & (points <= inner_high + reach)
    kept = ordered if near.all() or not near.all(axis=1).any() else np.sort(points[near.all(axis=1)], axis=0)
    sides = kept[-1] - kept[0]
    longest = sides.max() or 1.0
    sides = np.maximum(sides, longest if cubic else SETTINGS.min_box_side * longest)
    return Box(kept[0].copy(), kept[-1].copy(), float(np.log(sides * (1.0 + SETTINGS.box_margin / len(points))).sum()))


@kernel
def unevenness(points: Floats, weights: Floats, box: Box) -> float:
    """The log-likelihood by which the best histogram of these points beats a uniform density, less its cost.

    The histogram's cells come from halving the box again and again, and each halving that is used costs a parameter.
    """
    levels = min(int(log(len(points) + 1.0) / log(2.0)) + 1, MAX_LEVELS)
    counts, gains = np.zeros(2 << levels, np.float64), np.zeros(2 << levels, np.float64)  # cell c holds 2c and 2c + 1
    sides, axes = np.empty(points.shape[1], np.float64), np.zeros(levels, np.int64)
    per_side = np.empty(levels, np.float64)
    for axis in range(len(sides)):
        sides[axis] = box.high[axis] - box.low[axis] + 1e-300
    for level in range(levels):
        for axis in range(len(sides)):
            axes[level] = axis if sides[axis] > sides[axes[level]] else axes[level]
        sides[axes[level]] *= 0.5
        per_side[level] = (1.0 - 1e-9) / sides[axes[level]]
    for i in range(len(points)):
        cell, inside = 1, True
        for level in range(levels):
            axis = axes[level]
            inside &= box.low[axis] <= points[i, axis] <= box.high[axis]
            cell = 2 * cell + (int((points[i, axis] - box.low[axis]) * per_side[level]) & 1)
        counts[cell] += weights[i] if inside else 0.0
    for cell in range((1 << levels) - 1, 0, -1):
        first, second = counts[2 * cell] + 1e-12, counts[2 * cell + 1] + 1e-12
        counts[cell] = total = first + second
        if total > 2.0:
            gain = first * log(2.0 * first / total) + second * log(2.0 * second / total)
            cost = 0.5 * log(total) + SETTINGS.halving_cost
            gains[cell] = max(gain - cost + gains[2 * cell] + gains[2 * cell + 1], 0.0)
    return gains[1]


def blob_gain(points: Floats, weights: Floats, box: Box) -> float:
    """As `unevenness`, for one Gaussian blob, which needs far fewer points to prove itself than a histogram."""
    total, dimensions = weights.sum(), points.shape[1]
    offsets = points - weights @ points / total
    variances = np.linalg.eigvalsh(offsets.T * weights @ offsets / total)
    widths = np.maximum(variances, variances[-1] / SETTINGS.max_blob_aspect**2) + 1e-300
    gain = total * (box.log_volume - 0.5 * np.sum(np.log(2 * pi * widths) + variances / widths))
    return float(gain - 0.25 * dimensions * (dimensions + 3) * log(total) - SETTINGS.blob_cost)


class LocalDensity:
    """The density of some points, in units of what it would be if they filled the box evenly.

    At each of some anchors it is the weight of the nearest points over the volume of the uniform ellipsoid that has
    their covariance. Unlike a ball around the anchor, that ellipsoid does not reach past an edge of the noise. There
    the density would come out too low, and the edge would pass for a curve.
    """

    def __init__(self, points: Floats, weights: Floats, box: Box) -> None:
        """The points must be in random order."""
        points, weights, dimensions = points[:MAX_SAMPLE], weights[:MAX_SAMPLE], points.shape[1]
        self.anchors = points[:MAX_ANCHORS].copy()
        size = min(max(int(SETTINGS.neighbours_per_root * np.sqrt(len(points))), SETTINGS.min_neighbours), len(points))
        squares = sum((self.anchors[:, None, axis] - points[:, axis]) ** 2 for axis in range(dimensions))
        neighbours = np.argpartition(squares, size - 1, axis=1)[:, :size]
        self.means = points[neighbours].mean(axis=1)
        offsets = points[neighbours] - self.means[:, None]
        variances, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets / size)
        radii = np.sqrt((dimensions + 2) * np.maximum(variances, FLATTEST * variances[:, -1:]))
        self.to_ball = axes / radii[:, None]  # maps each ellipsoid onto the unit ball
        log_volumes = np.log(radii).sum(axis=1) + log(pi ** (dimensions / 2) / gamma(dimensions / 2 + 1))
        self.densities = weights[neighbours].sum(axis=1) / weights.sum() * np.exp(box.log_volume - log_volumes)

    def at(self, points: Floats) -> Floats:
        """Far outside its ellipsoid, an anchor's density falls as if the ellipsoid had grown to reach the point."""
        anchors = nearest_centres(points, self.anchors)[0]
        radii = np.linalg.norm(np.einsum("ni,nij->nj", points - self.means[anchors], self.to_ball[anchors]), axis=1)
        densities = self.densities[anchors] / np.maximum(radii / SETTINGS.ellipsoid_reach, 1.0) ** points.shape[1]
        return np.maximum(densities, SETTINGS.min_local_density)
