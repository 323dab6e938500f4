"""The decorators through which all code is compiled.

`kernel` is called from Python. It is cached on disk, releases the GIL and may allocate arrays, as may a `subkernel`.
`routine` and `formula` are called from compiled code; a formula is always inlined. They count no references, which
makes them fast, and so they must neither allocate nor return an array. Called from Python, they run as plain Python.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core import serialize

from trackfit.core.jit.cache import KernelCache
from trackfit.core.jit.internals import require_internals
from trackfit.core.jit.linking import InnerCompiler, KernelCompiler, LongCompiler, compiler_switched_on

Function = TypeVar("Function", bound=Callable[..., Any])

DEBUG = os.environ.get("TRACKFIT_DEBUG", "0") not in ("", "0")  # an index out of range then raises IndexError
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # all but those that remove checks for NaN and infinity

require_internals()
# A kernel calls this to return records, and crashes if it raises, as any Python code may on Ctrl-C. A cache runs none.
serialize._numba_unpickle = cache(serialize._numba_unpickle)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _outer(function, KernelCompiler)


def long_kernel(function: Function) -> Function:
    """A kernel whose loops are in lanes already, or too long to vectorise. Optimising less, it compiles sooner."""
    return _outer(function, LongCompiler)


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call, and that may allocate arrays."""
    return _inner(function, _nrt=True)


def routine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return _inner(function, _nrt=False)


def formula(function: Function) -> Function:
    """Compile a short function into each of its callers."""
    return _inner(function, _nrt=False, forceinline=True)


def variant(decorator: Callable[[Any], Any], hook: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate a closure that is made once for each module of hooks, such as each family of shapes."""

    def decorate(function: Any) -> Any:
        function.__qualname__ += f".{hook.__module__}"  # numba links functions by name
        return decorator(function)

    return decorate


def _outer(function: Any, compiler: type) -> Any:
    compiled = _compile(function, nogil=True, _nrt=True, pipeline_class=compiler)
    compiled._cache = KernelCache(function)
    return compiled


def _inner(function: Any, forceinline: bool = False, **options: bool) -> Any:
    options["forceinline"] = forceinline  # unless told, numba takes this from whichever caller it meets first
    # The function stays a plain one, which Python can call, and tells numba what to call in its place.
    # Unlike `register_jitable`, this compiles it once and not once for each kind of caller.
    function.compiled = _compile(function, no_cpython_wrapper=True, pipeline_class=InnerCompiler, **options)
    function._numba_type_ = numba.typeof(function.compiled)
    return function


def _compile(function: Any, **options: Any) -> Any:
    options.update(error_model="numpy", no_cfunc_wrapper=True, boundscheck=DEBUG)
    function.options = repr(options)  # for the fingerprint, which knows a compiled function by this
    with compiler_switched_on():
        compiled = numba.njit(fastmath=_FAST_MATH, **options)(function)
    compiled._compilation_chain_init_hook = lambda: None  # other packages' extensions are loaded only to compile
    resolve = compiled.get_call_template
    # numba would compile a function again for each constant that it is called with.
    compiled.get_call_template = lambda types, named: resolve(tuple(map(numba.types.unliteral, types)), named)
    return compiled
