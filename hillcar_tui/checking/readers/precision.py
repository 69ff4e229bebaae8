"""Infers the rounding error of saved numbers from their format."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.formats.delimited_text import normalize_number

MAX_SAMPLE_SIZE = 1000
"""The number of values from which a column's format is inferred. Too few only increase the tolerance."""
MIN_CONSTANT_COLUMN_LENGTH = 6
FALLBACK_DIGIT_COUNT = 3


class RoundedColumn(NamedTuple):
    values: Array
    tolerance: Array
    """The maximum rounding error of each of `values`."""


def infer_precision(values: Array, cells: Sequence[str] | None = None) -> RoundedColumn:
    """Return `values` with the maximum rounding error of each: 0.0005 for 0.125 in a column of 3 decimals.

    A column has a fixed number of decimals or of significant digits, though it may have lost trailing zeros.
    Without the text in `cells`, each value's shortest representation is used, as an array may be rounded too.
    """
    if values.dtype.kind != "f":
        values = values.astype(float)
    finite_indices = np.flatnonzero(np.isfinite(values))
    sample_indices = finite_indices[:: len(finite_indices) // MAX_SAMPLE_SIZE + 1].tolist()
    if cells is None:
        samples = [Decimal(str(values[index])) for index in sample_indices]
    else:
        samples = [Decimal(normalize_number(cells[index])) for index in sample_indices]
    min_exponent = min((int(sample.as_tuple().exponent) for sample in samples), default=0)
    digit_count = max((len(sample.as_tuple().digits) for sample in samples), default=1)
    # A constant column, such as all zeros, gives no information about the format.
    if digit_count == 1 and len(set(samples)) == 1 and len(samples) >= MIN_CONSTANT_COLUMN_LENGTH:
        min_exponent = -FALLBACK_DIGIT_COUNT
        digit_count = FALLBACK_DIGIT_COUNT

    magnitudes = np.where(np.isfinite(values), abs(values), 0)
    with np.errstate(divide="ignore"):
        leading_exponents = np.floor(np.log10(magnitudes.astype(float)) + 1e-12)
    last_digit_exponents = np.maximum(min(min_exponent, 0), leading_exponents + 1 - digit_count)
    formatting_errors = 0.5 * 10.0**last_digit_exponents
    return RoundedColumn(values.astype(float), formatting_errors + np.spacing(magnitudes))
