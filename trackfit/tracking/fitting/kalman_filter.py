"""The final fit's Kalman filter: from a track's last hit in to its origin, through all the material on the way."""

from math import copysign, inf, log
from typing import NamedTuple

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, keep, largest, not_, where
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, dot, load, minus
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import path_to_axis, path_to_beam
from trackfit.propagation.helix import Helix, curvature, path_on_to_point, path_to_point
from trackfit.propagation.kalman import (
    ZERO5,
    Covariance2,
    Residual,
    Update,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.propagation.line_crossing import crossing_of, in_two_dimensions, track_variance
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import PropagatedTrack, Step, helix_ahead, step_to_next_layer
from trackfit.propagation.state import Matrix5, State, chained, diagonal, mixed, transposed
from trackfit.tracking.fitting.bundle import Bundle, Hit, entry_at, hit_at, n_coordinates
from trackfit.tracking.fitting.fit_material import (
    Estimate,
    Passed,
    enter_sensor,
    path_to_support,
    share_after_origin,
    through_layer,
    through_medium,
)
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.fitting.trials import NO_ENTRY, store_leg
from trackfit.tracking.lines import line_of, side_variance

MIN_MEMBERSHIP = 1e-6  # a hit that is left out keeps this much, so that it still gets its residual


class FitNode(NamedTuple):
    """What the filter leaves for the smoother at one hit."""

    jacobian: Matrix5  # from the node before
    update: Update
    error_correction: Covariance2  # the hit's own covariance minus the widened one with which it was taken in
    frame: State  # the track's axes, at the hit's position
    layer: int


class FitQuality(NamedTuple):
    chi2: float
    log_determinant: float  # of the residuals' covariances, over those of the hits
    n_measured: float  # coordinates, each counted with its hit's membership
    n_holes: int


class Destination(NamedTuple):
    """The next hit. From the first hit on it is the track's origin, whose position is NaN if that is the beam."""

    layer: int
    position: Vec
    entry: int
    may_cross_layers: bool  # False between two hits on one layer
    is_leg: bool  # False on the way from the starting state to the last hit


@formula
def filter_inward(
    geometry: Geometry, bundle: Bundle, trial: Record, start: Estimate, nodes: Floats, legs: Records
) -> tuple[Estimate, FitQuality]:
    """Filter each track from its last hit to its origin, and leave a node at each hit.

    The tracks reach their first hits together, so the shorter ones wait at their starts until their turn comes.
    """
    longest, estimate, last = largest(bundle.length), start, bundle.length - 1
    quality, support_ahead = broadcast((FitQuality(0.0, 0.0, 0.0, 0), False), last)
    hit = hit_at(bundle, bundle.first + last)
    for place in range(longest - 1, -2, -1):
        to_origin, is_under_way = place < 0, place <= last
        goal = hit.layer, hit.position, bundle.first + place
        if to_origin:
            goal = broadcast((NO_LAYER, load(trial.origin), NO_ENTRY), last)
        target, position, entry = goal
        enters = (place == last) | (target != estimate.track.layer)
        enters |= _are_apart(geometry, hit, estimate.track.state.position)
        destination = Destination(
            target, position, entry, (place < last) & (enters | (target == NO_LAYER)), place < last
        )
        estimate, jacobian, n_holes = _propagate(geometry, trial, estimate, destination, to_origin, legs)
        if to_origin:
            break
        following = hit_at(bundle, entry_at(bundle, max(place - 1, 0)))
        leaves = (place == 0) | (hit.layer != following.layer) | _are_apart(geometry, hit, following.position)
        estimate, lever, support_ahead = enter_sensor(geometry, trial, estimate, hit, support_ahead | enters, enters)
        estimate, chi2, log_determinant = _update(estimate, hit, bundle.lines, jacobian, nodes[place])
        if any_of(support_ahead & leaves):
            estimate = through_layer(geometry, trial, estimate, 1.0 * (support_ahead & leaves), lever)
        support_ahead &= is_under_way & not_(leaves)

        n_measured = quality.n_measured + n_coordinates(bundle.lines, hit.number) * hit.membership
        log_determinant += quality.log_determinant
        counted = FitQuality(quality.chi2 + chi2, log_determinant, n_measured, quality.n_holes + n_holes)
        estimate, quality = where(is_under_way, (estimate, counted), (start, quality))
        hit = following
    return estimate, quality


@formula
def _are_apart(geometry: Geometry, hit: Hit, position: Vec) -> bool:
    """Whether a position on the hit's layer lies on another crossing of it, as after a looper has turned back."""
    offset = minus(hit.position, position)
    return (dot(offset, offset) > geometry.setup.longest_reach**2) & (hit.layer != NO_LAYER)


@formula
def _propagate(
    geometry: Geometry, trial: Record, estimate: Estimate, destination: Destination, to_origin: bool, legs: Records
) -> tuple[Estimate, Matrix5, int]:
    """Go to the destination through the layers on the way. Also returns the Jacobian and the number of holes."""
    jacobian, n_holes, moves = broadcast((diagonal(1.0, 1.0, 1.0, 1.0, 1.0), 0, True), destination.layer)
    setup, left = geometry.setup, estimate.track.layer
    for steps in range(2 * len(geometry.layers) + 2):
        helix = helix_ahead(estimate.track)
        path = (
            _path_to_origin(setup, helix, destination) if to_origin else path_on_to_point(helix, destination.position)
        )
        path = where(moves, path, 0.0)
        # A target that lies just beyond the origin is partly crossed.
        limit = where(destination.may_cross_layers & (path > 0.0), path + to_origin * setup.target_depth, 0.0)
        step = step_to_next_layer(geometry, estimate.track, helix, limit, 0.0, destination.layer, path)
        jacobian = _with_matter(jacobian, estimate)
        if len(legs):
            _note_leg(legs, trial, estimate, jacobian, step.path, destination.entry)
        jacobian = chained(step.jacobian, jacobian) if steps else _after_matter(step.jacobian, estimate)
        estimate = _stepped(estimate, step, moves, destination.is_leg)
        if setup.medium_per_mm:
            estimate = where(moves, through_medium(setup, trial, estimate, step), estimate)
        moves = step.meets_layer
        if not any_of(moves):
            break
        state, index = estimate.track.state, estimate.track.layer
        layer = geometry.layers[max(index, 0)]
        # Hits on layers in one place, as on the two sides of a sensor, come in any order, so neither makes a hole.
        is_twin = _are_twins(geometry.layers, index, left) | _are_twins(geometry.layers, index, destination.layer)
        share, lever = 1.0 * (moves & not_(is_twin)), path_to_support(layer, state, broadcast(0.0, path))
        if to_origin:
            share *= share_after_origin(geometry, estimate.track, path - step.path)
        estimate = through_layer(geometry, trial, estimate, share, lever)
        n_holes += (share > 0.0) & layer.is_sensitive
    (state, covariance, field, _), qop_squared, passed = estimate
    return (
        Estimate(PropagatedTrack(state, covariance, field, destination.layer), qop_squared, passed),
        jacobian,
        n_holes,
    )


@routine
def _path_to_origin(setup: Record, helix: Helix, destination: Destination) -> float:
    """To the vertex if there is one, or else to the beam, or else to the z axis if the layers surround it."""
    path, has_vertex = broadcast(0.0, helix.rate), abs(destination.position.x) < inf
    if setup.has_beam:
        path = path_to_beam(setup, helix)
    elif setup.surrounds:
        path = path_to_axis(helix)
    if any_of(has_vertex):
        path = where(has_vertex, path_to_point(helix, where(has_vertex, destination.position, helix.origin)), path)
    return max(path, 0.0)


@formula
def _stepped(estimate: Estimate, step: Step, moves: bool, is_leg: bool) -> Estimate:
    """A track that only waits for the others keeps all its digits."""
    (state, covariance, field, layer), passed = step.track, estimate.passed
    track = PropagatedTrack(state, covariance, where(moves, field, estimate.track.field), layer)
    is_known = moves & (track.covariance.qop.qop < (FIT.known_qop * track.state.qop) ** 2)
    passed = Passed(passed.radiation_lengths, passed.qop_factor, 1.0, passed.n_legs + (moves & is_leg))
    return Estimate(track, where(is_known, track.state.qop**2, estimate.qop_squared), broadcast(passed, step.path))


@formula
def _with_matter(jacobian: Matrix5, estimate: Estimate) -> Matrix5:
    """A Jacobian, followed by the matter that the estimate has just crossed."""
    u, v, slope_u, slope_v, qop = jacobian
    return Matrix5(u, v, slope_u, slope_v, mixed(estimate.passed.qop_derivative, qop, 0.0, ZERO5))


@formula
def _after_matter(jacobian: Matrix5, estimate: Estimate) -> Matrix5:
    """The same in the other order."""
    return transposed(_with_matter(transposed(jacobian), estimate))


@routine
def _note_leg(legs: Records, trial: Record, estimate: Estimate, jacobian: Matrix5, path: float, entry: int) -> None:
    """A track that makes no step writes to its next free row, and one that has used up its rows writes to a spare."""
    leg = legs[trial.first_leg + min(estimate.passed.n_legs, trial.max_legs)]
    store_leg(leg, estimate.track, jacobian, estimate.qop_squared)
    leg.path, leg.entry = path, entry


@formula
def _are_twins(layers: Records, index: int, other: int) -> bool:
    one, two = layers[max(index, 0)], layers[max(other, 0)]
    return (other != NO_LAYER) & (other != index) & (one.level == two.level) & (one.kind == two.kind) & one.is_sensitive


@formula
def _update(
    estimate: Estimate, hit: Hit, lines: Records | None, jacobian: Matrix5, node: Floats
) -> tuple[Estimate, float, float]:
    """Take in a hit and fill in its node. Also returns its two terms of the FitQuality.

    A membership below 1 widens the hit's errors.
    """
    (state, covariance, field, layer), qop_squared, (material, qop_factor, _, n_legs) = estimate
    residual = residual_of(state, curvature(state, field), hit.position)
    errors, widening = hit_errors(state, hit.errors), 1.0 / max(hit.membership, MIN_MEMBERSHIP)
    weight = inverse(summed(track_errors(covariance, residual.lever), errors, widening))
    own_share = determinant(weight) * determinant(errors) * widening**2  # the hit's, of the residual's covariance
    if lines is not None:
        line = lines[hit.number]
        as_line = _compare_with_line(estimate.track, line, widening)
        residual, weight, errors = where(line.half_length > 0.0, as_line, (residual, weight, errors))
        own_share = where(
            line.half_length > 0.0, (weight.uu + weight.vv) * (errors.uu + errors.vv) * widening, own_share
        )
    frame, jacobian = State(hit.position, state.direction, state.u, state.qop), _with_matter(jacobian, estimate)
    state, covariance, update = updated(state, covariance, residual, weight)
    keep(node, FitNode(jacobian, update, summed(errors, errors, -widening), frame, hit.layer))
    chi2 = where(hit.membership > MIN_MEMBERSHIP, chi2_of(residual, weight), 0.0)
    passed = broadcast(Passed(material, qop_factor, 1.0, n_legs), material)
    estimate = Estimate(PropagatedTrack(state, covariance, field, layer), qop_squared, passed)
    return estimate, chi2, -log(max(own_share, ALMOST_ZERO))


@formula
def _compare_with_line(
    track: PropagatedTrack, line: Record, widening: float
) -> tuple[Residual, Covariance2, Covariance2]:
    """The residual, its weight and the hit's errors. A wire's two sides count as one hit at their weighted mean."""
    state = track.state
    crossing = crossing_of(state, curvature(state, track.field), line_of(line))
    side = line.side * copysign(1.0, dot(load(line.heading), state.direction))
    variance = line.variance * crossing.cosine**2 + side_variance(line.radius, side)
    weight = 1.0 / (track_variance(crossing, track.covariance) + widening * variance)
    residual, weights = in_two_dimensions(crossing, crossing.distance - side * line.radius, weight)
    return residual, weights, in_two_dimensions(crossing, 0.0, variance)[1]
