"""Redacts the answers of a lesson's unanswered questions from another question's text and run view.

`Solution.related_keys` lists the quantities that a solution involves. Any line or hint that contains the
value of such a quantity is redacted while a question that asks for it is unanswered.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.equations import ExplanationLine, SumEquation, TableEntry, iterate_terms
from hillcar_tui.core.worlds.layouts import CarLayout, GridLayout
from hillcar_tui.practice.lesson import Lesson, LessonQuestion
from hillcar_tui.practice.quantities import depends_on_training
from hillcar_tui.practice.quantity_keys import (
    QuantityKey,
    QuantityKind,
    is_same_value,
    iterate_car_keys,
    iterate_cell_keys,
    make_entry_key,
)
from hillcar_tui.practice.question import Question
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot

Item = TypeVar("Item", bound=ExplanationLine | Question)
HiddenKeys = dict[LessonQuestion, QuantityKey]
MAX_NAMED_QUESTIONS = 2
CONSTANT_SYMBOLS = ("α", "γ", "r")
"""No question asks for these constants, so they stay visible even if one equals a hidden answer."""


class RunView(NamedTuple):
    """The run to draw beside a question, and whether its table of values may be drawn."""

    run: Simulation
    should_show_table: bool


def find_hidden_keys(
    lesson: Lesson, current_question: LessonQuestion, is_answered: Callable[[LessonQuestion], bool]
) -> HiddenKeys:
    """Return the unanswered questions of `lesson`, except `current_question`, whose answers are hidden."""
    unanswered_keys: HiddenKeys = {}
    answered_keys = []
    for question in lesson.questions:
        if not _is_reachable(question, current_question):
            continue
        key = question.solution.key
        if key is None:
            continue
        if is_answered(question):
            answered_keys.append(key)
        elif question is not current_question:
            unanswered_keys[question] = key
    revealed_keys = _select_matching_keys(unanswered_keys, answered_keys)
    return {question: key for question, key in unanswered_keys.items() if question not in revealed_keys}


def _select_matching_keys(hidden_keys: HiddenKeys, keys: Iterable[QuantityKey]) -> HiddenKeys:
    """Return the items of `hidden_keys` that match any of `keys`."""
    # The index avoids quadratic time for 500 questions. A QuantityKind has a cell always or never.
    keys_by_cell = defaultdict(list)
    for key in keys:
        keys_by_cell[key.kind, key.cell].append(key)
    return {
        question: key
        for question, key in hidden_keys.items()
        if any(map(key.matches_key, keys_by_cell[key.kind, key.cell]))
    }


def _is_reachable(lesson_question: LessonQuestion, current_question: LessonQuestion) -> bool:
    """Return whether the run of `current_question` can contain the answer of `lesson_question`.

    This check avoids training a later part's run only to compute its keys.
    """
    scenario = lesson_question.scenario
    current_scenario = current_question.scenario
    if scenario.config.base_world.name != current_scenario.config.base_world.name:
        return False
    if scenario.training_episodes <= current_scenario.training_episodes:
        return True
    return not depends_on_training(lesson_question.quantity)


def redact_question(lesson_question: LessonQuestion, hidden_keys: HiddenKeys) -> Question:
    """Return the Question of `lesson_question` without the hidden answers, and with a note per omission."""
    question = lesson_question.solution.question
    related_keys = _select_matching_keys(hidden_keys, lesson_question.solution.related_keys)
    lines, line_questions = _filter_items(question.solution_lines, related_keys)
    hints, hint_questions = _filter_items(question.hints, related_keys)
    formula_inputs, input_questions = _filter_items(question.formula_inputs, related_keys)
    _, masked_questions = _filter_items(question.known_value_lines, related_keys)
    known_value_lines = mask_known_values(lesson_question, hidden_keys, lambda _: "?")
    if known_value_lines != list(question.known_value_lines):
        prompts = _format_prompts(masked_questions, lesson_question)
        known_value_lines.append(f"Each ? is another answer: first fill in {prompts}.")
    if line_questions:
        prompts = _format_prompts(line_questions, lesson_question)
        lines.append(f"The rest is hidden until you fill in {prompts}.")
    if hint_questions or input_questions:
        prompts = _format_prompts(hint_questions + input_questions, lesson_question)
        formula_inputs.append(f"For more hints, first fill in {prompts}.")
    return replace(
        question,
        known_value_lines=known_value_lines,
        formula_inputs=formula_inputs,
        hints=hints,
        solution_lines=lines,
    )


def mask_known_values(
    lesson_question: LessonQuestion, hidden_keys: HiddenKeys, format_mask: Callable[[LessonQuestion], str]
) -> list[str]:
    """Return the known values of `lesson_question`, with `format_mask(question)` for each hidden answer."""
    known_value_lines = list(lesson_question.solution.question.known_value_lines)
    constant_lookbehind = "".join(f"(?<!{symbol} = )" for symbol in CONSTANT_SYMBOLS)
    for hidden_question, key in _select_matching_keys(
        hidden_keys, lesson_question.solution.related_keys
    ).items():
        if key.value is not None and key.kind is not QuantityKind.BEST_ACTION:
            pattern = re.compile(constant_lookbehind + _make_value_pattern(key.value))
            known_value_lines = [
                format_mask(hidden_question).join(pattern.split(line)) for line in known_value_lines
            ]
    return known_value_lines


def _filter_items(items: Sequence[Item], hidden_keys: HiddenKeys) -> tuple[list[Item], list[LessonQuestion]]:
    """Return the items that show no hidden answer, and the questions whose answers the other items show."""
    visible_items = []
    disclosed_questions = []
    for item in items:
        questions = [question for question, key in hidden_keys.items() if _reveals_answer(item, key)]
        disclosed_questions += questions
        if not questions:
            visible_items.append(item)
    return visible_items, disclosed_questions


def _reveals_answer(item: ExplanationLine | Question, key: QuantityKey) -> bool:
    if key.kind is QuantityKind.BEST_ACTION:
        # The value of any action reveals the best one, by comparison or by elimination.
        return isinstance(item, SumEquation | Question)
    assert key.value is not None
    if isinstance(item, Question):
        return is_same_value(item.answer, key.value)
    if isinstance(item, str):
        return re.search(_make_value_pattern(key.value), item) is not None
    values = [item.result, *(float(term.value) for term in iterate_terms([item]))]
    return any(is_same_value(value, key.value) for value in values)


def _make_value_pattern(value: float | str) -> str:
    """Return a regular expression for `value` as displayed, outside any longer number or name."""
    text = value if isinstance(value, str) else format_number(value)
    return rf"(?<![\w.,−]){re.escape(text)}(?!\w|[.,]\d)"


def _format_prompts(questions: Sequence[LessonQuestion], current_question: LessonQuestion) -> str:
    prompts = []
    for question in dict.fromkeys(questions):
        if question.part_number == current_question.part_number:
            prompts.append(question.prompt)
        else:
            prompts.append(f"{question.prompt} in part {question.part_number}")
    if len(prompts) > MAX_NAMED_QUESTIONS:
        return f"{prompts[0]} and {len(prompts) - 1} more blanks"
    return " and ".join(prompts)


def choose_run_view(
    lesson_question: LessonQuestion, hidden_keys: HiddenKeys, is_step_answered: bool
) -> RunView:
    """Return the most informative view of the question's run that shows no hidden answer.

    `is_step_answered` says whether the step that computes the answer of `lesson_question` may be shown.
    """
    solution = lesson_question.solution
    run = solution.run.copy()
    candidates = [(solution.unanswered_tick, solution.should_show_table), (solution.unanswered_tick, False)]
    if is_step_answered:
        candidates.insert(0, (run.tick, solution.should_show_table or run.tick > 0))
    for tick, should_show_table in candidates:
        run.seek(tick)
        visible_keys = _list_visible_keys(run.create_snapshot(), should_show_table, hidden_keys)
        if not _select_matching_keys(hidden_keys, visible_keys):
            return RunView(run, should_show_table)
    run.seek(0)
    return RunView(run, should_show_table=False)


def _list_visible_keys(
    snapshot: RunSnapshot, should_show_table: bool, hidden_keys: HiddenKeys
) -> list[QuantityKey]:
    """List the quantities that the header and the problem pane show, for the cells of `hidden_keys`."""
    world = snapshot.world
    trajectory = snapshot.trajectory
    layout = world.get_layout(world.start_state)
    keys = []
    if len(trajectory):
        keys.append(QuantityKey(QuantityKind.RETURN, float(trajectory.total)))
        if trajectory.goal_step is not None:
            keys.append(QuantityKey(QuantityKind.GOAL_STEP, float(trajectory.goal_step)))
        if isinstance(layout, CarLayout):
            position_key, velocity_key, car_cell_key = iterate_car_keys(world, trajectory.states[-1])
            keys += [position_key, velocity_key]
            if should_show_table:
                keys.append(car_cell_key)
    # A world without a map has one view, which always includes the values.
    if should_show_table or (snapshot.tick and not isinstance(layout, GridLayout | CarLayout)):
        for cell in {key.cell for key in hidden_keys.values()}:
            if cell is not None and cell < len(snapshot.tables.values):
                keys += _iterate_table_keys(snapshot, cell)
    return keys


def _iterate_table_keys(snapshot: RunSnapshot, cell: int) -> Iterator[QuantityKey]:
    yield from iterate_cell_keys(snapshot.tables, cell)
    if snapshot.progress.bellman_sweep is not None:
        yield make_entry_key(TableEntry(cell), snapshot.progress.bellman_sweep.previous_values[cell])
    for action in snapshot.greedy_action_mask[cell].nonzero()[0].tolist():
        yield QuantityKey(QuantityKind.BEST_ACTION, None, cell, action)
