"""Loads the built-in and user-defined theme files, and stores the user's theme preference."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.directories import get_config_directory
from hillcar_tui.formats.filesystem import open_atomic
from hillcar_tui.formats.toml_document import TomlDocument

KEYS_BY_SECTION = {
    "interface": ("background", "surface", "text", "muted", "border", "primary", "accent", "good", "bad"),
    "hill": ("ground", "grass", "flag"),
    "car": ("body", "window", "wheel", "thrust"),
    "charts": ("lines", "best"),
    "heatmap": ("unvisited", "sequential", "sequential_256", "diverging"),
}
COLOUR_LIST_KEYS = ("lines", "sequential", "sequential_256", "diverging")
MIN_LIST_LENGTH = 2
MAX_LIST_LENGTH = 256
HEX_COLOUR_PATTERN = re.compile("#[0-9a-fA-F]{6}")
DEFAULT_THEME_NAME = "dark"


class ColourTheme(NamedTuple):
    name: str
    is_dark: bool
    colours: Mapping[str, Any]
    """A colour "#rrggbb", or a list of colours, for each key in `KEYS_BY_SECTION`."""


def _find_builtin_directory() -> Path:
    """Return the directory of built-in themes: inside the package in a wheel, beside it in a checkout."""
    package_directory = Path(__file__).parents[2]
    if (package_directory / "themes").is_dir():
        return package_directory / "themes"
    return package_directory.parent / "themes"


def _read_colour_value(document: TomlDocument, table: dict[str, Any], section: str, key: str) -> Any:
    """Return the validated colour, or list of colours, at `table[key]`."""
    if key in COLOUR_LIST_KEYS:
        value = document.get_value(table, key, list)
        colours = value
        if not MIN_LIST_LENGTH <= len(colours) <= MAX_LIST_LENGTH:
            message = (
                f"{section}.{key} needs from {MIN_LIST_LENGTH} to {MAX_LIST_LENGTH} colours, got {len(value)}"
            )
            raise document.make_error(message, key)
    else:
        value = document.get_value(table, key, str)
        colours = [value]
    for colour in colours:
        if not HEX_COLOUR_PATTERN.fullmatch(str(colour)):
            message = f'{section}.{key} must be a colour such as "#5fafff", not {colour!r}'
            raise document.make_error(message, key)
    return value


def read_theme(path: Path) -> ColourTheme:
    """Read the theme file at `path`. The result holds only the colours that the file sets."""
    try:
        document = TomlDocument(str(path), path.read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8")
        raise BadInput(f"{path}: cannot be read: {reason}") from None
    document.check_keys(document.root, ("dark", *KEYS_BY_SECTION))
    colours = {}
    for section, allowed_keys in KEYS_BY_SECTION.items():
        table = document.get_value(document.root, section, dict, {})
        document.check_keys(table, allowed_keys)
        for key in table:
            colours[key] = _read_colour_value(document, table, section, key)
    if "sequential" in colours:
        colours.setdefault("sequential_256", colours["sequential"])
    is_dark = document.get_value(document.root, "dark", bool, True)
    return ColourTheme(name=path.stem, is_dark=is_dark, colours=colours)


def load_themes() -> tuple[dict[str, ColourTheme], list[str]]:
    """Return the valid themes by name, and a warning for each invalid theme file.

    Colours that a theme omits default to those of the built-in "dark" or "light" theme.
    """
    themes = {path.stem: read_theme(path) for path in sorted(_find_builtin_directory().glob("*.toml"))}
    dark_colours = themes["dark"].colours
    light_colours = themes["light"].colours

    warnings = []
    with suppress(OSError):
        for path in sorted((get_config_directory() / "themes").glob("*.toml")):
            try:
                themes[path.stem] = read_theme(path)
            except BadInput as error:
                warnings.append(f"Skipped a theme. {error}")

    for name, theme in themes.items():
        default_colours = dark_colours if theme.is_dark else light_colours
        themes[name] = theme._replace(colours={**default_colours, **theme.colours})
    return themes, warnings


def load_theme_preference() -> str:
    """Return the saved theme name, or `DEFAULT_THEME_NAME` if it cannot be read."""
    try:
        return (get_config_directory() / "theme").read_text("utf-8").strip()
    except (OSError, UnicodeError):
        return DEFAULT_THEME_NAME


def save_theme_preference(name: str) -> None:
    """Save `name` as the preferred theme. Do nothing if the configuration directory is not writable."""
    with suppress(OSError, BadInput):
        get_config_directory().mkdir(parents=True, exist_ok=True)
        with open_atomic(get_config_directory() / "theme") as file:
            file.write(f"{name}\n".encode())
