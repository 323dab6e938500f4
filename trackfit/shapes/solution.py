"""From a problem to final models, under either objective and by any optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.engine.memberships import HARD
from trackfit.shapes.direct.optimisers import Optimiser, optimise
from trackfit.shapes.direct.paper import Partition, completed, with_random_restarts
from trackfit.shapes.direct.pattern import ObjectiveForm
from trackfit.shapes.given_counts import with_missing
from trackfit.shapes.given_start import mixture_from, starting_models
from trackfit.shapes.labelling import Labeller, LikeliestShape, NearestCentre, NearestShape
from trackfit.shapes.models.least_squares import EXACT
from trackfit.shapes.models.model import REDUNDANT
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.pooling import has_overlap, is_faint, pool_estimates, pool_widths_and_densities
from trackfit.shapes.search.first_patches import seed_centres
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.search.stages import find
from trackfit.shapes.search.uneven_noise import local_density
from trackfit.shapes.shape_request import ANY_NUMBER, ShapeRequest
from trackfit.shapes.shape_settings import SETTINGS
from trackfit.shapes.tracks.scales import scales_to_follow

MAX_ROUNDS = 50  # of the last refinement


@dataclass(frozen=True)
class FitOptions:
    """The checked arguments of `trackfit.fit`."""

    requests: list[ShapeRequest]
    sigma: float  # 0 if it is to be estimated
    noise: bool
    fuzzy: bool
    m: float  # 1 for hard memberships
    optimiser: str | Optimiser
    seeding: str
    start: Sequence[Prototype] | None
    seed: int


def solve(points: Floats, weights: Floats, options: FitOptions) -> tuple[Ints, float, Labeller, tuple[str, ...]]:
    """The labels, the objective, the rule that gave the labels, and the shapes that the counts ask for in vain."""
    problem = Problem(*_distinct(points, weights), options.requests, options.sigma, options.seed)
    start = None if options.start is None else starting_models(options.start, problem)
    if options.noise:
        mixture = _solve_with_noise(problem, options, start)
        labeller: NearestShape = LikeliestShape(problem, mixture.models, options.fuzzy, noise=mixture.noise)
        labels, objective = mixture.labels(), mixture.objective(POSTERIOR if options.fuzzy else HARD)
    else:
        partition = _solve_without_noise(problem, options, start)
        labeller = NearestShape(problem, partition.models, options.fuzzy, options.m)
        labels, objective = partition.labels(), partition.objective() * problem.mean_weight
    lacking = tuple(problem.shapes[kind].name for kind in problem.missing(labeller.models))
    return labels if len(labels) == len(points) else labeller.labels(points), objective, labeller, lacking


def restored_labeller(
    points: Floats, weights: Floats, requests: list[ShapeRequest], models: Floats, noise: float, fuzzy: bool, m: float
) -> Labeller:
    """The rule of a stored fit. `noise` is 0 if it had none. An uneven background is estimated anew."""
    problem = Problem(*_distinct(points, weights), requests, 0.0, 0)
    if noise == 0.0:
        return NearestShape(problem, models, fuzzy, m)
    problem.set_background(local_density(Mixture(problem, models, noise)))
    return LikeliestShape(problem, models, fuzzy, noise=noise)


def refit_with_weights(labeller: NearestShape, points: Floats, weights: Floats) -> None:
    """Fit the geometry of the models again, in place, with a weight for each point (rows) in each model (columns)."""
    owners, hits = np.nonzero(weights.T)
    offsets = owners.searchsorted(np.arange(len(labeller.models) + 1))
    labeller.problem.with_points(points).refit(labeller.models, offsets, hits.copy(), weights[hits, owners], EXACT)


def _distinct(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Leave out points of no weight, and merge repeated ones, through which a shape would seem to pass exactly."""
    if not weights.all():
        points, weights = points[weights > 0.0], weights[weights > 0.0]
    if len(np.unique(points @ np.pi ** -np.sqrt(np.arange(points.shape[1])))) == len(points):
        return points, weights
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    summed = np.bincount(places.ravel(), weights).astype(float)
    return (distinct, summed) if len(distinct) < len(points) else (points, weights)


def _solve_with_noise(problem: Problem, options: FitOptions, start: Floats | None) -> Mixture:
    mixture, is_final = _found(problem, options.seeding) if start is None else (mixture_from(problem, start), False)
    # On real tracks, further steps would take long and only follow their flaws.
    if not is_final or options.optimiser != "default" or any(problem.slow_bounds):
        mixture = _optimised(mixture, options, start)
    refused = problem.refused(mixture.models, mixture.labels())
    if refused.any():  # they have kept their points from pulling at the others, and now leave them to the noise
        mixture = Mixture(problem, mixture.models[~refused], mixture.noise)
    return mixture


def _found(problem: Problem, seeding: str) -> tuple[Mixture, bool]:
    """The result of the search that suits the cloud, and whether that was along tracks."""
    if (scales := scales_to_follow(problem)) is None:
        return find(problem, seeding), False
    from trackfit.shapes.tracks.along_tracks import find_along_tracks  # other fits need not load the follower

    return find_along_tracks(problem, scales, seeding)


def _optimised(mixture: Mixture, options: FitOptions, start: Floats | None) -> Mixture:
    """Extents, widths and the noise are settled first, by likelihood; the optimiser then has the geometry to itself."""
    problem = mixture.problem
    mixture.settle()
    if problem.counted_clusters and start is None and mixture.noise > (1.0 - SETTINGS.explained_share) * problem.count:
        # Clusters that are not round are found in pieces; k-means may do better with the same number.
        from_centres = mixture_from(problem, _seeded_centres(problem, options.seeding))
        mixture = min(mixture, from_centres, key=Mixture.full_objective)
    mixture = with_missing(mixture)
    mixture.geometry_only = True
    if doubtful := is_faint(mixture):
        pool_estimates(mixture)
    elif doubtful := has_overlap(mixture):
        pool_widths_and_densities(mixture)
    if options.optimiser == "default":
        # A fit to its labelled points alone would draw a faint curve toward whatever noise it has caught,
        # and push apart two that overlap.
        temperatures = SETTINGS.annealing if options.fuzzy else (POSTERIOR if doubtful else HARD,)
        mixture.refine(temperatures, MAX_ROUNDS, 1e-3 if doubtful else 1e-6, EXACT)
    elif len(mixture.models):
        form = ObjectiveForm(np.log(mixture.noise / problem.index.scales), options.fuzzy, 1.0)
        models = optimise(problem, mixture.models, form, options.optimiser)
        problem.enforce_bounds(models, mixture.offsets, mixture.hits, mixture.memberships(HARD))
        mixture = Mixture(problem, models, mixture.noise)
    return mixture


def _solve_without_noise(problem: Problem, options: FitOptions, start: Floats | None) -> Partition:
    models, trusted = (start, True) if start is not None else _seeds_without_noise(problem, options.seeding)
    partition = completed(problem, models, options.m)
    partition.set_extents(~problem.has_turns)
    if options.optimiser == "default":
        partition = partition if trusted else with_random_restarts(partition.refine(MAX_ROUNDS, 1e-6))
        partition.refine(10 * MAX_ROUNDS, 1e-13, EXACT)
    else:
        form = ObjectiveForm(np.empty(0), options.fuzzy, options.m)
        models = optimise(problem, partition.models, form, options.optimiser)
        problem.enforce_bounds(models, partition.offsets, partition.hits, partition.fit_weights().ravel())
        partition = Partition(problem, models, options.m)
    partition.finish()
    return partition


def _seeded_centres(problem: Problem, seeding: str) -> Floats:
    centres = seed_centres(seeding, problem.points, problem.weights, int(problem.quotas[0]), problem.stream)
    return NearestCentre(centres).models()


def _seeds_without_noise(problem: Problem, seeding: str) -> tuple[Floats, bool]:
    """Models, and whether they are surely near the global minimum."""
    counted = problem.quotas.max() < ANY_NUMBER
    if problem.counted_clusters:
        return _seeded_centres(problem, seeding), seeding == "kmeans"
    mixture = _found(problem, seeding)[0]
    models = mixture.models
    if len(models) == 0 and not counted:  # every point must belong to something
        return problem.fitted_to(0, np.arange(problem.count))[None], False
    if mixture.noise >= SETTINGS.min_noise + (1.0 - SETTINGS.explained_share) * problem.count:
        models[:, REDUNDANT] = 0.0
        return models, False
    if len(problem.missing(models)) == 0:
        return models, len(models) > 1  # for one prototype, further starts cost little
    grown = completed(problem, models, 1.0).models
    grown[~(grown[:, None] == models).all(axis=2).any(axis=1), REDUNDANT] = 1.0
    return grown, False
