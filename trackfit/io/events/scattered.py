"""Files whose rows are not sorted by event. They are sorted in bounded memory, through a temporary file."""

from collections.abc import Iterator, Sequence

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.io.events.catalogue import Catalogue
from trackfit.io.events.hit_columns import Columns, are_distinct
from trackfit.io.events.sources import Groups
from trackfit.io.events.spill import SpillFile
from trackfit.io.names import EVENT_KEYS


def gather(catalogue: Catalogue, cuts: Sequence[int]) -> Iterator[Columns]:
    """The hits of the events between each two cuts, by event and within it in the file's order."""
    shelf = SpillFile()
    stacks = []  # for each span: where its rows lie on the shelf, their type, and the first row of each cut
    for span in catalogue.source.spans():
        columns = catalogue.source.read(span, with_events=True)
        places = _event_places(columns, catalogue.groups)
        order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        names = [name for name in columns if name not in EVENT_KEYS]
        rows = np.asarray(np.rec.fromarrays([places[order], *(columns[name][order] for name in names)]))
        stacks.append((shelf.put(rows), rows.dtype, np.searchsorted(places[order], cuts)))
    fields = rows.dtype.names or ()
    del columns, rows
    for cut in range(len(cuts) - 1):
        pieces = [
            shelf.get(start + kind.itemsize * firsts[cut], firsts[cut + 1] - firsts[cut], kind)
            for start, kind, firsts in stacks
        ]
        places, *values = (np.concatenate([piece[field] for piece in pieces]) for field in fields)
        order = np.argsort(places, kind="stable")
        columns = {name: column[order] for name, column in zip(names, values, strict=True)}
        _check_not_joined(catalogue, places[order], columns)
        yield columns


def _event_places(columns: Columns, groups: Groups) -> Ints:
    """Each row's event among the groups, which are sorted by run and event; -1 if it is not among them."""
    events = columns.get("event", np.zeros(len(columns["x"]), np.int64))
    runs = columns.get("run", np.zeros_like(events))
    known_runs, known_events = np.unique(groups.run), np.unique(groups.event)

    def rank(run: Ints, event: Ints) -> Ints:
        return np.searchsorted(known_runs, run) * len(known_events) + np.searchsorted(known_events, event)

    places = np.minimum(np.searchsorted(rank(groups.run, groups.event), rank(runs, events)), len(groups.run) - 1)
    return np.where((groups.event[places] == events) & (groups.run[places] == runs), places, -1)


def _check_not_joined(catalogue: Catalogue, places: Ints, columns: Columns) -> None:
    """Runs that were joined into one file also repeat their event numbers, but are different events."""
    if getattr(catalogue.source, "repeats_header", False):
        sign, advice = "its header", "remove the later headers"
    elif "hit_id" in columns and not are_distinct(columns["hit_id"], places):
        sign, advice = "the hit ids within them", 'say columns={"hit_id": None} or --columns hit_id='
    else:
        return
    raise TrackfitError(
        f"{catalogue.source.name} repeats event numbers and {sign}, as if several runs were joined. Give each run as "
        f"a file, or add a column `run`. If rows with the same number are one event, {advice}."
    )
