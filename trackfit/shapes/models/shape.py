"""What a shape must provide in order to be fitted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula
from trackfit.shapes.models.model import N_STEPS

if TYPE_CHECKING:
    import trackfit.shapes.models.prototype


class Freedom(NamedTuple):
    """What a fit may change."""

    steps: Ints
    lows: Floats  # per step: limits on the size of its scalar
    highs: Floats
    across: int  # the number of directions in which a point can miss the prototype


def freedom_of(steps: tuple[int, ...], across: int, limits: Mapping[int, tuple[float, float]]) -> Freedom:
    lows, highs = np.zeros(N_STEPS), np.full(N_STEPS, np.inf)
    for step, (low, high) in limits.items():
        lows[step], highs[step] = low, high
    return Freedom(np.array(steps, np.int64), lows, highs, across)


@formula
def never_closes(model: Floats) -> float:
    return 0.0


@dataclass(frozen=True, eq=False)
class Geometry:
    """The mathematics that a family of shapes shares. Kernels are compiled for a family when it is first fitted.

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
    through: Callable[[Floats, Floats, Ints], bool] | None = None  # (model, columns, sample): an exact fit
    is_curve: bool = True
    winds: bool = False  # whether `project` needs the extent, to choose among turns


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    geometry: Geometry
    prototype: "type[trackfit.shapes.models.prototype.Prototype]"  # the class of results
    steps: Callable[[int], tuple[int, ...] | None]  # those free in so many dimensions; None where it does not exist
    start: Callable[[Floats, Floats], list[Floats]]  # (points, weights): rough models of them all, to be refitted
    sample_size: int = 0  # if not 0, proposals pass through this many random points of a patch
    grows_from: "Shape | None" = None  # else they `start` from patches, and from the points of this simpler shape
    # Positive parameters whose bounds the compiled fit keeps: the step, and the size of its scalar for a given value.
    limits: Mapping[str, tuple[int, Callable[[float], Any]]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, so that results can pass between processes."""
        from trackfit.shapes.models.registry import shape_named

        return shape_named, (self.name,)
