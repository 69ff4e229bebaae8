"""Pauses background compilation, so that the interface thread can acquire the GIL."""

import time

_resume_time = 0.0


def pause_compiler(seconds: float) -> None:
    """Pause the compiler for `seconds` from now, because it starves other threads of the GIL."""
    global _resume_time
    _resume_time = time.monotonic() + seconds


def wait_while_paused() -> None:
    remaining_seconds = _resume_time - time.monotonic()
    if remaining_seconds > 0:
        time.sleep(remaining_seconds)
