"""Tests for questions about a run's next step, and for the grading of answers."""

import math

import pytest

from hillcar_tui import BadInput, replay, start
from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.methods import METHODS
from hillcar_tui.practice.attempt import QuestionAttempt
from hillcar_tui.practice.next_question import find_next_question
from hillcar_tui.practice.question import KnownWrongAnswer, Question, grade_answer

pytestmark = pytest.mark.usefixtures("interpreter_only")


def find_water_park_question(gamma):
    """Return the question about the last transition of the course's water park worksheet."""
    run = replay("water-park", "water-park", gamma=gamma, alpha=0.25)
    run.advance_ticks(3)
    return find_next_question(run)


def answer_all_hints(attempt):
    if attempt.has_hint:
        attempt.show_next_hint()
    while attempt.is_hint_active:
        attempt.append_input(repr(float(attempt.active_question.answer)))
        attempt.submit_answer()


@pytest.fixture
def second_sweep_question():
    run = start("racing", method="value-iteration")
    run.episode()
    return find_next_question(run).question


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_find_next_question_each_method_has_solvable_hints_and_matches_the_run(method):
    world = {"approximate-q": "pacman", "exhaustive": "hill"}.get(method, "student")
    run = start(world, method=method, gamma=0.5)
    question_count = 1 if method == "policy-evaluation" else 4
    for _ in range(question_count):
        initial_tick = run.tick
        question, tick_offset = find_next_question(run)
        assert run.tick == initial_tick
        assert question.known_value_lines
        assert question.answer != 0

        attempt = QuestionAttempt(question)
        answer_all_hints(attempt)
        assert not attempt.outcome
        attempt.append_input(question.answer_text.partition(" or ")[0])
        attempt.submit_answer()
        assert attempt.outcome == "right"

        for _ in range(tick_offset + 1):
            run.step()
        results = [getattr(line, "result", None) for line in run.create_snapshot().explanation.lines]
        assert question.answer in results


def test_find_next_question_water_park_update_has_course_answer_and_known_values():
    old_q = -0.25
    max_next_q = 0.5

    question, tick_offset = find_water_park_question(gamma=0.5)

    assert tick_offset == 0
    assert question.answer == 0.75 * old_q + 0.25 * (-1 + 0.5 * max_next_q)
    assert "Q(s′,·): west 0, east 0.5" in question.known_value_lines
    assert format_number(question.answer) not in " ".join(question.known_value_lines)


@pytest.mark.parametrize(
    ("gamma", "answer_text", "expected_feedback"),
    [
        (0.5, "0.75*-0.25 + 0.25*(-1 + 0.5)", "without γ"),
        (0.5, "0.75*-0.25 + 0.25*0.5*(-1 + 0.5)", "discounts the reward"),
        (0.5, "0.75*-0.25 + 0.25*-1 + 0.5*0.5", "lacks the brackets"),
        (0.5, "0.25*-0.25 + 0.75(-1 + 0.5*0.5)", "puts α on the old value"),
        (0.5, "0.75*-0.25 + 0.25*-1", "takes the m"),
        (0.5, "-1 + 0.5*0.5", "There is a step to go"),
        (0.5, "0.375", "sign"),
        (0.5, "7", "not it"),
        (0.75, "-1/4", "old value"),
    ],
)
def test_grade_answer_faulty_update_names_the_mistake(gamma, answer_text, expected_feedback):
    question = find_water_park_question(gamma).question

    assert expected_feedback in grade_answer(question, answer_text).feedback


def test_find_next_question_value_iteration_skips_zero_backups():
    question, tick_offset = find_next_question(start("water-park", method="value-iteration"))

    assert question.prompt == "V_1(E)"
    assert question.answer == 2
    assert tick_offset == 2


def test_find_next_question_backup_has_a_hint_for_each_action(second_sweep_question):
    assert second_sweep_question.answer == 2.75
    assert [hint.answer for hint in second_sweep_question.hints] == [2.75, 2]


@pytest.mark.parametrize(("answer_text", "expected_feedback"), [("3.5", "without γ"), ("2", "value of slow")])
def test_grade_answer_faulty_backup_names_the_mistake(second_sweep_question, answer_text, expected_feedback):
    assert expected_feedback in grade_answer(second_sweep_question, answer_text).feedback


def test_find_next_question_finished_run_raises_bad_input():
    run = start("racing", method="value-iteration")
    run.train()

    with pytest.raises(BadInput, match="nothing left to ask"):
        find_next_question(run)


def test_find_next_question_user_rule_has_a_hint_for_each_assignment():
    def update(q, a, r, alpha):
        error = r - q[a]
        return q[a] + alpha * error

    question = find_next_question(start(method=update)).question

    assert question.answer == -0.05
    assert [(hint.prompt, hint.answer) for hint in question.hints] == [("error", -0.5)]


@pytest.mark.parametrize(
    ("answer", "correct_texts", "incorrect_texts"),
    [
        (
            2.75,
            ["2.75", "2,75", "11/4", " = 2 + 3/4", "275%"],
            ["2.8", "3", "2.7", "", "two", "illegal", "inf"],
        ),
        (-1.307692, ["-1.31", "−1.308", "-17/13", "–1.3077"], ["-1.3", "-1.30", "1.31"]),
        (0.002066, ["0.0021", "2.066e-3"], ["0", "0.00", "0.002"]),
        (-0.000251, ["−0.0003", "-0.000251"], ["0", "-0.0002"]),
        (0.0, ["0", "-0", "0.000"], ["0.0001", "0.01"]),
        (2048.0, ["2^11", "2,048", "2**11"], ["2047", "2000"]),
        (math.inf, ["inf", "∞", "+Infinity"], ["-inf", "1e12", "0"]),
        ("illegal", ["Illegal", "N/A", "-"], ["0"]),
        ("9,6", ["(9, 6)", "9,6"], ["6,9", "9.6"]),
    ],
)
def test_grade_answer_various_notations_accepts_only_correct_values(answer, correct_texts, incorrect_texts):
    question = Question("", answer)

    accepted_texts = [
        text for text in correct_texts + incorrect_texts if grade_answer(question, text).is_correct
    ]

    assert accepted_texts == correct_texts


def test_grade_answer_tied_action_is_correct():
    assert grade_answer(Question("", "east", tied_answers=["west"]), "West").is_correct


@pytest.mark.parametrize(
    ("answer_text", "expected"), [("-0.1405", True), ("-0.14", True), ("-0.14065", False)]
)
def test_grade_answer_wrong_answer_within_tolerance_rejects_only_that_value(answer_text, expected):
    question = Question("", -0.14053, wrong_answers=[KnownWrongAnswer(-0.14065, "without γ")])

    assert grade_answer(question, answer_text).is_correct is expected


def test_grade_answer_python_code_is_not_parsed():
    grade = grade_answer(Question("", -0.14053), "__import__('os')")

    assert grade.feedback.startswith("Type a number")
