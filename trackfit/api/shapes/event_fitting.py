"""Fit each of many events that are in memory."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.reading import read_hits
from trackfit.api.shapes.event_shapes import EventShapes
from trackfit.api.shapes.shape_result import ShapeFit
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.events.hit_columns import without_kept
from trackfit.io.events.memory import ROW, as_hit_table
from trackfit.io.formats.containers import Shape, as_column, named_arrays, shape_of
from trackfit.io.names import is_event_name
from trackfit.pipeline.checks import refuse_oversized, warn_of_problems
from trackfit.pipeline.event_points import EventPoints
from trackfit.pipeline.shape_fitter import ShapeFitter

WEIGHT = "weight"


def has_events(hits: Any) -> bool:
    """Whether these are files, lists of hits, or a table with event numbers. Anything else is one set of points."""
    if isinstance(hits, str | PathLike | Table):
        return True
    if (columns := named_arrays(hits)) is not None:
        return any(is_event_name(name) or shape_of(values) is not Shape.VALUE for name, values in columns.items())
    if isinstance(hits, list | tuple):
        first = next((item for item in hits if not hasattr(item, "__len__") or len(item)), None)
        if first is None:  # events with no hits
            return len(hits) > 0
        if isinstance(first, list | tuple) and isinstance(first[0], str):  # a row of text, and no list of files
            return False
        return has_events(first) or named_arrays(first) is not None or shape_of(first) is not Shape.VALUE
    if isinstance(hits, np.ndarray) and hits.dtype == object and hits.ndim == 1:
        return has_events(list(hits))
    return isinstance(hits, np.ndarray | ak.Array) and hits.ndim == 3


def fit_events(
    hits: Any, fit_event: Callable[[EventPoints], ShapeFit], settings: dict[str, Any], weights: Any, workers: int | None
) -> EventShapes:
    """`fit_event` and `settings` are those of ShapeFitter."""
    fitter = ShapeFitter(fit_event, settings, None if weights is None else WEIGHT)
    fitter.check_settings("xyz", "xy")
    keep = [weights] if isinstance(weights, str) else []
    is_files = isinstance(hits[0] if isinstance(hits, list | tuple) else hits, str | PathLike)
    with_kept = as_hit_table(read_hits(hits, keep=keep) if is_files else hits, keep, with_rows=weights is not None)
    table = without_kept(with_kept)
    if weights is not None:
        table.columns[WEIGHT] = _weights_of(with_kept[weights] if keep else weights, with_kept, in_order=bool(keep))
    refuse_oversized(table)
    tables = fitter.run(table, workers)
    fitter.refuse_failed_run(table, tables)
    warn_of_problems(tables["events"])
    return EventShapes(tables, fitter.meta)


def _weights_of(weights: Any, hits: Table, in_order: bool) -> Floats:
    """Unless they are in the table's order already, flat weights follow the input, whose events may be mixed."""
    values, counts = as_column(weights)
    is_alike = values.shape == (hits.offsets[-1],) and (counts is None or np.array_equal(counts, hits.counts))
    if not is_alike or values.dtype.kind not in "iufb":
        raise TrackfitError("weights must be a number for each hit, divided into events alike, or a column's name.")
    return (values[hits[ROW]] if counts is None and ROW in hits and not in_order else values).astype(float)
