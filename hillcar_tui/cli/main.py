"""The entry point: parse the arguments, and dispatch to a command's module."""

import os
import sys
from importlib import import_module

from hillcar_tui.cli.messages import print_error, print_note
from hillcar_tui.cli.parser import parse_arguments
from hillcar_tui.cli.platform import STDOUT_FD, is_terminal, prepare_terminal
from hillcar_tui.cli.process_tuning import tune_process
from hillcar_tui.cli.signals import signal_handler
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import BadInput, set_log_callbacks

APP_MODULE = "app"
SHARED_COMMAND_MODULES = {
    "drive": "runs",
    "train": "runs",
    "solve": "runs",
    "replay": "runs",
    "practice": "worksheet",
}
"""The module in cli/commands of each command that has none of its own name."""
EXIT_BAD_INPUT = 2
EXIT_BROKEN_PIPE = 141


def main(arguments: list[str], should_handle_signals: bool = False) -> int:
    """Run the command in `arguments`, and return its exit code."""
    try:
        options = parse_arguments(arguments)
        set_log_callbacks(print_note)
        module_name = _select_command_module(options)
        if should_handle_signals and module_name != APP_MODULE:  # The app installs its own handlers.
            signal_handler.install_handlers()
        command_module = import_module(f"hillcar_tui.cli.commands.{module_name}")
        return int(command_module.main(options))
    except BadInput as error:
        print_error(str(error))
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return signal_handler.exit_code


def _select_command_module(options: Options) -> str:
    command: str | None = options.get("command")
    if not command or options.get("app"):
        return APP_MODULE
    if command in ("watch", "practice") and "json" not in options and is_terminal(STDOUT_FD):
        return APP_MODULE
    return SHARED_COMMAND_MODULES.get(command, command)


def run_and_exit() -> None:
    """Run the command in `sys.argv`, and exit the process."""
    tune_process()
    prepare_terminal()
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        exit_code = main(sys.argv[1:], should_handle_signals=True)
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        exit_code = EXIT_BROKEN_PIPE
    except OSError as error:
        print_error(str(error))
        exit_code = EXIT_BAD_INPUT
    # Every file is closed. A normal exit would finalize numba and join any background compilation.
    os._exit(exit_code)
