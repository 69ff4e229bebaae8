"""Writes the figure of a parameter sweep: its learning curves, and its metric against a varied setting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.metrics import METRICS
from hillcar_tui.figures.run_figure import RC_PARAMS, import_matplotlib, write_figure
from hillcar_tui.figures.style import GRID_OPACITY
from hillcar_tui.simulation.sweep_results import (
    ConfidenceBand,
    ParameterStudy,
    SweepResult,
    create_parameter_study,
    get_greedy_curve_title,
)

MAX_CURVES = 12
"""With more results than this, the learning curves are omitted if there is a parameter study to plot."""
MAX_LEGEND_ENTRIES = 30
MAX_INSET_LEGEND_ENTRIES = 6
MAX_EXPLICIT_TICKS = 5
LOG_SCALE_RATIO = 20
"""Step counts are plotted on a logarithmic axis if the maximum exceeds the minimum by this factor."""
PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#8C564B",
    "#7B52AB",
    "#999999",
)
LINE_STYLES = ("-", "--", ":")
MONOCHROME_STYLES = (("o", "-"), ("s", "--"), ("^", ":"), ("D", "-."))
"""Pairs of a marker and a line style."""
TITLE_SETTING_NAMES = ("alpha", "gamma", "epsilon", "temperature", "n", "policy")


def plot_sweep(path: Path, results: Sequence[SweepResult]) -> None:
    matplotlib = import_matplotlib()
    study = create_parameter_study(results)
    metric_name = results[0].metric if results else "return"
    has_curves = not study or len(results) <= MAX_CURVES
    has_greedy_curves = has_curves and metric_name == "return"
    subplot_count = [has_curves, has_greedy_curves, bool(study)].count(True)
    figure_width = min(3 + 4.5 * subplot_count, 14)

    with matplotlib.rc_context(RC_PARAMS):
        figure = matplotlib.figure.Figure((figure_width, 4.8), layout="constrained")
        subplots = figure.subplots(1, subplot_count, squeeze=False)[0]
        if has_curves:
            _plot_curves(subplots[0], results, metric_name, is_greedy=False)
        if has_greedy_curves:
            _plot_curves(subplots[1], results, metric_name, is_greedy=True)
        if has_curves and 0 < len(results) <= MAX_LEGEND_ENTRIES:
            _add_legend(subplots[0], is_outside=len(results) > MAX_INSET_LEGEND_ENTRIES)
        if study:
            _plot_parameter_study(subplots[-1], study, metric_name, is_beside_curves=has_curves)
        if results:
            seed_count_text = format_count(len(results[0].outcomes), "seed")
            subtitle = f"Mean of {seed_count_text}, with 95% confidence bands"
            figure.suptitle(f"{_format_common_settings(results)}\n{subtitle}", size=11)
        write_figure(figure, path)


def _format_common_settings(results: Sequence[SweepResult]) -> str:
    """Format the method, the world and the settings that all `results` share, for the figure's title."""
    first_result = results[0]
    config = first_result.config
    varied_settings = first_result.varied_settings
    title = "Methods" if "method" in varied_settings else config.method.title
    if "world" not in varied_settings:
        title += f" on {config.world.name}"
    for name in TITLE_SETTING_NAMES:
        if name in varied_settings or config.find_unused_settings([name]):
            continue
        value = config.settings[name]
        if all(result.config.settings[name] == value for result in results):
            title += f", {first_result.get_setting_symbol(name)} {value}"
    return title


def _get_line_style(index: int, label: str) -> dict[str, Any]:
    cycle_index, colour_index = divmod(index, len(PALETTE))
    line_style = LINE_STYLES[cycle_index % len(LINE_STYLES)]
    return {"color": PALETTE[colour_index], "linestyle": line_style, "label": label}


def _plot_confidence_band(axes: Any, x: Array, mean: Array, margin: Array, style: dict[str, Any]) -> None:
    axes.plot(x, mean, **style)
    axes.fill_between(x, mean - margin, mean + margin, color=style["color"], alpha=0.2, linewidth=0)


def _add_legend(axes: Any, *, is_outside: bool) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if is_outside:
        axes.figure.legend(handles, labels, loc="outside right center", frameon=False)
    elif handles:
        axes.legend(frameon=False)


def _plot_curves(axes: Any, results: Sequence[SweepResult], metric_name: str, *, is_greedy: bool) -> None:
    """Plot each result's learning curve. A planner has none, so its expected return is a horizontal line."""
    finite_bands = []
    for index, result in enumerate(results):
        band = result.greedy_curve if is_greedy else result.curve
        style = _get_line_style(index, result.label)
        if len(band.episodes):
            style["marker"] = "o" if len(band.episodes) == 1 else ""
            _plot_confidence_band(axes, band.episodes, band.mean, band.margin, style)
        elif result.config.method.needs_model and metric_name == "return":
            axes.axhline(np.mean(result.expected_return), **style)
        if len(band.mean) and np.isfinite(band.mean).all():
            finite_bands.append(band)

    metric = METRICS[metric_name]
    title = get_greedy_curve_title(results) if is_greedy else metric.title
    axes.set(xlabel="episode", ylabel=metric.axis_label, title=title)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(alpha=GRID_OPACITY)
    if finite_bands:
        _scale_y_axis(axes, finite_bands, metric_name)


def _scale_y_axis(axes: Any, bands: Sequence[ConfidenceBand], metric_name: str) -> None:
    """Set the y scale or limits, so that outliers in the first episodes do not compress the curves."""
    from matplotlib.ticker import LogLocator

    values = np.concatenate([band.mean for band in bands])
    if metric_name == "return":
        _clip_initial_returns(axes, bands, values)
    elif metric_name == "steps" and values.max() > LOG_SCALE_RATIO * values.min():
        axes.set_yscale("log")
        axes.set_ylabel("steps (logarithmic scale)")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_minor_formatter("")
    else:
        axes.set_ylim(bottom=0)


def _clip_initial_returns(axes: Any, bands: Sequence[ConfidenceBand], returns: Array) -> None:
    """Raise the lower y limit if outliers in the first fifth of `bands` would take over half of the axis."""
    later_returns = np.concatenate([band.mean[len(band.mean) // 5 :] for band in bands])
    padding = max(np.ptp(later_returns), 0.5 * abs(later_returns.min()))
    lower_limit = later_returns.min() - padding
    clipped_range = lower_limit - returns.min()
    visible_range = returns.max() - lower_limit
    if len(later_returns) > 20 and clipped_range > visible_range > 0:
        axes.set_ylim(lower_limit, returns.max() + 0.1 * visible_range)
        axes.set_xlabel(f"episode (the first go down to {format_number(round(returns.min(), 1))})")


def _plot_parameter_study(
    axes: Any, study: ParameterStudy, metric_name: str, *, is_beside_curves: bool
) -> None:
    """Plot the metric against the varied setting."""
    for index, series in enumerate(study.series):
        style = _get_line_style(index, series.label) | {"marker": "o", "markersize": 3}
        if is_beside_curves:  # There each colour identifies a result, so this plot must not reuse them.
            marker, line_style = MONOCHROME_STYLES[index % len(MONOCHROME_STYLES)]
            style |= {"color": "#555555", "marker": marker, "markersize": 5, "linestyle": line_style}
        _plot_confidence_band(axes, series.x, series.mean, series.margin, style)
    if study.is_logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if study.is_logarithmic or len(study.values) <= MAX_EXPLICIT_TICKS:
        axes.set_xticks(study.values, [f"{value:g}" for value in study.values])
    axes.set(xlabel=study.symbol, ylabel=METRICS[metric_name].axis_label, title="Averaged over the episodes")
    axes.grid(alpha=GRID_OPACITY)
    if len(study.series) <= MAX_LEGEND_ENTRIES:
        _add_legend(axes, is_outside=not is_beside_curves and len(study.series) > 1)
