"""Surrounds a board with its row and column indices, and with the wind in each column."""

from hillcar_tui.core.worlds.layouts import GridLayout
from hillcar_tui.views.grid.geometry import BoardViewport
from hillcar_tui.views.grid.square_labels import format_wind_glyphs
from hillcar_tui.views.primitives.canvas import Canvas

COLUMN_HEADER_HEIGHT = 1


def compute_header_width(board: GridLayout) -> int:
    """Return the columns that the row indices occupy."""
    return len(str(len(board.cells) - 1)) + 1


def compute_header_height(board: GridLayout) -> int:
    """Return the rows that the column indices and any winds occupy."""
    return COLUMN_HEADER_HEIGHT + bool(board.column_winds)


def add_headers(board_canvas: Canvas, board: GridLayout, viewport: BoardViewport) -> Canvas:
    """Return `board_canvas` with the indices on its left and above it, and any winds below it."""
    header_width = compute_header_width(board)
    height = board_canvas.height + compute_header_height(board)
    canvas = Canvas(header_width + board_canvas.width, height, board_canvas.terminal_style)
    canvas.paste_canvas(header_width, COLUMN_HEADER_HEIGHT, board_canvas)
    for row in viewport.rows:
        rect = viewport.get_rect((row, viewport.columns.start))
        y = COLUMN_HEADER_HEIGHT + rect.y + max(rect.height - 1, 0) // 2
        canvas.write_text(0, y, str(row).rjust(header_width - 1), "muted")
    next_free_x = 0
    for column in viewport.columns:
        rect = viewport.get_rect((viewport.rows.start, column))
        left = header_width + rect.x
        label = str(column)
        x = left + max(rect.width - len(label), 0) // 2
        if next_free_x <= x <= canvas.width - len(label):
            next_free_x = canvas.write_text(x, 0, label, "muted") + 1
        if board.column_winds:
            wind = board.column_winds[column]
            wind_label = str(abs(wind))
            wind_label = format_wind_glyphs(wind, rect.width - len(wind_label)) + wind_label
            x = left + max(rect.width - len(wind_label), 0) // 2
            canvas.write_text(x, height - 1, wind_label, "primary!" if wind else "muted")
    return canvas
