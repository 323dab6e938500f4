"""The Kalman update of a track that is still hardly known."""

from math import sqrt

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.vectors import ZERO, Vec, cross, scaled, shifted, unit
from trackfit.propagation.helix import helix_of
from trackfit.propagation.kalman import ZERO5, scalar_update
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import Matrix5, State, Vector5, applied, inner, mixed, symmetric, v_axis
from trackfit.tracking.layers.wires.wire_settings import WIRES

MIN_SINE = 0.15  # of a track's angle to the field; a steeper helix is corrected as if it were straight


@routine
def updated_widely(
    track: PropagatedTrack, h: Vector5, residual: float, variance: float, faces_field: bool
) -> PropagatedTrack:
    """Take in one coordinate, whose derivatives are `h`. The further it may move the track, the less it is trusted.

    A layer that `faces_field` measures no dip, but slopes against the field. So it corrects a track as a straight one.
    """
    state, covariance, field, layer = track
    variance += WIRES.nonlinearity * inner(h, applied(covariance, h))
    kalman_gain, covariance, _ = scalar_update(covariance, h, variance)
    axis = ZERO if faces_field else field
    state, covariance = _corrected_along_field(state, covariance, axis, mixed(residual, kalman_gain, 0.0, ZERO5))
    return PropagatedTrack(state, covariance, field, layer)


@formula
def _corrected_along_field(state: State, c: Matrix5, field: Vec, step: Vector5) -> tuple[State, Matrix5]:
    """Apply a correction in the circle across the field, the height along it, and the tangent of the dip.

    A stereo wire may move a track by half the chamber's length and tilt it by a radian. In these parameters that leaves
    the circle as the axial wires measured it, whereas `corrected` holds only for small steps.
    """
    helix, v = helix_of(state, field), v_axis(state)
    sine, cosine, rate = where(helix.sine > MIN_SINE, (helix.sine, helix.cosine, helix.rate_per_qop), (1.0, 0.0, 0.0))
    ahead, axis = shifted(scaled(state.direction, sine), v, -cosine), shifted(scaled(state.direction, cosine), v, sine)
    per_sine = 1.0 / sine
    q_over_pt = state.qop * per_sine
    turn_per_v = rate * q_over_pt * cosine
    ahead = unit(shifted(ahead, state.u, step.slope_u * per_sine + turn_per_v * step.v))
    dip = (cosine + step.slope_v * per_sine) * per_sine
    new_q_over_pt = q_over_pt + (step.qop + q_over_pt * cosine * step.slope_v) * per_sine
    new_sine = 1.0 / sqrt(1.0 + dip * dip)
    new_cosine, ratio = dip * new_sine, new_sine * per_sine
    position = shifted(shifted(state.position, state.u, step.u), axis, step.v * per_sine)
    direction = shifted(scaled(ahead, new_sine), axis, new_cosine)

    slope_u_per_v = new_sine * (turn_per_v - rate * new_q_over_pt * new_cosine * ratio)
    qop_per_slope_v = ratio * (q_over_pt * cosine - new_q_over_pt * new_cosine * ratio)
    change = ratio, slope_u_per_v, qop_per_slope_v
    covariance = symmetric(
        _changed(c.u, change),
        _changed(mixed(ratio, c.v, 0.0, c.v), change),
        _changed(mixed(ratio, c.slope_u, slope_u_per_v, c.v), change),
        _changed(mixed(ratio**2, c.slope_v, 0.0, c.v), change),
        _changed(mixed(ratio, c.qop, qop_per_slope_v, c.slope_v), change),
    )
    return State(position, direction, unit(cross(axis, ahead)), new_q_over_pt * new_sine), covariance


@formula
def _changed(row: Vector5, change: tuple[float, float, float]) -> Vector5:
    """A deviation in the frame of the corrected state."""
    ratio, slope_u_per_v, qop_per_slope_v = change
    slope_u, qop = ratio * row.slope_u + slope_u_per_v * row.v, ratio * row.qop + qop_per_slope_v * row.slope_v
    return Vector5(row.u, ratio * row.v, slope_u, ratio**2 * row.slope_v, qop)
