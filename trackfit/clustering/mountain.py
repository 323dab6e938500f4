"""Mountain clustering in its subtractive form (Yager and Filev; Chiu): centres are the points of highest potential."""

from math import exp, sqrt

import numpy as np

from trackfit.clustering.distances import squared_distance
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel

SQUASH = 1.5  # a peak lowers the potential over this many radii, which keeps the next one away
ACCEPT_RATIO, REJECT_RATIO = 0.5, 0.15  # potentials, as shares of the first peak's, that always and never make a centre
MAX_POINTS = 3000  # every pair is compared, so more points than these are represented by a sample


def mountain_peaks(points: Floats, weights: Floats, radius: float, count: int = 0) -> Ints:
    """The indices of the peaks, highest first: `count` of them, or with 0 as many as stand out."""
    size = max(MAX_POINTS, count)
    if len(points) <= size:
        return _peaks(points, weights, radius, count)
    # Equal steps through the summed weights keep every region's share.
    order = np.argsort(points[:, 0], kind="stable")
    summed = np.cumsum(weights[order])
    drawn, times = np.unique(np.searchsorted(summed, (np.arange(size) + 0.5) * summed[-1] / size), return_counts=True)
    return order[drawn][_peaks(points[order[drawn]], times.astype(float), radius, count)]


@formula
def _hill(square: float, radius: float) -> float:
    exponent = 4.0 * square / radius**2
    return exp(-exponent) if exponent < 20.0 else 0.0


@kernel
def _peaks(points: Floats, weights: Floats, radius: float, count: int) -> Ints:
    potentials, peaks = np.zeros(len(points), np.float64), np.zeros(len(points), np.int64)
    for i in range(len(points)):
        potentials[i] += weights[i]
        for j in range(i):
            height = _hill(squared_distance(points, i, points, j), radius)
            potentials[i] += weights[j] * height
            potentials[j] += weights[i] * height
    found, highest = 0, 0.0
    while found < count or count == 0:
        top = 0
        for i in range(len(points)):
            top = i if potentials[i] > potentials[top] else top
        height, potentials[top] = potentials[top], -np.inf
        highest = max(highest, height)
        if height == -np.inf or (count == 0 and height < REJECT_RATIO * highest):
            break
        gap = np.inf
        for peak in peaks[:found]:
            gap = min(gap, sqrt(squared_distance(points, top, points, peak)))
        if gap == 0.0 or (count == 0 and height < ACCEPT_RATIO * highest and gap / radius + height / highest < 1.0):
            continue  # a modest peak counts only if it stands apart
        peaks[found] = top
        found += 1
        for i in range(len(points)):
            potentials[i] -= max(height, 0.0) * _hill(squared_distance(points, i, points, top), SQUASH * radius)
    return peaks[:found]


def default_radius(points: Floats, weights: Floats, count: int = 0) -> float:
    """Somewhat under the rms distance of the points from their mean, and less if many peaks must share the space."""
    offsets = points - np.average(points, axis=0, weights=weights)
    rms = float(np.sqrt(np.average(np.sum(offsets**2, axis=1), weights=weights)))
    return rms * min(1.0, 1.5 / max(count, 1) ** (1.0 / min(points.shape[1], 3))) * 0.8 or 1.0
