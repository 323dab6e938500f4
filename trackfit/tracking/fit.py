"""The final fit of one track: a Kalman filter from the last hit in to the beam, and a smoother for the residuals.

It starts from the hits alone, with errors so wide that the start does not count, so a refit changes nothing.
"""

from math import isfinite, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import Vec, cross, dot, load, scaled, shifted, store
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, local_axes, normal_at
from trackfit.tracking.columns import NOT_CONVERGED, POOR_FIT, SOUND, TOO_FEW_HITS, describe_track
from trackfit.tracking.helix import curvature, helix_of, path_to_point
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import (
    Errors,
    Residual,
    Step,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    smoothed,
    summed,
    track_errors,
    updated,
)
from trackfit.tracking.navigation import NO_LAYER, next_layer_on
from trackfit.tracking.source import path_to_beam, scattering_qop_squared
from trackfit.tracking.start import Track, start_of
from trackfit.tracking.state import (
    Five,
    Matrix,
    State,
    applied,
    chained,
    diagonal,
    kink_moved,
    load_five,
    load_matrix,
    reversed_covariance,
    reversed_state,
    store_five,
    store_matrix,
    transformed,
    transposed,
    v_axis,
)
from trackfit.tracking.transport import BACKWARD, GRAZING, cross_material, transport_on

LEAST_WEIGHT = 1e-6  # a hit that is left out keeps this much, so that it still gets its residual
MOST_ITERATIONS = 4
POOR_CHI2_PER_NDF = 25.0  # a slow proton, fitted as a pion, stays below this

# A hit minus the track fitted without it, in the hit's layer; its pulls and variances along the layer's two axes.
MISS = [("miss", "f8", 3), ("chi2", "f8"), ("pull", "f4", 2), ("variance", "f4", 2)]
# One hit of the track: what the filter leaves for the smoother, and what the smoother finds.
NODE = np.dtype(
    [
        ("jacobian", "f8", (5, 5)),  # from the node before
        ("gain_u", "f8", 5),
        ("gain_v", "f8", 5),
        *((name, "f8", 3) for name in ("residual", "weight", "discount", "u", "direction")),
        *MISS,
        ("spread", "f8"),  # the determinant of its covariance, on the layer
    ]
)


@routine
def fit_track(geometry: Geometry, hits: Records, track: Track, nodes: Records, row: Record) -> None:
    """Fill in the track's row, and each node's miss, chi2 and spread."""
    state, covariance, qop_squared, has_momentum, enough_hits = start_of(geometry, hits, track, row)
    row.status = NOT_CONVERGED
    for _ in range(MOST_ITERATIONS):
        end, end_covariance = _filter(geometry, hits, track, nodes, row, state, covariance, qop_squared)
        # The three-hit momentum is nearly always close enough for the material and for the linearisation.
        shift = abs(end.qop - state.qop)
        if not has_momentum or shift <= 0.1 * abs(end.qop) + 2.0 * sqrt(end_covariance.qop.qop):
            row.status = SOUND
            break
        state = State(state.position, state.direction, state.u, end.qop)
        qop_squared = scattering_qop_squared(geometry.setup, end.direction, end.qop, end_covariance.qop.qop)
    _smooth(geometry, hits, track, nodes)

    row.ndf += -5.0 if has_momentum else -4.0
    if row.chi2 > POOR_CHI2_PER_NDF * (row.ndf + 2.0):
        row.status = POOR_FIT
    if not isfinite(row.chi2 + end_covariance.u.u + end_covariance.v.v):
        row.status = NOT_CONVERGED
    if not enough_hits:
        row.status, row.ndf = TOO_FEW_HITS, max(row.ndf, 0.0)
    field = field_at(geometry.field, end.position)
    describe_track(row, reversed_state(end), reversed_covariance(end_covariance), field, has_momentum)


@routine
def _filter(
    geometry: Geometry,
    hits: Records,
    track: Track,
    nodes: Records,
    row: Record,
    state: State,
    covariance: Matrix,
    qop_squared: float,
) -> tuple[State, Matrix]:
    """Take in the hits from the last to the first, then go on to the beam. Counts chi2, measurements and holes."""
    setup, place, current = geometry.setup, len(track.members) - 1, NO_LAYER
    row.chi2 = row.ndf = 0.0
    row.n_holes, field = 0, field_at(geometry.field, state.position)
    since_node, fresh, support_ahead = diagonal(1.0, 1.0, 1.0, 1.0, 1.0), True, False
    for _ in range(len(track.members) * (2 * len(geometry.layers) + 2) + 1):
        hit = hits[track.members[max(place, 0)]]
        helix = helix_of(state, field)
        if place >= 0:
            path, target = path_to_point(helix, load(hit.position)), hit.layer
        else:
            path, target = max(path_to_beam(setup, helix), 0.0) if setup.has_beam else 0.0, NO_LAYER
        between = NO_LAYER
        if place < len(track.members) - 1 and (target != current or target == NO_LAYER):
            between, nearer = next_layer_on(geometry.layers, geometry.stack_starts, state, helix, current, path, 0.0)
            between, path = (between, nearer) if between != target else (NO_LAYER, path)
        state, jacobian = transport_on(geometry.field, state, field, helix, path)
        field = field_at(geometry.field, state.position)
        covariance = transformed(jacobian, covariance)
        since_node, fresh = jacobian if fresh else chained(jacobian, since_node), False

        if between == NO_LAYER and place < 0:
            break
        qop_squared = state.qop**2 if covariance.qop.qop < (0.03 * state.qop) ** 2 else qop_squared
        if between != NO_LAYER:
            layer, current = geometry.layers[between], between
            state, covariance = _cross(
                layer, state, covariance, setup.mass, qop_squared, 1.0, _to_support(layer, state, 0.0)
            )
            row.n_holes += place >= 0 and layer.is_sensitive
            continue

        # A layer's material comes once, before or after its hits; each further hit adds that of its sensor.
        lever = 0.0
        if target != NO_LAYER:
            layer = geometry.layers[target]
            lever, share = _to_support(layer, state, hit.height), 0.0
            if target == current:
                share = layer.second_share * track.weights[place]
            support_ahead = support_ahead or target != current
            if support_ahead and lever <= 0.0:
                share, support_ahead = share + 1.0, False
            state, covariance = _cross(
                layer, state, covariance, setup.mass, qop_squared, share, lever if share >= 1.0 else 0.0
            )
        store_matrix(nodes[place].jacobian, since_node)
        state, covariance = _measure(field, hit, track.weights[place], nodes[place], row, state, covariance)
        current, place, fresh = target, place - 1, True
        if support_ahead and (place < 0 or hits[track.members[place]].layer != target):
            state, covariance = _cross(geometry.layers[target], state, covariance, setup.mass, qop_squared, 1.0, lever)
            support_ahead = False
    return state, covariance


@formula
def _to_support(layer: Record, state: State, height: float) -> float:
    """The signed path from a point at some height above a layer to the layer's support."""
    if not isfinite(layer.support_height):
        return 0.0
    climb = dot(normal_at(layer, state.position), state.direction)
    return (layer.support_height - height) * climb / max(climb * climb, GRAZING**2)


@formula
def _cross(
    layer: Record, state: State, before: Matrix, mass: float, qop_squared: float, share: float, lever: float
) -> tuple[State, Matrix]:
    state, after = cross_material(layer, state, before, mass, qop_squared, BACKWARD, share)
    return state, kink_moved(after, after.slope_u.slope_u - before.slope_u.slope_u, lever)


@formula
def _measure(
    field: Vec, hit: Record, weight: float, node: Record, row: Record, state: State, covariance: Matrix
) -> tuple[State, Matrix]:
    """A membership below 1 widens the hit's errors."""
    residual = residual_of(state, curvature(state, field), load(hit.position))
    errors, widening = hit_errors(state, ellipsoid_of(hit)), 1.0 / max(weight, LEAST_WEIGHT)
    inverse_errors = inverse(summed(track_errors(covariance, residual.lever), errors, widening))
    row.chi2 += chi2_of(residual, inverse_errors) if weight > LEAST_WEIGHT else 0.0
    row.ndf += 2.0 * weight
    store(node.u, state.u)
    store(node.direction, state.direction)
    node.discount[0], node.discount[1], node.discount[2] = summed(errors, errors, -widening)
    node.residual[0], node.residual[1], node.residual[2] = residual
    node.weight[0], node.weight[1], node.weight[2] = inverse_errors
    state, covariance, step = updated(state, covariance, residual, inverse_errors)
    store_five(node.gain_u, step.gain_u)
    store_five(node.gain_v, step.gain_v)
    return state, covariance


@formula
def _smooth(geometry: Geometry, hits: Records, track: Track, nodes: Records) -> None:
    pull, information = Five(0.0, 0.0, 0.0, 0.0, 0.0), diagonal(0.0, 0.0, 0.0, 0.0, 0.0)
    for place in range(len(track.members)):
        node, hit = nodes[place], hits[track.members[place]]
        residual = Residual(node.residual[0], node.residual[1], node.residual[2])
        step = Step(residual, _errors(node.weight), load_five(node.gain_u), load_five(node.gain_v))
        pull, information, miss, weight = smoothed(step, pull, information)
        back = transposed(load_matrix(node.jacobian))
        pull, information = applied(back, pull), transformed(back, information)

        _store_miss(geometry.layers, hit, node, miss, summed(inverse(weight), _errors(node.discount), 1.0))


@formula
def _store_miss(layers: Records, hit: Record, node: Record, miss: Residual, errors: Errors) -> None:
    """Carry a miss along the track, from the plane across it into the hit's layer."""
    state = State(load(hit.position), load(node.direction), load(node.u), 0.0)
    axis_u, axis_v = (
        (state.u, v_axis(state)) if hit.layer == NO_LAYER else local_axes(layers[hit.layer], state.position)
    )
    climb = dot(cross(axis_u, axis_v), state.direction)
    climb = climb if abs(climb) > GRAZING else GRAZING
    # What one mm along each of the layer's axes is in the track's frame, inverted.
    per_u = Residual(dot(axis_v, v_axis(state)) / climb, -dot(axis_v, state.u) / climb, 0.0)
    per_v = Residual(-dot(axis_u, v_axis(state)) / climb, dot(axis_u, state.u) / climb, 0.0)
    along_u, along_v = per_u.u * miss.u + per_u.v * miss.v, per_v.u * miss.u + per_v.v * miss.v
    store(node.miss, shifted(scaled(axis_u, along_u), axis_v, along_v))
    node.variance[0], node.variance[1] = chi2_of(per_u, errors), chi2_of(per_v, errors)
    node.pull[0], node.pull[1] = along_u / sqrt(node.variance[0]), along_v / sqrt(node.variance[1])
    node.chi2, node.spread = chi2_of(miss, inverse(errors)), determinant(errors) / climb**2


@formula
def _errors(values: Floats) -> Errors:
    return Errors(values[0], values[1], values[2])
