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
from trackfit.io.events.hit_source import HitSource
from trackfit.io.formats.array_store import ArrayStore, hit_arrays
from trackfit.io.formats.containers import Column, named_arrays
from trackfit.io.quantities import EVENT_KEYS, QUANTITIES
from trackfit.io.request import Request

WHERE = "The array of hits"
ROW = "place in the input"
# What an awkward array remembers beside its columns, also when it is sliced.
ALL_EVENTS = "@trackfit.events"  # an event with no hits has no row to hold its number
KEPT = "@trackfit.kept"  # the names of the columns that are carried along
NO_Z = "@trackfit.no_z"  # the name of the file that had none
AS_IT_IS = Request()


def as_hit_table(hits: Any, keep: str | Sequence[str] = (), with_rows: bool = False) -> Table:
    """Hits in any form that `read_hits` takes as a Table with x, y, z, hit_id, and what else they have or keep.

    with_rows: add the column ROW, for rows that may be put in another order.
    """
    request = Request(keep=keep) if keep else AS_IT_IS
    if isinstance(hits, str | PathLike):
        return read_chunk(hits, request).load()
    return array_chunk(hits, request, with_rows).load()


def array_chunk(hits: Any, request: Request, with_rows: bool = False) -> Chunk:
    if isinstance(hits, Table):
        arrays = {name: Column(values, hits.counts) for name, values in hits.columns.items() if name not in EVENT_KEYS}
        notes = {ALL_EVENTS: hits.events}
    else:
        arrays, notes = hit_arrays(hits, request.columns), hits.attrs if isinstance(hits, ak.Array) else {}
    store = ArrayStore(arrays, WHERE)
    source = HitSource(store, request, notes.get(ALL_EVENTS))
    if with_rows and not source.has_lists:
        store.add(ROW, np.arange(store.entries))
    source.carry([name for name in (*notes.get(KEPT, ()), ROW) if name in store.shapes])
    if source.found.get("x") != "x":
        tell_of_truth(source)
    catalogue = survey(source)
    return Chunk(list(make_parts(catalogue, [0, len(catalogue)])))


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
