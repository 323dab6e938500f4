"""The mathematics that a family of shapes must provide in order to be fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, variant
from trackfit.core.maths.vectors import Vec


class FreeParameters(NamedTuple):
    """What a fit may change."""

    steps: Ints
    lows: Floats  # per step: limits on the size of its scalar
    highs: Floats
    across: int  # the number of directions in which a point can miss the prototype


@formula
def never_closes(model: Floats) -> float:
    return 0.0


@dataclass(frozen=True, eq=False)
class ShapeGeometry:
    """Lines and circles are one family, helices and spirals another. Kernels are compiled for each on first use.

    All but `trace` are compiled code. `columns` holds a row for each coordinate, and t runs along the curve.
    """

    project: Callable[[Floats, Floats, int], tuple[float, float]]  # (model, columns, i): squared distance, t
    gap: Callable[[Floats, Floats, int], float]  # the squared distance, or something smaller and cheaper
    length: Callable[[Floats, float], float]  # (model, t): the path length from t = 0
    refit: Callable[..., None]  # a weighted fit; see `least_squares`
    move: Callable[[Floats, Floats], None]  # (model, step)
    trace: Callable[[Floats, Floats], Floats]  # (model, array of t): positions
    step_powers: Callable[[int], Floats]  # (dimensions): the power of length in each step's unit
    period: Callable[[Floats], float] = never_closes  # the length of a closed curve, along which t must be the length
    locate: Callable[[Floats, float], Vec] | None = None  # (model, t): one position on a curve
    through: Callable[[Floats, Floats, Ints], bool] | None = None  # (model, columns, sample): an exact fit
    is_curve: bool = True
    has_turns: bool = False  # whether `project` needs the extent, to choose among turns


def columns_of(points: Floats) -> Floats:
    """A row for each coordinate, and at least three: the form in which kernels take points."""
    columns = np.zeros((max(points.shape[1], 3), len(points)))
    columns[: points.shape[1]] = points.T
    return columns


@cache
def distance_kernel(geometry: ShapeGeometry) -> Callable[..., tuple[Floats, Floats]]:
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
