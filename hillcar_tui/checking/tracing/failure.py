"""The reasons for which a watched script did not run to completion."""

from enum import Enum, auto
from typing import NamedTuple


class FailureKind(Enum):
    ERROR = auto()
    """An exception, an abrupt exit, or a trace that exceeded the limit on tables."""
    INPUT_REQUESTED = auto()
    TIMEOUT = auto()


class ScriptFailure(NamedTuple):
    kind: FailureKind
    message: str
    line_number: int | None = None


def create_exception_failure(
    file_name: str, line_number: int | None, type_name: str, text: str, is_input_request: bool
) -> ScriptFailure:
    """Convert the exception that child.py reports."""
    location = file_name
    if line_number:
        location += f", line {line_number}"
    if is_input_request:
        message = f"{location}: it waits for input, but watch provides no stdin"
        return ScriptFailure(FailureKind.INPUT_REQUESTED, message, line_number)
    if type_name == ModuleNotFoundError.__name__:
        message = f"{location}: {text}; install it, or select another interpreter with --python"
    else:
        message = f"{location}: {type_name}: {text}"
    return ScriptFailure(FailureKind.ERROR, message, line_number)
