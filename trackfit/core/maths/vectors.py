"""Vectors in space, as values that stay in registers."""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import where

ALMOST_ZERO = 1e-18  # keeps a divisor positive; even its square is a single-precision number


class Vec(NamedTuple):
    x: float
    y: float
    z: float


ZERO = Vec(0.0, 0.0, 0.0)


@formula
def load(values: Floats) -> Vec:
    return Vec(values[0], values[1], values[2])


@formula
def store(values: Floats, a: Vec) -> None:
    values[0], values[1], values[2] = a


@formula
def minus(a: Vec, b: Vec) -> Vec:
    return Vec(a.x - b.x, a.y - b.y, a.z - b.z)


@formula
def scaled(a: Vec, factor: float) -> Vec:
    return Vec(a.x * factor, a.y * factor, a.z * factor)


@formula
def in_units(a: Vec, units: Vec) -> Vec:
    return Vec(a.x / units.x, a.y / units.y, a.z / units.z)


@formula
def shifted(a: Vec, b: Vec, factor: float) -> Vec:
    """a + factor b"""
    return Vec(a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z)


@formula
def dot(a: Vec, b: Vec) -> float:
    return a.x * b.x + a.y * b.y + a.z * b.z


@formula
def cross(a: Vec, b: Vec) -> Vec:
    return Vec(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@formula
def norm(a: Vec) -> float:
    return sqrt(dot(a, a))


@formula
def unit(a: Vec) -> Vec:
    return scaled(a, 1.0 / norm(a))


@formula
def rejected(a: Vec, axis: Vec) -> Vec:
    """The part of a that is perpendicular to a unit vector."""
    return shifted(a, axis, -dot(a, axis))


@formula
def across(direction: Vec) -> Vec:
    """The standard unit vector across a direction: that of rising azimuth, or y for a direction along z."""
    transverse = sqrt(direction.x * direction.x + direction.y * direction.y)
    scale = 1.0 / (transverse + ALMOST_ZERO)
    return where(transverse < ALMOST_ZERO, Vec(0.0, 1.0, 0.0), Vec(-direction.y * scale, direction.x * scale, 0.0))
