"""Draws one heatmap over a plane of states, with its markers, its axes, and its values if they all fit."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.worlds.layouts import WALL, LatticeLayout
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.raster import (
    Raster,
    abbreviate_classes,
    format_layer_number,
    get_fill_style,
    get_text_style,
    rasterize_matrix,
)
from hillcar_tui.views.primitives.scales import select_tick_indices
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer
from hillcar_tui.views.values.marks import (
    AGENT_GLYPH,
    MARKER_DRAW_ORDER,
    PATH_MARKER,
    READ_MARKER,
    get_nonterminal_markers,
)
from hillcar_tui.views.view_model import ViewModel

PANEL_MARGIN_ROWS = 2
"""The rows of the title and of the x labels."""
MIN_NUMBER_WIDTH = 3
TIE_GLYPH = "="
ZERO_ACTION_GLYPH = "·"


class LatticePanel(NamedTuple):
    layer: ValueLayer
    action: int
    slice_index: int
    """The index of the panel's value of the third state component."""
    name: str
    slice_title: str


def compute_left_margin(layout: LatticeLayout) -> int:
    """Return the columns that a panel's y labels occupy."""
    return max(map(len, layout.vertical_component.labels)) + 1


def draw_panel(
    view_model: ViewModel,
    layout: LatticeLayout,
    panel: LatticePanel,
    heatmap_width: int,
    heatmap_height: int,
    title_width: int,
) -> Canvas:
    """Draw a heatmap with its axes, under a title of up to `title_width` columns."""
    terminal_style = view_model.terminal_style
    layer = panel.layer
    cells = layout.panels[panel.slice_index]
    cell_values = layer.values[:, panel.action] if layer.is_per_action else layer.values
    values = np.where(cells == WALL, np.nan, cell_values[cells])
    raster_layer = layer._replace(should_use_initials=False) if terminal_style.has_half_blocks else layer
    raster = rasterize_matrix(values, raster_layer, heatmap_width, heatmap_height, terminal_style)

    y_labels = layout.vertical_component.labels
    y_tick_indices = select_tick_indices(y_labels, raster.canvas.height, min_spacing=1)
    labels_by_row = {len(cells) - 1 - index: y_labels[index] for index in y_tick_indices}
    cell_width = heatmap_width // cells.shape[1]
    if should_use_digit_glyphs(layer, cell_width, terminal_style):
        _write_digits(raster, values, labels_by_row)
    elif heatmap_height >= len(cells) and cell_width >= 1:
        _write_values(raster, values, layer, cell_width)
        if layer.tie_mask is not None:
            tied_positions = np.argwhere(layer.tie_mask[cells] & (cells != WALL)).tolist()
            raster.draw_markers((row, column, TIE_GLYPH) for row, column in tied_positions)

    _draw_markers_and_agent(raster, view_model, panel, cells)
    first_column = panel.slice_index * len(layout.horizontal_component.labels)
    if view_model.cursor:
        cursor_row, cursor_column = view_model.cursor
        if 0 <= cursor_column - first_column < cells.shape[1]:
            _draw_cursor(raster, cells, cursor_row, cursor_column - first_column)

    def get_click_action(x: int, y: int) -> str:
        row, column = raster.get_cell_at(x, y)
        return f"inspect_cell({row}, {first_column + column})"

    raster.canvas.set_click_handler(get_click_action)
    left = compute_left_margin(layout)
    canvas = Canvas(
        max(title_width, left + heatmap_width), heatmap_height + PANEL_MARGIN_ROWS, terminal_style
    )
    canvas.paste_canvas(left, 1, raster.canvas)
    _write_title(canvas, panel, left)
    _write_axis_labels(canvas, raster, layout, labels_by_row)
    return canvas


def should_use_digit_glyphs(layer: ValueLayer, cell_width: int, terminal_style: TerminalStyle) -> bool:
    """Return whether to draw each action as a digit, because shading characters cannot distinguish them."""
    if not layer.has_numeric_actions or cell_width != 1 or terminal_style.has_theme_colours:
        return False
    return bool(np.isin(np.nan_to_num(abs(layer.values)), range(10)).all())


def _write_digits(raster: Raster, values: Array, labelled_rows: Iterable[int]) -> None:
    """Write a digit for each cell. Where matrix rows share a canvas row, the labelled one is displayed."""
    displayed_rows = list(raster.y_axis.first_cells)
    for row in labelled_rows:
        _, y, _ = raster.locate_cell(row, 0)
        displayed_rows[y] = row
    for (y, x), value in np.ndenumerate(values[displayed_rows]):
        if np.isnan(value):
            glyph = " "
        elif value == 0:
            glyph = ZERO_ACTION_GLYPH
        else:
            glyph = str(int(abs(value)))
        style = raster.canvas.terminal_style.get_style(reverse=bool(value < 0))
        raster.canvas.write_glyphs(x, y, glyph, style)


def _write_title(canvas: Canvas, panel: LatticePanel, left: int) -> None:
    """Write the title. A long slice title is reduced to its first and last words."""
    words = panel.slice_title.split()
    prefix = f"{panel.name}: " if panel.name and words else panel.name
    while len(words) > 2 and canvas.measure_width(prefix + " ".join(words)) > canvas.width:
        words.pop(-2)
    title = [(prefix, "text!"), (" ".join(words), "text")]
    x = max(min(left, canvas.width - canvas.measure_width(title)), 0)
    canvas.write_spans(x, 0, title)


def _write_axis_labels(
    canvas: Canvas, raster: Raster, layout: LatticeLayout, labels_by_row: dict[int, str]
) -> None:
    left = compute_left_margin(layout)
    for row, label in labels_by_row.items():
        _, y, _ = raster.locate_cell(row, 0)
        canvas.write_text(0, 1 + y, label.rjust(left - 1), "muted")
    x_labels = layout.horizontal_component.labels
    min_spacing = max(map(len, x_labels)) + 1
    tick_columns = list(select_tick_indices(x_labels, raster.canvas.width, min_spacing))
    if tick_columns[0] * raster.canvas.width >= min_spacing * len(x_labels):
        tick_columns.insert(0, 0)
    for column in tick_columns:
        label = x_labels[column]
        centre_x, _, _ = raster.locate_cell(0, column)
        x = min(left + centre_x - (len(label) - 1) // 2, canvas.width - len(label))
        canvas.write_text(x, 1 + raster.canvas.height, label, "muted")


def _format_cell_values(
    values: Array, layer: ValueLayer, cell_width: int, canvas: Canvas
) -> dict[float, str] | None:
    """Return the text of each distinct value, or None unless all of them fit in `cell_width` columns."""
    distinct_values = set(values[~np.isnan(values)].tolist())
    if layer.classes:
        has_space_for_names = max(map(canvas.measure_width, layer.classes)) < cell_width
        names = layer.classes if has_space_for_names else abbreviate_classes(layer.classes)
        texts = {value: names[int(value)] for value in distinct_values}
    elif layer.has_numeric_actions:
        texts = {
            value: format_layer_number(value, layer, cell_width) if value else ZERO_ACTION_GLYPH
            for value in distinct_values
        }
    elif cell_width > MIN_NUMBER_WIDTH:
        # The scale's range sets the precision, so that small values get no more decimals than the others.
        decimals = 2 - math.floor(math.log10(layer.high - layer.low))
        texts = {}
        for value in distinct_values:
            rounded_value = value if layer.is_logarithmic else round(value, decimals)
            texts[value] = format_layer_number(rounded_value, layer, cell_width - 1)
    else:
        return None
    return texts if all(texts.values()) else None


def _write_values(raster: Raster, values: Array, layer: ValueLayer, cell_width: int) -> None:
    """Write each cell's value over its shade, if every value fits in `cell_width` columns."""
    canvas = raster.canvas
    texts = _format_cell_values(values, layer, cell_width, canvas)
    if texts is None:
        return
    get_style = get_fill_style if layer.classes else get_text_style
    styles = [get_style(shade, canvas.terminal_style) for shade in raster.shades]
    for row, row_values in enumerate(values.tolist()):
        _, y, pixel_row = raster.locate_cell(row, 0)
        for column, value in enumerate(row_values):
            if value not in texts:
                continue
            text = canvas.terminal_style.convert_glyphs(texts[value])
            padding = cell_width - canvas.measure_width(text)
            centred_text = " " * (padding - padding // 2) + text + " " * (padding // 2)
            x = column * cell_width
            canvas.write_text(x, y, centred_text, styles[raster.shade_indices[pixel_row, x]])


def _compute_cell_width(raster: Raster, cells: Array) -> int:
    return max(raster.canvas.width // cells.shape[1], 1)


def _draw_markers_and_agent(raster: Raster, view_model: ViewModel, panel: LatticePanel, cells: Array) -> None:
    """Draw the markers and the agent at the left edges of their cells, where they hide no digits."""
    terminal_style = view_model.terminal_style
    centre_offset = (_compute_cell_width(raster, cells) - 1) // 2
    is_policy_layer = panel.layer.has_numeric_actions or panel.layer.should_use_initials
    hidden_markers = (READ_MARKER, PATH_MARKER) if is_policy_layer else ()
    markers_by_cell = {
        entry.cell: marker
        for entry, marker in get_nonterminal_markers(view_model, panel.layer).items()
        if entry.action in (panel.action, NO_ACTION) and marker not in hidden_markers
    }
    for marker in MARKER_DRAW_ORDER:
        marked_cells = [cell for cell, cell_marker in markers_by_cell.items() if cell_marker == marker]
        for row, column in np.argwhere(np.isin(cells, marked_cells)).tolist():
            x, y, pixel_row = raster.locate_cell(row, column)
            shade = raster.shades[raster.shade_indices[pixel_row, x]]
            style = get_text_style(shade, terminal_style, bold=True)
            raster.canvas.write_glyphs(x - centre_offset, y, marker, style)
    if view_model.has_agent:
        for row, column in np.argwhere(cells == view_model.episode.states[-1, 0]).tolist():
            x, y, _ = raster.locate_cell(row, column)
            raster.canvas.write_glyphs(x - centre_offset, y, AGENT_GLYPH, terminal_style.highlight_style)


def _draw_cursor(raster: Raster, cells: Array, row: int, column: int) -> None:
    """Draw the cell at (`row`, `column`) in reverse video, with a cursor glyph if it has no text."""
    canvas = raster.canvas
    cell_width = _compute_cell_width(raster, cells)
    centre_x, y, _ = raster.locate_cell(row, column)
    x = centre_x - (cell_width - 1) // 2
    text = "".join(canvas.chars[y][x : x + cell_width])
    if cell_width == 1 and not text.isalnum():
        text = "┼"
    elif cell_width > 1 and not text.strip(" ▀▄"):
        text = f"[{' ' * (cell_width - 2)}]"
    style = canvas.terminal_style.get_style("text", bold=True, reverse=True)
    canvas.write_text(x, y, canvas.terminal_style.convert_glyphs(text), style)
