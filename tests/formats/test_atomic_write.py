"""Tests for atomic writes, which use a temporary file in the target's directory."""

import stat
from pathlib import Path

import pytest

from hillcar_tui.formats.filesystem import open_atomic


@pytest.fixture
def target_path():
    path = Path("output/table.csv")
    path.parent.mkdir()
    path.write_text("old")
    path.chmod(0o600)
    return path


def test_open_atomic_private_target_writes_sibling_with_same_mode(target_path):
    with open_atomic(target_path) as file:
        file.write(b"new")
        (temporary_path,) = set(target_path.parent.iterdir()) - {target_path}
        assert temporary_path.is_file()
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600

    assert list(target_path.parent.iterdir()) == [target_path]
    assert target_path.read_text() == "new"


def test_open_atomic_exception_leaves_only_original_file(target_path):
    with pytest.raises(KeyboardInterrupt), open_atomic(target_path) as file:
        file.write(b"new")
        raise KeyboardInterrupt

    assert list(target_path.parent.iterdir()) == [target_path]
    assert target_path.read_text() == "old"
