"""Dyna-Q: Q-learning on each real transition, and then on stored transitions that are sampled uniformly."""

from typing import Annotated

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.equations import ExplanationLine
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    QCell,
    Transition,
    draw_uniform,
    get_learning_rate,
    get_next_q_row,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import EXPLORATION_SETTINGS, LEARNING_SETTINGS
from hillcar_tui.core.learning.one_step import Update
from hillcar_tui.core.learning.q_learning import explain, q_learning
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionCounts, Record, SettingField, UnsignedIndex


class DynaState(AgentState):
    planning: SettingField[int]
    """The number of planning steps per real transition."""


class DynaCell(QCell):
    memory_indices: Annotated[ActionCounts, Key("slot")]
    """For each action, the index of its stored transition in `Agent.memory`."""


class StoredTransition(Record):
    """The latest outcome of one (s, a)."""

    state: Annotated[UnsignedIndex, Key("s")]
    action: Annotated[UnsignedIndex, Key("a")]
    reward: Annotated[float, Key("r")]
    next_state: Annotated[UnsignedIndex, Key("s_next")]
    terminal: Annotated[bool, Key("terminal")]


DynaAgent = Agent[DynaState, DynaCell, StoredTransition]


def _apply_q_learning_update(agent: DynaAgent, transition: Transition) -> Update:
    cell = agent.table[transition.state]
    alpha = get_learning_rate(agent, cell.visit_counts[transition.action])
    q_next = get_next_q_row(agent, transition)
    update = q_learning(cell.q, transition.action, transition.reward, q_next, alpha, agent.config.gamma)
    store_q(agent, transition.state, transition.action, update.new)
    return update


def _store_transition(agent: DynaAgent, transition: Transition) -> None:
    cell = agent.table[transition.state]
    if cell.visit_counts[transition.action] == 1:
        cell.memory_indices[transition.action] = agent.state.memory_count
        agent.state.memory_count += 1
    stored_transition = agent.memory[cell.memory_indices[transition.action]]
    stored_transition.state = transition.state
    stored_transition.action = transition.action
    stored_transition.reward = transition.reward
    stored_transition.next_state = transition.next_state
    stored_transition.terminal = transition.terminal


def _apply_dyna_update(agent: DynaAgent, transition: Transition) -> None:
    update = _apply_q_learning_update(agent, transition)
    record_update(agent, transition.step_index, update)
    _store_transition(agent, transition)
    for _ in range(agent.state.planning):
        stored_transition = agent.memory[int(draw_uniform(agent) * agent.state.memory_count)]
        simulated_transition = Transition(
            step_index=transition.step_index,
            state=stored_transition.state,
            action=stored_transition.action,
            reward=stored_transition.reward,
            next_state=stored_transition.next_state,
            terminal=stored_transition.terminal,
        )
        _apply_q_learning_update(agent, simulated_transition)


def _explain_dyna_update(
    update: Update, agent: DynaAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    planning_text = format_count(agent.state.planning, "more update")
    memory_text = format_count(agent.state.memory_count, "remembered move")
    return [*explain(update, agent, transition, world), f"Then {planning_text}, drawn from {memory_text}."]


DYNA_Q = Learner(
    title="Dyna-Q",
    setting_names=(*LEARNING_SETTINGS, *EXPLORATION_SETTINGS, "planning"),
    apply_update=_apply_dyna_update,
    update_type=Update,
    explain_update=_explain_dyna_update,
    state_type=DynaState,
    cell_type=DynaCell,
    memory_type=StoredTransition,
    get_memory_size=lambda problem: int(problem.world.legal_mask.sum()),
    get_planning_steps=lambda settings: settings.planning,
)
