"""One fit of shapes as a file: CSV for the points with their labels, or JSON for the whole fit."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from trackfit import __version__
from trackfit.io.atomic import WriteError, atomic_file

JSON_START = b'{"trackfit": '
PROTOTYPE_KEYS = (
    "kind",
    "n_points",
    "sigma",
    "redundant",
    "parameters",
    "errors",
    "names",
    "covariance",
    "ends",
    "length",
)
INTERSECTION_KEYS = ("first", "second", "kind", "position", "errors", "distance")
VERTEX_KEYS = ("position", "errors", "chi2", "ndf", "members", "ends")


def check_fit_output(path: Path) -> None:
    """Only an earlier fit may be replaced."""
    if path.suffix.lower() not in (".csv", ".json"):
        raise WriteError(f"{path}: end the name in .csv for the labelled points, or in .json for the whole fit.")
    content = path.read_bytes() if path.is_file() else b""
    is_own_csv = _receipt(path).is_file() and _receipt(path).read_bytes() == _digest(content)
    if content and not content.startswith(JSON_START) and not is_own_csv:
        raise WriteError(f"{path} exists and is not as trackfit wrote it. Remove it, or choose another name.")


def write_fit(fit: Any, names: list[str], path: Path) -> None:
    check_fit_output(path)
    with atomic_file(path) as draft:
        if path.suffix.lower() == ".json":
            draft.write_text(json.dumps(_plain(_record(fit, names)), allow_nan=False) + "\n", encoding="utf-8")
        else:
            draft.write_bytes(content := _labelled_points(fit, names))
            _receipt(path).write_bytes(_digest(content))


def _receipt(path: Path) -> Path:
    """Anyone's table may have the columns x, y and label, so a hidden file notes the digest of trackfit's."""
    return path.with_name(f".{path.name}.trackfit")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _labelled_points(fit: Any, names: list[str]) -> bytes:
    from trackfit.io.results.csv_folder import as_csv

    columns = dict(zip(names, fit.points.T, strict=True)) | {"label": fit.labels}
    return as_csv(columns | ({"membership": fit.memberships} if fit.labeller.fuzzy else {}), with_header=True).tobytes()


def _record(fit: Any, names: list[str]) -> dict[str, Any]:
    has_curves = any(prototype.shape.geometry.is_curve for prototype in fit.prototypes)
    return {
        "trackfit": __version__,
        "columns": names,
        "objective": fit.objective,
        "problems": fit.problems,
        "prototypes": [{key: getattr(prototype, key) for key in PROTOTYPE_KEYS} for prototype in fit.prototypes],
        "intersections": [
            {key: getattr(each, key) for key in INTERSECTION_KEYS}
            for each in (fit.intersections() if has_curves else [])
        ],
        "vertices": [{key: getattr(vertex, key) for key in VERTEX_KEYS} for vertex in fit.vertices],
        "labels": fit.labels,
    } | ({"memberships": fit.memberships} if fit.labeller.fuzzy else {})


def _plain(value: Any) -> Any:
    """JSON has no arrays, and no infinity: an error that is unknown is null."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | float):
        return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
    return value
