"""Symmetric 3 x 3 matrices as values: the covariance of a point, or its inverse."""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec, cross, dot, load, store

MIN_EIGENVALUE_RATIO = 1e-12  # of the smallest to the largest; below it, rounding errors decide the inverse

AS_MATRIX = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]  # the place in a Covariance3 of each entry of the 3 x 3 matrix


class Covariance3(NamedTuple):
    """The covariance of a point in space, or its inverse."""

    xx: float
    yy: float
    zz: float
    xy: float
    xz: float
    yz: float


@formula
def rows_of(e: Covariance3) -> tuple[Vec, Vec, Vec]:
    return Vec(e.xx, e.xy, e.xz), Vec(e.xy, e.yy, e.yz), Vec(e.xz, e.yz, e.zz)


@formula
def times(e: Covariance3, a: Vec) -> Vec:
    x, y, z = rows_of(e)
    return Vec(dot(x, a), dot(y, a), dot(z, a))


@formula
def diagonal3(diagonal: Vec) -> Covariance3:
    return Covariance3(diagonal.x, diagonal.y, diagonal.z, 0.0, 0.0, 0.0)


@formula
def from_sigmas(sigma: Vec) -> Covariance3:
    """The covariance of independent errors along x, y and z."""
    return diagonal3(Vec(sigma.x**2, sigma.y**2, sigma.z**2))


@formula
def sigmas_of(e: Covariance3) -> Vec:
    return Vec(sqrt(e.xx), sqrt(e.yy), sqrt(e.zz))


@formula
def trace(e: Covariance3) -> float:
    return e.xx + e.yy + e.zz


@formula
def along(e: Covariance3, a: Vec) -> float:
    """aᵀ e a, which for a covariance and a unit vector is the variance in that direction."""
    return dot(a, times(e, a))


@formula
def plus_outer(e: Covariance3, a: Vec, factor: float) -> Covariance3:
    """e + factor a aᵀ"""
    x, y, z = factor * a.x, factor * a.y, factor * a.z
    return Covariance3(e.xx + x * a.x, e.yy + y * a.y, e.zz + z * a.z, e.xy + x * a.y, e.xz + x * a.z, e.yz + y * a.z)


@formula
def added(a: Covariance3, b: Covariance3) -> Covariance3:
    return Covariance3(a.xx + b.xx, a.yy + b.yy, a.zz + b.zz, a.xy + b.xy, a.xz + b.xz, a.yz + b.yz)


@formula
def determinant3(e: Covariance3) -> float:
    x, y, z = rows_of(e)
    return dot(x, cross(y, z))


@formula
def is_invertible(e: Covariance3) -> bool:
    minors = e.xx * e.yy + e.xx * e.zz + e.yy * e.zz - e.xy**2 - e.xz**2 - e.yz**2
    return minors > MIN_EIGENVALUE_RATIO * trace(e) ** 2 and determinant3(e) > MIN_EIGENVALUE_RATIO * trace(e) * minors


@formula
def inverted(e: Covariance3) -> Covariance3:
    x, y, z = rows_of(e)
    a, b, c = cross(y, z), cross(z, x), cross(x, y)
    scale = 1.0 / dot(x, a)
    return Covariance3(a.x * scale, b.y * scale, c.z * scale, a.y * scale, a.z * scale, b.z * scale)


@formula
def load_covariance3(m: Floats) -> Covariance3:
    x, y, z = load(m[0]), load(m[1]), load(m[2])
    return Covariance3(x.x, y.y, z.z, x.y, x.z, y.z)


@formula
def store_covariance3(m: Floats, e: Covariance3) -> None:
    x, y, z = rows_of(e)
    store(m[0], x)
    store(m[1], y)
    store(m[2], z)
