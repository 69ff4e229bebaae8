"""Splits a long computation into batches of ticks with a short, roughly constant duration."""

import time
from collections.abc import Callable
from typing import Protocol

from hillcar_tui.core.process import MethodRun

SLICE_SECONDS = 0.012
"""The target duration of a time slice, which bounds the latency of a key press."""
INITIAL_SLICE_TICKS = 64
MAX_GROWTH_FACTOR = 8
TIMER_EPSILON = 1e-9
"""Added to a measured duration, which may be 0 on a coarse timer."""


class AdaptiveBatchSize:
    """Adjusts the tick count of a batch so that the batch takes about `target_seconds`."""

    def __init__(self, target_seconds: float, initial_tick_count: int) -> None:
        self._target_seconds = target_seconds
        self._tick_count = initial_tick_count

    def run_batch(self, run_ticks: Callable[[int], int], max_ticks: int | None = None) -> int:
        """Call `run_ticks` with a tick limit of at most `max_ticks`, and return its executed tick count."""
        requested_ticks = min(self._tick_count, max_ticks or self._tick_count)
        start_time = time.perf_counter()
        executed_ticks = run_ticks(requested_ticks)
        if executed_ticks >= requested_ticks:
            elapsed_seconds = time.perf_counter() - start_time + TIMER_EPSILON
            growth_factor = min(MAX_GROWTH_FACTOR, self._target_seconds / elapsed_seconds)
            self._tick_count = max(1, int(requested_ticks * growth_factor))
        return executed_ticks


class SteppableRun(Protocol):
    @property
    def process(self) -> MethodRun: ...

    def advance_ticks(self, max_ticks: int, episode_limit: int) -> int: ...


class TimeSlicedRunner:
    """Advances a run in short time slices that never block on the compiler."""

    def __init__(self, run: SteppableRun) -> None:
        self._run = run
        self._batch_size = AdaptiveBatchSize(SLICE_SECONDS, INITIAL_SLICE_TICKS)

    def run_slice(self, max_ticks: int, episode_limit: int) -> int:
        """Advance by up to `max_ticks`, stopping at `episode_limit` episodes. Return the tick count."""

        def run_ticks(requested_ticks: int) -> int:
            return self._run.advance_ticks(min(max_ticks, requested_ticks), episode_limit)

        max_interpreted_ticks = None
        if tick_seconds := self._run.process.tick_seconds:
            max_interpreted_ticks = max(1, int(SLICE_SECONDS / tick_seconds))
        return self._batch_size.run_batch(run_ticks, max_interpreted_ticks)

    @property
    def pause_seconds(self) -> float:
        """The delay after a slice, which leaves CPU time to the compiler while the run is interpreted."""
        return 2 * SLICE_SECONDS if self._run.process.tick_seconds else 0.0
