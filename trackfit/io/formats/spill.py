"""Room for arrays that wait their turn: in memory while they are small, and in a temporary file beyond that."""

import weakref
from collections.abc import Callable
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.io.atomic import explain_write_errors

IN_MEMORY_BYTES = 1 << 22
Slicer = Callable[[int, int], NDArray[Any]]  # gives an array's values from a start to a stop


class SpillFile:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115 (closed with its owner)
        weakref.finalize(self, self._file.close)

    def put(self, values: NDArray[Any]) -> Slicer:
        first_byte, dtype = self._file.seek(0, 2), values.dtype
        with explain_write_errors(f"a temporary file in {gettempdir()} (set by TMPDIR)"):
            if values.nbytes > IN_MEMORY_BYTES:
                self._file.rollover()
            self._file.write(np.ascontiguousarray(values).view(np.uint8).data)
            self._file.flush()

        def get(start: int, stop: int) -> NDArray[Any]:
            part = np.empty(stop - start, dtype)
            self._file.seek(first_byte + start * dtype.itemsize)
            self._file.readinto(part.view(np.uint8).data)
            return part

        return get


def slicer(values: NDArray[Any]) -> Slicer:
    """The same view of an array that stays in memory."""
    return lambda start, stop: values[start:stop]
