"""Saved runs still load after edits to the code, which the tests make in a copy of the package."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run, get_fingerprint

import hillcar_tui
from hillcar_tui import load, save

LOAD_AND_SEEK_SCRIPT = """
import json, sys, hillcar_tui
for name in sys.argv[1:]:
    run = hillcar_tui.load(name)
    end_tick = run.tick
    loaded_q = run.tables.q.tolist()
    inexact_seek_count = 0
    for tick in range(end_tick - 1, end_tick - 50, -1):
        run.seek(tick)
        if run.tick != tick:
            inexact_seek_count += 1
    run.seek(end_tick)
    final_q = run.tables.q.tolist()
    print(json.dumps({"inexact_seek_count": inexact_seek_count, "loaded_q": loaded_q, "final_q": final_q}))
"""
REPLAY_WARNING = "between saved moments"


def create_edited_package(module_path, old_source, new_source):
    """Copy the package to the working directory, and replace `old_source` in `module_path`."""
    package_directory = Path("hillcar_tui")
    ignored_files = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hillcar_tui.__file__).parent, package_directory, ignore=ignored_files)
    source = (package_directory / module_path).read_text("utf-8")
    assert old_source in source
    (package_directory / module_path).write_text(source.replace(old_source, new_source), "utf-8")
    if "friction" in old_source:  # The hill reads the renamed setting.
        hill_path = package_directory / "core/worlds/hill.py"
        hill_source = re.sub(r"\b(s|settings)\.friction\b", r"\1.drag", hill_path.read_text("utf-8"))
        hill_path.write_text(hill_source, "utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module_path", "old_source", "new_source"),
    [
        (
            "core/learning/agent.py",
            "    is_active: Scratch[bool]\n",
            "    is_active: Scratch[bool]\n    more: Scratch[ActionRow]\n",
        ),
        ("core/learning/agent.py", "    tick: ", "    more: Scratch[float]\n    tick: "),
        ("core/settings.py", "    friction: float", "    drag: float"),
        ("core/worlds/grid.py", "((2, 3), (2, 3), (0, 1), (0, 1))", "((3, 2), (3, 2), (1, 0), (1, 0))"),
    ],
)
def test_load_after_a_code_edit_restores_runs_of_both_formats(module_path, old_source, new_source):
    run = create_trained_run("book", episodes=200)
    save(run, "format-2.npz")
    with tarfile.open(Path(__file__).parents[1] / "data" / "release-0.1.0.tar.xz") as archive:
        Path("format-1.npz").write_bytes(archive.extractfile("book.q-learning.finished.npz").read())
    create_edited_package(module_path, old_source, new_source)

    process = subprocess.run(
        [sys.executable, "-c", LOAD_AND_SEEK_SCRIPT, "format-2.npz", "format-1.npz"],
        capture_output=True,
        text=True,
    )

    assert process.returncode == 0, process.stderr
    format_2_report, format_1_report = map(json.loads, process.stdout.splitlines())
    expected_q = run.tables.q.tolist()
    assert format_2_report == {"inexact_seek_count": 0, "loaded_q": expected_q, "final_q": expected_q}
    assert format_1_report["loaded_q"] == np.load("format-1.npz")["q"].tolist()
    assert format_1_report["final_q"] == format_1_report["loaded_q"]
    # Format 1 does not store the transition table, so a new order of outcomes changes its replay.
    has_changed_transitions = "grid" in module_path
    assert (REPLAY_WARNING in process.stderr) == has_changed_transitions
    assert (format_1_report["inexact_seek_count"] > 0) == has_changed_transitions


@pytest.fixture
def irreproducible_run(monkeypatch):
    """A loaded run of 400 ticks, whose replay does not reproduce the checkpoint at tick 200."""
    monkeypatch.setattr("hillcar_tui.common.errors.logger.handlers", [])
    run = create_trained_run(episodes=0)
    run.timeline.checkpoint_interval = 100
    run.train(20)
    save(run, "run.npz")
    with np.load("run.npz") as archive:
        arrays = dict(archive)
    arrays["checkpoints.table.q"][2:, 0] += 1  # Cell 0 is never visited.
    np.savez("run.npz", **arrays)
    return load("run.npz")


def test_seek_into_a_reproducible_interval_is_exact_and_logs_nothing(irreproducible_run, caplog):
    irreproducible_run.seek(50)

    assert irreproducible_run.tick == 50
    assert caplog.text == ""


def test_seek_into_an_irreproducible_interval_warns_and_stops_at_checkpoints(irreproducible_run, caplog):
    irreproducible_run.seek(50)

    irreproducible_run.seek(150)

    assert irreproducible_run.tick == 200
    assert REPLAY_WARNING in caplog.text
    irreproducible_run.undo()
    assert irreproducible_run.tick == 100


def test_step_in_an_irreproducible_interval_truncates_and_retains_the_old_timeline(irreproducible_run):
    final_state = get_fingerprint(irreproducible_run)
    irreproducible_run.seek(100)

    irreproducible_run.step()

    assert irreproducible_run.timeline.end_tick == 101
    assert get_fingerprint(irreproducible_run.pop_discarded_branch(0)) == final_state
