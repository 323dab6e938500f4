"""The hits of one event as the points to which shapes are fitted."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.table import Table

AXES = "xyz"
ERROR_COLUMNS = (("sigma_u", "sigma_v"), ("sigma_x", "sigma_y", "sigma_z"), ("sigma",))  # an earlier set wins


class EventPoints(NamedTuple):
    number: int
    coordinates: str  # the names of the points' columns: "xyz", or two of those for flat hits
    points: Floats
    weights: Floats | None
    errors: Floats | None

    @property
    def weights_by_errors(self) -> Floats | None:
        """The weights of plain least squares."""
        if self.errors is None:
            return self.weights
        return self.errors**-2.0 * (1.0 if self.weights is None else self.weights)


def columns_named(coordinates: str) -> list[int]:
    return [AXES.index(axis) for axis in coordinates]


def event_points(event: Table, weights: str | None) -> EventPoints:
    """`weights` names a column."""
    positions = event.positions
    coordinates = coordinates_of(positions)
    points = positions.take(columns_named(coordinates), axis=1)
    return EventPoints(int(event.events[0]), coordinates, points, event[weights] if weights else None, _errors(event))


def coordinates_of(positions: Floats) -> str:
    """Hits that all have the same z, y or x are flat. One or two hits that share a value other than 0 show nothing."""
    is_constant = (positions == (positions[0] if len(positions) > 2 else 0.0)).all(axis=0)
    return next((AXES.replace(AXES[axis], "") for axis in (2, 1, 0) if is_constant[axis]), AXES)


def error_columns(hits: Table) -> list[str]:
    return next((found for names in ERROR_COLUMNS if (found := [name for name in names if name in hits])), [])


def _errors(event: Table) -> Floats | None:
    """One for each hit: the rms of those that are given, since a shape's scatter is round. An error of 0 is none."""
    if not (names := error_columns(event)):
        return None
    sigmas = np.array([event[name] for name in names])
    errors = np.sqrt(np.sum(sigmas**2, axis=0) / np.maximum(np.count_nonzero(sigmas, axis=0), 1))
    return np.where(errors > 0.0, errors, np.median(errors[errors > 0.0])) if errors.any() else None
