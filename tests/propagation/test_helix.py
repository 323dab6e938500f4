import numpy as np
import pytest
from paper_tracks import perigee_state
from scipy.integrate import solve_ivp

from trackfit.core.maths.vectors import Vec
from trackfit.propagation.helix import helix_jacobian, helix_of, moved, path_to_point
from trackfit.propagation.perigee import move_to_perigee, perigee_jacobian, perigee_parameters
from trackfit.propagation.state import State, Vector5, corrected, diagonal, v_axis

STEP = 1e-6


def random_case(seed):
    rng = np.random.default_rng(seed)
    direction, u, _ = np.linalg.qr(rng.normal(size=(3, 3)))[0].T
    field = [rng.normal(size=3), 2 * direction, np.zeros(3)][seed % 3 if seed < 3 else 0]
    return State(Vec(*rng.normal(size=3)), Vec(*direction), Vec(*u), rng.uniform(-3, 3)), Vec(*field)


def integrate(state, field, path):
    def motion(_, y):
        return [*y[3:], *(0.299792458e-3 * state.qop * np.cross(y[3:], field))]

    y = solve_ivp(motion, (0, path), [*state.position, *state.direction], rtol=1e-12, atol=1e-12).y[:, -1]
    return y[:3], y[3:]


@pytest.mark.parametrize("seed", range(8))
def test_motion_agrees_with_an_integrator(seed):
    state, field = random_case(seed)
    helix = helix_of(state, field)
    for path in (-40.0, 700.0):
        position, direction = integrate(state, field, path)
        assert moved(helix, path).position == pytest.approx(position, abs=1e-6)
        assert moved(helix, path).direction == pytest.approx(direction, abs=1e-8)
        assert path_to_point(helix, Vec(*position)) == pytest.approx(path, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_jacobian_agrees_with_finite_differences(seed):
    state, field = random_case(seed)
    end, columns = moved(helix_of(state, field), 500.0), []
    frame = np.array([end.u, v_axis(end)])
    for deviation in STEP * np.eye(5):
        helix = helix_of(corrected(state, Vector5(*deviation)), field)
        ahead = np.subtract(moved(helix, 500.0).position, end.position) @ end.direction
        other = moved(helix, 500.0 - ahead)
        offsets = frame @ np.subtract(other.position, end.position)
        columns.append([*offsets, *(frame @ other.direction), other.qop - end.qop])
    jacobian = np.array(helix_jacobian(helix_of(state, field), state, 500.0))
    assert jacobian == pytest.approx(np.transpose(columns) / STEP, abs=2e-3, rel=1e-4)


@pytest.mark.parametrize("field", [Vec(0.0, 0.0, 2.0), Vec(0.5, 1.0, -1.0), Vec(0.0, 0.0, 0.0)])
def test_perigee_and_its_jacobian(field):
    parameters = Vector5(30.0, -12.0, 2.5, 0.7, -4.0)
    state, unit = perigee_state(parameters), diagonal(1.0, 1.0, 1.0, 1.0, 1.0)

    def found_from(start):
        return np.array(perigee_parameters(move_to_perigee(moved(helix_of(start, field), 90.0), unit, field)[0]))

    assert found_from(state) == pytest.approx(parameters)
    columns = [
        (found_from(corrected(state, Vector5(*deviation))) - parameters) / STEP for deviation in STEP * np.eye(5)
    ]
    assert np.array(perigee_jacobian(state, field)) == pytest.approx(np.transpose(columns), abs=2e-3)
