"""Work on a Dask cluster, a task for each piece. Dask itself runs a task again when its worker is lost."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from trackfit.core.errors import TrackfitError, missing_extra
from trackfit.core.threads import Piece, Result, in_order

CONNECT_SECONDS = 10
TASKS_PER_THREAD = 2
MIN_TASKS = 8  # lets a cluster that adapts to its load see work while it has no workers


class ClusterError(TrackfitError):
    """Trouble with the cluster, through no fault of the input."""


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """The user's own client, which stays open, or one for a scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("A cluster", "Dask", "dask") from None
    if isinstance(client, Client):
        yield client
        return
    try:
        own = Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(f"No Dask scheduler answers at {client} ({error}). Check the address.") from error
    with own:
        yield own


def map_on_cluster(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], client: Any
) -> Generator[Result, None, None]:
    """Like `map`. Results wait on the workers until their turn, and only enough tasks to keep those busy exist."""
    from distributed import KilledWorker

    def submit(piece: Piece) -> Any:
        """`partial` hides the piece from Dask, which would search it for futures and rebuild its containers."""
        return client.submit(partial(work, piece), key=f"trackfit-{uuid4().hex}")

    def depth() -> int:
        return max(MIN_TASKS, TASKS_PER_THREAD * sum(client.nthreads().values()))

    try:
        yield from in_order(map(submit, pieces), depth)
    except KilledWorker as error:
        raise ClusterError(
            "Several workers in turn died on one chunk. Give them more memory, or smaller steps."
        ) from error
    except ImportError as error:
        raise ClusterError(f"A worker lacks a package ({error}). Install the same trackfit on all.") from error
    except (CancelledError, OSError) as error:
        raise ClusterError("The connection to the cluster was lost. Start it again.") from error
