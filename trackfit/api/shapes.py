"""`fit`: shapes in points."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from trackfit.api.arguments import MEMBERSHIPS, as_above, as_choice, as_count, as_points, as_weights, require_distinct
from trackfit.api.centres import cmeans, kmeans
from trackfit.api.shape_result import ShapeFit
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.shapes.direct.optimisers import OPTIMISERS, Optimiser
from trackfit.shapes.models.bounds import ACCEPTANCE_BOUNDS
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.request import ANY_NUMBER, ShapeRequest, requests_of
from trackfit.shapes.search.first_patches import SEEDINGS
from trackfit.shapes.solution import FitOptions, solve

MAX_POINTS = 5_000_000
MAX_PAIRS = 100_000_000  # of points and prototypes, where every distance is held at once
USUAL_M = 2.0


def fit(
    points: ArrayLike,
    shapes: str | Sequence[str] | Mapping[str, int | None],
    *,
    sigma: float | None = None,
    weights: ArrayLike | None = None,
    noise: bool = True,
    bounds: Mapping[str, Any] | None = None,
    membership: str = "hard",
    m: float | None = None,
    optimizer: str | Optimiser = "default",
    seeding: str | None = None,
    start: Sequence[Prototype] | ShapeFit | None = None,
    seed: int = 0,
) -> ShapeFit:
    """Find shapes in points (n x d), and fit them by their perpendicular distances.

    shapes: names among point, line, circle, helix and spiral, whose counts are then found; or a mapping from names
        to counts, where None is a count to be found. Curves need 2 or 3 dimensions, and a helix 3.
    sigma: the scatter across a shape, in the points' units. Without it each prototype's own is estimated.
    weights: one for each point. Only their ratios count, except in the objective when there is no noise.
    noise: whether points may belong to nothing. If not, the objective is the weighted sum of squared distances.
    bounds: (low, high) for named parameters, as {"radius": (4, 8)}, or by shape, as {"circle": {"radius": (4, 8)}}.
        None is no bound, and a vector's bounds may be vectors. A prototype whose `length`, `turns`, `sigma` or
        `n_points` is out of bounds is left to the noise.
    membership: "hard" or "fuzzy". Fuzzy ones are probabilities; without noise they are Bezdek's, with exponent m (2).
    optimizer: "default", "pattern", "genetic", "evolution", "swarm", "annealing", or a function
        (objective, x0, bounds) that returns the best x. The objective also takes a population, a row each.
    seeding: "kmeans" (the default), "cmeans" or "mountain": how the first patches and centres are placed.
    start: prototypes, or an earlier fit, to begin from in place of a search.
    seed: of the random numbers. The same seed gives the same result.

    The limit is 5 million points, and 100 million pairs of point and prototype with no noise or another optimizer.
    """
    points = as_points(points)
    weights, requests = as_weights(weights, len(points)), requests_of(_counts(shapes), bounds or {}, points.shape[1])
    fuzzy = as_choice("membership", membership, MEMBERSHIPS) == "fuzzy"
    if m is not None and (noise or not fuzzy):
        raise TrackfitError('m is the exponent of Bezdek\'s memberships. Give it with membership="fuzzy", noise=False.')
    m = as_above("m", USUAL_M if m is None else m, 1.0) if fuzzy and not noise else 1.0
    if not noise and (refusing := {name for request in requests for name in request.bounds} & set(ACCEPTANCE_BOUNDS)):
        raise TrackfitError(f"Bounds on {min(refusing)} leave points to the noise, so they need noise=True.")
    optimizer = optimizer if callable(optimizer) else as_choice("optimizer", optimizer, OPTIMISERS)
    if start is not None and seeding is not None:
        raise TrackfitError("start takes the place of seeding. Give only one of them.")
    seeding, seed = as_choice("seeding", seeding or "kmeans", SEEDINGS), as_count("seed", seed, 0)
    _require_room(points, weights, requests, dense=not noise or optimizer != "default")

    plain = not (noise or bounds or sigma is not None or start is not None) and optimizer == "default"
    if plain and seeding == "kmeans" and [(w.shape.name, w.quota < ANY_NUMBER) for w in requests] == [("point", True)]:
        k = requests[0].quota
        return (partial(cmeans, m=m) if fuzzy else kmeans)(points, k, weights=weights, seed=seed)

    sigma = 0.0 if sigma is None else as_above("sigma", sigma, 0.0)
    guesses = start.prototypes if isinstance(start, ShapeFit) else [start] if isinstance(start, Prototype) else start
    options = FitOptions(requests, sigma, noise, fuzzy, m, optimizer, seeding, guesses, seed)
    labels, objective, labeller, lacking = solve(points, weights, options)
    method = f"{'your own' if callable(optimizer) else 'the ' + optimizer} optimizer"
    return ShapeFit(points, weights, labels, objective, method, labeller, lacking=lacking)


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
