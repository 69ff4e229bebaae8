"""Monte Carlo control: after an episode, Q(s,a) ← (1 − α)·Q(s,a) + α·G, for the return G that followed it."""

from typing import Annotated, NamedTuple

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.equations import ExplanationLine, LineRole, TableKind, build_equation
from hillcar_tui.core.learning.agent import (
    Agent,
    QCell,
    Transition,
    get_learning_rate,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.direct_evaluation import MonteCarloState, explain_return
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.learner_definition import EXPLORATION_SETTINGS, LEARNING_SETTINGS
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionCounts, ActionRow, Record


class MonteCarloUpdate(NamedTuple):
    old: float
    alpha: float
    sample: float
    new: float


def monte_carlo(q: ActionRow, a: int, g: float, alpha: float) -> MonteCarloUpdate:
    new = (1 - alpha) * q[a] + alpha * g
    return MonteCarloUpdate(old=q[a], alpha=alpha, sample=g, new=new)


class MonteCarloCell(QCell):
    update_counts: Annotated[ActionCounts, Key("updates")]
    last_update_episodes: Annotated[ActionCounts, Key("episode")]
    """For each action, the 1-based episode of its last update, which identifies a repeated visit."""


MonteCarloAgent = Agent[MonteCarloState, MonteCarloCell, Record]


def _defer_update(agent: MonteCarloAgent, transition: Transition) -> None:
    """Update no value, since the transition's return is unknown until the episode ends."""
    agent.trajectory[transition.step_index].return_to_go = 0.0


def _compute_returns(agent: MonteCarloAgent) -> None:
    """Compute the return of every step, backward from the last: G = r + γ·G′."""
    return_to_go = 0.0
    for step in range(int(agent.state.step) - 1, -1, -1):
        return_to_go = agent.trajectory[step].reward + agent.config.gamma * return_to_go
        agent.trajectory[step].return_to_go = return_to_go


def _apply_deferred_update(agent: MonteCarloAgent) -> None:
    """Update the first pending step. In first-visit mode, then skip the repeated visits that follow it."""
    state = agent.state
    trajectory_step = agent.trajectory[state.first_pending_step]
    cell = agent.table[trajectory_step.cell]
    action = trajectory_step.action
    cell.update_counts[action] += 1
    cell.last_update_episodes[action] = state.episode_count + 1

    alpha = get_learning_rate(agent, cell.update_counts[action])
    update = monte_carlo(cell.q, action, trajectory_step.return_to_go, alpha)
    store_q(agent, trajectory_step.cell, action, update.new)
    record_update(agent, state.first_pending_step, update)

    state.first_pending_step += 1
    while (
        state.first_pending_step < state.step
        and not state.is_every_visit
        and _is_repeated_visit(agent, state.first_pending_step)
    ):
        state.first_pending_step += 1


def _is_repeated_visit(agent: MonteCarloAgent, step_index: int) -> bool:
    trajectory_step = agent.trajectory[step_index]
    cell = agent.table[trajectory_step.cell]
    return cell.last_update_episodes[trajectory_step.action] > agent.state.episode_count


def _explain_monte_carlo_update(
    update: MonteCarloUpdate | None, agent: MonteCarloAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    if update is None:
        return [f"{format_count(agent.state.step, 'reward')} noted. The updates come when the episode ends."]
    update_equation = build_equation(
        "Q(s,a) ← {(1−α)}·{Q(s,a)} + {α}·{G}",
        1 - update.alpha,
        update.old,
        update.alpha,
        update.sample,
        update.new,
        role=LineRole.UPDATE,
        table=TableKind.Q,
    )
    return_equation = explain_return(agent, transition.step_index, "G", update.sample)
    return [update_equation, return_equation._replace(separator=" = Σ γ^k·r =")]


MONTE_CARLO = Learner(
    title="Monte Carlo",
    setting_names=(*LEARNING_SETTINGS, *EXPLORATION_SETTINGS, "visits"),
    needs_whole_episodes=True,
    apply_update=_defer_update,
    on_episode_end=_compute_returns,
    apply_deferred_update=_apply_deferred_update,
    update_type=MonteCarloUpdate,
    explain_update=_explain_monte_carlo_update,
    state_type=MonteCarloState,
    cell_type=MonteCarloCell,
)
