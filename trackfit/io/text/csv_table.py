"""Text tables, read in blocks of whole lines so that a fault can be named by its line."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from trackfit.core.arrays import Floats, Ints
from trackfit.core.errors import TrackfitError
from trackfit.io.arrow import to_numpy
from trackfit.io.atomic import FilePath
from trackfit.io.names import position_sets
from trackfit.io.text.csv_layout import (
    COMMENT,
    COMMENT_STARTS,
    SAMPLE_ROWS,
    SPACES,
    TRAILING_COMMENT,
    Layout,
    find_layout,
    split_line,
)

BLOCK_BYTES = 1 << 21
HEAD_BYTES = 1 << 20  # titles, comments and the header must end within this, and no line may be longer
FEW_ROWS = 12
BYTE_ORDER_MARK = "\ufeff".encode()
MISSING = ["", "NA", "N/A", "n/a", "null", "NULL", "None", "#N/A"]
# Thousands are taken only where they cannot be decimals: 1 502, 1'502 and 1,502.0, but not 1,502.
_GROUPED = re.compile(r"^[-+]?\d{1,3}((,\d{3})+(?=\.)|(['\s]\d{3})+(?=\.|$))")


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, which start at this byte and line (from 0)."""

    text: bytes
    start: int
    line: int


@dataclass(frozen=True)
class Rows:
    columns: dict[str, NDArray[Any]]
    lines: Ints  # of each row, in its block
    repeats_header: bool = False


class TextTable:
    """A file of comma-separated values or the like, perhaps compressed by gzip."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        self.compressed = self.path.suffix.lower() == ".gz"
        with self.open() as file:
            head = file.read(HEAD_BYTES)
        if b"\0" in head:
            raise TrackfitError(f"{path} is not a text table in UTF-8. Save it as CSV (UTF-8), or give a ROOT file.")
        self.newline = b"\n" if b"\n" in head else b"\r"
        self.layout, self.start = _study_head(head, self.newline, str(path))
        self.types = {name: self._type(name) for name in self.layout.names}

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            with gzip.open(self.path) if self.compressed else self.path.open("rb") as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TrackfitError(f"{self.path} is truncated or damaged ({error}). Copy or make it again.") from error
        except OSError as error:
            raise TrackfitError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from error

    def blocks(self) -> Iterator[Block]:
        """All the data, in at least one block."""
        start, line, rest = self.start, self.layout.first_line, b""
        with self.open() as file:
            file.seek(start)
            while len(text := rest + file.read(BLOCK_BYTES)) == len(rest) + BLOCK_BYTES:
                end = text.rfind(self.newline) + 1
                if len(text) - end > HEAD_BYTES:
                    raise TrackfitError(f"{self.path} has a line of over {HEAD_BYTES} bytes. Give each hit a line.")
                yield Block(text[:end], start, line)
                start, line, rest = start + end, line + self.count_lines(text[:end]), text[end:]
            yield Block(text, start, line)

    def count_lines(self, text: bytes) -> int:
        ends = np.count_nonzero(np.frombuffer(text, np.uint8) == self.newline[0])
        return int(ends) + (bool(text) and not text.endswith(self.newline))

    def parse(self, block: Block, names: Sequence[str]) -> Rows:
        """The named columns of a block, as int64, float64 (NaN where a cell is empty) or text."""
        types = {name: self.types[name] for name in names}
        if not _may_have_comments(block.text):
            try:
                table = self._read(block.text, self.layout.separator, types)
                if table.num_rows == self.count_lines(block.text) and not any(c.null_count for c in table.columns):
                    return Rows({name: to_numpy(table[name]) for name in names}, np.arange(table.num_rows))
            except pa.ArrowInvalid:
                pass
        return self._parse_untidy(block, types)

    def _type(self, name: str) -> pa.DataType:
        if not self.layout.is_numeric(name):
            return pa.string()
        sample = self.layout.sample[self.layout.names.index(name)]
        return pa.int64() if sample and "".join(sample).replace("-", "").isdigit() else pa.float64()

    def _read(self, text: bytes, separator: str, types: dict[str, pa.DataType]) -> pa.Table:
        if not text:
            return pa.schema(types).empty_table()
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=self.layout.names, use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=self.layout.decimal,
                null_values=MISSING,
                check_utf8=False,
            ),
            memory_pool=pa.system_memory_pool(),  # Arrow's own keeps freed memory from the rest of the program
        )

    def _parse_untidy(self, block: Block, types: dict[str, pa.DataType]) -> Rows:
        """Drop comments and empty rows and even out the separators. If numbers still fail, look at each."""
        text = block.text.decode("utf-8", "replace").replace("\u2212", "-").replace("\xa0", " ").replace("\ufeff", "")
        lines = text.split(self.newline.decode())
        header = (self.layout.header or "").strip()
        places = [place for place, line in enumerate(lines) if line.strip(' \t\r,;|"\x1a')]
        kept = [place for place in places if lines[place].strip() != header]
        repeats_header = len(kept) < len(places)
        if _may_have_comments(block.text):
            kept = [place for place in kept if not COMMENT.match(lines[place])]
            lines = [TRAILING_COMMENT.sub("", line) if "#" in line else line for line in lines]
        rows = self._even_out([lines[place].rstrip("\r") for place in kept])
        separator = "\t" if self.layout.separator == SPACES else self.layout.separator
        numbers = np.array(kept, np.int64)
        try:
            table = self._read("\n".join(rows).encode(), separator, types)
            if table.num_rows == len(rows):
                return Rows({name: to_numpy(table[name]) for name in types}, numbers, repeats_header)
        except pa.ArrowInvalid:
            pass
        return Rows(self._parse_cells(rows, separator, types, numbers + block.line), numbers, repeats_header)

    def _even_out(self, rows: list[str]) -> list[str]:
        if self.layout.separator == SPACES:
            return ["\t".join(re.findall(r'"[^"]*"|\S+', row) if '"' in row else row.split()) for row in rows]
        separator, needed = self.layout.separator, len(self.layout.names) - 1
        if rows and rows[0].count(separator) > needed:  # spreadsheets pad rows with empty cells
            return [row.removesuffix(separator * (row.count(separator) - needed)) for row in rows]
        return rows

    def _parse_cells(
        self, rows: list[str], separator: str, types: dict[str, pa.DataType], lines: Ints
    ) -> dict[str, NDArray[Any]]:
        names = self.layout.names
        cells = [split_line(row.replace("\r", " "), separator) for row in rows]
        for line, row in zip(lines, cells, strict=True):
            if len(row) < len(names) or any(row[len(names) :]):
                advice = "The file may be truncated; mend" if len(row) < len(names) else "Mend"
                raise TrackfitError(
                    f"{self.path}, line {line + 1}: {len(names)} values are expected, but it has {len(row)}. "
                    f"{advice} or remove that line."
                )
        columns = {name: [row[place] for row in cells] for place, name in enumerate(names) if name in types}
        return {
            name: np.array(columns[name], str) if kind == pa.string() else self._numbers(columns[name], name, lines)
            for name, kind in types.items()
        }

    def _numbers(self, cells: list[str], name: str, lines: Ints) -> NDArray[Any]:
        if all(cell.lstrip("+-").isdecimal() and len(cell) <= len(str(2**64)) for cell in cells):
            for whole in (np.int64, np.uint64):
                try:
                    return np.array([int(cell) for cell in cells], whole)
                except (OverflowError, ValueError):
                    continue
        swap = str.maketrans(",._", ".,?") if self.layout.decimal == "," else str.maketrans("_", "?")
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = np.nan if cell in MISSING else float(_GROUPED.sub(_ungroup, cell.translate(swap)))
            except ValueError:
                marked = re.fullmatch(r"[-+\d.,' ]*\d", cell)
                advice = (
                    f'Use "{self.layout.decimal}" for decimals, and no thousands separators' if marked else "Mend it"
                )
                raise TrackfitError(
                    f'{self.path}, line {lines[row] + 1}: "{cell}" in column {name} is not a number. {advice}.'
                ) from None
        return values


def _may_have_comments(text: bytes) -> bool:
    """A single byte is sought many times faster than two, and is seldom there."""
    return any(mark[:1] in text and mark in text for mark in COMMENT_STARTS)


def _ungroup(match: re.Match[str]) -> str:
    return re.sub(r"[,'\s]", "", match[0])


def _study_head(head: bytes, newline: bytes, where: str) -> tuple[Layout, int]:
    """The layout, and the byte at which the data start. With a file for each event, a plain one must cost little."""
    with suppress(TrackfitError):
        layout, start = _layout_of(_first_lines(head, newline, FEW_ROWS), where)
        has_points = layout.decimal == "." and any("." in "".join(column) for column in layout.sample)
        if has_points and len(layout.sample[0]) > FEW_ROWS // 2 and position_sets(layout.names):
            return layout, start
    return _layout_of(_first_lines(head, newline, SAMPLE_ROWS), where)


def _layout_of(lines: list[bytes], where: str) -> tuple[Layout, int]:
    layout = find_layout([line.decode("utf-8-sig", "replace").rstrip("\r\n") for line in lines], where)
    mark = len(BYTE_ORDER_MARK) if lines[0].startswith(BYTE_ORDER_MARK) else 0
    return layout, sum(map(len, lines[: layout.first_line])) or mark


def _first_lines(head: bytes, newline: bytes, most_rows: int) -> list[bytes]:
    """The lines up to a sample of data, each with its ending."""
    lines, start, rows = [], 0, 0
    while start < len(head) and rows < most_rows:
        end = head.find(newline, start) + 1
        if not end and len(head) == HEAD_BYTES:
            break
        lines.append(head[start : end or len(head)])
        start += len(lines[-1])
        rows += re.match(rb"\s*[^#%]*\d", lines[-1]) is not None
    return lines


def read_csv_columns(path: FilePath) -> dict[str, NDArray[Any]]:
    """A text table in any ordinary layout. Columns keep the header's names, or are "0", "1", ... if there is none."""
    table = TextTable(path)
    blocks = [table.parse(block, table.layout.names).columns for block in table.blocks()]
    return {name: np.concatenate([block[name] for block in blocks]) for name in table.layout.names}


def require_numbers(values: NDArray[Any], name: str, path: FilePath) -> Floats:
    """A column of `read_csv_columns` that must have a finite number in every row."""
    if len(values) and values.dtype.kind not in "iuf":
        raise TrackfitError(f'{path}: column "{name}" holds text. Mend it, or leave it out.')
    numbers = values.astype(float)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise TrackfitError(f'{path}: column "{name}" has no finite number in data row {bad[0] + 1}. Mend it.')
    return numbers
