"""Find, read and validate detector files."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from trackfit.core.errors import TrackfitError, suggest
from trackfit.detector.description import Detector

DetectorLike = Detector | str | os.PathLike[str] | dict[str, Any]

# A wheel carries the checkout's detectors/ folder inside the package.
_INSTALLED = Path(__file__).parent / "bundled"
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
        return _validate(detector, "detector")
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
        field["map"] = read_columns(path.parent / field["map"], f"{path}: field.map")
    gas = keys.get("gas")
    if isinstance(gas, dict) and isinstance(gas.get("stopping_power"), str) and gas["stopping_power"] != "catima":
        gas["stopping_power"] = read_columns(path.parent / gas["stopping_power"], f"{path}: gas.stopping_power")
    return _validate({"name": path.stem} | keys, str(path))


def read_columns(path: Path, origin: str) -> dict[str, list[float]]:
    """The columns of a table that a detector file names: commas between numbers, a header row, # before comments."""
    try:
        lines = [line.partition("#")[0] for line in path.read_text(encoding="utf-8-sig").splitlines()]
        header, *rows = [line for line in lines if line.strip(", \t")]
        names = [name.strip(' "').lower() for name in header.split(",")]
        return dict(zip(names, np.loadtxt(rows, delimiter=",", ndmin=2).T.tolist(), strict=True))
    except (OSError, ValueError) as error:
        raise TrackfitError(f"{origin}: cannot read {path} as a header over comma-separated numbers: {error}") from None


def _validate(keys: dict[str, Any], origin: str) -> Detector:
    try:
        return Detector.model_validate(keys)
    except ValidationError as error:
        raise TrackfitError(f"{origin}: " + "; ".join(map(_explain, error.errors()[:8]))) from None


def _explain(mistake: Any) -> str:
    """One of pydantic's findings, led by the key as the file spells it."""
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in mistake["loc"]).lstrip(".")
    text = mistake["msg"].removeprefix("Value error, ")
    if mistake["type"] == "missing":
        text = "missing"
    elif mistake["type"] == "extra_forbidden":
        text = "unknown key. " + suggest(mistake["loc"][-1], _keys_at(mistake["loc"][:-1]))
    return f"{key}: {text}".rstrip(".") if key else text


def _keys_at(location: tuple[str | int, ...]) -> list[str]:
    """The keys that a section may have."""
    schema = Detector.model_json_schema()
    node = schema
    for part in location:
        node = node.get("properties", {}).get(part) or node.get("items") or node["additionalProperties"]
        node = node.get("anyOf", [node])[0]
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    return list(node.get("properties", ()))
