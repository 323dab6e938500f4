"""Between numpy and Arrow. Arrow's own conversions import pandas, which would add half a second to every command."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trackfit.core.arrays import offsets_of


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Numbers with NaN where one is missing, bools, or text."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        raw = column.view(pa.binary() if pa.types.is_string(column.type) else pa.large_binary()).to_pylist()
        return np.array([(text or b"").decode("utf-8", "replace") for text in raw], str)
    if column.null_count or pa.types.is_boolean(column.type):
        return column.to_numpy(zero_copy_only=False)
    dtype = np.dtype(column.type.to_pandas_dtype())
    if not len(column):
        return np.empty(0, dtype)
    return np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize)


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """A vector or matrix in each row becomes a list of fixed size."""
    if values.ndim > 1:
        inner = to_arrow(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if values.dtype.kind == "U":
        offsets, letters = encode_text(values)
        return pa.Array.from_buffers(pa.large_string(), len(values), [None, *map(pa.py_buffer, (offsets, letters))])
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def encode_text(values: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Where each string starts, and all of them in UTF-8."""
    lengths = np.strings.str_len(values)
    filled = np.ascontiguousarray(values[lengths > 0])
    codes = filled.view(np.uint32)
    if codes.max(initial=0) < 128:  # ASCII, whose codes are its bytes
        letters = codes[codes != 0].astype(np.uint8)
    else:
        encoded = [text.encode() for text in values.tolist()]
        lengths, letters = np.array(list(map(len, encoded))), np.frombuffer(b"".join(encoded), np.uint8)
    return offsets_of(lengths), letters
