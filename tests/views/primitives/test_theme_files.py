"""Built-in and user-defined theme files."""

import numpy as np
import pytest

from hillcar_tui.formats.directories import get_config_directory
from hillcar_tui.views.primitives.terminal_style import TerminalStyle, compute_luminance
from hillcar_tui.views.primitives.themes import load_themes

BUILTIN_THEME_NAMES = ["dark", "light", "high-contrast", "colour-blind"]


@pytest.fixture
def user_theme_files():
    """Write one valid theme and two invalid ones."""
    directory = get_config_directory() / "themes"
    directory.mkdir(parents=True)
    (directory / "custom.toml").write_text('dark = false\n[car]\nbody = "#123456"')
    (directory / "bad_key.toml").write_text('[car]\nbodi = "#123456"')
    (directory / "bad_value.toml").write_text('[heatmap]\nsequential = ["#000000", "reddish"]')


@pytest.mark.usefixtures("user_theme_files")
def test_load_themes_with_partial_user_theme_inherits_the_other_colours():
    themes, _ = load_themes()

    assert themes["custom"].colours == {**themes["light"].colours, "body": "#123456"}


@pytest.mark.usefixtures("user_theme_files")
def test_load_themes_with_invalid_files_skips_and_reports_each_one():
    themes, (key_error, value_error) = load_themes()

    assert set(themes) == {*BUILTIN_THEME_NAMES, "custom"}
    assert "bad_key.toml" in key_error
    assert "bodi" in key_error
    assert "did you mean 'body'" in key_error
    assert "bad_value.toml" in value_error
    assert "heatmap.sequential" in value_error


@pytest.mark.parametrize("theme_name", BUILTIN_THEME_NAMES)
@pytest.mark.parametrize("colour_depth", ["256", "true"])
def test_sequential_shades_of_builtin_theme_increase_in_luminance(theme_name, colour_depth):
    themes, _ = load_themes()
    style = TerminalStyle(themes[theme_name].colours, colour_depth)

    luminances = [compute_luminance(shade.colour) for shade in style.get_shades("sequential")]

    assert np.diff(luminances).min() > -0.004
    assert luminances[-1] > 10 * luminances[0]


def test_user_theme_with_only_sequential_uses_it_on_256_colour_terminal():
    ramp = [f"#{level:02x}0000" for level in range(20, 200, 20)]
    directory = get_config_directory() / "themes"
    directory.mkdir(parents=True)
    (directory / "red.toml").write_text(f"[heatmap]\nsequential = {ramp}")
    themes, warnings = load_themes()

    shades = TerminalStyle(themes["red"].colours, "256").get_shades("sequential")

    assert warnings == []
    assert [shade.colour for shade in shades] == ramp


@pytest.mark.parametrize("theme_name", BUILTIN_THEME_NAMES)
def test_sequential_shades_in_true_colour_have_32_distinct_levels(theme_name):
    themes, _ = load_themes()

    shades = TerminalStyle(themes[theme_name].colours, "true").get_shades("sequential")

    assert len({shade.colour for shade in shades}) == 32
