"""Tell from a mixture whether the noise is uneven, and if so estimate its density."""

import numpy as np

from trackfit.core.arrays import Bools, Floats
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.random import next_uniforms
from trackfit.core.maths.vectors import Vec, across, cross, dot, load, minus, shifted, unit
from trackfit.shapes.background import LocalDensity, blob_gain, unevenness
from trackfit.shapes.models.frame import position
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN
from trackfit.shapes.search.problem import kinds_of
from trackfit.shapes.search.shape_mixture import Mixture
from trackfit.shapes.shape_settings import SETTINGS

PROBES = (np.arange(16) + 0.5) / 16  # places along a curve at which its sidebands are counted
SIDEBAND, PROBE_RADIUS = 3.5, 1.5  # in sigmas


def local_density(mixture: Mixture) -> LocalDensity | None:
    """The density of the noise points, or None if they may well be uniform.

    Against a uniform background, wide curves cover the places where the noise is dense. Their points count as noise.
    """
    problem = mixture.problem
    if not problem.curved.all():  # a cluster is a dense place itself
        return None
    shares = _shares_with_false_curves(mixture)
    if shares is None:
        shares = mixture.noise / (mixture.noise + mixture.totals)
        if mixture.noise < SETTINGS.min_neighbours:
            return None
        if unevenness(problem.points, problem.weights * shares, problem.box) < SETTINGS.min_unevenness:
            return None
    draws = next_uniforms(problem.stream, problem.count) / np.maximum(shares, 1e-300)
    size = max(np.count_nonzero(draws < 1.0), SETTINGS.min_neighbours)
    drawn = draws.argsort()[:size]  # each point with its probability of being noise, in random order
    return LocalDensity(problem.points[drawn], problem.weights[drawn], problem.box)


def _shares_with_false_curves(mixture: Mixture) -> Floats | None:
    """Each point's probability of being noise, if some curves are only dense noise.

    They are if their sidebands are crowded too, and a histogram or a blob describes their points nearly as well.
    """
    problem, crowded = mixture.problem, _crowded(mixture)
    count = mixture.models[crowded, COUNT].sum()
    if not crowded.any() or count + mixture.noise < SETTINGS.min_neighbours:
        return None
    shares = _noise_shares(mixture, crowded)
    ratios = shares * (mixture.noise + mixture.totals) / (mixture.noise + count)  # of their density to a uniform one
    curves_gain = problem.weights * shares @ np.log(ratios) - problem.parameter_costs(mixture.models[crowded]).sum()
    arguments = problem.points, problem.weights * shares, problem.box
    # A small ring fills a few cells of a histogram too, so among few points only a blob counts.
    histogram_gain = unevenness(*arguments) if count + mixture.noise >= SETTINGS.min_histogram_points else 0.0
    has_ring = any(problem.prototype(model).turns > SETTINGS.ring_turns for model in mixture.models[crowded])
    needed = SETTINGS.min_rival_share * curves_gain + SETTINGS.ring_margin * has_ring
    return shares if max(histogram_gain, blob_gain(*arguments)) > needed else None


def _noise_shares(mixture: Mixture, released: Bools) -> Floats:
    """Each point's probability of being noise or of belonging to these models."""
    theirs = np.bincount(mixture.hits, mixture.densities * released[mixture.owners], mixture.problem.count)
    return np.minimum((mixture.noise + theirs) / (mixture.noise + mixture.totals), 1.0)


def _crowded(mixture: Mixture) -> Bools:
    """Which curves hardly stand out from their denser side. The shorter a curve, the more it must stand out."""
    problem, models = mixture.problem, mixture.models
    aspects = models[:, SPAN] / models[:, SIGMA]
    crowded = aspects < SETTINGS.thin_aspect
    if not crowded.any() or models[crowded, COUNT].sum() + mixture.noise < SETTINGS.min_neighbours:
        return np.zeros(len(models), bool)
    weights = problem.weights * _noise_shares(mixture, crowded)  # the points of thin curves do not crowd anything
    for k in np.flatnonzero(crowded):
        model, trace = models[k], problem.shapes[kinds_of(models)[k]].geometry.trace
        path = trace(model, model[FIRST] + (model[LAST] - model[FIRST]) * PROBES)
        on_curve, beside = _sidebands(problem.columns, weights, path, model[SIGMA], problem.dimensions == 2)
        beside += SETTINGS.sideband_allowance * len(PROBES) * 2.0 * PROBE_RADIUS / aspects[k]  # probes overlap
        crowded[k] = (on_curve - beside) * aspects[k] < SETTINGS.min_contrast * beside
    return crowded


@kernel
def _sidebands(columns: Floats, weights: Floats, path: Floats, sigma: float, flat: bool) -> tuple[float, float]:
    """The weight of the points near the places of a path, and the most near those of a copy shifted to any one side."""
    on_curve = beside = 0.0
    for side in range(3 if flat else 5):
        total = 0.0
        for place in range(len(path)):
            along = unit(minus(load(path[min(place + 1, len(path) - 1)]), load(path[max(place - 1, 0)])))
            first = Vec(-along.y, along.x, 0.0) if flat else across(along)
            shift = 0.0 if side == 0 else SIDEBAND * sigma if side % 2 else -SIDEBAND * sigma
            probe = shifted(load(path[place]), first if side < 3 else cross(along, first), shift)
            for i in range(len(weights)):
                offset = minus(position(columns, i), probe)
                total += weights[i] if dot(offset, offset) < (PROBE_RADIUS * sigma) ** 2 else 0.0
        on_curve, beside = (total, 0.0) if side == 0 else (on_curve, max(beside, total))
    return on_curve, beside
