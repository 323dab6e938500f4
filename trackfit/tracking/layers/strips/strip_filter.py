"""The Kalman filter's steps for branches, a vector at a time: go to the next layer, take in a hit, or start again.

One strip leaves a track wide open along it, so the first updates are too large for a linear filter. After such an
update the filter runs over the branch's hits again, this time about the new estimate.
"""

from math import inf, pi, sqrt

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, largest, not_, where
from trackfit.core.maths.covariance3 import Covariance3, diagonal3, trace
from trackfit.core.maths.vectors import ALMOST_ZERO, dot, load, minus, norm, scaled
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, normal_at, to_local
from trackfit.propagation.beam import beam_variances, path_to_beam, scattering_qop_squared
from trackfit.propagation.helix import curvature, helix_of
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.propagation.line_crossing import Crossing, crossing_of, in_two_dimensions, path_to_line, track_variance
from trackfit.propagation.material_effects import BACKWARD, FORWARD
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import (
    EDGE_SLACK,
    PropagatedTrack,
    after_medium,
    cross_layer,
    helix_ahead,
    start_track,
    step_to_next_layer,
)
from trackfit.propagation.state import (
    State,
    Vector5,
    added,
    corrected,
    diagonal,
    reversed_covariance,
    reversed_state,
    scatterer_moved,
    symmetric,
    widened,
)
from trackfit.propagation.transport import transport
from trackfit.tracking.layers.strips.strip_branches import Search, store_track, track_of
from trackfit.tracking.layers.strips.strip_plan import STRIPS
from trackfit.tracking.lines import line_of, place_hit
from trackfit.tracking.measurements import covariance_of

MAX_BEAM_CHI2 = 4.0  # a filter that starts again is brought at least this near to the beam
FORGETTING = 3.0  # it begins with at most this many times the variance that it had,
MIN_OFFSET_ERROR, MIN_SLOPE_ERROR = 1.0, 0.05  # plus the squares of these, which cover the error of a linear step


@routine
def advance(search: Search, row: Record) -> None:
    """Take branches through their layer's material and on to the next layer, unless they stay."""
    geometry, stays = search.geometry, row.stays > 0
    track = _scattered(search, track_of(row), FORWARD, where(stays, 0.0, row.share))
    state, covariance, helix = track.state, track.covariance, helix_ahead(track)
    climb = dot(normal_at(geometry.layers[track.layer], state.position), state.direction)
    neighbours = search.neighbours[track.layer]
    close = where(stays, track.layer, where(climb > 0.0, neighbours.close[1], neighbours.close[0]))
    to_close = where(stays, 0.0, -to_local(geometry.layers[max(close, 0)], state.position).height / climb)
    is_close = (close != NO_LAYER) & (abs(to_close) < geometry.setup.extent)

    # The true track may meet a layer that its estimate passes by.
    errors = track_errors(covariance, 0.1 * geometry.setup.extent)
    slack = EDGE_SLACK * geometry.setup.extent + sqrt(errors.uu + errors.vv)
    limit, path_if_none = where(is_close, (0.0, to_close), ((pi - row.turn) / max(abs(helix.rate), ALMOST_ZERO), 0.0))
    step = step_to_next_layer(geometry, track, helix, limit, slack, NO_LAYER, path_if_none)
    state, covariance, field, layer = after_medium(geometry.setup, step, FORWARD, search.cuts.scattering)
    store_track(row, PropagatedTrack(state, covariance, field, where(is_close, close, layer)))
    row.turn, row.is_under_way = row.turn + abs(helix.rate * step.path), 1 * (step.meets_layer | is_close)


@routine
def take_hit(search: Search, row: Record) -> bool:
    """Update branches with their last hits. Returns whether the step was beyond the filter's linear range."""
    before = track_of(row)
    after = _updated(before, search.hits.measurements[row.measurements[row.count - 1]])
    step = minus(after.state.position, before.state.position)
    # What the linear step leaves out grows with the square of its turn.
    var_slope = (2.0 * STRIPS.nonlinearity * (1.0 - dot(before.state.direction, after.state.direction))) ** 2
    var_slope *= (after.state.qop - before.state.qop) ** 2 / before.covariance.qop.qop > 1e-3
    var_offset = var_slope * dot(step, step)
    covariance = added(after.covariance, diagonal(var_offset, var_offset, var_slope, var_slope, 0.0))
    store_track(row, PropagatedTrack(after.state, covariance, after.field, after.layer))
    rise = dot(step, normal_at(search.geometry.layers[row.layer], after.state.position))
    return _turns_far(search, before, after) | (abs(rise) > 0.5 * search.neighbours[row.layer].gap)


@routine
def restart(search: Search, row: Record) -> bool:
    """Filter branches over all their hits again. Returns whether a step was still beyond the linear range."""
    track, is_rough = _at_origin(search, row), broadcast(False, row.count)
    for place in range(largest(row.count)):
        measurement, wanted = search.hits.measurements[row.measurements[min(place, row.count - 1)]], place < row.count
        before = _moved_to(search, track, measurement, FORWARD, wanted)
        after = _updated(before, measurement)
        track, is_rough = where(wanted, (after, is_rough | _turns_far(search, before, after)), (track, is_rough))
    store_track(row, track)
    return is_rough


@routine
def place_track(search: Search, row: Record, hits: Records, lines: Records, labels: Ints) -> None:
    """Go back along finished tracks, whose labels are in `seed`, and note where they pass their strips."""
    state, covariance, field, layer = track_of(row)
    track = PropagatedTrack(reversed_state(state), reversed_covariance(covariance), field, layer)
    for back in range(largest(row.count)):
        measurement = search.hits.measurements[row.measurements[max(row.count - 1 - back, 0)]]
        wanted = back < row.count
        after = _updated(_moved_to(search, track, measurement, BACKWARD, wanted), measurement)
        track, line = where(wanted, after, track), lines[measurement.hit]
        var_along = track.covariance.u.u + track.covariance.v.v
        wanted &= (labels[measurement.hit] == row.seed) & (var_along < (STRIPS.placed_share * line.half_length) ** 2)
        heading = scaled(track.state.direction, -1.0)
        place_hit(hits[measurement.hit], line, track.state.position, heading, line.variance, var_along, wanted)


@formula
def _turns_far(search: Search, before: PropagatedTrack, after: PropagatedTrack) -> bool:
    return dot(before.state.direction, after.state.direction) < 1.0 - 0.5 * search.cuts.linear_turn**2


@formula
def _at_origin(search: Search, row: Record) -> PropagatedTrack:
    """The track at the beam, or else at its first hit, with the errors that it has before any hit."""
    geometry, cuts, setup = search.geometry, search.cuts, search.geometry.setup
    first, track = search.hits.measurements[row.measurements[0]], track_of(row)
    state, _ = transport(geometry.field, track.state, path_to_line(track.state, track.field, line_of(first)))
    var_qop = cuts.qop_scale**2 * max(1.0 / setup.min_pt, 4.0 / setup.typical_momentum) ** 2
    var_along = first.half_length**2 / 3.0 + 100.0 * trace(covariance_of(first))
    max_var_offset, max_var_slope = _widest_errors(track, state, row.count > 1)
    var_offset, var_slope = min(var_along, max_var_offset), min(max_var_slope, cuts.slope**2)
    covariance = broadcast(diagonal(var_offset, var_offset, var_slope, var_slope, var_qop), var_along)
    if setup.has_beam:
        distance = norm(minus(state.position, load(setup.beam_center))) + 1.0
        beam = diagonal3(beam_variances(setup, cuts.beam_miss + cuts.slope * distance))
        if cuts.slope == 0.0:
            state, distance_back = _at_beam(geometry, state, beam), 0.0 * distance
        else:  # a track that is born anywhere has not come through the field before its first hit
            distance_back = distance
        # The direction must be free to reach all of the first strip, from all of the beam, at any momentum.
        errors = hit_errors(state, beam)
        var_slope = min((var_along + errors.uu + errors.vv) / distance**2, max_var_slope)
        var_slope += var_qop * (GEV_PER_TESLA_MM * norm(track.field) * (distance - distance_back)) ** 2
        covariance = symmetric(
            Vector5(errors.uu, errors.uv, 0.0, 0.0, 0.0),
            Vector5(0.0, errors.vv, 0.0, 0.0, 0.0),
            Vector5(0.0, 0.0, var_slope, 0.0, 0.0),
            Vector5(0.0, 0.0, 0.0, var_slope, 0.0),
            Vector5(0.0, 0.0, 0.0, 0.0, var_qop),
        )
        covariance = broadcast(scatterer_moved(covariance, var_slope, -distance_back), var_along)
    return broadcast(start_track(geometry, state, covariance, NO_LAYER), var_along)


@formula
def _widest_errors(track: PropagatedTrack, start: State, is_filtered: bool) -> tuple[float, float]:
    """The variances of an offset and a slope that a new start needs at most.

    With wider ones, a linear filter lets parallel strips seem to measure a steep track along them.
    """
    c, lever = track.covariance, minus(track.state.position, start.position)
    var_slope = FORGETTING * (c.slope_u.slope_u + c.slope_v.slope_v) + MIN_SLOPE_ERROR**2
    var_offset = FORGETTING * (c.u.u + c.v.v) + var_slope * dot(lever, lever) + MIN_OFFSET_ERROR**2
    return where(is_filtered, var_offset, inf), where(is_filtered, var_slope, inf)


@formula
def _at_beam(geometry: Geometry, state: State, beam: Covariance3) -> State:
    """An estimate holds what the beam says already. Only if a step beyond the linear range lost it is it moved back."""
    helix = helix_of(state, field_at(geometry.field, state.position))
    state, _ = transport(geometry.field, state, min(path_to_beam(geometry.setup, helix), 0.0))
    miss = residual_of(state, scaled(state.u, 0.0), load(geometry.setup.beam_center))
    excess = max(1.0 - sqrt(MAX_BEAM_CHI2 / (chi2_of(miss, inverse(hit_errors(state, beam))) + ALMOST_ZERO)), 0.0)
    return corrected(state, Vector5(excess * miss.u, excess * miss.v, 0.0, 0.0, 0.0))


@routine
def _moved_to(
    search: Search, track: PropagatedTrack, measurement: Record, sense: float, wanted: bool
) -> PropagatedTrack:
    """Through the material of the track's layer, and of those on the way, to where it passes a hit."""
    leaves = wanted & (track.layer != measurement.layer)
    crosses = leaves & (track.layer != NO_LAYER)
    for _ in range(len(search.geometry.layers) + 1):
        track = _scattered(search, track, sense, 1.0 * crosses)
        path = where(wanted, path_to_line(track.state, track.field, line_of(measurement)), 0.0)
        limit = where(wanted & leaves, path, 0.0)
        step = step_to_next_layer(search.geometry, track, helix_ahead(track), limit, 0.0, measurement.layer, path)
        track, wanted = after_medium(search.geometry.setup, step, sense, search.cuts.scattering), step.meets_layer
        crosses = wanted
        if not any_of(wanted):
            break
    return PropagatedTrack(track.state, track.covariance, track.field, measurement.layer)


@formula
def _scattered(search: Search, track: PropagatedTrack, sense: float, share: float) -> PropagatedTrack:
    setup, state = search.geometry.setup, track.state
    qop_squared = scattering_qop_squared(setup, state.direction, state.qop, track.covariance.qop.qop)
    (state, covariance, field, layer), variance = cross_layer(
        search.geometry, track, setup.mass, qop_squared, sense, share
    )
    return PropagatedTrack(state, widened(covariance, variance * (search.cuts.scattering - 1.0), 0.0), field, layer)


@routine
def _updated(track: PropagatedTrack, measurement: Record) -> PropagatedTrack:
    state, covariance, field, layer = track
    is_line = measurement.half_length > 0.0
    crossing, variance = compare_line(track, measurement)
    residual, weight = in_two_dimensions(crossing, crossing.distance, 1.0 / variance)
    if any_of(not_(is_line)):
        offset, errors = compare_point(track, measurement)
        residual, weight = where(is_line, (residual, weight), (offset, inverse(errors)))
    state, covariance, _ = updated(state, covariance, residual, weight)
    return PropagatedTrack(state, covariance, field, layer)


@formula
def compare_line(track: PropagatedTrack, measurement: Record) -> tuple[Crossing, float]:
    """Where a track passes a strip, and the variance of their distance."""
    crossing = crossing_of(track.state, curvature(track.state, track.field), line_of(measurement))
    return crossing, track_variance(crossing, track.covariance) + measurement.variance * crossing.cosine**2


@formula
def compare_point(track: PropagatedTrack, measurement: Record) -> tuple[Residual, Covariance2]:
    """A point's residual from a track, and the covariance of that residual."""
    residual = residual_of(track.state, curvature(track.state, track.field), load(measurement.center))
    at_hit = hit_errors(track.state, covariance_of(measurement))
    return residual, summed(at_hit, track_errors(track.covariance, residual.lever), 1.0)
