"""Compares the actions of the start state, by taking each one and then following the greedy policy."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import select_greedy_actions
from hillcar_tui.core.episode import Episode, TrajectoryStep, draw_rollout_samples
from hillcar_tui.core.features import compute_feature_table
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.simulation.simulation import Simulation

MAX_COMPARED_ACTIONS = 4


class FirstActionResult(NamedTuple):
    action: int
    q: float
    """The method's value Q(start, action)."""
    episode: Episode
    """The episode that takes `action` and then follows the greedy policy."""


def _compute_q_row(run: Simulation, tables: Tables, state: Array) -> Array:
    """Return Q(`state`, ·). With features it is exact, whereas `tables.q` samples only one state per cell."""
    assert tables.q is not None
    if tables.weights is None:
        return tables.q[run.world.physics.get_cell(state)]
    feature_table = compute_feature_table(run.world, tables.weights, state)
    q_row = np.full(len(run.world.actions), -np.inf)
    q_row[feature_table.actions] = feature_table.q
    return q_row


def _select_action(
    run: Simulation,
    tables: Tables,
    first_action: int,
    step_index: int,
    trajectory_step: TrajectoryStep,
    uniform_sample: float,
) -> int:
    """A `Policy` that takes `first_action`, and is greedy from then on."""
    if step_index == 0:
        return first_action
    if run.config.method.has_time_indexed_tables:
        tables = run.process.get_tables(step_index)
    if tables.weights is None:
        return int(tables.policy[trajectory_step.cell])
    return int(select_greedy_actions(_compute_q_row(run, tables, np.array(trajectory_step.state))))


def _require_comparable_run(run: Simulation) -> None:
    """Raise BadInput unless one episode per first action can explain the policy of `run`."""
    config = run.config
    if config.method.needs_policy:
        raise BadInput(f"{config.title} follows a fixed policy, so it chooses no first move.")
    if run.tables.q is None:
        raise BadInput(f"{config.title} has no Q with which to compare the first moves.")
    if config.recording is not None:
        raise BadInput("This run replays a recording, so it cannot try another first move.")
    if run.world.has_stochastic_transitions:
        raise BadInput("Moves are random here, so one run of each proves nothing. i shows their Q.")


def compare_first_actions(run: Simulation) -> tuple[FirstActionResult, ...]:
    """Return the result of the greedy first action, followed by the best others in descending order of Q.

    Raise BadInput if the comparison does not apply to `run`, or if it has no preference yet.
    """
    _require_comparable_run(run)
    greedy_episode = run.greedy()
    tables = run.tables
    q_row = _compute_q_row(run, tables, greedy_episode.states[0])
    legal_actions = np.flatnonzero(q_row != -np.inf).tolist()
    if len(legal_actions) < 2 or not len(greedy_episode):
        raise BadInput("The start state offers no choice of first move.")
    is_tied = len(set(q_row[legal_actions])) == 1
    if run.tick == 0 or (is_tied and not run.finished):
        raise BadInput("No first move is preferred yet. Train with t, then press b.")

    greedy_action = int(greedy_episode.actions[0])
    other_actions = [action for action in legal_actions if action != greedy_action]
    other_actions.sort(key=lambda action: -q_row[action])
    uniform_samples = draw_rollout_samples(run.settings.seed, run.settings.steps)
    results = [FirstActionResult(greedy_action, float(q_row[greedy_action]), greedy_episode)]
    for action in other_actions[: MAX_COMPARED_ACTIONS - 1]:
        episode = run.world.run_episode(partial(_select_action, run, tables, action), uniform_samples)
        results.append(FirstActionResult(action, float(q_row[action]), episode))
    return tuple(results)
