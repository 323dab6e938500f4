"""The tracks that the final fit takes at once, one in each lane, and their hits."""

from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, next_places, where
from trackfit.core.maths.covariance3 import Covariance3
from trackfit.core.maths.vectors import Vec, load
from trackfit.tracking.measurements import covariance_of


class Bundle(NamedTuple):
    """An entry pairs a hit's number with its membership. A track has `length` entries from `first` on, in its order."""

    hits: Records
    lines: Records | None
    hit_numbers: Ints
    memberships: Floats
    first: int
    length: int


class Hit(NamedTuple):
    position: Vec
    errors: Covariance3
    height: float  # above its layer's surface
    layer: int
    membership: float
    number: int


@formula
def next_tracks(tracks: Ints, done: int, count: int) -> int:
    """The next tracks of a list, one for each lane. The last track is repeated to fill spare lanes."""
    return tracks[next_places(done, count)]


@formula
def entry_at(bundle: Bundle, place: int) -> int:
    """The entry of a track's hit at this place. Places beyond its end repeat its last hit."""
    return bundle.first + min(place, bundle.length - 1)


@formula
def membership_at(bundle: Bundle, place: int) -> float:
    return where(place < bundle.length, bundle.memberships[entry_at(bundle, place)], 0.0)


@formula
def position_at(bundle: Bundle, place: int) -> Vec:
    return load(bundle.hits[bundle.hit_numbers[entry_at(bundle, place)]].position)


@routine
def hit_at(bundle: Bundle, entry: int) -> Hit:
    number = bundle.hit_numbers[entry]
    hit = bundle.hits[number]
    return Hit(load(hit.position), covariance_of(hit), hit.height, hit.layer, bundle.memberships[entry], number)


@formula
def n_coordinates(lines: Records | None, number: int) -> float:
    """How many coordinates a hit measures."""
    if lines is None:
        return broadcast(2.0, number)
    return where(lines[number].half_length > 0.0, 1.0, 2.0)
