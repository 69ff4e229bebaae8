"""The Bellman backup: Q(s,a) = Σ T(s,a,s′)·(R + γ·V(s′)) and V(s) = max Q(s,·).

An array `v` holds V(s) for each state, followed by a 0 for the terminal state.
"""

import math

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    ExplanationLine,
    SumEquation,
    Summand,
    TableEntry,
    Term,
    TermRole,
)
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.worlds.layout_inference import parse_numeric_names
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.dispatch import SECONDS_PER_BACKUP_TERM, execute_kernel, get_compiled_kernel
from hillcar_tui.jit.primitives import assume_unsigned

CURRENT_SWEEP = 0
"""The index in `residuals` of the largest change of a value in the sweep in progress."""
LAST_COMPLETE_SWEEP = 1
"""The index in `residuals` of the largest change of a value in the last complete sweep."""
NO_EARLY_STOP = -1.0
"""A tolerance that no residual can meet."""

MAX_EXPLAINED_ACTIONS = 6
TRUNCATED_ACTION_COUNT = 3
"""The number of best actions that are explained if a state has more than MAX_EXPLAINED_ACTIONS."""
TRUNCATED_OUTCOME_COUNT = 3
"""The number of most probable outcomes that are listed if a sum has more than MAX_DISPLAYED_SUMMANDS."""


def _compute_outcome_value(model: TransitionModel, gamma: float, v: Array, outcome_index: int) -> float:
    """Return R + γ·V(s′) for one outcome."""
    return model.rewards[outcome_index] + gamma * v[model.next_states[outcome_index]]


def compute_action_value(model: TransitionModel, gamma: float, v: Array, pair_index: int) -> float:
    """Return Q(s,a) for `pair_index` = s·A + a, or −∞ if the action is illegal."""
    if model.has_one_outcome_per_pair:
        return _compute_outcome_value(model, gamma, v, pair_index)
    outcome_index = model.offsets[pair_index]
    end_index = model.offsets[pair_index + 1]
    q = 0.0 if outcome_index < end_index else -math.inf
    while outcome_index < end_index:
        q += model.probabilities[outcome_index] * _compute_outcome_value(model, gamma, v, outcome_index)
        outcome_index += 1
    return q


def compute_backup(model: TransitionModel, gamma: float, v: Array, state: int) -> float:
    """Return max Q(state,·), or 0 if `state` has no legal action."""
    first_pair_index = state * len(model.actions)
    max_q = compute_action_value(model, gamma, v, first_pair_index)
    for action in range(1, len(model.actions)):
        max_q = max(max_q, compute_action_value(model, gamma, v, first_pair_index + action))
    return max_q if model.has_one_outcome_per_pair or max_q > -math.inf else 0.0


def _run_backup_kernel(
    model: TransitionModel,
    gamma: float,
    tables: Array,
    residuals: Array,
    completed_count: int,
    backup_count: int,
    tolerance: float,
) -> int:
    state_count = len(tables[0]) - 1
    target_count = completed_count + backup_count
    while completed_count < target_count:
        sweep_index, start_state = divmod(completed_count, state_count)
        old_values = tables[sweep_index % len(tables)]
        new_values = tables[(sweep_index + 1) % len(tables)]
        end_state = min(state_count, start_state + target_count - completed_count)
        residual = residuals[CURRENT_SWEEP] if start_state else 0.0
        for index in range(start_state, end_state):
            state = assume_unsigned(index)
            value = compute_backup(model, gamma, old_values, state)
            residual = max(residual, abs(value - old_values[state]))
            new_values[state] = value
        residuals[CURRENT_SWEEP] = residual
        completed_count += end_state - start_state
        if end_state == state_count:
            residuals[LAST_COMPLETE_SWEEP] = residual
            if residual <= tolerance:
                break
    return completed_count


def run_backups(
    model: TransitionModel,
    gamma: float,
    tables: Array,
    residuals: Array,
    completed_count: int,
    backup_count: int,
    tolerance: float = NO_EARLY_STOP,
) -> int:
    """Run `backup_count` more backups after the first `completed_count`, and return the new total.

    Stop early after a sweep that changes no value by more than `tolerance`. Sweep k + 1 reads only V_k,
    which is row k % len(tables) of `tables`. Both entries of `residuals` are updated in place.
    """
    term_count = backup_count / model.state_count * len(model.next_states)
    return execute_kernel(
        _run_backup_kernel,
        model,
        gamma,
        tables,
        residuals,
        int(completed_count),
        int(backup_count),
        tolerance,
        estimated_seconds=term_count * SECONDS_PER_BACKUP_TERM,
    )


def estimate_backup_seconds(model: TransitionModel) -> float:
    """Return the duration of one backup in the interpreter, or 0 if the kernel is compiled."""
    # Only the types of these arguments matter, since they identify the compiled kernel.
    if get_compiled_kernel(_run_backup_kernel, model, 1.0, np.zeros((1, 1)), np.zeros(2), 0, 0, 0.0):
        return 0.0
    return SECONDS_PER_BACKUP_TERM * len(model.next_states) / model.state_count


def _fill_q_values(model: TransitionModel, gamma: float, v: Array, q: Array) -> None:
    for pair_index in range(len(q)):
        q[pair_index] = compute_action_value(model, gamma, v, pair_index)


def compute_q_table(model: TransitionModel, gamma: float, v: Array) -> Array:
    """Return Q[s, a] by a one-step lookahead on `v`."""
    q = np.empty(model.state_count * model.action_count)
    estimated_seconds = len(model.next_states) * SECONDS_PER_BACKUP_TERM
    execute_kernel(_fill_q_values, model, gamma, v, q, estimated_seconds=estimated_seconds)
    return q.reshape(model.state_count, model.action_count)


def compute_expectation(model: TransitionModel, v: Array) -> Array:
    """Return Σ T(s,a,s′)·v(s′) for each state and action."""
    zero_reward_model = model._replace(rewards=np.zeros_like(model.rewards))
    return compute_q_table(zero_reward_model, 1.0, v)


def _build_outcome_summand(world: World, gamma: float, v: Array, outcome_index: int) -> Summand:
    """Return T·(R + γ·V(s′)) for one outcome."""
    model = world.model
    next_state = int(model.next_states[outcome_index])
    if next_state == model.state_count:
        read_entry = None
        outcome_name = "the end"
        note = outcome_name
    else:
        read_entry = TableEntry(next_state)
        outcome_name = world.cell_name(next_state)
        note = f"s′ {outcome_name}"
    probability = Term("T", model.probabilities[outcome_index], role=TermRole.TRANSITION_PROBABILITY)
    reward = Term("R", model.rewards[outcome_index])
    discount = Term("γ", gamma, role=TermRole.DISCOUNT)
    next_value = Term("V", v[next_state], read_entry, TermRole.OUTCOME_VALUE)
    parts = (probability, "·(", reward, " + ", discount, "·", next_value, ")")
    return Summand(parts, note, outcome_name)


def _select_displayed_outcomes(model: TransitionModel, outcomes: range, truncated_count: int) -> list[int]:
    """Return all of `outcomes`, or the `truncated_count` most probable if there are too many to display."""
    if len(outcomes) <= MAX_DISPLAYED_SUMMANDS:
        return list(outcomes)
    order = np.argsort(-model.probabilities[outcomes.start : outcomes.stop], kind="stable")
    return [outcomes[index] for index in order[:truncated_count]]


def _describe_omitted_actions(q_values: list[float]) -> str:
    min_text = format_number(min(q_values))
    max_text = format_number(max(q_values))
    range_text = min_text if min_text == max_text else f"between {min_text} and {max_text}"
    return f"The other {len(q_values)} actions come to {range_text}."


def explain_q_values(
    world: World, gamma: float, v: Array, state: int, actions: list[int] | None = None
) -> list[ExplanationLine]:
    """Return the sum for Q(state, a) for each of `actions`. The default is every legal action, best first."""
    model = world.model

    def compute_q(action: int) -> float:
        return compute_action_value(model, gamma, v, state * model.action_count + action)

    if not actions:
        legal_actions = np.flatnonzero(world.legal_mask[state]).tolist()
        actions = sorted(legal_actions, key=compute_q, reverse=True)
    displayed_actions = actions
    truncated_outcome_count = TRUNCATED_OUTCOME_COUNT
    if len(actions) > MAX_EXPLAINED_ACTIONS:
        displayed_actions = actions[:TRUNCATED_ACTION_COUNT]
        truncated_outcome_count = 1

    # Without a prefix, a numeric action name would give a line such as "0 = 5".
    prefix = "" if parse_numeric_names(world.actions) is None else "action "
    name_width = max((len(world.actions[action]) for action in displayed_actions), default=0)
    lines: list[ExplanationLine] = []
    for action in displayed_actions:
        outcomes = model.get_outcome_range(state, action)
        displayed_outcomes = _select_displayed_outcomes(model, outcomes, truncated_outcome_count)
        equation = SumEquation(
            name=f"{prefix}{world.actions[action]:>{name_width}}".lstrip(),
            summands=[_build_outcome_summand(world, gamma, v, index) for index in displayed_outcomes],
            result=compute_q(action),
            omitted_count=len(outcomes) - len(displayed_outcomes),
            action=action,
            name_width=name_width,
        )
        lines.append(equation)
    if omitted_actions := actions[len(displayed_actions) :]:
        lines.append(_describe_omitted_actions([compute_q(action) for action in omitted_actions]))
    return lines
