"""Reads and writes files, and converts each failure to a BadInput that names the path."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from hillcar_tui.common.errors import BadInput

MAX_FILE_BYTES = 200_000_000
BYTES_PER_MEGABYTE = 10**6


def expand_path(name: str | os.PathLike[str]) -> Path:
    """Return `name` as a path, with a leading ~ expanded."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 (unlike Path.expanduser, it never raises)


def is_same_file(first_path: Path, second_path: Path) -> bool:
    """Return whether both paths refer to one file, allowing for links and case-insensitive names."""
    try:
        return first_path.samefile(second_path)
    except (OSError, ValueError):  # One of the files does not exist yet.
        return os.path.realpath(first_path) == os.path.realpath(second_path)


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the contents of `path`. Raise BadInput if it is unreadable or larger than `max_bytes`."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= max_bytes:
                data = file.read(max_bytes + 1)
                if len(data) <= max_bytes:  # A pipe's st_size is 0, so the length is checked too.
                    return data
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    raise BadInput(f"{path}: larger than the limit of {max_bytes // BYTES_PER_MEGABYTE} MB")


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    return decode_text(path, read_bytes(path, max_bytes))


def decode_text(path: Path, data: bytes) -> str:
    """Decode `data`, and normalize its byte order mark, accents and line endings."""
    from ftfy import guess_bytes

    not_text_error = BadInput(f"{path}: not a text file; save a spreadsheet as .csv or .xlsx")
    try:
        text, _ = guess_bytes(data)
    except UnicodeDecodeError:
        raise not_text_error from None
    if "\0" in text:
        raise not_text_error
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_unpacked_size(path: Path, unpacked_size: int) -> None:
    """Raise BadInput if `unpacked_size`, the decompressed size of `path` in bytes, exceeds MAX_FILE_BYTES."""
    if unpacked_size > MAX_FILE_BYTES:
        max_megabytes = MAX_FILE_BYTES // BYTES_PER_MEGABYTE
        raise BadInput(f"{path}: larger than the limit of {max_megabytes} MB once it is unpacked")


@contextmanager
def wrap_decoding_errors(path: Path) -> Iterator[None]:
    """Convert any exception to BadInput, because a library can raise many types for a corrupt `path`."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"{path}: not a {path.suffix} file that can be read ({str(error)[:80]})") from None


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for an atomic write: the file is replaced only if the block ends without an exception."""
    try:
        target = path.resolve()
        if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
            with target.open("wb") as file:
                yield file
            return
        # A sibling of the target inherits the same ACL. tempfile would give it a private one.
        temporary_path = target.with_name(f".hillcar-{os.urandom(8).hex()}.part")
        try:
            with _create_replacement(temporary_path, target) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            temporary_path.replace(target)
        finally:
            with suppress(OSError):
                temporary_path.unlink()
    except (OSError, RuntimeError) as error:
        raise BadInput(f"{path}: cannot be written: {getattr(error, 'strerror', None) or error}") from None


def _create_replacement(path: Path, target: Path) -> IO[bytes]:
    """Create `path` exclusively, with no wider permissions than an existing `target` has."""
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
    return open(path, "xb", opener=partial(os.open, mode=mode))


def check_writable(path: Path) -> None:
    """Raise BadInput if `path` cannot be written, so that a command can fail early."""
    directory = path.absolute().parent
    if path.is_dir():
        raise BadInput(f"{path}: cannot be written: it is a directory")
    if not directory.is_dir():
        raise BadInput(f"{path}: cannot be written: there is no directory {directory}")
    existing_path = path if path.exists() else directory
    if not os.access(existing_path, os.W_OK):
        raise BadInput(f"{path}: cannot be written: permission denied")
