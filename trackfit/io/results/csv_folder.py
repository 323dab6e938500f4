"""Tables as a folder: NAME.csv for each, and meta.json.

A spreadsheet runs a cell that starts with =, +, - or @ as a formula, even after blanks. Such text is written behind an
apostrophe, and so is text that starts with an apostrophe, so that reading can always take the first one off.
"""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from trackfit.core.processes import safe_after_fork
from trackfit.core.table import Tables
from trackfit.io.results.storage import Columns, Encoded, Meta, Schema, columns_of


@safe_after_fork
def encode(tables: Tables) -> Encoded:
    return {name: as_csv(columns_of(table)) for name, table in tables.items() if table.offsets[-1]}


@safe_after_fork
def as_csv(columns: Columns, with_header: bool = False) -> np.ndarray:
    """The bytes of a line for each row. Numbers get the fewest digits that read back exactly."""
    cells: dict[str, Any] = {}
    for key, column in columns.items():
        names = _cell_names(key, column.shape[1:])
        if column.dtype.kind == "U":  # polars would put quotes around an empty text, but writes nothing for None
            cells[names[0]] = pl.Series([_as_text(text) if text else None for text in column.tolist()], dtype=pl.String)
        else:
            cells |= dict(zip(names, column.reshape(len(column), len(names)).T, strict=True))
    text: Any = _Pieces()
    pl.DataFrame(cells).write_csv(text, include_header=with_header)
    return np.frombuffer(b"".join(text), np.uint8)


class _Pieces(list):
    """A file that keeps what polars hands it, mostly in one piece. BytesIO's copy would add a fifth to the time."""

    def write(self, piece: bytes) -> int:
        self.append(piece)
        return len(piece)

    def flush(self) -> None:
        """Nothing is buffered."""


class Writer:
    def __init__(self, folder: Path, schema: Schema, meta: str) -> None:
        self.path = folder
        (folder / "meta.json").write_text(meta + "\n", encoding="utf-8")
        for name, forms in schema.items():
            header = [cell for key, form in forms.items() for cell in _cell_names(key, form["shape"])]
            with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(header)

    def append(self, encoded: Encoded) -> None:
        for name, text in encoded.items():
            with (self.path / f"{name}.csv").open("ab") as file:
                file.write(text.data)

    def keep(self, encoded: Encoded) -> dict[str, list[int]]:
        """Where `recover` finds the events that were appended last: the first byte and the length in each file."""
        ends = {name: (self.path / f"{name}.csv").stat().st_size for name in encoded}
        return {name: [ends[name] - len(text), len(text)] for name, text in encoded.items()}

    def close(self) -> None:
        """No file stays open between calls."""


def recover(folder: Path, places: dict[str, list[int]]) -> Encoded:
    return {
        name: np.fromfile(folder / f"{name}.csv", np.uint8, count=length, offset=start)
        for name, (start, length) in places.items()
    }


def read_metas(folder: Path) -> list[Meta]:
    return [json.loads((folder / "meta.json").read_text(encoding="utf-8"))]


@safe_after_fork
def read_columns(folder: Path, schema: Schema, version: int) -> dict[str, Columns]:
    return {
        name: _read_file(folder / f"{name}.csv", forms, has_apostrophes=version > 1) for name, forms in schema.items()
    }


def _as_text(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) or text[:1].isspace() else text


def _cell_names(key: str, shape: Sequence[int], has_apostrophes: bool = True) -> list[str]:
    """A matrix takes a column for each element: covariance_0_0, covariance_0_1, ..."""
    stem = _as_text(key) if has_apostrophes else key
    return ["_".join([stem, *map(str, index)]) for index in np.ndindex(*shape)]


def _read_file(path: Path, forms: dict, has_apostrophes: bool) -> Columns:
    with path.open("rb") as file:
        file.seek(-1, io.SEEK_END)
        if file.read() != b"\n":
            raise ValueError(f"{path.name} ends within a row")
    cells = {key: _cell_names(key, form["shape"], has_apostrophes) for key, form in forms.items()}
    types = {key: pl.Series(np.empty(0, form["type"])).dtype for key, form in forms.items()}
    cell_types = {cell: types[key] for key in forms for cell in cells[key]}
    frame = pl.read_csv(path, glob=False, infer_schema=False, schema_overrides=cell_types)
    columns = {}
    for key, names in cells.items():
        if types[key] == pl.String:
            texts = frame[names[0]].fill_null("")
            columns[key] = (texts.str.strip_prefix("'") if has_apostrophes else texts).to_numpy()
        elif types[key].is_float() or not any(frame[name].has_nulls() for name in names):  # an empty float is NaN
            values = np.stack([frame[name].to_numpy() for name in names], axis=1)
            columns[key] = values.reshape(len(frame), *forms[key]["shape"])
        else:
            raise ValueError(f"{path.name} has a row with no {key}")
    return columns
