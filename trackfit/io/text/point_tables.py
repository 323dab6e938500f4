"""A table of points, as `trackfit fit` takes it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.units import MM_PER_UNIT
from trackfit.io.names import describe_set, find_name, is_event_name, position_sets, split_unit, squeeze
from trackfit.io.request import Request
from trackfit.io.text.text_store import read_csv_columns, require_numbers

NOT_COORDINATES = ("", "id", "index", "row", "rownames", "unnamed0", "label", "labels", "class", "cluster")
WEIGHTS, EVENTS = ("weight", "weights"), ("event", "eventid")


class SeveralEventsError(TrackfitError):
    pass


class PointTable(NamedTuple):
    names: list[str]
    points: Floats
    weights: Floats | None


def read_points(path: str, columns: Sequence[str] | None, weight: str | None, request: Request) -> PointTable:
    """The named columns; or else x, y and any z; or else all that hold numbers, but for ids and labels."""
    table = read_csv_columns(path, request)
    names = list(table)
    weight = find_name(weight, names, path) if weight else None
    if columns:
        chosen = [find_name(name, names, path) for name in columns]
    else:
        chosen = _coordinates([name for name in names if name != weight], table, path)
    for name in names:
        if is_event_name(name) and name not in chosen and len(np.unique(table[name])) > 1:
            raise SeveralEventsError(f'{path} holds several events (column "{name}"), and not one set of points.')
    units = {str(split_unit(name)[1]) for name in chosen} & set(MM_PER_UNIT)
    if len(units) > 1:
        raise TrackfitError(f"{path} mixes lengths in {' and '.join(sorted(units))}. Convert them to one unit.")
    points = np.column_stack([require_numbers(table[name], name, path) for name in chosen])
    return PointTable(chosen, points, require_numbers(table[weight], weight, path) if weight else None)


def _coordinates(names: list[str], table: Any, path: str) -> list[str]:
    sets = position_sets(names)
    if len(sets) > 1:
        raise TrackfitError(
            f"{path} has several sets of positions: {', '.join(map(describe_set, sets))}. Choose with --columns."
        )
    if sets:
        return list(sets[0])
    # A column with no name among named ones goes by its place, and holds row numbers.
    others = NOT_COORDINATES + WEIGHTS + EVENTS + (() if names[-1].isdigit() else ("0",))
    unknown = [name for name in names if squeeze(name) not in others or not name.isascii()]
    numeric = [name for name in unknown if table[name].dtype.kind in "iuf"]
    if not numeric:
        raise TrackfitError(f"{path} has no column of numbers. Give each point a row, and each coordinate a column.")
    return numeric
