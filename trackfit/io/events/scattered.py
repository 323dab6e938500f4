"""Hits that are not sorted by event. They are sorted in bounded memory, through a temporary file."""

from collections.abc import Iterator, Sequence

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.io.events.catalogue import Catalogue
from trackfit.io.events.hit_columns import Columns
from trackfit.io.events.stretches import Stretches, find_stretches
from trackfit.io.formats.containers import Column
from trackfit.io.formats.spill import SpillFile, slicer


def gather(catalogue: Catalogue, cuts: Sequence[int]) -> Iterator[Columns]:
    """The hits of the events between each two cuts, by event and within it in the order of the input."""
    source, start = catalogue.source, 0
    put = SpillFile().put if len(cuts) > 2 else slicer
    stacks = []  # for each batch: its columns sorted by event, and the first row of each cut
    for batch in source.entries.scan(source.names):
        stretches = find_stretches(source, batch, start)
        places = np.repeat(_event_places(stretches, catalogue.groups), stretches.hits)
        order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        columns = source.hits(batch, start)
        stacks.append(
            ([put(values[order]) for values in (places, *columns.values())], places[order].searchsorted(cuts))
        )
        start += next(iter(batch.values())).entries
    for cut in range(len(cuts) - 1):
        pieces = [[Column(get(firsts[cut], firsts[cut + 1])) for get in stack] for stack, firsts in stacks]
        places, *values = (Column.join(parts).values for parts in zip(*pieces, strict=True))
        order = np.argsort(places, kind="stable")
        yield {key: column[order] for key, column in zip(columns, values, strict=True)}


def _event_places(stretches: Stretches, groups: Stretches) -> Ints:
    """Each stretch's event among the groups, which are sorted by run and event; -1 if it is not among them."""
    runs, events = np.unique(groups.run), np.unique(groups.event)
    known, own = (
        runs.searchsorted(each.run) * len(events) + events.searchsorted(each.event) for each in (groups, stretches)
    )
    places = np.minimum(known.searchsorted(own), len(known) - 1)
    return np.where((groups.event[places] == stretches.event) & (groups.run[places] == stretches.run), places, -1)
