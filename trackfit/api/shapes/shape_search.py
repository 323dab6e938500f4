"""The arguments of `fit`, checked once, and their use on one set of points or on one event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from trackfit.api.arguments import MEMBERSHIPS, as_above, as_choice, as_count, as_points, as_weights, require_distinct
from trackfit.api.shapes.centres import cmeans, kmeans
from trackfit.api.shapes.event_shapes import EventShapes
from trackfit.api.shapes.shape_result import ShapeFit
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.pipeline.event_points import EventPoints
from trackfit.shapes.direct.optimisers import OPTIMISERS, Optimiser
from trackfit.shapes.given_start import require_prototypes
from trackfit.shapes.labelling import NearestShape
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.search.first_patches import SEEDINGS
from trackfit.shapes.shape_request import ANY_NUMBER, ShapeRequest, requests_of
from trackfit.shapes.solution import FitOptions, refit_with_weights, solve

MAX_POINTS = 5_000_000
MAX_PAIRS = 100_000_000  # of points and prototypes, where every distance is held at once
USUAL_M = 2.0
COVERED = 0.95  # the search has one sigma for all hits, and this share of their errors are no larger

Start = Sequence[Prototype] | Prototype | ShapeFit | EventShapes | None


class ShapeSearch:
    def __init__(
        self,
        shapes: Any,
        sigma: float | None = None,
        noise: bool = True,
        bounds: Mapping[str, Any] | None = None,
        membership: str = "hard",
        m: float | None = None,
        optimizer: str | Optimiser = "default",
        seeding: str | None = None,
        start: Start = None,
        seed: int = 0,
    ) -> None:
        self.counts, self.bounds, self.noise = _counts(shapes), bounds or {}, bool(noise)
        self.fuzzy = as_choice("membership", membership, MEMBERSHIPS) == "fuzzy"
        if m is not None and (noise or not self.fuzzy):
            raise TrackfitError(
                'm is the exponent of Bezdek\'s memberships. Give it with membership="fuzzy", noise=False.'
            )
        self.m = as_above("m", USUAL_M if m is None else m, 1.0) if self.fuzzy and not noise else 1.0
        self.sigma = 0.0 if sigma is None else as_above("sigma", sigma, 0.0)
        self.optimizer = optimizer if callable(optimizer) else as_choice("optimizer", optimizer, OPTIMISERS)
        if start is not None and seeding is not None:
            raise TrackfitError("start takes the place of seeding. Give only one of them.")
        self.seeding, self.seed = as_choice("seeding", seeding or "kmeans", SEEDINGS), as_count("seed", seed, 0)
        start = start.prototypes if isinstance(start, ShapeFit) else start
        self.start = [start] if isinstance(start, Prototype) else start
        is_plain = not (noise or bounds or self.sigma or start is not None) and optimizer == "default"
        asked = [(name, count < ANY_NUMBER) for name, count in self.counts.items() if count]
        self.only_centres = is_plain and self.seeding == "kmeans" and asked == [("point", True)]

    @property
    def method(self) -> str:
        if self.only_centres:
            return "c-means" if self.fuzzy else "k-means"
        return f"{'your own' if callable(self.optimizer) else 'the ' + self.optimizer} optimizer"

    @property
    def settings(self) -> dict[str, Any]:
        """All that a result depends on, as JSON can hold it. Prototypes to start from are known by their digest."""
        return {
            "shapes": {name: None if count == ANY_NUMBER else count for name, count in self.counts.items()},
            "sigma": self.sigma or None,
            "noise": self.noise,
            "bounds": repr(dict(self.bounds)),
            "membership": "fuzzy" if self.fuzzy else "hard",
            "m": self.m,
            "optimizer": str(self.optimizer),
            "seeding": self.seeding,
            "start": None if self.start is None else _digest(self.start),
            "seed": self.seed,
            "method": self.method,
            "only_centres": self.only_centres,
        }

    def fit(self, points: Floats, weights: Any) -> ShapeFit:
        if isinstance(self.start, EventShapes):
            raise TrackfitError("start is a fit of many events, and these are one set of points. Give start[place].")
        requests = requests_of(self.counts, self.bounds, points.shape[1])
        return self._fit(points, weights, requests, self.sigma, self.start)

    def fit_event(self, event: EventPoints) -> ShapeFit:
        """The hits' errors count unless sigma is given. Where they differ, they weigh the hits in the last fit."""
        points, errors = as_points(event.points), None if self.sigma else event.errors
        requests = requests_of(self.counts, self.bounds, points.shape[1], skips_impossible=True)
        start = _prototypes_of(self.start, event.number) if isinstance(self.start, EventShapes) else self.start
        if errors is None:
            return self._fit(points, event.weights, requests, self.sigma, start)
        if not self.noise:  # the sigma is that of a hit of the mean weight
            return self._fit(points, event.weights_by_errors, requests, float(np.mean(errors**-2.0) ** -0.5), start)
        fit = self._fit(points, event.weights, requests, float(np.quantile(errors, COVERED, method="higher")), start)
        if np.ptp(errors) > 0.0 and fit.prototypes:
            assert isinstance(fit.labeller, NearestShape)
            refit_with_weights(fit.labeller, points, fit.memberships * (fit.weights / errors**2)[:, None])
            return replace(fit, errors=errors)
        return fit

    def _fit(
        self,
        points: Floats,
        weights: Any,
        requests: list[ShapeRequest],
        sigma: float,
        start: Sequence[Prototype] | None,
    ) -> ShapeFit:
        weights = as_weights(weights, len(points))
        if not self.noise and (refusing := [name for each in requests for name in each.acceptance_bounds]):
            raise TrackfitError(f"Bounds on {min(refusing)} leave points to the noise, so they need noise=True.")
        _require_room(points, weights, requests, dense=not self.noise or self.optimizer != "default")
        if self.only_centres:
            cluster = partial(cmeans, m=self.m) if self.fuzzy else kmeans
            return cluster(points, requests[0].quota, weights=weights, seed=self.seed)
        options = FitOptions(
            requests, sigma, self.noise, self.fuzzy, self.m, self.optimizer, self.seeding, start, self.seed
        )
        labels, objective, labeller, lacking = solve(points, weights, options)
        return ShapeFit(points, weights, labels, objective, self.method, labeller, lacking=lacking)


def _prototypes_of(earlier: EventShapes, number: int) -> list[Prototype] | None:
    """An event for which an earlier fit has nothing is searched."""
    places = np.flatnonzero(earlier.tables["events"].events == number)
    return (earlier[places[0]].prototypes or None) if len(places) else None


def _digest(start: Sequence[Prototype] | EventShapes) -> str:
    if isinstance(start, EventShapes):
        return sha256(start.tables["prototypes"]["model"].tobytes()).hexdigest()
    require_prototypes(start)
    return sha256(b"".join(prototype.model.tobytes() for prototype in start)).hexdigest()


def _counts(shapes: Any) -> dict[str, int]:
    names = [shapes] if isinstance(shapes, str) else list(shapes) if hasattr(shapes, "__iter__") else []
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names) or not names:
        example = '["line", "circle"] or {"line": 2}'
        raise TrackfitError(f"shapes must name each shape once, as in {example}, not {shapes!r}.")
    given = shapes if isinstance(shapes, Mapping) else dict.fromkeys(names)
    return {name: ANY_NUMBER if n is None else as_count(f"The count of {name}", n, 0) for name, n in given.items()}


def _require_room(points: Floats, weights: Floats, requests: list[ShapeRequest], dense: bool) -> None:
    if len(points) > MAX_POINTS:
        raise TrackfitError(f"There are {len(points):,} points, and the limit is {MAX_POINTS:,}. Fit a sample.")
    counted = [request for request in requests if request.quota < ANY_NUMBER]
    needed = sum(request.quota * request.shape.min_points(points.shape[1]) for request in counted)
    needed = needed or min(request.shape.min_points(points.shape[1]) for request in requests)
    require_distinct(points, weights, needed, "These shapes need")
    pairs = len(points) * sum(request.quota for request in counted)
    if dense and pairs > MAX_PAIRS and any(request.shape.geometry.is_curve for request in requests):
        raise TrackfitError(f"That is {pairs:,} distances at once, and the limit is {MAX_PAIRS:,}. Fit a sample.")
