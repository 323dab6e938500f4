"""Meet the given counts, also where the points do not need so many prototypes."""

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.shapes.models.model import COUNT, REDUNDANT
from trackfit.shapes.search.problem import kinds_of
from trackfit.shapes.search.proposing import sample_seeds
from trackfit.shapes.search.shape_mixture import Mixture
from trackfit.shapes.shape_settings import SETTINGS

NEGLIGIBLE_COUNT = 1e-3


def with_missing(mixture: Mixture) -> Mixture:
    """Add what the given counts ask for and the search found no need of, marked redundant unless it pays after all."""
    problem = mixture.problem
    for kind in problem.missing(mixture.models):
        rest = np.flatnonzero(mixture.labels() < 0)
        spare = problem.setups[kind].free.across * len(rest) - problem.n_steps[kind]
        alone = len(mixture.models) == 0
        if spare < 1 or (spare <= problem.n_steps[kind] and not alone):
            alike = mixture.models[kinds_of(mixture.models) == kind]
            model = alike[0].copy() if len(alike) else problem.fitted_to(kind, np.arange(problem.count))
            if not alone:
                model[COUNT], model[REDUNDANT] = NEGLIGIBLE_COUNT, 1.0
            noise = SETTINGS.min_noise if alone else mixture.noise
            mixture = Mixture(problem, problem.joined(mixture.models, model[None]), noise)
            continue
        guesses = [problem.fitted_to(kind, rest)]
        if problem.shapes[kind].sample_size and spare > 2 * problem.n_steps[kind]:
            guesses += list(sample_seeds(problem, kind, problem.cut(rest, depth=0), 4.0))
        trials = [_with_added(mixture, guess) for guess in guesses]
        mixture = min(trials, key=Mixture.full_objective)
    return mixture


def _with_added(mixture: Mixture, model: Floats) -> Mixture:
    problem, model[REDUNDANT] = mixture.problem, 0.0
    models = problem.joined(mixture.models, model[None])
    newcomer = kinds_of(models).searchsorted(kinds_of(model[None])[0], side="right") - 1
    trial = Mixture(problem, models, max(mixture.noise - model[COUNT], SETTINGS.min_noise))
    trial.settle()
    # The only prototype is not redundant, however little the points favour it, so long as it holds most of them.
    needed = len(models) == 1 and trial.noise < 0.5 * problem.count
    trial.models[newcomer, REDUNDANT] = trial.full_objective() > mixture.full_objective() and not needed
    return trial
