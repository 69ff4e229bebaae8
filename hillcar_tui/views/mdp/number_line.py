"""Draws a world whose states are numbers, as a chart of the values above a chart of the policy."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import NumberLineLayout
from hillcar_tui.simulation.analysis.policy_display import MAX_DISTINCT_ACTIONS, has_informative_policy
from hillcar_tui.views.mdp.line_charts import (
    StateChart,
    compute_state_positions,
    draw_action_heatmap,
    draw_policy_chart,
    draw_value_curves,
)
from hillcar_tui.views.primitives.canvas import Canvas, ClickRegion, Span
from hillcar_tui.views.primitives.scales import select_tick_indices
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, get_active_view
from hillcar_tui.views.values.legends import draw_horizontal_legend, get_layer_notes
from hillcar_tui.views.values.marks import (
    AGENT_GLYPH,
    PATH_MARKER,
    format_marker_legend,
    get_marker_labels,
    get_nonterminal_markers,
)
from hillcar_tui.views.view_model import ViewModel

LEFT_MARGIN = 8
BOTTOM_MARGIN = 3
"""The rows of the x axis, its labels and the legend."""
TICK_LABEL_GAP = 4
POLICY_HEIGHT_PERCENT = 45
MIN_VALUE_CHART_HEIGHT = 3


def compute_number_line_height(view_model: ViewModel, width: int) -> int:
    """Return the preferred height of the charts, their axis and their legend."""
    return 22 if view_model.is_large_layout else 14


def _compute_chart_width(state_count: int, max_width: int, terminal_style: TerminalStyle) -> int:
    """Return a width of at most `max_width` at which the states are evenly spaced, where one is close."""
    if max_width >= state_count:
        return max_width - max_width % state_count
    braille_column_count = 2 * max_width
    if not terminal_style.is_ascii and state_count <= braille_column_count < 1.2 * state_count:
        return (state_count + 1) // 2
    return max_width


def _should_use_heatmap(view_model: ViewModel, layer: ValueLayer) -> bool:
    return layer.is_per_action and len(view_model.run_snapshot.world.actions) > MAX_DISTINCT_ACTIONS


def draw_number_line(
    view_model: ViewModel, layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw the charts of `layer` and of the policy above a shared axis of states and a legend."""
    layout = view_model.get_world_layout(NumberLineLayout)
    states = layout.cells[0]
    max_chart_width = width - LEFT_MARGIN - 1
    chart_width = _compute_chart_width(len(states), max_chart_width, terminal_style)
    left = LEFT_MARGIN + (max_chart_width - chart_width) // 2
    state_columns = left + (compute_state_positions(len(states)) * chart_width).astype(int)

    canvas = Canvas(width, height, terminal_style)
    legend_entries: list[list[Span]] = [[(f"→ {layout.component.name}", "text")]]
    y = 0
    for title, chart in _draw_charts(view_model, layer, states, chart_width, max(height - BOTTOM_MARGIN, 1)):
        if title is not None:
            canvas.write_text(left, y, title, "text!")
            y += 1
        _paste_chart_with_y_axis(canvas, chart, left, y)
        y += chart.canvas.height
        legend_entries += chart.legend_entries

    canvas.write_glyphs(left - 1, y, "└" + "─" * chart_width, terminal_style.get_style("border"))
    _draw_ticks(canvas, view_model, layout, state_columns, y)
    _draw_episode(canvas, view_model, states, state_columns, y)
    if view_model.cursor:
        _, state_index = view_model.cursor
        _draw_cursor(canvas, int(state_columns[state_index]), y, layout.component.labels[state_index])

    def get_click_action(x: int, _: int) -> str:
        nearest_index = int(np.abs(state_columns - x).argmin())
        return f"inspect_cell(0, {nearest_index})"

    legend_y = y + 2
    canvas.click_regions.append(ClickRegion(0, 0, width=width, height=legend_y, action=get_click_action))

    legend_entries += format_marker_legend(
        get_nonterminal_markers(view_model, layer).values(), get_marker_labels(view_model)
    )
    if view_model.has_agent:
        legend_entries.append([(AGENT_GLYPH, "accent!"), (" agent", "muted")])
    legend_entries += get_layer_notes(layer)
    colour_layer = layer if _should_use_heatmap(view_model, layer) else None
    legend = draw_horizontal_legend(colour_layer, legend_entries, width, 1, terminal_style)
    canvas.paste_canvas(0, legend_y, legend)
    return canvas


def _draw_charts(
    view_model: ViewModel, layer: ValueLayer, states: Array, width: int, height: int
) -> list[tuple[str | None, StateChart]]:
    """Return each chart with its title. The first has none, since the pane's title names it."""
    view = get_active_view(view_model)
    if view == "policy":
        return [(None, draw_policy_chart(view_model, states, width, height))]
    draw_values = draw_action_heatmap if _should_use_heatmap(view_model, layer) else draw_value_curves
    action_count = len(view_model.run_snapshot.world.actions)
    policy_height = action_count
    if action_count > MAX_DISTINCT_ACTIONS:
        policy_height = (height - 1) * POLICY_HEIGHT_PERCENT // 100
    value_height = height - policy_height - 1
    has_space_for_both = policy_height > 0 and value_height >= MIN_VALUE_CHART_HEIGHT
    if view in ("value", "q") and has_space_for_both and has_informative_policy(view_model.run_snapshot):
        return [
            (None, draw_values(view_model, layer, states, width, value_height)),
            ("Policy", draw_policy_chart(view_model, states, width, policy_height)),
        ]
    return [(None, draw_values(view_model, layer, states, width, height))]


def _paste_chart_with_y_axis(canvas: Canvas, chart: StateChart, left: int, top: int) -> None:
    canvas.paste_canvas(left, top, chart.canvas)
    axis_x = left - 1
    axis_style = canvas.terminal_style.get_style("border")
    for row in range(chart.canvas.height):
        label = canvas.truncate_text(chart.y_labels.get(row, ""), axis_x)
        canvas.write_text(axis_x - canvas.measure_width(label), top + row, label, "muted")
        canvas.write_glyphs(axis_x, top + row, "┤" if label else "│", axis_style)


def _draw_ticks(
    canvas: Canvas, view_model: ViewModel, layout: NumberLineLayout, state_columns: Array, axis_y: int
) -> None:
    """Draw the ticks of the state axis, omitting labels that would collide with the cursor's label."""
    labels = layout.component.labels
    label_width = max(map(len, labels))
    axis_length = int(state_columns[-1] - state_columns[0]) + 1
    for index in select_tick_indices(labels, axis_length, label_width + TICK_LABEL_GAP):
        x = state_columns[index]
        canvas.write_glyphs(x, axis_y, "┬", canvas.terminal_style.get_style("border"))
        if view_model.cursor and abs(x - state_columns[view_model.cursor[1]]) < label_width + 2:
            continue
        label = labels[index]
        canvas.write_text(min(x - len(label) // 2, canvas.width - len(label)), axis_y + 1, label, "muted")


def _draw_episode(
    canvas: Canvas, view_model: ViewModel, states: Array, state_columns: Array, axis_y: int
) -> None:
    """Mark the greedy episode's states and the agent's state on the axis."""
    visited_states = view_model.episode.states[:, 0].astype(int)
    if view_model.greedy_episode is not None:
        for x in set(state_columns[np.isin(states, visited_states)].tolist()):
            canvas.write_glyphs(x, axis_y, PATH_MARKER, canvas.terminal_style.get_style("accent"))
    if view_model.has_agent:
        for x in state_columns[states == visited_states[-1]].tolist():
            canvas.write_glyphs(x, axis_y, AGENT_GLYPH, canvas.terminal_style.highlight_style)


def _draw_cursor(canvas: Canvas, x: int, axis_y: int, label: str) -> None:
    """Draw a vertical guide through the empty cells of column `x`, and `label` under the axis."""
    terminal_style = canvas.terminal_style
    for y in range(axis_y):
        if canvas.chars[y][x] == " " and canvas.styles[y][x] is terminal_style.get_style():
            canvas.write_glyphs(x, y, "┊", terminal_style.get_style("accent"))
    canvas.write_glyphs(x, axis_y, "▲", terminal_style.get_style("accent", bold=True))
    text = f" {label} "
    text_x = min(x - len(text) // 2, canvas.width - len(text))
    canvas.write_text(text_x, axis_y + 1, text, terminal_style.highlight_style)
