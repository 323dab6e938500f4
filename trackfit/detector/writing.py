"""A description as the text of a detector file, with a line for each key or row so that it is easy to edit."""

import json
import re
from typing import Any

MAX_ROWS_ON_A_LINE = 2


def to_toml(keys: dict[str, Any]) -> str:
    lines = [_line(key, value) for key, value in keys.items() if not _is_section(value)]
    for key, value in keys.items():
        if _is_section(value):
            header, sections = (f"[{key}]", [value]) if isinstance(value, dict) else (f"[[{key}]]", value)
            for section in sections:
                lines += ["", header, *(_line(name, entry) for name, entry in section.items())]
    return "\n".join(lines) + "\n"


def _is_section(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and bool(value) and isinstance(value[0], dict))


def _line(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_line(key, entry) for key, entry in value.items()) + " }"
    if isinstance(value, list) and len(value) > MAX_ROWS_ON_A_LINE and isinstance(value[0], list):
        return "[\n" + "".join(f"    {_value(row)},\n" for row in value) + "]"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)  # TOML spells numbers, booleans and strings as JSON does
