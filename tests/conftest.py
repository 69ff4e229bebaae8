import json
import threading

import pytest

from hillcar_tui.cli.main import main


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Redirect the home, config and state directories, so that no test accesses the user's files."""
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "TMPDIR", "HOME"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("LANG", "C.UTF-8")
    for name in ("LC_ALL", "LC_CTYPE", "NO_COLOR", "COLUMNS", "LINES", "COLORTERM", "TMUX", "STY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.chdir(tmp_path)


class CommandRunner:
    """Runs the CLI in this process, and keeps the `stdout` and `stderr` of the last command."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, command_line, code=0):
        """Run `command_line`, a string or an argument list. Assert the exit `code`, and return stdout."""
        arguments = command_line.split() if isinstance(command_line, str) else list(command_line)
        exit_code = main(arguments)
        self.stdout, self.stderr = self.capsys.readouterr()
        assert exit_code == code, self.stderr
        return self.stdout

    def run_json(self, command_line, code=0):
        """Run `command_line` with --json, and return its output parsed as strict JSON."""

        def reject_constant(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self(f"{command_line} --json", code), parse_constant=reject_constant)

    def run_expecting_error(self, command_line):
        """Assert that `command_line` exits with code 2 and prints only a one-line error. Return that."""
        assert self(command_line, code=2) == ""
        assert len(self.stderr.strip().splitlines()) == 1
        return self.stderr


@pytest.fixture
def hillcar(capsys):
    return CommandRunner(capsys)


@pytest.fixture(autouse=True)
def foreground_compilation(monkeypatch):
    """Keep the background compilation that an app enables from affecting later tests in the same process."""
    monkeypatch.setattr("hillcar_tui.jit.dispatch._background_mode", threading.Event())


@pytest.fixture
def interpreter_only(monkeypatch):
    """Disable compilation, to obtain reference results or to avoid the compile time in a short test."""
    from hillcar_tui.jit import dispatch

    monkeypatch.setattr(dispatch, "_machine_code", {})
    monkeypatch.setattr(dispatch, "COMPILE_THRESHOLD", float("inf"))


@pytest.fixture
def fast_animations(monkeypatch):
    """Shorten the animations, and disable background compilation."""
    monkeypatch.setattr("hillcar_tui.session.animations.GREEDY_PLAYBACK_SECONDS", 0.05)
    monkeypatch.setattr("hillcar_tui.session.animations.STEPS_PER_SECOND", 500)
    monkeypatch.setattr("hillcar_tui.jit.dispatch._background_mode.set", lambda: None)
    monkeypatch.setattr("hillcar_tui.core.learning.learning_process.LearnerRun.tick_seconds", 0)
    monkeypatch.setattr("hillcar_tui.core.planning.planner.Planning.tick_seconds", 0)
