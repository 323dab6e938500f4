"""What the Kalman filter carries with a track from layer to layer."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import subkernel
from trackfit.core.jit.lanes import SINGLE_LANES, room_for
from trackfit.core.maths.vectors import ZERO, Vec
from trackfit.propagation.state import Matrix5, State, diagonal


class Estimate(NamedTuple):
    state: State
    covariance: Matrix5
    var_scatter: float  # the largest scattering variance since the last hit
    scattering: float  # scales the scattering variance of the layers to come


class Place(NamedTuple):
    layer: int
    field: Vec
    max_path: float  # that the track may still go


class Gap(NamedTuple):
    """The stretch since a track's last hit."""

    cost: float  # of its holes, which counts in full only once a later hit shows that the track went on
    n_holes: int
    turn: float  # rad


class Track(NamedTuple):
    slot: int  # of its candidate in the workspace
    place: Place
    estimate: Estimate
    gap: Gap
    gain: float  # up to the last hit
    min_gain: float  # below which the track is given up


NO_GAP = Gap(0.0, 0, 0.0)
_NO_ESTIMATE = Estimate(State(ZERO, ZERO, ZERO, 0.0), diagonal(0.0, 0.0, 0.0, 0.0, 0.0), 0.0, 0.0)
BLANK_TRACK = Track(0, Place(0, ZERO, 0.0), _NO_ESTIMATE, NO_GAP, 0.0, 0.0)  # tells the queue the shape of its items
_QUEUE_ROWS = room_for(BLANK_TRACK)


@subkernel
def empty_queue(n_tracks: int) -> Floats:
    return np.empty((_QUEUE_ROWS, n_tracks + 3 * SINGLE_LANES), np.float32)
