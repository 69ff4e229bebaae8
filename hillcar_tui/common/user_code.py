"""Executes a user's rule or world file. Pass only a file that the user has named explicitly."""

import ast
import sys
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

from hillcar_tui.common.errors import BadInput

USER_MODULE_NAME = "hillcar_own_code"
"""The `__name__` of user code. numba and dataclasses both look it up in `sys.modules`."""
MAX_DESCRIPTION_LENGTH = 200


def execute_user_module(source: str | ast.Module, source_path: str) -> dict[str, Any]:
    """Execute `source`, and return its global namespace. Errors are reported against `source_path`."""
    sys.modules.setdefault(USER_MODULE_NAME, ModuleType(USER_MODULE_NAME))
    namespace: dict[str, Any] = {
        "__name__": USER_MODULE_NAME,
        "__file__": source_path,
        "print": _print_to_stderr,
    }
    try:
        exec(compile(source, source_path, "exec"), namespace)
    except (Exception, SystemExit) as error:
        raise wrap_user_code_error(error, source_path) from None
    return namespace


def _print_to_stderr(*values: object, **options: Any) -> None:
    """Print to standard error by default, because standard output may be reserved for JSON."""
    options.setdefault("file", sys.stderr)
    print(*values, **options)


def wrap_user_code_error(error: BaseException, source_path: str) -> BadInput:
    """Convert `error` to a BadInput that gives its line number in `source_path`.

    If it was raised in a sibling module of `source_path`, the message gives that module's line too.
    """
    frames = [(frame.f_code.co_filename, line_number) for frame, line_number in walk_tb(error.__traceback__)]
    description = str(error)
    if isinstance(error, SyntaxError):
        description = error.msg
        frames.append((error.filename or source_path, error.lineno or 0))
    location = _format_location(frames, source_path)
    return BadInput(f"{location}: {type(error).__name__}: {description[:MAX_DESCRIPTION_LENGTH]}")


def _format_location(frames: list[tuple[str, int]], source_path: str) -> str:
    """Format the innermost of `frames` in `source_path`, and any deeper one in a sibling module."""
    location = source_path
    line_numbers = [number for file_name, number in frames if file_name == source_path and number]
    if line_numbers:
        location += f", line {line_numbers[-1]}"
    directory = Path(source_path).absolute().parent
    for file_name, line_number in reversed(frames):
        if file_name == source_path:
            break
        if Path(file_name).parent == directory:
            return f"{location}, in {Path(file_name).name}, line {line_number}"
    return location
