"""Formats numbers and counts for display."""

import math

MIN_SCIENTIFIC_MAGNITUDE = 1e7
DISTINCT_DECIMALS_RANGE = range(6, 15)


def format_number(value: float, decimals: int = 4) -> str:
    """Format `value` to at most `decimals` decimals, with a Unicode minus sign, ∞, and no trailing zeros."""
    magnitude = abs(value)
    if math.isinf(magnitude):
        text = "∞"
    elif magnitude >= MIN_SCIENTIFIC_MAGNITUDE or 0 < magnitude < 10.0**-decimals:
        text = f"{magnitude:.1e}"
    else:
        text = f"{magnitude:.{decimals}f}"
        if decimals:
            text = text.rstrip("0").rstrip(".")
    if value < 0:
        return "−" + text
    return text


def format_distinct_numbers(first: float, second: float) -> tuple[str, str]:
    """Format `first` and `second` with the fewest decimals, from 6 up, at which they differ."""
    sufficient_decimals = (
        decimals for decimals in DISTINCT_DECIMALS_RANGE if round(first, decimals) != round(second, decimals)
    )
    decimals = next(sufficient_decimals, DISTINCT_DECIMALS_RANGE.start)
    return format_number(first, decimals), format_number(second, decimals)


def format_signed_number(value: float, decimals: int = 2) -> str:
    """Format `value` as `format_number` does, with a plus sign if it is positive."""
    text = format_number(value, decimals)
    if value > 0:
        return "+" + text
    return text


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, pluralized unless `count` is 1: "1 step", "2,000 steps"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"
