"""Windows and macOS behaviour that can be tested on any platform."""

import os
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from hillcar_tui.cli import terminal_detection
from hillcar_tui.formats.directories import make_autosave_path
from hillcar_tui.formats.filesystem import is_same_file


@pytest.mark.parametrize("environment", [{}, {"LANG": "en_US.UTF-8"}])
@pytest.mark.parametrize(("encoding", "expected"), [("utf-8", True), ("cp1252", False)])
def test_is_utf8_on_windows_follows_stdout_encoding(monkeypatch, environment, encoding, expected):
    windows_sys = SimpleNamespace(platform="win32", stdout=SimpleNamespace(encoding=encoding))
    monkeypatch.setattr(terminal_detection, "sys", windows_sys)

    assert terminal_detection.is_utf8(environment) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="the locale variables are ignored on Windows")
def test_terminal_detection_in_apple_terminal_selects_utf8_and_256_colours():
    environment = {"TERM": "xterm-256color", "TERM_PROGRAM": "Apple_Terminal", "LC_CTYPE": "UTF-8"}

    assert terminal_detection.is_utf8(environment)
    assert terminal_detection.detect_colour_depth({}, environment) == "256"


def test_worlds_command_with_cp1252_output_transliterates_greek_letters():
    environment = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "cp1252"}

    output = subprocess.check_output([sys.executable, "-m", "hillcar_tui", "worlds"], env=environment)

    assert b"how gamma and noise" in output


def test_is_same_file_hard_link_returns_true(tmp_path):
    original_path = tmp_path / "original.csv"
    link_path = tmp_path / "link.csv"
    original_path.touch()
    link_path.hardlink_to(original_path)

    assert is_same_file(original_path, link_path)


def test_is_same_file_equivalent_nonexistent_paths_returns_true(tmp_path):
    assert is_same_file(tmp_path / "new.csv", tmp_path / ".." / tmp_path.name / "new.csv")


def test_is_same_file_existing_and_nonexistent_paths_returns_false(tmp_path):
    existing_path = tmp_path / "existing.csv"
    existing_path.touch()

    assert not is_same_file(existing_path, tmp_path / "new.csv")


def test_autosave_path_with_reserved_characters_is_valid_on_windows():
    file_name = make_autosave_path('gym:Taxi-v4?is_rainy="true"\\*').name

    assert PureWindowsPath(file_name).name == file_name
    assert set(file_name) & set('<>:"|?*') == set()
