"""Make machine code once for each kernel, with its own copies of the routines that it calls.

Left to itself, numba optimises and emits every function together with all that it calls, again at each level of calls,
and then runs whichever copy the process met first. That is slow to compile, and the copies differ in their last bits,
so a process that has just compiled would disagree with one that loads the cache, such as a cluster's worker.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


class _InnerLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # sets aside the copy that callers link
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # for which no code is emitted
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    library_class: Any = _KernelLibrary

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = self.library_class(target.codegen(), "trackfit")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)


class InnerCompiler(KernelCompiler):
    library_class = _InnerLibrary
