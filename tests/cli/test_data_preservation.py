"""Replaced files are backed up, a signal saves completed work, and a damaged stored file affects no other."""

import errno
import os
import signal
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import create_trained_run
from terminal import HILLCAR_COMMAND, PseudoTerminal

from hillcar_tui import BadInput, load, save
from hillcar_tui.formats import backups
from hillcar_tui.formats.directories import ensure_state_directory, list_autosaves
from hillcar_tui.storage.autosave import Autosaver

BLOCKED_TRAINING_SCRIPT = """
import time
from hillcar_tui import Simulation
from hillcar_tui.cli.main import main

def block_forever(*arguments):
    print("blocked", flush=True)
    time.sleep(600)

Simulation.advance_ticks = block_forever
raise SystemExit(main("train --load run.npz --save part.npz".split(), should_handle_signals=True))
"""
TRUNCATED_ENTRY_SIZE = 40


def read_backups():
    return [path.read_bytes() for path in sorted(ensure_state_directory("replaced").iterdir())]


def overwrite_text(file_name, text):
    return backups.overwrite_with_backup(Path(file_name), lambda path: path.write_text(text))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "drive b4 --csv mine.csv",
        "drive b4 --table mine.mat",
        "drive b4 --save mine.npz",
        "drive b4 --plot mine.svg",
        "sweep --seeds 1 --episodes 2 --csv mine.csv",
    ],
)
def test_export_over_an_existing_file_prints_the_path_of_its_backup(hillcar, command):
    Path(command.split()[-1]).write_text("original contents")

    hillcar.run_json(command)

    backup_path = Path(hillcar.stderr.partition(" is kept as ")[2].strip())
    assert backup_path.read_text() == "original contents"


def test_export_with_unchanged_contents_creates_no_backup(hillcar):
    hillcar("drive b4 --csv mine.csv")

    hillcar("drive b4 --csv mine.csv")

    assert read_backups() == []
    assert hillcar.stderr == ""


def test_backups_after_many_overwrites_keep_the_first_and_the_latest_five():
    for version in range(20):
        overwrite_text("loop.csv", str(version))

    assert read_backups() == [b"0", b"14", b"15", b"16", b"17", b"18"]


def test_backups_over_the_size_limit_keep_only_the_newest(monkeypatch):
    for version in range(20):
        overwrite_text("loop.csv", str(version))
    monkeypatch.setattr(backups, "MAX_TOTAL_BYTES", 10)
    overwrite_text("large.csv", "x" * 50)

    backup_path = overwrite_text("large.csv", "y")

    assert backup_path.read_text() == "x" * 50
    assert len(read_backups()) == 1


def test_export_when_the_backup_fails_leaves_the_file_unchanged(hillcar, monkeypatch):
    monkeypatch.setattr("shutil.copyfile", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    Path("mine.csv").write_text("original contents")

    message = hillcar.run_expecting_error("drive b4 --csv mine.csv")

    assert "not overwritten" in message
    assert Path("mine.csv").read_text() == "original contents"


@pytest.mark.parametrize("option", ["--csv q.xlsx", "--csv homework.py", "--save q.mat", "--save q"])
def test_export_with_the_wrong_suffix_is_rejected(hillcar, option):
    assert "the name must end in" in hillcar.run_expecting_error(f"drive b4 {option}")
    assert not Path(option.split()[1]).exists()


@pytest.mark.parametrize("file_name", ["q.xlsx", "homework.py", "q.mat", "q"])
def test_save_with_the_wrong_suffix_raises_bad_input(file_name):
    with pytest.raises(BadInput, match=r"must end in \.npz"):
        save(create_trained_run(episodes=0), file_name)


@pytest.mark.slow
def test_app_save_over_an_existing_run_creates_a_backup():
    save(create_trained_run(episodes=30), "run.npz")

    with PseudoTerminal("--save", "run.npz") as terminal:
        terminal.wait_until("Quitting replaces run.npz")
        terminal.send_keys("space", "q")
        assert terminal.wait_for_exit() == 0
        assert "The old run.npz is kept as" in terminal.text

    assert [load(path).episodes for path in ensure_state_directory("replaced").iterdir()] == [30]


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_train_after_a_signal_saves_the_completed_episodes(signal_number):
    with PseudoTerminal("train", "--episodes", "1e9", "--save", "part.npz") as terminal:
        terminal.wait_until("Training")
        if signal_number == signal.SIGHUP:
            terminal.hang_up()
        else:
            terminal.process.send_signal(signal_number)
        assert terminal.process.wait(20) == 128 + signal_number

    assert load("part.npz").episodes > 0


@pytest.mark.slow
def test_train_blocked_during_sigint_saves_and_exits(hillcar):
    hillcar("drive b4 --save run.npz")

    command = [HILLCAR_COMMAND[0], "-c", BLOCKED_TRAINING_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"blocked\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130

    assert load("part.npz").path.actions.tolist() == [0] * 4


def test_resume_with_a_damaged_newest_autosave_opens_the_previous_one(hillcar):
    for episodes in (2, 3):
        Autosaver().save_if_changed(create_trained_run(episodes=episodes))
        os.utime(list_autosaves()[0][1], (episodes, episodes))
    newest_path = list_autosaves()[0][1]
    newest_path.write_bytes(newest_path.read_bytes()[:500])

    result = hillcar.run_json("train --resume")

    assert result["settings"]["episodes"] == 2
    for expected in (newest_path.name, "damaged", "instead"):
        assert expected in hillcar.stderr


@pytest.mark.slow
def test_solve_with_truncated_cache_entries_recompiles_them(tmp_path):
    cache_directory = tmp_path / "cache"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
    command = [*HILLCAR_COMMAND, "solve", "--bins", "120x120", "--json"]
    expected_output = subprocess.check_output(command, env=environment)
    entry_paths = list(cache_directory.rglob("*.nbc"))
    assert entry_paths
    for path in entry_paths:
        path.write_bytes(path.read_bytes()[:TRUNCATED_ENTRY_SIZE])

    output = subprocess.check_output(command, env=environment)

    assert output == expected_output
    assert min(path.stat().st_size for path in entry_paths) > TRUNCATED_ENTRY_SIZE


@pytest.mark.slow
def test_plot_with_an_unknown_mplbackend_writes_the_figure():
    environment = os.environ | {"MPLBACKEND": "no_such_backend"}

    subprocess.check_output([*HILLCAR_COMMAND, "drive", "b4", "--plot", "figure.png"], env=environment)

    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")


def test_app_with_a_busy_worker_reports_that_the_save_failed(hillcar, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for name in ("_require_terminal", "tune_input_latency", "signal.signal"):
        monkeypatch.setattr(f"hillcar_tui.cli.commands.app.{name}", Mock())
    monkeypatch.setattr("hillcar_tui.ui.app.HillcarApp.run", lambda app: app.worker.session.take_step())
    monkeypatch.setattr("hillcar_tui.session.worker.SessionWorker.shut_down", Mock(return_value=False))

    assert "could not be saved" in hillcar.run_expecting_error("--save run.npz")
