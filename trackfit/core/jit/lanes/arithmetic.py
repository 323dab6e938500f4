"""Teach numba the type of lanes, and arithmetic on them. LLVM splits them to fit the processor's own vectors."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

BITS = 512
DOUBLE_LANES, SINGLE_LANES = BITS // 64, BITS // 32  # the number of lanes sets their precision
MASK, WHOLE, REAL = range(3)  # mixed arithmetic has the later kind
FAST = ("contract", "arcp", "nsz")
INDEX = ir.IntType(64)
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


class Lanes(types.Type):
    def __init__(self, kind: int, width: int) -> None:
        self.kind, self.width, bits = kind, width, BITS // width
        self.scalar = (types.boolean, getattr(types, f"int{bits}"), getattr(types, f"float{bits}"))[kind]
        super().__init__(f"{self.scalar}x{width}")

    @property
    def vector(self) -> ir.VectorType:
        real = ir.DoubleType() if self.width == DOUBLE_LANES else ir.FloatType()
        return ir.VectorType((ir.IntType(1), ir.IntType(BITS // self.width), real)[self.kind], self.width)


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))


def kind_of(given: Any) -> int:
    if isinstance(given, Lanes):
        return given.kind
    return MASK if isinstance(given, types.Boolean) else WHOLE if isinstance(given, types.Integer) else REAL


def common_lanes(*given: Any, least: int = MASK) -> Lanes | None:
    """The type that holds all of these, if they are lanes of one width and plain numbers."""
    widths = {one.width for one in given if isinstance(one, Lanes)}
    if len(widths) == 1 and all(isinstance(one, Lanes | types.Number | types.Boolean) for one in given):
        return Lanes(max(least, *map(kind_of, given)), widths.pop())
    return None


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """One of LLVM's own functions. It completes their names itself, so any that differ by type will do."""
    name = f"llvm.{name}." + "".join(filter(str.isalnum, str(values[0].type)))
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, signature, name), values)


def check_index(context: Any, builder: Any, index: Any, length: Any) -> None:
    """In debug mode, raise IndexError unless 0 <= index < length."""
    if context.enable_boundscheck:
        do_boundscheck(context, builder, index, length)


def repeated(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _from_number(context: Any, builder: Any, given: Any, wanted: Lanes, value: Any) -> Any:
    return repeated(builder, context.cast(builder, value, given, wanted.scalar), wanted.width)


@lower_cast(Lanes, Lanes)
def _from_other_kind(context: Any, builder: Any, given: Lanes, wanted: Lanes, value: Any) -> Any:
    if wanted.kind == MASK:
        return _compare("!=", builder, given, value, given.vector(None))
    if given.kind == MASK:
        return (builder.zext if wanted.kind == WHOLE else builder.uitofp)(value, wanted.vector)
    return (builder.fptosi if wanted.kind == WHOLE else builder.sitofp)(value, wanted.vector)


def _define(function: Any, emit: Callable[..., Any], least: int = WHOLE, result: int | None = None) -> None:
    """`emit(builder, lanes, *values)` gets the arguments as lanes of one kind, which is at least `least`."""

    def typer(a: Any, b: Any = None, c: Any = None) -> Lanes | None:
        lanes = common_lanes(*(one for one in (a, b, c) if one is not None), least=least)
        return Lanes(result, lanes.width) if lanes and result is not None else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = common_lanes(*signature.args, least=least)
        cast = [context.cast(builder, value, given, lanes) for value, given in zip(values, signature.args, strict=True)]
        return emit(builder, lanes, *cast)

    type_callable(function)(lambda _: typer)
    lower_builtin(function, Lanes)(lower)
    for first, second in ((Lanes, types.Any), (types.Number, Lanes), (types.Boolean, Lanes)):
        lower_builtin(function, first, second)(lower)
        lower_builtin(function, first, second, types.Any)(lower)


def _binary(name: str, builder: Any, lanes: Lanes, a: Any, b: Any) -> Any:
    return getattr(builder, f"f{name}")(a, b, flags=FAST) if lanes.kind == REAL else getattr(builder, name)(a, b)


def _compare(sign: str, builder: Any, lanes: Lanes, a: Any, b: Any) -> Any:
    if lanes.kind != REAL:
        return builder.icmp_signed(sign, a, b)
    return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)


def _extreme(sign: str, builder: Any, lanes: Lanes, *values: Any) -> Any:
    """A NaN gives way to the later value, so that clamping always makes a safe index."""
    return reduce(lambda a, b: builder.select(_compare(sign, builder, lanes, a, b), a, b), values)


def _builtin(name: str, builder: Any, lanes: Lanes, *values: Any) -> Any:
    return call(builder, name, lanes.vector, *values)


def _log(builder: Any, lanes: Lanes, x: Any) -> Any:
    """Of positive numbers, to 1e-7 or 1e-12: x = m 2ⁿ with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    whole, real = Lanes(WHOLE, lanes.width).vector, lanes.vector
    digits = np.finfo(lanes.scalar.name).nmant
    add, mul = (partial(_binary, name, builder, lanes) for name in ("add", "mul"))
    bits = builder.bitcast(x, whole)
    exponent = builder.ashr(builder.sub(bits, builder.bitcast(real(math.sqrt(0.5)), whole)), whole(digits))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, whole(digits))), real)
    ratio = builder.fdiv(add(mantissa, real(-1.0)), add(mantissa, real(1.0)))
    square, terms = mul(ratio, ratio), [real(2.0 / (2 * k + 1)) for k in reversed(range(1 + digits // 7))]
    series = mul(ratio, reduce(lambda total, term: add(mul(total, square), term), terms))
    logarithm = add(mul(builder.sitofp(exponent, real), real(math.log(2.0))), series)
    return add(mul(x, real(0.0)), logarithm)  # NaN stays NaN


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    for _operator in (_name, f"i{_name}"):
        _define(getattr(operator, _operator), partial(_binary, _instruction), REAL if _name == "truediv" else WHOLE)
for _name in ("and", "or"):
    for _operator in (f"{_name}_", f"i{_name}"):
        _define(getattr(operator, _operator), partial(_binary, f"{_name}_"), MASK)
for _name, _sign in COMPARISONS.items():
    _define(getattr(operator, _name), partial(_compare, _sign), result=MASK)
for _function, _name in {abs: "fabs", math.sqrt: "sqrt", math.copysign: "copysign", np.floor: "floor"}.items():
    _define(_function, partial(_builtin, _name), REAL)
_define(min, partial(_extreme, "<"))
_define(max, partial(_extreme, ">"))
_define(math.log, _log, REAL)
_define(operator.neg, lambda builder, lanes, a: _binary("sub", builder, lanes, lanes.vector(None), a))
_define(operator.not_, lambda builder, lanes, a: builder.not_(a), MASK)
_define(int, lambda builder, lanes, a: builder.fptosi(a, Lanes(WHOLE, lanes.width).vector), REAL, WHOLE)


@type_callable(operator.pow)
def _type_power(_: Any) -> Any:
    return lambda a, b: a if isinstance(a, Lanes) and a.kind == REAL and isinstance(b, types.Integer) else None


@lower_builtin(operator.pow, Lanes, types.Integer)
def _power(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    exponent = context.cast(builder, values[1], signature.args[1], types.int32)
    return call(builder, "powi", values[0].type, values[0], exponent)
