"""What every input offers: named columns of entries. An entry is one hit, or the lists of one event.

A new format is a subclass with `open` and `load`, and a line in FORMATS (events/paths.py).
"""

import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError, suggest
from trackfit.io.formats.containers import Column, Shape
from trackfit.io.formats.spill import SpillFile, slicer
from trackfit.io.names import find_name, position_sets, strip_column
from trackfit.io.quantities import AXES
from trackfit.io.request import Choices, Request

Batch = dict[str, Column]  # some columns of consecutive entries

VALUES_PER_STEP = 1 << 17
SAMPLE_ENTRIES = 20
LARGE_BLOCK = 8  # times the entries asked for
_OPENING, _ONE_AT_A_TIME = Lock(), Lock()
# How uproot, Arrow, h5py and the decompressors speak of bytes that are missing or wrong.
_DAMAGE = re.compile(
    r"(?i)EOFError|zlib|lzma|BadG?zip|decompress|corrupt|truncat|checksum|magic bytes|thrift|file size"
)


class Store(ABC):
    """Columns of records are listed by their members, as in `hits.position.x`."""

    name: str
    where: str  # the name with the tree, for messages
    entries: int
    shapes: dict[str, Shape]
    is_text = False  # all columns of a block are parsed at once, so they are asked for together
    is_sequential = False  # it can only be read from its start
    repeats_header = False

    @abstractmethod
    def read(self, names: Sequence[str], start: int, stop: int) -> Batch:
        """Any thread may call this."""

    def sample(self, name: str) -> Column:
        return self.read([name], 0, min(self.entries, SAMPLE_ENTRIES))[name]

    def scan(self, names: Sequence[str]) -> Iterator[Batch]:
        """All entries, in at least one batch."""
        yield self.read(names, 0, self.entries)

    def resolve(self, choices: Choices) -> Choices:
        """The user's choices of columns, completed by what the format knows."""
        return choices

    def allow_gaps(self, name: str) -> None:  # noqa: B027 (only text has to guess the types of its columns)
        """This column may hold numbers for only some hits."""

    def locate(self, entry: int) -> str:
        return f"{self.where}, entry {entry}"


class FileStore(Store):
    """A store that can be pickled for another machine to read, and that opens its file again when it must."""

    SIGNATURE = ("", b"")  # the name of the format, and the bytes with which its files start
    has_trees = False
    _file: Any
    version: tuple = ()  # what tells a file behind a URL from an earlier one

    def __init__(self, name: str, request: Request) -> None:
        self.name, self.where, self.request, self.tree = name, name, request, request.tree
        self.path = name if "://" in name else str(Path(name).resolve())
        if request.tree and not self.has_trees:
            raise TrackfitError(f'{name} is a {self.SIGNATURE[0]} file, and has no tree "{self.tree}". Leave it out.')
        if request.describes_text and not self.is_text:
            raise TrackfitError(f"{name} is not a text file. Leave out sep, decimal and header.")
        with explain_read_errors(name):
            self.stamp = self._stamp() if "://" not in name else ()
        self.release()
        self.file  # noqa: B018 (the columns are known once it is open)

    @abstractmethod
    def open(self) -> Any:
        """Set `entries` and `shapes`, and return what `load` needs. It finds that as `self.file`."""

    @abstractmethod
    def load(self, names: Sequence[str], start: int, stop: int) -> Batch:
        """The entries between two edges."""

    def edges(self, name: str) -> Ints:
        """The entries at which a column's blocks start, and the number of entries. A block is unpacked whole."""
        return np.array([0, self.entries])

    @property
    def file(self) -> Any:
        with _OPENING, explain_read_errors(self.name):
            if self._file is None:
                if self.stamp and self._stamp()[0] != self.stamp[0]:  # a worker's copy may have another date
                    raise TrackfitError(f"{self.name} changed while it was read. Start again when it is complete.")
                self._file = self.open()
            return self._file

    def release(self) -> None:
        """Free what reading holds on to. The store stays usable."""
        self._file = None
        self._windows: dict[tuple[str, ...], _Window] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_file": None, "_windows": {}}

    def read(self, names: Sequence[str], start: int, stop: int) -> Batch:
        if start == stop:
            return {n: Column(np.empty(0), None if self.shapes[n] is Shape.VALUE else np.empty(0, int)) for n in names}
        batch: Batch = {}
        for together in [tuple(names)] if self.is_text else [(name,) for name in names]:
            with explain_read_errors(f'{self.where}, column "{together[0]}", entries {start} to {stop}'):
                batch |= self._windows.setdefault(together, _Window()).read(self, together, start, stop)
        return batch

    def scan(self, names: Sequence[str]) -> Iterator[Batch]:
        # Lists may start with empty events, so an entry counts as at least 250 values.
        step = max(1, VALUES_PER_STEP * SAMPLE_ENTRIES // max(len(self.sample(names[0]).values), 5000))
        step = VALUES_PER_STEP if self.shapes[names[0]] is Shape.VALUE else step
        for start in range(0, max(self.entries, 1), step):
            yield self.read(names, start, min(start + step, self.entries))

    def _stamp(self) -> tuple:
        kind, signature = self.SIGNATURE
        with open(self.path, "rb") as file:
            start = file.read(len(signature))
        if not signature.startswith(start):
            raise TrackfitError(f"{self.name} is not a {kind} file: it starts with {start!r}. Check its name.")
        if start != signature:
            raise EOFError(f"it has {len(start)} bytes")
        status = Path(self.path).stat()
        return status.st_size, status.st_mtime_ns


class _Window:
    """The blocks that were last unpacked. A block may hold many chunks, and is unpacked once for all.

    uproot's own cache cannot do this in bounded memory: a file that was written in one go has one block a column.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.start = self.stop = 0

    def read(self, store: FileStore, names: Sequence[str], start: int, stop: int) -> Batch:
        parts = []
        with self.lock:
            while start < stop:
                if not self.start <= start < self.stop:
                    self._move(store, names, start, stop)
                first, last = start - self.start, min(stop, self.stop) - self.start
                parts.append([self._take(name, first, last) for name in names])
                start = self.stop
        return dict(zip(names, map(Column.join, zip(*parts, strict=True)), strict=True))

    def _move(self, store: FileStore, names: Sequence[str], start: int, stop: int) -> None:
        edges = store.edges(names[0])
        first, last = int(edges[np.searchsorted(edges, start, "right") - 1]), int(edges[np.searchsorted(edges, stop)])
        # Blocks far larger than a chunk are unpacked one at a time and wait on the disk, to bound the memory.
        is_large = last - first > LARGE_BLOCK * (stop - start)
        hold = SpillFile().put if is_large else slicer
        with _ONE_AT_A_TIME if is_large else nullcontext():
            self.columns = {
                name: (hold(values), None if counts is None else offsets_of(counts))
                for name, (values, counts) in store.load(names, first, last).items()
            }
        self.start, self.stop = first, last

    def _take(self, name: str, start: int, stop: int) -> Column:
        values, offsets = self.columns[name]
        if offsets is None:
            return Column(values(start, stop))
        return Column(values(offsets[start], offsets[stop]), np.diff(offsets[start : stop + 1]))


@contextmanager
def explain_read_errors(where: str) -> Iterator[None]:
    try:
        yield
    except (TrackfitError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise TrackfitError(
            f"{where} cannot be seen from {socket.gethostname()}. Check the path; "
            "the workers of a cluster need the input under the same paths."
        ) from error
    except Exception as error:  # each library has errors of its own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        if _DAMAGE.search(f"{type(error)} {cause}"):
            raise TrackfitError(f"{where} is truncated or damaged ({cause}). Copy or make the file again.") from error
        raise TrackfitError(f"Cannot read {where}: {getattr(error, 'strerror', None) or cause}.") from error


def choose_tree(trees: Mapping[str, Any], request: Request, where: str) -> str:
    """The named tree, or the only one that can hold the hits. `trees` has a function that lists each one's columns."""
    if tree := (request.tree or "").strip("/"):
        names = [tree] if tree in trees else [name for name in trees if name.rpartition("/")[2] == tree]
        if not names:
            raise TrackfitError(f'{where} has no tree "{tree}". {suggest(tree, trees)}')
    else:
        names = [name for name in trees if len(trees) == 1 or position_column(trees[name](), request.columns)]
        named_so = [name for name in names or trees if "hit" in name.lower()]
        names = (named_so or names) if names else named_so[:1]  # its columns will tell what it lacks
    if len(names) > 1:
        raise TrackfitError(f"{where} has hits in several trees: {', '.join(names)}. Choose with tree= or --tree.")
    if not names:
        raise TrackfitError(
            f"{where} has no hit positions in any of its trees: {', '.join(trees) or 'there are none'}. "
            "Name the tree and its columns with tree= and columns=, or --tree and --columns."
        )
    return names[0]


def position_column(columns: Mapping[str, Any], choices: Choices) -> str | None:
    """One of the columns that hold the hits' positions, if there are such."""
    names = list(columns)
    chosen = [name for axis in AXES if choices.get(axis) is not None for name in np.ravel(choices[axis])]
    with suppress(TrackfitError):
        unchosen = chain(*position_sets(names), strip_column(names, choices).values())
        return next(iter([find_name(name, names, "") for name in chosen] or unchosen), None)
    return next((name for name in names if name.startswith(f"{chosen[0]}.")), None)
