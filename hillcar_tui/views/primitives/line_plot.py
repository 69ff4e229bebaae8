"""Draws line charts. This is the only caller of plotext, which aborts on NaN or far out-of-range points."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.scales import compute_nice_limits, compute_nice_step, format_compact_number
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

Ticks = tuple[tuple[float, str], ...]
"""The position and label of each tick on an axis."""
LINE_MARKERS = "*o+x#%"
"""The characters that distinguish lines when colour or braille is unavailable."""
SOLID_LINE_MARKER = "━"
MAX_Y_LABEL_WIDTH = 7
MIN_ROWS_FOR_MIDDLE_TICK = 7
X_TICK_SPACING = 7
OVERFLOW_TOLERANCE = 0.02
"""The fraction of the y range by which a point may exceed the limits without an overflow marker."""
MAX_POINTS_PER_COLUMN = 4
FIRST_TRACE_COLOUR_CODE = 16
"""plotext draws trace n in ANSI colour 16 + n, which identifies the trace in its output."""
COLOURED_RUN_PATTERN = re.compile(r"(?:\x1b\[(?:38;5;(\d+)|[\d;]*)m)*([^\x1b]+)")


class PlotTrace(NamedTuple):
    x: Array
    y: Array
    colour: str
    is_connected: bool = True
    should_mark_overflow: bool = True
    """Whether to mark the points that lie outside the y limits."""


class _NormalizedTrace(NamedTuple):
    """A hashable trace whose coordinates are finite and within [0, 1]."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    colour: str
    is_connected: bool


class _OverflowPoint(NamedTuple):
    """A point outside the y limits."""

    x_fraction: float
    value: float
    colour: str


def get_line_marker(colour: str, terminal_style: TerminalStyle) -> str:
    """Return the character that represents a line of `colour` in a legend."""
    should_use_distinct_marker = terminal_style.colour_depth == "none" and colour != "line0"
    if not (terminal_style.is_ascii or should_use_distinct_marker):
        return SOLID_LINE_MARKER
    if colour.startswith("line"):
        return LINE_MARKERS[int(colour.removeprefix("line")) % len(LINE_MARKERS)]
    return "." if colour == "best" else ":"


def compute_value_ticks(values: Array, row_count: int) -> Ticks:
    """Return y ticks at round bounds of `values`, and at their midpoint if `row_count` allows."""
    low, high = compute_nice_limits(values, interval_count=4)
    positions = [low, high]
    if row_count >= MIN_ROWS_FOR_MIDDLE_TICK:
        positions.insert(1, (low + high) / 2)
    return tuple((value, format_compact_number(float(f"{value:.10g}"), 5)) for value in positions)


def _format_count_tick(count: float) -> str:
    if count % 1000 == 0:
        return format_compact_number(count, 3) or f"{count:.0f}"
    return f"{count:.0f}"


def _compute_count_ticks(x_max: float, width: int) -> Ticks:
    """Return as many ticks at round integers from 0 to `x_max` as fit in `width` columns."""
    max_interval_count = max(1, (width - 6) // X_TICK_SPACING)
    step = max(1.0, compute_nice_step(max(x_max, 1) / max_interval_count))
    positions = [index * step for index in range(int(x_max / step) + 1)]
    return tuple((position, _format_count_tick(position)) for position in positions)


def draw_line_plot(
    traces: Sequence[PlotTrace],
    x_max: float,
    y_axis_ticks: Ticks,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
    x_axis_ticks: Ticks = (),
) -> Canvas:
    """Draw `traces` over x from 0 to `x_max`, with later traces on top.

    The first and last of `y_axis_ticks` are the y limits. `x_axis_ticks` defaults to round integers.
    """
    x_max = float(max(x_max, 1))
    y_min = float(y_axis_ticks[0][0])
    y_max = float(y_axis_ticks[-1][0])
    if not y_max > y_min:
        y_max = y_min + 1
    y_range = y_max - y_min
    tolerance = OVERFLOW_TOLERANCE * y_range
    max_point_count = MAX_POINTS_PER_COLUMN * width

    normalized_traces = []
    overflow_points = []
    for trace in traces:
        x = np.asarray(trace.x, float)
        y = np.asarray(trace.y, float)
        indices = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        if trace.should_mark_overflow:
            is_outside = (y[indices] < y_min - tolerance) | (y[indices] > y_max + tolerance)
            for index in indices[is_outside][:max_point_count]:
                overflow_points.append(_OverflowPoint(min(x[index] / x_max, 1), y[index], trace.colour))
        if len(indices) > max_point_count:
            indices = indices[np.linspace(0, len(indices) - 1, 2 * width).astype(int)]
        if len(indices):
            x_fractions = _to_unit_interval(x[indices] / x_max)
            y_fractions = _to_unit_interval((y[indices] - y_min) / y_range)
            normalized_traces.append(
                _NormalizedTrace(x_fractions, y_fractions, trace.colour, trace.is_connected)
            )

    y_ticks = tuple(
        ((value - y_min) / y_range, terminal_style.convert_text(label)) for value, label in y_axis_ticks
    )
    x_axis_ticks = x_axis_ticks or _compute_count_ticks(x_max, width)
    x_ticks = tuple((value / x_max, label) for value, label in x_axis_ticks)
    chart = _draw_chart(tuple(normalized_traces), x_ticks, y_ticks, width, height, terminal_style)
    if overflow_points and height > 2 and width > 16:
        return _add_overflow_markers(chart, overflow_points, y_min, y_ticks)
    return chart


def _to_unit_interval(fractions: Array) -> tuple[float, ...]:
    """Clip `fractions` to [0, 1] and round them, so that nearly equal charts share a cache entry."""
    return tuple(np.clip(fractions, 0, 1).round(4).tolist())


def _add_overflow_markers(
    chart: Canvas, points: Sequence[_OverflowPoint], y_min: float, y_ticks: Ticks
) -> Canvas:
    """Return a copy of `chart` that marks `points` at its edges and gives their extreme values."""
    canvas = chart.copy()
    left_margin = _compute_left_margin(_assign_y_labels(y_ticks, chart.height - 1), canvas)

    def mark_edge(edge_points: list[_OverflowPoint], y: int, glyph: str, caption: str) -> None:
        last_column = left_margin
        for point in edge_points:
            x = left_margin + round(point.x_fraction * (chart.width - left_margin - 1))
            canvas.write_glyphs(x, y, glyph, chart.terminal_style.get_style(point.colour))
            last_column = max(last_column, x)
        caption_x = max(min(last_column + 1, chart.width - len(caption)), left_margin)
        canvas.write_text(caption_x, y, caption, "muted")

    points_below = [point for point in points if point.value < y_min]
    if points_below:
        minimum = min(point.value for point in points_below)
        mark_edge(points_below, chart.height - 2, "▼", f" down to {format_compact_number(minimum, 6)} ")
    points_above = [point for point in points if point.value >= y_min]
    if points_above:
        maximum = max(point.value for point in points_above)
        mark_edge(points_above, 0, "▲", f" up to {format_compact_number(maximum, 6)} ")
    return canvas


def _compute_left_margin(y_labels: dict[int, str], canvas: Canvas) -> int:
    label_width = max(map(canvas.measure_width, y_labels.values()))
    return min(label_width, MAX_Y_LABEL_WIDTH) + 1


def _assign_y_labels(ticks: Ticks, row_count: int) -> dict[int, str]:
    """Return the y-axis labels by row. Names may share a row, but a number in a shared row is omitted."""
    is_numeric = all(any(map(str.isdigit, label)) for _, label in ticks)
    if is_numeric:
        # The limits take precedence over the middle tick.
        ticks = tuple(sorted(ticks, key=lambda tick: -abs(tick[0] - 0.5)))
    has_middle_row = row_count >= MIN_ROWS_FOR_MIDDLE_TICK or row_count % 2 == 1
    labels_by_row: dict[int, list[str]] = defaultdict(list)
    for fraction, label in ticks:
        row = row_count - 1 - min(int(fraction * row_count), row_count - 1)
        is_row_unavailable = row in labels_by_row or (fraction == 0.5 and not has_middle_row)
        if not (is_numeric and is_row_unavailable):
            labels_by_row[row].append(label)
    return {row: " ".join(labels) for row, labels in labels_by_row.items()}


@lru_cache(64)
def _draw_chart(
    traces: tuple[_NormalizedTrace, ...],
    x_ticks: Ticks,
    y_ticks: Ticks,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw the axes and `traces`. plotext draws only the traces, so that user labels remain plain text."""
    canvas = Canvas(width, height, terminal_style)
    row_count = height - 1
    if row_count < 2:
        return canvas
    y_labels = _assign_y_labels(y_ticks, row_count)
    left_margin = _compute_left_margin(y_labels, canvas)
    column_count = width - left_margin
    if column_count < 4:
        return canvas

    axis_x = left_margin - 1
    for y in range(row_count):
        label = canvas.truncate_text(y_labels.get(y, ""), axis_x)
        canvas.write_text(0, y, label.rjust(axis_x), "muted")
        canvas.write_glyphs(axis_x, y, "┤" if y in y_labels else "│", terminal_style.get_style("border"))
    for fraction, label in x_ticks:
        x = left_margin + round(fraction * (column_count - 1)) - len(label) // 2
        canvas.write_text(min(x, width - len(label)), row_count, label, "muted")

    output = _render_with_plotext(traces, column_count, row_count, terminal_style)
    for y, line in enumerate(output.splitlines()[:row_count]):
        x = left_margin
        style = terminal_style.get_style()
        for colour_code, glyphs in COLOURED_RUN_PATTERN.findall(line):
            if colour_code:
                style = terminal_style.get_style(traces[int(colour_code) - FIRST_TRACE_COLOUR_CODE].colour)
            canvas.write_glyphs(x, y, glyphs, style)
            x += len(glyphs)
    return canvas


def _render_with_plotext(
    traces: tuple[_NormalizedTrace, ...], column_count: int, row_count: int, terminal_style: TerminalStyle
) -> str:
    """Return plotext's ANSI-coloured rendering of `traces`, without axes."""
    if not traces:
        return ""
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(column_count, row_count)
    figure.theme("colorless")
    figure.axes(False)
    for axis_name in "xy":
        axis = figure.ruler(axis_name)
        axis.lim(-1e-3, 1 + 1e-3)
        axis.alignment(lim="edge")
        axis.frequency(0)
    for colour_code, trace in enumerate(traces, FIRST_TRACE_COLOUR_CODE):
        symbol = get_line_marker(trace.colour, terminal_style).replace(SOLID_LINE_MARKER, "braille")
        marker = plotext.marker(symbol, pixel=plotext.pixel(foreground=colour_code))
        signal = figure.signal(list(trace.x), list(trace.y), marker=marker)
        figure.draw(signal.lines() if trace.is_connected else signal)
    return figure.build().string()
