"""Terminal detection and termination signals, with a Windows console's equivalents of the POSIX ones."""

import os
import signal
import sys

STDIN_FD = 0
STDOUT_FD = 1
STDERR_FD = 2

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import time
    from ctypes import wintypes

    # Windows has no SIGHUP and never sends SIGTERM, so SIGTERM can represent a closed console.
    HANG_UP_SIGNAL = signal.SIGTERM
    TERMINATE_SIGNAL = signal.SIGBREAK
    ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
    CTRL_CLOSE_EVENT = 2
    CLOSE_TIMEOUT_SECONDS = 5
    _kernel32 = ctypes.WinDLL("kernel32")

    def _get_console_handle(descriptor: int) -> wintypes.HANDLE:
        return wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))

    def _get_console_mode(descriptor: int) -> int | None:
        mode = wintypes.DWORD()
        if os.isatty(descriptor) and _kernel32.GetConsoleMode(
            _get_console_handle(descriptor), ctypes.byref(mode)
        ):
            return mode.value
        return None

    def _handle_console_event(event: int) -> bool:
        if event == CTRL_CLOSE_EVENT:
            send_hang_up_signal()
            time.sleep(CLOSE_TIMEOUT_SECONDS)  # Windows terminates the process when this handler returns.
        return False

    _CONSOLE_HANDLER = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(_handle_console_event)

    def is_terminal(descriptor: int) -> bool:
        return _get_console_mode(descriptor) is not None  # isatty is true for NUL too.

    def send_hang_up_signal() -> None:
        signal.raise_signal(HANG_UP_SIGNAL)

    def prepare_terminal() -> None:
        os.environ.setdefault("TERM", "xterm-direct")  # Every console since Windows 10 has true colour.
        mode = _get_console_mode(STDOUT_FD)
        if mode is not None:
            _kernel32.SetConsoleMode(
                _get_console_handle(STDOUT_FD), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING
            )
        _kernel32.SetConsoleCtrlHandler(_CONSOLE_HANDLER, True)

else:
    HANG_UP_SIGNAL = signal.SIGHUP
    TERMINATE_SIGNAL = signal.SIGTERM
    is_terminal = os.isatty

    def send_hang_up_signal() -> None:
        os.kill(os.getpid(), HANG_UP_SIGNAL)

    def prepare_terminal() -> None:
        """Do nothing, since a POSIX terminal needs no configuration."""
