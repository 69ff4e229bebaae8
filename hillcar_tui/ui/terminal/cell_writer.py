"""Encodes the changed cells of a canvas as terminal escape sequences."""

from collections.abc import Mapping

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.widget import Widget

from hillcar_tui.views.primitives.canvas import Canvas

SGR_RESET = "\x1b[0m"


class SgrCache(dict[Style, str]):
    """Maps each style to the SGR escape sequence that Textual would write for it in a widget."""

    def __init__(self, widget: Widget) -> None:
        self._line_filters = widget.get_line_filters()
        _, self._background = widget.background_colors
        self._console = widget.app.console

    def __missing__(self, style: Style) -> str:
        strip = Strip([Segment(" ", style)], 1)
        for line_filter in self._line_filters:
            strip = strip.apply_filter(line_filter, self._background)
        sequence, _, _ = strip.render(self._console).partition(" ")
        parameters = sequence.removeprefix("\x1b[").removesuffix("m")
        self[style] = f"\x1b[0;{parameters}m"
        return self[style]


def encode_cells(
    canvas: Canvas,
    changed_columns: Mapping[int, list[int]],
    origin: tuple[int, int],
    sgr_sequences: Mapping[Style, str],
) -> str:
    """Return the output that draws the columns of `canvas` that `changed_columns` lists for each row.

    `origin` is the screen position (x, y) of the canvas's top left cell.
    """
    left, top = origin
    output = []
    current_style = None
    for y, columns in changed_columns.items():
        characters = canvas.chars[y]
        styles = canvas.styles[y]
        cursor_x = None
        for x in columns:
            if x != cursor_x:
                output.append(f"\x1b[{top + y + 1};{left + x + 1}H")
            if styles[x] is not current_style:
                current_style = styles[x]
                output.append(sgr_sequences[current_style])
            output.append(characters[x])
            cursor_x = x + 1
    return "".join(output) + SGR_RESET
