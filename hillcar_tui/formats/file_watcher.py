"""Detects changes to files by polling their modification times and sizes."""

from collections.abc import Iterable
from pathlib import Path

FileSignature = tuple[int, int]
"""A file's modification time in nanoseconds, and its size."""


class FileChangeDetector:
    def __init__(self) -> None:
        self._reported_signatures: dict[Path, FileSignature] = {}
        self._previous_signatures: dict[Path, FileSignature] = {}

    def poll_changes(self, paths: Iterable[Path]) -> bool:
        """Return whether any of `paths` has changed, and has been stable since the previous call.

        The debounce is needed because an editor may truncate or rename a file before it writes it.
        """
        has_changed = False
        for path in paths:
            try:
                status = path.stat()
            except OSError:
                continue
            signature = (status.st_mtime_ns, status.st_size)
            reported_signature = self._reported_signatures.setdefault(path, signature)
            is_stable = signature == self._previous_signatures.get(path)
            if is_stable and signature != reported_signature:
                self._reported_signatures[path] = signature
                has_changed = True
            self._previous_signatures[path] = signature
        return has_changed
