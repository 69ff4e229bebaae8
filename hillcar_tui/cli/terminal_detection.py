"""Infers the terminal's colour depth and character encoding from the environment."""

import os
import sys
from collections.abc import Mapping

from hillcar_tui.cli.usage import Options
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

TERM_SUBSTRINGS_256 = ("256", "alacritty", "ghostty", "kitty", "wezterm", "foot", "contour", "rio", "tmux")
"""A terminal whose TERM contains any of these has at least 256 colours."""


def detect_colour_depth(options: Options, environment: Mapping[str, str]) -> str:
    """Return "none", "16", "256" or "true"."""
    if "colors" in options:
        return options["colors"]
    term = environment.get("TERM", "").lower()
    if environment.get("NO_COLOR") or term in ("dumb", "vt100", "vt220"):
        return "none"
    if environment.get("COLORTERM", "").lower() in ("truecolor", "24bit") or term.endswith("-direct"):
        # GNU screen inherits the outer terminal's COLORTERM, but corrupts true-colour sequences.
        return "256" if environment.get("STY") else "true"
    if any(substring in term for substring in TERM_SUBSTRINGS_256):
        return "256"
    return "16"


def is_utf8(environment: Mapping[str, str]) -> bool:
    if sys.platform == "win32":  # A console uses Unicode, and a pipe or a file uses the local code page.
        return sys.stdout.encoding == "utf-8"
    variable_names = ["LC_ALL", "LC_CTYPE", "LANG"]
    if sys.flags.utf8_mode and environment.get("LC_CTYPE", "").lower() in ("c.utf-8", "c.utf8"):
        variable_names.remove("LC_CTYPE")  # Python set it when it coerced the C locale (PEP 538).
    locale = next(filter(None, map(environment.get, variable_names)), "C")
    if "utf8" in locale.lower().replace("-", ""):
        return True
    # A locale such as en_IN does not name its encoding, but Python has resolved it.
    has_implicit_encoding = "." not in locale and locale not in ("C", "POSIX") and not sys.flags.utf8_mode
    return has_implicit_encoding and sys.getfilesystemencoding() == "utf-8"


def detect_terminal_style(options: Options) -> TerminalStyle:
    """Return a style with the terminal's colour depth and character set, and without a theme."""
    return TerminalStyle(
        colour_depth=detect_colour_depth(options, os.environ),
        is_ascii=options.get("ascii", False) or not is_utf8(os.environ),
    )
