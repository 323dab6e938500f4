"""The straight boundary between two clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError

# On intruding into the margin, raised step by step until it is all but forbidden.
PENALTIES = np.geomspace(1.0, 1e12, 7)
MAX_STEPS = 100


@dataclass(frozen=True, eq=False)
class Boundary:
    """The line, or in more dimensions the plane, normal · x + offset = 0. The unit normal points to the second cluster.

    If the clusters are `separable`, no point is nearer than `margin`. If they overlap the margin is soft: the sum of
    the squared intrusions into it, in units of it, is least.
    """

    normal: Floats
    offset: float
    margin: float
    separable: bool

    @property
    def coefficients(self) -> Floats:
        """A, B and C of A x + B y + C = 0."""
        return np.append(self.normal, self.offset)

    def distance(self, points: ArrayLike) -> Floats:
        """Negative on the first cluster's side."""
        return np.asarray(points, float) @ self.normal + self.offset


def widest_margin(first: Floats, second: Floats) -> Boundary:
    """A linear support-vector machine with squared hinges, solved by Newton's method."""
    points = np.vstack([first, second])
    mean, scale = points.mean(axis=0), float(np.sqrt(points.var(axis=0).sum())) or 1.0
    sides = np.repeat([-1.0, 1.0], [len(first), len(second)])
    rows = sides[:, None] * np.column_stack([(points - mean) / scale, np.ones(len(points))])
    plane = np.zeros(rows.shape[1])
    for penalty in PENALTIES:
        plane = _minimise(rows, penalty, plane)
    steepness = float(np.linalg.norm(plane[:-1]))
    if steepness < 1e-9:
        raise TrackfitError("The two clusters have the same mean, so no straight boundary lies between them.")
    normal = plane[:-1] / steepness
    offset = plane[-1] * scale / steepness - normal @ mean
    return Boundary(normal, float(offset), scale / steepness, bool((rows @ plane > 0.0).all()))


def _minimise(rows: Floats, penalty: float, plane: Floats) -> Floats:
    shrink = np.eye(len(plane))[:-1] / np.sqrt(penalty)  # only the steepness costs, and not the offset

    def cost(plane: Floats) -> float:
        return float(np.sum((shrink @ plane) ** 2) + np.sum(np.maximum(1.0 - rows @ plane, 0.0) ** 2))

    for _ in range(MAX_STEPS):
        intruders = rows[rows @ plane < 1.0]
        misses = np.concatenate([1.0 - intruders @ plane, -shrink @ plane])
        step, lowest = np.linalg.lstsq(np.vstack([intruders, shrink]), misses)[0], cost(plane)
        shorter = (plane + step * 0.5**halvings for halvings in range(40))
        better = next((trial for trial in shorter if cost(trial) < lowest), None)
        if better is None:
            break
        plane = better
    return plane
