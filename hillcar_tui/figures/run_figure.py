"""Writes the figure of one run with matplotlib, without a display."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import import_optional_module
from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.episode import Episode, EpisodeSeries
from hillcar_tui.core.metrics import METRICS
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.figures.style import BLUE, GREY, GRID_OPACITY, ORANGE
from hillcar_tui.figures.value_figures import PLOTTERS_BY_LAYOUT
from hillcar_tui.figures.value_map import plot_value_map
from hillcar_tui.formats.filesystem import open_atomic
from hillcar_tui.simulation.analysis.optimal_values import OptimalEpisode
from hillcar_tui.simulation.analysis.run_summary import describe_outcome
from hillcar_tui.simulation.snapshot import RunSnapshot

RC_PARAMS = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 10}
TITLE_SETTING_NAMES = ("seed", "alpha", "gamma", "bins", "dynamics", "policy")
MAX_MARKER_COUNT = 99


class _RunSubplots(NamedTuple):
    series_axes: Sequence[Any]
    value_area: Any
    """A subfigure for a layout in PLOTTERS_BY_LAYOUT, and otherwise an Axes."""
    curve_axes: Any | None


def import_matplotlib() -> Any:
    """Import and return matplotlib. Call this before a long computation, so that it fails early if absent."""
    import_optional_module("matplotlib.figure", "plot", "a figure")
    return import_optional_module("matplotlib", "plot", "a figure")


def write_figure(figure: Any, path: Path) -> None:
    with open_atomic(path) as file:
        figure.savefig(file, format=path.suffix.lower().removeprefix("."), dpi=150)


def plot_run(
    path: Path, snapshot: RunSnapshot, episode: Episode, episode_title: str, optimum: OptimalEpisode | None
) -> None:
    """Write a figure of the episode's time series, the values and the learning curve to `path`."""
    matplotlib = import_matplotlib()
    with matplotlib.rc_context(RC_PARAMS):
        figure = matplotlib.figure.Figure((11, 7), layout="constrained")
        figure.suptitle(_format_title(snapshot))
        _populate_figure(figure, snapshot, episode, episode_title, optimum)
        write_figure(figure, path)


def _format_title(snapshot: RunSnapshot) -> str:
    setting_labels = [
        f"{SETTINGS[name].symbol or name} {value}"
        for name, value in snapshot.config.used_settings.items()
        if name in TITLE_SETTING_NAMES
    ]
    title = f"{snapshot.config.title} on {snapshot.world.name}: {', '.join(setting_labels)}"
    if snapshot.manual_action_count:
        title += f", after {format_count(snapshot.manual_action_count, 'move')} by hand"
    return title


def _populate_figure(
    figure: Any, snapshot: RunSnapshot, episode: Episode, episode_title: str, optimum: OptimalEpisode | None
) -> None:
    world = snapshot.world
    layout = world.get_layout(world.start_state)
    plot_layout = PLOTTERS_BY_LAYOUT.get(type(layout))
    if plot_layout and snapshot.method.needs_model and not snapshot.metric_curve:
        # The episode is omitted, because one sample is uninformative about a planner's policy.
        plot_layout(figure, snapshot, layout)
        return

    all_series = world.build_episode_series(episode)
    has_curve = snapshot.progress.has_curve
    if world.axes:
        subplots = _create_column_subplots(figure, len(all_series), has_curve)
    else:  # The labels of a map need the full width.
        subplots = _create_row_subplots(figure, len(all_series), has_curve, plot_layout is not None)

    for axes, series in zip(subplots.series_axes, all_series, strict=True):
        _plot_series(axes, series)
        if not world.axes or axes is subplots.series_axes[-1]:  # A column shares its x axis.
            axes.set_xlabel("step")
    if world.is_stochastic:
        episode_title = f"{episode_title} (one sample)"
    subplots.series_axes[0].figure.suptitle(f"{episode_title}: {describe_outcome(world, episode)}")
    if has_curve:
        _plot_learning_curves(subplots.curve_axes, snapshot, optimum)
    if plot_layout:
        plot_layout(subplots.value_area, snapshot, layout)
    else:
        plot_value_map(subplots.value_area, snapshot, episode)


def _create_column_subplots(figure: Any, series_count: int, has_curve: bool) -> _RunSubplots:
    """Put the time series in the left column, and the values and the learning curve in the right column."""
    left_figure, right_figure = figure.subfigures(1, 2)
    series_axes = list(left_figure.subplots(series_count, 1, sharex=True))
    if not has_curve:
        return _RunSubplots(series_axes, value_area=right_figure.subplots(), curve_axes=None)
    value_axes, curve_axes = right_figure.subplots(2, height_ratios=(3, 2))
    return _RunSubplots(series_axes, value_axes, curve_axes)


def _create_row_subplots(
    figure: Any, series_count: int, has_curve: bool, needs_value_subfigure: bool
) -> _RunSubplots:
    """Put the values in the top row, and the time series and the learning curve in the bottom row."""
    if needs_value_subfigure:
        figure.set_figheight(10)
        value_area, bottom_figure = figure.subfigures(2, 1, height_ratios=(7, 3))
    else:
        top_figure, bottom_figure = figure.subfigures(2, 1, height_ratios=(5, 3))
        value_area = top_figure.subplots()
    if not has_curve:
        return _RunSubplots(list(bottom_figure.subplots(1, series_count)), value_area, curve_axes=None)
    *series_axes, curve_axes = bottom_figure.subplots(1, series_count + 1)
    return _RunSubplots(series_axes, value_area, curve_axes)


def _plot_series(axes: Any, series: EpisodeSeries) -> None:
    step_count = len(series.values)
    if series.is_piecewise_constant and step_count:
        axes.stairs(series.values, np.arange(step_count + 1), baseline=None, color=BLUE, linewidth=1.8)
    else:
        line_format = "o-" if step_count <= MAX_MARKER_COUNT else "-"
        axes.plot(np.arange(step_count), series.values, line_format, color=BLUE, markersize=3.5)
    if series.goal is not None:
        axes.axhline(series.goal, color=GREY, linestyle=":", label="goal")
        axes.legend(frameon=False, loc="center left")
    if series.is_piecewise_constant and series.ticks:
        tick_positions, tick_labels = zip(*series.ticks, strict=True)
        axes.set_yticks(tick_positions, tick_labels)
    axes.set_ylabel(series.label)
    axes.grid(alpha=GRID_OPACITY)
    axes.xaxis.get_major_locator().set_params(integer=True)


def _plot_learning_curves(axes: Any, snapshot: RunSnapshot, optimum: OptimalEpisode | None) -> None:
    """Plot the curve of the selected metric if it is available, and otherwise the method's own curves."""
    progress_unit = snapshot.method.progress_unit
    metric_curve = snapshot.metric_curve
    axes.grid(alpha=GRID_OPACITY)
    axes.set(xlabel=progress_unit, title=f"By {progress_unit}")
    if metric_curve and not metric_curve.unsupported_reason:
        axes.plot(*metric_curve.curve, color=BLUE)
        axes.set_ylabel(METRICS[metric_curve.metric_name].axis_label)
        axes.set_ylim(bottom=0)
        return

    curves = snapshot.progress.curves
    is_stochastic = snapshot.world.is_stochastic
    for name, colour in zip(reversed(list(curves)), (BLUE, ORANGE), strict=False):
        if name == "greedy":
            label = "greedy, expected" if is_stochastic else name
            # The noisy training curve would otherwise cover the greedy one.
            axes.plot(*curves[name], color=colour, label=label, zorder=3)
        else:
            axes.plot(*curves[name], color=colour, label=name)
    if optimum and "greedy" in curves:
        label = "optimal, expected" if is_stochastic else "optimal"
        axes.axhline(optimum.total_reward, color=GREY, linestyle="--", label=label)
    axes.set_ylabel(snapshot.method.curve_name)
    axes.legend(frameon=False)
