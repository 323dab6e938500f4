"""Propose: in each patch, the best of many curves through a few random points."""

from collections.abc import Callable
from functools import cache
from math import log, sqrt

import numpy as np

from trackfit.clustering.draws import below
from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, routine, variant
from trackfit.shapes.models.least_squares import obey_limits
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN, copy_row
from trackfit.shapes.models.shape import Geometry
from trackfit.shapes.search.density import Rules, span_of

MAX_JUDGES = 256  # the points of a patch on which a curve is scored
WIDEST, N_WIDTHS = 0.25, 6  # the bands in which they are counted: the widest in patch radii, each next one half that
BAND = 2.0  # a band's half-width in sigmas
LEAST_SCORE = 2.0


@routine
def _draw_judges(columns: Floats, members: Ints, stream: Ints, judges: Floats) -> tuple[int, float]:
    """Copy an even sample of a patch. Returns its size, and the radius of a disc with the same spread."""
    size = min(len(members), MAX_JUDGES)
    variance = 0.0
    for j in range(size):
        start, stop = j * len(members) // size, (j + 1) * len(members) // size
        i = members[start + below(stream, stop - start)]
        judges[0, j], judges[1, j], judges[2, j] = columns[0, i], columns[1, i], columns[2, i]
    for axis in range(3):
        total = squares = 0.0
        for j in range(size):
            total += judges[axis, j] - judges[axis, 0]
            squares += (judges[axis, j] - judges[axis, 0]) ** 2
        variance += squares / size - (total / size) ** 2
    return size, sqrt(2.0 * max(variance, 0.0))


@routine
def _score(squares: Floats, used: int, radius: float, rules: Rules, rival: float) -> tuple[float, float]:
    """The log-likelihood ratio of the most crowded band against an even patch, if it beats a rival, and its width."""
    best, best_width = rival, 0.0
    width = BAND * rules.sigma if rules.sigma > 0.0 else max(WIDEST * radius, BAND * rules.least_sigma)
    for _ in range(1 if rules.sigma > 0.0 else N_WIDTHS):
        inside = -used
        for j in range(len(squares)):
            inside += squares[j] < width * width
        if inside <= 0 or width < BAND * rules.least_sigma:
            break
        share = min(width / radius, WIDEST)
        expected = 1.3 * len(squares) * (share if rules.freedom.across == 1 else share * share)
        if inside > expected and (inside - expected) ** 2 > 2.0 * expected * best:  # a bound, which spares the log
            score = inside * log(inside / expected) - inside + expected
            if score > best:
                best, best_width = score, width
        width *= 0.5
    return best, best_width


@cache
def sampler(geometry: Geometry) -> Callable[[Floats, Patches, Rules, int, float, int, Ints], tuple[Floats, Floats]]:
    through, gap, project, length = geometry.through, geometry.gap, geometry.project, geometry.length
    assert through is not None

    @variant(kernel, project)
    def sample_patches(
        columns: Floats, patches: Patches, rules: Rules, sample_size: int, effort: float, width: int, stream: Ints
    ) -> tuple[Floats, Floats]:
        """A seed for each patch that has one, and its score. `effort` is the number of curves tried for each point."""
        seeds, scores = np.zeros((len(patches.starts), width), np.float64), np.zeros(len(patches.starts), np.float64)
        judges, squares = np.empty((3, MAX_JUDGES), np.float64), np.empty(MAX_JUDGES, np.float64)
        trial, sample, found = np.zeros(width, np.float64), np.empty(sample_size, np.int64), 0
        for patch in range(len(patches.starts)):
            members, seed = patches.order[patches.starts[patch] : patches.stops[patch]], seeds[found]
            if len(members) <= sample_size:
                continue
            size, radius = _draw_judges(columns, members, stream, judges)
            best, band = LEAST_SCORE, 0.0
            for _ in range(int(effort * min(size, MAX_JUDGES // 2))):
                for place in range(sample_size):
                    sample[place] = below(stream, size)
                if through(trial, judges, sample):
                    obey_limits(trial, rules.freedom)
                    for j in range(size):
                        squares[j] = gap(trial, judges, j)
                    best, new_band = _score(squares[:size], sample_size, radius, rules, best)
                    if new_band > 0.0:
                        band = new_band
                        copy_row(trial, seed)
            if band == 0.0:
                continue
            first, last, inside = np.inf, -np.inf, 0
            for j in range(size):
                square, t = project(seed, judges, j)
                if square < band * band:
                    first, last, inside = min(first, t), max(last, t), inside + 1
            seed[FIRST], seed[LAST], seed[SIGMA], seed[COUNT] = first, last, band / BAND, inside * len(members) / size
            seed[SPAN] = span_of(length(seed, last) - length(seed, first), seed[COUNT], seed[SIGMA])
            scores[found] = best
            found += 1
        return seeds[:found], scores[:found]

    return sample_patches
