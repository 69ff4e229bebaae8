"""The base classes of the planners: their tick count, their stored state and their stop reason."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

import numpy as np

from hillcar_tui.common.stored_keys import Key, get_stored_keys
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode, draw_rollout_samples, make_stochastic_policy
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.planning.bellman import estimate_backup_seconds
from hillcar_tui.core.process import UNLIMITED, Method, MethodRun, Problem, StateArrays
from hillcar_tui.core.results import Curve, RunProgress, SeedResult
from hillcar_tui.core.value_tables import to_action_probabilities

MAX_PLANNER_CURVE_POINTS = 512


class StopReason(IntEnum):
    """The reason that a planner stopped. Saved runs store the integer values."""

    RUNNING = 0
    CONVERGED = 1
    INFINITE = 2
    OSCILLATING = 3
    """At γ = 1, some values are periodic and have no limit."""
    REQUESTED_SWEEPS_DONE = 4
    ITERATION_LIMIT = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Planner(Method):
    run_type: type["Planning"]
    setting_names: tuple[str, ...] = ("gamma", "sweeps", "tolerance")
    needs_model: bool = True
    tick_name: str = "backup"
    progress_unit: str = "sweep"
    boundary_name: str = "sweep"
    curve_name: str = "V(start)"
    hint: str = "`space` does one backup, and `e` a whole sweep."

    def create_run(self, problem: Problem, seeds: Sequence[int] | None = None) -> MethodRun:
        planner_run = self.run_type(problem)
        planner_run.planner = self
        planner_run.seeds = seeds or [problem.settings.seed]
        return planner_run


class Planning(MethodRun):
    """The run of a planner. A tick is one backup, or one atomic operation such as a linear solve.

    The run is deterministic, so the tick count determines its whole state. That state consists of the
    attributes that are annotated with a `Key`.
    """

    completed_ticks: Annotated[int, Key("ticks")]
    sweep_count: Annotated[int, Key("sweeps")]
    stop_reason: Annotated[StopReason, Key("stop")]
    curve: Annotated[Array, Key("curve")]
    planner: Planner
    seeds: Sequence[int]

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.world = problem.world
        self.settings = problem.settings
        self.completed_ticks = 0
        self.sweep_count = 0
        self.stop_reason = StopReason.RUNNING
        self.curve = np.zeros((0, 2))
        self._stop_if_requested_sweeps_done()

    @abstractmethod
    def run_ticks(self, max_ticks: int) -> None:
        """Run at least one tick, and at most `max_ticks`."""

    @abstractmethod
    def describe_stop_reason(self) -> str:
        """Return the sentence that the screen shows for `stop_reason`."""

    @property
    def tick(self) -> int:
        return self.completed_ticks

    @property
    def episode_count(self) -> int:
        return self.sweep_count

    @property
    def is_finished(self) -> bool:
        return self.stop_reason != StopReason.RUNNING

    @property
    def has_converged(self) -> bool:
        return self.stop_reason == StopReason.CONVERGED

    @property
    def last_backup_state(self) -> int | None:
        """The state that the last tick backed up, or None if that tick was not a backup."""
        return None

    def advance_ticks(self, max_ticks: int, episode_limit: int = UNLIMITED) -> None:
        end_tick = self.completed_ticks + max_ticks
        while self.completed_ticks < end_tick and self.sweep_count < episode_limit and not self.is_finished:
            tick_count = end_tick - self.completed_ticks
            if episode_limit != UNLIMITED:
                ticks_to_boundary, _ = self.get_next_boundary()
                tick_count = min(tick_count, ticks_to_boundary)
            self.run_ticks(tick_count)
            self._stop_if_requested_sweeps_done()

    def _stop_if_requested_sweeps_done(self) -> None:
        if not self.is_finished and self.sweep_count == self.settings.sweeps:
            self.stop_reason = StopReason.REQUESTED_SWEEPS_DONE

    def add_curve_point(self, sweep: int, value: float) -> None:
        """Append the point (sweep, value) to the curve, or replace its last point if the curve is full."""
        self.curve = np.vstack([self.curve[: MAX_PLANNER_CURVE_POINTS - 1], (sweep, value)])

    def get_progress(self) -> RunProgress:
        return RunProgress(
            curves={self.planner.curve_name: Curve(*self.curve.T)},
            status=f"{self.planner.progress_unit} {self.sweep_count:,}",
            stop_reason=self.describe_stop_reason() if self.is_finished else "",
            has_converged=self.has_converged,
        )

    def get_last_update_tick(self, entry: TableEntry) -> int:
        if self.last_backup_state is None:
            return 0
        ticks_since_backup = (self.last_backup_state - entry.cell) % self.world.state_count
        return max(self.completed_ticks - ticks_since_backup, 0)

    def get_current_episode(self) -> Episode:
        """Return an episode of zero steps, since a planner takes no actions."""
        return self.world.run_episode(lambda *_: 0, draw_rollout_samples(self.settings.seed, 0))

    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        probabilities = to_action_probabilities(self.get_tables().policy, len(self.world.actions))
        return self.world.run_episode(make_stochastic_policy(probabilities), uniform_samples)

    def compute_seed_results(self) -> list[SeedResult]:
        results = []
        for seed in self.seeds:
            episode = self.run_greedy_episode(draw_rollout_samples(seed, self.settings.steps))
            results.append(SeedResult(episode.total, episode.goal_step))
        return results

    def export_state(self) -> StateArrays:
        stored_keys = get_stored_keys(type(self), should_skip_unkeyed=True)
        return {key: np.array(getattr(self, name)) for name, key in stored_keys.items()}

    def restore_state(self, state: StateArrays) -> None:
        for name, key in get_stored_keys(type(self), should_skip_unkeyed=True).items():
            array = state[key]
            if array.ndim:
                setattr(self, name, array.copy())
            else:
                scalar_type = type(getattr(self, name))
                setattr(self, name, scalar_type(array.item()))

    @property
    def checkpoint_interval(self) -> int:
        return max(1 << 20, 64 * self.world.state_count)

    @property
    def tick_seconds(self) -> float:
        return estimate_backup_seconds(self.world.model)

    @property
    def max_batch_size(self) -> int:
        """Unlimited, since all seeds share one plan and differ only in their greedy episodes."""
        return UNLIMITED
