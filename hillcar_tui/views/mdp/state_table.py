"""Draws any world as a scrolling table, with a row for each state and a column for each action."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.layouts import WALL
from hillcar_tui.views.primitives.canvas import Canvas, ClickRegion
from hillcar_tui.views.primitives.raster import (
    format_layer_value,
    get_layer_shades,
    get_text_style,
    quantize_values,
)
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, get_displayed_sweep
from hillcar_tui.views.values.legends import attach_legend, get_layer_notes
from hillcar_tui.views.values.marks import (
    AGENT_GLYPH,
    READ_MARKER,
    format_marker_legend,
    get_marker_labels,
    get_markers,
)
from hillcar_tui.views.view_model import ViewModel

COLUMN_WIDTH = 11
VALUE_WIDTH = COLUMN_WIDTH - 3
NAME_X = 2
MIN_NAME_WIDTH = 5
MAX_NAME_WIDTH = 20
MAX_GREEDY_COLUMN_WIDTH = 24
DEFAULT_ROW_COUNT = 12
MARGIN_ROWS = 3
"""The rows of the column headings, the state count and the legend."""


class _ValueColumn(NamedTuple):
    heading: str
    action: int = NO_ACTION
    is_previous_sweep: bool = False
    """Whether the column holds V_k, which the sweep in progress reads."""


def _compute_visible_range(item_count: int, max_visible_count: int, focus_index: int) -> range:
    """Return the range of at least one item that is centred on `focus_index` as far as possible."""
    visible_count = max(min(item_count, max_visible_count), 1)
    first_index = min(max(focus_index - visible_count // 2, 0), item_count - visible_count)
    return range(first_index, first_index + visible_count)


def compute_state_table_height(view_model: ViewModel, width: int) -> int:
    """Return the preferred height of the table and its legend."""
    return min(view_model.run_snapshot.world.state_count, DEFAULT_ROW_COUNT) + MARGIN_ROWS


def draw_state_table(
    view_model: ViewModel, layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw `layer` as a table above a one-row legend."""
    markers = get_markers(view_model, layer)
    table = _draw_table(view_model, layer, markers, width, height - 1)
    legend_entries = format_marker_legend(markers.values(), get_marker_labels(view_model)) + get_layer_notes(
        layer
    )
    return attach_legend(table, layer, legend_entries, width, height, legend_height=1)


def _draw_table(
    view_model: ViewModel, layer: ValueLayer, markers: dict[TableEntry, str], width: int, height: int
) -> Canvas:
    """Draw the rows around the selected state, or else the updated state, or else the agent's state."""
    world = view_model.run_snapshot.world
    terminal_style = view_model.terminal_style
    cells = view_model.cells
    layout_indices = np.flatnonzero(cells != WALL)
    states = cells.ravel()[layout_indices]
    agent_state = int(view_model.episode.states[-1, 0])
    selected_state = int(cells[view_model.cursor]) if view_model.cursor else WALL
    focus_entry = view_model.explanation.updated_entry or TableEntry(agent_state)
    focus_state = focus_entry.cell if selected_state == WALL else selected_state
    focus_index = int(np.argmax(states == focus_state))

    footer_height = 1 if len(states) >= height else 0
    visible_range = _compute_visible_range(len(states), height - 1 - footer_height, focus_index)
    visible_states = states[visible_range.start : visible_range.stop]
    row_spacing = 2 if 2 * len(visible_range) + 1 <= height else 1

    measure_width = Canvas(0, 0, terminal_style).measure_width
    name_width = max(measure_width(world.cell_name(state)) for state in visible_states)
    name_width = min(max(name_width, MIN_NAME_WIDTH), MAX_NAME_WIDTH)
    values_x = NAME_X + name_width + 1
    max_column_count = (width - values_x - 1) // COLUMN_WIDTH
    columns, has_hidden_columns = _list_columns(view_model, layer, int(states[focus_index]), max_column_count)
    greedy_x = values_x + COLUMN_WIDTH * len(columns)
    has_greedy_column = layer.should_show_arrows and not layer.is_per_action and not layer.classes
    greedy_width = 1
    if has_greedy_column:
        greedy_width = min(max(map(measure_width, world.actions)) + 8, MAX_GREEDY_COLUMN_WIDTH)

    table_height = min(height, 1 + row_spacing * len(visible_range) + footer_height)
    canvas = Canvas(min(width, greedy_x + greedy_width), table_height, terminal_style)
    _draw_headings(canvas, columns, values_x)
    if has_hidden_columns:
        canvas.write_text(greedy_x, 0, "…", "muted")
    elif has_greedy_column:
        canvas.write_text(greedy_x, 0, "action", "muted")

    greedy_masks = view_model.run_snapshot.compute_greedy_action_mask(visible_states)
    row_positions = range(row_spacing, height, row_spacing)
    for y, index, greedy_mask in zip(row_positions, visible_range, greedy_masks, strict=False):
        state = int(states[index])
        if state == agent_state and view_model.has_agent:
            canvas.write_glyphs(0, y, AGENT_GLYPH, terminal_style.get_style("accent", bold=True))
        name_style = terminal_style.get_style("accent", reverse=True) if state == selected_state else "text"
        canvas.write_text(NAME_X, y, canvas.truncate_text(world.cell_name(state), name_width), name_style)
        if world.legal_mask[state].any():
            value_row = _draw_value_row(view_model, layer, markers, state, greedy_mask, columns)
            canvas.paste_canvas(values_x, y, value_row)
        else:
            canvas.write_text(values_x + 1, y, "terminal", "muted")
        if has_greedy_column:
            greedy_actions = np.flatnonzero(greedy_mask)[:MAX_GREEDY_COLUMN_WIDTH]
            canvas.write_text(greedy_x, y, " ".join(world.actions[action] for action in greedy_actions))
        row, column = divmod(int(layout_indices[index]), cells.shape[1])
        click_action = f"inspect_cell({row}, {column})"
        canvas.click_regions.append(ClickRegion(0, y, width=canvas.width, height=1, action=click_action))
    if footer_height:
        footer = f"{len(visible_range):,} of {len(states):,} states"
        canvas.write_text(NAME_X, canvas.height - 1, footer, "muted")
    return canvas


def _draw_headings(canvas: Canvas, columns: list[_ValueColumn], values_x: int) -> None:
    canvas.write_text(NAME_X, 0, "state", "muted")
    for column_number, column in enumerate(columns, 1):
        heading = canvas.truncate_text(column.heading, COLUMN_WIDTH - 2)
        right = values_x + column_number * COLUMN_WIDTH - 2
        canvas.write_text(right - canvas.measure_width(heading), 0, heading, "muted")


def _list_columns(
    view_model: ViewModel, layer: ValueLayer, focus_state: int, max_column_count: int
) -> tuple[list[_ValueColumn], bool]:
    """Return the columns around the updated or greedy action of `focus_state`, and whether any are hidden."""
    if sweep := get_displayed_sweep(view_model):
        return [_ValueColumn(f"V_{sweep.k}", is_previous_sweep=True), _ValueColumn(f"V_{sweep.k + 1}")], False
    if not layer.is_per_action:
        heading = layer.title if len(layer.title) < COLUMN_WIDTH - 1 else ""
        return [_ValueColumn(heading)], False
    entry = view_model.explanation.updated_entry
    if entry and entry.cell == focus_state and entry.action != NO_ACTION:
        focus_action = entry.action
    else:
        focus_action = int(view_model.run_snapshot.tables.policy[focus_state])
    action_names = view_model.run_snapshot.world.actions
    visible_actions = _compute_visible_range(len(action_names), max_column_count, focus_action)
    columns = [_ValueColumn(action_names[action], action) for action in visible_actions]
    return columns, max_column_count < len(action_names)


def _draw_value_row(
    view_model: ViewModel,
    layer: ValueLayer,
    markers: dict[TableEntry, str],
    state: int,
    greedy_mask: Array,
    columns: list[_ValueColumn],
) -> Canvas:
    """Draw the shaded value of `state` in each of `columns`, with its marker and a greedy indicator."""
    terminal_style = view_model.terminal_style
    canvas = Canvas(COLUMN_WIDTH * len(columns), 1, terminal_style)
    shades = get_layer_shades(layer, terminal_style)
    sweep = get_displayed_sweep(view_model)
    for column_index, column in enumerate(columns):
        marker = markers.get(TableEntry(state, column.action)) or markers.get(TableEntry(state), " ")
        is_greedy = False
        if layer.is_per_action:
            if not view_model.run_snapshot.world.legal_mask[state, column.action]:
                continue
            value = layer.values[state, column.action]
            is_greedy = bool(greedy_mask[column.action])
        elif sweep and column.is_previous_sweep:
            value = sweep.previous_values[state]
            marker = READ_MARKER if TableEntry(state) in view_model.explanation.read_entries else " "
        elif sweep:
            value = layer.values[state] if state < sweep.updated_cell_count else np.nan
            marker = marker.replace(READ_MARKER, " ")
        else:
            value = layer.values[state]
        value_text = canvas.truncate_text(format_layer_value(value, layer), VALUE_WIDTH)
        padding = " " * (VALUE_WIDTH - canvas.measure_width(value_text))
        text = marker + padding + value_text + ("◂" if is_greedy else " ")
        shade = shades[quantize_values(np.array(value), layer, len(shades) - 1)]
        style = get_text_style(shade, terminal_style, bold=is_greedy)
        canvas.write_text(column_index * COLUMN_WIDTH, 0, text, style)
    return canvas
