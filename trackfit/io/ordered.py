"""Work on a long stream of pieces, a few at a time, with the results in the stream's order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from trackfit.core.threads import Piece, Result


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


def map_threaded(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int
) -> Generator[Result, None, None]:
    """Like `map`. Each thread has a piece waiting while the caller deals with a result."""
    if threads == 1:
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order((pool.submit(work, piece) for piece in pieces), lambda: threads + 1)
