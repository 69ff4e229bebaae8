"""Errors and notes on standard error."""

import sys
from contextlib import suppress

from hillcar_tui.formats.printable_text import replace_unprintable


def print_error(message: str) -> None:
    with suppress(OSError):  # The terminal is closed after SIGHUP.
        print(f"hillcar: {replace_unprintable(message)}", file=sys.stderr)


def print_note(message: str) -> None:
    print_error(f"note: {message}")
