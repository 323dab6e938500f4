"""Hits along curves that are computed here, with no code from trackfit."""

import numpy as np
from scipy.integrate import solve_ivp

KAPPA = 0.299792458e-3  # GeV per T mm


def helix(pt, charge=1, field=2.0, turns=0.4, pz=0.02, spacing=5.0, phi=0.3, start=(0.0, 0.0, 0.0)):
    """A positive charge in +Bz turns clockwise."""
    radius, sense = pt / (KAPPA * abs(field)), -charge * np.sign(field)
    arc = np.arange(0.0, 2 * np.pi * radius * turns, spacing)
    angle = phi + sense * arc / radius
    x, y = sense * radius * (np.sin(angle) - np.sin(phi)), -sense * radius * (np.cos(angle) - np.cos(phi))
    return np.column_stack([x, y, arc * pz / pt]) + start


def spiral(wide=150.0, narrow=20.0, turns=3.0, pitch=0.25, spacing=3.0):
    """From the origin, clockwise, with a radius that falls evenly with the angle."""
    angle = np.linspace(0.0, 2 * np.pi * turns, 40_000)
    steps = np.linspace(wide, narrow, len(angle)) * angle[1]
    arc = np.cumsum(steps)
    curve = np.column_stack([np.cumsum(steps * np.cos(angle)), -np.cumsum(steps * np.sin(angle)), pitch * arc])
    return curve[np.searchsorted(arc, np.arange(0.0, arc[-1], spacing))]


def slowing(start, momentum, mass, charge, loss, field, electric=0.0, spacing=1.0, longest=3000.0):
    """By scipy's integrator, to a stop. `loss(kinetic energy)` is in GeV/mm, and Ez in V/m."""

    def change(_, y):
        p = np.linalg.norm(y[3:])
        energy, direction = np.hypot(p, mass), y[3:] / p
        drag = np.array([0.0, 0.0, charge * electric * 1e-12]) - direction * loss(energy - mass)
        return np.r_[direction, charge * KAPPA * np.cross(direction, [0.0, 0.0, field]) + drag * energy / p]

    def stopped(_, y):
        return y[3:] @ y[3:] / (2 * mass) - 3e-6

    stopped.terminal = True
    path = solve_ivp(
        change, (0, longest), np.r_[start, momentum], events=stopped, dense_output=True, rtol=1e-8, atol=1e-11
    )
    return path.sol(np.arange(0.0, path.t[-1], spacing))[:3].T, path.t[-1]


def smeared(points, sigma, seed=0):
    return points + np.random.default_rng(seed).normal(size=points.shape) * sigma


def chamber(field=2.0, sigma=0.3, spacing=5.0, **keys):
    """A gas with no limits, so thin that it does not scatter."""
    gas = {"resolution": sigma, "spacing": spacing, "material": "thin"} | keys
    return {
        "field": {"uniform": field},
        "materials": {"thin": {"radiation_length": 1e12, "density": 1e-12}},
        "gas": gas,
    }
