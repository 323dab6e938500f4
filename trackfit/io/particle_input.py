"""A table of particles for simulation, from memory or a text file, as flat columns with trackfit's names and units."""

import os
import re
from typing import Any

import awkward as ak
import numpy as np

from trackfit.core.errors import TrackfitError, suggest
from trackfit.core.units import mm_per
from trackfit.io.names import EVENT_NAME, split_unit, squeeze
from trackfit.io.text.csv_table import read_csv_columns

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
        columns[key] = (
            values if scale == 1.0 or np.asarray(values).dtype.kind not in "fi" else scale * np.asarray(values)
        )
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
    if isinstance(particles, str | os.PathLike):
        particles = read_csv_columns(particles)
    if isinstance(particles, ak.Array):
        if particles.ndim == 1:
            return {name: particles[name] for name in particles.fields}
        events = np.repeat(np.arange(len(particles)), ak.to_numpy(ak.num(particles)))
        return {"event": events} | {name: ak.flatten(particles[name]) for name in particles.fields}
    if isinstance(particles, np.ndarray) and particles.dtype.names:
        return {name: particles[name] for name in particles.dtype.names}
    if not hasattr(particles, "items"):
        raise TrackfitError(
            "particles must have named columns: a dict, a pandas frame, an awkward array or a CSV file."
        )
    return {str(name): values for name, values in particles.items()}
