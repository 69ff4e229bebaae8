"""The directories that hold themes, autosaved runs, lesson progress and backups."""

import getpass
import os
import re
import tempfile
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import platformdirs

from hillcar_tui.common.errors import BadInput

AUTOSAVE_DIRECTORY_NAME = "runs"
MAX_LABEL_LENGTH = 60


def get_config_directory() -> Path:
    return platformdirs.user_config_path("hillcar", appauthor=False)


def _list_state_directories(name: str) -> tuple[Path, Path]:
    """Return the state directory `name`, and a temporary fallback for a read-only home directory."""
    user_id = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    fallback_name = f"hillcar-{user_id}"
    if name != AUTOSAVE_DIRECTORY_NAME:
        fallback_name += f"-{name}"
    primary_directory = platformdirs.user_state_path("hillcar", appauthor=False) / name
    return primary_directory, Path(tempfile.gettempdir(), fallback_name)


def _is_owned_by_user(directory: Path) -> bool:
    if not directory.is_dir():
        return False
    return not hasattr(os, "getuid") or directory.lstat().st_uid == os.getuid()


def ensure_state_directory(name: str) -> Path:
    """Return the private, writable state directory `name`, and create it if it is missing."""
    directories = _list_state_directories(name)
    for directory in directories:
        with suppress(OSError):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_owned_by_user(directory) and os.access(directory, os.W_OK):
                return directory
    raise BadInput(f"no copy can be saved: the state directory {directories[0]} is not writable")


def make_autosave_path(label: str) -> Path:
    """Return a path that contains `label` and that is unique among all runs and processes."""
    timestamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    sanitized_label = re.sub("[^A-Za-z0-9]", "-", label)[-MAX_LABEL_LENGTH:]
    unique_suffix = uuid.uuid4().hex[:6]
    file_name = f"{timestamp}-{sanitized_label}-{unique_suffix}.npz"
    return ensure_state_directory(AUTOSAVE_DIRECTORY_NAME) / file_name


def list_autosaves() -> list[tuple[float, Path]]:
    """Return the modification time and the path of each autosaved run, newest first."""
    autosaves: list[tuple[float, Path]] = []
    for directory in _list_state_directories(AUTOSAVE_DIRECTORY_NAME):
        with suppress(OSError):
            if _is_owned_by_user(directory):
                autosaves += [(path.stat().st_mtime, path) for path in directory.glob("*.npz")]
    return sorted(autosaves, reverse=True)
