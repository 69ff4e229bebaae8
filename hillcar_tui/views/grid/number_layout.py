"""Decides whether a board's squares display numbers, and how many columns each number has."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.core.worlds.layouts import WALL, GridLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.views.grid.geometry import BoardViewport, SquareRect
from hillcar_tui.views.primitives.raster import format_layer_number
from hillcar_tui.views.values.layers import ValueLayer

MIN_NUMBER_WIDTH = 3
MAX_NUMBER_WIDTH = 6
MAX_STAGGERED_NUMBER_WIDTH = 5
MIN_PADDED_WIDTH = 7
"""The square width from which there is space for padding around text."""
MIN_LARGE_SQUARE_HEIGHT = 3
MIN_LARGE_SQUARE_WIDTH = 9
MIN_ACTION_VALUE_HEIGHT = 3
MIN_MAZE_ACTION_VALUE_HEIGHT = 5
"""A maze's squares also hold a sprite, and a row for the action that stays."""
MIN_ACTION_VALUE_WIDTH = 11
"""The narrowest square that holds the numbers of the moves left and right in one row."""
MIN_STAGGERED_VALUE_WIDTH = 6
"""The narrowest square that holds the numbers of two actions, in separate rows."""


class NumberLayout(NamedTuple):
    """The arrangement of numbers, which all squares of a board share."""

    width: int = 0
    """The columns available for each number, or 0 unless every visible number fits in them."""
    has_read_brackets: bool = False
    """Whether a value that the update read is bracketed instead of marked."""
    has_route_line: bool = True
    """Whether a line joins the route. In a row with numbers it would resemble a minus sign."""


def is_large_square(rect: SquareRect) -> bool:
    """Return whether `rect` has space for an arrow on each side of a single value."""
    return rect.height >= MIN_LARGE_SQUARE_HEIGHT and rect.width >= MIN_LARGE_SQUARE_WIDTH


def _get_state_rect(board: GridLayout, viewport: BoardViewport) -> SquareRect:
    """Return the rectangle of the first visible square that is not a wall, or else of the first wall."""
    is_state = board.cells[np.ix_(viewport.rows, viewport.columns)] != WALL
    row, column = divmod(int(is_state.argmax()), len(viewport.columns))
    return viewport.get_rect((viewport.rows[row], viewport.columns[column]))


def compute_action_number_width(world: World, board: GridLayout, viewport: BoardViewport) -> int:
    """Return the columns that each action's number has beside its marker and its arrow, or 0 for none."""
    rect = _get_state_rect(board, viewport)
    is_maze = board.agent_sprite == "pacman"
    if rect.height < (MIN_MAZE_ACTION_VALUE_HEIGHT if is_maze else MIN_ACTION_VALUE_HEIGHT):
        return 0
    if rect.width >= MIN_ACTION_VALUE_WIDTH:
        return (rect.width - 1) // 2 - 2
    if rect.width >= MIN_STAGGERED_VALUE_WIDTH and not is_maze and world.legal_mask.sum(axis=1).max() <= 2:
        return min(rect.width - 2, MAX_STAGGERED_NUMBER_WIDTH)
    return 0


def _compute_single_number_width(rect: SquareRect, viewport: BoardViewport) -> int:
    # Without a gap between squares, one column must separate adjacent numbers.
    separator_width = 0 if viewport.gap_width else 1
    if rect.height == 1:
        # The arrow always has a column, and a marker has one if that leaves enough for the number.
        free_width = rect.width - separator_width - 1
        return free_width - 1 if free_width > MIN_NUMBER_WIDTH else free_width
    is_padded = rect.width + separator_width >= MIN_PADDED_WIDTH
    return rect.width - 2 if is_padded else rect.width - separator_width


def compute_number_layout(
    world: World, board: GridLayout, layer: ValueLayer | None, viewport: BoardViewport
) -> NumberLayout:
    """Return the arrangement of the values of `layer` in the squares of `viewport`."""
    if layer is None or layer.classes:
        return NumberLayout()
    rect = _get_state_rect(board, viewport)
    if rect.height == 1 and board.agent_sprite == "pacman":
        return NumberLayout()  # Numbers would conceal the pellets.
    if layer.is_per_action:
        width = compute_action_number_width(world, board, viewport)
    else:
        width = _compute_single_number_width(rect, viewport)
    width = min(width, MAX_NUMBER_WIDTH)
    if width < MIN_NUMBER_WIDTH:
        return NumberLayout()

    cells = board.cells[np.ix_(viewport.rows, viewport.columns)]
    values = layer.values[cells[cells != WALL]]
    distinct_values = set(values[~np.isnan(values)].tolist())
    if not all(format_layer_number(value, layer, width) for value in distinct_values):
        return NumberLayout()
    has_value_row = not layer.is_per_action and rect.height > 1
    return NumberLayout(
        width=width,
        has_read_brackets=has_value_row and width + 2 <= rect.width,
        has_route_line=has_value_row and not is_large_square(rect),
    )
