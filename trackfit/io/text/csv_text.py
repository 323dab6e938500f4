"""Columns as lines of comma-separated text.

orjson prints the shortest digits that read back exactly, five times faster than any CSV writer. It prints flat arrays
of one type, so neighbouring columns of a type are printed together, and the pieces are then dealt out into lines.
"""

import math
from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, native
from trackfit.core.jit.kernel import kernel
from trackfit.io.arrow import encode_text

Bytes = NDArray[np.uint8]
Cells = tuple[Bytes, Ints, Ints]  # text, and where each row's part of it starts and stops

CELLS_AT_ONCE = 40_000  # their text stays in the processor's cache
COMMA, NEWLINE = b",\n"
NEEDS_QUOTES = np.frombuffer(b',"\r\n', np.uint8)


def format_rows(columns: Sequence[NDArray[Any]]) -> list[Bytes]:
    """A line for each row, in pieces. A column with a matrix in each row gives a cell for each element."""
    step = max(1, CELLS_AT_ONCE // sum(math.prod(column.shape[1:]) for column in columns))
    return [_lines([column[start : start + step] for column in columns]) for start in range(0, len(columns[0]), step)]


def _lines(columns: Sequence[NDArray[Any]]) -> Bytes:
    rows = len(columns[0])
    pieces: list[Cells] = []
    for kind, alike in groupby(columns, lambda column: column.dtype):
        if kind.kind == "U":
            pieces += map(_words, alike)
        else:
            pieces.append(_numbers(np.hstack([column.reshape(rows, -1) for column in alike])))
    lengths = sum(stops - starts + 1 for _, starts, stops in pieces)
    ends = np.cumsum(lengths)
    lines, cursors = np.empty(ends[-1], np.uint8), ends - lengths
    for text, starts, stops in pieces:
        _append_cells(text, native(starts, np.int64), native(stops, np.int64), lines, cursors)
    lines[ends - 1] = NEWLINE
    return lines


def _numbers(block: NDArray[Any]) -> Cells:
    values = block.ravel()
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    special = values[~np.isfinite(values)]  # all of which JSON calls null
    if np.isinf(special).any():
        words = [str(value).encode() for value in special.tolist()]
        text = b"".join(chain.from_iterable(zip(text.split(b"null"), [*words, b""], strict=True)))
    elif len(special):
        text = text.replace(b"null", b"nan")
    letters = np.frombuffer(text, np.uint8)
    width = block.shape[1]
    stops = np.append(np.flatnonzero(letters == COMMA)[width - 1 :: width], len(letters) - 1)
    return letters, np.append(0, stops[:-1]) + 1, stops


def _words(column: NDArray[np.str_]) -> Cells:
    offsets, letters = encode_text(column)
    if np.isin(letters, NEEDS_QUOTES).any():
        offsets, letters = encode_text(np.array(['"' + text.replace('"', '""') + '"' for text in column.tolist()]))
    return np.frombuffer(letters.tobytes(), np.uint8), offsets[:-1], offsets[1:]  # read-only, like the numbers' text


@kernel
def _append_cells(text: Bytes, starts: Ints, stops: Ints, lines: Bytes, cursors: Ints) -> None:
    """Copy each row's part of the text, and a comma, to where that row's line has got to."""
    for row in range(len(starts)):
        cells = text[starts[row] : stops[row]]
        line = lines[cursors[row] :]
        for place in range(len(cells)):
            line[place] = cells[place]
        line[len(cells)] = COMMA
        cursors[row] += len(cells) + 1
