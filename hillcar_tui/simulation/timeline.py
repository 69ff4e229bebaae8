"""The event log of a run, and the checkpoints from which it can be replayed."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.process import StateArrays

MAX_CHECKPOINTS = 400
MAX_CHECKPOINT_BYTES = 48_000_000
MAX_EVENTS_PER_INTERVAL = 64
"""The limit on events between two checkpoints, since replaying an event costs far more than a step."""
RELATIVE_TOLERANCE = 1e-11
"""Linear solvers may differ in the last digits, so floating-point state is compared with this tolerance."""

EventKind = Literal["agent", "hand", "end", "new", "change"]
"""`agent` is a method's own tick, and `hand` a manual action. `end` ends the episode, `new` also begins the
next one, and `change` changes settings."""


class TimelineEvent(NamedTuple):
    """A range of ticks, from `start` to `stop`, that all have the same kind and value."""

    start: int
    stop: int
    kind: EventKind
    value: Any = None
    """The index of the manual action, or the changed settings."""

    @property
    def tick_count(self) -> int:
        return self.stop - self.start

    def has_same_operation(self, other: "TimelineEvent") -> bool:
        return self.kind == other.kind and self.value == other.value

    def to_list(self) -> list[Any]:
        """Return the list that a saved run stores, whose order is part of the file format."""
        return [self.start, self.stop, self.kind, self.value]

    @classmethod
    def from_list(cls, items: list[Any]) -> "TimelineEvent":
        start, stop, kind, value = items
        return cls(start=start, stop=stop, kind=kind, value=value)


class Checkpoint(NamedTuple):
    tick: int
    episode_count: int
    state: StateArrays

    def is_close_to(self, other: "Checkpoint", ignored_keys: Collection[str]) -> bool:
        """Return whether `other` is equal within RELATIVE_TOLERANCE, apart from `ignored_keys`."""
        if self.tick != other.tick or self.episode_count != other.episode_count:
            return False
        keys = (key for key in self.state if key not in ignored_keys)
        return all(_are_arrays_close(self.state[key], other.state[key]) for key in keys)


def _are_arrays_close(expected: Array, actual: Array) -> bool:
    if expected.shape != actual.shape or expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    max_magnitude = np.abs(expected[np.isfinite(expected)]).max(initial=0.0)
    return np.allclose(expected, actual, rtol=0, atol=RELATIVE_TOLERANCE * max_magnitude, equal_nan=True)


@dataclass
class Timeline:
    checkpoints: list[Checkpoint]
    checkpoint_interval: int
    """The number of ticks between checkpoints. It doubles whenever they reach their count or size limit."""
    events: list[TimelineEvent] = field(default_factory=list)
    final_episode_count: int = 0
    """The number of finished episodes at `end_tick`."""
    end_checkpoint: Checkpoint | None = None
    """A checkpoint at `end_tick`, stored when the run seeks away from it."""
    loaded_until_tick: int = 0
    """The tick up to which the timeline came from a file, which another version may have written."""
    approximate_keys: frozenset[str] = frozenset()
    """The state keys that such a file lacked, which a replay therefore need not reproduce."""
    is_reproducible_by_interval: dict[tuple[int, int], bool] = field(default_factory=dict)
    """For the ticks of each verified pair of checkpoints, whether a replay of the first gave the second."""

    @property
    def end_tick(self) -> int:
        return self.events[-1].stop if self.events else 0

    def copy(self) -> "Timeline":
        return replace(
            self,
            checkpoints=self.checkpoints.copy(),
            events=self.events.copy(),
            is_reproducible_by_interval=self.is_reproducible_by_interval.copy(),
        )

    def _find_event_index(self, tick: int) -> int:
        """Return the index of the event that advances from `tick` to `tick + 1`."""
        return bisect_right(self.events, tick, key=lambda event: event.stop)

    def _count_checkpoints_up_to(self, tick: int) -> int:
        return bisect_right(self.checkpoints, tick, key=lambda checkpoint: checkpoint.tick)

    def record_event(
        self, event: TimelineEvent, episode_count: int, is_reproducible: bool
    ) -> "Timeline | None":
        """Add `event`. If that discards different later events, return a copy of the old timeline.

        `is_reproducible` is whether a replay reproduces the recorded events from `event.start`. If it is
        False, even an identical event discards them.
        """
        if event.tick_count == 0:
            return None
        recorded_event = next(self.iterate_events(event.start, event.stop), None)
        is_consistent = recorded_event is None or (
            is_reproducible
            and recorded_event.has_same_operation(event)
            and recorded_event.stop == min(event.stop, self.end_tick)
        )
        if is_consistent and event.stop <= self.end_tick:
            return None
        old_timeline = None if is_consistent else self.copy()
        self._truncate_at_tick(event.start)
        self._append_event(event)
        self.final_episode_count = episode_count
        return old_timeline

    def _truncate_at_tick(self, tick: int) -> None:
        """Discard the events and checkpoints after `tick`."""
        if tick == 0:
            self.events.clear()
        else:
            last_index = self._find_event_index(tick - 1)
            self.events[last_index:] = [self.events[last_index]._replace(stop=tick)]
        while self.checkpoints[-1].tick > tick:
            self.checkpoints.pop()
        self.loaded_until_tick = min(self.loaded_until_tick, self.checkpoints[-1].tick)
        self.end_checkpoint = None

    def _append_event(self, event: TimelineEvent) -> None:
        """Append `event`, or merge it into the last event if it repeats that step or action."""
        if event.kind in ("agent", "hand") and self.events and self.events[-1].has_same_operation(event):
            self.events[-1] = self.events[-1]._replace(stop=event.stop)
        else:
            self.events.append(event)

    def iterate_events(self, start: int, stop: int) -> Iterator[TimelineEvent]:
        """Yield the events between the ticks `start` and `stop`, clipped to that range."""
        for index in range(self._find_event_index(start), len(self.events)):
            event = self.events[index]
            if event.start >= stop:
                return
            yield event._replace(start=max(event.start, start), stop=min(event.stop, stop))

    def get_setting_changes(self, tick: int) -> dict[str, Any]:
        """Return the latest value of each setting that was changed up to `tick`."""
        changes: dict[str, Any] = {}
        for event in self.events:
            if event.kind == "change" and event.stop <= tick:
                changes.update(event.value)
        return changes

    def get_checkpoint_at_or_before(self, tick: int) -> Checkpoint:
        """Return the last checkpoint at or before `tick`."""
        if self.end_checkpoint and self.end_checkpoint.tick <= tick:
            return self.end_checkpoint
        return self.checkpoints[self._count_checkpoints_up_to(tick) - 1]

    def get_checkpoint_after(self, tick: int) -> Checkpoint:
        """Return the first checkpoint after `tick`, or else one at `end_tick`, whose state may be empty."""
        index = self._count_checkpoints_up_to(tick)
        if index < len(self.checkpoints):
            return self.checkpoints[index]
        return self.end_checkpoint or Checkpoint(self.end_tick, self.final_episode_count, {})

    def get_next_checkpoint_tick(self, tick: int) -> int:
        """Return the tick of the first checkpoint after `tick`, whether it exists or is only scheduled."""
        last_checkpoint_tick = self.checkpoints[-1].tick
        if tick < last_checkpoint_tick:
            return self.get_checkpoint_after(tick).tick
        return max(last_checkpoint_tick + self.checkpoint_interval, tick + 1)

    def is_checkpoint_due(self, tick: int) -> bool:
        last_checkpoint_tick = self.checkpoints[-1].tick
        if tick - last_checkpoint_tick >= self.checkpoint_interval:
            return True
        event_count = self._find_event_index(tick) - self._find_event_index(last_checkpoint_tick)
        return event_count > MAX_EVENTS_PER_INTERVAL

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Append `checkpoint`. At the count or size limit, first discard every second checkpoint."""
        byte_count = sum(array.nbytes for array in checkpoint.state.values())
        capacity = max(2, min(MAX_CHECKPOINTS, MAX_CHECKPOINT_BYTES // byte_count))
        if len(self.checkpoints) >= capacity:
            del self.checkpoints[1::2]
            self.checkpoint_interval *= 2
        self.checkpoints.append(checkpoint)
