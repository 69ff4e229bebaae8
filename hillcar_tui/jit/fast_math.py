"""A cosine and an exponential that the compiler can inline.

Calls to libm take a third of a parameter sweep's time, and their last bit differs between machines.
"""

import math
from decimal import Decimal
from itertools import accumulate
from operator import mul

import numpy as np

from hillcar_tui.jit.primitives import assume_unsigned, select_max, select_min

EXP_TABLE_RESOLUTION = 64
"""The number of entries of EXP_TABLE for each unit of the exponent."""
EXP_TABLE_CUTOFF = 40
"""e^−40 is below the resolution of a uniform sample, so that and smaller results are returned as 0."""
MAX_EXP_TABLE_INDEX = float(EXP_TABLE_CUTOFF * EXP_TABLE_RESOLUTION)
ROUNDING_OFFSET = 2.0**52
"""Floats this large have no fractional bits, so adding and subtracting it rounds faster than `round`."""

# The Taylor coefficients of sin(r) and of e^(r/EXP_TABLE_RESOLUTION), each named by its power of r.
SIN_3, SIN_5, SIN_7, SIN_9, SIN_11, SIN_13, SIN_15, SIN_17, SIN_19, SIN_21 = (
    (-1) ** term_index / math.factorial(2 * term_index + 1) for term_index in range(1, 11)
)
EXP_1, EXP_2, EXP_3, EXP_4, EXP_5 = (
    1 / EXP_TABLE_RESOLUTION**degree / math.factorial(degree) for degree in range(1, 6)
)


def _compute_exp_table() -> list[float]:
    """Return e^(−index/EXP_TABLE_RESOLUTION) for each index below the cutoff, and then 0."""
    ratio = (Decimal(-1) / EXP_TABLE_RESOLUTION).exp()
    ratios = [ratio] * (EXP_TABLE_CUTOFF * EXP_TABLE_RESOLUTION - 1)
    powers = accumulate(ratios, mul, initial=Decimal(1))
    return [*map(float, powers), 0.0]


EXP_TABLE = np.array(_compute_exp_table())


def cos(angle: float) -> float:
    """Return `math.cos(angle)` to within 1e-15, for `angle` in [−3π/2, 3π/2], which covers the hill."""
    # cos(angle) = sin(r), and these terms of the Taylor series are exact to rounding for |r| ≤ π/2.
    r = math.pi / 2 - abs(angle)
    r = select_max(r, -math.pi - r)
    r2 = r * r
    r4 = r2 * r2
    low_terms = (SIN_3 + r2 * SIN_5) + r4 * (SIN_7 + r2 * SIN_9)
    high_terms = (SIN_11 + r2 * SIN_13) + r4 * ((SIN_15 + r2 * SIN_17) + r4 * (SIN_19 + r2 * SIN_21))
    return r + r * r2 * (low_terms + r4 * r4 * high_terms)


def exp(power: float) -> float:
    """Return `math.exp(power)` to within 1e-15, for `power` in [−∞, 0]."""
    # e^power = EXP_TABLE[table_index]·e^(r/64), and these Taylor terms are exact to rounding for |r| ≤ ½.
    scaled_power = select_min(MAX_EXP_TABLE_INDEX, -EXP_TABLE_RESOLUTION * power)
    table_index = (scaled_power + ROUNDING_OFFSET) - ROUNDING_OFFSET
    r = table_index - scaled_power
    r2 = r * r
    return float(EXP_TABLE[assume_unsigned(int(table_index))]) * (
        (1 + r * EXP_1) + r2 * (EXP_2 + r * EXP_3) + r2 * r2 * (EXP_4 + r * EXP_5)
    )
