"""Turn the arguments of `reconstruct` and `fit_tracks` into a detector and hits that carry their errors."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector, DetectorLike
from trackfit.io.detector_input import load_detector

FieldLike = float | Sequence[float]


def with_field(detector: DetectorLike, field: FieldLike | None) -> Detector:
    """The detector, with a uniform magnetic field in place of its own if one is given."""
    if field is None:
        return _with_field(load_detector(detector), None)
    return _with_field(load_detector(detector, {"uniform": 0}), tuple(np.ravel(field).tolist()))


@lru_cache(maxsize=16)  # equal detectors become one object, whose geometry is built once
def _with_field(detector: Detector, field: tuple[float, ...] | None) -> Detector:
    if field is None:
        return detector
    others = {key: value for key, value in detector.as_dict["field"].items() if key != "map"}
    return load_detector(detector.as_dict | {"field": others | {"uniform": field[0] if len(field) == 1 else field}})


def checked_sigma(sigma: float) -> float:
    if np.ndim(sigma) or not 0.0 < sigma < np.inf:
        raise TrackfitError(f"sigma must be one positive length in mm, not {sigma}.")
    return float(sigma)


def with_sigma(hits: Table, sigma: float | None) -> Table:
    """The hits, all with this error in place of their own and their layers' if one is given."""
    if sigma is None:
        return hits
    sigma = checked_sigma(sigma)
    columns = {
        name: column for name, column in hits.columns.items() if name == "sigma_t" or not name.startswith("sigma")
    }
    return Table(hits.events, hits.offsets, columns | {"sigma": np.full(hits.offsets[-1], sigma)})


def require_field(field: FieldLike | None) -> FieldLike:
    if field is None:
        raise TrackfitError(
            "Give a detector, or else the magnetic field in T (0 for none): the field cannot be told from the hits."
        )
    return field
