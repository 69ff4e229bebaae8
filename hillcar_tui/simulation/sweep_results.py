"""The result of a parameter sweep for each combination of settings, and its statistics over the seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.results import EMPTY_CURVE, Curve, SeedResult
from hillcar_tui.simulation.confidence_intervals import compute_margin
from hillcar_tui.simulation.run_config import RunConfig

MIN_STUDY_VALUES = 3
LOG_SCALE_MEDIAN_FRACTION = 0.2
"""A study's axis is logarithmic if the median value is within this lowest fraction of the range."""


class ConfidenceBand(NamedTuple):
    """A mean over seeds, with its 95% confidence interval."""

    episodes: Array
    mean: Array
    margin: Array


@dataclass(frozen=True)
class SweepResult:
    """One combination of settings, with an outcome for each seed, starting at seed 0."""

    config: RunConfig
    varied_settings: Mapping[str, Any]
    outcomes: list[SeedResult]
    metric: str

    @property
    def label(self) -> str:
        return self.format_label() or self.config.settings.method

    def format_label(self, excluded_setting: str | None = None) -> str:
        """Format the varied settings other than `excluded_setting`, as in "sarsa, α 0.1"."""
        parts = []
        for name, value in self.varied_settings.items():
            if name == excluded_setting:
                continue
            if name in ("method", "world"):
                parts.append(value)
            else:
                parts.append(f"{self.get_setting_symbol(name)} {value}")
        return ", ".join(parts)

    def get_setting_symbol(self, name: str) -> str:
        return self.config.setting_definitions[name].symbol or name

    @property
    def greedy_return(self) -> list[float]:
        return [outcome.greedy_return for outcome in self.outcomes]

    @property
    def expected_return(self) -> list[float]:
        """Each seed's mean greedy J over random transitions and starts. `greedy_return` is a sample of it."""
        return [self.get_expected_return(seed) for seed in range(len(self.outcomes))]

    def get_expected_return(self, seed: int) -> float:
        outcome = self.outcomes[seed]
        if outcome.expected_return is None:
            return outcome.greedy_return
        return outcome.expected_return

    @property
    def goal_step(self) -> list[int | None]:
        return [outcome.goal_step for outcome in self.outcomes]

    @property
    def exploring_return(self) -> list[float | None]:
        return [outcome.exploring_return for outcome in self.outcomes]

    @property
    def success(self) -> float:
        """The fraction of the seeds whose greedy episode reaches the goal."""
        return float(np.mean([step is not None for step in self.goal_step]))

    @property
    def goal_probability(self) -> float:
        """The mean probability of reaching the goal, or `success` if that is not known exactly."""
        probabilities = [outcome.goal_probability for outcome in self.outcomes]
        if None in probabilities:
            return self.success
        return float(np.mean(np.array(probabilities)))

    def _stack_curves(self, metric: str) -> tuple[Array, Array]:
        """Return the episodes, and the values [seed, point] of `metric` for the non-divergent seeds."""
        curves = [
            outcome.curves.get(metric, EMPTY_CURVE) for outcome in self.outcomes if not outcome.has_diverged
        ]
        if not curves:
            curves = [EMPTY_CURVE]
        return curves[0].x, np.stack([curve.y for curve in curves])

    def _compute_confidence_band(self, metric: str) -> ConfidenceBand:
        episodes, values = self._stack_curves(metric)
        return ConfidenceBand(episodes, values.mean(axis=0), compute_margin(values))

    @cached_property
    def curve(self) -> ConfidenceBand:
        """The metric as a function of the episode."""
        return self._compute_confidence_band(self.metric)

    @cached_property
    def mean_curve(self) -> Curve:
        """`curve` without its margin, which requires importing SciPy."""
        episodes, values = self._stack_curves(self.metric)
        return Curve(episodes, values.mean(axis=0))

    def compute_smoothed_curve(self, max_points: int) -> ConfidenceBand:
        """Downsample `curve` to at most `max_points` points, each the mean since the previous point."""
        episodes, values = self._stack_curves(self.metric)
        if len(episodes) <= max_points or self.metric == "error":
            return self.curve
        points_per_bin = math.ceil(len(episodes) / max_points)
        bin_starts = np.arange(0, len(episodes), points_per_bin)
        episodes_per_point = np.diff(episodes, prepend=0)
        episodes_per_bin = np.add.reduceat(episodes_per_point, bin_starts)
        bin_means = np.add.reduceat(values * episodes_per_point, bin_starts, axis=1) / episodes_per_bin
        return ConfidenceBand(episodes_per_bin.cumsum(), bin_means.mean(axis=0), compute_margin(bin_means))

    @cached_property
    def greedy_curve(self) -> ConfidenceBand:
        """The expected greedy return, or an evaluation method's estimate of V(start)."""
        return self._compute_confidence_band("greedy")

    @cached_property
    def averages(self) -> Array:
        """Each seed's metric, averaged over the episodes. The array is empty if there is no curve."""
        episodes, values = self._stack_curves(self.metric)
        if len(episodes) == 0:
            return np.zeros(0)
        return values @ np.diff(episodes, prepend=0) / episodes[-1]


def get_greedy_curve_title(results: Sequence[SweepResult]) -> str:
    has_evaluation_method = any(result.config.method.needs_policy for result in results)
    has_control_method = any(not result.config.method.needs_policy for result in results)
    if has_evaluation_method and not has_control_method:
        return "Estimate of V(start)"
    title = "Greedy return"
    if any(result.config.world.is_stochastic for result in results):
        title = "Expected greedy return"
    if has_evaluation_method:
        title += ", or V(start)"
    return title


class StudySeries(NamedTuple):
    label: str
    x: Array
    mean: Array
    margin: Array


class ParameterStudy(NamedTuple):
    """The metric, averaged over the episodes, as a function of one varied setting."""

    symbol: str
    values: Array
    series: list[StudySeries]
    """One series for each combination of the other varied settings."""

    @property
    def is_logarithmic(self) -> bool:
        """Whether `values` would cluster at the low end of a linear axis."""
        minimum = self.values[0]
        value_range = self.values[-1] - minimum
        median_offset = np.median(self.values) - minimum
        return bool(minimum > 0 and median_offset < LOG_SCALE_MEDIAN_FRACTION * value_range)


def create_parameter_study(results: Sequence[SweepResult]) -> ParameterStudy | None:
    """Return the study of the numeric setting with the most distinct values. The last one wins a tie.

    Return None if it has fewer than MIN_STUDY_VALUES values.
    """
    results = [result for result in results if len(result.averages)]
    values_by_name = _collect_numeric_values(results)
    name = max(reversed(values_by_name), key=lambda name: len(values_by_name[name]), default=None)
    if name is None or len(values_by_name[name]) < MIN_STUDY_VALUES:
        return None

    points_by_label: dict[str, list[tuple[float, float, float]]] = {}
    for result in results:
        margin = float(compute_margin(result.averages))
        point = (result.varied_settings[name], result.averages.mean(), margin)
        points_by_label.setdefault(result.format_label(excluded_setting=name), []).append(point)
    series = []
    for label, points in points_by_label.items():
        x, means, margins = np.array(sorted(points)).T
        series.append(StudySeries(label=label, x=x, mean=means, margin=margins))
    return ParameterStudy(
        symbol=results[0].get_setting_symbol(name),
        values=np.array(sorted(values_by_name[name]), float),
        series=series,
    )


def _collect_numeric_values(results: Sequence[SweepResult]) -> dict[str, set[Any]]:
    """Return the distinct values of each varied setting that is a number in all of `results`."""
    if not results:
        return {}
    values_by_name = {}
    for name in results[0].varied_settings:
        values = [result.varied_settings.get(name) for result in results]
        if all(isinstance(value, Real) for value in values):
            values_by_name[name] = set(values)
    return values_by_name
