"""Rows grouped by event: the flat form in which hits and results pass between files, kernels and users."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Floats, Ints, encode_text, offsets_of

_BACKEND = ak.contents.EmptyArray().backend  # awkward would take longer to find it than to wrap a column


@dataclass(frozen=True)
class Table:
    """Event k has the number events[k] and the rows offsets[k]:offsets[k + 1]. A column may hold a matrix per row."""

    events: Ints
    offsets: Ints
    columns: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @property
    def counts(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row_events(self) -> Ints:
        """The number of each row's event."""
        return np.repeat(self.events, self.counts)

    @property
    def owners(self) -> Ints:
        """The position of each row's event."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def places(self) -> Ints:
        """Each row's position in its event."""
        return np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.counts)

    @property
    def positions(self) -> Floats:
        """The columns x, y and z, side by side."""
        return np.column_stack([self[axis] for axis in "xyz"])

    def part(self, start: int, stop: int) -> "Table":
        """The events at positions start to stop, without a copy."""
        offsets = self.offsets[start : stop + 1]
        columns = {name: column[offsets[0] : offsets[-1]] for name, column in self.columns.items()}
        return Table(self.events[start:stop], offsets - offsets[0], columns)

    def first_events(self, n_rows: int) -> "Table":
        """The fewest events from the start that have so many rows, or all."""
        return self.part(0, min(int(np.searchsorted(self.offsets, n_rows)), len(self)))

    def to_awkward(self, record_name: str | None = None, behavior: Any = None) -> ak.Array:
        """A list of records for each event. Columns that are views of rows are copied, or awkward cannot save them."""
        contents = [_content(np.ascontiguousarray(column)) for column in self.columns.values()]
        parameters = {"__record__": record_name} if record_name else None
        rows = ak.contents.RecordArray(contents, list(self.columns), int(self.offsets[-1]), parameters=parameters)
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), rows), behavior=behavior)

    @staticmethod
    def concatenate(tables: Sequence["Table"]) -> "Table":
        if len(tables) == 1:
            return tables[0]
        return Table(
            np.concatenate([table.events for table in tables]),
            offsets_of(np.concatenate([table.counts for table in tables])),
            {name: np.concatenate([table[name] for table in tables]) for name in tables[0].columns},
        )


def _content(column: NDArray[Any]) -> ak.contents.Content:
    if column.dtype.kind != "U":
        return ak.contents.NumpyArray(column, backend=_BACKEND)
    if column.ndim > 1:
        return ak.from_numpy(column, highlevel=False)
    return text_content(*encode_text(column))


def text_content(offsets: Ints, letters: NDArray[np.uint8]) -> ak.contents.Content:
    """Awkward's strings, from what `encode_text` gives."""
    characters = ak.contents.NumpyArray(letters, parameters={"__array__": "char"}, backend=_BACKEND)
    index = ak.index.Index64(offsets, nplike=_BACKEND.nplike)
    return ak.contents.ListOffsetArray(index, characters, parameters={"__array__": "string"})


Tables = dict[str, Table]  # by name, all of the same events


def concatenate_tables(runs: Sequence[Tables]) -> Tables:
    """Join the like-named tables of consecutive runs of events."""
    return {name: Table.concatenate([run[name] for run in runs]) for name in runs[0]}
