"""Trains a batch of seeds for a parameter sweep. The cost scales with the steps taken, not the horizon T."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import DivergenceError
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, select_greedy_actions
from hillcar_tui.core.episode import (
    TrajectoryStep,
    allocate_trajectory,
    call_policy,
    draw_rollout_samples,
    make_stochastic_policy,
    run_rollout,
)
from hillcar_tui.core.learning.agent import AgentState, CurvePoint, EpisodeTotals, LoopConfig, QCell, VCell
from hillcar_tui.core.learning.agent_storage import INITIAL_TRAJECTORY_CAPACITY
from hillcar_tui.core.learning.learner_definition import LearnerDefinition, build_q_tables
from hillcar_tui.core.learning.learning_process import LearnerRun
from hillcar_tui.core.learning.loop import AGENT_GROUP_SIZE, AgentBatch
from hillcar_tui.core.learning.random_stream import MAX_BUFFER_SIZE
from hillcar_tui.core.metrics import compute_episodes_per_point, compute_point_episodes
from hillcar_tui.core.process import Problem, StateArrays
from hillcar_tui.core.results import Curve, SeedResult
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.dispatch import SECONDS_PER_STEP, execute_kernel
from hillcar_tui.jit.interpreter import interpret_kernel
from hillcar_tui.jit.records import get_field_name, get_record_dtype

MAX_BATCH_SIZE = 128
MAX_BATCH_EPISODES = 200_000
"""A batch exceeds one group only up to this total episode count, since only short runs benefit."""
MAX_BATCH_BYTES = 4_000_000
MAX_BATCH_TRAJECTORY_BYTES = 32_000_000
INITIAL_BUFFER_SIZE = 2048


class RolloutSummary(NamedTuple):
    """The result of an episode without learning."""

    episode_return: float
    goal_step: int | None


class BatchLearnerRun(LearnerRun):
    def __init__(self, learner: LearnerDefinition, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(learner, problem, seeds)
        self._interval_ends = compute_point_episodes(self.target_episode_count)
        totals_shape = (len(seeds), len(self._interval_ends))
        self._episode_totals = np.zeros(totals_shape, get_record_dtype(EpisodeTotals))
        self._buffered_agents: AgentBatch | None = None
        """The agents with their current sample buffers, or None if those must be read again."""
        self._next_buffer_size = INITIAL_BUFFER_SIZE

    def _initialize_agents(self) -> None:
        # No view shows a batch's start state, so the loop can start the first episode itself.
        self._set_state_field(AgentState.is_episode_finished, True)
        for array in (self._storage.agent_states, self._storage.table, self._storage.memory):
            array[1:] = array[:1]

    @property
    def episode_count(self) -> int:
        """The minimum episode count over the seeds that have not diverged."""
        episode_counts = self._storage.get_state_column(AgentState.episode_count)
        diverged_mask = self._storage.get_state_column(AgentState.has_diverged)
        return int(episode_counts.min(initial=self.target_episode_count, where=~diverged_mask))

    @property
    def max_batch_size(self) -> int:
        trajectory_bytes = self.horizon * self._storage.trajectory.itemsize
        batch_size = min(
            MAX_BATCH_BYTES // self._storage.bytes_per_seed,
            MAX_BATCH_TRAJECTORY_BYTES // trajectory_bytes,
            max(MAX_BATCH_EPISODES // max(self.target_episode_count, 1), AGENT_GROUP_SIZE),
            MAX_BATCH_SIZE,
        )
        if batch_size < AGENT_GROUP_SIZE:
            return max(batch_size, 1)
        return batch_size - batch_size % AGENT_GROUP_SIZE

    def _run_ticks(self, max_ticks: int, config: LoopConfig) -> None:
        target_episode = min(config.target_episode, self.target_episode_count)
        config = config._replace(target_episode=target_episode, should_track_changes=None)
        remaining_ticks = max_ticks
        while remaining_ticks and self.episode_count < target_episode:
            remaining_ticks -= self._run_chunk(
                self.learner.loop.advance_batch,
                self._prepare_agents(config),
                remaining_ticks,
                self._max_tick_draws,
                self._episode_totals,
                compute_episodes_per_point(self.target_episode_count),
                target_episode=self.target_episode_count,
            )

    def _prepare_agents(self, config: LoopConfig) -> AgentBatch:
        """Return the agents with samples and trajectory capacity for more ticks. Each refill is larger."""
        storage = self._storage
        max_step = int(storage.get_state_column(AgentState.step).max())
        storage.ensure_capacity(min(max_step + INITIAL_TRAJECTORY_CAPACITY // 2, self.horizon))

        required_size = storage.get_state_column(AgentState.draw_count).max() + self._max_tick_draws
        agents = self._buffered_agents
        if agents is None or required_size > len(agents.uniform_samples[0]):
            storage.commit_draws()
            agents = storage.create_agents(config, self._next_buffer_size + self._max_tick_draws)
            self._buffered_agents = agents
            self._next_buffer_size = min(2 * self._next_buffer_size, MAX_BUFFER_SIZE // len(self.seeds))
        return agents._replace(config=config, trajectories=storage.trajectory)  # type: ignore[arg-type]

    def _discard_sample_buffers(self) -> None:
        self._storage.commit_draws()
        self._buffered_agents = None

    def export_state(self) -> StateArrays:
        self._discard_sample_buffers()
        return {**super().export_state(), "tallies": self._episode_totals.copy()}

    def restore_state(self, state: StateArrays) -> None:
        super().restore_state(state)
        self._episode_totals[...] = state["tallies"]
        self._buffered_agents = None

    def _iterate_seed_tables(self) -> Iterator[Tables]:
        for seed_index in range(len(self.seeds)):
            arrays = self._storage.get_arrays(seed_index, self.world.start_state)
            yield self.learner.build_tables(arrays, self.problem)

    def get_state_values(self) -> Array:
        if not self.learner.has_q:
            return self._storage.get_table_column(VCell.v)
        if self.learner.build_tables is build_q_tables:
            max_q = self._storage.get_table_column(QCell.q).max(axis=2)
            return np.where(self.world.nonterminal_mask, max_q, 0.0)
        return np.array([tables.values for tables in self._iterate_seed_tables()])

    def get_greedy_actions(self) -> Array:
        if self.learner.build_tables is build_q_tables:
            greedy_actions = select_greedy_actions(self._storage.get_table_column(QCell.q))
            return np.where(self.world.nonterminal_mask, greedy_actions, NO_ACTION)
        return np.array([tables.policy for tables in self._iterate_seed_tables()])

    def sample_greedy_returns(self, episode_samples: Iterable[Array]) -> Array:
        self._discard_sample_buffers()
        return super().sample_greedy_returns(episode_samples)

    def compute_seed_results(self) -> list[SeedResult]:
        self.learner.check_determinism()
        self._discard_sample_buffers()
        self._raise_if_rule_failed()

        return_sums = self._storage.curve[get_field_name(CurvePoint.return_sum)].sum(axis=1)
        episode_counts = self._storage.get_state_column(AgentState.episode_count)
        exploring_returns = (return_sums / np.maximum(episode_counts, 1)).tolist()
        diverged_flags = self._storage.get_state_column(AgentState.has_diverged).tolist()
        seed_curves = self._build_seed_curves()
        return [
            SeedResult(
                greedy_return=rollout.episode_return,
                goal_step=rollout.goal_step,
                exploring_return=exploring_returns[seed_index],
                has_diverged=diverged_flags[seed_index],
                curves=seed_curves[seed_index],
            )
            for seed_index, rollout in enumerate(self._run_final_rollouts())
        ]

    def _raise_if_rule_failed(self) -> None:
        """Raise the first error of any seed, except divergence, which `SeedResult` reports."""
        diverged_mask = self._storage.get_state_column(AgentState.has_diverged)
        for seed_index in np.flatnonzero(diverged_mask).tolist():
            error = self._diagnose_failure(seed_index)
            if error is not None and not isinstance(error, DivergenceError):
                raise error

    def _build_seed_curves(self) -> list[dict[str, Curve]]:
        interval_lengths = np.diff(self._interval_ends, prepend=0)
        mean_returns = self._episode_totals[get_field_name(EpisodeTotals.return_sum)] / interval_lengths
        mean_steps = self._episode_totals[get_field_name(EpisodeTotals.step_count)] / interval_lengths
        scores = self._storage.curve[get_field_name(CurvePoint.score)].copy()
        point_counts = self._storage.get_state_column(AgentState.curve_point_count).tolist()
        episodes_per_point = self._storage.get_state_column(AgentState.episodes_per_point).tolist()

        seed_curves = []
        for seed_index, point_count in enumerate(point_counts):
            point_episodes = np.arange(1, point_count + 1) * episodes_per_point[seed_index]
            curves = {
                "return": Curve(self._interval_ends, mean_returns[seed_index]),
                "steps": Curve(self._interval_ends, mean_steps[seed_index]),
                "greedy": Curve(point_episodes, scores[seed_index, :point_count]),
            }
            seed_curves.append(curves)
        return seed_curves

    def _run_final_rollouts(self) -> list[RolloutSummary]:
        """Run one episode per seed, under its greedy policy or the fixed policy."""
        if self.learner.needs_policy:
            policy_bytes = self._get_table_policy(0).tobytes()
            horizon = self.problem.settings.steps
            return _run_fixed_policy_rollouts(self.world, policy_bytes, tuple(self.seeds), horizon)

        trajectory = self._storage.greedy_trajectory
        if self.learner.has_table_policy:
            return [
                _run_policy_rollout(self.world, self._get_table_policy(seed_index), samples, trajectory)
                for seed_index, samples in enumerate(self._storage.greedy_samples)
            ]

        agents = self._storage.create_agents(self._loop_config)
        rollout_seconds = self._estimate_rollout_seconds()
        summaries = []
        for seed_index in range(len(self.seeds)):
            step_count, episode_return, _ = execute_kernel(
                self.learner.loop.run_greedy_episode,
                agents.get_agent(seed_index),
                estimated_seconds=rollout_seconds,
            )
            summaries.append(_summarize_rollout(self.world, trajectory, step_count, episode_return))
        return summaries

    def _estimate_rollout_seconds(self) -> float:
        step_count = self.problem.settings.steps
        if self.world.has_exact_cells and not self.world.has_stochastic_transitions:
            # A deterministic rollout stops when it detects a cycle.
            step_count = min(step_count, self.world.state_count)
        seconds = step_count * SECONDS_PER_STEP / 3
        if self.learner.has_weights:
            seconds *= self.world.active_feature_count
        return seconds


@lru_cache(16)
def _run_fixed_policy_rollouts(
    world: World, policy_bytes: bytes, seeds: Sequence[int], horizon: int
) -> list[RolloutSummary]:
    """Run one episode per seed. Learning never changes a fixed policy, so a sweep's rows share the result."""
    probabilities = np.frombuffer(policy_bytes).reshape(world.legal_mask.shape)
    trajectory = allocate_trajectory(horizon, world.state_dimensions)
    return [
        _run_policy_rollout(world, probabilities, draw_rollout_samples(seed, horizon), trajectory)
        for seed in seeds
    ]


def _run_policy_rollout(
    world: World, probabilities: Array, uniform_samples: Array, trajectory: Array
) -> RolloutSummary:
    policy = make_stochastic_policy(probabilities)
    step_count, episode_return, _ = interpret_kernel(
        run_rollout, world.physics, call_policy, policy, trajectory, uniform_samples
    )
    return _summarize_rollout(world, trajectory, step_count, episode_return)


def _summarize_rollout(
    world: World, trajectory: Array, step_count: int, episode_return: float
) -> RolloutSummary:
    states = trajectory[get_field_name(TrajectoryStep.state)][: step_count + 1]
    actions = trajectory[get_field_name(TrajectoryStep.action)][:step_count]
    rewards = trajectory[get_field_name(TrajectoryStep.reward)][:step_count]
    return RolloutSummary(float(episode_return), world.find_goal_step(states, actions, rewards))
