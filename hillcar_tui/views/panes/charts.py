"""Draws the charts of an episode against its steps, and of learning progress against episodes."""

import math
from collections.abc import Sequence

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import EpisodeSeries
from hillcar_tui.core.results import Curve, MetricCurve
from hillcar_tui.simulation.analysis.run_summary import explain_flat_curve
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.line_plot import (
    SOLID_LINE_MARKER,
    PlotTrace,
    compute_value_ticks,
    draw_line_plot,
    get_line_marker,
)
from hillcar_tui.views.primitives.scales import compute_nice_step, format_compact_number
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_layout import draw_text_blocks
from hillcar_tui.views.view_model import ViewModel

MAX_ACTION_TRACES = 6
MAX_FULL_ACTION_NAMES = 3
MIN_HEIGHT_FOR_LEGEND = 7
MAX_FIXED_HORIZON = 30
"""Up to this step limit, an episode chart's x axis always spans the whole horizon."""
MIN_X_AXIS_LIMIT = 10
REFERENCE_LINE_POINT_COUNT = 40
MIN_POINTS_FOR_CLIPPING = 20
MAX_MESSAGE_WIDTH = 46
NO_POINTS_MESSAGE = "A point appears when an episode ends."

NamedTrace = tuple[str | None, PlotTrace]
"""A legend label, or None to omit the trace from the legend, and the trace."""


def draw_episode_chart(
    coloured_series: Sequence[tuple[EpisodeSeries, str]],
    horizon: int,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw one quantity of several episodes, each in its own colour. The last series is the main one."""
    traces = []
    for series, colour in coloured_series:
        steps = np.arange(len(series.values))
        values = series.values
        if series.is_piecewise_constant:
            steps = np.column_stack([steps, steps + 1]).ravel()
            values = np.repeat(values, 2)
        traces.append(PlotTrace(steps, values, colour))

    last_step = max(trace.x.max(initial=0) for trace in traces)
    x_max: float = horizon
    if horizon > MAX_FIXED_HORIZON:
        x_max = min(horizon, compute_nice_step(max(last_step, MIN_X_AXIS_LIMIT)))
    main_series, _ = coloured_series[-1]
    y_ticks = main_series.ticks or compute_value_ticks(np.concatenate([trace.y for trace in traces]), height)
    return draw_line_plot(traces, max(x_max, last_step), y_ticks, width, height, terminal_style)


def format_legend(entries: Sequence[tuple[str, str]], terminal_style: TerminalStyle) -> list[Span]:
    """Format a line marker and a label for each (label, colour) pair in `entries`."""
    spans: list[Span] = []
    for label, colour in entries:
        marker = get_line_marker(colour, terminal_style)
        # Without a space, a marker such as "o" or "x" would appear to be part of the label.
        separator = "" if marker == SOLID_LINE_MARKER else " "
        spans += [(f" {marker}", colour), (separator + label, "muted")]
    return spans


def get_curve_traces(view_model: ViewModel) -> list[NamedTrace]:
    """Return the traces of the learning curve, of a planner's progress, or of the selected cell's history."""
    if view_model.cursor is not None:
        return _get_cell_history_traces(view_model)
    snapshot = view_model.run_snapshot
    curves = _get_displayed_curves(view_model)
    named_traces: list[NamedTrace] = []
    if view_model.optimal_episode and "greedy" in curves:
        x = np.linspace(0, _compute_x_limit(snapshot), REFERENCE_LINE_POINT_COUNT)
        y = np.full(REFERENCE_LINE_POINT_COUNT, view_model.optimal_episode.total_reward)
        label = "optimal"
        named_traces.append((label, PlotTrace(x, y, "best", is_connected=False)))
    if view_model.pinned:
        *secondary_curves, main_curve = _get_displayed_curves(view_model.pinned).values()
        named_traces.append(("pinned", PlotTrace(*main_curve, "line2")))
        for curve in secondary_curves:
            named_traces.append((None, PlotTrace(*curve, "line2", is_connected=False)))
    colours = ("line1", "line0")[-len(curves) :]
    for (name, curve), colour in zip(curves.items(), colours, strict=True):
        named_traces.append((name, PlotTrace(*curve, colour)))
    return named_traces


def _get_displayed_curves(view_model: ViewModel) -> dict[str, Curve]:
    """Return the run's curves. The greedy curve ends at the displayed episode's return, so the two agree."""
    snapshot = view_model.run_snapshot
    curves = dict(snapshot.progress.curves)
    greedy_episode = view_model.greedy_episode
    if "greedy" not in curves or greedy_episode is None:
        return curves
    if view_model.is_greedy_episode_complete and not snapshot.world.is_stochastic:
        episodes, returns = curves["greedy"]
        is_earlier = episodes < snapshot.episode_count
        curves["greedy"] = Curve(
            np.append(episodes[is_earlier], snapshot.episode_count),
            np.append(returns[is_earlier], greedy_episode.total),
        )
    return curves


def _get_cell_history_traces(view_model: ViewModel) -> list[NamedTrace]:
    """Return the selected cell's V, or its Q for each legal action, against episodes."""
    if view_model.cell_history is None:
        return [(None, PlotTrace(np.zeros(0), np.zeros(0), "line0"))]
    cell, episodes, values = view_model.cell_history
    if view_model.run_snapshot.tables.q is None:
        return [("V", PlotTrace(episodes, values[:, 0], "line0"))]
    world = view_model.run_snapshot.world
    legal_actions = np.flatnonzero(world.legal_mask[cell]).tolist() or [0]
    if len(legal_actions) > MAX_ACTION_TRACES:
        return [("max Q", PlotTrace(episodes, values[:, legal_actions].max(axis=1), "line0"))]
    labels = world.actions if len(world.actions) <= MAX_FULL_ACTION_NAMES else world.action_symbols
    named_traces: list[NamedTrace] = [
        (labels[action], PlotTrace(episodes, values[:, action], f"line{index}"))
        for index, action in enumerate(legal_actions)
    ]
    return named_traces[::-1]


def _compute_x_limit(snapshot: RunSnapshot) -> float:
    """Return the end of the episode axis, which grows in round steps up to the length of the training."""
    episode_count = max(snapshot.final_episode_count, snapshot.episode_count)
    max_limit: float
    if not snapshot.method.needs_model:
        max_limit = snapshot.settings.episodes
    elif snapshot.is_finished:
        max_limit = episode_count
    else:
        max_limit = math.inf
    round_limit = compute_nice_step(max(episode_count, MIN_X_AXIS_LIMIT))
    return max(episode_count, min(round_limit, max_limit))


def draw_curve_chart(
    named_traces: Sequence[NamedTrace],
    view_model: ViewModel,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw `named_traces` against episodes, or a message if a learning curve is empty or flat."""
    snapshot = view_model.run_snapshot
    is_learning_curve = snapshot.episode_target is not None and view_model.cursor is None
    if is_learning_curve:
        message = explain_flat_curve(snapshot) if snapshot.episode_count else NO_POINTS_MESSAGE
        role = "accent" if snapshot.episode_count else "muted"
        if message and (message_canvas := _draw_message(message, role, width, height, terminal_style)):
            return message_canvas

    traces = [trace for _, trace in named_traces]
    if is_learning_curve and view_model.is_plotext_loaded:
        traces = [_downsample_trace(trace, width) for trace in traces]
        scale_values = _clip_early_outliers([trace.y for trace in traces])
    else:
        scale_values = np.concatenate([trace.y for trace in traces])
    canvas = Canvas(width, height, terminal_style)
    _draw_plot_and_legend(canvas, view_model, named_traces, traces, scale_values)
    return canvas


def draw_metric_chart(
    metric_curve: MetricCurve, view_model: ViewModel, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw the step count or the error against episodes, on a scale that includes 0."""
    reason = metric_curve.unsupported_reason
    trace = PlotTrace(*metric_curve.curve, "line0")
    if reason or not len(trace.x):
        message = f"{reason[0].upper()}{reason[1:]}" if reason else NO_POINTS_MESSAGE
        message_canvas = _draw_message(message, "muted", width, height, terminal_style)
        return message_canvas or draw_text_blocks([[(message, "muted")]], width, height, terminal_style)

    plotted_trace = trace
    scale_values = trace.y
    if metric_curve.metric_name == "steps":
        plotted_trace = _downsample_trace(trace, width)
        scale_values = -_clip_early_outliers([-plotted_trace.y])  # Early step counts are high, not low.
    canvas = Canvas(width, height, terminal_style)
    named_traces = [(metric_curve.metric_name, trace)]
    _draw_plot_and_legend(canvas, view_model, named_traces, [plotted_trace], np.append(scale_values, 0))
    return canvas


def _draw_message(
    message: str, role: str, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas | None:
    """Draw `message` centred in `width` by `height` cells, or return None if it does not fit."""
    text = draw_text_blocks([[(message, role)]], min(width, MAX_MESSAGE_WIDTH), None, terminal_style)
    if text.height > height:
        return None
    canvas = Canvas(width, height, terminal_style)
    canvas.paste_canvas((width - text.width) // 2, (height - text.height) // 2, text)
    return canvas


def _draw_plot_and_legend(
    canvas: Canvas,
    view_model: ViewModel,
    named_traces: Sequence[NamedTrace],
    plotted_traces: Sequence[PlotTrace],
    scale_values: Array,
) -> None:
    """Plot `plotted_traces` on a y axis that spans `scale_values`, above a legend of `named_traces`."""
    snapshot = view_model.run_snapshot
    traces = []
    if snapshot.tick < snapshot.end_tick:
        # A vertical line marks the position of a rewound run.
        x = np.full(2, snapshot.episode_count)
        traces.append(PlotTrace(x, np.array([-1e300, 1e300]), "muted", should_mark_overflow=False))
    if view_model.is_plotext_loaded:
        traces += plotted_traces

    has_legend = canvas.height >= MIN_HEIGHT_FOR_LEGEND
    plot = draw_line_plot(
        traces,
        x_max=_compute_x_limit(snapshot),
        y_axis_ticks=compute_value_ticks(scale_values, canvas.height),
        width=canvas.width,
        height=canvas.height - 1 if has_legend else canvas.height,
        terminal_style=canvas.terminal_style,
    )
    canvas.paste_canvas(0, 0, plot)
    if has_legend:
        legend = _format_value_legend(named_traces, canvas)
        legend_x = max(0, (canvas.width - canvas.measure_width(legend)) // 2)
        canvas.write_spans(legend_x, canvas.height - 1, legend)


def _format_value_legend(named_traces: Sequence[NamedTrace], canvas: Canvas) -> list[Span]:
    """Format each trace's name and last value, or the most detailed subset that fits in `canvas.width`."""
    name_entries = []
    value_entries = []
    for name, trace in reversed(named_traces):
        if name:
            last_value = format_compact_number(trace.y[-1], 6) if len(trace.y) else ""
            name_entries.append((name, trace.colour))
            value_entries.append((f"{name} {last_value}", trace.colour))
    candidates = (
        value_entries,
        value_entries[:2] + name_entries[2:],
        value_entries[:2],
        name_entries,
        name_entries[:2],
    )
    for entries in candidates:
        legend = format_legend(entries, canvas.terminal_style)
        if canvas.measure_width(legend) <= canvas.width:
            break
    return legend


def _downsample_trace(trace: PlotTrace, max_point_count: int) -> PlotTrace:
    """Average consecutive points of `trace` down to `max_point_count`, since denser noise is illegible."""
    point_count = len(trace.x)
    if point_count <= max_point_count:
        return trace
    starts = np.arange(0, point_count, math.ceil(point_count / max_point_count))
    ends = np.append(starts[1:], point_count)
    means = np.add.reduceat(trace.y, starts) / (ends - starts)
    return trace._replace(x=trace.x[ends - 1], y=means)


def _clip_early_outliers(series: Sequence[Array]) -> Array:
    """Concatenate `series`, clipping early values so low that they would compress the rest of the y axis."""
    all_values = np.concatenate(series)
    late_values = np.concatenate([values[len(values) // 3 :] for values in series])
    if max(map(len, series)) < MIN_POINTS_FOR_CLIPPING or not np.isfinite(late_values).all():
        return all_values
    margin = max(np.ptp(late_values), 0.5 * abs(late_values.min()))
    return np.clip(all_values, late_values.min() - margin, None)
