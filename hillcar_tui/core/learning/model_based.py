"""Model-based learning: estimate T and R from outcome counts, then plan on that model.

The displayed values are the exact solution of the estimated model. To select actions between solves, the
agent keeps a running estimate of Q, which it refreshes with one backup of the latest (s, a).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    ExplanationLine,
    SumEquation,
    Summand,
    Term,
    build_equation,
)
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    QCell,
    TableCell,
    Transition,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import EXPLORATION_SETTINGS, AgentArrays
from hillcar_tui.core.planning.value_iteration import solve_model
from hillcar_tui.core.process import Problem
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionCounts, Record, UnsignedIndex, get_field_name

NULL_INDEX = 0
"""The outcomes of each (s, a) form a linked list in the memory. Record 0 is unused, and terminates a list."""


class TransitionEstimate(NamedTuple):
    outcome_count: float
    visit_count: float
    probability: float


def estimate_transition_probability(outcome_count: int, visit_count: int) -> TransitionEstimate:
    """T̂(s,a,s′) = count(s,a,s′)/count(s,a). R̂ is likewise the mean of the observed rewards."""
    return TransitionEstimate(float(outcome_count), float(visit_count), outcome_count / visit_count)


class ModelCell(QCell):
    outcome_list_heads: Annotated[ActionCounts, Key("outcomes")]
    """For each action, the memory index of the first record in its list of outcomes."""


class ObservedOutcome(Record):
    """The statistics of one outcome of an (s, a), as a node of that pair's linked list."""

    pair_index: Annotated[UnsignedIndex, Key("pair")]
    next_state: Annotated[UnsignedIndex, Key("target")]
    """The next state, or the state count if the episode terminated."""
    next_index: Annotated[UnsignedIndex, Key("link")]
    count: Annotated[int, Key("count")]
    reward_sum: Annotated[float, Key("rewards")]


ModelAgent = Agent[AgentState, ModelCell, ObservedOutcome]


def _find_or_insert_outcome(agent: ModelAgent, state: int, action: int, next_state: int) -> int:
    """Return the memory index of an outcome. A new outcome is inserted at the head of its list."""
    cell = agent.table[state]
    index = cell.outcome_list_heads[action]
    while index != NULL_INDEX and agent.memory[index].next_state != next_state:
        index = agent.memory[index].next_index
    if index == NULL_INDEX:
        index = agent.state.memory_count + 1
        agent.state.memory_count = index
        outcome = agent.memory[index]
        outcome.pair_index = state * len(cell.q) + action
        outcome.next_state = next_state
        outcome.next_index = cell.outcome_list_heads[action]
        cell.outcome_list_heads[action] = index
    return index


def _apply_model_update(agent: ModelAgent, transition: Transition) -> None:
    """Count the transition's outcome, and back up Q(s,a) through the estimated model."""
    action = transition.action
    cell = agent.table[transition.state]
    terminal_state = len(agent.table)
    next_state = terminal_state if transition.terminal else transition.next_state
    observed_outcome = agent.memory[_find_or_insert_outcome(agent, transition.state, action, next_state)]
    observed_outcome.count += 1
    observed_outcome.reward_sum += transition.reward

    target_sum = 0.0
    index = cell.outcome_list_heads[action]
    while index != NULL_INDEX:
        outcome = agent.memory[index]
        next_value = 0.0 if outcome.next_state == terminal_state else max(agent.table[outcome.next_state].q)
        target_sum += outcome.reward_sum + outcome.count * agent.config.gamma * next_value
        index = outcome.next_index
    visit_count = cell.visit_counts[action]
    store_q(agent, transition.state, action, target_sum / visit_count)
    record_update(
        agent, transition.step_index, estimate_transition_probability(observed_outcome.count, visit_count)
    )


def _iterate_outcomes(agent: ModelAgent, state: int, action: int) -> Iterator[ObservedOutcome]:
    index = agent.table[state].outcome_list_heads[action]
    while index != NULL_INDEX:
        yield agent.memory[index]
        index = agent.memory[index].next_index


def _build_ratio_equation(name: str, numerator: float, denominator: float) -> SumEquation:
    ratio = Summand((Term("", numerator), "/", Term("", denominator)))
    return SumEquation(name, [ratio], numerator / denominator)


def _explain_model_update(
    estimate: TransitionEstimate, agent: ModelAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    lines: list[ExplanationLine] = [build_equation("T̂(s,a,s′) = {count(s,a,s′)}/{count(s,a)}", *estimate)]
    outcomes = list(_iterate_outcomes(agent, transition.state, transition.action))
    outcomes.sort(key=lambda outcome: -outcome.count)
    for outcome in outcomes[:MAX_DISPLAYED_SUMMANDS]:
        is_terminal = outcome.next_state == world.state_count
        outcome_name = "the end" if is_terminal else world.cell_name(outcome.next_state)
        lines.append(_build_ratio_equation(f"to {outcome_name}: T̂", outcome.count, estimate.visit_count))
        lines.append(_build_ratio_equation(f"to {outcome_name}: R̂", outcome.reward_sum, outcome.count))
    return lines


def _get_sorted_outcomes(arrays: AgentArrays) -> Array:
    """Return the observed outcomes, sorted by (s, a) and then by next state."""
    outcome_count = arrays.state[get_field_name(AgentState.memory_count)]
    outcomes = arrays.memory[1 : outcome_count + 1]
    pair_indices = outcomes[get_field_name(ObservedOutcome.pair_index)]
    next_states = outcomes[get_field_name(ObservedOutcome.next_state)]
    return outcomes[np.lexsort((next_states, pair_indices))]


def _solve_estimated_model(arrays: AgentArrays, problem: Problem) -> Tables:
    """Return the tables that value iteration computes for the estimated model."""
    world = problem.world
    visit_counts = arrays.table[get_field_name(TableCell.visit_counts)]
    outcomes = _get_sorted_outcomes(arrays)
    pair_indices = outcomes[get_field_name(ObservedOutcome.pair_index)]
    next_states = outcomes[get_field_name(ObservedOutcome.next_state)]
    outcome_counts = outcomes[get_field_name(ObservedOutcome.count)]
    states, actions = np.divmod(pair_indices, len(world.actions))
    probabilities = outcome_counts / visit_counts[states, actions]
    mean_rewards = outcomes[get_field_name(ObservedOutcome.reward_sum)] / outcome_counts

    # An unvisited pair terminates with the reward `initial`, so that its Q keeps the initial value.
    unvisited_pairs = np.flatnonzero(world.legal_mask & (visit_counts == 0))
    unvisited_count = len(unvisited_pairs)
    model = TransitionModel.from_outcomes(
        shape=(world.state_count, len(world.actions)),
        pair_indices=np.concatenate([pair_indices, unvisited_pairs]),
        next_states=np.concatenate([next_states, np.full(unvisited_count, world.state_count)]),
        probabilities=np.concatenate([probabilities, np.ones(unvisited_count)]),
        rewards=np.concatenate([mean_rewards, np.full(unvisited_count, problem.settings.initial)]),
    )
    records = np.rec.fromarrays([states, actions, next_states, outcome_counts, probabilities, mean_rewards])
    return replace(solve_model(model, problem.settings.gamma), model=records)


def _get_memory_size(problem: Problem) -> int:
    """Return an upper bound on the number of distinct outcomes, plus one for the record at NULL_INDEX."""
    if problem.recording is None:
        return 1 + problem.world.max_outcome_count
    return 1 + len(problem.recording.episode_end_mask)


MODEL_BASED = Learner(
    title="Model-based learning",
    setting_names=("episodes", "gamma", "initial", *EXPLORATION_SETTINGS),
    apply_update=_apply_model_update,
    update_type=TransitionEstimate,
    explain_update=_explain_model_update,
    cell_type=ModelCell,
    memory_type=ObservedOutcome,
    get_memory_size=_get_memory_size,
    build_tables=_solve_estimated_model,
    has_table_policy=True,
    has_estimated_model=True,
)
