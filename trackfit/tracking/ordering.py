"""Put the hits of each track in their order along it."""

from math import inf

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.sorting import group_by
from trackfit.core.vec import Vec, dot, load, minus, norm, store
from trackfit.tracking.source import in_beam_sigmas

NEAR_THE_CENTRE = 0.5
MOST_HITS_ON_A_TRACK = 20_000  # ordering takes the square of their number


@routine
def arrange(
    setup: Record, hits: Records, links: Records, starts: Ints, order: Ints, spare: Ints, points: Floats
) -> int:
    """Order the links by track and along each track. Returns the most that one track has."""
    for place in range(len(links)):
        spare[place] = links[place].track
        store(points[place], load(hits[links[place].hit].position))
    group_by(spare, starts, order)
    longest = 0
    for k in range(len(starts) - 1):
        own = order[starts[k] : starts[k + 1]]
        _chain(setup, points, own)
        if _runs_backward(setup, load(points[own[0]]), load(points[own[-1]])):
            _reverse(own, len(own))
        longest = max(longest, len(own))
    return longest


@formula
def _runs_backward(setup: Record, first: Vec, last: Vec) -> bool:
    if setup.surrounds and not setup.has_beam:  # a cosmic ray has both ends far out, and a collision's track only one
        one, other = norm(minus(first, load(setup.beam_center))), norm(minus(last, load(setup.beam_center)))
        if min(one, other) < NEAR_THE_CENTRE * max(one, other):
            return other < one
    return _lateness(setup, last) < _lateness(setup, first)


@formula
def _lateness(setup: Record, position: Vec) -> float:
    """A track starts at its end nearer to the beam. With no beam, it runs the detector's forward way."""
    offset = in_beam_sigmas(setup, minus(position, load(setup.beam_center)))
    return dot(offset, offset) if setup.has_beam else dot(position, load(setup.forward))


@formula
def _chain(setup: Record, points: Floats, own: Ints) -> None:
    """Grow a chain by the hit nearest to either of its ends. Unlike a sort, this follows a track round a bend."""
    first, earliest = 0, inf
    for place in range(len(own)):
        lateness = _lateness(setup, load(points[own[place]]))
        first, earliest = (place, lateness) if lateness < earliest else (first, earliest)
    own[0], own[first] = own[first], own[0]
    for size in range(1, len(own)):
        head, tail = load(points[own[0]]), load(points[own[size - 1]])
        nearest, least, least_to_head = size, inf, inf
        for place in range(size, len(own)):
            to_head, to_tail = minus(load(points[own[place]]), head), minus(load(points[own[place]]), tail)
            distance = min(dot(to_head, to_head), dot(to_tail, to_tail))
            if distance < least:
                nearest, least, least_to_head = place, distance, dot(to_head, to_head)
        if least_to_head == least:
            _reverse(own, size)
        own[size], own[nearest] = own[nearest], own[size]


@formula
def _reverse(values: Ints, size: int) -> None:
    for place in range(size // 2):
        values[place], values[size - 1 - place] = values[size - 1 - place], values[place]
