"""Saved runs. The round trip of every world and method is in test_contract.py."""

import errno
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run, get_fingerprint

from hillcar_tui import BadInput, Simulation, load, save, start

VERSION_1_PATH = Path(__file__).parents[1] / "data" / "version-1.npz"
"""It holds the manual actions back ×3 and forward, a new episode, α set to 0.5, and 25 agent steps."""
KILLED_SAVE_SCRIPT = """
import os, numpy, hillcar_tui

def write_partially_and_kill(file, **arrays):
    file.write(b"half a file")
    file.flush()
    os.kill(os.getpid(), 9)

numpy.savez = write_partially_and_kill
hillcar_tui.save(hillcar_tui.Simulation(), "run.npz")
"""


@pytest.fixture
def saved_hill_run():
    save(create_trained_run(episodes=2), "run.npz")


@pytest.fixture
def saved_map_run_output(hillcar):
    Path("map.toml").write_text('grid = "S . 5"')
    return hillcar.run_json("train --world map.toml --episodes 5 --save run.npz")


def test_train_of_loaded_run_with_more_episodes_matches_an_uninterrupted_run(hillcar):
    hillcar("train --episodes 4000 --seed 7 --save run.npz --json")

    assert hillcar.run_json("train --load run.npz --episodes 10000") == hillcar.run_json("train --seed 7")


def test_train_of_loaded_run_with_fewer_episodes_trains_no_further(hillcar):
    hillcar("train --episodes 4000 --seed 7 --save run.npz --json")

    assert hillcar.run_json("train --load run.npz --episodes 100") == hillcar.run_json("train --load run.npz")


@pytest.mark.usefixtures("saved_hill_run")
def test_train_of_loaded_run_with_other_bins_is_rejected(hillcar):
    assert "--bins cannot change" in hillcar.run_expecting_error("train --load run.npz --bins 9x9")


def test_load_with_unchanged_world_file_gives_the_saved_output(hillcar, saved_map_run_output):
    assert hillcar.run_json("train --world map.toml --load run.npz") == saved_map_run_output


@pytest.mark.usefixtures("saved_map_run_output")
def test_load_with_edited_world_file_is_rejected(hillcar):
    Path("map.toml").write_text('grid = "S . 6"')

    assert "map.toml has changed" in hillcar.run_expecting_error("train --world map.toml --load run.npz")


def test_policy_evaluation_of_loaded_run_evaluates_its_greedy_policy(hillcar):
    hillcar("train --world cliff --save run.npz --json")

    output = hillcar.run_json("solve --load run.npz --method policy-evaluation --policy greedy --gamma 1")

    assert output["values"]["3,0"] == -13


def test_run_file_opened_with_numpy_has_the_version_settings_and_q():
    Path("map.toml").write_text('grid = "S . 5"')
    run = create_trained_run("map.toml", episodes=5)
    save(run, "run.npz")

    with np.load("run.npz", allow_pickle=False) as archive:
        arrays = dict(archive)

    assert arrays["version"] == 2
    assert json.loads(arrays["about"].item())["settings"]["episodes"] == 5
    assert arrays["q"].tolist() == run.tables.q.tolist()


def test_load_after_world_file_is_deleted_restores_the_run():
    Path("map.toml").write_text('grid = "S . 5"')
    run = create_trained_run("map.toml", episodes=5)
    save(run, "run.npz")
    Path("map.toml").unlink()

    assert get_fingerprint(load("run.npz")) == get_fingerprint(run)


def test_load_of_rewound_run_keeps_the_later_events_and_setting_changes():
    run = Simulation()
    run.drive("f30")
    run.change(alpha=0.7)
    run.train(3000)
    final_state = get_fingerprint(run)
    run.seek(10)
    save(run, "run.npz")

    loaded_run = load("run.npz")

    assert loaded_run.tick == 10
    assert loaded_run.settings.alpha == 0.1
    loaded_run.seek(loaded_run.timeline.end_tick)
    assert get_fingerprint(loaded_run) == final_state


def test_load_of_version_1_file_restores_the_tick_settings_and_q():
    run = load(VERSION_1_PATH)

    assert run.tick == 31
    assert run.episodes == 2
    assert run.settings.alpha == 0.5
    assert run.settings.seed == 11
    with np.load(VERSION_1_PATH) as archive:
        assert run.tables.q.tolist() == archive["q"].tolist()


def test_seek_in_version_1_file_replays_its_history():
    run = load(VERSION_1_PATH)

    run.seek(4)
    assert run.last_step.update.new == pytest.approx(-0.067154, abs=1e-6)

    run.seek(31)
    with np.load(VERSION_1_PATH) as archive:
        assert run.tables.q == pytest.approx(archive["q"], abs=1e-12)


@pytest.mark.usefixtures("saved_hill_run")
def test_save_killed_during_the_write_keeps_the_old_file():
    expected_bytes = Path("run.npz").read_bytes()

    process = subprocess.run([sys.executable, "-c", KILLED_SAVE_SCRIPT])

    assert process.returncode == -signal.SIGKILL
    assert Path("run.npz").read_bytes() == expected_bytes


def test_save_on_a_full_disk_keeps_the_old_file_and_leaves_no_temporary_file(monkeypatch, tmp_path):
    def raise_disk_full(file_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("run.npz").write_text("old")
    monkeypatch.setattr("os.fsync", raise_disk_full)

    with pytest.raises(BadInput, match="No space left"):
        save(Simulation(), "run.npz")

    assert Path("run.npz").read_text() == "old"
    assert list(tmp_path.glob(".hillcar*")) == []


def write_invalid_run_files():
    save(start(), "valid.npz")
    with np.load("valid.npz") as archive:
        np.savez("newer.npz", **{**archive, "version": 3})
        np.savez("missing-key.npz", **{key: archive[key] for key in archive if key != "checkpoints.table.q"})
    np.savez("other-arrays.npz", q=np.zeros(3))
    Path("text.npz").write_text("u,x,xdot")
    data = Path("valid.npz").read_bytes()
    Path("truncated.npz").write_bytes(data[: len(data) // 2])
    Path("corrupted.npz").write_bytes(data[:9000] + b"\xff" + data[9001:])


@pytest.mark.parametrize(
    ("file_name", "expected_cause"),
    [
        ("newer.npz", "newer"),
        ("other-arrays.npz", "not a hillcar run"),
        ("text.npz", "not a hillcar run"),
        ("truncated.npz", "damaged"),
        ("corrupted.npz", "damaged"),
        ("missing-key.npz", "damaged"),
    ],
)
def test_load_of_invalid_file_names_the_cause(hillcar, file_name, expected_cause):
    write_invalid_run_files()

    message = hillcar.run_expecting_error(f"train --load {file_name}")

    _, _, cause = message.partition(file_name)
    assert expected_cause in cause
