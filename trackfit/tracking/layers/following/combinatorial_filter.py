"""The Kalman filter that finds a track's hits as it follows it from layer to layer.

It is a combinatorial Kalman filter that keeps one branch: on each layer it takes the best hit or a hole, and never
both. Rival candidates come only from different seeds. The branches wait in a queue, and step a vector at a time.
"""

from math import inf, pi
from typing import NamedTuple

from trackfit.core.jit.kernel import formula, routine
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
    where,
)
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, dot, load, minus, norm
from trackfit.detector.geometry import Geometry, normal_at
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.beam import approach_to_beam, scattering_qop_squared
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import chi2_of, inverse, updated
from trackfit.propagation.navigation import MAX_TURN, NO_LAYER
from trackfit.propagation.propagator import (
    EDGE_SLACK,
    PropagatedTrack,
    after_medium,
    cross_layer,
    helix_ahead,
    step_to_next_layer,
)
from trackfit.propagation.state import Matrix5, widened
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.branches import BLANK, Branch, Limits, Scattering, Score, with_estimate
from trackfit.tracking.layers.following.candidates import SEED_HITS, Workspace, append, end_leg, note_end, note_momentum
from trackfit.tracking.layers.following.hit_selection import Choice, beats_hole, select_hit
from trackfit.tracking.layers.following.overlaps import add_overlaps
from trackfit.tracking.layers.index.windows import compare


class FilterOptions(NamedTuple):
    heading: float  # 1 for a leg that runs from the seed's inner hit toward its outer one, or else -1
    sense: float  # FORWARD or BACKWARD in time
    scattering: float  # scales the scattering variance
    end_cost: float  # the most that the holes after the last hit cost
    beam_miss: float  # mm by which a track may miss the beam at the end of its path; inf if it does not head there
    origin_miss: float  # a track that misses the beam by more mm goes on past it; inf if it does not head there
    doubts_origin: bool  # whether that is tested at every step, or only until the track is seen to point at the beam
    within_seed: bool  # whether the leg runs between the seed's own hits
    follows_round: bool  # whether a track that curls is followed on as it comes back through the cylinders


@routine
def launch(
    work: Workspace,
    options: FilterOptions,
    size: int,
    wanted: bool,
    slot: int,
    turn: float,
    track: PropagatedTrack,
    limits: Limits,
) -> int:
    """Queue tracks that start on a layer, before its material, or on NO_LAYER. Returns the queue's new size."""
    score = Score(work.candidates[slot].gain, hole_cost=0.0, n_holes=0, turn=0.0, turn_at_hit=turn)
    branch = broadcast(Branch(slot, track, Scattering(0.0, options.scattering), score, limits), wanted)
    return push(work.queue, size, wanted, _scattered(work.geometry, options, branch, track.layer != NO_LAYER))


@routine
def follow(work: Workspace, options: FilterOptions, size: int) -> None:
    """Follow the queued branches to their ends. Their candidates get the hits and the new gains."""
    for steps_left in range(4 * work.entries.room + len(work.geometry.layers), -1, -1):
        kept = 0
        for first in range(0, size, SINGLE_LANES):
            is_filled = lane_numbers(SINGLE_LANES) < size - first
            branch, meets_layer = _step(work, options, fetch(work.queue, first, size, BLANK), is_filled)
            score = branch.score
            goes_on = meets_layer & _is_viable(score, branch.limits) & (steps_left > 0)
            end = score.gain - min(score.hole_cost, options.end_cost), score.n_holes > 0
            for lane in each(where(goes_on, False, is_filled)):
                end_leg(work.candidates[lane_of(branch.slot, lane)], *lane_of(end, lane))
            kept = push(work.queue, kept, goes_on, branch)
        size = kept
        if size == 0:
            break


@formula
def _is_viable(score: Score, limits: Limits) -> bool:
    """A track that is surely real goes on across any gap, unless it curls so much there that its path is uncertain."""
    is_certain = abs(score.turn) < FINDER.max_gap_turn
    has_few_holes = score.n_holes <= where(is_certain, FINDER.max_holes, 1)
    crosses_gap = (score.gain > FINDER.gap_min_gain) & is_certain
    return (has_few_holes | crosses_gap) & (score.gain - score.hole_cost >= limits.min_gain)


@formula
def _step(work: Workspace, options: FilterOptions, branch: Branch, is_filled: bool) -> tuple[Branch, bool]:
    """Predict the track on its next layer, update it with the best hit there, and cross the layer's material."""
    branch, jacobian, meets_layer = _predicted(work.geometry, options, branch, is_filled)
    if not options.follows_round:
        meets_layer &= not_(_has_turned_back(work.geometry, options, branch))
    searches = meets_layer & _may_give_a_hit(work, options, branch)
    if not any_of(searches):
        return _scattered(work.geometry, options, branch, meets_layer), meets_layer

    bend = curvature(branch.track.state, branch.track.field)
    branch, choice = select_hit(work, branch, jacobian, bend, options.beam_miss, searches)
    takes = beats_hole(choice.gain, choice.hole_cost)
    branch = _updated(work, options, branch, choice.point, bend, takes)
    branch = _with_hit_or_hole(work, options, branch, choice, takes, searches)
    branch = _scattered(work.geometry, options, branch, where(searches, takes | choice.is_inside, meets_layer))
    if any_of(takes & (work.geometry.layers[max(branch.track.layer, 0)].overlap > 0.0)):
        state, covariance, field, _ = branch.track
        var_slope = covariance.slope_u.slope_u
        add_overlaps(work, branch.slot, choice.point, branch.score.turn_at_hit, state, field, var_slope, takes)
    return branch, meets_layer


@formula
def _predicted(
    geometry: Geometry, options: FilterOptions, branch: Branch, is_filled: bool
) -> tuple[Branch, Matrix5, bool]:
    """The branch on its next layer, the Jacobian of that move, and whether there is such a layer."""
    helix, score, limits = helix_ahead(branch.track), branch.score, branch.limits
    to_beam, tests = broadcast(-1.0, helix.rate), is_filled & ((limits.max_path == inf) | options.doubts_origin)
    if options.origin_miss < inf and any_of(tests):
        state, covariance, _, _ = branch.track
        to_beam, chi2 = approach_to_beam(geometry.setup, options.origin_miss, helix, state, covariance)
        to_origin = where((to_beam > 0.0) & (chi2 < FINDER.max_beam_chi2), to_beam, inf)
        to_beam, limits = where(tests, (to_beam, Limits(to_origin, limits.min_gain)), (-1.0, limits))
    # A wide looper makes over half a turn beyond the last cylinder. After more, a hit could not be told from chance.
    turn_left = (MAX_TURN if options.follows_round else pi) - abs(score.turn)
    max_path = where(is_filled, min(turn_left / max(abs(helix.rate), ALMOST_ZERO), limits.max_path), 0.0)
    step = step_to_next_layer(geometry, branch.track, helix, max_path, EDGE_SLACK * geometry.setup.extent)
    cost = where((to_beam > 0.0) & (step.path > to_beam), FINDER.passing_cost, 0.0)
    turn = score.turn + options.heading * abs(helix.rate) * step.path
    score = Score(score.gain, score.hole_cost + cost, score.n_holes, turn, score.turn_at_hit)
    limits = Limits(limits.max_path - step.path, limits.min_gain - cost)
    track = after_medium(geometry.setup, step, options.sense, branch.scattering.scale)
    return Branch(branch.slot, track, branch.scattering, score, limits), step.jacobian, step.meets_layer


@formula
def _has_turned_back(geometry: Geometry, options: FilterOptions, branch: Branch) -> bool:
    has_curled = abs(branch.score.turn_at_hit + branch.score.turn) > FINDER.curling_turn
    if not any_of(has_curled):
        return has_curled
    layer, state = geometry.layers[max(branch.track.layer, 0)], branch.track.state
    outward = dot(normal_at(layer, state.position), state.direction)
    return has_curled & (layer.kind == CYLINDER) & (outward * options.heading < 0.0)


@formula
def _may_give_a_hit(work: Workspace, options: FilterOptions, branch: Branch) -> bool:
    """Not where the seed has its hit already. A track that passes the beam may cross that layer a second time."""
    layer, first = max(branch.track.layer, 0), branch.slot * work.entries.room
    may_give, points, own = work.geometry.layers[layer].is_sensitive, work.grid.points, work.entries.points
    if options.within_seed:
        length = norm(minus(load(points[own[first]].position), load(points[own[first + SEED_HITS - 1]].position)))
        for entry in range(SEED_HITS):
            point = points[own[first + entry]]
            distance = norm(minus(load(point.position), branch.track.state.position))
            may_give &= (point.layer != layer) | (distance > FINDER.same_crossing * length)
    return may_give


@formula
def _updated(work: Workspace, options: FilterOptions, branch: Branch, point: int, bend: Vec, takes: bool) -> Branch:
    """The Kalman update of the tracks that take their hit."""
    residual, errors = compare(work.grid.points[point], branch.track.state, branch.track.covariance, bend)
    weight, scale = inverse(errors), branch.scattering.scale
    state, covariance, _ = updated(branch.track.state, branch.track.covariance, residual, weight)
    if work.geometry.field.grid.peak == 0.0:  # with no field, only the residuals tell how soft a track is
        memory = FINDER.scattering_memory
        scale = max(scale * (memory + chi2_of(residual, weight)) / (memory + 2.0), options.scattering)
    return where(takes, with_estimate(branch, state, covariance, Scattering(0.0, scale)), branch)


@formula
def _with_hit_or_hole(
    work: Workspace, options: FilterOptions, branch: Branch, choice: Choice, takes: bool, searches: bool
) -> Branch:
    """A hit joins the candidate, and pays for the holes before it. A hole near a layer's edge is not counted."""
    track, score, cost = branch.track, branch.score, where(searches, choice.hole_cost, 0.0)
    cost = where(choice.grazes, min(cost, FINDER.edge_hole_cost), cost)
    n_holes, turn = score.n_holes + (cost > FINDER.edge_hole_cost), score.turn_at_hit + score.turn
    # Where a track that is surely real has holes in a row, they have one cause.
    cost = where((score.n_holes > 0) & (score.gain > FINDER.gap_min_gain), min(cost, FINDER.gap_hole_cost), cost)
    with_hit = Score(score.gain + choice.gain - score.hole_cost, hole_cost=0.0, n_holes=0, turn=0.0, turn_at_hit=turn)
    with_hole = Score(score.gain, score.hole_cost + cost, n_holes, score.turn, score.turn_at_hit)
    end_cost = where(branch.limits.max_path < inf, FINDER.end_cost, options.end_cost)  # if it points at the beam
    end_gain = score.gain - min(with_hole.hole_cost, end_cost)
    is_far = abs(score.turn) > FINDER.max_last_turn
    for lane in each(takes & (is_far | (end_gain > with_hit.gain - options.end_cost))):
        note_end(work.candidates[lane_of(branch.slot, lane)], lane_of(end_gain, lane))
    for lane in each(takes):
        candidate = work.candidates[lane_of(branch.slot, lane)]
        append(work.entries, candidate, *lane_of((choice.point, choice.gain, turn), lane))
        candidate.ends_far = lane_of(where(is_far, 1, 0), lane)
        note_momentum(candidate, *lane_of((track.state.qop, track.covariance.qop.qop), lane))
    return Branch(branch.slot, track, branch.scattering, where(takes, with_hit, with_hole), branch.limits)


@formula
def _scattered(geometry: Geometry, options: FilterOptions, branch: Branch, crosses: bool) -> Branch:
    """The branch after the mean material of its layer."""
    setup, track, scale = geometry.setup, branch.track, branch.scattering.scale
    layer = geometry.layers[max(track.layer, 0)]
    share = where(crosses, 1.0 + layer.overlap * layer.second_share, 0.0)
    qop_squared = scattering_qop_squared(setup, track.state.direction, track.state.qop, track.covariance.qop.qop)
    track, variance = cross_layer(geometry, track, setup.mass, qop_squared, options.sense, share)
    covariance = widened(track.covariance, variance * (scale - 1.0), 0.0)
    return with_estimate(branch, track.state, covariance, Scattering(max(branch.scattering.variance, variance), scale))
