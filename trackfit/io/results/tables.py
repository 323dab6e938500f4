"""Named tables on disk: a folder of CSV files, a ROOT file or a Parquet file, by the name's ending."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from trackfit import __version__
from trackfit.core.arrays import offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.atomic import FilePath, WriteError, atomic_file, atomic_folder
from trackfit.io.events.hit_columns import Columns, are_distinct, event_starts

FORMAT_VERSION = 1
EVENTS = "events"  # the table with one row for each event, through which events with no rows elsewhere survive
Tables = Mapping[str, Table]
Encoded = dict[str, Columns]  # for each table, plain arrays that one format's writer understands
Schema = dict[str, dict[str, dict[str, Any]]]  # table -> column -> its "type" and the "shape" of one row


def format_of(path: FilePath) -> Any:
    """The module that stores tables under this name. Each has `encode`, `Writer`, `read_meta` and `read_columns`."""
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".gz") and not Path(path).is_dir():
        raise WriteError(f"{path}: the output is several tables. Name a folder for CSV, or a .root or .parquet file.")
    return import_module(f"trackfit.io.results.{ {'.root': 'root', '.parquet': 'parquet'}.get(suffix, 'csv') }_output")


def write_tables(path: FilePath, tables: Tables, meta: Mapping[str, Any]) -> None:
    """Write tables that share their events, with a description that JSON can hold: all of it, or nothing."""
    for table in tables.values():
        if not are_distinct(table.events):
            raise WriteError(f"Cannot write {path}: some events share a number. Give each its own.")
    with writing(path, schema_of(tables), meta) as writer:
        writer.append(encode(path, tables))


def encode(path: FilePath, tables: Tables) -> Encoded:
    """Some events in the form that `writing` takes. This is most of the work, and any thread may do it."""
    events = next(iter(tables.values())).events
    return format_of(path).encode({EVENTS: Table(events, np.arange(len(events) + 1), {})} | dict(tables))


def schema_of(tables: Tables) -> Schema:
    return {
        name: {
            key: {"type": "str" if column.dtype.kind == "U" else column.dtype.name, "shape": list(column.shape[1:])}
            for key, column in table.columns.items()
            if key != "event"
        }
        for name, table in tables.items()
    }


@contextmanager
def writing(path: FilePath, schema: Schema, meta: Mapping[str, Any], inputs: Sequence[Path] = ()) -> Iterator[Any]:
    """A writer to `append` encoded events to. `meta` is stored as it stands at the end."""
    storage = format_of(path)
    stale = _check_replacement(Path(path).expanduser(), schema, inputs)
    with (atomic_folder if storage.IS_FOLDER else atomic_file)(path) as draft:
        writer = storage.Writer(draft, {EVENTS: {}} | schema)
        try:
            yield writer
            versions = {"format_version": FORMAT_VERSION, "trackfit_version": __version__}
            others = {key: value for key, value in meta.items() if key not in versions}
            writer.finish(json.dumps(versions | others | {"tables": schema}, indent=1, default=_plain))
        finally:
            writer.close()
    for file in stale:
        file.unlink(missing_ok=True)


def read_tables(path: FilePath) -> tuple[dict[str, Table], dict[str, Any]]:
    """What `write_tables` wrote. The description gains `format_version` and `trackfit_version`."""
    path = Path(path).expanduser()
    if not path.exists():
        raise TrackfitError(f"{path} does not exist. Check the path.")
    meta = read_meta(path)
    if meta is None:
        raise TrackfitError(f"{path} is not output of trackfit, or is damaged. Give what `-o` or `write` made.")
    if meta["format_version"] > FORMAT_VERSION:
        raise TrackfitError(f"{path} was written by trackfit {meta['trackfit_version']}. Upgrade to read it.")
    schema = meta.pop("tables")
    try:
        stored = format_of(path).read_columns(path, {EVENTS: {}} | schema)
        return {name: _table(stored[name], schema[name], stored[EVENTS]["event"]) for name in schema}, meta
    except TrackfitError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise TrackfitError(f"{path} is damaged or was changed ({error}). Write it again.") from error


def read_meta(path: Path) -> dict[str, Any] | None:
    """The description in trackfit's output; None for anything else."""
    storage = format_of(path)
    try:
        meta = json.loads(storage.read_meta(path))
    except Exception:
        return None
    return meta if isinstance(meta, dict) and {"format_version", "tables"} <= set(meta) else None


def _table(stored: Columns, columns: dict[str, dict[str, Any]], events: Any) -> Table:
    """Rows go to their events by number, so a file that was sorted or filtered since still reads rightly."""
    order = np.argsort(events)
    starts = event_starts({"event": stored["event"]})
    places = order[np.searchsorted(events, stored["event"][starts], sorter=order)]
    if not np.array_equal(events[places], stored["event"][starts]):
        raise ValueError("it has rows of an event that its list of events lacks")
    places = np.repeat(places, np.diff(starts, append=len(stored["event"])))
    rows = slice(None) if (places[1:] >= places[:-1]).all() else np.argsort(places, kind="stable")
    values = {
        key: np.require(stored[key], form["type"], "W").reshape(len(places), *form["shape"])[rows]
        for key, form in columns.items()
    }
    return Table(np.array(events, np.int64), offsets_of(np.bincount(places, minlength=len(events))), values)


def check_output(path: FilePath, inputs: Sequence[Path]) -> None:
    """Refuse at once what would otherwise be refused only when the first events are ready."""
    _check_replacement(Path(path).expanduser(), None, inputs)


def _check_replacement(path: Path, schema: Schema | None, inputs: Sequence[Path]) -> list[Path]:
    """Only earlier output of the same kind may be replaced. Returns those of its files that have no successor."""
    storage = format_of(path)
    files = [file for file in storage.files(path, [EVENTS, *(schema or ())]) if file.is_file() and file.stat().st_size]
    for file in files:
        if any(file.samefile(other) for other in inputs):
            raise WriteError(f"The output would replace the input {file}. Choose another name for it.")
    if not files or schema is None:
        return []
    earlier = (read_meta(path) or {}).get("tables")
    own = [] if earlier is None else storage.files(path, [EVENTS, *earlier])
    foreign = [file for file in files if file not in own]
    if foreign:
        raise WriteError(f"{foreign[0]} exists and is not output of trackfit. Remove it, or choose another name.")
    if "hits" in (earlier or ()) and "hits" not in schema:
        raise WriteError(f"{path} holds hits, which the output would replace. Choose another name for it.")
    return [file for file in own if file not in files and file.parent == path and file.exists()]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
