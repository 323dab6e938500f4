"""The shapes that a fit is asked for: how many of each, and within which bounds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.errors import TrackfitError, suggest
from trackfit.shapes.models.bounds import ACCEPTANCE_BOUNDS, Bounds
from trackfit.shapes.models.prototype import Shape
from trackfit.shapes.models.registry import shape_named

ANY_NUMBER = 2**40  # the quota of a shape whose count is to be found


class ShapeRequest(NamedTuple):
    shape: Shape
    quota: int
    bounds: Bounds

    @property
    def slow_bounds(self) -> Bounds:
        """Those on parameters that the compiled fit does not know about."""
        return {name: pair for name, pair in self.parameter_bounds.items() if name not in self.shape.limits}

    @property
    def acceptance_bounds(self) -> Bounds:
        return {name: pair for name, pair in self.bounds.items() if name in ACCEPTANCE_BOUNDS}

    @property
    def parameter_bounds(self) -> Bounds:
        return {name: pair for name, pair in self.bounds.items() if name not in ACCEPTANCE_BOUNDS}


def requests_of(
    counts: Mapping[str, int], bounds: Mapping[str, Any], dimensions: int, skips_impossible: bool = False
) -> list[ShapeRequest]:
    """`bounds` is keyed by parameter, for all shapes that have it, or by a shape's name.

    With `skips_impossible`, a shape that does not exist in these dimensions and has no count is left out.
    """
    requests, unused, choices = [], set(bounds), set[str]()
    for name, count in counts.items():
        shape = shape_named(name)
        is_optional = skips_impossible and count == ANY_NUMBER and any(shape_named(n).steps(dimensions) for n in counts)
        if shape.steps(dimensions) is None and (is_optional or count == 0):
            count = 0
        elif shape.steps(dimensions) is None:
            sizes = " or ".join(str(size) for size in (2, 3) if shape.steps(size))
            raise TrackfitError(f"A {name} needs points in {sizes} dimensions, not {dimensions}. Give a row to each.")
        known = shape.prototype.from_model(np.zeros(0), dimensions).PARAMETERS + ACCEPTANCE_BOUNDS
        own = {key: value for key, value in bounds.items() if key in known and not isinstance(value, Mapping)}
        unused, choices = unused - set(own), choices | set(known)
        if isinstance(bounds.get(name), Mapping):
            own, unused = own | dict(bounds[name]), unused - {name}
        intervals = {key: _interval(name, key, own[key], known) for key in own}
        for key, pair in intervals.items():
            if count and any(bound.shape not in ((), (1,), (dimensions,)) for bound in pair):
                raise TrackfitError(f"bounds: the points have {dimensions} coordinates, so give {key} 1 or as many.")
        requests.append(ShapeRequest(shape, count, intervals))
    for key in unused:
        raise TrackfitError(f'bounds: "{key}" is no parameter of these shapes. {suggest(str(key), sorted(choices))}')
    if not any(counts.values()):
        raise TrackfitError("Every count is 0. Ask for at least one shape.")
    return [request for request in requests if request.quota]


def _interval(shape: str, name: str, pair: Any, known: tuple[str, ...]) -> tuple[Any, Any]:
    if name not in known:
        raise TrackfitError(f'bounds: a {shape} has no parameter "{name}". {suggest(str(name), known)}')
    try:
        low, high = pair
        low = np.asarray(-np.inf if low is None else low, float)
        high = np.asarray(np.inf if high is None else high, float)
        if np.all(low <= high) and (name != "radius" or (low.ndim == high.ndim == 0 < high)):
            return low, high
    except (TypeError, ValueError):
        pass
    raise TrackfitError(f"bounds: {name} needs (low, high), in that order and within its range, not {pair!r}.")
