"""Distances and weighted fits over all points, for calls from Python."""

from collections.abc import Callable
from functools import cache

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, variant
from trackfit.shapes.models.least_squares import Effort, make_workspace
from trackfit.shapes.models.shape import Freedom, Geometry


def columns_of(points: Floats) -> Floats:
    """A row for each coordinate, and at least three: the form in which kernels take points."""
    columns = np.zeros((max(points.shape[1], 3), len(points)))
    columns[: points.shape[1]] = points.T
    return columns


@cache
def measure(geometry: Geometry) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    project = geometry.project

    @variant(kernel, project)
    def distances(models: Floats, columns: Floats) -> tuple[Floats, Floats]:
        """Squared distances, and the t of the nearest places: a row for each model."""
        size = (len(models), columns.shape[1])
        squares, places = np.empty(size, np.float64), np.empty(size, np.float64)
        for k in range(len(models)):
            model = models[k]
            for i in range(columns.shape[1]):
                squares[k, i], places[k, i] = project(model, columns, i)
        return squares, places

    return distances


@cache
def solve(geometry: Geometry) -> Callable[[Floats, Floats, Ints, Ints, Floats, Freedom, Effort], None]:
    refit = geometry.refit

    @variant(kernel, geometry.project)
    def fit_each(
        models: Floats, columns: Floats, offsets: Ints, members: Ints, weights: Floats, freedom: Freedom, effort: Effort
    ) -> None:
        """Fit model k, in place, to the members and weights at offsets[k]:offsets[k + 1]."""
        workspace = make_workspace()
        for k in range(len(models)):
            start, stop = offsets[k], offsets[k + 1]
            refit(models[k], columns, members[start:stop], weights[start:stop], freedom, effort, workspace)

    return fit_each
