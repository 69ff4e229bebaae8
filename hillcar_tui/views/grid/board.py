"""Draws a board, with the table's values on its squares and the agent on top."""

from dataclasses import replace

import numpy as np

from hillcar_tui.core.equations import TableEntry, TableKind
from hillcar_tui.core.worlds.layouts import NO_SQUARE, WALL, GridLayout, Square
from hillcar_tui.views.grid.background import BoardRasterizer
from hillcar_tui.views.grid.geometry import (
    MIN_ACTION_SQUARE_SIZE,
    BoardViewport,
    SquareSize,
    compute_square_size,
    create_viewport,
)
from hillcar_tui.views.grid.headers import add_headers, compute_header_height, compute_header_width
from hillcar_tui.views.grid.label_writer import LabelWriter
from hillcar_tui.views.grid.labels import draw_labels
from hillcar_tui.views.grid.number_layout import MIN_MAZE_ACTION_VALUE_HEIGHT, compute_action_number_width
from hillcar_tui.views.grid.route import HORIZONTAL_GLYPH, compute_route
from hillcar_tui.views.grid.square_labels import (
    LABEL_COLOURS,
    TEXTURE_GLYPHS,
    SquareLabeller,
    format_wind_glyphs,
)
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.raster import rasterize_matrix
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, create_state_value_layer
from hillcar_tui.views.values.legends import attach_legend
from hillcar_tui.views.values.marks import (
    AGENT_GLYPHS,
    MARKER_DRAW_ORDER,
    MARKER_LABELS,
    PATH_MARKER,
    READ_MARKER,
    format_agent_legend,
    format_marker_legend,
    get_marker_labels,
    get_markers,
)
from hillcar_tui.views.view_model import ViewModel

MIN_HEIGHT_FOR_TWO_LEGEND_ROWS = 10


def get_board(view_model: ViewModel) -> GridLayout:
    """Return the board as it was at the last action selection, with the agent at its current square."""
    world = view_model.run_snapshot.world
    explanation = view_model.explanation
    state = view_model.episode.last_decision_state
    if explanation.updated_entry and (not explanation.step or explanation.step.chooser == "earlier"):
        # The update followed no move, so the board is that of the updated cell.
        state = world.get_cell_states(state)[explanation.updated_entry.cell]
    decision_board = world.get_layout(state)
    assert isinstance(decision_board, GridLayout)
    current_board = view_model.get_world_layout(GridLayout)
    return replace(decision_board, agent_square=current_board.agent_square)


def _compute_square_size(board: GridLayout, width: int, height: int, legend_height: int) -> SquareSize:
    """Return the size of a square when `board`, its headers and the legend fill `width` by `height`."""
    board_width = width - compute_header_width(board)
    return compute_square_size(board, board_width, height - compute_header_height(board) - legend_height)


def _compute_legend_height(board: GridLayout, width: int, height: int) -> int:
    """Return 2 if a second legend row leaves the squares unchanged or still tall enough, or else 1."""
    if height < MIN_HEIGHT_FOR_TWO_LEGEND_ROWS:
        return 1
    size_with_one_row = _compute_square_size(board, width, height, legend_height=1)
    size_with_two_rows = _compute_square_size(board, width, height, legend_height=2)
    is_tall = size_with_two_rows.height > MIN_MAZE_ACTION_VALUE_HEIGHT
    return 2 if size_with_two_rows == size_with_one_row or is_tall else 1


def select_board_layer(view_model: ViewModel, layer: ValueLayer, width: int, height: int) -> ValueLayer:
    """Return `layer`, or max Q if it is the Q-table and a square has no space for each action's number."""
    if layer.table_kind is not TableKind.Q:
        return layer
    board = get_board(view_model)
    size = _compute_square_size(board, width, height, _compute_legend_height(board, width, height))
    if min(size) > 0:
        pixels_per_row = view_model.terminal_style.pixels_per_row
        viewport = create_viewport(board, size, board.agent_square, width, height, pixels_per_row)
        if compute_action_number_width(view_model.run_snapshot.world, board, viewport):
            return layer
    return create_state_value_layer(view_model)


def _get_focus_square(view_model: ViewModel, board: GridLayout) -> Square:
    """Return the square to keep visible: the cursor's, the agent's, or else the updated cell's."""
    if view_model.cursor:
        return view_model.cursor
    entry = view_model.explanation.updated_entry
    if entry and not view_model.has_agent:
        updated_squares = np.argwhere(board.cells == entry.cell).tolist()
        if updated_squares:
            row, column = updated_squares[0]
            return row, column
    return board.agent_square


def draw_board(
    view_model: ViewModel,
    layer: ValueLayer | None,
    markers: dict[TableEntry, str] | None,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw the board, without values if `layer` is None. `markers` defaults to those of the last update."""
    board = get_board(view_model)
    if markers is None:
        markers = get_markers(view_model, layer) if layer else {}
    if board.agent_sprite == "pacman":
        # Cells with other pellets remaining are not on this board.
        markers = {entry: marker for entry, marker in markers.items() if entry.cell in board.cells}

    legend_height = _compute_legend_height(board, width, height)
    board_width = width - compute_header_width(board)
    board_height = height - compute_header_height(board) - legend_height
    size = compute_square_size(board, board_width, board_height)
    has_space_for_actions = (
        size.width >= MIN_ACTION_SQUARE_SIZE.width and size.height >= MIN_ACTION_SQUARE_SIZE.height
    )
    if layer and layer.is_per_action and not has_space_for_actions:
        size = MIN_ACTION_SQUARE_SIZE
    elif size.width == 0 or size.height == 0:
        if layer:
            heatmap = _draw_downsampled_board(view_model, board, layer, markers, width, height - 1)
            marker_entries = format_marker_legend(markers.values(), get_marker_labels(view_model))
            return attach_legend(heatmap, layer, marker_entries, width, height, legend_height=1)
        size = SquareSize(width=max(size.width, 2), height=max(size.height, 1))

    focus = _get_focus_square(view_model, board)
    viewport = create_viewport(board, size, focus, board_width, board_height, terminal_style.pixels_per_row)
    rasterizer = BoardRasterizer(view_model, board, layer, viewport)
    canvas = rasterizer.draw_background()
    markers = {entry: marker for entry, marker in markers.items() if marker != PATH_MARKER}
    labeller = SquareLabeller(LabelWriter(canvas, rasterizer), markers, compute_route(view_model, board))
    draw_labels(labeller)
    canvas.set_click_handler(lambda x, y: f"inspect_cell{viewport.get_square_at(x, y)}")
    canvas = add_headers(canvas, board, viewport)
    legend_entries = _list_symbol_entries(labeller, markers)
    legend_entries += [[(caption, "muted")] for caption in _list_captions(board, layer, viewport)]
    has_colour_key = rasterizer.has_shade_glyphs or terminal_style.colour_depth != "none"
    return attach_legend(
        canvas, layer if has_colour_key else None, legend_entries, width, height, legend_height
    )


def _list_symbol_entries(labeller: SquareLabeller, markers: dict[TableEntry, str]) -> list[list[Span]]:
    """Return the legend entries for the markers, the route, the agent, the wind and the textures."""
    view_model = labeller.rasterizer.view_model
    board = labeller.rasterizer.board
    entries = format_marker_legend(markers.values(), get_marker_labels(view_model))
    if labeller.numbers.has_read_brackets:
        for entry in entries:
            marker, role = entry[0]
            if marker == READ_MARKER:
                entry[0] = ("[ ]", role)
    if labeller.route.moves:
        route_glyph = HORIZONTAL_GLYPH if labeller.numbers.has_route_line else "▮"
        entries.append([(route_glyph, "accent!"), (f" {MARKER_LABELS[PATH_MARKER]}", "muted")])
    if view_model.has_agent and board.agent_sprite != "pacman":
        entries.append(format_agent_legend(view_model, AGENT_GLYPHS[board.agent_sprite]))
    if board.column_winds:
        wind_glyph = format_wind_glyphs(max(board.column_winds, key=abs), max_width=1)
        entries.append([(wind_glyph, "primary!"), (" wind", "muted")])
    change_mask = view_model.run_snapshot.policy_change_mask
    if change_mask is not None and change_mask.any():
        entries.append([("↑", "accent!"), (" changed", "muted")])
    kinds_on_board = {kind for kind, _ in board.markers.values()}
    for kind, glyph in TEXTURE_GLYPHS.items():
        if kind in kinds_on_board:
            entries.append([(glyph, LABEL_COLOURS[kind]), (f" {kind}", "muted")])
    return entries


def _list_captions(board: GridLayout, layer: ValueLayer | None, viewport: BoardViewport) -> list[str]:
    """Return the plain-text legend entries."""
    captions = []
    row_count, column_count = board.cells.shape
    if len(viewport.rows) < row_count or len(viewport.columns) < column_count:
        captions.append(f"part of the {row_count} × {column_count} map")
    if layer and layer.note:
        captions.append(layer.note)
    # A Pacman board's caption describes the values, so it is omitted when there are none.
    if board.caption and (layer or board.agent_sprite != "pacman"):
        captions.append(board.caption)
    if any(edge.is_one_way for edge in board.edges):
        captions.append("▶ one-way")
    return captions


def _draw_downsampled_board(
    view_model: ViewModel,
    board: GridLayout,
    layer: ValueLayer,
    markers: dict[TableEntry, str],
    width: int,
    height: int,
) -> Canvas:
    """Draw a board that has more squares than `width` by `height` as a plain heatmap."""
    terminal_style = view_model.terminal_style
    values = np.where(board.cells == WALL, np.nan, layer.values[board.cells])
    raster = rasterize_matrix(values, layer, width, height, terminal_style)
    markers_by_cell = {entry.cell: marker for entry, marker in markers.items()}
    for marker in MARKER_DRAW_ORDER:
        cells = [cell for cell, cell_marker in markers_by_cell.items() if cell_marker == marker]
        squares = np.argwhere(np.isin(board.cells, cells)).tolist()
        raster.draw_markers(((row, column, marker) for row, column in squares), bold=True)

    def highlight_square(square: Square, glyph: str) -> None:
        x, y, _ = raster.locate_cell(*square)
        raster.canvas.write_glyphs(x, y, glyph, terminal_style.highlight_style)

    if view_model.has_agent and board.agent_square != NO_SQUARE:
        highlight_square(board.agent_square, AGENT_GLYPHS[board.agent_sprite])
    if view_model.cursor and view_model.cursor != NO_SQUARE:
        highlight_square(view_model.cursor, "┼")
    raster.canvas.set_click_handler(lambda x, y: f"inspect_cell{raster.get_cell_at(x, y)}")
    return raster.canvas
