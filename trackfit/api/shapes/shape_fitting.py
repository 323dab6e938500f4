"""`fit` and `fit_files`: shapes in points, and in events."""

from collections.abc import Mapping, Sequence
from typing import Any

from trackfit.api.arguments import as_points
from trackfit.api.shapes.event_fitting import fit_events, has_events
from trackfit.api.shapes.shape_search import ShapeSearch, Start
from trackfit.core.errors import TrackfitError
from trackfit.io.atomic import FilePath
from trackfit.io.events.catalogue import EventRange
from trackfit.io.events.paths import Files
from trackfit.io.request import INFER, Choices, Header, Request
from trackfit.pipeline.batch.summary import ShapeSummary
from trackfit.pipeline.shape_fitter import ShapeFitter
from trackfit.shapes.direct.optimisers import Optimiser

WEIGHT_COLUMN = "charge"  # a job passes on only the quantities that hits may have, so the weights are read as this one


def fit(
    points: Any,
    shapes: str | Sequence[str] | Mapping[str, int | None],
    *,
    sigma: float | None = None,
    weights: Any = None,
    noise: bool = True,
    bounds: Mapping[str, Any] | None = None,
    membership: str = "hard",
    m: float | None = None,
    optimizer: str | Optimiser = "default",
    seeding: str | None = None,
    start: Start = None,
    seed: int = 0,
    workers: int | None = None,
) -> Any:
    """Find shapes in points, and fit them by their perpendicular distances.

    points: an n x d array or table, which gives a ShapeFit. Or events, in any form that `reconstruct` takes, which
        give EventShapes. An event whose hits all have the same z (or y, or x) is fitted in two dimensions.
    shapes: names among point, line, circle, helix and spiral, whose counts are then found; or a mapping from names
        to counts, where None is a count to be found. Curves need 2 or 3 dimensions, and a helix 3.
    sigma: the scatter across a shape, in the points' units. Without it each prototype's own is estimated,
        unless events have their hits' errors.
    weights: one for each point. Only their ratios count, except in the objective when there is no noise.
        For events they are shaped like the hits, or are the name of a column.
    noise: whether points may belong to nothing. If not, the objective is the weighted sum of squared distances.
    bounds: (low, high) for named parameters, as {"radius": (4, 8)}, or by shape, as {"circle": {"radius": (4, 8)}}.
        None is no bound, and a vector's bounds may be vectors. A prototype whose `length`, `turns`, `sigma` or
        `n_points` is out of bounds is left to the noise.
    membership: "hard" or "fuzzy". Fuzzy ones are probabilities; without noise they are Bezdek's, with exponent m (2).
    optimizer: "default", "pattern", "genetic", "evolution", "swarm", "annealing", or a function
        (objective, x0, bounds) that returns the best x. The objective also takes a population, a row each.
    seeding: "kmeans" (the default), "cmeans" or "mountain": how the first patches and centres are placed.
    start: prototypes, or an earlier fit, to begin from in place of a search. An earlier fit of events
        starts each event from the one with its number.
    seed: of the random numbers. The same seed gives the same result.
    workers: the number of threads over events; all cores by default. The result does not depend on it.

    The limit is 5 million points, and 100 million pairs of point and prototype with no noise or another optimizer.
    """
    search = ShapeSearch(shapes, sigma, noise, bounds, membership, m, optimizer, seeding, start, seed)
    if has_events(points):
        return fit_events(points, search.fit_event, search.settings, weights, workers)
    return search.fit(as_points(points), weights)


def fit_files(
    files: Files,
    shapes: str | Sequence[str] | Mapping[str, int | None],
    *,
    output: FilePath,
    weights: str | None = None,
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: Header = INFER,
    repeated_events: str | None = None,
    step_size: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
    **options: Any,
) -> ShapeSummary:
    """Read any number of events, fit shapes to each and write them, in bounded memory. This is `trackfit fit`.

    `weights` names a column, and `options` are the other arguments of `fit`. The rest are those of `reconstruct_files`.
    """
    from trackfit.pipeline.batch.job import open_job

    if weights is not None and not isinstance(weights, str):
        raise TrackfitError("For files, weights must be the name of one of their columns.")
    search = ShapeSearch(shapes, **options)
    fitter = ShapeFitter(search.fit_event, search.settings | {"weights": weights}, weights and WEIGHT_COLUMN)
    fitter.check_settings("xyz", "xy")
    columns = {**(columns or {}), WEIGHT_COLUMN: weights} if weights else columns or {}
    request = Request(tree, columns, units, keep, sep, decimal, header, repeated_events)
    with open_job(files, request, events, output, step_size, workers, client) as job:
        summary = ShapeSummary(str(output))
        for name in job.files_without_z()[:1]:
            summary.notes.append(f'{name} has no column "z", so its hits were fitted in the plane.')
        job.run(fitter, summary, progress)
    return summary
