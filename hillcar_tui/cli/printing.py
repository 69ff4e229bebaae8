"""Prints the app's views, JSON and progress bars."""

import json
import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from hillcar_tui.cli.messages import print_error
from hillcar_tui.cli.tables import print_columns, print_styled_line
from hillcar_tui.cli.terminal_detection import detect_terminal_style
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import make_unknown_name_error
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_layout import TextBlock, draw_text_blocks
from hillcar_tui.views.primitives.themes import DEFAULT_THEME_NAME, load_theme_preference, load_themes

MAX_COLUMN_WIDTH = 40
MIN_OUTPUT_WIDTH = 60
MAX_OUTPUT_WIDTH = 120
DEFAULT_TERMINAL_SIZE = (100, 24)
PROGRESS_DELAY_SECONDS = 0.5
MAX_PROGRESS_START_FRACTION = 0.8
"""A progress bar is not started after this fraction of the work."""


class TerminalPrinter:
    """Prints canvases, text and tables to standard output, in the terminal's colours and character set."""

    def __init__(self, options: Options) -> None:
        self.terminal_style = _create_output_style(options)
        terminal_width = shutil.get_terminal_size(DEFAULT_TERMINAL_SIZE).columns
        self.width = min(max(terminal_width, MIN_OUTPUT_WIDTH), MAX_OUTPUT_WIDTH)

    def print_canvases(self, *canvases: Canvas) -> None:
        """Print `canvases` side by side."""
        width = sum(canvas.width for canvas in canvases)
        height = max(canvas.height for canvas in canvases)
        combined_canvas = Canvas(width, height, self.terminal_style)
        x = 0
        for canvas in canvases:
            combined_canvas.paste_canvas(x, 0, canvas)
            x += canvas.width
        for row in combined_canvas.render_rows():
            print_styled_line(row, self.terminal_style)

    def print_text(self, *blocks: TextBlock) -> None:
        self.print_canvases(draw_text_blocks(blocks, self.width, None, self.terminal_style))

    def print_heading(self, text: str) -> None:
        self.print_text("", [(text, "primary!")])

    def print_table(self, rows: Sequence[Sequence[str]], label_column_count: int = 1) -> None:
        """Print `rows[0]` as the header. The label columns are left-aligned, and the rest right-aligned."""
        header = [[(cell, "muted")] for cell in rows[0]]
        print_columns(
            [header, *rows[1:]],
            self.terminal_style,
            indent=1,
            first_right_aligned_column=label_column_count,
            max_column_width=MAX_COLUMN_WIDTH,
        )


def _create_output_style(options: Options) -> TerminalStyle:
    terminal_style = detect_terminal_style(options)
    if "colors" not in options and not sys.stdout.isatty():
        terminal_style = replace(terminal_style, colour_depth="none")
    if not terminal_style.has_theme_colours and "theme" not in options:
        return terminal_style

    themes, error_messages = load_themes()
    for message in error_messages:
        print_error(message)
    theme_name = options.get("theme") or load_theme_preference()
    if "theme" in options and theme_name not in themes:
        raise make_unknown_name_error("theme", theme_name, themes)
    theme = themes.get(theme_name, themes[DEFAULT_THEME_NAME])
    return replace(terminal_style, colours=theme.colours)


def _replace_non_finite(value: Any) -> Any:
    """Replace the floats that JSON cannot represent: NaN by null, and an infinity by "inf" or "-inf"."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_replace_non_finite, value))
    if not isinstance(value, float) or math.isfinite(value):
        return value
    if math.isnan(value):
        return None
    return "inf" if value > 0 else "-inf"


def print_json(result: Mapping[str, Any]) -> None:
    try:
        text = json.dumps(result, allow_nan=False)
    except ValueError:  # The recursive copy is slow, so it is made only when needed.
        text = json.dumps(_replace_non_finite(result), allow_nan=False)
    print(text)


@contextmanager
def show_progress_bar(label: str) -> Iterator[Callable[[float | None], None]]:
    """Yield a callback that takes the completed fraction, or None if the total is unknown.

    The bar appears only on a terminal, and only after PROGRESS_DELAY_SECONDS.
    """
    start_time = time.monotonic()
    progress_bar = None

    def should_start_progress_bar(fraction: float | None) -> bool:
        is_slow = time.monotonic() - start_time > PROGRESS_DELAY_SECONDS
        return is_slow and (fraction or 0) < MAX_PROGRESS_START_FRACTION and sys.stderr.isatty()

    def update_progress(fraction: float | None) -> None:
        nonlocal progress_bar
        if progress_bar is None and should_start_progress_bar(fraction):
            from rich.console import Console
            from rich.progress import Progress

            progress_bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            progress_bar.add_task(label, total=None if fraction is None else 1)
            with suppress(OSError):
                progress_bar.start()
        if progress_bar is not None:
            progress_bar.update(progress_bar.task_ids[0], completed=fraction)

    try:
        yield update_progress
    finally:
        if progress_bar is not None:
            with suppress(OSError):  # The run must still be saved after the terminal is closed.
                progress_bar.stop()
