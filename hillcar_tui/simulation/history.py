"""Seeking in a run: the state at any tick is the preceding checkpoint plus a replay of the later events."""

import copy
import itertools
from bisect import bisect_left
from typing import Any, NamedTuple, Self

from hillcar_tui.common.errors import logger
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.timeline import Checkpoint, EventKind, Timeline, TimelineEvent

REPLAY_MISMATCH_WARNING = (
    "This hillcar does not replay the saved run exactly, so it rewinds between saved moments only."
)
UNDO_CHECKPOINT_OFFSET = 100
"""The number of ticks by which the undo checkpoint precedes the target of a long seek."""
_RUN_IDS = itertools.count()


class DiscardedBranch(NamedTuple):
    timeline: Timeline
    """The timeline before a different event truncated it."""
    discarded_tick_count: int


class RunHistory:
    """A method's process, with the timeline of its events and checkpoints."""

    def __init__(self, config: RunConfig) -> None:
        self.run_id = next(_RUN_IDS)
        """Identifies this run and its copies within the process."""
        self.initial_config = config
        """The configuration at tick 0."""
        self.config = config
        """`initial_config` with the setting changes up to the current tick."""
        self.process = config.create_process()
        self.timeline = Timeline([self.create_checkpoint()], self.process.checkpoint_interval)
        self.revision = 0
        """A counter of executed events. Together with the tick, it identifies the state."""
        self._undo_checkpoint: Checkpoint | None = None
        """An extra checkpoint shortly before the current tick, which makes repeated undo fast."""
        self._discarded_branch: DiscardedBranch | None = None

    @property
    def tick(self) -> int:
        return self.process.tick

    def set_config(self, config: RunConfig) -> None:
        self.process.apply_live_settings(config.settings)
        self.config = config

    def create_checkpoint(self) -> Checkpoint:
        return Checkpoint(self.tick, self.process.episode_count, self.process.export_state())

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.process.restore_state(checkpoint.state)
        config = self.initial_config
        if changes := self.timeline.get_setting_changes(checkpoint.tick):
            config = config.replace_settings(changes)
        if config.settings != self.config.settings:
            self.set_config(config)

    def copy(self) -> Self:
        """Return an independent history with the same timeline, at the same tick."""
        history_copy = copy.copy(self)
        history_copy.process = self.config.create_process()
        history_copy.timeline = self.timeline.copy()
        history_copy.restore_checkpoint(self.create_checkpoint())
        return history_copy

    def pop_discarded_branch(self, tick_threshold: int) -> Self | None:
        """Remove and return the history as it was before its timeline was last truncated.

        Return None unless that truncation discarded more than `tick_threshold` ticks.
        """
        branch = self._discarded_branch
        self._discarded_branch = None
        if branch is None or branch.discarded_tick_count <= tick_threshold:
            return None
        end_tick = branch.timeline.end_tick
        branch_history = self.copy()
        branch_history.timeline = branch.timeline
        branch_history._undo_checkpoint = None
        branch_history.restore_checkpoint(branch.timeline.get_checkpoint_at_or_before(end_tick))
        branch_history.seek_to_tick(end_tick)
        return branch_history

    def execute_ticks(
        self, kind: EventKind, value: Any = None, max_ticks: int = 1, episode_limit: int = UNLIMITED
    ) -> None:
        """Execute and record up to `max_ticks` ticks of `kind`, stopping at `episode_limit` episodes."""
        remaining_ticks = max_ticks
        while remaining_ticks:
            start = self.tick
            is_reproducible = start == self.timeline.end_tick or self._is_interval_reproducible(start)
            stop = min(start + remaining_ticks, self.timeline.get_next_checkpoint_tick(start))
            try:
                self._apply_event(TimelineEvent(start, stop, kind, value), episode_limit)
            except BaseException:  # KeyboardInterrupt in a notebook must not leave a partial step.
                self.restore_checkpoint(self.timeline.get_checkpoint_at_or_before(start))
                self._replay_events(start)
                raise
            self._record_event(TimelineEvent(start, self.tick, kind, value), is_reproducible)
            if self.tick != stop:
                return
            remaining_ticks -= stop - start

    def _record_event(self, event: TimelineEvent, is_reproducible: bool) -> None:
        old_timeline = self.timeline.record_event(event, self.process.episode_count, is_reproducible)
        if old_timeline is not None:
            self._discarded_branch = DiscardedBranch(old_timeline, old_timeline.end_tick - event.start)
            self._undo_checkpoint = None
        self.revision += 1
        if self.timeline.is_checkpoint_due(self.tick):
            self.timeline.add_checkpoint(self.create_checkpoint())

    def _apply_event(self, event: TimelineEvent, episode_limit: int) -> None:
        if event.kind == "agent":
            self.process.advance_ticks(event.tick_count, episode_limit)
        elif event.kind == "hand":
            self.process.apply_manual_action(event.value, event.tick_count, episode_limit)
        elif event.kind == "change":
            config = self.config.replace_settings(event.value)
            self.process.change_settings(config.settings)
            self.config = config
        else:
            self.process.end_episode(should_restart=event.kind == "new")

    def _replay_events(self, stop_tick: int, episode_limit: int = UNLIMITED) -> None:
        for event in self.timeline.iterate_events(self.tick, stop_tick):
            if self.process.episode_count >= episode_limit:
                return
            self._apply_event(event, episode_limit)

    def _is_interval_reproducible(self, tick: int) -> bool:
        """Return whether a replay from the checkpoint before `tick` reproduces the checkpoint after it.

        Only a loaded run can fail, which logs a warning. The result is cached for each interval.
        """
        timeline = self.timeline
        start_checkpoint = timeline.get_checkpoint_at_or_before(tick)
        if start_checkpoint.tick >= timeline.loaded_until_tick:
            return True
        stop_checkpoint = timeline.get_checkpoint_after(tick)
        interval = (start_checkpoint.tick, stop_checkpoint.tick)
        if interval not in timeline.is_reproducible_by_interval:
            current_checkpoint = self.create_checkpoint()
            self.restore_checkpoint(start_checkpoint)
            self._replay_events(stop_checkpoint.tick)
            is_match = stop_checkpoint.is_close_to(self.create_checkpoint(), timeline.approximate_keys)
            timeline.is_reproducible_by_interval[interval] = is_match
            self.restore_checkpoint(current_checkpoint)
        is_reproducible = timeline.is_reproducible_by_interval[interval]
        if not is_reproducible:
            logger.warning(REPLAY_MISMATCH_WARNING)
        return is_reproducible

    def _store_end_checkpoint(self) -> None:
        """Checkpoint the end of the timeline before a seek leaves it, for seeking back and for saving."""
        if self.tick != self.timeline.end_tick:
            return
        if self.timeline.get_checkpoint_at_or_before(self.tick).tick != self.tick:
            self.timeline.end_checkpoint = self.create_checkpoint()

    def seek_to_tick(self, tick: int) -> None:
        """Seek forward or backward to `tick`, clamped to the timeline."""
        timeline = self.timeline
        tick = min(max(int(tick), 0), timeline.end_tick)
        if tick == self.tick:
            return
        self._store_end_checkpoint()
        checkpoint = timeline.get_checkpoint_at_or_before(tick)
        if checkpoint.tick != tick and not self._is_interval_reproducible(tick):
            # Only checkpoints are reachable, so use the nearest one in the direction of the seek.
            next_checkpoint = timeline.get_checkpoint_after(tick)
            if tick > self.tick and next_checkpoint.state:
                checkpoint = next_checkpoint
            self.restore_checkpoint(checkpoint)
            return

        if self._undo_checkpoint and checkpoint.tick < self._undo_checkpoint.tick <= tick:
            checkpoint = self._undo_checkpoint
        if not checkpoint.tick <= self.tick <= tick:
            self.restore_checkpoint(checkpoint)
        if tick - self.tick > 2 * UNDO_CHECKPOINT_OFFSET:
            self._replay_events(tick - UNDO_CHECKPOINT_OFFSET)
            self._undo_checkpoint = self.create_checkpoint()
        self._replay_events(tick)

    def seek_to_episode(self, finished_episode_count: int, step: int) -> None:
        """Seek to `step` steps after the end of the first `finished_episode_count` episodes."""
        self._store_end_checkpoint()
        process = self.process
        checkpoints = self.timeline.checkpoints
        index = bisect_left(
            checkpoints, finished_episode_count, key=lambda checkpoint: checkpoint.episode_count
        )
        checkpoint = checkpoints[max(0, index - 1)]
        if self.tick <= checkpoint.tick or process.episode_count >= finished_episode_count:
            self.restore_checkpoint(checkpoint)

        while self.tick < self.timeline.end_tick:
            if process.episode_count < finished_episode_count:
                stop_tick = self.timeline.end_tick
                episode_limit = finished_episode_count
            elif process.episode_count == finished_episode_count and process.step_count < step:
                stop_tick = self.tick + step - process.step_count
                episode_limit = finished_episode_count + 1
            else:
                return
            if not self._is_interval_reproducible(self.tick):
                return
            next_checkpoint = self.timeline.get_checkpoint_after(self.tick)
            self._replay_events(min(stop_tick, next_checkpoint.tick), episode_limit)
