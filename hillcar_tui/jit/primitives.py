"""Primitive operations for kernels, which the inliner and the compiler recognise."""

from collections.abc import Callable, Sequence
from typing import Any

from hillcar_tui.common.types import Array


def assume_unsigned(index: int) -> int:
    """Return `index`, and let compiled code omit its check for a negative index."""
    return index


def select_max(first: float, second: float) -> float:
    """Return `max(first, second)`. Once inlined, this runs three times as fast in the interpreter."""
    return second if second > first else first


def select_min(first: float, second: float) -> float:
    """Return `min(first, second)`, in the same form as `select_max`."""
    return second if second < first else first


def copy_row(row: Sequence[float], out: list[float] | Array) -> None:
    out[:] = row


def compile_lambda(source: str, namespace: dict[str, Any]) -> Callable[..., Any]:
    """Evaluate the lambda `source` in `namespace`, and attach `source` to the result for the inliner."""
    function = eval(source, namespace | {"__name__": __name__})
    function.source = source
    return function
