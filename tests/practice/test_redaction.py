"""Tests that no solution, hint or run view in a lesson reveals the answer of an unanswered question.

The tests compare the numbers in the rendered text, so they are independent of the keys that redaction uses.
"""

import random
import re
from collections import Counter
from functools import cache, partial
from pathlib import Path

import pytest
from viewer import TERMINAL_STYLE

from hillcar_tui.practice.attempt import QuestionAttempt
from hillcar_tui.practice.lesson_loader import BUILTIN_LESSON_NAMES, read_lesson
from hillcar_tui.practice.lesson_variants import LessonVariant
from hillcar_tui.practice.redaction import choose_run_view, find_hidden_keys, redact_question
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.views.panes.practice import LessonPage, describe_attempt, lay_out_lesson_page
from hillcar_tui.views.primitives.text_layout import draw_text_blocks
from hillcar_tui.views.screen import draw_screen, fits_large_layout
from hillcar_tui.views.view_model import ViewModel

pytestmark = pytest.mark.usefixtures("interpreter_only")
LESSONS_WITH_QUESTIONS = BUILTIN_LESSON_NAMES[1:]
NUMBER_PATTERN = re.compile(r"(?<![\w.])[−-]?\d+(?:\.\d+)?")


@cache
def read_cached_lesson(name, version):
    """Share a lesson between tests, because solving its questions may train a run."""
    return read_lesson(name, version)


def parse_displayed_number(token):
    return float(token.replace("−", "-"))


def get_question(lesson, question_id):
    return next(lesson_question for lesson_question in lesson.questions if lesson_question.id == question_id)


def get_canvas_text(canvas):
    return "\n".join("".join(row) for row in canvas.chars)


def render_question(lesson, lesson_question, answered_questions):
    """Return the solution of `lesson_question` if it is answered, or else its known values and hints."""
    hidden_keys = find_hidden_keys(lesson, lesson_question, answered_questions.__contains__)
    attempt = QuestionAttempt(
        redact_question(lesson_question, hidden_keys),
        "right" if lesson_question in answered_questions else "",
    )
    while not attempt.outcome and attempt.has_hint:
        attempt.show_next_hint()
    return get_canvas_text(draw_text_blocks(describe_attempt(attempt, "it"), 200, None, TERMINAL_STYLE))


def render_problem(lesson, lesson_question, answered_questions, size):
    """Return the page of `lesson_question` with its header, map and tables only."""
    part = next(part for part in lesson.parts if lesson_question in part.questions)
    hidden_keys = find_hidden_keys(lesson, lesson_question, answered_questions.__contains__)
    is_step_answered = all(
        other in answered_questions for other in part.questions if other.scenario is lesson_question.scenario
    )
    view = choose_run_view(lesson_question, hidden_keys, is_step_answered)
    page = LessonPage(part, lesson_question, {}, view.should_show_table, list(hidden_keys.values()))
    view_model = ViewModel(
        SessionSnapshot(view.run.create_snapshot()),
        TERMINAL_STYLE,
        fits_large_layout(*size),
        layout_override=partial(lay_out_lesson_page, page),
    )
    return get_canvas_text(draw_screen(view_model, [], *size))


def contains_number(text, value, min_digits=1):
    """Return whether `text` contains `value`, exactly or rounded to at least three significant digits."""
    if isinstance(value, str):
        return False
    for token in NUMBER_PATTERN.findall(text):
        digit_count = len(re.sub(r"\D", "", token).lstrip("0"))
        tolerance = 0.5 * 10 ** -len(token.partition(".")[2]) if digit_count >= 3 else 1e-9
        if digit_count >= min_digits and abs(parse_displayed_number(token) - value) <= tolerance:
            return True
    return False


def remove_other_sweeps(text, lesson_question):
    """Remove each listing of V_k that `lesson_question` does not ask for: V_9 may equal V_10."""
    lines = text.splitlines()
    listings = [re.search(r"(V_\d+): ", line) for line in lines]
    pairs = zip(lines, listings, strict=True)
    return "\n".join(
        line
        for line, listing in pairs
        if not listing or lesson_question.quantity.startswith(f"{listing[1]}(")
    )


def find_shown_questions(lesson, text, current_question, answered_questions, min_digits=1):
    """Return the unanswered questions whose answers are in `text` and are not otherwise known."""
    known_values = [
        lesson_question.solution.question.answer
        for lesson_question in [current_question, *answered_questions]
    ]
    for part in lesson.parts:
        known_values += [parse_displayed_number(token) for token in NUMBER_PATTERN.findall(part.text)]
    recording = current_question.scenario.config.recording
    if recording is not None:
        known_values += recording.rewards.tolist()
    elif current_question.scenario.config.method.needs_model:
        known_values += current_question.scenario.config.world.model.rewards.tolist()
    shown_questions = []
    for lesson_question in lesson.questions:
        if "*" in current_question.quantity and "_10(" in lesson_question.quantity:
            continue  # Ten sweeps may have converged, so Q* can equal Q_10 without being that quantity.
        answer = lesson_question.solution.question.answer
        if not contains_number(remove_other_sweeps(text, lesson_question), answer, min_digits):
            continue
        if pytest.approx(answer) not in known_values:
            shown_questions.append(lesson_question)
    return shown_questions


@pytest.fixture
def distinct_rewards(monkeypatch):
    """Use six-digit rewards, so that two different quantities are never coincidentally equal."""

    def generate_reward(variant, value):
        return round(value * random.Random(f"{variant.version} {float(value)}").uniform(10, 50), 4)

    monkeypatch.setattr(LessonVariant, "vary_reward", generate_reward)


@pytest.mark.slow
@pytest.mark.parametrize("name", LESSONS_WITH_QUESTIONS)
def test_redact_question_across_versions_never_leaks_unanswered_value(name):
    """Small numbers can be equal by coincidence, but a leaked answer appears in nearly every version."""
    shown_counts = Counter()
    version_count = 3 if name == "hill" else 20
    lessons = [read_cached_lesson(name, version) for version in range(version_count)]
    for lesson in lessons:
        for current_question in lesson.questions:
            for answered_questions in ([], [current_question]):
                text = render_question(lesson, current_question, answered_questions)
                for lesson_question in find_shown_questions(
                    lesson, text, current_question, answered_questions
                ):
                    shown_counts[current_question.id, lesson_question.id, bool(answered_questions)] += 1

    def has_varying_answer(question_id):
        return len({get_question(lesson, question_id).solution.question.answer for lesson in lessons}) > 1

    frequent_pairs = [pair for pair, count in shown_counts.items() if count > 0.7 * version_count]
    assert [pair for pair in frequent_pairs if has_varying_answer(pair[1])] == []


@pytest.mark.slow
@pytest.mark.usefixtures("distinct_rewards")
@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("name", LESSONS_WITH_QUESTIONS)
def test_lesson_page_random_answer_order_shows_no_unanswered_value(name, version):
    lesson = read_lesson(name, version)
    ordered_questions = list(lesson.questions)
    random.Random(version).shuffle(ordered_questions)
    if version == 1:
        ordered_questions = list(lesson.questions)[
            ::-1
        ]  # This order finishes each part before the parts that it depends on.
    size = (80, 24) if version == 2 else (120, 40)

    for index, current_question in enumerate(ordered_questions):
        for answered_questions in (ordered_questions[:index], ordered_questions[: index + 1]):
            text = render_question(lesson, current_question, answered_questions)
            text += render_problem(lesson, current_question, answered_questions, size)
            shown_questions = find_shown_questions(
                lesson, text, current_question, answered_questions, min_digits=3
            )
            assert [lesson_question.prompt for lesson_question in shown_questions] == [], (
                f"{current_question.prompt}\n{text}"
            )


@pytest.mark.parametrize("name", LESSONS_WITH_QUESTIONS)
def test_redact_question_all_answered_returns_original_content(name):
    lesson = read_cached_lesson(name, 0)

    for lesson_question in lesson.questions:
        question = lesson_question.solution.question
        redacted_question = redact_question(
            lesson_question, find_hidden_keys(lesson, lesson_question, lambda _: True)
        )
        for field in ("solution_lines", "known_value_lines", "hints", "formula_inputs"):
            assert list(getattr(redacted_question, field)) == list(getattr(question, field))


@pytest.mark.parametrize(
    ("name", "current_id", "unanswered_id", "answer_text"),
    [
        ("pacman", "4.2", "4.3", "= −40"),
        ("pacman", "4.2", "4.4", "= 55"),
        ("pacman", "4.2", "1.09", "280"),
        ("pacman", "1.03", "1.01", "−10·4"),
        ("pacman", "2.1", "1.09", "280"),
        ("water-park", "2.04", "2.10", "west = 1·(0 + 1·3) = 3"),
        ("value-iteration", "1.3", "1.1", "cool 2"),
        ("value-iteration", "3.3", "3.1", "fast"),
        ("value-iteration", "3.1", "3.4", "2.5"),
        ("policy-iteration", "1.1", "1.2", "V(warm) = 1 +"),
        ("policy-iteration", "2.4", "2.2", "= −10"),
        ("model-based", "2.3", "1.2", "0.75"),
        ("td", "1.5", "1.3", "1·  5"),
        ("hill", "1.2", "1.1", "−0.5898"),
        ("hill", "1.2", "2.1", "9,6"),
        ("hill", "3.2", "3.1", "0.5133"),
    ],
)
def test_redact_question_unanswered_dependency_is_hidden_until_answered(
    name, current_id, unanswered_id, answer_text
):
    lesson = read_cached_lesson(name, 0)
    current_question = get_question(lesson, current_id)
    other_questions = [
        lesson_question for lesson_question in lesson.questions if lesson_question.id != unanswered_id
    ]

    redacted_text = render_question(lesson, current_question, other_questions)

    assert answer_text not in redacted_text
    assert f"fill in {get_question(lesson, unanswered_id).prompt}" in redacted_text
    assert answer_text in render_question(lesson, current_question, list(lesson.questions))


def test_redact_question_same_quantity_unanswered_in_later_round_keeps_hints():
    lesson = read_cached_lesson("policy-iteration", 0)

    text = render_question(lesson, get_question(lesson, "2.3"), list(lesson.questions)[:4])

    assert "Q(fast) = 3,  Q(slow) = 2" in text


def test_redact_question_earlier_question_unanswered_masks_only_its_value():
    Path("lesson.toml").write_text(
        'replay = "moves.csv"\nalpha = 0.5\ngamma = 0.5\n[[part]]\n'
        'ask = [{ ask = "update", after = 1 }, { ask = "update", after = 2 }]'
    )
    Path("moves.csv").write_text("s,a,r,s'\nA,go,1,A\nA,go,1,A\n")
    lesson = read_lesson("lesson.toml")

    text = render_question(lesson, get_question(lesson, "1.2"), [])

    assert "Q(s,a) = ?, α = 0.5, r = 1, γ = 0.5" in text


@pytest.mark.slow
def test_blank_worksheet_with_a_known_value_that_is_another_answer_prints_its_id(hillcar):
    worksheet = hillcar("worksheet hill --blank")

    assert "For 2.1: x = (answer 1.1), ẋ = (answer 1.2)" in worksheet
    assert "−0.5898" not in worksheet
