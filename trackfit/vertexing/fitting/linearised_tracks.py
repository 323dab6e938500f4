"""A track as a measurement of a point near it.

The track's direction and momentum at a vertex are free, so all that it says about the vertex is in its two offsets
there. Least squares over those is the full fit of position and momenta (Billoir's), with the momenta eliminated.
"""

from math import isfinite, isnan, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import Covariance3, added, along, inverted, plus_outer, times, upright
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm, scaled, shifted, store
from trackfit.detector.field import Field, field_at
from trackfit.propagation.helix import Helix, curvature, helix_of, path_to_point
from trackfit.propagation.kalman import determinant, track_errors
from trackfit.propagation.state import Matrix5, State, diagonal, load_matrix5, store_matrix5, transformed, v_axis
from trackfit.propagation.transport import transport
from trackfit.tracking.track_records import SOUND, state_of

LARGEST_TURN = 1e-3  # rad; up to here a parabola stands for the helix
LONGEST_LEVER_IN_MAP = 5.0
MAX_MOVES = 8
ASSUMED_SLOPE, ASSUMED_RESOLUTION = 3e-3, 0.01  # errors of direction and relative momentum, lacking a covariance

RAY = np.dtype(
    [
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("first", "f8", 3),  # two axes across the track, along which offsets are independent and in standard deviations
        ("second", "f8", 3),
        ("first_bend", "f8"),  # the curvature vector's components along them
        ("second_bend", "f8"),
        ("determinant", "f8"),  # of the offsets' covariance
        ("level", "f8"),  # where along the luminous region's long axis the track would have started, and the error
        ("sigma_level", "f8"),
        ("origin_path", "f8"),  # from `position` to that place; not kept up when the ray moves
        ("region_chi2", "f8"),
        ("is_usable", "?"),
        ("charge", "i8"),
        ("assumed_sigma", "f8"),  # 0 for a track that came with a covariance
        ("qop", "f8"),
        ("u", "f8", 3),
        ("bend", "f8", 3),
        ("covariance", "f8", (5, 5)),
    ],
    align=True,
)


class Sums(NamedTuple):
    """chi2 as a parabola around a point: chi2 - 2 force . step + stepᵀ information step."""

    information: Covariance3
    force: Vec
    chi2: float


@formula
def no_sums() -> Sums:
    return Sums(upright(Vec(0.0, 0.0, 0.0)), Vec(0.0, 0.0, 0.0), 0.0)


@formula
def joined(a: Sums, b: Sums) -> Sums:
    return Sums(added(a.information, b.information), shifted(a.force, b.force, 1.0), a.chi2 + b.chi2)


@routine
def start_ray(ray: Record, row: Record, field: Field, sigma: float) -> None:
    """From a TRACK row. A track with no covariance is given the error `sigma` all along its path."""
    ray.charge = row.charge
    ray.assumed_sigma = sigma if isnan(row.state_covariance[0, 0]) else 0.0
    place_ray(ray, field, state_of(row), load_matrix5(row.state_covariance))
    _standardise(ray, 0.0)
    is_finite = isfinite(norm(load(ray.position)) + norm(load(ray.second)) + ray.qop + ray.determinant)
    ray.is_usable = row.status == SOUND and is_finite and ray.determinant > 0.0


@routine
def place_ray(ray: Record, field: Field, state: State, covariance: Matrix5) -> None:
    if ray.assumed_sigma > 0.0:
        offset, slope = ray.assumed_sigma**2, ASSUMED_SLOPE**2
        covariance = diagonal(offset, offset, slope, slope, (ASSUMED_RESOLUTION * state.qop) ** 2)
    store(ray.position, state.position)
    store(ray.direction, state.direction)
    store(ray.u, state.u)
    store(ray.bend, curvature(state, field_at(field, state.position)))
    store_matrix5(ray.covariance, covariance)
    ray.qop = state.qop


@formula
def ray_state(ray: Record) -> State:
    return State(load(ray.position), load(ray.direction), load(ray.u), ray.qop)


@formula
def ray_helix(ray: Record, field: Field) -> Helix:
    return helix_of(ray_state(ray), field_at(field, load(ray.position)))


@formula
def lever_to(ray: Record, point: Vec) -> float:
    return dot(minus(point, load(ray.position)), load(ray.direction))


@formula
def aim(ray: Record, field: Field, point: Vec, path: float) -> None:
    """Follow the track for `path`, then on to where it passes a point, and take its errors there."""
    follow(ray, field, point, path)
    _standardise(ray, lever_to(ray, point))


@formula
def follow(ray: Record, field: Field, point: Vec, path: float) -> bool:
    """`aim` without the errors. False if the ray can stay where it is, since its parabola reaches the point."""
    is_far = not _is_short(ray, field, max(abs(path), abs(lever_to(ray, point))))
    if is_far:
        _approach(ray, field, point, path)
    return is_far


@routine
def _approach(ray: Record, field: Field, point: Vec, path: float) -> None:
    for _ in range(MAX_MOVES):
        if path == 0.0:
            if _is_short(ray, field, lever_to(ray, point)):
                break
            path = path_to_point(ray_helix(ray, field), point)
            if _is_short(ray, field, path) or not isfinite(path):
                break
        move(ray, field, path)
        path = 0.0


@routine
def move(ray: Record, field: Field, path: float) -> None:
    state, jacobian = transport(field, ray_state(ray), path)
    place_ray(ray, field, state, transformed(jacobian, load_matrix5(ray.covariance)))


@formula
def _is_short(ray: Record, field: Field, path: float) -> bool:
    if ray.assumed_sigma > 0.0 or field.grid.is_map:
        # Assumed errors must not grow along the lever, and a map may hold a field that is not felt here.
        longest = 1e-6 * ray.assumed_sigma if ray.assumed_sigma > 0.0 else LONGEST_LEVER_IN_MAP
        if abs(path) > longest:
            return False
    return path * path * dot(load(ray.bend), load(ray.bend)) <= LARGEST_TURN**2


@routine
def _standardise(ray: Record, lever: float) -> None:
    state, errors = ray_state(ray), track_errors(load_matrix5(ray.covariance), lever)
    ray.determinant = determinant(errors)
    first = scaled(state.u, 1.0 / sqrt(errors.uu))
    second = scaled(shifted(v_axis(state), state.u, -errors.uv / errors.uu), sqrt(errors.uu / ray.determinant))
    store(ray.first, first)
    store(ray.second, second)
    ray.first_bend, ray.second_bend = dot(first, load(ray.bend)), dot(second, load(ray.bend))


@formula
def pulls(ray: Record, point: Vec) -> tuple[float, float, float]:
    """The point's two offsets from the track in standard deviations, and how far ahead it lies."""
    offset = minus(point, load(ray.position))
    lever = dot(offset, load(ray.direction))
    sag = 0.5 * lever * lever
    first, second = dot(offset, load(ray.first)), dot(offset, load(ray.second))
    return first - sag * ray.first_bend, second - sag * ray.second_bend, lever


@formula
def chi2_at(ray: Record, point: Vec) -> float:
    first, second, _ = pulls(ray, point)
    return first * first + second * second


@formula
def with_ray(sums: Sums, ray: Record, point: Vec, weight: float) -> Sums:
    """The sums around a point, with one more track."""
    first, second, lever = pulls(ray, point)
    a = shifted(load(ray.first), load(ray.direction), -lever * ray.first_bend)
    b = shifted(load(ray.second), load(ray.direction), -lever * ray.second_bend)
    return Sums(
        plus_outer(plus_outer(sums.information, a, weight), b, weight),
        shifted(shifted(sums.force, a, -weight * first), b, -weight * second),
        sums.chi2 + weight * (first * first + second * second),
    )


@routine
def minimum(sums: Sums, point: Vec) -> tuple[Vec, Covariance3, float]:
    """The best point, its covariance and its chi2."""
    covariance = inverted(sums.information)
    best = shifted(point, times(covariance, sums.force), 1.0)
    return best, covariance, sums.chi2 - along(covariance, sums.force)
