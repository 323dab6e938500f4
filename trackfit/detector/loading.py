"""A detector from its keys, with each mistake named as a file spells it. Files are read in io/detector_input.py."""

import os
from typing import Any

from pydantic import ValidationError

from trackfit.core.errors import TrackfitError, suggest
from trackfit.detector.description import Detector

DetectorLike = Detector | str | os.PathLike[str] | dict[str, Any]


def build_detector(keys: dict[str, Any], origin: str = "detector") -> Detector:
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
