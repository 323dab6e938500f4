"""The final fit's Kalman filter: from a track's last hit in to the beam, through all the material on the way."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Floats, Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, keep, largest, not_, where
from trackfit.core.maths.vectors import Vec, dot
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, normal_at
from trackfit.propagation.beam import path_to_beam
from trackfit.propagation.helix import curvature, helix_of, path_to_point
from trackfit.propagation.kalman import (
    Covariance2,
    Step,
    chi2_of,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.propagation.navigation import NO_LAYER, next_layer_on
from trackfit.propagation.state import Matrix5, State, chained, diagonal, scatterer_moved, transformed
from trackfit.propagation.transport import BACKWARD, GRAZING, cross_material, transport_on
from trackfit.tracking.fitting.bundle import Bundle, Hit, entry_at, hit_at
from trackfit.tracking.fitting.starting_state import Estimate

LEAST_WEIGHT = 1e-6  # a hit that is left out keeps this much, so that it still gets its residual
KNOWN_QOP = 0.03  # a share; with a smaller error, the filter's own q/p sets the scattering


class Node(NamedTuple):
    """What the filter leaves for the smoother at one hit."""

    jacobian: Matrix5  # from the node before
    step: Step
    discount: Covariance2  # the hit's own errors minus those with which it was taken in
    frame: State  # the track's axes, at the hit's position
    layer: int


class Tally(NamedTuple):
    chi2: float
    n_measured: float  # coordinates, each counted with its hit's membership
    n_holes: int


class Leg(NamedTuple):
    """The way to the next hit or, if `to_beam`, from the first hit to the beam."""

    origin: int  # layers
    target: int
    position: Vec
    is_open: bool  # whether other layers can lie on the way


@formula
def filter_inward(geometry: Geometry, bundle: Bundle, start: Estimate, nodes: Floats) -> tuple[Estimate, Tally]:
    """The tracks reach their first hits together, so the shorter ones wait at the start until their turn comes."""
    longest, estimate, last = largest(bundle.length), start, bundle.length - 1
    tally, support_ahead = broadcast((Tally(0.0, 0.0, 0), False), last)
    hit, field = hit_at(bundle, bundle.first + last), field_at(geometry.field, start.state.position)
    origin, start_field = hit.layer, field
    for place in range(longest - 1, -2, -1):
        to_beam, is_under_way = place < 0, place <= last
        target = where(to_beam, NO_LAYER, hit.layer)
        enters = (place == last) | (target != origin)
        leg = Leg(origin, target, hit.position, (place < last) & (enters | (target == NO_LAYER)))
        estimate, field, jacobian, n_holes = _travel(geometry, estimate, field, leg, to_beam)
        if to_beam:
            break
        following = hit_at(bundle, entry_at(bundle, max(place - 1, 0)))
        leaves = (place == 0) | (hit.layer != following.layer)
        estimate, lever, support_ahead = _enter_sensor(geometry, estimate, hit, support_ahead | enters, enters)
        estimate, chi2 = _measure(estimate, field, hit, jacobian, nodes[place])
        if any_of(support_ahead & leaves):
            layer = geometry.layers[max(hit.layer, 0)]
            estimate = _cross(layer, estimate, geometry.setup.mass, 1.0 * (support_ahead & leaves), lever)
        support_ahead &= is_under_way & not_(leaves)

        counted = Tally(tally.chi2 + chi2, tally.n_measured + 2.0 * hit.weight, tally.n_holes + n_holes)
        estimate, field, tally = where(is_under_way, (estimate, field, counted), (start, start_field, tally))
        origin, hit = hit.layer, following
    return estimate, tally


@formula
def _travel(
    geometry: Geometry, estimate: Estimate, field: Vec, leg: Leg, to_beam: bool
) -> tuple[Estimate, Vec, Matrix5, int]:
    """Cross the layers on the way. Returns the estimate and the field at the end, the Jacobian, and the holes."""
    setup, current, is_open = geometry.setup, leg.origin, leg.is_open
    whole, n_holes, moves = broadcast((diagonal(1.0, 1.0, 1.0, 1.0, 1.0), 0, True), current)
    for steps in range(2 * len(geometry.layers) + 2):
        state, covariance, qop_squared = estimate
        helix = helix_of(state, field)
        if to_beam:
            path = where(moves & setup.has_beam, max(path_to_beam(setup, helix), 0.0), 0.0)
        else:
            path = where(moves, path_to_point(helix, leg.position), 0.0)
        between, nearer, limit = broadcast(NO_LAYER, path), path, where(is_open, path, 0.0)
        if any_of(limit > 0.0):
            between, nearer = next_layer_on(
                geometry.layers, geometry.stack_starts, state, helix, current, limit, 0.0, leg.target
            )
        moves = between != NO_LAYER

        state, jacobian = transport_on(geometry.field, state, field, helix, where(moves, nearer, path))
        field, covariance = field_at(geometry.field, state.position), transformed(jacobian, covariance)
        whole = chained(jacobian, whole) if steps else jacobian
        is_known = covariance.qop.qop < (KNOWN_QOP * state.qop) ** 2
        estimate = Estimate(state, covariance, where(is_known, state.qop**2, qop_squared))
        if not any_of(moves):
            break
        current = where(moves, between, current)
        layer = geometry.layers[max(current, 0)]
        estimate = _cross(layer, estimate, setup.mass, 1.0 * moves, _to_support(layer, state, broadcast(0.0, path)))
        n_holes += moves & layer.is_sensitive
    return estimate, field, whole, n_holes


@formula
def _enter_sensor(
    geometry: Geometry, estimate: Estimate, hit: Hit, support_ahead: bool, is_first: bool
) -> tuple[Estimate, float, bool]:
    """A layer's material comes once, before or after its hits; each further hit adds that of its sensor.

    Also returns the path to the layer's support, and whether that is still to be crossed.
    """
    is_on_layer = hit.layer != NO_LAYER
    if not any_of(is_on_layer):
        return estimate, broadcast(0.0, hit.height), is_on_layer
    layer = geometry.layers[max(hit.layer, 0)]
    lever = _to_support(layer, estimate.state, hit.height)
    is_behind = support_ahead & (lever <= 0.0)
    share = where(is_on_layer, where(is_first, 0.0, layer.second_share * hit.weight) + is_behind, 0.0)
    estimate = _cross(layer, estimate, geometry.setup.mass, share, where(share >= 1.0, lever, 0.0))
    return estimate, lever, is_on_layer & support_ahead & not_(is_behind)


@formula
def _to_support(layer: Record, state: State, height: float) -> float:
    """The signed path from a point at some height above a layer to the layer's support."""
    rise = layer.support_height - height
    if not any_of(abs(rise) < inf):
        return broadcast(0.0, rise)
    climb = dot(normal_at(layer, state.position), state.direction)
    return where(abs(rise) < inf, rise * climb / max(climb * climb, GRAZING**2), 0.0)


@formula
def _cross(layer: Record, estimate: Estimate, mass: float, share: float, lever: float) -> Estimate:
    """A share of a layer's material, which lies `lever` mm further along the track."""
    state, before, qop_squared = estimate
    state, after = cross_material(layer, state, before, mass, qop_squared, BACKWARD, share)
    return Estimate(state, scatterer_moved(after, after.slope_u.slope_u - before.slope_u.slope_u, lever), qop_squared)


@formula
def _measure(estimate: Estimate, field: Vec, hit: Hit, jacobian: Matrix5, node: Floats) -> tuple[Estimate, float]:
    """Take in a hit, fill in its node, and also return its chi2. A membership below 1 widens the hit's errors."""
    state, covariance, qop_squared = estimate
    residual = residual_of(state, curvature(state, field), hit.position)
    errors, widening = hit_errors(state, hit.errors), 1.0 / max(hit.weight, LEAST_WEIGHT)
    weight = inverse(summed(track_errors(covariance, residual.lever), errors, widening))
    frame = State(hit.position, state.direction, state.u, state.qop)
    state, covariance, step = updated(state, covariance, residual, weight)
    keep(node, Node(jacobian, step, summed(errors, errors, -widening), frame, hit.layer))
    return Estimate(state, covariance, qop_squared), where(hit.weight > LEAST_WEIGHT, chi2_of(residual, weight), 0.0)
