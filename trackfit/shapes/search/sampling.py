"""Propose: in each patch, the best of many curves through a few random points."""

from collections.abc import Callable
from functools import cache
from math import log, sqrt

import numpy as np

from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, routine, variant
from trackfit.core.maths.random import Keys, next_uniform
from trackfit.shapes.models.geometry import Geometry
from trackfit.shapes.models.least_squares import obey_limits
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN, WIDTH, copy_row
from trackfit.shapes.search.density import ShapeSettings, span_of
from trackfit.shapes.search.tuning import TUNING


@routine
def _draw_subset(columns: Floats, members: Ints, stream: Keys, subset: Floats) -> tuple[int, float]:
    """Copy an even sample of a patch. Returns its size, and the radius of a disc with the same variance."""
    size = min(len(members), TUNING.max_scored_points)
    variance = 0.0
    for j in range(size):
        start, stop = j * len(members) // size, (j + 1) * len(members) // size
        i = members[start + int(next_uniform(stream) * (stop - start))]
        subset[0, j], subset[1, j], subset[2, j] = columns[0, i], columns[1, i], columns[2, i]
    for axis in range(3):
        total = squares = 0.0
        for j in range(size):
            total += subset[axis, j] - subset[axis, 0]
            squares += (subset[axis, j] - subset[axis, 0]) ** 2
        variance += squares / size - (total / size) ** 2
    return size, sqrt(2.0 * max(variance, 0.0))


@routine
def _score(squares: Floats, used: int, radius: float, settings: ShapeSettings, rival: float) -> tuple[float, float]:
    """The log-likelihood ratio of the most crowded band against an even patch, if it beats a rival, and its width."""
    best, best_width = rival, 0.0
    narrowest = TUNING.band_sigmas * settings.min_sigma  # which is the given sigma, if there is one
    width = narrowest if settings.sigma > 0.0 else max(TUNING.widest_band * radius, narrowest)
    for _ in range(1 if settings.sigma > 0.0 else TUNING.n_bands):
        inside = -used
        for j in range(len(squares)):
            inside += squares[j] < width * width
        if inside <= 0 or width < narrowest:
            break
        share = min(width / radius, TUNING.widest_band)
        expected = 1.3 * len(squares) * (share if settings.free.across == 1 else share * share)
        if inside > expected and (inside - expected) ** 2 > 2.0 * expected * best:  # a bound, which spares the log
            score = inside * log(inside / expected) - inside + expected
            if score > best:
                best, best_width = score, width
        width *= 0.5
    return best, best_width


@cache
def seed_kernel(geometry: Geometry) -> Callable[..., tuple[Floats, Floats]]:
    through, gap, project, length = geometry.through, geometry.gap, geometry.project, geometry.length
    assert through is not None

    @variant(kernel, project)
    def sample_patches(
        columns: Floats, patches: Patches, settings: ShapeSettings, sample_size: int, trials: float, stream: Keys
    ) -> tuple[Floats, Floats]:
        """A seed for each patch that has one, and its score. `trials` is the number of curves tried for each point."""
        seeds, scores = np.zeros((len(patches.starts), WIDTH), np.float64), np.zeros(len(patches.starts), np.float64)
        subset = np.empty((3, TUNING.max_scored_points), np.float64)
        squares = np.empty(TUNING.max_scored_points, np.float64)
        trial, sample, found = np.zeros(WIDTH, np.float64), np.empty(sample_size, np.int64), 0
        for patch in range(len(patches.starts)):
            members, seed = patches.order[patches.starts[patch] : patches.stops[patch]], seeds[found]
            if len(members) <= sample_size:
                continue
            size, radius = _draw_subset(columns, members, stream, subset)
            best, band = TUNING.min_seed_score, 0.0
            for _ in range(int(trials * min(size, TUNING.max_scored_points // 2))):
                for place in range(sample_size):
                    sample[place] = int(next_uniform(stream) * size)
                if through(trial, subset, sample):
                    obey_limits(trial, settings.free)
                    for j in range(size):
                        squares[j] = gap(trial, subset, j)
                    best, new_band = _score(squares[:size], sample_size, radius, settings, best)
                    if new_band > 0.0:
                        band = new_band
                        copy_row(trial, seed)
            if band == 0.0:
                continue
            first, last, inside = np.inf, -np.inf, 0
            for j in range(size):
                square, t = project(seed, subset, j)
                if square < band * band:
                    first, last, inside = min(first, t), max(last, t), inside + 1
            seed[FIRST], seed[LAST] = first, last
            seed[SIGMA], seed[COUNT] = band / TUNING.band_sigmas, inside * len(members) / size
            seed[SPAN] = span_of(length(seed, last) - length(seed, first), seed[COUNT], seed[SIGMA])
            scores[found] = best
            found += 1
        return seeds[:found], scores[:found]

    return sample_patches
