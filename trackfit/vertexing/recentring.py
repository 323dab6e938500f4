"""Move a described beam sideways, in each event whose tracks clearly come from beside it.

Seen along the beam, prompt tracks are lines through one point, however many collisions there are. That point is fitted
robustly. It replaces the described centre only if it is neither a fluctuation, a chance meeting nor a decay.
"""

from math import exp, log, pi, sqrt

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.vec import Vec, dot, load, norm, rejected, scaled, shifted, store, unit
from trackfit.tracking.kalman import Ellipsoid
from trackfit.vertexing.background import DISPLACED_SPREAD
from trackfit.vertexing.ellipsoids import added, along, inverted, plus_outer, times, upright
from trackfit.vertexing.rays import pulls
from trackfit.vertexing.regions import INFERRED

FIRST_BLUR, COOLING, ROUNDS = 10.0, 0.45, 12  # mm added to every track's error, and its factor from round to round
AGREEING_CHI2 = 9.0  # beyond which a track has next to no weight
SIGNIFICANT_CHI2 = 12.0  # of the shift: a right beam exceeds it in one event of 400
FEWEST_TRACKS = 4
SMALLEST_GAIN = 4.0  # in log likelihood, of the new centre over the described one
MOST_OUTWARD = 0.7  # the mean cosine between tracks and shift, above which they are a decay's products

LINE = np.dtype([("normal", "f8", 3), ("heading", "f8", 3), ("miss", "f8"), ("bend", "f8"), ("variance", "f8")])


@routine
def _project(rays: Records, region: Record, lines: Records) -> int:
    """Fill in the tracks as seen along the region's axis, and return their number."""
    axis, center, count = load(region.axis), load(region.center), 0
    for ray in rays:
        if not ray.is_usable:
            continue
        # The blend of the track's two offsets that does not change along the axis.
        first, second = load(ray.first), load(ray.second)
        of_first, of_second = dot(second, axis), -dot(first, axis)
        normal = shifted(scaled(first, of_first), second, of_second)
        length = norm(normal)
        if length > 0.0:
            line = lines[count]
            first_pull, second_pull, _ = pulls(ray, shifted(rejected(center, axis), axis, ray.level))
            store(line.normal, scaled(normal, 1.0 / length))
            across = rejected(load(ray.direction), axis)
            store(line.heading, unit(across))
            line.bend = dot(load(ray.bend), load(line.normal)) / dot(across, across)
            line.miss = (of_first * first_pull + of_second * second_pull) / length
            line.variance = (of_first**2 + of_second**2) / length**2
            count += 1
    return count


@formula
def _miss(line: Record, shift: Vec) -> float:
    return line.miss + dot(load(line.normal), shift) - 0.5 * line.bend * dot(load(line.heading), shift) ** 2


@routine
def _fit_shift(lines: Records, spot: Ellipsoid) -> tuple[Vec, Ellipsoid]:
    """The shift that most tracks agree on, and its covariance. Blurring them at first finds a far one too."""
    loose = upright(scaled(Vec(1.0, 1.0, 1.0), 0.1 / FIRST_BLUR**2))  # for the directions that no track measures
    shift, covariance, blur = Vec(0.0, 0.0, 0.0), loose, FIRST_BLUR
    for _ in range(ROUNDS):
        information, force, width = loose, scaled(times(loose, shift), -1.0), blur**2
        for line in lines:
            normal, miss, variance = load(line.normal), _miss(line, shift), line.variance + width
            chi2 = miss**2 / (variance + along(spot, normal))
            weight = 1.0 / (variance * (1.0 + (chi2 / AGREEING_CHI2) ** 2) ** 2)
            information, force = plus_outer(information, normal, weight), shifted(force, normal, -weight * miss)
        covariance = inverted(information)
        shift, blur = shifted(shift, times(covariance, force), 1.0), COOLING * blur
    return shift, covariance


@routine
def _is_beam(lines: Records, spot: Ellipsoid, shift: Vec) -> bool:
    """Whether most tracks come from the shifted centre, fit it better than the described one, and leave it all ways."""
    n_agreeing, outward, gain = 0, 0.0, 0.0
    for line in lines:
        variance = line.variance + along(spot, load(line.normal))
        before, after = line.miss**2 / variance, _miss(line, shift) ** 2 / variance
        displaced = sqrt(2 * variance / pi) * DISPLACED_SPREAD / (DISPLACED_SPREAD**2 + line.miss**2)  # Cauchy's tails
        gain += log((exp(-0.5 * after) + displaced) / (exp(-0.5 * before) + displaced))
        if after < AGREEING_CHI2:
            n_agreeing, outward = n_agreeing + 1, outward + dot(load(line.heading), unit(shift))
    is_shared = n_agreeing - 2 > 0.5 * (len(lines) - 2)  # any two lines cross, so they do not count
    return is_shared and gain > SMALLEST_GAIN and outward < MOST_OUTWARD * n_agreeing


@kernel
def recentre(rays: Records, offsets: Ints, regions: Records) -> None:
    """Shift each region that its event's tracks contradict. It then counts as INFERRED."""
    room = np.empty(len(rays), LINE)
    for event in range(len(regions)):
        region = regions[event]
        lines = room[: _project(rays[offsets[event] : offsets[event + 1]], region, room)]
        if len(lines) < FEWEST_TRACKS:
            continue
        sigma, axis = load(region.sigma), load(region.axis)
        spot = upright(Vec(sigma.x**2, sigma.y**2, sigma.z**2))
        shift, covariance = _fit_shift(lines, spot)
        errors = added(covariance, spot)  # all tracks may come from one collision, anywhere in the spot
        if along(inverted(errors), shift) > SIGNIFICANT_CHI2 and _is_beam(lines, spot, shift):
            widths = rejected(Vec(sqrt(errors.xx), sqrt(errors.yy), sqrt(errors.zz)), axis)
            store(region.center, shifted(load(region.center), shift, 1.0))
            store(region.sigma, shifted(widths, axis, dot(sigma, axis)))
            region.source = INFERRED
