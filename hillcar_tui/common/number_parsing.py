"""Parses numbers as people and spreadsheets write them, with a decimal point or a decimal comma.

A text such as "2.048" has one candidate value for each decimal mark.
`parse_number_candidates` returns both, `find_decimal_marks` collects the evidence in a file's other cells,
and `parse_number` selects one value.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from hillcar_tui.common.characters import DASHES_TO_ASCII, FULL_WIDTH_TO_ASCII, SPACES_TO_ASCII


class DecimalMark(Enum):
    POINT = "."
    COMMA = ","


class NumberCandidate(NamedTuple):
    value: float
    literal: str | None
    """A Python literal with the digits as written, or None for a fraction or infinity."""
    decimal_mark: DecimalMark | None
    """The decimal mark that this candidate assumes, or None if the text has this value under both."""


class AmbiguousNumberError(ValueError):
    """The text has two candidate values, and no decimal mark was given."""


_VULGAR_FRACTIONS = {
    ord(character): " " + unicodedata.normalize("NFKC", character).replace("\N{FRACTION SLASH}", "/")
    for character in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
}
_TO_ASCII = SPACES_TO_ASCII | FULL_WIDTH_TO_ASCII | DASHES_TO_ASCII | _VULGAR_FRACTIONS
_TO_ASCII |= {ord("\N{FRACTION SLASH}"): "/", ord("\N{DIVISION SLASH}"): "/", ord("’"): "'"}

_UNGROUPED_PATTERN = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:(?P<mark>[.,])\d*)?(?:[eE][-+]?\d+)?")
_GROUPED_PATTERN = re.compile(
    r"(?P<integer>[-+]?[1-9]\d{0,2}(?P<separator>[., '])\d{3}(?:(?P=separator)\d{3})*)"
    r"(?:(?!(?P=separator))(?P<mark>[.,])(?P<decimals>\d*))?"
)
_FRACTION_PATTERN = re.compile(
    r"(?P<sign>[-+]?)(?:(?P<whole>\d+) +(?=\d\d? */))?(?P<numerator>[^/]+)/(?P<denominator>[^/]+)"
)
_INFINITY_PATTERN = re.compile(r"(?P<sign>[-+]?)(?:∞|inf|infinity)", re.IGNORECASE)
_MARK_BY_GROUP_SEPARATOR = {".": DecimalMark.COMMA, ",": DecimalMark.POINT}
_MARK_BY_CHARACTER = {mark.value: mark for mark in DecimalMark}


def parse_number_candidates(text: str) -> list[NumberCandidate]:
    """Return every candidate value of `text`: none if it is not a number, and two if it is ambiguous.

    Of two candidates, the first takes the separator as a decimal mark: "-1,308" gives -1.308, then -1308.
    Besides a decimal with thousands separators, `text` may be "(1.5)" for -1.5, "1/2", "1 1/2", "50%" or
    "inf". NaN is not a number.
    """
    text = _normalize_text(text)
    if candidates := _parse_decimal(text):
        return candidates
    if text.endswith("%"):
        return [_convert_percentage(candidate) for candidate in _parse_decimal(text[:-1].rstrip())]
    if infinity := _INFINITY_PATTERN.fullmatch(text):
        return [NumberCandidate(float(infinity["sign"] + "inf"), None, None)]
    return _parse_fraction(text)


def find_decimal_marks(texts: Iterable[str]) -> set[DecimalMark]:
    """Return the decimal marks that the unambiguous numbers in `texts` use."""
    marks = set()
    for candidates in map(parse_number_candidates, texts):
        if len(candidates) == 1 and candidates[0].decimal_mark is not None:
            marks.add(candidates[0].decimal_mark)
    return marks


def infer_decimal_mark(texts: Iterable[str]) -> DecimalMark | None:
    """Return the one decimal mark that `texts` use, or None if they use neither or both."""
    marks = find_decimal_marks(texts)
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, decimal_mark: DecimalMark | None = None) -> float | None:
    """Return the value of `text`, or None if it is not a number.

    `decimal_mark` applies only to an ambiguous text, which raises AmbiguousNumberError without it.
    """
    candidates = parse_number_candidates(text)
    if not candidates:
        return None
    if len(candidates) == 1:
        return candidates[0].value
    for candidate in candidates:
        if candidate.decimal_mark is decimal_mark:
            return candidate.value
    raise AmbiguousNumberError(describe_ambiguity(text))


def describe_ambiguity(text: str) -> str:
    """Return the error message for an ambiguous `text`, with an unambiguous literal for each candidate."""
    decimal_value, grouped_value = (candidate.value for candidate in parse_number_candidates(text))
    suggestion = f"write {decimal_value:.4f} or {grouped_value:g}"
    return f"{text.strip()} could have a decimal or a thousands separator; {suggestion}"


def _normalize_text(text: str) -> str:
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    text = text.strip().lstrip("'")  # A leading apostrophe marks a spreadsheet cell as text.
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if text.startswith(("- ", "+ ")):
        text = text[0] + text[1:].lstrip()
    return text


def _parse_decimal(text: str) -> list[NumberCandidate]:
    candidates = []
    if ungrouped_match := _UNGROUPED_PATTERN.fullmatch(text):
        literal = text.replace(",", ".")
        candidates.append(
            NumberCandidate(float(literal), literal, _MARK_BY_CHARACTER.get(ungrouped_match["mark"]))
        )
    if grouped_match := _GROUPED_PATTERN.fullmatch(text):
        literal = grouped_match["integer"].replace(grouped_match["separator"], "")
        decimal_mark = _MARK_BY_GROUP_SEPARATOR.get(grouped_match["separator"])
        if grouped_match["mark"]:
            literal += "." + grouped_match["decimals"]
            decimal_mark = _MARK_BY_CHARACTER[grouped_match["mark"]]
        candidates.append(NumberCandidate(float(literal), literal, decimal_mark))
    return candidates


def _convert_percentage(candidate: NumberCandidate) -> NumberCandidate:
    literal = None
    if candidate.literal is not None and "e" not in candidate.literal.lower():
        literal = f"{candidate.literal}e-2"
    return NumberCandidate(candidate.value / 100, literal, candidate.decimal_mark)


def _parse_fraction(text: str) -> list[NumberCandidate]:
    fraction = _FRACTION_PATTERN.fullmatch(text)
    if fraction is None or fraction["numerator"].startswith(("-", "+")):
        return []
    candidates = []
    for numerator in _parse_decimal(fraction["numerator"].strip()):
        for denominator in _parse_decimal(fraction["denominator"].strip()):
            marks = {numerator.decimal_mark, denominator.decimal_mark} - {None}
            if len(marks) > 1 or denominator.value == 0:
                continue
            value = float(fraction["whole"] or 0) + numerator.value / denominator.value
            if fraction["sign"] == "-":
                value = -value
            if not math.isnan(value):
                candidates.append(NumberCandidate(value, None, next(iter(marks), None)))
    return candidates
