"""Detector files, bundled or the user's own, and the tables that they name."""

import os
import re
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from trackfit.core.errors import TrackfitError, suggest
from trackfit.core.units import mm_per
from trackfit.detector.description import Detector, DetectorLike, build_detector
from trackfit.detector.stopping import ENERGY_COLUMN
from trackfit.io.names import split_unit, squeeze

Heading = Callable[[str], tuple[str, float]]  # from a column's name to the detector's key for it, and its scale

REMARKS = re.compile("(remark|comment|note)s?")
TESLA_PER_UNIT = {"t": 1.0, "tesla": 1.0, "mt": 1e-3, "kg": 0.1, "g": 1e-4, "gauss": 1e-4}

# A wheel carries the checkout's detectors/ folder inside the package.
_INSTALLED = Path(__file__).parents[1] / "detector" / "bundled"
BUNDLED = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2] / "detectors"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.toml"))


def load_detector(detector: DetectorLike, field: dict[str, Any] | None = None) -> Detector:
    """A detector from a bundled name, a path that ends in .toml, or a dict with a file's keys.

    field: the [field] section to use for a file that has none.
    """
    if isinstance(detector, Detector):
        return detector
    if isinstance(detector, dict):
        return build_detector(detector)
    if not isinstance(detector, str | os.PathLike):
        raise TrackfitError(f"A detector is a bundled name, a .toml file or a Detector, not {detector!r}.")
    name = os.fspath(detector)
    return _read(Path(name), field) if name.lower().endswith(".toml") else _bundled(name)


@cache
def _bundled(name: str) -> Detector:
    if name not in bundled_names():
        advice = suggest(name, bundled_names())
        raise TrackfitError(f'There is no bundled detector "{name}". {advice} The name of a file must end in .toml.')
    return _read(BUNDLED / f"{name}.toml")


def _read(path: Path, default_field: dict[str, Any] | None = None) -> Detector:
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise TrackfitError(f"{path}: cannot read the detector file: {error.strerror}.") from None
    except ValueError as error:
        raise TrackfitError(f"{path}: not a TOML file in UTF-8: {error}.") from None
    field = keys.setdefault("field", default_field) if default_field else keys.get("field")
    if isinstance(field, dict) and isinstance(field.get("map"), str):
        field["map"] = _read_table(path.parent / field["map"], _map_heading, f"{path}: field.map")
    gas = keys.get("gas")
    if isinstance(gas, dict) and isinstance(gas.get("stopping_power"), str) and gas["stopping_power"] != "catima":
        table = path.parent / gas["stopping_power"]
        gas["stopping_power"] = _read_table(table, _stopping_heading, f"{path}: gas.stopping_power")
    return build_detector({"name": path.stem} | keys, str(path))


def _read_table(path: Path, heading: Heading, origin: str) -> dict[str, list[float]]:
    from trackfit.io.text.text_store import read_csv_columns, require_numbers  # few detectors have tables

    table = {}
    try:
        for name, values in read_csv_columns(path).items():
            is_blank = name.isdigit() and values.dtype.kind == "f" and np.isnan(values).all()
            if is_blank or REMARKS.fullmatch(squeeze(name)):
                continue
            key, scale = heading(name)
            if key in table:
                raise TrackfitError(f'{path}: "{name}" and another column both give {key}. Keep one.')
            table[key] = (scale * require_numbers(values, name, path)).tolist()
        if not any(table.values()):
            raise TrackfitError(f"{path} has no rows of numbers. Check the file.")
    except TrackfitError as error:
        raise TrackfitError(f"{origin}: {error}") from None
    return table


def _map_heading(name: str) -> tuple[str, float]:
    key, unit = squeeze(name), split_unit(name)[1]
    if unit is None:
        return key, 1.0
    if not key.startswith("b"):
        return key, mm_per(unit)
    if unit.lower() not in TESLA_PER_UNIT:
        raise TrackfitError(f'"{unit}" is not a unit for {key}. Give the field in T, mT, kG or G.')
    return key, TESLA_PER_UNIT[unit.lower()]


def _stopping_heading(name: str) -> tuple[str, float]:
    """A species may have any name, so only its case and its unit are set aside."""
    bare, unit = split_unit(name)
    if re.sub("[^a-z]", "", name.lower()) == squeeze(ENERGY_COLUMN):
        return ENERGY_COLUMN, 1.0
    if unit and re.fullmatch(r"(?i)mev\W*cm\W*[2²]\W*/\W*g", unit):
        return bare.lower(), 1.0
    return name.lower(), 1.0
