"""Maps a layer's values to shades, and resamples a matrix of any size to the cells of a canvas."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.style import Style

from hillcar_tui.common.types import Array
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.scales import format_compact_number
from hillcar_tui.views.primitives.terminal_style import Shade, TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer

NO_SHADE = -1
"""The shade index of a NaN. It selects the last element of `get_layer_shades`."""
CLASS_GLYPHS = {"back": "<", "coast": "=", "forward": ">", "right": "·", "wrong": "✗"}
MAX_MAGNITUDE = 1e300
"""Values are clipped to this magnitude so that their sums stay finite."""
ROUNDING_TOLERANCE = 1e-13


def get_layer_shades(layer: ValueLayer, terminal_style: TerminalStyle) -> list[Shade]:
    """Return a shade for each level or class of `layer`, followed by the shade for a missing value."""
    shades = terminal_style.get_shades(layer.palette)
    if layer.classes:
        shades = _select_class_shades(shades, layer, terminal_style)
    missing_colour = "unvisited" if terminal_style.has_theme_colours else "background"
    return [*shades, Shade(" ", missing_colour, "text")]


def _select_class_shades(
    palette_shades: Sequence[Shade], layer: ValueLayer, terminal_style: TerminalStyle
) -> list[Shade]:
    """Return one of `palette_shades` for each class, with a distinct glyph where colour is insufficient."""
    inset = len(palette_shades) // 5 if layer.palette == "diverging" else 0
    indices = np.linspace(inset, len(palette_shades) - 1 - inset, len(layer.classes)).round().astype(int)
    shades = [palette_shades[index] for index in indices]
    if layer.should_use_initials:
        glyphs = abbreviate_classes(layer.classes)
    elif not terminal_style.has_half_blocks:
        named_shades = zip(layer.classes, shades, strict=True)
        glyphs = [CLASS_GLYPHS.get(name, shade.glyph) for name, shade in named_shades]
    else:
        return shades
    return [shade._replace(glyph=glyph) for shade, glyph in zip(shades, glyphs, strict=True)]


def quantize_values(values: Array, layer: ValueLayer, shade_count: int) -> Array:
    """Return a shade index below `shade_count` for each of `values`, or `NO_SHADE` for a NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        if layer.classes:
            scaled_values = values + 0.5
        else:
            scaled_values = (values - layer.low) / (layer.high - layer.low) * shade_count
        return np.where(np.isnan(values), NO_SHADE, np.clip(scaled_values, 0, shade_count - 1)).astype(int)


def get_fill_style(shade: Shade, terminal_style: TerminalStyle) -> Style:
    """Return the style of an area that is filled with `shade`."""
    if terminal_style.has_theme_colours:
        return terminal_style.get_style(shade.text_colour, shade.colour)
    return terminal_style.get_style(shade.colour)


def get_text_style(shade: Shade, terminal_style: TerminalStyle, bold: bool = False) -> Style:
    """Return the style of text that is written over `shade`."""
    if terminal_style.has_theme_colours:
        return terminal_style.get_style(shade.text_colour, shade.colour, bold)
    return terminal_style.get_style(bold=bold)


def render_pixels(shade_indices: Array, shades: Sequence[Shade], terminal_style: TerminalStyle) -> Canvas:
    """Convert a matrix of `shade_indices` to a canvas, with `terminal_style.pixels_per_row` pixels a cell."""
    pixels_per_row = terminal_style.pixels_per_row
    canvas = Canvas(shade_indices.shape[1], math.ceil(len(shade_indices) / pixels_per_row), terminal_style)
    cell_table = _build_cell_table(tuple(shades), terminal_style)
    pixel_rows = shade_indices.tolist()
    for y in range(canvas.height):
        top_row = pixel_rows[y * pixels_per_row]
        bottom_row = pixel_rows[min((y + 1) * pixels_per_row, len(pixel_rows)) - 1]
        cells = [cell_table[top][bottom] for top, bottom in zip(top_row, bottom_row, strict=True)]
        canvas.chars[y] = [glyph for glyph, _ in cells]
        canvas.styles[y] = [style for _, style in cells]
    return canvas


@lru_cache(16)
def _build_cell_table(
    shades: tuple[Shade, ...], terminal_style: TerminalStyle
) -> list[list[tuple[str, Style]]]:
    """Return the glyph and style of a cell, indexed by the shade indices of its top and bottom pixels."""

    def create_cell(top_index: int, bottom_index: int) -> tuple[str, Style]:
        top = shades[top_index]
        bottom = shades[bottom_index]
        if top_index == bottom_index:
            return terminal_style.convert_glyphs(top.glyph), get_fill_style(top, terminal_style)
        if bottom.colour == "background":
            # In printed output, the terminal's default background cannot be used as a foreground colour.
            return "▀", terminal_style.get_style(top.colour, bottom.colour)
        return "▄", terminal_style.get_style(bottom.colour, top.colour)

    indices = range(len(shades))
    return [[create_cell(top_index, bottom_index) for bottom_index in indices] for top_index in indices]


def map_pixels_to_cells(cell_count: int, max_pixel_count: int) -> Array:
    """Return the first cell index of each pixel. Cells get equally many pixels, or else share pixels."""
    pixel_count = max_pixel_count
    if max_pixel_count >= cell_count:
        pixel_count = cell_count * (max_pixel_count // cell_count)
    return np.arange(pixel_count) * cell_count // pixel_count


def resample_axis(matrix: Array, first_cells: Array | list[int], axis: int) -> Array:
    """Resample `axis` of `matrix` to one element per pixel. A shared pixel averages its non-NaN cells."""
    clipped_matrix = np.clip(matrix, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    if len(first_cells) >= matrix.shape[axis]:
        return clipped_matrix.take(first_cells, axis)
    has_value = ~np.isnan(matrix)
    sums = np.add.reduceat(np.where(has_value, clipped_matrix, 0.0), first_cells, axis)
    counts = np.add.reduceat(has_value.astype(int), first_cells, axis)
    with np.errstate(invalid="ignore"):
        return sums / counts


class RasterAxis(NamedTuple):
    """The mapping between matrix cells and pixels along one axis."""

    first_cells: list[int]
    """The index of the first cell in each pixel."""
    centre_pixels: list[int]
    """The index of the centre pixel of each cell."""

    def get_centre_pixel(self, cell: int) -> int:
        """Return the centre pixel of `cell`, which is clamped to the last cell."""
        return self.centre_pixels[min(cell, len(self.centre_pixels) - 1)]


@lru_cache(16)
def _create_axis(cell_count: int, max_pixel_count: int) -> RasterAxis:
    first_cells = map_pixels_to_cells(cell_count, max_pixel_count)
    last_pixels = np.searchsorted(first_cells, np.arange(cell_count), "right") - 1
    first_pixels = np.searchsorted(first_cells, first_cells[last_pixels])
    centre_pixels = (first_pixels + last_pixels) // 2
    return RasterAxis(first_cells.tolist(), centre_pixels.tolist())


class Raster(NamedTuple):
    """A matrix rendered on a canvas, with row 0 at the top."""

    canvas: Canvas
    x_axis: RasterAxis
    y_axis: RasterAxis
    shade_indices: Array
    shades: Sequence[Shade]

    def locate_cell(self, row: int, column: int) -> tuple[int, int, int]:
        """Return the canvas x, the canvas y and the pixel row of the centre of a matrix cell."""
        x = self.x_axis.get_centre_pixel(column)
        pixel_row = self.y_axis.get_centre_pixel(row)
        return x, pixel_row // self.canvas.terminal_style.pixels_per_row, pixel_row

    def draw_markers(
        self, markers: Iterable[tuple[int, int, str]], bold: bool = False, x_offset: int = 0
    ) -> None:
        """Draw `markers`, each a matrix row, a matrix column and a glyph, over their cells' shades."""
        canvas = self.canvas
        terminal_style = canvas.terminal_style
        pixels_per_row = terminal_style.pixels_per_row
        shade_indices = self.shade_indices.tolist()
        styles = [get_text_style(shade, terminal_style, bold) for shade in self.shades]
        centre_columns = self.x_axis.centre_pixels
        centre_rows = self.y_axis.centre_pixels
        for row, column, glyph in markers:
            x = centre_columns[column]
            pixel_row = centre_rows[row]
            if x + x_offset < canvas.width:
                y = pixel_row // pixels_per_row
                canvas.chars[y][x + x_offset] = terminal_style.convert_glyphs(glyph)
                canvas.styles[y][x + x_offset] = styles[shade_indices[pixel_row][x]]

    def get_cell_at(self, x: int, y: int) -> tuple[int, int]:
        """Return the matrix row and column at canvas position (`x`, `y`)."""
        first_rows = self.y_axis.first_cells
        pixel_row = min(y * self.canvas.terminal_style.pixels_per_row, len(first_rows) - 1)
        return first_rows[pixel_row], self.x_axis.first_cells[x]


def rasterize_matrix(
    matrix: Array, layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle
) -> Raster:
    """Render `matrix` in the colour scale of `layer`, within `width` columns and `height` rows."""
    y_axis = _create_axis(matrix.shape[0], max(height, 1) * terminal_style.pixels_per_row)
    x_axis = _create_axis(matrix.shape[1], max(width, 1))
    pixel_values = resample_axis(matrix, y_axis.first_cells, axis=0)
    pixel_values = resample_axis(pixel_values, x_axis.first_cells, axis=1)
    shades = get_layer_shades(layer, terminal_style)
    shade_indices = quantize_values(pixel_values, layer, len(shades) - 1)
    return Raster(
        canvas=render_pixels(shade_indices, shades, terminal_style),
        x_axis=x_axis,
        y_axis=y_axis,
        shade_indices=shade_indices,
        shades=shades,
    )


def format_layer_number(value: float, layer: ValueLayer, width: int = 6) -> str:
    """Format a numeric `value` of `layer` in `width` columns, or return "" if it does not fit."""
    if layer.is_logarithmic:
        return format_compact_number(round(10**value), width)
    is_rounding_error = 0 < abs(value) < ROUNDING_TOLERANCE * max(abs(layer.low), abs(layer.high))
    if is_rounding_error:
        return "≈0"
    return format_compact_number(value, width)


def format_layer_value(value: float, layer: ValueLayer, width: int = 6) -> str:
    """Format `value` as a number or as its class name. Return "" for NaN."""
    if np.isnan(value):
        return ""
    if layer.classes:
        return layer.classes[int(value)]
    return format_layer_number(value, layer, width)


def abbreviate_classes(classes: Sequence[str]) -> list[str]:
    """Return one character per class: its initial if all are distinct and single-width, or else A, B, C."""
    initials = [name[:1] for name in classes]
    are_distinct = len(set(initials)) == len(initials)
    if are_distinct and all(cell_len(initial) == 1 for initial in initials):
        return initials
    return [ascii_uppercase[index % len(ascii_uppercase)] for index in range(len(classes))]
