"""Propose: in each patch, the best of many curves through a few random points."""

from collections.abc import Callable
from functools import cache
from math import log, sqrt

import numpy as np

from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.core.maths.random import Keys, next_uniform
from trackfit.shapes.models.least_squares import obey_limits
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN, WIDTH, copy_row
from trackfit.shapes.models.shape_geometry import FreeParameters, ShapeGeometry
from trackfit.shapes.search.density import ShapeSetup, span_of
from trackfit.shapes.shape_settings import SETTINGS


@routine
def _draw_subset(columns: Floats, members: Ints, stream: Keys, subset: Floats) -> tuple[int, float]:
    """Copy an even sample of a patch. Returns its size, and the radius of a disc with the same variance."""
    size = min(len(members), SETTINGS.max_scored_points)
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


@formula
def _draw_sample(size: int, stream: Keys, sample: Ints) -> None:
    for place in range(len(sample)):
        sample[place] = int(next_uniform(stream) * size)


@routine
def _score(
    squares: Floats, used: int, radius: float, setup: ShapeSetup, rival: float, short: bool
) -> tuple[float, float]:
    """The log-likelihood ratio of the most crowded band against an even patch, if it beats a rival, and its width.

    The `used` points that define the curve do not count. If `short`, only bands with few points are scored.
    """
    best, best_width = rival, 0.0
    narrowest = SETTINGS.band_sigmas * setup.min_sigma  # which is the given sigma, if there is one
    width = narrowest if setup.sigma > 0.0 else max(SETTINGS.widest_band * radius, narrowest)
    for _ in range(SETTINGS.n_short_bands if short else SETTINGS.n_bands):
        inside = -used
        for j in range(len(squares)):
            inside += squares[j] < width * width
        if inside <= short or width < narrowest:
            break
        share = min(width / radius, SETTINGS.widest_band)
        expected = 1.3 * len(squares) * (share if setup.free.across == 1 else share * share)
        may_win = inside > expected and (inside - expected) ** 2 > 2.0 * expected * best  # this bound spares the log
        if may_win and not (short and inside + used > SETTINGS.short_seed_points):
            score = inside * log(inside / expected) - inside + expected
            if score > best:
                best, best_width = score, width
        width *= 0.5
    return best, best_width


@cache
def seed_kernel(geometry: ShapeGeometry) -> Callable[..., tuple[Floats, Floats]]:
    through, gap, project, length = geometry.through, geometry.gap, geometry.project, geometry.length
    assert through is not None

    @variant(routine, project)
    def try_curve(model: Floats, subset: Floats, sample: Ints, free: FreeParameters, squares: Floats) -> bool:
        """Put the model through the sample, and fill in the squared distances of all points."""
        if not through(model, subset, sample):
            return False
        obey_limits(model, free)
        for j in range(len(squares)):
            squares[j] = gap(model, subset, j)
        return True

    @variant(routine, project)
    def set_band(seed: Floats, subset: Floats, size: int, band: float, weight: float) -> None:
        """Give a seed the width, extent and count of its band. Each point of the subset stands for `weight` points."""
        first, last, inside = np.inf, -np.inf, 0
        for j in range(size):
            square, t = project(seed, subset, j)
            if square < band * band:
                first, last, inside = min(first, t), max(last, t), inside + 1
        seed[FIRST], seed[LAST], seed[SIGMA], seed[COUNT] = first, last, band / SETTINGS.band_sigmas, inside * weight
        seed[SPAN] = span_of(length(seed, last) - length(seed, first), seed[COUNT], seed[SIGMA])

    @variant(kernel, project)
    def sample_patches(
        columns: Floats, patches: Patches, setup: ShapeSetup, sample_size: int, trials: float, stream: Keys
    ) -> tuple[Floats, Floats]:
        """Seeds and their scores: the best of `trials` curves a point in each patch, and short ones in the first."""
        room = len(patches.starts) + SETTINGS.max_points_for_short
        seeds, scores = np.zeros((room, WIDTH), np.float64), np.zeros(room, np.float64)
        subset = np.empty((3, SETTINGS.max_scored_points), np.float64)
        squares, held = np.empty(subset.shape[1], np.float64), np.zeros(subset.shape[1], np.float64)
        trial, sample, found = np.zeros(WIDTH, np.float64), np.empty(sample_size, np.int64), 0
        for patch in range(len(patches.starts)):
            members = patches.order[patches.starts[patch] : patches.stops[patch]]
            if len(members) <= sample_size:
                continue
            size, radius = _draw_subset(columns, members, stream, subset)
            best, band = SETTINGS.min_seed_score, 0.0
            for _ in range(int(trials * min(size, SETTINGS.max_scored_points // 2))):
                _draw_sample(size, stream, sample)
                if try_curve(trial, subset, sample, setup.free, squares[:size]):
                    best, new_band = _score(squares[:size], sample_size, radius, setup, best, False)
                    if new_band > 0.0:
                        band = new_band
                        copy_row(trial, seeds[found])
            if band > 0.0:
                set_band(seeds[found], subset, size, band, len(members) / size)
                scores[found] = best
                found += 1

            seeks_short = patch == 0 and size <= SETTINGS.max_points_for_short
            n_trials = int(SETTINGS.short_trials_per_pair * size * (size - 1) / 2) + size if seeks_short else 0
            for _ in range(n_trials):
                # A curve must beat chance in so many trials, and the seeds that hold its points already.
                _draw_sample(size, stream, sample)
                rival = max(min(held[sample[0]], held[sample[1]]) + 1.0, log(n_trials) + SETTINGS.min_seed_score)
                if found < size and try_curve(seeds[found], subset, sample, setup.free, squares[:size]):
                    scores[found], band = _score(squares[:size], sample_size, radius, setup, rival, True)
                    if band > 0.0:
                        set_band(seeds[found], subset, size, band, 1.0)
                        for j in range(size):
                            held[j] = max(held[j], scores[found]) if squares[j] < band * band else held[j]
                        found += 1
        return seeds[:found], scores[:found]

    return sample_patches
