"""A track fit by plain least squares, with no code from trackfit.

The unknowns are the track's start and, at each piece of material, two scattering angles and the energy lost. All are
fitted at once, by Gauss-Newton with numerical derivatives. A filter with its smoother must give the same answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

KAPPA = 0.299792458e-3  # GeV per T mm
ELECTRON, PION = 0.51099895e-3, 0.13957039
Z = np.array([0.0, 0.0, 1.0])
STEPS = np.array([1e-4, 1e-4, 1e-6, 1e-6, 1e-6])  # for the derivatives by the five parameters


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def axes_across(direction):
    """u along the rising azimuth, and v = direction x u."""
    u = unit(np.cross(Z, direction))
    return np.array([u, np.cross(direction, u)])


class Plane(NamedTuple):
    point: np.ndarray
    normal: np.ndarray

    def height_and_normal(self, positions):
        return (positions - self.point) @ self.normal, self.normal


class Cylinder(NamedTuple):
    radius: float

    def height_and_normal(self, positions):
        return np.hypot(positions[..., 0], positions[..., 1]) - self.radius, unit(positions * (1 - Z))


class Matter(NamedTuple):
    """The Particle Data Group's formulas, for a pion too slow for the density effect."""

    radiation_length: float  # mm
    density: float  # g/cm³
    z_over_a: float
    excitation: float  # eV

    def scattering_angle(self, momentum, path):
        beta, share = momentum / np.hypot(momentum, PION), path / self.radiation_length
        return 0.0136 / (beta * momentum) * np.sqrt(share) * (1 + 0.038 * np.log(share / beta**2))

    def energy_lost(self, momentum, path):
        gamma = np.hypot(momentum, PION) / PION
        beta2 = 1 - 1 / gamma**2
        w_max = 2 * ELECTRON * beta2 * gamma**2 / (1 + 2 * gamma * ELECTRON / PION + (ELECTRON / PION) ** 2)
        logarithm = np.log(2 * ELECTRON * beta2 * gamma**2 * w_max / (1e-9 * self.excitation) ** 2)
        return 0.307075e-3 * self.z_over_a / beta2 * (logarithm / 2 - beta2) * self.density * path / 10


class Station(NamedTuple):
    """A surface that the track crosses. It may measure the track, and then scatter and slow it."""

    surface: Plane | Cylinder
    measures: Callable | None = None  # from a hit, the 2 x 3 matrix that turns an offset into two pulls
    thickness: float = 0.0


class Setup(NamedTuple):
    stations: list[Station]
    field: np.ndarray
    matter: Matter
    straggling: float = 0.0  # the width of the energy loss over its mean
    slices: int = 1  # Highland's formula holds for the whole of a medium that is cut into this many stations


def from_perigee(parameters):
    d0, z0, phi, theta, qop = parameters.T
    positions = np.column_stack([-d0 * np.sin(phi), d0 * np.cos(phi), z0])
    return positions, np.column_stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)]), qop


def from_state(position, direction):
    """Parameters that are two offsets from a position, two slopes against a direction, and q/p."""
    axes = axes_across(direction)
    return lambda rows: (position + rows[:, :2] @ axes, unit(direction + rows[:, 2:4] @ axes), rows[:, 4])


def along_helix(positions, directions, spin, paths):
    """Solves d(direction)/d(path) = spin x direction, in a form that also holds for no spin."""
    angles = np.linalg.norm(spin, axis=1, keepdims=True) * paths
    once = np.cross(spin * paths, directions)
    twice = np.cross(spin * paths, once)
    first, second = np.sinc(angles / np.pi), np.sinc(angles / (2 * np.pi)) ** 2 / 2
    third = np.where(abs(angles) < 1e-3, 1 / 6, (1 - first) / np.maximum(angles**2, 1e-6))
    return positions + paths * (directions + second * once + third * twice), directions + first * once + second * twice


def to_surface(surface, positions, directions, spin):
    """By Newton's method, from a first step that clears the axis, where a cylinder has no normal."""
    paths = np.full((len(positions), 1), 10.0)
    for _ in range(20):
        ends, headings = along_helix(positions, directions, spin, paths)
        heights, normals = surface.height_and_normal(ends)
        climbs = np.sum(headings * normals, axis=1)
        if abs(heights).max() < 1e-11:
            return ends, headings, abs(climbs)
        paths = paths - (heights / climbs)[:, None]
    raise AssertionError("The track misses a surface.")


def crossings(setup, start, unknowns):
    """For each row of unknowns, where the track crosses the stations that measure it.

    After the five parameters come three numbers for each station with material, in units of their widths: the two
    angles, and the energy lost beyond the mean. As in any track fit, those widths are the first row's and not varied.
    """
    (positions, directions, qop), points = start(unknowns[:, :5]), []
    deviates = iter(unknowns[:, 5:].T.reshape(-1, 3, len(unknowns)))
    for station in setup.stations:
        spin = -KAPPA * qop[:, None] * setup.field
        positions, directions, cosines = to_surface(station.surface, positions, directions, spin)
        if station.measures:
            points.append(positions)
        if station.thickness:
            (kink_u, kink_v, excess), (u, v) = next(deviates), axes_across(directions)
            momenta, paths = 1 / abs(qop), station.thickness / cosines
            angle = setup.matter.scattering_angle(momenta[0], paths[0] * setup.slices) / np.sqrt(setup.slices)
            directions = unit(directions + angle * (kink_u[:, None] * u + kink_v[:, None] * v))
            if np.any(setup.field):  # else the momentum is the typical one throughout
                lost = setup.matter.energy_lost(momenta, paths) * (1 + setup.straggling * excess)
                qop = np.sign(qop) / np.sqrt((np.hypot(momenta, PION) - lost) ** 2 - PION**2)
    return np.stack(points, axis=1)


def n_deviates(setup):
    return 3 * sum(station.thickness > 0 for station in setup.stations)


def measurements(setup, hits):
    return [
        measures(hit) for measures, hit in zip(filter(None, (s.measures for s in setup.stations)), hits, strict=True)
    ]


def simulated_hits(setup, start, parameters, rng):
    points = crossings(setup, start, np.r_[parameters, rng.normal(size=n_deviates(setup))][None])[0]
    return points + [np.linalg.pinv(matrix) @ rng.normal(size=2) for matrix in measurements(setup, points)]


class DenseFit:
    """`parameters` and `covariance` leave out q/p where there is no field, and it then keeps the guessed value."""

    def __init__(self, setup, start, guess, hits):
        self.matrices, n_free = np.array(measurements(setup, hits)), 5 if np.any(setup.field) else 4
        unknowns, steps = np.r_[guess, np.zeros(n_deviates(setup))], np.r_[STEPS, np.full(n_deviates(setup), 1e-3)]
        free = np.r_[:n_free, 5 : len(unknowns)]
        shifts = np.diag(steps)[free]
        for _ in range(20):
            rows = np.vstack([unknowns, unknowns + shifts, unknowns - shifts])
            pulls = np.einsum("hij,rhj->rhi", self.matrices, hits - crossings(setup, start, rows))
            terms = np.hstack([pulls.reshape(len(rows), -1), rows[:, 5:]])  # whose squares add up to the chi2
            ahead, behind = np.split(terms[1:], 2)
            self.terms, self.jacobian = terms[0], (ahead - behind).T / (2 * steps[free])
            move = np.linalg.lstsq(self.jacobian, -self.terms)[0]
            unknowns[free] += move
            if np.linalg.norm(self.jacobian @ move) < 1e-4:
                break
        else:
            raise AssertionError("The dense fit did not converge.")
        self.parameters, self.chi2, self.ndf = unknowns[:n_free], self.terms @ self.terms, 2 * len(hits) - n_free
        self.covariance = np.linalg.inv(self.jacobian.T @ self.jacobian)[:n_free, :n_free]
        self.pulls = pulls[0]

    def without_hit(self, place):
        """A hit's offset from the track fitted to the others, in units of its own errors, with the covariance."""
        own = [2 * place, 2 * place + 1]
        others = np.linalg.pinv(np.delete(self.jacobian, own, axis=0))
        by_others = self.jacobian[own] @ others
        return self.terms[own] - by_others @ np.delete(self.terms, own), np.eye(2) + by_others @ by_others.T

    def differences(self, parameters, covariance):
        """The largest differences of another fit's parameters and of its covariance, in units of the errors."""
        errors, n = np.sqrt(np.diag(self.covariance)), len(self.parameters)
        return (
            abs((parameters[:n] - self.parameters) / errors).max(),
            abs((covariance[:n, :n] - self.covariance) / np.outer(errors, errors)).max(),
        )
