"""Finds the next tick of a run that makes a suitable question, and builds that question."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.equations import (
    Equation,
    ExplanationLine,
    LineRole,
    Premise,
    SumEquation,
    TableEntry,
    TransitionPremise,
    iterate_terms,
)
from hillcar_tui.core.worlds.world import World
from hillcar_tui.practice.question import Question
from hillcar_tui.practice.question_builder import (
    MAX_MANUAL_TERMS,
    FormulaLine,
    UpdateInputs,
    build_question,
    filter_formulas,
    find_result_line,
)
from hillcar_tui.simulation.simulation import Simulation

MAX_LOOKAHEAD_TICKS = 2_000
MAX_LOOKAHEAD_TICKS_WITH_FALLBACK = 40
"""The lookahead limit once a fallback exists: a suitable update that reads only zeros."""
MAX_DISPLAYED_WEIGHTS = 99


class UpcomingQuestion(NamedTuple):
    question: Question
    tick_offset: int
    """The number of ticks between the run's current tick and the one that `question` is about."""


def find_next_question(run: Simulation) -> UpcomingQuestion:
    """Return a question about the next suitable tick of `run`, which is not modified.

    An update that reads a nonzero table entry is preferred to an earlier one that reads only zeros.
    """
    run_copy = run.copy()
    fallback: UpcomingQuestion | None = None
    for tick_offset in range(MAX_LOOKAHEAD_TICKS):
        if fallback and tick_offset >= MAX_LOOKAHEAD_TICKS_WITH_FALLBACK:
            break
        if not run_copy.advance_ticks(1):
            break
        lines = run_copy.process.explain_last_update().lines
        if _is_trivial_update(lines):
            continue
        is_fallback = run.config.is_interactive and _reads_only_zeros(lines)
        if is_fallback and fallback:
            continue
        question = build_last_tick_question(run_copy)
        if question is None or not _is_suitable_question(run_copy, question):
            continue
        if not is_fallback:
            return UpcomingQuestion(question, tick_offset)
        fallback = UpcomingQuestion(question, tick_offset)

    if fallback:
        return fallback
    if run_copy.tick == run.tick:
        raise BadInput("This run is over, so there is nothing left to ask. Press : and pick Restart.")
    raise BadInput("None of the next steps changes a value in a way that can be worked out by hand.")


def _is_trivial_update(lines: Sequence[ExplanationLine]) -> bool:
    """Return whether `lines` have no result line, or one whose result and terms are all zero."""
    target = find_result_line(lines)
    if target is None:
        return True
    return not target.result and not any(term.value for term in iterate_terms([target]))


def _reads_only_zeros(lines: Sequence[ExplanationLine]) -> bool:
    """Return whether `lines` read at least one table entry, and every such entry is zero."""
    entry_values = [term.value for term in iterate_terms(lines) if term.entry]
    return bool(entry_values) and not any(entry_values)


def _is_suitable_question(run: Simulation, question: Question) -> bool:
    """Return whether `question` has known values, and its answer is neither 0 nor already displayed."""
    if not question.known_value_lines or question.answer == 0:
        return False
    updated_entry = run.process.explain_last_update().updated_entry
    if updated_entry is None or isinstance(question.answer, str):
        return True
    run.undo()
    previous_tables = run.tables
    run.redo()
    displayed_values = [previous_tables.values[updated_entry.cell]]
    if previous_tables.q is not None:
        displayed_values.extend(previous_tables.q[updated_entry.cell])
    if previous_tables.weights is not None and len(previous_tables.weights) <= MAX_DISPLAYED_WEIGHTS:
        displayed_values.extend(previous_tables.weights)
    return format_number(question.answer) not in map(format_number, displayed_values)


def build_last_tick_question(run: Simulation, target: FormulaLine | None = None) -> Question | None:
    """Build the question that `target`, a line of the last tick's explanation, answers.

    `target` defaults to the line of the value that the tick wrote. Return None if there is no such line.
    """
    explanation = run.process.explain_last_update()
    lines = explanation.lines
    step = explanation.step
    target = target or find_result_line(lines)
    if target is None:
        return None
    update_inputs = _get_update_inputs(run) if step and step.next_state else None
    question = build_question(target, lines, update_inputs)
    if isinstance(question.answer, str):
        return _complete_action_question(question, run.world, lines, explanation.updated_entry)
    if not any(iterate_terms(lines)):
        return replace(
            question, known_value_lines=_format_equation_system(run.world, filter_formulas(lines)), formula=""
        )
    if step is None or not question.known_value_lines:
        return question

    premises: list[str] = [line for line in lines if isinstance(line, Premise)]
    if not any(isinstance(premise, TransitionPremise) for premise in premises):
        premises.insert(0, f"s = {step.state}, a = {step.action}, s′ = {step.next_state or 'the end'}")
    prompt = question.prompt
    if target.role is LineRole.UPDATE:
        prompt = f"the new {prompt}"
    elif target.role is LineRole.RETURN:
        prompt = "what your rule returns"
    return replace(question, prompt=prompt, known_value_lines=[*premises, *question.known_value_lines])


def _complete_action_question(
    question: Question, world: World, lines: Sequence[ExplanationLine], updated_entry: TableEntry | None
) -> Question:
    """Return `question`, whose answer is an action, with its prompt and the actions that tie in `lines`."""
    sums = [line for line in lines if isinstance(line, SumEquation)]
    max_value = max((line.result for line in sums), default=0)
    best_action_names = [
        world.actions[line.action]
        for line in sums
        if line.action is not None and math.isclose(line.result, max_value, rel_tol=1e-12)
    ]
    prompt = question.prompt
    if updated_entry is not None:
        prompt = f"the best action in {world.cell_name(updated_entry.cell)}"
    tied_answers = [name for name in best_action_names if name != question.answer]
    return replace(question, prompt=prompt, tied_answers=tied_answers)


def _format_equation_system(world: World, formulas: list[FormulaLine]) -> list[str]:
    """Format `formulas`, from a linear system or a search, without their results.

    Return no lines if there are too many to solve by hand, or if the system is incomplete.
    """
    if len(formulas) > MAX_MANUAL_TERMS:
        return []
    if 1 < len(formulas) < world.legal_mask.any(axis=1).sum():
        return []
    equations = [line for line in formulas if isinstance(line, Equation)]
    return [f"{equation.left_side} {''.join(map(str, equation.parts))}" for equation in equations]


def _get_update_inputs(run: Simulation) -> UpdateInputs | None:
    """Return the Q-table rows from before the last update of `run`, or None unless it is one-step."""
    updated_entry = run.process.explain_last_update().updated_entry
    method = run.config.method
    if updated_entry is None or not method.has_q or method.has_deferred_updates:
        return None
    trajectory = run.path
    state, next_state = trajectory.states[-2:]
    previous_run = run.copy()
    previous_run.undo()
    q_table = previous_run.process.get_tables(reference_state=state).q
    next_q_table = previous_run.process.get_tables(reference_state=next_state).q
    if q_table is None or next_q_table is None:
        return None
    is_position_reward = run.config.used_settings.get("reward") == "x"
    return UpdateInputs(
        q=q_table[updated_entry.cell].tolist(),
        action=updated_entry.action,
        q_next=next_q_table[trajectory.cells[-1]].tolist(),
        r_before=float(state[0]) if is_position_reward else math.nan,
        action_names=run.world.actions,
    )
