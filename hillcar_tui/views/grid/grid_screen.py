"""Lays out a grid world's screen: a large board above the text, and the other panes that the method uses."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hillcar_tui.core.equations import TableEntry, TableKind
from hillcar_tui.core.results import BellmanSweep
from hillcar_tui.core.worlds.layouts import GridLayout
from hillcar_tui.views.grid.board import draw_board, get_board, select_board_layer
from hillcar_tui.views.grid.features import compute_features_width, get_feature_table
from hillcar_tui.views.grid.geometry import SquareSize, compute_square_size
from hillcar_tui.views.panes import panes
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.placement import PanePlacement
from hillcar_tui.views.values.layers import ValueLayer, create_active_layer
from hillcar_tui.views.values.marks import READ_MARKER, UPDATED_MARKER
from hillcar_tui.views.view_model import ViewModel

# The space that a board pane needs for its title, its legend, and its row and column indices.
MARGIN_COLUMNS = 4
MARGIN_ROWS = 3
MIN_WIDTH_FOR_VALUE = 5
FULLY_LEGIBLE_SQUARE_SIZE = SquareSize(width=9, height=2)
MIN_SQUARE_HEIGHT = 2
MIN_SQUARE_WIDTH = 6
"""The square width that the board retains when the features pane is beside it."""
MIN_LARGE_LAYOUT_SQUARE_WIDTH = 8
"""In the large layout, the features pane moves below the board rather than make the squares narrower."""


def draw_world_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the board without values."""
    title = [("World", "text!"), *panes.format_goal_title(view_model)]
    return panes.draw_pane(view_model, width, height, title, partial(draw_board, view_model, None, None))


def _score_legibility(view_model: ViewModel, board: GridLayout, width: int, height: int) -> int:
    """Return the useful area of a square in a pane of `width` by `height`, or 0 if no value would fit."""
    size = compute_square_size(board, width - MARGIN_COLUMNS, height - MARGIN_ROWS - view_model.border_size)
    if size.width < MIN_WIDTH_FOR_VALUE:
        return 0
    useful_width = min(size.width, FULLY_LEGIBLE_SQUARE_SIZE.width)
    useful_height = min(size.height, FULLY_LEGIBLE_SQUARE_SIZE.height)
    return useful_width * useful_height


def draw_table_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the board with the active layer, or two boards during a Bellman sweep if both are legible."""
    layer = create_active_layer(view_model)
    board = get_board(view_model)
    sweep = view_model.run_snapshot.progress.bellman_sweep
    if sweep and layer.table_kind is TableKind.V and view_model.greedy_episode is None:
        side_by_side_score = _score_legibility(view_model, board, width // 2, height)
        stacked_score = _score_legibility(view_model, board, width, height // 2)
        if side_by_side_score or stacked_score:
            is_stacked = stacked_score > side_by_side_score
            return _draw_sweep_boards(view_model, sweep, layer, width, height, is_stacked)
    layer = select_board_layer(
        view_model, layer, width - view_model.frame_size, height - view_model.frame_size
    )
    draw_content = partial(draw_board, view_model, layer, None)
    return panes.draw_table_pane(view_model, layer, width, height, draw_content)


def _draw_sweep_boards(
    view_model: ViewModel, sweep: BellmanSweep, layer: ValueLayer, width: int, height: int, is_stacked: bool
) -> Canvas:
    """Draw V_k with the cells that the backup reads, and the part of V_{k+1} that has been written."""
    pane_width = width if is_stacked else width // 2
    pane_height = height // 2 if is_stacked else height

    def draw_board_pane(
        k: int, caption: str, board_layer: ValueLayer, markers: dict[TableEntry, str]
    ) -> Canvas:
        title = [(f"V_{k}", "text!"), (f" {caption}", "muted")]
        draw_content = partial(draw_board, view_model, board_layer, markers)
        return panes.draw_pane(view_model, pane_width, pane_height, title, draw_content)

    explanation = view_model.explanation
    previous_values = np.where(view_model.run_snapshot.updated_cell_mask, sweep.previous_values, np.nan)
    previous_layer = layer._replace(values=previous_values, should_show_arrows=False)
    read_markers = dict.fromkeys(explanation.read_entries, READ_MARKER)
    previous_pane = draw_board_pane(sweep.k, "is read", previous_layer, read_markers)

    is_written = np.arange(len(sweep.previous_values)) < sweep.updated_cell_count
    next_layer = layer._replace(values=np.where(is_written, layer.values, np.nan))
    write_markers = {}
    if explanation.updated_entry:
        write_markers[TableEntry(explanation.updated_entry.cell)] = UPDATED_MARKER
    next_pane = draw_board_pane(sweep.k + 1, "is written", next_layer, write_markers)

    canvas = Canvas(width, height, view_model.terminal_style)
    canvas.paste_canvas(0, 0, previous_pane)
    if is_stacked:
        canvas.paste_canvas(0, pane_height, next_pane)
    else:
        canvas.paste_canvas(pane_width, 0, next_pane)
    return canvas


def lay_out_panes(view_model: ViewModel, width: int, height: int) -> Iterator[PanePlacement]:
    """Yield the board and any features pane, above the text and any learning curve."""
    board = get_board(view_model)
    side_width = 0
    bottom_features_width = 0
    if feature_table := get_feature_table(view_model):
        min_board_width = min(width // 2 + 2, MIN_SQUARE_WIDTH * board.cells.shape[1] + 3)
        features_width = min(compute_features_width(view_model, feature_table), width - min_board_width)
        square_width = compute_square_size(board, width - features_width, height).width
        if view_model.is_large_layout and square_width < MIN_LARGE_LAYOUT_SQUARE_WIDTH:
            bottom_features_width = features_width
        else:
            side_width = features_width

    min_board_height = MIN_SQUARE_HEIGHT * len(board.cells) + MARGIN_ROWS + view_model.border_size
    text_height = panes.get_text_height(view_model, height, min_board_height)
    board_height = height - text_height
    board_width = width - side_width
    if side_width:
        yield PanePlacement(
            panes.draw_features_pane, x=board_width, y=0, width=side_width, height=board_height
        )
    yield PanePlacement(draw_table_pane, x=0, y=0, width=board_width, height=board_height)
    yield from panes.lay_out_text_row(view_model, bottom_features_width, board_height, width, text_height)
