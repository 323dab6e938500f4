"""Chunks: whole events in amounts that suit memory, which any thread or machine can load."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.events.catalogue import Catalogue, EventRange, catalogue_files
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.events.scattered import gather
from trackfit.io.formats.containers import as_type, common_type
from trackfit.io.quantities import EVENT_KEYS
from trackfit.io.request import Request

HITS_PER_CHUNK = 100_000
HITS_PER_EMPTY_EVENT = 5  # what an event weighs by itself, which bounds a chunk of empty ones


@dataclass(frozen=True)
class Chunk:
    parts: Sequence[Catalogue]  # consecutive events of one source each

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def load(self) -> Table:
        tables = []
        for part in self.parts:
            tables.append(part.load())
            if part is not self.parts[-1]:  # the file ends in this chunk
                part.source.release()
        return Table.concatenate(tables)

    def origins(self) -> dict[str, Ints]:
        """For each event, the place of its file among the inputs, and its own event and run number there."""
        own = np.concatenate([part.groups.event for part in self.parts])
        return {
            "file": np.concatenate([np.full(len(part), part.file) for part in self.parts]),
            "input_event": own.view(np.uint64) if any(part.source.has_huge_numbers for part in self.parts) else own,
            "run": np.concatenate([part.groups.run for part in self.parts]),
        }

    def load_with_origins(self, several_files: bool) -> Table:
        """The hits, with those of the origins that say something."""
        table, origins = self.load(), self.origins()
        renumbered = not np.array_equal(origins["input_event"], table.events)
        shown = ["file", "input_event"] if several_files else ["input_event"] if renumbered else []
        shown += ["run"] if any("run" in part.source.found for part in self.parts) else []
        table.columns.update({key: np.repeat(origins[key], table.counts) for key in shown})
        return table


def make_chunks(catalogues: Iterable[Catalogue], step_size: int | None = None) -> Iterator[Chunk]:
    """Chunks of `step_size` events, or of about HITS_PER_CHUNK hits. Small files with like columns share one."""
    if step_size is not None and (not isinstance(step_size, int | np.integer) or step_size < 1):
        raise TrackfitError(f"The step size is a number of events, at least 1, not {step_size!r}.")
    size = step_size or HITS_PER_CHUNK
    parts: list[Catalogue] = []
    filled = 0
    for catalogue in filter(len, catalogues):
        if parts and _column_names(parts[0]) != _column_names(catalogue):
            yield Chunk(parts)
            parts, filled = [], 0
        per_event = np.ones(len(catalogue), int) if step_size else catalogue.groups.hits + HITS_PER_EMPTY_EVENT
        weights = offsets_of(per_event)
        cuts = _cuts(weights, size, filled)
        for part, weight in zip(make_parts(catalogue, cuts), np.diff(weights[cuts]), strict=True):
            parts.append(part)
            filled += weight
            if filled >= size:
                yield Chunk(parts)
                parts, filled = [], 0
    if parts:
        yield Chunk(parts)


def make_parts(catalogue: Catalogue, cuts: Sequence[int]) -> Iterable[Catalogue]:
    """The events between each two cuts, with their hits if those can only be read in turn."""
    parts = [catalogue.part(start, stop) for start, stop in pairwise(cuts)] if len(cuts) > 2 else [catalogue]
    if catalogue.scattered and len(catalogue):
        return (replace(part, columns=hits) for part, hits in zip(parts, gather(catalogue, cuts), strict=True))
    return map(_with_hits, parts) if catalogue.source.store.is_sequential and len(parts) > 1 else parts


def _with_hits(part: Catalogue) -> Catalogue:
    return replace(part, columns=part.load().columns)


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
    parts: list[Catalogue] = []
    for catalogue in catalogue_files(find_inputs(files), request, events, hold=events is None):
        first = parts[0] if parts else catalogue
        if differing := _column_names(first) ^ _column_names(catalogue):
            key = min(differing)
            raise TrackfitError(
                f"Only one of {first.source.name} and {catalogue.source.name} has the column {key}. "
                f'Read them apart, or leave it out with columns={{"{key}": None}}.'
            )
        parts += map(_with_hits, make_parts(catalogue, [0, len(catalogue)]))
    unify_types(parts)
    return Chunk(parts)


def unify_types(catalogues: Sequence[Catalogue]) -> None:
    """Give each kept column, and the events' own numbers, one type in all files."""
    sources = [catalogue.source for catalogue in catalogues]
    keys = {key for source in sources for key in source.types}
    common = {key: common_type({source.types[key] for source in sources if key in source.types}) for key in keys}
    has_huge_numbers = any(source.has_huge_numbers for source in sources)
    for catalogue in catalogues:
        if has_huge_numbers and not catalogue.source.has_huge_numbers:  # its numbers will be viewed as unsigned too
            as_type(catalogue.groups.event, np.uint64, "event")
    for source in sources:
        source.types, source.has_huge_numbers = {key: common[key] for key in source.types}, has_huge_numbers
