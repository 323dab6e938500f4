"""Users' own labels for groups of hits, which may be any whole numbers."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.io.events.hit_columns import whole_numbers
from trackfit.io.events.jagged import flatten_events
from trackfit.io.events.memory import as_hit_table

ROW = "place in the input"


def groups_of(labels: Any, hits: Table, original: Any) -> Ints:
    """One label for each hit of the table that was made from `original`."""
    values, counts = flatten_events(ak.to_layout(labels.to_numpy() if hasattr(labels, "iloc") else labels))
    if len(values) != hits.offsets[-1] or (counts is not None and not np.array_equal(counts, hits.counts)):
        raise TrackfitError(
            f"There are {len(values)} labels for {hits.offsets[-1]} hits, or they are not divided into events alike. "
            "Give one label for each hit, and -1 for a hit on no track."
        )
    values = whole_numbers(values, "label", lambda row: f"The labels, entry {row}")
    return values if counts is not None or len(hits) < 2 else values[_rows_of(original, len(values))]


def _rows_of(original: Any, count: int) -> Ints:
    """Where each hit stood in the input, whose rows of different events may be mixed."""
    if isinstance(original, np.ndarray) and original.dtype.names:
        original = {name: original[name] for name in original.dtype.names}
    elif isinstance(original, ak.Array) and original.ndim == 1 and original.layout.minmax_depth == (1, 1):
        original = {name: ak.to_numpy(original[name]) for name in original.fields}
    rows = np.arange(count)
    if hasattr(original, "assign"):
        marked = original.assign(**{ROW: rows})
    elif isinstance(original, Mapping) and all(
        np.ndim(column[:1]) == 1 for column in original.values() if hasattr(column, "__len__")
    ):
        marked = {**original, ROW: rows}
    elif isinstance(original, str | PathLike):
        raise TrackfitError("With a file of several events, give a list of labels for each event, as `read_hits` does.")
    else:
        return rows
    return as_hit_table(marked, {"hit_id": ROW})["hit_id"]


class Groups:
    """The labels of a run of events, renumbered from 0 within each event in rising order."""

    def __init__(self, hits: Table) -> None:
        labels, event_of = hits["label"], hits.owners
        own = np.flatnonzero(labels >= 0)
        ids, ranks = np.unique(labels[own], return_inverse=True)
        keys, rows = np.unique(event_of[own] * len(ids) + ranks, return_inverse=True)
        self.ids = ids[keys % max(len(ids), 1)]
        self.offsets = np.searchsorted(keys, np.arange(len(hits) + 1) * len(ids))
        self.places = np.full(len(labels), NOISE)
        self.places[own] = rows - self.offsets[event_of[own]]

    def ids_of(self, places: Ints, table: Table) -> Ints:
        """The users' labels for a table's column of renumbered ones."""
        rows = np.where(places == NOISE, -1, places + np.repeat(self.offsets[:-1], table.counts))
        return np.append(self.ids, NOISE)[rows]
