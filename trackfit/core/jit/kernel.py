"""The decorators through which all code is compiled.

`kernel` is called from Python. It is cached on disk, releases the GIL and may allocate arrays, as may a `subkernel`.
`routine` and `formula` are called from compiled code; a formula is always inlined. They count no references, which
makes them fast, and so they must neither allocate nor return an array. Called from Python, they run as plain Python.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from trackfit.core.jit.linking import InnerCompiler, KernelCompiler, LongCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (trackfit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # all but those that remove checks for NaN and infinity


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
        function.__qualname__ += f".{hook.__module__}"  # numba links and caches functions by name
        function.hook_digest = _source_digest(Path(hook.__code__.co_filename))
        return decorator(function)

    return decorate


def _outer(function: Any, compiler: type) -> Any:
    compiled = _compile(function, nogil=True, _nrt=True, pipeline_class=compiler)
    with suppress(RuntimeError):  # nowhere to write: compile in every process
        compiled._cache = _Cache(function)
    return compiled


def _inner(function: Any, forceinline: bool = False, **options: bool) -> Any:
    options["forceinline"] = forceinline  # unless told, numba takes this from whichever caller it meets first
    # The function stays a plain one, which numba can name in a cache key, and tells numba what to call in its place.
    # Unlike `register_jitable`, this compiles it once and not once for each kind of caller.
    function.compiled = _compile(function, no_cpython_wrapper=True, pipeline_class=InnerCompiler, **options)
    function._numba_type_ = numba.typeof(function.compiled)
    return function


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    options.update(fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)
    compiled = numba.njit(**options)(function)
    compiled._compilation_chain_init_hook = lambda: None  # other packages' extensions are loaded only to compile
    resolve = compiled.get_call_template
    # numba would compile a function again for each constant that it is called with.
    compiled.get_call_template = lambda types, named: resolve(tuple(map(numba.types.unliteral, types)), named)
    return compiled


class _Cache(FunctionCache):
    """numba's cache, outdated by a change in any module that the kernel's own imports, however indirectly."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._hook_digest = getattr(function, "hook_digest", "")
        stamp = _source_digest(Path(function.__code__.co_filename)) + self._hook_digest
        # The version is compared before the index is unpickled, which fails if that names a type that has since moved.
        self._cache_file._source_stamp, self._cache_file._version = stamp, (numba.__version__, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        if self._hook_digest:  # a variant's name and stamp say all; a pickle of its closure differs in every process
            return signature, codegen.magic_tuple()
        return super()._index_key(signature, codegen)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all its compilers, which takes longer than the rest of a small job.
        rtsys.initialize(context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            context.refresh()
            _explain_wait()
        return compiled


@cache
def _explain_wait() -> None:
    logging.getLogger("trackfit").warning("trackfit is compiling for this processor; later runs start at once.")


@cache
def _source_digest(path: Path) -> str:
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    digest = hashlib.sha256(source.encode())
    for module, names in _IMPORT.findall(source):
        folder = _ROOT.joinpath(*module.split("."))
        stems = [folder / name for name in re.findall(r"\w+", names)] if folder.is_dir() else [folder]
        for imported in (stem.with_suffix(".py") for stem in stems):
            imported = imported if imported.is_file() else folder / "__init__.py"  # a name that a package passes on
            digest.update(_source_digest(imported).encode())
    return digest.hexdigest()
