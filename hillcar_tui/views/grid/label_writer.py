"""Writes aligned text within a board square, in a style that is legible on the square's background."""

from hillcar_tui.views.grid.background import BoardRasterizer
from hillcar_tui.views.grid.geometry import SquareRect
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.raster import get_text_style
from hillcar_tui.views.primitives.terminal_style import Shade
from hillcar_tui.views.values.marks import get_marker_style

ALIGN_LEFT = 0.0
ALIGN_CENTRE = 0.5
ALIGN_RIGHT = 1.0
HIGHLIGHT = "highlight"
"""A value of `colour` that selects the terminal's highlight style."""


class LabelWriter:
    """Writes text on `canvas`, whose background was drawn by `rasterizer`."""

    def __init__(self, canvas: Canvas, rasterizer: BoardRasterizer) -> None:
        self.canvas = canvas
        self.rasterizer = rasterizer
        self._text_positions: set[tuple[int, int]] = set()

    def write_label(
        self,
        rect: SquareRect,
        row: int,
        alignment: float,
        text: str,
        *,
        marker: str = "",
        shade: Shade | None = None,
        colour: str | None = None,
        bold: bool = False,
    ) -> None:
        """Write `marker` and `text` in `row` of `rect`, at an `alignment` from 0 for left to 1 for right.

        `shade` defaults to the background under the text. `colour` applies only where no value is shaded.
        """
        text = marker + text
        if not text:
            return
        terminal_style = self.canvas.terminal_style
        text = self.canvas.truncate_text(terminal_style.convert_glyphs(text), rect.width)
        text_width = self.canvas.measure_width(text)
        x = rect.x + int((rect.width - text_width) * alignment)
        y = rect.y + row
        shade = shade or self.rasterizer.get_shade_at(x + text_width // 2, y)
        if colour == HIGHLIGHT:
            style = terminal_style.highlight_style
        elif colour is not None and shade.text_colour == "text":
            background = shade.colour if terminal_style.has_theme_colours else "background"
            style = terminal_style.get_style(colour, background, bold)
        elif not terminal_style.has_theme_colours and shade.colour != "background":
            style = terminal_style.get_style(
                shade.colour, bold=bold
            )  # With 16 colours, the text has the hue.
        else:
            style = get_text_style(shade, terminal_style, bold)
        self.canvas.write_text(x, y, text, style)
        if marker:
            self.canvas.write_glyphs(x, y, marker, get_marker_style(marker, shade, terminal_style))
        self._text_positions.update((column, y) for column in range(x, x + text_width))
        if self.rasterizer.has_shade_glyphs and not terminal_style.has_half_blocks:
            self._pad_label(rect, x, y, text_width, shade)

    def write_line_glyph(self, x: int, y: int, glyph: str) -> None:
        """Write one `glyph` of a line at (`x`, `y`), unless a label is there."""
        if (x, y) in self._text_positions:
            return
        terminal_style = self.canvas.terminal_style
        shade = self.rasterizer.get_shade_at(x, y)
        if shade.text_colour == "text" and terminal_style.has_theme_colours:
            style = terminal_style.get_style("accent", shade.colour, bold=True)
        else:
            style = get_text_style(shade, terminal_style, bold=True)
        self.canvas.write_glyphs(x, y, glyph, style)

    def _pad_label(self, rect: SquareRect, x: int, y: int, text_width: int, shade: Shade) -> None:
        """Clear the cell on each side of a label, to separate it from shading that is made of characters."""
        style = get_text_style(shade, self.canvas.terminal_style)
        for column in (x - 1, x + text_width):
            if rect.x <= column < rect.x + rect.width and (column, y) not in self._text_positions:
                self.canvas.write_glyphs(column, y, " ", style)
