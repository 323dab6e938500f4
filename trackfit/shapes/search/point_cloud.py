"""The points as kernels search them, and the box in which noise is uniform."""

from typing import NamedTuple

import numpy as np

from trackfit.clustering.patches import Patches, enclose_leaves
from trackfit.core.arrays import Floats, Ints
from trackfit.shapes.models.measuring import columns_of

BUNCH = 32
THINNEST_BOX = 0.25  # of its longest side: the points of one straight line say nothing about where noise could be
BOX_MARGIN = 10.0  # over the number of points: few points understate the room that they had
PRECISION = 1e-8  # of the box: exact data are given this scatter


class Cloud(NamedTuple):
    """Block b holds the points order[starts[b]:stops[b]], within radii[b] of centres[:, b].

    Each run of BUNCH blocks has a ball of its own, so that a small prototype need not look at every block.
    """

    columns: Floats
    weights: Floats
    order: Ints
    starts: Ints
    stops: Ints
    centres: Floats
    radii: Floats
    bunch_centres: Floats
    bunch_radii: Floats


def cloud_of(points: Floats, weights: Floats, patches: Patches) -> Cloud:
    leaves = patches.leaves[patches.starts[patches.leaves].argsort()]  # in this order, neighbours are near in space
    centres, radii = enclose_leaves(points, patches._replace(leaves=leaves))
    middles = centres[np.minimum(np.arange(0, len(leaves), BUNCH) + BUNCH // 2, len(leaves) - 1)]
    bunches, reaches = np.arange(len(leaves)) // BUNCH, np.zeros(len(middles))
    np.maximum.at(reaches, bunches, radii + np.linalg.norm(centres - middles[bunches], axis=1))
    blocks = patches.starts[leaves], patches.stops[leaves], columns_of(centres), radii
    return Cloud(columns_of(points), weights, patches.order, *blocks, columns_of(middles), reaches)


def log_volume_of(points: Floats, cubic: bool) -> float:
    sides = np.ptp(points, axis=0)
    longest = sides.max() or 1.0
    return float(
        np.log(np.maximum(sides, longest if cubic else THINNEST_BOX * longest) * (1.0 + BOX_MARGIN / len(points))).sum()
    )


def least_sigma_of(points: Floats) -> float:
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
