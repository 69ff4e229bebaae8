"""Draws the legends of a layer's colour scale and markers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.raster import (
    format_layer_number,
    get_fill_style,
    get_layer_shades,
    rasterize_matrix,
)
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer

MIN_CLASS_ENTRY_WIDTH = 4
ENTRY_GAP = 2
COLOUR_BAR_WIDTH = 2
MIN_HEIGHT_FOR_MIDPOINT = 5
MAX_NARROW_LEGEND_WIDTH = 60
NARROW_SWATCH_COUNT = 6
WIDE_SWATCH_COUNT = 12


def format_scale_limits(layer: ValueLayer) -> tuple[str, str]:
    """Return labels for `layer.low` and `layer.high`, prefixed with ≤ or ≥ if any value exceeds the limit."""
    tolerance = 1e-9 * (layer.high - layer.low)
    low_label = format_layer_number(float(f"{layer.low:.12g}"), layer)
    high_label = format_layer_number(float(f"{layer.high:.12g}"), layer)
    if (layer.values < layer.low - tolerance).any():
        low_label = f"≤{low_label}"
    if (layer.values > layer.high + tolerance).any():
        high_label = f"≥{high_label}"
    return low_label, high_label


def format_scale_midpoint(layer: ValueLayer) -> str:
    """Return a label for the value halfway between `layer.low` and `layer.high`."""
    return format_layer_number(round((layer.low + layer.high) / 2, 14), layer)


def get_layer_notes(layer: ValueLayer) -> list[list[Span]]:
    """Return a legend entry for `layer.note`, or an empty list if there is no note."""
    if layer.note is None:
        return []
    return [[(layer.note, "muted")]]


def draw_vertical_legend(layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle) -> Canvas:
    """Draw the classes or the colour bar of `layer`, with the highest value at the top."""
    canvas = Canvas(width, height, terminal_style)
    if layer.classes:
        shades = get_layer_shades(layer, terminal_style)[:-1]
        for y, (shade, name) in enumerate(zip(shades[::-1], layer.classes[::-1], strict=True)):
            canvas.write_glyphs(0, y, shade.glyph, get_fill_style(shade, terminal_style))
            canvas.write_text(2, y, name, "muted")
        return canvas
    canvas.paste_canvas(0, 0, _draw_colour_bar(layer.low, layer.high, layer.palette, height, terminal_style))
    low_label, high_label = format_scale_limits(layer)
    label_x = COLOUR_BAR_WIDTH + 1
    canvas.write_text(label_x, height - 1, low_label, "muted")
    canvas.write_text(label_x, 0, high_label, "muted")
    if height % 2 and height >= MIN_HEIGHT_FOR_MIDPOINT and not layer.is_logarithmic:
        canvas.write_text(label_x, height // 2, format_scale_midpoint(layer), "muted")
    return canvas


@lru_cache(16)
def _draw_colour_bar(
    low: float, high: float, palette: str, height: int, terminal_style: TerminalStyle
) -> Canvas:
    gradient = np.linspace(high, low, height * terminal_style.pixels_per_row)[:, None]
    layer = ValueLayer(title="", values=gradient, low=low, high=high, palette=palette)
    return rasterize_matrix(gradient, layer, COLOUR_BAR_WIDTH, height, terminal_style).canvas


def draw_horizontal_legend(
    layer: ValueLayer | None,
    entries: Sequence[Sequence[Span]],
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw the colour scale of `layer` and each of `entries` that fits whole, centred in `height` rows."""
    rows = [Canvas(width, 1, terminal_style) for _ in range(height)]
    next_columns = [0] * height
    if layer and not np.isnan(layer.values).all():
        next_columns[0] = _draw_colour_key(layer, rows[0]) + ENTRY_GAP
    for entry in entries:
        entry_width = rows[0].measure_width(entry)
        for y, row in enumerate(rows):
            if next_columns[y] + entry_width <= width:
                next_columns[y] = row.write_spans(next_columns[y], 0, entry) + ENTRY_GAP
                break
    canvas = Canvas(width, height, terminal_style)
    for y, row in enumerate(rows):
        row.width = min(max(next_columns[y] - ENTRY_GAP, 0), width)
        canvas.paste_canvas((width - row.width) // 2, y, row)
    return canvas


def attach_legend(
    content: Canvas,
    layer: ValueLayer | None,
    entries: list[list[Span]],
    width: int,
    height: int,
    legend_height: int,
) -> Canvas:
    """Return a canvas with `content` centred above a horizontal legend of `legend_height` rows."""
    canvas = Canvas(width, height, content.terminal_style)
    left = max(0, width - content.width) // 2
    top = max(0, height - legend_height - content.height) // 2
    canvas.paste_canvas(left, top, content)
    legend = draw_horizontal_legend(layer, entries, width, legend_height, content.terminal_style)
    canvas.paste_canvas(0, min(top + content.height, height - legend_height), legend)
    return canvas


def _draw_colour_key(layer: ValueLayer, canvas: Canvas) -> int:
    """Draw the classes of `layer` if they fit, or else its colour scale. Return the next free column."""
    if 0 < len(layer.classes) <= canvas.width // MIN_CLASS_ENTRY_WIDTH:
        return _draw_class_swatches(layer, canvas)
    return _draw_scale_swatches(layer, canvas)


def _draw_class_swatches(layer: ValueLayer, canvas: Canvas) -> int:
    """Draw a swatch and a name for each class, and return the next free column."""
    shades = get_layer_shades(layer, canvas.terminal_style)[:-1]
    name_offset = 2 if layer.should_use_initials else 1
    max_name_width = max(2, canvas.width // len(shades) - 1 - name_offset)
    x = 0
    for shade, name in zip(shades, layer.classes, strict=True):
        canvas.write_glyphs(x, 0, shade.glyph, get_fill_style(shade, canvas.terminal_style))
        x = canvas.write_text(x + name_offset, 0, canvas.truncate_text(name, max_name_width), "muted") + 1
    return x - 1


def _draw_scale_swatches(layer: ValueLayer, canvas: Canvas) -> int:
    """Draw a sample of the shades between labels for the two limits, and return the next free column."""
    shades = get_layer_shades(layer, canvas.terminal_style)[:-1]
    if layer.classes:
        low_label = canvas.truncate_text(layer.classes[0], canvas.width // 4)
        high_label = canvas.truncate_text(layer.classes[-1], canvas.width // 4)
    else:
        low_label, high_label = format_scale_limits(layer)
    max_swatch_count = WIDE_SWATCH_COUNT if canvas.width > MAX_NARROW_LEGEND_WIDTH else NARROW_SWATCH_COUNT
    x = canvas.write_text(0, 0, low_label, "muted") + 1
    for index in np.linspace(0, len(shades) - 1, min(len(shades), max_swatch_count)).round():
        shade = shades[int(index)]
        canvas.write_glyphs(x, 0, shade.glyph, get_fill_style(shade, canvas.terminal_style))
        x += 1
    return canvas.write_text(x + 1, 0, high_label, "muted")
