"""Candidates of every kind from a set of patches: seeds, grown."""

import numpy as np

from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, Ints
from trackfit.shapes.models.least_squares import QUICK, StopRule
from trackfit.shapes.models.model import KIND, SIGMA, SPAN
from trackfit.shapes.search.growing import Competition, growth_kernel
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.sampling import seed_kernel
from trackfit.shapes.search.shape_mixture import Mixture
from trackfit.shapes.shape_settings import SETTINGS

HELICAL_STEPS = StopRule(5, 1e-3)  # helices and spirals are far from linear in their parameters


def propose(
    problem: Problem, patches: Patches, known: Mixture | None, unassigned: float, rivals: Floats, trials: float = 1.0
) -> list[Floats]:
    """Grown candidates of every kind. Seeds that repeat a known prototype are skipped."""
    grown: dict[int, Floats] = {}
    for kind in sorted(range(len(problem.shapes)), key=lambda kind: problem.shapes[kind].grows_from is not None):
        shape, setup = problem.shapes[kind], problem.setups[kind]
        if shape.sample_size:
            seeds = sample_seeds(problem, kind, patches, trials)
        elif problem.quotas[kind] == 0:
            continue
        else:
            parents = grown[problem.shapes.index(shape.grows_from)] if shape.grows_from else None
            if parents is not None and known is not None:
                parents = np.concatenate([known.models[problem.is_curve(known.models)], parents])
            seeds = _start_seeds(problem, kind, patches, parents, unassigned)
        taken = np.zeros(problem.count) if known is None else known.highest(kind)
        stop_rule = HELICAL_STEPS if shape.geometry.has_turns else QUICK
        competition = Competition(unassigned, rivals, taken)
        gains = growth_kernel(shape.geometry)(seeds, setup, problem.index, competition, stop_rule)
        order = (-gains).argsort()
        kept = seeds[order[(gains > SETTINGS.min_candidate_gain * problem.parameter_costs(seeds))[order]]]
        grown[kind] = kept[[problem.obeys_bounds(model) for model in kept]] if problem.slow_bounds[kind] else kept
    return [models for kind, models in grown.items() if problem.quotas[kind] > 0]


def sample_seeds(problem: Problem, kind: int, patches: Patches, trials: float) -> Floats:
    shape = problem.shapes[kind]
    boost = max(SETTINGS.small_cloud / problem.count, 1.0)
    boost *= SETTINGS.few_points_trials if problem.count <= SETTINGS.max_points_for_short else 1.0
    trials *= SETTINGS.trials_per_point * SETTINGS.trials_factor ** (shape.sample_size - 2) * boost
    arguments = problem.setups[kind], shape.sample_size, trials, problem.stream
    seeds, scores = seed_kernel(shape.geometry)(problem.columns, patches, *arguments)
    seeds[:, KIND] = kind
    return seeds[(-scores).argsort()]


def _start_seeds(problem: Problem, kind: int, patches: Patches, parents: Floats | None, noise: float) -> Floats:
    """Models fitted to whole patches, and to the points of simpler shapes."""
    groups: list[Ints] = [patches.order[start:stop] for start, stop in zip(patches.starts, patches.stops, strict=True)]
    if parents is None:
        groups.reverse()  # small ones first, so that two clusters are not taken for one
    else:
        most = SETTINGS.max_helical_seeds + problem.count // 500
        arcs = Mixture(problem, problem.joined(parents[:most]), noise)
        clear = arcs.densities > noise
        groups = groups[:most] + [arcs.hits[(arcs.owners == k) & clear] for k in range(len(arcs.models))]
    across, n_steps = problem.setups[kind].free.across, problem.n_steps[kind]
    seeds = problem.joined(*[problem.fitted_to(kind, group)[None] for group in groups if across * len(group) > n_steps])
    seeds = seeds[np.isfinite(seeds).all(axis=1)]
    if parents is None:
        return seeds
    seeds = seeds[~problem.is_blob(seeds)]
    return seeds[(seeds[:, SIGMA] if not problem.sigma else -seeds[:, SPAN]).argsort()]
