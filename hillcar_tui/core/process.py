"""The interface of every method. A `Method` declares its tables and requirements, and creates its runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode, draw_rollout_samples
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.results import RunProgress, SeedResult, UpdateExplanation
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World

UNLIMITED = 1 << 62
"""A tick or episode limit that is never reached."""

StateArrays = Mapping[str, Array]
"""The state of a `MethodRun` as named arrays. It fully determines the rest of the run."""


class Problem(NamedTuple):
    """The inputs of a method: the world, the settings, and any fixed policy or recording."""

    world: World
    settings: Settings
    policy: Array | None = None
    """The action probabilities π[s, a], for a method that needs a policy."""
    recording: Recording | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Method(ABC):
    """A learning or planning algorithm. Code outside `core` reads these fields, and never tests its type."""

    title: str
    setting_names: tuple[str, ...]
    """The settings that affect this method."""
    defaults: Mapping[str, object] = field(default_factory=dict)

    has_q: bool = True
    has_weights: bool = False
    has_time_indexed_tables: bool = False
    """Whether it stores one table per time step."""
    has_estimated_model: bool = False
    """Whether it estimates T and R, and computes its tables by planning on the estimates."""
    has_exact_value_limit: bool = True
    """Whether its values should converge to V*, or to the exact V of the fixed policy if it has one."""

    needs_model: bool = False
    """Whether it reads T and R. Otherwise it needs transitions, from the agent, the user or a recording."""
    needs_table: bool = True
    """Whether it stores data per state, so that the world's states must be enumerable."""
    needs_policy: bool = False
    """Whether it evaluates a fixed policy."""
    needs_whole_episodes: bool = False

    tick_name: str = "step"
    progress_unit: str = "episode"
    """The display name of the unit that `MethodRun.episode_count` counts."""
    boundary_name: str = "episode"
    """The display name of the unit that `MethodRun.get_next_boundary` completes: the next above a tick."""
    curve_name: str = "return"
    hint: str = ""
    """The opening screen's instruction for stepping this method."""
    rule: Callable[..., Any] | None = None
    """The update rule as a pure function, if a student's updates can be checked against it."""

    @property
    def has_deferred_updates(self) -> bool:
        """Whether updates can still be pending after the last transition of an episode."""
        return False

    def has_sampled_score(self, world: World) -> bool:
        """Return whether the greedy return, or V(start), recorded while learning in `world` is random."""
        if self.needs_model:
            return False
        if self.needs_policy:
            return not world.has_single_start
        return world.is_stochastic

    @abstractmethod
    def create_run(self, problem: Problem, seeds: Sequence[int] | None = None) -> "MethodRun":
        """Create a run on `problem`. With `seeds`, the one instance runs all those seeds of a sweep."""


class MethodRun(ABC):
    """The execution of a method on a problem. It advances in ticks.

    A tick is the unit of undo: a step, an update, a backup or a settings change.
    """

    kernel_run_count = 1
    """The number of runs of a sweep that use the same machine code. It decides whether to compile."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @property
    @abstractmethod
    def tick(self) -> int: ...

    @property
    @abstractmethod
    def episode_count(self) -> int:
        """The number of completed episodes. A planner counts its sweeps or its rounds."""

    @property
    @abstractmethod
    def step_count(self) -> int:
        """The number of completed steps or backups in the current episode or sweep."""

    @property
    def target_episode_count(self) -> int:
        """The number of episodes to run, or UNLIMITED if the method has its own stopping criterion."""
        return UNLIMITED

    @property
    @abstractmethod
    def is_finished(self) -> bool: ...

    @abstractmethod
    def advance_ticks(self, max_ticks: int, episode_limit: int = UNLIMITED) -> None:
        """Run up to `max_ticks` ticks. Stop early when `episode_count` reaches `episode_limit`."""

    @abstractmethod
    def get_next_boundary(self) -> tuple[int, int]:
        """Return the arguments of `advance_ticks` that complete the current episode, sweep or phase."""

    @abstractmethod
    def get_progress(self) -> RunProgress: ...

    @abstractmethod
    def explain_last_update(self) -> UpdateExplanation: ...

    @abstractmethod
    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        """Return the current tables. `time_step` applies only to a method with time-indexed tables.

        If a cell is only part of a state, as in Pacman, `reference_state` supplies the other components.
        """

    @abstractmethod
    def get_current_episode(self) -> Episode:
        """Return the episode in progress, or the one that has just finished."""

    @abstractmethod
    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        """Run one episode with the greedy policy, or with the fixed policy, without learning."""

    @abstractmethod
    def export_state(self) -> StateArrays:
        """Return a copy of the state, which later ticks do not modify."""

    @abstractmethod
    def restore_state(self, state: StateArrays) -> None:
        """Restore a `state` that `export_state` returned."""

    @abstractmethod
    def get_last_update_tick(self, entry: TableEntry) -> int:
        """Return the tick at which `entry` was last updated, or 0 if it never was."""

    @property
    @abstractmethod
    def checkpoint_interval(self) -> int:
        """The number of ticks between checkpoints."""

    @property
    @abstractmethod
    def tick_seconds(self) -> float:
        """The estimated duration of an interpreted tick, or 0 once the kernel is compiled."""

    @property
    def max_batch_size(self) -> int:
        """The maximum number of a sweep's seeds that one instance should run."""
        return 1

    def compute_seed_results(self) -> list[SeedResult]:
        """Return the result of the greedy episode for each seed of this run."""
        uniform_samples = draw_rollout_samples(seed=0, step_count=self.problem.settings.steps)
        episode = self.run_greedy_episode(uniform_samples)
        return [SeedResult(greedy_return=episode.total, goal_step=episode.goal_step)]

    def get_state_values(self) -> Array:
        """Return the current values V[seed, s]."""
        return self.get_tables(reference_state=self.problem.world.start_state).values[None]

    def get_greedy_actions(self) -> Array:
        """Return the greedy action [seed, s] of each cell. A planner has one row for all its seeds."""
        return self.get_tables(reference_state=self.problem.world.start_state).policy[None]

    def sample_greedy_returns(self, episode_samples: Iterable[Array]) -> Array:
        """Return the greedy returns [seed, episode], with one episode per array in `episode_samples`."""
        return np.array([[self.run_greedy_episode(samples).total for samples in episode_samples]])

    @property
    def read_tick(self) -> int:
        """The tick at which the tables held the values that the last tick read."""
        return self.tick - 1

    def compute_behavior_policy(self, tables: Tables) -> Array | None:
        """Return the probability of each action in each cell during exploration."""
        return tables.probabilities

    def resolve_time_step(self, time_step: int) -> int:
        """Return the time step whose table `get_tables(time_step)` returns.

        It differs from `time_step` until that table has been computed.
        """
        return 0

    def raise_if_failed(self) -> None:  # noqa: B027 (most methods cannot fail)
        """Raise BadInput if the run cannot continue, for example because its values have diverged."""

    def apply_live_settings(self, settings: Settings) -> None:
        """Replace the settings. `settings` may differ from the current ones only in live settings."""
        self.problem = self.problem._replace(settings=settings)

    # The remaining members apply only to a method that learns from transitions.

    @property
    def is_past_horizon(self) -> bool:
        """Whether manual actions have used all T steps of the episode, so that the agent cannot act."""
        return False

    @property
    def is_episode_over(self) -> bool:
        """Whether the current episode has had its last transition."""
        return False

    @property
    def pending_update_count(self) -> int:
        """The number of transitions whose updates are still pending after the end of the episode."""
        return 0

    def get_next_decision_cell(self) -> int:
        """Return the cell in which the next manual action would be taken."""
        raise self._make_manual_action_error()

    def apply_manual_action(self, action: int, max_ticks: int, episode_limit: int = UNLIMITED) -> None:
        """Repeat `action` for up to `max_ticks` ticks, and learn from each transition."""
        raise self._make_manual_action_error()

    def end_episode(self, should_restart: bool) -> None:
        """Truncate the episode, as one tick. With `should_restart`, also reset to the start state."""
        raise self._make_manual_action_error()

    def change_settings(self, settings: Settings) -> None:
        """Apply `settings` as one tick, so that undo can revert the change."""
        raise self._make_manual_action_error()

    def _make_manual_action_error(self) -> BadInput:
        method_name = self.problem.settings.method
        return BadInput(f"{method_name} plans from the model, and does not learn from manual actions")
