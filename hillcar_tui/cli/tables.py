"""Prints aligned columns with Rich's Table. Cell text is never interpreted as markup or as an escape."""

import io
from collections.abc import Iterable, Sequence

from rich.color import ColorSystem
from rich.style import Style

from hillcar_tui.formats.printable_text import replace_unprintable
from hillcar_tui.views.primitives.canvas import Span
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

COLOR_SYSTEMS = {
    "true": ColorSystem.TRUECOLOR,
    "256": ColorSystem.EIGHT_BIT,
    "16": ColorSystem.STANDARD,
    "none": None,
}
UNLIMITED_WIDTH = 1_000_000

CellText = str | Sequence[Span]


def print_styled_line(
    segments: Iterable[tuple[str, Style | None, object]], terminal_style: TerminalStyle
) -> None:
    color_system = COLOR_SYSTEMS[terminal_style.colour_depth]
    texts = [style.render(text, color_system=color_system) if style else text for text, style, _ in segments]
    print("".join(texts).rstrip())


def print_columns(
    rows: Sequence[Sequence[CellText]],
    terminal_style: TerminalStyle,
    *,
    indent: int = 0,
    first_right_aligned_column: int | None = None,
    max_width: int = UNLIMITED_WIDTH,
    max_column_width: int | None = None,
) -> None:
    """Print `rows`, which all have the same length. A cell that exceeds a width limit is wrapped."""
    # Imported lazily, so that commands that print no table avoid the import time of rich.console.
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    def create_text(cell: CellText) -> Text:
        result = Text()
        for text, role in [(cell, "text")] if isinstance(cell, str) else cell:
            style = terminal_style.get_style(role.rstrip("!"), bold=role.endswith("!"))
            result.append(replace_unprintable(terminal_style.convert_text(text)), style)
        return result

    if not rows:
        return
    table = Table(box=None, show_header=False, pad_edge=False)
    for index in range(len(rows[0])):
        is_right_aligned = first_right_aligned_column is not None and index >= first_right_aligned_column
        table.add_column(
            justify="right" if is_right_aligned else "left", max_width=max_column_width, overflow="fold"
        )
    for row in rows:
        table.add_row(*map(create_text, row))
    console = Console(file=io.StringIO(), width=max_width, height=1, legacy_windows=False)
    for line in console.render_lines(Padding.indent(table, indent), pad=False):
        print_styled_line(line, terminal_style)
