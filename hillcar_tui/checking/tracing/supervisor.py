"""The process between hillcar and the script: supervisor.py CHILD ARGUMENT...

It terminates the script on request, or when hillcar exits. A thread of the script cannot do that, because
a loop in C code holds the GIL. Like child.py, it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

STOP_TRACING_COMMAND = b"t"
INTERRUPT_COMMAND = b"i"
INTERRUPT_TIMEOUT_SECONDS = 5.0
"""The time between the interrupt that hillcar requests and the kill."""
ORPHAN_TIMEOUT_SECONDS = 1.0
"""The time between the interrupt and the kill, for a process that outlives hillcar or the script."""
POLL_INTERVAL_SECONDS = 0.01
KILLED_EXIT_CODE = 137
"""The exit code if the script was killed: 128 + SIGKILL, as in a shell."""


def create_windows_job() -> None:
    """Join a job object on Windows, which has no process groups. Closing its handle kills its members."""
    if sys.platform == "win32":
        from ctypes import WinDLL, c_uint32, c_void_p, sizeof

        kernel32 = WinDLL("kernel32")
        limits = (c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000  # LimitFlags: JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        job = c_void_p(kernel32.CreateJobObjectW(None, None))
        kernel32.SetInformationJobObject(job, 9, limits, sizeof(limits))  # 9 identifies that structure
        kernel32.AssignProcessToJobObject(job, c_void_p(kernel32.GetCurrentProcess()))


def terminate_process_group(script_process: subprocess.Popen[bytes], timeout: float) -> bool:
    """Interrupt the script and its descendants, and kill those that remain after `timeout` seconds.

    Return whether the script itself was killed.
    """
    assert script_process.stdin is not None
    script_process.stdin.close()  # On Windows, child.py raises the interrupt at EOF on this pipe.
    if sys.platform == "win32":
        with suppress(subprocess.TimeoutExpired):
            script_process.wait(timeout)
        return script_process.poll() is None  # The job is killed when this process exits.

    deadline = time.monotonic() + timeout
    with suppress(OSError):  # killpg fails once the group is empty.
        os.killpg(script_process.pid, signal.SIGINT)
        while time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_SECONDS)
            if script_process.poll() is not None:
                deadline = min(deadline, time.monotonic() + ORPHAN_TIMEOUT_SECONDS)
            os.killpg(script_process.pid, 0)
        os.killpg(script_process.pid, signal.SIGKILL)
    return script_process.wait() == -signal.SIGKILL


def main(child_arguments: list[str]) -> int:
    create_windows_job()
    script_process = subprocess.Popen(
        [sys.executable, *child_arguments],
        stdin=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    terminate_event = threading.Event()
    interrupt_event = threading.Event()

    def relay_commands() -> None:
        assert script_process.stdin is not None
        while (command := os.read(0, 1)) == STOP_TRACING_COMMAND:
            with suppress(OSError, ValueError):  # The script has already exited.
                script_process.stdin.write(command)
        if command == INTERRUPT_COMMAND:
            interrupt_event.set()
        terminate_event.set()

    def wait_for_script() -> None:
        script_process.wait()
        terminate_event.set()

    for target in (relay_commands, wait_for_script):
        threading.Thread(target=target, daemon=True).start()
    terminate_event.wait()

    timeout = INTERRUPT_TIMEOUT_SECONDS if interrupt_event.is_set() else ORPHAN_TIMEOUT_SECONDS
    if terminate_process_group(script_process, timeout):
        return KILLED_EXIT_CODE
    if script_process.returncode < 0:
        return 128 - script_process.returncode
    return script_process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
