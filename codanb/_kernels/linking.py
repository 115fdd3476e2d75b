"""A shorter way through Numba's compiler, for the sake of first calls.

Left to itself, Numba optimises each helper and makes machine code for it, and then does both again
in every caller, at every depth. Here a helper is only translated, and is compiled with the kernel
that Python calls.
"""

import gc
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher

from .translation import Translator


class _WithoutAddresses:
    """A helper never runs by itself, so there is nowhere to put its Python environment."""

    def __init__(self, codegen: Any) -> None:
        self.codegen = codegen

    def set_env(self, name: str, environment: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self.codegen, name)


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The module's passes repeat these, but prune reference counts too late to vectorise."""
        if any(function.name == "NRT_incref" for function in module.functions):
            super()._optimize_functions(module)


class _HelperLibrary(_Library):
    @property
    def codegen(self) -> Any:
        return _WithoutAddresses(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Compiler(Translator):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCompiler(Translator):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_cpython_wrapper = True
        return super().compile_extra(function)


class Kernel(CPUDispatcher):
    """Python calls this dispatcher, and compiled code is given its `helper`."""

    def __init__(self, function: Any, variables: Any, options: dict[str, Any]) -> None:
        self.helper = CPUDispatcher(function, variables, options, _HelperCompiler)
        super().__init__(function, variables, options, _Compiler)

    def compile(self, signature: Any) -> Any:
        # The compiler makes many objects that stay alive, and each collection would visit them all.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_collecting:
                if not gc.get_freeze_count():  # this pair makes them old, without a visit
                    gc.freeze()
                    gc.unfreeze()
                gc.enable()

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self.helper)
