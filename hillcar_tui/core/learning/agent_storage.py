"""The arrays that hold the whole state of a learner, for one seed or for a batch of seeds."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import (
    TrajectoryStep,
    allocate_trajectory,
    draw_rollout_samples,
    draw_start_samples,
)
from hillcar_tui.core.learning.agent import AgentState, CurvePoint, LoopConfig
from hillcar_tui.core.learning.learner_definition import AgentArrays, LearnerDefinition
from hillcar_tui.core.learning.loop import AgentBatch
from hillcar_tui.core.learning.random_stream import RandomStream
from hillcar_tui.core.process import Problem, StateArrays
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import (
    Record,
    get_field_name,
    get_record_dtype,
    get_scratch_field_names,
    iterate_stored_fields,
)

MAX_MEMORY_BYTES = 200_000_000
MAX_CURVE_POINTS = 256
MAX_BATCH_CURVE_POINTS = 64
INITIAL_TRAJECTORY_CAPACITY = 256
"""The initial number of steps in a batch's trajectories, which grow on demand."""


class AgentStorage:
    """Structured arrays whose first axis is the seed index."""

    def __init__(
        self, learner: LearnerDefinition, problem: Problem, seeds: Sequence[int], horizon: int, is_batch: bool
    ) -> None:
        world = problem.world
        settings = problem.settings
        self.learner = learner
        self.is_batch = is_batch

        memory_size = learner.get_memory_size(problem)
        memory_dtype = get_record_dtype(learner.memory_type)
        if memory_size * memory_dtype.itemsize > MAX_MEMORY_BYTES:
            raise BadInput(
                f"{settings.method} needs over {MAX_MEMORY_BYTES // 10**6} MB for {world.state_count:,} "
                "states; reduce bins"
            )

        axis_lengths = _get_axis_lengths(learner, world)
        state_dtype = get_record_dtype(learner.state_type, **axis_lengths)
        cell_dtype = get_record_dtype(learner.cell_type, **axis_lengths)
        step_dtype = get_record_dtype(TrajectoryStep, dimensions=world.state_dimensions)
        step_capacity = horizon
        point_capacity = MAX_CURVE_POINTS
        if is_batch:
            step_capacity = min(horizon, INITIAL_TRAJECTORY_CAPACITY)
            point_capacity = MAX_BATCH_CURVE_POINTS

        seed_count = len(seeds)
        self.agent_states = np.zeros(seed_count, state_dtype)
        self.table = np.zeros((seed_count, world.state_count), cell_dtype)
        self.trajectory = np.zeros((seed_count, step_capacity + 1), step_dtype)
        self.memory = np.zeros((seed_count, memory_size), memory_dtype)
        self.curve = np.zeros((seed_count, point_capacity), get_record_dtype(CurvePoint))
        self.random_stream = RandomStream(seeds)
        self.greedy_samples = _draw_greedy_samples(learner, problem, seeds)
        self.greedy_trajectory = allocate_trajectory(settings.steps, world.state_dimensions)

    def get_state_column(self, field: object) -> Array:
        """Return a writable view of a field of `AgentState`, such as `AgentState.tick`, for all seeds."""
        return self.agent_states[get_field_name(field)]

    def get_table_column(self, field: object) -> Array:
        """Return a writable view [seed, cell] of a field of the cell type, such as `QCell.q`."""
        return self.table[get_field_name(field)]

    def create_agents(self, config: LoopConfig, buffer_size: int = 1) -> AgentBatch:
        """Return the agents, each with a buffer of the next `buffer_size` samples of its random stream."""
        stream_offsets = self.get_state_column(AgentState.committed_draw_count)
        # The kernels type a structured array as a sequence of records, which mypy cannot verify.
        arrays: dict[str, Any] = {
            "states": self.agent_states,
            "tables": self.table,
            "trajectories": self.trajectory,
            "memories": self.memory,
            "uniform_samples": self.random_stream.read_samples(stream_offsets, buffer_size),
            "curves": self.curve,
            "greedy_samples": self.greedy_samples,
            "greedy_trajectory": self.greedy_trajectory,
        }
        return AgentBatch(config=config, **arrays)

    def get_arrays(self, seed_index: int, reference_state: Array | None = None) -> AgentArrays:
        """Return one seed's arrays. `reference_state` defaults to that seed's current state."""
        if reference_state is None:
            step = self.get_state_column(AgentState.step)[seed_index]
            reference_state = self.trajectory[seed_index, step][get_field_name(TrajectoryStep.state)]
        return AgentArrays(
            state=self.agent_states[seed_index],
            table=self.table[seed_index],
            memory=self.memory[seed_index],
            reference_state=reference_state,
        )

    def commit_draws(self) -> None:
        """Advance each stream offset past the samples that were drawn. This invalidates the buffers."""
        draw_counts = self.get_state_column(AgentState.draw_count)
        self.get_state_column(AgentState.committed_draw_count)[:] += draw_counts
        draw_counts[:] = 0

    @property
    def bytes_per_seed(self) -> int:
        return self.table[0].nbytes + self.memory[0].nbytes + self.trajectory[0].nbytes

    def ensure_capacity(self, step_count: int) -> None:
        """Reallocate the trajectories if they cannot hold `step_count` steps."""
        old_trajectory = self.trajectory
        seed_count, old_capacity = old_trajectory.shape
        if step_count < old_capacity:
            return
        self.trajectory = np.zeros((seed_count, 2 * step_count), old_trajectory.dtype)
        for seed_index, step in enumerate(self.get_state_column(AgentState.step).tolist()):
            self.trajectory[seed_index, :old_capacity][: step + 1] = old_trajectory[seed_index, : step + 1]

    def _get_record_views(self, record_type: type[Record], array: Array, prefix: str) -> dict[str, Array]:
        """Map the key of each stored field to its view. Only a batch's views have the seed axis."""
        if not self.is_batch:
            array = array[0, ...]
        return dict(iterate_stored_fields(record_type, array, prefix))

    @cached_property
    def _fixed_size_views(self) -> dict[str, Array]:
        return {
            **self._get_record_views(self.learner.state_type, self.agent_states, "now"),
            **self._get_record_views(CurvePoint, self.curve, "curve"),
            **self._get_record_views(self.learner.cell_type, self.table, "table"),
            **self._get_record_views(self.learner.memory_type, self.memory, "memory"),
        }

    def _get_stored_views(self, step_count: int) -> dict[str, Array]:
        used_steps = self.trajectory[:, : step_count + 1]
        return self._fixed_size_views | self._get_record_views(TrajectoryStep, used_steps, "path")

    def export_state(self) -> StateArrays:
        step_counts = self.get_state_column(AgentState.step).tolist()
        for seed_index, step_count in enumerate(step_counts):
            # These fields of the last row still hold the values of an earlier episode.
            last_step = self.trajectory[seed_index, step_count]
            for field in (TrajectoryStep.action, TrajectoryStep.reward, TrajectoryStep.return_to_go):
                last_step[get_field_name(field)] = 0
        return {key: view.copy() for key, view in self._get_stored_views(max(step_counts)).items()}

    def restore_state(self, state: StateArrays) -> None:
        step_count = int(state["now.step"].max())
        self.ensure_capacity(step_count)
        for field_name in get_scratch_field_names(self.learner.state_type):
            self.agent_states[field_name] = 0
        for field_name in get_scratch_field_names(self.learner.cell_type):
            self.table[field_name] = 0
        for key, view in self._get_stored_views(step_count).items():
            view[...] = state[key]


def _get_axis_lengths(learner: LearnerDefinition, world: World) -> dict[str, int]:
    """Return the length of each named axis in the learner's records."""
    axis_lengths = {
        "actions": len(world.actions),
        "update_fields": len(learner.update_type._fields),  # type: ignore[attr-defined]
    }
    if learner.has_weights:
        axis_lengths["features"] = world.active_feature_count
    return axis_lengths


def _draw_greedy_samples(learner: LearnerDefinition, problem: Problem, seeds: Sequence[int]) -> Array:
    """Return, for each seed, the uniform samples that all the greedy episodes of its learning curve use."""
    if learner.estimate_start_value or not problem.world.is_stochastic:
        return np.zeros((len(seeds), 1, 2))
    draw_samples = draw_rollout_samples if problem.world.has_stochastic_transitions else draw_start_samples
    return np.stack([draw_samples(seed, problem.settings.steps) for seed in seeds])
