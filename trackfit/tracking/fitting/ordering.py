"""Put the hits of each track in their order along it."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, keep, largest, recall, where
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm
from trackfit.propagation.beam import in_beam_sigmas

NEAR_THE_CENTRE = 0.5
MAX_HITS_ON_A_TRACK = 20_000  # ordering takes the square of their number


class Bead(NamedTuple):
    """A hit that is to be threaded on its track."""

    position: Vec
    link: int


NO_BEAD = Bead(Vec(inf, inf, inf), 0)  # fills up the shorter tracks, and is never the nearest


@routine
def arrange(setup: Record, hits: Records, links: Records, order: Ints, first: int, length: int, beads: Floats) -> None:
    """Rearrange `length` links from order[first] on, for a track in each lane. `beads` is room to work in."""
    longest = largest(length)
    for place in range(longest):
        link = order[first + min(place, length - 1)]
        keep(beads[place], where(place < length, Bead(load(hits[links[link].hit].position), link), NO_BEAD))
    head, tail, n_before = _chain(setup, beads, length)
    is_backward = _runs_backward(setup, head, tail)
    for size in range(longest):
        link, rank = recall(beads[size], (0, 0))
        link, rank = where(size < length, (link, rank), recall(beads[0], (0, 0)))
        order[first + where(is_backward, length - 1 - (rank + n_before), rank + n_before)] = link


@formula
def _chain(setup: Record, beads: Floats, length: int) -> tuple[Vec, Vec, int]:
    """Grow a chain by the hit nearest to either of its ends. Unlike a sort, this follows a track round a bend.

    Each bead is replaced by a link and its rank, which counts from the earliest hit. Returns the chain's two ends, and
    the number of hits before the earliest.
    """
    longest = largest(length)
    earliest = _take_earliest(setup, beads, longest)
    head, tail, n_before = earliest.position, earliest.position, broadcast(0, length)
    keep(beads[0], (earliest.link, 0))
    for size in range(1, longest):
        bead = _take_nearest(head, tail, beads, size, longest)
        at_head = _squared_distance(bead.position, head) < _squared_distance(bead.position, tail)
        longer = where(at_head, (bead.position, tail, n_before + 1), (head, bead.position, n_before))
        head, tail, n_before = where(size < length, longer, (head, tail, n_before))
        keep(beads[size], (bead.link, where(at_head, -n_before, size - n_before)))
    return head, tail, n_before


@formula
def _take_earliest(setup: Record, beads: Floats, stop: int) -> Bead:
    """The other beads are left from place 1 on."""
    best = recall(beads[0], NO_BEAD)
    least = _lateness(setup, best.position)
    for place in range(1, stop):
        bead = recall(beads[place], NO_BEAD)
        lateness = where(bead.position.x < inf, _lateness(setup, bead.position), inf)
        best, least, other = where(lateness < least, (bead, lateness, best), (best, least, bead))
        keep(beads[place], other)
    return best


@formula
def _take_nearest(head: Vec, tail: Vec, beads: Floats, first: int, stop: int) -> Bead:
    """Among the beads from `first` on. The others are left behind that place."""
    best, least = recall(beads[first], NO_BEAD), broadcast(inf, head.x)
    for place in range(first, stop):
        bead = recall(beads[place], NO_BEAD)
        distance = min(_squared_distance(bead.position, head), _squared_distance(bead.position, tail))
        best, least, other = where(distance < least, (bead, distance, best), (best, least, bead))
        keep(beads[place], other)
    return best


@formula
def _squared_distance(a: Vec, b: Vec) -> float:
    return dot(minus(a, b), minus(a, b))


@formula
def _runs_backward(setup: Record, first: Vec, last: Vec) -> bool:
    is_backward = _lateness(setup, last) < _lateness(setup, first)
    if setup.surrounds and not setup.has_beam:  # a cosmic ray has both ends far out, and a collision's track only one
        one, other = norm(minus(first, load(setup.beam_center))), norm(minus(last, load(setup.beam_center)))
        return where(min(one, other) < NEAR_THE_CENTRE * max(one, other), other < one, is_backward)
    return is_backward


@formula
def _lateness(setup: Record, position: Vec) -> float:
    """A track starts at its end nearer to the beam. With no beam, it runs the detector's forward way."""
    offset = in_beam_sigmas(setup, minus(position, load(setup.beam_center)))
    return dot(offset, offset) if setup.has_beam else dot(position, load(setup.forward))
