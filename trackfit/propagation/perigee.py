"""Perigee parameters about the z axis: d0, z0, phi, theta and q/p, with ACTS's signs.

The perigee lies at d0 (-sin phi, cos phi). A Vector5 or a Matrix5 here holds those five in this order.
"""

from math import pi, sqrt

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.angles import precise_atan2
from trackfit.core.maths.vectors import Vec, dot
from trackfit.propagation.helix import arc_length, curvature, helix_jacobian, helix_of, moved
from trackfit.propagation.state import Matrix5, State, Vector5, mixed, state_at, transformed, v_axis

SMALLEST_SINE = 1e-9  # keeps z0 and phi finite, with vast errors, for a track along the z axis


@routine
def move_to_perigee(state: State, covariance: Matrix5, field: Vec) -> tuple[State, Matrix5]:
    """Follow the helix, through no material, to its nearest closest approach to the z axis."""
    helix = helix_of(state, field)
    path, is_rough = broadcast((0.0, True), state.qop)
    for _ in range(8):  # the first step is exact in a field along z
        step = where(is_rough, _path_to_axis(moved(helix, path), field), 0.0)
        path, is_rough = path + step, abs(step) >= 1e-7
        if not any_of(is_rough):
            break
    return moved(helix, path), transformed(helix_jacobian(helix, state, path), covariance)


@formula
def _path_to_axis(state: State, field: Vec) -> float:
    """The path to the closest approach, along the circle that the track follows locally in the xy plane."""
    position, direction, bend = state.position, state.direction, curvature(state, field)
    sine_squared = direction.x**2 + direction.y**2
    rate = (direction.x * bend.y - direction.y * bend.x) / max(sine_squared, SMALLEST_SINE**2)
    ahead = -(position.x * direction.x + position.y * direction.y)
    left = position.x * direction.y - position.y * direction.x
    return where(
        sine_squared < SMALLEST_SINE**2, 0.0, arc_length(ahead * rate, sine_squared - left * rate, ahead, rate)
    )


@formula
def perigee_parameters(state: State) -> Vector5:
    """The five parameters of a state that is at its perigee."""
    position, direction = state.position, state.direction
    d0 = dot(position, state_at(position, direction, state.qop).u)
    phi = min(max(precise_atan2(direction.y, direction.x), -pi), pi)
    theta = min(max(precise_atan2(sqrt(direction.x**2 + direction.y**2), direction.z), 0.0), pi)
    return Vector5(d0, position.z, phi, theta, state.qop)


@formula
def perigee_jacobian(state: State, field: Vec) -> Matrix5:
    """From deviations of a state at its perigee, in the standard frame, to those of its perigee parameters."""
    sine, cosine = max(v_axis(state).z, SMALLEST_SINE), state.direction.z
    d0, bend = dot(state.position, state.u), curvature(state, field)
    bend_u, bend_v = dot(bend, state.u), dot(bend, v_axis(state))
    # A deviated track reaches its own perigee after this much more path.
    stiffness = sine * sine + d0 * bend_u
    stiffness = where(abs(stiffness) > SMALLEST_SINE**2, stiffness, SMALLEST_SINE**2)
    path = Vector5(0.0, sine * cosine / stiffness, -d0 / stiffness, 0.0, 0.0)
    return Matrix5(
        Vector5(1.0, 0.0, 0.0, 0.0, 0.0),
        mixed(sine, Vector5(0.0, 1.0, 0.0, 0.0, 0.0), cosine, path),
        mixed(1.0 / sine, Vector5(0.0, 0.0, 1.0, 0.0, 0.0), bend_u / sine, path),
        mixed(-1.0, Vector5(0.0, 0.0, 0.0, 1.0, 0.0), -bend_v, path),
        Vector5(0.0, 0.0, 0.0, 0.0, 1.0),
    )
