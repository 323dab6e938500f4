"""Write named tables, all at once or some events at a time. The output appears whole or not at all."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from trackfit import __version__
from trackfit.core.table import Table, Tables
from trackfit.io.atomic import FilePath, WriteError, atomic_file, atomic_folder
from trackfit.io.results import storage
from trackfit.io.results.storage import EVENTS, Encoded, Meta, Schema


def write_tables(path: FilePath, tables: Tables, meta: Meta) -> None:
    """Write tables that share their events, with a description that JSON can hold."""
    events = next(iter(tables.values())).events
    if len(np.unique(events)) < len(events):
        raise WriteError(f"Cannot write {path}: some events share a number. Give each its own.")
    with writing(path, schema_of(tables), meta, len(events)) as writer:
        writer.append(encode(path, tables))


def schema_of(tables: Tables) -> Schema:
    def form(column: np.ndarray) -> dict[str, Any]:
        return {"type": "str" if column.dtype.kind == "U" else column.dtype.name, "shape": list(column.shape[1:])}

    return {
        name: {"event": form(table.events)} | {key: form(table[key]) for key in table.columns if key != "event"}
        for name, table in tables.items()
    }


def encode(path: FilePath, tables: Tables) -> Encoded:
    """Some events in the form that a writer appends. This is most of the work, and any thread may do it."""
    numbers = next(iter(tables.values())).events
    counts = {storage.count_column(name): table.counts for name, table in tables.items() if name != EVENTS}
    own = tables[EVENTS].columns if EVENTS in tables else {}
    return storage.format_of(path).encode(tables | {EVENTS: Table(numbers, np.arange(len(numbers) + 1), own | counts)})


@contextmanager
def writing(
    path: FilePath, schema: Schema, meta: Meta, n_events: int, inputs: Sequence[Path] = (), drafts: Path | None = None
) -> Iterator[Any]:
    """A writer to `append` encoded events to. With `drafts`, unfinished output lies in that folder, and stays there."""
    check_output(path, inputs, list(schema))
    outdated = _replaced_tables(Path(path).expanduser(), schema)
    versions = {"format_version": storage.FORMAT_VERSION, "trackfit_version": __version__}
    text = json.dumps(meta | versions | {"n_events": n_events, "tables": schema}, indent=1, default=_plain)
    with (
        (atomic_folder if storage.is_folder(path) else atomic_file)(path, drafts) as draft,
        closing(storage.format_of(path).Writer(draft, storage.with_counts(schema), text)) as writer,
    ):
        yield writer
    for file in outdated:
        file.unlink(missing_ok=True)


def check_output(path: FilePath, inputs: Sequence[Path], tables: Sequence[str] = ()) -> None:
    """Refuse a wrong name or an input's. A job calls this before it has any results."""
    storage.format_of(path)
    for file in _files(Path(path).expanduser(), tables):
        if any(file.samefile(other) for other in inputs):
            raise WriteError(f"The output would replace the input {file}. Choose another name for it.")


def _replaced_tables(path: Path, schema: Schema) -> list[Path]:
    """Only earlier output of the same kind may be replaced. Returns those of its files that have no successor."""
    replaced = _files(path, list(schema))
    earlier = storage.table_names(path) if replaced else []
    own = _files(path, earlier) if earlier else []
    if foreign := [file for file in replaced if file not in own]:
        raise WriteError(f"{foreign[0]} exists and is not output of trackfit. Remove it, or choose another name.")
    if "hits" in earlier and "hits" not in schema:
        raise WriteError(f"{path} holds hits, which the output would replace. Choose another name for it.")
    return [file for file in own if file not in replaced and file.parent == path]


def _files(path: Path, tables: Sequence[str]) -> list[Path]:
    """The files that output with these tables consists of, as far as they exist and hold anything."""
    in_folder = [path / "meta.json", *(path / f"{name}.csv" for name in [EVENTS, *tables])]
    return [
        file for file in (in_folder if storage.is_folder(path) else [path]) if file.is_file() and file.stat().st_size
    ]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
