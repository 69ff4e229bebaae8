"""Draws a maze's walls as lines, for squares that are too small for outlines."""

from itertools import product

import numpy as np

from hillcar_tui.core.worlds.layouts import WALL, GridLayout
from hillcar_tui.views.grid.geometry import BoardViewport
from hillcar_tui.views.primitives.canvas import Canvas

JUNCTION_GLYPHS = "┼│││─╯╮┤─╰╭├─┴┬┼"
"""Indexed by the neighbours that are walls: 1 for above, 2 for below, 4 for left and 8 for right."""


def draw_wall_lines(canvas: Canvas, board: GridLayout, viewport: BoardViewport) -> None:
    """Join the centre of each visible wall square to those of the adjacent wall squares."""
    style = canvas.terminal_style.get_style("primary")
    wall_rows = np.pad(board.cells == WALL, 1).tolist()
    for row, column in product(viewport.rows, viewport.columns):
        has_left, is_wall, has_right = wall_rows[row + 1][column : column + 3]
        if not is_wall:
            continue
        has_above = wall_rows[row][column + 1]
        has_below = wall_rows[row + 2][column + 1]
        rect = viewport.get_rect((row, column), include_gap=True)
        left_length = (rect.width - 1) // 2
        centre_x = rect.x + left_length
        centre_y = rect.y + (rect.height - 1) // 2
        for y in range(rect.y, rect.y + rect.height):
            if (has_above and y < centre_y) or (has_below and y > centre_y):
                canvas.write_glyphs(centre_x, y, "│", style)
        if has_left:
            canvas.write_glyphs(rect.x, centre_y, "─" * left_length, style)
        if has_right:
            canvas.write_glyphs(centre_x, centre_y, "─" * (rect.width - left_length), style)
        junction = JUNCTION_GLYPHS[has_above + 2 * has_below + 4 * has_left + 8 * has_right]
        canvas.write_glyphs(centre_x, centre_y, junction, style)
