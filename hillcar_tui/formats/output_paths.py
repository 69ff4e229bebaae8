"""Validates the paths of output files, and writes them with a backup."""

import os
from collections.abc import Callable
from pathlib import Path

from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.backups import overwrite_with_backup
from hillcar_tui.formats.filesystem import check_writable

OUTPUT_SUFFIXES = {
    "save": (".npz",),
    "csv": (".csv",),
    "table": (".csv", ".npy", ".mat"),
    "plot": (".png", ".pdf", ".svg"),
    "sweep": (".csv", ".png", ".pdf", ".svg"),
}


def check_output_path(output_type: str, path: Path) -> None:
    """Raise BadInput if `path` is not writable, or if its suffix is not valid for `output_type`."""
    check_writable(path)
    suffixes = OUTPUT_SUFFIXES[output_type]
    if path.suffix.lower() in suffixes:
        return
    if len(suffixes) > 1:
        raise BadInput(f"{path}: the name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}")
    # With only one format, a pipe or a device such as /dev/stdout needs no suffix.
    is_stream = os.path.exists(path) and not path.is_file()  # noqa: PTH110 (Path.exists can raise)
    if not is_stream:
        raise BadInput(f"{path}: the name must end in {suffixes[0]}")


def write_output(output_type: str, path: Path, write_file: Callable[[Path], object]) -> Path | None:
    """Validate `path` and call `write_file(path)`. Return the backup's path, or None without a backup."""
    check_output_path(output_type, path)
    return overwrite_with_backup(path, write_file)
