"""The cache returns only entries that are intact and that no untrusted account could have written."""

import os
import random
import sys
from pathlib import Path

import pytest

from hillcar_tui.jit import code_cache

OTHER_UID = 54_321
skip_unless_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="chown needs root")


@pytest.fixture
def entry_path(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    code_cache.write_entry("kernel", b"machine code")
    return Path("cache/hillcar/kernel.nbc")


def test_read_entries_intact_file_returns_its_data(entry_path):
    assert list(code_cache.read_entries("kernel")) == [b"machine code"]


def test_read_entries_file_with_any_byte_changed_yields_no_entry(entry_path):
    original_bytes = entry_path.read_bytes()
    generator = random.Random(0)
    for index in range(len(original_bytes)):
        corrupted_bytes = bytearray(original_bytes)
        corrupted_bytes[index] ^= generator.randrange(1, 256)
        entry_path.write_bytes(corrupted_bytes)
        assert list(code_cache.read_entries("kernel")) == [], index


def test_read_entries_truncated_entry_yields_no_entry(entry_path):
    original_bytes = entry_path.read_bytes()
    for length in range(len(original_bytes)):
        entry_path.write_bytes(original_bytes[:length])
        assert list(code_cache.read_entries("kernel")) == [], length


def test_read_entries_renamed_entry_yields_no_entry(entry_path):
    entry_path.rename(entry_path.with_name("other.nbc"))
    assert list(code_cache.read_entries("other")) == []


@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_read_entries_file_writable_by_others_yields_no_entry(entry_path, mode):
    entry_path.chmod(mode)
    assert list(code_cache.read_entries("kernel")) == []


@pytest.mark.parametrize("mode", [0o775, 0o757, 0o1777])
def test_read_entries_directory_writable_by_others_yields_no_entry(entry_path, mode):
    entry_path.parent.chmod(mode)
    assert list(code_cache.read_entries("kernel")) == []


@skip_unless_root
@pytest.mark.parametrize("path", ["cache/hillcar", "cache/hillcar/kernel.nbc"])
def test_read_entries_path_owned_by_another_account_yields_no_entry(entry_path, path):
    os.chown(path, OTHER_UID, OTHER_UID)
    assert list(code_cache.read_entries("kernel")) == []


def test_write_entry_to_untrusted_shared_directory_uses_the_user_cache(entry_path):
    entry_path.parent.chmod(0o777)

    code_cache.write_entry("kernel", b"recompiled")

    assert list(code_cache.read_entries("kernel")) == [b"recompiled"]
    assert [path.name for path in Path.home().rglob("*.nbc")] == ["kernel.nbc"]


def test_write_entry_with_permissive_umask_creates_a_trusted_entry(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    previous_umask = os.umask(0)
    try:
        code_cache.write_entry("kernel", b"machine code")
    finally:
        os.umask(previous_umask)

    assert Path("cache/hillcar/kernel.nbc").exists()
    assert list(code_cache.read_entries("kernel")) == [b"machine code"]


def test_prepare_with_untrusted_directory_reports_error(entry_path, hillcar):
    entry_path.parent.chmod(0o777)
    assert "by no other account" in hillcar.run_expecting_error("prepare --world cliff --method sarsa")
