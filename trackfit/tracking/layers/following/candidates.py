"""The hits that each track being grown has gathered so far."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, lane_numbers, lanes_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.layers.index.layer_bins import Grid

SEED_HITS = 3
MAX_HITS = 256  # on one track
WINDOW_SIGMAS = 5.0
MAX_CANDIDATES = 64  # a window with more hits than this says nothing

TRAIL = np.dtype(
    [
        ("count", "i4"),
        ("followed", "i4"),  # how many hits the filter has taken, counted up to three
        ("total", "f4"),  # their gains, less the costs of the holes
        ("overlaps", "f4"),  # the gains of second hits on a layer
        ("qop", "f4"),  # after those, before much energy is lost
        ("var_qop", "f4"),
        ("spots", "i4", MAX_HITS),
        ("gains", "f4", MAX_HITS),
    ]
)


class Event(NamedTuple):
    """What following reads, and its room to work in."""

    geometry: Geometry
    hits: Records
    grid: Grid
    trails: Records
    walkers: Floats  # a queue


@formula
def clear(trail: Record) -> None:
    trail.count = trail.followed = 0
    trail.total = trail.overlaps = trail.qop = 0.0
    trail.var_qop = np.inf


@formula
def append(trail: Record, spot: int, gain: float) -> None:
    trail.spots[trail.count], trail.gains[trail.count] = spot, gain
    trail.count += 1


@formula
def append_filtered(trail: Record, spot: int, gain: float, qop: float, var_qop: float) -> None:
    append(trail, spot, gain)
    if trail.followed < SEED_HITS:
        trail.followed, trail.qop, trail.var_qop = trail.followed + 1, qop, var_qop


@formula
def can_take(trail: Record, spot: int) -> bool:
    """A track has each hit once, even if it loops."""
    for first in range(0, trail.count, SINGLE_LANES):
        if any_of((lanes_at(trail.spots, first) == spot) & (lane_numbers(SINGLE_LANES) < trail.count - first)):
            return False
    return trail.count < MAX_HITS
