"""Draws a parameter sweep's results: a table, the learning curves, and the metric against the settings."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.metrics import METRICS
from hillcar_tui.simulation.confidence_intervals import compute_margin, format_estimate
from hillcar_tui.simulation.sweep_results import (
    ParameterStudy,
    SweepResult,
    create_parameter_study,
    get_greedy_curve_title,
)
from hillcar_tui.views.panes.charts import format_legend
from hillcar_tui.views.primitives.canvas import Canvas, draw_framed_pane, get_border_size
from hillcar_tui.views.primitives.line_plot import (
    PlotTrace,
    Ticks,
    compute_value_ticks,
    draw_line_plot,
    get_line_marker,
)
from hillcar_tui.views.primitives.raster import get_fill_style, get_layer_shades, quantize_values
from hillcar_tui.views.primitives.scales import compute_nice_limits, format_compact_number
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer

MAX_CURVE_COUNT = 6
COLUMNS_PER_POINT = 2
MIN_POINT_COUNT = 8
MISSING_VALUE = "–"
LABEL_COLUMN_X = 3
MIN_LABEL_WIDTH = 8
COLUMN_GAP = 2
MAX_TABLE_WIDTH = 110
MIN_HEATMAP_CELL_WIDTH = 5
MAX_HEATMAP_CELL_WIDTH = 12


def _format_mean(values: Sequence[float | None] | Array) -> str:
    """Format the mean of `values` with its 95% margin, or `MISSING_VALUE` if any value is missing."""
    array = np.array(values, float)
    if not len(array) or np.isnan(array).any():
        return MISSING_VALUE
    return format_estimate(array.mean(), float(compute_margin(array)))


def _compute_score(result: SweepResult) -> float:
    """Return the scalar by which `result` is ranked, and which the heatmap displays."""
    values = result.expected_return if result.metric == "return" else result.averages
    return float(np.mean(values)) if len(values) else np.nan


def format_score_title(results: Sequence[SweepResult]) -> str:
    """Return the name of the score of `results`."""
    metric = results[0].metric
    return "Mean greedy return" if metric == "return" else f"Mean {metric}"


def _select_plotted_indices(results: Sequence[SweepResult]) -> list[int]:
    """Return, in ascending order, the indices of the best `MAX_CURVE_COUNT` results that have a curve."""

    def get_sort_key(index: int) -> float:
        result = results[index]
        return -METRICS[result.metric].improvement_sign * _compute_score(result)

    indices = [index for index, result in enumerate(results) if len(result.curve.episodes)]
    best_indices = sorted(indices, key=get_sort_key)[:MAX_CURVE_COUNT]
    return sorted(best_indices)


def _format_modal_goal_step(result: SweepResult) -> str:
    """Format the most frequent goal step of `result`, and the fraction of seeds that have it."""
    step_counts = Counter(step for step in result.goal_step if step is not None)
    if not step_counts:
        return MISSING_VALUE
    goal_step, seed_count = step_counts.most_common(1)[0]
    return f"{goal_step} ({seed_count / len(result.outcomes):.0%})"


def _format_statistics(result: SweepResult) -> dict[str, str]:
    """Return the table cells of `result` by column heading."""
    success_text = f"{result.goal_probability:.0%}" if result.config.world.has_goal else MISSING_VALUE
    if result.metric == "return":
        return {
            "success": success_text,
            "usual goal": _format_modal_goal_step(result),
            "greedy return": _format_mean(result.expected_return),
            "training return": _format_mean(result.exploring_return),
        }
    last_value = MISSING_VALUE
    if len(result.curve.mean):
        last_value = format_estimate(float(result.curve.mean[-1]), float(result.curve.margin[-1]))
    return {
        "success": success_text,
        "greedy return": _format_mean(result.expected_return),
        f"mean {result.metric}": _format_mean(result.averages),
        f"last {result.metric}": last_value,
    }


def _format_table_rows(visible_results: Sequence[SweepResult], result_count: int) -> list[list[str]]:
    """Return the heading row, and a row for each of `visible_results` out of `result_count` in total."""
    is_partial = len(visible_results) < result_count
    heading_row = [f"{len(visible_results)} of {result_count:,} rows" if is_partial else ""]
    rows = [heading_row]
    for index, result in enumerate(visible_results):
        statistics = _format_statistics(result)
        if index == 0:
            heading_row.extend(statistics)
        diverged_count = sum(outcome.has_diverged for outcome in result.outcomes)
        label = f"{result.label} ({diverged_count} diverged)" if diverged_count else result.label
        rows.append([label, *statistics.values()])
    return rows


def draw_sweep_table(
    results: Sequence[SweepResult],
    width: int,
    terminal_style: TerminalStyle,
    selected_index: int | None = None,
    max_row_count: int | None = None,
) -> Canvas:
    """Draw each result's means over the seeds with 95% intervals, scrolled to show `selected_index`."""
    first_index = 0
    if selected_index is not None and max_row_count is not None:
        first_index = max(0, min(selected_index - max_row_count // 2, len(results) - max_row_count))
    rows = _format_table_rows(results[first_index:][:max_row_count], len(results))
    canvas = Canvas(width, len(rows), terminal_style)
    label_width, *column_widths = (
        max(map(canvas.measure_width, column)) + COLUMN_GAP for column in zip(*rows, strict=True)
    )
    label_width = max(MIN_LABEL_WIDTH, min(label_width, width - LABEL_COLUMN_X - sum(column_widths)))
    plotted_indices = _select_plotted_indices(results)

    for y, (label, *cells) in enumerate(rows):
        is_heading = y == 0
        result_index = first_index + y - 1
        if not is_heading and result_index in plotted_indices:
            colour = f"line{plotted_indices.index(result_index)}"
            canvas.write_text(1, y, get_line_marker(colour, terminal_style), colour)
        is_selected = not is_heading and result_index == selected_index
        label_canvas = Canvas(label_width, 1, terminal_style)
        label_canvas.write_text(0, 0, label, terminal_style.highlight_style if is_selected else "text")
        canvas.paste_canvas(LABEL_COLUMN_X, y, label_canvas)
        column_end = LABEL_COLUMN_X + label_width
        role = "muted" if is_heading else "text"
        for cell, column_width in zip(cells, column_widths, strict=True):
            column_end += column_width
            canvas.write_text(column_end - canvas.measure_width(cell), y, cell, role)
    return canvas


def _draw_mean_curves(
    results: Sequence[SweepResult],
    should_show_greedy: bool,
    selected_index: int | None,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw each plotted result's mean as a line, and the 95% band of `selected_index` as sparse dots."""
    point_count = max(width // COLUMNS_PER_POINT, MIN_POINT_COUNT)
    bound_traces = []
    mean_traces: list[PlotTrace] = []
    for line_index, result_index in enumerate(_select_plotted_indices(results)):
        result = results[result_index]
        band = result.greedy_curve if should_show_greedy else result.compute_smoothed_curve(point_count)
        trace = PlotTrace(band.episodes, band.mean, f"line{line_index}")
        if result_index != selected_index:
            mean_traces.insert(0, trace)
            continue
        mean_traces.append(trace)  # The last trace is drawn on top.
        stride = max(len(band.episodes) // point_count, 1)
        for bound in (band.mean - band.margin, band.mean + band.margin):
            bound_trace = PlotTrace(
                x=band.episodes[::stride],
                y=bound[::stride],
                colour="muted",
                is_connected=False,
                should_mark_overflow=False,
            )
            bound_traces.append(bound_trace)

    if results and results[0].metric == "error" and not should_show_greedy:
        scale_values = [np.zeros(1), *(trace.y for trace in mean_traces)]
    else:
        # The first fifth of training is excluded, since its extreme values would compress the y axis.
        scale_values = [np.zeros(0), *(trace.y[len(trace.y) // 5 :] for trace in mean_traces)]
    y_ticks = compute_value_ticks(np.concatenate(scale_values), height)
    x_max = max((result.config.settings.episodes for result in results), default=1)
    return draw_line_plot(bound_traces + mean_traces, x_max, y_ticks, width, height, terminal_style)


def _select_study_ticks(positions: Array, values: Array, width: int) -> Ticks:
    """Return a tick for each of `values` whose label does not collide with the previous tick's."""
    ticks: list[tuple[float, str]] = []
    for position, value in zip(positions, values, strict=True):
        label = f"{value:g}"
        if ticks:
            previous_position, previous_label = ticks[-1]
            column_distance = (position - previous_position) * (width - 8)
            if column_distance <= (len(label) + len(previous_label)) / 2 + COLUMN_GAP:
                continue
        ticks.append((position, label))
    return tuple(ticks)


def _draw_study_chart(
    study: ParameterStudy, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw the metric against a setting, with a legend if there are several series."""
    transform = np.log if study.is_logarithmic else np.asarray
    low, high = transform(study.values[[0, -1]])

    def normalize_values(values: Array) -> Array:
        return (transform(values) - low) / (high - low)

    traces = []
    legend_entries = []
    for index, series in enumerate(study.series[:MAX_CURVE_COUNT]):
        colour = f"line{index}"
        traces.append(PlotTrace(normalize_values(series.x), series.mean, colour))
        if series.label:
            legend_entries.append((series.label, colour))
    legend = format_legend(legend_entries, terminal_style)
    if len(traces) < len(study.series):
        legend.insert(0, (f"{len(traces)} of {len(study.series)}:", "muted"))

    plot = draw_line_plot(
        traces,
        x_max=1,
        y_axis_ticks=compute_value_ticks(np.concatenate([trace.y for trace in traces]), height),
        width=width,
        height=height - 1 if legend else height,
        terminal_style=terminal_style,
        x_axis_ticks=_select_study_ticks(normalize_values(study.values), study.values, width),
    )
    canvas = Canvas(width, height, terminal_style)
    canvas.paste_canvas(0, 0, plot)
    canvas.write_spans(max(0, (width - canvas.measure_width(legend)) // 2), height - 1, legend)
    return canvas


def draw_study_pane(
    study: ParameterStudy,
    metric_name: str,
    is_large_layout: bool,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw a framed chart of the metric against the setting that `study` varies."""
    title = [(f"Mean {metric_name} against {study.symbol}", "text!")]
    draw_chart = partial(_draw_study_chart, study)
    return draw_framed_pane(width, height, terminal_style, is_large_layout, title, draw_chart)


def draw_sweep_heatmap(
    results: Sequence[SweepResult], width: int, terminal_style: TerminalStyle
) -> Canvas | None:
    """Draw each result's score in a grid. Return None unless exactly two settings vary and the grid fits."""
    if not results or len(results[0].varied_settings) != 2:
        return None
    scores = np.array([_compute_score(result) for result in results])
    if np.isnan(scores).any():
        return None
    row_setting, column_setting = results[0].varied_settings
    row_values = list(dict.fromkeys(result.varied_settings[row_setting] for result in results))
    column_values = list(dict.fromkeys(result.varied_settings[column_setting] for result in results))
    definitions = results[0].config.setting_definitions
    row_symbol = definitions[row_setting].symbol or row_setting
    column_symbol = definitions[column_setting].symbol or column_setting
    corner_label = f"{row_symbol} \\ {column_symbol}"

    canvas = Canvas(width, len(row_values) + 1, terminal_style)
    grid_x = max(canvas.measure_width(str(label)) for label in (corner_label, *row_values)) + COLUMN_GAP
    cell_width = min(MAX_HEATMAP_CELL_WIDTH, (width - grid_x) // len(column_values))
    if cell_width < MIN_HEATMAP_CELL_WIDTH:
        return None
    canvas.write_text(1, 0, corner_label, "muted")
    for column_index, value in enumerate(column_values):
        heading = canvas.truncate_text(str(value), cell_width - 1).center(cell_width)
        canvas.write_text(grid_x + column_index * cell_width, 0, heading, "muted")

    low, high = compute_nice_limits(scores)
    layer = ValueLayer(title="", values=scores, low=low, high=high)
    shades = get_layer_shades(layer, terminal_style)
    shade_indices = quantize_values(scores, layer, len(shades) - 1)
    for result, score, shade_index in zip(results, scores, shade_indices, strict=True):
        row_value = result.varied_settings[row_setting]
        y = 1 + row_values.index(row_value)
        x = grid_x + column_values.index(result.varied_settings[column_setting]) * cell_width
        canvas.write_text(1, y, str(row_value), "muted")
        shade = shades[shade_index]
        # Punctuation next to a number would appear to be part of it.
        fill_glyph = shade.glyph.strip(".:-+") or " "
        text = format_compact_number(score, cell_width - 1).center(cell_width, fill_glyph)
        canvas.write_text(x, y, text, get_fill_style(shade, terminal_style))
    return canvas


def draw_curves_pane(
    results: Sequence[SweepResult],
    should_show_greedy: bool,
    is_large_layout: bool,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
    selected_index: int | None = None,
) -> Canvas:
    """Draw a framed chart of the best results' greedy curves if `show_greedy`, or else their metric."""
    curve_title = get_greedy_curve_title(results) if should_show_greedy else METRICS[results[0].metric].title
    captions = []
    if len(results) > MAX_CURVE_COUNT:
        captions.append(f"the best {MAX_CURVE_COUNT} rows")
    if selected_index in _select_plotted_indices(results):
        captions.append("dots: 95% band")
    title = [(curve_title, "text!")]
    if captions:
        title.append((f" {'; '.join(captions)}", "muted"))
    draw_chart = partial(_draw_mean_curves, results, should_show_greedy, selected_index)
    return draw_framed_pane(width, height, terminal_style, is_large_layout, title, draw_chart)


def draw_sweep_page(
    results: Sequence[SweepResult],
    should_show_greedy: bool,
    selected_index: int,
    is_large_layout: bool,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw the table, scrolled to `selected_index`, above the curves and a parameter study or heatmap."""
    canvas = Canvas(width, height, terminal_style)
    max_row_count = max(3, height // 2 - 1)
    table_width = min(width, MAX_TABLE_WIDTH)
    table = draw_sweep_table(results, table_width, terminal_style, selected_index, max_row_count)
    canvas.paste_canvas(0, 0, table)
    chart_y = table.height + get_border_size(is_large_layout)
    chart_height = height - chart_y

    study = create_parameter_study(results)
    heatmap = draw_sweep_heatmap(results, 2 * width // 5 - 2, terminal_style)
    curves_width = width
    if study:
        curves_width = width // 2
        study_pane = draw_study_pane(
            study, results[0].metric, is_large_layout, width - curves_width, chart_height, terminal_style
        )
        canvas.paste_canvas(curves_width, chart_y, study_pane)
    elif heatmap is not None and heatmap.height <= chart_height - 2:
        curves_width = 3 * width // 5
        title = [(format_score_title(results), "text!")]
        heatmap_pane = draw_framed_pane(
            width - curves_width, chart_height, terminal_style, is_large_layout, title, lambda *_: heatmap
        )
        canvas.paste_canvas(curves_width, chart_y, heatmap_pane)
    if _select_plotted_indices(results):
        curves_pane = draw_curves_pane(
            results,
            should_show_greedy,
            is_large_layout,
            curves_width,
            chart_height,
            terminal_style,
            selected_index,
        )
        canvas.paste_canvas(0, chart_y, curves_pane)
    return canvas
