"""Perigee parameters about the z axis: d0, z0, phi, theta and q/p, with ACTS's signs.

The perigee lies at d0 (-sin phi, cos phi). A Vector5 or a Matrix5 here holds those five in this order.
"""

from math import pi, sqrt

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.angles import precise_atan2
from trackfit.core.maths.vectors import Vec, dot
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.propagation.helix import arc_length, curvature, helix_jacobian, helix_of, moved
from trackfit.propagation.state import (
    QOP,
    SLOPE_U,
    SLOPE_V,
    Matrix5,
    State,
    U,
    V,
    Vector5,
    mixed,
    state_at,
    transformed,
    v_axis,
)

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
def parameter_derivatives(state: State, field: Vec, ahead: float) -> tuple[Matrix5, Vector5]:
    """How the five parameters, taken at the state's own point, change with its deviations and with the path.

    The state is in the standard frame, and its point lies `ahead` mm past the z axis as seen in the xy plane.
    """
    sine, bend = max(v_axis(state).z, SMALLEST_SINE), curvature(state, field)
    turn = dot(bend, state.u) / sine
    by_deviation = Matrix5(
        Vector5(1.0, 0.0, -ahead / sine, 0.0, 0.0),
        Vector5(0.0, sine, 0.0, 0.0, 0.0),
        Vector5(0.0, 0.0, 1.0 / sine, 0.0, 0.0),
        Vector5(0.0, 0.0, 0.0, -1.0, 0.0),
        Vector5(0.0, 0.0, 0.0, 0.0, 1.0),
    )
    return by_deviation, Vector5(-ahead * turn, state.direction.z, turn, -dot(bend, v_axis(state)), 0.0)


@formula
def perigee_jacobian(state: State, field: Vec) -> Matrix5:
    """From deviations of a state at its perigee, in the standard frame, to those of its perigee parameters."""
    (_, z0, phi, theta, qop), (_, z0_by_path, phi_by_path, theta_by_path, _) = parameter_derivatives(state, field, 0.0)
    sine, d0 = max(v_axis(state).z, SMALLEST_SINE), dot(state.position, state.u)
    # A deviated track reaches its own perigee after this much more path.
    stiffness = sine * (sine + d0 * phi_by_path)
    stiffness = where(abs(stiffness) > SMALLEST_SINE**2, stiffness, SMALLEST_SINE**2)
    path = Vector5(0.0, sine * state.direction.z / stiffness, -d0 / stiffness, 0.0, 0.0)
    z0, phi = mixed(1.0, z0, z0_by_path, path), mixed(1.0, phi, phi_by_path, path)
    return Matrix5(Vector5(1.0, 0.0, 0.0, 0.0, 0.0), z0, phi, mixed(1.0, theta, theta_by_path, path), qop)


def state_jacobian(parameters: Floats, field: float) -> Floats:
    """The inverse of `perigee_jacobian`, for the n x 5 perigee parameters of many tracks in a field along z."""
    d0, _, _, theta, qop = parameters.T
    sine, cosine = np.maximum(np.sin(theta), 1e-12), np.cos(theta)
    bend = -GEV_PER_TESLA_MM * field * qop * sine
    jacobian = np.zeros((len(d0), 5, 5))
    d0_at, z0_at, phi_at, theta_at, qop_at = range(5)
    jacobian[:, U, d0_at], jacobian[:, SLOPE_V, theta_at], jacobian[:, QOP, qop_at] = 1.0, -1.0, 1.0
    jacobian[:, V, z0_at], jacobian[:, V, phi_at] = sine, d0 * cosine
    jacobian[:, SLOPE_U, z0_at], jacobian[:, SLOPE_U, phi_at] = -bend * cosine, sine * (1.0 + bend * d0)
    return jacobian
