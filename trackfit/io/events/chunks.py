"""Chunks: whole events in amounts that suit memory, which any thread or machine can load."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.threads import count_workers
from trackfit.io.events.catalogue import Catalogue, EventRange, catalogue_files
from trackfit.io.events.hit_columns import Columns, with_hit_ids
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.events.scattered import gather
from trackfit.io.events.sources import Request, Span
from trackfit.io.names import EVENT_KEYS

HITS_PER_CHUNK = 100_000
HITS_PER_EMPTY_EVENT = 5  # what an event weighs by itself, which bounds a chunk of empty ones


@dataclass(frozen=True)
class Part:
    """Consecutive events of one file: where to read their hits, or the hits themselves."""

    catalogue: Catalogue
    content: Span | Columns

    def load(self) -> Table:
        source, counts = self.catalogue.source, self.catalogue.groups.hits
        columns = source.read(self.content) if isinstance(self.content, Span) else self.content
        if len(columns["x"]) != counts.sum():
            raise TrackfitError(f"{source.name} changed while it was read. Start again when it is complete.")
        return with_hit_ids(Table(self.catalogue.numbers, offsets_of(counts), with_types(columns, source.types)))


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
        return {
            "file": np.concatenate([np.full(len(catalogue), catalogue.file) for catalogue in catalogues]),
            "input_event": np.concatenate([catalogue.groups.event for catalogue in catalogues]),
            "run": np.concatenate([catalogue.groups.run for catalogue in catalogues]),
        }


def with_types(columns: Columns, types: Mapping[str, np.dtype]) -> Columns:
    kinds = {key: np.dtype(str) if kind.kind == "U" else kind for key, kind in types.items()}
    return {key: column.astype(kinds[key], copy=False) if key in kinds else column for key, column in columns.items()}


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
    pieces = [catalogue.part(start, stop) for start, stop in pairwise(cuts)]
    if catalogue.scattered and len(catalogue):
        contents: Iterable[Span | Columns] = gather(catalogue, cuts)
    else:
        contents = catalogue.source.prefetch([piece.span for piece in pieces])
    yield from map(Part, pieces, contents)


def _cuts(weights: Ints, size: int, filled: int) -> list[int]:
    """The events at which a chunk is full, given the summed weights and what the first chunk already holds."""
    cuts = [0]
    while cuts[-1] < len(weights) - 1:
        cuts.append(min(int(np.searchsorted(weights, weights[cuts[-1]] + size - filled)), len(weights) - 1))
        filled = 0
    return cuts


def _column_names(catalogue: Catalogue) -> set[str]:
    return catalogue.source.found.keys() - {*EVENT_KEYS, "hit_id"}


def read_chunk(files: Files, request: Request, events: EventRange = None) -> Chunk:
    """All the chosen events as one chunk, already read."""
    parts: list[Part] = []
    for catalogue in catalogue_files(find_inputs(files), request, events, count_workers(None)):
        first = parts[0].catalogue if parts else catalogue
        if differing := _column_names(first) ^ _column_names(catalogue):
            key = min(differing)
            raise TrackfitError(
                f"Only one of {first.source.name} and {catalogue.source.name} has the column {key}. "
                f'Read them apart, or leave it out with columns={{"{key}": None}}.'
            )
        cuts = _cuts(offsets_of(catalogue.groups.hits + 1), HITS_PER_CHUNK, 0) if len(catalogue) else [0, 0]
        parts += [Part(part.catalogue, part.load().columns) for part in make_parts(catalogue, cuts)]
    return Chunk(parts)
