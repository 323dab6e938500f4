"""The one way from arrays to columns: for numpy, pandas, awkward and lists, and for what file readers return.

A loop over small events comes here once for each, so the usual layouts are taken apart without `ak.*` functions.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from numpy.typing import DTypeLike, NDArray

from trackfit.core.arrays import Ints, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.io.quantities import AXES

Fields = tuple[str | int, ...]  # names of members, and at the end perhaps a place in a C array

EXACT_FLOATS = 2.0**53  # a float64 holds every whole number up to here
MASKED = "An array has masked or missing values. Select the rows that you want, as in hits[keep]."
# pos[3] is one point, but x_pos[3] is the x of three.
_POINT = re.compile(r"((?<![xyz])(?<![xyz]_)(pos|position|xyz|point|coord)|^hit)s?$", re.IGNORECASE)


class Shape(Enum):
    """What one entry of a column holds."""

    VALUE = auto()
    LIST = auto()
    ARRAY = auto()  # a list of fixed size, which may be padded


class Column(NamedTuple):
    values: NDArray[Any]  # of all entries, with NaN for a missing number
    counts: Ints | None = None  # how many values each entry has, if entries are lists

    @property
    def entries(self) -> int:
        return len(self.values if self.counts is None else self.counts)

    @staticmethod
    def join(parts: Sequence["Column"]) -> "Column":
        if len(parts) == 1:
            return parts[0]
        values, counts = zip(*parts, strict=True)
        if len(types := {part.dtype for part in values}) > 1:
            values = tuple(as_type(part, common_type(types), "A column") for part in values)
        return Column(np.concatenate(values), None if counts[0] is None else np.concatenate(counts))


def common_type(types: set[np.dtype]) -> np.dtype:
    """One type for a column that has several in different files, or in parts of one text file."""
    if any(kind.kind in "UO" for kind in types):
        return np.dtype(str)
    is_mixed = {kind.kind for kind in types} == {"i", "u"} and np.dtype(np.uint64) in types
    return np.dtype(np.uint64) if is_mixed else np.result_type(*types)  # numpy would round large ids to floats


def as_type(values: NDArray[Any], kind: DTypeLike, name: str) -> NDArray[Any]:
    """The values in a column's common type. numpy would turn a negative number into a huge unsigned one."""
    if np.dtype(kind).kind == "u" and values.dtype.kind == "i" and (lowest := values.min(initial=0)) < 0:
        raise TrackfitError(
            f"{name} is negative ({lowest}) in one part of the input and unsigned in another, "
            "and no 64-bit type holds both. Read them apart."
        )
    if np.dtype(kind).kind == "f" and values.dtype.kind in "iu":
        require_exact(values.astype(float), name)
    return values.astype(kind, copy=False)


def require_exact(whole: NDArray[Any], name: str) -> None:
    """For whole numbers that had to become floats. Rounding would merge ids, such as the barcodes of particles."""
    if (np.abs(whole) >= EXACT_FLOATS).any():
        raise TrackfitError(
            f"{name} has whole numbers from 2^53 beside blanks, fractions or numbers that fit no 64-bit type with "
            "them, and floats would round those. Put a whole number such as 0 in each row, or leave the column out."
        )


def named_arrays(table: Any) -> dict[str, Any] | None:
    """What `as_column` takes, for each name in a table. None for an array that has no names."""
    if isinstance(table, ak.Record):
        return _members(table.layout.array[table.layout.at : table.layout.at + 1])
    if isinstance(table, ak.Array):
        return _members(table.layout) if table.layout.fields else None
    if isinstance(table, np.ndarray):
        return named_arrays({name: table[name] for name in table.dtype.names}) if table.dtype.names else None
    if hasattr(table, "iloc") and table.ndim == 2 and any(isinstance(name, str) for name in table.columns):
        # uproot and ak.to_dataframe keep the event in the index.
        levels = {"event" if name == "entry" else name: name for name in table.index.names if isinstance(name, str)}
        index = {key: table.index.get_level_values(name).to_numpy() for key, name in levels.items()}
        return index | {str(name): _of_frame(column) for name, column in table.items()}
    if hasattr(table, "get_columns"):  # polars
        return {column.name: _of_frame(column) for column in table.get_columns()}
    if not isinstance(table, Mapping):
        return None
    arrays: dict[str, Any] = {}
    for name, values in table.items():
        if isinstance(values, np.ndarray) and values.shape[1:][-1:] == (len(AXES),) and _POINT.search(str(name)):
            arrays |= {f"{name}.{axis}": values[..., place] for place, axis in enumerate(AXES)}
        else:
            arrays[str(name)] = values
    return arrays


def shape_of(values: Any) -> Shape:
    if isinstance(values, Column):
        return Shape.VALUE if values.counts is None else Shape.LIST
    if isinstance(values, np.ndarray) and values.dtype != object:
        return Shape.ARRAY if values.ndim > 1 else Shape.VALUE
    if isinstance(values, ak.Array | ak.contents.Content):
        return next((shape for _, _, shape in leaf_columns(ak.to_layout(values).form)), Shape.VALUE)
    return Shape.LIST if np.iterable(values) and _is_list(next(iter(values), None)) else Shape.VALUE


def as_column(values: Any, row_depth: int = 0) -> Column:
    """Flat values, however deep each entry's lists. Each value is a vector if `row_depth` is 1, a matrix if it is 2."""
    if isinstance(values, Column):
        return values
    if isinstance(values, ak.Array | ak.contents.Content):
        return _flatten(ak.to_layout(values), row_depth)
    if type(values) is not np.ndarray and np.ma.is_masked(values):  # numpy would drop the mask in silence
        raise TrackfitError(MASKED)
    if not isinstance(values, np.ndarray) or values.dtype == object:
        if shape_of(values) is Shape.LIST and len({len(item) for item in values}) > 1:
            lists = [as_column(item, row_depth).values for item in values]
            return Column(np.concatenate([item for item in lists if len(item)]), np.array(list(map(len, lists))))
        values = list(values) if shape_of(values) is Shape.LIST else values
    array = np.asarray(values)
    if array.ndim <= row_depth + 1:
        return Column(array)
    lists_end = array.ndim - row_depth
    counts = np.full(len(array), np.prod(array.shape[1:lists_end]))
    return Column(array.reshape(counts.sum(), *array.shape[lists_end:]), counts)


def leaf_columns(form: Any, name: str = "", shape: Shape = Shape.VALUE) -> Iterator[tuple[str, Fields, Shape]]:
    """For each column of numbers or text in an awkward form: its dotted name, the fields that lead to it, its shape."""
    if form.is_numpy and form.inner_shape:
        form = form.to_RegularForm()
    if form.is_record:
        for key, content in zip(form.fields, form.contents, strict=True):
            for inner, fields, inner_shape in leaf_columns(content, f"{name}.{key}" if name else key, shape):
                yield inner, (key, *fields), inner_shape
    elif form.is_numpy or form.is_unknown or form.parameter("__array__") == "string":
        yield name, (), shape
    elif form.is_regular and form.size == len(AXES) and form.purelist_depth == 2 and _POINT.search(name):
        yield from ((f"{name}.{axis}", (place,), shape) for place, axis in enumerate(AXES))
    elif form.is_list:
        yield from leaf_columns(
            form.content, name, Shape.ARRAY if form.is_regular and shape != Shape.LIST else Shape.LIST
        )
    elif hasattr(form, "content"):
        yield from leaf_columns(form.content, name, shape)


def member_path(fields: Fields) -> str:
    """The name under which a file holds a member of records."""
    return ".".join(key for key in fields if key and isinstance(key, str))


def select(layout: Any, fields: Fields) -> Any:
    for key in fields:
        layout = layout[key] if isinstance(key, str) else ak.Array(layout)[..., key].layout
    return layout


def _of_frame(column: Any) -> Any:
    """pandas and polars make floats of whole numbers with a blank. They stay whole here, to be checked if used."""
    values = column.to_numpy()
    if values.dtype.kind == "f" and re.match("u?int", str(column.dtype).lower()):
        return ak.mask(np.nan_to_num(values).clip(-EXACT_FLOATS, EXACT_FLOATS).astype(np.int64), ~np.isnan(values))
    return values


def _is_list(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes | Mapping)


def _members(layout: Any) -> dict[str, Any]:
    """The columns of records, those of records within them under dotted names such as position.x."""
    records, rows, counts = layout, slice(layout.length), None
    if isinstance(layout, ak.contents.ListOffsetArray):
        offsets = layout.offsets.data
        records, rows, counts = layout.content, slice(offsets[0], offsets[-1]), offsets[1:] - offsets[:-1]
    if records.is_record and all(content.is_numpy and content.data.ndim == 1 for content in records.contents):
        return {
            name: Column(part.data[rows], counts) for name, part in zip(records.fields, records.contents, strict=True)
        }
    if layout.is_list and layout.content.is_option and ak.any(ak.is_none(layout, axis=1)):
        raise TrackfitError(MASKED)
    return {name: select(layout, fields) for name, fields, _ in leaf_columns(layout.form)}


def _flatten(layout: Any, row_depth: int) -> Column:
    if layout.is_numpy:
        return as_column(layout.data, row_depth)
    if layout.purelist_depth <= row_depth + 1:
        values = ak.to_numpy(layout)
        if np.ma.is_masked(values) and values.dtype.kind in "US":
            values = values.filled("")
        elif np.ma.is_masked(values):
            values = np.where(values.mask, np.nan, as_type(values.filled(0), float, "A column"))
        return Column(np.asarray(values))
    if not layout.is_list:  # a missing list is an empty one
        present = np.asarray(layout.mask_as_bool(True)) if layout.is_option else np.ones(layout.length, bool)
        values, counts = _flatten(layout.project(), row_depth)
        all_counts = np.zeros(layout.length, np.int64)
        all_counts[present] = counts
        return Column(values, all_counts)
    lists = layout if isinstance(layout, ak.contents.ListOffsetArray) else layout.to_ListOffsetArray64(True)
    offsets = lists.offsets.data.astype(np.int64, copy=False)
    values, inner_counts = _flatten(lists.content[offsets[0] : offsets[-1]], row_depth)
    if inner_counts is not None:
        offsets = offsets_of(inner_counts)[offsets - offsets[0]]
    return Column(values, np.diff(offsets))
