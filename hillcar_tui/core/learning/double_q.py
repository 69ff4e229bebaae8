"""Double Q-learning: Q₁(s,a) ← (1 − α)·Q₁(s,a) + α·(r + γ·Q₂(s′, argmax Q₁(s′,·))), or vice versa."""

from typing import Annotated, NamedTuple

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.action_selection import argmax
from hillcar_tui.core.equations import ExplanationLine, TableEntry, TableKind
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    QCell,
    Transition,
    draw_uniform,
    get_learning_rate,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import AgentArrays, initialize_q
from hillcar_tui.core.learning.one_step import Update, build_update_equation
from hillcar_tui.core.process import Problem
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionRow, Record, get_field_name

TABLE_SYMBOLS = ("Q₁", "Q₂")


class DoubleQUpdate(NamedTuple):
    table_index: float
    best_next_action: float
    old: float
    alpha: float
    reward: float
    gamma: float
    next_value: float
    new: float


def double_q(
    q_rows: list[ActionRow],
    table_index: int,
    action: int,
    reward: float,
    next_q_rows: list[ActionRow],
    terminal: bool,
    alpha: float,
    gamma: float,
) -> DoubleQUpdate:
    """Update table `table_index`, which selects the greedy next action. The other table evaluates it.

    `q_rows` holds the row Q(s,·) of both tables, and `next_q_rows` holds their rows Q(s′,·).
    """
    old = q_rows[table_index][action]
    best_next_action = argmax(next_q_rows[table_index])
    next_value = 0.0 if terminal else next_q_rows[1 - table_index][best_next_action]
    new = (1 - alpha) * old + alpha * (reward + gamma * next_value)
    return DoubleQUpdate(
        table_index=float(table_index),
        best_next_action=float(best_next_action),
        old=old,
        alpha=alpha,
        reward=reward,
        gamma=gamma,
        next_value=next_value,
        new=new,
    )


class DoubleQCell(QCell):
    """A cell's row of both tables. `q`, which the behaviour policy reads, is their mean."""

    q_rows: Annotated[list[list[float]], 2, "actions", Key("pair")]
    update_counts: Annotated[list[list[int]], 2, "actions", Key("updates")]


DoubleQAgent = Agent[AgentState, DoubleQCell, Record]


def _apply_double_q_update(agent: DoubleQAgent, transition: Transition) -> None:
    """Update one of the two Q-tables, chosen at random, and store their mean as the behaviour Q."""
    action = transition.action
    cell = agent.table[transition.state]

    table_index = int(draw_uniform(agent) < 0.5)
    cell.update_counts[table_index][action] += 1
    alpha = get_learning_rate(agent, cell.update_counts[table_index][action])

    update = double_q(
        q_rows=cell.q_rows,
        table_index=table_index,
        action=action,
        reward=transition.reward,
        next_q_rows=agent.table[transition.next_state].q_rows,
        terminal=transition.terminal,
        alpha=alpha,
        gamma=agent.config.gamma,
    )
    cell.q_rows[table_index][action] = update.new

    mean_q = (cell.q_rows[0][action] + cell.q_rows[1][action]) / 2
    store_q(agent, transition.state, action, mean_q)
    record_update(agent, transition.step_index, update)


def _explain_double_q_update(
    update: DoubleQUpdate, agent: DoubleQAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    table_index = int(update.table_index)
    table_symbol = TABLE_SYMBOLS[table_index]
    entry_symbol = f"{table_symbol}(s,a)"
    next_value_symbol = f"{TABLE_SYMBOLS[1 - table_index]}(s′,a*)"

    read_entry = None
    next_action_clause = ""
    if not transition.terminal:
        best_next_action = int(update.best_next_action)
        read_entry = TableEntry(transition.next_state, best_next_action)
        next_action_clause = f", whose best next action a* is {world.actions[best_next_action]}"

    one_step_update = Update(
        old=update.old,
        alpha=update.alpha,
        reward=update.reward,
        gamma=update.gamma,
        next_value=update.next_value,
        sample=update.reward + update.gamma * update.next_value,
        new=update.new,
    )
    equation = build_update_equation(
        one_step_update, TableKind.Q, next_value_symbol, read_entry, entry_symbol=entry_symbol
    )
    return [equation, f"A coin chose {table_symbol}{next_action_clause}. Q is their mean."]


def _initialize_arrays(arrays: AgentArrays, problem: Problem) -> None:
    initialize_q(arrays, problem)
    arrays.table[get_field_name(DoubleQCell.q_rows)] = arrays.table[get_field_name(QCell.q)][:, None]


DOUBLE_Q = Learner(
    title="Double Q-learning",
    apply_update=_apply_double_q_update,
    update_type=DoubleQUpdate,
    explain_update=_explain_double_q_update,
    cell_type=DoubleQCell,
    initialize_arrays=_initialize_arrays,
)
