"""Symmetric 3 x 3 matrices as values: the covariance of a point, or its inverse."""

from trackfit.core.arrays import Floats
from trackfit.core.kernel import formula
from trackfit.core.vec import Vec, cross, dot, load, store
from trackfit.tracking.kalman import Ellipsoid, rows_of, times

FLATTEST = 1e-12  # the ratio of smallest to largest eigenvalue below which rounding decides an inverse


@formula
def upright(diagonal: Vec) -> Ellipsoid:
    return Ellipsoid(diagonal.x, diagonal.y, diagonal.z, 0.0, 0.0, 0.0)


@formula
def along(e: Ellipsoid, a: Vec) -> float:
    """aᵀ e a"""
    return dot(a, times(e, a))


@formula
def plus_outer(e: Ellipsoid, a: Vec, factor: float) -> Ellipsoid:
    """e + factor a aᵀ"""
    x, y, z = factor * a.x, factor * a.y, factor * a.z
    return Ellipsoid(e.xx + x * a.x, e.yy + y * a.y, e.zz + z * a.z, e.xy + x * a.y, e.xz + x * a.z, e.yz + y * a.z)


@formula
def added(a: Ellipsoid, b: Ellipsoid) -> Ellipsoid:
    return Ellipsoid(a.xx + b.xx, a.yy + b.yy, a.zz + b.zz, a.xy + b.xy, a.xz + b.xz, a.yz + b.yz)


@formula
def volume(e: Ellipsoid) -> float:
    """The determinant."""
    x, y, z = rows_of(e)
    return dot(x, cross(y, z))


@formula
def is_invertible(e: Ellipsoid) -> bool:
    trace = e.xx + e.yy + e.zz
    minors = e.xx * e.yy + e.xx * e.zz + e.yy * e.zz - e.xy**2 - e.xz**2 - e.yz**2
    return minors > FLATTEST * trace**2 and volume(e) > FLATTEST * trace * minors


@formula
def inverted(e: Ellipsoid) -> Ellipsoid:
    x, y, z = rows_of(e)
    a, b, c = cross(y, z), cross(z, x), cross(x, y)
    scale = 1.0 / dot(x, a)
    return Ellipsoid(a.x * scale, b.y * scale, c.z * scale, a.y * scale, a.z * scale, b.z * scale)


@formula
def load_ellipsoid(m: Floats) -> Ellipsoid:
    x, y, z = load(m[0]), load(m[1]), load(m[2])
    return Ellipsoid(x.x, y.y, z.z, x.y, x.z, y.z)


@formula
def store_ellipsoid(m: Floats, e: Ellipsoid) -> None:
    x, y, z = rows_of(e)
    store(m[0], x)
    store(m[1], y)
    store(m[2], z)
