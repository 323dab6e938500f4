"""The branches of the search through strips, each a row with its track and its hits, and the arrays that hold them."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, subkernel
from trackfit.core.maths.vectors import load, store
from trackfit.detector.geometry import Geometry
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import load_matrix5, load_state, store_matrix5, store_state
from trackfit.tracking.layers.strips.views import Views

MAX_STRIPS = 64  # hits on one track
MAX_BRANCHES = 2048  # of all the seeds in a batch
HOLE = -1  # in the place of a measurement
NO_POINT = -2  # the hint of a branch that has no point yet

STRIP_BRANCH = np.dtype(
    [
        ("position", "f8", 3),
        ("qop", "f8"),
        ("direction", "f8", 3),
        ("layer", "i8"),
        ("u", "f8", 3),
        ("turn", "f8"),  # rad since the last hit
        ("field", "f8", 3),
        ("share", "f8"),  # of its layer's material that it has still to cross
        ("covariance", "f8", (5, 5)),
        ("gain", "f8"),  # up to the last hit
        ("hole_cost", "f8"),  # since the last hit
        ("net_gain", "f8"),  # of a candidate, over its pass's cost
        ("n_holes", "i8"),  # since the last hit
        ("seed", "i8"),  # its number in the batch
        ("hint", "i8"),  # the track that the search among points alone gave to its points
        ("stays", "i8"),  # whether its layer may give it a further hit
        ("is_under_way", "i8"),  # whether it has reached a layer
        ("count", "i8"),
        ("measurements", "i4", MAX_STRIPS),
    ],
    align=True,
)


class Option(NamedTuple):
    """One way in which a branch can go on, and the gain and the hole cost that it then has."""

    gain: float
    hole_cost: float
    parent: int
    measurement: int


OPTION = np.dtype(list(Option.__annotations__.items()))


class Options(NamedTuple):
    """The best ways in which the branches of one seed can go on. Once they fill the room, they form a heap."""

    rows: Records
    losses: Floats  # minus the gain of each, with its holes
    heap: Ints  # the worst on top


class Demands(NamedTuple):
    """Those of a pass's cuts that follow the number of free hits."""

    cost: float
    min_gain: float
    hole_scale: float


class Search(NamedTuple):
    geometry: Geometry
    neighbours: Records  # as in the plan
    cuts: Record
    demands: Demands
    hits: Views  # the free ones
    options: Options
    chosen: Ints  # a list of branches
    is_claimed: Bools  # for each hit, whether a convincing candidate has it


@subkernel
def empty_options() -> Options:
    return Options(np.empty(MAX_BRANCHES, OPTION), np.empty(MAX_BRANCHES, np.float64), np.empty(MAX_BRANCHES, np.int64))


@formula
def track_of(row: Record) -> PropagatedTrack:
    return PropagatedTrack(load_state(row), load_matrix5(row.covariance), load(row.field), row.layer)


@formula
def store_track(row: Record, track: PropagatedTrack) -> None:
    store_state(row, track.state)
    store(row.field, track.field)
    store_matrix5(row.covariance, track.covariance)
    row.layer = track.layer
