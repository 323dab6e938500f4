"""Tell from the points alone whether they form tracks, how wide these are, and how closely points follow on them."""

from math import frexp, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.covariance3 import Covariance3, along, plus_outer, times
from trackfit.core.maths.vectors import ZERO, Vec, across, cross, dot, load, minus, shifted, store, unit
from trackfit.shapes.models.frame import in_space
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.tracks.track_settings import TRACK_SETTINGS

N_PROBES = 40
MAX_POINTS = 100_000  # that are looked at
N_BALLS = 40  # around a probe, from the size of the cloud down; each has half the squared radius of the one before
MIN_NEIGHBOURS = 6
SLENDER = 0.4  # the largest ratio of the rms across a track to that along it, in a ball that spans its width
N_SLENDER = 3  # such balls in a row, since a few points can line up by chance or on a row of pads
BUNDLE = 8.0  # balls that are this many times as wide as two smaller slender ones hold several tracks
ALIKE = 3.0  # the factor within which the smallest such balls of most probes must agree


class Scales(NamedTuple):
    width: float  # the rms distance from a track's middle, in the direction in which that is largest
    spacing: float  # the length of track for each point
    share: float  # of the points that lie on tracks

    @property
    def is_thick(self) -> bool:
        """Whether points lie side by side, and not in single file."""
        return self.spacing < TRACK_SETTINGS.thick_spacing * self.width

    @property
    def is_dense(self) -> bool:
        """Whether points are so close that any flaw in a track's profile would earn a shape of its own."""
        return self.spacing < TRACK_SETTINGS.dense_spacing * self.width

    @property
    def step(self) -> float:
        """The follower's longest."""
        return max(TRACK_SETTINGS.step_widths * self.width, TRACK_SETTINGS.step_spacings * self.spacing)


def scales_to_follow(problem: Problem) -> Scales | None:
    """The scales of a cloud whose shapes are best found along its tracks, or None for any other."""
    tuned, count, is_flat = TRACK_SETTINGS, problem.count, problem.dimensions == 2
    if problem.dimensions not in (2, 3) or not problem.curved.all():
        return None
    has_turns = problem.has_turns.any()
    if count < (tuned.min_points if has_turns and not is_flat else tuned.min_thick_points):
        return None
    if is_flat and count < tuned.min_scattered_points and not _is_on_grid(problem.points):
        return None
    scales = scales_of(problem.points, problem.min_sigma)
    if scales is None or scales.is_thick:
        return scales
    if has_turns and not is_flat and scales.spacing < tuned.crowded_spacing * scales.width:
        return scales
    min_count = tuned.min_flat_points if is_flat else tuned.min_clean_points
    return scales if has_turns and scales.share >= tuned.min_clean_share and count >= min_count else None


def _is_on_grid(points: Floats) -> bool:
    """Whether these are pixels or pads, many of which share a row or a column."""
    ordered = np.sort(points, axis=0)
    return bool(np.mean(ordered[1:] == ordered[:-1]) > 0.25)


def scales_of(points: Floats, min_width: float) -> Scales | None:
    """The scales of the tracks among the points, or None if most points lie on none."""
    size = float(np.linalg.norm(np.ptp(points, axis=0)))
    if size == 0.0:
        return None
    stride = -(-len(points) // MAX_POINTS)
    radii, widths, spacings = size * _probe(in_space(points[::stride] - points[0]) / size).T
    usual = np.sort(radii)[len(radii) // 5]
    on_track = (radii > usual / ALIKE) & (radii < usual * ALIKE)
    if on_track.mean() < TRACK_SETTINGS.min_track_share:
        return None
    width = np.sort(widths[on_track])[int(TRACK_SETTINGS.width_quantile * on_track.sum())]
    spacing = float(np.sort(spacings[on_track])[on_track.sum() // 2]) / stride
    return Scales(float(max(width, min_width, TRACK_SETTINGS.min_width * spacing)), spacing, float(on_track.mean()))


@kernel
def _probe(points: Floats) -> Floats:
    """Around some of the points: the radius of the smallest ball whose points are slender, their width and spacing."""
    found = np.empty((min(N_PROBES, len(points)), 3), np.float64)
    sums = np.empty((N_BALLS, 10), np.float64)
    for probe in range(len(found)):
        centre = load(points[(2 * probe + 1) * len(points) // (2 * len(found))])
        _sum_balls(points, centre, sums)
        store(found[probe], _scales_around(points, centre, sums))
    return found


@formula
def _scales_around(points: Floats, centre: Vec, sums: Floats) -> Vec:
    n_slender, finer_ball, finer_width = 0, -1, np.inf
    for ball in range(N_BALLS - 1, -1, -1):
        if sums[ball, 0] >= MIN_NEIGHBOURS:
            covariance = _moments(sums[ball])[1]
            axis = _longest_axis(covariance)
            width = _widest_across(covariance, axis)
            n_slender = n_slender + 1 if width**2 < SLENDER**2 * along(covariance, axis) else 0
            if n_slender == N_SLENDER:
                chosen = finer_ball if width > BUNDLE * finer_width else ball
                return _scales_in(points, centre, 0.5 ** (0.5 * chosen), sums[chosen])
            if n_slender == N_SLENDER - 1:
                finer_ball, finer_width = (ball, width) if finer_ball < 0 else (finer_ball, finer_width)
    return Vec(np.inf, np.inf, np.inf)


@routine
def _sum_balls(points: Floats, centre: Vec, sums: Floats) -> None:
    """For each ball: the number of its points, and the sums of their offsets and of the products of those."""
    for ball in range(N_BALLS):
        for term in range(10):
            sums[ball, term] = 0.0
    for i in range(len(points)):
        x, y, z = minus(load(points[i]), centre)
        ball = min(max(-frexp(x * x + y * y + z * z + 1e-300)[1], 0), N_BALLS - 1)
        for term, value in enumerate((1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)):
            sums[ball, term] += value
    for ball in range(N_BALLS - 2, -1, -1):
        for term in range(10):
            sums[ball, term] += sums[ball + 1, term]


@formula
def _moments(sums: Floats) -> tuple[Vec, Covariance3]:
    """The mean offset of a ball's points, and their covariance."""
    share = 1.0 / sums[0]
    x, y, z = share * sums[1], share * sums[2], share * sums[3]
    xx, yy, zz = share * sums[4] - x * x, share * sums[5] - y * y, share * sums[6] - z * z
    return Vec(x, y, z), Covariance3(
        xx, yy, zz, share * sums[7] - x * y, share * sums[8] - x * z, share * sums[9] - y * z
    )


@formula
def _scales_in(points: Floats, centre: Vec, radius: float, sums: Floats) -> Vec:
    """A ball's radius, width and spacing. The width is about a parabola, since a curve's bend is no part of it."""
    mean, c = _moments(sums)
    axis = _longest_axis(c)
    variance, moment, skew, squares, count = along(c, axis), ZERO, 0.0, 0.0, sums[0]
    for i in range(len(points)):
        offset = minus(load(points[i]), centre)
        if dot(offset, offset) < radius * radius:
            place = dot(minus(offset, mean), axis)
            parabola = place * place - variance
            moment, skew = shifted(moment, minus(offset, mean), parabola), skew + place * parabola
            squares += parabola * parabola
    straightened = plus_outer(c, moment, -1.0 / (count * (squares - skew * skew / (count * variance)) + 1e-300))
    width = _widest_across(straightened, axis) * sqrt(count / (count - 3.0))  # the parabola has used up three points
    return Vec(radius, width, sqrt(12.0 * variance) / count)


@formula
def _longest_axis(c: Covariance3) -> Vec:
    axis = Vec(1.0, 0.0, 0.0) if c.xx > max(c.yy, c.zz) else Vec(0.0, 1.0, 0.0) if c.yy > c.zz else Vec(0.0, 0.0, 1.0)
    for _ in range(6):  # power iteration, which converges quickly if the points are slender
        axis = unit(times(c, axis))
    return axis


@formula
def _widest_across(c: Covariance3, axis: Vec) -> float:
    """The rms in the direction across an axis in which it is largest."""
    u = across(axis)
    v = cross(axis, u)
    uu, uv, vv = dot(u, times(c, u)), dot(u, times(c, v)), dot(v, times(c, v))
    return sqrt(max(0.5 * (uu + vv) + sqrt(0.25 * (uu - vv) ** 2 + uv * uv), 0.0))
