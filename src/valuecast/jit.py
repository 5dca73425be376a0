"""How loops are compiled. Kernels fill arrays that their callers made; they allocate nothing."""

import logging
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numba.core import codegen, compiler, event, lowering
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.extending import register_jitable

from valuecast.errors import ValuecastError
from valuecast.kernel_cache import KernelCache

if numba.config.DISABLE_JIT:
    raise ValuecastError(
        t"valuecast's kernels cannot run uncompiled. Unset the variable NUMBA_DISABLE_JIT.",
        code="jit.disabled",
    )

signed: Callable[[int], int] = cast(Any, np.int64)
"""Numba makes a float of a variable that is given both signed and unsigned numbers."""
unsigned: Callable[[int], int] = cast(Any, np.uint64)
"""An unsigned index needs no code for the negative case."""

_, _, _TARGET_FEATURES = cpu_target.target_context.codegen().magic_tuple()
HAS_AVX512 = "+avx512f" in _TARGET_FEATURES.split(",")
"""Of Numba's target, which is part of its cache key. Hosts that share a cache must agree on it."""

OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered and fused. The other fast-math flags would delete checks for NaN.
    "fastmath": {"reassoc", "contract"},
    # No allocation means no reference counts, which otherwise dominate small helpers and calls.
    "_nrt": False,
}

_CACHED_MESSAGE = (
    "Compiling, which takes some seconds. valuecast compiles once, and keeps the result."
)
_UNCACHED_MESSAGE = "Compiling. To do that only once, set NUMBA_CACHE_DIR to a writable directory."


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Logs why the first run is slow. Numba sends no event for a kernel that it finds on disk."""

    is_logged = False

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if not self.is_logged and str(dispatcher.py_func.__module__).startswith("valuecast."):
            self.is_logged = True
            logging.getLogger("valuecast").info(
                _CACHED_MESSAGE if dispatcher.stats.cache_path else _UNCACHED_MESSAGE
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def kernel[Function: Callable[..., Any]](function: Function, **changes: Any) -> Function:
    """Compile a function that Python calls, and keep the result on disk where that is possible."""
    dispatcher = numba.njit(**OPTIONS | changes)(function)
    with suppress(RuntimeError):  # Numba found no writable directory.
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A helper's LLVM module. Kernels inline it, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "available_externally")


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name != "internal":
            function.linkage = linkage


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def helper[Function: Callable[..., Any]](function: Function, **changes: Any) -> Function:
    """Compile a function into each kernel that calls it."""
    only_inside = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    options = OPTIONS | only_inside | {"pipeline_class": _HelperCompiler} | changes
    return cast(Function, register_jitable(**options)(function))


def ordered_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that adds in the order written. A sum over indices then uses no slow gathers."""
    return helper(function, fastmath={"contract"})


class _CompactLower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        self.builder.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "compact_lowering", _CompactLower


class _CompactCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CompactLowering if stage is NativeLowering else stage, description)
            for stage, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class _CompactHelperCompiler(_CompactCompiler, _HelperCompiler):
    pass


def compact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose loops LLVM neither unrolls nor vectorises, which slows short loops."""
    return kernel(function, pipeline_class=_CompactCompiler)


def compact_helper[Function: Callable[..., Any]](function: Function, **changes: Any) -> Function:
    """The same for a helper. Its callers must be compact too, unless `forceinline` is false."""
    return helper(function, pipeline_class=_CompactHelperCompiler, **changes)


_ENTRIES: dict[Hashable, Callable[..., Any]] = {}


def compile_entry_point(function: Any, variant: Hashable, *example: Any) -> Callable[..., Any]:
    """A kernel's compiled code for arguments like `example`, to be called with no type checks.

    Numba takes over a microsecond to work out the types in a named tuple, which is more than a
    whole learning step. `variant` must differ whenever those types do.
    """
    if (function, variant) not in _ENTRIES:
        _ENTRIES[function, variant] = function.compile(tuple(map(numba.typeof, example)))
    return _ENTRIES[function, variant]
