"""`array[lanes]`: an element or a record for each lane, to read or to write. Only debug mode checks an index.

Each lane has its own load. On many processors that beats their instruction for gathering.
"""

import operator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numba.np.numpy_support import as_dtype

from trackfit.core.jit.lanes.arithmetic import INDEX, WHOLE, Lanes, call, check_index, kind_of

POINTER = ir.IntType(8).as_pointer()
NEIGHBOURS = 4  # numbers of a record that are loaded together
CACHE_LINE = 64  # bytes


def prefetch(records: Any) -> None:
    """Start to load each lane's record into the processor's cache, and go on without waiting for it."""


class Rows(types.Type):
    """A record, or an array inside a record, for each lane."""

    def __init__(self, element: Any, width: int, record_size: int) -> None:
        self.element, self.width, self.record_size = element, width, record_size
        super().__init__(f"{width} of {element} in {record_size} bytes")


class Places(NamedTuple):
    """The value of Rows, and where to read or write."""

    starts: list[Any]
    offset: Any  # in bytes, the same in all lanes
    record_size: int  # 0 if the starts are not those of records


@register_model(Rows)
def _model(manager: Any, rows: Rows) -> Any:
    return models.PrimitiveModel(manager, rows, ir.LiteralStructType([POINTER] * rows.width + [INDEX]))


def _in_lanes(element: Any, width: int, record_size: int) -> Any:
    if isinstance(element, types.Record):
        return Rows(element, width, element.size)
    return Rows(element, width, record_size) if isinstance(element, types.Array) else Lanes(kind_of(element), width)


def _element_of(given: Any) -> Any:
    array = given.element if isinstance(given, Rows) else given
    return array.dtype if array.ndim == 1 else types.NestedArray(array.dtype, array.shape[1:])


def _type_item(given: Any, index: Any) -> Any:
    if isinstance(given, Rows) and isinstance(index, types.Integer):
        return _in_lanes(_element_of(given), given.width, given.record_size)
    is_flat = isinstance(given, types.Array) and given.ndim == 1 and given.layout == "C"
    if (is_flat or isinstance(given, Rows)) and isinstance(index, Lanes) and index.kind == WHOLE:
        return _in_lanes(_element_of(given), index.width, 0)
    return None


type_callable(operator.getitem)(lambda _: _type_item)
type_callable(operator.setitem)(lambda _: lambda given, index, value: _type_item(given, index) and types.none)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Rows

    def generic_resolve(self, rows: Rows, name: str) -> Any:  # type: ignore[override]
        return _in_lanes(rows.element.typeof(name), rows.width, rows.record_size)


def _within(builder: Any, rows: Rows, value: Any, further: Any) -> Places:
    *starts, offset = cgutils.unpack_tuple(builder, value, rows.width + 1)
    return Places(starts, builder.add(offset, further), rows.record_size)


def _items(context: Any, builder: Any, signature: Any, values: Any) -> Places:
    given, index = signature.args[:2]
    size = INDEX(as_dtype(_element_of(given)).itemsize)
    if not isinstance(index, Lanes):
        place = context.cast(builder, values[1], index, types.int64)
        check_index(context, builder, place, INDEX(given.element.shape[0]))
        return _within(builder, given, values[0], builder.mul(place, size))
    if isinstance(given, Rows):
        starts = _addresses(builder, _within(builder, given, values[0], INDEX(0)))
        length = INDEX(given.element.shape[0])
    else:
        array = context.make_array(given)(context, builder, values[0])
        starts, length = [builder.bitcast(array.data, POINTER)] * index.width, array.nitems
    addresses = []
    for lane, start in enumerate(starts):
        place = builder.zext(builder.extract_element(values[1], INDEX(lane)), INDEX)
        check_index(context, builder, place, length)
        addresses.append(builder.gep(start, [builder.mul(place, size)]))
    return Places(addresses, INDEX(0), 0)


def _addresses(builder: Any, places: Places, pointer: Any = POINTER) -> list[Any]:
    return [builder.bitcast(builder.gep(start, [places.offset]), pointer) for start in places.starts]


def _read(context: Any, builder: Any, element: Any, places: Places) -> Any:
    wanted = _in_lanes(element, len(places.starts), places.record_size)
    if isinstance(wanted, Rows):
        return cgutils.pack_struct(builder, [*places.starts, places.offset])
    stored, size = context.get_data_type(element), as_dtype(element).itemsize
    if size >= 4 and places.record_size >= NEIGHBOURS * size:
        return _resized(builder, _read_with_neighbours(builder, stored, size, places), wanted.vector)
    vector = ir.VectorType(stored, wanted.width)(ir.Undefined)
    for lane, address in enumerate(_addresses(builder, places, stored.as_pointer())):
        vector = builder.insert_element(vector, builder.load(address, align=1), INDEX(lane))
    return _resized(builder, vector, wanted.vector)


def _read_with_neighbours(builder: Any, stored: Any, size: int, places: Places) -> Any:
    """Load four fields of each record, and transpose them. LLVM sees that reading the other three repeats this work."""
    usual = builder.urem(builder.udiv(places.offset, INDEX(size)), INDEX(NEIGHBOURS))
    at_the_end = builder.sdiv(
        builder.add(places.offset, INDEX((NEIGHBOURS + 1) * size - 1 - places.record_size)), INDEX(size)
    )
    rank = builder.select(builder.icmp_signed(">", at_the_end, usual), at_the_end, usual)
    first = places._replace(offset=builder.sub(places.offset, builder.mul(rank, INDEX(size))))
    pointer = ir.VectorType(ir.IntType(8 * size), NEIGHBOURS).as_pointer()
    fours, width = (
        [builder.load(address, align=1) for address in _addresses(builder, first, pointer)],
        len(places.starts),
    )

    def shuffled(a: Any, b: Any, order: Any) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(order))(list(order)))

    def joined(parts: list[Any]) -> Any:
        half = len(parts) // 2
        return shuffled(joined(parts[:half]), joined(parts[half:]), range(NEIGHBOURS * 2 * half)) if half else parts[0]

    def unpacked(a: Any, b: Any, bit: int, patterns: tuple[tuple[int, ...], ...]) -> Any:
        low, high = (shuffled(a, b, [four + place for four in range(0, width, 4) for place in one]) for one in patterns)
        return builder.select(cgutils.is_not_null(builder, builder.and_(rank, INDEX(bit))), high, low)

    a, b, c, d = (joined(fours[lane::NEIGHBOURS]) for lane in range(NEIGHBOURS))
    pairs = (0, width, 1, width + 1), (2, width + 2, 3, width + 3)
    halves = (0, 1, width, width + 1), (2, 3, width + 2, width + 3)
    numbers = unpacked(unpacked(a, b, 2, pairs), unpacked(c, d, 2, pairs), 1, halves)
    return builder.bitcast(numbers, ir.VectorType(stored, width))


def _write(context: Any, builder: Any, element: Any, places: Places, given: Any, value: Any) -> Any:
    stored, width = context.get_data_type(element), len(places.starts)
    vector = context.cast(builder, value, given, Lanes(kind_of(element), width))
    vector = _resized(builder, vector, ir.VectorType(stored, width))
    for lane, address in enumerate(_addresses(builder, places, stored.as_pointer())):
        builder.store(builder.extract_element(vector, INDEX(lane)), address, align=1)
    return context.get_dummy_value()


def _resized(builder: Any, vector: Any, wanted: Any) -> Any:
    """The same numbers with more or fewer bits."""
    given = vector.type.element
    if given == wanted.element:
        return vector
    if not isinstance(given, ir.IntType):
        return (builder.fpext if given == ir.FloatType() else builder.fptrunc)(vector, wanted)
    widen = builder.zext if given.width == 1 else builder.sext
    return (widen if given.width < wanted.element.width else builder.trunc)(vector, wanted)


@lower_builtin(operator.getitem, types.Array, Lanes)
@lower_builtin(operator.getitem, Rows, Lanes)
@lower_builtin(operator.getitem, Rows, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _read(context, builder, _element_of(signature.args[0]), _items(context, builder, signature, values))


@lower_builtin(operator.setitem, types.Buffer, Lanes, types.Any)
@lower_builtin(operator.setitem, Rows, Lanes, types.Any)
@lower_builtin(operator.setitem, Rows, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    places = _items(context, builder, signature, values)
    return _write(context, builder, _element_of(signature.args[0]), places, signature.args[2], values[2])


@lower_getattr_generic(Rows)
def _get_field(context: Any, builder: Any, rows: Rows, value: Any, name: str) -> Any:
    places = _within(builder, rows, value, INDEX(rows.element.offset(name)))
    return _read(context, builder, rows.element.typeof(name), places)


@lower_setattr_generic(Rows)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> Any:
    rows, given = signature.args
    places = _within(builder, rows, values[0], INDEX(rows.element.offset(name)))
    return _write(context, builder, rows.element.typeof(name), places, given, values[1])


type_callable(prefetch)(lambda _: lambda records: types.none if isinstance(records, Rows) else None)


@lower_builtin(prefetch, Rows)
def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rows, (to_read, second_level, of_data) = signature.args[0], map(ir.IntType(32), (0, 2, 1))
    for offset in (*range(0, rows.record_size - 1, CACHE_LINE), rows.record_size - 1):
        for address in _addresses(builder, _within(builder, rows, values[0], INDEX(offset))):
            call(builder, "prefetch", ir.VoidType(), address, to_read, second_level, of_data)
    return context.get_dummy_value()
