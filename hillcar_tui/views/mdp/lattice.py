"""Draws states that are pairs as heatmaps, with a panel per value of any third component, and the policy."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.worlds.layouts import WALL, LatticeLayout
from hillcar_tui.simulation.analysis.policy_display import get_action_display_order, has_informative_policy
from hillcar_tui.views.mdp.lattice_panel import (
    PANEL_MARGIN_ROWS,
    TIE_GLYPH,
    LatticePanel,
    compute_left_margin,
    draw_panel,
    should_use_digit_glyphs,
)
from hillcar_tui.views.mdp.state_table import draw_state_table
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, create_best_action_layer, get_active_view
from hillcar_tui.views.values.legends import draw_horizontal_legend, get_layer_notes
from hillcar_tui.views.values.marks import (
    AGENT_GLYPH,
    format_marker_legend,
    get_marker_labels,
    get_nonterminal_markers,
)
from hillcar_tui.views.view_model import ViewModel

MAX_DOWNSAMPLED_ACTION_PANELS = 4
MAX_CELL_WIDTH = 7
MAX_HALF_ROW_CELL_WIDTH = 3
MIN_PANEL_GAP = 1
MAX_PANEL_GAP = 8
MIN_HEATMAP_WIDTH = 6
MIN_HEATMAP_HEIGHT = 3
LEGEND_HEIGHT = 2
MAX_FULL_HEIGHT_ROWS = 10
"""In the small layout, a lattice with more rows is drawn at one pixel per row."""
MAX_PANELS_HEIGHT = 24


class _GridScore(NamedTuple):
    """The quality of a grid of panels. The field order defines the order of precedence."""

    resolution: float
    """The pixels per lattice cell, up to 1."""
    has_row_per_cell: bool
    has_full_last_row: bool
    heatmap_area: int


class _PanelGrid(NamedTuple):
    score: _GridScore
    column_count: int
    heatmap_width: int
    heatmap_height: int


def compute_lattice_height(view_model: ViewModel, width: int) -> int:
    """Return the preferred height of the panels and their legends."""
    layout = view_model.get_world_layout(LatticeLayout)
    heatmap_height = len(layout.cells)
    if not view_model.is_large_layout and heatmap_height > MAX_FULL_HEIGHT_ROWS:
        heatmap_height = math.ceil(heatmap_height / view_model.terminal_style.pixels_per_row)
    panel_row_count = 2 if view_model.is_large_layout and len(layout.panel_titles) > 1 else 1
    return min(panel_row_count * (heatmap_height + PANEL_MARGIN_ROWS), MAX_PANELS_HEIGHT) + LEGEND_HEIGHT


def draw_lattice(
    view_model: ViewModel, layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw the panels of `layer`, or a table if they would be too small to read."""
    layout = view_model.get_world_layout(LatticeLayout)
    layers = [layer]
    if get_active_view(view_model) == "value" and has_informative_policy(view_model.run_snapshot):
        layers.append(create_best_action_layer(view_model.run_snapshot))
    panels = [panel for panel_layer in layers for panel in _iterate_panels(view_model, layout, panel_layer)]
    available_height = height - LEGEND_HEIGHT
    grid = max(
        _iterate_panel_grids(layout, len(panels), width, available_height, terminal_style), default=None
    )
    has_many_action_panels = layer.is_per_action and len(panels) > MAX_DOWNSAMPLED_ACTION_PANELS
    if grid is None or (has_many_action_panels and grid.score.resolution < 1):
        return draw_state_table(view_model, layer, width, height, terminal_style)

    panel_width = compute_left_margin(layout) + grid.heatmap_width
    panel_height = grid.heatmap_height + PANEL_MARGIN_ROWS
    column_stride = min(width // grid.column_count, panel_width + MAX_PANEL_GAP)
    grid_width = column_stride * grid.column_count
    grid_height = panel_height * math.ceil(len(panels) / grid.column_count)
    left = (width - grid_width + column_stride - panel_width) // 2
    top = max(available_height - grid_height, 0) // 2
    legend_y = min(top + grid_height, available_height)
    colour_legend_y = legend_y
    # Panels in one row are too narrow for two-part titles, so each layer's legend becomes its heading.
    has_headings = len(layers) > 1 and len(layout.panel_titles) > 1 and grid.column_count == len(panels)
    if has_headings:
        panels = [panel._replace(name="") for panel in panels]
        colour_legend_y = top
        top += 1

    canvas = Canvas(width, height, terminal_style)
    for index, panel in enumerate(panels):
        row, column = divmod(index, grid.column_count)
        x = left + column * column_stride
        title_width = min(column_stride - MIN_PANEL_GAP, width - x)
        panel_canvas = draw_panel(
            view_model, layout, panel, grid.heatmap_width, grid.heatmap_height, title_width
        )
        canvas.paste_canvas(x, top + row * panel_height, panel_canvas)

    legend_width = grid_width // len(layers)
    cell_width = grid.heatmap_width // len(layout.horizontal_component.labels)
    for index, panel_layer in enumerate(layers):
        x = (width - grid_width) // 2 + index * legend_width
        heading_width = 0
        if has_headings:
            heading_x = left + index * legend_width + compute_left_margin(layout)
            canvas.write_text(heading_x, colour_legend_y, panel_layer.title, "text!")
            heading_width = heading_x - x + canvas.measure_width(panel_layer.title)
        colour_legend = _draw_colour_legend(
            panel_layer, cell_width, legend_width - heading_width, terminal_style
        )
        canvas.paste_canvas(x + heading_width, colour_legend_y, colour_legend)
    entries = _list_legend_entries(view_model, layout, layers)
    canvas.paste_canvas(0, legend_y + 1, draw_horizontal_legend(None, entries, width, 1, terminal_style))
    return canvas


def _draw_colour_legend(
    layer: ValueLayer, cell_width: int, width: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw the colour scale of `layer` or, if its cells are digits, the notation for negative ones."""
    if not should_use_digit_glyphs(layer, cell_width, terminal_style):
        return draw_horizontal_legend(layer, [], width, 1, terminal_style)
    entries = [[("highlighted: negative", "muted")]] if layer.low < 0 else []
    return draw_horizontal_legend(None, entries, width, 1, terminal_style)


def _iterate_panels(
    view_model: ViewModel, layout: LatticeLayout, layer: ValueLayer
) -> Iterator[LatticePanel]:
    """Yield a panel for each slice of the lattice and, if `layer.is_per_action`, for each action."""
    world = view_model.run_snapshot.world
    if layer.is_per_action:
        names = {action: world.actions[action] for action in get_action_display_order(world).tolist()}
    else:
        # The value view also has policy panels, so its panels need names.
        names = {NO_ACTION: layer.title if get_active_view(view_model) == "value" else ""}
    for action, (slice_index, slice_title) in product(names, enumerate(layout.panel_titles)):
        yield LatticePanel(
            layer=layer, action=action, slice_index=slice_index, name=names[action], slice_title=slice_title
        )


def _iterate_panel_grids(
    layout: LatticeLayout, panel_count: int, width: int, height: int, terminal_style: TerminalStyle
) -> Iterator[_PanelGrid]:
    """Yield a scored grid for each number of columns at which `panel_count` heatmaps are large enough."""
    lattice_rows = len(layout.vertical_component.labels)
    lattice_columns = len(layout.horizontal_component.labels)
    pixels_per_row = terminal_style.pixels_per_row
    for column_count in range(1, panel_count + 1):
        heatmap_width = width // column_count - compute_left_margin(layout) - MIN_PANEL_GAP
        heatmap_height = height // math.ceil(panel_count / column_count) - PANEL_MARGIN_ROWS
        if heatmap_width < MIN_HEATMAP_WIDTH or heatmap_height < min(MIN_HEATMAP_HEIGHT, lattice_rows):
            continue
        cell_width = min(heatmap_width / lattice_columns, MAX_CELL_WIDTH)
        cell_height = heatmap_height / lattice_rows
        resolution = min(cell_width, 1) * min(cell_height * pixels_per_row, 1)
        if cell_height >= 1:
            heatmap_height = lattice_rows * min(int(cell_height), max(int(cell_width) // 3, 1))
        elif cell_height * pixels_per_row >= 1:
            heatmap_height = math.ceil(lattice_rows / pixels_per_row)
            cell_width = min(cell_width, MAX_HALF_ROW_CELL_WIDTH)
        if cell_width >= 1:
            heatmap_width = lattice_columns * int(cell_width)
        score = _GridScore(
            resolution=resolution,
            has_row_per_cell=cell_height >= 1,
            has_full_last_row=panel_count % column_count == 0,
            heatmap_area=heatmap_width * heatmap_height,
        )
        yield _PanelGrid(score, column_count, heatmap_width, heatmap_height)


def _list_legend_entries(
    view_model: ViewModel, layout: LatticeLayout, layers: list[ValueLayer]
) -> list[list[Span]]:
    """Return the legend entries for the axes, ties, markers, the agent, policy changes and the note."""
    entries: list[list[Span]] = [
        [(f"↑ {layout.vertical_component.name}", "text")],
        [(f"→ {layout.horizontal_component.name}", "text")],
    ]
    tie_mask = layers[-1].tie_mask
    if tie_mask is not None and tie_mask.any():
        entries.append([(TIE_GLYPH, "text"), (" tied", "muted")])
    entries += format_marker_legend(
        get_nonterminal_markers(view_model, layers[0]).values(), get_marker_labels(view_model)
    )
    snapshot = view_model.run_snapshot
    if view_model.has_agent:
        state = int(view_model.episode.states[-1, 0])
        is_on_lattice = state in layout.cells[layout.cells != WALL]
        label = "agent" if is_on_lattice else snapshot.world.cell_name(state)
        entries.append([(AGENT_GLYPH, "accent!"), (f" {label}", "muted")])
    change_mask = snapshot.policy_change_mask
    if change_mask is not None and change_mask.any():
        entries.append([(f"{change_mask.sum():,} changed", "accent")])
    return entries + get_layer_notes(layers[0])
