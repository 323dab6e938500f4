"""Put the hits of each track in their order along it."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, keep, largest, recall, where
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm, rejected
from trackfit.propagation.beam import in_beam_sigmas
from trackfit.tracking.timing.time_gain import are_timed

NEAR_THE_CENTRE = 0.5  # an end at this share of the other end's distance from the centre is the track's start
FAR_OUT = 0.45  # of the way from the middle of the layers to their outside
PASSING = 1.15  # a track passes the beam if both its ends are this many times as far away as its nearest hit
TIME_SIGMAS = 3.0  # by which two times must differ to tell which hit came first
MAX_HITS_ON_A_TRACK = 20_000  # ordering takes the square of their number


class OrderedHit(NamedTuple):
    """A hit whose place along its track is being worked out."""

    position: Vec
    link: int


NO_HIT = OrderedHit(Vec(inf, inf, inf), 0)  # fills up the shorter tracks, and is never the nearest


@routine
def order_hits(
    setup: Record, hits: Records, links: Records, order: Ints, first: int, length: int, room: Floats
) -> None:
    """Rearrange `length` links from order[first] on, for a track in each lane. `room` is a workspace."""
    longest = largest(length)
    for place in range(longest):
        link = order[first + min(place, length - 1)]
        keep(room[place], where(place < length, OrderedHit(load(hits[links[link].hit].position), link), NO_HIT))
    head, tail, n_before, earliest = _chain(setup, room, length)
    is_backward = runs_backward(setup, head, tail, earliest)
    for size in range(longest):
        link, rank = recall(room[size], (0, 0))
        link, rank = where(size < length, (link, rank), recall(room[0], (0, 0)))
        order[first + where(is_backward, length - 1 - (rank + n_before), rank + n_before)] = link
    if are_timed(hits):
        _follow_times(setup, hits, links, order, first, length)


@routine
def _follow_times(setup: Record, hits: Records, links: Records, order: Ints, first: int, length: int) -> None:
    """Reverse the tracks whose times say so. Pairs of hits vote, from the ends inward, since one may be out of time."""
    votes, n_pairs = broadcast(0, length), largest(length) // 2
    for pair in range(n_pairs):
        early, late = first + min(pair, length - 1), first + max(length - 1 - pair, 0)
        one, other = hits[links[order[early]].hit], hits[links[order[late]].hit]
        counts = (early < late) & ((other.time - one.time) ** 2 > TIME_SIGMAS**2 * (one.var_time + other.var_time))
        votes += where(counts, where(other.time < one.time, 1, -1), 0)
    is_backward = votes > 1 * setup.has_beam  # the beam has a vote too
    for pair in range(n_pairs if any_of(is_backward) else 0):
        swaps = is_backward & (2 * pair < length - 1)
        early, late = where(swaps, (first + pair, first + length - 1 - pair), (first, first))
        order[early], order[late] = order[late], order[early]


@routine
def order_by_rank(hits: Records, links: Records, order: Ints, keys: Floats) -> None:
    """Restore the finder's order of one track's links, if it gave one: the turns of a curling track may lie close.

    The `hits` may also be lines. A link that the finder did not make stays behind the one before it.
    `keys` has room for each of the links.
    """
    key = 0.0
    for link in order:
        is_own, rank = links[link].weight > 0.0, hits[links[link].hit].rank
        if is_own and rank == 0:
            return
        keys[link] = key = rank if is_own else key + 1e-3
    sort_indices(order, len(order), keys)


@formula
def _chain(setup: Record, room: Floats, length: int) -> tuple[Vec, Vec, int, Vec]:
    """Grow a chain by the hit nearest to either of its ends. Unlike a sort, this follows a track round a bend.

    Each hit in `room` is replaced by a link and its rank, which counts from the earliest hit. Returns the chain's
    two ends, the number of hits before the earliest, and its position.
    """
    longest, nowhere = largest(length), broadcast(NO_HIT.position, length)
    earliest = _take_next(setup, nowhere, nowhere, room, 0, longest)
    head, tail, n_before = earliest.position, earliest.position, broadcast(0, length)
    keep(room[0], (earliest.link, 0))
    for size in range(1, longest):
        hit = _take_next(setup, head, tail, room, size, longest)
        at_head = _squared_distance(hit.position, head) < _squared_distance(hit.position, tail)
        longer = where(at_head, (hit.position, tail, n_before + 1), (head, hit.position, n_before))
        head, tail, n_before = where(size < length, longer, (head, tail, n_before))
        keep(room[size], (hit.link, where(at_head, -n_before, size - n_before)))
    return head, tail, n_before, earliest.position


@formula
def _take_next(setup: Record, head: Vec, tail: Vec, room: Floats, size: int, stop: int) -> OrderedHit:
    """Take out the hit nearest to an end of a chain of this size, or the earliest if it is empty. The rest move up."""
    best, least = recall(room[size], NO_HIT), broadcast(inf, head.x)
    for place in range(size, stop):
        hit = recall(room[place], NO_HIT)
        if size == 0:
            distance = where(hit.position.x < inf, _progress(setup, hit.position), inf)
        else:
            distance = min(_squared_distance(hit.position, head), _squared_distance(hit.position, tail))
        best, least, other = where(distance < least, (hit, distance, best), (best, least, hit))
        keep(room[place], other)
    return best


@formula
def _squared_distance(a: Vec, b: Vec) -> float:
    return dot(minus(a, b), minus(a, b))


@formula
def runs_backward(setup: Record, first: Vec, last: Vec, earliest: Vec) -> bool:
    """Whether a track starts at its last hit. `earliest` is the hit with the least progress."""
    is_backward = _progress(setup, last) < _progress(setup, first)
    if not setup.surrounds:
        return is_backward
    # A cosmic ray has both ends far out, and a collision's track only one.
    one, other = _outwardness(setup, first), _outwardness(setup, last)
    is_cosmic = min(one, other) > FAR_OUT
    if setup.has_beam:  # it also comes closer to the beam between its ends
        is_cosmic &= min(_progress(setup, first), _progress(setup, last)) > PASSING**2 * _progress(setup, earliest)
    else:
        is_cosmic |= min(one, other) >= NEAR_THE_CENTRE * max(one, other)
        is_backward = other < one
    return where(is_cosmic, dot(minus(last, first), load(setup.forward)) < 0.0, is_backward)


@formula
def _outwardness(setup: Record, position: Vec) -> float:
    """0 in the middle of the layers, and 1 on the cylinder around them."""
    offset, axis = minus(position, load(setup.middle)), load(setup.axis)
    return max(norm(rejected(offset, axis)) / setup.radius, abs(dot(offset, axis)) / setup.half_length)


@formula
def _progress(setup: Record, position: Vec) -> float:
    """A number that rises along a track: away from the beam or, with no beam, in the detector's forward direction."""
    offset = in_beam_sigmas(setup, minus(position, load(setup.beam_center)))
    return dot(offset, offset) if setup.has_beam else dot(position, load(setup.forward))
