"""A buffer of character cells that renders to rows of styled text."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from hillcar_tui.views.primitives.terminal_style import TerminalStyle

T = TypeVar("T")
Span = tuple[str, str]
"""A text and its style role. A role is a colour name, with the suffix "!" for bold."""
FIRST_CJK_CHARACTER = "\u2e80"


class ClickRegion(NamedTuple):
    """A clickable rectangle."""

    x: int
    y: int
    width: int
    height: int
    action: str | Callable[[int, int], str]
    """A Textual action string, or a function from the relative column and row to one."""


class Canvas:
    """A rectangular buffer that holds a character and a style for each cell."""

    def __init__(
        self, width: int, height: int, terminal_style: TerminalStyle, background: str = "background"
    ) -> None:
        self.width = max(width, 0)
        self.height = max(height, 0)
        self.terminal_style = terminal_style
        self.background = background
        default_style = terminal_style.get_style("text", background)
        self.chars = [[" "] * self.width for _ in range(self.height)]
        self.styles = [[default_style] * self.width for _ in range(self.height)]
        self.click_regions: list[ClickRegion] = []

    def write_glyphs(self, x: int, y: int, glyphs: str, style: Style) -> None:
        """Write `glyphs` at (`x`, `y`), clipped to the canvas. Each glyph must be one cell wide."""
        if 0 <= y < self.height and x < self.width:
            glyphs = self.terminal_style.convert_glyphs(glyphs[max(-x, 0) : self.width - x])
            x = max(x, 0)
            self.chars[y][x : x + len(glyphs)] = glyphs
            self.styles[y][x : x + len(glyphs)] = [style] * len(glyphs)

    def write_text(self, x: int, y: int, text: str, role_or_style: str | Style = "text") -> int:
        """Write `text` at (`x`, `y`), truncated to fit, and return the column after the untruncated text.

        `text` may be untrusted: non-printable characters are replaced with "?".
        """
        if isinstance(role_or_style, str):
            is_bold = role_or_style[-1] == "!"
            style = self.terminal_style.get_style(role_or_style.rstrip("!"), self.background, is_bold)
        else:
            style = role_or_style
        cells = _split_into_cells(self.terminal_style.convert_text(text))
        if 0 <= y < self.height and 0 <= x < self.width:
            visible_cells = cells[: self.width - x]
            if len(visible_cells) < len(cells):
                visible_cells = (*visible_cells[:-1], self.terminal_style.convert_glyphs("…"))
            self.chars[y][x : x + len(visible_cells)] = visible_cells
            self.styles[y][x : x + len(visible_cells)] = [style] * len(visible_cells)
        return x + len(cells)

    def write_spans(self, x: int, y: int, spans: Iterable[Span]) -> int:
        """Write `spans` consecutively from (`x`, `y`), and return the column after the last."""
        for text, role in spans:
            x = self.write_text(x, y, text, role)
        if x > self.width:
            self.write_glyphs(self.width - 1, y, "…", self.terminal_style.get_style("muted", self.background))
        return x

    def measure_width(self, text: str | Iterable[Span]) -> int:
        """Return the width of `text` in terminal columns."""
        if not isinstance(text, str):
            text = "".join(span_text for span_text, _ in text)
        return len(_split_into_cells(self.terminal_style.convert_text(text)))

    def truncate_text(self, text: str, width: int) -> str:
        """Return `text` truncated to `width` columns, with a trailing ellipsis if it was truncated."""
        cells = _split_into_cells(self.terminal_style.convert_text(text))
        if len(cells) <= width:
            return text
        return "".join(cells[: max(width - 1, 0)]) + self.terminal_style.convert_glyphs("…")

    def write_centred_text(self, y: int, text: str, role: str = "text") -> None:
        """Write `text` horizontally centred in row `y`."""
        x = max(0, (self.width - self.measure_width(text)) // 2)
        self.write_text(x, y, text, role)

    def paste_canvas(self, x: int, y: int, source: "Canvas") -> None:
        """Copy the cells and click regions of `source`, with its top left corner at (`x`, `y`)."""
        visible_width = max(0, min(source.width, self.width - x))
        columns = slice(x, x + visible_width)
        first_row = max(0, -y)
        _copy_rows(self.chars[y + first_row :], source.chars[first_row:], columns)
        _copy_rows(self.styles[y + first_row :], source.styles[first_row:], columns)
        for region in source.click_regions:
            self.click_regions.append(region._replace(x=region.x + x, y=region.y + y))

    def copy(self) -> "Canvas":
        """Return a copy that shares no mutable state with this canvas."""
        canvas = Canvas(self.width, 0, self.terminal_style, self.background)
        canvas.height = self.height
        canvas.click_regions = self.click_regions[:]
        canvas.chars = [row[:] for row in self.chars]
        canvas.styles = [row[:] for row in self.styles]
        return canvas

    def set_click_handler(self, get_action: Callable[[int, int], str]) -> None:
        """Make the whole canvas clickable. `get_action` maps the click's column and row to an action."""
        self.click_regions.append(ClickRegion(0, 0, self.width, self.height, get_action))

    def get_action_at(self, x: int, y: int) -> str | None:
        """Return the action of the first click region that contains (`x`, `y`), or None."""
        for region in self.click_regions:
            relative_x = x - region.x
            relative_y = y - region.y
            if 0 <= relative_x < region.width and 0 <= relative_y < region.height:
                if isinstance(region.action, str):
                    return region.action
                return region.action(relative_x, relative_y)
        return None

    def render_rows(self) -> list[list[Segment]]:
        """Return the segments of every row."""
        return [self.render_row(y) for y in range(self.height)]

    def render_row(self, y: int) -> list[Segment]:
        """Return row `y` in as few segments as possible, since each style change costs about 25 bytes."""
        chars = self.chars[y]
        styles = self.styles[y]
        segments = []
        segment_start = 0
        segment_style = styles[0] if styles else Style()
        is_segment_whitespace = True
        for x, (char, style) in enumerate(zip(chars, styles, strict=True)):
            if style is not segment_style:
                has_same_background = style.bgcolor is segment_style.bgcolor and not (
                    style.reverse or segment_style.reverse
                )
                if has_same_background and char == " ":
                    continue
                if not (has_same_background and is_segment_whitespace):
                    segments.append(Segment("".join(chars[segment_start:x]), segment_style))
                    segment_start = x
                    is_segment_whitespace = True
                segment_style = style
            is_segment_whitespace = is_segment_whitespace and char == " "
        segments.append(Segment("".join(chars[segment_start:]), segment_style))
        if "" in chars:
            # One cell of a double-width character may have been overwritten or clipped.
            return Segment.adjust_line_length(segments, self.width, segment_style)
        return segments

    def find_changed_cells(self, previous: "Canvas") -> dict[int, list[int]]:
        """Return, by row, the columns that differ from `previous`, which must have the same size."""
        changed_columns = {}
        for y, (chars, styles) in enumerate(zip(self.chars, self.styles, strict=True)):
            previous_chars = previous.chars[y]
            previous_styles = previous.styles[y]
            if chars != previous_chars or styles != previous_styles:
                changed_columns[y] = [
                    x
                    for x in range(self.width)
                    if styles[x] is not previous_styles[x] or chars[x] != previous_chars[x]
                ]
        return changed_columns


DrawFunction = Callable[[int, int, TerminalStyle], Canvas]
"""A function of width, height and terminal style, which are the last parameters of every view."""


def _copy_rows(target_rows: list[list[T]], source_rows: list[list[T]], columns: slice) -> None:
    width = columns.stop - columns.start
    for target_row, source_row in zip(target_rows, source_rows, strict=False):
        target_row[columns] = source_row if len(source_row) == width else source_row[:width]


@lru_cache(512)
def _split_into_cells(text: str) -> tuple[str, ...]:
    """Split `text` into one string per terminal cell. The second cell of a double-width character is ""."""
    is_single_width = text.isascii() or (max(text) < FIRST_CJK_CHARACTER and cell_len(text) == len(text))
    if is_single_width and text.isprintable():
        return tuple(text)
    cells: list[str] = []
    for char in text:
        if not char.isprintable():
            cells.append("?")
        elif char_width := cell_len(char):
            cells += [char, ""][:char_width]
        elif cells:
            cells[-1] += char  # A combining character shares the cell of its base character.
    return tuple(cells)


def get_border_size(is_large_layout: bool) -> int:
    """Return the thickness of a pane's left and bottom borders, which only the large layout draws."""
    return 1 if is_large_layout else 0


@lru_cache(32)
def _draw_frame(
    width: int, height: int, terminal_style: TerminalStyle, is_large_layout: bool, title: tuple[Span, ...]
) -> Canvas:
    canvas = Canvas(width, height, terminal_style)
    border_style = terminal_style.get_style("border")
    if is_large_layout:
        for y in range(1, height - 1):
            canvas.write_glyphs(0, y, "│", border_style)
            canvas.write_glyphs(width - 1, y, "│", border_style)
        canvas.write_glyphs(0, height - 1, f"╰{'─' * (width - 2)}╯", border_style)
        canvas.write_glyphs(0, 0, f"╭{'─' * (width - 2)}╮", border_style)
    else:
        canvas.write_glyphs(0, 0, "─" * (width - 1), border_style)
    title_canvas = Canvas(width - 2 - get_border_size(is_large_layout), 1, terminal_style)
    title_end = title_canvas.write_spans(1, 0, title)
    title_canvas.width = min(title_canvas.width, title_end + 1)
    canvas.paste_canvas(1, 0, title_canvas)
    return canvas


def draw_framed_pane(
    width: int,
    height: int,
    terminal_style: TerminalStyle,
    is_large_layout: bool,
    title: Iterable[Span],
    draw_content: DrawFunction,
) -> Canvas:
    """Draw a pane with `title`: inside a box if `is_large_layout`, and otherwise under a horizontal rule."""
    canvas = _draw_frame(width, height, terminal_style, is_large_layout, tuple(title)).copy()
    border_size = get_border_size(is_large_layout)
    content_width = width - 1 - border_size
    content_height = height - 1 - border_size
    if content_width > 0 and content_height > 0:
        canvas.paste_canvas(border_size, 1, draw_content(content_width, content_height, terminal_style))
    return canvas
