"""Users' own labels for groups of hits, which may be any whole numbers."""

from typing import Any

import awkward as ak
import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.io.hit_columns import whole_numbers
from trackfit.io.jagged import flatten_events


def groups_of(labels: Any, hits: Table) -> Ints:
    """One label for each of the table's hits."""
    values, counts = flatten_events(ak.to_layout(labels.to_numpy() if hasattr(labels, "iloc") else labels))
    if len(values) != hits.offsets[-1] or (counts is not None and not np.array_equal(counts, hits.counts)):
        raise TrackfitError(
            f"There are {len(values)} labels for {hits.offsets[-1]} hits, or they are not divided into events alike. "
            "Give one label for each hit, and -1 for a hit on no track."
        )
    return whole_numbers(values, "label", lambda row: f"The labels, entry {row}")


class Groups:
    """The labels of a run of events, renumbered from 0 within each event in rising order."""

    def __init__(self, hits: Table) -> None:
        labels, event_of = hits["label"], np.repeat(np.arange(len(hits)), hits.counts)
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
