"""Starts and controls the process that runs a traced script."""

import os
import pickle
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from hillcar_tui.checking.tracing import supervisor
from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.filesystem import read_bytes

CHILD_PATH = Path(__file__).with_name("child.py")
MAX_WRITE_COUNT = 2_000_000
MAX_SCRIPT_BYTES = 5_000_000
REMOVED_ENVIRONMENT_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "PYTHONSAFEPATH")
TraceMessage = dict[str, Any]


class WatchOptions(NamedTuple):
    script_path: Path
    """The path of the script."""
    interpreter_path: str
    """The interpreter that runs it."""
    variable_names: tuple[str, ...] = ()
    """The names of the variables that hold the table, if the user specified them."""


def _validate_script(path: Path) -> None:
    """Raise BadInput unless `path` is a readable Python script of at most MAX_SCRIPT_BYTES."""
    if path.suffix.lower() not in (".py", ""):
        advice = "export it as a .py script" if path.suffix == ".ipynb" else "hillcar check reads a log"
        raise BadInput(f"{path}: watch runs a Python script; {advice}")
    read_bytes(path, MAX_SCRIPT_BYTES)


def _create_environment() -> dict[str, str]:
    """Return an environment in which the script can neither open a window nor stop in a debugger."""
    environment = {
        name: value for name, value in os.environ.items() if name not in REMOVED_ENVIRONMENT_VARIABLES
    }
    return environment | {"MPLBACKEND": "agg", "PYTHONBREAKPOINT": "0"}


class ScriptProcess:
    """The supervisor process of one script, and the messages that its child sends."""

    def __init__(self, options: WatchOptions, cell_count: int) -> None:
        _validate_script(options.script_path)
        command = [
            options.interpreter_path,
            supervisor.__file__,
            str(CHILD_PATH),
            str(options.script_path.absolute()),
            str(cell_count),
            str(MAX_WRITE_COUNT),
            *options.variable_names,
        ]
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_create_environment(),
                start_new_session=True,  # Without a terminal, the script cannot draw over the app.
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise BadInput(f"{options.interpreter_path}: cannot be run: {error.strerror}") from None
        self.was_interrupted = False
        self._command_lock = threading.Lock()
        self._messages = SimpleQueue[TraceMessage]()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def _read_messages(self) -> None:
        """Queue the child's messages. Unpickling them is safe, since the script already runs as the user."""
        assert self._process.stdout is not None
        has_final_message = False
        with self._process.stdout as stream, suppress(Exception):  # The child may exit within a message.
            while not has_final_message:
                message = pickle.load(stream)
                self._messages.put(message)
                has_final_message = "failure" in message
        exit_code = self._process.wait()
        self._close_command_pipe()
        self._messages.put({"exit_code": 0 if has_final_message else exit_code})

    def receive_messages(self, timeout: float) -> list[TraceMessage]:
        """Return all new messages, waiting up to `timeout` seconds for the first.

        After the process has exited, the last message has the key `exit_code`.
        """
        messages = []
        with suppress(Empty):
            messages.append(self._messages.get(timeout=timeout))
            while True:
                messages.append(self._messages.get_nowait())
        return messages

    @property
    def was_killed(self) -> bool:
        """Whether the script was killed because it kept running after an interrupt."""
        return self.was_interrupted and self._process.returncode == supervisor.KILLED_EXIT_CODE

    def stop_tracing(self) -> None:
        """Let the script continue at full speed, without reporting its writes."""
        self._send_command(supervisor.STOP_TRACING_COMMAND)

    def send_interrupt(self) -> None:
        """Raise KeyboardInterrupt in the script if it is still running. This does not wait for its exit."""
        if self._process.poll() is None and self._send_command(supervisor.INTERRUPT_COMMAND):
            self.was_interrupted = True
        self._close_command_pipe()

    def stop_script(self) -> None:
        """Interrupt the script, and wait until it and every process that it started have exited."""
        self.send_interrupt()
        try:
            self._process.wait(2 * supervisor.INTERRUPT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:  # --python named a program that does not run the supervisor.
            self._process.kill()
            self._process.wait()

    def _send_command(self, command: bytes) -> bool:
        """Send `command` to the supervisor, and return whether its pipe was still open."""
        assert self._process.stdin is not None
        with self._command_lock, suppress(OSError, ValueError):
            os.write(self._process.stdin.fileno(), command)
            return True
        return False

    def _close_command_pipe(self) -> None:
        assert self._process.stdin is not None
        with self._command_lock:
            self._process.stdin.close()
