"""A stub is a straight line through a track's hits in one arm. Two hits make one."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import ZERO, Vec, dot, load, minus, scaled, shifted, store
from trackfit.detector.description import Detector
from trackfit.detector.layers import PLANE
from trackfit.detector.materials import scattering_variance

MIN_GAP_RATIO = 1.5  # of the gap between the arms to any other between two planes
MAX_PLANES = 8  # in an arm; the hits of a longer one are tracks of their own

# The sums of a weighted fit of the hits' positions against their levels.
STUB = np.dtype(
    [
        *((name, "f8") for name in ("weight", "level", "square", "gain")),
        ("position", "f8", 3),
        ("moment", "f8", 3),
        ("count", "i8"),
        ("hits", "i8", MAX_PLANES),
    ]
)


class Arms(NamedTuple):
    """A level is a distance along the planes' normal from the middle of the gap."""

    normal: Vec
    middle: float  # of the gap, from the origin
    half_gap: float
    area: float  # of the smallest plane
    var_scattering: float  # of a typical particle in all the described material


class Meeting(NamedTuple):
    """Where two stubs come closest."""

    level: float
    chi2: float  # of their distance there, of one degree of freedom
    variance: float  # of that distance
    angle: float  # the difference of their slopes
    angle_chi2: float  # of two degrees of freedom


@lru_cache(maxsize=16)
def arms_of(detector: Detector) -> Arms | None:
    """None unless the detector has no field, and two or more parallel planes on each side of a wide gap."""
    geometry = detector.geometry
    planes = geometry.layers[geometry.layers.is_sensitive]
    if geometry.field.grid.peak or len(planes) < 4 or (planes.kind != PLANE).any() or np.ptp(planes.axis, axis=0).any():
        return None
    gaps = np.diff(planes.level)
    widest, second = np.argsort(gaps)[:-3:-1]
    counts = widest + 1, len(gaps) - widest
    if gaps[widest] < MIN_GAP_RATIO * gaps[second] or gaps.min() == 0.0 or min(counts) < 2 or max(counts) > MAX_PLANES:
        return None
    material, setup = geometry.layers.radiation_lengths.sum() + 1e-12, geometry.setup
    scattering = float(scattering_variance(setup.typical_momentum**-2, setup.mass, material))
    middle, area = planes.level[widest : widest + 2].mean(), 4 * np.min(planes.high_u * planes.high_v)
    return Arms(Vec(*planes.axis[0].tolist()), float(middle), float(0.5 * gaps[widest]), float(area), scattering)


@formula
def level_of(arms: Arms, hit: Record) -> float:
    return dot(load(hit.position), arms.normal) - arms.middle


@formula
def variance_of(hit: Record) -> float:
    """The largest, for all directions."""
    return max(hit.errors[0], hit.errors[1], hit.errors[2])


@formula
def clear_stub(stub: Record) -> None:
    stub.count, stub.weight, stub.level, stub.square, stub.gain = 0, 0.0, 0.0, 0.0, 0.0
    store(stub.position, ZERO)
    store(stub.moment, ZERO)


@routine
def add_hit(stub: Record, arms: Arms, hit: Record, index: int) -> None:
    weight, level = 1.0 / variance_of(hit), level_of(arms, hit)
    stub.hits[min(stub.count, MAX_PLANES - 1)], stub.count = index, stub.count + 1
    stub.weight, stub.level = stub.weight + weight, stub.level + weight * level
    stub.square += weight * level**2
    store(stub.position, shifted(load(stub.position), load(hit.position), weight))
    store(stub.moment, shifted(load(stub.moment), load(hit.position), weight * level))


@formula
def slope_of(stub: Record) -> tuple[Vec, float]:
    """The change of position with level, and the variance of each of its components."""
    variance = 1.0 / (stub.square - stub.level**2 / stub.weight)
    return scaled(shifted(load(stub.moment), load(stub.position), -stub.level / stub.weight), variance), variance


@routine
def stub_at(stub: Record, arms: Arms, level: float) -> tuple[Vec, float]:
    """The position at a level, and the variance of each of its components."""
    (slope, var_slope), lever = slope_of(stub), level - stub.level / stub.weight
    position = shifted(scaled(load(stub.position), 1.0 / stub.weight), slope, lever)
    return position, 1.0 / stub.weight + (var_slope + 0.5 * arms.var_scattering) * lever**2


@routine
def meeting_of(one: Record, other: Record, arms: Arms) -> Meeting:
    """Within the gap."""
    (slope, var_slope), (other_slope, other_var) = slope_of(one), slope_of(other)
    turn, offset = minus(slope, other_slope), minus(stub_at(one, arms, 0.0)[0], stub_at(other, arms, 0.0)[0])
    square = dot(turn, turn) + 1e-30
    level = min(max(-dot(offset, turn) / square, -arms.half_gap), arms.half_gap)
    miss, variance = shifted(offset, turn, level), stub_at(one, arms, level)[1] + stub_at(other, arms, level)[1]
    angle_chi2 = square / (var_slope + other_var + arms.var_scattering)
    return Meeting(level, dot(miss, miss) / variance, variance, sqrt(square), angle_chi2)
