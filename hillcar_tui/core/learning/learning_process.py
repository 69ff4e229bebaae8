"""The run of a learning method, which passes one seed's arrays to the training loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput, DivergenceError
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.episode import Episode, TrajectoryStep, allocate_trajectory, make_stochastic_policy
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.learning.agent import (
    UNSET,
    AgentState,
    AnyAgent,
    CurvePoint,
    ExperienceSource,
    LoopConfig,
    TableCell,
    create_learning_rate,
)
from hillcar_tui.core.learning.agent_storage import AgentStorage
from hillcar_tui.core.learning.experience import LiveExperience, RecordedExperience
from hillcar_tui.core.learning.explanation import explain_last_tick, get_transition
from hillcar_tui.core.learning.exploration import compute_all_action_weights
from hillcar_tui.core.learning.learner_definition import LearnerDefinition
from hillcar_tui.core.learning.loop import AgentBatch, AgentHook, start_episode
from hillcar_tui.core.learning.random_stream import MAX_BUFFER_SIZE
from hillcar_tui.core.process import UNLIMITED, MethodRun, Problem, StateArrays
from hillcar_tui.core.results import EMPTY_CURVE, Curve, RunProgress, UpdateExplanation
from hillcar_tui.core.settings import SAMPLE_AVERAGE, Settings
from hillcar_tui.core.value_tables import Tables, to_action_probabilities
from hillcar_tui.jit.dispatch import SECONDS_PER_STEP, execute_kernel, get_compiled_kernel
from hillcar_tui.jit.interpreter import create_read_view, interpret_kernel
from hillcar_tui.jit.records import get_field_name, get_setting_field_names

MAX_DRAWS_PER_TICK = 4
"""One sample each for the start state, action, transition and update. Planning steps draw more."""
MIN_CHUNK_SECONDS = 0.03
MAX_CHUNK_SECONDS = 0.2
"""The interpreter runs chunks of ticks, whose duration doubles from the minimum to this maximum."""
MAX_INTERACTIVE_TICKS = 1000
"""A request for more ticks is assumed to be part of a full training, which may justify compilation."""
PRIOR_EPISODE_LENGTH = 10
"""The assumed number of ticks per episode, before any episode has finished."""
MAX_DEDUPLICATED_ROWS = 50_000
"""`compute_behavior_policy` merges identical rows of a Q-table only below this row count."""


class LearnerRun(MethodRun):
    def __init__(
        self, learner: LearnerDefinition, problem: Problem, seeds: Sequence[int] | None = None
    ) -> None:
        super().__init__(problem)
        self.learner = learner
        self.world = problem.world
        self.seeds = seeds or [problem.settings.seed]
        if problem.recording is None:
            self.horizon = problem.settings.steps
        else:
            self.horizon = problem.recording.max_episode_length
        self._storage = AgentStorage(learner, problem, self.seeds, self.horizon, is_batch=seeds is not None)
        self.apply_live_settings(problem.settings)

        self._set_state_field(AgentState.episodes_per_point, 1)
        self._set_state_field(AgentState.alpha_decay_factor, 1)
        self._set_state_field(AgentState.exploration_decay_factor, 1)
        learner.initialize_arrays(self._storage.get_arrays(0), problem)
        self._initialize_agents()

    def _initialize_agents(self) -> None:
        if not self.world.has_goal:
            self._set_state_field(AgentState.first_goal_episode, UNSET)
        self._interpret_hook(start_episode)

    def apply_live_settings(self, settings: Settings) -> None:
        if settings.alpha == SAMPLE_AVERAGE and self.learner.has_weights:
            raise BadInput(
                f"alpha {SAMPLE_AVERAGE} requires a table's update counts, but {settings.method} uses weights"
            )
        super().apply_live_settings(settings)
        self._loop_config = LoopConfig(
            physics=self.world.physics,
            exploration=self.learner.create_exploration(settings),
            experience=self._create_experience_source(),
            gamma=settings.gamma,
            alpha=create_learning_rate(settings.alpha),
            alpha_decay=settings.alpha_decay,
            explore_decay=settings.explore_decay,
            horizon=self.horizon,
            manual_action=UNSET,
            target_episode=UNLIMITED,
        )
        for field_name in get_setting_field_names(self.learner.state_type):
            self._set_state_field(field_name, getattr(settings, field_name))
        self._machine_code: Callable[..., int] | None = None
        self._planning_steps = self.learner.get_planning_steps(settings)

    def _create_experience_source(self) -> ExperienceSource:
        if self.problem.recording is None:
            return LiveExperience(self.world.has_stochastic_transitions)
        return RecordedExperience(self.problem.recording)

    def _create_agent(self, seed_index: int = 0) -> AnyAgent:
        return self._storage.create_agents(self._loop_config).get_agent(seed_index)

    def _interpret_hook(self, hook: AgentHook) -> None:
        interpret_kernel(hook, self._create_agent())
        self._storage.commit_draws()

    def _get_state_field(self, field: Any) -> Any:
        """Return the first seed's value of a scalar field of `AgentState`, such as `AgentState.tick`."""
        return self._storage.agent_states[field].item(0)

    def _set_state_field(self, field: object, value: float) -> None:
        """Set a scalar field of `AgentState` to `value` for all seeds."""
        self._storage.agent_states[get_field_name(field)] = value

    def _increment_tick(self) -> None:
        self._storage.get_state_column(AgentState.tick)[:] += 1

    @property
    def tick(self) -> int:
        return self._get_state_field(AgentState.tick)

    @property
    def episode_count(self) -> int:
        return self._get_state_field(AgentState.episode_count)

    @property
    def step_count(self) -> int:
        if self._get_state_field(AgentState.is_episode_finished):
            return 0
        return self._get_state_field(AgentState.step)

    @property
    def target_episode_count(self) -> int:
        return self.problem.settings.episodes

    @property
    def is_finished(self) -> bool:
        return self.episode_count >= self.target_episode_count

    @property
    def is_past_horizon(self) -> bool:
        return self.step_count >= self.horizon and not self.is_episode_over

    @property
    def is_episode_over(self) -> bool:
        is_episode_finished = self._get_state_field(AgentState.is_episode_finished)
        return is_episode_finished or self._get_state_field(AgentState.has_deferred_updates)

    @property
    def pending_update_count(self) -> int:
        if not self._get_state_field(AgentState.has_deferred_updates):
            return 0
        return self._get_state_field(AgentState.step) - self._get_state_field(AgentState.first_pending_step)

    @property
    def _has_diverged(self) -> bool:
        return self._get_state_field(AgentState.has_diverged)

    def raise_if_failed(self) -> None:
        self.learner.check_determinism()
        if self.learner.disabled_reason is not None:
            raise BadInput(self.learner.disabled_reason)
        if not self._has_diverged:
            return
        if error := self._diagnose_failure(0):
            raise error
        settings = self.problem.settings
        raise DivergenceError(
            f"the values diverged in episode {self.episode_count + 1:,} with alpha {settings.alpha} "
            f"and gamma {settings.gamma:g}; reduce alpha"
        )

    def _diagnose_failure(self, seed_index: int) -> BadInput | None:
        """Return the learner's own error for a seed that has diverged, or None if it defines none."""
        if self.learner.diagnose_failure is None:
            return None
        agent = create_read_view(self._create_agent(seed_index))
        update = self.learner.update_type(*agent.state.last_update)  # type: ignore[arg-type]
        return self.learner.diagnose_failure(update, agent, get_transition(agent, agent.state.updated_step))

    def advance_ticks(self, max_ticks: int, episode_limit: int = UNLIMITED) -> None:
        if self.problem.recording is not None:
            episode_limit = min(episode_limit, self.target_episode_count)
        self._run_ticks(max_ticks, self._loop_config._replace(target_episode=episode_limit))

    def apply_manual_action(self, action: int, max_ticks: int, episode_limit: int = UNLIMITED) -> None:
        self._storage.ensure_capacity(self._get_state_field(AgentState.step) + max_ticks)
        config = self._loop_config._replace(manual_action=action, target_episode=episode_limit)
        self._run_ticks(max_ticks, config)

    @property
    def _max_tick_draws(self) -> int:
        return MAX_DRAWS_PER_TICK + self._planning_steps

    def _run_ticks(self, max_ticks: int, config: LoopConfig) -> None:
        remaining_ticks = max_ticks
        while remaining_ticks and self.episode_count < config.target_episode and not self._has_diverged:
            remaining_episodes = config.target_episode - self.episode_count
            tick_count = min(remaining_ticks, (remaining_episodes + 1) * self.horizon)
            agent = self._storage.create_agents(config, self._estimate_buffer_size(tick_count)).get_agent(0)
            remaining_ticks -= self._run_chunk(
                self.learner.loop.advance_agent,
                agent,
                tick_count,
                self._max_tick_draws,
                target_episode=config.target_episode if tick_count > MAX_INTERACTIVE_TICKS else 0,
            )
            self._storage.commit_draws()

    def _estimate_buffer_size(self, tick_count: int) -> int:
        """Estimate the draws of `tick_count` ticks. An underestimate only costs another chunk."""
        # Most ticks draw one sample, plus one for each planning step.
        typical_draws = tick_count * (1 + self._planning_steps)
        margin = tick_count // 16 + 8 * self._max_tick_draws
        return min(typical_draws + margin, MAX_BUFFER_SIZE + self._max_tick_draws)

    def _run_chunk(
        self,
        kernel: Callable[..., int],
        agents: AnyAgent | AgentBatch,
        max_ticks: int,
        *arguments: object,
        target_episode: int,
    ) -> int:
        """Call `kernel(agents, ticks, *arguments)` for up to `max_ticks` ticks, and return the tick count.

        The interpreter runs only a short chunk, so that the decision to compile is soon made again. That
        decision depends on the estimated time to reach `target_episode`.
        """
        if self._machine_code is None:
            seconds_per_tick = self._interpreted_tick_seconds * len(self.seeds)
            min_chunk_ticks = int(MIN_CHUNK_SECONDS / seconds_per_tick) + 1
            max_chunk_ticks = int(MAX_CHUNK_SECONDS / seconds_per_tick)
            chunk_ticks = min(max_ticks, max(min_chunk_ticks, min(self.tick, max_chunk_ticks)))
            chunk_seconds = chunk_ticks * seconds_per_tick
            remaining_seconds = (
                self._estimate_remaining_ticks(target_episode) * self._interpreted_tick_seconds
            )

            blocking_seconds = chunk_seconds
            if self.kernel_run_count > 1:
                # No key press waits for a parameter sweep, so it can block on the compiler.
                blocking_seconds = max(chunk_seconds, remaining_seconds)
            self._machine_code = get_compiled_kernel(
                kernel,
                agents,
                max_ticks,
                *arguments,
                estimated_seconds=blocking_seconds,
                remaining_seconds=remaining_seconds,
            )
            if self._machine_code is None:
                return execute_kernel(
                    kernel, agents, chunk_ticks, *arguments, estimated_seconds=chunk_seconds
                )
        return self._machine_code((agents, max_ticks, *arguments))

    def _estimate_remaining_ticks(self, target_episode: int) -> float:
        """Estimate the ticks to `target_episode` in all runs that share the kernel, from the mean length."""
        mean_ticks = float(self._storage.get_state_column(AgentState.tick).mean())
        mean_episodes = float(self._storage.get_state_column(AgentState.episode_count).mean())
        episode_length = min((mean_ticks + PRIOR_EPISODE_LENGTH) / (mean_episodes + 1), self.horizon)
        remaining_episodes = min(target_episode, self.target_episode_count) - mean_episodes
        return remaining_episodes * episode_length * max(self.kernel_run_count, len(self.seeds))

    @property
    def _interpreted_tick_seconds(self) -> float:
        """The estimated duration of one seed's tick in the interpreter."""
        action_count = len(self.world.actions)
        feature_count = 0
        if self.learner.has_weights:
            feature_count = self.world.active_feature_count * action_count
        return SECONDS_PER_STEP * (1 + action_count / 16 + self._planning_steps / 3 + feature_count / 2)

    @property
    def tick_seconds(self) -> float:
        if self._machine_code is None:
            self._machine_code = get_compiled_kernel(
                self.learner.loop.advance_agent, self._create_agent(), 0, 0
            )
        if self._machine_code is None:
            return self._interpreted_tick_seconds
        return 0.0

    @property
    def checkpoint_interval(self) -> int:
        # A larger state costs more to copy, and a tick with planning steps costs more to replay.
        base_interval = max(1 << 16, self._storage.bytes_per_seed // 8)
        return base_interval // (1 + self._planning_steps // 16)

    def get_next_boundary(self) -> tuple[int, int]:
        return UNLIMITED, self.episode_count + 1

    def get_next_decision_cell(self) -> int:
        if self.is_episode_over:
            # Any start cell is valid here, since all of them have the same legal actions.
            return self.world.start_cell
        return int(self._storage.trajectory[0, self.step_count][get_field_name(TrajectoryStep.cell)])

    def end_episode(self, should_restart: bool) -> None:
        self._increment_tick()
        if self.step_count and not self.is_episode_over:
            self._interpret_hook(self.learner.loop.finish_episode)
        if should_restart:
            self._interpret_hook(start_episode)

    def change_settings(self, settings: Settings) -> None:
        self.apply_live_settings(settings)
        self._increment_tick()

    def export_state(self) -> StateArrays:
        return self._storage.export_state()

    def restore_state(self, state: StateArrays) -> None:
        self.learner.check_determinism()
        self._storage.restore_state(state)

    def get_current_episode(self) -> Episode:
        trajectory = self._storage.trajectory[0, : self._get_state_field(AgentState.step) + 1]
        is_terminated = self._get_state_field(AgentState.is_terminal)
        return self.world.build_episode(trajectory, self.horizon, is_terminated)

    def explain_last_update(self) -> UpdateExplanation:
        agent = create_read_view(self._create_agent())
        change_ticks = self._storage.get_table_column(TableCell.change_ticks)[0]
        return explain_last_tick(self.learner, agent, self.problem, change_ticks)

    def get_last_update_tick(self, entry: TableEntry) -> int:
        change_ticks = self._storage.get_table_column(TableCell.change_ticks)[0, entry.cell]
        if entry.action == NO_ACTION:
            return int(change_ticks.max())
        return int(change_ticks[entry.action])

    def get_progress(self) -> RunProgress:
        first_goal_episode = self._get_state_field(AgentState.first_goal_episode)
        return RunProgress(
            curves=self._build_learning_curves(),
            is_episode_over=self._get_state_field(AgentState.is_episode_finished),
            pending_update_count=self.pending_update_count,
            decayed_settings=self._compute_decayed_settings(),
            last_policy_change_episode=self._get_state_field(AgentState.last_policy_change_episode),
            first_goal_episode=None if first_goal_episode == UNSET else first_goal_episode,
        )

    def _build_learning_curves(self) -> dict[str, Curve]:
        episodes_per_point = self._get_state_field(AgentState.episodes_per_point)
        points = self._storage.curve[0, : self._get_state_field(AgentState.curve_point_count)]
        episodes = np.arange(1, len(points) + 1, dtype=float) * episodes_per_point
        return_curve = Curve(episodes, points[get_field_name(CurvePoint.return_sum)] / episodes_per_point)
        if self.learner.has_sampled_score(self.world):
            # The stored score is a single sample, so the expected score is computed by a replay instead.
            score_curve = EMPTY_CURVE
        else:
            score_curve = Curve(episodes, points[get_field_name(CurvePoint.score)].copy())
        if self.learner.estimate_start_value:
            return {"return": return_curve, "V(start)": score_curve}
        return {"training": return_curve, "greedy": score_curve}

    def _compute_decayed_settings(self) -> dict[str, float]:
        settings = self.problem.settings
        exploration_decay_factor = self._get_state_field(AgentState.exploration_decay_factor)
        decayed_settings = {
            "temperature": settings.temperature * exploration_decay_factor,
            "epsilon": settings.epsilon * exploration_decay_factor,
        }
        if settings.alpha != SAMPLE_AVERAGE:
            alpha_decay_factor = self._get_state_field(AgentState.alpha_decay_factor)
            decayed_settings["alpha"] = self._loop_config.alpha.value * alpha_decay_factor
        return decayed_settings

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        tables = self.learner.build_tables(self._storage.get_arrays(0, reference_state), self.problem)
        return replace(
            tables,
            visits=self._storage.get_table_column(TableCell.visit_counts)[0].copy(),
            last_change_ticks=self._storage.get_table_column(TableCell.change_ticks)[0].copy(),
        )

    def compute_behavior_policy(self, tables: Tables) -> Array | None:
        if tables.q is None:
            return tables.probabilities
        if len(tables.q) >= MAX_DEDUPLICATED_ROWS:
            return self._compute_action_probabilities(tables.q)
        # Equal rows have equal probabilities, and most rows of a fine grid still hold their initial values.
        unique_rows, row_indices = np.unique(tables.q, axis=0, return_inverse=True)
        return self._compute_action_probabilities(unique_rows)[row_indices]

    def _compute_action_probabilities(self, q_rows: Array) -> Array:
        action_weights = np.zeros(q_rows.shape)
        execute_kernel(
            compute_all_action_weights,
            self._loop_config.exploration,
            q_rows,
            self._get_state_field(AgentState.exploration_decay_factor),
            action_weights,
            estimated_seconds=len(q_rows) * SECONDS_PER_STEP / 2,
        )
        with np.errstate(invalid="ignore"):
            return action_weights / action_weights.sum(axis=1, keepdims=True)

    def _get_table_policy(self, seed_index: int) -> Array:
        """Return the π[s, a] of one seed, for a learner with `has_table_policy`."""
        tables = self.learner.build_tables(self._storage.get_arrays(seed_index), self.problem)
        if tables.probabilities is None:
            return to_action_probabilities(tables.policy, len(self.world.actions))
        return tables.probabilities

    def sample_greedy_returns(self, episode_samples: Iterable[Array]) -> Array:
        agents = self._storage.create_agents(self._loop_config)
        seed_agents = [agents.get_agent(seed_index) for seed_index in range(len(self.seeds))]
        episode_seconds = self.problem.settings.steps * self._interpreted_tick_seconds / 3

        def sample_return(agent: AnyAgent, uniform_samples: Any) -> float:
            _, episode_return, _ = execute_kernel(
                self.learner.loop.run_greedy_episode,
                agent._replace(greedy_samples=uniform_samples),
                estimated_seconds=episode_seconds,
            )
            return episode_return

        returns = [[sample_return(agent, samples) for agent in seed_agents] for samples in episode_samples]
        return np.transpose(returns)

    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        if self.learner.has_table_policy:
            return self.world.run_episode(make_stochastic_policy(self._get_table_policy(0)), uniform_samples)
        horizon = len(uniform_samples) - 1
        trajectory = allocate_trajectory(horizon, self.world.state_dimensions)
        agent = self._create_agent()._replace(
            greedy_trajectory=trajectory,  # type: ignore[arg-type]
            greedy_samples=uniform_samples,  # type: ignore[arg-type]
        )
        step_count, _, is_terminated = execute_kernel(
            self.learner.loop.run_greedy_episode,
            agent,
            estimated_seconds=len(uniform_samples) * self._interpreted_tick_seconds / 3,
        )
        return self.world.build_episode(trajectory[: step_count + 1], horizon, bool(is_terminated))
