"""What a kernel's machine code depends on, as a digest: its own code, and every function and constant that it reaches.

numba looks only at the date of a function's own file, so a change in a callee would leave the caller stale. Here the
loaded code itself is read, and so a changed comment, or a function that the kernel never calls, changes nothing.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def of_function(function: FunctionType) -> str:
    reached, digests = [function], []
    for each in reached:  # the list grows on the way
        own, callees = _own_part(each)
        digests.append(own)
        reached += [callee for callee in callees if callee not in reached]
    return digest(digests)


def of_type(given: Any) -> object:
    """numba's own name for a named tuple leaves out the names of its fields."""
    if isinstance(given, types.BaseTuple):
        return _described(getattr(given, "instance_class", None), []), list(map(of_type, given.types))  # type: ignore[attr-defined]
    return str(given)


@cache
def of_compiler() -> str:
    """The modules of this folder, which decide how any function is compiled."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return digest([_described(SourceFileLoader(file.stem, str(file)).get_code(file.stem), []) for file in files])


@cache
def _own_part(function: FunctionType) -> tuple[str, list[FunctionType]]:
    """A digest of one function with its constants, and the functions that it names."""
    names, callees = list(dict.fromkeys(_names_in(function.__code__))), list[FunctionType]()
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a cell that was never filled
            values.append(cell.cell_contents)
    for module in [value for value in values if isinstance(value, ModuleType) and _is_ours(value.__name__, function)]:
        values += [vars(module)[name] for name in names if name in vars(module)]
    code = function.__code__
    if function.__doc__ is not None:
        code = code.replace(co_consts=tuple(None if value is function.__doc__ else value for value in code.co_consts))
    parts = code, function.__defaults__, getattr(function, "options", None), values
    return digest(function.__module__, function.__qualname__, _described(parts, callees)), list(dict.fromkeys(callees))


def _is_ours(module: str, function: FunctionType) -> bool:
    return module.partition(".")[0] == function.__module__.partition(".")[0]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _described(value: Any, callees: list[FunctionType]) -> object:
    """A form of the value whose text is the same in every process. Compiled functions in it are added to `callees`."""
    value = getattr(value, "py_func", value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, value.co_freevars, _described(value.co_consts, callees)
    if isinstance(value, tuple | list):
        return _described(type(value), callees), [_described(member, callees) for member in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType) and hasattr(value, "options"):
        callees.append(value)
    if hasattr(value, "__qualname__"):  # a function or a class, which may be a named tuple
        fields = getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        return getattr(value, "__module__", None), value.__qualname__, fields
    return _ADDRESS.sub("", repr(value))  # a global may only share its name with an attribute that the code uses
