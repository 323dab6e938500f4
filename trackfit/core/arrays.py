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
    return np.require(values, dtype, ["C", "W", "A", "E"])


def offsets_of(counts: ArrayLike) -> Ints:
    """Where each of consecutive lists starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))
