"""Hits in memory: from arrays to a table by the way that files take, and back to an awkward array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.core.table import Table
from trackfit.io.events.catalogue import survey, tell_of_truth
from trackfit.io.events.chunks import Chunk, make_parts, read_chunk
from trackfit.io.events.hit_columns import clean_columns
from trackfit.io.events.hit_source import HitSource
from trackfit.io.formats.array_store import ArrayStore, hit_arrays
from trackfit.io.formats.containers import Column, as_column, named_arrays
from trackfit.io.quantities import AXES, EVENT_KEYS, QUANTITIES
from trackfit.io.request import Choices, Request

WHERE = "The array of hits"
ROW = "place in the input"
# What an awkward array remembers beside its columns, also when it is sliced.
ALL_EVENTS = "@trackfit.events"  # an event with no hits has no row to hold its number
KEPT = "@trackfit.kept"  # the names of the columns that are carried along
NO_Z = "@trackfit.no_z"  # the name of the file that had none
AS_IT_IS = Request()
NO_NUMBER = np.zeros(1, np.int64)
PLAIN_NAMES = QUANTITIES.keys() - {"run", "n_hits"}


def as_hit_table(hits: Any, keep: str | Sequence[str] = (), with_rows: bool = False) -> Table:
    """Hits in any form that `read_hits` takes as a Table with x, y, z, hit_id, and what else they have or keep.

    with_rows: add the column ROW, for rows that may be put in another order.
    """
    request = Request(keep=keep) if keep else AS_IT_IS
    if isinstance(hits, str | PathLike):
        return read_chunk(hits, request).load()
    arrays, notes = arrays_of(hits, {})
    plain = None if keep or with_rows or isinstance(hits, Table) else _one_plain_event(arrays)
    return plain or array_chunk(arrays, notes, request, with_rows).load()


def arrays_of(hits: Any, choices: Choices) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """The hits' columns, and what they remember."""
    if not isinstance(hits, Table):
        return hit_arrays(hits, choices), hits.attrs if isinstance(hits, ak.Array) else {}
    arrays = {name: Column(values, hits.counts) for name, values in hits.columns.items() if name not in EVENT_KEYS}
    return arrays, {ALL_EVENTS: hits.events}


def array_chunk(arrays: dict[str, Any], notes: Mapping[str, Any], request: Request, with_rows: bool = False) -> Chunk:
    store = ArrayStore(arrays, WHERE)
    source = HitSource(store, request, notes.get(ALL_EVENTS))
    if with_rows and not source.has_lists:
        store.add(ROW, np.arange(store.entries))
    source.carry([name for name in (*notes.get(KEPT, ()), ROW) if name in store.shapes])
    if source.found.get("x") != "x":
        tell_of_truth(source)
    catalogue = survey(source)
    return Chunk(list(make_parts(catalogue, [0, len(catalogue)])))


def _one_plain_event(arrays: dict[str, Any]) -> Table | None:
    """Hits that need no naming and no grouping are only cleaned, as a loop over small events comes here for each."""
    if not {*AXES} <= arrays.keys() <= PLAIN_NAMES:
        return None
    raw = {}
    for key, array in arrays.items():
        raw[key], counts = as_column(array)
        if raw[key].dtype.kind not in "if" or (counts is not None and len(counts) != 1):
            return None
    rows, events = raw["x"].size, raw.pop("event", NO_NUMBER)
    if not rows or any(values.shape != (rows,) for values in raw.values()):
        return None
    if events.dtype != np.int64 or events.ndim != 1 or np.count_nonzero(events != events[0]):
        return None
    columns = clean_columns(raw, {}, lambda row: f"{WHERE}, row {row}")
    columns.setdefault("hit_id", np.arange(rows))
    return Table(events[:1].copy(), np.array([0, rows]), columns)


def source_without_z(hits: Any) -> str | None:
    """What to call hits that have named columns but none for z, unless the user said that this is so."""
    if isinstance(hits, ak.Array) and NO_Z in hits.attrs:
        return hits.attrs[NO_Z]
    arrays = named_arrays(hits)
    return WHERE if arrays and "z" not in HitSource(ArrayStore(arrays, WHERE), AS_IT_IS).found else None


def hits_to_awkward(table: Table) -> ak.Array:
    """Events x hits, each hit with its event's number, in the form that `as_hit_table` turns back after slicing."""
    hits = replace(table, columns=table.columns | {"event": table.row_events}).to_awkward()
    hits.attrs[ALL_EVENTS] = table.events
    hits.attrs[KEPT] = tuple(name for name in table.columns if name not in QUANTITIES)
    return hits
