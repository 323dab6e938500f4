"""The default optimiser: propose, grow, select and refine, again and again on the points that are left."""

import numpy as np

from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Bools, Floats, Ints, offsets_of
from trackfit.shapes.models.model import COUNT, SIGMA
from trackfit.shapes.search.moves import polish
from trackfit.shapes.search.problem import Scene, kinds_of
from trackfit.shapes.search.proposing import propose
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture

MAX_PASSES, REFINING_ROUNDS = 20, 10
PATIENCE = 2  # passes in a row that may win nothing
PROGRESS = 2.0  # the fall in energy that counts as a win
PROGRESS_PER_POINT = 1e-3  # in a large cloud chance alone offers small wins without end
STRICT = 1.7  # times the typical sigma: the widest curve of the first passes
SPARE_ROOM = 8  # prototypes of each kind beyond the given counts, in those passes
SET_ASIDE = 0.55  # the share of the prototypes whose points are searched afresh in a pass
THOROUGH = 2.0  # times the first pass's effort
DOUBT = 0.05  # selection assumes this share of noise at least, lest it chase single points with scraps of shapes


def search(scene: Scene, patches: Patches) -> Mixture:
    """The mixture of lowest energy that is found, starting from these patches."""
    empty = Mixture(scene, scene.joined(), float(scene.count))
    found = propose(scene, patches, empty, float(scene.count), empty.totals)
    # Begin strictly, with thin curves only, for a wide one would hide those under it; and with room to spare,
    # for with given counts one wrong choice would keep a right one out.
    pool = scene.joined(*found)
    widest = STRICT * scene.typical_sigma(pool[scene.curved[kinds_of(pool)]]) or np.inf
    best = polish(_improve(scene, empty, found, scene.quotas + SPARE_ROOM, widest))
    if _is_complete(best) and not scene.surplus(best.models).any():
        return best
    if scene.surplus(best.models).max() > 0:
        found.append(best.models)
        best = polish(
            _improve(scene, choose(scene, best.models, best.noise, scene.quotas), found, scene.quotas, np.inf)
        )
    elif not _thinner(scene, scene.joined(*found), widest).all():
        trial = choose(scene, scene.joined(best.models, *found), best.noise, scene.quotas)
        if trial.energy() < best.energy() - PROGRESS:
            best = polish(_improve(scene, trial, found, scene.quotas, np.inf))
    return choose(scene, best.models, best.noise, scene.quotas) if scene.surplus(best.models).max() > 0 else best


def _is_clean(mixture: Mixture) -> bool:
    """Whether too few points are left to hide another prototype."""
    return mixture.noise < 1.0 + mixture.scene.n_steps.min()


def _is_complete(mixture: Mixture) -> bool:
    """Whether the given counts are met, by prototypes of one width that explain every point."""
    scene, models = mixture.scene, mixture.models
    if len(models) != scene.quotas.sum() or not _is_clean(mixture):
        return False
    return bool(models[:, SIGMA].max() < STRICT * models[:, SIGMA].min())


def _thinner(scene: Scene, models: Floats, widest: float) -> Bools:
    return ~scene.curved[kinds_of(models)] | (models[:, SIGMA] <= widest)


def _improve(scene: Scene, best: Mixture, found: list[Floats], quotas: Ints, widest: float) -> Mixture:
    """Choose among the candidates found, and add to them, until that no longer helps."""
    lowest, failures = best.energy(), 0
    for _ in range(MAX_PASSES):
        pool = scene.joined(best.models, *found)
        trial = choose(scene, pool[_thinner(scene, pool, widest)], best.noise, quotas)
        energy = trial.energy()
        failures = 0 if energy < lowest - PROGRESS - PROGRESS_PER_POINT * scene.count else failures + 1
        if energy < lowest:
            best, lowest = trial, energy
        if _is_complete(best) or failures >= (1 if _is_clean(best) else PATIENCE):
            break
        scene.pool_sigmas(best.models)
        labels, clean = best.labels(), _is_clean(best)
        if not clean:
            found += _among_the_rest(best, labels)
        if len(best.models) and (clean or failures > 0):
            found += _among_the_weak(best, labels)
        if len(best.models) and (clean or (failures == 0) != (len(scene.missing(best.models)) > 0)):
            found += _within_each(best, labels)
    return best


def _among_the_rest(best: Mixture, labels: Ints) -> list[Floats]:
    scene = best.scene
    return propose(scene, scene.cut(np.flatnonzero(labels < 0)), None, best.noise, best.totals, THOROUGH)


def _within_each(best: Mixture, labels: Ints) -> list[Floats]:
    """Better prototypes among the points of each old one."""
    scene, members = best.scene, labels.argsort(kind="stable")[np.sum(labels < 0) :]
    patches = scene.cut(members, depth=1, offsets=offsets_of(np.bincount(labels[members])))
    return propose(scene, patches, best, float(scene.count), np.zeros(scene.count), 1.0 / THOROUGH)


def _among_the_weak(best: Mixture, labels: Ints) -> list[Floats]:
    """The pieces of a shape that was missed hide it. Set some weaker prototypes aside, and it stands out."""
    scene = best.scene
    merits = best.worths() / best.models[:, COUNT] * scene.random.uniform(0.5, 1.5, len(best.models))
    sound = merits > np.sort(merits)[int(SET_ASIDE * len(merits))]
    rest, kept = np.flatnonzero(~np.append(sound, False)[labels]), best.densities * sound[best.owners]
    rivals = np.bincount(best.hits, kept, scene.count).astype(float)
    return propose(scene, scene.cut(rest, depth=1), None, float(len(rest)), rivals, THOROUGH)


def choose(scene: Scene, models: Floats, noise: float, quotas: Ints) -> Mixture:
    """Select among the candidates, refine those chosen, and drop any that then do not pay."""
    pool = Mixture(scene, models, max(noise, DOUBT * scene.count))
    pool.estimate_noise(pool.highest(), 4)
    noise, pool.noise = pool.noise, max(pool.noise, DOUBT * scene.count)
    chosen = Mixture(scene, pool.selected(quotas), noise)
    while True:
        chosen.refine((POSTERIOR,), REFINING_ROUNDS, 0.25 * PROGRESS)
        needless = np.concatenate([np.flatnonzero(scene.stubby(chosen.models)), chosen.needless()])
        if len(needless) == 0:
            return chosen
        weakest = needless[: (len(needless) + 1) // 2]  # the others may pay once these are gone
        chosen = Mixture(scene, np.delete(chosen.models, weakest, axis=0), chosen.noise)
