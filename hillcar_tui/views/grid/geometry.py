"""Computes the screen rectangle of each board square, and each action's region within a square."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import WALL, GridLayout, Square

Direction = tuple[int, int] | None
"""The row and column offset of an action, or None if the action is not a move."""
BORDER_WALL_WIDTH = 2
BORDER_WALL_HEIGHT = 1
MAX_SQUARE_WIDTH = 26
MAX_SQUARE_HEIGHT = 11
EDGE_LABEL_WIDTH = 4
SIDEWAYS_BIAS = 1.01
"""Assigns diagonal pixels to the left and right regions, which would otherwise be too thin to see."""


class SquareSize(NamedTuple):
    """The columns and rows of a square, including its gap."""

    width: int
    height: int


MIN_ACTION_SQUARE_SIZE = SquareSize(width=4, height=2)
"""The smallest square in which every action has its own region."""


class SquareRect(NamedTuple):
    """The interior of a square, in canvas coordinates."""

    x: int
    y: int
    width: int
    height: int
    """The number of whole rows, which can hold text."""
    pixel_height: int
    """The height in pixels, which may include half a row more than `height`."""


class BoardViewport(NamedTuple):
    """The visible rows and columns of a board, and their positions on the canvas."""

    rows: range
    columns: range
    row_edges: list[int]
    """The canvas y of each visible row, followed by the bottom edge of the last."""
    column_edges: list[int]
    """The canvas x of each visible column, followed by the right edge of the last."""
    gap_width: int
    """The horizontal gap between squares, in columns."""
    gap_pixel_height: int
    """The vertical gap between squares, in pixels."""
    pixels_per_row: int

    def get_rect(self, square: Square, include_gap: bool = False) -> SquareRect:
        """Return the rectangle of the visible `square`."""
        row = square[0] - self.rows.start
        column = square[1] - self.columns.start
        x = self.column_edges[column]
        y = self.row_edges[row]
        width = self.column_edges[column + 1] - x
        pixel_height = (self.row_edges[row + 1] - y) * self.pixels_per_row
        if not include_gap:
            width -= self.gap_width
            pixel_height -= self.gap_pixel_height
        return SquareRect(x, y, width, pixel_height // self.pixels_per_row, pixel_height)

    def is_visible(self, square: Square) -> bool:
        return square[0] in self.rows and square[1] in self.columns

    def get_square_at(self, x: int, y: int) -> Square:
        """Return the square that contains canvas position (`x`, `y`)."""
        row_index = int(np.searchsorted(self.row_edges, y, "right")) - 1
        column_index = int(np.searchsorted(self.column_edges, x, "right")) - 1
        return self.rows[row_index], self.columns[column_index]


def _find_border_walls(board: GridLayout) -> tuple[Array, Array]:
    """Return masks of the rows and the columns that are a Pacman maze's outer walls, which are drawn thin."""
    is_maze_wall = (board.cells == WALL) & (board.agent_sprite == "pacman")
    return np.all(is_maze_wall, axis=1), np.all(is_maze_wall, axis=0)


def compute_square_size(board: GridLayout, width: int, height: int) -> SquareSize:
    """Return the square size at which all of `board` fits in `width` by `height`. Either part may be 0."""
    is_border_row, is_border_column = _find_border_walls(board)
    inner_width = max(width - BORDER_WALL_WIDTH * int(is_border_column.sum()), 0)
    inner_height = max(height - BORDER_WALL_HEIGHT * int(is_border_row.sum()), 0)
    square_width = inner_width // int((~is_border_column).sum())
    square_height = inner_height // int((~is_border_row).sum())
    # Limit the aspect ratio in both directions.
    square_height = min(square_height, MAX_SQUARE_HEIGHT, max(1, (square_width + 1) * 3 // 5))
    square_width = min(square_width, MAX_SQUARE_WIDTH, max(12, 5 * square_height))
    return SquareSize(square_width, square_height)


def _lay_out_axis(
    is_border: Array, border_length: int, square_length: int, focus_index: int, available_length: int
) -> tuple[range, list[int]]:
    """Return the visible indices along one axis of the board, and the canvas coordinates of their edges."""
    lengths = np.where(is_border, border_length, square_length)
    visible_count = len(lengths)
    if lengths.sum() > available_length:
        visible_count = max(available_length // square_length, 1)
    # Scrolling by half a viewport keeps the board still for most steps.
    scroll_step = max(visible_count // 2, 1)
    first_index = (focus_index - visible_count // 4) // scroll_step * scroll_step
    first_index = int(np.clip(first_index, 0, len(lengths) - visible_count))
    end_index = first_index + visible_count
    return range(first_index, end_index), [0, *np.cumsum(lengths[first_index:end_index]).tolist()]


def _compute_gaps(board: GridLayout, size: SquareSize, pixels_per_row: int) -> tuple[int, int]:
    """Return the gap between squares in columns and in pixels. It is larger where it holds edge labels."""
    if board.agent_sprite == "pacman" and size.height < 3:
        return 0, 0
    if size.width >= 10 and any(edge.origin[0] == edge.target[0] for edge in board.edges):
        gap_width = EDGE_LABEL_WIDTH
    else:
        gap_width = 1 if size.width >= 4 else 0
    if size.height >= 3 and any(edge.origin[1] == edge.target[1] for edge in board.edges):
        gap_pixel_height = pixels_per_row
    else:
        gap_pixel_height = 1 if size.height * pixels_per_row >= 3 else 0
    return gap_width, gap_pixel_height


def create_viewport(
    board: GridLayout, size: SquareSize, focus: Square, width: int, height: int, pixels_per_row: int
) -> BoardViewport:
    """Lay out squares of `size` in `width` by `height` cells, scrolled to `focus` if they do not all fit."""
    is_border_row, is_border_column = _find_border_walls(board)
    focus_row, focus_column = focus
    rows, row_edges = _lay_out_axis(is_border_row, BORDER_WALL_HEIGHT, size.height, focus_row, height)
    columns, column_edges = _lay_out_axis(
        is_border_column, BORDER_WALL_WIDTH, size.width, focus_column, width
    )
    gap_width, gap_pixel_height = _compute_gaps(board, size, pixels_per_row)
    return BoardViewport(
        rows=rows,
        columns=columns,
        row_edges=row_edges,
        column_edges=column_edges,
        gap_width=gap_width,
        gap_pixel_height=gap_pixel_height,
        pixels_per_row=pixels_per_row,
    )


@lru_cache(256)
def compute_action_regions(width: int, pixel_height: int, directions: tuple[Direction, ...]) -> Array:
    """Return the index into `directions` for each pixel of a square.

    A move gets the triangle on the side that it points to. The other actions share a strip at the bottom.
    """
    move_indices = [index for index, direction in enumerate(directions) if direction is not None]
    other_indices = [index for index, direction in enumerate(directions) if direction is None]
    regions = np.zeros((pixel_height, width), int)
    move_height = pixel_height
    if other_indices:
        regions[:] = np.take(other_indices, np.arange(width) * len(other_indices) // width)
        move_height -= max(1, pixel_height // 4)
    if move_indices and move_height > 0:
        y_offsets = (np.arange(move_height) + 0.5) / move_height - 0.5
        x_offsets = (np.arange(width) + 0.5) / width - 0.5
        projections = [
            row_offset * y_offsets[:, None] + SIDEWAYS_BIAS * column_offset * x_offsets
            for row_offset, column_offset in filter(None, directions)
        ]
        regions[:move_height] = np.take(move_indices, np.argmax(projections, axis=0))
    return regions
