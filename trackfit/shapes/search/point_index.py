"""The points as kernels search them, and the precision that they have."""

from typing import NamedTuple

import numpy as np

from trackfit.clustering.patches import Patches, enclose_leaves
from trackfit.core.arrays import Floats, Ints
from trackfit.shapes.models.shape_geometry import columns_of

GROUP = 32
PRECISION = 1e-8  # of the box: exact data are given this scatter


class PointIndex(NamedTuple):
    """Block b holds the points order[starts[b]:stops[b]], within radii[b] of centres[:, b].

    Each run of GROUP blocks has a ball of its own, so that a small prototype need not look at every block.
    """

    columns: Floats
    weights: Floats
    scales: Floats  # one over the relative density of the noise at each point
    order: Ints
    starts: Ints
    stops: Ints
    centres: Floats
    radii: Floats
    group_centres: Floats
    group_radii: Floats


def index_of(points: Floats, weights: Floats, scales: Floats, patches: Patches) -> PointIndex:
    leaves = patches.leaves[patches.starts[patches.leaves].argsort()]  # in this order, neighbours are near in space
    centres, radii = enclose_leaves(points, patches._replace(leaves=leaves))
    middles = centres[np.minimum(np.arange(0, len(leaves), GROUP) + GROUP // 2, len(leaves) - 1)]
    groups, reaches = np.arange(len(leaves)) // GROUP, np.zeros(len(middles))
    np.maximum.at(reaches, groups, radii + np.linalg.norm(centres - middles[groups], axis=1))
    blocks = patches.starts[leaves], patches.stops[leaves], columns_of(centres), radii
    return PointIndex(columns_of(points), weights, scales, patches.order, *blocks, columns_of(middles), reaches)


def min_sigma_of(points: Floats) -> float:
    """The scatter that rounding alone causes. On pixels, rows that line up exactly are then no surprise."""
    ordered = np.sort(points, axis=0)
    steps = np.diff(ordered, axis=0)
    rounding = max(PRECISION * (ordered[-1] - ordered[0]).max(), np.spacing(np.abs(ordered[[0, -1]]).max()), 1e-100)
    repeats = (steps == 0.0).sum(axis=0)
    if repeats.min() == 0 or not steps.any():
        return float(rounding)
    steps = steps[steps > rounding]
    pixel = steps.min(initial=np.inf)
    on_lattice = len(steps) > 0 and np.abs(steps / pixel - np.rint(steps / pixel)).max() < 1e-3
    return float(pixel / np.sqrt(12.0) if on_lattice else rounding)
