"""Checks of the points, numbers and choices that users give."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats, native
from trackfit.core.errors import TooFewPointsError, TrackfitError, suggest

MEMBERSHIPS = ("hard", "fuzzy")
LARGEST_COORDINATE = 1e50  # powers of larger ones would overflow


def as_points(points: Any, dimensions: int | None = None) -> Floats:
    """An n x d array of finite numbers. A flat list is n points in one dimension, or one point of a known dimension."""
    if np.ma.is_masked(points):
        raise TrackfitError("Some of the points are masked. Leave those rows out.")
    try:
        array = np.column_stack(list(points.values())) if isinstance(points, Mapping) else np.asarray(points)
        if array.dtype.names:
            array = np.column_stack([array[name] for name in array.dtype.names])
        # A copy, since a result works out its errors later, when the caller's array may hold the next event.
        array = array.astype(np.float64, order="C", casting="unsafe" if array.dtype.kind == "O" else "same_kind")
    except (TypeError, ValueError) as error:
        raise TrackfitError(f"points must be an n x d array of real numbers, a row for each point ({error}).") from None
    if array.ndim == 1:
        array = array[None] if (dimensions or 1) > 1 and len(array) else array.reshape(-1, dimensions or 1)
    if array.ndim != 2 or array.shape[1] == 0 or array.shape[1] != (dimensions or array.shape[1]):
        raise TrackfitError(f"points must be an n x {dimensions or 'd'} array, not one of shape {array.shape}.")
    if array.size and not -LARGEST_COORDINATE < array.min() <= array.max() < LARGEST_COORDINATE:
        bad = np.flatnonzero(~(np.abs(array) < LARGEST_COORDINATE).all(axis=1))
        raise TrackfitError(
            f"{len(bad)} of the points hold NaN, infinity or a value beyond {LARGEST_COORDINATE:g}; the first is "
            f"row {bad[0]}, {array[bad[0]]}. Leave those rows out."
        )
    return array


def as_weights(weights: Any, count: int) -> Floats:
    if weights is None:
        return np.ones(count)
    try:
        array = native(np.array(weights, float))
    except (TypeError, ValueError):
        raise TrackfitError("weights must be numbers, one for each point.") from None
    if array.shape != (count,):
        raise TrackfitError(f"weights must be {count} numbers, one for each point, not of shape {array.shape}.")
    if not (np.isfinite(array).all() and (array >= 0.0).all() and array.any()):
        raise TrackfitError("weights must be finite, not negative and not all zero. Mend them, or leave them out.")
    return array


def as_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise TrackfitError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_above(name: str, value: Any, low: float, or_equal: bool = False) -> float:
    if not isinstance(value, Real) or not (low < float(value) < np.inf or (or_equal and value == low)):
        raise TrackfitError(f"{name} must be a number {'of at least' if or_equal else 'above'} {low:g}, not {value!r}.")
    return float(value)


def as_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise TrackfitError(f"{name} cannot be {value!r}. {suggest(str(value), choices)}")
    return value


def require_distinct(points: Floats, weights: Floats, needed: int, purpose: str) -> None:
    """Refuse points that are too few, once repeated ones and those of no weight are set aside."""
    glance = slice(4 * needed)  # nearly always enough
    if len(set(points[glance, 0][weights[glance] > 0.0].tolist())) >= needed:
        return
    distinct = len(np.unique(points[weights > 0.0], axis=0))
    if distinct < needed:
        have = f"{len(points)} points" + (f", of which only {distinct} differ and count" * (distinct < len(points)))
        raise TooFewPointsError(f"{purpose} at least {needed} different points, and there are {have}. Ask for less.")
