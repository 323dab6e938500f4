"""The final fit's Kalman filter: from a track's last hit in to the beam, through all the material on the way."""

from math import copysign, inf
from typing import NamedTuple

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, keep, largest, not_, where
from trackfit.core.maths.vectors import Vec, dot, load
from trackfit.detector.geometry import Geometry, normal_at
from trackfit.propagation.beam import path_to_beam
from trackfit.propagation.helix import curvature, path_to_point
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    Update,
    chi2_of,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.propagation.line_crossing import crossing_of, in_two_dimensions, track_variance
from trackfit.propagation.material_effects import BACKWARD, GRAZING
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import PropagatedTrack, cross_layer, helix_ahead, step_to_next_layer
from trackfit.propagation.state import Matrix5, State, chained, diagonal, scatterer_moved
from trackfit.tracking.fitting.bundle import Bundle, Hit, entry_at, hit_at, n_coordinates
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.fitting.starting_state import Estimate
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
    n_measured: float  # coordinates, each counted with its hit's membership
    n_holes: int


class Destination(NamedTuple):
    """The next hit. On the way from the first hit to the beam, its layer is NO_LAYER and its position is not used."""

    layer: int
    position: Vec
    may_cross_layers: bool  # False between two hits on one layer


@formula
def filter_inward(geometry: Geometry, bundle: Bundle, start: Estimate, nodes: Floats) -> tuple[Estimate, FitQuality]:
    """Filter each track from its last hit to the beam, and leave a node at each hit.

    The tracks reach their first hits together, so the shorter ones wait at their starts until their turn comes.
    """
    longest, estimate, last = largest(bundle.length), start, bundle.length - 1
    quality, support_ahead = broadcast((FitQuality(0.0, 0.0, 0), False), last)
    hit = hit_at(bundle, bundle.first + last)
    for place in range(longest - 1, -2, -1):
        to_beam, is_under_way = place < 0, place <= last
        target = where(to_beam, NO_LAYER, hit.layer)
        enters = (place == last) | (target != estimate.track.layer)
        destination = Destination(target, hit.position, (place < last) & (enters | (target == NO_LAYER)))
        estimate, jacobian, n_holes = _propagate(geometry, estimate, destination, to_beam)
        if to_beam:
            break
        following = hit_at(bundle, entry_at(bundle, max(place - 1, 0)))
        leaves = (place == 0) | (hit.layer != following.layer)
        estimate, lever, support_ahead = _enter_sensor(geometry, estimate, hit, support_ahead | enters, enters)
        estimate, chi2 = _update(estimate, hit, bundle.lines, jacobian, nodes[place])
        if any_of(support_ahead & leaves):
            estimate = _cross_material(geometry, estimate, 1.0 * (support_ahead & leaves), lever)
        support_ahead &= is_under_way & not_(leaves)

        n_measured = quality.n_measured + n_coordinates(bundle.lines, hit.number) * hit.membership
        counted = FitQuality(quality.chi2 + chi2, n_measured, quality.n_holes + n_holes)
        estimate, quality = where(is_under_way, (estimate, counted), (start, quality))
        hit = following
    return estimate, quality


@formula
def _propagate(
    geometry: Geometry, estimate: Estimate, destination: Destination, to_beam: bool
) -> tuple[Estimate, Matrix5, int]:
    """Go to the destination through the layers on the way. Also returns the Jacobian and the number of holes."""
    jacobian, n_holes, moves = broadcast((diagonal(1.0, 1.0, 1.0, 1.0, 1.0), 0, True), destination.layer)
    origin = estimate.track.layer
    for steps in range(2 * len(geometry.layers) + 2):
        helix = helix_ahead(estimate.track)
        if to_beam:
            path = where(moves & geometry.setup.has_beam, max(path_to_beam(geometry.setup, helix), 0.0), 0.0)
        else:
            path = where(moves, path_to_point(helix, destination.position), 0.0)
        limit = where(destination.may_cross_layers, path, 0.0)
        step = step_to_next_layer(geometry, estimate.track, helix, limit, 0.0, destination.layer, path)
        track, moves = step.track, step.meets_layer
        jacobian = chained(step.jacobian, jacobian) if steps else step.jacobian
        is_known = track.covariance.qop.qop < (FIT.known_qop * track.state.qop) ** 2
        estimate = Estimate(track, where(is_known, track.state.qop**2, estimate.qop_squared))
        if not any_of(moves):
            break
        layer = geometry.layers[max(track.layer, 0)]
        lever = _path_to_support(layer, track.state, broadcast(0.0, path))
        # Hits on layers in one place, as on the two sides of a sensor, come in any order, so neither makes a hole.
        is_twin = _are_twins(geometry.layers, track.layer, origin) | _are_twins(
            geometry.layers, track.layer, destination.layer
        )
        estimate = _cross_material(geometry, estimate, 1.0 * (moves & not_(is_twin)), lever)
        n_holes += moves & not_(is_twin) & layer.is_sensitive
    (state, covariance, field, _), qop_squared = estimate
    return Estimate(PropagatedTrack(state, covariance, field, destination.layer), qop_squared), jacobian, n_holes


@formula
def _are_twins(layers: Records, index: int, other: int) -> bool:
    one, two = layers[max(index, 0)], layers[max(other, 0)]
    return (other != NO_LAYER) & (other != index) & (one.level == two.level) & (one.kind == two.kind) & one.is_sensitive


@formula
def _enter_sensor(
    geometry: Geometry, estimate: Estimate, hit: Hit, support_ahead: bool, is_first: bool
) -> tuple[Estimate, float, bool]:
    """Cross the material that comes before a hit. Also returns the path to the support, and whether that is ahead.

    A layer's support and first sensor are crossed once, before or after its hits. Each further hit adds a sensor.
    """
    is_on_layer = hit.layer != NO_LAYER
    if not any_of(is_on_layer):
        return estimate, broadcast(0.0, hit.height), is_on_layer
    layer = geometry.layers[max(hit.layer, 0)]
    lever = _path_to_support(layer, estimate.track.state, hit.height)
    is_behind = support_ahead & (lever <= 0.0)
    share = where(is_on_layer, where(is_first, 0.0, layer.second_share * hit.membership) + is_behind, 0.0)
    estimate = _cross_material(geometry, estimate, share, where(share >= 1.0, lever, 0.0))
    return estimate, lever, is_on_layer & support_ahead & not_(is_behind)


@formula
def _path_to_support(layer: Record, state: State, height: float) -> float:
    """The signed path from a point at some height above a layer to the layer's support."""
    rise = layer.support_height - height
    if not any_of(abs(rise) < inf):
        return broadcast(0.0, rise)
    incidence = dot(normal_at(layer, state.position), state.direction)
    return where(abs(rise) < inf, rise * incidence / max(incidence * incidence, GRAZING**2), 0.0)


@formula
def _cross_material(geometry: Geometry, estimate: Estimate, share: float, lever: float) -> Estimate:
    """Cross a share of the current layer's material, which lies `lever` mm further along the track."""
    track, qop_squared = estimate
    track, var_scattering = cross_layer(geometry, track, geometry.setup.mass, qop_squared, BACKWARD, share)
    covariance = scatterer_moved(track.covariance, var_scattering, lever)
    return Estimate(PropagatedTrack(track.state, covariance, track.field, track.layer), qop_squared)


@formula
def _update(
    estimate: Estimate, hit: Hit, lines: Records | None, jacobian: Matrix5, node: Floats
) -> tuple[Estimate, float]:
    """Take in a hit, fill in its node, and also return its chi2. A membership below 1 widens the hit's errors."""
    (state, covariance, field, layer), qop_squared = estimate
    residual = residual_of(state, curvature(state, field), hit.position)
    errors, widening = hit_errors(state, hit.errors), 1.0 / max(hit.membership, MIN_MEMBERSHIP)
    weight = inverse(summed(track_errors(covariance, residual.lever), errors, widening))
    if lines is not None:
        line = lines[hit.number]
        as_line = _compare_with_line(estimate.track, line, widening)
        residual, weight, errors = where(line.half_length > 0.0, as_line, (residual, weight, errors))
    frame = State(hit.position, state.direction, state.u, state.qop)
    state, covariance, update = updated(state, covariance, residual, weight)
    keep(node, FitNode(jacobian, update, summed(errors, errors, -widening), frame, hit.layer))
    chi2 = where(hit.membership > MIN_MEMBERSHIP, chi2_of(residual, weight), 0.0)
    return Estimate(PropagatedTrack(state, covariance, field, layer), qop_squared), chi2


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
