"""TD learning of a fixed policy's value: V(s) ← (1 − α)·V(s) + α·(r + γ·V(s′))."""

from typing import Annotated

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.episode import TrajectoryStep
from hillcar_tui.core.equations import ExplanationLine, TableEntry, TableKind
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    Transition,
    VCell,
    get_learning_rate,
    record_update,
    store_v,
)
from hillcar_tui.core.learning.exploration import FixedPolicy
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import LEARNING_SETTINGS, AgentArrays
from hillcar_tui.core.learning.one_step import Update, build_update_equation
from hillcar_tui.core.process import Problem
from hillcar_tui.core.value_tables import Tables, find_deterministic_actions
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.primitives import copy_row
from hillcar_tui.jit.records import ActionRow, Record, get_field_name


def td(v: float, r: float, v_next: float, alpha: float, gamma: float) -> Update:
    sample = r + gamma * v_next
    new = (1 - alpha) * v + alpha * sample
    return Update(v, alpha, r, gamma, v_next, sample, new)


class PolicyCell(VCell):
    policy: Annotated[ActionRow, Key("policy")]


PolicyAgent = Agent[AgentState, PolicyCell, Record]


def get_next_value_entry(transition: Transition) -> TableEntry | None:
    """Return the entry V(s′), or None if s′ is terminal."""
    if transition.terminal:
        return None
    return TableEntry(transition.next_state)


def _apply_td_update(agent: PolicyAgent, transition: Transition) -> None:
    cell = agent.table[transition.state]
    v_next = 0.0 if transition.terminal else agent.table[transition.next_state].v
    alpha = get_learning_rate(agent, sum(cell.visit_counts))
    update = td(cell.v, transition.reward, v_next, alpha, agent.config.gamma)
    store_v(agent, transition.state, transition.action, update.new)
    record_update(agent, transition.step_index, update)


def _explain_td_update(
    update: Update, agent: PolicyAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    return [build_update_equation(update, TableKind.V, "V(s′)", get_next_value_entry(transition))]


def _write_action_probabilities(agent: PolicyAgent, trajectory_step: TrajectoryStep, out: ActionRow) -> None:
    copy_row(agent.table[trajectory_step.cell].policy, out)


def _get_start_value(agent: PolicyAgent) -> float:
    return agent.table[agent.trajectory[0].cell].v


def initialize_v(arrays: AgentArrays, problem: Problem) -> None:
    initial_values = np.where(problem.world.nonterminal_mask, problem.settings.initial, 0.0)
    arrays.table[get_field_name(VCell.v)] = initial_values


def initialize_policy(arrays: AgentArrays, problem: Problem) -> None:
    arrays.table[get_field_name(PolicyCell.policy)] = problem.policy


def _initialize_arrays(arrays: AgentArrays, problem: Problem) -> None:
    initialize_v(arrays, problem)
    initialize_policy(arrays, problem)


def _build_tables(arrays: AgentArrays, problem: Problem) -> Tables:
    probabilities = arrays.table[get_field_name(PolicyCell.policy)].copy()
    return Tables(
        values=arrays.table[get_field_name(VCell.v)].copy(),
        q=None,
        policy=find_deterministic_actions(probabilities),
        probabilities=probabilities,
    )


TD = Learner(
    title="TD learning",
    setting_names=(*LEARNING_SETTINGS, "policy"),
    has_q=False,
    needs_policy=True,
    apply_update=_apply_td_update,
    update_type=Update,
    explain_update=_explain_td_update,
    write_action_values=_write_action_probabilities,
    create_exploration=lambda settings: FixedPolicy(),
    estimate_start_value=_get_start_value,
    cell_type=PolicyCell,
    initialize_arrays=_initialize_arrays,
    build_tables=_build_tables,
    has_table_policy=True,
)
"""Direct evaluation and n-step TD are declared as copies of this learner, with other updates."""
