"""Draws the whole screen. This is the only module that selects a renderer by the world's layout type."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import (
    CarLayout,
    GraphLayout,
    GridLayout,
    LatticeLayout,
    ListLayout,
    NumberLineLayout,
)
from hillcar_tui.views.car import car_screen
from hillcar_tui.views.grid import grid_screen
from hillcar_tui.views.grid.board import get_board
from hillcar_tui.views.grid.features import get_feature_table
from hillcar_tui.views.mdp.diagram import compute_diagram_height, draw_diagram
from hillcar_tui.views.mdp.lattice import compute_lattice_height, draw_lattice
from hillcar_tui.views.mdp.mdp_screen import MdpRenderer
from hillcar_tui.views.mdp.number_line import compute_number_line_height, draw_number_line
from hillcar_tui.views.mdp.state_table import compute_state_table_height, draw_state_table
from hillcar_tui.views.panes import panes
from hillcar_tui.views.panes.control_bar import draw_timeline
from hillcar_tui.views.panes.header import draw_header
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.placement import PanePlacement, PaneRenderer, WeightedPane, lay_out_row
from hillcar_tui.views.primitives.text_layout import draw_text_blocks
from hillcar_tui.views.view_model import ViewModel

MIN_WIDTH = 64
MIN_HEIGHT = 20
MIN_LARGE_LAYOUT_WIDTH = 116
MIN_LARGE_LAYOUT_HEIGHT = 36
HEADER_HEIGHT = 1
FOOTER_HEIGHT = 2
"""The timeline and the buttons. A mode's second row, such as an input line, replaces the timeline."""
PRINTED_SQUARE_HEIGHT = 5
PRINTED_BOARD_MARGIN_ROWS = 5
MAX_PRINTED_BOARD_HEIGHT = 30
ZOOM_MODES = ("", "text", "table", "charts", "world")


class WorldRenderer(NamedTuple):
    """The drawing functions for one type of world layout."""

    lay_out_panes: Callable[[ViewModel, int, int], Iterable[PanePlacement]]
    draw_table_pane: PaneRenderer
    draw_world_pane: PaneRenderer
    get_cursor_cells: Callable[[ViewModel], Array]
    """Returns the cell index at each row and column that the cursor can select."""
    compute_table_height: Callable[[ViewModel, int], int]
    """Returns the preferred height of the table pane at a given width, for printed output."""


def _get_phase_plane_cells(view_model: ViewModel) -> Array:
    """Return the car's cell indices, with position increasing rightward and velocity increasing upward."""
    cells = np.arange(view_model.run_snapshot.world.state_count)
    position_count = view_model.get_world_layout(CarLayout).x.point_count
    return cells.reshape(position_count, -1).T[::-1]


def _compute_phase_plane_height(view_model: ViewModel, width: int) -> int:
    return 24 if view_model.is_large_layout else 13


def _compute_board_height(view_model: ViewModel, width: int) -> int:
    row_count = len(get_board(view_model).cells)
    return min(PRINTED_SQUARE_HEIGHT * row_count + PRINTED_BOARD_MARGIN_ROWS, MAX_PRINTED_BOARD_HEIGHT)


def _to_world_renderer(mdp_renderer: MdpRenderer) -> WorldRenderer:
    return WorldRenderer(
        lay_out_panes=mdp_renderer.lay_out_panes,
        draw_table_pane=mdp_renderer.draw_table_pane,
        draw_world_pane=mdp_renderer.draw_world_pane,
        get_cursor_cells=lambda view_model: view_model.cells,
        compute_table_height=mdp_renderer.compute_pane_height,
    )


RENDERERS_BY_LAYOUT_TYPE = {
    CarLayout: WorldRenderer(
        lay_out_panes=car_screen.lay_out_panes,
        draw_table_pane=car_screen.draw_table_pane,
        draw_world_pane=car_screen.draw_world_pane,
        get_cursor_cells=_get_phase_plane_cells,
        compute_table_height=_compute_phase_plane_height,
    ),
    GridLayout: WorldRenderer(
        lay_out_panes=grid_screen.lay_out_panes,
        draw_table_pane=grid_screen.draw_table_pane,
        draw_world_pane=grid_screen.draw_world_pane,
        get_cursor_cells=lambda view_model: get_board(view_model).cells,
        compute_table_height=_compute_board_height,
    ),
    GraphLayout: _to_world_renderer(MdpRenderer(draw_diagram, compute_diagram_height)),
    NumberLineLayout: _to_world_renderer(MdpRenderer(draw_number_line, compute_number_line_height)),
    LatticeLayout: _to_world_renderer(MdpRenderer(draw_lattice, compute_lattice_height)),
    ListLayout: _to_world_renderer(MdpRenderer(draw_state_table, compute_state_table_height)),
}


def get_world_renderer(view_model: ViewModel) -> WorldRenderer:
    """Return the renderer for the layout type of the displayed world."""
    layout = view_model.run_snapshot.world.get_layout(view_model.episode.states[0])
    return RENDERERS_BY_LAYOUT_TYPE[type(layout)]


def fits_large_layout(width: int, height: int) -> bool:
    """Return whether a window of `width` by `height` cells is large enough for bordered panes."""
    return width >= MIN_LARGE_LAYOUT_WIDTH and height >= MIN_LARGE_LAYOUT_HEIGHT


def draw_screen(view_model: ViewModel, bar_rows: Sequence[Canvas], width: int, height: int) -> Canvas:
    """Draw the header, the panes, and `bar_rows` at the bottom."""
    if width < MIN_WIDTH or height < MIN_HEIGHT:
        message = (
            f"The window is too small: hillcar needs {MIN_WIDTH}x{MIN_HEIGHT}. "
            "Enlarge it, or press q to quit."
        )
        return draw_text_blocks([message], width, height, view_model.terminal_style)
    canvas = Canvas(width, height, view_model.terminal_style)
    canvas.paste_canvas(0, 0, draw_header(view_model, width))
    pane_height = height - HEADER_HEIGHT - FOOTER_HEIGHT
    is_text_truncated = False
    for placement in lay_out_panes(view_model, width, pane_height):
        pane = placement.draw_pane(view_model, placement.width, placement.height)
        canvas.paste_canvas(placement.x, HEADER_HEIGHT + placement.y, pane)
        if view_model.is_text_required:
            is_text_truncated |= panes.is_text_truncated(view_model, placement)
    footer_y = height - FOOTER_HEIGHT
    if view_model.zoom == "text" or is_text_truncated:
        details_box = panes.draw_details_box(view_model, width, pane_height)
        canvas.paste_canvas(0, footer_y - details_box.height, details_box)
    if len(bar_rows) < FOOTER_HEIGHT:
        timeline = draw_timeline(
            view_model.run_snapshot, (), width, view_model.terminal_style, is_active=False
        )
        canvas.paste_canvas(0, footer_y, timeline)
    for y, bar_row in enumerate(bar_rows, height - len(bar_rows)):
        canvas.paste_canvas(0, y, bar_row)
    return canvas


def lay_out_panes(view_model: ViewModel, width: int, height: int) -> Iterable[PanePlacement]:
    """Return the placements of the panes in the `width` by `height` cells between header and footer."""
    if view_model.zoom == "charts":
        return _lay_out_zoomed_charts(view_model, width, height)
    renderer = get_world_renderer(view_model)
    panes_by_zoom_mode = {"table": renderer.draw_table_pane, "world": renderer.draw_world_pane}
    if view_model.zoom in panes_by_zoom_mode:
        return [PanePlacement(panes_by_zoom_mode[view_model.zoom], x=0, y=0, width=width, height=height)]
    layout_function = view_model.layout_override or renderer.lay_out_panes
    return layout_function(view_model, width, height)


def _lay_out_zoomed_charts(view_model: ViewModel, width: int, height: int) -> Iterator[PanePlacement]:
    """Yield the episode charts, if there is an agent, above the learning curve and the features."""
    top_height = height * 2 // 5 if view_model.has_agent else 0
    if top_height:
        yield from lay_out_row(panes.list_episode_chart_panes(), 0, width, top_height)
    bottom_panes: list[WeightedPane] = [(panes.draw_curve_pane, 1)]
    if get_feature_table(view_model):
        bottom_panes.append((panes.draw_features_pane, 1))
    yield from lay_out_row(bottom_panes, top_height, width, height - top_height)
