"""The program that the child process runs: child.py SCRIPT CELL_COUNT MAX_WRITE_COUNT [VARIABLE...].

It and its two modules need only the standard library of Python 3.9, so that they can run in the student's
own environment. Their names must not be those of a student's modules.
"""

from __future__ import annotations

import _thread
import builtins
import gc
import io
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from hillcar_tui.checking.tracing.hillcar_tracer import WriteTracer, is_numpy_array
else:  # The child's Python need not have hillcar installed.
    from hillcar_tracer import WriteTracer, is_numpy_array

SEND_INTERVAL_SECONDS = 0.05
FILE_FLUSH_DELAY_SECONDS = 0.5
"""The time after an interrupt at which the files of a script that is still running are flushed."""
INPUT_EOF_ARGUMENTS = ("EOF when reading a line",)
"""The arguments of the EOFError that `input()` raises. Reading a truncated file raises EOFError too."""
MAX_ERROR_LENGTH = 300


def flush_open_files() -> None:
    for candidate in gc.get_objects():
        if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):  # The file is closed, or cannot be written.
                candidate.flush()


def process_commands(command_descriptor: int, tracer: WriteTracer) -> None:
    """Read the supervisor's pipe. A byte stops the tracing, and the end of the pipe means an interrupt."""
    while os.read(command_descriptor, 1):
        tracer.stop_tracing()
    if sys.platform == "win32":  # Elsewhere the supervisor sends SIGINT.
        _thread.interrupt_main()
    # A script that catches KeyboardInterrupt and continues will be killed, which discards its buffers.
    time.sleep(FILE_FLUSH_DELAY_SECONDS)
    flush_open_files()


class MessageSender:
    """Sends the tracer's records to hillcar as pickled dicts."""

    def __init__(self, tracer: WriteTracer, stream: BinaryIO) -> None:
        self._tracer = tracer
        self._stream = stream
        self._lock = threading.Lock()

    def send_message(self, **extra_fields: Any) -> None:
        """Send the unsent records together with `extra_fields`, unless both are empty."""
        with self._lock, suppress(OSError):
            records = self._tracer.take_unsent_records()
            if any(records.values()) or extra_fields:
                pickle.dump(records | extra_fields, self._stream, protocol=4)
                self._stream.flush()

    def run_send_loop(self) -> None:
        while True:
            self.send_message()
            time.sleep(SEND_INTERVAL_SECONDS)


def detach_standard_streams() -> tuple[int, BinaryIO]:
    """Redirect stdin and stdout to the null device. Return the command and message pipes that they were."""
    command_descriptor = os.dup(0)
    message_stream = os.fdopen(os.dup(1), "wb")
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_descriptor, 0)
    os.dup2(null_descriptor, 1)
    return command_descriptor, message_stream


def install_tracer(tracer: WriteTracer) -> None:
    """Expose `tracer` to rewritten statements, and make imports rewrite the user's modules."""
    original_get_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if tracer.is_user_file(loader.path):
            return tracer.compile_module(loader.path)
        return original_get_code(loader, name)

    builtins.__hillcar__ = tracer  # type: ignore[attr-defined]
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def install_main_module(script_path: str) -> ModuleType:
    """Set up `__main__`, `sys.argv` and `sys.path` as `python script_path` would, and return `__main__`."""
    module = ModuleType("__main__")
    module.__file__ = script_path
    sys.argv = [script_path]
    sys.path[0] = str(Path(script_path).parent)
    sys.modules["__hillcar__"] = sys.modules["__main__"]  # This keeps the present module alive.
    sys.modules["__main__"] = module
    return module


def serialize_exception(error: BaseException, script_path: str, tracer: WriteTracer) -> dict[str, Any]:
    """Return the arguments of `create_exception_failure`, for the innermost location in the user's code."""
    locations = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        locations.append((error.filename or "", error.lineno))
    user_locations = [(path, line_number) for path, line_number in locations if tracer.is_user_file(path)]
    path, line_number = user_locations[-1] if user_locations else (script_path, None)
    return {
        "file_name": Path(path).name,
        "line_number": line_number,
        "type_name": type(error).__name__,
        "text": str(getattr(error, "msg", None) or error)[:MAX_ERROR_LENGTH],
        "is_input_request": isinstance(error, EOFError) and error.args == INPUT_EOF_ARGUMENTS,
    }


def collect_final_tables(tracer: WriteTracer, cell_count: int) -> dict[str, Any]:
    """Return, as nested lists by name, the float arrays that have two entries for each cell."""
    return {
        name: value.tolist()
        for name, value in tracer.iterate_variables(None)
        if is_numpy_array(value)
        and value.size == 2 * cell_count
        and value.ndim > 1
        and value.dtype.kind == "f"
    }


def main(script_path: str, cell_count: str, max_write_count: str, *variable_names: str) -> None:
    # A shell starts a background job with SIGINT ignored, and child processes inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command_descriptor, message_stream = detach_standard_streams()
    tracer = WriteTracer(
        script_directory=Path(script_path).parent,
        max_write_count=int(max_write_count),
        cell_count=int(cell_count),
        variable_names=list(variable_names),
    )
    sender = MessageSender(tracer, message_stream)
    threading.Thread(target=sender.run_send_loop, daemon=True).start()
    threading.Thread(target=process_commands, args=(command_descriptor, tracer), daemon=True).start()
    module = install_main_module(script_path)
    install_tracer(tracer)

    failure = None
    try:
        exec(tracer.compile_module(script_path), vars(module))
    except BaseException as error:
        is_successful_exit = isinstance(error, SystemExit) and not error.code
        if not is_successful_exit:
            failure = serialize_exception(error, script_path, tracer)
    # hillcar reads no message after the next, so the writes of a remaining thread would fill the pipe.
    tracer.stop_tracing()
    sender.send_message(
        failure=failure,
        final_tables=collect_final_tables(tracer, int(cell_count)),
        has_exceeded_table_limit=tracer.has_exceeded_table_limit,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
