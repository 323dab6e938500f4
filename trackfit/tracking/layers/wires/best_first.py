"""Search the tree of a track's choices, always from the branch that promises most.

A wire does not say on which side the track passed, nor where along it, and only later hits decide. So no choice is
final: a branch that meets holes falls behind its rivals, and the search goes back to those. This is the stack algorithm
of sequential decoding, with the objective's gain as its metric. A clean track takes about one step for each hit.
"""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.sorting import pop_heap
from trackfit.core.maths.vectors import dot, minus
from trackfit.detector.geometry import margin, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.kalman import scalar_update
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import Vector5, inner, load_state, mixed, store_state, v_axis
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.wires.next_stop import next_stop
from trackfit.tracking.layers.wires.search_tree import Workspace, add_node, has_room, let_wait, track_at
from trackfit.tracking.layers.wires.touches import find_touches, with_hit
from trackfit.tracking.layers.wires.wire_event import CLAIMED, NONE
from trackfit.tracking.layers.wires.wire_settings import WIRES

LONG_GAP = 8.0  # pitches between two crossings of a layer, beyond which a track has left the wires and returned


class Leg(NamedTuple):
    """The best branch of one search."""

    last: int  # its last node, or NONE
    total: float
    track: PropagatedTrack  # after that node's hit


@routine
def search(work: Workspace, sense: float, is_first: bool) -> Leg:
    """Open the waiting nodes until none is left that could well overtake the best."""
    best, lowest_priority, deepest = Leg(NONE, -inf, track_at(work.tree.stops[0])), -inf, -1
    counts = work.tree.counts[0]
    spare_stops = WIRES.flat_spare_stops if _is_flat(work) else WIRES.spare_stops
    while counts.waiting and work.tree.priorities[work.tree.heap[0]] > lowest_priority and has_room(work.tree):
        if counts.stops > spare_stops + max(best.total, 0.0):
            break
        number = work.tree.heap[0]
        counts.waiting = pop_heap(work.tree.heap, counts.waiting, work.tree.priorities)
        node = work.tree.nodes[number]
        stop, total = work.tree.stops[node.stop], node.total
        while deepest < stop.depth:
            deepest += 1
            work.tree.leaders[deepest] = -inf
        if total < work.tree.leaders[stop.depth] - WIRES.max_lag:
            continue
        work.tree.leaders[stop.depth] = max(work.tree.leaders[stop.depth], total)
        track, last, turn, doubt = track_at(stop), node.before, stop.turn, WIRES.scattering
        if node.hit == NONE:
            doubt = WIRES.hole_scattering if node.gain < -WIRES.masked_cost else doubt
        else:
            track = with_hit(work, track, node.hit, node.side)
            if _repeats_a_rival(work, track, node):
                continue
            track, last = _with_companions(work, track, number)
            total, turn = work.tree.nodes[last].total, 0.0
            if total > best.total:
                best, lowest_priority = Leg(last, total, track), work.tree.priorities[last] - WIRES.max_drop
        following = next_stop(work, track, stop, turn, sense, doubt)
        if following == NONE:
            # A sure track has left the detector with no hole, so its rivals could differ only in its last few hits.
            if best.total > WIRES.sure_gain and last == best.last and total > best.total - WIRES.masked_cost:
                break
        else:
            there = work.tree.stops[following]
            long_gap = LONG_GAP * work.event.pitches[stop.near]
            has_returned = there.layer == stop.near and there.path - stop.path > long_gap > 0
            offer_choices(work, following, last, total - WIRES.return_cost * has_returned, is_first)
    counts.cut_short += _is_flat(work) and (counts.stops > spare_stops or not has_room(work.tree))
    return best


@routine
def offer_choices(work: Workspace, number: int, last: int, total: float, is_first: bool) -> None:
    """Let a node wait for each touch at a new stop, and one for a hole."""
    stop = work.tree.stops[number]
    track, layer = track_at(stop), work.geometry.layers[stop.near]
    count, is_masked = find_touches(work, track, stop.near, last)
    for place in range(count):
        stop.n_hits += place == 0 or work.tree.touches[place].hit != work.tree.touches[place - 1].hit
    hole = work.tree.touches[count]
    hole.hit, hole.gain = NONE, -min(layer.hole_cost, WIRES.masked_cost if is_masked else inf)
    if stop.layer == NO_LAYER or (is_masked and total > WIRES.sure_gain):
        hole.gain = 0.0
    elif margin(layer, to_local(layer, track.state.position)) < work.event.pitches[stop.near]:
        hole.gain = -FINDER.edge_hole_cost
    for touch in work.tree.touches[: count + 1]:
        gain = touch.gain
        # A young branch must not live on the hits of another track, or each stray hit would find that one again.
        if is_first and total < WIRES.trusted_gain and touch.hit != NONE and work.event.tries[touch.hit] >= CLAIMED:
            gain = min(gain, -WIRES.masked_cost)
        if total + gain > (WIRES.flat_min_total if _is_flat(work) else WIRES.min_total):
            let_wait(work.tree, add_node(work.tree, touch, number, last, total + gain))


@formula
def _is_flat(work: Workspace) -> bool:
    """Whether the leg began on a plane or a disc."""
    return work.geometry.layers[work.tree.stops[0].near].kind != CYLINDER


@formula
def _with_companions(work: Workspace, track: PropagatedTrack, last: int) -> tuple[PropagatedTrack, int]:
    """Take the further hits at a node's stop, as where a track crosses two cells. Returns the new last node too."""
    number = work.tree.nodes[last].stop
    for _ in range(work.tree.stops[number].n_hits - 1):
        best, (count, _) = 0, find_touches(work, track, work.tree.stops[number].near, last)
        for place in range(1, count):
            best = place if work.tree.touches[place].gain > work.tree.touches[best].gain else best
        touch = work.tree.touches[best]
        if count == 0 or not touch.gain > WIRES.companion_gain:
            break
        last = add_node(work.tree, touch, number, last, work.tree.nodes[last].total + touch.gain)
        track = with_hit(work, track, touch.hit, touch.side)
    return track, last


@formula
def _repeats_a_rival(work: Workspace, track: PropagatedTrack, node: Record) -> bool:
    """Branches that leave a hit in the same state have the same future, so only the best of them need go on."""
    visit = work.tree.visits[2 * node.hit + (node.side > 0.0)]
    if visit.leg == work.tree.counts[0].legs and visit.total >= node.total:
        return _chi2_between(track, visit) < WIRES.same_chi2
    visit.leg, visit.total = work.tree.counts[0].legs, node.total
    store_state(visit, track.state)
    return False


@routine
def _chi2_between(track: PropagatedTrack, visit: Record) -> float:
    state, covariance, other = track.state, track.covariance, load_state(visit)
    offset, v = minus(other.position, state.position), v_axis(state)
    slopes = dot(other.direction, state.u), dot(other.direction, v)
    apart, chi2 = Vector5(dot(offset, state.u), dot(offset, v), slopes[0], slopes[1], other.qop - state.qop), 0.0
    for k in range(5):
        h = Vector5(1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2), 1.0 * (k == 3), 1.0 * (k == 4))
        kalman_gain, covariance, variance = scalar_update(covariance, h, 1e-20)
        chi2 += inner(h, apart) ** 2 / variance
        apart = mixed(1.0, apart, -inner(h, apart), kalman_gain)
    return chi2
