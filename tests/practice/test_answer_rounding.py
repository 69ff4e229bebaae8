"""Tests that the same rounding tolerance applies in every notation."""

import pytest

from hillcar_tui.practice.question import Question, grade_answer


@pytest.mark.parametrize(
    ("answer", "answer_text"),
    [
        (2 / 3, "66.7%"),
        (2 / 3, "66,7 %"),
        (2 / 3, "67%"),
        (2 / 3, "6.67e-1"),
        (12345, "1.23E4"),
        (-0.00123456, "-1.23e-3"),
    ],
)
def test_grade_answer_rounded_percentage_or_exponent_is_correct(answer, answer_text):
    assert grade_answer(Question("V", answer), answer_text).is_correct


@pytest.mark.parametrize(
    ("answer", "answer_text"),
    [
        (2 / 3, "66%"),
        (2 / 3, "70%"),
        (2 / 3, "66.6%"),
        (2 / 3, "7e-1"),
        (12345, "1.2e4"),
        (12345, "1.24e4"),
        (1, "1.00e999"),
    ],
)
def test_grade_answer_misrounded_or_coarse_percentage_or_exponent_is_incorrect(answer, answer_text):
    assert not grade_answer(Question("V", answer), answer_text).is_correct
