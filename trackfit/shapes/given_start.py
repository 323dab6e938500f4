"""Begin from the user's prototypes, in place of a search."""

from collections.abc import Sequence

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.shapes.direct.paper import Partition
from trackfit.shapes.models.model import COUNT, KIND, REDUNDANT, SIGMA, SPAN
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.shape_mixture import Mixture
from trackfit.shapes.search.uneven_noise import local_density

SIGMAS_PER_MEDIAN = 1.5  # of a Gaussian's absolute values


def require_prototypes(prototypes: Sequence[Prototype]) -> None:
    if len(prototypes) == 0 or not all(isinstance(prototype, Prototype) for prototype in prototypes):
        raise TrackfitError("start must be an earlier fit, or prototypes such as [tf.Circle((0, 0), 1)].")


def starting_models(prototypes: Sequence[Prototype], problem: Problem) -> Floats:
    require_prototypes(prototypes)
    asked = [request.shape for request in problem.requests if request.quota]
    for prototype in prototypes:
        if prototype.shape not in asked or prototype.dimensions != problem.dimensions:
            raise TrackfitError(f"start holds {prototype!r}, which is not a shape asked for in these dimensions.")
    models = np.array([prototype.model for prototype in prototypes])
    models[:, KIND] = [asked.index(prototype.shape) for prototype in prototypes]
    models[:, [COUNT, SPAN, REDUNDANT]] = 1.0, 1.0, 0.0
    if problem.surplus(models).max() > 0:
        raise TrackfitError("start holds more prototypes of a shape than its count. Raise that, or leave some out.")
    return problem.joined(models)


def mixture_from(problem: Problem, models: Floats) -> Mixture:
    """Give the user's prototypes the extents, widths and counts that the points near them suggest."""
    partition = Partition(problem, models, 1.0)
    labels = partition.labels()
    for k, model in enumerate(models):
        own = np.flatnonzero(labels == k)
        squares = partition.squares[k, own]
        own = own[squares <= (2 * SIGMAS_PER_MEDIAN) ** 2 * np.median(squares)] if len(own) else own
        problem.set_extent(model, own, partition.squares[k, own], partition.places[k, own])
        if model[COUNT] > 1:  # a guess may be far off, so sigma starts wide and narrows even where it is given
            model[SIGMA] = max(model[SIGMA], problem.scatter(model, np.flatnonzero(labels == k)))
    mixture = Mixture(problem, models, 0.25 * problem.count)
    given = list(problem.setups)
    problem.setups[:] = [setup._replace(sigma=0.0) for setup in given]
    for _ in range(3):  # each time the prototypes reach further points
        mixture.settle()
        problem.set_background(local_density(mixture))
        mixture = Mixture(problem, mixture.models, mixture.noise)
    problem.setups[:] = given
    mixture.models[:, SIGMA] = problem.sigma or mixture.models[:, SIGMA]
    mixture = Mixture(problem, mixture.models, mixture.noise)
    mixture.models[mixture.needless(), REDUNDANT] = 1.0
    return mixture
