"""The default optimiser: propose, grow, select and refine, again and again on the points that are left."""

import numpy as np

from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Bools, Floats, Ints, offsets_of
from trackfit.core.maths.random import next_uniforms
from trackfit.shapes.background import unevenness
from trackfit.shapes.models.model import COUNT, SIGMA, SPAN
from trackfit.shapes.search.moves import loosened, penalised_objective, polish
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.proposing import propose
from trackfit.shapes.search.shape_mixture import Mixture
from trackfit.shapes.shape_request import ANY_NUMBER
from trackfit.shapes.shape_settings import SETTINGS


def search(problem: Problem, patches: Patches) -> Mixture:
    """The mixture of lowest objective that is found, starting from these patches.

    With given counts, one wrong choice can keep several right ones out. A result that shows signs of that is crossed
    with that of a fresh search, until this no longer helps.
    """
    best = _search_once(problem, patches)
    for _ in range(SETTINGS.max_restarts):
        if not _is_suspect(best):
            break
        other = _search_once(problem, problem.cut(np.arange(problem.count)))
        if abs(other.full_objective() - best.full_objective()) < SETTINGS.restart_agreement:
            best = min(best, other, key=penalised_objective)
            break
        crossed = choose(problem, problem.joined(best.models, other.models), best.noise, problem.quotas)
        best = min(best, other, crossed, key=penalised_objective)
    return loosened(best)


def _is_suspect(mixture: Mixture) -> bool:
    """Whether counts are given, and a curve is much wider than the others or the noise points bunch."""
    problem, sigmas = mixture.problem, mixture.models[:, SIGMA]
    if problem.quotas.max() == ANY_NUMBER or not problem.curved.all() or len(sigmas) < 3:
        return False
    if len(problem.missing(mixture.models)) or sigmas.max() > SETTINGS.restart_width * np.median(sigmas):
        return True
    # Where most curves are wide, a wrong choice widens several of them, and so the median too.
    if problem.is_wide(mixture.models).mean() > 0.5 and sigmas.max() > SETTINGS.restart_spread * sigmas.min():
        return True
    shares = problem.weights * mixture.noise / (mixture.noise + mixture.totals)
    return problem.background is None and unevenness(problem.points, shares, problem.box) > 0.0


def _search_once(problem: Problem, patches: Patches) -> Mixture:
    empty = Mixture(problem, problem.joined(), float(problem.count))
    found = propose(problem, patches, empty, float(problem.count), empty.totals)
    # Begin strictly, with thin curves only, for a wide one would hide those under it; and with room to spare,
    # for with given counts one wrong choice would keep a right one out.
    pool = problem.joined(*found)
    widest = SETTINGS.strict_width * problem.typical_sigma(pool[problem.is_curve(pool)]) or np.inf
    best = polish(_improve(problem, empty, found, problem.quotas + SETTINGS.spare_prototypes, widest))
    if _is_complete(best) and problem.surplus(best.models).max() <= 0:
        return best
    if problem.surplus(best.models).max() > 0:
        found.append(best.models)
        trial = choose(problem, best.models, best.noise, problem.quotas)
        best = polish(_improve(problem, trial, found, problem.quotas, np.inf))
    elif not _thinner(problem, problem.joined(*found), widest).all():
        trial = choose(problem, problem.joined(best.models, *found), best.noise, problem.quotas)
        if trial.full_objective() < best.full_objective() - SETTINGS.min_pass_gain:
            best = polish(_improve(problem, trial, found, problem.quotas, np.inf))
    return choose(problem, best.models, best.noise, problem.quotas) if problem.surplus(best.models).max() > 0 else best


def _is_clean(mixture: Mixture) -> bool:
    """Whether too few points are left to hide another prototype."""
    return mixture.noise < 1.0 + mixture.problem.n_steps.min()


def _is_complete(mixture: Mixture) -> bool:
    """Whether every point is explained, by prototypes that meet the counts and cannot be hiding others."""
    problem, models = mixture.problem, mixture.models
    if len(models) == 0 or not _is_clean(mixture):
        return False
    if len(models) == problem.quotas.sum():
        return bool(models[:, SIGMA].max() < SETTINGS.strict_width * models[:, SIGMA].min())
    # Arcs may be pieces of a helix or a spiral, which later passes propose from them.
    if problem.quotas.min() < ANY_NUMBER or any(shape.grows_from for shape in problem.shapes):
        return False
    return bool((models[:, SPAN] > SETTINGS.certain_aspect * models[:, SIGMA]).all())


def _thinner(problem: Problem, models: Floats, widest: float) -> Bools:
    return ~problem.is_curve(models) | (models[:, SIGMA] <= widest)


def _improve(problem: Problem, best: Mixture, found: list[Floats], quotas: Ints, widest: float) -> Mixture:
    """Choose among the candidates found, and add to them, until that no longer helps."""
    lowest, failures = best.full_objective(), 0
    min_gain = SETTINGS.min_pass_gain + SETTINGS.min_pass_gain_per_point * problem.count
    for _ in range(SETTINGS.max_passes):
        pool = problem.joined(best.models, *found)
        trial = choose(problem, pool[_thinner(problem, pool, widest)], best.noise, quotas)
        objective = trial.full_objective()
        failures = 0 if objective < lowest - min_gain else failures + 1
        if objective < lowest:
            best, lowest = trial, objective
        if _is_complete(best) or failures >= (1 if _is_clean(best) else SETTINGS.max_idle_passes):
            break
        problem.pool_sigmas(best.models)
        labels, clean = best.labels(), _is_clean(best)
        if not clean:
            found += _from_noise(best, labels)
        if len(best.models) and (clean or failures > 0):
            found += _from_weak_prototypes(best, labels)
        if len(best.models) and (clean or (failures == 0) != (len(problem.missing(best.models)) > 0)):
            found += _from_each_prototype(best, labels)
    return best


def _from_noise(best: Mixture, labels: Ints) -> list[Floats]:
    problem = best.problem
    return propose(
        problem, problem.cut(np.flatnonzero(labels < 0)), None, best.noise, best.totals, SETTINGS.later_trials
    )


def _from_each_prototype(best: Mixture, labels: Ints) -> list[Floats]:
    """Better prototypes among the points of each old one."""
    problem, members = best.problem, labels.argsort(kind="stable")[np.sum(labels < 0) :]
    patches = problem.cut(members, depth=1, offsets=offsets_of(np.bincount(labels[members])))
    return propose(problem, patches, best, float(problem.count), np.zeros(problem.count), 1.0 / SETTINGS.later_trials)


def _from_weak_prototypes(best: Mixture, labels: Ints) -> list[Floats]:
    """The pieces of a shape that was missed hide it. Set some weaker prototypes aside, and it stands out."""
    problem = best.problem
    strengths = best.net_gains() / best.models[:, COUNT] * (0.5 + next_uniforms(problem.stream, len(best.models)))
    strong = strengths > np.sort(strengths)[int(SETTINGS.weak_share * len(strengths))]
    rest, kept = np.flatnonzero(~np.append(strong, False)[labels]), best.densities * strong[best.owners]
    rivals = np.bincount(best.hits, kept, problem.count).astype(float)
    return propose(problem, problem.cut(rest, depth=1), None, float(len(rest)), rivals, SETTINGS.later_trials)


def choose(problem: Problem, models: Floats, noise: float, quotas: Ints) -> Mixture:
    """Select among the candidates, refine those chosen, and drop any that then do not pay."""
    pool = Mixture(problem, models, max(noise, SETTINGS.min_noise_share * problem.count))
    pool.estimate_noise(pool.highest(), 4)
    noise, pool.noise = pool.noise, max(pool.noise, SETTINGS.min_noise_share * problem.count)
    chosen = Mixture(problem, pool.selected(quotas), noise)
    return chosen.pruned(SETTINGS.refinement_steps, 0.25 * SETTINGS.min_pass_gain)
