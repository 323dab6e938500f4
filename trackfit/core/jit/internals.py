"""The private parts of numba that this folder relies on.

Overriding a method that has gone raises no error: it would only switch off the cache or our way of linking. So their
names are listed here, and checked before the first kernel is made.
"""

from types import ModuleType

import numba
from numba.core import serialize
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.typing import typeof

from trackfit.core.errors import TrackfitError

TESTED = "0.68"  # the newest release that has passed the tests

# Methods that we override or call.
METHODS: dict[type | ModuleType, list[str]] = {
    JITCodeLibrary: ["finalize", "_optimize_functions", "_optimize_final_module", "_get_module_for_linking"],
    JITCPUCodegen: ["_add_module", "_module_pass_manager", "_pass_builder", "magic_tuple"],
    Compiler: ["define_pipelines", "compile_extra"],
    CompileResult: ["_reduce", "_rebuild"],
    Dispatcher: ["get_call_template", "_compilation_chain_init_hook"],
    serialize: ["_numba_unpickle"],
}
# Names that we set or override, each with a function of numba's that must still read it.
READERS = {
    "_cache": (Dispatcher, "compile"),
    "load_overload": (Dispatcher, "compile"),
    "save_overload": (Dispatcher, "compile"),
    "_compilation_chain_init_hook": (Dispatcher, "_compile_for_args"),
    "_linking_libraries": (JITCodeLibrary, "finalize"),
    "_finalized": (JITCodeLibrary, "_raise_if_finalized"),
    "_optimize_final_module": (JITCodeLibrary, "finalize"),
    "_optimize_functions": (JITCodeLibrary, "add_llvm_module"),
    "_numba_type_": (typeof, "typeof_impl"),
}


def missing() -> list[str]:
    gone = [
        f"{owner.__name__}.{name}" for owner, names in METHODS.items() for name in names if not hasattr(owner, name)
    ]
    return gone + [name for name, (owner, reader) in READERS.items() if not _reads(getattr(owner, reader, None), name)]


def require_internals() -> None:
    if gone := missing():
        raise TrackfitError(
            f"trackfit cannot work with numba {numba.__version__}, which no longer has {', '.join(gone)}. "
            f'Install a release that it can: pip install "numba=={TESTED}.*"'
        )


def _reads(function: object, name: str) -> bool:
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return code is not None and (name in code.co_names or name in code.co_consts)
