"""Users' own labels for groups of hits, which may be any whole numbers."""

from os import PathLike
from typing import Any

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.io.events.hit_columns import whole_numbers
from trackfit.io.events.memory import ROW
from trackfit.io.formats.containers import as_column


def groups_of(labels: Any, hits: Table, original: Any) -> Ints:
    """One label for each hit of the table that was made from `original`. This takes the column ROW out of it."""
    (values, counts), rows = as_column(labels), hits.columns.pop(ROW, slice(None))
    if values.shape != (hits.offsets[-1],) or (counts is not None and not np.array_equal(counts, hits.counts)):
        raise TrackfitError(
            f"There are {values.size} labels for {hits.offsets[-1]} hits, or they are not divided into events alike. "
            "Give one label for each hit, and -1 for a hit on no track."
        )
    values = whole_numbers(values, "label", lambda row: f"The labels, entry {row}")
    if counts is None and len(hits) > 1 and isinstance(original, str | PathLike):
        raise TrackfitError("With a file of several events, give a list of labels for each event, as `read_hits` does.")
    return values[rows] if counts is None else values  # flat labels follow the input, whose events may be mixed


class Groups:
    """The labels of a run of events, renumbered from 0 within each event in rising order."""

    def __init__(self, hits: Table) -> None:
        labels, event_of = hits["label"], hits.owners
        own = np.flatnonzero(labels >= 0)
        ids, ranks = _ranked(labels[own])
        keys, rows = _ranked(event_of[own] * len(ids) + ranks)
        self.ids = ids[keys % max(len(ids), 1)]
        self.offsets = np.searchsorted(keys, np.arange(len(hits) + 1) * len(ids))
        self.places = np.full(len(labels), NOISE)
        self.places[own] = rows - self.offsets[event_of[own]]

    def ids_of(self, places: Ints, table: Table) -> Ints:
        """The users' labels for a table's column of renumbered ones."""
        rows = np.where(places == NOISE, -1, places + np.repeat(self.offsets[:-1], table.counts))
        return np.append(self.ids, NOISE)[rows]


def _ranked(numbers: Ints) -> tuple[Ints, Ints]:
    """The distinct ones of numbers from 0 up, and each number's place among those. Small ones need no sorting."""
    if numbers.max(initial=0) > len(numbers):
        return np.unique(numbers, return_inverse=True)
    occurs = np.bincount(numbers) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[numbers]
