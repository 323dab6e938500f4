"""A text table, perhaps compressed by gzip, as a store. It is read in blocks of whole lines."""

import gzip
import re
import weakref
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Floats, Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.processes import can_use_polars
from trackfit.io.atomic import FilePath
from trackfit.io.formats.containers import Column, Shape
from trackfit.io.formats.store import Batch, FileStore, explain_read_errors
from trackfit.io.names import position_sets
from trackfit.io.quantities import AXES
from trackfit.io.request import Choices, Request
from trackfit.io.text.csv_layout import SAMPLE_ROWS, Layout, Sample, count_numbers, find_layout
from trackfit.io.text.csv_table import MISSING, count_lines, data_lines, made_regular, parse_cells, parse_regular
from trackfit.io.text.headerless import guess_columns

BLOCK_BYTES = 1 << 21
HEAD_BYTES = 1 << 20  # titles, comments and the header must end within this, and no line may be longer
SMALL_BYTES = 1 << 18  # less text than this is read cell by cell far sooner than polars is imported
FEW_ROWS = 12


class TextStore(FileStore):
    is_text = True

    def __init__(self, name: str, request: Request) -> None:
        self.is_sequential = name.lower().endswith(".gz")
        self.SIGNATURE = ("gzip", b"\x1f\x8b") if self.is_sequential else ("text", b"")
        super().__init__(name, request)
        with explain_read_errors(name), self._bytes() as file:
            head = file.read(HEAD_BYTES)
        if b"\0" in head:
            raise TrackfitError(f"{name} is not a text table in UTF-8. Save it as CSV (UTF-8), or check its name.")
        self.newline = b"\n" if b"\n" in head else b"\r"
        self.layout, sample, titles = self._study(head.replace(self.newline, b"\n"))
        self.shapes = {name: Shape.LIST if name in self.layout.lists else Shape.VALUE for name in sample}
        self.types = {name: _type_of(cells, self.layout.lists.get(name)) for name, cells in sample.items()}
        gapped = {name: cells for name, cells in sample.items() if not set(MISSING).isdisjoint(cells)}
        self._between_gaps = {name: [cell for cell in gapped[name] if cell not in MISSING] for name in gapped}
        self.unnamed = (sample, titles) if all(map(str.isdigit, sample)) else None
        self.first_byte = sum(map(len, titles)) or len(head) - len(head.removeprefix(BOM_UTF8))
        self._starts = [(0, self.first_byte, self.layout.first_line)]  # the entry, byte and line of each block

    def open(self) -> Any:
        """This one stays open for `load`, as gzip reaches a place only by unpacking all before it."""
        file, lock = self._bytes(), Lock()
        weakref.finalize(lock, file.close)
        return file, lock

    def _bytes(self) -> Any:
        return gzip.open(self.path) if self.is_sequential else open(self.path, "rb")

    def resolve(self, choices: Choices) -> Choices:
        if self.unnamed is None or any(axis in choices for axis in AXES):
            return choices
        return guess_columns(*self.unnamed, choices, self.name) | dict(choices)

    def sample(self, name: str) -> Column:
        if name in self.layout.lists:
            return self._parse(next(self._blocks(), b""), [name], self.layout.first_line)[name]
        is_blank = self._between_gaps.get(name) == [] and self.types[name] is not str
        return Column(np.full(1, np.nan) if is_blank else np.empty(0, self.types[name]))

    def allow_gaps(self, name: str) -> None:
        """In any other column, NA or None may be a word that the user wants to keep."""
        if name in self._between_gaps and name not in self.layout.lists:
            self.types[name] = _type_of(self._between_gaps[name], None)

    def scan(self, names: Sequence[str]) -> Iterator[Batch]:
        """This also finds where the blocks lie, so it comes before any `read`."""
        entry, byte, line = self._starts[0]
        for block, text in enumerate(self._blocks(), 1):
            batch = self._parse(text, names, line)
            entry, byte, line = entry + batch[names[0]].entries, byte + len(text), line + count_lines(text)
            self._starts[block : block + 1], self.entries = [(entry, byte, line)], entry
            yield batch

    def edges(self, name: str) -> Ints:
        return np.array(self._starts)[:, 0]

    def load(self, names: Sequence[str], start: int, stop: int) -> Batch:
        first, last = self._block_of(start), self._block_of(stop - 1) + 1
        batch = self._parse(self._text(first, last), names, self._starts[first][2])
        if batch[names[0]].entries != stop - start:
            raise TrackfitError(f"{self.name} changed while it was read. Start again when it is complete.")
        return batch

    def locate(self, entry: int) -> str:
        block = self._block_of(entry)
        first_entry, _, line = self._starts[block]
        place = list(data_lines(self._text(block, block + 1), self.layout))[entry - first_entry]
        return f"{self.name}, line {line + place + 1}"

    def _block_of(self, entry: int) -> int:
        return bisect_right(self._starts, entry, key=lambda start: start[0]) - 1

    def _text(self, first: int, last: int) -> bytes:
        start, stop = self._starts[first][1], self._starts[last][1]
        file, lock = self.file
        with lock:
            file.seek(start)
            return file.read(stop - start).replace(self.newline, b"\n")

    def _blocks(self) -> Iterator[bytes]:
        rest = b""
        with explain_read_errors(self.name), self._bytes() as file:
            file.seek(self.first_byte)
            while len(text := rest + file.read(BLOCK_BYTES).replace(self.newline, b"\n")) == len(rest) + BLOCK_BYTES:
                end = text.rfind(b"\n") + 1
                if len(text) - end > HEAD_BYTES:
                    raise TrackfitError(f"{self.name} has a line of over {HEAD_BYTES} bytes. Give each hit a line.")
                yield text[:end]
                rest = text[end:]
            yield text

    def _parse(self, text: bytes, names: Sequence[str], line: int) -> Batch:
        types = {name: self.types[name] for name in names}
        is_large = len(text) > SMALL_BYTES and can_use_polars()
        if is_large and (batch := parse_regular(text, self.layout, types)):
            return batch
        self.repeats_header |= bool(self.layout.header) and str(self.layout.header).encode() in text
        lines = data_lines(text, self.layout)
        rows = list(lines.values())
        if is_large and rows and (batch := parse_regular(made_regular(rows, self.layout), self.layout, types)):
            return batch
        return parse_cells(rows, self.layout, types, lambda row: f"{self.name}, line {line + list(lines)[row] + 1}")

    def _study(self, head: bytes) -> tuple[Layout, Sample, list[bytes]]:
        """The layout, a sample, and the lines above the data. A few rows do for a plain file, as there may be many."""
        with suppress(TrackfitError):
            layout, sample, _ = study = self._study_rows(head, FEW_ROWS)
            has_points = layout.decimal == "." and any("." in "".join(cells) for cells in sample.values())
            if has_points and len(sample[layout.names[0]]) > FEW_ROWS // 2 and position_sets(layout.names):
                return study
        return self._study_rows(head, SAMPLE_ROWS)

    def _study_rows(self, head: bytes, rows: int) -> tuple[Layout, Sample, list[bytes]]:
        lines = _first_lines(head, rows + (self.request.header if isinstance(self.request.header, int) else 0))
        decoded = [line.decode("utf-8-sig", "replace").rstrip("\r\n") for line in lines]
        layout, sample = find_layout(decoded, self.request, self.name)
        return layout, sample, lines[: layout.first_line]


def _first_lines(head: bytes, most_rows: int) -> list[bytes]:
    """The lines up to a sample of data, each with its ending."""
    lines, rows = [], 0
    for line in BytesIO(head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n") + 1]):
        lines.append(line)
        rows += re.match(rb"[^#%]*\d", line) is not None
        if rows == most_rows:
            break
    return lines


def _type_of(cells: list[str], list_separator: str | None) -> type:
    """A few words among numbers are mistakes, and do not make it a column of text."""
    cells = [part for cell in cells for part in (cell.split(list_separator) if list_separator else [cell]) if part]
    if 2 * count_numbers(cells) < len(cells):
        return str
    return int if "".join(cell for cell in cells if cell not in MISSING).replace("-", "").isdigit() else float


def read_csv_columns(path: FilePath, request: Request | None = None) -> dict[str, NDArray[Any]]:
    """A text table in any ordinary layout. Columns keep the header's names, or are "0", "1", ... if there is none."""
    store = TextStore(str(path), request or Request())
    names = [name for name, shape in store.shapes.items() if shape is Shape.VALUE]
    batches = list(store.scan(names))
    return {name: Column.join([batch[name] for batch in batches]).values for name in names}


def require_numbers(values: NDArray[Any], name: str, path: FilePath) -> Floats:
    """A column of `read_csv_columns` that must have a finite number in every row."""
    if len(values) and values.dtype.kind not in "iuf":
        raise TrackfitError(f'{path}: column "{name}" holds text. Mend it, or leave it out.')
    numbers = values.astype(float)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise TrackfitError(f'{path}: column "{name}" has no finite number in data row {bad[0] + 1}. Mend it.')
    return numbers
