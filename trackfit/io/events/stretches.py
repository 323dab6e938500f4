"""Which event each entry belongs to: by its number, by its place, or by the name of its file."""

import re
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.io.events.hit_collection import locator
from trackfit.io.events.hit_columns import are_distinct, event_starts, whole_numbers
from trackfit.io.events.hit_source import HitSource
from trackfit.io.formats.containers import Column
from trackfit.io.formats.store import Batch, FileStore

_EVENT_IN_NAME = re.compile(r"(?:event|evt)[-_ ]?(\d{1,18})", re.IGNORECASE)


class Stretches(NamedTuple):
    """Runs of consecutive entries that each belong to one event. In most inputs, each is a whole event."""

    event: Ints
    run: Ints
    hits: Ints  # how many
    start: Ints  # the first entry

    def take(self, places: Any) -> "Stretches":
        return Stretches(*(column[places] for column in self))


def find_stretches(source: HitSource, batch: Batch, start: int) -> Stretches:
    """Those of a batch that begins at the entry `start`."""
    entries = next(iter(batch.values())).entries
    places = np.arange(start, start + entries)
    known = places if source.known_events is None else source.known_events
    numbers = {key: _numbers(source, key, batch[name], start, known) for key, name in source.keys.items()}
    runs = numbers.get("run", np.zeros_like(places))
    if source.has_lists:
        hits = np.array([collection.counts(batch, source.store, start) for collection in source.collections]).sum(0)
        return Stretches(numbers.get("event", known if len(known) == entries else places), runs, hits, places)
    is_file = isinstance(source.store, FileStore)
    match = is_file and _EVENT_IN_NAME.search(PurePath(source.name).name)
    number = int(match[1]) if match else 0
    if not numbers or not (entries or is_file):  # all is one event, even if it has no hits
        return Stretches(*np.array([[number], [0], [entries], [start]]))
    events = numbers.setdefault("event", np.full(entries, number))
    firsts = event_starts(numbers)
    return Stretches(events[firsts], runs[firsts], np.diff(firsts, append=entries), places[firsts])


def _numbers(source: HitSource, key: str, column: Column, start: int, known: Ints) -> Ints:
    """Each entry's event or run number. In a list it is the first."""
    values, counts = column
    numbers = whole_numbers(values, key, locator(source.store, start, counts), wrap=key == "event")
    if counts is None:
        return numbers
    places = counts.nonzero()[0]
    numbers = numbers[(counts.cumsum() - counts)[places]]
    if len(places) == len(counts):
        return numbers
    if key == "run":
        return numbers[_filled_before(places, len(counts))] if len(places) else np.zeros_like(counts)
    return _number_empty_events(numbers, places, len(counts), known)


def _filled_before(places: Ints, count: int) -> Ints:
    return np.maximum(np.searchsorted(places, np.arange(count), side="right") - 1, 0)


def _number_empty_events(numbers: Ints, places: Ints, count: int, known: Ints) -> Ints:
    """Numbers for all events from those of the filled ones: their old ones in a slice, else unused ones."""
    if len(known) == count and np.array_equal(known[places], numbers):
        return known
    if not len(numbers):
        return np.arange(count)
    before = _filled_before(places, count)
    steps = np.arange(count) - places[before]
    guesses = [numbers[before] + steps]
    if np.isin(numbers, known).all():
        order = np.argsort(known)
        old_places = order[np.searchsorted(known, numbers, sorter=order)]
        stride = (old_places[-1] - old_places[0]) // (places[-1] - places[0]) if len(places) > 1 else 1
        guesses = [known.take(old_places[before] + step * steps, mode="clip") for step in (stride, np.sign(stride))]
    unused = np.where(steps == 0, numbers[before], numbers.max() + np.cumsum(steps != 0))
    return next(filter(are_distinct, guesses), unused)
