"""Tests for parsing numbers with a decimal point or a decimal comma."""

import math
import random

import pytest

from hillcar_tui.common.number_parsing import (
    AmbiguousNumberError,
    DecimalMark,
    infer_decimal_mark,
    parse_number,
    parse_number_candidates,
)

# fmt: off
UNAMBIGUOUS_NUMBERS = {
    "-1,200.5": -1200.5, "-1.200,5": -1200.5, "-1 200,5": -1200.5, "-1\u202f200,5": -1200.5,
    "2 048": 2048, "２０４８": 2048, "－１．５": -1.5, "−1,5": -1.5, "– 2": -2, "(1.5)": -1.5, "'-3": -3,
    "1,234,567": 1234567, "1.234.567": 1234567, "0,333": 0.333, "1234,567": 1234.567, "1,3077": 1.3077,
    "1’200.5": 1200.5,
    ".5": 0.5, "5.": 5, "1,5E-03": 0.0015, "1.234e3": 1234, "1/4": 0.25, "-3 / 4": -0.75, "½": 0.5, "1½": 1.5,
    "-1 1/2": -1.5, "-½": -0.5, "1 000/4": 250, "50%": 0.5, "12,5 %": 0.125, "-∞": -math.inf, "Inf": math.inf,
}
MALFORMED_NUMBERS = [
    "", "-", ".", "nan", "e5", "1,2,3", "1.2.3", "1 2", "12 34,5", "1,200,5", "1.200.5", "1,20.5", "10²",
    "1/0", "1/2/2024", "--1", "--1/2", "(-1)", "%", "1e999/1e999",
]
# fmt: on


@pytest.mark.parametrize(("text", "expected"), UNAMBIGUOUS_NUMBERS.items())
@pytest.mark.parametrize("decimal_mark", [None, *DecimalMark])
def test_parse_number_unambiguous_text_ignores_decimal_mark(text, expected, decimal_mark):
    assert parse_number(text, decimal_mark) == expected


@pytest.mark.parametrize("text", MALFORMED_NUMBERS)
def test_parse_number_malformed_text_returns_none(text):
    assert parse_number(text) is None


def test_parse_number_candidates_ambiguous_text_lists_decimal_value_first():
    assert parse_number_candidates("-1,308") == [
        (-1.308, "-1.308", DecimalMark.COMMA),
        (-1308, "-1308", DecimalMark.POINT),
    ]
    assert parse_number_candidates("2.048") == [
        (2.048, "2.048", DecimalMark.POINT),
        (2048, "2048", DecimalMark.COMMA),
    ]


def test_parse_number_ambiguous_text_without_mark_raises_with_both_values():
    with pytest.raises(AmbiguousNumberError, match=r"2\.048 could .* write 2\.0480 or 2048"):
        parse_number("2.048")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.000", "-1,5", "go"], DecimalMark.COMMA),
        (["1,000", "0.5"], DecimalMark.POINT),
        (["1.234.567"], DecimalMark.COMMA),
        (["1,000", "2", "1/2", "2 048"], None),
        (["1,5", "1.5"], None),
    ],
)
def test_infer_decimal_mark_mixed_texts_uses_only_unambiguous_ones(texts, expected):
    assert infer_decimal_mark(texts) is expected


@pytest.mark.parametrize("separators", [",.", ".,", " ,", " .", "'.", "\xa0,"])
def test_parse_number_formatted_random_value_round_trips(separators):
    generator = random.Random(0)
    for _ in range(500):
        decimals = generator.randrange(6)
        value = round(generator.uniform(-1, 1) * 10 ** generator.randrange(9), decimals)
        text = f"{value:,.{decimals}f}".translate(str.maketrans(",.", separators))
        assert parse_number(text, DecimalMark(separators[1])) == value
