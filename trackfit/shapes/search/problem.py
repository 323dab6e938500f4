"""One problem: the points, the shapes to look for, and what is known about them."""

from copy import copy
from functools import cached_property

import numpy as np

from trackfit.clustering.patches import Patches, cut_patches
from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.maths.random import stream_of
from trackfit.shapes.background import LocalDensity, box_of
from trackfit.shapes.models.bounds import fit_within, slack
from trackfit.shapes.models.least_squares import EXACT, StopRule, fit_kernel
from trackfit.shapes.models.model import COUNT, FIRST, KIND, LAST, N_STEPS, SIGMA, SPAN, blank_model
from trackfit.shapes.models.prototype import Prototype, Shape, Support
from trackfit.shapes.models.shape_geometry import FreeParameters, columns_of, distance_kernel
from trackfit.shapes.search.density import ShapeSetup, span_of
from trackfit.shapes.search.entry_sums import parameter_costs
from trackfit.shapes.search.point_index import PointIndex, index_of, min_sigma_of
from trackfit.shapes.shape_request import ANY_NUMBER, ShapeRequest
from trackfit.shapes.shape_settings import SETTINGS

ALL_DEPTHS = 100
FROM_ROUGH = StopRule(40, 1e-4)


class Problem:
    """Models are kept in one array, sorted by kind: the place of their shape in `requests`.

    Shapes that only serve to seed others are added there with a quota of 0. Weights are scaled to a mean of 1.
    """

    def __init__(self, points: Floats, weights: Floats, requests: list[ShapeRequest], sigma: float, seed: int) -> None:
        self.points, self.mean_weight, self.sigma = points, float(weights.mean()), sigma
        self.weights, self.columns, self.stream = weights / self.mean_weight, columns_of(points), stream_of(seed)
        self.count, self.dimensions = points.shape
        self.width = len(blank_model(self.dimensions))
        self.requests = list(requests)
        for request in requests:
            if request.shape.grows_from and request.shape.grows_from not in [other.shape for other in self.requests]:
                self.requests.append(ShapeRequest(request.shape.grows_from, 0, {}))
        self.shapes = [request.shape for request in self.requests]
        self.quotas = np.array([request.quota for request in self.requests])
        self.curved = np.array([shape.geometry.is_curve for shape in self.shapes])
        self.has_turns = np.array([shape.geometry.has_turns for shape in self.shapes])
        # A given number of round clusters could never match the noise in a thin box that their points fill.
        self.counted_clusters = not self.curved.any() and self.quotas.max() < ANY_NUMBER
        self.box = box_of(points, self.counted_clusters)
        self.background: LocalDensity | None = None  # None is uniform
        self.min_sigma = sigma or min_sigma_of(points)
        self.size = float(np.exp(self.box.log_volume / self.dimensions))
        self.setups = [self._setup_for(request) for request in self.requests]
        self.slow_bounds = [request.slow_bounds for request in self.requests]
        self.n_steps = np.array([len(setup.free.steps) for setup in self.setups])

    def _setup_for(self, request: ShapeRequest) -> ShapeSetup:
        lows, highs = np.zeros(N_STEPS), np.full(N_STEPS, np.inf)
        for name, (step, size_of) in request.shape.limits.items():
            low, high = request.bounds.get(name, (-np.inf, np.inf))
            lows[step], highs[step] = sorted([size_of(max(float(low), 0.0)), size_of(float(high))])
        steps = np.array(request.shape.steps(self.dimensions) or (), np.int64)
        free = FreeParameters(steps, lows, highs, across=self.dimensions - request.shape.geometry.is_curve)
        return ShapeSetup(free, self.box.log_volume, self.size, self.sigma, self.min_sigma, 0.0)

    @cached_property
    def patches(self) -> Patches:
        return self.cut(np.arange(self.count))

    @cached_property
    def index(self) -> PointIndex:
        return index_of(self.points, self.weights, self._scales(), self.patches)

    def _scales(self) -> Floats:
        return np.ones(self.count) if self.background is None else 1.0 / self.background.at(self.points)

    def set_background(self, background: LocalDensity | None) -> None:
        """Mixtures that were made before this are out of date."""
        if background is not self.background:
            self.background = background
            self.index.scales[:] = self._scales()

    def set_min_sigma(self, sigma: float) -> None:
        self.min_sigma = self.sigma or sigma
        self.setups = [self._setup_for(request) for request in self.requests]

    def with_points(self, points: Floats, weights: Floats | None = None) -> "Problem":
        """The same shapes and noise, over other points."""
        other = copy(self)
        other.points, other.columns, other.count = points, columns_of(points), len(points)
        other.weights = np.ones(len(points)) if weights is None else weights / weights.mean()
        other.stream, other.setups = self.stream.copy(), list(self.setups)
        for name in ("patches", "index"):
            vars(other).pop(name, None)
        return other

    def cut(self, members: Ints, depth: int = ALL_DEPTHS, offsets: Ints | None = None) -> Patches:
        """Patches from one group of points, or from several."""
        offsets = np.array([0, len(members)]) if offsets is None else offsets
        return cut_patches(self.points, members, offsets, depth, self.stream)

    def prototype(self, model: Floats) -> Prototype:
        return self.shapes[int(model[KIND])].prototype.from_model(model, self.dimensions)

    def obeys_bounds(self, model: Floats) -> bool:
        return bool((slack(self.prototype(model), self.slow_bounds[int(model[KIND])]) >= 0.0).all())

    def refused(self, models: Floats, labels: Ints) -> Bools:
        """Which models break a bound on their extent, their width or the number of their points."""
        refused = np.zeros(len(models), bool)
        for k, kind in enumerate(kinds_of(models).tolist()):
            if bounds := self.requests[kind].acceptance_bounds:
                prototype = self.prototype(models[k])
                prototype.n_points = int(np.sum(labels == k))
                refused[k] = (slack(prototype, bounds) < 0.0).any()
        return refused

    def runs(self, models: Floats) -> list[tuple[Shape, ShapeSetup, int, int]]:
        """Each shape that is present, with where its models start and stop."""
        if len(self.shapes) == 1:
            return [(self.shapes[0], self.setups[0], 0, len(models))] if len(models) else []
        cuts = models[:, KIND].searchsorted(np.arange(len(self.shapes) + 1)).tolist()
        return [run for run in zip(self.shapes, self.setups, cuts, cuts[1:], strict=False) if run[3] > run[2]]

    def joined(self, *parts: Floats) -> Floats:
        models = np.concatenate([np.empty((0, self.width)), *parts])
        return models if len(self.shapes) == 1 else models[models[:, KIND].argsort(kind="stable")]

    def parameter_costs(self, models: Floats) -> Floats:
        return parameter_costs(models, self.n_steps, self.size)

    def is_curve(self, models: Floats) -> Bools:
        return self.curved[kinds_of(models)]

    def is_blob(self, models: Floats) -> Bools:
        """Which curves have so wide a scatter that they are blobs."""
        return self.is_wide(models, 0.0 if self.sigma else SETTINGS.min_aspect)

    def is_wide(self, models: Floats, aspect: float = SETTINGS.thin_aspect) -> Bools:
        """Which curves are shorter than `aspect` sigmas. By default, they may be several, or run along each other."""
        return self.is_curve(models) & (models[:, SPAN] < aspect * models[:, SIGMA])

    def surplus(self, models: Floats) -> Ints:
        """By how many the models exceed each kind's quota."""
        return np.bincount(kinds_of(models), minlength=len(self.quotas)) - self.quotas

    def missing(self, models: Floats) -> Ints:
        """The kind of each prototype that given counts still ask for."""
        if self.quotas.min() == ANY_NUMBER:
            return np.empty(0, np.int64)
        lacking = np.maximum(-self.surplus(models), 0) * (self.quotas < ANY_NUMBER)
        return np.arange(len(lacking)).repeat(lacking)

    def typical_sigma(self, models: Floats) -> float:
        """The median width, by points. Thin curves count most, since a wide one may be several."""
        models = models[models[:, SIGMA].argsort()]
        thinness = np.minimum(models[:, SPAN] / (SETTINGS.thin_aspect * models[:, SIGMA]), 1.0)
        held = (models[:, COUNT] * np.where(self.is_curve(models), thinness**2, 1.0)).cumsum()
        return float(models[held.searchsorted(0.5 * held[-1]), SIGMA]) if len(models) > 1 else 0.0

    def pool_sigmas(self, models: Floats) -> None:
        """Set the sigma that new curves are drawn toward, from the curves found; and likewise for clusters."""
        for is_curve in set(self.curved):
            sigma = self.typical_sigma(models[self.is_curve(models) == is_curve])
            for kind in np.flatnonzero(self.curved == is_curve):
                self.setups[kind] = self.setups[kind]._replace(pooled_sigma=sigma)

    def refit(self, models: Floats, offsets: Ints, hits: Ints, weights: Floats, stop_rule: StopRule) -> None:
        """Fit each model's geometry to its weighted entries, in place."""
        for shape, setup, start, stop in self.runs(models):
            own = offsets[start : stop + 1]
            fit_kernel(shape.geometry)(models[start:stop], self.columns, own, hits, weights, setup.free, stop_rule)
        if stop_rule is EXACT:
            self.enforce_bounds(models, offsets, hits, weights)

    def enforce_bounds(self, models: Floats, offsets: Ints, hits: Ints, weights: Floats) -> None:
        for k, kind in enumerate(kinds_of(models)):
            if self.slow_bounds[kind] and not self.obeys_bounds(models[k]):
                own = slice(offsets[k], offsets[k + 1])
                support = Support(self.points[hits[own]], weights[own])
                models[k] = fit_within(self.prototype(models[k]), support, self.requests[kind].parameter_bounds).model

    def fitted_to(self, kind: int, members: Ints) -> Floats:
        """The best model of one kind for all of these points."""
        members = np.ascontiguousarray(members)
        shape, weights = self.shapes[kind], self.weights[members] + 1e-300
        starts = shape.start(self.points[members], weights)
        models = np.zeros((len(starts), self.width))
        models[:, : len(starts[0])], models[:, KIND] = starts, kind
        if shape.geometry.is_curve:
            for k in range(len(models)):
                self.refit(models[k : k + 1], np.array([0, len(members)]), members, weights, FROM_ROUGH)
        squares, places = distance_kernel(shape.geometry)(models, self.columns.take(members, axis=1))
        if not shape.geometry.has_turns:
            best = np.fmin(squares @ weights, np.inf).argmin()
            self.set_extent(models[best], members, squares[best], places[best])
            return models[best]
        for model, own_squares, own_places in zip(models, squares, places, strict=True):
            self.set_extent(model, members, own_squares, own_places)
        # A longer helix comes closer to any points, so the best is the one that leaves them the least room.
        rooms = (squares @ weights) ** (0.5 * (self.dimensions - 1)) * models[:, SPAN]
        return models[np.fmin(rooms, np.inf).argmin()]

    def scatter(self, model: Floats, members: Ints) -> float:
        """The rms distance of some points from a model, in each direction across it."""
        kind = int(model[KIND])
        squares = distance_kernel(self.shapes[kind].geometry)(model[None], self.columns.take(members, axis=1))[0]
        return float(np.sqrt(squares.mean() / self.setups[kind].free.across))

    def set_extent(self, model: Floats, members: Ints, squares: Floats, places: Floats) -> None:
        """Set a model's extent, width and count so that it holds all of these points."""
        geometry, free = self.shapes[int(model[KIND])].geometry, self.setups[int(model[KIND])].free
        weights = self.weights[members]
        model[COUNT], model[SPAN] = max(weights.sum(), 1e-3), 1.0
        spare = max(free.across * model[COUNT] - len(free.steps), 0.5 * model[COUNT])
        model[SIGMA] = self.sigma or max(np.sqrt(weights @ squares / spare), self.min_sigma)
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
