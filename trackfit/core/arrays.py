"""Names for the array types in annotations, and the one form in which arrays enter kernels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Records = Any  # an array with a structured dtype, whose rows compiled code reads by attribute
Record = Any  # one such row


def native(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """A contiguous, writable array in native byte order. Any other form would compile a kernel again."""
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.behaved else array.copy()


def offsets_of(counts: ArrayLike) -> Ints:
    """Where each of consecutive lists starts, and where the last one ends."""
    counts = np.asarray(counts)
    offsets = np.zeros(counts.size + 1, np.int64)
    counts.cumsum(dtype=np.int64, out=offsets[1:])
    return offsets


def spans(firsts: Ints, counts: Ints) -> Ints:
    """The indices firsts[k], firsts[k] + 1 and so on, counts[k] of them, for each k in turn."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], counts)


def encode_text(values: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Where each string starts, and all of them in UTF-8."""
    lengths = np.strings.str_len(values)
    filled = np.ascontiguousarray(values[lengths > 0])
    codes = filled.view(np.uint32)
    letters, offsets = codes[codes != 0], offsets_of(lengths)
    if len(letters) == offsets[-1] and letters.max(initial=0) < 128:  # ASCII, whose codes are its bytes
        return offsets, letters.astype(np.uint8)
    encoded = [text.encode() for text in values.tolist()]
    return offsets_of(list(map(len, encoded))), np.frombuffer(b"".join(encoded), np.uint8)
