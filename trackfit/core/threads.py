"""Threads over independent pieces of work. Kernels are serial and release the GIL, so results never depend on this."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table

Piece = TypeVar("Piece")
Result = TypeVar("Result")

ROWS_PER_PIECE = 16_000  # enough work to hide Python's share of a call, and little enough to balance the threads


def count_workers(workers: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers < 1:
        raise TrackfitError(f"workers must be at least 1, not {workers}. Leave it out to use every core.")
    return workers


def run_threaded(work: Callable[[Piece], Result], pieces: Sequence[Piece], workers: int | None) -> list[Result]:
    """The results of all pieces, in order."""
    return list(stream_threaded(work, pieces, workers))


def stream_threaded(work: Callable[[Piece], Result], pieces: Sequence[Piece], workers: int | None) -> Iterator[Result]:
    """The same results, each as soon as it is ready."""
    threads = min(count_workers(workers), len(pieces))
    if threads <= 1:
        yield from map(work, pieces)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(work, pieces)


def split_events(table: Table, rows: int = ROWS_PER_PIECE) -> list[Table]:
    """Runs of whole events with about this many rows each; always at least one."""
    if table.offsets[-1] <= rows:
        return [table]
    cuts = np.flatnonzero(np.diff(table.offsets[:-1] // rows)) + 1
    return [table.part(start, stop) for start, stop in pairwise([0, *cuts, len(table)])]
