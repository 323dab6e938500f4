"""The luminous region, from which an event's primary vertices come, and where each track would have started in it."""

from math import inf, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import Covariance3, along, upright
from trackfit.core.maths.vectors import Vec, dot, load, minus
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.linearised_tracks import Sums, aim, lever_to, minimum, start_ray, with_ray

WIDE_OPEN = 1e4  # mm: the size of a region about which nothing is known
SETTLED = 1.0  # mm along a track, over which its errors hardly change
LARGEST_REGION_CHI2 = 25.0  # a track further out than this is not prompt
# A described beam is doubted in an event of at least this many tracks, if less than this share of them comes from it.
MIN_TO_DOUBT, SMALLEST_PROMPT_SHARE = 10, 0.25
DESCRIBED, INFERRED, UNKNOWN, DOUBTED = range(4)

REGION = np.dtype(
    [
        ("center", "f8", 3),
        ("sigma", "f8", 3),
        ("axis", "f8", 3),  # the coordinate axis along which it is longest
        ("source", "i8"),  # only a DESCRIBED region constrains the final fit
    ]
)


def region_row(center: Floats, sigma: Floats, source: int) -> Records:
    """An array of one REGION."""
    return np.array([(center, sigma, np.eye(3)[np.argmax(sigma)], source)], REGION)


@formula
def spot_of(region: Record) -> Covariance3:
    """The region's covariance."""
    sigma = load(region.sigma)
    return upright(Vec(sigma.x**2, sigma.y**2, sigma.z**2))


@formula
def region_sums(region: Record, point: Vec) -> Sums:
    """The region's own chi2, around a point."""
    offset, sigma = minus(load(region.center), point), load(region.sigma)
    weight = Vec(1.0 / sigma.x**2, 1.0 / sigma.y**2, 1.0 / sigma.z**2)
    force = Vec(weight.x * offset.x, weight.y * offset.y, weight.z * offset.z)
    return Sums(upright(weight), force, dot(force, offset))


@long_kernel
def trace_back(
    rows: Records, offsets: Ints, field: Field, regions: Records, sigma: float, events: Ints, rays: Records
) -> None:
    """Fill in these events' rays, each at its likeliest origin in the region. Doubt a region that few come from."""
    for event in events:
        region, n_usable, n_prompt = regions[event], 0, 0
        for track in range(offsets[event], offsets[event + 1]):
            ray = rays[track]
            start_ray(ray, rows[track], field, sigma)
            ray.region_chi2 = inf
            if not ray.is_usable:
                continue
            point = load(ray.position)
            for _ in range(6):
                aimed_at = point
                point, covariance, chi2 = minimum(with_ray(region_sums(region, point), ray, point, 1.0), point)
                if abs(lever_to(ray, point) - lever_to(ray, aimed_at)) < SETTLED:
                    break
                aim(ray, field, point, 0.0)
            axis = load(region.axis)
            ray.level, ray.sigma_level, ray.region_chi2 = dot(point, axis), sqrt(along(covariance, axis)), chi2
            ray.origin_path = lever_to(ray, point)
            n_usable += 1
            n_prompt += chi2 < LARGEST_REGION_CHI2
        if region.source == DESCRIBED and n_usable >= MIN_TO_DOUBT and n_prompt < SMALLEST_PROMPT_SHARE * n_usable:
            region.source = DOUBTED


@routine
def neighbours(vertices: Records, level: float, each_side: int) -> tuple[int, int]:
    """The stretch of vertices, or other rows, which are sorted by level, around a level."""
    low, high = 0, len(vertices)
    while low < high:
        middle = (low + high) >> 1
        low, high = where(vertices[middle].level <= level, (middle + 1, high), (low, middle))
    return max(low - each_side, 0), min(low + each_side, len(vertices))
