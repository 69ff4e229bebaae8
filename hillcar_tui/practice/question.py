"""A question with a computed answer, and the grading of a student's input against it."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from hillcar_tui.common.characters import FULL_WIDTH_TO_ASCII
from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.number_parsing import DecimalMark, NumberCandidate, parse_number_candidates
from hillcar_tui.core.equations import ExplanationLine
from hillcar_tui.core.expressions import parse_formula

ILLEGAL = "illegal"
NEVER = "never"
ANSWER_SYNONYMS = {
    ILLEGAL: ("n/a", "na", "-", "none", "undefined", "notlegal", "notallowed"),
    NEVER: ("none", "no", "-", "notreached"),
}
DISPLAY_TOLERANCE = 1.5e-4
"""The error allowed in an answer that is computed from numbers displayed with four decimals."""
MIN_TOLERANCE = 1e-12
NEAR_MISS_RELATIVE_ERROR = 0.05
WRONG_ANSWER_DISTANCE_RATIO = 4
"""An input within tolerance of the answer is still wrong if it is this much closer to a wrong answer."""


class KnownWrongAnswer(NamedTuple):
    """The result of a common mistake, and the feedback that names the mistake."""

    value: float
    feedback: str


@dataclass(frozen=True)
class Question:
    prompt: str
    answer: float | str
    tied_answers: Sequence[str] = ()
    """Other strings that are equally correct."""
    known_value_lines: Sequence[str] = ()
    """The inputs that are needed to compute `answer`. None of them reveals it."""
    formula: str = ""
    hints: Sequence["Question"] = ()
    """Subquestions about the terms of `answer`, in evaluation order."""
    wrong_answers: Sequence[KnownWrongAnswer] = ()
    solution_lines: Sequence[ExplanationLine] = ()
    """The derivation, which is shown with `answer`."""
    formula_inputs: Sequence[str] = ()
    """Sentences that follow `formula` in the first hint, such as the values that it reads."""

    @property
    def answer_text(self) -> str:
        if isinstance(self.answer, str):
            return " or ".join([self.answer, *self.tied_answers])
        return format_number(self.answer)


class AnswerGrade(NamedTuple):
    is_correct: bool
    feedback: str
    is_parsable: bool = True
    """Whether the input could be parsed as an answer of the expected type, such as a number."""


CORRECT_GRADE = AnswerGrade(is_correct=True, feedback="Right.")
INCORRECT_GRADE = AnswerGrade(is_correct=False, feedback="That is not it.")


def grade_answer(
    question: Question, answer_text: str, decimal_mark: DecimalMark = DecimalMark.POINT
) -> AnswerGrade:
    """Grade `answer_text`, which is correct if any parse of it is. `decimal_mark` is its file's."""
    normalized_text = _normalize_word(answer_text)
    expected = question.answer
    if isinstance(expected, str):
        accepted_words = [expected, *question.tied_answers, *ANSWER_SYNONYMS.get(expected, ())]
        if normalized_text in map(_normalize_word, accepted_words):
            return CORRECT_GRADE
        return INCORRECT_GRADE
    if normalized_text in (ILLEGAL, *ANSWER_SYNONYMS[ILLEGAL]):
        return INCORRECT_GRADE

    parsed_numbers = _parse_answer(answer_text, decimal_mark)
    if not parsed_numbers:
        feedback = "Type a number, or arithmetic such as 0.9*2 + 1/4."
        return AnswerGrade(is_correct=False, feedback=feedback, is_parsable=False)
    grades = [
        _grade_number(parsed_number, expected, question.wrong_answers) for parsed_number in parsed_numbers
    ]
    return next((grade for grade in grades if grade.is_correct), grades[0])


def _grade_number(
    parsed_number: NumberCandidate, expected: float, wrong_answers: Sequence[KnownWrongAnswer]
) -> AnswerGrade:
    actual = parsed_number.value
    rounding_tolerance = _get_rounding_tolerance(parsed_number)

    def is_within_tolerance(target: float) -> bool:
        display_tolerance = DISPLAY_TOLERANCE * min(1, 100 * abs(target))  # At most 1.5% of a small target.
        if abs(actual - target) <= max(rounding_tolerance, display_tolerance, MIN_TOLERANCE):
            return True
        return actual != 0 and format_number(actual) == format_number(target)

    error = abs(actual - expected)
    is_correct = is_within_tolerance(expected)
    matching_wrong_answers = [answer for answer in wrong_answers if is_within_tolerance(answer.value)]
    if matching_wrong_answers:
        nearest_wrong_answer = min(matching_wrong_answers, key=lambda answer: abs(answer.value - actual))
        # Some mistakes change the result by less than DISPLAY_TOLERANCE.
        is_within_distance_ratio = (
            WRONG_ANSWER_DISTANCE_RATIO * abs(nearest_wrong_answer.value - actual)
            < error - rounding_tolerance
        )
        if is_within_distance_ratio or not is_correct:
            return AnswerGrade(is_correct=False, feedback=nearest_wrong_answer.feedback)
    if is_correct:
        return CORRECT_GRADE
    if is_within_tolerance(-expected):
        return AnswerGrade(is_correct=False, feedback="Look at the sign.")
    if math.isfinite(expected) and error < NEAR_MISS_RELATIVE_ERROR * abs(expected):
        return AnswerGrade(is_correct=False, feedback="That is close. Look again, or give more digits.")
    return INCORRECT_GRADE


def _normalize_word(text: str) -> str:
    """Remove case, whitespace, brackets, quotes and a final period from `text`."""
    return re.sub(r"[\s()\[\]'\"]|\.$", "", text.translate(FULL_WIDTH_TO_ASCII)).casefold()


def _parse_answer(answer_text: str, decimal_mark: DecimalMark) -> list[NumberCandidate]:
    """Return the parses of `answer_text` as a number or as arithmetic, or an empty list."""
    text = answer_text.translate(FULL_WIDTH_TO_ASCII).strip().lstrip("=≈~ ")
    if text.lower().endswith("infinite"):
        text = text[: -len("inite")]  # The parser accepts "inf".
    # In an answer, parentheses group: "(1.5)" is not the accounting notation for -1.5.
    if parentheses_match := re.fullmatch(r"\(([^()]*)\)", text):
        text = parentheses_match[1]
    parsed_numbers = parse_number_candidates(text)
    if len(parsed_numbers) > 1 and decimal_mark is DecimalMark.POINT and "," not in text:
        return parsed_numbers[:1]  # Without evidence of a decimal comma, "2.048" is not 2048.
    return parsed_numbers or _evaluate_arithmetic(text)


def _evaluate_arithmetic(text: str) -> list[NumberCandidate]:
    expression = re.sub(r"(?<=[\d)])\s*(?=\()", "*", text).replace("%", "/100")
    # A comma separates arguments in max(1,2), so it is a decimal mark only if that parse fails.
    for candidate in (expression, re.sub(r"(?<=\d),(?=\d)", ".", expression)):
        with suppress(ValueError):
            value = parse_formula(candidate).compute_value(0, 0, 0)
            if not math.isnan(value):
                return [NumberCandidate(value, literal=None, decimal_mark=None)]
    return []


def _get_rounding_tolerance(parsed_number: NumberCandidate) -> float:
    """Return the maximum error that rounding can have introduced in `parsed_number`.

    Only a number with enough digits counts as rounded: 0.33 may represent 1/3, but 0.3 may not.
    """
    if parsed_number.literal is None or not math.isfinite(parsed_number.value):
        return 0.0
    mantissa, _, exponent = parsed_number.literal.lower().partition("e")
    digit_count = len(Decimal(mantissa).as_tuple().digits)
    decimal_count = len(mantissa.partition(".")[2])
    last_digit_unit = 10.0**-decimal_count * float(f"1e{exponent or 0}")
    has_second_decimal = last_digit_unit < 0.05
    if digit_count >= 3 or (digit_count == 2 and has_second_decimal):
        return 0.5001 * last_digit_unit  # The excess over 0.5 allows for floating-point error.
    return 0.0
