"""From a scene to final models, under either objective and by any optimiser."""

from dataclasses import dataclass

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.engine.memberships import HARD
from trackfit.shapes.direct.optimisers import Optimiser, optimise
from trackfit.shapes.direct.paper import Partition, completed, converged, shaken
from trackfit.shapes.direct.pattern import Terms
from trackfit.shapes.labelling import NearestCentre
from trackfit.shapes.models.least_squares import CAREFUL, EXACT
from trackfit.shapes.models.model import COUNT, REDUNDANT, SIGMA
from trackfit.shapes.search.first_patches import seed_centres
from trackfit.shapes.search.problem import ANY_NUMBER, Scene, kinds_of
from trackfit.shapes.search.proposing import sample_seeds
from trackfit.shapes.search.shape_mixture import LEAST_NOISE, POSTERIOR, Mixture
from trackfit.shapes.search.sifting import find

ANNEALING = (2.0, 1.4, POSTERIOR)  # the temperatures of a fuzzy fit
MAX_ROUNDS = 50
EXPLAINED = 0.95  # the share of points on the shapes that shows them to be the right ones
NEGLIGIBLE_COUNT = 1e-3
SIGMAS_PER_MEDIAN = 1.5  # of a Gaussian's absolute values


@dataclass(frozen=True)
class Plan:
    fuzzy: bool
    m: float  # 1 for hard memberships
    optimiser: str | Optimiser
    seeding: str
    start: Floats | None  # the user's models


def solve_with_noise(scene: Scene, plan: Plan) -> Mixture:
    """Extents, widths and the noise are settled first, by likelihood; the optimiser then has the geometry to itself."""
    mixture = find(scene, plan.seeding) if plan.start is None else _adopted(scene, plan.start)
    mixture.refine((POSTERIOR,), MAX_ROUNDS, 0.05, CAREFUL)
    if scene.counted_clusters and plan.start is None and mixture.noise > (1.0 - EXPLAINED) * scene.count:
        # Clusters that are not round are found in pieces; k-means may do better with the same number.
        mixture = min(mixture, _adopted(scene, _seeded_centres(scene, plan.seeding)), key=Mixture.energy)
    mixture = _filled(mixture)
    mixture.rigid = True
    if plan.optimiser == "default":
        mixture.refine(ANNEALING if plan.fuzzy else (HARD,), MAX_ROUNDS, 1e-6, EXACT)
    elif len(mixture.models):
        models = optimise(scene, mixture.models, Terms(mixture.noise, plan.fuzzy, 1.0), plan.optimiser)
        scene.enforce_bounds(models, mixture.offsets, mixture.hits, mixture.memberships(HARD))
        mixture = Mixture(scene, models, mixture.noise)
    refused = scene.refused(mixture.models, mixture.labels())
    if refused.any():  # they have kept their points from pulling at the others, and now leave them to the noise
        mixture = Mixture(scene, mixture.models[~refused], mixture.noise)
    return mixture


def solve_without_noise(scene: Scene, plan: Plan) -> Partition:
    models, trusted = (plan.start, True) if plan.start is not None else _seeds_without_noise(scene, plan.seeding)
    partition = completed(scene, models, plan.m)
    partition.outline([not shape.geometry.winds for shape in scene.shapes])
    if plan.optimiser == "default":
        partition = converged(partition if trusted else shaken(partition.refine(MAX_ROUNDS, 1e-6)))
    else:
        models = optimise(scene, partition.models, Terms(0.0, plan.fuzzy, plan.m), plan.optimiser)
        scene.enforce_bounds(models, partition.offsets, partition.hits, partition.pulls().ravel())
        partition = Partition(scene, models, plan.m)
    partition.finish()
    return partition


def _seeded_centres(scene: Scene, seeding: str) -> Floats:
    centres = seed_centres(seeding, scene.points, scene.weights, int(scene.quotas[0]), scene.stream)
    return NearestCentre(centres).models()


def _seeds_without_noise(scene: Scene, seeding: str) -> tuple[Floats, bool]:
    """Models, and whether they are surely in the valley of the global minimum."""
    counted = scene.quotas.max() < ANY_NUMBER
    if scene.counted_clusters:
        return _seeded_centres(scene, seeding), seeding == "kmeans"
    mixture = find(scene, seeding)
    models, explained = mixture.models, mixture.noise < LEAST_NOISE + (1.0 - EXPLAINED) * scene.count
    if len(models) == 0 and not counted:  # every point must belong to something
        return scene.fitted_to(0, np.arange(scene.count))[None], False
    if not explained:
        models[:, REDUNDANT] = 0.0
        return models, False
    if len(scene.missing(models)) == 0:
        return models, len(models) > 1  # for one prototype, further starts cost little
    grown = completed(scene, models, 1.0).models
    grown[~(grown[:, None] == models).all(axis=2).any(axis=1), REDUNDANT] = 1.0
    return grown, False


def _adopted(scene: Scene, models: Floats) -> Mixture:
    """Give the user's prototypes the extents, widths and counts that the points near them suggest."""
    partition = Partition(scene, models, 1.0)
    labels = partition.labels()
    for k, model in enumerate(models):
        own = np.flatnonzero(labels == k)
        squares = partition.squares[k, own]
        own = own[squares <= (2 * SIGMAS_PER_MEDIAN) ** 2 * np.median(squares)] if len(own) else own
        scene.outline(model, partition.squares[k, own], partition.places[k, own], scene.weights[own])
    # A guess may be far off, so sigma starts wide and narrows even where it is given.
    for k, model in enumerate(models):
        model[SIGMA] = max(model[SIGMA], scene.scatter(model, np.flatnonzero(labels == k)) if model[COUNT] > 1 else 0.0)
    mixture = Mixture(scene, models, 0.25 * scene.count)
    given = list(scene.rules)
    scene.rules[:] = [rules._replace(sigma=0.0) for rules in given]
    for _ in range(3):  # each time the prototypes reach further points
        mixture.refine((POSTERIOR,), MAX_ROUNDS, 0.05, CAREFUL)
        mixture = Mixture(scene, mixture.models, mixture.noise)
    scene.rules[:] = given
    mixture.models[:, SIGMA] = scene.sigma or mixture.models[:, SIGMA]
    mixture = Mixture(scene, mixture.models, mixture.noise)
    mixture.models[mixture.needless(), REDUNDANT] = 1.0
    return mixture


def _filled(mixture: Mixture) -> Mixture:
    """Add what the given counts ask for and the search found no need of, marked redundant unless it pays after all."""
    scene = mixture.scene
    for kind in scene.missing(mixture.models):
        rest = np.flatnonzero(mixture.labels() < 0)
        spare = scene.rules[kind].freedom.across * len(rest) - scene.n_steps[kind]
        alone = len(mixture.models) == 0
        if spare < 1 or (spare <= scene.n_steps[kind] and not alone):
            alike = mixture.models[kinds_of(mixture.models) == kind]
            model = alike[0].copy() if len(alike) else scene.fitted_to(kind, np.arange(scene.count))
            if not alone:
                model[COUNT], model[REDUNDANT] = NEGLIGIBLE_COUNT, 1.0
            mixture = Mixture(scene, scene.joined(mixture.models, model[None]), LEAST_NOISE if alone else mixture.noise)
            continue
        guesses = [scene.fitted_to(kind, rest)]
        if scene.shapes[kind].sample_size and spare > 2 * scene.n_steps[kind]:
            guesses += list(sample_seeds(scene, kind, scene.cut(rest, depth=0), 4.0))
        trials = [_with(mixture, guess) for guess in guesses]
        mixture = min(trials, key=Mixture.energy)
    return mixture


def _with(mixture: Mixture, model: Floats) -> Mixture:
    scene, model[REDUNDANT] = mixture.scene, 0.0
    models = scene.joined(mixture.models, model[None])
    newcomer = kinds_of(models).searchsorted(kinds_of(model[None])[0], side="right") - 1
    trial = Mixture(scene, models, max(mixture.noise - model[COUNT], LEAST_NOISE))
    trial.refine((POSTERIOR,), MAX_ROUNDS, 0.05, CAREFUL)
    # The only prototype is not redundant, however little the points favour it, so long as it holds most of them.
    needed = len(models) == 1 and trial.noise < 0.5 * scene.count
    trial.models[newcomer, REDUNDANT] = trial.energy() > mixture.energy() and not needed
    return trial
