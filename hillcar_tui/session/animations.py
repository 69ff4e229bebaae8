"""Animations of a run. Each is a generator that does some work, then yields a delay in seconds."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.jit.dispatch import is_compiling
from hillcar_tui.session.forecast import ValueRangeEstimator
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.time_slicing import TimeSlicedRunner

Animation = Iterator[float]
SpeedGetter = Callable[[], float]

FRAME_DELAY_SECONDS = 1 / 27
"""Together with the work between frames, this gives just over 25 frames per second."""
STEPS_PER_SECOND = 6.0
GREEDY_PLAYBACK_SECONDS = 1.8
GREEDY_CACHE_TTL_SECONDS = 0.5
COMPILER_PAUSE_FACTOR = 5
"""While the compiler runs, the pause after each slice at full speed is multiplied by this."""

TRAINING_SECONDS = 18.0
MIN_TRAINING_SECONDS = 0.5
RAMP_UP_FRACTION = 0.3
"""The fraction of a training animation that accelerates from single steps. The rest follows convergence."""
FIRST_EPISODE_SECONDS = 1.5
SCHEDULE_POINT_COUNT = 200
MAX_STEPWISE_EPISODE_RATE = 1.5
"""The maximum number of episodes per second at which each step is still displayed."""
ESTIMATE_TIMEOUT_SECONDS = 0.4
"""How long a training animation waits for its value range before it starts without one."""
ROUNDING_TOLERANCE = 1e-6

RATE_DOUBLING_SECONDS = 1.5
MAX_RATE_DOUBLINGS = 40
MAX_PENDING_TICKS = 1e12


class GreedyEpisodeCache:
    """Caches the greedy episode during training, so that each one is displayed long enough to be seen."""

    def __init__(self) -> None:
        self._episode: Episode | None = None
        self._expiry_time = 0.0

    def get_episode(self, run: Simulation) -> Episode:
        if self._episode is None or time.monotonic() > self._expiry_time:
            self._episode = run.greedy()
            self._expiry_time = time.monotonic() + GREEDY_CACHE_TTL_SECONDS
        return self._episode


def _iterate_time_deltas(get_speed: SpeedGetter) -> Iterator[float]:
    """Yield the seconds since the previous iteration, multiplied by the speed."""
    previous_time = time.monotonic()
    while True:
        now = time.monotonic()
        yield (now - previous_time) * get_speed()
        previous_time = now


def _get_frame_delay(runner: TimeSlicedRunner, is_behind_schedule: bool) -> float:
    if is_behind_schedule:
        return runner.pause_seconds
    return max(FRAME_DELAY_SECONDS, runner.pause_seconds)


def animate_steps(run: Simulation, get_speed: SpeedGetter) -> Animation:
    """Execute one tick per frame until `run` is finished."""
    while run.advance_ticks(1) or not run.finished:
        yield 1 / (STEPS_PER_SECOND * get_speed())


def run_at_full_speed(
    run: Simulation, max_ticks: int = UNLIMITED, episode_limit: int | None = None
) -> Animation:
    """Execute up to `max_ticks` ticks, stopping at `episode_limit` episodes or else at the end of `run`."""
    runner = TimeSlicedRunner(run)
    remaining_ticks = max_ticks
    while remaining_ticks > 0:
        tick_count = runner.run_slice(remaining_ticks, episode_limit or run.process.target_episode_count)
        remaining_ticks -= tick_count
        if tick_count > 0:
            # Reading `pause_seconds` also requests the compilation, so it precedes `is_compiling`.
            compiler_delay = COMPILER_PAUSE_FACTOR * runner.pause_seconds
            yield compiler_delay if is_compiling() else 0.0
        elif episode_limit or run.finished:
            return
        else:
            yield FRAME_DELAY_SECONDS  # A watched script may still produce more updates.


def animate_training(
    run: Simulation,
    get_speed: SpeedGetter,
    estimator: ValueRangeEstimator,
    on_skipping_changed: Callable[[bool], None],
) -> Animation:
    """Train at a visible rate. `on_skipping_changed` receives whether whole episodes pass between frames."""
    deadline = time.monotonic() + ESTIMATE_TIMEOUT_SECONDS
    while time.monotonic() < deadline and estimator.run_slice():
        yield 0.0
    if run.process.target_episode_count == UNLIMITED:
        yield from _animate_until_convergence(run, get_speed, estimator)
    else:
        yield from _animate_to_episode_target(run, get_speed, estimator, on_skipping_changed)


def compute_training_schedule(
    episode_total: int, duration: float, estimator: ValueRangeEstimator
) -> tuple[Array, Array]:
    """Return a series of episode counts, and the fraction of `duration` that should have elapsed at each."""
    episode_total = max(episode_total, 1)
    episodes = np.append(0, np.geomspace(1, episode_total, SCHEDULE_POINT_COUNT))
    # The ramp-up is a power law, with the exponent at which the first episode lasts FIRST_EPISODE_SECONDS.
    duration_ratio = max(RAMP_UP_FRACTION * duration / FIRST_EPISODE_SECONDS, 2)
    exponent = max(1.0, math.log(episode_total) / math.log(duration_ratio))
    time_fractions = RAMP_UP_FRACTION * (episodes / episode_total) ** (1 / exponent)
    if len(estimator.sampled_episodes) >= 2:
        convergence = np.interp(episodes, estimator.sampled_episodes, estimator.convergence_fractions)
        time_fractions += (1 - RAMP_UP_FRACTION) * convergence
    return episodes, time_fractions


def _animate_to_episode_target(
    run: Simulation,
    get_speed: SpeedGetter,
    estimator: ValueRangeEstimator,
    on_skipping_changed: Callable[[bool], None],
) -> Animation:
    runner = TimeSlicedRunner(run)
    episode_count = max(run.process.target_episode_count, 1)
    steps_per_episode: float = run.settings.steps
    if run.config.recording is not None:
        steps_per_episode = len(run.config.recording.episode_end_mask) / episode_count
    stepwise_duration = episode_count * steps_per_episode / STEPS_PER_SECOND
    duration = min(TRAINING_SECONDS, max(stepwise_duration, MIN_TRAINING_SECONDS))

    scheduled_episode = float(run.episodes)
    pending_ticks = 0.0
    schedule_key = None
    for time_delta in _iterate_time_deltas(get_speed):
        if run.finished:
            return
        is_estimating = estimator.run_slice()
        episode_target = run.process.target_episode_count
        if schedule_key != (episode_target, is_estimating):
            schedule_key = (episode_target, is_estimating)
            episodes, time_fractions = compute_training_schedule(episode_target, duration, estimator)

        time_fraction = np.interp(scheduled_episode, episodes, time_fractions) + time_delta / duration
        episode_delta = float(np.interp(time_fraction, time_fractions, episodes)) - scheduled_episode
        max_stepwise_delta = MAX_STEPWISE_EPISODE_RATE * time_delta
        if is_estimating:  # Training stays slow until the colour scale is known.
            episode_delta = min(episode_delta, max_stepwise_delta / 2)
        is_skipping = episode_delta > max_stepwise_delta
        if episode_delta > 0:
            on_skipping_changed(is_skipping)
        scheduled_episode += episode_delta
        pending_ticks += episode_delta * steps_per_episode

        due_episode_count = min(math.floor(scheduled_episode + ROUNDING_TOLERANCE), episode_target)
        if run.episodes < due_episode_count:
            runner.run_slice(UNLIMITED, due_episode_count)
            pending_ticks = 0.0
        elif run.episodes == due_episode_count and pending_ticks >= 1 and not is_skipping:
            runner.run_slice(int(pending_ticks), due_episode_count + 1)
            pending_ticks %= 1
        yield _get_frame_delay(runner, is_behind_schedule=run.episodes < due_episode_count)


def _animate_until_convergence(
    run: Simulation, get_speed: SpeedGetter, estimator: ValueRangeEstimator
) -> Animation:
    """Execute backups at an exponentially growing rate, since a planner's total is unknown in advance."""
    runner = TimeSlicedRunner(run)
    ticks_to_boundary, _ = run.process.get_next_boundary()
    initial_rate = max(STEPS_PER_SECOND, ticks_to_boundary) / 2
    pending_ticks = 0.0
    elapsed_seconds = 0.0
    for time_delta in _iterate_time_deltas(get_speed):
        if run.finished:
            return
        is_estimating = estimator.run_slice()
        if not is_estimating:
            elapsed_seconds += time_delta
        rate = initial_rate * 2 ** min(elapsed_seconds / RATE_DOUBLING_SECONDS, MAX_RATE_DOUBLINGS)
        pending_ticks = min(pending_ticks + time_delta * rate, MAX_PENDING_TICKS)
        if pending_ticks >= 1:
            pending_ticks -= runner.run_slice(int(pending_ticks), UNLIMITED)
        yield _get_frame_delay(runner, is_behind_schedule=pending_ticks >= 1)


def animate_episode_playback(
    step_count: int, get_speed: SpeedGetter, on_progress: Callable[[int], None]
) -> Animation:
    """Call `on_progress` in each frame with a number of steps that increases to `step_count`."""
    position = 0.0
    for time_delta in _iterate_time_deltas(get_speed):
        position += time_delta * max(step_count / GREEDY_PLAYBACK_SECONDS, STEPS_PER_SECOND)
        on_progress(min(int(position), step_count))
        if position >= step_count:
            return
        yield FRAME_DELAY_SECONDS
