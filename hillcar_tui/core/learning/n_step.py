"""n-step TD and n-step SARSA, whose target G is n discounted rewards plus γⁿ times the estimate after them.

An update is deferred until its n rewards are known. When the episode ends, the pending updates run in order.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    ExplanationLine,
    LineRole,
    TableEntry,
    TableKind,
    Term,
    build_equation,
    build_product_sum,
)
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    QCell,
    TableCell,
    Transition,
    get_learning_rate,
    record_update,
    store_q,
    store_v,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import EXPLORATION_SETTINGS, LEARNING_SETTINGS
from hillcar_tui.core.learning.sarsa import get_next_action_entry
from hillcar_tui.core.learning.td import TD, PolicyCell
from hillcar_tui.core.settings import MAX_N_STEPS
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionCounts, Record, Scratch, SettingField


class NStepUpdate(NamedTuple):
    old: float
    alpha: float
    step_count: float
    next_value: float
    sample: float
    new: float


def n_step(
    old: float, rewards: Sequence[float], next_value: float, alpha: float, gamma: float
) -> NStepUpdate:
    """G = r₁ + γ·r₂ + … + γⁿ·next_value for the n `rewards`, and the new value is (1 − α)·old + α·G."""
    g = next_value
    for k in range(len(rewards) - 1, -1, -1):
        g = rewards[k] + gamma * g
    new = (1 - alpha) * old + alpha * g
    return NStepUpdate(
        old=old, alpha=alpha, step_count=float(len(rewards)), next_value=next_value, sample=g, new=new
    )


class NStepState(AgentState):
    n: SettingField[int]
    reward_buffer: Scratch[Annotated[list[float], MAX_N_STEPS]]


class NStepQCell(QCell):
    update_counts: Annotated[ActionCounts, Key("updates")]


class NStepVCell(PolicyCell):
    update_count: Annotated[int, Key("updates")]


NStepAgent = Agent[NStepState, TableCell, Record]
NStepQAgent = Agent[NStepState, NStepQCell, Record]
NStepVAgent = Agent[NStepState, NStepVCell, Record]


def _has_n_rewards(state: NStepState) -> bool:
    return state.step - state.first_pending_step >= state.n


def _copy_pending_rewards(agent: NStepAgent) -> int:
    """Copy the rewards from `first_pending_step` onward to `reward_buffer`, and return their count."""
    state = agent.state
    reward_count = state.step - state.first_pending_step
    for offset in range(reward_count):
        state.reward_buffer[offset] = agent.trajectory[state.first_pending_step + offset].reward
    return reward_count


def _update_pending_q(agent: NStepQAgent) -> None:
    state = agent.state
    trajectory_step = agent.trajectory[state.first_pending_step]
    cell = agent.table[trajectory_step.cell]
    action = trajectory_step.action
    cell.update_counts[action] += 1

    next_cell_index = agent.trajectory[state.step].cell
    next_value = 0.0 if state.is_terminal else agent.table[next_cell_index].q[state.next_selection.action]
    rewards = state.reward_buffer[: _copy_pending_rewards(agent)]
    alpha = get_learning_rate(agent, cell.update_counts[action])
    update = n_step(cell.q[action], rewards, next_value, alpha, agent.config.gamma)
    store_q(agent, trajectory_step.cell, action, update.new)
    record_update(agent, state.first_pending_step, update)
    state.first_pending_step += 1


def _update_pending_v(agent: NStepVAgent) -> None:
    state = agent.state
    trajectory_step = agent.trajectory[state.first_pending_step]
    cell = agent.table[trajectory_step.cell]
    cell.update_count += 1

    next_value = 0.0 if state.is_terminal else agent.table[agent.trajectory[state.step].cell].v
    rewards = state.reward_buffer[: _copy_pending_rewards(agent)]
    alpha = get_learning_rate(agent, cell.update_count)
    update = n_step(cell.v, rewards, next_value, alpha, agent.config.gamma)
    store_v(agent, trajectory_step.cell, trajectory_step.action, update.new)
    record_update(agent, state.first_pending_step, update)
    state.first_pending_step += 1


def _apply_n_step_sarsa_update(agent: NStepQAgent, transition: Transition) -> None:
    if _has_n_rewards(agent.state):
        _update_pending_q(agent)


def _apply_n_step_td_update(agent: NStepVAgent, transition: Transition) -> None:
    if _has_n_rewards(agent.state):
        _update_pending_v(agent)


def _explain_n_step_update(
    update: NStepUpdate | None, agent: NStepAgent, table: TableKind, read_entry: TableEntry | None
) -> list[ExplanationLine]:
    state = agent.state
    if update is None:
        return [f"The first update waits for {format_count(state.n, 'reward')}, and has {state.step} so far."]

    gamma = agent.config.gamma
    step_count = int(update.step_count)
    factor_pairs: list[tuple[float, float | Term]] = []
    for k in range(min(step_count, MAX_DISPLAYED_SUMMANDS + 1)):
        factor_pairs.append((gamma**k, agent.trajectory[state.updated_step + k].reward))
    if read_entry is not None:
        factor_pairs.append((gamma**step_count, Term(table.value, update.next_value, read_entry)))

    symbol = table.entry_symbol
    update_equation = build_equation(
        f"{symbol} ← {{(1−α)}}·{{{symbol}}} + {{α}}·{{G}}",
        1 - update.alpha,
        update.old,
        update.alpha,
        update.sample,
        update.new,
        role=LineRole.UPDATE,
        table=table,
    )
    return [update_equation, build_product_sum("G", factor_pairs, update.sample)]


def _explain_n_step_sarsa_update(
    update: NStepUpdate | None, agent: NStepAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    return _explain_n_step_update(update, agent, TableKind.Q, get_next_action_entry(agent))


def _explain_n_step_td_update(
    update: NStepUpdate | None, agent: NStepAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    read_entry = None
    if not agent.state.is_terminal:
        read_entry = TableEntry(agent.trajectory[agent.state.step].cell)
    return _explain_n_step_update(update, agent, TableKind.V, read_entry)


N_STEP_SARSA = Learner(
    title="n-step SARSA",
    setting_names=(*LEARNING_SETTINGS, *EXPLORATION_SETTINGS, "n"),
    apply_update=_apply_n_step_sarsa_update,
    apply_deferred_update=_update_pending_q,
    needs_next_action=True,
    update_type=NStepUpdate,
    explain_update=_explain_n_step_sarsa_update,
    state_type=NStepState,
    cell_type=NStepQCell,
)
N_STEP_TD = replace(
    TD,
    title="n-step TD",
    setting_names=(*TD.setting_names, "n"),
    apply_update=_apply_n_step_td_update,
    apply_deferred_update=_update_pending_v,
    update_type=NStepUpdate,
    explain_update=_explain_n_step_td_update,
    state_type=NStepState,
    cell_type=NStepVCell,
)
