"""The output of one job or of many as one set of tables."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, Tables, concatenate_tables
from trackfit.io.formats.containers import as_type
from trackfit.io.results.loading_tables import read_file
from trackfit.io.results.storage import EVENTS, Meta

UNKNOWN_FILE = -1


def read_tables(*paths: Path) -> tuple[Tables, Meta]:
    """The tables of all the files, end to end, and their description. That of several jobs lists theirs as `jobs`."""
    parts, metas_by_file = zip(*map(read_file, paths), strict=True)
    metas = [meta for each in metas_by_file for meta in each]
    if len(parts) > 1:
        _fill_in_origins([part[EVENTS] for part in parts if EVENTS in part])
    for path, part in zip(paths, parts, strict=True):
        if differing := _column_names(part) ^ _column_names(parts[0]):
            raise TrackfitError(f"Only one of {paths[0]} and {path} has {min(differing)}. Read them apart.")
    _keep_large_numbers(parts)
    tables = _with_distinct_numbers(concatenate_tables(parts))
    meta = {key: value for key, value in metas[0].items() if key not in ("tables", "n_events")}
    if len(metas) == 1:
        return tables, meta
    if any(each.get(key) != meta.get(key) for each in metas for key in ("detector", "settings")):
        message = 'The jobs differ in detector or settings. The first one\'s are shown; meta["jobs"] has each.'
        logging.getLogger("trackfit").warning(message)
    return tables, meta | {"inputs": _join_inputs(metas, tables), "jobs": metas}


def _column_names(tables: Tables) -> set[str]:
    return {f"the column {key} of {name}" for name, table in tables.items() for key in table.columns}


def _fill_in_origins(parts: list[Table]) -> None:
    """Only a job over files notes where its events came from."""
    noted = {key for events in parts for key in events.columns}
    for events in parts:
        unknown = {
            "file": np.full(len(events), UNKNOWN_FILE),
            "input_event": events.events,
            "run": np.zeros(len(events), int),
        }
        events.columns.update({key: unknown[key] for key in unknown if key in noted and key not in events})


def _keep_large_numbers(parts: Sequence[Tables]) -> None:
    """numpy would join signed and unsigned whole numbers as floats, which rounds the large ones."""
    for name, first in parts[0].items():
        for key in first.columns:
            if {part[name][key].dtype.name for part in parts} == {"int64", "uint64"}:
                for part in parts:
                    part[name].columns[key] = as_type(part[name][key], np.uint64, key)


def _with_distinct_numbers(tables: Tables) -> Tables:
    """If any number is used twice, all events are numbered by their place, and `input_event` keeps their own."""
    numbers = next(iter(tables.values())).events
    if len(np.unique(numbers)) == len(numbers):
        return tables
    if EVENTS in tables:
        tables[EVENTS].columns.setdefault("input_event", numbers)
    return {name: Table(np.arange(len(numbers)), table.offsets, table.columns) for name, table in tables.items()}


def _join_inputs(metas: list[Meta], tables: Tables) -> list[Meta]:
    """One list of all the jobs' input files, to which the column `file` then refers."""
    if not all(meta.get("inputs") for meta in metas):
        return []
    inputs = {source["path"]: source for meta in metas for source in meta["inputs"]}
    places = {path: place for place, path in enumerate(inputs)}
    events, ends = tables[EVENTS], np.cumsum([meta["n_events"] for meta in metas])
    for meta, files in zip(metas, np.split(events["file"], ends[:-1]), strict=True):
        files[:] = np.array([places[source["path"]] for source in meta["inputs"]])[files]
    counts = np.bincount(events["file"], minlength=len(inputs))
    return [source | {"events": int(count)} for source, count in zip(inputs.values(), counts, strict=True)]
