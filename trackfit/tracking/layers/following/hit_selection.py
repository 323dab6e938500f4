"""Choose a track's hit on the layer that it has reached, or a hole. ACTS calls this measurement selection."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, each, lane_numbers, lane_of, largest, where
from trackfit.core.maths.vectors import Vec, dot, load, minus
from trackfit.detector.geometry import Local, margin, mm_per_u
from trackfit.detector.layers import CYLINDER
from trackfit.engine.objective import plane_gain
from trackfit.propagation.beam import beam_variances, variance_along
from trackfit.propagation.helix import helix_jacobian, moved
from trackfit.propagation.kalman import chi2_of, constrained, determinant, inverse, track_errors
from trackfit.propagation.propagator import helix_ahead
from trackfit.propagation.state import Matrix5, added, diagonal, transformed
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.branches import Branch, Scattering, with_estimate
from trackfit.tracking.layers.following.candidates import Workspace, can_take, gain_in_time
from trackfit.tracking.layers.index.windows import compare, found_at, gather, window_of
from trackfit.tracking.timing.time_gain import are_timed


class Choice(NamedTuple):
    point: int
    gain: float  # -inf if no hit is near
    hole_cost: float
    is_inside: bool  # whether the track crosses the layer
    grazes: bool  # whether it turns back so close to a cylinder that it may miss the sensors


@formula
def beats_hole(gain: float, hole_cost: float) -> bool:
    return gain > FINDER.hit_margin - hole_cost


@formula
def select_hit(
    work: Workspace, branch: Branch, jacobian: Matrix5, bend: Vec, beam_miss: float, wanted: bool
) -> tuple[Branch, Choice]:
    """The branch and its best hit. If only a wider search finds one, the branch comes back with those wider errors."""
    point, gain, hole_cost, is_inside, grazes = _nearest_hit(work, branch, bend, wanted)
    heads_for_beam = (gain > -inf) & (branch.limits.max_path < inf)
    if beam_miss < inf and any_of(heads_for_beam):
        # Near the beam hits are dense, and the beam helps to choose among them. It stays out of the filter.
        rival = _nearest_hit(work, _constrained_to_beam(work.geometry.setup, branch, beam_miss), bend, heads_for_beam)
        point, gain = where(rival.gain > gain - FINDER.beam_preference, (rival.point, rival.gain), (point, gain))
    is_hole = wanted & (gain < FINDER.hit_margin - hole_cost) & (hole_cost > FINDER.edge_hole_cost)
    retries = is_hole & (branch.score.gain > FINDER.retry_min_gain) & (branch.score.n_holes <= FINDER.max_holes)
    if any_of(retries):
        wider = _after_hard_scatter(branch, jacobian)
        rival = _nearest_hit(work, wider, bend, retries)
        net = rival.gain - FINDER.retry_cost
        point, gain, branch = where(beats_hole(net, hole_cost), (rival.point, net, wider), (point, gain, branch))
    return branch, Choice(point, gain, hole_cost, is_inside, grazes)


@formula
def _nearest_hit(work: Workspace, branch: Branch, bend: Vec, wanted: bool) -> Choice:
    """The hit with the lowest chi2, with that of its time, on the track's layer."""
    state, covariance, index = branch.track.state, branch.track.covariance, max(branch.track.layer, 0)
    grid, layer, bins = work.grid, work.geometry.layers[index], work.grid.layer_bins[index]
    window, cosine = window_of(layer, bins, state, track_errors(covariance, 0.0), FINDER.window_sigmas)
    from_edge = margin(layer, Local(window.u, window.v, 0.0, mm_per_u(layer, window.v)))
    found, max_chi2 = gather(grid, bins, window, wanted, FINDER.max_in_window), FINDER.window_sigmas**2
    best, lowest, det, best_chi2, in_time = broadcast((0, max_chi2, 1.0, 0.0, 0.0), wanted)
    turn = branch.score.turn_at_hit + branch.score.turn
    for nth in range(largest(found.size)):
        point, exists = found_at(grid, found, nth)
        residual, errors = compare(grid.points[point], state, covariance, bend)
        chi2, of_time = chi2_of(residual, inverse(errors)), broadcast(0.0, lowest)
        for lane in each(exists & (chi2 < max_chi2) & are_timed(work.hits)):
            own = gain_in_time(work, *lane_of((branch.slot, point, turn), lane))
            of_time = where(lane_numbers(SINGLE_LANES) == lane, own, of_time)
        rival = point, chi2 - 2.0 * of_time, determinant(errors), chi2, of_time
        best, lowest, det, best_chi2, in_time = where(
            exists & (rival[1] < lowest), rival, (best, lowest, det, best_chi2, in_time)
        )
    gain = where(lowest < max_chi2, plane_gain(best_chi2, det, grid.points[best].density / cosine) + in_time, -inf)
    for lane in each(gain > -inf):
        if not can_take(work.entries, work.candidates[lane_of(branch.slot, lane)], lane_of(best, lane)):
            gain = where(lane_numbers(SINGLE_LANES) == lane, -inf, gain)
    hole_cost = where(from_edge > 0.5 * window.half_v, bins.hole_cost, FINDER.edge_hole_cost)
    sine_squared = 1.0 - dot(state.direction, load(layer.axis)) ** 2
    grazes = (layer.kind == CYLINDER) & (cosine**2 < FINDER.grazing**2 * sine_squared)
    return Choice(best, gain, hole_cost, from_edge > 0.0, grazes)


@routine
def _constrained_to_beam(setup: Record, branch: Branch, beam_miss: float) -> Branch:
    """The branch, given that its track meets the beam at the end of its path."""
    track, helix, path = branch.track, helix_ahead(branch.track), branch.limits.max_path
    there, measures = moved(helix, path), helix_jacobian(helix, track.state, path).u
    miss = dot(minus(load(setup.beam_center), there.position), there.u)
    variance = variance_along(beam_variances(setup, beam_miss), there.u) + branch.scattering.variance * path**2
    state, covariance = constrained(track.state, track.covariance, measures, miss, variance)
    return with_estimate(branch, state, covariance, branch.scattering)


@formula
def _after_hard_scatter(branch: Branch, jacobian: Matrix5) -> Branch:
    """Allow for a hard scatter or a radiated photon on the last layer, and for twice the scattering from here on."""
    track, var_slope = branch.track, FINDER.retry_scattering * branch.scattering.variance
    noise = diagonal(0.0, 0.0, var_slope, var_slope, (FINDER.retry_qop_error * track.state.qop) ** 2)
    covariance = added(track.covariance, transformed(jacobian, broadcast(noise, var_slope)))
    scattering = Scattering(branch.scattering.variance, 2.0 * branch.scattering.scale)
    return with_estimate(branch, track.state, covariance, scattering)
