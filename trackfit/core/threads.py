"""Threads over independent pieces of work. Kernels are serial and release the GIL, so results never depend on this."""

import signal
import sys
from _thread import interrupt_main
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from threading import Timer, current_thread, local, main_thread
from typing import Any, TypeVar

import numpy as np

from trackfit.core.arrays import Bools
from trackfit.core.cores import available_cores
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table

Piece = TypeVar("Piece")
Result = TypeVar("Result")

MIN_ROWS, MAX_ROWS = 16_000, 40_000  # of a piece: fewer leave Python a large share, and more spill from the cache
PIECES_PER_THREAD = 4  # so that threads finish together
REMINDER_SECONDS = 0.5

_OWN = local()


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


def stream_threaded(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], workers: int | None, is_slow: bool = False
) -> Iterator[Result]:
    """The same results, each as soon as it is ready."""
    threads = 1 if workers is None and len(pieces) == 1 else min(count_workers(workers), len(pieces))
    return map_threaded(work, pieces, threads, len(pieces), is_slow)


def map_threaded(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int, ahead: int = 1, is_slow: bool = False
) -> Generator[Result, None, None]:
    """Like `map`, in bounded memory: beside a piece for each thread, only `ahead` more are begun.

    A kernel does not see Ctrl-C. So work that `is_slow` is kept off the main thread, which then tells it to stop.
    """
    if threads <= 1 and not (is_slow and current_thread() is main_thread()):
        yield from map(work, pieces)
        return
    stop = stop_flag()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_OWN, "stop", stop))
    try:
        yield from in_order((pool.submit(work, piece) for piece in pieces), lambda: threads + ahead)
    except KeyboardInterrupt:
        stop[0] = True
        raise
    finally:
        pool.shutdown(wait=not stop[0])


def stop_flag() -> Bools:
    """For a kernel to watch. Its one element is set once this thread's result is no longer wanted."""
    return getattr(_OWN, "stop", np.zeros(1, np.bool_))


def raise_if_stopped() -> None:
    if stop_flag()[0]:
        raise KeyboardInterrupt


@contextmanager
def heeding_ctrl_c() -> Iterator[None]:
    """Repeat a KeyboardInterrupt until it arrives. The compiler's callbacks swallow it, or make it another error."""
    if current_thread() is not main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    reminders: list[Timer] = []

    def interrupt(*_: Any) -> None:
        reminders.append(Timer(REMINDER_SECONDS, interrupt_main))
        reminders[-1].start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        for reminder in reminders:
            reminder.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if reminders and not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt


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


def split_events(table: Table, workers: int | None) -> list[Table]:
    """Runs of whole events for these threads to share; always at least one."""
    if table.offsets[-1] <= MIN_ROWS:
        return [table]
    threads = count_workers(workers)
    rows = MAX_ROWS if threads == 1 else np.clip(table.offsets[-1] // (PIECES_PER_THREAD * threads), MIN_ROWS, MAX_ROWS)
    cuts = np.flatnonzero(np.diff(table.offsets[:-1] // rows)) + 1
    return [table.part(start, stop) for start, stop in pairwise([0, *cuts, len(table)])]
