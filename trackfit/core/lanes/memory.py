"""Lanes to and from arrays: by an index in each lane, or side by side in a queue. No index is checked."""

import operator
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.numpy_support import as_dtype

from trackfit.core.lanes.arithmetic import BITS, WHOLE, Lanes, call, kind_of, repeated
from trackfit.core.lanes.masks import Value, as_bits, assembled, leaves, merged

BYTE, INDEX = ir.IntType(8), ir.IntType(64)


def lanes_at(values: Any, first: int) -> Any:
    """As many neighbouring elements as fill a vector. The array needs that much room beyond `first`."""
    return values[first]


def put_lanes(values: Any, first: int, lanes: Any) -> None:
    """The reverse of `lanes_at`."""
    values[first] = lanes


def push(queue: Any, size: int, mask: bool, item: Any) -> int:
    """Append the lanes in which the mask holds, and return the new size.

    A queue has a row for each number of the item, which may be a nested tuple, and a vector's room beyond its size.
    """
    raise TypeError("push works on lanes, in compiled code.")


def fetch(queue: Any, first: int, size: int, example: Value) -> Value:
    """A vector of items from `first` on, shaped like the example. Lanes beyond the queue's size repeat the first."""
    raise TypeError("fetch works on lanes, in compiled code.")


def keep(block: Any, item: Any) -> None:
    """Store all lanes of a nested tuple in a block, which has a row one vector long for each of its numbers."""
    raise TypeError("keep works on lanes, in compiled code.")


def recall(block: Any, example: Value) -> Value:
    """What `keep` stored, shaped like the example."""
    raise TypeError("recall works on lanes, in compiled code.")


def room_for(item: Any) -> int:
    """The number of rows that a nested tuple takes in a block or a queue."""
    return sum(map(room_for, item)) if isinstance(item, tuple) else 1


class Rows(types.Type):
    """A record, or an array inside a record, for each lane."""

    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"{width} of {element}")


register_model(Rows)(lambda manager, rows: models.PrimitiveModel(manager, rows, _pointers(rows.width)))


def _pointers(width: int) -> Any:
    return ir.ArrayType(BYTE.as_pointer(), width)


def _in_lanes(element: Any, width: int) -> Any:
    return Rows(element, width) if isinstance(element, types.Record | types.Array) else Lanes(kind_of(element), width)


def _element_of(given: Any) -> Any:
    array = given.element if isinstance(given, Rows) else given
    return array.dtype if array.ndim == 1 else types.NestedArray(array.dtype, array.shape[1:])


def _type_item(given: Any, index: Any) -> Any:
    by_lanes = isinstance(index, Lanes) and index.kind == WHOLE
    if isinstance(given, types.Array) and given.ndim == 1 and given.layout == "C" and by_lanes:
        return _in_lanes(given.dtype, index.width)
    if isinstance(given, Rows) and (by_lanes or isinstance(index, types.Integer)):
        return _in_lanes(_element_of(given), given.width)
    return None


def _like(array: Any, example: Any) -> Any:
    return merged(lambda number: Lanes(kind_of(number), BITS // array.dtype.bitwidth), example)


type_callable(operator.getitem)(lambda _: _type_item)
type_callable(operator.setitem)(lambda _: lambda given, index, value: _type_item(given, index) and types.none)
type_callable(lanes_at)(lambda _: lambda values, first: Lanes(kind_of(values.dtype), BITS // values.dtype.bitwidth))
type_callable(put_lanes)(lambda _: lambda values, first, lanes: types.none)
type_callable(push)(lambda _: lambda queue, size, mask, item: types.int64)
type_callable(fetch)(lambda _: lambda queue, first, size, example: _like(queue, example))
type_callable(keep)(lambda _: lambda block, item: types.none)
type_callable(recall)(lambda _: _like)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Rows

    def generic_resolve(self, rows: Rows, name: str) -> Any:  # type: ignore[override]
        return _in_lanes(rows.element.typeof(name), rows.width)


def _item_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    given, index = signature.args[:2]
    size, width = INDEX(as_dtype(_element_of(given)).itemsize), _type_item(given, index).width
    if isinstance(given, Rows):
        starts = cgutils.unpack_tuple(builder, values[0], width)
    else:
        data = context.make_array(given)(context, builder, values[0]).data
        starts = [builder.bitcast(data, BYTE.as_pointer())] * width
    if isinstance(index, Lanes):
        places = [builder.zext(builder.extract_element(values[1], INDEX(lane)), INDEX) for lane in range(width)]
    else:
        places = [context.cast(builder, values[1], index, types.int64)] * width
    return [builder.gep(start, [builder.mul(place, size)]) for start, place in zip(starts, places, strict=True)]


def _field_addresses(builder: Any, rows: Rows, value: Any, name: str) -> list[Any]:
    offset = INDEX(rows.element.offset(name))
    return [builder.gep(start, [offset]) for start in cgutils.unpack_tuple(builder, value, rows.width)]


def _read(context: Any, builder: Any, element: Any, addresses: list[Any]) -> Any:
    """One load for each lane: on many processors that beats their own instruction for this."""
    wanted = _in_lanes(element, len(addresses))
    if isinstance(wanted, Rows):
        return cgutils.pack_array(builder, addresses)
    stored = context.get_data_type(element)
    vector = ir.VectorType(stored, wanted.width)(ir.Undefined)
    for lane, address in enumerate(addresses):
        number = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        vector = builder.insert_element(vector, number, INDEX(lane))
    return _resized(builder, vector, wanted.vector)


def _write(context: Any, builder: Any, element: Any, addresses: list[Any], given: Any, value: Any) -> Any:
    stored, width = context.get_data_type(element), len(addresses)
    vector = context.cast(builder, value, given, _in_lanes(element, width))
    vector = _resized(builder, vector, ir.VectorType(stored, width))
    for lane, address in enumerate(addresses):
        number = builder.extract_element(vector, INDEX(lane))
        builder.store(number, builder.bitcast(address, stored.as_pointer()), align=1)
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
    return _read(context, builder, _element_of(signature.args[0]), _item_addresses(context, builder, signature, values))


@lower_builtin(operator.setitem, types.Buffer, Lanes, types.Any)
@lower_builtin(operator.setitem, Rows, Lanes, types.Any)
@lower_builtin(operator.setitem, Rows, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses = _item_addresses(context, builder, signature, values)
    return _write(context, builder, _element_of(signature.args[0]), addresses, signature.args[2], values[2])


@lower_getattr_generic(Rows)
def _get_field(context: Any, builder: Any, rows: Rows, value: Any, name: str) -> Any:
    return _read(context, builder, rows.element.typeof(name), _field_addresses(builder, rows, value, name))


@lower_setattr_generic(Rows)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> Any:
    rows, given = signature.args
    addresses = _field_addresses(builder, rows, values[0], name)
    return _write(context, builder, rows.element.typeof(name), addresses, given, values[1])


def _row_pointers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """To the place that the second argument names, in each row of the first."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    place = context.cast(builder, values[1], signature.args[1], types.int64)
    length = builder.extract_value(array.shape, signature.args[0].ndim - 1)
    return (builder.gep(array.data, [builder.add(place, builder.mul(length, INDEX(row)))]) for row in count())


def _lanes_of(array: Any) -> Lanes:
    return Lanes(kind_of(array.dtype), BITS // array.dtype.bitwidth)


def _load(builder: Any, pointer: Any, lanes: Lanes) -> Any:
    return builder.load(builder.bitcast(pointer, lanes.vector.as_pointer()), align=1)


@lower_builtin(lanes_at, types.Array, types.Integer)
def _lanes_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _load(builder, next(_row_pointers(context, builder, signature, values)), signature.return_type)


@lower_builtin(put_lanes, types.Array, types.Integer, types.Any)
def _put_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.cast(builder, values[2], signature.args[2], _lanes_of(signature.args[0]))
    pointer = next(_row_pointers(context, builder, signature, values))
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)
    return context.get_dummy_value()


@lower_builtin(push, types.Array, types.Integer, Lanes, types.Any)
def _push(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stored, rows, mask = _lanes_of(signature.args[0]), _row_pointers(context, builder, signature, values), values[2]
    for given, value in leaves(builder, signature.args[3], values[3]):
        vector = context.cast(builder, value, given, stored)
        packed = call(builder, "experimental.vector.compress", vector.type, vector, mask, vector.type(ir.Undefined))
        builder.store(packed, builder.bitcast(next(rows), vector.type.as_pointer()), align=1)
    size = context.cast(builder, values[1], signature.args[1], types.int64)
    return builder.add(size, builder.ctpop(as_bits(builder, mask)))


@lower_builtin(fetch, types.Array, types.Integer, types.Integer, types.Any)
def _fetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stored, rows = _lanes_of(signature.args[0]), _row_pointers(context, builder, signature, values)
    first, size = (context.cast(builder, values[place], signature.args[place], types.int32) for place in (1, 2))
    numbers = ir.VectorType(first.type, stored.width)(list(range(stored.width)))
    is_filled = builder.icmp_signed("<", numbers, repeated(builder, builder.sub(size, first), stored.width))

    def read(wanted: Lanes) -> Any:
        pointer = next(rows)
        spare = repeated(builder, builder.load(pointer), stored.width)
        return context.cast(builder, builder.select(is_filled, _load(builder, pointer, stored), spare), stored, wanted)

    return assembled(context, builder, signature.return_type, read)


def _block_rows(context: Any, builder: Any, block: Any, value: Any) -> Any:
    first = builder.bitcast(
        context.make_array(block)(context, builder, value).data, _lanes_of(block).vector.as_pointer()
    )
    return (builder.gep(first, [INDEX(row)]) for row in count())


@lower_builtin(keep, types.Array, types.Any)
def _keep(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stored, rows = _lanes_of(signature.args[0]), _block_rows(context, builder, signature.args[0], values[0])
    for given, value in leaves(builder, signature.args[1], values[1]):
        builder.store(context.cast(builder, value, given, stored), next(rows), align=1)
    return context.get_dummy_value()


@lower_builtin(recall, types.Array, types.Any)
def _recall(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stored, rows = _lanes_of(signature.args[0]), _block_rows(context, builder, signature.args[0], values[0])

    def read(wanted: Lanes) -> Any:
        return context.cast(builder, builder.load(next(rows), align=1), stored, wanted)

    return assembled(context, builder, signature.return_type, read)
