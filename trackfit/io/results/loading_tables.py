"""Read named tables back from one file or folder, and check that they are whole."""

from pathlib import Path

import numpy as np

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, Tables
from trackfit.io.results import format_1, storage
from trackfit.io.results.storage import EVENTS, Columns, Meta


def read_file(path: Path) -> tuple[Tables, list[Meta]]:
    """The tables, and the description of each job in the file. The events may share numbers."""
    if not path.exists():
        raise TrackfitError(f"{path} does not exist. Check the path.")
    metas = storage.read_metas(path)
    if not metas:
        raise TrackfitError(f"{path} is not output of trackfit, or is damaged. Give what `-o` or `write` made.")
    if newer := [meta for meta in metas if meta["format_version"] > storage.FORMAT_VERSION]:
        raise TrackfitError(f"{path} was written by trackfit {newer[0]['trackfit_version']}. Upgrade to read it.")
    if any(meta["tables"] != metas[0]["tables"] for meta in metas):
        raise TrackfitError(
            f"{path} joins results with different columns, which hadd garbles. Read the jobs' own files."
        )
    try:
        if metas[0]["format_version"] == 1:
            stored, metas = format_1.read(path, metas)
        else:
            stored = storage.format_of(path).read_columns(path, storage.with_counts(metas[0]["tables"]), version=2)
        return _divide_into_events(stored, metas), metas
    except TrackfitError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise TrackfitError(f"{path} is damaged or was changed ({error}). Write it again.") from error


def _divide_into_events(stored: dict[str, Columns], metas: list[Meta]) -> Tables:
    numbers, expected = np.array(stored[EVENTS]["event"]), sum(meta["n_events"] for meta in metas)
    if len(numbers) != expected:
        raise ValueError(f"it has {len(numbers):,} events instead of {expected:,}")
    tables = {}
    for name, forms in metas[0]["tables"].items():
        counts = np.ones(len(numbers), int) if name == EVENTS else stored[EVENTS][storage.count_column(name)]
        rows = _order_of_rows(name, stored[name]["event"], numbers, counts)
        columns = {
            key: np.require(stored[name][key], form["type"], "W").reshape(counts.sum(), *form["shape"])[rows]
            for key, form in forms.items()
            if key != "event"
        }
        tables[name] = Table(numbers, offsets_of(counts), columns)
    return tables


def _order_of_rows(name: str, found: Ints, numbers: Ints, counts: Ints) -> Ints | slice:
    """A table that was sorted since it was written can be put back by its event numbers, if none is used twice."""
    expected = np.repeat(numbers, counts)
    if len(found) != len(expected):
        raise ValueError(f"{name} has {len(found):,} rows instead of {len(expected):,}")
    if np.array_equal(found, expected):
        return slice(None)
    rows = np.empty(len(found), np.int64)
    rows[np.argsort(expected, kind="stable")] = np.argsort(found, kind="stable")
    if len(np.unique(numbers)) < len(numbers) or not np.array_equal(found[rows], expected):
        raise ValueError(f"the rows of {name} are not those of its events")
    return rows
