"""Grids and Pacman boards that are read from TOML files."""

from pathlib import Path

import pytest

from hillcar_tui import BadInput, start


def test_grid_file_with_bom_crlf_and_mixed_case_key_is_solved(hillcar):
    Path("grid.toml").write_bytes(
        b'\xef\xbb\xbfGamma = 0.5\r\nstep_reward = -1\r\ngrid = """\r\n\r\n  S\t_ home 8\r\n"""\r\n'
    )

    values = hillcar.run_json("solve --world grid.toml")["values"]

    assert values == {"0,0": -0.75, "0,1": 0.5, "home": 3, "0,3": 8}


def test_grid_file_with_noise_splits_it_between_the_perpendicular_moves():
    Path("grid.toml").write_text('noise = 0.4\nstep_reward = -1\ngrid = """\na b\nS #\n"""')
    world = start("grid.toml").world
    model = world.model

    outcome_indices = model.get_outcome_range(0, world.get_action_index("east"))

    probabilities = {
        world.cell_name(model.next_states[index]): model.probabilities[index] for index in outcome_indices
    }
    # The move north is blocked, so it stays in a.
    assert probabilities == pytest.approx({"b": 0.6, "a": 0.2, "1,0": 0.2})


@pytest.mark.parametrize(
    ("text", "expected_fragments"),
    [
        ('grid = """\n. . 1\nS .\n. . .\n"""', ["line 3", "ragged"]),
        ('grid = "S 1"\nnoize = 0.2', ["line 2", "'noize'", "did you mean 'noise'"]),
        ('# gamma = 3\ngamma = 2\ngrid = "S 1"', ["line 2", "gamma must be"]),
        ('noise = "lots"\ngrid = "S 1"', ["line 1", "noise must be a number"]),
        ('step_reward = nan\ngrid = "S 1"', ["line 1", "step_reward"]),
        ('grid = """\nS a\na 1\n"""', ["line 3", "two cells"]),
        ('grid = """\nS..1\n"""', ["line 2", "spaces"]),
        ('grid = "S inf"', ["line 1", "exit"]),
        ('grid = "S a b"\nmoves = [{from = "S", to = "b"}]', ["line 2", "not neighbours"]),
        ('grid = "S 1"\nends = ["9,9"]', ["line 2", "not an open cell"]),
        ('grid = "S 1', ["not valid TOML"]),
        ("gamma = 1", ["'grid' is missing"]),
        ('grid = "# 1"', ["no open cell"]),
        (f'grid = "{". " * 250_001}"', ["limit is 250,000"]),
        ('board = """\nP . x\n"""', ["line 2", "not a square"]),
        ('board = "P ."\nweights = { pelets = 1 }', ["line 2", "did you mean 'pellets'"]),
    ],
    ids=range(16),
)
def test_map_file_with_invalid_content_reports_the_file_and_the_line(hillcar, text, expected_fragments):
    Path("bad.toml").write_text(text)

    message = hillcar.run_expecting_error("solve --world bad.toml")

    for fragment in ["bad.toml", *expected_fragments]:
        assert fragment in message


def test_map_file_that_does_not_exist_is_named_in_the_error():
    with pytest.raises(BadInput, match=r"missing\.toml: cannot be read"):
        start("missing.toml")
