"""The first pass over the input: which events each file has, where they lie, and the numbers they go by."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.threads import map_threaded
from trackfit.io.events.hit_columns import are_distinct, event_starts
from trackfit.io.events.paths import Input, open_source
from trackfit.io.events.sources import Groups, Request, Source, Span

EventRange = slice | range | tuple[int | None, int | None] | int | None
SMALL_FILE_BYTES = 1 << 20  # not worth starting threads for


@dataclass(frozen=True)
class Catalogue:
    """The chosen events of one file."""

    source: Source
    file: int  # its place among the inputs
    groups: Groups  # one for each event
    end: int  # the address after the last of them
    numbers: Ints  # the events' own, unless those are taken
    scattered: bool  # the rows of an event do not follow each other, so the addresses mean nothing

    def __len__(self) -> int:
        return len(self.numbers)

    def part(self, start: int, stop: int) -> "Catalogue":
        end = int(self.groups.start[stop]) if stop < len(self) else self.end
        return replace(self, groups=self.groups.take(slice(start, stop)), end=end, numbers=self.numbers[start:stop])

    @property
    def span(self) -> Span:
        if not len(self):
            return Span(self.end, self.end)
        return Span(int(self.groups.start[0]), self.end, int(self.groups.line[0]))


def catalogue_files(
    inputs: Iterable[Input], request: Request, events: EventRange, threads: int, most_hits: int | None = None
) -> Iterator[Catalogue]:
    """A catalogue for each file, up to the last one with events in the range."""
    start, stop = _bounds(events)
    taken, passed, source = np.empty(0, np.int64), 0, None
    for file, named in enumerate(inputs):
        if source is not None:  # there may be more files than can be open at once
            source.release()
        source = open_source(named, request)
        groups, end, scattered = _survey(source, threads, most_hits)
        numbers = _free_numbers(groups.event, taken)
        taken = np.sort(np.concatenate((taken, numbers)), kind="stable")
        first, last, _ = slice(max(start - passed, 0), None if stop is None else stop - passed).indices(len(numbers))
        yield Catalogue(source, file, groups, end, numbers, scattered).part(first, last)
        passed += len(numbers)
        if stop is not None and passed >= stop:
            return
    if start and start >= passed:
        raise TrackfitError(f"The range starts at event {start}, but the input has {passed}. Ranges count from 0.")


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


def _free_numbers(own: Ints, taken: Ints) -> Ints:
    """A file's own event numbers, or if any is used twice, the next ones after all that are taken."""
    clash = len(taken) and (taken.take(np.searchsorted(taken, own), mode="clip") == own).any()
    if clash or not are_distinct(own):
        return (taken[-1] + 1 if len(taken) else 0) + np.arange(len(own))
    return own


def _survey(source: Source, threads: int, most_hits: int | None) -> tuple[Groups, int, bool]:
    parts: list[Groups] = []
    scattered, end = False, 0
    threads = threads if source.size > SMALL_FILE_BYTES else 1
    with closing(map_threaded(lambda span: (source.survey(span), span.stop), source.spans(), threads)) as surveys:
        for groups, stop in surveys:
            end = stop
            if not source.has_lists and not are_distinct(groups.event, groups.run):
                scattered = True
            if scattered:  # there may be a group for every row, which is too many to keep
                parts = [_totals(Groups.join([*parts, groups]))]
            elif parts and not source.has_lists:
                parts[-1:] = _continued(parts[-1], groups)
            else:
                parts.append(groups)
            _check_size(parts[-1], source, most_hits)
    groups = Groups.join(parts)
    if not source.has_lists and not are_distinct(groups.event, groups.run):
        groups, scattered = _totals(groups), True
    _check_size(groups, source, most_hits)
    return groups, end, scattered


def _continued(earlier: Groups, later: Groups) -> list[Groups]:
    """Groups of consecutive spans, with the event that crosses from one to the other as the first of the later."""
    if not len(later.event):
        return [earlier]
    if not len(earlier.event) or (earlier.event[-1], earlier.run[-1]) != (later.event[0], later.run[0]):
        return [earlier, later]
    joined = Groups.join([earlier.take(slice(-1, None)), later.take(slice(1, None))])
    joined.hits[0] += later.hits[0]
    return [earlier.take(slice(-1)), joined]


def _totals(groups: Groups) -> Groups:
    """One group for each event, by rising run and event number."""
    groups = groups.take(np.lexsort((groups.event, groups.run)))
    firsts = event_starts({"event": groups.event, "run": groups.run})
    return groups.take(firsts)._replace(hits=np.add.reduceat(groups.hits, firsts))


def _check_size(groups: Groups, source: Source, most_hits: int | None) -> None:
    if most_hits is not None and groups.hits.max(initial=0) > most_hits:
        advice = "Split it" if "event" in source.found or source.has_lists else "Name the column of event numbers"
        raise TrackfitError(
            f"{source.name}: event {groups.event[groups.hits.argmax()]} has more than {most_hits:,} hits, "
            f"which is the limit. {advice}."
        )
