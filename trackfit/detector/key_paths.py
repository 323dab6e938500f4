"""Change a detector's keys by their paths, as error messages spell them: cylinders[1].resolution."""

import re
from copy import deepcopy
from typing import Any

import numpy as np

from trackfit.core.errors import TrackfitError

_PATH = re.compile(r"[\w-]+(\.[\w-]+|\[-?\d+\])*")
_PART = re.compile(r"\[(-?\d+)\]|([\w-]+)")


def with_changes(keys: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    keys = deepcopy(keys)
    for path, value in changes.items():
        if not (isinstance(path, str) and _PATH.fullmatch(path)):
            raise TrackfitError(f'{path!r} is not the path of a key. Write it like "cylinders[1].resolution".')
        _assign(keys, path, value.tolist() if isinstance(value, np.ndarray | np.generic) else deepcopy(value))
    return keys


def _assign(node: Any, path: str, value: Any) -> None:
    """The index just past the end of a list adds an entry."""
    parts = [name or int(index) for index, name in _PART.findall(path)]
    for depth, part in enumerate(parts, 1):
        if isinstance(node, list):
            if not (isinstance(part, int) and -len(node) <= part <= len(node)):
                raise TrackfitError(f"{path}: {parts[depth - 2]} is a list of {len(node)}. Choose one by [0], [1], ...")
            if is_new := part == len(node):
                node.append({})
        elif isinstance(node, dict) and isinstance(part, str):
            is_new = part not in node  # validation will then say whether it is a key at all
            node.setdefault(part, {})
        else:
            raise TrackfitError(f"{path}: {parts[depth - 2]} has no part {part}. Change it as a whole.")
        if depth < len(parts):
            node = node[part]
    if value is None and not is_new:
        del node[part]
    else:
        node[part] = value
