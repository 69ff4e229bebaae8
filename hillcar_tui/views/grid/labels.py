"""Draws a board's foreground: the squares' labels, the edge labels, the thin walls and the cursor."""

from hillcar_tui.common.formatting import format_signed_number
from hillcar_tui.core.worlds.layouts import WALL, GridEdge
from hillcar_tui.views.grid.geometry import BoardViewport, SquareRect
from hillcar_tui.views.grid.label_writer import ALIGN_CENTRE, ALIGN_LEFT, ALIGN_RIGHT, LabelWriter
from hillcar_tui.views.grid.maze_walls import draw_wall_lines
from hillcar_tui.views.grid.route import draw_route
from hillcar_tui.views.grid.square_labels import DIRECTION_ARROWS, SquareLabeller
from hillcar_tui.views.primitives.canvas import Canvas

ONE_WAY_ARROWS = {(-1, 0): "▲", (1, 0): "▼", (0, -1): "◀", (0, 1): "▶"}
MAX_REVERSE_EDGE_SEARCH = 200
"""Bounds the search for each edge's reverse, which would otherwise take quadratic time."""


def draw_labels(labeller: SquareLabeller) -> None:
    """Draw all text, markers and lines on the canvas of `labeller`."""
    writer = labeller.writer
    canvas = writer.canvas
    rasterizer = writer.rasterizer
    board = rasterizer.board
    viewport = rasterizer.viewport
    if not canvas.terminal_style.has_theme_colours and not rasterizer.is_maze:
        _draw_grid_lines(canvas, viewport)
    for square, cell, kind, label in rasterizer.iterate_squares():
        if cell != WALL or kind == "trap":
            labeller.write_square(square, cell, kind, label)
    for edge in board.edges:
        if viewport.is_visible(edge.origin) and viewport.is_visible(edge.target):
            _draw_edge_label(writer, edge)
    if rasterizer.numbers.has_route_line:
        draw_route(writer, labeller.route)
    if rasterizer.has_wall_lines:
        draw_wall_lines(canvas, board, viewport)

    wall_style = canvas.terminal_style.get_style("text")
    for square in filter(viewport.is_visible, board.right_walls):
        rect = viewport.get_rect(square)
        for y in range(rect.y, rect.y + rect.height):
            canvas.write_glyphs(_get_right_border_x(rect, viewport), y, "┃", wall_style)
    cursor = rasterizer.view_model.cursor
    if cursor and viewport.is_visible(cursor):
        _draw_cursor(canvas, viewport.get_rect(cursor), viewport)


def _draw_grid_lines(canvas: Canvas, viewport: BoardViewport) -> None:
    """Draw lines in the gaps between squares, for a terminal in which a square has no background colour."""
    style = canvas.terminal_style.get_style("border")
    line_rows = [edge - 1 for edge in viewport.row_edges[1:-1]] if viewport.gap_pixel_height else []
    for y in line_rows:
        canvas.write_glyphs(0, y, "─" * (canvas.width - viewport.gap_width), style)
    if viewport.gap_width:
        for edge in viewport.column_edges[1:-1]:
            x = edge - 1 - viewport.gap_width // 2
            for y in range(canvas.height - viewport.gap_pixel_height):
                canvas.write_glyphs(x, y, "┼" if y in line_rows else "│", style)


def _get_right_border_x(rect: SquareRect, viewport: BoardViewport) -> int:
    """Return the column of the gap to the right of `rect`, or its own last column if there is no gap."""
    right = rect.x + rect.width
    return right if viewport.gap_width else right - 1


def _draw_cursor(canvas: Canvas, rect: SquareRect, viewport: BoardViewport) -> None:
    style = canvas.terminal_style.highlight_style
    left = rect.x - 1 if rect.x > 0 and rect.width > 2 else rect.x
    right = _get_right_border_x(rect, viewport)
    for y in range(rect.y, rect.y + max(rect.height, 1)):
        canvas.write_glyphs(left, y, "[", style)
        canvas.write_glyphs(right, y, "]", style)


def _get_reward_colour(reward: float | None) -> str:
    if not reward:
        return "text"
    return "good" if reward > 0 else "bad"


def _draw_edge_label(writer: LabelWriter, edge: GridEdge) -> None:
    """Write the reward and the arrow of `edge` in the gap between its two squares."""
    viewport = writer.rasterizer.viewport
    row_offset = edge.target[0] - edge.origin[0]
    column_offset = edge.target[1] - edge.origin[1]
    rect = viewport.get_rect(min(edge.origin, edge.target))
    has_reverse_edge = any(
        other.origin == edge.target and other.target == edge.origin
        for other in writer.rasterizer.board.edges[:MAX_REVERSE_EDGE_SEARCH]
    )
    is_forward = edge.origin < edge.target

    alignment = ALIGN_CENTRE
    if row_offset and viewport.gap_pixel_height >= viewport.pixels_per_row:
        gap = rect._replace(y=rect.y + rect.height)
        row = 0
        if has_reverse_edge:
            alignment = ALIGN_RIGHT if is_forward else ALIGN_LEFT
    elif column_offset and viewport.gap_width:
        gap = rect._replace(x=rect.x + rect.width, width=viewport.gap_width)
        if edge.reward is not None:
            alignment = ALIGN_RIGHT  # Otherwise its sign would join the number in the left square.
        row = (rect.height - 1) // 2
        if has_reverse_edge and not is_forward:
            row = min(row + 1, rect.height - 1)
    else:
        return

    arrows = ONE_WAY_ARROWS if edge.is_one_way else DIRECTION_ARROWS
    text = arrows[row_offset, column_offset]
    if edge.reward is not None:
        reward_text = format_signed_number(edge.reward)
        if len(reward_text) < gap.width:
            text = reward_text + text
    writer.write_label(gap, row, alignment, text, colour=_get_reward_colour(edge.reward), bold=True)
