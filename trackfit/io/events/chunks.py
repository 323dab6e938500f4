"""Chunks: whole events in amounts that suit memory, which any thread or machine can load."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.events.catalogue import Catalogue, EventRange, catalogue_files
from trackfit.io.events.hit_columns import Columns
from trackfit.io.events.hit_source import common_type
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.events.scattered import gather
from trackfit.io.quantities import EVENT_KEYS
from trackfit.io.request import Request

HITS_PER_CHUNK = 100_000
HITS_PER_EMPTY_EVENT = 5  # what an event weighs by itself, which bounds a chunk of empty ones


@dataclass(frozen=True)
class Part:
    """Consecutive events of one source, with their hits if those could only be read in turn."""

    catalogue: Catalogue
    columns: Columns | None = None

    def load(self) -> Table:
        source, groups, end = self.catalogue.source, self.catalogue.groups, self.catalogue.end
        columns = dict(self.columns or source.read(int(groups.start[0]) if len(groups.start) else end, end))
        columns |= {key: columns[key].astype(kind, copy=False) for key, kind in source.types.items()}
        table = Table(self.catalogue.numbers, offsets_of(groups.hits), columns)
        if "hit_id" not in columns:  # hits with no ids of their own are numbered from 0 in each event
            columns["hit_id"] = table.places
        return table


@dataclass(frozen=True)
class Chunk:
    parts: Sequence[Part]

    def __len__(self) -> int:
        return sum(len(part.catalogue) for part in self.parts)

    def load(self) -> Table:
        tables = []
        for part in self.parts:
            tables.append(part.load())
            if part is not self.parts[-1]:  # the file ends in this chunk
                part.catalogue.source.release()
        return Table.concatenate(tables)

    def origins(self) -> dict[str, Ints]:
        """For each event, the place of its file among the inputs, and its own event and run number there."""
        catalogues = [part.catalogue for part in self.parts]
        own = np.concatenate([catalogue.groups.event for catalogue in catalogues])
        return {
            "file": np.concatenate([np.full(len(catalogue), catalogue.file) for catalogue in catalogues]),
            "input_event": own.view(np.uint64) if any(each.source.has_huge_numbers for each in catalogues) else own,
            "run": np.concatenate([catalogue.groups.run for catalogue in catalogues]),
        }

    def load_with_origins(self, several_files: bool) -> Table:
        """The hits, with those of the origins that say something."""
        table, origins = self.load(), self.origins()
        renumbered = not np.array_equal(origins["input_event"], table.events)
        shown = ["file", "input_event"] if several_files else ["input_event"] if renumbered else []
        shown += ["run"] if any("run" in part.catalogue.source.found for part in self.parts) else []
        table.columns.update({key: np.repeat(origins[key], table.counts) for key in shown})
        return table


def make_chunks(catalogues: Iterable[Catalogue], step_size: int | None = None) -> Iterator[Chunk]:
    """Chunks of `step_size` events, or of about HITS_PER_CHUNK hits. Small files with like columns share one."""
    if step_size is not None and (not isinstance(step_size, int | np.integer) or step_size < 1):
        raise TrackfitError(f"The step size is a number of events, at least 1, not {step_size!r}.")
    size = step_size or HITS_PER_CHUNK
    parts: list[Part] = []
    filled = 0
    for catalogue in filter(len, catalogues):
        if parts and _column_names(parts[0].catalogue) != _column_names(catalogue):
            yield Chunk(parts)
            parts, filled = [], 0
        weights = offsets_of(
            np.ones(len(catalogue), int) if step_size else catalogue.groups.hits + HITS_PER_EMPTY_EVENT
        )
        cuts = _cuts(weights, size, filled)
        for part, weight in zip(make_parts(catalogue, cuts), np.diff(weights[cuts]), strict=True):
            parts.append(part)
            filled += weight
            if filled >= size:
                yield Chunk(parts)
                parts, filled = [], 0
    if parts:
        yield Chunk(parts)


def make_parts(catalogue: Catalogue, cuts: Sequence[int]) -> Iterator[Part]:
    pieces = [catalogue.part(start, stop) for start, stop in pairwise(cuts)] if len(cuts) > 2 else [catalogue]
    if catalogue.scattered and len(catalogue):
        yield from map(Part, pieces, gather(catalogue, cuts))
    elif catalogue.source.store.is_sequential and len(pieces) > 1:
        yield from (Part(piece, Part(piece).load().columns) for piece in pieces)
    else:
        yield from map(Part, pieces)


def _cuts(weights: Ints, size: int, filled: int) -> list[int]:
    """The events at which a chunk is full, given the summed weights and what the first chunk already holds."""
    cuts = [0]
    while cuts[-1] < len(weights) - 1:
        cuts.append(min(int(np.searchsorted(weights, weights[cuts[-1]] + size - filled)), len(weights) - 1))
        filled = 0
    return cuts


def _column_names(catalogue: Catalogue) -> set[str]:
    return catalogue.source.found.keys() - {*EVENT_KEYS, "hit_id", "n_hits"}


def read_chunk(files: Files, request: Request, events: EventRange = None) -> Chunk:
    """All the chosen events as one chunk, already read."""
    parts: list[Part] = []
    for catalogue in catalogue_files(find_inputs(files), request, events, hold=events is None):
        first = parts[0].catalogue if parts else catalogue
        if differing := _column_names(first) ^ _column_names(catalogue):
            key = min(differing)
            raise TrackfitError(
                f"Only one of {first.source.name} and {catalogue.source.name} has the column {key}. "
                f'Read them apart, or leave it out with columns={{"{key}": None}}.'
            )
        (part,) = make_parts(catalogue, [0, len(catalogue)])
        parts.append(Part(catalogue, part.load().columns))
    unify_types([part.catalogue for part in parts])
    return Chunk(parts)


def unify_types(catalogues: Sequence[Catalogue]) -> None:
    """Give each kept column, and the events' own numbers, one type in all files."""
    sources = [catalogue.source for catalogue in catalogues]
    types = {
        key: [s.types[key] for s in sources if key in s.types] for key in {key for s in sources for key in s.types}
    }
    common = {key: common_type(list(set(kinds))) for key, kinds in types.items()}
    has_huge_numbers = any(source.has_huge_numbers for source in sources)
    for source in sources:
        source.types, source.has_huge_numbers = {key: common[key] for key in source.types}, has_huge_numbers
