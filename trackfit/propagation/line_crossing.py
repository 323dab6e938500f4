"""A strip or a wire as a measurement: where a track passes it, and the Kalman update with that one coordinate.

Both are a line, and measure the track's offset along `left`, the unit vector of line x track. A strip is met in its
sensor's plane. A wire is met where the track comes closest, and is one drift radius away, on one side or the other.
"""

from math import copysign, inf
from typing import NamedTuple

from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import broadcast, where
from trackfit.core.maths.vectors import ALMOST_ZERO, ZERO, Vec, cross, dot, minus, norm, rejected, scaled, shifted
from trackfit.propagation.helix import helix_of, path_to_point
from trackfit.propagation.kalman import Covariance2, Residual, chi2_of, track_errors
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.state import Matrix5, State, Vector5, v_axis


class Line(NamedTuple):
    center: Vec
    direction: Vec
    normal: Vec  # of a strip's sensor; zero for a wire


class Crossing(NamedTuple):
    """Where a track passes a line."""

    distance: float  # of the line from the track; positive if it lies to the left, as seen from its direction's tip
    along: float  # the place on the line, from its centre
    lever: float  # how far ahead of the state that is
    left: Vec
    left_u: float  # its components in the state's frame
    left_v: float
    cosine: float  # the distance that one mm in a strip's sensor makes; 1 for a wire


@formula
def crossing_of(state: State, bend: Vec, line: Line) -> Crossing:
    """For a line near the state. `bend` is the track's curvature vector."""
    offset, is_wire = minus(line.center, state.position), dot(line.normal, line.normal) == 0.0
    facing = where(is_wire, rejected(state.direction, line.direction), line.normal)
    climb = dot(state.direction, facing)
    per_climb = copysign(1.0 / max(abs(climb), GRAZING**2), climb)
    lever = dot(offset, facing) * per_climb
    lever /= max(1.0 + 0.5 * lever * dot(bend, facing) * per_climb, 0.5)

    heading = shifted(state.direction, bend, lever)
    miss = shifted(shifted(offset, state.direction, -lever), bend, -0.5 * lever * lever)
    left = cross(line.direction, heading)
    per_sine = 1.0 / (norm(left) + ALMOST_ZERO)
    left = scaled(left, per_sine)
    cosine = where(is_wire, 1.0, max(abs(dot(heading, line.normal)) * per_sine, GRAZING))
    along = -dot(miss, line.direction)
    return Crossing(dot(miss, left), along, lever, left, dot(left, state.u), dot(left, v_axis(state)), cosine)


@formula
def path_to_line(state: State, field: Vec, line: Line) -> float:
    """Roughly the path to where a track passes a line within half a turn, or to its centre if it has no direction."""
    along = crossing_of(state, broadcast(ZERO, state.qop), line).along
    path = path_to_point(helix_of(state, field), shifted(line.center, line.direction, along))
    return where(abs(path) < inf, path, 0.0)


@formula
def derivatives_of(crossing: Crossing) -> Vector5:
    """Those of the track's offset toward the left, by its five parameters."""
    u, v, lever = crossing.left_u, crossing.left_v, crossing.lever
    return Vector5(u, v, lever * u, lever * v, 0.0 * u)


@formula
def track_variance(crossing: Crossing, covariance: Matrix5) -> float:
    """The variance of the track's offset toward the left."""
    return chi2_of(Residual(crossing.left_u, crossing.left_v, 0.0), track_errors(covariance, crossing.lever))


@formula
def in_two_dimensions(crossing: Crossing, residual: float, weight: float) -> tuple[Residual, Covariance2]:
    """A residual toward the left and its inverse variance, as `updated` takes them. Along the line the weight is 0."""
    u, v = crossing.left_u, crossing.left_v
    per_length = residual / (u * u + v * v + ALMOST_ZERO)
    matrix = Covariance2(weight * u * u, weight * u * v, weight * v * v)
    return Residual(per_length * u, per_length * v, crossing.lever), matrix
