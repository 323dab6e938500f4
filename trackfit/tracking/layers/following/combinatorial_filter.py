"""The Kalman filter that finds a track's hits as it follows it from layer to layer.

It is a combinatorial Kalman filter that keeps one branch: on each layer it takes the best hit or a hole, and never
both. Rival candidates come only from different seeds. Tracks wait in a queue, from which a vector of them takes a step.
"""

from math import pi
from typing import NamedTuple

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, each, fetch, lane_numbers, lane_of, push, where
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, shifted
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.helix import Helix, curvature, helix_of
from trackfit.propagation.kalman import chi2_of, inverse, updated
from trackfit.propagation.navigation import NO_LAYER, next_layer_on
from trackfit.propagation.state import Matrix5, State, symmetric, transformed, widened
from trackfit.propagation.transport import cross_material, transport_on
from trackfit.tracking.layers.finder_tuning import TUNING
from trackfit.tracking.layers.following.candidates import MAX_HITS, SEED_HITS, Workspace, append_filtered
from trackfit.tracking.layers.following.hit_selection import Choice, beats_hole, select_hit
from trackfit.tracking.layers.following.overlaps import add_overlaps
from trackfit.tracking.layers.following.queued_tracks import BLANK_TRACK, NO_GAP, Estimate, Gap, Place, Track
from trackfit.tracking.layers.index.windows import compare


class FilterOptions(NamedTuple):
    sense: float  # FORWARD, or BACKWARD for reversed states
    scattering: float  # scales the scattering variance
    end_cost: float  # the most that the holes after the last hit cost
    beam_miss: float  # mm by which a track may miss the beam at the end of its path; inf if it does not head there
    within_seed: bool  # whether to skip the seed's layers, which have their hits already


@routine
def launch(
    work: Workspace,
    options: FilterOptions,
    size: int,
    wanted: bool,
    slot: int,
    layer: int,
    state: State,
    covariance: Matrix5,
    max_path: float,
    min_gain: float,
) -> int:
    """Queue tracks that start on a layer, before its material, or on NO_LAYER. Returns the queue's new size."""
    place = Place(layer, field_at(work.geometry.field, state.position), max_path)
    estimate = Estimate(state, covariance, 0.0, options.scattering)
    track = broadcast(Track(slot, place, estimate, NO_GAP, work.candidates[slot].gain, min_gain), wanted)
    return push(work.queue, size, wanted, _scattered(work.geometry, options, track, layer != NO_LAYER))


@routine
def follow(work: Workspace, options: FilterOptions, size: int) -> None:
    """Follow the queued tracks to their ends. Their candidates get the hits and the new gains."""
    for steps_left in range(MAX_HITS - 1, -1, -1):
        kept = 0
        for first in range(0, size, SINGLE_LANES):
            is_filled = lane_numbers(SINGLE_LANES) < size - first
            track, has_layer = _step(work, options, fetch(work.queue, first, size, BLANK_TRACK), is_filled)
            is_viable = (track.gap.n_holes <= TUNING.max_holes) & (track.gain - track.gap.cost >= track.min_gain)
            goes_on = has_layer & is_viable & (steps_left > 0)
            final_gain = track.gain - min(track.gap.cost, options.end_cost)
            for lane in each(where(goes_on, False, is_filled)):
                work.candidates[lane_of(track.slot, lane)].gain = lane_of(final_gain, lane)
            kept = push(work.queue, kept, goes_on, track)
        size = kept
        if size == 0:
            break


@formula
def _step(work: Workspace, options: FilterOptions, track: Track, is_filled: bool) -> tuple[Track, bool]:
    """Predict a track on its next layer, update it with the best hit there, and cross the layer's material."""
    helix = helix_of(track.estimate.state, track.place.field)
    layer, path = _next_layer(work.geometry, track, helix, is_filled)
    has_layer = layer != NO_LAYER
    if not any_of(has_layer):
        return track, has_layer
    track, jacobian = _predicted(work.geometry, track, helix, max(layer, 0), where(has_layer, path, 0.0))
    searches = has_layer & _may_give_a_hit(work, options, track)
    if not any_of(searches):
        return _scattered(work.geometry, options, track, has_layer), has_layer

    bend = curvature(track.estimate.state, track.place.field)
    choice, estimate = select_hit(work, track, jacobian, bend, options.beam_miss, searches)
    takes = beats_hole(choice.gain, choice.hole_cost)
    estimate, lever = _updated(work, options, estimate, choice.point, bend, takes)
    track = _with_hit_or_hole(work, track, estimate, choice, takes, searches)
    track = _scattered(work.geometry, options, track, where(searches, takes | choice.is_inside, has_layer))
    _add_overlaps(work, track, choice.point, bend, lever, takes)
    return track, has_layer


@formula
def _next_layer(geometry: Geometry, track: Track, helix: Helix, is_filled: bool) -> tuple[int, float]:
    """A track ends half a turn after its last hit, since a further hit could not be told from chance, nor fitted."""
    to_half_turn = (pi - track.gap.turn) / max(abs(helix.rate), ALMOST_ZERO)
    max_path = where(is_filled, min(to_half_turn, track.place.max_path), 0.0)
    state, slack = track.estimate.state, TUNING.edge_tolerance * geometry.setup.extent
    return next_layer_on(geometry.layers, geometry.stack_starts, state, helix, track.place.layer, max_path, slack)


@formula
def _predicted(geometry: Geometry, track: Track, helix: Helix, layer: int, path: float) -> tuple[Track, Matrix5]:
    """The track after a path through the field, and the Jacobian of that move."""
    before = track.estimate
    state, jacobian = transport_on(geometry.field, before.state, track.place.field, helix, path)
    covariance = transformed(jacobian, symmetric(*before.covariance))
    estimate = Estimate(state, covariance, before.var_scatter, before.scattering)
    place = Place(layer, field_at(geometry.field, state.position), track.place.max_path - path)
    gap = Gap(track.gap.cost, track.gap.n_holes, track.gap.turn + abs(helix.rate) * path)
    return Track(track.slot, place, estimate, gap, track.gain, track.min_gain), jacobian


@formula
def _may_give_a_hit(work: Workspace, options: FilterOptions, track: Track) -> bool:
    may_give = work.geometry.layers[track.place.layer].is_sensitive
    for entry in range(SEED_HITS if options.within_seed else 0):
        may_give &= work.grid.points[work.candidates[track.slot].points[entry]].layer != track.place.layer
    return may_give


@formula
def _updated(
    work: Workspace, options: FilterOptions, before: Estimate, point: int, bend: Vec, takes: bool
) -> tuple[Estimate, float]:
    """The Kalman update of the tracks that take their hit, and how far ahead of the state that hit lies."""
    residual, errors = compare(work.grid.points[point], before.state, before.covariance, bend)
    weight, scattering = inverse(errors), before.scattering
    state, covariance, _ = updated(before.state, before.covariance, residual, weight)
    if work.geometry.field.grid.peak == 0.0:  # with no field, only the residuals tell how soft a track is
        memory = TUNING.scattering_memory
        scattering = max(scattering * (memory + chi2_of(residual, weight)) / (memory + 2.0), options.scattering)
    return where(takes, Estimate(state, covariance, 0.0, scattering), before), residual.lever


@formula
def _with_hit_or_hole(
    work: Workspace, track: Track, estimate: Estimate, choice: Choice, takes: bool, searches: bool
) -> Track:
    """A hit joins the candidate and pays for the gap before it. A hole lengthens the gap."""
    for lane in each(takes):
        hit = lane_of((choice.point, choice.gain, estimate.state.qop, estimate.covariance.qop.qop), lane)
        append_filtered(work.candidates[lane_of(track.slot, lane)], *hit)
    gap, hole_cost = track.gap, where(searches, choice.hole_cost, 0.0)
    longer = Gap(gap.cost + hole_cost, gap.n_holes + (hole_cost > TUNING.edge_hole_cost), gap.turn)
    gain, gap = where(takes, (track.gain + choice.gain - gap.cost, NO_GAP), (track.gain, longer))
    return Track(track.slot, track.place, estimate, gap, gain, track.min_gain)


@formula
def _scattered(geometry: Geometry, options: FilterOptions, track: Track, crosses: bool) -> Track:
    """The track after the mean material of its layer."""
    setup, layer, before = geometry.setup, geometry.layers[max(track.place.layer, 0)], track.estimate
    qop_squared = scattering_qop_squared(setup, before.state.direction, before.state.qop, before.covariance.qop.qop)
    share = where(crosses, 1.0 + layer.overlap * layer.second_share, 0.0)
    state, after = cross_material(layer, before.state, before.covariance, setup.mass, qop_squared, options.sense, share)
    var_scatter = after.slope_u.slope_u - before.covariance.slope_u.slope_u
    covariance = widened(after, var_scatter * (before.scattering - 1.0), 0.0)
    estimate = Estimate(state, covariance, max(before.var_scatter, var_scatter), before.scattering)
    return Track(track.slot, track.place, estimate, track.gap, track.gain, track.min_gain)


@formula
def _add_overlaps(work: Workspace, track: Track, point: int, bend: Vec, lever: float, takes: bool) -> None:
    wanted = takes & (work.geometry.layers[track.place.layer].overlap > 0.0)
    if any_of(wanted):
        state, var_slope = track.estimate.state, track.estimate.covariance.slope_u.slope_u
        at_hit = State(state.position, shifted(state.direction, bend, lever), state.u, state.qop)
        add_overlaps(work, track.slot, point, at_hit, bend, var_slope, wanted)
