"""Points, strips and wires on layers, for many at once."""

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.detector.layers import CYLINDER, PLANE, PROFILE_BINS, middle_radii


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


def normals_at(layers: Records, index: np.ndarray, points: Floats) -> Floats:
    is_cylinder = (layers["kind"][index] == CYLINDER)[:, None]
    return np.where(is_cylinder, _outward(layers, index, points), layers["axis"][index])


def line_directions(layers: Records, index: np.ndarray, angles: Floats, points: Floats) -> Floats:
    """The directions of the strips or wires through points on layers[index], which are turned from v toward -u."""
    kind, axis, outward = layers["kind"][index][:, None], layers["axis"][index], _outward(layers, index, points)
    axis_u = np.where(kind == PLANE, layers["axis_u"][index], np.cross(axis, outward))
    axis_v = np.where(kind == PLANE, layers["axis_v"][index], np.where(kind == CYLINDER, axis, outward))
    return np.cos(angles)[..., None] * axis_v - np.sin(angles)[..., None] * axis_u


def lines_at(layers: Records, index: np.ndarray, angles: Floats, coordinates: Floats) -> tuple[Floats, Floats]:
    """A point and the direction of the strip or wire at each coordinate.

    On a plane the coordinate is the distance from the centre. On a cylinder or a disc it is the arc, half way along v.
    """
    kind, middle = layers["kind"][index], 0.5 * (layers["low_v"][index] + layers["high_v"][index])
    u = np.where(kind == PLANE, coordinates * np.cos(angles), coordinates / middle_radii(layers)[index])
    points = surface_points(layers, index, u, np.where(kind == PLANE, coordinates * np.sin(angles), middle))
    return points, line_directions(layers, index, angles, points)


def spans_of_lines(layers: Records, index: np.ndarray, points: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """From where to where lines run within their layers, in mm from their points."""
    kind, offsets, outward = layers["kind"][index], points - layers["center"][index], _outward(layers, index, points)
    is_plane = kind == PLANE
    axis_v = np.where((kind == CYLINDER)[:, None], layers["axis"][index], outward)
    axes = layers["axis_u"][index], np.where(is_plane[:, None], layers["axis_v"][index], axis_v)
    low_u, high_u = (
        np.where(is_plane, layers[name][index], end) for name, end in (("low_u", -np.inf), ("high_u", np.inf))
    )
    ends = []
    for axis, limits in zip(axes, ([low_u, high_u], [layers["low_v"][index], layers["high_v"][index]]), strict=True):
        slope = np.sum(directions * axis, axis=1)
        ends.append(np.sort((limits - np.sum(offsets * axis, axis=1)) / np.where(slope == 0.0, 1e-12, slope), axis=0))
    low, high = np.maximum(ends[0][0], ends[1][0]), np.minimum(ends[0][1], ends[1][1])
    reach = np.where(high > low, 0.0, layers["high_v"][index])  # a line that passes its layer by keeps its point
    return np.where(high > low, low, -reach), np.where(high > low, high, reach)


def _outward(layers: Records, index: np.ndarray, points: Floats) -> Floats:
    axis, offsets = layers["axis"][index], points - layers["center"][index]
    outward = offsets - np.sum(offsets * axis, axis=1, keepdims=True) * axis
    return outward / np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-12)
