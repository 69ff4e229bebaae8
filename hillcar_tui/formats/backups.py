"""Backs up a file before hillcar overwrites it."""

import filecmp
import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.directories import ensure_state_directory

MAX_BACKUP_COUNT = 200
MAX_TOTAL_BYTES = 500_000_000
MAX_RECENT_BACKUPS_PER_FILE = 5
"""A file's oldest backup is retained in addition, because it is the most likely to be the user's work."""
PATH_HASH_LENGTH = 6
MAX_FILE_NAME_LENGTH = 50


def overwrite_with_backup(path: Path, write_file: Callable[[Path], object]) -> Path | None:
    """Call `write_file(path)`, and return the path of a backup of the previous contents.

    Return None if `path` was missing or empty, or if its contents are unchanged.
    """
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113 (Path.is_file can raise)
        write_file(path)
        return None
    backup_path = _create_backup(path)
    try:
        write_file(path)
    finally:
        is_unchanged = filecmp.cmp(path, backup_path, shallow=False)
        if is_unchanged:
            backup_path.unlink()
    with suppress(OSError):  # Another process may be pruning concurrently.
        _prune_backups(backup_path.parent)
    if is_unchanged:
        return None
    return backup_path


def format_backup_notice(path: Path, backup_path: Path) -> str:
    return f"The old {path.name} is kept as {backup_path}"


def _create_backup(path: Path) -> Path:
    """Copy `path` to DATE-TIME-HASH-NAME in the backup directory, and return the copy's path."""
    timestamp = f"{datetime.now():%Y%m%d-%H%M%S.%f}"
    path_hash = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:PATH_HASH_LENGTH]
    backup_name = f"{timestamp}-{path_hash}-{path.name[-MAX_FILE_NAME_LENGTH:]}"
    backup_path = ensure_state_directory("replaced") / backup_name
    try:
        shutil.copyfile(path, backup_path)
    except OSError as error:
        backup_path.unlink(missing_ok=True)
        raise BadInput(
            f"{path}: not overwritten, because its backup failed ({error.strerror}); give another file name"
        ) from None
    return backup_path


def _prune_backups(directory: Path) -> None:
    """Delete the oldest backups in `directory` that exceed the limits. The newest is always retained."""
    backup_paths = sorted(directory.glob("*-*-*-*"), reverse=True)
    path_hashes = [backup_path.name.split("-")[2] for backup_path in backup_paths]
    oldest_backups = dict(zip(path_hashes, backup_paths, strict=True))
    backup_counts = Counter[str]()
    total_bytes = 0
    for path_hash, backup_path in zip(path_hashes, backup_paths, strict=True):
        is_oldest = backup_path == oldest_backups[path_hash]
        if backup_counts[path_hash] >= MAX_RECENT_BACKUPS_PER_FILE and not is_oldest:
            backup_path.unlink()
            continue
        backup_counts[path_hash] += 1
        total_bytes += backup_path.stat().st_size
        is_over_limit = backup_counts.total() > MAX_BACKUP_COUNT or total_bytes > MAX_TOTAL_BYTES
        if is_over_limit and backup_path != backup_paths[0]:
            backup_path.unlink()
