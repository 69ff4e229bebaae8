"""Solves the quantities of a model and of its plans: T, R, V_k, V*, V^π, their Q-values, and policies.

A `plan_id` identifies a value function: the digits of k for V_k, OPTIMAL_PLAN or POLICY_PLAN.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import Equation, ExplanationLine, TableEntry, TableKind, build_equation
from hillcar_tui.core.methods import DEFAULT_PLANNER, POLICY_EVALUATION_METHOD
from hillcar_tui.core.planning.bellman import compute_action_value, explain_q_values
from hillcar_tui.core.worlds.world import World
from hillcar_tui.practice.quantity_keys import (
    QuantityKey,
    QuantityKind,
    get_next_cells,
    iterate_model_keys,
    iterate_read_keys,
    make_entry_key,
)
from hillcar_tui.practice.question import ILLEGAL, KnownWrongAnswer, Question
from hillcar_tui.practice.question_builder import FormulaLine, build_question, filter_formulas
from hillcar_tui.practice.scenario import Scenario
from hillcar_tui.practice.solution import Solution, parse_cell_index, parse_state_action
from hillcar_tui.simulation.simulation import Simulation

OPTIMAL_PLAN = "*"
POLICY_PLAN = "π"
MAX_SWEEP_COUNT = 1_000
MAX_LISTED_STATES = 16
"""A solution lists the values of all states only in a world that has at most this many."""
MAX_POLICY_COUNT_LOG10 = 15
"""A float cannot represent every integer with more digits."""


class _PlanResult(NamedTuple):
    """A finished planner run, and the value function that its last backups read."""

    run: Simulation
    plan_id: str
    input_plan_id: str
    input_name: str
    """The display name of `input_values`, such as V_2 or V*."""
    input_values: Array

    @property
    def padded_input_values(self) -> Array:
        """`input_values` followed by 0, the value of the terminal state."""
        return np.append(self.input_values, 0)


def _run_plan(scenario: Scenario, plan_id: str) -> Simulation:
    """Return the finished planner run that computes the value function `plan_id`."""
    if plan_id == POLICY_PLAN:
        return scenario.run_planner(
            POLICY_EVALUATION_METHOD, policy=scenario.policy, evaluation="exact", sweeps=None
        )
    if plan_id == OPTIMAL_PLAN:
        return scenario.run_planner(DEFAULT_PLANNER, sweeps=None)
    sweep_count = int(plan_id)
    if sweep_count > MAX_SWEEP_COUNT:
        raise BadInput(f"k is {sweep_count:,}, but the limit is {MAX_SWEEP_COUNT:,} sweeps")
    if scenario.config.settings.method == POLICY_EVALUATION_METHOD:
        return scenario.run_planner(POLICY_EVALUATION_METHOD, sweeps=sweep_count)
    return scenario.run_planner(DEFAULT_PLANNER, sweeps=sweep_count)


def _compute_plan(scenario: Scenario, plan_id: str) -> _PlanResult:
    run = _run_plan(scenario, plan_id)
    if plan_id.isdigit():
        input_plan_id = str(max(int(plan_id) - 1, 0))
        input_name = f"V_{input_plan_id}"
        input_run = _run_plan(scenario, input_plan_id)
    else:
        input_plan_id = plan_id
        input_name = "V*" if plan_id == OPTIMAL_PLAN else "V^π"
        input_run = run
    return _PlanResult(
        run=run,
        plan_id=plan_id,
        input_plan_id=input_plan_id,
        input_name=input_name,
        input_values=input_run.tables.values,
    )


def _seek_to_backup(plan: _PlanResult, cell: int) -> None:
    """Seek `plan.run`, which computes V_k, to the backup of `cell` in sweep k."""
    previous_sweep_count = int(plan.plan_id) - 1
    plan.run.seek(previous_sweep_count * plan.run.world.state_count + cell + 1)


def _explain_actions(plan: _PlanResult, cell: int, actions: list[int] | None = None) -> list[ExplanationLine]:
    """Return the Bellman sum of each of `actions` in `cell`, or by default of every legal action."""
    return explain_q_values(plan.run.world, plan.run.settings.gamma, plan.padded_input_values, cell, actions)


def _explain_action(plan: _PlanResult, cell: int, action: int) -> FormulaLine:
    return filter_formulas(_explain_actions(plan, cell, [action]))[0]


def _format_input_values(plan: _PlanResult) -> list[str]:
    """Return one line that lists `plan.input_values`, or no line if the world is too large."""
    world = plan.run.world
    if world.state_count > MAX_LISTED_STATES:
        return []
    items = [
        f"{world.cell_name(cell)} {format_number(plan.input_values[cell])}"
        for cell in range(world.state_count)
    ]
    return [f"{plan.input_name}: {', '.join(items)}."]


def _move_inputs_to_hint(question: Question, plan: _PlanResult) -> Question:
    """Move the known values of `question` into a hint, because a lesson may ask for them."""
    input_lines = _format_input_values(plan)
    return replace(
        question,
        known_value_lines=(),
        formula_inputs=input_lines,
        solution_lines=[*input_lines, *question.solution_lines],
    )


def _list_input_keys(plan: _PlanResult, cell: int, lines: Sequence[ExplanationLine]) -> list[QuantityKey]:
    """List the quantities that `lines`, a backup of `cell`, read, and those of `_format_input_values`."""
    world = plan.run.world
    keys = [*iterate_read_keys(lines, plan.input_plan_id), *iterate_model_keys(world, cell)]
    if world.state_count <= MAX_LISTED_STATES:
        for index, value in enumerate(plan.input_values):
            keys.append(make_entry_key(TableEntry(index), value, plan.input_plan_id))
    return keys


def _list_backup_keys(plan: _PlanResult, cell: int, lines: Sequence[ExplanationLine]) -> list[QuantityKey]:
    """List the quantities that `lines`, a backup over every action of `cell`, read or compute."""
    run = plan.run
    model = run.world.model
    keys = _list_input_keys(plan, cell, lines)
    keys.append(make_entry_key(TableEntry(cell), run.tables.values[cell], plan.plan_id))
    max_value = -math.inf
    input_values = plan.padded_input_values
    for action in np.flatnonzero(run.world.legal_mask[cell]).tolist():
        pair_index = cell * model.action_count + action
        action_value = compute_action_value(model, run.settings.gamma, input_values, pair_index)
        keys.append(make_entry_key(TableEntry(cell, action), action_value, plan.plan_id))
        max_value = max(max_value, float(action_value))
    keys.append(QuantityKey(QuantityKind.BEST_ACTION, max_value, cell, qualifier=plan.plan_id))
    return keys


def solve_state_value(scenario: Scenario, plan_id: str, state_name: str) -> Solution:
    """Solve V_k, V* or V^π, as `plan_id` selects, in the state `state_name`."""
    plan = _compute_plan(scenario, plan_id)
    run = plan.run
    cell = parse_cell_index(run.world, state_name)
    answer = float(run.tables.values[cell])
    key = make_entry_key(TableEntry(cell), answer, plan_id)
    if not run.world.legal_mask[cell].any() or plan_id == "0":
        question = Question("", answer, solution_lines=["Nothing follows, so it is worth 0."])
        return Solution(question, run, key=key)
    if math.isinf(answer):
        question = Question(
            prompt="",
            answer=answer,
            formula="Can the rewards go on for ever?",
            solution_lines=["The rewards never stop, and γ = 1 does not shrink them."],
        )
        return Solution(question, run, key=key)
    if plan_id == POLICY_PLAN:
        return _explain_linear_system(run, key, answer)
    if plan_id == OPTIMAL_PLAN:
        return _explain_optimal_value(plan, cell, key, answer)
    return _explain_sweep_value(plan, cell, key, answer)


def _explain_linear_system(run: Simulation, key: QuantityKey, answer: float) -> Solution:
    lines = run.process.explain_last_update().lines
    equations = [line for line in lines if isinstance(line, Equation)]
    question = Question(
        prompt="",
        answer=answer,
        formula="Solve these equations",
        formula_inputs=["; ".join(f"{equation.left_side} {equation.parts[0]}" for equation in equations)],
        solution_lines=lines,
    )
    values = run.tables.values
    nonterminal_cells = np.flatnonzero(run.world.legal_mask.any(axis=1))
    related_keys = []
    for cell in nonterminal_cells[: len(equations)].tolist():
        related_keys.append(make_entry_key(TableEntry(cell), values[cell], POLICY_PLAN))
        related_keys += iterate_model_keys(run.world, cell)
    return Solution(question, run, key=key, related_keys=related_keys)


def _explain_optimal_value(plan: _PlanResult, cell: int, key: QuantityKey, answer: float) -> Solution:
    summary_line = Equation(
        name=f"V*({plan.run.world.cell_name(cell)})",
        parts=("max over a of Σ T·(R + γ·V*(s′))",),
        result=answer,
        table=TableKind.V,
        cell=cell,
        is_maximum=True,
    )
    lines = [summary_line, *_explain_actions(plan, cell)]
    question = replace(
        build_question(summary_line, lines),
        known_value_lines=(),
        solution_lines=[*_format_input_values(plan), *lines],
    )
    return Solution(question, plan.run, key=key, related_keys=_list_backup_keys(plan, cell, lines))


def _explain_sweep_value(plan: _PlanResult, cell: int, key: QuantityKey, answer: float) -> Solution:
    _seek_to_backup(plan, cell)
    lines = plan.run.process.explain_last_update().lines
    question = _move_inputs_to_hint(build_question(filter_formulas(lines)[0], lines), plan)
    previous_value = float(plan.input_values[cell])
    if previous_value != answer:
        wrong_answer = KnownWrongAnswer(
            previous_value, f"That is {plan.input_name}, the value one sweep earlier."
        )
        question = replace(question, wrong_answers=[*question.wrong_answers, wrong_answer])
    return Solution(question, plan.run, key=key, related_keys=_list_backup_keys(plan, cell, lines))


def solve_q_value(scenario: Scenario, plan_id: str, arguments: str) -> Solution:
    """Solve Q_k, Q* or Q^π, as `plan_id` selects. `arguments` is the text "state, action"."""
    plan = _compute_plan(scenario, plan_id)
    run = plan.run
    world = run.world
    cell, action = parse_state_action(world, arguments)
    if not world.legal_mask[cell, action]:
        question = Question(
            prompt="",
            answer=ILLEGAL,
            formula="Can that action be taken there?",
            solution_lines=[f"{world.actions[action]} is not among the actions of {world.cell_name(cell)}."],
        )
        return Solution(question, run)
    if plan_id == "0":
        return Solution(Question("", 0.0, solution_lines=["No step is left, so it is worth 0."]), run)

    line = _explain_action(plan, cell, action)
    question = replace(build_question(line, [line]), formula=f"Q = Σ T·(R + γ·{plan.input_name}(s′))")
    if plan_id.isdigit():
        _seek_to_backup(plan, cell)
    return Solution(
        question=_move_inputs_to_hint(question, plan),
        run=run,
        key=make_entry_key(TableEntry(cell, action), float(line.result), plan_id),
        related_keys=_list_input_keys(plan, cell, [line]),
    )


def solve_best_action(scenario: Scenario, plan_id: str, state_name: str) -> Solution:
    """Solve for the greedy action of the plan `plan_id` in the state `state_name`. Any tie is accepted."""
    plan = _compute_plan(scenario, plan_id)
    run = plan.run
    world = run.world
    cell = parse_cell_index(world, state_name)
    legal_actions = np.flatnonzero(world.legal_mask[cell]).tolist()
    if not legal_actions:
        raise BadInput(f"the state {world.cell_name(cell)} has no actions")

    action_lines = [_explain_action(plan, cell, action) for action in legal_actions]
    action_values = [float(line.result) for line in action_lines]
    max_value = max(action_values)
    best_actions = [
        action
        for action, value in zip(legal_actions, action_values, strict=True)
        if math.isclose(value, max_value, rel_tol=1e-11)
    ]
    planner_action = run.tables.policy[cell]
    best_action, *tied_actions = sorted(best_actions, key=lambda action: action != planner_action)

    summary_line = Equation(
        name=f"π({world.cell_name(cell)})",
        parts=(f"argmax over a of Σ T·(R + γ·{plan.input_name}(s′))",),
        result=world.actions[best_action],
    )
    question = build_question(summary_line, [summary_line, *action_lines[:MAX_LISTED_STATES]])
    question = replace(question, tied_answers=[world.actions[action] for action in tied_actions])
    return Solution(
        question=_move_inputs_to_hint(question, plan),
        run=run,
        key=QuantityKey(QuantityKind.BEST_ACTION, max_value, cell, best_action, plan_id),
        related_keys=_list_backup_keys(plan, cell, action_lines),
    )


def solve_policy_count(scenario: Scenario) -> Solution:
    """Solve for the number of deterministic policies, which is the product of the states' action counts."""
    legal_action_counts = scenario.config.world.legal_mask.sum(axis=1)
    action_counts, state_counts = np.unique(legal_action_counts[legal_action_counts > 0], return_counts=True)
    if state_counts @ np.log10(action_counts) > MAX_POLICY_COUNT_LOG10:
        raise BadInput(f"the policy count of this world exceeds the limit of 10^{MAX_POLICY_COUNT_LOG10}")
    policy_count = float(np.prod(action_counts.astype(float) ** state_counts))

    group_descriptions = []
    factors = []
    hints = []
    for action_count, state_count in zip(action_counts, state_counts, strict=True):
        group_descriptions.append(f"{state_count} with {format_count(action_count, 'action')}")
        factors.append(f"{action_count}^{state_count}")
        if action_count > 1:
            hints.append(Question(f"states with {action_count} actions", float(state_count)))
    summed_counts_answer = KnownWrongAnswer(
        float(legal_action_counts.sum()), "That counts the moves. A policy picks one of them in every state."
    )
    question = Question(
        prompt="",
        answer=policy_count,
        formula="Multiply together the number of actions of every state",
        hints=hints,
        wrong_answers=[summed_counts_answer],
        solution_lines=[
            f"A policy picks an action in each state. There are {' and '.join(group_descriptions)}.",
            Equation("policies", (" · ".join(factors),), policy_count),
        ],
    )
    return Solution(question, scenario.run)


def _parse_transition(world: World, arguments: str) -> tuple[int, int, int]:
    """Parse "state, action, next state". Both state names must contain the same number of commas."""
    fields = arguments.split(",")
    if len(fields) < 3 or len(fields) % 2 == 0:
        raise BadInput(f"the arguments must be 'state, action, next state', got {arguments[:40]!r}")
    next_state_start = len(fields) // 2 + 1
    cell, action = parse_state_action(world, ",".join(fields[:next_state_start]))
    next_cell = parse_cell_index(world, ",".join(fields[next_state_start:]))
    return cell, action, next_cell


def solve_model_entry(scenario: Scenario, symbol: str, arguments: str) -> Solution:
    """Solve T(s, a, s′) or R(s, a, s′), as `symbol` selects. In an empirical world, these are estimates."""
    world = scenario.config.world
    recording = scenario.config.recording
    cell, action, next_cell = _parse_transition(world, arguments)
    model = world.model
    if not world.legal_mask[cell, action]:
        question = Question("", ILLEGAL, solution_lines=[f"{world.actions[action]} is never taken there."])
        return Solution(question, scenario.run)

    next_cells = get_next_cells(world)
    outcomes = [index for index in model.get_outcome_range(cell, action) if next_cells[index] == next_cell]
    probability = float(model.probabilities[outcomes].sum())
    if symbol.lower() == "r":
        if not outcomes:
            raise BadInput(f"R({arguments}) is undefined, because the transition has probability 0")
        reward = float(model.probabilities[outcomes] @ model.rewards[outcomes] / probability)
        question = Question(
            "", reward, solution_lines=[Equation("R", ("the mean reward of that move",), reward)]
        )
        key = QuantityKey(QuantityKind.REWARD, reward, cell, action, next_cell)
        return Solution(question, scenario.run, key=key)

    if recording is not None and world.is_empirical:
        visit_count = int(((recording.state_indices == cell) & (recording.actions == action)).sum())
        question = _build_estimate_question(probability, visit_count)
    else:
        equation = Equation("T", ("the probability of that outcome",), probability)
        question = Question("", probability, solution_lines=[equation])
    key = QuantityKey(QuantityKind.TRANSITION_PROBABILITY, probability, cell, action, next_cell)
    return Solution(question, scenario.run, key=key)


def _build_estimate_question(probability: float, visit_count: int) -> Question:
    """Ask for `probability`, a relative frequency among `visit_count` visits to one state and action."""
    outcome_count = round(probability * visit_count)
    equation = build_equation("T̂ = {count(s,a,s′)}/{count(s,a)}", outcome_count, visit_count, probability)
    hints = [Question("count(s,a)", float(visit_count)), Question("count(s,a,s′)", float(outcome_count))]
    return replace(build_question(equation, [equation]), known_value_lines=(), hints=hints)
