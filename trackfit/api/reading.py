"""Hits from files, all at once or in chunks."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.threads import count_workers
from trackfit.core.units import mm_per
from trackfit.io.events.catalogue import EventRange, catalogue_files
from trackfit.io.events.chunks import Chunk, make_chunks, read_chunk
from trackfit.io.events.memory import NO_Z, as_hit_table, hits_to_awkward
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.events.sources import Request
from trackfit.io.names import Choices, canonical_key


def read_hits(
    files: Files | Any,
    *,
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
) -> ak.Array:
    """Hits as an awkward array, events x hits, with x, y, z in mm, `hit_id` and `event`.

    Layer and module numbers, errors and charge are read where the input has them. Hits with no z get z = 0.

    files: a ROOT, Parquet or text file, a pattern such as "run*.root", a folder, or a list of those. With several,
        the hits also have `file` (its place in the list) and `input_event`, as repeated event numbers are replaced.
        A numpy, pandas or awkward object is taken too, with `columns` and `units`.
    tree: the TTree or RNTuple, where more than one could hold the hits.
    columns: the input's names where they are not plain, as {"x": "pix_x", "event": "trigger"}. y and z follow from x
        where their names are alike. A number is a column's place from 0, and None leaves a column out.
    units: "um", "mm", "cm" or "m". The default is the unit in the columns' names, else mm.
    keep: other columns to carry along, by name or by a pattern such as "truth_*".
    events: a count, or a range such as range(100, 200) of places in the input, from 0 and across all files.
    """
    request = make_request(tree, columns, units, keep)
    names = files if isinstance(files, list | tuple) else [files]
    if isinstance(files, Iterator) or all(isinstance(name, str | PathLike) for name in names):
        chunk = read_chunk(files, request, events)
        return _as_array(chunk, chunk.parts[-1].catalogue.file > 0, request)
    if tree or keep or events is not None:
        raise TrackfitError("tree, keep and events apply to files. For hits in memory, use columns, and slice them.")
    return hits_to_awkward(as_hit_table(files, request.columns, units))


def iterate(
    files: Files,
    *,
    step_size: int | None = None,
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
) -> Iterator[ak.Array]:
    """What `read_hits` gives, in chunks of whole events and in bounded memory.

    step_size: events in a chunk. By default a chunk has about 100,000 hits.
    """
    inputs, request = find_inputs(files), make_request(tree, columns, units, keep)
    catalogues = catalogue_files(inputs, request, events, count_workers(None))
    return (_as_array(chunk, len(inputs) > 1, request) for chunk in make_chunks(catalogues, step_size))


def make_request(tree: str | None, columns: Choices | None, units: str | None, keep: str | Sequence[str]) -> Request:
    if units is not None:
        mm_per(units)
    if columns is not None and not hasattr(columns, "items"):
        raise TrackfitError(f'columns maps our names to the input\'s, as in {{"x": "pix_x"}}; it is not {columns!r}.')
    choices = {canonical_key(key): name for key, name in (columns or {}).items()}
    return Request(tree, choices, units, (keep,) if isinstance(keep, str) else tuple(keep))


def _as_array(chunk: Chunk, several_files: bool, request: Request) -> ak.Array:
    table = chunk.load()
    origins = chunk.origins()
    renumbered = not np.array_equal(origins["input_event"], table.events)
    shown = ["file", "input_event"] if several_files else ["input_event"] if renumbered else []
    shown += ["run"] if any("run" in part.catalogue.source.found for part in chunk.parts) else []
    columns = table.columns | {key: np.repeat(origins[key], table.counts) for key in shown}
    hits = hits_to_awkward(Table(table.events, table.offsets, columns))
    for source in (part.catalogue.source for part in chunk.parts):
        if "z" not in source.found and "z" not in request.columns:
            hits.attrs[NO_Z] = source.name
    return hits
