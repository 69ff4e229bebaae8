"""Converts between hillcar's colour themes and Textual's."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from rich.color import Color as RichColor
from rich.palette import Palette
from rich.segment import Segment
from rich.style import Style
from textual.color import BLACK, WHITE, Color
from textual.filter import LineFilter
from textual.theme import BUILTIN_THEMES
from textual.theme import Theme as TextualTheme

from hillcar_tui.views.primitives.terminal_style import TerminalStyle, compute_contrast_ratio
from hillcar_tui.views.primitives.themes import ColourTheme

TEXTUAL_VARIABLE_BY_ROLE = {
    "background": "background",
    "surface": "surface",
    "text": "foreground",
    "primary": "primary",
    "accent": "accent",
    "good": "success",
    "bad": "error",
}
BACKGROUND_ROLES = ("background", "surface")
BLEND_FACTOR_BY_ROLE = {"unvisited": 0.05, "surface": 0.1, "ground": 0.14, "border": 0.3, "muted": 0.7}
"""For a Textual theme, these roles are interpolated between the background (0) and the foreground (1)."""
MIN_CONTRAST_RATIO = 4
CONTRAST_BLEND_FACTOR = 0.2
FIRST_FIXED_COLOUR_INDEX = 16
"""Terminals may redefine the palette's lower indices."""
FIXED_PALETTE = Palette(
    [RichColor.from_ansi(index).get_truecolor() for index in range(FIRST_FIXED_COLOUR_INDEX, 256)]
)


class Palette256Filter(LineFilter):
    """Quantizes to the nearest of 256 colours. Rich rounds each channel separately, which shifts hues."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, style and _quantize_style(style)) for text, style, _ in segments]


@lru_cache(4096)
def _quantize_style(style: Style) -> Style:
    return style + Style.from_color(_quantize_colour(style.color), _quantize_colour(style.bgcolor))


def _quantize_colour(colour: RichColor | None) -> RichColor | None:
    if colour is None or colour.triplet is None:
        return colour
    return RichColor.from_ansi(FIRST_FIXED_COLOUR_INDEX + FIXED_PALETTE.match(colour.triplet))


def create_textual_theme(theme: ColourTheme, has_theme_colours: bool) -> TextualTheme:
    """Return the dialogs' theme. Without `has_theme_colours` it uses ANSI colours, as the panes do."""
    if not has_theme_colours:
        ansi_theme = BUILTIN_THEMES["ansi-dark" if theme.is_dark else "ansi-light"]
        return replace(ansi_theme, name=theme.name)
    colours = theme.colours
    variables = {
        "block-cursor-background": colours["primary"],
        "block-cursor-foreground": colours["background"],
        "border": colours["primary"],
        "text-muted": colours["muted"],
        "scrollbar": colours["muted"],
        "scrollbar-background": colours["surface"],
    }
    base_colours = {variable: colours[role] for role, variable in TEXTUAL_VARIABLE_BY_ROLE.items()}
    return TextualTheme(
        name=theme.name, **base_colours, panel=colours["surface"], dark=theme.is_dark, variables=variables
    )


def apply_theme(
    terminal_style: TerminalStyle, theme: TextualTheme, colour_themes: Mapping[str, ColourTheme]
) -> TerminalStyle:
    """Return `terminal_style` with the colours of `theme`.

    A theme that is not in `colour_themes` defines only the interface's roles. The "dark" or "light" theme
    supplies the others.
    """
    if theme.name in colour_themes:
        return replace(terminal_style, colours=colour_themes[theme.name].colours, is_opaque=True)
    colours = dict(colour_themes["dark" if theme.dark else "light"].colours)
    if not theme.ansi:
        colours.update(_derive_interface_colours(theme))
    elif terminal_style.colour_depth != "none":
        terminal_style = replace(terminal_style, colour_depth="16")
    return replace(terminal_style, colours=colours, is_opaque=True)


def _derive_interface_colours(theme: TextualTheme) -> dict[str, str]:
    """Return the hexadecimal colour of each role that `theme` determines."""
    variables = theme.to_color_system().generate()
    background = Color.parse(variables["background"]).with_alpha(1)
    foreground = Color.parse(variables["foreground"]).with_alpha(1)
    colours = {}
    for role, variable in TEXTUAL_VARIABLE_BY_ROLE.items():
        colour = Color.parse(variables[variable]).with_alpha(1)
        if role not in BACKGROUND_ROLES:  # Every other role is used for text.
            colour = _ensure_contrast(colour, background, is_dark_theme=theme.dark)
        colours[role] = colour.hex6
    for role, blend_factor in BLEND_FACTOR_BY_ROLE.items():
        colours[role] = background.blend(foreground, blend_factor).hex6
    return colours


def _ensure_contrast(colour: Color, background: Color, is_dark_theme: bool) -> Color:
    """Lighten or darken `colour` until its contrast ratio with `background` is MIN_CONTRAST_RATIO."""
    target_colour = WHITE if is_dark_theme else BLACK
    while compute_contrast_ratio(colour.hex6, background.hex6) < MIN_CONTRAST_RATIO:
        colour = colour.blend(target_colour, CONTRAST_BLEND_FACTOR)
    return colour
