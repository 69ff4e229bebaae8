"""Eligibility traces: the TD error δ of a transition also updates the episode's earlier (s, a) pairs."""

from dataclasses import replace
from typing import NamedTuple

from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.core.equations import (
    ExplanationLine,
    LineRole,
    TableEntry,
    TableKind,
    TermRole,
    build_equation,
)
from hillcar_tui.core.learning.agent import (
    DIVERGENCE_THRESHOLD,
    Agent,
    AgentState,
    QCell,
    Transition,
    get_learning_rate,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import EXPLORATION_SETTINGS, LEARNING_SETTINGS
from hillcar_tui.core.learning.one_step import find_best_next_entry
from hillcar_tui.core.learning.sarsa import explain_next_action, get_next_action_entry
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.primitives import assume_unsigned
from hillcar_tui.jit.records import ActionCounts, ActionRow, Record, Scratch, SettingField

MIN_TRACE = 1e-8
"""A trace at or below this value is treated as zero."""


def compute_td_error(q: ActionRow, a: int, r: float, next_value: float, gamma: float) -> float:
    """δ = r + γ·next_value − Q(s,a). `next_value` is max Q(s′,·) for Q(λ), and Q(s′,a′) for SARSA(λ)."""
    return r + gamma * next_value - q[a]


def compute_traced_q(q: ActionRow, a: int, delta: float, trace: float, alpha: float) -> float:
    """Q(s,a) ← Q(s,a) + α·δ·trace. A pair that was last visited k steps ago has the trace (γλ)^k."""
    return q[a] + alpha * delta * trace


class TraceUpdate(NamedTuple):
    old: float
    alpha: float
    reward: float
    gamma: float
    next_value: float
    delta: float
    new: float
    updated_pair_count: float
    """The number of distinct (s, a) pairs that δ updated, including the current one."""


class TraceAgentState(AgentState):
    lambda_: SettingField[float]


class TraceCell(QCell):
    update_ticks: Scratch[ActionCounts]
    """For each action, the tick of its last update, which limits a repeated pair to one update per tick."""


TraceAgent = Agent[TraceAgentState, TraceCell, Record]


def _apply_trace_update(agent: TraceAgent, transition: Transition, next_value: float) -> None:
    """Apply δ to this transition and the earlier ones. Traces are not stored, but recomputed backward."""
    state = agent.state
    gamma = agent.config.gamma
    current_cell = agent.table[transition.state]
    old = current_cell.q[transition.action]
    delta = compute_td_error(current_cell.q, transition.action, transition.reward, next_value, gamma)
    state.has_diverged = abs(delta) > DIVERGENCE_THRESHOLD

    trace = 1.0
    trace_decay = gamma * state.lambda_
    updated_pair_count = 0.0
    tick = state.tick
    for step in range(transition.step_index, state.first_pending_step - 1, -1):
        trajectory_step = agent.trajectory[assume_unsigned(step)]
        cell_index = trajectory_step.cell
        action = trajectory_step.action
        cell = agent.table[cell_index]
        if cell.update_ticks[action] != tick:
            cell.update_ticks[action] = tick
            alpha = get_learning_rate(agent, cell.visit_counts[action])
            store_q(agent, cell_index, action, compute_traced_q(cell.q, action, delta, trace, alpha))
            updated_pair_count += 1
        trace *= trace_decay
        if trace <= MIN_TRACE:
            break

    update = TraceUpdate(
        old=old,
        alpha=get_learning_rate(agent, current_cell.visit_counts[transition.action]),
        reward=transition.reward,
        gamma=gamma,
        next_value=next_value,
        delta=delta,
        new=current_cell.q[transition.action],
        updated_pair_count=updated_pair_count,
    )
    record_update(agent, transition.step_index, update)


def _apply_sarsa_lambda_update(agent: TraceAgent, transition: Transition) -> None:
    next_value = (
        0.0
        if transition.terminal
        else agent.table[transition.next_state].q[agent.state.next_selection.action]
    )
    _apply_trace_update(agent, transition, next_value)


def _apply_q_lambda_update(agent: TraceAgent, transition: Transition) -> None:
    """Apply Watkins's Q(λ), in which a non-greedy action resets the traces of the earlier steps."""
    q = agent.table[transition.state].q
    if q[transition.action] < max(q):
        agent.state.first_pending_step = transition.step_index
    next_value = 0.0 if transition.terminal else max(agent.table[transition.next_state].q)
    _apply_trace_update(agent, transition, next_value)


def _explain_trace_update(
    update: TraceUpdate,
    agent: TraceAgent,
    next_value_symbol: str,
    read_entry: TableEntry | None,
    read_role: TermRole,
) -> list[ExplanationLine]:
    td_error_equation = build_equation(
        f"δ = {{r}} + {{γ}}·{{{next_value_symbol}}} − {{Q(s,a)}}",
        update.reward,
        update.gamma,
        update.next_value,
        update.old,
        update.delta,
        read_entries={next_value_symbol: read_entry},
        read_role=read_role,
    )
    update_equation = build_equation(
        "Q(s,a) ← {Q(s,a)} + {α}·{δ}",
        update.old,
        update.alpha,
        update.delta,
        update.new,
        role=LineRole.UPDATE,
        table=TableKind.Q,
    )
    earlier_pairs_text = format_count(int(update.updated_pair_count) - 1, "earlier move")
    trace_decay_text = format_number(update.gamma * agent.state.lambda_)
    summary = f"δ also corrects {earlier_pairs_text}, fading by γλ = {trace_decay_text} a step."
    return [td_error_equation, update_equation, summary]


def _explain_q_lambda_update(
    update: TraceUpdate, agent: TraceAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    read_entry = find_best_next_entry(agent, transition, update.old)
    return _explain_trace_update(update, agent, "max Q(s′,·)", read_entry, TermRole.MAX_NEXT_VALUE)


def _explain_sarsa_lambda_update(
    update: TraceUpdate, agent: TraceAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    read_entry = get_next_action_entry(agent)
    lines = _explain_trace_update(update, agent, "Q(s′,a′)", read_entry, TermRole.NEXT_VALUE)
    return [*lines, *explain_next_action(agent, world)]


Q_LAMBDA = Learner(
    title="Q(λ)",
    setting_names=(*LEARNING_SETTINGS, *EXPLORATION_SETTINGS, "lambda"),
    apply_update=_apply_q_lambda_update,
    update_type=TraceUpdate,
    explain_update=_explain_q_lambda_update,
    state_type=TraceAgentState,
    cell_type=TraceCell,
)
SARSA_LAMBDA = replace(
    Q_LAMBDA,
    title="SARSA(λ)",
    apply_update=_apply_sarsa_lambda_update,
    explain_update=_explain_sarsa_lambda_update,
    needs_next_action=True,
)
