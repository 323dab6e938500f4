"""A figure in bins of some quantity."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from trackfit.core.errors import TrackfitError
from trackfit.evaluation.measures import Measure
from trackfit.evaluation.statistics import Figure

Bins = int | Sequence[float] | None
MAX_BINS, ROWS_PER_BIN, MIN_IN_BIN = 12, 100, 25  # unless the user chooses


def binned(measure: Measure, against: str, bins: Bins) -> pd.DataFrame:
    """A row for each bin: low, high, center, value, error and count."""
    rows = measure.rows[np.isfinite(measure.rows[against])]
    edges = _edges(rows[against].to_numpy(float), bins, is_momentum=against in ("p", "pt"))
    places = np.where(rows[against] == edges[-1], len(edges) - 1, np.digitize(rows[against], edges)) - 1
    parts = [rows[places == place] for place in range(len(edges) - 1)]
    centers = [
        part[against].mean() if len(part) else np.mean(ends) for part, ends in zip(parts, pairwise(edges), strict=True)
    ]
    limits = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "center": centers})
    return limits.join(as_frame([measure.of(part) for part in parts]))


def as_frame(figures: list[Figure]) -> pd.DataFrame:
    rows = [(float(figure), figure.error, figure.count) for figure in figures]
    return pd.DataFrame(rows, columns=["value", "error", "count"])


def _edges(values: np.ndarray, bins: Bins, is_momentum: bool) -> np.ndarray:
    """Even bins, in the logarithm for a momentum. Unless the user chose them, nearly empty ones are joined."""
    if bins is not None and np.ndim(bins):
        edges = np.asarray(bins, float)
        if len(edges) < 2 or not (np.diff(edges) > 0).all():
            raise TrackfitError(f"The edges of the bins must rise, and {bins} do not.")
        return edges
    count = int(np.clip(len(values) // ROWS_PER_BIN, 1, MAX_BINS) if bins is None else bins)  # type: ignore[arg-type]
    if count < 1:
        raise TrackfitError(f"bins must be at least 1, not {bins}.")
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if np.isclose(low, high, rtol=1e-6):
        return np.array([low, high]) + 0.05 * (abs(low) or 1.0) * np.array([-1, 1])
    edges = (np.geomspace if is_momentum and low > 0 else np.linspace)(low, high, count + 1)
    if bins is not None:
        return edges
    kept, below = [0], np.searchsorted(np.sort(values), edges)
    for place in range(1, count):
        if min(below[place] - below[kept[-1]], len(values) - below[place]) >= MIN_IN_BIN:
            kept.append(place)
    return edges[[*kept, count]]
