"""Make machine code once for each kernel, with its own copies of the routines that it calls.

Left to itself, numba optimises and emits every function together with all that it calls, again at each level of calls,
and then runs whichever copy the process met first. That is slow to compile, and the copies differ in their last bits,
so a process that has just compiled would disagree with one that loads the cache, such as a cluster's worker.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from typing import Any

from llvmlite.binding import create_new_function_pass_manager, create_pass_builder, create_pipeline_tuning_options
from numba import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

RARE_COLLECTIONS = 50_000, 5, 20
# For language features that no kernel uses.
UNUSED_PASSES = {
    "with_lifting",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "nopython_rewrites",
    "inline_closure_likes",
    "inline_overloads",
}


class _Library(JITCodeLibrary):
    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        """Only enough to shrink them before they are inlined; the kernel's optimisation does the rest."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes = create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.add_instruction_combine_pass()
                passes.run(function, self._codegen._pass_builder())


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        called: dict[Any, None] = {}
        _add_callees(self._linking_libraries, called)
        self._linking_libraries = list(reversed(called))  # the linker takes a function only once it has met a caller
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        passes, builder = self._passes()  # numba would run them twice
        passes.run(self._final_module, builder)

    def _passes(self) -> Any:
        return self._codegen._module_pass_manager()


class _LongLibrary(_KernelLibrary):
    def _passes(self) -> Any:
        tuning = create_pipeline_tuning_options(speed_level=1)
        tuning.loop_vectorization = tuning.loop_unrolling = False
        builder = create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        return passes, builder


class _InnerLibrary(_Library):
    def finalize(self) -> None:
        """Linking and optimising are left to the kernel."""
        self._finalized = True
        self._get_module_for_linking()  # sets aside the copy that kernels link
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # for which no code is emitted
        self._codegen._add_module(self._final_module)


def _add_callees(libraries: list[Any], called: dict[Any, None]) -> None:
    """Each library goes in after all those that it calls."""
    for library in libraries:
        if library not in called:
            if isinstance(library, _InnerLibrary):
                _add_callees(library._linking_libraries, called)
            called[library] = None


@cache
def _remembering(typing: Any) -> Any:
    """A typing context that works out each call once. numba tries every overload of `+` again at each `+`."""
    own, resolve = copy(typing), cache(lambda function, types: typing.resolve_function_type(function, types, {}))

    def resolve_function_type(function: Any, types: Any, named: Any) -> Any:
        if named or isinstance(function, str):  # numba's own operations also take values, which may have no hash
            return typing.resolve_function_type(function, types, named)
        return resolve(function, tuple(types))

    own.resolve_function_type = resolve_function_type
    return own


@contextmanager
def compiler_switched_on() -> Iterator[None]:
    """Lanes exist only in compiled code, so NUMBA_DISABLE_JIT is left to apply to the user's own functions."""
    settings = vars(config)
    was_off, settings["DISABLE_JIT"] = settings["DISABLE_JIT"], 0
    try:
        yield
    finally:
        settings["DISABLE_JIT"] = was_off


class KernelCompiler(Compiler):
    library_class: Any = _KernelLibrary

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = self.library_class(target.codegen(), "trackfit")
        library.enable_object_caching()
        super().__init__(_remembering(typing), target, library, *others)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].name() not in UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        """Compiling makes millions of objects, and frequent looks for garbage would add a tenth to its time."""
        thresholds = gc.get_threshold()
        gc.set_threshold(*RARE_COLLECTIONS)
        try:
            with compiler_switched_on():
                return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)


class LongCompiler(KernelCompiler):
    library_class = _LongLibrary


class InnerCompiler(KernelCompiler):
    library_class = _InnerLibrary
