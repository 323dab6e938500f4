"""The volume that holds the whole detector."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec, dot, minus, rejected
from trackfit.detector.description import Detector
from trackfit.detector.gas import Gas
from trackfit.detector.surfaces import rims

CLEARANCE = 1.0  # mm between the outermost sensor and the end of the world


class World(NamedTuple):
    """A cylinder around the detector. What leaves it is gone, as if absorbed by a calorimeter."""

    center: Vec
    axis: Vec
    radius: float
    half_length: float


def _gas_rims(gas: Gas) -> Floats:
    """Points on the four circles that bound the gas."""
    if not (gas.radii and gas.z):
        raise TrackfitError("To simulate a gas, give its radii and z in the detector file.")
    radius, z, azimuth = np.meshgrid(gas.radii, gas.z, np.linspace(-np.pi, np.pi, 65), indexing="ij")
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=-1).reshape(-1, 3)


def world_of(detector: Detector) -> World:
    """The smallest cylinder about the first layer's axis that holds the layers and the beam's centre."""
    layers, setup = detector.geometry.layers, detector.geometry.setup
    origin, axis = (layers[0].center, layers[0].axis) if len(layers) else (setup.beam_center, np.array([0.0, 0.0, 1.0]))
    if detector.gas and not len(layers):
        origin = np.zeros(3)
    walls = _gas_rims(detector.gas) if detector.gas else np.zeros((0, 3))
    offsets = np.concatenate([rims(layers).reshape(-1, 3), walls, [setup.beam_center]]) - origin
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
def locate_in_world(world: World, position: Vec, direction: Vec) -> tuple[bool, bool]:
    """Whether a particle is outside, and whether it is also heading away."""
    offset = minus(position, world.center)
    along, sideways = dot(offset, world.axis), rejected(offset, world.axis)
    is_beyond, is_beside = abs(along) > world.half_length, dot(sideways, sideways) > world.radius**2
    is_receding = (is_beyond and along * dot(direction, world.axis) >= 0.0) or (
        is_beside and dot(sideways, direction) >= 0.0
    )
    return is_beyond or is_beside, is_receding
