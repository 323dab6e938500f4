"""A branch is what the Kalman filter carries from layer to layer for one candidate."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, subkernel
from trackfit.core.jit.lanes import SINGLE_LANES, room_for
from trackfit.core.maths.vectors import ZERO
from trackfit.propagation.propagator import NO_COVARIANCE, PropagatedTrack
from trackfit.propagation.state import Matrix5, State


class Scattering(NamedTuple):
    variance: float  # the largest that a layer has added since the last hit
    scale: float  # for the variance of the layers to come


class Score(NamedTuple):
    gain: float  # up to the last hit
    hole_cost: float  # since the last hit; it counts in full only once a later hit shows that the track went on
    n_holes: int  # since the last hit
    turn: float  # rad since the last hit; like the next, negative on the way inward
    turn_at_hit: float  # rad from the seed's inner hit to the last hit


class Limits(NamedTuple):
    max_path: float  # that the track may still go
    min_gain: float  # below which it is given up


class Branch(NamedTuple):
    slot: int  # of its candidate in the workspace
    track: PropagatedTrack
    scattering: Scattering
    score: Score
    limits: Limits


_NO_TRACK = PropagatedTrack(State(ZERO, ZERO, ZERO, 0.0), NO_COVARIANCE, ZERO, 0)
BLANK = Branch(0, _NO_TRACK, Scattering(0.0, 0.0), Score(0.0, 0.0, 0, 0.0, 0.0), Limits(0.0, 0.0))  # an item's shape
_QUEUE_ROWS = room_for(BLANK)


@subkernel
def empty_queue(n_branches: int) -> Floats:
    return np.empty((_QUEUE_ROWS, n_branches + 3 * SINGLE_LANES), np.float32)


@formula
def with_estimate(branch: Branch, state: State, covariance: Matrix5, scattering: Scattering) -> Branch:
    track = PropagatedTrack(state, covariance, branch.track.field, branch.track.layer)
    return Branch(branch.slot, track, scattering, branch.score, branch.limits)
