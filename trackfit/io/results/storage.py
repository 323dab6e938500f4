"""What the stored formats have in common: a folder of CSV files, a ROOT file or a Parquet file, by the name's ending.

Each format is a module with `encode`, `Writer`, `recover`, `read_metas` and `read_columns`. Every table has a column
`event`, and the table `events` says how many rows each event has in each of the others. So output that was joined end
to end can be divided into events whatever their numbers, and a missing row is noticed.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from trackfit.core.table import Table
from trackfit.io.atomic import FilePath, WriteError

FORMAT_VERSION = 2
EVENTS = "events"
FORMATS = {".root": "root_file", ".parquet": "parquet_file"}

Columns = dict[str, NDArray[Any]]
Encoded = dict[Any, NDArray[Any]]  # some events, as plain arrays that one format's writer understands
Form = dict[str, Any]  # of a column: its "type", and the "shape" of one row
Schema = dict[str, dict[str, Form]]  # by table and column
Meta = dict[str, Any]  # describes what one job wrote: versions, settings, `n_events`, and the schema as `tables`


def format_of(path: FilePath) -> Any:
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".gz") and not Path(path).is_dir():
        raise WriteError(f"{path}: the output is several tables. Name a folder for CSV, or a .root or .parquet file.")
    return import_module(f"trackfit.io.results.{FORMATS.get(suffix, 'csv_folder')}")


def is_folder(path: FilePath) -> bool:
    return Path(path).suffix.lower() not in FORMATS


def columns_of(table: Table) -> Columns:
    """A table as flat rows, which begin with their event's number."""
    return {"event": table.row_events} | {key: table[key] for key in table.columns if key != "event"}


def count_column(table: str) -> str:
    """The column of `events` with each event's number of rows in another table."""
    return f"rows_in_{table}"


def with_counts(schema: Schema) -> Schema:
    """The tables as they are stored."""
    counts = {count_column(name): {"type": "int64", "shape": []} for name in schema if name != EVENTS}
    numbers = {"event": next(iter(schema.values()))["event"]}
    return schema | {EVENTS: schema.get(EVENTS, numbers) | counts}


def read_metas(path: Path) -> list[Meta]:
    """The description of each job in trackfit's output: several if hadd joined them, and none for any other file."""
    storage = format_of(path)
    try:
        return [meta for meta in storage.read_metas(path) if {"format_version", "tables"} <= meta.keys()]
    except Exception:  # each library has errors of its own for a file that is not what its name says
        return []


def table_names(path: Path) -> list[str]:
    """The tables of trackfit's output; none for any other file."""
    return [name for meta in read_metas(path)[:1] for name in meta["tables"]]
