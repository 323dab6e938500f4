"""Choices among lanes. Given plain numbers these functions do the obvious, so that their callers serve both."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from trackfit.core.jit.lanes.arithmetic import MASK, WHOLE, Lanes, call, kind_of

Value = TypeVar("Value")


def where(mask: bool, chosen: Value, otherwise: Value) -> Value:
    """`chosen if mask else otherwise`, lane by lane; also for tuples. Both are computed in any case."""
    return chosen if mask else otherwise


def broadcast(value: Value, like: float) -> Value:
    """A number, or a tuple of them, in as many lanes as `like` has. A variable must keep one type round a loop."""
    return value


def any_of(mask: bool) -> bool:
    return mask


def largest(value: Value) -> Value:
    return value


def sum_of_lanes(value: Value) -> Value:
    """Of real lanes, or of each member of a tuple of them."""
    return value


def each(mask: bool) -> Iterator[int]:
    """The lanes in which a mask holds, for a loop that takes them one by one with `lane_of`."""
    return iter(range(mask))


def lane_of(value: Value, lane: int) -> Value:
    """One lane's number, or tuple of numbers."""
    return value


def lane_numbers(width: int) -> int:
    """0, 1, 2 and so on, for DOUBLE_LANES or SINGLE_LANES."""
    return 0


def _is_tuple(given: Any) -> bool:
    return isinstance(given, types.BaseTuple)


def merged(leaf: Callable[..., Any], *given: Any) -> Any:
    """The type of like tuples, with `leaf` of their members' types in the place of each number."""
    if not _is_tuple(given[0]):
        return leaf(*given)
    members = [merged(leaf, *parts) for parts in zip(*given, strict=True)]
    return types.BaseTuple.from_types(members, getattr(given[0], "instance_class", None))


def leaves(builder: Any, given: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The types and values of the numbers in a nested tuple."""
    if _is_tuple(given):
        for place, member in enumerate(given):
            yield from leaves(builder, member, builder.extract_value(value, place))
    else:
        yield given, value


def assembled(context: Any, builder: Any, wanted: Any, leaf: Callable[[Any], Any]) -> Any:
    """A nested tuple, from one call of `leaf(type)` for each of its numbers."""
    if not _is_tuple(wanted):
        return leaf(wanted)
    return context.make_tuple(builder, wanted, [assembled(context, builder, member, leaf) for member in wanted])


def _holding(context: Any, like: Any, *given: Any) -> Any:
    def leaf(*parts: Any) -> Any:
        widths = [part.width for part in (like, *parts) if isinstance(part, Lanes)]
        if widths:
            return Lanes(max(map(kind_of, parts)), widths[0])
        return context.unify_types(*map(types.unliteral, parts))

    return merged(leaf, *given)


type_callable(where)(lambda context: lambda mask, a, b: _holding(context, mask, a, b))
type_callable(broadcast)(lambda context: lambda value, like: _holding(context, like, value))
type_callable(any_of)(lambda _: lambda mask: types.boolean if kind_of(mask) == MASK else None)
type_callable(largest)(lambda _: lambda value: types.int64 if kind_of(value) == WHOLE else types.float64)
type_callable(sum_of_lanes)(lambda _: lambda value: merged(lambda lanes: lanes.scalar, value))
type_callable(each)(lambda _: lambda mask: _Each() if isinstance(mask, Lanes) and mask.kind == MASK else None)
type_callable(lane_of)(lambda _: lambda value, lane: merged(lambda lanes: lanes.scalar, value))
type_callable(lane_numbers)(
    lambda _: lambda width: Lanes(WHOLE, width.literal_value) if isinstance(width, types.IntegerLiteral) else None
)


@lower_builtin(where, types.Any, types.Any, types.Any)
def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    options = zip(*(leaves(builder, signature.args[place], values[place]) for place in (1, 2)), strict=True)

    def choose(wanted: Any) -> Any:
        chosen, otherwise = (context.cast(builder, value, given, wanted) for given, value in next(options))
        return builder.select(values[0], chosen, otherwise)

    return assembled(context, builder, signature.return_type, choose)


@lower_builtin(broadcast, types.Any, types.Any)
def _spread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    parts = ((value, given) for given, value in leaves(builder, signature.args[0], values[0]))
    return assembled(context, builder, signature.return_type, lambda lanes: context.cast(builder, *next(parts), lanes))


def as_bits(builder: Any, mask: Any) -> Any:
    width = getattr(mask.type, "count", 1)
    return builder.zext(builder.bitcast(mask, ir.IntType(width)), ir.IntType(64))


@lower_builtin(any_of, types.Any)
def _any_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, as_bits(builder, values[0]))


@lower_builtin(largest, types.Any)
def _largest(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    given, value = signature.args[0], values[0]
    if isinstance(given, Lanes):
        name = "vector.reduce.smax" if given.kind == WHOLE else "vector.reduce.fmax"
        given, value = given.scalar, call(builder, name, value.type.element, value)
    return context.cast(builder, value, given, signature.return_type)


@lower_builtin(sum_of_lanes, types.Any)
def _sum_of_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    parts = leaves(builder, signature.args[0], values[0])

    def add_halves(_: Any) -> Any:
        lanes, vector = next(parts)
        for step in reversed(range(lanes.width.bit_length() - 1)):
            partners = ir.VectorType(ir.IntType(32), lanes.width)([lane ^ 1 << step for lane in range(lanes.width)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return assembled(context, builder, signature.return_type, add_halves)


@lower_builtin(lane_numbers, types.IntegerLiteral)
def _lane_numbers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return signature.return_type.vector(list(range(signature.return_type.width)))


@lower_builtin(lane_of, types.Any, types.Integer)
def _one_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    parts = leaves(builder, signature.args[0], values[0])
    return assembled(
        context, builder, signature.return_type, lambda _: builder.extract_element(next(parts)[1], values[1])
    )


class _Each(types.SimpleIteratorType):
    """Points to the bits of the lanes that are still to come."""

    def __init__(self) -> None:
        super().__init__("each", types.int64)


register_model(_Each)(lambda manager, own: models.PrimitiveModel(manager, own, ir.IntType(64).as_pointer()))


@lower_builtin(each, Lanes)
def _each(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.alloca_once_value(builder, as_bits(builder, values[0]))


@lower_builtin("iternext", _Each)
@iternext_impl(RefType.UNTRACKED)
def _next_lane(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    bits = builder.load(values[0])
    result.set_valid(cgutils.is_not_null(builder, bits))
    result.yield_(builder.cttz(bits, cgutils.false_bit))
    builder.store(builder.and_(bits, builder.sub(bits, bits.type(1))), values[0])
