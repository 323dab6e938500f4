"""Paths against scipy's integrator, which shares no code with trackfit's transport."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import trackfit as tf

KAPPA = 0.299792458e-3
IDEAL = {"resolution": 1e-9, "efficiency": 1}
RADII, LEVELS = [40.0, 130.0, 260.0, 400.0], [-500.0, -150.0, 200.0, 450.0, 700.0]


def true_crossings(field, start, momentum, charge, surfaces, length, outside):
    """Where the Lorentz force takes a particle through each of the surfaces f(position) = 0."""
    size = np.linalg.norm(momentum)

    def motion(_, state):
        return [*state[3:], *(KAPPA * charge / size * np.cross(state[3:], field(state[:3])))]

    def leaves(_, state):
        return outside(state[:3])

    leaves.terminal = True
    events = [lambda _, state, surface=surface: surface(state[:3]) for surface in surfaces]
    path = solve_ivp(
        motion, (0, length), [*start, *momentum / size], events=[*events, leaves], rtol=1e-9, atol=1e-9, max_step=15
    )
    return np.concatenate([np.reshape(states, (-1, 6))[:, :3] for states in path.y_events[:-1]])


def simulated(detector, start, momentum, charge):
    particle = dict(zip(["vx", "vy", "vz", "px", "py", "pz"], [*start, *momentum], strict=True))
    hits = tf.simulate(detector, particles=particle | {"q": charge, "m": 0.1}).tables["hits"]
    return np.column_stack([hits[name] for name in "xyz"])


def assert_same_points(found, expected, tolerance):
    assert len(found) == len(expected) > 0
    distances = np.linalg.norm(found[:, None] - expected, axis=2)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < tolerance


@pytest.mark.parametrize("field", [(0, 0, 2), (0, 0, -2), (0.6, -0.9, 1.2), (1.5, 0, 0), (0, 0, 0)])
@pytest.mark.parametrize("momentum", [0.06, 0.13, 1.0])
def test_uniform_field_in_any_direction(field, momentum):
    """The soft particles loop, and cross cylinders inward and discs backward."""
    rng = np.random.default_rng(3)
    detector = {
        "field": {"uniform": field},
        "cylinders": [{"radius": RADII, "half_length": 800} | IDEAL],
        "discs": [{"position": LEVELS, "radii": [0, 400]} | IDEAL],
        "source": {"max_turns": 2.5},
    }
    surfaces = [lambda at, r=r: np.hypot(*at[:2]) - r for r in RADII] + [lambda at, z=z: at[2] - z for z in LEVELS]
    length = 2.5 * 2 * np.pi * momentum / (KAPPA * np.linalg.norm(field)) if any(field) else 3000
    for charge in (1, -1):
        start, direction = rng.normal(0, 8, 3), rng.normal(0, [1, 1, 0.4])
        vector = momentum * direction / np.linalg.norm(direction)
        expected = true_crossings(
            lambda _: field,
            start,
            vector,
            charge,
            surfaces,
            length,
            lambda at: max(np.hypot(*at[:2]) - 401, abs(at[2]) - 801),
        )
        assert_same_points(simulated(detector, start, vector, charge), expected, 1e-3)


@pytest.mark.parametrize("momentum", [0.7, 5.0])
def test_dipole_map_and_tilted_planes(momentum):
    dipole = tf.load_detector("spectrometer").field.map
    normal, levels = np.array([0.3, 0.1, 1.0]) / np.linalg.norm([0.3, 0.1, 1.0]), [300, 850, 1230, 1900]
    planes = {"normal": tuple(normal), "position": levels, "half_size": 2000}
    detector = {"field": {"map": dipole}, "planes": [planes | IDEAL]}
    start, vector = np.array([1.0, -2.0, 7.0]), momentum * np.array([0.1, -0.05, 1.0])
    expected = true_crossings(
        lambda at: [0, np.interp(at[2], dipole["z"], dipole["by"]), 0],
        start,
        vector,
        -1,
        [lambda at, level=level: at @ normal - level for level in levels],
        4000,
        lambda at: at @ normal - 1901,
    )
    assert_same_points(simulated(detector, start, vector, -1), expected, 0.002)


def test_solenoid_map():
    r, z = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 600, 4), np.linspace(-900, 900, 7)))
    field_map = {"r": list(r), "z": list(z), "br": list(2e-4 * r), "bz": list(2 - 4e-4 * z)}  # free of divergence
    detector = {"field": {"map": field_map}, "cylinders": [{"radius": RADII, "half_length": 800} | IDEAL]}
    start, vector = np.zeros(3), np.array([0.2, 0.1, 0.25])
    expected = true_crossings(
        lambda at: [2e-4 * at[0], 2e-4 * at[1], 2 - 4e-4 * at[2]],
        start,
        vector,
        1,
        [lambda at, r=r: np.hypot(*at[:2]) - r for r in RADII],
        3000,
        lambda at: np.hypot(*at[:2]) - 401,
    )
    assert_same_points(simulated(detector, start, vector, 1), expected, 1e-3)


def test_true_perigee_of_a_displaced_particle():
    """A positive particle with a radius of 1 m, at (0, 10) and heading along x, has its centre at (0, -990)."""
    turned = 0.3
    start = {"vx": 1000 * np.sin(turned), "vy": -990 + 1000 * np.cos(turned), "vz": 5 + 1000 * turned}
    pt = 2 * KAPPA * 1000
    momentum = {"px": pt * np.cos(turned), "py": -pt * np.sin(turned), "pz": pt}
    particle = tf.simulate("barrel", particles=start | momentum | {"pdg": 211}).particles[0, 0]
    found = [particle[f"true_{name}"] for name in ("d0", "z0", "phi", "theta", "qop")]
    assert found == pytest.approx([10, 5, 0, np.pi / 4, 1 / (pt * np.sqrt(2))], abs=1e-6)
