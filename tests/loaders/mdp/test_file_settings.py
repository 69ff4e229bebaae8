"""The aliases, validation and summary notes of the settings in a world's file."""

from pathlib import Path

import numpy as np
import pytest

from hillcar_tui import start
from hillcar_tui.common.errors import BadInput
from hillcar_tui.loaders.mdp.file_settings import FileSettings, format_unused_names
from hillcar_tui.loaders.mdp.validation import add_summary_notes, apply_start_state
from hillcar_tui.loaders.world_registry import create_world_from_object


@pytest.mark.parametrize("name", ["gamma", "GAMMA", "γ", "𝛾", "Discount", "discount_factor"])
@pytest.mark.parametrize("value", ["0.5", 0.5, np.float32(0.5), np.array(0.5), np.array([[0.5]])])
def test_add_value_with_gamma_alias_sets_gamma(name, value):
    settings = FileSettings()

    assert settings.add_value(name, value)
    assert settings.values == {"gamma": 0.5}


def test_add_value_with_beta_sets_gamma_only_if_enabled():
    default_settings = FileSettings()
    economics_settings = FileSettings(is_beta_gamma_alias=True)

    assert not default_settings.add_value("beta", 0.5)
    assert economics_settings.add_value("beta", 0.5)
    assert default_settings.values == {}
    assert economics_settings.values == {"gamma": 0.5}


def test_add_value_with_conflicting_aliases_names_both():
    settings = FileSettings()
    settings.add_value("gamma", 0.5)
    settings.add_value("γ", "0.50")

    with pytest.raises(BadInput, match=r"gamma = 0\.5 and discount = 0\.9 both set gamma"):
        settings.add_value("discount", 0.9)


def test_add_value_out_of_range_names_the_alias():
    with pytest.raises(BadInput, match="discount sets gamma, and gamma must be a number from 0 to 1"):
        FileSettings().add_value("discount", 5)


def test_summary_notes_after_start_change_are_preserved():
    world = create_world_from_object([("a", "go", "b", 1, 0), ("b", "go", "a", 1, 1)])
    add_summary_notes(world, format_unused_names("variable", ["V", "policy", "V"]))

    assert apply_start_state(world, "b").summary.endswith(
        "start b; no terminal state; unused variables: V, policy"
    )


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("table.csv", "# temperature = 2\nstate,action,next_state,reward\na,go,b,1\n"),
        ("map.toml", 'temperature = 2\ngrid = "S . 1"\n'),
        ("board.toml", 'temperature = 2\nboard = "P ."\n'),
    ],
)
def test_world_file_with_temperature_and_no_epsilon_explores_by_softmax(file_name, text):
    Path(file_name).write_text(text)

    settings = start(file_name).settings

    assert settings.explore == "softmax"
    assert settings.temperature == 2
