"""Actor-critic. The critic learns V, and the actor's policy π is the softmax of its preferences h."""

from typing import Annotated, NamedTuple

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.action_selection import NO_ACTION, argmax, select_greedy_actions, sum_row
from hillcar_tui.core.episode import TrajectoryStep
from hillcar_tui.core.equations import ExplanationLine, LineRole, TableKind, build_equation
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    Transition,
    VCell,
    get_learning_rate,
    record_update,
    store_v,
)
from hillcar_tui.core.learning.exploration import Softmax
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import LEARNING_SETTINGS, AgentArrays
from hillcar_tui.core.learning.td import get_next_value_entry, initialize_v
from hillcar_tui.core.process import Problem
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.primitives import copy_row
from hillcar_tui.jit.records import ActionRow, Record, SettingField, get_field_name


class CriticUpdate(NamedTuple):
    old: float
    alpha: float
    reward: float
    gamma: float
    next_value: float
    delta: float
    new: float


def update_critic(v: float, r: float, v_next: float, alpha: float, gamma: float) -> CriticUpdate:
    """δ = r + γ·V(s′) − V(s), and V(s) ← V(s) + α·δ."""
    delta = r + gamma * v_next - v
    return CriticUpdate(
        old=v, alpha=alpha, reward=r, gamma=gamma, next_value=v_next, delta=delta, new=v + alpha * delta
    )


def update_actor(h: float, is_taken: bool, probability: float, delta: float, beta: float) -> float:
    """h(s,b) ← h(s,b) + β·δ·(1[b = a] − π(b|s)), for one action b. `is_taken` is the indicator 1[b = a]."""
    return h + beta * delta * (is_taken - probability)


class ActorPolicy(NamedTuple):
    """The actor samples from π itself, so the exploration decay does not apply to it."""

    softmax: Softmax

    def compute_action_weights(self, h: ActionRow, decay_factor: float, action_weights: ActionRow) -> None:
        self.softmax.compute_action_weights(h, 1.0, action_weights)


class ActorCriticState(AgentState):
    beta: SettingField[float]


class ActorCriticCell(VCell):
    h: Annotated[ActionRow, Key("h")]


ActorCriticAgent = Agent[ActorCriticState, ActorCriticCell, Record]


def _apply_actor_critic_update(agent: ActorCriticAgent, transition: Transition) -> None:
    state = agent.state
    cell = agent.table[transition.state]
    v_next = 0.0 if transition.terminal else agent.table[transition.next_state].v
    alpha = get_learning_rate(agent, sum(cell.visit_counts))
    update = update_critic(cell.v, transition.reward, v_next, alpha, agent.config.gamma)
    store_v(agent, transition.state, transition.action, update.new)

    previous_greedy_action = argmax(cell.h)
    total_weight = sum_row(state.selection.action_weights)
    for action in range(len(cell.h)):
        cell.h[action] = update_actor(
            h=cell.h[action],
            is_taken=action == transition.action,
            probability=state.selection.action_weights[action] / total_weight,
            delta=update.delta,
            beta=state.beta,
        )
    if argmax(cell.h) != previous_greedy_action:
        state.last_policy_change_episode = state.episode_count + 1
    record_update(agent, transition.step_index, update)


def _write_preferences(agent: ActorCriticAgent, trajectory_step: TrajectoryStep, out: ActionRow) -> None:
    copy_row(agent.table[trajectory_step.cell].h, out)


def _explain_actor_critic_update(
    update: CriticUpdate, agent: ActorCriticAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    td_error_equation = build_equation(
        "δ = {r} + {γ}·{V(s′)} − {V(s)}",
        update.reward,
        update.gamma,
        update.next_value,
        update.old,
        update.delta,
        read_entries={"V(s′)": get_next_value_entry(transition)},
    )
    critic_equation = build_equation(
        "V(s) ← {V(s)} + {α}·{δ}",
        update.old,
        update.alpha,
        update.delta,
        update.new,
        role=LineRole.UPDATE,
        table=TableKind.V,
    )
    selection = agent.state.selection
    old_preference = selection.action_values[transition.action]
    new_preference = agent.table[transition.state].h[transition.action]
    probability = selection.action_weights[transition.action] / sum_row(selection.action_weights)
    actor_equation = build_equation(
        "h(s,a) ← {h(s,a)} + {β}·{δ}·(1 − {π(a|s)})",
        old_preference,
        agent.state.beta,
        update.delta,
        probability,
        new_preference,
        role=LineRole.UPDATE,
    )
    return [td_error_equation, critic_equation, actor_equation, "Each other action b loses β·δ·π(b|s)."]


def _initialize_arrays(arrays: AgentArrays, problem: Problem) -> None:
    initialize_v(arrays, problem)
    arrays.table[get_field_name(ActorCriticCell.h)] = np.where(problem.world.legal_mask, 0.0, -np.inf)


def _build_tables(arrays: AgentArrays, problem: Problem) -> Tables:
    nonterminal_mask = problem.world.nonterminal_mask
    h = np.where(nonterminal_mask[:, None], arrays.table[get_field_name(ActorCriticCell.h)], 0.0)
    action_weights = np.exp(h - h.max(axis=1, keepdims=True))
    probabilities = action_weights / action_weights.sum(axis=1, keepdims=True)
    probabilities[~nonterminal_mask] = 0.0
    return Tables(
        values=arrays.table[get_field_name(VCell.v)].copy(),
        q=None,
        policy=np.where(nonterminal_mask, select_greedy_actions(h), NO_ACTION),
        probabilities=probabilities,
    )


ACTOR_CRITIC = Learner(
    title="Actor-critic",
    setting_names=(*LEARNING_SETTINGS, "beta"),
    has_q=False,
    apply_update=_apply_actor_critic_update,
    update_type=CriticUpdate,
    explain_update=_explain_actor_critic_update,
    write_action_values=_write_preferences,
    create_exploration=lambda settings: ActorPolicy(Softmax(temperature=1.0)),
    state_type=ActorCriticState,
    cell_type=ActorCriticCell,
    initialize_arrays=_initialize_arrays,
    build_tables=_build_tables,
)
