"""The search as a whole: large clouds from samples first, and at the end no curves that are merely uneven noise."""

import numpy as np

from trackfit.core.arrays import Bools
from trackfit.shapes.models.model import COUNT, SIGMA, SPAN
from trackfit.shapes.search.first_patches import first_patches
from trackfit.shapes.search.problem import ANY_NUMBER, Scene, kinds_of
from trackfit.shapes.search.rounds import choose, search
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture

FIRST_SAMPLE, SAMPLE_GROWTH = 2500, 6  # points
SOLID = 80  # the points of a sample on which a prototype is trusted
STOUT = 60.0  # sigmas in a span, below which a curve must stand out from its surroundings
MIN_TILES = 3
CORE, FLANK = 1.5, 3.0  # in sigmas: the half-width of a curve's core, and where its flanks begin
LEAST_CONTRAST, CHANCE = 5.0, 8  # of core over flanks; and the points in the flanks that chance can explain


def find(scene: Scene, seeding: str) -> Mixture:
    mixture = search(scene, first_patches(scene, seeding)) if scene.count <= 2 * FIRST_SAMPLE else _sift(scene, seeding)
    humps = _humps(mixture)
    if humps.any():
        mixture = choose(
            scene, mixture.models[~humps], mixture.noise + mixture.models[humps, COUNT].sum(), scene.quotas
        )
    return mixture


def _sift(scene: Scene, seeding: str) -> Mixture:
    """Search ever larger samples of the points that are left.

    A shape of very many points is thereby found once, and not again from each of its patches.
    """
    mixture, size = Mixture(scene, scene.joined(), float(scene.count)), FIRST_SAMPLE
    while len(rest := np.flatnonzero(mixture.labels() < 0)) > scene.n_steps.min():
        last = len(rest) <= 2 * size
        drawn = rest if last else np.sort(scene.random.choice(rest, size, replace=False))
        part = scene.holding(scene.points[drawn], scene.weights[drawn])
        part.quotas = np.where(scene.quotas > 0, ANY_NUMBER, 0)  # the counts are those of the whole
        found = search(part, first_patches(part, seeding))
        models = found.models[(last | (found.models[:, COUNT] > SOLID)) & ~_humps(found)]
        models[:, COUNT] *= scene.weights[rest].sum() / len(drawn)
        if len(models):
            noise = max(mixture.noise - models[:, COUNT].sum(), found.noise)
            mixture = choose(scene, scene.joined(mixture.models, models), noise, scene.quotas)
            mixture = Mixture(scene, mixture.models, mixture.noise)
            mixture.refine((POSTERIOR,), 3, 1.0)
        if last:
            break
        size *= SAMPLE_GROWTH
    return mixture


def _humps(mixture: Mixture) -> Bools:
    """Noise that is denser in some places is explained by wide curves. Unlike true ones, they have crowded flanks."""
    scene, models = mixture.scene, mixture.models
    kinds = kinds_of(models)
    stout = scene.curved[kinds] & (models[:, SPAN] < STOUT * models[:, SIGMA])
    humps = np.zeros(len(models), bool)
    suspects = np.flatnonzero(stout & (scene.quotas[kinds] == ANY_NUMBER) & (models[:, COUNT] > 2 * CHANCE))
    if scene.sigma or len(suspects) == 0:
        return humps
    counted = np.append(stout, True)[mixture.labels()]  # not the points of thin curves
    points, weights, across = scene.points[counted], scene.weights[counted], scene.dimensions - 1
    for k in suspects:
        prototype = scene.prototype(models[k])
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
        stout & (models[:, SIGMA] > 0.25 * np.median(models[humps, SIGMA])) & (scene.quotas[kinds] == ANY_NUMBER)
    )
