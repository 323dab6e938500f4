"""Points on layers, and the volume that holds them all."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.kernel import formula
from trackfit.core.vec import Vec, dot, minus, rejected
from trackfit.detector.description import Detector
from trackfit.detector.layers import CYLINDER, PLANE, PROFILE_BINS

CLEARANCE = 1.0  # mm between the outermost sensor and the end of the world


class World(NamedTuple):
    """A cylinder around the detector. What leaves it is gone, as if absorbed by a calorimeter."""

    center: Vec
    axis: Vec
    radius: float
    half_length: float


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


def gas_rims(detector: Detector, points: int = 65) -> Floats:
    """The circles that bound the gas: 2 radii x 2 ends x points x 3, or none."""
    gas = detector.gas
    if not (gas and gas.radii and gas.z):
        return np.zeros((0, 2, points, 3))
    radius, z, azimuth = np.meshgrid(gas.radii, gas.z, np.linspace(-np.pi, np.pi, points), indexing="ij")
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=-1)


def world_of(detector: Detector) -> World:
    """The smallest cylinder about the first layer's axis that holds the layers and the beam's centre."""
    if detector.gas and not (detector.gas.radii and detector.gas.z):
        raise TrackfitError("To simulate a gas, give its radii and z in the detector file.")
    layers, setup = detector.geometry.layers, detector.geometry.setup
    origin, axis = (layers[0].center, layers[0].axis) if len(layers) else (setup.beam_center, np.array([0.0, 0.0, 1.0]))
    if detector.gas and not len(layers):
        origin = np.zeros(3)
    offsets = (
        np.concatenate([rims(layers).reshape(-1, 3), gas_rims(detector).reshape(-1, 3), [setup.beam_center]]) - origin
    )
    along, sideways = offsets @ axis, np.linalg.norm(np.cross(offsets, axis), axis=1)
    clearance = CLEARANCE + np.max(layers.depth, initial=0.0)
    center = origin + 0.5 * (along.min() + along.max()) * axis
    return World(
        Vec(*center.tolist()),
        Vec(*axis.tolist()),
        float(sideways.max() + clearance),
        float(0.5 * np.ptp(along) + clearance),
    )


@formula
def whereabouts(world: World, position: Vec, direction: Vec) -> tuple[bool, bool]:
    """Whether a particle is outside, and whether it is also heading away."""
    offset = minus(position, world.center)
    along, sideways = dot(offset, world.axis), rejected(offset, world.axis)
    is_beyond, is_beside = abs(along) > world.half_length, dot(sideways, sideways) > world.radius**2
    is_receding = (is_beyond and along * dot(direction, world.axis) >= 0.0) or (
        is_beside and dot(sideways, direction) >= 0.0
    )
    return is_beyond or is_beside, is_receding
