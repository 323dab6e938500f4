"""The search as a whole: large clouds from samples first, and at the end no curves that are merely uneven noise."""

import numpy as np

from trackfit.core.arrays import Bools
from trackfit.core.maths.random import next_uniforms
from trackfit.shapes.models.model import COUNT, SIGMA, SPAN
from trackfit.shapes.request import ANY_NUMBER
from trackfit.shapes.search.first_patches import first_patches
from trackfit.shapes.search.passes import choose, search
from trackfit.shapes.search.problem import Problem, kinds_of
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.search.tuning import TUNING

STOUT = 60.0  # sigmas in a span, below which a curve must stand out from its surroundings
MIN_TILES = 3
CORE, FLANK = 1.5, 3.0  # in sigmas: the half-width of a curve's core, and where its flanks begin
LEAST_CONTRAST, CHANCE = 5.0, 8  # of core over flanks; and the points in the flanks that chance can explain


def find(problem: Problem, seeding: str) -> Mixture:
    is_large = problem.count > 2 * TUNING.first_sample
    mixture = _search_samples(problem, seeding) if is_large else search(problem, first_patches(problem, seeding))
    humps = _humps(mixture)
    if humps.any():
        noise = mixture.noise + mixture.models[humps, COUNT].sum()
        mixture = choose(problem, mixture.models[~humps], noise, problem.quotas)
    return mixture


def _search_samples(problem: Problem, seeding: str) -> Mixture:
    """Search ever larger samples of the points that are left.

    A shape of very many points is thereby found once, and not again from each of its patches.
    """
    mixture, size = Mixture(problem, problem.joined(), float(problem.count)), TUNING.first_sample
    while len(rest := np.flatnonzero(mixture.labels() < 0)) > problem.n_steps.min():
        last = len(rest) <= 2 * size
        drawn = rest if last else rest[np.sort(next_uniforms(problem.stream, len(rest)).argpartition(size)[:size])]
        part = problem.with_points(problem.points[drawn], problem.weights[drawn])
        part.quotas = np.where(problem.quotas > 0, ANY_NUMBER, 0)  # the counts are those of the whole
        found = search(part, first_patches(part, seeding))
        models = found.models[(last | (found.models[:, COUNT] > TUNING.min_sample_points)) & ~_humps(found)]
        models[:, COUNT] *= problem.weights[rest].sum() / len(drawn)
        if len(models):
            noise = max(mixture.noise - models[:, COUNT].sum(), found.noise)
            mixture = choose(problem, problem.joined(mixture.models, models), noise, problem.quotas)
            mixture = Mixture(problem, mixture.models, mixture.noise)
            mixture.refine((POSTERIOR,), 3, 1.0)
        if last:
            break
        size *= TUNING.sample_growth
    return mixture


def _humps(mixture: Mixture) -> Bools:
    """Noise that is denser in some places is explained by wide curves. Unlike true ones, they have crowded flanks."""
    problem, models = mixture.problem, mixture.models
    kinds = kinds_of(models)
    stout = problem.curved[kinds] & (models[:, SPAN] < STOUT * models[:, SIGMA])
    humps = np.zeros(len(models), bool)
    suspects = np.flatnonzero(stout & (problem.quotas[kinds] == ANY_NUMBER) & (models[:, COUNT] > 2 * CHANCE))
    if problem.sigma or len(suspects) == 0:
        return humps
    counted = np.append(stout, True)[mixture.labels()]  # not the points of thin curves
    points, weights, across = problem.points[counted], problem.weights[counted], problem.dimensions - 1
    for k in suspects:
        prototype = problem.prototype(models[k])
        outline, reach = prototype.outline(), (FLANK + CORE) * prototype.sigma
        near = ((points > outline.min(axis=0) - reach) & (points < outline.max(axis=0) + reach)).all(axis=1)
        distances, places = prototype.project(points[near])
        beside = weights[near] * (np.abs(places - np.mean(prototype.extent)) <= 0.5 * np.ptp(prototype.extent))
        core, flanks = np.histogram(distances / prototype.sigma, [0, CORE, FLANK, FLANK + CORE], weights=beside)[0][::2]
        wider = ((FLANK + CORE) ** across - FLANK**across) / CORE**across
        humps[k] = flanks > CHANCE and LEAST_CONTRAST * flanks > wider * core
    # Uneven noise takes several wide curves. Those that passed are then its rim, whose outer flank is empty.
    if len(suspects) < MIN_TILES or 3 * humps.sum() < len(suspects):
        return np.zeros(len(models), bool)
    return humps | (
        stout & (models[:, SIGMA] > 0.25 * np.median(models[humps, SIGMA])) & (problem.quotas[kinds] == ANY_NUMBER)
    )
