"""Saved runs and JSON output of release 0.1.0 stay valid."""

import json
import math
import sys
import tarfile
import unicodedata
from pathlib import Path

import pytest
from data.freeze import OWN as USER_MAP_TEXT
from data.freeze import seen as get_observable_state
from data.removed_keys import drop_removed_keys

from hillcar_tui import load, save
from hillcar_tui.loaders.world_registry import parse_map_world

with tarfile.open(Path(__file__).parents[1] / "data" / "release-0.1.0.tar.xz") as archive:
    GOLDEN_FILES = {entry.name: archive.extractfile(entry).read() for entry in archive}
EXPECTED = json.loads(GOLDEN_FILES["expected.json"])

pytestmark = pytest.mark.usefixtures("interpreter_only")


def assert_contains(actual, expected, path, tolerance=1e-12):
    """Assert that `actual` has every key of `expected`, recursively, with values within `tolerance`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, (*path, key), tolerance)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item, path, tolerance)
    elif isinstance(expected, float) and math.isfinite(expected):
        assert abs(actual - expected) <= tolerance * max(1, abs(expected)), path
    elif isinstance(expected, float) and math.isnan(expected):
        assert math.isnan(actual), path
    else:
        assert actual == expected, path


def load_golden_run(name):
    Path(f"{name}.npz").write_bytes(GOLDEN_FILES[f"{name}.npz"])
    return load(f"{name}.npz")


def assert_state_matches(run, expected_state, run_name, tick_label):
    actual = get_observable_state(run)
    expected = dict(expected_state)
    if "update" in expected:  # The order of its fields is stable, and their names are not.
        actual["update"] = list(actual["update"].values())
        expected["update"] = list(expected["update"].values())
    if "model-based" in run_name or (run.config.method.needs_model and run.finished):
        # Tie-breaking in a converged plan has changed since the release, so only V is compared.
        tolerance = 0.1 if "swept" in run_name else 1e-6
        assert run.tables.values == pytest.approx(expected["values"], abs=tolerance, nan_ok=True)
        for key in ("values", "q", "policy", "greedy"):
            expected.pop(key, None)
    assert_contains(actual, expected, (run_name, tick_label))


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_saved_run_from_release_rewinds_and_trains_to_the_golden_states(name, caplog):
    expected = EXPECTED["runs"][name]
    golden_run = load_golden_run(name)
    save(golden_run, "resaved.npz")

    for run in (golden_run, load("resaved.npz"), load_golden_run(f"{name}.finished")):
        for tick, expected_state in reversed(expected["moments"].items()):
            run.seek(int(tick))
            assert run.tick == int(tick)
            assert_state_matches(run, expected_state, name, tick)
        run.seek(run.timeline.end_tick)
        run.train()
        assert_state_matches(run, expected["finished"], name, "finished")
    assert caplog.records == []


def test_resaved_gymnasium_run_without_gymnasium_loads_and_trains(monkeypatch):
    golden_run = load_golden_run("taxi")
    save(golden_run, "resaved.npz")
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.setattr("hillcar_tui.loaders.gym_world.open_gym_world", None)

    run = load("resaved.npz")
    run.train()

    assert_state_matches(run, EXPECTED["runs"]["taxi"]["finished"], "taxi", "finished")
    expected_layout = golden_run.world.get_layout(golden_run.world.start_state)
    assert run.world.get_layout(run.world.start_state).caption == expected_layout.caption


def parse_map_literally(name, text, is_literal=True, *arguments):
    """Parse a map as the release did, which misread the dash in USER_MAP_TEXT."""
    return parse_map_world(name, text, True, *arguments)


def add_upgrade_options(command):
    """Append the options that the changelog lists as restoring the release's behaviour."""
    if command.startswith(("solve", "sweep")):
        command += " --tolerance 1e-9"
    if "--tilings" in command:
        command += " --stagger 3"
    return command


@pytest.mark.slow
@pytest.mark.parametrize("command", [name for name in EXPECTED["outputs"] if "random-walk" not in name])
def test_json_output_with_upgrade_options_contains_the_golden_output(command, hillcar, monkeypatch):
    monkeypatch.setattr("hillcar_tui.loaders.world_registry.parse_map_world", parse_map_literally)
    Path("own.toml").write_text(unicodedata.normalize("NFKC", USER_MAP_TEXT), "utf-8")
    expected = drop_removed_keys(command, EXPECTED["outputs"][command])
    expected.pop("reason", None)  # `reason` is display text, which may be reworded.

    output = hillcar.run_json(add_upgrade_options(command))

    if "model-based" in command or command.startswith("solve"):
        for state, action in output["policy"].items():
            if action != expected["policy"][state]:  # Only a tied action may differ.
                assert expected["q"][state][action] == pytest.approx(expected["values"][state], abs=1e-8)
                expected.pop("episode", None)
        del expected["policy"]
    assert_contains(output, expected, (command,), tolerance=1e-7)
