"""Tables as a folder: NAME.csv for each, with a leading `event` column, and meta.json."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from trackfit.core.table import Table
from trackfit.io.arrow import to_numpy
from trackfit.io.events.hit_columns import Columns
from trackfit.io.results.tables import Encoded, Schema, Tables
from trackfit.io.text.csv_text import format_rows

IS_FOLDER = True
META = "meta.json"


def files(path: Path, tables: Iterable[str]) -> list[Path]:
    return [*(path / f"{name}.csv" for name in tables), path / META]


def encode(tables: Tables) -> Encoded:
    return {name: _lines(table) for name, table in tables.items()}


def _lines(table: Table) -> Columns:
    """The text stays in pieces, since joining them would double its memory. Their keys sort in their order."""
    columns = [column for key, column in table.columns.items() if key != "event"]
    pieces = format_rows([table.row_events, *columns])
    return {f"{place:09}": piece for place, piece in enumerate(pieces)}


def _cell_names(key: str, shape: Sequence[int]) -> list[str]:
    """A matrix takes a column for each element: covariance_0_0, covariance_0_1, ..."""
    return ["_".join([key, *map(str, index)]) for index in np.ndindex(*shape)]


class Writer:
    def __init__(self, folder: Path, schema: Schema) -> None:
        self.path = folder
        for name, columns in schema.items():
            header = io.StringIO()
            cells = [cell for key, form in columns.items() for cell in _cell_names(key, form["shape"])]
            csv.writer(header, lineterminator="\n").writerow(["event", *cells])
            (folder / f"{name}.csv").write_bytes(header.getvalue().encode())

    def append(self, encoded: Encoded) -> dict[str, list[int]]:
        """Returns the places for `recover`: the first byte and the length in each file."""
        places = {}
        for name, arrays in encoded.items():
            with (self.path / f"{name}.csv").open("ab") as file:
                places[name] = [file.tell(), sum(file.write(piece.data) for piece in arrays.values())]
        return places

    def finish(self, meta: str) -> None:
        (self.path / META).write_text(meta + "\n", encoding="utf-8")

    def close(self) -> None:
        """No file stays open between calls."""


def recover(path: Path, places: dict[str, list[int]]) -> Encoded:
    """What was appended, from output that may be unfinished."""
    return {
        name: {"text": np.fromfile(path / f"{name}.csv", np.uint8, count=length, offset=start)}
        for name, (start, length) in places.items()
    }


def read_meta(path: Path) -> str:
    return (path / META).read_text(encoding="utf-8")


def read_columns(path: Path, schema: Schema) -> dict[str, Columns]:
    return {name: _read_file(path / f"{name}.csv", columns) for name, columns in schema.items()}


def _read_file(path: Path, columns: dict) -> Columns:
    forms: dict = {"event": {"type": "int64", "shape": []}} | columns
    cells = {key: _cell_names(key, form["shape"]) for key, form in forms.items()}
    types = {cell: pa.from_numpy_dtype(np.dtype(form["type"])) for key, form in forms.items() for cell in cells[key]}
    rows = pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
    )
    return {key: np.stack([to_numpy(rows[cell]) for cell in names], axis=1) for key, names in cells.items()} | {
        "event": to_numpy(rows["event"])
    }
