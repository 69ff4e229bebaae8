"""The on-disk cache of machine code.

An entry is a pickle, so loading it executes code. `read_entries` therefore returns an entry only if its
checksum is correct and no untrusted account could have written it. Unlike numba's own cache, this one also
reads from a directory that it cannot write to.
"""

import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

DIRECTORY_MODE = 0o755
FILE_MODE = 0o644
CHECKSUM_SIZE = hashlib.sha256().digest_size


def compute_digest(*key_items: object) -> str:
    """Return a short hash of the reprs of `key_items`, for use in an entry's name."""
    return hashlib.sha256(repr(key_items).encode()).hexdigest()[:20]


def get_shared_directory() -> Path:
    """Return the cache directory that serves every user of this install."""
    configured_directory = os.environ.get("NUMBA_CACHE_DIR")
    # os.stat does not report Windows ACLs, so only the install and the user's profile are trusted there.
    if configured_directory and sys.platform != "win32":
        return Path(configured_directory, "hillcar")
    return Path(__file__).parent / "__pycache__" / "hillcar"


def _iterate_directories() -> Iterator[Path]:
    yield get_shared_directory()
    import platformdirs

    yield platformdirs.user_cache_path("hillcar", appauthor=False)


def _is_trusted(status: os.stat_result) -> bool:
    """Return whether only the user, root or the install's owner can write the file that has this `status`."""
    if sys.platform == "win32":
        return True
    trusted_uids = (os.geteuid(), 0, Path(__file__).stat().st_uid)
    # A symbolic link's mode is always 777 and grants nothing. A POSIX ACL shows in the group bits.
    is_symlink = stat.S_ISLNK(status.st_mode)
    is_writable_by_others = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not is_symlink
    return status.st_uid in trusted_uids and not is_writable_by_others


def _is_trusted_directory(directory: Path) -> bool:
    try:
        return _is_trusted(directory.lstat()) and _is_trusted(directory.stat())
    except OSError:
        return False


def create_directory(directory: Path) -> bool:
    """Create `directory` if it is missing, and return whether entries can be written to it and loaded."""
    with suppress(OSError):
        directory.mkdir(mode=DIRECTORY_MODE, parents=True, exist_ok=True)
    return _is_trusted_directory(directory) and os.access(directory, os.W_OK)


def _compute_checksum(name: str, data: bytes) -> bytes:
    """Hash `name` with `data`, so that an entry that was renamed is invalid too."""
    return hashlib.sha256(name.encode() + b"\0" + data).digest()


def read_entries(name: str) -> Iterator[bytes]:
    """Yield the data of each trusted and intact entry called `name`, the shared directory's first."""
    for directory in filter(_is_trusted_directory, _iterate_directories()):
        with suppress(OSError), (directory / f"{name}.nbc").open("rb") as file:
            if not _is_trusted(os.fstat(file.fileno())):
                continue
            checksum = file.read(CHECKSUM_SIZE)
            data = file.read()
            if checksum == _compute_checksum(name, data):
                yield data


def write_entry(name: str, data: bytes, suffix: str = ".nbc") -> None:
    """Write an entry atomically to the first directory that accepts it, if any does."""
    for directory in filter(create_directory, _iterate_directories()):
        temporary_path = directory / f"{name}.{os.urandom(6).hex()}.part"
        try:
            temporary_path.touch(mode=FILE_MODE, exist_ok=False)
            temporary_path.write_bytes(_compute_checksum(name, data) + data)
            temporary_path.replace(directory / f"{name}{suffix}")
            return
        except OSError:
            with suppress(OSError):
                temporary_path.unlink()


def has_entry(prefix: str) -> bool:
    """Return whether the file name of any entry begins with `prefix`."""
    for directory in filter(_is_trusted_directory, _iterate_directories()):
        with suppress(OSError):
            if any(directory.glob(f"{prefix}*")):
                return True
    return False
