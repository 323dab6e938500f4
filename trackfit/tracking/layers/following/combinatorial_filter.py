"""Follow tracks from layer to layer with a Kalman filter, which takes the best hit on each.

The tracks wait in a queue. A vector of them takes one step, and those that go on join the queue again.
"""

from math import inf, pi
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.jit.lanes import (
    SINGLE_LANES,
    any_of,
    broadcast,
    each,
    fetch,
    lane_numbers,
    lane_of,
    not_,
    push,
    room_for,
    where,
)
from trackfit.core.maths.vectors import ALMOST_ZERO, ZERO, Vec, dot, load, minus, shifted
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.helix import Helix, curvature, helix_jacobian, helix_of, moved
from trackfit.propagation.kalman import chi2_of, constrained, inverse, updated
from trackfit.propagation.navigation import NO_LAYER, next_layer_on
from trackfit.propagation.state import Matrix5, State, added, diagonal, symmetric, transformed, widened
from trackfit.propagation.transport import cross_material, transport_on
from trackfit.tracking.layers.following.candidates import MAX_HITS, SEED_HITS, Event, append_filtered
from trackfit.tracking.layers.following.hit_selection import EDGE_HOLE_COST, Choice, best_hit, compare
from trackfit.tracking.layers.following.overlaps import add_overlaps

END_COST = 3.5  # at most, of the layers missed beyond a track's end: particles stop, decay and are born on the way
MAX_HOLES_IN_A_ROW = 2
TAKE_MARGIN = 1.0  # by which a hit must beat a hole, since a wrong hit also misleads the filter
SURE = 4.0  # the total gain from which a track is worth a second look after a hole
ACCIDENT_KINK, ACCIDENT_QOP, ACCIDENT_COST = 25.0, 0.4, 3.0  # in variances of a usual kink, in shares of q/p, as a gain
KINK_MEMORY = 2.0  # the degrees of freedom that the scattering assumed so far counts for
AIMED_PREFERENCE = 2.0  # most tracks do come from the beam
EDGE_SLACK = 0.003  # of the detector's extent


class Walk(NamedTuple):
    """How one stretch of all the tracks is followed."""

    sense: float  # BACKWARD starts from a reversed state
    scattering: float  # scales the variance of kinks
    end_cost: float
    spread: float  # by which a track is expected to miss the beam at its `limit`; inf if it does not head there
    within_seed: bool  # the seed's layers have their hits already


class Score(NamedTuple):
    total: float  # the gains so far, less the costs of the holes between them
    hopeless: float  # the total below which the track is given up
    pending: float  # the cost of the holes since the last hit
    holes: int  # and their number
    turn: float  # the angle through which the track has turned since then


class Walker(NamedTuple):
    """A track that is leaving a layer."""

    owner: int  # its trail
    layer: int
    state: State
    covariance: Matrix5
    field: Vec
    limit: float  # on the path
    kink: float  # the largest variance of one since the last hit
    scattering: float  # the walk's, or more after an accident
    score: Score


# The shape of what the queue holds.
_NO_ERRORS = diagonal(0.0, 0.0, 0.0, 0.0, 0.0)
_WALKER = Walker(0, 0, State(ZERO, ZERO, ZERO, 0.0), _NO_ERRORS, ZERO, 0.0, 0.0, 0.0, Score(0.0, 0.0, 0.0, 0, 0.0))
_WALKER_ROWS = room_for(_WALKER)


@subkernel
def empty_walkers(n_tracks: int) -> Floats:
    return np.empty((_WALKER_ROWS, n_tracks + 3 * SINGLE_LANES), np.float32)


@routine
def launch(
    event: Event,
    walk: Walk,
    size: int,
    wanted: bool,
    owner: int,
    layer: int,
    state: State,
    covariance: Matrix5,
    limit: float,
    hopeless: float,
) -> int:
    """Queue tracks that start on a layer, before its material, or on NO_LAYER. Returns the queue's new size."""
    field = field_at(event.geometry.field, state.position)
    score = Score(event.trails[owner].total, hopeless, 0.0, 0, 0.0)
    walker = broadcast(Walker(owner, layer, state, covariance, field, limit, 0.0, walk.scattering, score), wanted)
    return push(event.walkers, size, wanted, _scattered(event, walk, walker, layer != NO_LAYER))


@routine
def follow(event: Event, walk: Walk, size: int) -> None:
    """Take the queued tracks to their ends. Their trails get the hits and the new totals."""
    for steps_left in range(MAX_HITS - 1, -1, -1):
        kept = 0
        for first in range(0, size, SINGLE_LANES):
            is_filled = lane_numbers(SINGLE_LANES) < size - first
            walker, has_layer = _step(event, walk, fetch(event.walkers, first, size, _WALKER), is_filled)
            score = walker.score
            has_hope = (score.holes <= MAX_HOLES_IN_A_ROW) & (score.total - score.pending >= score.hopeless)
            goes_on = has_layer & has_hope & (steps_left > 0)
            total = score.total - min(score.pending, walk.end_cost)
            for lane in each(is_filled & not_(goes_on)):
                event.trails[lane_of(walker.owner, lane)].total = lane_of(total, lane)
            kept = push(event.walkers, kept, goes_on, walker)
        size = kept
        if size == 0:
            break


@formula
def _step(event: Event, walk: Walk, walker: Walker, is_filled: bool) -> tuple[Walker, bool]:
    """Go to the next layer, take its best hit if that beats a hole, and cross its material."""
    helix = helix_of(walker.state, walker.field)
    index, path = _next_stop(event.geometry, walker, helix, is_filled)
    has_layer = index != NO_LAYER
    if not any_of(has_layer):
        return walker, has_layer
    walker, jacobian = _carried(event.geometry, walker, helix, max(index, 0), where(has_layer, path, 0.0))
    searches = has_layer & _has_a_hit_to_give(event, walk, walker)
    if not any_of(searches):
        return _scattered(event, walk, walker, has_layer), has_layer
    walker, choice = _choose(event, walk, walker, jacobian, searches)
    return _take(event, walk, walker, choice, searches, has_layer), has_layer


@formula
def _next_stop(geometry: Geometry, walker: Walker, helix: Helix, is_filled: bool) -> tuple[int, float]:
    """Half a turn after the last hit, a further one could not be told from chance, nor fitted."""
    to_half_turn = (pi - walker.score.turn) / max(abs(helix.rate), ALMOST_ZERO)
    limit, slack = where(is_filled, min(to_half_turn, walker.limit), 0.0), EDGE_SLACK * geometry.setup.extent
    return next_layer_on(geometry.layers, geometry.stack_starts, walker.state, helix, walker.layer, limit, slack)


@formula
def _carried(geometry: Geometry, walker: Walker, helix: Helix, index: int, path: float) -> tuple[Walker, Matrix5]:
    owner, _, state, covariance, field, limit, kink, scattering, (total, hopeless, pending, holes, turn) = walker
    state, jacobian = transport_on(geometry.field, state, field, helix, path)
    covariance, field = transformed(jacobian, symmetric(*covariance)), field_at(geometry.field, state.position)
    score = Score(total, hopeless, pending, holes, turn + abs(helix.rate) * path)
    return Walker(owner, index, state, covariance, field, limit - path, kink, scattering, score), jacobian


@formula
def _has_a_hit_to_give(event: Event, walk: Walk, walker: Walker) -> bool:
    """Of the layer that a track has reached."""
    is_open = event.geometry.layers[walker.layer].is_sensitive
    for place in range(SEED_HITS if walk.within_seed else 0):
        is_open &= event.grid.spots[event.trails[walker.owner].spots[place]].layer != walker.layer
    return is_open


@formula
def _choose(event: Event, walk: Walk, walker: Walker, jacobian: Matrix5, searches: bool) -> tuple[Walker, Choice]:
    owner, index, state, covariance, field, limit, kink, scattering, score = walker
    bend = curvature(state, field)
    spot, gain, cost, is_inside = best_hit(event, owner, index, state, covariance, bend, searches)
    if walk.spread < inf and any_of(gain > -inf):
        # Near the beam hits are crowded, and the beam helps to choose among them. It stays out of the filter.
        aimed, narrower = _aimed(event.geometry.setup, walker, walk.spread**2 + kink * limit**2)
        rival = best_hit(event, owner, index, aimed, narrower, bend, gain > -inf)
        spot, gain = where(rival.gain > gain - AIMED_PREFERENCE, (rival.spot, rival.gain), (spot, gain))
    is_missing = searches & (gain < TAKE_MARGIN - cost) & (cost > EDGE_HOLE_COST) & (score.total > SURE)
    if any_of(is_missing):
        # A hard scatter, a radiated photon or a slow heavy particle: look again, far wider.
        accident = diagonal(0.0, 0.0, ACCIDENT_KINK * kink, ACCIDENT_KINK * kink, (ACCIDENT_QOP * state.qop) ** 2)
        wider = added(covariance, transformed(jacobian, broadcast(accident, kink)))
        rival = best_hit(event, owner, index, state, wider, bend, is_missing)
        spot, gain, covariance, scattering = where(
            rival.gain - ACCIDENT_COST > TAKE_MARGIN - cost,
            (rival.spot, rival.gain - ACCIDENT_COST, wider, 2.0 * scattering),
            (spot, gain, covariance, scattering),
        )
    walker = Walker(owner, index, state, covariance, field, limit, kink, scattering, score)
    return walker, Choice(spot, gain, cost, is_inside)


@routine
def _aimed(setup: Record, walker: Walker, variance: float) -> tuple[State, Matrix5]:
    """The state, given that it meets the beam at its limit, to within this variance and the beam's own."""
    helix = helix_of(walker.state, walker.field)
    there, sigma = moved(helix, walker.limit), load(setup.beam_sigma)
    variance += (sigma.x * there.u.x) ** 2 + (sigma.y * there.u.y) ** 2 + (sigma.z * there.u.z) ** 2
    miss = dot(minus(load(setup.beam_center), there.position), there.u)
    measures = helix_jacobian(helix, walker.state, walker.limit).u
    return constrained(walker.state, walker.covariance, measures, miss, variance)


@formula
def _take(event: Event, walk: Walk, walker: Walker, choice: Choice, searches: bool, has_layer: bool) -> Walker:
    """Take in the chosen hits where they beat a hole, and cross the material where the track meets it."""
    owner, index, state, covariance, field, limit, kink, scattering, score = walker
    takes, bend = choice.gain > TAKE_MARGIN - choice.hole_cost, curvature(state, field)
    residual, errors = compare(event.grid.spots[choice.spot], state, covariance, bend)
    filtered, narrower, step = updated(state, covariance, residual, inverse(errors))
    if event.geometry.field.grid.peak == 0.0:  # the kinks are then all that tells how soft a track is
        rougher = scattering * (KINK_MEMORY + chi2_of(residual, step.weight)) / (KINK_MEMORY + 2.0)
        scattering = where(takes, max(rougher, walk.scattering), scattering)
    state, covariance, kink = where(takes, (filtered, narrower, 0.0), (state, covariance, kink))
    score = _scored(score, takes, choice.gain, where(searches, choice.hole_cost, 0.0))
    for lane in each(takes):
        trail = event.trails[lane_of(owner, lane)]
        append_filtered(trail, *lane_of((choice.spot, choice.gain, state.qop, covariance.qop.qop), lane))

    walker = Walker(owner, index, state, covariance, field, limit, kink, scattering, score)
    walker = _scattered(event, walk, walker, has_layer & (takes | choice.is_inside | not_(searches)))
    overlapped = takes & (event.geometry.layers[index].overlap > 0.0)
    if any_of(overlapped):
        at_hit = State(state.position, shifted(state.direction, bend, residual.lever), state.u, state.qop)
        add_overlaps(event, owner, choice.spot, at_hit, bend, walker.covariance.slope_u.slope_u, overlapped)
    return walker


@formula
def _scored(score: Score, takes: bool, gain: float, cost: float) -> Score:
    """A hole's cost counts in full only once a later hit shows that the track went on."""
    total, hopeless, pending, holes, turn = score
    with_hole = Score(total, hopeless, pending + cost, holes + (cost > EDGE_HOLE_COST), turn)
    return where(takes, Score(total + gain - pending, hopeless, 0.0, 0, 0.0), with_hole)


@formula
def _scattered(event: Event, walk: Walk, walker: Walker, crosses: bool) -> Walker:
    """After the mean material of its layer."""
    owner, index, state, before, field, limit, kink, scattering, score = walker
    setup, layer = event.geometry.setup, event.geometry.layers[max(index, 0)]
    qop_squared = scattering_qop_squared(setup, state.direction, state.qop, before.qop.qop)
    share = where(crosses, 1.0 + layer.overlap * layer.second_share, 0.0)
    state, after = cross_material(layer, state, before, setup.mass, qop_squared, walk.sense, share)
    own_kink = after.slope_u.slope_u - before.slope_u.slope_u
    after = widened(after, own_kink * (scattering - 1.0), 0.0)
    return Walker(owner, index, state, after, field, limit, max(kink, own_kink), scattering, score)
