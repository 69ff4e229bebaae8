"""Compiles an inlined kernel to machine code. Only this module and `intrinsics` import numba."""

import gc
import os
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import compiler, config, event, serialize, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import overload, overload_method

from hillcar_tui.jit import (
    code_cache,
    intrinsics,  # noqa: F401 (it registers itself)
)
from hillcar_tui.jit.compiler_pause import wait_while_paused
from hillcar_tui.jit.inlining.dependencies import KernelDependencies
from hillcar_tui.jit.inlining.inliner import InlinedKernel
from hillcar_tui.jit.inlining.source_analysis import is_package_function
from hillcar_tui.jit.inlining.targets import MACHINE_PRIMITIVES

# Kernels allocate nothing, so reference counting is off: its atomic operations would dominate the loop.
# There is no fastmath, so that compiled and interpreted runs agree to the last bit.
KERNEL_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
METHOD_OPTIONS = {**KERNEL_OPTIONS, "forceinline": True}
PACKAGE_FUNCTION_OPTIONS = {**METHOD_OPTIONS, "_nrt": True}
"""Raising an exception with run-time arguments allocates memory."""
USER_FUNCTION_OPTIONS = {**PACKAGE_FUNCTION_OPTIONS, "boundscheck": True}
"""A function that is defined outside the package may allocate arrays, and may index out of bounds."""
IGNORED_SETTINGS_PATTERN = re.compile(r".*(CACHE|CUDA|THREAD|COLOR|HIGHLIGHT).*")
"""numba's settings that cannot affect machine code. Any other one, even a future one, is in the cache key."""
PLATFORM_KEY = (
    cpu_target.target_context.codegen().magic_tuple(),
    (numba.__version__, np.__version__, sys.version),
    USER_FUNCTION_OPTIONS,
)
"""The part of the cache key that identifies the processor, the library versions and the compiler options."""

_registered_functions: set[FunctionType] = set()
_registered_method_names: set[str] = set()
_compile_lock = threading.Lock()
"""numba compiles one function at a time in a process."""


class CompilationError(Exception):
    """numba cannot compile a kernel."""


class _PauseListener(event.Listener):  # type: ignore[misc]
    """Blocks between compiler passes while compilation is paused, so that key presses have low latency."""

    def on_start(self, _: object) -> None:
        wait_while_paused()

    on_end = on_start


for event_name in ("numba:run_pass", "numba:llvm_lock"):
    event.register(event_name, _PauseListener())


class _CachingTypingContext:
    """A proxy for numba's typing context that memoizes `resolve_function_type`."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[object, object] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(
        self, function: object, argument_types: Iterable[object], keyword_types: dict[str, Any]
    ) -> object:
        key = (function, *argument_types, *keyword_types.items())
        if key not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(
                function, argument_types, keyword_types
            )
        return self._signatures[key]


class _MinimalPipeline(compiler.CompilerBase):  # type: ignore[misc]
    """Runs only the passes that loops over arrays need. The other passes take nearly half of the time."""

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _CachingTypingContext(self.state.typingctx)
        self.state.flags.noalias = True  # A kernel's arrays never overlap, so more values stay in registers.
        pass_manager = PassManager("minimal")
        for compiler_pass in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            pass_manager.add_pass(compiler_pass, compiler_pass.name())
        pass_manager.finalize()
        return [pass_manager]


def get_numba_settings() -> list[tuple[str, object]]:
    """Return the settings that numba takes from NUMBA_* variables and from .numba_config.yaml."""
    config.reload_config()  # numba does the same before it compiles.
    return [
        (name, repr(value))
        for name, value in sorted(vars(config).items())
        if name.isupper() and not name.startswith("_") and not IGNORED_SETTINGS_PATTERN.fullmatch(name)
    ]


def load_or_compile_kernel(
    inlined_kernel: InlinedKernel,
    dependencies: KernelDependencies,
    name: str,
    arguments: tuple[object, ...],
    is_subprocess_allowed: bool,
) -> Callable[..., Any]:
    """Return machine code for the types of `arguments`, from the cache if it has an entry for `name`.

    If `is_subprocess_allowed` is true and another thread is compiling, a subprocess compiles this kernel.
    """
    signature = tuple(map(numba.typeof, inlined_kernel.select_arguments(arguments)))
    entry_name = f"{name}-{code_cache.compute_digest(str(signature), PLATFORM_KEY, get_numba_settings())}"
    if config.DISABLE_JIT:
        raise CompilationError("NUMBA_DISABLE_JIT disables compilation of this method")

    compile_result = _load_cached_kernel(entry_name, dependencies)
    should_use_subprocess = is_subprocess_allowed and dependencies.is_self_contained
    while compile_result is None:
        if _compile_lock.acquire(blocking=not should_use_subprocess):
            try:
                _register_dependencies(dependencies)
                compile_result = _compile_and_cache_kernel(inlined_kernel, entry_name, signature)
            finally:
                _compile_lock.release()
        else:
            _compile_kernel_in_subprocess(inlined_kernel, entry_name, signature)
            compile_result = _load_cached_kernel(entry_name, dependencies)
            should_use_subprocess = False
    return lambda arguments: compile_result.entry_point(*inlined_kernel.select_arguments(arguments))


def _load_cached_kernel(entry_name: str, dependencies: KernelDependencies) -> Any:
    """Return the CompileResult of the first loadable cache entry called `entry_name`, or None."""
    context = cpu_target.target_context
    for data in code_cache.read_entries(entry_name):
        with global_compiler_lock, suppress(Exception):  # An invalid entry can raise any exception type.
            # Loading numba's registries takes longer than importing it, and only a user's code may need them.
            if dependencies.is_self_contained:
                rtsys.initialize(context)
            else:
                context.refresh()
            return compiler.CompileResult._rebuild(context, *pickle.loads(data))
    return None


def _compile_and_cache_kernel(
    inlined_kernel: InlinedKernel, entry_name: str, signature: tuple[object, ...]
) -> Any:
    """Compile `inlined_kernel` for `signature`, cache it as `entry_name`, and return the CompileResult."""
    function = inlined_kernel.create_function()
    function.__qualname__ = entry_name.replace("-", "_")  # numba derives symbol names from it.
    for pipeline in (_MinimalPipeline, compiler.Compiler):
        dispatcher = numba.njit(nogil=True, pipeline_class=pipeline, **KERNEL_OPTIONS)(function)
        try:
            dispatcher.compile(signature)
            break
        except Exception as error:  # numba raises built-in exception types as well as NumbaError.
            if pipeline is not _MinimalPipeline:
                raise CompilationError(_summarize_compile_error(error)) from error
    compile_result = dispatcher.overloads[signature]
    if not compile_result.library.has_dynamic_globals:  # Such addresses are invalid in another process.
        with global_compiler_lock, suppress(pickle.PicklingError):
            code_cache.write_entry(entry_name, serialize.dumps(compile_result._reduce()))
    return compile_result


def _compile_kernel_in_subprocess(
    inlined_kernel: InlinedKernel, entry_name: str, signature: tuple[object, ...]
) -> None:
    """Run `_compile_and_cache_kernel` in a subprocess. The caller sees a failure as a cache miss."""
    with suppress(OSError, pickle.PicklingError):
        request = serialize.dumps((inlined_kernel, entry_name, signature))
        command = [sys.executable, "-P", "-m", __name__]
        subprocess.run(command, input=request, capture_output=True, check=False)


def _summarize_compile_error(error: Exception) -> str:
    """Return a one-line message with the source location of `error`, preferably in a user's file."""
    locations = re.findall(r'File "([^<].+?)", line (\d+)', str(error))
    if not locations:
        return f"numba cannot compile this method ({type(error).__name__})"
    user_locations = [(path, line_number) for path, line_number in locations if "hillcar_tui" not in path]
    path, line_number = (user_locations or locations)[0]
    return f"numba cannot compile line {line_number} of {Path(path).name}"


def _register_dependencies(dependencies: KernelDependencies) -> None:
    for function in dependencies.functions:
        _register_function(function)
    for method in dependencies.methods:
        _register_method(method)


def _register_function(function: FunctionType) -> None:
    """Register a numba overload of `function`, so that compiled code can call it."""
    if function in _registered_functions:
        return
    _registered_functions.add(function)
    implementation = MACHINE_PRIMITIVES.get(function, function)
    options = PACKAGE_FUNCTION_OPTIONS if is_package_function(function) else USER_FUNCTION_OPTIONS

    @wraps(implementation)
    def get_implementation(*_: object, **__: object) -> object:
        return implementation

    overload(function, jit_options=options, strict=False)(get_implementation)


def _register_method(method: FunctionType) -> None:
    """Register a numba overload of the name of `method`, for every NamedTuple class."""
    name = method.__name__
    if name in _registered_method_names:
        return
    _registered_method_names.add(name)

    @wraps(method)
    def resolve_method(self: Any, *arguments: object) -> object:
        """Look `name` up, at compile time, in the class that the numba type `self` describes."""
        return getattr(self.instance_class, name, None)

    overload_method(numba.types.BaseNamedTuple, name, jit_options=METHOD_OPTIONS, strict=False)(
        resolve_method
    )


if __name__ == "__main__":
    gc.disable()
    sys.modules["scipy"] = None  # type: ignore[assignment]  # numba would import it, only to look for BLAS.
    _compile_and_cache_kernel(*pickle.load(sys.stdin.buffer))
    os._exit(0)  # Interpreter shutdown would delay the parent process.
