"""The tracks that the final fit takes at once, one in each lane, and their hits."""

from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, lane_numbers, where
from trackfit.core.maths.covariance3 import Covariance3
from trackfit.core.maths.vectors import Vec, load
from trackfit.tracking.measurements import covariance_of


class Bundle(NamedTuple):
    """A track's entries, from `first` on, name its hits and their memberships from its start to its end."""

    hits: Records
    members: Ints
    weights: Floats
    first: int
    length: int


class Hit(NamedTuple):
    position: Vec
    errors: Covariance3
    height: float
    layer: int
    weight: float


@formula
def next_tracks(tracks: Ints, done: int, count: int) -> int:
    """As many from a list as there are lanes. The last one repeats to fill them."""
    return tracks[min(lane_numbers(DOUBLE_LANES) + done, count - 1)]


@formula
def entry_at(bundle: Bundle, place: int) -> int:
    """Places beyond a track's end repeat its last hit."""
    return bundle.first + min(place, bundle.length - 1)


@formula
def weight_at(bundle: Bundle, place: int) -> float:
    return where(place < bundle.length, bundle.weights[entry_at(bundle, place)], 0.0)


@formula
def position_at(bundle: Bundle, place: int) -> Vec:
    return load(bundle.hits[bundle.members[entry_at(bundle, place)]].position)


@routine
def hit_at(bundle: Bundle, entry: int) -> Hit:
    hit = bundle.hits[bundle.members[entry]]
    return Hit(load(hit.position), covariance_of(hit), hit.height, hit.layer, bundle.weights[entry])
