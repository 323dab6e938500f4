"""The Kalman filter's measurement step, and the smoother's (Bryson-Frazier, which inverts nothing but 2 x 2).

A hit is a point with an error ellipsoid. It is measured on the plane across the track that contains it, so the same
formulas serve sensors of any shape and hits in gas.
"""

from typing import NamedTuple

from trackfit.core.jit.kernel import formula
from trackfit.core.maths.covariance3 import Covariance3, times
from trackfit.core.maths.vectors import Vec, dot, minus
from trackfit.propagation.state import Matrix5, State, Vector5, applied, corrected, inner, mixed, symmetric, v_axis


class Covariance2(NamedTuple):
    """A symmetric 2 x 2 matrix across the track."""

    uu: float
    uv: float
    vv: float


class Residual(NamedTuple):
    """A hit minus the track."""

    u: float
    v: float
    lever: float  # how far ahead of the state the hit lies


class Step(NamedTuple):
    """What the smoother needs to remember of one measurement."""

    residual: Residual
    weight: Covariance2  # the inverse of the residual's covariance
    gain_u: Vector5
    gain_v: Vector5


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
    """For a hit near the state; `bend` is the track's curvature vector."""
    offset, v = minus(hit, state.position), v_axis(state)
    lever = dot(offset, state.direction)
    sag = 0.5 * lever * lever
    return Residual(dot(offset, state.u) - sag * dot(bend, state.u), dot(offset, v) - sag * dot(bend, v), lever)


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
def updated(state: State, c: Matrix5, residual: Residual, weight: Covariance2) -> tuple[State, Matrix5, Step]:
    """Take in a hit. `weight` is the inverse of the track's plus the hit's errors."""
    with_u, with_v = mixed(1.0, c.u, residual.lever, c.slope_u), mixed(1.0, c.v, residual.lever, c.slope_v)
    gain_u, gain_v = mixed(weight.uu, with_u, weight.uv, with_v), mixed(weight.uv, with_u, weight.vv, with_v)
    covariance = _less_outer_products(c, gain_u, with_u, gain_v, with_v)
    step = Step(residual, weight, gain_u, gain_v)
    return corrected(state, mixed(residual.u, gain_u, residual.v, gain_v)), covariance, step


@formula
def constrained(state: State, c: Matrix5, measures: Vector5, residual: float, variance: float) -> tuple[State, Matrix5]:
    """Take in a measurement of one combination of the deviations."""
    nothing, together = Vector5(0.0, 0.0, 0.0, 0.0, 0.0), applied(c, measures)
    gain = mixed(1.0 / (inner(measures, together) + variance), together, 0.0, nothing)
    covariance = _less_outer_products(c, gain, together, nothing, nothing)
    return corrected(state, mixed(residual, gain, 0.0, nothing)), covariance


@formula
def smoothed(step: Step, pull: Vector5, information: Matrix5) -> tuple[Vector5, Matrix5, Residual, Covariance2]:
    """Go back over one measurement.

    `pull` and `information` are the gradient and the curvature of the later hits' log-likelihood at the state. Returns
    them with this hit included, the hit's residual from all the other hits, and its inverse covariance.
    """
    residual, w = step.residual, step.weight
    later_u, later_v = applied(information, step.gain_u), applied(information, step.gain_v)
    weight = summed(
        w, Covariance2(inner(step.gain_u, later_u), inner(step.gain_u, later_v), inner(step.gain_v, later_v)), 1.0
    )
    force = weighted(residual, w)
    force_u, force_v = force.u - inner(step.gain_u, pull), force.v - inner(step.gain_v, pull)
    unbiased = weighted(Residual(force_u, force_v, 0.0), inverse(weight))

    measures_u, measures_v = Vector5(1.0, 0.0, residual.lever, 0.0, 0.0), Vector5(0.0, 1.0, 0.0, residual.lever, 0.0)
    pull = mixed(1.0, pull, 1.0, mixed(force_u, measures_u, force_v, measures_v))
    rest_u = mixed(1.0, later_u, -1.0, mixed(weight.uu, measures_u, weight.uv, measures_v))
    rest_v = mixed(1.0, later_v, -1.0, mixed(weight.uv, measures_u, weight.vv, measures_v))
    information = _less_outer_products(information, later_u, measures_u, later_v, measures_v)
    return pull, _less_outer_products(information, measures_u, rest_u, measures_v, rest_v), unbiased, weight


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
