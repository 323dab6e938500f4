"""One problem: the points, the shapes to look for, and what is known about them."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trackfit.clustering.draws import stream_of
from trackfit.clustering.patches import Patches, cut_patches
from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.shapes.models.bounds import ACCEPTANCE, Bounds, fit_within, slack
from trackfit.shapes.models.least_squares import EXACT, Effort
from trackfit.shapes.models.measuring import columns_of, measure, solve
from trackfit.shapes.models.model import COUNT, FIRST, KIND, LAST, SIGMA, SPAN, blank_model
from trackfit.shapes.models.prototype import Prototype, Support
from trackfit.shapes.models.shape import Shape, freedom_of
from trackfit.shapes.search.density import SLENDER, Rules, price, span_of
from trackfit.shapes.search.point_cloud import Cloud, cloud_of, least_sigma_of, log_volume_of

ANY_NUMBER = 2**40  # the quota of a shape whose count is to be found
ALL_DEPTHS = 100
THIN = 100.0  # sigmas in a span: a curve this thin is surely one curve, and not a crowd of them
FROM_ROUGH = Effort(40, 1e-4)


@dataclass(frozen=True)
class Wanted:
    shape: Shape
    quota: int
    bounds: Bounds


class Scene:
    """Models are kept in one array, sorted by kind: the place of their shape in `wanted`.

    Shapes that only serve to seed others are added there with a quota of 0. Weights are scaled to a mean of 1.
    """

    def __init__(self, points: Floats, weights: Floats, wanted: Sequence[Wanted], sigma: float, seed: int) -> None:
        self.points, self.mean_weight, self.sigma = points, float(weights.mean()), sigma
        self.weights, self.columns, self.stream = weights / self.mean_weight, columns_of(points), stream_of(seed)
        self.count, self.dimensions = points.shape
        self.width = len(blank_model(self.dimensions))
        self.wanted = list(wanted)
        for want in wanted:
            if want.shape.grows_from and want.shape.grows_from not in [other.shape for other in self.wanted]:
                self.wanted.append(Wanted(want.shape.grows_from, 0, {}))
        self.shapes = [want.shape for want in self.wanted]
        self.quotas = np.array([want.quota for want in self.wanted])
        self.curved = np.array([shape.geometry.is_curve for shape in self.shapes])
        # A given number of round clusters could never match the noise in a thin box that their points fill.
        self.counted_clusters = not self.curved.any() and self.quotas.max() < ANY_NUMBER
        self.log_volume, self.least_sigma = (
            log_volume_of(points, self.counted_clusters),
            sigma or least_sigma_of(points),
        )
        self.size = float(np.exp(self.log_volume / self.dimensions))
        self.rules = [self._rules_for(want) for want in self.wanted]
        self.loose_bounds = [  # those that the compiled fit does not know about
            {name: pair for name, pair in want.bounds.items() if name not in (*want.shape.limits, *ACCEPTANCE)}
            for want in self.wanted
        ]
        self.random = np.random.default_rng(seed)
        self.n_steps = np.array([len(rules.freedom.steps) for rules in self.rules])

    def _rules_for(self, want: Wanted) -> Rules:
        limits = {}
        for name, (step, size_of) in want.shape.limits.items():
            low, high = want.bounds.get(name, (-np.inf, np.inf))
            sizes = size_of(max(float(low), 0.0)), size_of(float(high))
            limits[step] = min(sizes), max(sizes)
        across = self.dimensions - want.shape.geometry.is_curve
        freedom = freedom_of(want.shape.steps(self.dimensions) or (), across, limits)
        return Rules(freedom, self.log_volume, self.size, self.sigma, self.least_sigma, 0.0)

    @cached_property
    def patches(self) -> Patches:
        return self.cut(np.arange(self.count))

    @cached_property
    def cloud(self) -> Cloud:
        return cloud_of(self.points, self.weights, self.patches)

    def holding(self, points: Floats, weights: Floats | None = None) -> "Scene":
        """The same shapes and noise, over other points."""
        other = copy(self)
        other.points, other.columns, other.count = points, columns_of(points), len(points)
        other.weights = np.ones(len(points)) if weights is None else weights / weights.mean()
        other.stream, other.rules = self.stream.copy(), list(self.rules)
        for name in ("patches", "cloud"):
            vars(other).pop(name, None)
        return other

    def cut(self, members: Ints, depth: int = ALL_DEPTHS, offsets: Ints | None = None) -> Patches:
        """Patches from one group of points, or from several."""
        offsets = np.array([0, len(members)]) if offsets is None else offsets
        return cut_patches(self.points, members, offsets, depth, self.stream)

    def prototype(self, model: Floats) -> Prototype:
        return self.shapes[int(model[KIND])].prototype.from_model(model, self.dimensions)

    def obeys_bounds(self, model: Floats) -> bool:
        return bool((slack(self.prototype(model), self.loose_bounds[int(model[KIND])]) >= 0.0).all())

    def refused(self, models: Floats, labels: Ints) -> Bools:
        """Which models break a bound on their extent, their width or the number of their points."""
        refused = np.zeros(len(models), bool)
        for k, kind in enumerate(kinds_of(models)):
            if bounds := {name: pair for name, pair in self.wanted[kind].bounds.items() if name in ACCEPTANCE}:
                prototype = self.prototype(models[k])
                prototype.n_points = int(np.sum(labels == k))
                refused[k] = (slack(prototype, bounds) < 0.0).any()
        return refused

    def runs(self, models: Floats) -> Iterator[tuple[Shape, Rules, int, int]]:
        """Each shape that is present, with where its models start and stop."""
        cuts = models[:, KIND].searchsorted(np.arange(len(self.shapes) + 1)).tolist()
        for shape, rules, start, stop in zip(self.shapes, self.rules, cuts, cuts[1:], strict=False):
            if stop > start:
                yield shape, rules, start, stop

    def joined(self, *parts: Floats) -> Floats:
        models = np.concatenate([np.empty((0, self.width)), *parts])
        return models[models[:, KIND].argsort(kind="stable")]

    def prices(self, models: Floats) -> Floats:
        return price(self.n_steps[kinds_of(models)], self.size, models[:, SIGMA], models[:, COUNT])

    def stubby(self, models: Floats) -> Bools:
        """Which curves have so wide a scatter that they are blobs."""
        return self.curved[kinds_of(models)] & (models[:, SPAN] < (0.0 if self.sigma else SLENDER) * models[:, SIGMA])

    def surplus(self, models: Floats) -> Ints:
        """By how many the models exceed each kind's quota."""
        return np.bincount(kinds_of(models), minlength=len(self.quotas)) - self.quotas

    def missing(self, models: Floats) -> Ints:
        """The kind of each prototype that given counts still ask for."""
        lacking = np.maximum(-self.surplus(models), 0)
        return np.repeat(np.arange(len(lacking)), np.where(self.quotas < ANY_NUMBER, lacking, 0))

    def typical_sigma(self, models: Floats) -> float:
        """The median width, by points. Thin curves count most, since a wide one may be several."""
        models = models[models[:, SIGMA].argsort()]
        slender = np.minimum(models[:, SPAN] / (THIN * models[:, SIGMA]), 1.0)
        held = (models[:, COUNT] * np.where(self.curved[kinds_of(models)], slender**2, 1.0)).cumsum()
        return float(models[held.searchsorted(0.5 * held[-1]), SIGMA]) if len(models) > 1 else 0.0

    def pool_sigmas(self, models: Floats) -> None:
        """Let curves lean toward the width of the curves found, and clusters toward that of the clusters."""
        for is_curve in set(self.curved):
            sigma = self.typical_sigma(models[self.curved[kinds_of(models)] == is_curve])
            for kind in np.flatnonzero(self.curved == is_curve):
                self.rules[kind] = self.rules[kind]._replace(pooled_sigma=sigma)

    def refit(self, models: Floats, offsets: Ints, hits: Ints, weights: Floats, effort: Effort) -> None:
        """Fit each model's geometry to its weighted entries, in place."""
        for shape, rules, start, stop in self.runs(models):
            own = offsets[start : stop + 1]
            solve(shape.geometry)(models[start:stop], self.columns, own, hits, weights, rules.freedom, effort)
        if effort is EXACT:
            self.enforce_bounds(models, offsets, hits, weights)

    def enforce_bounds(self, models: Floats, offsets: Ints, hits: Ints, weights: Floats) -> None:
        for k, kind in enumerate(kinds_of(models)):
            if self.loose_bounds[kind] and not self.obeys_bounds(models[k]):
                own = slice(offsets[k], offsets[k + 1])
                support = Support(self.points[hits[own]], weights[own])
                bounds = {name: pair for name, pair in self.wanted[kind].bounds.items() if name not in ACCEPTANCE}
                models[k] = fit_within(self.prototype(models[k]), support, bounds).model

    def fitted_to(self, kind: int, members: Ints) -> Floats:
        """The best model of one kind for all of these points."""
        shape, weights = self.shapes[kind], self.weights[members] + 1e-300
        starts = shape.start(self.points[members], weights)
        models, size = np.zeros((len(starts), self.width)), len(members)
        models[:, : len(starts[0])], models[:, KIND] = starts, kind
        if shape.geometry.is_curve:
            runs = np.arange(len(starts) + 1) * size, np.tile(members, len(starts)), np.tile(weights, len(starts))
            self.refit(models, *runs, FROM_ROUGH)
        squares, places = measure(shape.geometry)(models, self.columns.take(members, axis=1))
        for model, own_squares, own_places in zip(models, squares, places, strict=True):
            self.outline(model, own_squares, own_places, weights)
        # A longer coil comes closer to any points, so the best is the one that leaves them the least room.
        rooms = (squares @ weights) ** (0.5 * (self.dimensions - 1)) * models[:, SPAN] ** shape.geometry.winds
        return models[np.nan_to_num(rooms, nan=np.inf).argmin() if len(models) > 1 else 0]

    def scatter(self, model: Floats, members: Ints) -> float:
        """The rms distance of some points from a model, in each direction across it."""
        kind = int(model[KIND])
        squares = measure(self.shapes[kind].geometry)(model[None], self.columns.take(members, axis=1))[0]
        return float(np.sqrt(squares.mean() / self.rules[kind].freedom.across))

    def outline(self, model: Floats, squares: Floats, places: Floats, weights: Floats) -> None:
        """Set a model's extent, width and count so that it holds all of these points."""
        geometry, freedom = self.shapes[int(model[KIND])].geometry, self.rules[int(model[KIND])].freedom
        model[COUNT], model[SPAN] = max(weights.sum(), 1e-3), 1.0
        spare = max(freedom.across * model[COUNT] - len(freedom.steps), 0.5 * model[COUNT])
        model[SIGMA] = self.sigma or max(np.sqrt(weights @ squares / spare), self.least_sigma)
        if geometry.is_curve and len(places):
            model[FIRST], model[LAST] = _shortest_extent(places, geometry.period(model))
            length = geometry.length(model, model[LAST]) - geometry.length(model, model[FIRST])
            model[SPAN] = span_of(abs(length), model[COUNT], model[SIGMA])


def kinds_of(models: Floats) -> Ints:
    return models[:, KIND].astype(np.int64)


def _shortest_extent(places: Floats, period: float) -> tuple[float, float]:
    """On a closed curve, all but the widest hole."""
    first, last = places.min(), places.max()
    if period > 0.0 and last - first > 0.5 * period:
        ordered = np.sort(places)
        hole = np.diff(ordered).argmax()
        if ordered[hole + 1] - ordered[hole] > period - (last - first):
            return ordered[hole + 1], ordered[hole] + period
    return first, last
