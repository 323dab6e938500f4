"""Points on layers, for many at once."""

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.detector.layers import CYLINDER, PLANE, PROFILE_BINS


def u_limits(layers: Records) -> tuple[Floats, Floats]:
    """The range of the first local coordinate, with one turn for a layer that is closed."""
    limit = np.where(layers["kind"] == PLANE, np.inf, np.pi)
    return np.maximum(layers["low_u"], -limit), np.minimum(layers["high_u"], limit)


def v_limits(layers: Records, index: np.ndarray, u: Floats) -> tuple[Floats, Floats]:
    """The range of the second local coordinate on layers[index]; on a disc with a profile it varies."""
    place = np.clip((u + np.pi) * PROFILE_BINS / (2 * np.pi), 0, PROFILE_BINS - 1).astype(np.int64)
    has_profile, profile = layers["has_profile"][index], layers["profile"]
    low = np.where(has_profile, profile[index, 0, place], layers["low_v"][index])
    return low, np.where(has_profile, profile[index, 1, place], layers["high_v"][index])


def surface_points(layers: Records, index: np.ndarray, u: Floats, v: Floats, height: Floats | float = 0.0) -> Floats:
    """The points at local coordinates on layers[index]. Arguments broadcast, and the result has one more axis."""
    kind = layers["kind"][index]
    radius = np.where(kind == CYLINDER, layers["level"][index] + height, v)
    x = np.where(kind == PLANE, u, radius * np.cos(u))
    y = np.where(kind == PLANE, v, radius * np.sin(u))
    z = np.where(kind == CYLINDER, v, height)
    along = x[..., None] * layers["axis_u"][index] + y[..., None] * layers["axis_v"][index]
    return layers["center"][index] + along + z[..., None] * layers["axis"][index]


def rims(layers: Records, points: int = 65) -> Floats:
    """The two edges of each layer along which u runs: layers x 2 x points x 3."""
    u = np.linspace(*u_limits(layers), points, axis=-1)[:, None, :]
    index = np.arange(len(layers))[:, None, None]
    return surface_points(layers, index, u, np.concatenate(v_limits(layers, index, u), axis=1))
