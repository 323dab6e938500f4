"""`fit`: shapes in points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trackfit.api.arguments import MEMBERSHIPS, as_above, as_choice, as_count, as_points, as_weights, require_distinct
from trackfit.api.centres import cmeans, kmeans
from trackfit.api.shape_result import ShapeFit
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError, suggest
from trackfit.engine.memberships import HARD
from trackfit.shapes.direct.optimisers import OPTIMISERS, Optimiser
from trackfit.shapes.labelling import LikeliestShape, NearestShape
from trackfit.shapes.models.bounds import ACCEPTANCE
from trackfit.shapes.models.model import COUNT, KIND, REDUNDANT, SPAN
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.models.registry import shape_named
from trackfit.shapes.models.shape import Shape
from trackfit.shapes.search.first_patches import SEEDINGS
from trackfit.shapes.search.problem import ANY_NUMBER, Scene, Wanted
from trackfit.shapes.search.shape_mixture import POSTERIOR
from trackfit.shapes.solution import Plan, solve_with_noise, solve_without_noise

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
    weights, wanted = as_weights(weights, len(points)), _wanted(shapes, bounds or {}, points.shape[1])
    fuzzy = as_choice("membership", membership, MEMBERSHIPS) == "fuzzy"
    if m is not None and (noise or not fuzzy):
        raise TrackfitError('m is the exponent of Bezdek\'s memberships. Give it with membership="fuzzy", noise=False.')
    m = as_above("m", USUAL_M if m is None else m, 1.0) if fuzzy and not noise else 1.0
    if not noise and (refusing := {name for want in wanted for name in want.bounds} & set(ACCEPTANCE)):
        raise TrackfitError(f"Bounds on {min(refusing)} leave points to the noise, so they need noise=True.")
    optimizer = optimizer if callable(optimizer) else as_choice("optimizer", optimizer, OPTIMISERS)
    if start is not None and seeding is not None:
        raise TrackfitError("start takes the place of seeding. Give only one of them.")
    seeding, seed = as_choice("seeding", seeding or "kmeans", SEEDINGS), as_count("seed", seed, 0)
    _require_room(points, weights, wanted, dense=not noise or optimizer != "default")

    plain = not (noise or bounds or sigma is not None or start is not None) and optimizer == "default"
    if plain and seeding == "kmeans" and [(w.shape.name, w.quota < ANY_NUMBER) for w in wanted] == [("point", True)]:
        k = wanted[0].quota
        return (
            cmeans(points, k, m, weights=weights, seed=seed) if fuzzy else kmeans(points, k, weights=weights, seed=seed)
        )

    distinct, summed = _distinct(points, weights)
    scene = Scene(distinct, summed, wanted, 0.0 if sigma is None else as_above("sigma", sigma, 0.0), seed)
    plan = Plan(fuzzy, m, optimizer, seeding, None if start is None else _starting_models(start, scene))
    if noise:
        mixture = solve_with_noise(scene, plan)
        labeller: NearestShape = LikeliestShape(scene, mixture.models, fuzzy, noise=mixture.noise)
        labels, objective = mixture.labels(), mixture.objective(POSTERIOR if fuzzy else HARD)
    else:
        partition = solve_without_noise(scene, plan)
        labeller = NearestShape(scene, partition.models, fuzzy, m)
        labels, objective = partition.labels(), partition.objective() * scene.mean_weight
    labels = labels if len(labels) == len(points) else labeller.labels(points)
    method = f"{'your own' if callable(optimizer) else 'the ' + optimizer} optimizer"
    lacking = tuple(scene.shapes[kind].name for kind in scene.missing(labeller.models))
    return ShapeFit(points, weights, labels, objective, method, labeller, lacking=lacking)


def _distinct(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Leave out points of no weight, and merge repeated ones, through which a shape would seem to pass exactly."""
    if not weights.all():
        points, weights = points[weights > 0.0], weights[weights > 0.0]
    if len(np.unique(points @ np.pi ** -np.sqrt(np.arange(points.shape[1])))) == len(points):
        return points, weights
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    return (
        (points, weights)
        if len(distinct) == len(points)
        else (distinct, np.bincount(places.ravel(), weights).astype(float))
    )


def _wanted(shapes: Any, bounds: Mapping[str, Any], dimensions: int) -> list[Wanted]:
    names = [shapes] if isinstance(shapes, str) else list(shapes) if hasattr(shapes, "__iter__") else []
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names) or not names:
        raise TrackfitError(
            f'shapes must name each shape once, as in ["line", "circle"] or {{"line": 2}}, not {shapes!r}.'
        )
    wanted, used = [], set()
    for name in names:
        shape, count = shape_named(name), shapes[name] if isinstance(shapes, Mapping) else None
        if shape.steps(dimensions) is None:
            possible = " or ".join(str(size) for size in (2, 3) if shape.steps(size))
            raise TrackfitError(
                f"A {name} needs points in {possible} dimensions, not {dimensions}. Give a row to each point."
            )
        known = _parameters_of(shape, dimensions)
        own = {key: value for key, value in bounds.items() if key in known and not isinstance(value, Mapping)}
        used |= set(own)
        if isinstance(bounds.get(name), Mapping):
            own, used = own | dict(bounds[name]), used | {name}
        checked = {key: _interval(name, key, value, known) for key, value in own.items()}
        wanted.append(
            Wanted(shape, ANY_NUMBER if count is None else as_count(f"The count of {name}", count, 0), checked)
        )
    for key in set(bounds) - used:
        choices = {name for want in wanted for name in _parameters_of(want.shape, dimensions)}
        raise TrackfitError(f'bounds: "{key}" is no parameter of these shapes. {suggest(str(key), sorted(choices))}')
    if not any(want.quota for want in wanted):
        raise TrackfitError("Every count is 0. Ask for at least one shape.")
    return [want for want in wanted if want.quota]


def _parameters_of(shape: Shape, dimensions: int) -> tuple[str, ...]:
    return shape.prototype.from_model(np.zeros(0), dimensions).PARAMETERS + ACCEPTANCE


def _interval(shape: str, name: str, pair: Any, known: tuple[str, ...]) -> tuple[Any, Any]:
    if name not in known:
        raise TrackfitError(f'bounds: a {shape} has no parameter "{name}". {suggest(str(name), known)}')
    try:
        low, high = pair
        low, high = (
            np.asarray(-np.inf if low is None else low, float),
            np.asarray(np.inf if high is None else high, float),
        )
        if np.all(low <= high) and (name != "radius" or (low.ndim == high.ndim == 0 < high)):
            return low, high
    except (TypeError, ValueError):
        pass
    raise TrackfitError(f"bounds: {name} needs (low, high), in that order and within its range, not {pair!r}.")


def _require_room(points: Floats, weights: Floats, wanted: list[Wanted], dense: bool) -> None:
    if len(points) > MAX_POINTS:
        raise TrackfitError(f"There are {len(points):,} points, and the limit is {MAX_POINTS:,}. Fit a sample.")
    dimensions = points.shape[1]
    fewest = [-(-len(w.shape.steps(dimensions) or ()) // (dimensions - w.shape.geometry.is_curve)) for w in wanted]
    counted = [(want.quota, size) for want, size in zip(wanted, fewest, strict=True) if want.quota < ANY_NUMBER]
    require_distinct(points, weights, sum(count * size for count, size in counted) or min(fewest), "These shapes need")
    pairs = len(points) * sum(count for count, _ in counted)
    if dense and pairs > MAX_PAIRS and any(want.shape.geometry.is_curve for want in wanted):
        raise TrackfitError(f"That is {pairs:,} distances at once, and the limit is {MAX_PAIRS:,}. Fit a sample.")


def _starting_models(start: Any, scene: Scene) -> Floats:
    prototypes = start.prototypes if isinstance(start, ShapeFit) else [start] if isinstance(start, Prototype) else start
    if len(prototypes) == 0 or not all(isinstance(prototype, Prototype) for prototype in prototypes):
        raise TrackfitError("start must be an earlier fit, or prototypes such as [tf.Circle((0, 0), 1)].")
    asked = [want.shape for want in scene.wanted if want.quota]
    for prototype in prototypes:
        if prototype.shape not in asked or prototype.dimensions != scene.dimensions:
            raise TrackfitError(f"start holds {prototype!r}, which is not a shape asked for in these dimensions.")
    models = np.array([prototype.model for prototype in prototypes])
    models[:, KIND] = [asked.index(prototype.shape) for prototype in prototypes]
    models[:, [COUNT, SPAN, REDUNDANT]] = 1.0, 1.0, 0.0
    if scene.surplus(models).max() > 0:
        raise TrackfitError(
            "start holds more prototypes of a shape than its count. Raise the count, or leave some out."
        )
    return scene.joined(models)
