"""The least-squares fit of a point in space to tracks or curves that pass near it.

Each curve measures the point's two offsets across it. Start from `no_sums` or `prior_sums`, add each offset with
`with_pull`, and solve with `minimum`. All sums of one fit must be taken around the same point.
"""

from math import sqrt
from typing import NamedTuple

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import Covariance3, added, along, diagonal3, inverted, plus_outer, times
from trackfit.core.maths.vectors import Vec, dot, minus, scaled, shifted


class NormalSums(NamedTuple):
    """The normal equations of a fit around a point. After a step, chi2 changes by stepᵀ (I step - 2 gradient)."""

    information: Covariance3  # I
    gradient: Vec  # of the log likelihood, -chi2 / 2
    chi2: float


@formula
def no_sums() -> NormalSums:
    return NormalSums(diagonal3(Vec(0.0, 0.0, 0.0)), Vec(0.0, 0.0, 0.0), 0.0)


@formula
def joined(a: NormalSums, b: NormalSums) -> NormalSums:
    return NormalSums(added(a.information, b.information), shifted(a.gradient, b.gradient, 1.0), a.chi2 + b.chi2)


@formula
def prior_sums(center: Vec, sigma: Vec, point: Vec) -> NormalSums:
    """The sums around a point of a Gaussian constraint, such as a beam spot."""
    offset, weight = minus(center, point), Vec(1.0 / sigma.x**2, 1.0 / sigma.y**2, 1.0 / sigma.z**2)
    gradient = Vec(weight.x * offset.x, weight.y * offset.y, weight.z * offset.z)
    return NormalSums(diagonal3(weight), gradient, dot(gradient, offset))


@formula
def pull_axes(u: Vec, v: Vec, uu: float, uv: float, determinant: float) -> tuple[Vec, Vec]:
    """Two axes along which offsets are independent pulls, from the covariance of the offsets along u and v."""
    return scaled(u, 1.0 / sqrt(uu)), scaled(shifted(v, u, -uv / uu), sqrt(uu / determinant))


@formula
def with_pull(sums: NormalSums, axis: Vec, pull: float, weight: float) -> NormalSums:
    """Add a measurement: the point lies `pull` from it, and a step changes that by its product with `axis`."""
    information, gradient = plus_outer(sums.information, axis, weight), shifted(sums.gradient, axis, -weight * pull)
    return NormalSums(information, gradient, sums.chi2 + weight * pull * pull)


@routine
def minimum(sums: NormalSums, point: Vec) -> tuple[Vec, Covariance3, float]:
    """The best point, its covariance and its chi2."""
    covariance = inverted(sums.information)
    best = shifted(point, times(covariance, sums.gradient), 1.0)
    return best, covariance, sums.chi2 - along(covariance, sums.gradient)
