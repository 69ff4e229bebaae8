"""The command line's JSON output, text output and errors."""

import re
import subprocess
import sys

import numpy as np
import pytest


def test_drive_json_has_the_episode_of_the_script(hillcar):
    episode = hillcar.run_json("drive f10 b1 forward13")["episode"]

    assert episode["goal_step"] == 24
    assert episode["actions"][9:12] == ["forward", "back", "forward"]
    assert episode["u"][9:12] == [1, -1, 1]
    assert (episode["x"][0], episode["xdot"][0]) == (-0.5, 0)
    assert episode["x"][1:] == episode["rewards"]
    assert episode["return"] == pytest.approx(sum(episode["rewards"][:20]))


def test_drive_json_has_the_tables_and_the_settings(hillcar):
    result = hillcar.run_json("drive f10 b1 forward13")

    assert len(result["values"]) == 400
    assert result["q"]["9,9"]["back"] == 0
    assert result["settings"]["bins"] == "20x20"


def test_option_before_the_command_is_applied(hillcar):
    assert hillcar.run_json("--seed 3 train --episodes 1")["settings"]["seed"] == 3


def test_epsilon_option_without_temperature_selects_epsilon_greedy(hillcar):
    assert hillcar.run_json("train --episodes 1 --epsilon 0.2")["settings"]["explore"] == "epsilon"


def test_solve_json_with_infinite_values_writes_them_as_strings(hillcar):
    result = hillcar.run_json("solve --world water-park --gamma 1")

    assert set(result["values"].values()) == {"inf"}
    assert result["converged"] is False


def test_train_text_to_a_pipe_has_every_pane_and_no_escape_sequence(hillcar):
    output = hillcar("train --seed 1")

    for expected in ("Q-table", "control u", "position x", "velocity ẋ", "Greedy run: J = −1."):
        assert expected in output
    assert "\x1b" not in output


def test_colors_option_on_a_pipe_prints_colour_sequences(hillcar):
    assert "\x1b[38;5;" in hillcar("drive f3 --colors 256")


@pytest.mark.parametrize(
    "command",
    ["train", "worksheet water-park", "worksheet pacman", "replay four-episodes --method model-based"],
)
def test_ascii_option_transliterates_every_character(hillcar, command):
    output = hillcar(f"{command} --ascii")

    assert output.isascii()
    assert re.findall(r"\?\S|(?<![a-z)])\?", output) == []  # "?" replaces a character with no ASCII form.


def test_sweep_text_with_two_varied_settings_has_a_heatmap(hillcar):
    output = hillcar("sweep --seeds 2 --episodes 50 --vary alpha=0.1,0.5 --vary gamma=0.5,0.9")

    assert "Mean greedy return" in output


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("train --alpha nan", "alpha must be"),
        ("train --mass 0", "mass must be"),
        ("train --gamma 1.5", "gamma must be"),
        ("train --temperature 0", "temperature must be"),
        ("train --episodes 2.5", "episodes must be"),
        ("train --bins 2000x2000", "1,000,000 cells"),
        ("train --bins 1x20", "bins must be"),
        ("train --alpah 1", "did you mean '--alpha'"),
        ("--colours none", "did you mean '--colors'"),
        ("trian", "did you mean 'train'"),
        ("train --method sarsaa", "did you mean 'sarsa'"),
        ("train --world clif", "did you mean 'cliff'"),
        ("train --theme drak", "did you mean 'dark'"),
        ("train --plot a.bmp", ".png, .pdf or .svg"),
        ("train --save no/such/run.npz", "no directory"),
        ("train --csv same.csv --table same.csv", "overwrite"),
        ("train --resume", "not saved a run"),
        ("train --world book --preset tuned", "preset"),
        ("drive f3 x2", "unknown action 'x'"),
        ("drive f999999999", "at most 100,000"),
        ("drive 12", "not an action"),
        ("drive west --world water-park", "west is illegal in state A"),
        ("drive e --world book", "east or exit"),
        ("drive left2 --world pacman", "ended at step 1"),
        ("drive f --method value-iteration", "plans from the model"),
        ("solve --method sarsa", "hillcar train"),
        ("solve --method exhaustive --steps 40", "limited to 26 steps"),
        ("solve --method finite-horizon --steps 99999", "limit"),
        ("sweep --vary alpha", "alpha=0.1,0.3"),
        ("sweep --vary alpha=0.1,7", "alpha must be"),
        ("sweep --seeds 0", "seeds"),
        ("check mine.csv --save run.npz", "not an option"),
    ],
)
def test_command_with_bad_input_exits_2_and_names_the_cause(hillcar, command, expected_message):
    assert expected_message in hillcar.run_expecting_error(command)


@pytest.mark.parametrize(
    "options",
    [
        "--dt 1e9 --mass 1e-9 --force 1e9",
        "--temperature 1e-300 --explore-decay 0",
        "--initial=-1e9 --gamma 1 --alpha 1",
    ],
)
def test_train_with_extreme_settings_gives_finite_values(hillcar, options):
    values = hillcar.run_json(f"train --episodes 300 {options}")["values"]

    assert {state: value for state, value in values.items() if not np.isfinite(value)} == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "forbidden_module"),
    [
        ("--help", "numpy"),
        ("drive b4 f16", "numba"),
        ("worksheet water-park", "numba"),
        ("worksheet pacman", "numba"),
    ],
)
def test_short_command_imports_no_slow_module(command, forbidden_module):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hillcar_tui", *command.split()],
        capture_output=True,
        text=True,
    )

    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "argparse" in imported_modules
    assert imported_modules & {forbidden_module, "textual", "scipy"} == set()


@pytest.mark.parametrize(
    ("command", "expected_options", "excluded_options"),
    [
        ("train", {"--alpha", "--lambda", "--save"}, {"--tolerance", "--variable"}),
        ("solve", {"--tolerance"}, {"--alpha", "--lambda"}),
        ("watch", {"--variable"}, {"--save"}),
        ("worksheet", {"--blank"}, {"--gamma"}),
    ],
)
def test_command_help_lists_only_its_own_options(
    hillcar, capsys, command, expected_options, excluded_options
):
    with pytest.raises(SystemExit):
        hillcar(f"{command} --help")

    listed_options = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
    assert expected_options <= listed_options
    assert listed_options & excluded_options == set()


def test_main_help_at_80_columns_fits_two_screens_of_24_lines(hillcar, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        hillcar("--help")

    assert len(capsys.readouterr().out.splitlines()) <= 2 * 24
