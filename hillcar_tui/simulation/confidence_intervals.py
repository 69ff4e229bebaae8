"""Confidence intervals for a mean."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array

CONFIDENCE_LEVEL = 0.95


class MeanEstimate(NamedTuple):
    """A mean, and half the width of its 95% confidence interval."""

    mean: float
    margin: float
    is_exact: bool
    """Whether the mean was computed and not sampled, in which case `margin` is 0."""


def compute_margin(samples: Array) -> Array:
    """Return half the width of Student's 95% confidence interval for the mean along axis 0.

    One sample gives no interval, so its margin is NaN.
    """
    sample_count = len(samples)
    if sample_count < 2:
        return np.full(samples.shape[1:], np.nan)
    from scipy.special import stdtrit  # SciPy is slow to import.

    quantile = stdtrit(sample_count - 1, (1 + CONFIDENCE_LEVEL) / 2)
    with np.errstate(over="ignore", invalid="ignore"):
        return quantile * samples.std(axis=0, ddof=1) / np.sqrt(sample_count)


def format_estimate(mean: float, margin: float) -> str:
    """Format a mean as "−12.611 ±1.58", or without the interval if `margin` is NaN."""
    text = format_number(round(mean, 3), 3)
    if np.isnan(margin):
        return text
    decimals = 3 if margin < 0.1 else 2
    return f"{text} ±{format_number(round(margin, decimals), decimals)}"
