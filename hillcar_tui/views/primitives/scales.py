"""Computes round numbers for axes and legends, and formats numbers within a maximum width."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array

RELATIVE_TOLERANCE = 1e-9
MAX_DECIMALS = 4
FIXED_POINT_LIMIT = 1e5
SI_PREFIXES = ((1e3, "k"), (1e6, "M"), (1e9, "G"))


def compute_nice_step(span: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `span`."""
    power = 10.0 ** math.floor(math.log10(max(span, 1e-300)))
    min_step = span * (1 - RELATIVE_TOLERANCE)
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)


def compute_nice_limits(values: Array, interval_count: int = 6) -> tuple[float, float]:
    """Return round lower and upper bounds for the finite `values`. Small changes rarely move the bounds."""
    finite_values = values[np.isfinite(values)]
    low = 0.0
    high = 0.0
    if finite_values.size:
        low = float(finite_values.min())
        high = float(finite_values.max())
    is_constant = high - low <= RELATIVE_TOLERANCE * abs(high)
    if is_constant and low:
        low = min(low, 0.0)
        high = max(high, 0.0)
    elif is_constant:
        low = -0.1
        high = 0.1
    step = compute_nice_step((high - low) / interval_count)
    low_multiple = math.floor(low / step + RELATIVE_TOLERANCE)
    high_multiple = max(math.ceil(high / step - RELATIVE_TOLERANCE), low_multiple + 1)
    return low_multiple * step, high_multiple * step


def select_tick_indices(labels: Sequence[str], axis_length: int, min_spacing: int) -> range:
    """Return the indices of the numeric `labels` to draw, at least `min_spacing` apart, preferably round."""
    min_step = max(min_spacing * len(labels) / max(axis_length, 1), 1)
    step = int(compute_nice_step(min_step))
    round_indices = (index for index, label in enumerate(labels[:step]) if float(label) % step == 0)
    return range(next(round_indices, 0), len(labels), step)


def _iterate_format_candidates(value: float) -> Iterator[str]:
    """Yield the representations of `value` in order of preference."""
    if not value or math.isinf(value):
        yield format_number(value)
        return

    magnitude = abs(value)
    three_digit_decimals = 2 - math.floor(math.log10(magnitude))
    max_decimals = min(max(three_digit_decimals, 0), MAX_DECIMALS)
    fixed_point_texts = []
    for decimals in range(max_decimals, -1, -1):
        rounded_value = round(value, decimals)
        if rounded_value and magnitude < FIXED_POINT_LIMIT:
            fixed_point_texts.append(format_number(rounded_value, decimals))
    yield from fixed_point_texts
    for text in fixed_point_texts:
        yield re.sub(r"\b0\.", ".", text)

    for unit, prefix in SI_PREFIXES:
        if unit <= magnitude < 1000 * unit:
            yield format_number(value / unit, 1) + prefix
            yield format_number(value / unit, 0) + prefix
    yield re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.0e}").replace("-", "−")
    if magnitude < 0.5:
        yield "≈0"


@lru_cache(256)
def format_compact_number(value: float, width: int) -> str:
    """Format up to three significant digits of `value` in `width` columns, or return "" if none fits.

    Only an exact zero is formatted as "0".
    """
    return next((text for text in _iterate_format_candidates(value) if len(text) <= width), "")
