"""Estimate a track's parameters from the three hits of its seed."""

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import ALMOST_ZERO, dot, load, minus, norm, shifted, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import Field, field_at
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import inverse, updated
from trackfit.propagation.state import Matrix5, State, diagonal, state_at, transformed, widened
from trackfit.propagation.transport import transport
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.candidates import Workspace
from trackfit.tracking.layers.index.windows import compare
from trackfit.tracking.three_points import arc_through

NEGLIGIBLE_FIELD = 1e-4  # T
LOOSE_OFFSET, LOOSE_SLOPE = 10.0, 0.3  # starting errors, in mm and rad, that say nothing about a seed


@formula
def seed_state(work: Workspace, triple: Record, seed: Record, is_outward: bool) -> tuple[State, Matrix5]:
    """The state that leaves the seed outward or inward. It is less certain where the field is not uniform."""
    setup, points, field = work.geometry.setup, work.grid.points, load(triple.field)
    start, end = where(is_outward, (seed.inner, seed.outer), (seed.outer, seed.inner))
    first, middle, last, var_scatter = points[start], points[seed.middle], points[end], seed.var_scatter
    var_qop = max(1.0 / setup.min_pt, 3.0 / setup.typical_momentum) ** 2
    state, covariance = arc_through(first, middle, last, field, var_scatter, var_qop)
    if not any_of(triple.field_rms > NEGLIGIBLE_FIELD):
        return state, covariance
    var_bend = triple.field_rms**2 * (state.qop**2 + covariance.qop.qop)
    lever = 0.5 * GEV_PER_TESLA_MM * norm(minus(load(last.position), load(middle.position)))
    result = state, widened(covariance, var_bend * lever**2, var_bend / max(dot(field, field), ALMOST_ZERO))
    is_uneven = triple.field_rms > FINDER.max_field_rms * norm(field) + NEGLIGIBLE_FIELD
    if any_of(is_uneven):
        qop = state.qop if is_outward else -seed.qop
        for _ in range(1 + is_outward):  # the second round starts from the momentum that the first one measured
            filtered = _filtered(work.geometry.field, first, middle, last, qop, var_qop, var_scatter)
            result = where(is_uneven, filtered, result)
            qop = result[0].qop
        seed.qop = qop if is_outward else seed.qop
    return result


@routine
def _filtered(
    field: Field, first: Record, middle: Record, last: Record, qop: float, var_qop: float, var_scatter: float
) -> tuple[State, Matrix5]:
    """A seed with a magnet's edge between its hits is no helix, so a Kalman filter takes it through the field."""
    start, aim = load(first.position), load(middle.position)
    chord = minus(aim, start)
    arrival, _jacobian = transport(field, state_at(start, unit(chord), qop), norm(chord))
    state = state_at(start, unit(shifted(chord, minus(aim, arrival.position), 1.0)), qop)
    covariance = broadcast(diagonal(LOOSE_OFFSET**2, LOOSE_OFFSET**2, LOOSE_SLOPE**2, LOOSE_SLOPE**2, var_qop), qop)
    for place, point in enumerate((first, middle, last)):
        state, jacobian = transport(field, state, dot(minus(load(point.position), state.position), state.direction))
        covariance = transformed(jacobian, covariance)
        residual, errors = compare(point, state, covariance, curvature(state, field_at(field, state.position)))
        state, covariance, _step = updated(state, covariance, residual, inverse(errors))
        covariance = widened(covariance, var_scatter * (place == 1), 0.0)
    return state, covariance
