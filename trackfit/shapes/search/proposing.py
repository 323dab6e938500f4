"""Candidates of every kind from a set of patches: seeds, grown."""

import numpy as np

from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, Ints
from trackfit.shapes.models.least_squares import QUICK, Effort
from trackfit.shapes.models.model import KIND, SIGMA, SPAN
from trackfit.shapes.search.growing import Background, grower
from trackfit.shapes.search.problem import Scene, kinds_of
from trackfit.shapes.search.sampling import sampler
from trackfit.shapes.search.shape_mixture import Mixture

TRIALS = 0.3  # lines tried for each point of a patch
TRIALS_PER_SAMPLE_POINT = 4.0  # each further point in a sample multiplies that
FEW_POINTS = 300  # fewer are searched as thoroughly as this many
MAX_COILS = 12  # seeds a pass, from patches and again from arcs
WINDING = Effort(5, 1e-3)  # coils are far from linear in their parameters
KEPT = 0.5  # of its price: a candidate worth less is not offered for selection


def propose(
    scene: Scene, patches: Patches, known: Mixture | None, free: float, rivals: Floats, effort: float = 1.0
) -> list[Floats]:
    """Grown candidates of every kind. Seeds that repeat a known prototype are skipped."""
    grown: dict[int, Floats] = {}
    for kind in sorted(range(len(scene.shapes)), key=lambda kind: scene.shapes[kind].grows_from is not None):
        shape, rules = scene.shapes[kind], scene.rules[kind]
        if shape.sample_size:
            seeds = sample_seeds(scene, kind, patches, effort)
        else:
            parents = grown[scene.shapes.index(shape.grows_from)] if shape.grows_from else None
            if parents is not None and known is not None:
                parents = np.concatenate([known.models[scene.curved[kinds_of(known.models)]], parents])
            seeds = _start_seeds(scene, kind, patches, parents, free)
        taken = (
            np.zeros(scene.count)
            if known is None
            else known.highest(*kinds_of(known.models).searchsorted([kind, kind + 1]))
        )
        background = Background(free, rivals, taken)
        worths = grower(shape.geometry)(
            seeds, rules, scene.cloud, background, WINDING if shape.geometry.winds else QUICK
        )
        order = (-worths).argsort()
        kept = seeds[order[(worths > KEPT * scene.prices(seeds))[order]]]
        grown[kind] = kept[[scene.obeys_bounds(model) for model in kept]] if scene.loose_bounds[kind] else kept
    return [models for kind, models in grown.items() if scene.quotas[kind] > 0]


def sample_seeds(scene: Scene, kind: int, patches: Patches, effort: float) -> Floats:
    shape = scene.shapes[kind]
    effort *= TRIALS * TRIALS_PER_SAMPLE_POINT ** (shape.sample_size - 2) * max(FEW_POINTS / scene.count, 1.0)
    settings = scene.rules[kind], shape.sample_size, effort, scene.width, scene.stream
    seeds, scores = sampler(shape.geometry)(scene.columns, patches, *settings)
    seeds[:, KIND] = kind
    return seeds[(-scores).argsort()]


def _start_seeds(scene: Scene, kind: int, patches: Patches, parents: Floats | None, noise: float) -> Floats:
    """Models fitted to whole patches, and to the points of simpler shapes."""
    groups: list[Ints] = [patches.order[start:stop] for start, stop in zip(patches.starts, patches.stops, strict=True)]
    if parents is None:
        groups.reverse()  # small ones first, so that two clusters are not taken for one
    else:
        most = MAX_COILS + scene.count // 500
        arcs = Mixture(scene, scene.joined(parents[:most]), noise)
        clear = arcs.densities > noise
        groups = groups[:most] + [arcs.hits[(arcs.owners == k) & clear] for k in range(len(arcs.models))]
    across, n_steps = scene.rules[kind].freedom.across, scene.n_steps[kind]
    seeds = scene.joined(*[scene.fitted_to(kind, group)[None] for group in groups if across * len(group) > n_steps])
    seeds = seeds[np.isfinite(seeds).all(axis=1)]
    if parents is None:
        return seeds
    seeds = seeds[~scene.stubby(seeds)]
    return seeds[(seeds[:, SIGMA] if not scene.sigma else -seeds[:, SPAN]).argsort()]
