"""Chooses whether to interpret, inline or compile a kernel, by the estimated cost of each.

A kernel is an ordinary function, or a method of a NamedTuple. It reads and writes the arrays and records that
it is given, which must not overlap, and it allocates none. It may call any other such function.
"""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from hillcar_tui.jit.interpreter import interpret_kernel

if TYPE_CHECKING:
    from hillcar_tui.jit.compilation_unit import CompilationUnit

T = TypeVar("T")

SECONDS_PER_STEP = 4e-6
"""The interpreter's approximate time for one learning step of an inlined kernel."""
SECONDS_PER_BACKUP_TERM = 3e-7
"""The interpreter's approximate time for one term of a Bellman backup."""
INLINING_SECONDS = 0.03
NUMBA_IMPORT_SECONDS = 0.25
MAX_MACHINE_SLOWDOWN = 2.5
"""An old laptop or a busy server may multiply all of the times above by this factor."""
COMPILE_THRESHOLD = 1.0
"""A kernel is compiled once interpreting time divided by compile time exceeds this. At 0 it always is."""

KernelKey = tuple[Callable[..., Any], Hashable]
"""A kernel and the type signature of its arguments, which together determine its machine code."""

_machine_code: dict[KernelKey, Callable[..., Any] | None] = {}
"""The value is None for a kernel that failed to compile."""
_inlined_functions: dict[KernelKey, tuple[Callable[..., Any], Callable[..., tuple[object, ...]]]] = {}
_compilation_units: dict[KernelKey, "CompilationUnit"] = {}
_measured_seconds: defaultdict[KernelKey, float] = defaultdict(float)
"""The total CPU time that the interpreter has spent on each kernel."""
_predicted_seconds: defaultdict[KernelKey, float] = defaultdict(float)
"""The total of the callers' estimates for the calls in `_measured_seconds`."""
_background_keys: set[KernelKey] = set()
"""The kernels whose background compilation has started."""
_inlining_lock = threading.Lock()
_background_mode = threading.Event()


def enable_background_compilation() -> None:
    """From now on, compile each kernel on a background thread as soon as it has significant work."""
    _background_mode.set()


def is_compiling() -> bool:
    """Return whether any background compilation is unfinished."""
    return any(key not in _machine_code for key in tuple(_background_keys))


def is_waiting_for_compiler() -> bool:
    """Return whether a compilation is in progress for which a caller may be blocked."""
    units = tuple(_compilation_units.items())
    return any(unit.lock.locked() and key not in _machine_code for key, unit in units)


def execute_kernel(kernel: Callable[..., T], *arguments: object, estimated_seconds: float) -> T:
    """Call `kernel` in the fastest way, given that the interpreter would take `estimated_seconds`."""
    key = (kernel, _get_type_signature(arguments))
    if _measured_seconds[key] + estimated_seconds > INLINING_SECONDS * min(COMPILE_THRESHOLD, 1):
        _compile_kernel_if_profitable(key, arguments, estimated_seconds, remaining_seconds=estimated_seconds)
    if compiled_kernel := _machine_code.get(key):
        return compiled_kernel(arguments)

    interpreter_seconds = estimated_seconds
    if not _background_mode.is_set():
        interpreter_seconds += _measured_seconds[key]
    if interpreter_seconds > INLINING_SECONDS:
        _ensure_kernel_inlined(key, arguments)

    start_time = time.thread_time()
    if key in _inlined_functions:
        kernel, select_arguments = _inlined_functions[key]
        arguments = select_arguments(arguments)
    result = interpret_kernel(kernel, *arguments, estimated_seconds=estimated_seconds)
    _measured_seconds[key] += time.thread_time() - start_time
    _predicted_seconds[key] += estimated_seconds
    if (
        key in _compilation_units
        and _measured_seconds[key] > 2 * COMPILE_THRESHOLD * _estimate_load_seconds()
    ):
        _compilation_units[key].mark_hot()
    return result


def get_compiled_kernel(
    kernel: Callable[..., T], *arguments: object, estimated_seconds: float = 0, remaining_seconds: float = 0
) -> Callable[..., T] | None:
    """Return machine code that takes `arguments` as one tuple, or None if compiling is not profitable yet.

    The interpreter would take `estimated_seconds` for this call, and `remaining_seconds` for all the calls
    that are certain to follow.
    """
    key = (kernel, _get_type_signature(arguments))
    _compile_kernel_if_profitable(
        key, arguments, estimated_seconds, max(estimated_seconds, remaining_seconds)
    )
    return _machine_code.get(key)


def _compile_kernel_if_profitable(
    key: KernelKey, arguments: tuple[object, ...], estimated_seconds: float, remaining_seconds: float
) -> None:
    """Compile the kernel now if that saves time. Otherwise, in background mode, compile it on a thread."""
    if key in _machine_code:
        return
    if _background_mode.is_set():
        interpreter_seconds = estimated_seconds
    else:
        interpreter_seconds = _estimate_total_seconds(key, remaining_seconds)

    if _is_compilation_profitable(key, arguments, interpreter_seconds):
        _compile_kernel(key, arguments, is_blocking=True)
    elif _background_mode.is_set() and key not in _background_keys:
        _background_keys.add(key)
        threading.Thread(target=_compile_or_inline_kernel, args=(key, arguments), daemon=True).start()


def _estimate_total_seconds(key: KernelKey, remaining_seconds: float) -> float:
    """Return the measured interpreter time plus `remaining_seconds`, scaled by the past estimation error.

    A slow machine also compiles slowly, so a slowdown of up to MAX_MACHINE_SLOWDOWN is divided out.
    """
    measured_seconds = _measured_seconds[key]
    # The constant keeps the ratio near 1 while there are few measurements.
    slowdown = (measured_seconds + NUMBA_IMPORT_SECONDS) / (_predicted_seconds[key] + NUMBA_IMPORT_SECONDS)
    machine_slowdown = min(max(slowdown, 1), MAX_MACHINE_SLOWDOWN)
    return (measured_seconds + remaining_seconds * slowdown) / machine_slowdown


def _estimate_load_seconds() -> float:
    """Estimate the time to load machine code from the cache."""
    if "numba" in sys.modules:
        return INLINING_SECONDS
    return INLINING_SECONDS + NUMBA_IMPORT_SECONDS


def _is_compilation_profitable(
    key: KernelKey, arguments: tuple[object, ...], interpreter_seconds: float
) -> bool:
    if interpreter_seconds <= COMPILE_THRESHOLD * _estimate_load_seconds():
        return False
    unit = _get_compilation_unit(key, arguments)
    if unit.is_known_hot:
        return True
    compile_seconds = 2 * _estimate_load_seconds() + unit.estimated_compile_seconds
    return interpreter_seconds > COMPILE_THRESHOLD * compile_seconds


def _get_compilation_unit(key: KernelKey, arguments: tuple[object, ...]) -> "CompilationUnit":
    from hillcar_tui.jit.compilation_unit import CompilationUnit

    kernel, _ = key
    with _inlining_lock:
        if key not in _compilation_units:
            _compilation_units[key] = CompilationUnit(kernel, arguments)
    return _compilation_units[key]


def _ensure_kernel_inlined(key: KernelKey, arguments: tuple[object, ...]) -> None:
    from hillcar_tui.jit.compilation_unit import inline_for_interpreter

    kernel, _ = key
    with _inlining_lock:
        if key not in _inlined_functions:
            _inlined_functions[key] = inline_for_interpreter(kernel, arguments)


def _compile_kernel(key: KernelKey, arguments: tuple[object, ...], is_blocking: bool) -> None:
    unit = _get_compilation_unit(key, arguments)
    with unit.lock:
        if key not in _machine_code:
            _machine_code[key] = unit.compile_kernel(arguments, is_blocking)


def _compile_or_inline_kernel(key: KernelKey, arguments: tuple[object, ...]) -> None:
    """Compile the kernel, or inline it for the interpreter if compilation fails."""
    _compile_kernel(key, arguments, is_blocking=False)
    if _machine_code[key] is None:
        _ensure_kernel_inlined(key, arguments)


def _get_type_signature(value: object) -> Hashable:
    """Return a key for the type of `value`. Arguments with equal keys share their machine code."""
    if isinstance(value, tuple):
        return type(value), *map(_get_type_signature, value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.ndim
    return repr(type(value))
