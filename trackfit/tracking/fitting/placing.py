"""Find where a track passes its strips and wires, and on which side, by a rough fit that leaves out the material.

The Kalman filter needs the hits in order and a start close to the track, and lines give neither. The rough fit takes
Gauss-Newton steps, for which the order does not matter. It allows each hit a tolerance that falls to the fit's own
misfit, so that the sides of wires are annealed. Hits that the finder has placed are left as they are.
"""

from math import inf, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, largest, where
from trackfit.core.maths.covariance3 import Covariance3, along, plus_outer, times
from trackfit.core.maths.vectors import ALMOST_ZERO, ZERO, Vec, dot, load, minus, rejected, shifted, unit
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import ZERO5, scalar_update
from trackfit.propagation.line_crossing import Crossing, Line, crossing_of, derivatives_of, path_to_line
from trackfit.propagation.state import (
    Matrix5,
    State,
    Vector5,
    applied,
    chained,
    corrected,
    diagonal,
    inner,
    mixed,
    state_at,
    transformed,
    transposed,
    v_axis,
)
from trackfit.propagation.transport import transport
from trackfit.tracking.fitting.bundle import Bundle, entry_at, hit_at, membership_at
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.fitting.starting_state import starting_estimate
from trackfit.tracking.fitting.unmeasured import unmeasured_direction
from trackfit.tracking.lines import line_of, place_hit, side_of, side_variance

STEP_SLOPE, STEP_QOP = 2.0, 3.0  # in rad and per GeV: the prior on one step, which damps what the hits leave open
POWER_ITERATIONS = 8


class RoughFit(NamedTuple):
    state: State  # near the last hit, heading for the first
    covariance: Matrix5
    misfit: float  # the hits' mean squared residual, in mm²


class Sums(NamedTuple):
    """The least-squares step of the hits so far."""

    step: Vector5
    covariance: Matrix5
    squares: float  # the chi2, plus what the doubt about the sides adds
    weight: float


@routine
def place_hits(geometry: Geometry, bundle: Bundle, lines: Records, row: Record) -> None:
    """Place the lines of each track that has none placed. It starts from a helix through three centres, or straight."""
    wanted = broadcast(False, bundle.length)
    for place in range(largest(bundle.length)):
        line = lines[bundle.hit_numbers[entry_at(bundle, place)]]
        wanted |= (line.half_length > 0.0) & (dot(load(line.heading), load(line.heading)) == 0.0)
    if not any_of(wanted):
        return
    unmeasured, _ = unmeasured_direction(bundle, lines)
    curved, covariance = starting_estimate(
        geometry, bundle, broadcast(geometry.setup.mass, bundle.length), row, unmeasured
    )[0].track[:2]
    best = RoughFit(curved, covariance, broadcast(inf, curved.qop))
    for start in (curved, _straight_start(bundle, lines, curved)):
        fit = RoughFit(start, covariance, broadcast(FIT.first_tolerance**2, curved.qop))
        for _ in range(FIT.first_sweeps):
            fit = _improved(geometry, bundle, lines, fit.state, broadcast(inf, curved.qop), unmeasured)
        best = where(fit.misfit < best.misfit, fit, best)
    var_tolerance = best.misfit
    for _ in range(FIT.rough_sweeps - FIT.first_sweeps):
        fit = _improved(geometry, bundle, lines, best.state, var_tolerance, unmeasured)
        best = where(fit.misfit < inf, fit, best)
        var_tolerance = max(best.misfit, FIT.cooling * var_tolerance)
    _note_places(geometry.field, bundle, lines, best, wanted, dot(unmeasured, unmeasured) > 0.0)


@formula
def _straight_start(bundle: Bundle, lines: Records, curved: State) -> State:
    """Along the direction in which the lines lie furthest apart."""
    mean, spread = broadcast((ZERO, Covariance3(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)), bundle.length)
    for place in range(largest(bundle.length)):
        center = load(lines[bundle.hit_numbers[entry_at(bundle, place)]].center)
        mean = shifted(mean, center, (place < bundle.length) / (1.0 * bundle.length))
    for place in range(largest(bundle.length)):
        line = line_of(lines[bundle.hit_numbers[entry_at(bundle, place)]])
        spread = plus_outer(spread, rejected(minus(line.center, mean), line.direction), membership_at(bundle, place))
    direction = curved.direction
    for _ in range(POWER_ITERATIONS):
        direction = unit(times(spread, direction))
    return state_at(shifted(mean, direction, dot(minus(curved.position, mean), direction)), direction, 0.0 * curved.qop)


@routine
def _improved(
    geometry: Geometry, bundle: Bundle, lines: Records, start: State, var_tolerance: float, unmeasured: Vec
) -> RoughFit:
    """One Gauss-Newton step. With an infinite tolerance all hits count alike, and wires count at their centres."""
    var_offset, var_qop = geometry.setup.extent**2 + 1e6, (STEP_QOP + abs(start.qop)) ** 2
    prior = diagonal(var_offset, var_offset, STEP_SLOPE**2, STEP_SLOPE**2, var_qop)
    sums, jacobian = broadcast((Sums(ZERO5, prior, 0.0, ALMOST_ZERO), diagonal(1.0, 1.0, 1.0, 1.0, 1.0)), start.qop)
    state, is_first = start, var_tolerance == inf
    for back in range(largest(bundle.length)):
        hit = hit_at(bundle, entry_at(bundle, max(bundle.length - 1 - back, 0)))
        row, counts = lines[hit.number], (back < bundle.length) & (hit.membership >= 0.5)
        state, step = _approach(geometry.field, state, line_of(row), back < bundle.length)
        jacobian, is_point = chained(step, jacobian), row.half_length == 0.0
        for second in range(2 if any_of(is_point) else 1):  # a point is two lines that cross
            axis = v_axis(state) if second else state.u
            line = Line(load(row.center), where(is_point, axis, load(row.direction)), load(row.normal))
            crossing = crossing_of(state, curvature(state, field_at(geometry.field, state.position)), line)
            variance = where(is_point, along(hit.errors, crossing.left), row.variance)
            variance += where(is_first, FIT.first_tolerance**2, var_tolerance)
            side = where(is_first, 0.0, side_of(crossing.distance, row.radius, variance))
            residual, doubt = crossing.distance - side * row.radius, side_variance(row.radius, side)
            variance += where(is_first, doubt, residual**2 / FIT.rough_outlier**2)
            h = applied(transposed(jacobian), derivatives_of(crossing))
            sums = where(counts & (is_point | (second == 0)), _with_hit(sums, h, residual, variance, doubt), sums)
    return RoughFit(_stepped(start, sums.step, unmeasured), sums.covariance, sums.squares / sums.weight)


@formula
def _with_hit(sums: Sums, h: Vector5, residual: float, variance: float, doubt: float) -> Sums:
    kalman_gain, covariance, var_residual = scalar_update(sums.covariance, h, variance)
    residual -= inner(h, sums.step)
    squares = sums.squares + residual**2 / var_residual + 0.5 * doubt / variance
    return Sums(mixed(1.0, sums.step, residual, kalman_gain), covariance, squares, sums.weight + 1.0 / variance)


@formula
def _stepped(start: State, step: Vector5, unmeasured: Vec) -> State:
    """A large step in the slopes also lengthens the momentum, so that the bending stays what the hits asked for."""
    state = corrected(start, step)
    qop = state.qop / sqrt(1.0 + step.slope_u**2 + step.slope_v**2)
    return state_at(state.position, unit(rejected(state.direction, unmeasured)), qop)


@routine
def _approach(field: Field, state: State, line: Line, wanted: bool) -> tuple[State, Matrix5]:
    """Go to about where the track passes a line or a point."""
    return transport(field, state, where(wanted, path_to_line(state, field_at(field, state.position), line), 0.0))


@formula
def _note_places(field: Field, bundle: Bundle, lines: Records, fit: RoughFit, wanted: bool, is_flat: bool) -> None:
    """A track `is_flat` if it has an unmeasured direction. Its places then get no error along that."""
    state, covariance, misfit = fit
    for back in range(largest(bundle.length)):
        number = bundle.hit_numbers[entry_at(bundle, max(bundle.length - 1 - back, 0))]
        hit, row = bundle.hits[number], lines[number]
        state, jacobian = _approach(field, state, line_of(row), back < bundle.length)
        covariance, bend = transformed(jacobian, covariance), curvature(state, field_at(field, state.position))
        crossing = crossing_of(state, bend, line_of(row))
        position, var_across = _position_at(state, bend, crossing), row.variance + misfit
        var_along = where(is_flat, 0.0, min(covariance.u.u + covariance.v.v, row.half_length**2))
        is_placed = (
            wanted & (back < bundle.length) & (row.half_length > 0.0) & (dot(position, position) + var_across < inf)
        )
        place_hit(hit, row, position, state.direction, var_across, var_along, is_placed)
        row.side = where(is_placed, side_of(crossing.distance, row.radius, var_across), row.side)


@formula
def _position_at(state: State, bend: Vec, crossing: Crossing) -> Vec:
    return shifted(shifted(state.position, state.direction, crossing.lever), bend, 0.5 * crossing.lever**2)
