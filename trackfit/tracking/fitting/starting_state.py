"""Where the final fit begins: a helix through three of the hits, with errors so wide that it does not count."""

from math import pi, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, largest, not_, where
from trackfit.core.maths.vectors import Vec, cross, dot, minus, norm, scaled, shifted, store, unit
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import Geometry
from trackfit.detector.materials import scattering_variance
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import hit_errors, summed
from trackfit.propagation.material_effects import slant
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import start_track
from trackfit.propagation.state import State, diagonal, reversed_state, state_at
from trackfit.tracking.fitting.bundle import Bundle, Hit, entry_at, hit_at, membership_at, position_at
from trackfit.tracking.fitting.fit_material import NOTHING_PASSED, Estimate
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.three_points import arc_through

UNKNOWN_QOP = 1e3  # the error, per GeV, of a q/p that nothing has measured
MIN_DISTANCE = 1e-6  # mm, below which two hits count as one point
FIELD_SAMPLES = 8  # of a map, between the first hit and the last
TURNING_BACK = 0.5  # a track has made half a turn when the squared distance from its end has fallen by this factor
SAME_CROSSING = 0.05  # rad, within which a looper's hits lie on overlapping sensors


@routine
def starting_estimate(
    geometry: Geometry, bundle: Bundle, mass: float, row: Record, unmeasured: Vec
) -> tuple[Estimate, bool, bool]:
    """The reversed state at the end of the helix through the track's first, middle and last hits.

    Also returns whether the hits measure a momentum, and whether they are enough for a fit.
    """
    first, middle, last = _three_hits(geometry.field, bundle, row)
    span = minus(last.position, first.position)
    field = _mean_field(geometry.field, first.position, span)
    # Parallel lines see only the bending by the field along them.
    field = where(dot(unmeasured, unmeasured) > 0.0, scaled(unmeasured, dot(field, unmeasured)), field)
    clearance = min(norm(minus(middle.position, first.position)), norm(minus(middle.position, last.position)))
    has_middle = clearance > MIN_DISTANCE
    has_momentum = _is_bent(first, last, field)
    bend_at, bending = where(has_momentum & has_middle, (middle, field), (first, Vec(0.0, 0.0, 0.0)))
    state, rough = arc_through(first, bend_at, last, bending, 0.0, UNKNOWN_QOP**2)
    qop_squared = scattering_qop_squared(geometry.setup, state.direction, state.qop, rough.qop.qop)

    material = _material_at(geometry, middle, unit(span)) + geometry.setup.medium_per_mm * norm(span) / bundle.length
    var_scattering = FIT.start_scatterings * bundle.length * scattering_variance(qop_squared, mass, material + 1e-12)
    if geometry.field.grid.is_map:  # the true path is no helix
        var_scattering += (0.1 * norm(curvature(state, field)) * norm(span)) ** 2
    var_hits = FIT.start_inflation * (
        first.errors.xx + first.errors.yy + first.errors.zz + last.errors.xx + last.errors.yy + last.errors.zz
    )
    var_position = var_hits + 1e-2 * var_scattering * dot(span, span)
    var_qop = where(has_momentum, min(FIT.start_inflation * rough.qop.qop + state.qop**2, UNKNOWN_QOP**2), 0.0)
    var_slope_u = _inflated_slope(rough.slope_u.slope_u) + var_scattering
    var_slope_v = _inflated_slope(rough.slope_v.slope_v) + var_scattering
    covariance = diagonal(var_position, var_position, var_slope_u, var_slope_v, var_qop)

    start = reversed_state(state), covariance, qop_squared, has_momentum, has_middle | not_(has_momentum)
    anywhere = State(last.position, Vec(-1.0, 0.0, 0.0), Vec(0.0, -1.0, 0.0), 0.0)
    unknown = anywhere, diagonal(var_hits, var_hits, 1.0, 1.0, UNKNOWN_QOP**2), 1.0, norm(field) > 0.0, False
    state, covariance, qop_squared, has_momentum, has_enough_hits = where(norm(span) <= MIN_DISTANCE, unknown, start)
    layer = hit_at(bundle, bundle.first + bundle.length - 1).layer
    track = start_track(geometry, state, covariance, layer)
    return Estimate(track, qop_squared, broadcast(NOTHING_PASSED, qop_squared)), has_momentum, has_enough_hits


@formula
def _inflated_slope(var_slope: float) -> float:
    """The starting variance of a slope. It is capped so that coarse hits keep the filter in its linear range."""
    return min(FIT.start_inflation * var_slope, max(FIT.linear_slope**2, FIT.min_slope_inflation * var_slope))


@formula
def _material_at(geometry: Geometry, hit: Hit, direction: Vec) -> float:
    """In radiation lengths."""
    if not any_of(hit.layer != NO_LAYER):
        return broadcast(0.0, direction.x)
    layer = geometry.layers[max(hit.layer, 0)]
    thickness = layer.radiation_lengths * slant(layer, state_at(hit.position, direction, direction.x))
    return where(hit.layer != NO_LAYER, thickness, 0.0)


@formula
def _three_hits(field: Field, bundle: Bundle, row: Record) -> tuple[Hit, Hit, Hit]:
    """The first hit within half a turn of the last, the one farthest from both, and the last. Outliers are skipped.

    Also stores the track's first and last hits in its row.
    """
    first, last = bundle.length - 1, broadcast(0, bundle.length)
    for place in range(largest(bundle.length)):
        counts = membership_at(bundle, place) >= 0.5
        first, last = where(counts, (min(first, place), place), (first, last))
    last = max(first, last)
    start, end = hit_at(bundle, bundle.first + first), hit_at(bundle, bundle.first + last)
    store(row.first_hit, start.position)
    store(row.last_hit, end.position)
    if field.grid.peak > 0.0:
        first = _half_a_turn_back(bundle, first, last, end, field_at(field, end.position))
        is_ranked = bundle.hits[end.number].rank > 0.0
        if any_of(is_ranked):
            first = where(is_ranked, _half_a_turn_by_rank(bundle, last, bundle.hits[end.number].rank), first)
        start = hit_at(bundle, bundle.first + first)

    middle, widest = first, broadcast(0.0, first)
    for place in range(1, largest(last)):
        position = position_at(bundle, place)
        before, after = minus(position, start.position), minus(position, end.position)
        clearance = membership_at(bundle, place) * min(dot(before, before), dot(after, after))
        middle, widest = where(
            (place > first) & (place < last) & (clearance > widest), (place, clearance), (middle, widest)
        )
    return start, hit_at(bundle, bundle.first + middle), end


@formula
def _half_a_turn_back(bundle: Bundle, first: int, last: int, end: Hit, axis: Vec) -> int:
    """The place of the hit opposite the end if the track makes more than half a turn, or else `first`."""
    opposite, diameter, has_turned = broadcast((first, 0.0, False), first)
    middle = broadcast(0, first)  # the last hit before the end that is no outlier
    for place in range(largest(last) - 1, -1, -1):
        apart = cross(minus(position_at(bundle, place), end.position), axis)
        distance, is_open = dot(apart, apart), (place >= first) & (place < last) & not_(has_turned)
        counts = membership_at(bundle, place) >= 0.5
        turns = (distance < TURNING_BACK * diameter) & (opposite < middle) & counts
        middle = where(is_open & counts, max(middle, place), middle)
        opposite, diameter = where(is_open & (distance > diameter), (place, distance), (opposite, diameter))
        has_turned |= is_open & turns
    return where(has_turned & (diameter > FIT.start_inflation * dot(axis, axis) * end.errors.xx), opposite, first)


@formula
def _half_a_turn_by_rank(bundle: Bundle, last: int, end_rank: float) -> int:
    """The same for a looper whose turns are known, but at least two crossings back.

    Discs may see it only once in a few radians, and distances then do not tell how often it has gone round.
    """
    first, n_crossings, turn = last, broadcast(0, last), broadcast(0.0, end_rank)
    for place in range(largest(last) - 1, -1, -1):
        behind = end_rank - bundle.hits[bundle.hit_numbers[entry_at(bundle, place)]].rank
        counts = (place < last) & (membership_at(bundle, place) >= 0.5) & ((behind < pi) | (n_crossings < 2))
        further = place, n_crossings + (behind > turn + SAME_CROSSING), behind
        first, n_crossings, turn = where(counts, further, (first, n_crossings, turn))
    return first


@formula
def _is_bent(first: Hit, last: Hit, field: Vec) -> bool:
    """Whether the field bends the track. It does not if the two hits lie on one field line, within their errors."""
    strength = norm(field)
    along = state_at(field, unit(field), strength)
    var_hits = summed(hit_errors(along, first.errors), hit_errors(along, last.errors), 1.0)
    width = norm(cross(minus(last.position, first.position), field))
    return (strength > 0.0) & (width > 3.0 * strength * sqrt(var_hits.uu + var_hits.vv))


@formula
def _mean_field(field: Field, start: Vec, span: Vec) -> Vec:
    samples, mean = FIELD_SAMPLES if field.grid.is_map else 1, broadcast(Vec(0.0, 0.0, 0.0), start.x)
    for sample in range(samples):
        mean = shifted(mean, field_at(field, shifted(start, span, (sample + 0.5) / samples)), 1.0 / samples)
    return mean
