"""Hits in ROOT and Parquet files, where an entry is either one hit or the lists of one event."""

from collections.abc import Iterator
from pathlib import Path
from threading import Lock

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.io.columnar.stores import Store
from trackfit.io.events.hit_columns import (
    Columns,
    Locate,
    clean_columns,
    length_scales,
    locate_in_events,
    whole_numbers,
)
from trackfit.io.events.sources import Groups, Request, Source, Span, groups_of_rows, with_kept
from trackfit.io.names import AXES, EVENT_KEYS, KNOWN, Choices, find_columns, position_sets

ROWS_PER_SPAN = 1 << 17
SAMPLE_ENTRIES = 20
_OPENING = Lock()


class ColumnSource(Source):
    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path)
        self.tree, self.choices = request.tree, request.columns
        self._store: Store | None = None
        store = self.store
        self.where, self.entries = store.where, store.entries
        names, choices = _offered(store, self.choices)
        found = find_columns(names, choices, self.where, rows=not any(store.is_list.values()))
        self.position = next(found[axis] for axis in AXES if axis in found)
        self.has_lists = store.is_list[self.position]
        found = {key: name for key, name in found.items() if key in (*choices, *AXES) or self._suits(key, name)}
        found = with_kept(found, list(store.is_list), request.keep, self.where)
        matched = {key for key in found.keys() - {*KNOWN, *choices} if found[key] not in request.keep}
        self.found = {key: name for key, name in found.items() if key not in matched or self._suits(key, name)}
        self.scales = length_scales(self.found, request.units, self.where)
        self.types = {key: self._sample(name)[0].dtype for key, name in self.found.items() if key not in KNOWN}

    def __getstate__(self) -> dict:
        return self.__dict__ | {"_store": None}

    @property
    def identity(self) -> tuple:
        return *super().identity, self.tree

    @property
    def store(self) -> Store:
        with _OPENING:
            if self._store is None:
                self._store = self._open()
            return self._store

    def release(self) -> None:
        self._store = None

    def _open(self) -> Store:
        if self.path.suffix.lower() == ".parquet":
            from trackfit.io.columnar.parquet_input import ParquetStore

            if self.tree:
                raise TrackfitError(f'{self.name} is a Parquet file, and has no tree "{self.tree}". Leave it out.')
            return ParquetStore(self.path, self.name)
        from trackfit.io.columnar.root_input import open_tree

        store, self.tree = open_tree(self.path, self.name, self.tree, self.choices)
        return store

    def _sample(self, name: str) -> tuple[np.ndarray, Ints | None]:
        return self.store.read(name, 0, min(self.entries, SAMPLE_ENTRIES))

    def _suits(self, key: str, name: str) -> bool:
        """A column with a promising name may belong to something else, as the charges of tracks do."""
        if key in KNOWN and self.store.is_list[name] and not self.has_lists:
            return False
        values, counts = self._sample(name)
        if key in EVENT_KEYS:
            return True
        if key in KNOWN and (values.dtype.kind not in "iuf" or (counts is None and self.has_lists and key != "sigma")):
            return False
        return counts is None or np.array_equal(counts, self._sample(self.position)[1])  # type: ignore[arg-type]

    def spans(self) -> Iterator[Span]:
        step = ROWS_PER_SPAN
        if self.has_lists:
            step = max(1, ROWS_PER_SPAN * SAMPLE_ENTRIES // max(len(self._sample(self.position)[0]), 5000))
        for start in range(0, max(self.entries, 1), step):
            yield Span(start, min(start + step, self.entries))

    def survey(self, span: Span) -> Groups:
        entries = np.arange(span.start, span.stop)
        keys = {key: self._numbers(key, span) for key in EVENT_KEYS if key in self.found}
        if not self.has_lists:
            groups, firsts = groups_of_rows(keys, len(entries))
            return groups._replace(start=span.start + firsts)
        counts = self.store.read(self.position, span.start, span.stop)[1]
        assert counts is not None
        zeros = np.zeros_like(entries)
        return Groups(keys.get("event", entries), keys.get("run", zeros), counts, entries, zeros)

    def _numbers(self, key: str, span: Span) -> Ints:
        """Each entry's event or run number. In a list it is the first; an empty list follows the one before."""
        values, counts = self.store.read(self.found[key], span.start, span.stop)
        if counts is None:
            return whole_numbers(values, key, self._locate(span, None))
        values = whole_numbers(values, key, self._locate(span, counts))
        places = np.arange(len(counts))
        numbers = span.start + places
        numbers[counts > 0] = values[(counts.cumsum() - counts)[counts > 0]]
        before = np.maximum.accumulate(np.where(counts > 0, places, 0))
        return numbers[before] + (places - before) * (key == "event")

    def read(self, span: Span, with_events: bool = False) -> Columns:
        keys = [key for key in self.found if with_events or key not in EVENT_KEYS]
        read = {key: self.store.read(self.found[key], span.start, span.stop) for key in keys}
        counts = next(read[axis][1] for axis in AXES if axis in read)
        raw = {}
        for key, (values, own) in read.items():
            if own is not None and (counts is None or not np.array_equal(own, counts)):
                entry = span.start + (0 if counts is None else int(np.argmax(own != counts)))
                raise TrackfitError(
                    f'{self.where}, entry {entry}: "{self.found[key]}" does not have one value for each of '
                    f'"{self.position}". Choose another column for {key}, or None (--columns {key}=).'
                )
            raw[key] = np.repeat(values, counts) if own is None and counts is not None else values
        return clean_columns(raw, self.scales, self._locate(span, counts))

    def _locate(self, span: Span, counts: Ints | None) -> Locate:
        if counts is None:
            return lambda row: f"{self.where}, entry {span.start + row}"
        return locate_in_events(self.where, np.arange(span.start, span.stop), counts, "entry")


def _offered(store: Store, choices: Choices) -> tuple[list[str], Choices]:
    """The columns to choose from, and the user's choices with a vector such as a TVector3 resolved to its members."""
    names = list(store.is_list)
    resolved = dict(choices)
    for axis in AXES:
        members = [f"{choices.get(axis)}.{member}" for member in (axis, axis.upper(), f"f{axis.upper()}")]
        for name in store.is_list.keys() & members:
            resolved[axis] = name
    if not any(axis in choices for axis in AXES):  # beside lists, one point for an entry is a vertex or a beam spot
        sets = position_sets([name for name in names if store.is_list[name]])
        while sets and (single := position_sets([name for name in names if not store.is_list[name]])):
            names = [name for name in names if not any(name in found for found in single)]
    return names, resolved
