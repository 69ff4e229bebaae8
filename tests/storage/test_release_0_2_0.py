"""Runs, lesson progress, themes and JSON output of release 0.2.0 stay valid."""

import json
import math
import tarfile
from pathlib import Path

import pytest
from data.freeze_0_2_0 import TEXT_FILES, get_observable_state, write_input_files
from data.removed_keys import drop_removed_keys

from hillcar_tui import load, save
from hillcar_tui.formats.directories import ensure_state_directory, get_config_directory
from hillcar_tui.practice import progress
from hillcar_tui.practice.lesson_loader import read_lesson
from hillcar_tui.views.primitives.themes import load_themes

with tarfile.open(Path(__file__).parents[1] / "data" / "release-0.2.0.tar.xz") as archive:
    GOLDEN_FILES = {entry.name: archive.extractfile(entry).read() for entry in archive}
EXPECTED = json.loads(GOLDEN_FILES["expected.json"])
THEME_FILES = [name for name in GOLDEN_FILES if name.startswith("theme.")]

pytestmark = pytest.mark.usefixtures("interpreter_only")


def assert_contains(actual, expected, path=()):
    """Assert that `actual` has every key of `expected`, recursively, with equal values."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, path
            assert_contains(actual[key], value, (*path, key))
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, (*path, index))
    elif isinstance(expected, float) and math.isnan(expected):
        assert math.isnan(actual), path
    elif isinstance(expected, float):
        # The tolerance allows for another platform's libm and BLAS.
        assert math.isclose(actual, expected, rel_tol=1e-12, abs_tol=1e-12), (path, actual, expected)
    else:
        assert actual == expected, path


def load_golden_run(name):
    Path(f"{name}.npz").write_bytes(GOLDEN_FILES[f"{name}.npz"])
    return load(f"{name}.npz")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in EXPECTED["runs"] if name != "user-rule"])
def test_saved_run_from_release_rewinds_and_trains_to_the_golden_states(name, caplog):
    expected = EXPECTED["runs"][name]
    golden_run = load_golden_run(name)
    save(golden_run, "saved-again.npz")

    for run in (golden_run, load("saved-again.npz")):
        for tick, expected_state in reversed(expected["moments"].items()):
            run.seek(int(tick))
            assert_contains(get_observable_state(run), expected_state, (name, tick))
        run.seek(run.timeline.end_tick)
        run.train()
        assert_contains(get_observable_state(run), expected["finished"], (name, "finished"))
    assert caplog.records == []


def test_saved_run_with_user_rule_trains_to_the_golden_table(hillcar):
    load_golden_run("user-rule")
    Path("rule.py").write_text(TEXT_FILES["rule.py"])

    hillcar("train --load user-rule.npz --method rule.py --save finished.npz")

    assert_contains(load("finished.npz").tables.q.tolist(), EXPECTED["runs"]["user-rule"]["finished"]["q"])


@pytest.mark.slow
@pytest.mark.parametrize("command", EXPECTED["commands"])
def test_json_output_contains_the_golden_output(command, hillcar):
    write_input_files()
    expected = EXPECTED["commands"][command]
    # `lines` and `reason` are display text, which may be reworded.
    expected_output = {
        key: value for key, value in expected["output"].items() if key not in ("lines", "reason")
    }

    output = hillcar.run_json(command, expected["exit_code"])

    assert_contains(output, drop_removed_keys(command, expected_output))


@pytest.mark.parametrize(("name", "version", "correct_count", "question_count"), EXPECTED["lesson_scores"])
def test_lesson_progress_from_release_gives_the_golden_score(name, version, correct_count, question_count):
    (ensure_state_directory("practice") / "progress.json").write_bytes(GOLDEN_FILES["progress.json"])

    assert progress.compute_score(read_lesson(name, version)) == (correct_count, question_count)


@pytest.mark.parametrize("file_name", THEME_FILES)
def test_theme_from_release_loads_as_a_user_theme(file_name):
    theme_directory = get_config_directory() / "themes"
    theme_directory.mkdir(parents=True)
    (theme_directory / "golden.toml").write_bytes(GOLDEN_FILES[file_name])

    themes, errors = load_themes()

    assert errors == []
    assert "golden" in themes
