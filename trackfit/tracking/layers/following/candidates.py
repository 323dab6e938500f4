"""Track candidates: the hits that each track has gathered while it is followed."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, lane_numbers, lanes_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.layers.index.layer_bins import Grid

SEED_HITS = 3
MAX_HITS = 256  # on one track

CANDIDATE = np.dtype(
    [
        ("count", "i4"),  # of its hits
        ("n_filtered", "i4"),  # how many of them the filter has taken, counted up to three
        ("qop", "f4"),  # after those three, before much energy is lost
        ("var_qop", "f4"),
        ("gain", "f4"),  # of the seed and the filtered hits, less the costs of the holes; -inf if it was given up
        ("overlap_gain", "f4"),  # of the second hits on a layer
        ("points", "i4", MAX_HITS),
        ("gains", "f4", MAX_HITS),
    ]
)


class Workspace(NamedTuple):
    """One event's hits, and the arrays in which a batch of tracks is followed."""

    geometry: Geometry
    hits: Records
    grid: Grid
    candidates: Records
    queue: Floats  # of Branch items


@formula
def clear(candidate: Record) -> None:
    candidate.count = candidate.n_filtered = 0
    candidate.gain = candidate.overlap_gain = candidate.qop = 0.0
    candidate.var_qop = np.inf


@formula
def append(candidate: Record, point: int, gain: float) -> None:
    candidate.points[candidate.count], candidate.gains[candidate.count] = point, gain
    candidate.count += 1


@formula
def append_filtered(candidate: Record, point: int, gain: float, qop: float, var_qop: float) -> None:
    append(candidate, point, gain)
    if candidate.n_filtered < SEED_HITS:
        candidate.n_filtered, candidate.qop, candidate.var_qop = candidate.n_filtered + 1, qop, var_qop


@formula
def can_take(candidate: Record, point: int) -> bool:
    """A track has each hit only once, even if it loops."""
    lanes = lane_numbers(SINGLE_LANES)
    for first in range(0, candidate.count, SINGLE_LANES):
        if any_of((lanes_at(candidate.points, first) == point) & (lanes < candidate.count - first)):
            return False
    return candidate.count < MAX_HITS
