"""Threads over independent pieces of work. Kernels are serial and release the GIL, so results never depend on this."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from trackfit.core.cores import available_cores
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table

Piece = TypeVar("Piece")
Result = TypeVar("Result")

ROWS_PER_PIECE = 16_000  # enough work to hide Python's share of a call, and little enough to balance the threads


def count_workers(workers: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if workers is None:
        return available_cores()
    if workers < 1:
        raise TrackfitError(f"workers must be at least 1, not {workers}. Leave it out to use every core.")
    return workers


def run_threaded(work: Callable[[Piece], Result], pieces: Sequence[Piece], workers: int | None) -> list[Result]:
    """The results of all pieces, in order."""
    return list(stream_threaded(work, pieces, workers))


def stream_threaded(work: Callable[[Piece], Result], pieces: Sequence[Piece], workers: int | None) -> Iterator[Result]:
    """The same results, each as soon as it is ready."""
    return map_threaded(work, pieces, min(count_workers(workers), len(pieces)), ahead=len(pieces))


def map_threaded(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int, ahead: int = 1
) -> Generator[Result, None, None]:
    """Like `map`, in bounded memory: beside a piece for each thread, only `ahead` more are begun."""
    if threads <= 1:
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order((pool.submit(work, piece) for piece in pieces), lambda: threads + ahead)


def in_order(futures: Iterable[Any], depth: Callable[[], int]) -> Generator[Any, None, None]:
    """The results of futures, of which no more than `depth()` are asked for ahead. The rest are cancelled on exit."""
    pending: deque[Any] = deque()
    try:
        for future in futures:
            pending.append(future)
            del future
            while len(pending) > depth():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def split_events(table: Table, rows: int = ROWS_PER_PIECE) -> list[Table]:
    """Runs of whole events with about this many rows each; always at least one."""
    if table.offsets[-1] <= rows:
        return [table]
    cuts = np.flatnonzero(np.diff(table.offsets[:-1] // rows)) + 1
    return [table.part(start, stop) for start, stop in pairwise([0, *cuts, len(table)])]
