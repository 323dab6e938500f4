"""The Kalman filter's update with a hit, and the step of a Bryson-Frazier smoother. Both invert only 2 x 2 matrices.

A hit is a point with an error ellipsoid. It is measured on the plane across the track that contains it, so the same
formulas serve sensors of any shape and hits in gas.
"""

from typing import NamedTuple

from trackfit.core.jit.kernel import formula
from trackfit.core.maths.covariance3 import Covariance3, times
from trackfit.core.maths.vectors import Vec, dot, minus
from trackfit.propagation.state import Matrix5, State, Vector5, applied, corrected, inner, mixed, symmetric, v_axis

ZERO5 = Vector5(0.0, 0.0, 0.0, 0.0, 0.0)


class Covariance2(NamedTuple):
    """A symmetric 2 x 2 matrix across the track."""

    uu: float
    uv: float
    vv: float


class Residual(NamedTuple):
    """A hit minus the track."""

    u: float
    v: float
    lever: float  # the lever arm: how far ahead of the state the hit lies


class Update(NamedTuple):
    """What the smoother needs to remember of one measurement."""

    residual: Residual
    weight: Covariance2  # the inverse of the residual's covariance
    kalman_gain_u: Vector5  # the change of the parameters per mm of the residual's u
    kalman_gain_v: Vector5


@formula
def determinant(m: Covariance2) -> float:
    return m.uu * m.vv - m.uv * m.uv


@formula
def inverse(m: Covariance2) -> Covariance2:
    scale = 1.0 / determinant(m)
    return Covariance2(m.vv * scale, -m.uv * scale, m.uu * scale)


@formula
def summed(a: Covariance2, b: Covariance2, factor: float) -> Covariance2:
    """a + factor b"""
    return Covariance2(a.uu + factor * b.uu, a.uv + factor * b.uv, a.vv + factor * b.vv)


@formula
def weighted(residual: Residual, w: Covariance2) -> Residual:
    """A residual times a matrix, such as its inverse covariance."""
    return Residual(w.uu * residual.u + w.uv * residual.v, w.uv * residual.u + w.vv * residual.v, residual.lever)


@formula
def chi2_of(residual: Residual, weight: Covariance2) -> float:
    return weight.uu * residual.u**2 + 2.0 * weight.uv * residual.u * residual.v + weight.vv * residual.v**2


@formula
def residual_of(state: State, bend: Vec, hit: Vec) -> Residual:
    """The residual of a hit near the state. `bend` is the track's curvature vector."""
    offset, v = minus(hit, state.position), v_axis(state)
    lever = dot(offset, state.direction)
    sagitta = 0.5 * lever * lever
    return Residual(dot(offset, state.u) - sagitta * dot(bend, state.u), dot(offset, v) - sagitta * dot(bend, v), lever)


@formula
def hit_errors(state: State, e: Covariance3) -> Covariance2:
    """A hit's covariance as seen along the track."""
    u, v = state.u, v_axis(state)
    along_u, along_v = times(e, u), times(e, v)
    return Covariance2(dot(along_u, u), dot(along_u, v), dot(along_v, v))


@formula
def track_errors(c: Matrix5, lever: float) -> Covariance2:
    """The covariance of the track's position a short way ahead."""
    return Covariance2(
        c.u.u + lever * (2.0 * c.u.slope_u + lever * c.slope_u.slope_u),
        c.u.v + lever * (c.u.slope_v + c.v.slope_u + lever * c.slope_u.slope_v),
        c.v.v + lever * (2.0 * c.v.slope_v + lever * c.slope_v.slope_v),
    )


@formula
def variance_toward(direction: Vec, state: State, errors: Covariance2) -> float:
    """The variance of a position along a direction, from its errors across the track."""
    return chi2_of(Residual(dot(direction, state.u), dot(direction, v_axis(state)), 0.0), errors)


@formula
def updated(state: State, c: Matrix5, residual: Residual, weight: Covariance2) -> tuple[State, Matrix5, Update]:
    """Take in a hit. `weight` is the inverse of the track's plus the hit's errors."""
    # `with_u` holds the parameters' covariances with the predicted u, and `k_u` the Kalman gain for its residual.
    with_u, with_v = mixed(1.0, c.u, residual.lever, c.slope_u), mixed(1.0, c.v, residual.lever, c.slope_v)
    k_u, k_v = mixed(weight.uu, with_u, weight.uv, with_v), mixed(weight.uv, with_u, weight.vv, with_v)
    covariance = _less_outer_products(c, k_u, with_u, k_v, with_v)
    update = Update(residual, weight, k_u, k_v)
    return corrected(state, mixed(residual.u, k_u, residual.v, k_v)), covariance, update


@formula
def constrained(state: State, c: Matrix5, h: Vector5, residual: float, variance: float) -> tuple[State, Matrix5]:
    """Take in a measurement of one coordinate, whose derivatives by the five parameters are `h`."""
    kalman_gain, covariance, _ = scalar_update(c, h, variance)
    return corrected(state, mixed(residual, kalman_gain, 0.0, ZERO5)), covariance


@formula
def scalar_update(c: Matrix5, h: Vector5, variance: float) -> tuple[Vector5, Matrix5, float]:
    """For such a measurement: the Kalman gain, the new covariance, and the variance of the residual."""
    with_h = applied(c, h)
    variance += inner(h, with_h)
    kalman_gain = mixed(1.0 / variance, with_h, 0.0, ZERO5)
    return kalman_gain, _less_outer_products(c, kalman_gain, with_h, ZERO5, ZERO5), variance


@formula
def is_positive(c: Matrix5) -> bool:
    """Whether a covariance is positive definite, though q/p may have no variance. It tests Gauss's pivots."""
    second = _eliminated(c, c.u, c.u.u)
    third = _eliminated(second, second.v, second.v.v)
    fourth = _eliminated(third, third.slope_u, third.slope_u.slope_u)
    fifth = _eliminated(fourth, fourth.slope_v, fourth.slope_v.slope_v)
    is_sound = (c.u.u > 0.0) & (second.v.v > 0.0) & (third.slope_u.slope_u > 0.0) & (fourth.slope_v.slope_v > 0.0)
    return is_sound & (fifth.qop.qop >= 0.0)


@formula
def _eliminated(c: Matrix5, row: Vector5, pivot: float) -> Matrix5:
    return _less_outer_products(c, mixed(1.0 / pivot, row, 0.0, ZERO5), row, ZERO5, ZERO5)


@formula
def smoothed(update: Update, gradient: Vector5, information: Matrix5) -> tuple[Vector5, Matrix5, Residual, Covariance2]:
    """Go back over one update of the filter.

    `gradient` and `information` are the first and minus the second derivative, by the state, of the log-likelihood of
    the hits that the filter took in later. Returns them with this hit included. Then come the hit's unbiased
    residual, which is that from all the other hits, times its inverse covariance, and that inverse covariance.
    """
    residual, w, k_u, k_v = update
    later_u, later_v = applied(information, k_u), applied(information, k_v)
    weight = summed(w, Covariance2(inner(k_u, later_u), inner(k_u, later_v), inner(k_v, later_v)), 1.0)
    own = weighted(residual, w)
    weighted_u, weighted_v = own.u - inner(k_u, gradient), own.v - inner(k_v, gradient)

    h_u, h_v = Vector5(1.0, 0.0, residual.lever, 0.0, 0.0), Vector5(0.0, 1.0, 0.0, residual.lever, 0.0)
    gradient = mixed(1.0, gradient, 1.0, mixed(weighted_u, h_u, weighted_v, h_v))
    rest_u = mixed(1.0, later_u, -1.0, mixed(weight.uu, h_u, weight.uv, h_v))
    rest_v = mixed(1.0, later_v, -1.0, mixed(weight.uv, h_u, weight.vv, h_v))
    information = _less_outer_products(information, later_u, h_u, later_v, h_v)
    information = _less_outer_products(information, h_u, rest_u, h_v, rest_v)
    return gradient, information, Residual(weighted_u, weighted_v, 0.0), weight


@formula
def _less_outer_products(m: Matrix5, a: Vector5, b: Vector5, c: Vector5, d: Vector5) -> Matrix5:
    """The upper triangle of m - a bᵀ - c dᵀ"""
    return symmetric(
        mixed(1.0, m.u, -1.0, mixed(a.u, b, c.u, d)),
        mixed(1.0, m.v, -1.0, mixed(a.v, b, c.v, d)),
        mixed(1.0, m.slope_u, -1.0, mixed(a.slope_u, b, c.slope_u, d)),
        mixed(1.0, m.slope_v, -1.0, mixed(a.slope_v, b, c.slope_v, d)),
        mixed(1.0, m.qop, -1.0, mixed(a.qop, b, c.qop, d)),
    )
