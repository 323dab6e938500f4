"""Tables as a folder: NAME.csv for each, and meta.json with the type and the shape of every column."""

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
from trackfit.io.results.storage import Columns, Encoded, Form, Meta, Schema, columns_of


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
            texts = column.tolist()
            escaped = {text: _escaped(text) or None for text in set(texts)}  # most columns repeat a few names
            cells[names[0]] = pl.Series([escaped[text] for text in texts], dtype=pl.String)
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
    is_escaped = version > 1  # format 1 has text as it came
    return {name: _read_file(folder / f"{name}.csv", forms, is_escaped) for name, forms in schema.items()}


def _escaped(text: str) -> str:
    """A spreadsheet runs a cell that starts with =, +, - or @ as a formula, even after blanks, unless an apostrophe
    comes first. Text that starts with an apostrophe gets another, so that reading can always take one off.
    """
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) or text[:1].isspace() else text


def _cell_names(key: str, shape: Sequence[int], is_escaped: bool = True) -> list[str]:
    """A matrix takes a column for each element: covariance_0_0, covariance_0_1, ..."""
    stem = _escaped(key) if is_escaped else key
    return ["_".join([stem, *map(str, index)]) for index in np.ndindex(*shape)]


def _read_file(path: Path, forms: dict[str, Form], is_escaped: bool) -> Columns:
    with path.open("rb") as file:
        file.seek(-1, io.SEEK_END)
        if file.read() != b"\n":
            raise ValueError(f"{path.name} ends within a row")
    cells = {key: _cell_names(key, form["shape"], is_escaped) for key, form in forms.items()}
    types = {cell: pl.Series(np.empty(0, forms[key]["type"])).dtype for key in forms for cell in cells[key]}
    frame = pl.read_csv(path, glob=False, infer_schema=False, schema_overrides=types)
    return {key: _joined_cells([frame[cell] for cell in cells[key]], forms[key], is_escaped) for key in forms}


def _joined_cells(cells: list[pl.Series], form: Form, is_escaped: bool) -> np.ndarray:
    """One column from those of the file. An empty cell is an empty text or NaN, and no whole number."""
    first = cells[0]
    if first.dtype == pl.String:
        return (first.str.strip_prefix("'") if is_escaped else first).fill_null("").to_numpy()
    if not first.dtype.is_float() and any(cell.has_nulls() for cell in cells):
        raise ValueError(f"a row has no {first.name}")
    return np.stack([cell.to_numpy() for cell in cells], axis=1).reshape(len(first), *form["shape"])
