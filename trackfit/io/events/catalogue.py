"""Grouping, the first pass over the input: which events each source has, where they lie, and the numbers they go by."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.events.hit_columns import Columns, are_distinct, event_starts
from trackfit.io.events.hit_source import HitSource
from trackfit.io.events.paths import Input, open_store
from trackfit.io.events.repeats import are_one_event
from trackfit.io.events.stretches import Stretches, find_stretches
from trackfit.io.formats.containers import as_type
from trackfit.io.names import describe_set, is_truth
from trackfit.io.quantities import AXES
from trackfit.io.request import Request

EventRange = slice | range | tuple[int | None, int | None] | int | None
MANY_STRETCHES = 1 << 18  # shuffled rows have a stretch each, which is too many to keep beyond this
NO_EVENTS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Catalogue:
    """The chosen events of one source, with their hits if those have been read."""

    source: HitSource
    file: int  # its place among the inputs
    groups: Stretches  # one for each event
    end: int  # the entry after the last of them
    numbers: Ints  # the events' own, unless those are taken
    scattered: bool  # the entries of an event do not follow each other, so their starts mean nothing
    columns: Columns | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def part(self, start: int, stop: int) -> "Catalogue":
        end = int(self.groups.start[stop]) if stop < len(self) else self.end
        return replace(self, groups=self.groups.take(slice(start, stop)), end=end, numbers=self.numbers[start:stop])

    def load(self) -> Table:
        start = int(self.groups.start[0]) if len(self) else self.end
        columns = dict(self.columns or self.source.read(start, self.end))
        columns |= {key: as_type(columns[key], kind, key) for key, kind in self.source.types.items()}
        table = Table(self.numbers, offsets_of(self.groups.hits), columns)
        if "hit_id" not in columns:  # hits with no ids of their own are numbered from 0 in each event
            columns["hit_id"] = table.places
        return table


def catalogue_files(
    inputs: Iterable[Input], request: Request, events: EventRange, most_hits: int | None = None, hold: bool = False
) -> Iterator[Catalogue]:
    """A catalogue for each file, up to the last one with events in the range. With `hold`, hits stay in memory."""
    start, stop = _bounds(events)
    taken, passed, source = NO_EVENTS, 0, None
    for file, named in enumerate(inputs):
        if source is not None:  # there may be more files than can be open at once
            source.release()
        source = HitSource(open_store(named, request), request)
        if file == 0:
            tell_of_truth(source)
        if hold:
            source.hold()
        catalogue = survey(source, file, taken, most_hits)
        taken = np.sort(np.concatenate((taken, catalogue.numbers)), kind="stable")
        first, last, _ = slice(max(start - passed, 0), None if stop is None else stop - passed).indices(len(catalogue))
        yield catalogue.part(first, last)
        passed += len(catalogue)
        if stop is not None and passed >= stop:
            return
    if start and start >= passed:
        raise TrackfitError(f"The range starts at event {start}, but the input has {passed}. Ranges count from 0.")


def tell_of_truth(source: HitSource) -> None:
    positions = [source.found[axis] for axis in AXES if axis in source.found]
    if not any(axis in source.request.columns for axis in AXES) and is_truth(positions):
        message = "%s has no measured positions, so the true ones, %s, are read."
        logging.getLogger("trackfit").warning(message, source.store.where, describe_set(positions))


def survey(source: HitSource, file: int = 0, taken: Ints = NO_EVENTS, most_hits: int | None = None) -> Catalogue:
    parts: list[Stretches] = []
    merges, end, limit = None, 0, MANY_STRETCHES
    for batch in source.entries.scan(source.survey_names):
        source.note_types(batch)
        parts.append(find_stretches(source, batch, end))
        end += next(iter(batch.values())).entries
        may_be_oversized = most_hits is not None and len(parts[-1].hits) == 1
        if may_be_oversized or sum(len(part.hits) for part in parts) > limit:
            groups, merges = _grouped(parts, source, merges, is_last=False)
            parts, limit = [groups], MANY_STRETCHES + 2 * len(groups.hits)
            _check_size(groups, source, most_hits)
    groups, merges = _grouped(parts, source, merges, is_last=True)
    _check_size(groups, source, most_hits)
    own = groups.event
    clash = len(taken) and (taken.take(np.searchsorted(taken, own), mode="clip") == own).any()
    if clash or source.has_huge_numbers or not are_distinct(own):
        own = (taken[-1] + 1 if len(taken) else 0) + np.arange(len(own))
    return Catalogue(source, file, groups, end, own, bool(merges))


def _grouped(
    parts: list[Stretches], source: HitSource, merges: bool | None, is_last: bool
) -> tuple[Stretches, bool | None]:
    """The stretches so far, and whether those with the same number are one event; None while that need not be known."""
    stretches = parts[0]
    if len(parts) > 1:
        stretches = Stretches(*map(np.concatenate, zip(*parts, strict=True)))
        stretches = stretches if source.has_lists else _sum_neighbours(stretches)  # an event may cross between batches
    if merges is None and not are_distinct(stretches.event, stretches.run):
        is_crowded = len(stretches.event) > max(MANY_STRETCHES, 2 * len(np.unique(stretches.event)))
        merges = are_one_event(source, stretches) if is_last or is_crowded else None
    if merges:
        stretches = _sum_neighbours(stretches.take(np.lexsort((stretches.event, stretches.run))))
    return stretches, merges


def _sum_neighbours(stretches: Stretches) -> Stretches:
    firsts = event_starts({"event": stretches.event, "run": stretches.run})
    return stretches.take(firsts)._replace(hits=np.add.reduceat(stretches.hits, firsts))


def _check_size(groups: Stretches, source: HitSource, most_hits: int | None) -> None:
    if most_hits is not None and groups.hits.max(initial=0) > most_hits:
        advice = "Split it" if "event" in source.found or source.has_lists else "Name the column of event numbers"
        raise TrackfitError(
            f"{source.name}: event {groups.event[groups.hits.argmax()]} has more than {most_hits:,} hits, "
            f"which is the limit. {advice}."
        )


def _bounds(events: EventRange) -> tuple[int, int | None]:
    if isinstance(events, tuple):
        events = slice(*events)
    elif events is None or isinstance(events, int | np.integer):
        events = slice(events)
    if isinstance(events, slice | range) and events.step in (None, 1):
        start, stop = events.start or 0, events.stop
        if start >= 0 and (stop is None or stop >= start):
            return start, stop
    raise TrackfitError(f"events must be a count or a rising range such as range(100, 200), not {events}.")
