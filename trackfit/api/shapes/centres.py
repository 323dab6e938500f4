"""Clusters around centres: `kmeans`, `cmeans`, `mountain`, and the `boundary` between two."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trackfit.api.arguments import as_above, as_choice, as_count, as_points, as_weights, require_distinct
from trackfit.api.shapes.event_fitting import fit_events, has_events
from trackfit.api.shapes.event_shapes import EventShapes
from trackfit.api.shapes.shape_result import ShapeFit
from trackfit.clustering.boundary import Boundary, widest_margin
from trackfit.clustering.breathing import global_centres
from trackfit.clustering.cmeans import fuzzy_centres, fuzzy_objective
from trackfit.clustering.distances import nearest_centres, total_error
from trackfit.clustering.lloyd import kmeans_plus_plus, lloyd
from trackfit.clustering.mountain import default_radius, mountain_peaks
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.maths.random import stream_of
from trackfit.pipeline.event_points import EventPoints
from trackfit.shapes.labelling import NearestCentre

METHODS = ("global", "lloyd")
LLOYD_ITERATIONS, FUZZY_ITERATIONS = 300, 1000
FUZZY_TOLERANCE = 1e-8
VARIANCE_SAMPLE = 2000  # points from which the scale of a tolerance is taken


def kmeans(
    points: Any,
    k: int,
    *,
    weights: Any = None,
    seed: int = 0,
    method: str = "global",
    start: ArrayLike | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    workers: int | None = None,
) -> Any:
    """The k centres with the least weighted sum of squared distances to the points (n x d) nearest to them.

    `method="global"` seeks the global minimum, by breathing k-means and then moves of single points.
    `method="lloyd"` descends once from `start` (k x d), or else from random points by k-means++. It stops when the
    centres move by less than `tolerance` times the cloud's rms radius (default 0), or after `max_iterations` (300).

    Events are taken as by `fit`, with `weights` and `workers`, and give EventShapes in place of a ShapeFit.
    """
    k, seed, method = as_count("k", k), as_count("seed", seed, 0), as_choice("method", method, METHODS)
    if method == "global" and (tolerance is not None or max_iterations is not None):
        raise TrackfitError('tolerance and max_iterations belong to method="lloyd". Add that, or leave them out.')
    limit = LLOYD_ITERATIONS if max_iterations is None else as_count("max_iterations", max_iterations)
    name = "k-means" if method == "global" else "Lloyd's k-means"
    if has_events(points):
        cluster = partial(kmeans, k=k, seed=seed, method=method, start=start, tolerance=tolerance)
        return _in_events(points, partial(cluster, max_iterations=max_iterations), name, weights, workers)
    points, weights, start = _checked(points, weights, k, start)
    centres = _first_centres(method, points, weights, k, seed, start)
    if method == "global":
        return _hard_result(points, weights, centres, name)
    labels, iterations = lloyd(points, weights, centres, limit, _final_move(points, tolerance))
    objective = total_error(points, weights, centres, labels)
    return ShapeFit(points, weights, labels, objective, name, NearestCentre(centres), iterations, iterations < limit)


def cmeans(
    points: Any,
    k: int,
    m: float = 2.0,
    *,
    weights: Any = None,
    seed: int = 0,
    method: str = "global",
    start: ArrayLike | None = None,
    tolerance: float = FUZZY_TOLERANCE,
    max_iterations: int = FUZZY_ITERATIONS,
    workers: int | None = None,
) -> Any:
    """The k centres with the least weighted sum of membership^m x squared distance; m is above 1.

    `method="global"` descends from the global minimum of k-means, and `method="lloyd"` from `start` or from random
    points. The other arguments are those of `kmeans`.
    """
    k, m, seed = as_count("k", k), as_above("m", m, 1.0), as_count("seed", seed, 0)
    limit, method = as_count("max_iterations", max_iterations), as_choice("method", method, METHODS)
    if has_events(points):
        cluster = partial(cmeans, k=k, m=m, seed=seed, method=method, start=start, tolerance=tolerance)
        return _in_events(points, partial(cluster, max_iterations=limit), "c-means", weights, workers)
    points, weights, start = _checked(points, weights, k, start)
    least = _final_move(points, tolerance)
    centres = _first_centres(method, points, weights, k, seed, start)
    moved, iterations = fuzzy_centres(points, weights, centres, m, limit, least)
    labeller, objective = NearestCentre(centres, True, m), fuzzy_objective(points, weights, centres, m)
    return ShapeFit(
        points, weights, labeller.labels(points), objective, "c-means", labeller, iterations, moved <= least
    )


def mountain(
    points: Any, k: int | None = None, *, radius: float | None = None, weights: Any = None, workers: int | None = None
) -> Any:
    """Mountain (subtractive) clustering: the centres are the points with the most neighbours within about `radius`.

    It takes the k highest peaks, or else all that stand out. The radius defaults to a little under the cloud's rms
    radius, and less for large k. Beyond 3,000 points the peaks are sought in an even sample of that size.
    Events are taken as by `kmeans`.
    """
    k = None if k is None else as_count("k", k)
    radius = None if radius is None else as_above("radius", radius, 0.0)
    if has_events(points):
        return _in_events(points, partial(mountain, k=k, radius=radius), "mountain clustering", weights, workers)
    points, weights, _ = _checked(points, weights, k or 1, None)
    count = k or 0
    radius = default_radius(points, weights, count) if radius is None else radius
    counted = np.flatnonzero(weights)
    peaks = counted[mountain_peaks(points[counted], weights[counted], radius, count)]
    if len(peaks) < count:
        raise TrackfitError(f"The points have only {len(peaks)} different peaks, not {count}. Ask for fewer.")
    return _hard_result(points, weights, points[peaks], "mountain clustering")


def boundary(first: ArrayLike, second: ArrayLike) -> Boundary:
    """The straight boundary with the widest margin between two sets of points; a soft margin if they overlap."""
    first = as_points(first)
    second = as_points(second, first.shape[1])
    if not len(first) or not len(second):
        raise TrackfitError("A boundary needs at least one point on each side.")
    return widest_margin(first, second)


def _in_events(hits: Any, cluster: partial[ShapeFit], method: str, weights: Any, workers: int | None) -> EventShapes:
    k, m = cluster.keywords["k"], cluster.keywords.get("m", 1.0)
    settings = {"shapes": {"point": k}, "m": m, "seed": cluster.keywords.get("seed", 0)}
    settings |= {"membership": "hard" if m == 1.0 else "fuzzy", "method": method, "only_centres": True}

    def fit_event(event: EventPoints) -> ShapeFit:
        return cluster(event.points, weights=event.weights_by_errors)

    return fit_events(hits, fit_event, settings, weights, workers)


def _checked(points: Any, weights: Any, k: int, start: Any) -> tuple[Floats, Floats, Floats | None]:
    points = as_points(points)
    weights = as_weights(weights, len(points))
    if start is not None:
        start = as_points(start, points.shape[1]).copy()
        if len(start) != k:
            raise TrackfitError(f"start holds {len(start)} centres, and k is {k}. Give a row for each cluster.")
    require_distinct(points, weights, k, f"{k} clusters need" if k > 1 else "A cluster needs")
    return points, weights, start


def _first_centres(method: str, points: Floats, weights: Floats, k: int, seed: int, start: Floats | None) -> Floats:
    if method == "global":
        return global_centres(points, weights, k, stream_of(seed), start)
    return kmeans_plus_plus(points, weights, k, stream_of(seed)) if start is None else start


def _final_move(points: Floats, tolerance: float | None) -> float:
    """The summed squared steps of the centres at which an iteration is the last."""
    if tolerance is None or as_above("tolerance", tolerance, 0.0, or_equal=True) == 0.0:
        return 0.0
    return tolerance**2 * float(points[:: len(points) // VARIANCE_SAMPLE + 1].var(axis=0).sum())


def _hard_result(points: Floats, weights: Floats, centres: Floats, method: str) -> ShapeFit:
    labels, squares, _ = nearest_centres(points, centres)
    return ShapeFit(points, weights, labels, float(weights @ squares), method, NearestCentre(centres))
