"""One view of the files that keep each column apart: ROOT's TTree and RNTuple, and Parquet."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Lock
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.io.events.jagged import flatten_events
from trackfit.io.events.spill import SpillFile
from trackfit.io.names import AXES

Values = tuple[NDArray[Any], Ints | None]  # a column's values, and for lists how many each entry has
Fields = tuple[str | int, ...]  # names of members, and at the end perhaps a place in a C array

LARGE_BLOCK = 8  # times the entries asked for
_ONE_AT_A_TIME = Lock()
# pos[3] is one point, but x_pos[3] is the x of three.
_POINT = re.compile(r"(?<![xyz])(?<![xyz]_)(pos|position|xyz|point|coord)s?$", re.IGNORECASE)


class Store(ABC):
    """A table of entries. Columns of records are listed by their members, as in `hits.position.x`."""

    where: str
    entries: int
    is_list: dict[str, bool]  # for each column of numbers or text
    unreadable: list[str]

    def __init__(self) -> None:
        self._windows: dict[str, _Window] = {}

    @abstractmethod
    def edges(self, name: str) -> Ints:
        """The entries at which a column's compressed blocks start, and the number of entries."""

    @abstractmethod
    def load(self, name: str, start: int, stop: int) -> Any:
        """A column's entries as an awkward layout."""

    def read(self, name: str, start: int, stop: int) -> Values:
        with explain_damage(f'{self.where}, column "{name}", entries {start} to {stop}'):
            return self._windows.setdefault(name, _Window()).read(self, name, start, stop)


class _Window:
    """The blocks of a column that were last unpacked. A block may hold many chunks, and is unpacked once for all."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.start = self.stop = 0
        self.shelf, self.dtype = SpillFile(), np.dtype(float)
        self.offsets: Ints | None = None

    def read(self, store: Store, name: str, start: int, stop: int) -> Values:
        if start == stop:
            return np.empty(0), np.empty(0, np.int64) if store.is_list[name] else None
        parts = []
        with self.lock:
            while start < stop:
                if not self.start <= start < self.stop:
                    self._move(store, name, start, stop)
                parts.append(self._take(start - self.start, min(stop, self.stop) - self.start))
                start = self.stop
        if len(parts) == 1:
            return parts[0]
        values, counts = zip(*parts, strict=True)
        return np.concatenate(values), None if counts[0] is None else np.concatenate(counts)

    def _move(self, store: Store, name: str, start: int, stop: int) -> None:
        edges = store.edges(name)
        first, last = int(edges[np.searchsorted(edges, start, "right") - 1]), int(edges[np.searchsorted(edges, stop)])
        # Blocks far larger than a chunk are unpacked one at a time, to bound the memory.
        with _ONE_AT_A_TIME if last - first > LARGE_BLOCK * (stop - start) else nullcontext():
            values, counts = flatten_events(store.load(name, first, last))
            shelf = SpillFile()
            shelf.put(values)
            self.shelf, self.dtype = shelf, values.dtype
            del values
        self.start, self.stop, self.offsets = first, last, None if counts is None else offsets_of(counts)

    def _take(self, start: int, stop: int) -> Values:
        counts = None
        if self.offsets is not None:
            counts, start, stop = np.diff(self.offsets[start : stop + 1]), self.offsets[start], self.offsets[stop]
        return self.shelf.get(start * self.dtype.itemsize, stop - start, self.dtype), counts


@contextmanager
def explain_damage(where: str | Path) -> Iterator[None]:
    try:
        yield
    except (TrackfitError, MemoryError):
        raise
    except PermissionError as error:
        raise TrackfitError(f"Cannot read {where}: {error.strerror}.") from error
    except Exception as error:  # uproot, Arrow and each decompressor have errors of their own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise TrackfitError(f"{where} is truncated or damaged ({cause}). Copy or make the file again.") from error


def leaf_columns(form: Any, name: str = "", in_list: bool = False) -> Iterator[tuple[str, Fields, bool]]:
    """For each column in an awkward form: its dotted name, the fields that lead to it, and whether it is in a list."""
    if form.is_numpy and form.inner_shape:
        form = form.to_RegularForm()
    if form.is_record:
        for key, content in zip(form.fields, form.contents, strict=True):
            for inner, fields, listed in leaf_columns(content, f"{name}.{key}" if name else key, in_list):
                yield inner, (key, *fields), listed
    elif form.is_numpy or form.parameter("__array__") == "string":
        yield name, (), in_list
    elif form.is_regular and form.size == len(AXES) and form.purelist_depth == 2 and _POINT.search(name):
        yield from ((f"{name}.{axis}", (place,), in_list) for place, axis in enumerate(AXES))
    elif hasattr(form, "content"):
        yield from leaf_columns(form.content, name, in_list or form.is_list)


def select(layout: Any, fields: Fields) -> Any:
    for key in fields:
        layout = layout[key] if isinstance(key, str) else ak.Array(layout)[..., key].layout
    return layout
