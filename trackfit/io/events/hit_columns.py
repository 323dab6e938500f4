"""From an input's columns to the ones that reconstruction takes: checked, in mm, and grouped by event."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, native, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import mm_per
from trackfit.io.names import AXES, EVENT_KEYS, IDS, LENGTHS, SIGMAS, split_unit

Columns = dict[str, NDArray[Any]]
Locate = Callable[[int], str]  # says where a row stands in the input, for messages

EXACT_FLOATS = 2.0**53  # a float64 holds every whole number up to here
# ACTS packs these into one geometry_id: (lowest bit, mask).
GEOMETRY_ID_FIELDS = {"volume_id": (56, 0xFF), "layer_id": (36, 0xFFF), "module_id": (8, 0xFFFFF)}


def length_scales(found: Mapping[str, str], units: str | None, where: str) -> dict[str, float]:
    """mm per unit of each length. A column with no unit in its name has `units`, else that of the positions."""
    named = {key: split_unit(found[key])[1] for key in LENGTHS if key in found}
    try:
        scales = {key: mm_per(unit) for key, unit in named.items() if unit}
    except TrackfitError as error:
        raise TrackfitError(f"{where}: in the names of the columns, {error}") from None
    for key, scale in scales.items():
        if units and key in AXES and scale != mm_per(units):
            raise TrackfitError(f'{where}: column "{found[key]}" is not in {units}. Leave out the units.')
    usual = mm_per(units) if units else next((scales[axis] for axis in AXES if axis in scales), 1.0)
    return {key: scales.get(key, usual) for key in named}


def clean_columns(raw: Columns, scales: Mapping[str, float], locate: Locate) -> Columns:
    """Lengths as finite float64 in mm and ids as int64. A missing axis is zero, and other columns pass unchanged."""
    rows = len(next(iter(raw.values())))
    columns: Columns = {axis: _numbers(raw, axis, scales, locate) if axis in raw else np.zeros(rows) for axis in AXES}
    for key, values in raw.items():
        if key in IDS or key in EVENT_KEYS:
            columns[key] = whole_numbers(values, key, locate)
        elif key in SIGMAS or key == "charge":
            columns[key] = _numbers(raw, key, scales, locate)
        elif key == "geometry_id":
            packed = whole_numbers(values, key, locate)
            for name, (shift, mask) in GEOMETRY_ID_FIELDS.items():
                if name not in raw:
                    columns[name] = (packed >> shift) & mask
        elif key not in AXES:
            columns[key] = values
    return columns


def whole_numbers(values: NDArray[Any], key: str, locate: Locate) -> Ints:
    if values.dtype.kind not in "iub":
        values = _as_floats(values, key, locate)
        _require((values == np.rint(values)) & (np.abs(values) <= EXACT_FLOATS), values, key, "a whole number", locate)
    return native(values, np.int64)


def with_hit_ids(table: Table) -> Table:
    """Hits with no ids of their own are numbered from 0 in each event."""
    if "hit_id" not in table:
        table.columns["hit_id"] = np.arange(table.offsets[-1]) if len(table) == 1 else table.places
    return table


def event_starts(columns: Columns) -> Ints:
    """The rows at which the event or run number changes."""
    changes = np.zeros(len(columns["event"]), bool)
    changes[:1] = True
    for key in EVENT_KEYS:
        if key in columns:
            changes[1:] |= columns[key][1:] != columns[key][:-1]
    return np.flatnonzero(changes)


def are_distinct(*keys: Ints) -> bool:
    """Whether no two rows agree in all of these columns."""
    if (keys[0][1:] > keys[0][:-1]).all():
        return True
    order = np.lexsort(keys)
    return bool(np.any([np.diff(key[order]) != 0 for key in keys], axis=0).all())


def group_rows(columns: Columns) -> Table:
    """Events in the order of their rows or, if the rows of some event lie apart, in the order of their numbers."""
    keys = [columns[key] for key in EVENT_KEYS if key in columns]
    starts = event_starts(columns)
    if not are_distinct(*(key[starts] for key in keys)):
        order = np.lexsort(keys)
        columns = {name: column[order] for name, column in columns.items()}
        starts = event_starts(columns)
    hits = {name: column for name, column in columns.items() if name not in EVENT_KEYS}
    return Table(columns["event"][starts], np.append(starts, len(keys[0])), hits)


def locate_in_events(where: str, events: Ints, counts: Ints, noun: str = "event") -> Locate:
    def locate(row: int) -> str:
        offsets = offsets_of(counts)
        place = np.searchsorted(offsets, row, side="right") - 1
        return f"{where}, {noun} {events[place]}, row {row - offsets[place]}"

    return locate


def _numbers(raw: Columns, key: str, scales: Mapping[str, float], locate: Locate) -> NDArray[np.float64]:
    values = _as_floats(raw[key], key, locate)
    _require(np.isfinite(values), values, key, "a finite number", locate)
    if key in SIGMAS:
        _require(values >= 0, values, key, "zero or more", locate)
    scale = scales.get(key, 1.0)
    return values if scale == 1.0 else values * scale


def _as_floats(values: NDArray[Any], key: str, locate: Locate) -> NDArray[np.float64]:
    try:
        return native(values)
    except (TypeError, ValueError):
        row = next((row for row, value in enumerate(values) if not _is_number(value)), 0)
        raise TrackfitError(f'{locate(row)}: {key} is "{values[row]}", not a number. Mend or remove it.') from None


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _require(sound: NDArray[np.bool_], values: NDArray[Any], key: str, wanted: str, locate: Locate) -> None:
    if np.count_nonzero(sound) < sound.size:
        row = int(np.argmin(sound))
        value = "NaN or missing" if np.isnan(values[row]) else values[row]
        raise TrackfitError(f"{locate(row)}: {key} is {value}, but must be {wanted}. Mend or remove that hit.")
