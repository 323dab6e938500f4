"""Check a detector's keys, and name each mistake as a file spells it."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trackfit.core.errors import TrackfitError, suggest

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], keys: dict[str, Any], origin: str) -> Model:
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        mistakes = [_explain(model, mistake) for mistake in error.errors()[:8]]
        raise TrackfitError(f"{origin}: " + "; ".join(mistakes)) from None


def _explain(model: type[BaseModel], mistake: Any) -> str:
    """One of pydantic's findings, led by the key as the file spells it."""
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in mistake["loc"]).lstrip(".")
    text = mistake["msg"].removeprefix("Value error, ")
    if mistake["type"] == "missing":
        text = "missing"
    elif mistake["type"] == "extra_forbidden":
        text = "unknown key. " + suggest(mistake["loc"][-1], _keys_at(model, mistake["loc"][:-1]))
    return f"{key}: {text}".rstrip(".") if key else text


def _keys_at(model: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    """The keys that a section may have."""
    schema = model.model_json_schema()
    node = schema
    for part in location:
        node = node.get("properties", {}).get(part) or node.get("items") or node["additionalProperties"]
        node = node.get("anyOf", [node])[0]
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    return list(node.get("properties", ()))
