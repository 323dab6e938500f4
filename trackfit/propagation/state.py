"""A track at one point, and its errors.

Errors refer to the frame (u, v) across the track: two offsets, two slopes and q/p. That frame is sound in every
direction. Perigee parameters are singular along the z axis, so they are only ever an output.
"""

from typing import NamedTuple

from trackfit.core.arrays import Floats, Record
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec, across, cross, dot, load, rejected, scaled, shifted, store, unit

U, V, SLOPE_U, SLOPE_V, QOP = range(5)  # the order of the deviations, where they are in an array
STATE = [("position", "f8", 3), ("direction", "f8", 3), ("u", "f8", 3), ("qop", "f8")]  # as fields of a record


class State(NamedTuple):
    position: Vec
    direction: Vec
    u: Vec  # v is direction x u
    qop: float


class Vector5(NamedTuple):
    """A deviation from a state, or a row of a matrix over deviations."""

    u: float
    v: float
    slope_u: float
    slope_v: float
    qop: float


class Matrix5(NamedTuple):
    """A covariance or a Jacobian, by rows."""

    u: Vector5
    v: Vector5
    slope_u: Vector5
    slope_v: Vector5
    qop: Vector5


@formula
def state_at(position: Vec, direction: Vec, qop: float) -> State:
    """A state in the standard frame of its direction, to which stored covariances refer."""
    return State(position, direction, across(direction), qop)


@formula
def v_axis(state: State) -> Vec:
    return cross(state.direction, state.u)


@formula
def corrected(state: State, deviation: Vector5) -> State:
    v = v_axis(state)
    position = shifted(shifted(state.position, state.u, deviation.u), v, deviation.v)
    direction = unit(shifted(shifted(state.direction, state.u, deviation.slope_u), v, deviation.slope_v))
    return State(position, direction, unit(rejected(state.u, direction)), state.qop + deviation.qop)


@formula
def inner(a: Vector5, b: Vector5) -> float:
    return a.u * b.u + a.v * b.v + a.slope_u * b.slope_u + a.slope_v * b.slope_v + a.qop * b.qop


@formula
def mixed(x: float, a: Vector5, y: float, b: Vector5) -> Vector5:
    """x a + y b"""
    return Vector5(
        x * a.u + y * b.u,
        x * a.v + y * b.v,
        x * a.slope_u + y * b.slope_u,
        x * a.slope_v + y * b.slope_v,
        x * a.qop + y * b.qop,
    )


@formula
def applied(matrix: Matrix5, a: Vector5) -> Vector5:
    return Vector5(
        inner(matrix.u, a), inner(matrix.v, a), inner(matrix.slope_u, a), inner(matrix.slope_v, a), inner(matrix.qop, a)
    )


@formula
def symmetric(u: Vector5, v: Vector5, slope_u: Vector5, slope_v: Vector5, qop: Vector5) -> Matrix5:
    """The matrix with these rows' upper triangle. The compiler then never computes the lower triangle."""
    return Matrix5(
        u,
        Vector5(u.v, v.v, v.slope_u, v.slope_v, v.qop),
        Vector5(u.slope_u, v.slope_u, slope_u.slope_u, slope_u.slope_v, slope_u.qop),
        Vector5(u.slope_v, v.slope_v, slope_u.slope_v, slope_v.slope_v, slope_v.qop),
        Vector5(u.qop, v.qop, slope_u.qop, slope_v.qop, qop.qop),
    )


@formula
def transformed(jacobian: Matrix5, covariance: Matrix5) -> Matrix5:
    """J C Jᵀ"""
    return symmetric(
        applied(jacobian, applied(covariance, jacobian.u)),
        applied(jacobian, applied(covariance, jacobian.v)),
        applied(jacobian, applied(covariance, jacobian.slope_u)),
        applied(jacobian, applied(covariance, jacobian.slope_v)),
        applied(jacobian, applied(covariance, jacobian.qop)),
    )


@formula
def chained(later: Matrix5, earlier: Matrix5) -> Matrix5:
    """The Jacobian of two steps."""
    columns = transposed(earlier)
    return Matrix5(
        applied(columns, later.u),
        applied(columns, later.v),
        applied(columns, later.slope_u),
        applied(columns, later.slope_v),
        applied(columns, later.qop),
    )


@formula
def transposed(m: Matrix5) -> Matrix5:
    return Matrix5(
        Vector5(m.u.u, m.v.u, m.slope_u.u, m.slope_v.u, m.qop.u),
        Vector5(m.u.v, m.v.v, m.slope_u.v, m.slope_v.v, m.qop.v),
        Vector5(m.u.slope_u, m.v.slope_u, m.slope_u.slope_u, m.slope_v.slope_u, m.qop.slope_u),
        Vector5(m.u.slope_v, m.v.slope_v, m.slope_u.slope_v, m.slope_v.slope_v, m.qop.slope_v),
        Vector5(m.u.qop, m.v.qop, m.slope_u.qop, m.slope_v.qop, m.qop.qop),
    )


@formula
def diagonal(u: float, v: float, slope_u: float, slope_v: float, qop: float) -> Matrix5:
    return Matrix5(
        Vector5(u, 0.0, 0.0, 0.0, 0.0),
        Vector5(0.0, v, 0.0, 0.0, 0.0),
        Vector5(0.0, 0.0, slope_u, 0.0, 0.0),
        Vector5(0.0, 0.0, 0.0, slope_v, 0.0),
        Vector5(0.0, 0.0, 0.0, 0.0, qop),
    )


@formula
def added(a: Matrix5, b: Matrix5) -> Matrix5:
    return symmetric(
        mixed(1.0, a.u, 1.0, b.u),
        mixed(1.0, a.v, 1.0, b.v),
        mixed(1.0, a.slope_u, 1.0, b.slope_u),
        mixed(1.0, a.slope_v, 1.0, b.slope_v),
        mixed(1.0, a.qop, 1.0, b.qop),
    )


@formula
def widened(covariance: Matrix5, slope_variance: float, qop_variance: float) -> Matrix5:
    """The covariance after scattering and straggling, which add these variances."""
    return added(covariance, diagonal(0.0, 0.0, slope_variance, slope_variance, qop_variance))


@formula
def with_qop_times(row: Vector5, factor: float) -> Vector5:
    return Vector5(row.u, row.v, row.slope_u, row.slope_v, factor * row.qop)


@formula
def with_qop_row_times(m: Matrix5, factor: float) -> Matrix5:
    """A Jacobian, followed by matter that makes every deviation of q/p grow by a factor."""
    return Matrix5(m.u, m.v, m.slope_u, m.slope_v, mixed(factor, m.qop, 0.0, m.qop))


@formula
def qop_scaled(c: Matrix5, factor: float) -> Matrix5:
    """The covariance after every deviation of q/p has grown by a factor."""
    u, v = with_qop_times(c.u, factor), with_qop_times(c.v, factor)
    slope_u, slope_v = with_qop_times(c.slope_u, factor), with_qop_times(c.slope_v, factor)
    return symmetric(u, v, slope_u, slope_v, with_qop_times(c.qop, factor * factor))


@formula
def scatterer_moved(c: Matrix5, variance: float, lever: float) -> Matrix5:
    """The covariance if the scattering that it already holds happened `lever` mm further along the track."""
    offset, mixed_term = variance * lever * lever, -variance * lever
    return symmetric(
        Vector5(c.u.u + offset, c.u.v, c.u.slope_u + mixed_term, c.u.slope_v, c.u.qop),
        Vector5(0.0, c.v.v + offset, c.v.slope_u, c.v.slope_v + mixed_term, c.v.qop),
        c.slope_u,
        c.slope_v,
        c.qop,
    )


@formula
def reversed_state(state: State) -> State:
    """The same path, run the other way by the opposite charge."""
    return State(state.position, scaled(state.direction, -1.0), state.u, -state.qop)


@formula
def reversed_covariance(c: Matrix5) -> Matrix5:
    """For `reversed_state`: v, the slope along u and q/p change sign."""
    return symmetric(
        Vector5(c.u.u, -c.u.v, -c.u.slope_u, c.u.slope_v, -c.u.qop),
        Vector5(0.0, c.v.v, c.v.slope_u, -c.v.slope_v, c.v.qop),
        Vector5(0.0, 0.0, c.slope_u.slope_u, -c.slope_u.slope_v, c.slope_u.qop),
        Vector5(0.0, 0.0, 0.0, c.slope_v.slope_v, -c.slope_v.qop),
        c.qop,
    )


@formula
def turned_row(row: Vector5, cosine: float, sine: float) -> Vector5:
    """The components of a row after the frame has turned from u toward v."""
    return Vector5(
        cosine * row.u + sine * row.v,
        cosine * row.v - sine * row.u,
        cosine * row.slope_u + sine * row.slope_v,
        cosine * row.slope_v - sine * row.slope_u,
        row.qop,
    )


@formula
def in_standard_frame(state: State, covariance: Matrix5) -> tuple[State, Matrix5]:
    standard = state_at(state.position, state.direction, state.qop)
    cosine, sine = dot(standard.u, state.u), dot(standard.u, v_axis(state))
    u, v = turned_row(covariance.u, cosine, sine), turned_row(covariance.v, cosine, sine)
    slope_u, slope_v = turned_row(covariance.slope_u, cosine, sine), turned_row(covariance.slope_v, cosine, sine)
    return standard, symmetric(
        mixed(cosine, u, sine, v),
        mixed(cosine, v, -sine, u),
        mixed(cosine, slope_u, sine, slope_v),
        mixed(cosine, slope_v, -sine, slope_u),
        covariance.qop,
    )


@formula
def load_state(record: Record) -> State:
    return State(load(record.position), load(record.direction), load(record.u), record.qop)


@formula
def store_state(record: Record, state: State) -> None:
    store(record.position, state.position)
    store(record.direction, state.direction)
    store(record.u, state.u)
    record.qop = state.qop


@formula
def load_vector5(values: Floats) -> Vector5:
    return Vector5(values[0], values[1], values[2], values[3], values[4])


@formula
def store_vector5(values: Floats, a: Vector5) -> None:
    values[0], values[1], values[2], values[3], values[4] = a


@formula
def load_matrix5(rows: Floats) -> Matrix5:
    return Matrix5(
        load_vector5(rows[0]),
        load_vector5(rows[1]),
        load_vector5(rows[2]),
        load_vector5(rows[3]),
        load_vector5(rows[4]),
    )


@formula
def store_matrix5(rows: Floats, matrix: Matrix5) -> None:
    store_vector5(rows[0], matrix.u)
    store_vector5(rows[1], matrix.v)
    store_vector5(rows[2], matrix.slope_u)
    store_vector5(rows[3], matrix.slope_v)
    store_vector5(rows[4], matrix.qop)
