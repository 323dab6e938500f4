"""Room for arrays that wait their turn: in memory while they are small, and in a temporary file beyond that."""

import weakref
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.io.atomic import explain_write_errors

IN_MEMORY_BYTES = 1 << 22


class SpillFile:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile()  # noqa: SIM115 (closed with the shelf)
        self._size = 0
        weakref.finalize(self, self._file.close)

    def put(self, values: NDArray[Any]) -> int:
        """Returns the byte at which the values start."""
        start, self._size = self._size, self._size + values.nbytes
        if self._size > IN_MEMORY_BYTES:
            with explain_write_errors(f"a temporary file in {gettempdir()} (set by TMPDIR)"):
                self._file.rollover()
                self._write(start, values)
        else:
            self._write(start, values)
        return start

    def get(self, start: int, count: int, dtype: np.dtype) -> NDArray[Any]:
        values = np.empty(count, dtype)
        self._file.seek(start)
        self._file.readinto(values.view(np.uint8).data)
        return values

    def _write(self, start: int, values: NDArray[Any]) -> None:
        self._file.seek(start)
        self._file.write(np.ascontiguousarray(values).view(np.uint8).data)
        self._file.flush()
