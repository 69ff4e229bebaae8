"""Plots at sub-character resolution: eight dots per cell in braille, or one per cell in ASCII."""

from collections.abc import Iterator

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.views.primitives.canvas import Canvas

BRAILLE_BASE_CODE_POINT = 0x2800
BRAILLE_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


def sample_polyline(x: Array, y: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Return the column, the row and the segment index of adjacent pixels along a polyline.

    `x` and `y` are fractional pixel coordinates of at least two vertices, in `width` by `height` pixels.
    """
    columns = np.clip(x, 0, width - 1).astype(int)
    rows = np.clip(y, 0, height - 1).astype(int)
    segment_lengths = np.maximum(np.abs(np.diff(columns)), np.abs(np.diff(rows))).clip(1)
    vertex_distances = np.append(0, segment_lengths.cumsum())
    distances = np.arange(vertex_distances[-1] + 1)
    segment_indices = np.searchsorted(vertex_distances[1:], distances)
    sampled_columns = (np.interp(distances, vertex_distances, columns) + 0.5).astype(int)
    sampled_rows = (np.interp(distances, vertex_distances, rows) + 0.5).astype(int)
    return sampled_columns, sampled_rows, segment_indices


class DotMatrix:
    """A single-colour bitmap over a canvas. Coordinates range from 0 to 1, and y increases upward."""

    def __init__(self, canvas: Canvas, fallback_glyph: str | None = None) -> None:
        """Create an empty bitmap, which draws `fallback_glyph` instead of braille if one is given."""
        self.canvas = canvas
        self.fallback_glyph = fallback_glyph
        self.cell_shape = BRAILLE_DOT_BITS.shape if fallback_glyph is None else (1, 1)
        rows_per_cell, columns_per_cell = self.cell_shape
        self.dots = np.zeros((canvas.height * rows_per_cell, canvas.width * columns_per_cell), bool)

    def _to_columns(self, x: Array) -> Array:
        column_count = self.dots.shape[1]
        return np.minimum(x * column_count, column_count - 1).astype(int)

    def _to_rows(self, y: Array) -> Array:
        row_count = len(self.dots)
        return np.minimum((1 - np.clip(y, 0, 1)) * row_count, row_count - 1).astype(int)

    def add_points(self, x: Array, y: Array) -> None:
        """Set a dot at each point whose `y` is not NaN."""
        is_defined = ~np.isnan(y)
        self.dots[self._to_rows(y[is_defined]), self._to_columns(x[is_defined])] = True

    def add_stems(self, x: Array, y: Array, baseline: Array) -> None:
        """Set a vertical line of dots from `baseline` to `y` at each `x`."""
        is_defined = ~np.isnan(y + baseline)
        end_rows = [self._to_rows(y[is_defined]), self._to_rows(baseline[is_defined])]
        top_rows, bottom_rows = np.sort(end_rows, axis=0)
        columns = self._to_columns(x[is_defined])
        stems = set(zip(columns.tolist(), top_rows.tolist(), bottom_rows.tolist(), strict=True))
        for column, top_row, bottom_row in stems:
            self.dots[top_row : bottom_row + 1, column] = True

    def add_line(self, x: Array, y: Array) -> None:
        """Connect the points with line segments, leaving a gap where `y` is NaN."""
        column_count = self.dots.shape[1]
        column_x = (np.arange(column_count) + 0.5) / column_count
        column_y = np.interp(column_x, x, np.clip(y, 0, 1), left=np.nan, right=np.nan)
        midpoint_y = (column_y[1:] + column_y[:-1]) / 2
        self.add_points(x, y)
        self.add_stems(column_x[1:], column_y[1:], midpoint_y)
        self.add_stems(column_x[:-1], column_y[:-1], midpoint_y)

    def add_polyline(self, columns: Array, rows: Array) -> None:
        """Connect points in any direction. Unlike elsewhere, they are fractional canvas columns and rows."""
        rows_per_cell, columns_per_cell = self.cell_shape
        height, width = self.dots.shape
        x, y, _ = sample_polyline(columns * columns_per_cell, rows * rows_per_cell, width, height)
        self.dots[y, x] = True

    def iterate_characters(self) -> Iterator[tuple[int, int, str]]:
        """Yield the column, the row and the character of every cell that contains a dot."""
        rows_per_cell, columns_per_cell = self.cell_shape
        cell_dots = self.dots.reshape(self.canvas.height, rows_per_cell, self.canvas.width, columns_per_cell)
        bitmasks = (cell_dots * BRAILLE_DOT_BITS[:rows_per_cell, None, :columns_per_cell]).sum(axis=(1, 3))
        for y, x in np.argwhere(bitmasks).tolist():
            yield x, y, self.fallback_glyph or chr(BRAILLE_BASE_CODE_POINT + bitmasks[y, x])

    def draw_dots(self, colour: str) -> None:
        """Write every cell that contains a dot to the canvas, in `colour`."""
        style = self.canvas.terminal_style.get_style(colour)
        for x, y, character in self.iterate_characters():
            self.canvas.chars[y][x] = character
            self.canvas.styles[y][x] = style
