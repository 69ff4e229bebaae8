"""Direct evaluation: V(s) is the mean of the discounted returns that followed s."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.episode import TrajectoryStep
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    ExplanationLine,
    SumEquation,
    TableKind,
    build_equation,
    build_product_sum,
)
from hillcar_tui.core.learning.agent import (
    UNSET,
    Agent,
    AgentState,
    AnyAgent,
    Transition,
    record_update,
    store_v,
)
from hillcar_tui.core.learning.td import TD, PolicyCell, initialize_policy
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.interpreter import get_column
from hillcar_tui.jit.records import Record, Scratch, SettingField, get_field_name


def compute_mean_return(return_sum: float, return_count: int) -> float:
    return return_sum / return_count


class ObservedReward(NamedTuple):
    reward: float


class MonteCarloState(AgentState):
    is_every_visit: SettingField[bool]


class MeanReturnCell(PolicyCell):
    return_sum: Annotated[float, Key("sum")]
    return_count: Annotated[int, Key("count")]
    first_visit_return: Annotated[float, Key("latest")]
    """The return from the cell's first visit in the latest episode."""
    update_tick: Scratch[int]
    """The tick of the cell's last update, which limits it to one update per episode."""


DirectEvaluationAgent = Agent[MonteCarloState, MeanReturnCell, Record]


def _record_reward(agent: DirectEvaluationAgent, transition: Transition) -> None:
    """Update no value, since the transition's return is unknown until the episode ends."""
    record_update(agent, UNSET, ObservedReward(transition.reward))


def _update_mean_returns(agent: DirectEvaluationAgent) -> None:
    """Add the episode's returns to the visited cells, and set each cell's V to its new mean."""
    state = agent.state
    return_to_go = 0.0
    for step in range(int(state.step) - 1, -1, -1):
        return_to_go = agent.trajectory[step].reward + agent.config.gamma * return_to_go
        cell = agent.table[agent.trajectory[step].cell]
        cell.first_visit_return = return_to_go  # The loop runs backward, so the first visit writes last.
        if state.is_every_visit:
            cell.return_sum += return_to_go
            cell.return_count += 1

    for step in range(state.step):
        cell_index = agent.trajectory[step].cell
        cell = agent.table[cell_index]
        if cell.update_tick != state.tick:
            cell.update_tick = state.tick
            if not state.is_every_visit:
                cell.return_sum += cell.first_visit_return
                cell.return_count += 1
            mean_return = compute_mean_return(cell.return_sum, cell.return_count)
            store_v(agent, cell_index, agent.trajectory[step].action, mean_return)
    state.updated_step = 0


def explain_return(agent: AnyAgent, step_index: int, name: str, result: float) -> SumEquation:
    """Return the equation of the return Σ γ^k·r from `step_index` to the end of the episode."""
    factor_pairs = (
        (agent.config.gamma ** (step - step_index), agent.trajectory[step].reward)
        for step in range(step_index, agent.state.step)
    )
    return build_product_sum(name, factor_pairs, result)


def _explain_mean_returns(
    update: ObservedReward, agent: DirectEvaluationAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    if not agent.state.is_episode_finished:
        return [f"{format_count(agent.state.step, 'reward')} noted. Values change when the episode ends."]
    visited_cells = get_column(agent.trajectory, get_field_name(TrajectoryStep.cell))[: agent.state.step]
    _, first_visit_steps = np.unique(visited_cells, return_index=True)

    lines: list[ExplanationLine] = []
    for step in np.sort(first_visit_steps)[:MAX_DISPLAYED_SUMMANDS].tolist():
        cell_index = agent.trajectory[step].cell
        cell = agent.table[cell_index]
        cell_name = world.cell_name(cell_index)
        return_equation = explain_return(agent, step, f"Return from {cell_name}", cell.first_visit_return)
        lines.append(return_equation._replace(cell=cell_index))
        mean_equation = build_equation(
            "V(s) = {sum of returns}/{their number}", cell.return_sum, cell.return_count, cell.v
        )
        lines.append(mean_equation._replace(name=f"V({cell_name})", table=TableKind.V, cell=cell_index))
    omitted_count = len(first_visit_steps) - MAX_DISPLAYED_SUMMANDS
    if omitted_count > 0:
        lines.append(f"The same goes for {format_count(omitted_count, 'more state')}.")
    return lines


DIRECT_EVALUATION = replace(
    TD,
    title="Direct evaluation",
    setting_names=("episodes", "gamma", "policy", "visits"),
    needs_whole_episodes=True,
    apply_update=_record_reward,
    on_episode_end=_update_mean_returns,
    update_type=ObservedReward,
    explain_update=_explain_mean_returns,
    state_type=MonteCarloState,
    cell_type=MeanReturnCell,
    initialize_arrays=initialize_policy,
)
