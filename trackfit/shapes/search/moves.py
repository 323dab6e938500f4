"""Changes that selection cannot see, because they pay only after a refit: a simpler shape, a split, one shape fewer."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.shapes.models.model import COUNT, KIND, REDUNDANT, SIGMA
from trackfit.shapes.search.problem import Scene, kinds_of
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture

WIDE = 1.3  # times the typical sigma: such a curve may be two that nearly coincide
AS_GOOD = 1.25  # a simpler shape is tried if it leaves at most this many times the scatter
ASKED_FOR = 0.75  # of its price: what a prototype is let off if the given counts call for it
MAX_SPLITS, MAX_MOVES = 3, 12  # each is judged on the whole cloud, so their number must not grow with it


def polish(best: Mixture) -> Mixture:
    """Try each kind of move wherever it looks promising, and keep those that lower the energy."""
    start, labels = best, best.labels()
    for move in (_simpler, _without, _split):
        if best is not start:
            start, labels = best, best.labels()
        for k, replacements in islice((found for found in move(start, labels) if found[1]), MAX_MOVES):
            # Earlier moves have nudged the others, so the model is sought by its points.
            now = k if best is start else np.bincount(best.labels()[labels == k] + 1, minlength=1).argmax() - 1
            if now >= 0:
                trials = [_replaced(best, int(now), models) for models in replacements]
                chosen = min([best, *trials], key=_merit)
                if len(chosen.models) > len(best.models) and chosen.energy() > best.energy():
                    halves = np.unique(chosen.labels()[best.labels() == now])
                    halves = halves[np.isin(halves, np.flatnonzero(kinds_of(chosen.models) == best.models[now, KIND]))]
                    chosen.models[halves[-1:], REDUNDANT] = 1.0  # the counts asked for this split, and not the data
                best = chosen
    return best


def _replaced(mixture: Mixture, k: int, models: Floats) -> Mixture:
    scene = mixture.scene
    trial = Mixture(scene, scene.joined(np.delete(mixture.models, k, axis=0), models), mixture.noise)
    trial.refine((POSTERIOR,), 5 * max(len(models), 1) ** 2, 0.1)
    return trial


def _merit(mixture: Mixture) -> float:
    """The energy, plus a charge for each prototype too many or too few."""
    scene, models = mixture.scene, mixture.models
    wrong = len(scene.missing(models)) + np.maximum(scene.surplus(models), 0).sum()
    return mixture.energy() + ASKED_FOR * wrong * float(scene.prices(models).max(initial=0.0))


def _simpler(mixture: Mixture, labels: Ints) -> Iterator[tuple[int, list[Floats]]]:
    """The same points as a shape with fewer parameters, or as one that the given counts lack."""
    scene = mixture.scene
    lacking = np.isin(np.arange(len(scene.shapes)), scene.missing(mixture.models))
    surplus = scene.surplus(mixture.models)
    for k, (kind, model) in enumerate(zip(kinds_of(mixture.models), mixture.models, strict=True)):
        fitting = ((scene.n_steps < scene.n_steps[kind]) & ((surplus != 0) | (surplus[kind] != 0))) | (
            lacking & (surplus[kind] > 0)
        )
        members = np.flatnonzero(labels == k)
        others = np.flatnonzero(fitting & (scene.quotas > 0) & scene.curved & scene.curved[kind])
        if len(others) and len(members) > scene.n_steps[kind]:
            found = [scene.fitted_to(int(other), members) for other in others]
            limit = AS_GOOD * model[SIGMA]
            yield k, [other[None] for other in found if scene.scatter(other, members) < limit]


def _without(mixture: Mixture, labels: Ints) -> Iterator[tuple[int, list[Floats]]]:
    """Weak prototypes, whose points their neighbours might take over."""
    if len(mixture.models) > 1:
        worths = mixture.worths()
        for k in np.flatnonzero(worths < 0.5 * mixture.scene.prices(mixture.models)):
            yield int(k), [mixture.models[:0]]


def _split(mixture: Mixture, labels: Ints) -> Iterator[tuple[int, list[Floats]]]:
    """Two shapes that nearly coincide pass for one, and growth from either swallows both."""
    scene, models = mixture.scene, mixture.models
    kinds = kinds_of(models)
    suspect = np.isin(kinds, scene.missing(models))
    suspect |= (models[:, SIGMA] > WIDE * (scene.typical_sigma(models) or np.inf)) & (scene.surplus(models)[kinds] < 0)
    bulk = models[:, SIGMA] * models[:, COUNT] * suspect
    for k in (-bulk).argsort()[: min(suspect.sum(), MAX_SPLITS)]:
        members, fewest = np.flatnonzero(labels == k), scene.n_steps[kinds[k]] + 1
        if len(members) > 2 * fewest:
            cuts = [cut for cut in _cuts(scene, models[k], members) if fewest <= cut.sum() <= len(cut) - fewest]
            yield int(k), [np.array([scene.fitted_to(kinds[k], members[side]) for side in (cut, ~cut)]) for cut in cuts]


def _cuts(scene: Scene, model: Floats, members: Ints) -> list[Bools]:
    """Ways to halve a prototype's points: side by side, as an open pair of scissors, and end to end."""
    prototype, points = scene.prototype(model), scene.points[members]
    places = prototype.project(points)[1]
    misses = points - prototype.at(places)
    side = misses @ np.linalg.eigh(misses.T @ misses)[1][:, -1] > 0.0
    if not prototype.shape.geometry.is_curve:
        return [side]
    if scene.dimensions == 2:
        tangents = prototype.tangent(places)
        side = misses[:, 0] * tangents[:, 1] > misses[:, 1] * tangents[:, 0]
    late = places > np.median(places)
    return [side, side ^ late, late]
