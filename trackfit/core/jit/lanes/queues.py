"""Lanes side by side in memory: in an array, a queue or a block. Only debug mode checks an index."""

from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from trackfit.core.jit.lanes.arithmetic import BITS, INDEX, Lanes, call, check_index, kind_of, repeated
from trackfit.core.jit.lanes.masks import Value, as_bits, assembled, leaves, merged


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


def _lanes_of(array: Any) -> Lanes:
    return Lanes(kind_of(array.dtype), BITS // array.dtype.bitwidth)


def _like(array: Any, example: Any) -> Any:
    return merged(lambda number: Lanes(kind_of(number), _lanes_of(array).width), example)


type_callable(lanes_at)(lambda _: lambda values, first: _lanes_of(values))
type_callable(put_lanes)(lambda _: lambda values, first, lanes: types.none)
type_callable(push)(lambda _: lambda queue, size, mask, item: types.int64)
type_callable(fetch)(lambda _: lambda queue, first, size, example: _like(queue, example))
type_callable(keep)(lambda _: lambda block, item: types.none)
type_callable(recall)(lambda _: _like)


def _row_pointers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """To the place that the second argument names, in each row of the first."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    place = context.cast(builder, values[1], signature.args[1], types.int64)
    length = builder.extract_value(array.shape, signature.args[0].ndim - 1)
    check_index(context, builder, place, builder.sub(length, INDEX(_lanes_of(signature.args[0]).width - 1)))
    for row in count():
        offset = builder.add(place, builder.mul(length, INDEX(row)))
        check_index(context, builder, offset, array.nitems)
        yield builder.gep(array.data, [offset])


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
    array, lanes = context.make_array(block)(context, builder, value), _lanes_of(block)
    first = builder.bitcast(array.data, lanes.vector.as_pointer())
    for row in count():
        check_index(context, builder, INDEX((row + 1) * lanes.width - 1), array.nitems)
        yield builder.gep(first, [INDEX(row)])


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
