"""Hits that are already in memory, as awkward, numpy or pandas objects.

A loop over small events comes here once for each, so the usual layouts are taken apart without `ak.*` functions.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.events.hit_columns import (
    Columns,
    are_distinct,
    clean_columns,
    group_rows,
    length_scales,
    locate_in_events,
    whole_numbers,
    with_hit_ids,
)
from trackfit.io.events.jagged import flatten_events
from trackfit.io.names import AXES, EVENT_KEYS, IDS, Choices, find_columns

WHERE = "The array of hits"
# An event with no hits has no row to hold its number, so arrays also remember the numbers of all their events.
ALL_EVENTS = "@trackfit.events"
NO_Z = "@trackfit.no_z"  # the name of the file that had none
MASKED = f"{WHERE} has masked or missing values. Select the hits that you want, as in hits[keep]."


def as_hit_table(hits: Any, columns: Choices | None = None, units: str | None = None) -> Table:
    """Hits as a Table with float64 x, y, z in mm, int64 hit_id, and the ids, errors and charge that they have.

    Takes an awkward array (events x hits, or one event), an n x 3 or n x 2 array or a list of them, a pandas frame,
    a dict of columns, a Table, or the path of a file.
    """
    chosen = tuple(columns.items()) if columns else ()
    if isinstance(hits, Table):
        raw, scales = _pick(hits.columns, chosen, units, grouped=True)
        return _from_events(raw, scales, hits.counts, hits.events)
    if isinstance(hits, ak.Array | ak.Record):
        return _from_awkward(hits, chosen, units)
    if isinstance(hits, str | PathLike):
        from trackfit.io.events.chunks import read_chunk
        from trackfit.io.events.sources import Request

        return read_chunk(hits, Request(columns=dict(chosen), units=units)).load()
    if isinstance(hits, np.ndarray) and hits.dtype.names:
        hits = {name: hits[name] for name in hits.dtype.names}
    if hasattr(hits, "iloc"):
        hits = _frame_columns(hits)
    if isinstance(hits, Mapping):
        return _from_mapping(hits, chosen, units)
    return _from_points(hits, chosen, units)


def source_without_z(hits: Any) -> str | None:
    """What to call hits that have named columns but none for z, unless the user said that this is so."""
    if isinstance(hits, ak.Array) and NO_Z in hits.attrs:
        return hits.attrs[NO_Z]
    names = _fields(hits.layout) if isinstance(hits, ak.Array) else hits.keys() if hasattr(hits, "keys") else ()
    if not len(names) or not all(isinstance(name, str) for name in names):
        return None
    return None if "z" in _recognise(tuple(names), (), None)[0] else WHERE


def hits_to_awkward(table: Table) -> ak.Array:
    """Events x hits, each hit with its event's number, in the form that `as_hit_table` turns back after slicing."""
    columns = table.columns | {"event": table.row_events}
    hits = Table(table.events, table.offsets, columns).to_awkward()
    hits.attrs[ALL_EVENTS] = table.events
    return hits


@lru_cache(maxsize=64)
def _recognise(names: tuple[str, ...], chosen: tuple, units: str | None) -> tuple[dict[str, str], dict[str, float]]:
    found = find_columns(names, dict(chosen), WHERE)
    return found, length_scales(found, units, WHERE)


def _pick(
    columns: Mapping[str, Any], chosen: tuple, units: str | None, grouped: bool = False
) -> tuple[dict[str, Any], dict[str, float]]:
    found, scales = _recognise(tuple(columns), chosen, units)
    return {key: columns[name] for key, name in found.items() if not (grouped and key in EVENT_KEYS)}, scales


def _frame_columns(frame: Any) -> Any:
    if frame.ndim != 2 or not any(isinstance(name, str) for name in frame.columns):
        return frame.to_numpy()
    # uproot and ak.to_dataframe keep the event in the index
    levels = {"event" if name == "entry" else name: name for name in frame.index.names if isinstance(name, str)}
    index = {key: frame.index.get_level_values(name).to_numpy() for key, name in levels.items()}
    return index | {str(name): column.to_numpy() for name, column in frame.items()}


def _from_mapping(columns: Mapping[str, Any], chosen: tuple, units: str | None) -> Table:
    raw, scales = _pick(columns, chosen, units)
    first = next(iter(raw.values()))
    if np.ndim(first[0] if hasattr(first, "__len__") and len(first) else 0) > 0:  # a list for each event
        layouts = {
            key: ak.to_layout(values if isinstance(values, ak.Array) else list(values)) for key, values in raw.items()
        }
        return _from_layouts(layouts, scales, None)
    raw = {key: _unmasked(values) for key, values in raw.items()}
    rows = np.size(first)
    return _from_rows(
        {key: np.full(rows, values) if values.ndim == 0 else values for key, values in raw.items()}, scales
    )


def _from_points(points: Any, chosen: tuple, units: str | None) -> Table:
    many = (
        points.ndim == 3 if isinstance(points, np.ndarray) else isinstance(points, Sequence) and _holds_events(points)
    )
    if many and any(isinstance(event, ak.Array | Mapping) or hasattr(event, "iloc") for event in points):
        table = Table.concatenate([as_hit_table(event, dict(chosen), units) for event in points])
        return Table(_distinct(table.events), table.offsets, table.columns)
    events = [_as_points(event, bool(chosen)) for event in (points if many else [points])]
    filled = [event for event in events if len(event)] or [np.empty((0, max(3, *(e.shape[1] for e in events), 0)))]
    if len({event.shape[1] for event in filled}) > 1:
        raise TrackfitError("Some events have two coordinates for each hit and some three. Give all the same.")
    rows = filled[0] if len(filled) == 1 else np.concatenate(filled)
    names = map(str, range(rows.shape[1])) if chosen else AXES
    raw, scales = _pick(dict(zip(names, rows.T, strict=False)), chosen, units, grouped=many)
    if many:
        return _from_events(raw, scales, np.array([len(event) for event in events], np.int64), np.arange(len(events)))
    return _from_rows(raw, scales)


def _holds_events(items: Sequence[Any]) -> bool:
    first = next((item for item in items if not hasattr(item, "__len__") or len(item)), None)
    if first is None:
        return len(items) > 0
    if isinstance(first, list | tuple):
        return hasattr(first[0], "__len__") and not isinstance(first[0], str)
    return isinstance(first, ak.Array | Mapping) or np.ndim(first) == 2


def _unmasked(values: Any) -> NDArray[Any]:
    """numpy would drop a mask in silence."""
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise TrackfitError(MASKED)
    return np.asarray(values)


def _as_points(event: Any, any_width: bool) -> NDArray[Any]:
    try:
        points = _unmasked(event)
    except TrackfitError:
        raise
    except ValueError:
        raise TrackfitError("The hits do not all have the same number of coordinates. Give each x, y and z.") from None
    if points.shape == (0,):
        return np.empty((0, 3))
    if points.ndim != 2 or not (any_width or points.shape[1] in (2, 3)):
        given = f"an array of shape {points.shape}" if points.ndim else type(event).__name__
        raise TrackfitError(f"Hits must be an n x 3 or n x 2 array, or a table with columns x, y and z, not {given}.")
    return points


def _from_awkward(hits: ak.Array | ak.Record, chosen: tuple, units: str | None) -> Table:
    layout = hits.layout
    if isinstance(hits, ak.Record):
        layout = layout.array[layout.at : layout.at + 1]
    if not layout.fields:
        points = [ak.to_numpy(event) for event in hits] if layout.purelist_depth == 3 else ak.to_numpy(hits)
        return _from_points(points, chosen, units)
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_record:
        raw, scales = _pick(_fields(layout.content), chosen, units)
        if all(content.is_numpy and content.data.ndim == 1 for content in raw.values()):
            offsets = layout.offsets.data
            raw = {key: content.data[offsets[0] : offsets[-1]] for key, content in raw.items()}
            return _from_lists(raw, scales, offsets[1:] - offsets[:-1], hits.attrs.get(ALL_EVENTS))
    layouts, scales = _pick(_fields(layout), chosen, units)
    if isinstance(layout, ak.contents.RecordArray):
        if all(content.is_numpy and content.data.ndim == 1 for content in layouts.values()):
            return _from_rows({key: content.data[: layout.length] for key, content in layouts.items()}, scales)
        layouts = {key: content[: layout.length] for key, content in layouts.items()}
    return _from_layouts(layouts, scales, hits.attrs.get(ALL_EVENTS))


def _fields(layout: Any) -> dict[str, Any]:
    """The columns of a layout, those of records within it under dotted names such as position.x."""
    fields = {}
    contents = layout.contents if layout.is_record else [layout[name] for name in layout.fields]
    for name, content in zip(layout.fields, contents, strict=True):
        if content.is_numpy or not content.fields:
            fields[name] = content
        else:
            fields |= {f"{name}.{inner}": value for inner, value in _fields(content).items()}
    return fields


def _from_layouts(layouts: dict[str, Any], scales: dict[str, float], known: Ints | None) -> Table:
    if all(
        layout.is_list and layout.content.is_option and ak.any(ak.is_none(layout, 1)) for layout in layouts.values()
    ):
        raise TrackfitError(MASKED)
    flat = {key: flatten_events(layout) for key, layout in layouts.items()}
    counts = next(iter(flat.values()))[1]
    if counts is None:
        return _from_rows({key: values for key, (values, _) in flat.items()}, scales)
    raw = {key: values for key, (values, own) in flat.items() if own is not None}
    for key, (values, own) in flat.items():
        if own is not None and not np.array_equal(own, counts):
            raise TrackfitError(f"{WHERE} does not have one {key} for each hit. Give its lists the same lengths.")
        if own is None and key not in EVENT_KEYS:
            raw[key] = np.repeat(values, counts)
        elif own is None and key == "event":
            known = whole_numbers(values, key, lambda row: f"{WHERE}, entry {row}")
    return _from_lists(raw, scales, counts, known)


def _from_rows(raw: Columns, scales: dict[str, float]) -> Table:
    rows = len(next(iter(raw.values())))
    for key, values in raw.items():
        if values.shape != (rows,):
            raise TrackfitError(f"{WHERE} has {rows} hits, but {key} has the shape {values.shape}. Give one for each.")
    if "event" in raw and np.count_nonzero(raw["event"] != raw["event"][:1]) + ("run" in raw):
        table = group_rows(clean_columns(_without_names(raw), scales, lambda row: f"{WHERE}, row {row}"))
        return with_hit_ids(Table(_distinct(table.events), table.offsets, table.columns))
    return _from_lists(raw, scales, np.array([rows]), None)


def _from_lists(raw: Columns, scales: dict[str, float], counts: Ints, known: Ints | None) -> Table:
    """Hits in consecutive lists, whose events take their numbers from their first hits."""
    raw.pop("run", None)
    filled = counts > 0
    if "event" not in raw:
        events = _distinct(known) if known is not None and len(known) == len(counts) else np.arange(len(counts))
        return _from_events(raw, scales, counts, events)
    firsts = raw.pop("event")[(counts.cumsum() - counts)[filled]]
    events = whole_numbers(firsts, "event", lambda row: f"{WHERE}, entry {np.flatnonzero(filled)[row]}")
    if len(events) < len(counts):
        events = _number_empty_events(events, np.flatnonzero(filled), len(counts), known)
    return _from_events(raw, scales, counts, _distinct(events))


def _number_empty_events(numbers: Ints, places: Ints, count: int, known: Ints | None) -> Ints:
    """Numbers for all events from those of the filled ones: their old ones in a slice, else unused ones."""
    if known is not None and len(known) == count and np.array_equal(known[places], numbers):
        return known
    if not len(numbers):
        return np.arange(count)
    before = np.maximum(np.searchsorted(places, np.arange(count), side="right") - 1, 0)
    steps = np.arange(count) - places[before]
    events = numbers[before] + steps
    if known is not None and np.isin(numbers, known).all():
        order = np.argsort(known)
        old_places = order[np.searchsorted(known, numbers, sorter=order)]
        stride = (old_places[-1] - old_places[0]) // (places[-1] - places[0]) if len(places) > 1 else 1
        for guess in (stride, np.sign(stride)):
            events = known.take(old_places[before] + guess * steps, mode="clip")
            if are_distinct(events):
                break
    if not are_distinct(events):
        events[steps != 0] = numbers.max() + 1 + np.arange(count - len(numbers))
    return events


def _distinct(events: Ints) -> Ints:
    """Arrays joined from several runs may repeat numbers. Their events are then counted from 0."""
    return events if len(events) < 2 or are_distinct(events) else np.arange(len(events))


def _without_names(raw: Columns) -> Columns:
    """A volume or layer may be given by name, which says nothing about the detector's numbers."""
    return {key: values for key, values in raw.items() if not (key in IDS[1:] and _is_named(values))}


def _is_named(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "UO" and all(isinstance(value, str) and not value.isdigit() for value in values[:10])


def _from_events(raw: Columns, scales: dict[str, float], counts: Ints, events: Ints) -> Table:
    columns = clean_columns(_without_names(raw), scales, locate_in_events(WHERE, events, counts))
    offsets = np.array([0, counts[0]], np.int64) if len(counts) == 1 else offsets_of(counts)
    return with_hit_ids(Table(events, offsets, columns))
