"""Parses a table's numeric columns, and resolves ambiguous cells such as "1.000" from its other numbers."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from hillcar_tui.common.number_parsing import DecimalMark, infer_decimal_mark, parse_number_candidates
from hillcar_tui.common.types import Array
from hillcar_tui.formats.delimited_text import DelimitedTable, parse_float_or_nan

THREE_DIGIT_GROUP = re.compile(r"[.,．，]\d{3}(?!\d)")
"""Every ambiguous number contains this. Searching the joined cells is much faster than parsing each."""
COMMA_OR_TWO_POINTS = re.compile(r"[,，．]|\.\d{3}\.")


def parse_cells(cells: Sequence[str]) -> Array:
    """Parse each cell as `parse_float_or_nan` does, with NaN for a cell that is not a number."""
    try:
        return np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return np.fromiter(map(parse_float_or_nan, cells), float, len(cells))


def resolve_ambiguous_cells(
    table: DelimitedTable, separator: str, cells: Sequence[str], other_cells: Sequence[str]
) -> dict[str, str | None]:
    """Map each ambiguous cell that `parse_float_or_nan` might misread to its resolved text, or None.

    The decimal mark is inferred from `cells` and `other_cells`, which must come from numeric columns:
    a state named "1,5" is no evidence. `separator` is the table's column separator.
    """
    if table.text_cells is not None:
        # A cell that a workbook stores as a number is exact, and does not show the author's locale.
        cells = list(filter(table.text_cells.__contains__, cells))
        other_cells = list(filter(table.text_cells.__contains__, other_cells))
    if not THREE_DIGIT_GROUP.search("\n".join(cells)):
        return {}
    all_cells = list(chain(cells, other_cells))
    if _is_decimal_point_table(separator, all_cells):
        return {}

    decimal_mark = infer_decimal_mark(set(all_cells))
    resolved_cells: dict[str, str | None] = {}
    for cell in filter(THREE_DIGIT_GROUP.search, dict.fromkeys(cells)):
        candidates = parse_number_candidates(cell)
        if len(candidates) < 2 or candidates[0].decimal_mark is decimal_mark:
            continue
        if decimal_mark is None:
            resolved_cells[cell] = None
        else:
            resolved_cells[cell] = candidates[1].literal or repr(candidates[1].value)
    return resolved_cells


def _is_decimal_point_table(separator: str, cells: Sequence[str]) -> bool:
    """Return whether nothing suggests a decimal comma. Semicolons do: Excel uses them in such locales."""
    if COMMA_OR_TWO_POINTS.search("\n".join(cells)):
        return False
    if separator != ";":
        return True
    return any(infer_decimal_mark([cell]) is DecimalMark.POINT for cell in cells if "." in cell)
