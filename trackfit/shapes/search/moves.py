"""Changes that selection cannot see, because they pay only after a refit: a simpler shape, a split, one shape fewer."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.shapes.models.model import COUNT, FIRST, KIND, LAST, REDUNDANT, SIGMA
from trackfit.shapes.search.problem import Problem, kinds_of
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.shape_request import ANY_NUMBER
from trackfit.shapes.shape_settings import SETTINGS


def polish(best: Mixture) -> Mixture:
    """Try each kind of move wherever it looks promising, and keep those that lower the objective."""
    start, labels = best, best.labels()
    for move in (_simpler, _without, _split):
        if best is not start:
            start, labels = best, best.labels()
        for k, replacements in islice((found for found in move(start, labels) if found[1]), SETTINGS.max_moves):
            # Earlier moves have shifted the others, so the model is sought by its points.
            now = k if best is start else np.bincount(best.labels()[labels == k] + 1, minlength=1).argmax() - 1
            if now >= 0:
                trials = [_replaced(best, int(now), models) for models in replacements]
                chosen = min([best, *trials], key=penalised_objective)
                if len(chosen.models) > len(best.models) and chosen.full_objective() > best.full_objective():
                    halves = np.unique(chosen.labels()[best.labels() == now])
                    halves = halves[np.isin(halves, np.flatnonzero(kinds_of(chosen.models) == best.models[now, KIND]))]
                    chosen.models[halves[-1:], REDUNDANT] = 1.0  # the counts asked for this split, and not the data
                best = chosen
    return best


def loosened(mixture: Mixture) -> Mixture:
    """Make wide curves longer, wider and all alike, and refine them again, if that lowers the objective.

    Where they overlap, whichever took a stretch first keeps it, and this lets them share their points anew.
    """
    problem, models = mixture.problem, mixture.models.copy()
    wide = problem.is_wide(models)
    if wide.sum() < 3:
        return mixture
    margins = SETTINGS.loose_margin * (models[:, LAST] - models[:, FIRST]) * wide
    models[:, FIRST], models[:, LAST] = models[:, FIRST] - margins, models[:, LAST] + margins
    models[wide, SIGMA] = problem.sigma or SETTINGS.loose_width * np.median(models[wide, SIGMA])
    models[wide, COUNT] = models[wide, COUNT].mean()
    trial = Mixture(problem, models, mixture.noise)
    trial.geometry_only = True
    trial.refine((POSTERIOR,), 4, 0.05)
    trial.geometry_only = False
    trial.refine((POSTERIOR,), 3 * SETTINGS.refinement_steps, 0.05)
    return trial if trial.full_objective() < mixture.full_objective() and len(trial.needless()) == 0 else mixture


def _replaced(mixture: Mixture, k: int, models: Floats) -> Mixture:
    problem = mixture.problem
    trial = Mixture(problem, problem.joined(np.delete(mixture.models, k, axis=0), models), mixture.noise)
    trial.refine((POSTERIOR,), 5 * max(len(models), 1) ** 2, 0.1)
    return trial


def penalised_objective(mixture: Mixture) -> float:
    """The objective, plus a charge for each prototype too many or too few."""
    problem, models = mixture.problem, mixture.models
    wrong = len(problem.missing(models)) + np.maximum(problem.surplus(models), 0).sum()
    cost = float(problem.parameter_costs(models).max(initial=0.0))
    return mixture.full_objective() + SETTINGS.count_penalty * wrong * cost


def _simpler(mixture: Mixture, labels: Ints) -> Iterator[tuple[int, list[Floats]]]:
    """The same points as a shape with fewer parameters, or as one that the given counts lack."""
    problem = mixture.problem
    surplus = problem.surplus(mixture.models)
    if problem.curved.sum() < 2 or not surplus.any():
        return
    lacking = (surplus < 0) & (problem.quotas < ANY_NUMBER)
    for k, (kind, model) in enumerate(zip(kinds_of(mixture.models), mixture.models, strict=True)):
        simpler = (problem.n_steps < problem.n_steps[kind]) & ((surplus != 0) | (surplus[kind] != 0))
        fitting = simpler | (lacking & (surplus[kind] > 0))
        members = np.flatnonzero(labels == k)
        others = np.flatnonzero(fitting & (problem.quotas > 0) & problem.curved & problem.curved[kind])
        if len(others) and len(members) > problem.n_steps[kind]:
            found = [problem.fitted_to(int(other), members) for other in others]
            # Among few points, the cost that is saved outweighs even a much wider scatter.
            saved = np.log1p(problem.size / model[SIGMA]) / len(members)
            limit = max(SETTINGS.max_simpler_scatter, np.exp(saved)) * model[SIGMA]
            yield k, [other[None] for other in found if problem.scatter(other, members) < limit]


def _without(mixture: Mixture, labels: Ints) -> Iterator[tuple[int, list[Floats]]]:
    """Weak prototypes, whose points their neighbours might take over."""
    if len(mixture.models) > 1:
        net_gains = mixture.net_gains()
        for k in np.flatnonzero(net_gains < 0.5 * mixture.problem.parameter_costs(mixture.models)):
            yield int(k), [mixture.models[:0]]


def _split(mixture: Mixture, labels: Ints) -> Iterator[tuple[int, list[Floats]]]:
    """Two shapes that nearly coincide pass for one, and growth from either swallows both."""
    problem, models = mixture.problem, mixture.models
    kinds = kinds_of(models)
    wide = models[:, SIGMA] > SETTINGS.split_width * (problem.typical_sigma(models) or np.inf)
    surplus = problem.surplus(models)[kinds]
    suspect = (surplus < 0) & (wide | (problem.quotas[kinds] < ANY_NUMBER))
    areas = models[:, SIGMA] * models[:, COUNT] * suspect
    for k in (-areas).argsort()[: min(suspect.sum(), SETTINGS.max_splits)]:
        members, min_points = np.flatnonzero(labels == k), problem.n_steps[kinds[k]] + 1
        if len(members) > 2 * min_points:
            halves = [(members[cut], members[~cut]) for cut in _cuts(problem, models[k], members)]
            halves = [pair for pair in halves if min(map(len, pair)) >= min_points]
            yield int(k), [np.array([problem.fitted_to(kinds[k], half) for half in pair]) for pair in halves]


def _cuts(problem: Problem, model: Floats, members: Ints) -> list[Bools]:
    """Ways to halve a prototype's points: side by side, as two that cross, and end to end."""
    prototype, points = problem.prototype(model), problem.points[members]
    places = prototype.project(points)[1]
    misses = points - prototype.at(places)
    side = misses @ np.linalg.eigh(misses.T @ misses)[1][:, -1] > 0.0
    if not prototype.shape.geometry.is_curve:
        return [side]
    if problem.dimensions == 2:
        tangents = prototype.tangent(places)
        side = misses[:, 0] * tangents[:, 1] > misses[:, 1] * tangents[:, 0]
    late = places > np.median(places)
    return [side, side ^ late, late]
