"""The inlining options and function substitutions for the Python interpreter and for numba."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hillcar_tui.jit.inlining.inliner import InliningTarget
from hillcar_tui.jit.primitives import assume_unsigned, copy_row, select_max, select_min


def _copy_row_elementwise(row: Any, out: Any) -> None:
    for index in range(len(out)):
        out[index] = row[index]


def get_row_maximum(row: Any) -> Any:
    maximum = row[0]
    for index in range(1, len(row)):
        maximum = select_max(maximum, row[index])
    return maximum


def _sum_row(row: Any) -> Any:
    total = 0
    for index in range(len(row)):
        total += row[index]
    return total


def _cast_to_uint32(index: int) -> Any:
    return np.uint32(index)


def _cast_to_int64(value: float) -> Any:
    return np.int64(value)


MACHINE_PRIMITIVES: dict[Callable[..., Any], Callable[..., Any]] = {
    copy_row: _copy_row_elementwise,
    assume_unsigned: _cast_to_uint32,
}
"""Maps each primitive to its implementation in machine code."""
_COMMON_SUBSTITUTIONS: dict[tuple[Callable[..., Any], int], Callable[..., Any]] = {
    (max, 1): get_row_maximum,
    (max, 2): select_max,
    (min, 2): select_min,
    (sum, 1): _sum_row,
    (copy_row, 2): _copy_row_elementwise,
}
"""These functions have a high call overhead in Python, and numba would compile each separately."""
_PRIMITIVE_SUBSTITUTIONS = {
    (primitive, implementation.__code__.co_argcount): implementation
    for primitive, implementation in MACHINE_PRIMITIVES.items()
}

PYTHON_TARGET = InliningTarget(_COMMON_SUBSTITUTIONS, max_unrolled_lines=60)
NUMBA_TARGET = InliningTarget(
    substitutions=_COMMON_SUBSTITUTIONS | {(int, 1): _cast_to_int64} | _PRIMITIVE_SUBSTITUTIONS,
    max_unrolled_lines=8,
    is_machine_code=True,
)
