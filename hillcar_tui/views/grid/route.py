"""Draws the greedy episode's route as a line that joins the squares that it visits."""

from itertools import pairwise
from typing import NamedTuple

from hillcar_tui.core.worlds.layouts import GridLayout, Square
from hillcar_tui.views.grid.geometry import BoardViewport
from hillcar_tui.views.grid.label_writer import LabelWriter
from hillcar_tui.views.values.marks import MAX_PATH_MARKERS
from hillcar_tui.views.view_model import ViewModel

HORIZONTAL_GLYPH = "━"
VERTICAL_GLYPH = "┃"
CORNER_GLYPHS = {True: ("┛", "┏"), False: ("┓", "┗")}
"""The left and the right corner of a diagonal move, by whether it rises to the right."""


class Route(NamedTuple):
    """The part of an episode that lies on one board."""

    actions_by_cell: dict[int, int]
    """The last action that was taken in each visited cell."""
    moves: list[tuple[Square, Square]]
    """The origin and the target of each distinct move."""


def compute_route(view_model: ViewModel, board: GridLayout) -> Route:
    """Return the route of the displayed greedy episode, which is empty if there is none."""
    episode = view_model.greedy_episode
    # In a Pacman maze, the missing pellets already show the route.
    if episode is None or board.agent_sprite == "pacman":
        return Route(actions_by_cell={}, moves=[])
    cells = episode.cells[-MAX_PATH_MARKERS - 1 :].tolist()
    actions = episode.actions[-MAX_PATH_MARKERS:].tolist()
    column_count = board.cells.shape[1]
    squares = {cell: divmod(index, column_count) for index, cell in enumerate(board.cells.ravel().tolist())}
    moves = [
        (squares[origin], squares[target])
        for origin, target in dict.fromkeys(pairwise(cells))
        if origin != target and origin in squares and target in squares
    ]
    return Route(actions_by_cell=dict(zip(cells[:-1], actions, strict=True)), moves=moves)


def _get_centre(viewport: BoardViewport, square: Square) -> tuple[int, int]:
    rect = viewport.get_rect(square)
    return rect.x + (rect.width - 1) // 2, rect.y + (rect.height - 1) // 2


def draw_route(writer: LabelWriter, route: Route) -> None:
    """Draw each visible move of `route` between the centres of its squares, behind any text."""
    viewport = writer.rasterizer.viewport
    for origin, target in route.moves:
        if not (viewport.is_visible(origin) and viewport.is_visible(target)):
            continue
        (left_x, left_y), (right_x, right_y) = sorted(
            _get_centre(viewport, square) for square in (origin, target)
        )
        # A diagonal move changes rows halfway, which is in the gap between adjacent squares.
        middle_x = (left_x + right_x + 1) // 2
        for x in range(left_x, right_x):
            writer.write_line_glyph(x, left_y if x < middle_x else right_y, HORIZONTAL_GLYPH)
        if left_y == right_y:
            continue
        for y in range(min(left_y, right_y), max(left_y, right_y) + 1):
            writer.write_line_glyph(middle_x, y, VERTICAL_GLYPH)
        if left_x != right_x:
            left_corner, right_corner = CORNER_GLYPHS[right_y < left_y]
            writer.write_line_glyph(middle_x, left_y, left_corner)
            writer.write_line_glyph(middle_x, right_y, right_corner)
