"""Exhaustive search for the action sequence with the highest return in a deterministic world."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.episode import Episode, Physics, TrajectoryStep, allocate_trajectory
from hillcar_tui.core.equations import Equation
from hillcar_tui.core.planning.finite_horizon import MAX_STORED_VALUES, FiniteHorizon
from hillcar_tui.core.planning.planner import Planner, Planning, StopReason
from hillcar_tui.core.process import UNLIMITED, Problem
from hillcar_tui.core.results import Curve, RunProgress, UpdateExplanation
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.dispatch import SECONDS_PER_STEP, execute_kernel

MAX_SEQUENCES = 2**26
INITIAL_NODE_LIMIT = 100_000
"""The node limit of the first attempt, which needs no compiler and suffices if most branches are pruned."""


def _search_depth_first(
    physics: Physics,
    action_count: int,
    max_reward: float,
    trajectory: Sequence[TrajectoryStep],
    prefix_returns: Array,
    best_sequence: Array,
    remaining_nodes: int,
) -> bool:
    """Write the best actions to `best_sequence`. Return whether the search ended within `remaining_nodes`.

    A branch is pruned if `max_reward` at every remaining step would not exceed the best return so far.
    """
    step_count = len(best_sequence)
    best_return = -math.inf
    depth = 0
    physics.write_start_state(0.5, trajectory[0].state)
    # Each depth counts its action down from `action_count`, and is exhausted at 0.
    trajectory[0].action = action_count
    while depth >= 0 and remaining_nodes:
        current_step = trajectory[depth]
        next_step = trajectory[depth + 1]
        if current_step.action == 0:
            depth -= 1
            continue
        current_step.action -= 1
        remaining_nodes -= 1
        reward, terminal = physics.apply_action(
            current_step.state, int(current_step.action), 0.0, next_step.state
        )
        prefix_return = prefix_returns[depth] + reward
        if terminal or depth + 1 == step_count:
            if prefix_return > best_return:
                best_return = prefix_return
                for step in range(depth + 1):
                    best_sequence[step] = trajectory[step].action
        elif prefix_return + max_reward * (step_count - depth - 1) > best_return:
            depth += 1
            prefix_returns[depth] = prefix_return
            next_step.action = action_count
    return depth < 0


def get_search_unsupported_reason(world: World, step_count: int) -> str:
    """Return why the optimal episode of `step_count` steps cannot be computed, or "" if it can."""
    if world.size_limit_error:
        return world.size_limit_error
    if world.has_exact_cells:
        if step_count * world.state_count > MAX_STORED_VALUES:
            return f"{step_count:,} steps through {world.state_count:,} states is too many"
        return ""
    if not world.has_single_start:
        return f"{world.name} starts at random"
    max_step_count = int(math.log(MAX_SEQUENCES + 0.5, len(world.actions)))
    if step_count > max_step_count:
        return f"the search is limited to {max_step_count} steps, not {step_count:,}"
    return ""


def find_optimal_plan(world: World, step_count: int, uniform_samples: Array) -> tuple[float, Episode]:
    """Return the maximum expected return of `step_count` steps, and an episode that follows that plan."""
    uniform_samples = uniform_samples[-step_count - 1 :]
    if world.has_exact_cells:
        # Sequences that reach the same state at the same step can be merged, which is backward induction.
        planner_run = FiniteHorizon(Problem(world, Settings(gamma=1.0, steps=step_count)))
        planner_run.advance_ticks(UNLIMITED)
        expected_return = float(world.start_probabilities @ planner_run.get_values(step_count)[:-1])
        return expected_return, planner_run.run_greedy_episode(uniform_samples)
    episode = _run_action_sequence(world, _find_best_sequence(world, step_count), uniform_samples)
    return episode.total, episode


def _find_best_sequence(world: World, step_count: int) -> Array:
    action_count = len(world.actions)
    trajectory = allocate_trajectory(step_count, world.state_dimensions)
    prefix_returns = np.zeros(step_count + 1)
    best_sequence = np.zeros(step_count, np.int64)
    sequence_count = action_count**step_count
    max_node_count = (step_count + 1) * sequence_count
    for node_limit in (min(INITIAL_NODE_LIMIT, max_node_count), max_node_count):
        is_complete = execute_kernel(
            _search_depth_first,
            world.physics,
            action_count,
            world.max_reward,
            trajectory,
            prefix_returns,
            best_sequence,
            node_limit,
            estimated_seconds=min(node_limit, 2 * sequence_count) * SECONDS_PER_STEP / 2,
        )
        if is_complete:
            break
    return best_sequence


def _run_action_sequence(world: World, actions: Array, uniform_samples: Array) -> Episode:
    return world.run_episode(lambda step_index, *_: int(actions[step_index]), uniform_samples)


class ExhaustiveSearch(Planning):
    """Tick n finds the best action sequence of length n."""

    best_sequence: Annotated[Array, Key("best")]

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.max_length = self.settings.steps if self.settings.sweeps is None else self.settings.sweeps
        if self.world.is_stochastic:
            raise BadInput(f"exhaustive needs a deterministic world, and {self.world.name} is stochastic")
        if unsupported_reason := get_search_unsupported_reason(self.world, self.max_length):
            raise BadInput(f"exhaustive cannot search {self.world.name}: {unsupported_reason}")
        self.best_sequence = np.zeros(self.max_length, np.int64)

    @property
    def step_count(self) -> int:
        return 0

    def get_next_boundary(self) -> tuple[int, int]:
        return 1, UNLIMITED

    def run_ticks(self, max_ticks: int) -> None:
        length = min(self.sweep_count + max_ticks, self.max_length)
        self.completed_ticks = length
        self.sweep_count = length
        _, episode = find_optimal_plan(self.world, length, np.zeros((length + 1, 2)))
        self.best_sequence[:] = np.pad(episode.actions, (0, self.max_length - len(episode)))
        self.stop_reason = StopReason.CONVERGED if length == self.max_length else StopReason.RUNNING

    def _run_best_sequence(self) -> Episode:
        return _run_action_sequence(self.world, self.best_sequence, np.zeros((self.sweep_count + 1, 2)))

    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        return self._run_best_sequence()

    def get_progress(self) -> RunProgress:
        cumulative_rewards = self._run_best_sequence().rewards.cumsum()
        curve = Curve(np.arange(len(cumulative_rewards)) + 1, cumulative_rewards)
        return replace(super().get_progress(), curves={self.planner.curve_name: curve})

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        """Return tables in which each cell of the best trajectory holds the return from its first visit."""
        episode = self._run_best_sequence()
        returns_to_go = episode.rewards[::-1].cumsum()[::-1]
        visited_cells, first_visit_steps = np.unique(episode.cells[:-1], return_index=True)
        values = np.full(self.world.state_count, np.nan)
        values[visited_cells] = returns_to_go[first_visit_steps]
        policy = np.full(self.world.state_count, NO_ACTION)
        policy[visited_cells] = episode.actions[first_visit_steps]
        return Tables(values=values, q=None, policy=policy)

    def explain_last_update(self) -> UpdateExplanation:
        if not self.sweep_count:
            return UpdateExplanation()
        episode = self._run_best_sequence()
        right_side = f"the most that {format_count(self.sweep_count, 'step')} can earn"
        equation = Equation("return", (right_side,), episode.total)
        return UpdateExplanation([equation, self.world.format_action_sequence(episode.actions)])

    def describe_stop_reason(self) -> str:
        return f"Done: no other sequence of {format_count(self.sweep_count, 'step')} earns more."


EXHAUSTIVE = Planner(
    title="Exhaustive search",
    setting_names=("sweeps",),
    has_q=False,
    has_exact_value_limit=False,
    tick_name="longer",
    progress_unit="length",
    boundary_name="length",
    curve_name="return along the best sequence",
    hint="`space` finds the best sequence that is one step longer.",
    run_type=ExhaustiveSearch,
)
