"""The updates that a student's program logged, as a run that can be stepped, played and rewound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, cast

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, argmax
from hillcar_tui.core.assignment.interpretations import Interpretation, InterpretedPhysics
from hillcar_tui.core.episode import (
    Episode,
    TrajectoryStep,
    allocate_trajectory,
    draw_rollout_samples,
    make_stochastic_policy,
)
from hillcar_tui.core.equations import Equation, TableEntry, TableKind, TermRole
from hillcar_tui.core.learning.agent import create_learning_rate
from hillcar_tui.core.learning.one_step import (
    adapt_rule_for_verification,
    build_update_equation,
    get_parameter_names,
)
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.process import UNLIMITED, MethodRun, Problem, StateArrays
from hillcar_tui.core.results import Curve, LoggedValue, RunProgress, Step, UpdateExplanation
from hillcar_tui.core.value_tables import Tables, to_action_probabilities
from hillcar_tui.core.worlds.hill import HillCar
from hillcar_tui.jit.records import get_field_name

MAX_CURVE_POINTS = 128


@dataclass(frozen=True, kw_only=True, eq=False)
class LoggedUpdates:
    """A student's updates. Each array has one element per transition of the recording.

    The method in the run's settings computes the expected value of each update.
    """

    title: Annotated[str, Key("title")]
    """The display name of the script or the log."""
    cells: Annotated[Array, Key("cell")]
    next_cells: Annotated[Array, Key("next_cell")]
    new_values: Annotated[Array, Key("new")]
    """The value that each update wrote."""
    tolerances: Annotated[Array, Key("tolerance")]
    """The maximum difference from the expected value at which each of `new_values` still matches."""
    source_indices: Annotated[Array, Key("site")]
    """The index in `source_lines` of the line that wrote each update."""
    reset_mask: Annotated[Array, Key("cleared")]
    """Whether the table was reset immediately before each update."""
    source_lines: Annotated[Sequence[str], Key("sources")] = ("",)
    interpretation_fields: Annotated[Sequence[Any], Key("reading")] = ()
    """The fields of the `Interpretation` that the student's car follows, if the world is the hill."""
    has_illegal_action_entries: Annotated[bool, Key("any_action")] = False
    """Whether the student's table has an entry for every action, including the illegal ones."""
    verdict: Annotated[str, Key("verdict")] = ""
    verdict_lines: Annotated[Sequence[str], Key("remarks")] = ()
    """The verdict as a sentence, followed by its reasons."""
    first_mismatch_number: Annotated[int, Key("first_wrong")] = 0
    """The 1-based number of the first incorrect update, or 0 if there is none."""
    is_running: Annotated[bool, Key(None)] = False
    """Whether the program is still running, so that it may log more updates."""
    _greedy_return_cache: Annotated[dict[int, float], Key(None)] = field(default_factory=dict, init=False)
    """Maps an update count to the greedy return after that many updates."""


class LoggedUpdatesRun(MethodRun):
    """Applies a student's logged updates to a table, one per tick. Its only state is the tick."""

    checkpoint_interval = UNLIMITED // 4
    tick_seconds = 0.0

    def __init__(self, logged_updates: LoggedUpdates, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.recording is not None
        self.logged_updates = logged_updates
        self.recording = problem.recording
        self._entry_indices = logged_updates.cells * len(problem.world.actions) + self.recording.actions
        """The flat index in the Q-table of the entry that each update wrote."""
        self._episode_end_ticks = np.flatnonzero(self.recording.episode_end_mask) + 1
        self._reset_ticks = np.flatnonzero(logged_updates.reset_mask)
        self._physics: InterpretedPhysics | None = None
        if logged_updates.interpretation_fields:
            interpretation = Interpretation(*logged_updates.interpretation_fields)
            self._physics = interpretation.create_physics(cast(HillCar, problem.world))
        self._tick = 0
        self._table_tick = 0
        """The tick that the table reflects. It differs from `_tick`, because the table is updated lazily."""
        self._reset_table()

    def _reset_table(self) -> None:
        legal_mask = self.problem.world.legal_mask
        entry_mask = legal_mask | self.logged_updates.has_illegal_action_entries
        self._q = np.where(entry_mask, self.problem.settings.initial, -np.inf)
        self._visit_counts = np.zeros(legal_mask.shape, np.int64)
        self._change_ticks = np.zeros(legal_mask.shape, np.int64)

    def _seek_table(self, tick: int) -> None:
        """Set the table to its contents after `tick` updates."""
        last_reset_tick = int(self._reset_ticks[self._reset_ticks < tick].max(initial=0))
        if not last_reset_tick < self._table_tick <= tick:
            self._reset_table()
            self._table_tick = last_reset_tick
        entry_indices = self._entry_indices[self._table_tick : tick]
        self._q.flat[entry_indices] = self.logged_updates.new_values[self._table_tick : tick]
        self._change_ticks.flat[entry_indices] = np.arange(self._table_tick, tick) + 1
        self._visit_counts += np.bincount(entry_indices, minlength=self._q.size).reshape(self._q.shape)
        self._table_tick = tick

    def _count_completed_episodes(self, tick: int) -> int:
        return int(np.searchsorted(self._episode_end_ticks, tick, side="right"))

    def _get_episode_end_tick(self, episode_count: int) -> int:
        """Return the tick at which `episode_count` episodes are complete, or else the last tick."""
        if episode_count == 0:
            return 0
        if episode_count > len(self._episode_end_ticks):
            return self._update_count
        return int(self._episode_end_ticks[episode_count - 1])

    @property
    def _update_count(self) -> int:
        return len(self._entry_indices)

    @property
    def _episode_start_tick(self) -> int:
        """The index of the first transition of the current episode."""
        return self._get_episode_end_tick(self._count_completed_episodes(self._tick - 1))

    @property
    def tick(self) -> int:
        return self._tick

    @property
    def episode_count(self) -> int:
        return self._count_completed_episodes(self._tick)

    @property
    def is_episode_over(self) -> bool:
        return self._tick > 0 and bool(self.recording.episode_end_mask[self._tick - 1])

    @property
    def step_count(self) -> int:
        if self.is_episode_over:
            return 0
        return self._tick - self._episode_start_tick

    @property
    def target_episode_count(self) -> int:
        if self.logged_updates.is_running:
            return len(self._episode_end_ticks) + 1
        return len(self._episode_end_ticks)

    @property
    def is_finished(self) -> bool:
        return self._tick == self._update_count and not self.logged_updates.is_running

    def advance_ticks(self, max_ticks: int, episode_limit: int = UNLIMITED) -> None:
        target_tick = min(self._tick + max_ticks, self._get_episode_end_tick(episode_limit))
        self._tick = max(self._tick, target_tick)

    def get_next_boundary(self) -> tuple[int, int]:
        return UNLIMITED, self.episode_count + 1

    def export_state(self) -> StateArrays:
        return {"tick": np.array(self._tick)}

    def restore_state(self, state: StateArrays) -> None:
        self._tick = min(int(state["tick"]), self._update_count)

    def get_last_update_tick(self, entry: TableEntry) -> int:
        self._seek_table(self._tick)
        if entry.action == NO_ACTION:
            return int(self._change_ticks[entry.cell].max())
        return int(self._change_ticks[entry.cell, entry.action])

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        self._seek_table(self._tick)
        return replace(
            self._derive_tables(),
            visits=self._visit_counts.copy(),
            last_change_ticks=self._change_ticks.copy(),
        )

    def _derive_tables(self) -> Tables:
        """Derive V and the policy from the Q-table at `_table_tick`, ignoring illegal actions."""
        legal_mask = self.problem.world.legal_mask
        return Tables.from_q(np.where(legal_mask, self._q, -np.inf), legal_mask)

    def get_current_episode(self) -> Episode:
        world = self.problem.world
        recording = self.recording
        start_tick = self._episode_start_tick
        transitions = slice(start_tick, self._tick)
        trajectory = allocate_trajectory(self._tick - start_tick, world.state_dimensions)
        states = trajectory[get_field_name(TrajectoryStep.state)]
        cells = trajectory[get_field_name(TrajectoryStep.cell)]
        if self._update_count == 0:
            states[0] = world.start_state
            cells[0] = world.start_cell
        else:
            states[0] = recording.states[recording.state_indices[start_tick]]
            states[1:] = recording.states[recording.next_state_indices[transitions]]
            cells[0] = self.logged_updates.cells[start_tick]
            cells[1:] = self.logged_updates.next_cells[transitions]
            trajectory[get_field_name(TrajectoryStep.action)][:-1] = recording.actions[transitions]
            trajectory[get_field_name(TrajectoryStep.reward)][:-1] = recording.rewards[transitions]
        is_terminated = self._tick > 0 and bool(recording.terminal_mask[self._tick - 1])
        return world.build_episode(trajectory, horizon=len(trajectory), is_terminated=is_terminated)

    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        return self._run_greedy_episode_at(self._tick, uniform_samples)

    def _run_greedy_episode_at(self, tick: int, uniform_samples: Array) -> Episode:
        self._seek_table(tick)
        world = self.problem.world
        probabilities = to_action_probabilities(self._derive_tables().policy, len(world.actions))
        return world.run_episode(make_stochastic_policy(probabilities), uniform_samples, self._physics)

    def _get_greedy_return(self, tick: int) -> float:
        cache = self.logged_updates._greedy_return_cache
        if tick not in cache:
            uniform_samples = draw_rollout_samples(seed=0, step_count=self.problem.settings.steps)
            cache[tick] = self._run_greedy_episode_at(tick, uniform_samples).total
        return cache[tick]

    def get_progress(self) -> RunProgress:
        episodes_per_point = 1 << (self.episode_count // MAX_CURVE_POINTS).bit_length()
        end_ticks = self._episode_end_ticks[episodes_per_point - 1 : self.episode_count : episodes_per_point]
        start_ticks = np.append(0, end_ticks)[:-1]
        episodes = np.arange(1, len(end_ticks) + 1) * episodes_per_point
        rewards = self.recording.rewards[: end_ticks.max(initial=0)]
        mean_returns = np.add.reduceat(rewards, start_ticks) / episodes_per_point
        greedy_returns = np.array([self._get_greedy_return(tick) for tick in end_ticks.tolist()])
        curves = {"training": Curve(episodes, mean_returns), "greedy": Curve(episodes, greedy_returns)}
        return RunProgress(curves, is_episode_over=self.is_episode_over)

    def explain_last_update(self) -> UpdateExplanation:
        if self._tick == 0:
            return UpdateExplanation()
        world = self.problem.world
        logged_updates = self.logged_updates
        index = self._tick - 1
        entry = TableEntry(int(logged_updates.cells[index]), int(self.recording.actions[index]))
        next_state_name = None
        if not self.recording.terminal_mask[index]:
            next_state_name = world.cell_name(int(logged_updates.next_cells[index]))

        expected_update, equation = self._compute_expected_update(index, entry)
        new_value = float(logged_updates.new_values[index])
        logged_value = LoggedValue(
            source_line=logged_updates.source_lines[logged_updates.source_indices[index]],
            new_value=new_value,
            is_match=bool(abs(new_value - expected_update.new) <= logged_updates.tolerances[index]),
        )
        step = Step(
            state=world.cell_name(entry.cell),
            action=world.actions[entry.action],
            reward=float(self.recording.rewards[index]),
            next_state=next_state_name,
            chooser="recording",
            probabilities={},
            coin=None,
            update=expected_update,
            lines=[equation],
            logged_value=logged_value,
        )
        return UpdateExplanation(step.lines, updated_entry=entry, step=step)

    def _compute_expected_update(self, index: int, entry: TableEntry) -> tuple[Any, Equation]:
        """Apply the method's rule to transition `index`, which updates `entry`, on the student's table."""
        settings = self.problem.settings
        recording = self.recording
        rule = get_method(settings.method).rule
        assert rule is not None

        self._seek_table(index)
        if self.logged_updates.reset_mask[index]:
            self._reset_table()
            self._table_tick = UNLIMITED  # No tick has this table, so the next seek must rebuild it.

        next_cell = int(self.logged_updates.next_cells[index])
        is_terminal = bool(recording.terminal_mask[index])
        q = self._q[entry.cell].tolist()
        q_next = [0.0] * len(q) if is_terminal else self._q[next_cell].tolist()

        has_next_action_parameter = "a_next" in get_parameter_names(rule)
        # The log of a running script can end in the middle of an episode.
        has_next_transition = not recording.episode_end_mask[index] and index + 1 < len(recording.actions)
        if has_next_action_parameter and has_next_transition:
            next_action = int(recording.actions[index + 1])
        else:
            next_action = argmax(q_next)

        update_count = int(self._visit_counts[entry.cell, entry.action]) + 1
        decay_factor = settings.alpha_decay ** self._count_completed_episodes(index)
        alpha = create_learning_rate(settings.alpha).compute_alpha(update_count, decay_factor)
        reward = float(recording.rewards[index])
        update = adapt_rule_for_verification(rule)(
            q, entry.action, reward, q_next, next_action, alpha, settings.gamma, math.nan
        )
        equation = build_update_equation(
            update,
            TableKind.Q,
            next_value_symbol="Q(s′,a′)" if has_next_action_parameter else "max Q(s′,·)",
            read_entry=None if is_terminal else TableEntry(next_cell, next_action),
            read_role=TermRole.NEXT_VALUE if has_next_action_parameter else TermRole.MAX_NEXT_VALUE,
        )
        return update, equation
