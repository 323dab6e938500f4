"""From lines of text to columns. polars parses regular rows; the rest are read cell by cell, and faults named."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.core.errors import TrackfitError
from trackfit.io.formats.containers import Column, require_exact
from trackfit.io.formats.store import Batch
from trackfit.io.text.csv_layout import COMMENT, SPACES, TRAILING_COMMENT, Layout, split_line

Types = Mapping[str, type]  # int, float or str for each column; whole numbers may turn out to be floats
Locate = Callable[[int], str]

MISSING = ["", "NA", "N/A", "n/a", "null", "NULL", "None", "#N/A"]
COMMENT_STARTS = (b"#", b"%", b"//", b"```")
_COMMENT_MARK = re.compile("[#%/`]")
_GROUPED = re.compile(r"[-+]?\d{1,3}([,'\s]\d{3})+(\.|$)")


def parse_regular(text: bytes, layout: Layout, types: Types) -> Batch | None:
    """None unless each line is a full row, with a plain number in each cell that should have one."""
    import polars as pl

    separator, width = layout.separator.encode(), len(layout.names)
    if may_have_comments(text) or (layout.decimal == "," and b"." in text) or layout.lists.keys() & types.keys():
        return None
    kinds = {int: pl.Int64, float: pl.Float64, str: pl.String}
    # polars counts a row's cells only if it reads them all. Without quotes, counting separators is quicker.
    places = None if b'"' in text else sorted(map(layout.names.index, types))
    try:
        frame = pl.read_csv(
            text,
            has_header=False,
            schema={name: kinds[types.get(name, str)] for name in layout.names},
            columns=places,
            separator=layout.separator,
            decimal_comma=layout.decimal == ",",
            encoding="utf8-lossy",
        )
    except pl.exceptions.PolarsError:
        return None
    lines = count_lines(text)
    is_full = count_bytes(text, separator) == lines * (width - 1) if places else not frame[:, -1].has_nulls()
    if not is_full or len(frame) != lines or all(frame[name].has_nulls() for name in types):
        return None
    for name in types:
        if types[name] is int and frame[name].has_nulls():
            require_exact(frame[name].to_numpy(), f"Column {name}")
    texts = {name: frame[name].fill_null("").str.strip_chars() for name in types if types[name] is str}
    return {
        name: Column(texts[name].to_numpy().astype(str) if name in texts else frame[name].to_numpy()) for name in types
    }


def data_lines(text: bytes, layout: Layout) -> dict[int, str]:
    """The lines that are no comment, header or empty row, by their place."""
    plain = text.decode("utf-8", "replace").replace("\u2212", "-").replace("\xa0", " ").replace("\ufeff", "")
    filler = " \r\x1a" if layout.lists else ' \t\r\x1a,;|"'  # Geant4 writes empty vectors for an event with no hits
    lines = plain.split("\n")
    if may_have_comments(text):
        for place in [place for place, line in enumerate(lines) if _COMMENT_MARK.search(line)]:
            lines[place] = "" if COMMENT.match(lines[place]) else TRAILING_COMMENT.sub("", lines[place])
    return {place: line for place, line in enumerate(lines) if line.strip(filler) and line.strip() != layout.header}


def made_regular(lines: list[str], layout: Layout) -> bytes:
    """The same rows without aligning spaces, or the empty cells with which spreadsheets pad them."""
    if layout.separator == SPACES:
        lines = [line if '"' in line else " ".join(line.split()) for line in lines]
    elif lines and (padding := layout.separator * (lines[0].count(layout.separator) + 1 - len(layout.names))):
        lines = [line.rstrip("\r").removesuffix(padding) for line in lines]
    return "\n".join(lines).encode()


def parse_cells(lines: Sequence[str], layout: Layout, types: Types, locate: Locate) -> Batch:
    separator, width = layout.separator, len(layout.names)
    mark = None if separator == SPACES else separator
    rows = [split_line(line.rstrip("\r"), separator) if '"' in line else line.split(mark) for line in lines]
    for place, row in enumerate(rows):
        if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):  # spreadsheets add empty cells
            is_cut = len(row) < width and place == len(rows) - 1
            advice = (
                "The file may be truncated; mend or remove that line" if is_cut else "Mend it, or give sep= (--sep)"
            )
            raise TrackfitError(f"{locate(place)}: {width} values are expected, but it has {len(row)}. {advice}.")
    batch = {}
    for name, kind in types.items():
        place = layout.names.index(name)
        cells, counts, owners = [row[place] for row in rows], None, np.arange(len(rows))
        if name in layout.lists:
            lists = [cell.split(layout.lists[name]) if cell.strip() else [] for cell in cells]
            cells, counts = [cell for cells in lists for cell in cells], np.array(list(map(len, lists)), np.int64)
            owners = np.repeat(owners, counts)
        if kind is str:
            batch[name] = Column(np.array([cell.strip() for cell in cells], str), counts)
            continue
        try:
            batch[name] = Column(_numbers(cells, kind, layout), counts)
        except ValueError as error:
            cell = cells[error.args[0]].strip()
            marks = f'Use "{layout.decimal}" for decimals and no thousands separators, or give decimal= (--decimal)'
            advice = marks if re.fullmatch(r"[-+\d.,' ]*\d", cell) else "Mend it"
            where = locate(owners[error.args[0]])
            raise TrackfitError(f'{where}: "{cell}" in column {name} is not a number. {advice}.') from None
        if kind is int and batch[name].values.dtype.kind == "f":
            require_exact(batch[name].values[[cell.strip(" +-").isdigit() for cell in cells]], f"Column {name}")
    return batch


def count_bytes(text: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == byte[0]))


def count_lines(text: bytes) -> int:
    return count_bytes(text, b"\n") + (bool(text) and not text.endswith(b"\n"))


def may_have_comments(text: bytes) -> bool:
    """A single byte is sought many times faster than two, and is seldom there."""
    return any(mark[:1] in text and mark in text for mark in COMMENT_STARTS)


def _numbers(cells: list[str], kind: type, layout: Layout) -> NDArray[Any]:
    """The ValueError holds the place of the first cell that is no number."""
    joined, decimal = "\n".join(cells), layout.decimal
    if decimal == "," or "_" in joined:  # Python would take 1_0 for 10
        cells = joined.translate(str.maketrans(",._", ".,?" if decimal == "," else ",.?")).split("\n")[: len(cells)]
    for dtype in (np.int64, np.uint64, np.float64) if kind is int else (np.float64,):
        with suppress(ValueError, OverflowError):
            return np.array(list(map(float if dtype is np.float64 else int, cells)), dtype)
    values = np.empty(len(cells))
    for place, cell in enumerate(map(str.strip, cells)):
        # 1 502, 1'502 and 1,502.0 have thousands. So has 1,502, but only if the user has named the decimal mark.
        if _GROUPED.match(cell) and (layout.is_decimal_stated or "." in cell or "," not in cell):
            cell = re.sub(r"[,'\s]", "", cell)
        try:
            values[place] = np.nan if cell in MISSING else float(cell)
        except ValueError:
            raise ValueError(place) from None
    return values
