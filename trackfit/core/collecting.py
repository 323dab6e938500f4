"""Join the results of consecutive runs of events as they arrive.

Each run is copied once, while it is still in the processor's cache, and its memory then serves the next run. Keeping
all runs to join them at the end takes twice the memory, and touching fresh memory costs more than copying.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.table import Table

SPARE = 1.3  # room over the rows that are foreseen; what is never written takes no memory
LARGEST_KEPT = 31 * 2**20  # bytes; glibc raises its threshold to no more than 32 MiB


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, until it has once freed a larger one; see M_MMAP_THRESHOLD."""
    np.empty(LARGEST_KEPT, np.uint8)


def collect(runs: Iterable[dict[str, Table]], sizes: Sequence[int]) -> dict[str, Table]:
    """Join the like-named tables of runs, whose rows are roughly in proportion to these positive sizes."""
    if len(sizes) == 1:
        (only,) = runs
        return only
    keep_freed_memory()
    growing: dict[str, _Growing] = {}
    total = sum(sizes)
    for run, done in zip(runs, accumulate(sizes), strict=True):
        for name, table in run.items():
            growing.setdefault(name, _Growing()).append(table, done / total)
    return {name: each.table() for name, each in growing.items()}


class _Growing:
    """A table with room at its end."""

    def __init__(self) -> None:
        self.events: list[Ints] = []
        self.counts: list[Ints] = []
        self.columns: dict[str, NDArray[Any]] = {}
        self.size = 0

    def append(self, table: Table, share: float) -> None:
        """`share` is the part of all rows that should then be here."""
        start, stop = self.size, self.size + int(table.offsets[-1])
        for name, new in table.columns.items():
            column = old = self.columns.setdefault(name, new[:0])
            form = np.promote_types(old.dtype, new.dtype)  # a later run may have longer texts
            if stop > len(old) or form != old.dtype:
                column = self.columns[name] = np.empty((int(SPARE * stop / share), *new.shape[1:]), form)
                column[:start] = old[:start]
            column[start:stop] = new
        self.events.append(table.events)
        self.counts.append(table.counts)
        self.size = stop

    def table(self) -> Table:
        columns = {name: column[: self.size] for name, column in self.columns.items()}
        return Table(np.concatenate(self.events), offsets_of(np.concatenate(self.counts)), columns)
