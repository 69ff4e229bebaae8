"""Inlines a kernel, for the interpreter or for compilation to machine code."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from hillcar_tui.common.errors import logger
from hillcar_tui.jit import code_cache
from hillcar_tui.jit.inlining.dependencies import KernelDependencies
from hillcar_tui.jit.inlining.inliner import inline_kernel
from hillcar_tui.jit.inlining.targets import NUMBA_TARGET, PYTHON_TARGET
from hillcar_tui.jit.interpreter import create_read_view
from hillcar_tui.jit.translation.values import TranslationError

COMPILE_SECONDS_PER_LINE = 0.004
"""numba's approximate compile time for each line of an inlined kernel."""
MIN_SUBPROCESS_COMPILE_SECONDS = 0.8
"""For a shorter compilation, starting a subprocess costs more than it saves."""
TYPICAL_COMPILE_SECONDS = 1.0
"""A shorter job is interpreted anyway, so it needs no warning that its rule cannot be compiled."""
HOT_MARKER_SUFFIX = ".hot"


def inline_for_interpreter(
    kernel: Callable[..., Any], arguments: tuple[object, ...]
) -> tuple[Callable[..., Any], Callable[..., tuple[object, ...]]]:
    """Return `kernel` inlined, and a function that selects its arguments from `arguments`."""
    inlined_kernel = inline_kernel(kernel, arguments, PYTHON_TARGET)
    namespace = dict(inlined_kernel.globals)
    for name, value in inlined_kernel.globals.items():
        if isinstance(value, np.ndarray):
            namespace[name] = create_read_view(value)
    function = inlined_kernel._replace(globals=namespace).create_function()
    return function, inlined_kernel.select_arguments


class CompilationUnit:
    """A kernel's inlined source, cache key and estimated compile time, computed without importing numba."""

    def __init__(self, kernel: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self.lock = threading.Lock()
        self._unsupported_reason: str | None = None
        try:
            self._inlined_kernel = inline_kernel(kernel, arguments, NUMBA_TARGET)
        except TranslationError as error:
            self._unsupported_reason = f"{error.location or 'The rule'}: hillcar does not compile {error}"
            self.estimated_compile_seconds = TYPICAL_COMPILE_SECONDS
            self.is_known_hot = False
            self._should_write_hot_marker = False
            return
        self._dependencies = KernelDependencies(self._inlined_kernel)
        selected_arguments = self._inlined_kernel.select_arguments(arguments)
        dtypes = [getattr(argument, "dtype", None) for argument in selected_arguments]
        digest = code_cache.compute_digest(self._dependencies.cache_key_items, dtypes)
        self._cache_name = f"{kernel.__name__.strip('<>')}-{digest}"
        self.estimated_compile_seconds = COMPILE_SECONDS_PER_LINE * self._inlined_kernel.source.count("\n")
        self.is_known_hot = code_cache.has_entry(self._cache_name)
        """Whether an earlier process compiled the kernel or called `mark_hot`."""
        self._should_write_hot_marker = not self.is_known_hot

    def mark_hot(self) -> None:
        """Record in the cache that interpreting the kernel was slow, so that a later process compiles it."""
        if self._should_write_hot_marker:
            self._should_write_hot_marker = False
            code_cache.write_entry(self._cache_name, b"", HOT_MARKER_SUFFIX)

    def compile_kernel(self, arguments: tuple[object, ...], is_blocking: bool) -> Callable[..., Any] | None:
        """Return the kernel's machine code, or log a warning and return None if it cannot be compiled.

        If `is_blocking`, a caller is waiting for the result, so a subprocess may compile it.
        """
        if self._unsupported_reason is not None:
            logger.warning("%s, so the rule is interpreted, which is slower.", self._unsupported_reason)
            return None
        from hillcar_tui.jit.numba_backend import CompilationError, load_or_compile_kernel

        is_slow_to_compile = self.estimated_compile_seconds > MIN_SUBPROCESS_COMPILE_SECONDS
        try:
            return load_or_compile_kernel(
                inlined_kernel=self._inlined_kernel,
                dependencies=self._dependencies,
                name=self._cache_name,
                arguments=arguments,
                is_subprocess_allowed=is_blocking and is_slow_to_compile,
            )
        except CompilationError as error:
            logger.warning("%s, so it is interpreted, which is slower.", error)
            return None
