"""Hits that are already in memory, as a store."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trackfit.core.arrays import offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.io.formats.containers import Column, as_column, named_arrays, shape_of
from trackfit.io.formats.store import Batch, Store
from trackfit.io.quantities import AXES
from trackfit.io.request import Choices


class ArrayStore(Store):
    def __init__(self, arrays: Mapping[str, Any], where: str) -> None:
        self.name = self.where = where
        self.arrays, self.shapes = dict(arrays), {name: shape_of(values) for name, values in arrays.items()}
        self.entries = -1  # those of the first column that is asked for, as unused ones may have any length

    def add(self, name: str, values: Any) -> None:
        self.arrays[name], self.shapes[name] = values, shape_of(values)

    def sample(self, name: str) -> Column:
        column = as_column(self.arrays[name])
        if self.entries < 0:
            self.entries = column.entries if column.values.ndim else 1
        if not column.values.ndim:  # one value stands for all
            column = Column(np.full(self.entries, column.values))
        if column.entries != self.entries:
            raise TrackfitError(
                f"{self.where} has {self.entries} entries, but {name} has {column.entries}. Give one each."
            )
        self.arrays[name] = column
        return column

    def read(self, names: Sequence[str], start: int, stop: int) -> Batch:
        batch = {name: self.sample(name) for name in names}
        return batch if stop - start == self.entries else {name: _part(batch[name], start, stop) for name in names}

    def locate(self, entry: int) -> str:
        is_rows = all(getattr(column, "counts", None) is None for column in self.arrays.values())
        return f"{self.where}, {'row' if is_rows else 'event'} {entry}"


def hit_arrays(hits: Any, choices: Choices) -> dict[str, Any]:
    """The columns of a table of hits, or of points: one event's, or a list of them for each event."""
    if (named := named_arrays(hits)) is not None:
        return named
    try:
        if isinstance(hits, list | tuple) and hits and not any(map(np.size, hits)):  # events with no hits
            hits = np.empty((len(hits), 0, len(AXES)))
        points, counts = as_column(hits.to_numpy() if hasattr(hits, "iloc") else hits, row_depth=1)
    except TrackfitError:
        raise
    except (TypeError, ValueError):
        raise TrackfitError("The hits do not all have the same number of coordinates. Give each x, y and z.") from None
    points = points.reshape(0, len(AXES)) if points.shape in ((0,), (0, 0)) else points
    by_place = any(name is not None for name in choices.values())
    if points.ndim != 2 or not (by_place or points.shape[1] in (2, 3)):
        given = f"an array of shape {points.shape}" if points.ndim else type(hits).__name__
        raise TrackfitError(
            f"Hits must be an n x 3 or n x 2 array, or a table with columns x, y and z, not {given}. "
            'Wider arrays need columns={"x": 0, "y": 1, "z": 2} or the like.'
        )
    names = list(map(str, range(points.shape[1]))) if by_place else list(AXES)
    if isinstance(hits, np.ndarray) and hits.ndim == 3:  # these keep their fixed size, as they may be padded
        return dict(zip(names, np.moveaxis(hits, 2, 0), strict=False))
    return {name: Column(values, counts) for name, values in zip(names, points.T, strict=False)}


def _part(column: Column, start: int, stop: int) -> Column:
    if column.counts is None:
        return Column(column.values[start:stop])
    offsets = offsets_of(column.counts[:stop])
    return Column(column.values[offsets[start] : offsets[stop]], column.counts[start:stop])
