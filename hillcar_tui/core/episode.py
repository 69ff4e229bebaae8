"""Trajectories, episodes, and the rollout kernel that runs a policy without learning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Protocol, TypeVar

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import sample_action
from hillcar_tui.jit.records import ActionRow, Record, StateLike, StateVector, UnsignedIndex, get_record_dtype

PolicyT = TypeVar("PolicyT")

TRANSITION_SAMPLE = 0
"""The column of a rollout's uniform samples that selects the start state and each transition."""
ACTION_SAMPLE = 1
"""The column of a rollout's uniform samples that selects each action."""
SAMPLES_PER_STEP = 2
ROLLOUT_STREAM = 1
"""Part of a rollout's seed. It makes the samples independent of the learner's random stream."""


class Physics(Protocol):
    """The kernels of a world. A state is a vector of floats, and `uniform_sample` is in [0, 1)."""

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        """Write a start state to `out`."""

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        """Write the next state to `out`. Return the reward, and whether the next state is terminal."""

    def get_cell(self, state: StateLike) -> int:
        """Return the cell of `state`, which is its row index in a table."""

    def is_goal(self, state: StateLike, terminal: bool) -> bool: ...

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        """Write the active features of each action to `weight_indices` and `feature_values`.

        `action_offsets[action]` is set to 0, or to −∞ if the action is illegal.
        """


class TrajectoryStep(Record):
    """Row n of a trajectory: the state before action n, that action, and its reward."""

    state: Annotated[StateVector, Key("state")]
    cell: Annotated[UnsignedIndex, Key("cell")]
    action: Annotated[UnsignedIndex, Key("action")]
    reward: Annotated[float, Key("reward")]
    return_to_go: Annotated[float, Key("onward")]
    """The discounted return from this step, for a method that computes it at the end of the episode."""


Policy = Callable[[int, TrajectoryStep, float], int]
"""Maps a step index, the current row of the trajectory and a uniform sample to an action index."""


def allocate_trajectory(step_count: int, dimensions: int) -> Array:
    """Return a zeroed trajectory with one row per step, and one more for the final state."""
    return np.zeros(step_count + 1, get_record_dtype(TrajectoryStep, dimensions=dimensions))


@dataclass(frozen=True)
class Episode:
    """The states, actions and rewards of one episode.

    `states` and `cells` include the start state, so they are one element longer than `actions` and `rewards`.
    """

    states: Array
    cells: Array
    actions: Array
    rewards: Array
    total: float
    """The return J: the sum of the first T rewards."""
    goal_step: int | None
    """The number of actions taken when the goal was first reached, or None if it was not reached."""
    is_terminated: bool = False
    """Whether the last transition reached a terminal state."""

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def last_decision_state(self) -> Array:
        """The last state that is not terminal."""
        if self.is_terminated:
            return self.states[-2]
        return self.states[-1]

    def get_prefix(self, step_count: int) -> "Episode":
        """Return the episode truncated to its first `step_count` steps."""
        if step_count >= len(self):
            return self
        has_reached_goal = self.goal_step is not None and self.goal_step <= step_count
        rewards = self.rewards[:step_count]
        return Episode(
            states=self.states[: step_count + 1],
            cells=self.cells[: step_count + 1],
            actions=self.actions[:step_count],
            rewards=rewards,
            total=float(rewards.sum()),
            goal_step=self.goal_step if has_reached_goal else None,
        )


class EpisodeSeries(NamedTuple):
    """One quantity of an episode, to be plotted against the step index."""

    name: str
    label: str
    values: Array
    ticks: tuple[tuple[float, str], ...] = ()
    """Fixed (value, label) ticks of the vertical axis. They also set its range."""
    is_piecewise_constant: bool = False
    """Whether `values[n]` applies from step n to step n + 1."""
    goal: float | None = None


def run_rollout(
    physics: Physics,
    select_action: Callable[[PolicyT, int, TrajectoryStep, float], int],
    policy: PolicyT,
    trajectory: Sequence[TrajectoryStep],
    uniform_samples: Sequence[Sequence[float]],
) -> tuple[int, float, bool]:
    """Fill `trajectory`. Return the step count, the return, and whether the episode terminated.

    If `uniform_samples` has one row, only the start state is random. A repeated state then implies an
    infinite cycle, so the rollout stops there. The return still covers the full length of `trajectory`.
    """
    start_sample = uniform_samples[len(uniform_samples) - 1][TRANSITION_SAMPLE]
    physics.write_start_state(start_sample, trajectory[0].state)
    trajectory[0].cell = physics.get_cell(trajectory[0].state)

    total_reward = 0.0
    is_deterministic = len(uniform_samples) == 1
    anchor_index = 0
    for step_index in range(len(trajectory) - 1):
        current_step = trajectory[step_index]
        next_step = trajectory[step_index + 1]
        sample_row = 0 if is_deterministic else step_index
        current_step.action = select_action(
            policy, step_index, current_step, uniform_samples[sample_row][ACTION_SAMPLE]
        )
        reward, is_terminal = physics.apply_action(
            current_step.state,
            int(current_step.action),
            uniform_samples[sample_row][TRANSITION_SAMPLE],
            next_step.state,
        )
        current_step.reward = reward
        next_step.cell = physics.get_cell(next_step.state)
        total_reward += reward
        if is_terminal:
            return step_index + 1, total_reward, True
        if is_deterministic and _has_same_state(next_step, trajectory[anchor_index]):
            full_return = _extrapolate_cycle_return(trajectory, anchor_index, step_index + 1, total_reward)
            return step_index + 1, full_return, False
        if step_index >= 2 * anchor_index:  # Brent's algorithm, which detects a cycle of any length.
            anchor_index = step_index + 1
    return len(trajectory) - 1, total_reward, False


def _has_same_state(first_step: TrajectoryStep, second_step: TrajectoryStep) -> bool:
    is_equal = True
    for dimension in range(len(first_step.state)):
        is_equal &= first_step.state[dimension] == second_step.state[dimension]
    return is_equal


def _extrapolate_cycle_return(
    trajectory: Sequence[TrajectoryStep], cycle_start: int, cycle_end: int, total_reward: float
) -> float:
    """Add to `total_reward` the rewards of repeating the steps [cycle_start, cycle_end) up to the horizon."""
    remaining_steps = len(trajectory) - 1 - cycle_end
    cycle_reward = 0.0
    has_integer_rewards = total_reward % 1 == 0
    for step_index in range(cycle_start, cycle_end):
        cycle_reward += trajectory[step_index].reward
        has_integer_rewards &= trajectory[step_index].reward % 1 == 0

    if has_integer_rewards:  # Only for integers does multiplication equal repeated addition exactly.
        total_reward += remaining_steps // (cycle_end - cycle_start) * cycle_reward
        remaining_steps %= cycle_end - cycle_start

    step_index = cycle_start
    for _ in range(remaining_steps):
        total_reward += trajectory[step_index].reward
        step_index = step_index + 1 if step_index + 1 < cycle_end else cycle_start
    return total_reward


def call_policy(
    policy: Policy, step_index: int, trajectory_step: TrajectoryStep, uniform_sample: float
) -> int:
    """Adapt a `Policy` callable to the `select_action` parameter of `run_rollout`."""
    return policy(step_index, trajectory_step, uniform_sample)


def make_stochastic_policy(probabilities: Array) -> Policy:
    """Return a policy that samples its actions from the table `probabilities[cell, action]`."""

    def select_action(step_index: int, trajectory_step: TrajectoryStep, uniform_sample: float) -> int:
        return sample_action(probabilities[trajectory_step.cell].tolist(), uniform_sample)

    return select_action


def draw_rollout_samples(seed: int, step_count: int, trial: int = 0) -> Array:
    """Draw the uniform samples of a rollout: one row per step, and a last row for the start state."""
    generator = np.random.default_rng([seed, trial, ROLLOUT_STREAM])
    return generator.random((step_count + 1, SAMPLES_PER_STEP))


def draw_start_samples(seed: int, step_count: int) -> Array:
    """Draw only the last row of `draw_rollout_samples(seed, step_count)`, which selects the start state."""
    bit_generator = np.random.PCG64([seed, 0, ROLLOUT_STREAM]).advance(SAMPLES_PER_STEP * step_count)
    return np.random.Generator(bit_generator).random((1, SAMPLES_PER_STEP))
