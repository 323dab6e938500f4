"""Make machine code once for each kernel, with its own copies of the routines that it calls.

Left to itself, numba optimises and emits every function together with all that it calls, again at each level of calls,
and then runs whichever copy the process met first. That is slow to compile, and the copies differ in their last bits,
so a process that has just compiled would disagree with one that loads the cache, such as a cluster's worker.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        """numba would set up its passes for each declaration too, which takes longer than running them."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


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
        super()._optimize_final_module()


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


class KernelCompiler(Compiler):
    library_class: Any = _KernelLibrary

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = self.library_class(target.codegen(), "trackfit")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)


class InnerCompiler(KernelCompiler):
    library_class = _InnerLibrary
