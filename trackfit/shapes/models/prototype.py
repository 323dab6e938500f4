"""A prototype as users see it: named parameters, their covariance, and an extent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.shapes.models.model import FIRST, LAST, REDUNDANT, SIGMA
from trackfit.shapes.models.shape_geometry import ShapeGeometry, columns_of, distance_kernel
from trackfit.shapes.models.uncertainty import DELTA, Uncertainty, uncertainty_kernel

SAMPLES = 64  # points along a line or an arc, and along each turn of a helix, for drawing it


@dataclass(frozen=True, eq=False)
class Shape:
    """What the search needs to know about one kind of prototype."""

    name: str
    geometry: ShapeGeometry
    prototype: "type[Prototype]"  # the class of results
    steps: Callable[[int], tuple[int, ...] | None]  # those free in so many dimensions; None where it does not exist
    start: Callable[[Floats, Floats], list[Floats]]  # (points, weights): rough models of them all, to be refitted
    sample_size: int = 0  # if not 0, proposals pass through this many random points of a patch
    grows_from: "Shape | None" = None  # else they `start` from patches, and from the points of this simpler shape
    # Positive parameters whose bounds the compiled fit keeps: the step, and the size of its scalar for a given value.
    limits: Mapping[str, tuple[int, Callable[[float], Any]]] = field(default_factory=dict)

    def min_points(self, dimensions: int) -> int:
        """The number of points that determine one prototype."""
        return -(-len(self.steps(dimensions) or ()) // (dimensions - self.geometry.is_curve))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the `shape` of the class, so that results can pass between processes."""
        return getattr, (self.prototype, "shape")


class Support(NamedTuple):
    """The points that a prototype was fitted to."""

    points: Floats
    weights: Floats


class Prototype:
    """A fitted shape, or a starting guess at one. Lengths are in the points' units, and angles in rad.

    `parameters` names its values. `covariance` is their covariance in the order of `names`, and `errors` holds the
    roots of its diagonal. `sigma` is the scatter of its `n_points` points in each direction across it. `extent` is the
    range that they cover of t, the argument of `at`. `redundant` says that the data do not need it.

    Given a `model` with a column for each of many prototypes, each parameter has a row for each of them.
    """

    shape: ClassVar[Shape]
    PARAMETERS: ClassVar[tuple[str, ...]]
    model: Floats
    dimensions: int
    n_points = 0
    support: Callable[[], Support] | None = None

    @classmethod
    def from_model(cls, model: Floats, dimensions: int) -> Self:
        prototype = cls.__new__(cls)
        prototype.model, prototype.dimensions = model, dimensions
        return prototype

    @property
    def kind(self) -> str:
        return self.shape.name

    @property
    def sigma(self) -> float:
        return float(self.model[SIGMA])

    @property
    def redundant(self) -> bool:
        return bool(self.model[REDUNDANT])

    @property
    def extent(self) -> tuple[float, float]:
        return float(self.model[FIRST]), float(self.model[LAST])

    @property
    def ends(self) -> Floats:
        """The two ends of the extent, a row each."""
        return self.at(self.extent)

    @property
    def length(self) -> float:
        """The path length between the ends."""
        geometry = self.shape.geometry
        return float(geometry.length(self.model, self.model[LAST]) - geometry.length(self.model, self.model[FIRST]))

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.PARAMETERS}

    @property
    def names(self) -> list[str]:
        """A name for each number in `values`."""
        axes = "xyz" if self.dimensions <= 3 else range(self.dimensions)
        return [
            f"{name}_{axes[axis]}" if np.ndim(value) else name
            for name, value in self.parameters.items()
            for axis in range(np.size(value))
        ]

    @property
    def values(self) -> Floats:
        return np.hstack(list(self.parameters.values()))

    @cached_property
    def covariance(self) -> Floats:
        """Singular where parameters are tied, as the components of a unit vector are; infinite if undetermined."""
        return self._covariance_of(lambda varied: np.column_stack(list(varied.parameters.values())))

    @property
    def errors(self) -> dict[str, Any]:
        sizes = [np.size(value) for value in self.parameters.values()]
        errors = np.split(np.sqrt(np.abs(np.diag(self.covariance))), np.cumsum(sizes))
        pairs = zip(self.parameters.items(), errors, strict=False)
        return {name: error if np.ndim(value) else float(error[0]) for (name, value), error in pairs}

    def at(self, t: ArrayLike) -> Floats:
        """Positions on the prototype. t is a length along a line or a circle, and an angle on a helix or a spiral."""
        return self.shape.geometry.trace(self.model, np.asarray(t, float))[..., : self.dimensions]

    def outline(self) -> Floats:
        """Enough positions along the extent to draw it."""
        return self.at(np.linspace(*self.extent, int(SAMPLES * max(self.turns, 1.0)) + 1))

    @property
    def turns(self) -> float:
        """How many times the extent goes around."""
        return 0.0

    def project(self, points: ArrayLike) -> tuple[Floats, Floats]:
        """Each point's distance from the prototype, continued past its ends, and the t of the nearest place."""
        points = np.atleast_2d(np.asarray(points, float))
        if points.ndim != 2 or points.shape[1] != self.dimensions:
            raise TrackfitError(f"This {self.kind} needs an n x {self.dimensions} array, not shape {points.shape}.")
        squares, places = distance_kernel(self.shape.geometry)(self.model[None].copy(), columns_of(points))
        return np.sqrt(squares[0]), places[0]

    def distance(self, points: ArrayLike) -> Floats:
        return self.project(points)[0]

    def tangent(self, t: ArrayLike) -> Floats:
        """Unit vectors toward rising t; zero for a point."""
        delta = DELTA * (self.model[LAST] - self.model[FIRST] or 1.0) / max(self.turns, 1.0)
        chord = self.at(np.add(t, delta)) - self.at(np.subtract(t, delta))
        return chord / np.maximum(np.linalg.norm(chord, axis=-1, keepdims=True), 1e-300)

    def step_sizes(self) -> Floats:
        """A matrix whose rows are the free steps, each large enough to move the prototype by about its own size."""
        powers = self.shape.geometry.step_powers(self.dimensions)
        size = float(np.ptp(self.outline(), axis=0).max()) or self.sigma or 1.0
        return np.diag(size**powers)[list(self.shape.steps(self.dimensions) or ())]

    def moved(self, step: Floats) -> Self:
        model = self.model.copy()
        self.shape.geometry.move(model, step)
        return self.from_model(model, self.dimensions)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """From the points' residuals alone, so a fit that starts from an earlier one counts nothing twice."""
        if self.support is None:  # a guess is taken as exact
            return Uncertainty(np.tile(self.model, (1, 2, 1)), np.zeros(1), 0.0, 0.0)
        support = self.support()
        if len(support.points) < self.shape.min_points(self.dimensions) or not np.isfinite(self.sigma):
            return Uncertainty(np.tile(self.model, (1, 2, 1)), np.full(1, np.inf), 0.0, 0.0)
        return self._estimate_uncertainty(support)

    def _estimate_uncertainty(self, support: Support) -> Uncertainty:
        geometry, columns = self.shape.geometry, columns_of(support.points)
        places = distance_kernel(geometry)(self.model[None], columns)[1][0]
        steps, powers = np.array(self.shape.steps(self.dimensions)), geometry.step_powers(self.dimensions)
        measured = columns, places, support.weights, self.dimensions - 1
        return Uncertainty(*uncertainty_kernel(geometry)(self.model, steps, powers, self.turns, *measured))

    def _covariance_of(self, quantities: Callable[["Prototype"], Floats]) -> Floats:
        """`quantities` gives a row for each of many prototypes."""
        variations, scales = self.uncertainty[:2]
        values = quantities(self.from_model(variations.reshape(-1, len(self.model)).T, self.dimensions))
        if not np.isfinite(scales).all():
            return np.diag(np.full(values.shape[1], np.inf))
        shifts = (values[::2] - values[1::2]) * scales[:, None]
        return shifts.T @ shifts

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=8):
            listed = (f"{k}={v}" if np.ndim(v) else f"{k}={v:.6g}" for k, v in self.parameters.items())
            return f"{type(self).__name__}({', '.join(listed)})"


def plain(value: Any) -> Any:
    """A parameter of one prototype as a Python number. That of many stays an array."""
    return value if np.ndim(value) else float(value)


def checked_vector(name: str, value: ArrayLike, sizes: tuple[int, ...], is_direction: bool = False) -> Floats:
    """An argument of a prototype's constructor."""
    vector = np.asarray(value, float)
    if vector.ndim != 1 or len(vector) not in sizes or not np.isfinite(vector).all():
        raise TrackfitError(f"{name} must be {' or '.join(map(str, sizes))} finite numbers, not {value!r}.")
    if is_direction and vector @ vector == 0.0:
        raise TrackfitError(f"{name} is a direction, so it cannot be zero.")
    return vector


def checked_length(name: str, value: float) -> float:
    if not 0.0 < value < np.inf:
        raise TrackfitError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
