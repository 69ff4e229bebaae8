"""Escapes and parses the names in a table's cells. A leading apostrophe marks a cell as literal text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hillcar_tui.common.characters import FULL_WIDTH_TO_ASCII, SPACES_TO_ASCII
from hillcar_tui.formats.delimited_text import COMMENT_PATTERN, MISSING_VALUE_TOKENS

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t")
"""A spreadsheet evaluates a cell that starts with one of these."""
INTEGRAL_FLOAT_PATTERN = re.compile(r"(-?\d+)\.0+")
"""pandas writes state 3 as 3.0 in a column that has an empty cell."""
WHITESPACE_TO_SPACE = SPACES_TO_ASCII | {ord("\n"): " "}
"""These characters are indistinguishable from a space when a name is printed on one line."""


class ParsedName(NamedTuple):
    text: str
    is_exact: bool
    """Whether the cell was escaped, so that `text` must match without normalization."""


def format_name(value: object) -> str:
    """Return the name of a state or an action that is a Python value: (3, 0) is named 3,0."""
    if isinstance(value, tuple):
        return ",".join(map(format_name, value))
    return str(value)


def normalize_name(name: str) -> str:
    """Remove case, whitespace, double quotes and a final period from `name`, to detect near-duplicates."""
    if name.isascii() and name.isalnum():  # Fast path: a file may have a million names.
        return name.lower()
    name = unicodedata.normalize("NFC", name).removesuffix(".")
    return re.sub(r'[\s"\u200b-\u200d\u2060\ufeff]', "", name.translate(FULL_WIDTH_TO_ASCII)).casefold()


def parse_names(cells: Sequence[str]) -> list[ParsedName]:
    """Return the name in each of `cells`, which are one column, with whitespace and escaping removed."""
    cells = [cell if cell.isalnum() else cell.translate(WHITESPACE_TO_SPACE).strip() for cell in cells]
    # If every cell is the repr of a string, its apostrophes are quotes and not escapes.
    is_repr_column = all(
        re.fullmatch("'[^']+'", cell) or cell.lower() in MISSING_VALUE_TOKENS for cell in cells
    )
    names = []
    for cell in cells:
        if cell.startswith("'") and not is_repr_column:
            names.append(ParsedName(cell[1:].strip(), is_exact=True))
        elif "." in cell and (integer_match := INTEGRAL_FLOAT_PATTERN.fullmatch(cell)):
            names.append(ParsedName(integer_match[1], is_exact=False))
        else:
            names.append(ParsedName(cell, is_exact=False))
    return names


def escape_names(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to the cell text that parses back to it: -1 is written '-1."""
    distinct_names = set(names)
    normalized_counts = Counter(map(normalize_name, distinct_names))
    cells = {}
    for name in distinct_names:
        if normalized_counts[normalize_name(name)] > 1 or _needs_escaping(name):
            cells[name] = "'" + name
        else:
            cells[name] = name
    return cells


def _needs_escaping(name: str) -> bool:
    """Return whether `name` would parse as a formula, an escape, a comment, a missing value or a float."""
    if name.startswith((*FORMULA_PREFIXES, "'", "#")) or name.lower() in MISSING_VALUE_TOKENS:
        return True
    return bool(COMMENT_PATTERN.match(name) or INTEGRAL_FLOAT_PATTERN.fullmatch(name))
