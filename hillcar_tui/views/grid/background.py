"""Rasterizes a board's background: its walls, each square's values, and the Pacman and ghost sprites."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import ARROW_KEY_OFFSETS, WALL, GridLayout, Square
from hillcar_tui.views.grid import sprites
from hillcar_tui.views.grid.geometry import BoardViewport, Direction, SquareRect, compute_action_regions
from hillcar_tui.views.grid.number_layout import compute_number_layout
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.raster import NO_SHADE, get_layer_shades, quantize_values, render_pixels
from hillcar_tui.views.primitives.terminal_style import Shade
from hillcar_tui.views.values.layers import ValueLayer
from hillcar_tui.views.view_model import ViewModel

MIN_PIXELS_FOR_SPRITE_AND_VALUES = 8
"""In a square with a shorter side, a sprite hides the square's values."""
MAX_GHOST_SIZE = 14
MAX_PACMAN_SIZE = 13
MAX_PACMAN_SIZE_WITH_VALUE = 11
MIN_PACMAN_SIZE_WITH_VALUE = 5
# These three colours are the same in every theme.
PACMAN_COLOUR = "#ffd700"
EYE_COLOUR = "#ffffff"
PUPIL_COLOUR = "#0000af"
WALL_COLOUR = "muted"
FIXED_COLOURS = (
    "background",
    WALL_COLOUR,
    "primary",
    "surface",
    "bad",
    PACMAN_COLOUR,
    EYE_COLOUR,
    PUPIL_COLOUR,
)
"""The colours that a board uses besides those of its layer. A square without a value is "surface"."""


class BoardRasterizer:
    """Fills a matrix of shade indices for the visible part of a board."""

    def __init__(
        self, view_model: ViewModel, board: GridLayout, layer: ValueLayer | None, viewport: BoardViewport
    ) -> None:
        self.view_model = view_model
        self.board = board
        self.layer = layer
        self.viewport = viewport
        terminal_style = view_model.terminal_style

        self.shades = get_layer_shades(layer, terminal_style)[:-1] if layer else []
        world = view_model.run_snapshot.world
        self.is_maze = board.agent_sprite == "pacman"
        self.numbers = compute_number_layout(world, board, layer, viewport)
        is_policy = layer is not None and layer.classes == world.actions
        self.has_shade_glyphs = not (self.numbers.width or self.is_maze or is_policy)
        """Whether characters may shade the squares. They would conceal numbers, pellets and arrows."""
        if not self.has_shade_glyphs:
            self.shades = [shade._replace(glyph=" ") for shade in self.shades]
        self.layer_shade_count = len(self.shades)
        self.colour_indices = {colour: index for index, colour in enumerate(FIXED_COLOURS, len(self.shades))}
        if terminal_style.has_theme_colours:
            self.shades += [Shade(" ", colour, "text") for colour in FIXED_COLOURS]
        else:
            self.shades += [Shade(" ", "background", "text") for _ in FIXED_COLOURS]
            self.shades[self.colour_indices[WALL_COLOUR]] = Shade("╱", "muted", "text")

        offsets = {action: ARROW_KEY_OFFSETS[key] for key, action in world.arrow_key_actions.items()}
        self.directions: list[Direction] = [offsets.get(action) for action in world.actions]
        shape = (viewport.row_edges[-1] * terminal_style.pixels_per_row, viewport.column_edges[-1])
        self.pixels = np.full(shape, self.colour_indices["background"])
        self.sprite_squares: set[Square] = set()
        """The squares in which a sprite has been drawn."""
        is_thick = np.diff(viewport.row_edges).max() >= 2 and np.diff(viewport.column_edges).max() >= 4
        self.has_wall_lines = self.is_maze and not is_thick
        """Whether the walls are left empty here, to be drawn with line characters."""

    def iterate_squares(self) -> Iterator[tuple[Square, int, str | None, str]]:
        """Yield each visible square with its cell index, its marker's kind or None, and its label."""
        for square in product(self.viewport.rows, self.viewport.columns):
            kind, label = self.board.markers.get(square, (None, ""))
            yield square, int(self.board.cells[square]), kind, label

    def is_terminal_square(self, cell: int, kind: str | None) -> bool:
        """Return whether the agent never acts in the square of `cell`, whose marker is of `kind`."""
        world = self.view_model.run_snapshot.world
        action_count = sum(world.legal_mask[cell].tolist())
        if kind == "trap" or action_count == 0:
            return True
        # Gymnasium lists actions for its holes and goals, although every move into them ends the episode.
        may_be_terminal = kind in ("good", "bad") and action_count > 1 and cell != world.start_cell
        return may_be_terminal and cell not in world.model.next_states

    def _get_pixel_view(self, rect: SquareRect) -> Array:
        """Return a writable view of the pixels within `rect`."""
        top = rect.y * self.viewport.pixels_per_row
        return self.pixels[top : top + rect.pixel_height, rect.x : rect.x + rect.width]

    def get_shade_at(self, x: int, y: int) -> Shade:
        """Return the shade of the top pixel at canvas position (`x`, `y`)."""
        return self.shades[self.pixels[y * self.viewport.pixels_per_row, x]]

    def compute_shade_indices(self, cell: int) -> Array:
        """Return the shade index of each of the layer's values for `cell`."""
        assert self.layer
        values = np.atleast_1d(self.layer.values[cell])
        indices = quantize_values(values, self.layer, self.layer_shade_count)
        return np.where(indices == NO_SHADE, self.colour_indices["surface"], indices)

    def draw_background(self) -> Canvas:
        """Rasterize every visible square, and return the result as a canvas."""
        legal_mask = self.view_model.run_snapshot.world.legal_mask
        for square, cell, kind, _ in self.iterate_squares():
            rect = self.viewport.get_rect(square, include_gap=self.is_maze and cell == WALL)
            pixels = self._get_pixel_view(rect)
            if cell == WALL and kind != "trap":
                if not self.has_wall_lines:
                    pixels[:] = self.colour_indices[WALL_COLOUR]
            elif kind == "ghost":
                continue
            elif self.layer is None or self.is_terminal_square(cell, kind):
                pixels[:] = self.colour_indices["surface"]
            elif self.layer.is_per_action:
                actions = np.flatnonzero(legal_mask[cell]).tolist()
                directions = tuple(self.directions[action] for action in actions)
                regions = compute_action_regions(rect.width, rect.pixel_height, directions)
                pixels[:] = self.compute_shade_indices(cell)[actions][regions]
            else:
                pixels[:] = self.compute_shade_indices(cell)[0]
        if self.is_maze and not self.has_wall_lines and self.view_model.terminal_style.has_half_blocks:
            self._outline_walls()
            self._draw_sprites()
        return render_pixels(self.pixels, self.shades, self.view_model.terminal_style)

    def _outline_walls(self) -> None:
        """Replace filled walls with outlines, as in the arcade game."""
        is_wall = self.pixels == self.colour_indices[WALL_COLOUR]
        padded_mask = np.pad(is_wall, 1, constant_values=True)
        is_interior = np.lib.stride_tricks.sliding_window_view(padded_mask, (3, 3)).all(axis=(2, 3))
        outline_pixels = np.where(
            is_interior, self.colour_indices["background"], self.colour_indices["primary"]
        )
        self.pixels[is_wall] = outline_pixels[is_wall]

    def _get_agent_direction(self) -> tuple[int, int]:
        """Return the direction of the agent's last move, which defaults to right."""
        for action in self.view_model.episode.actions[::-1]:
            if direction := self.directions[action]:
                return direction
        return ARROW_KEY_OFFSETS["right"]

    def _draw_sprites(self) -> None:
        for square, _, kind, _ in self.iterate_squares():
            is_agent = square == self.board.agent_square and self.view_model.has_agent
            if not (is_agent or kind == "ghost"):
                continue
            rect = self.viewport.get_rect(square)
            side_length = min(rect.width, rect.pixel_height)
            if side_length < sprites.MIN_SIZE:
                continue
            if side_length < MIN_PIXELS_FOR_SPRITE_AND_VALUES:
                self._get_pixel_view(rect)[:] = self.colour_indices["background"]
            if kind == "ghost":
                self._draw_ghost(rect, side_length)
            else:
                self._draw_pacman(rect, side_length)
            self.sprite_squares.add(square)

    def _draw_ghost(self, rect: SquareRect, side_length: int) -> None:
        size = side_length - 2 if side_length > MIN_PIXELS_FOR_SPRITE_AND_VALUES else side_length
        self._paste_sprite(rect, sprites.create_ghost_sprite(min(size, MAX_GHOST_SIZE)), "bad")

    def _draw_pacman(self, rect: SquareRect, side_length: int) -> None:
        if side_length < MIN_PIXELS_FOR_SPRITE_AND_VALUES or self.layer is None:
            size = min(side_length, MAX_PACMAN_SIZE)
        elif self.layer.is_per_action:
            odd_half_length = (side_length // 2) | 1
            size = max(MIN_PACMAN_SIZE_WITH_VALUE, odd_half_length)
        else:
            # The last row is reserved for the square's value.
            free_height = (rect.height - 1) * self.viewport.pixels_per_row
            size = min(max(free_height, MIN_PACMAN_SIZE_WITH_VALUE), rect.width, MAX_PACMAN_SIZE_WITH_VALUE)
            rect = rect._replace(pixel_height=max(free_height, size))
        sprite = sprites.create_pacman_sprite(size, self._get_agent_direction())
        self._paste_sprite(rect, sprite, PACMAN_COLOUR)

    def _paste_sprite(self, rect: SquareRect, sprite: Array, body_colour: str) -> None:
        """Copy the opaque pixels of `sprite` to the centre of `rect`."""
        size = len(sprite)
        top = max(rect.pixel_height - size, 0) // 2
        left = (rect.width - size) // 2
        target = self._get_pixel_view(rect)[top : top + size, left : left + size]
        target[sprite == sprites.BODY] = self.colour_indices[body_colour]
        target[sprite == sprites.EYE] = self.colour_indices[EYE_COLOUR]
        target[sprite == sprites.PUPIL] = self.colour_indices[PUPIL_COLOUR]
