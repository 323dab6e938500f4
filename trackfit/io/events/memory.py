"""Hits in memory: from arrays to a table by the way that files take, and back to an awkward array."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.core.table import Table
from trackfit.io.events.catalogue import survey, tell_of_truth
from trackfit.io.events.chunks import Chunk, make_parts, read_chunk
from trackfit.io.events.hit_columns import are_distinct, clean_columns
from trackfit.io.events.hit_source import HitSource
from trackfit.io.formats.array_store import ArrayStore, hit_arrays
from trackfit.io.formats.containers import Column, as_column, named_arrays
from trackfit.io.quantities import AXES, EVENT_KEYS, QUANTITIES
from trackfit.io.request import Request

WHERE = "The array of hits"
ROW = "place in the input"
# What an awkward array remembers beside its columns, also when it is sliced.
ALL_EVENTS = "@trackfit.events"  # an event with no hits has no row to hold its number
KEPT = "@trackfit.kept"  # the names of the columns that are carried along
NO_Z = "@trackfit.no_z"  # the name of the file that had none
AS_IT_IS = Request()
PLAIN_NAMES = QUANTITIES.keys() - {"run", "n_hits"}


def as_hit_table(hits: Any, keep: str | Sequence[str] = (), with_rows: bool = False) -> Table:
    """Hits in any form that `read_hits` takes as a Table with x, y, z, hit_id, and what else they have or keep.

    with_rows: add the column ROW, for rows that may be put in another order.
    """
    request = Request(keep=keep) if keep else AS_IT_IS
    return (
        read_chunk(hits, request).load() if isinstance(hits, str | PathLike) else read_arrays(hits, request, with_rows)
    )


def read_arrays(hits: Any, request: Request, with_rows: bool = False) -> Table:
    if isinstance(hits, list | tuple) and named_arrays(next(filter(_is_filled, hits), None)):
        return _joined([read_arrays(part, request) for part in hits])
    if isinstance(hits, Table):
        arrays = {name: Column(values, hits.counts) for name, values in hits.columns.items() if name not in EVENT_KEYS}
        notes: Any = {ALL_EVENTS: hits.events}
    else:
        arrays, notes = hit_arrays(hits, request.columns), hits.attrs if isinstance(hits, ak.Array) else {}
        if request is AS_IT_IS and (table := _one_plain_event(arrays)):
            return table
    store = ArrayStore(arrays, WHERE)
    source = HitSource(store, request, notes.get(ALL_EVENTS))
    if with_rows and not source.has_lists:
        store.add(ROW, np.arange(store.entries))
    source.carry([name for name in (*notes.get(KEPT, ()), ROW) if name in store.shapes])
    tell_of_truth(source)
    catalogue = survey(source)
    return Chunk(list(make_parts(catalogue, [0, len(catalogue)]))).load_with_origins(several_files=False)


def _is_filled(item: Any) -> bool:
    return not isinstance(item, list | tuple) or len(item) > 0


def _joined(tables: list[Table]) -> Table:
    """The columns that all have. Events are counted from 0 if their own numbers repeat."""
    filled = [table for table in tables if table.offsets[-1]] or tables
    shared = {key: values[:0] for key, values in filled[0].columns.items() if all(key in table for table in filled)}
    parts = [replace(table, columns={key: table.columns.get(key, shared[key]) for key in shared}) for table in tables]
    table = Table.concatenate(parts)
    return table if are_distinct(table.events) else replace(table, events=np.arange(len(table)))


def _one_plain_event(arrays: dict[str, Any]) -> Table | None:
    """Hits that need no naming and no grouping are only cleaned, as a loop over small events comes here for each."""
    if not {*AXES} <= arrays.keys() <= PLAIN_NAMES:
        return None
    raw = {}
    for key, array in arrays.items():
        raw[key], counts = as_column(array)
        if raw[key].dtype.kind not in "if" or (counts is not None and len(counts) != 1):
            return None
    rows = raw["x"].size
    if not rows or any(values.shape != (rows,) for values in raw.values()):
        return None
    events = raw.pop("event") if "event" in raw else np.zeros(1, np.int64)
    if events.dtype != np.int64 or np.count_nonzero(events != events[0]):
        return None
    columns = clean_columns(raw, {}, lambda row: f"{WHERE}, row {row}")
    columns.setdefault("hit_id", np.arange(rows))
    return Table(events[:1].copy(), np.array([0, rows]), columns)


def source_without_z(hits: Any) -> str | None:
    """What to call hits that have named columns but none for z, unless the user said that this is so."""
    if isinstance(hits, ak.Array) and NO_Z in hits.attrs:
        return hits.attrs[NO_Z]
    arrays = named_arrays(hits)
    return WHERE if arrays and HitSource(ArrayStore(arrays, WHERE), AS_IT_IS).lacks_z else None


def hits_to_awkward(table: Table) -> ak.Array:
    """Events x hits, each hit with its event's number, in the form that `as_hit_table` turns back after slicing."""
    hits = replace(table, columns=table.columns | {"event": table.row_events}).to_awkward()
    hits.attrs[ALL_EVENTS] = table.events
    hits.attrs[KEPT] = tuple(name for name in table.columns if name not in QUANTITIES)
    return hits
