"""An immutable copy of a run's displayable state at one tick. The views read nothing else."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.process import UNLIMITED, Method
from hillcar_tui.core.results import MetricCurve, RunProgress, UpdateExplanation
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.confidence_intervals import MeanEstimate
from hillcar_tui.simulation.history import RunHistory
from hillcar_tui.simulation.run_config import RunConfig

TIE_TOLERANCE = 1e-13
"""The relative difference up to which two action values are displayed as a tie."""


@dataclass(frozen=True)
class RunSnapshot:
    config: RunConfig
    run_id: int
    revision: int
    tick: int
    end_tick: int
    """The last tick of the timeline."""
    episode_count: int
    final_episode_count: int
    episode_target: int | None
    """The total of episodes to train, or None for a planner that decides when to stop."""
    is_finished: bool
    tables: Tables
    trajectory: Episode
    progress: RunProgress
    explanation: UpdateExplanation
    time_step: int
    """The time step of `tables`, if the method has a table for each time step."""
    manual_action_count: int
    """The number of manual actions up to `tick`."""
    action_probabilities: Array | None
    """The behaviour policy π[s, a], if it was requested."""
    metric_curve: MetricCurve | None = None
    """A curve that replaces the method's default curve."""
    expected_return: MeanEstimate | None = None
    """The greedy policy's mean J in a stochastic world, once it has been computed."""

    @property
    def world(self) -> World:
        return self.config.world

    @property
    def method(self) -> Method:
        return self.config.method

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def episode_number(self) -> int:
        """The 1-based number of the displayed episode."""
        if self.progress.is_episode_over:
            return self.episode_count
        return self.episode_count + 1

    @property
    def _has_shared_weights(self) -> bool:
        """Whether an update also changes the values of unvisited cells."""
        return self.method.has_weights and self.world.active_feature_count > 1

    @cached_property
    def updated_entry_mask(self) -> Array:
        """A mask of the entries of Q that hold learned or planned values instead of initial values."""
        if self.tables.visits is None or self._has_shared_weights:
            return self.world.legal_mask & self.updated_cell_mask[:, None]
        return self.tables.visits > 0

    @cached_property
    def updated_cell_mask(self) -> Array:
        """A mask of the cells whose values have been learned or planned."""
        visits = self.tables.visits
        if visits is None or (self._has_shared_weights and self.world.has_exact_cells):
            return self.world.legal_mask.any(axis=1) & ~np.isnan(self.tables.values)
        return visits.sum(axis=1) > 0

    @cached_property
    def greedy_action_mask(self) -> Array:
        """A mask of each cell's greedy actions, including ties. A row is all False while undetermined."""
        return self.compute_greedy_action_mask(slice(None))

    def compute_greedy_action_mask(self, cells: Array | slice) -> Array:
        """Return the rows `cells` of `greedy_action_mask`, which is much faster in a large world."""
        tables = self.tables
        if self.method.needs_policy and tables.probabilities is not None:
            return tables.probabilities[cells] > 0

        legal_mask = self.world.legal_mask[cells]
        policy_mask = tables.policy[cells, None] == np.arange(legal_mask.shape[1])
        scores = tables.probabilities if tables.q is None else tables.q
        is_improving_policy = self.progress.previous_policy is not None and not self.is_finished
        if scores is None or is_improving_policy:
            return policy_mask & self.updated_cell_mask[cells, None]

        max_scores = scores[cells].max(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            is_maximal = max_scores - scores[cells] <= TIE_TOLERANCE * np.abs(max_scores)
        greedy_mask = np.where(np.isinf(max_scores), policy_mask, legal_mask & is_maximal)
        is_fully_tied = (greedy_mask == legal_mask).all(axis=1) & (legal_mask.sum(axis=1) > 1)
        if self.method.needs_model:
            is_determined = self.is_finished | ~is_fully_tied
        else:
            is_fully_updated = (self.updated_entry_mask[cells] == legal_mask).all(axis=1)
            is_determined = is_fully_updated & ~is_fully_tied
        return greedy_mask & is_determined[:, None]

    @property
    def policy_change_mask(self) -> Array | None:
        """A mask of the cells whose action the last policy improvement changed."""
        previous_policy = self.progress.previous_policy
        if previous_policy is None or self.is_finished:
            return None
        return previous_policy != self.tables.policy


def create_run_snapshot(
    history: RunHistory, time_step: int, include_action_probabilities: bool, reference_state: Array | None
) -> RunSnapshot:
    process = history.process
    timeline = history.timeline
    tables = process.get_tables(time_step, reference_state)
    past_events = timeline.iterate_events(0, process.tick)
    episode_target = process.target_episode_count
    action_probabilities = None
    if include_action_probabilities:
        action_probabilities = process.compute_behavior_policy(tables)
    return RunSnapshot(
        config=history.config,
        run_id=history.run_id,
        revision=history.revision,
        tick=process.tick,
        end_tick=timeline.end_tick,
        episode_count=process.episode_count,
        final_episode_count=timeline.final_episode_count,
        episode_target=None if episode_target == UNLIMITED else episode_target,
        is_finished=process.is_finished,
        tables=tables,
        trajectory=process.get_current_episode(),
        progress=process.get_progress(),
        explanation=process.explain_last_update(),
        time_step=process.resolve_time_step(time_step),
        manual_action_count=sum(event.tick_count for event in past_events if event.kind == "hand"),
        action_probabilities=action_probabilities,
    )
