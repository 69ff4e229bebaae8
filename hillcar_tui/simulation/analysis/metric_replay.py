"""A run's steps, error or expected greedy return by episode, computed from a replay."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.results import Curve, MetricCurve
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.simulation.analysis.expected_return import ReturnEvaluator
from hillcar_tui.simulation.analysis.optimal_values import compute_rms_error, compute_true_values
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.simulation.timeline import TimelineEvent

MIN_POINTS = 8
MAX_POINTS = 256
MAX_READ_ENTRIES = 20_000_000
"""The limit on table entries to read for one curve, so a large table gets fewer points."""
GREEDY_METRIC = "greedy"
"""The expected greedy return, or an evaluation method's V averaged over the start states."""
GREEDY_TERM_BUDGET = 20_000_000
MAX_GREEDY_POINTS = 64
MIN_CHECKPOINTS = 16
"""With this many checkpoints, the greedy curve is read from them, and nothing is replayed."""


class MetricSample(NamedTuple):
    tick: int
    value: float
    """The value of the metric. For "steps", it is the cumulative step count."""


class MetricReplayer:
    """Computes a metric's curve by replay. Samples are cached, so only new episodes are replayed."""

    def __init__(self, run: Simulation, metric: str) -> None:
        """`metric` is "steps", "error" or GREEDY_METRIC. Raise BadInput if it is undefined for `run`."""
        if metric == "steps" and run.config.method.needs_model:
            raise BadInput(f"{run.settings.method} plans from the model, so it has no episode steps to count")
        self._true_values = compute_true_values(run.config) if metric == "error" else None
        self._initial_config = run.history.initial_config
        self._metric = metric
        self._gamma = run.settings.gamma
        self._max_points = int(np.clip(MAX_READ_ENTRIES // run.world.legal_mask.size, MIN_POINTS, MAX_POINTS))
        if metric == GREEDY_METRIC:
            self._evaluator = ReturnEvaluator(run.config)
            self._max_points = self._evaluator.get_point_count(
                GREEDY_TERM_BUDGET, min(self._max_points, MAX_GREEDY_POINTS)
            )
        self._events: list[TimelineEvent] = []
        self._samples_by_episode: dict[int, MetricSample] = {}

    def is_valid_for(self, run: Simulation, metric: str) -> bool:
        """Return whether the cached samples apply to `run` and `metric`."""
        return (
            run.history.initial_config == self._initial_config
            and metric == self._metric
            and run.settings.gamma == self._gamma
        )

    def compute_curve(
        self, run_copy: Simulation, is_cancelled: Callable[[], bool] = lambda: False
    ) -> MetricCurve:
        """Return the curve, which is partial if `is_cancelled` returns True. This seeks `run_copy`."""
        self._discard_stale_samples(run_copy.timeline.events)
        if self._metric == GREEDY_METRIC and not run_copy.process.step_count:
            # The last point needs no replay, so it exists even if the run cannot be replayed.
            self._samples_by_episode[run_copy.episodes] = self._read_sample(run_copy)

        checkpoint_ticks = self._select_checkpoints(run_copy)
        episodes = self._downsample_episodes(list(checkpoint_ticks) or range(run_copy.episodes))
        episodes.append(run_copy.episodes)
        for episode in episodes:
            if episode in self._samples_by_episode or is_cancelled():
                continue
            if episode in checkpoint_ticks:
                run_copy.seek(checkpoint_ticks[episode])
            else:
                run_copy.rewind(episode)
            if run_copy.episodes == episode:  # A loaded run that is not reproducible may stop earlier.
                self._samples_by_episode[episode] = self._read_sample(run_copy)

        samples = self._samples_by_episode
        self._samples_by_episode = {episode: samples[episode] for episode in episodes if episode in samples}
        return MetricCurve(self._metric, self._build_curve())

    def _discard_stale_samples(self, events: list[TimelineEvent]) -> None:
        """Discard the samples after the tick at which `events` diverge from those of the last call."""
        divergence_tick = _find_divergence_tick(self._events, events)
        self._events = events
        self._samples_by_episode = {
            episode: sample
            for episode, sample in self._samples_by_episode.items()
            if sample.tick <= divergence_tick
        }

    def _downsample_episodes(self, episodes: Sequence[int]) -> list[int]:
        # A power-of-two stride keeps the cached samples usable as the run grows.
        stride = 1
        while len(episodes) > stride * self._max_points:
            stride *= 2
        return list(episodes[::stride])

    def _select_checkpoints(self, run: Simulation) -> dict[int, int]:
        """Return a checkpoint's tick for each episode count, or an empty dict if the curve needs a replay."""
        if self._metric != GREEDY_METRIC:
            return {}
        ticks_by_episode = {
            checkpoint.episode_count: checkpoint.tick
            for checkpoint in run.timeline.checkpoints
            if checkpoint.episode_count < run.episodes
        }
        method = run.settings.method
        is_rule_code_missing = isinstance(method, UserRule) and method.function is None
        if is_rule_code_missing or len(ticks_by_episode) >= MIN_CHECKPOINTS:
            return ticks_by_episode
        return {}

    def _read_sample(self, run: Simulation) -> MetricSample:
        if self._metric == GREEDY_METRIC:
            value = self._evaluator.compute_scores(run.process)[0]
        elif self._true_values is None:
            value = np.sum(run.tables.visits)  # type: ignore[arg-type]
        else:
            value = compute_rms_error(run.process.get_state_values(), self._true_values, run.world)[0]
        return MetricSample(run.tick, float(value))

    def _build_curve(self) -> Curve:
        episodes = np.array(list(self._samples_by_episode))
        values = np.array([sample.value for sample in self._samples_by_episode.values()])
        if self._metric == "steps":
            return Curve(episodes[1:], np.diff(values) / np.diff(episodes))
        return Curve(episodes[1:], values[1:])


def _find_divergence_tick(old_events: list[TimelineEvent], new_events: list[TimelineEvent]) -> int:
    """Return the tick up to which `old_events` and `new_events` are identical."""
    tick = 0
    for old_event, new_event in zip(old_events, new_events, strict=False):
        if old_event.start != new_event.start or not old_event.has_same_operation(new_event):
            break
        tick = min(old_event.stop, new_event.stop)
        if old_event.stop != new_event.stop:
            break
    return tick


def replace_greedy_curve(snapshot: RunSnapshot, curve: Curve) -> RunSnapshot:
    """Return `snapshot` with `curve` as its last curve, which is the greedy return or V(start)."""
    curves = dict(snapshot.progress.curves)
    last_curve_name = list(curves)[-1]
    curves[last_curve_name] = curve
    return replace(snapshot, progress=replace(snapshot.progress, curves=curves))


def add_greedy_curve(
    snapshot: RunSnapshot, run: Simulation, is_cancelled: Callable[[], bool] = lambda: False
) -> RunSnapshot:
    """Return `snapshot` with the greedy curve, which training does not record in a stochastic world.

    The curve is partial if `is_cancelled` returns True.
    """
    if not snapshot.method.has_sampled_score(snapshot.world):
        return snapshot
    metric_curve = MetricReplayer(run, GREEDY_METRIC).compute_curve(run.copy(), is_cancelled)
    return replace_greedy_curve(snapshot, metric_curve.curve)


def add_metric_curve(snapshot: RunSnapshot, run: Simulation, metric: str) -> RunSnapshot:
    """Return `snapshot` with the curve of `metric` as the curve to display."""
    if metric == "return":
        return add_greedy_curve(snapshot, run)
    return replace(snapshot, metric_curve=MetricReplayer(run, metric).compute_curve(run.copy()))
