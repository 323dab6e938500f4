"""Cleaning: from an input's values to the ones that reconstruction takes, checked and in mm."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, native
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import mm_per, ns_per
from trackfit.io.formats.containers import EXACT_FLOATS
from trackfit.io.names import split_unit
from trackfit.io.quantities import AXES, EVENT_KEYS, LENGTHS, QUANTITIES, TIMES, Kind

Columns = dict[str, NDArray[Any]]
Locate = Callable[[int], str]  # says where a row stands in the input, for messages

# ACTS packs these into one geometry_id: (lowest bit, mask).
GEOMETRY_ID_FIELDS = {"volume_id": (56, 0xFF), "layer_id": (36, 0xFFF), "module_id": (8, 0xFFFFF)}


def length_scales(found: Mapping[str, str], units: str | None, where: str) -> dict[str, float]:
    """mm or ns per unit of each column. A length with no unit in its name has `units`, else that of the positions."""
    named = {key: split_unit(found[key])[1] for key in LENGTHS if key in found}
    try:
        scales = {key: mm_per(unit) for key, unit in named.items() if unit}
    except TrackfitError as error:
        raise TrackfitError(f"{where}: in the names of the columns, {error}") from None
    for key, scale in scales.items():
        if units and key in AXES and scale != mm_per(units):
            raise TrackfitError(f'{where}: column "{found[key]}" is not in {units}. Leave out the units.')
    usual = mm_per(units) if units else next((scales[axis] for axis in AXES if axis in scales), 1.0)
    return {key: scales.get(key, usual) for key in named} | _time_scales(found, where)


def _time_scales(found: Mapping[str, str], where: str) -> dict[str, float]:
    """The error of a time has that time's unit, unless it names its own."""
    scales: dict[str, float] = {}
    for key in (key for key in (*TIMES, "drift_time") if key in found):
        unit = split_unit(found[key])[1]
        scale = ns_per(unit) if unit else scales.get("t", 1.0) if key in TIMES else 1.0
        if scale is None:
            raise TrackfitError(
                f'{where}: column "{found[key]}" is in no unit of time. Convert it to ps, ns, us, ms or s, '
                f'or leave it out with columns={{"{key}": None}}.'
            )
        scales[key] = scale
    return scales


def clean_columns(raw: Columns, scales: Mapping[str, float], locate: Locate) -> Columns:
    """Each quantity as float64 or int64, as its kind asks. A missing axis is zero, and kept columns pass unchanged."""
    rows = len(next(iter(raw.values())))
    columns: Columns = {axis: raw[axis] if axis in raw else np.zeros(rows) for axis in AXES}
    for key, values in raw.items():
        if key not in QUANTITIES:
            columns[key] = values.astype(str) if values.dtype == object else values
        elif key == "geometry_id":
            packed = whole_numbers(values, key, locate, wrap=True)
            columns |= {
                name: (packed >> bit) & mask for name, (bit, mask) in GEOMETRY_ID_FIELDS.items() if name not in raw
            }
        elif QUANTITIES[key].kind is Kind.WHOLE:
            columns[key] = whole_numbers(values, key, locate, wrap=key in EVENT_KEYS)
        else:
            values = _as_floats(values, key, locate)
            is_sound = ~np.isinf(values) if QUANTITIES[key].may_be_blank else np.isfinite(values)
            _require(is_sound, values, key, "a finite number", locate)
            if QUANTITIES[key].kind is Kind.SIZE or key == "sigma_t":
                _require(~(values < 0), values, key, "zero or more", locate)
            columns[key] = values if scales.get(key, 1.0) == 1.0 else values * scales[key]
    return columns


def whole_numbers(values: NDArray[Any], key: str, locate: Locate, wrap: bool = False) -> Ints:
    """With `wrap`, unsigned numbers from 2^63 keep their bits, and the caller must view them as unsigned again."""
    if values.dtype.kind not in "iub":
        values = _as_floats(values, key, locate)
        _require((values == np.rint(values)) & (np.abs(values) <= EXACT_FLOATS), values, key, "a whole number", locate)
    elif values.dtype.kind == "u" and not wrap:
        _require(values < 2**63, values, key, "below 2^63", locate)
    return native(values, np.int64)


def without_kept(hits: Table) -> Table:
    """Reconstruction sees only the quantities that it knows, whatever else was carried along."""
    return Table(hits.events, hits.offsets, {key: values for key, values in hits.columns.items() if key in QUANTITIES})


def event_starts(columns: Columns) -> Ints:
    """The rows at which the event or run number changes."""
    changes = np.zeros(len(columns["event"]), bool)
    changes[:1] = True
    for key in EVENT_KEYS:
        if key in columns:
            changes[1:] |= columns[key][1:] != columns[key][:-1]
    return changes.nonzero()[0]


def are_distinct(*keys: Ints) -> bool:
    """Whether no two rows agree in all of these columns."""
    if len(keys[0]) < 2 or (keys[0][1:] > keys[0][:-1]).all():
        return True
    order = np.lexsort(keys)
    return bool(np.any([np.diff(key[order]) != 0 for key in keys], axis=0).all())


def _as_floats(values: NDArray[Any], key: str, locate: Locate) -> NDArray[np.float64]:
    try:
        return native(values)
    except (TypeError, ValueError):
        for row, value in enumerate(values):
            try:
                float(value)
            except (TypeError, ValueError):
                raise TrackfitError(f'{locate(row)}: {key} is "{value}", not a number. Mend or remove it.') from None
        raise


def _require(sound: NDArray[np.bool_], values: NDArray[Any], key: str, wanted: str, locate: Locate) -> None:
    if np.count_nonzero(sound) < sound.size:
        row = int(np.argmin(sound))
        value = "NaN or missing" if np.isnan(values[row]) else values[row]
        raise TrackfitError(f"{locate(row)}: {key} is {value}, but must be {wanted}. Mend or remove that hit.")
