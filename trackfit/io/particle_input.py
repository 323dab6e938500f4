"""A table of particles for simulation, from memory or a text file, as flat columns with trackfit's names and units."""

import os
import re
from typing import Any

import numpy as np

from trackfit.core.errors import TrackfitError, suggest
from trackfit.core.units import mm_per
from trackfit.io.formats.containers import as_column, named_arrays
from trackfit.io.names import split_unit, squeeze
from trackfit.io.quantities import EVENT_NAME
from trackfit.io.text.text_store import read_csv_columns

# Patterns for whole names, in lower case and without punctuation.
NAMES = {
    "event": EVENT_NAME,
    "pdg": "pdg(id|code)?|pid|particletype",
    "q": "q|charge",
    "m": "m|mass",
    "particle_id": "particleid",
    "parent_id": "parentid",
    **{f"p{axis}": f"p{axis}" for axis in "xyz"},
    **{f"v{axis}": f"(v|vtx|vertex){axis}" for axis in "xyz"},
}
GEV_PER_UNIT = {"kev": 1e-6, "mev": 1e-3, "gev": 1.0, "tev": 1e3}


def particle_columns(particles: Any) -> dict[str, Any]:
    """Columns that are not recognised keep their names."""
    columns = {}
    for name, values in _flat(particles).items():
        key = next((key for key, pattern in NAMES.items() if re.fullmatch(pattern, squeeze(name))), name.lower())
        if key in columns and key in NAMES:
            raise TrackfitError(f'particles: "{name}" and another column both give {key}. Keep one.')
        scale = _scale(key, split_unit(name)[1])
        columns[key] = scale * values if scale != 1.0 and values.dtype.kind in "fi" else values
    return columns


def _scale(key: str, unit: str | None) -> float:
    if unit and key in ("vx", "vy", "vz"):
        return mm_per(unit)
    if unit and key in ("px", "py", "pz", "m"):
        energy = unit.lower().partition("/")[0]
        if energy not in GEV_PER_UNIT:
            raise TrackfitError(
                f'particles: "{unit}" is not a unit for {key}. {suggest(unit, ["keV", "MeV", "GeV", "TeV"])}'
            )
        return GEV_PER_UNIT[energy]
    return 1.0


def _flat(particles: Any) -> dict[str, Any]:
    """A list of particles for each event gives the events their numbers, unless a column has them."""
    arrays = read_csv_columns(particles) if isinstance(particles, str | os.PathLike) else named_arrays(particles)
    if arrays is None:
        raise TrackfitError(
            "particles must have named columns: a dict, a pandas frame, an awkward array or a CSV file."
        )
    columns = {name: as_column(values) for name, values in arrays.items()}
    counts = next((column.counts for name, column in columns.items() if squeeze(name) == "px"), None)
    if counts is None:
        return {name: column.values for name, column in columns.items()}
    flat = {
        name: values if own is not None or not values.ndim else np.repeat(values, counts)
        for name, (values, own) in columns.items()
    }
    has_numbers = any(re.fullmatch(EVENT_NAME, squeeze(name)) for name in flat)
    return flat if has_numbers else flat | {"event": np.repeat(np.arange(len(counts)), counts)}
