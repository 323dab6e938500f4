"""The migration of results in format 1, which did not store how many rows each event has in each table.

The counts follow from the tables themselves. Where hadd has joined jobs that use the same event numbers, rows are told
apart by their order and by what other tables say of them, and the file is refused if that leaves a choice.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from trackfit.core.arrays import Bools, Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.io.results.storage import EVENTS, Columns, Meta, count_column, format_of

Stored = dict[str, Columns]
Test = Callable[[int, int], bool]  # of a row and the place of an event

MEMBER = 0.5  # the membership from which a track counts in its vertex's n_tracks
AMBIGUOUS = (
    "This file joins jobs of trackfit 0.1 that share event numbers, and does not tell to which job each row of {} "
    "belongs. Give read_result the jobs' own files."
)


def read(path: Path, metas: list[Meta]) -> tuple[Stored, list[Meta]]:
    """The columns and the description as format 2 has them."""
    number = {"event": {"type": "int64", "shape": []}}
    schema = {name: number | forms for name, forms in metas[0]["tables"].items()}
    stored = format_of(path).read_columns(path, {EVENTS: number} | schema, version=1)
    events = stored[EVENTS]
    for name in (name for name in schema if name != EVENTS):
        events[count_column(name)] = _counts(name, stored)
    meta = metas[0] | {"tables": schema, "n_events": len(events["event"])}
    if len(metas) > 1:  # hadd does not keep the descriptions in order, so an event's input file is not known
        meta |= {"inputs": [], "jobs": metas}
    return stored, [meta]


def _counts(name: str, stored: Stored) -> Ints:
    """Each event's number of rows in one table, given those in the tables before it."""
    events, rows = stored[EVENTS], stored[name]
    numbers = events["event"]
    if name in ("labels", "tracks"):
        return events["n_hits" if name == "labels" else "n_tracks"]
    if name == "v0s":
        return _sums(stored["vertices"]["kind"] == "v0", events[count_column("vertices")])
    if name == "vertex_tracks" and np.sum(rows["membership"] >= MEMBER) != stored["vertices"]["n_tracks"].sum():
        raise ValueError("vertices and vertex_tracks do not agree on the number of tracks")
    if len(np.unique(numbers)) == len(numbers):
        ordered = np.sort(rows["event"])
        return np.searchsorted(ordered, numbers, "right") - np.searchsorted(ordered, numbers, "left")
    if name == "vertex_tracks":
        return _sums(_links_per_vertex(rows, stored["vertices"]), events[count_column("vertices")])
    starts, fits = _blocks(name, stored)

    def belongs(row: int, place: int) -> bool:
        return rows["event"][row] == numbers[place] and fits(row, place)

    # Blocks follow the order of the events. If the earliest and the latest events that can take them agree, that is it.
    step = 0 if name == "kinks" else 1
    earliest = _first_takers(starts, range(len(numbers)), belongs, step)
    latest = _first_takers(starts[::-1], range(len(numbers))[::-1], belongs, step)[::-1]
    if earliest != latest:
        raise TrackfitError(AMBIGUOUS.format(name))
    places = np.repeat(np.array(earliest, int), np.diff(starts, append=len(rows["event"])))
    return np.bincount(places, minlength=len(numbers))


def _blocks(name: str, stored: Stored) -> tuple[Ints, Test]:
    """The first rows of blocks that each lie in one event, and a test of whether an event can have a block."""
    rows, tracks, n_tracks = stored[name], stored.get("tracks", {}), stored[EVENTS].get("n_tracks", np.zeros(0, int))
    if name == "vertices" and tracks:
        has_primary = _sums(tracks["primary_id"] >= 0, n_tracks) > 0
        is_primary = rows["kind"] == "primary"
        return np.flatnonzero(rows["vertex_id"] == 0), lambda row, place: has_primary[place] == is_primary[row]
    if name == "kinks":
        offsets = offsets_of(n_tracks)

        def has_daughter(row: int, place: int) -> bool:
            own = slice(offsets[place], offsets[place + 1])
            daughter = tracks["track_id"][own] == rows["daughter_id"][row]
            qt = np.sin(rows["angle"][row]) * np.abs(tracks["charge"][own] / tracks["qop"][own])
            return bool(np.isclose(qt[daughter], rows["qt"][row], equal_nan=True).any())

        return np.arange(len(rows["event"])), has_daughter
    return np.flatnonzero(_changes(rows["event"])), lambda row, place: not tracks or n_tracks[place] > 0


def _first_takers(rows: Ints, places: range, belongs: Test, step: int) -> list[int]:
    """For each row in turn, the next place to which it can belong, at least `step` after that of the row before."""
    takers, at = [], 0
    for row in rows:
        while at < len(places) and not belongs(row, places[at]):
            at += 1
        if at >= len(places):
            raise ValueError("it has rows that belong to none of its events")
        takers.append(places[at])
        at += step
    return takers


def _links_per_vertex(links: Columns, vertices: Columns) -> Ints:
    """A vertex's links begin where the numbers change or, since two jobs may share both, between members of two."""
    is_member = links["membership"] >= MEMBER
    is_first = _changes(links["event"]) | _changes(links["vertex_id"])
    members = np.flatnonzero(is_member)
    owners = np.repeat(np.arange(len(vertices["event"])), vertices["n_tracks"])
    is_first[members[1:][(np.diff(owners) > 0) & (np.diff(members) == 1)]] = True
    if is_first.sum() != len(vertices["event"]):
        raise TrackfitError(AMBIGUOUS.format("vertex_tracks"))
    return np.diff(np.flatnonzero(is_first), append=len(is_first))


def _changes(values: Ints) -> Bools:
    return np.diff(values, prepend=values[:1] - 1) != 0


def _sums(values: np.ndarray, counts: Ints) -> Ints:
    """The sums over consecutive lists of these lengths."""
    return np.diff(offsets_of(values)[offsets_of(counts)])
