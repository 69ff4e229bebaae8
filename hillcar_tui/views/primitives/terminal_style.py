"""Adapts a theme's colours and the drawing characters to a terminal's capabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rich.color import Color
from rich.style import Style

GLYPHS_BY_ASCII_FALLBACK = {
    "-": "─▔−", "=": "━▃═", "|": "│┃║▌▐▏▎▊▉▍▕", "+": "╭╮╰╯┌┐└┘├┤┬┴┼•┏┓┗┛╔╗╚╝", "#": "▀▄█▅▆▇▓▮", "_": "▁▂",
    ".": "░·∙…▯", ":": "▒┊", "@": "☻◉", "X": "◆", "o": "●", "<": "◂◀←‹", ">": "▸▶→›", "^": "▴▲↑",
    "v": "▾▼↓✓", "P": "⚑", "C": "◕", "M": "Ω", "x": "×✗", "'": "′", "H": "≡╫", "~": "≈", "/": "╱",
    "*": "◇", "0": "○",
}  # fmt: skip
GLYPH_FALLBACKS = {
    ord(glyph): fallback for fallback, glyphs in GLYPHS_BY_ASCII_FALLBACK.items() for glyph in glyphs
}
SYMBOL_TRANSLITERATIONS = str.maketrans({
    "α": "alpha", "γ": "gamma", "ε": "eps", "τ": "tau", "λ": "lambda", "δ": "delta", "π": "pi", "Σ": "sum",
    "Δ": "d", "ẋ": "xdot", "∞": "inf", "←": "<-", "→": "->", "…": "...", "·": "*", "±": "+-", "\u0302": "^",
    "≤": "<=", "≥": ">=", "β": "beta", "ẍ": "xddot", "₀": "0", "₁": "1", "₂": "2", "–": "-",
})  # fmt: skip
ANSI_COLOURS = {
    "muted": "default", "border": "bright_black", "primary": "cyan", "accent": "yellow", "good": "green",
    "bad": "bright_red", "grass": "green", "ground": "green", "flag": "yellow", "body": "bright_red",
    "thrust": "yellow", "best": "green", "line0": "cyan", "line1": "yellow", "line2": "magenta",
    "line3": "green", "line4": "red", "line5": "blue",
}  # fmt: skip
ANSI_LINE_COLOUR_COUNT = 6
ANSI_PALETTES = {
    "sequential": ("bright_blue", "cyan", "green", "yellow"),
    "diverging": ("cyan", "default", "yellow"),
}
ASCII_SHADE_GLYPHS = ".:-=+*#%@"
UNICODE_SHADE_GLYPHS = ".:░▒▓█"
TRUE_COLOUR_SHADE_COUNTS = {"sequential": 32, "diverging": 33}
"""The diverging count is odd, so that 0 has a neutral shade."""
MIN_256_COLOUR_SHADE_COUNT = 9
DISPLAY_GAMMA = 2.2
BLACK_TEXT = "#000000"
WHITE_TEXT = "#ffffff"
BLACK_TEXT_LUMINANCE = 0.2
"""Text is black on a shade whose luminance exceeds this value, and white otherwise."""


class _AsciiTranslationTable(dict[int, Any]):
    """A table for `str.translate` that maps every unlisted non-ASCII code point to "?"."""

    def __missing__(self, code_point: int) -> str | int:
        return code_point if code_point < 128 else "?"


ASCII_GLYPH_TABLE = _AsciiTranslationTable(GLYPH_FALLBACKS)
ASCII_TEXT_TABLE = _AsciiTranslationTable(GLYPH_FALLBACKS | SYMBOL_TRANSLITERATIONS)


class Shade(NamedTuple):
    """One level of a heatmap's colour scale."""

    glyph: str
    colour: str
    text_colour: str
    """A foreground colour that is legible on `colour`."""


@dataclass(frozen=True, eq=False)
class TerminalStyle:
    """A theme's colours together with the capabilities of the terminal that displays them."""

    colours: Mapping[str, Any] = field(default_factory=dict)
    colour_depth: str = "none"
    """One of "true", "256", "16" and "none"."""
    is_ascii: bool = False
    is_opaque: bool = False
    """Whether to set the background and plain text colours. Printed output uses the terminal's defaults."""

    @property
    def has_theme_colours(self) -> bool:
        """Whether the colour depth is sufficient for the theme's RGB colours."""
        return self.colour_depth in ("true", "256")

    @property
    def has_half_blocks(self) -> bool:
        """Whether a character cell can hold two independently coloured pixels."""
        return self.has_theme_colours and not self.is_ascii

    @property
    def pixels_per_row(self) -> int:
        """The number of vertically stacked pixels in a character cell."""
        return 2 if self.has_half_blocks else 1

    def convert_text(self, text: str) -> str:
        """Transliterate symbols such as α in `text` if the terminal supports only ASCII."""
        if not self.is_ascii or text.isascii():
            return text
        return text.replace(" · ", " | ").replace(",·)", ",.)").translate(ASCII_TEXT_TABLE)

    def convert_glyphs(self, glyphs: str) -> str:
        """Replace `glyphs` one for one if the terminal supports only ASCII, which preserves the width."""
        return glyphs.translate(ASCII_GLYPH_TABLE) if self.is_ascii else glyphs

    def resolve_colour(self, name: str) -> str:
        """Return the terminal colour for `name`, which is a role such as "muted" or a literal colour."""
        if name.startswith("line"):
            name = self._resolve_line_colour(int(name.removeprefix("line")))
        if self.colour_depth == "none":
            return "default"
        if name in ("text", "background") and not self.is_opaque:
            return "default"
        if self.has_theme_colours:
            return self.colours.get(name, name)
        if name in ANSI_COLOURS:
            return ANSI_COLOURS[name]
        if name in self.colours or name.startswith("#"):
            return "default"
        return name

    def _resolve_line_colour(self, line_index: int) -> str:
        if not self.has_theme_colours:
            return f"line{line_index % ANSI_LINE_COLOUR_COUNT}"
        line_colours = self.colours["lines"]
        return line_colours[line_index % len(line_colours)]

    def get_style(
        self,
        foreground: str = "text",
        background: str = "background",
        bold: bool = False,
        reverse: bool = False,
    ) -> Style:
        """Return a cached style, so that equal styles can be compared by identity."""
        return _create_style(self, foreground, background, bold, reverse)

    @property
    def highlight_style(self) -> Style:
        """The style of the agent and of the current selection."""
        return self.get_style("accent", bold=True, reverse=True)

    def get_shades(self, palette: str) -> Sequence[Shade]:
        """Return the shades of `palette` ("sequential" or "diverging") in ascending order of value."""
        return _create_shades(self, palette)


PLAIN_STYLE = TerminalStyle()


@cache
def _create_style(
    terminal_style: TerminalStyle, foreground: str, background: str, bold: bool, reverse: bool
) -> Style:
    return Style(
        color=terminal_style.resolve_colour(foreground),
        bgcolor=terminal_style.resolve_colour(background),
        bold=bold or None,
        reverse=reverse or None,
    )


def compute_luminance(colour: str) -> float:
    """Return the relative luminance of `colour`, from 0 to 1."""
    red, green, blue = ((channel / 255) ** DISPLAY_GAMMA for channel in Color.parse(colour).get_truecolor())
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@cache
def is_light_colour(colour: str) -> bool:
    """Return whether black is more legible than white on `colour`."""
    return compute_luminance(colour) > BLACK_TEXT_LUMINANCE


@cache
def compute_contrast_ratio(first_colour: str, second_colour: str) -> float:
    """Return the contrast ratio of two colours, from 1 to 21."""
    low, high = sorted((compute_luminance(first_colour), compute_luminance(second_colour)))
    return (high + 0.05) / (low + 0.05)


def _interpolate_colours(stops: Sequence[str], colour_count: int) -> list[str]:
    """Interpolate `stops` to `colour_count` colours in linear RGB, which preserves the luminance order."""
    linear_stops = np.array([Color.parse(stop).get_truecolor() for stop in stops]) ** DISPLAY_GAMMA
    positions = np.linspace(0, 1, colour_count)
    stop_positions = np.linspace(0, 1, len(stops))
    channels = [np.interp(positions, stop_positions, channel) for channel in linear_stops.T]
    rgb_rows = (np.column_stack(channels) ** (1 / DISPLAY_GAMMA)).round()
    return [Color.from_rgb(*rgb).name for rgb in rgb_rows]


def _get_palette_colours(terminal_style: TerminalStyle, palette: str) -> Sequence[str]:
    stops = terminal_style.colours[palette]
    if terminal_style.colour_depth == "true":
        return _interpolate_colours(stops, TRUE_COLOUR_SHADE_COUNTS[palette])
    if palette == "sequential":
        stops = terminal_style.colours["sequential_256"]
    if len(stops) >= MIN_256_COLOUR_SHADE_COUNT:
        # Interpolated colours would be quantized to the 256-colour set and could lose their luminance order.
        return stops
    return _interpolate_colours(stops, MIN_256_COLOUR_SHADE_COUNT)


def _create_shade(glyph: str, colour: str) -> Shade:
    text_colour = BLACK_TEXT if is_light_colour(colour) else WHITE_TEXT
    return Shade(glyph, colour, text_colour)


@cache
def _create_shades(terminal_style: TerminalStyle, palette: str) -> list[Shade]:
    glyphs = ASCII_SHADE_GLYPHS if terminal_style.is_ascii else UNICODE_SHADE_GLYPHS
    if not terminal_style.has_theme_colours:
        hues = ANSI_PALETTES[palette]
        return [
            Shade(glyph, hues[index * len(hues) // len(glyphs)], "text") for index, glyph in enumerate(glyphs)
        ]
    colours = _get_palette_colours(terminal_style, palette)
    if not terminal_style.is_ascii:
        return [_create_shade(" ", colour) for colour in colours]
    glyph_colours = _interpolate_colours(colours, len(glyphs))
    return [_create_shade(glyph, colour) for glyph, colour in zip(glyphs, glyph_colours, strict=True)]
