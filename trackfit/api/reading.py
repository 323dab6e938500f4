"""Hits from files, all at once or in chunks."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import awkward as ak

from trackfit.core.errors import TrackfitError
from trackfit.io.events.catalogue import EventRange, catalogue_files
from trackfit.io.events.chunks import Chunk, make_chunks, read_chunk
from trackfit.io.events.memory import NO_Z, hits_to_awkward, read_arrays
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.request import INFER, Choices, Header, Request


def read_hits(
    files: Files | Any,
    *,
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: Header = INFER,
    repeated_events: str | None = None,
) -> ak.Array:
    """Hits as an awkward array, events x hits, with x, y, z in mm, `hit_id` and `event`.

    Layer and module numbers, errors and charge are read where the input has them. Hits with no z get z = 0.

    files: a ROOT, Parquet, HDF5, numpy or text file, a ROOT file's URL, a pattern such as "run*.root", a folder, or a
        list of those. With several, the hits also have `file` (its place in the list) and `input_event`, as repeated
        event numbers are replaced. A numpy, pandas or awkward object is taken too.
    tree: the TTree or RNTuple, or HDF5's group or dataset, where more than one could hold the hits.
    columns: the input's names where they are not plain, as {"x": "pix_x", "event": "trigger"}. y and z follow from x
        where their names are alike. A number is a column's place from 0, and None leaves a column out. A list, as in
        {"x": ["barrel_x", "endcap_x"]}, joins several collections of hits; `collection` is then each hit's place in it.
    units: "um", "mm", "cm" or "m". The default is the unit in the columns' names, else mm.
    keep: other columns to carry along, by name or by a pattern such as "truth_*".
    events: a count, or a range such as range(100, 200) of places in the input, from 0 and across all files.
    sep, decimal: a text file's separator and decimal mark, where they should not be guessed.
    header: the line of a text file that names its columns, from 0; or None, or a list of names, if no line does.
    repeated_events: "separate" if rows that repeat an earlier event's number belong to a later run, and "merge" if
        they belong to that event. By default trackfit tells which from the hits, and refuses if it cannot.
    """
    request = Request(tree, columns or {}, units, keep, sep, decimal, header, repeated_events)
    names = files if isinstance(files, list | tuple) else [files]
    if isinstance(files, Iterator) or all(isinstance(name, str | PathLike) for name in names):
        chunk = read_chunk(files, request, events)
        return _as_array(chunk, chunk.parts[-1].file > 0)
    if tree or events is not None or request.describes_text:
        raise TrackfitError("tree, events, sep, decimal and header apply to files. Slice hits that are in memory.")
    return hits_to_awkward(read_arrays(files, request))


def iterate(
    files: Files,
    *,
    step_size: int | None = None,
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: Header = INFER,
    repeated_events: str | None = None,
) -> Iterator[ak.Array]:
    """What `read_hits` gives, in chunks of whole events and in bounded memory.

    step_size: events in a chunk. By default a chunk has about 100,000 hits.
    """
    inputs = find_inputs(files)
    request = Request(tree, columns or {}, units, keep, sep, decimal, header, repeated_events)
    chunks = make_chunks(catalogue_files(inputs, request, events), step_size)
    return (_as_array(chunk, len(inputs) > 1) for chunk in chunks)


def _as_array(chunk: Chunk, several_files: bool) -> ak.Array:
    hits = hits_to_awkward(chunk.load_with_origins(several_files))
    for source in (part.source for part in chunk.parts):
        if source.lacks_z and "z" not in source.request.columns:
            hits.attrs[NO_Z] = source.name
    return hits
