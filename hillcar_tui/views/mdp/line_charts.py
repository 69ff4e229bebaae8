"""Draws charts over a line of states: a layer as curves or as a heatmap, and the greedy actions."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.worlds.layout_inference import parse_numeric_names
from hillcar_tui.simulation.analysis.policy_display import MAX_DISTINCT_ACTIONS, get_action_display_order
from hillcar_tui.views.primitives.braille import DotMatrix
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.line_plot import LINE_MARKERS, SOLID_LINE_MARKER
from hillcar_tui.views.primitives.raster import (
    get_layer_shades,
    quantize_values,
    render_pixels,
    resample_axis,
)
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, get_displayed_sweep
from hillcar_tui.views.values.legends import format_scale_limits, format_scale_midpoint
from hillcar_tui.views.values.marks import (
    MARKER_DRAW_ORDER,
    PATH_MARKER,
    READ_MARKER,
    get_nonterminal_markers,
)
from hillcar_tui.views.view_model import ViewModel

MIN_HEIGHT_FOR_MIDPOINT = 5


class StateChart(NamedTuple):
    canvas: Canvas
    y_labels: dict[int, str]
    """The labels of the y axis, by row."""
    legend_entries: list[list[Span]]


class _ValueSeries(NamedTuple):
    name: str | None
    colour: str
    values: Array
    fallback_glyph: str
    """The character that replaces braille dots on a limited terminal."""


def compute_state_positions(state_count: int) -> Array:
    """Return the x coordinate of each of `state_count` evenly spaced states, from 0 to 1."""
    return (np.arange(state_count) + 0.5) / state_count


def _to_row(y_fraction: float, row_count: int) -> int:
    """Return the row at `y_fraction` of the height from the bottom. NaN maps to the bottom row."""
    if np.isnan(y_fraction):
        return row_count - 1
    clipped_fraction = min(max(y_fraction, 0), 1)
    return int(min((1 - clipped_fraction) * row_count, row_count - 1))


def _list_markers(view_model: ViewModel, layer: ValueLayer, states: Array) -> list[tuple[int, int, str]]:
    """Return the index into `states`, the action and the glyph of each marker, in drawing order."""
    markers = get_nonterminal_markers(view_model, layer)
    state_indices = {state: index for index, state in enumerate(states.tolist())}
    policy = view_model.run_snapshot.tables.policy
    located_markers = []
    for (state, action), marker in sorted(markers.items(), key=lambda item: MARKER_DRAW_ORDER.index(item[1])):
        if state in state_indices and marker != PATH_MARKER:
            displayed_action = int(policy[state]) if action == NO_ACTION else action
            located_markers.append((state_indices[state], displayed_action, marker))
    return located_markers


def _list_value_series(view_model: ViewModel, layer: ValueLayer, states: Array) -> list[_ValueSeries]:
    """Return a series per action, or V_k and V_{k+1} during a sweep, or else the layer's single series."""
    snapshot = view_model.run_snapshot
    values = layer.values[states]
    if layer.is_per_action:
        return [
            _ValueSeries(name, f"line{action}", values[:, action], LINE_MARKERS[action])
            for action, name in enumerate(snapshot.world.actions)
        ]
    if sweep := get_displayed_sweep(view_model):
        previous_values = np.where(snapshot.updated_cell_mask, sweep.previous_values, np.nan)[states]
        next_values = np.where(states < sweep.updated_cell_count, values, np.nan)
        return [
            _ValueSeries(f"V_{sweep.k}", "muted", previous_values, fallback_glyph="."),
            _ValueSeries(f"V_{sweep.k + 1}", "line0", next_values, LINE_MARKERS[0]),
        ]
    return [_ValueSeries(None, "line0", values, LINE_MARKERS[0])]


def _format_value_axis(layer: ValueLayer, height: int) -> dict[int, str]:
    """Return the y labels by row: the limits of `layer`, and zero or the midpoint between them."""
    if layer.classes:
        low_label = layer.classes[0]
        high_label = layer.classes[-1]
    else:
        low_label, high_label = format_scale_limits(layer)
    labels = {0: high_label, height - 1: low_label}
    if layer.low < 0 < layer.high:
        labels.setdefault(_to_row(layer.low / (layer.low - layer.high), height), "0")
    elif height >= MIN_HEIGHT_FOR_MIDPOINT and not (layer.classes or layer.is_logarithmic):
        labels[height // 2] = format_scale_midpoint(layer)
    return labels


def draw_value_curves(
    view_model: ViewModel, layer: ValueLayer, states: Array, width: int, height: int
) -> StateChart:
    """Draw the values over those of the previous sweep, or else one curve for each action."""
    terminal_style = view_model.terminal_style
    canvas = Canvas(width, height, terminal_style)
    x = compute_state_positions(len(states))
    all_series = _list_value_series(view_model, layer, states)
    y_fractions = [(series.values - layer.low) / (layer.high - layer.low) for series in all_series]

    legend_entries: list[list[Span]] = []
    for series, y in zip(all_series, y_fractions, strict=True):
        should_use_distinct_glyph = terminal_style.colour_depth == "none" and series.colour != "line0"
        glyph = series.fallback_glyph if terminal_style.is_ascii or should_use_distinct_glyph else None
        dots = DotMatrix(canvas, glyph)
        if layer.classes:
            dots.add_points(x, y)
        else:
            dots.add_line(x, y)
        dots.draw_dots(series.colour)
        if series.name:
            legend_entries.append([(glyph or SOLID_LINE_MARKER, series.colour), (f" {series.name}", "muted")])

    for state_index, action, marker in _list_markers(view_model, layer, states):
        if layer.is_per_action:
            y = y_fractions[action]
        elif marker == READ_MARKER:
            y = y_fractions[0]
        else:
            y = y_fractions[-1]
        style = terminal_style.get_style("line2" if marker == READ_MARKER else "accent", bold=True)
        canvas.write_glyphs(int(x[state_index] * width), _to_row(y[state_index], height), marker, style)
    return StateChart(canvas, _format_value_axis(layer, height), legend_entries)


def draw_action_heatmap(
    view_model: ViewModel, layer: ValueLayer, states: Array, width: int, height: int
) -> StateChart:
    """Draw a layer that has too many actions for one curve each. The actions increase upward."""
    world = view_model.run_snapshot.world
    terminal_style = view_model.terminal_style
    actions = get_action_display_order(world)[::-1]
    pixel_height = height * terminal_style.pixels_per_row
    matrix = layer.values[np.ix_(states, actions)].T
    matrix = resample_axis(matrix, np.arange(pixel_height) * len(actions) // pixel_height, axis=0)
    matrix = resample_axis(matrix, np.arange(width) * len(states) // width, axis=1)
    shades = get_layer_shades(layer, terminal_style)
    canvas = render_pixels(quantize_values(matrix, layer, len(shades) - 1), shades, terminal_style)

    x = compute_state_positions(len(states))
    marker_style = terminal_style.get_style("accent", bold=True)
    for state_index, action, marker in _list_markers(view_model, layer, states):
        y = int((np.argmax(actions == action) + 0.5) / len(actions) * height)
        canvas.write_glyphs(int(x[state_index] * width), y, marker, marker_style)
    y_labels = {0: world.actions[actions[0]], height - 1: world.actions[actions[-1]]}
    return StateChart(canvas, y_labels, legend_entries=[])


def draw_policy_chart(view_model: ViewModel, states: Array, width: int, height: int) -> StateChart:
    """Draw every greedy action of each of `states`."""
    actions = get_action_display_order(view_model.run_snapshot.world)
    greedy_mask = view_model.run_snapshot.greedy_action_mask[np.ix_(states, actions)]
    canvas = Canvas(width, height, view_model.terminal_style)
    if len(actions) <= MAX_DISTINCT_ACTIONS:
        return _draw_policy_rows(view_model, canvas, actions, greedy_mask)
    return _draw_policy_stems(view_model, canvas, actions, greedy_mask)


def _draw_policy_rows(
    view_model: ViewModel, canvas: Canvas, actions: Array, greedy_mask: Array
) -> StateChart:
    """Draw a row for each of `actions`, with a glyph at each state in which it is greedy."""
    world = view_model.run_snapshot.world
    x = compute_state_positions(len(greedy_mask))
    actions_by_row = {
        int((index + 0.5) / len(actions) * canvas.height): action
        for index, action in enumerate(actions[::-1].tolist())
    }
    style = canvas.terminal_style.get_style("line1", bold=True)
    for (y, action), is_greedy in zip(actions_by_row.items(), greedy_mask.T[::-1], strict=False):
        symbol = world.action_symbols[action]
        glyph = "▮" if symbol == world.actions[action] else symbol
        for column in set((x[is_greedy] * canvas.width).astype(int).tolist()):
            canvas.write_glyphs(column, y, glyph, style)
    y_labels = {y: world.actions[action] for y, action in actions_by_row.items()}
    return StateChart(canvas, y_labels, legend_entries=[])


def _get_tie_glyph(terminal_style: TerminalStyle) -> str | None:
    """Return the character for a tied action, or None if muted braille dots are distinguishable."""
    if terminal_style.is_ascii:
        return "."
    return None if terminal_style.has_theme_colours else "·"


def _draw_policy_stems(
    view_model: ViewModel, canvas: Canvas, actions: Array, greedy_mask: Array
) -> StateChart:
    """Draw each state's first greedy action as a stem, and the actions that tie with it as muted dots."""
    action_names = view_model.run_snapshot.world.actions
    x = compute_state_positions(len(greedy_mask))
    action_numbers = parse_numeric_names(action_names)
    magnitudes = np.arange(len(actions), dtype=float) if action_numbers is None else action_numbers[actions]
    magnitude_range = (magnitudes[-1] - magnitudes[0]) or 1.0
    action_heights = (magnitudes - magnitudes[0]) / magnitude_range

    tie_glyph = _get_tie_glyph(canvas.terminal_style)
    tied_states, tied_actions = np.nonzero(greedy_mask & (greedy_mask.cumsum(axis=1) > 1))
    tie_dots = DotMatrix(canvas, tie_glyph)
    tie_dots.add_points(x[tied_states], action_heights[tied_actions])
    tie_dots.draw_dots("muted")

    first_heights = np.where(greedy_mask.any(axis=1), action_heights[greedy_mask.argmax(axis=1)], np.nan)
    baseline = first_heights
    if action_numbers is not None:
        baseline = np.full(len(x), -magnitudes[0] / magnitude_range)
    stem_glyph = "#" if canvas.terminal_style.is_ascii else None
    stem_dots = DotMatrix(canvas, stem_glyph)
    stem_dots.add_stems(x, first_heights, baseline)
    stem_dots.draw_dots("line1")

    legend_entries: list[list[Span]] = []
    if len(tied_actions):
        stem_label = " first best" if action_numbers is None else " smallest best"
        legend_entries.append([(stem_glyph or "⡇", "line1"), (stem_label, "muted")])
        legend_entries.append([(tie_glyph or "⠂", "muted"), (" tied", "muted")])
    y_labels = {0: action_names[actions[-1]], canvas.height - 1: action_names[actions[0]]}
    return StateChart(canvas, y_labels, legend_entries)
