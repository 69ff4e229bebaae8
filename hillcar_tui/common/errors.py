"""Exceptions for invalid user input, which are reported without a traceback, and the package's loggers."""

import logging
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from hillcar_tui.common.installation import format_install_command

MAX_SUGGESTION_CANDIDATES = 2000
MAX_LISTED_NAMES = 20
MAX_QUOTED_NAME_LENGTH = 60

logger = logging.getLogger("hillcar")
"""Logs non-fatal warnings for the user. In a script, they go to standard error."""
progress_logger = logging.getLogger("hillcar.progress")
"""Logs the progress of reading a large input."""


class BadInput(ValueError):
    """A setting, an action or a file is invalid."""


class DivergenceError(BadInput):
    """The settings made the learned values grow without bound."""


def set_log_callbacks(
    on_message: Callable[[str], object], on_progress: Callable[[str], object] | None = None
) -> None:
    """Send every log message to `on_message`, except that progress goes to `on_progress` if it is given."""

    class CallbackHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if on_progress is not None and record.name == progress_logger.name:
                on_progress(record.getMessage())
            else:
                on_message(record.getMessage())

    logger.handlers = [CallbackHandler()]


def make_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> BadInput:
    """Return the error for an unknown `name`, which suggests the closest of `valid_names` or lists them."""
    candidates = list(valid_names)
    close_matches = get_close_matches(name.lower(), candidates[:MAX_SUGGESTION_CANDIDATES], n=1)
    if close_matches:
        suggestion = f"did you mean '{close_matches[0]}'?"
    else:
        suggestion = "choose from " + ", ".join(candidates[:MAX_LISTED_NAMES])
        if len(candidates) > MAX_LISTED_NAMES:
            suggestion += ", ..."
    return BadInput(f"unknown {category} {name[:MAX_QUOTED_NAME_LENGTH]!r}; {suggestion}")


def import_optional_module(module_name: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or raise BadInput with the command that installs it."""
    try:
        return import_module(module_name)
    except ImportError:
        library = module_name.partition(".")[0]
        command = format_install_command(library)
        raise BadInput(f"{purpose} needs {library}, from hillcar's extra [{extra}]: run {command}") from None
