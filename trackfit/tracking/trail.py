"""The hits that the track being grown has gathered so far."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula
from trackfit.core.vec import store
from trackfit.detector.geometry import Geometry
from trackfit.tracking.grid import Grid
from trackfit.tracking.state import State

SEED_HITS = 3
MOST_HITS = 256  # on one track
WINDOW_SIGMAS = 5.0

# A hit on the track, and the track there.
STOP = np.dtype(
    [
        ("hit", "i8"),
        ("gain", "f8"),
        ("direction", "f8", 3),
        ("u", "f8", 3),
        ("qop", "f8"),
        ("var_slope", "f8"),
        ("var_qop", "f8"),
    ]
)


class Event(NamedTuple):
    """What following reads, and its room to work in."""

    geometry: Geometry
    hits: Records
    grid: Grid
    found: Ints
    trail: Records  # STOP rows


@formula
def note(stop: Record, hit: int, gain: float, state: State, var_slope: float) -> None:
    stop.hit, stop.gain, stop.qop, stop.var_slope = hit, gain, state.qop, var_slope
    store(stop.direction, state.direction)
    store(stop.u, state.u)


@formula
def on_trail(trail: Records, count: int, hit: int) -> bool:
    for place in range(count):
        if trail[place].hit == hit:
            return True
    return False


@formula
def is_seed_layer(event: Event, index: int) -> bool:
    for place in range(SEED_HITS):
        if event.hits[event.trail[place].hit].layer == index:
            return True
    return False
