"""Other programs' track parameters and covariances, turned into the working state (see propagation/state.py)."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.propagation.perigee import state_jacobian
from trackfit.propagation.state import QOP, SLOPE_U, SLOPE_V, U, V

ROUNDING = 1e-5  # in correlations: covariances are often stored in single precision


class States(NamedTuple):
    charge: Ints
    momentum: Floats
    qop: Floats
    position: Floats
    direction: Floats
    state_covariance: Floats  # NaN where there is none


def from_cartesian(position: Floats, momentum: Floats, charge: Floats, covariance: Floats | None) -> States:
    """The covariance is over position and momentum, or over the position alone."""
    size = np.linalg.norm(momentum, axis=1, keepdims=True)
    direction, qop = momentum / size, charge / size[:, 0]
    azimuth = np.where(direction[:, :2].any(axis=1), np.arctan2(direction[:, 1], direction[:, 0]), 0.0)
    u = across(azimuth)
    v = np.cross(direction, u)
    jacobian = np.zeros((len(position), 5, 6))
    jacobian[:, U, :3], jacobian[:, V, :3] = u, v
    jacobian[:, SLOPE_U, 3:], jacobian[:, SLOPE_V, 3:] = u / size, v / size
    jacobian[:, QOP, 3:] = -qop[:, None] * direction / size
    return States(charge.astype(np.int64), momentum, qop, position, direction, _transformed(jacobian, covariance))


def from_perigee(parameters: Floats, covariance: Floats | None, field: float, reference: Floats) -> States:
    d0, z0, phi, theta, qop = parameters.T
    sine, cosine = np.maximum(np.sin(theta), 1e-12), np.cos(theta)
    direction = np.stack([sine * np.cos(phi), sine * np.sin(phi), cosine], axis=1)
    position = reference + d0[:, None] * across(phi) + z0[:, None] * np.array([0.0, 0.0, 1.0])
    jacobian = state_jacobian(parameters, field)
    momentum = direction / np.where(qop == 0.0, np.nan, np.abs(qop))[:, None]
    return States(np.sign(qop).astype(np.int64), momentum, qop, position, direction, _transformed(jacobian, covariance))


def across(azimuth: Floats) -> Floats:
    return np.stack([-np.sin(azimuth), np.cos(azimuth), np.zeros_like(azimuth)], axis=1)


def _transformed(jacobian: Floats, covariance: Floats | None) -> Floats:
    if covariance is None:
        return np.full((len(jacobian), 5, 5), np.nan)
    jacobian = jacobian[:, :, : covariance.shape[-1]]
    with np.errstate(invalid="ignore"):  # `is_sound` reports what is not finite
        return jacobian @ covariance @ jacobian.transpose(0, 2, 1)


def is_sound(given: Floats, state_covariance: Floats) -> Bools:
    """Whether each covariance is finite, symmetric and not negative, and gives both offsets an error."""
    is_finite = np.isfinite(given).all(axis=(1, 2))
    given = np.where(np.isfinite(given), given, 0.0)
    errors = np.sqrt(np.abs(np.diagonal(given, axis1=1, axis2=2))) + 1e-150
    correlation = given / errors[:, :, None] / errors[:, None, :]
    is_symmetric = np.abs(correlation - correlation.transpose(0, 2, 1)).max(axis=(1, 2), initial=0.0) < ROUNDING
    is_positive = np.linalg.eigvalsh(correlation)[:, 0] > -ROUNDING
    uu, uv, vv = state_covariance[:, U, U], state_covariance[:, U, V], state_covariance[:, V, V]
    with np.errstate(invalid="ignore"):
        return is_finite & is_symmetric & is_positive & (uu * vv - uv * uv > 1e-14 * (uu + vv) ** 2)
