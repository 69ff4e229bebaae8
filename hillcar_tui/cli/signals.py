"""SIGINT, SIGHUP and SIGTERM stop a command within a second, and its completed work is saved."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from hillcar_tui.cli.platform import HANG_UP_SIGNAL, STDERR_FD, STDOUT_FD, TERMINATE_SIGNAL

GRACE_PERIOD_SECONDS = 0.7
"""How long a command may take to stop by itself before the watchdog exits the process."""


def get_signal_exit_code(signal_number: int) -> int:
    """Return the exit code by which a shell reports `signal_number`."""
    return 128 + signal_number


class SignalHandler:
    def __init__(self) -> None:
        self.first_signal: int | None = None
        self.emergency_save: Callable[[], object] | None = None
        """Called on the watchdog thread if the main thread is blocked in compiled code."""
        self._is_deferred = False
        self._output_lock = threading.Lock()

    @property
    def exit_code(self) -> int:
        return get_signal_exit_code(self.first_signal or signal.SIGINT)

    def is_interrupted(self) -> bool:
        return self.first_signal is not None

    def install_handlers(self) -> None:
        """Handle signals for the rest of the process. An ignored signal, as under nohup, stays ignored."""
        for signal_number in (signal.SIGINT, HANG_UP_SIGNAL, TERMINATE_SIGNAL):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, self._handle_signal)
        # Python runs a handler only between bytecode instructions, but writes to the wakeup socket at once.
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno())
        threading.Thread(target=self._run_watchdog, daemon=True).start()

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Within this block a signal raises nothing, so the caller must poll `is_interrupted`."""
        was_deferred = self._is_deferred
        self._is_deferred = True
        try:
            yield
        finally:
            self._is_deferred = was_deferred

    @contextmanager
    def protect_output(self) -> Iterator[None]:
        """Within this block, files are written completely unless a second SIGINT arrives."""
        with self.defer_signals(), self._output_lock:
            self.emergency_save = None
            yield

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        is_first_signal = self.first_signal is None
        if is_first_signal:
            self.first_signal = signal_number
        if signal_number == getattr(signal, "SIGHUP", None):  # A write to the closed terminal would fail.
            for descriptor in (STDOUT_FD, STDERR_FD):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if is_first_signal:
            should_raise = not self._is_deferred
        else:
            should_raise = signal_number == signal.SIGINT and self.emergency_save is None
        if should_raise:
            raise KeyboardInterrupt

    def _run_watchdog(self) -> None:
        signal_number = self._wakeup_reader.recv(1)[0]
        time.sleep(GRACE_PERIOD_SECONDS)
        with self._output_lock:
            try:
                if self.emergency_save:
                    self.emergency_save()
            finally:
                os._exit(get_signal_exit_code(signal_number))


signal_handler = SignalHandler()
