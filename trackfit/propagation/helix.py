"""Motion in a uniform field of any direction. A straight line is the helix that does not turn."""

from math import inf, pi, sqrt
from typing import NamedTuple

from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, where
from trackfit.core.maths.angles import precise_atan2, turn_ratios
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, cross, dot, minus, norm, scaled, shifted
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.propagation.state import Matrix5, State, Vector5, mixed, turned_row, v_axis

ALONG_THE_FIELD = 1e-14  # the squared sine of an angle to the field below which any frame will do


class Helix(NamedTuple):
    """The path from a state onward. `ahead`, `left` and `axis` are orthonormal, with `axis` along the field."""

    origin: Vec
    ahead: Vec
    left: Vec
    axis: Vec
    sine: float  # of the angle between the track and the field
    cosine: float
    qop: float
    rate_per_qop: float  # the derivative of `rate` by q/p
    rate: float  # the turn about the axis per mm of path; positive to the left


@formula
def helix_of(state: State, field: Vec) -> Helix:
    strength = norm(field)
    axis = where(strength > 0.0, scaled(field, 1.0 / (strength + ALMOST_ZERO)), v_axis(state))
    left = cross(axis, state.direction)
    sine_squared = dot(left, left)
    sine = sqrt(sine_squared)
    left = where(sine_squared > ALONG_THE_FIELD, scaled(left, 1.0 / (sine + ALMOST_ZERO)), state.u)
    rate_per_qop = -GEV_PER_TESLA_MM * strength
    cosine = dot(axis, state.direction)
    return Helix(
        state.position, cross(left, axis), left, axis, sine, cosine, state.qop, rate_per_qop, rate_per_qop * state.qop
    )


@formula
def start_direction(helix: Helix) -> Vec:
    return shifted(scaled(helix.ahead, helix.sine), helix.axis, helix.cosine)


@formula
def moved(helix: Helix, path: float) -> State:
    """The state after a signed path length."""
    return moved_with(helix, path, turn_ratios(helix.rate * path))


@formula
def moved_with(helix: Helix, path: float, ratios: tuple[float, float, float]) -> State:
    """`moved`, for a caller that has the `turn_ratios` of the angle at hand."""
    angle, (first, second, _) = helix.rate * path, ratios
    sine, cosine = angle * first, 1.0 - angle * angle * second
    position = shifted(helix.origin, helix.axis, helix.cosine * path)
    position = shifted(position, helix.ahead, helix.sine * path * first)
    position = shifted(position, helix.left, helix.sine * path * angle * second)
    ahead = shifted(scaled(helix.ahead, cosine), helix.left, sine)
    left = shifted(scaled(helix.left, cosine), helix.ahead, -sine)
    return State(position, shifted(scaled(ahead, helix.sine), helix.axis, helix.cosine), left, helix.qop)


@formula
def helix_jacobian(helix: Helix, start: State, path: float) -> Matrix5:
    """How a deviation from `start` appears in the frame of `moved(helix, path)`."""
    angle = helix.rate * path
    first, second, third = turn_ratios(angle)
    sine, versine = angle * first, angle * angle * second
    tilt, bend = helix.cosine, helix.rate_per_qop * helix.sine * path
    sagitta, shortfall = path * angle * second, path * angle * angle * third

    # In the frame that turns with the track, slopes are constant, and offsets are their integrals.
    left = Vector5(1.0 - versine, tilt * sine, path * first, tilt * sagitta, bend * path * second)
    ahead = Vector5(sine, tilt * versine, sagitta, tilt * shortfall, bend * path * angle * third)
    v = mixed(1.0, Vector5(0.0, 1.0, 0.0, path, 0.0), -tilt, ahead)
    # A track that is ahead crosses the final plane earlier, and so has turned less.
    slope_u = mixed(1.0, Vector5(0.0, 0.0, 1.0, 0.0, bend), -helix.rate * helix.sine**2, ahead)

    twist_cosine, twist_sine = dot(start.u, helix.left), -dot(v_axis(start), helix.left)
    return Matrix5(
        turned_row(left, twist_cosine, twist_sine),
        turned_row(v, twist_cosine, twist_sine),
        turned_row(slope_u, twist_cosine, twist_sine),
        Vector5(0.0, 0.0, twist_sine, twist_cosine, 0.0),
        Vector5(0.0, 0.0, 0.0, 0.0, 1.0),
    )


@formula
def curvature(state: State, field: Vec) -> Vec:
    """The change of direction per mm of path."""
    return scaled(cross(state.direction, field), GEV_PER_TESLA_MM * state.qop)


@formula
def path_in_projection(helix: Helix, point: Vec) -> float:
    """The path, within half a turn, to where the track passes a point as seen along the field."""
    offset = minus(point, helix.origin)
    ahead, left = dot(offset, helix.ahead), dot(offset, helix.left)
    return arc_length(ahead * helix.rate, helix.sine - left * helix.rate, ahead, helix.rate)


@formula
def path_to_point(helix: Helix, point: Vec) -> float:
    """Roughly the path to the closest approach to a point; exact for a point on the helix within half a turn."""
    return helix.sine**2 * path_in_projection(helix, point) + helix.cosine * dot(minus(point, helix.origin), helix.axis)


@formula
def path_on_to_point(helix: Helix, point: Vec) -> float:
    """`path_to_point`, for a point that lies up to three quarters of a turn ahead, and at most a quarter behind."""
    arc, rate = path_in_projection(helix, point), abs(helix.rate) + ALMOST_ZERO
    arc += where(arc * rate < -0.5 * pi, 2.0 * pi / rate, 0.0)
    return helix.sine**2 * arc + helix.cosine * dot(minus(point, helix.origin), helix.axis)


@formula
def arc_length(y: float, x: float, y_per_rate: float, rate: float) -> float:
    """atan2(y, x) / rate, also as the rate goes to zero."""
    per_x, is_wide = 1.0 / max(x, ALMOST_ZERO), x <= 5.0 * abs(y)
    square = (y * per_x) ** 2
    arc = y_per_rate * per_x * (1.0 - square * (1 / 3 - square * (1 / 5 - square * (1 / 7 - square / 9))))
    if any_of(is_wide):
        arc = where(is_wide, precise_atan2(y, x) / where(rate != 0.0, rate, inf), arc)
    return arc
