"""The Kalman filter that finds a track's hits as it follows it from layer to layer.

It is a combinatorial Kalman filter that keeps one branch: on each layer it takes the best hit or a hole, and never
both. Rival candidates come only from different seeds. The branches wait in a queue, and step a vector at a time.
"""

from math import pi
from typing import NamedTuple

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, each, fetch, lane_numbers, lane_of, push, where
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import chi2_of, inverse, updated
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import (
    EDGE_SLACK,
    PropagatedTrack,
    after_medium,
    cross_layer,
    helix_ahead,
    step_to_next_layer,
)
from trackfit.propagation.state import Matrix5, widened
from trackfit.tracking.layers.finder_tuning import TUNING
from trackfit.tracking.layers.following.branches import BLANK, Branch, Limits, Scattering, Score, with_estimate
from trackfit.tracking.layers.following.candidates import MAX_HITS, SEED_HITS, Workspace, append_filtered
from trackfit.tracking.layers.following.hit_selection import Choice, beats_hole, select_hit
from trackfit.tracking.layers.following.overlaps import add_overlaps
from trackfit.tracking.layers.index.windows import compare


class FilterOptions(NamedTuple):
    sense: float  # FORWARD, or BACKWARD for reversed states
    scattering: float  # scales the scattering variance
    end_cost: float  # the most that the holes after the last hit cost
    beam_miss: float  # mm by which a track may miss the beam at the end of its path; inf if it does not head there
    within_seed: bool  # whether to skip the seed's layers, which have their hits already


@routine
def launch(
    work: Workspace, options: FilterOptions, size: int, wanted: bool, slot: int, track: PropagatedTrack, limits: Limits
) -> int:
    """Queue tracks that start on a layer, before its material, or on NO_LAYER. Returns the queue's new size."""
    score = Score(work.candidates[slot].gain, hole_cost=0.0, n_holes=0, turn=0.0)
    branch = broadcast(Branch(slot, track, Scattering(0.0, options.scattering), score, limits), wanted)
    return push(work.queue, size, wanted, _scattered(work.geometry, options, branch, track.layer != NO_LAYER))


@routine
def follow(work: Workspace, options: FilterOptions, size: int) -> None:
    """Follow the queued branches to their ends. Their candidates get the hits and the new gains."""
    for steps_left in range(MAX_HITS - 1, -1, -1):
        kept = 0
        for first in range(0, size, SINGLE_LANES):
            is_filled = lane_numbers(SINGLE_LANES) < size - first
            branch, meets_layer = _step(work, options, fetch(work.queue, first, size, BLANK), is_filled)
            score = branch.score
            is_viable = (score.n_holes <= TUNING.max_holes) & (score.gain - score.hole_cost >= branch.limits.min_gain)
            goes_on = meets_layer & is_viable & (steps_left > 0)
            final_gain = score.gain - min(score.hole_cost, options.end_cost)
            for lane in each(where(goes_on, False, is_filled)):
                work.candidates[lane_of(branch.slot, lane)].gain = lane_of(final_gain, lane)
            kept = push(work.queue, kept, goes_on, branch)
        size = kept
        if size == 0:
            break


@formula
def _step(work: Workspace, options: FilterOptions, branch: Branch, is_filled: bool) -> tuple[Branch, bool]:
    """Predict the track on its next layer, update it with the best hit there, and cross the layer's material."""
    branch, jacobian, meets_layer = _predicted(work.geometry, options, branch, is_filled)
    searches = meets_layer & _may_give_a_hit(work, options, branch)
    if not any_of(searches):
        return _scattered(work.geometry, options, branch, meets_layer), meets_layer

    bend = curvature(branch.track.state, branch.track.field)
    branch, choice = select_hit(work, branch, jacobian, bend, options.beam_miss, searches)
    takes = beats_hole(choice.gain, choice.hole_cost)
    branch = _updated(work, options, branch, choice.point, bend, takes)
    branch = _with_hit_or_hole(work, branch, choice, takes, searches)
    branch = _scattered(work.geometry, options, branch, where(searches, takes | choice.is_inside, meets_layer))
    if any_of(takes & (work.geometry.layers[max(branch.track.layer, 0)].overlap > 0.0)):
        state, covariance, field, _ = branch.track
        add_overlaps(work, branch.slot, choice.point, state, field, covariance.slope_u.slope_u, takes)
    return branch, meets_layer


@formula
def _predicted(
    geometry: Geometry, options: FilterOptions, branch: Branch, is_filled: bool
) -> tuple[Branch, Matrix5, bool]:
    """The branch on its next layer, the Jacobian of that move, and whether there is such a layer."""
    helix, score, limits = helix_ahead(branch.track), branch.score, branch.limits
    # A track ends half a turn after its last hit, since a further hit could not be told from chance, nor fitted.
    to_half_turn = (pi - score.turn) / max(abs(helix.rate), ALMOST_ZERO)
    max_path = where(is_filled, min(to_half_turn, limits.max_path), 0.0)
    step = step_to_next_layer(geometry, branch.track, helix, max_path, EDGE_SLACK * geometry.setup.extent)
    score = Score(score.gain, score.hole_cost, score.n_holes, score.turn + abs(helix.rate) * step.path)
    limits = Limits(limits.max_path - step.path, limits.min_gain)
    track = after_medium(geometry.setup, step, options.sense, branch.scattering.scale)
    return Branch(branch.slot, track, branch.scattering, score, limits), step.jacobian, step.meets_layer


@formula
def _may_give_a_hit(work: Workspace, options: FilterOptions, branch: Branch) -> bool:
    layer = max(branch.track.layer, 0)
    may_give = work.geometry.layers[layer].is_sensitive
    for entry in range(SEED_HITS if options.within_seed else 0):
        may_give &= work.grid.points[work.candidates[branch.slot].points[entry]].layer != layer
    return may_give


@formula
def _updated(work: Workspace, options: FilterOptions, branch: Branch, point: int, bend: Vec, takes: bool) -> Branch:
    """The Kalman update of the tracks that take their hit."""
    residual, errors = compare(work.grid.points[point], branch.track.state, branch.track.covariance, bend)
    weight, scale = inverse(errors), branch.scattering.scale
    state, covariance, _ = updated(branch.track.state, branch.track.covariance, residual, weight)
    if work.geometry.field.grid.peak == 0.0:  # with no field, only the residuals tell how soft a track is
        memory = TUNING.scattering_memory
        scale = max(scale * (memory + chi2_of(residual, weight)) / (memory + 2.0), options.scattering)
    return where(takes, with_estimate(branch, state, covariance, Scattering(0.0, scale)), branch)


@formula
def _with_hit_or_hole(work: Workspace, branch: Branch, choice: Choice, takes: bool, searches: bool) -> Branch:
    """A hit joins the candidate, and pays for the holes before it. A hole near a layer's edge is not counted."""
    track, score, cost = branch.track, branch.score, where(searches, choice.hole_cost, 0.0)
    for lane in each(takes):
        hit = lane_of((choice.point, choice.gain, track.state.qop, track.covariance.qop.qop), lane)
        append_filtered(work.candidates[lane_of(branch.slot, lane)], *hit)
    with_hit = Score(score.gain + choice.gain - score.hole_cost, hole_cost=0.0, n_holes=0, turn=0.0)
    with_hole = Score(score.gain, score.hole_cost + cost, score.n_holes + (cost > TUNING.edge_hole_cost), score.turn)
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
