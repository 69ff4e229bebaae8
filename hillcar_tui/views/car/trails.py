"""Draws episodes as connected lines over a car's heatmap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rich.style import Style

from hillcar_tui.common.types import Array
from hillcar_tui.views.car.phase_plane import PhasePlane
from hillcar_tui.views.primitives.braille import DotMatrix, sample_polyline
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.terminal_style import (
    BLACK_TEXT,
    WHITE_TEXT,
    Shade,
    TerminalStyle,
    is_light_colour,
)


def _should_use_braille(terminal_style: TerminalStyle) -> bool:
    """Return whether to draw in braille. Without colour, its dots would resemble the lowest shades."""
    return not terminal_style.is_ascii and terminal_style.colour_depth != "none"


class TrailStyle(NamedTuple):
    colour_on_dark: str
    colour_on_light: str
    ansi_colour: str
    plain_glyph: str | None
    """The character that replaces the line where braille is not used."""
    end_glyph: str
    ascii_end_glyph: str

    def get_text_style(self, shade: Shade, terminal_style: TerminalStyle) -> Style:
        """Return the style of this trail where it crosses `shade`."""
        if terminal_style.colour_depth == "none":
            return terminal_style.get_style(reverse=True)
        if not terminal_style.has_theme_colours:
            return terminal_style.get_style(self.ansi_colour, bold=True)
        is_light = is_light_colour(terminal_style.resolve_colour(shade.colour))
        colour = self.colour_on_light if is_light else self.colour_on_dark
        return terminal_style.get_style(colour, shade.colour)

    def get_plain_glyph(self, terminal_style: TerminalStyle) -> str | None:
        return None if _should_use_braille(terminal_style) else self.plain_glyph

    def get_end_glyph(self, terminal_style: TerminalStyle) -> str:
        return self.ascii_end_glyph if terminal_style.is_ascii else self.end_glyph

    def format_sample(self, terminal_style: TerminalStyle) -> str:
        """Return a short segment of this trail with its end, for a legend."""
        line_glyph = "⠒"
        if not _should_use_braille(terminal_style):
            line_glyph = self.plain_glyph or _select_slope_glyph(1, 0, terminal_style)
        return line_glyph + self.get_end_glyph(terminal_style)


# The colours are fixed like those of the markers, because they are drawn on the shades of any theme.
MAIN_TRAIL_STYLE = TrailStyle(WHITE_TEXT, BLACK_TEXT, "text", None, "◉", "O")
TRAIL_STYLES = (
    MAIN_TRAIL_STYLE,
    TrailStyle("#ff5fff", "#af00af", "magenta", "x", "■", "X"),
    TrailStyle("#ffaf00", "#af0000", "bright_red", "v", "▼", "V"),
)


class Trail(NamedTuple):
    states: Array
    style: TrailStyle


class TrailCharacter(NamedTuple):
    x: int
    y: int
    glyph: str
    style: TrailStyle


_get_cached_text_style = lru_cache(256)(TrailStyle.get_text_style)


def _select_slope_glyph(column_step: float, row_step: float, terminal_style: TerminalStyle) -> str:
    """Return the character closest to a direction. In ASCII, "-" is a shade, so "~" replaces it."""
    vertical, horizontal, falling, rising = "|~\\/" if terminal_style.is_ascii else "│─╲╱"
    if abs(column_step) < abs(row_step) / 2:
        return vertical
    if abs(column_step) > 3 * abs(row_step):
        return horizontal
    return falling if column_step * row_step > 0 else rising


def _iterate_slope_characters(canvas: Canvas, columns: Array, rows: Array) -> Iterator[tuple[int, int, str]]:
    """Yield the column, row and slope character of each cell on the polyline."""
    x, y, segment_indices = sample_polyline(columns, rows, canvas.width, canvas.height)
    segments_by_cell = dict(zip(zip(x.tolist(), y.tolist(), strict=True), segment_indices, strict=True))
    column_steps = np.diff(columns)
    row_steps = np.diff(rows)
    for (column, row), segment in segments_by_cell.items():
        yield (
            column,
            row,
            _select_slope_glyph(column_steps[segment], row_steps[segment], canvas.terminal_style),
        )


def _iterate_trail_characters(plane: PhasePlane, trail: Trail) -> Iterator[tuple[int, int, str]]:
    """Yield the column, the row and the glyph of each character of `trail`."""
    if len(trail.states) < 2:
        return
    terminal_style = plane.canvas.terminal_style
    columns, rows = plane.locate_states(trail.states)
    plain_glyph = trail.style.get_plain_glyph(terminal_style)
    if plain_glyph is None and not _should_use_braille(terminal_style):
        yield from _iterate_slope_characters(plane.canvas, columns, rows)
    else:
        dot_matrix = DotMatrix(plane.canvas, plain_glyph)
        dot_matrix.add_polyline(columns, rows)
        yield from dot_matrix.iterate_characters()


def rasterize_trails(plane: PhasePlane, trails: Sequence[Trail]) -> list[TrailCharacter]:
    """Return the characters of `trails`. A character has one colour, so overlapping trails alternate."""
    candidates = defaultdict(list)
    for trail in trails:
        for x, y, glyph in _iterate_trail_characters(plane, trail):
            candidates[x, y].append(TrailCharacter(x, y, glyph, trail.style))
    return [overlapping[(x + y) % len(overlapping)] for (x, y), overlapping in candidates.items()]


def draw_trail_characters(
    plane: PhasePlane, characters: Sequence[TrailCharacter], character_shades: Array
) -> None:
    """Draw `characters` on `plane`. The background of each is its entry in `character_shades`."""
    canvas = plane.canvas
    for x, y, glyph, trail_style in characters:
        shade = plane.raster.shades[character_shades[y, x]]
        canvas.chars[y][x] = glyph
        canvas.styles[y][x] = _get_cached_text_style(trail_style, shade, canvas.terminal_style)
