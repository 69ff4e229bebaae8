"""Approximate Q-learning: Q(s,a) = w·f(s,a), diff = r + γ·max Q(s′,·) − Q(s,a), and w ← w + α·diff·f(s,a)."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.action_selection import argmax
from hillcar_tui.core.episode import Physics, TrajectoryStep
from hillcar_tui.core.equations import (
    ExplanationLine,
    LineRole,
    SumEquation,
    Summand,
    TableEntry,
    Term,
    TermRole,
    build_equation,
    build_product_sum,
)
from hillcar_tui.core.learning.agent import (
    DIVERGENCE_THRESHOLD,
    Agent,
    AgentState,
    TableCell,
    Transition,
    get_learning_rate,
    record_update,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import AgentArrays
from hillcar_tui.core.process import Problem
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.dispatch import SECONDS_PER_STEP, execute_kernel
from hillcar_tui.jit.records import ActionRow, Record, Scratch, StateVector, get_field_name, get_record_dtype

MAX_EXPLAINED_WEIGHTS = 4
"""The number of weights whose update the explanation lists."""


class WeightUpdate(NamedTuple):
    alpha: float
    reward: float
    gamma: float
    next_value: float
    old: float
    diff: float


def approximate_q(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> WeightUpdate:
    """diff = r + γ·max Q(s′,·) − Q(s,a). `update_weight` then applies it to each weight."""
    next_value = max(q_next)
    diff = r + gamma * next_value - q[a]
    return WeightUpdate(alpha=alpha, reward=r, gamma=gamma, next_value=next_value, old=q[a], diff=diff)


def update_weight(w: float, f: float, diff: float, alpha: float) -> float:
    return w + alpha * diff * f


class StateFeatures(Record):
    """The active features of each action in one state: their weight indices and their values f(s,a)."""

    weight_indices: Annotated[list[list[int]], "unsigned", "actions", "features", Key("index")]
    feature_values: Annotated[list[list[float]], "actions", "features", Key("amount")]


class UpdatedFeatures(Record):
    """The active features of the last transition, and their weights before its update."""

    weight_indices: Annotated[list[int], "unsigned", "features", Key("index")]
    feature_values: Annotated[list[float], "features", Key("amount")]
    old_weights: Annotated[list[float], "features", Key("weight")]


class LinearAgentState(AgentState):
    features: Scratch[StateFeatures]
    updated_features: Annotated[UpdatedFeatures, Key("used")]


class LinearWeight(Record):
    w: Annotated[float, Key("w")]


LinearAgent = Agent[LinearAgentState, TableCell, LinearWeight]


def _compute_linear_q(
    physics: Physics,
    weights: Sequence[LinearWeight],
    features: StateFeatures,
    state: StateVector,
    out: ActionRow,
) -> None:
    """Write Q(state, a) = Σ w·f(state, a) to `out` for each action, and the features to `features`."""
    physics.write_features(state, features.weight_indices, features.feature_values, out)
    for action in range(len(out)):
        q = out[action]
        weight_indices = features.weight_indices[action]
        feature_values = features.feature_values[action]
        for feature_index in range(len(weight_indices)):
            q += weights[weight_indices[feature_index]].w * feature_values[feature_index]
        out[action] = q


def _write_action_values(agent: LinearAgent, trajectory_step: TrajectoryStep, out: ActionRow) -> None:
    _compute_linear_q(agent.config.physics, agent.memory, agent.state.features, trajectory_step.state, out)


def _apply_weight_update(agent: LinearAgent, transition: Transition) -> None:
    state = agent.state
    updated_features = state.updated_features
    # Action selection wrote the features of s to `state.features`, and evaluating s′ overwrites them.
    for feature_index in range(len(updated_features.weight_indices)):
        updated_features.weight_indices[feature_index] = state.features.weight_indices[transition.action][
            feature_index
        ]
        updated_features.feature_values[feature_index] = state.features.feature_values[transition.action][
            feature_index
        ]
    if not transition.terminal:
        _write_action_values(agent, agent.trajectory[state.step], state.next_selection.action_values)
    q_next = state.zero_row if transition.terminal else state.next_selection.action_values

    update = approximate_q(
        q=state.selection.action_values,
        a=transition.action,
        r=transition.reward,
        q_next=q_next,
        alpha=get_learning_rate(agent, update_count=1),
        gamma=agent.config.gamma,
    )
    for feature_index in range(len(updated_features.weight_indices)):
        weight = agent.memory[updated_features.weight_indices[feature_index]]
        updated_features.old_weights[feature_index] = weight.w
        weight.w = update_weight(
            weight.w, updated_features.feature_values[feature_index], update.diff, update.alpha
        )
    agent.table[transition.state].change_ticks[transition.action] = state.tick
    state.has_diverged = abs(update.diff) > DIVERGENCE_THRESHOLD
    record_update(agent, transition.step_index, update)


def _explain_weight_update(
    update: WeightUpdate, agent: LinearAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    read_entry = None
    if not transition.terminal:
        read_entry = TableEntry(transition.next_state, argmax(agent.state.next_selection.action_values))
    diff_equation = build_equation(
        "diff = {r} + {γ}·{max Q(s′,·)} − {Q(s,a)}",
        update.reward,
        update.gamma,
        update.next_value,
        update.old,
        update.diff,
        read_entries={"max Q(s′,·)": read_entry},
        read_role=TermRole.MAX_NEXT_VALUE,
    )
    updated_features = agent.state.updated_features
    explained_count = min(len(updated_features.weight_indices), MAX_EXPLAINED_WEIGHTS)
    weight_equations = [
        _build_weight_equation(update, agent, feature_index, world)
        for feature_index in range(explained_count)
    ]
    factor_pairs = zip(updated_features.old_weights, updated_features.feature_values, strict=True)
    old_q_equation = build_product_sum("The old Q(s,a)", factor_pairs, update.old, separator=" = Σ w·f =")
    return [diff_equation, *weight_equations, "Each weight: w ← w + α·diff·f.", old_q_equation]


def _build_weight_equation(
    update: WeightUpdate, agent: LinearAgent, feature_index: int, world: World
) -> SumEquation:
    """Return w ← w + α·diff·f for the active feature at `feature_index` of the last transition."""
    updated_features = agent.state.updated_features
    weight_index = updated_features.weight_indices[feature_index]
    weight_term = Term("w", updated_features.old_weights[feature_index])
    alpha_term = Term("α", update.alpha, role=TermRole.LEARNING_RATE)
    feature_term = Term("f", updated_features.feature_values[feature_index], role=TermRole.FEATURE)
    parts = (weight_term, " + ", alpha_term, "·", Term("diff", update.diff), "·", feature_term)
    return SumEquation(
        name=f"w[{world.get_feature_name(weight_index)}]",
        summands=[Summand(parts)],
        result=agent.memory[weight_index].w,
        role=LineRole.UPDATE,
        separator=" ←",
    )


def _fill_q_table(
    physics: Physics,
    weights: Sequence[LinearWeight],
    feature_buffer: Sequence[StateFeatures],
    cell_states: Sequence[StateVector],
    q: Sequence[ActionRow],
) -> None:
    for cell in range(len(q)):
        _compute_linear_q(physics, weights, feature_buffer[0], cell_states[cell], q[cell])


def _initialize_weights(arrays: AgentArrays, problem: Problem) -> None:
    initial_weights = problem.world.create_initial_weights(problem.settings.initial)
    arrays.memory[get_field_name(LinearWeight.w)] = initial_weights


def _build_tables(arrays: AgentArrays, problem: Problem) -> Tables:
    world = problem.world
    feature_count = world.active_feature_count
    feature_dtype = get_record_dtype(StateFeatures, actions=len(world.actions), features=feature_count)
    q = np.zeros(world.legal_mask.shape)
    execute_kernel(
        _fill_q_table,
        world.physics,
        arrays.memory,
        np.zeros(1, feature_dtype),
        world.get_cell_states(arrays.reference_state),
        q,
        estimated_seconds=q.size * (2 + feature_count) * SECONDS_PER_STEP / 10,
    )
    return Tables.from_q(q, world.legal_mask, weights=arrays.memory[get_field_name(LinearWeight.w)].copy())


APPROXIMATE_Q = Learner(
    title="Approximate Q-learning",
    has_weights=True,
    needs_table=False,
    apply_update=_apply_weight_update,
    update_type=WeightUpdate,
    explain_update=_explain_weight_update,
    write_action_values=_write_action_values,
    state_type=LinearAgentState,
    cell_type=TableCell,
    memory_type=LinearWeight,
    get_memory_size=lambda problem: problem.world.weight_count,
    initialize_arrays=_initialize_weights,
    build_tables=_build_tables,
)
