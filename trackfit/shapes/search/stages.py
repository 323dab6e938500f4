"""The general search as a whole: large clouds are sampled, and uneven noise gets a density of its own."""

import numpy as np

from trackfit.core.maths.random import next_uniforms
from trackfit.shapes.models.model import COUNT
from trackfit.shapes.search.first_patches import first_patches
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.search.shape_passes import choose, search
from trackfit.shapes.search.uneven_noise import local_density
from trackfit.shapes.shape_request import ANY_NUMBER
from trackfit.shapes.shape_settings import SETTINGS


def find(problem: Problem, seeding: str) -> Mixture:
    """The best mixture that is found. The problem is left with the background that goes with it."""
    is_large = problem.count > 2 * SETTINGS.first_sample
    return _search_samples(problem, seeding) if is_large else _search_with_background(problem, seeding)


def _search_with_background(problem: Problem, seeding: str) -> Mixture:
    """Search, estimate the density of the noise that is left, and if that is uneven search again."""
    patches = first_patches(problem, seeding)
    mixture = search(problem, patches)
    for attempt in range(SETTINGS.max_backgrounds):
        background = local_density(mixture)
        if background is None and problem.background is None:
            break
        problem.set_background(background)
        if attempt == 0:
            problem.pool_sigmas(problem.joined())  # the false curves have misled it
            mixture = search(problem, patches)
        elif len(mixture.models):
            mixture = choose(problem, mixture.models, mixture.noise, problem.quotas)
    return mixture


def _search_samples(problem: Problem, seeding: str) -> Mixture:
    """Search ever larger samples of the points that are left.

    A shape of very many points is thereby found once, and not again from each of its patches.
    """
    mixture, size = Mixture(problem, problem.joined(), float(problem.count)), SETTINGS.first_sample
    while len(rest := np.flatnonzero(mixture.labels() < 0)) > problem.n_steps.min():
        last = len(rest) <= 2 * size
        drawn = rest if last else rest[np.sort(next_uniforms(problem.stream, len(rest)).argpartition(size)[:size])]
        part = problem.with_points(problem.points[drawn], problem.weights[drawn])
        part.quotas = np.where(problem.quotas > 0, ANY_NUMBER, 0)  # the counts are those of the whole
        found = _search_with_background(part, seeding)
        problem.set_background(part.background)
        models = found.models[last | (found.models[:, COUNT] > SETTINGS.min_sample_points)]
        models[:, COUNT] *= problem.weights[rest].sum() / len(drawn)
        if len(models):
            noise = max(mixture.noise - models[:, COUNT].sum(), found.noise)
            mixture = choose(problem, problem.joined(mixture.models, models), noise, problem.quotas)
        mixture = Mixture(problem, mixture.models, mixture.noise)
        mixture.refine((POSTERIOR,), 3, 1.0)
        if last:
            break
        size *= SETTINGS.sample_growth
    return mixture
