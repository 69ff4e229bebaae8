"""`hillcar watch` lets a script finish, or interrupts it so that its files are closed."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import homework
import pytest
from support import wait_for_process_exit

OPEN_OUTPUT_SOURCE = """\
import os, time
output = open("results.txt", "w")
output.write("buffered")
with open("pid.tmp", "w") as pid_file: pid_file.write(str(os.getpid()))
os.rename("pid.tmp", "pid")
"""
IGNORE_INTERRUPTS_SOURCE = "while True:\n    try: time.sleep(600)\n    except KeyboardInterrupt: pass"
C_LOOP_SOURCE = "import itertools; sum(itertools.repeat(1))"


@contextmanager
def start_watch_process(script_text):
    """Yield hillcar's process once the script has written its pid."""
    Path("homework.py").write_text(script_text)
    command = [sys.executable, "-m", "hillcar_tui", "watch", "homework.py", "--timeout", "600"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path("pid").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def wait_for_script_exit():
    pid = int(Path("pid").read_text())
    assert any(wait_for_process_exit(pid) for _ in range(5)), f"process {pid} is still running"


def test_watch_wrong_script_completes_untraced(hillcar):
    epilogue = (
        "import time\n"
        "while __hillcar__.is_tracing: time.sleep(0.01)\n"
        "train()\n"
        "output = open('results.csv', 'w')\n"
        "for episode in range(10_000): output.write(f'{episode}\\n')"
    )
    homework.write_script(mistake="no-discount", episodes=300, after=epilogue)

    result = hillcar.run_json("watch homework.py", code=1)

    assert result["mistake"] == "no-discount"
    assert result["updates"] == 6000
    assert result["error"] is None
    assert len(Path("results.csv").read_text().splitlines()) == 10_000


@pytest.mark.slow
def test_watch_slow_exit_handler_completes(hillcar):
    epilogue = "import atexit, time\natexit.register(lambda: (time.sleep(2.5), open('saved', 'w').close()))"
    homework.write_script(episodes=30, after=epilogue)

    assert hillcar.run_json("watch homework.py")["verdict"] == "right"
    assert Path("saved").exists()


@pytest.mark.slow
def test_watch_timeout_closes_files_and_reports_the_interrupt(hillcar):
    epilogue = "try: time.sleep(600)\nfinally: output.write(' and final')"
    Path("homework.py").write_text(OPEN_OUTPUT_SOURCE + epilogue)

    message = hillcar.run_expecting_error("watch homework.py --timeout 3")

    assert "it was interrupted" in message
    assert Path("results.txt").read_text() == "buffered and final"


@pytest.mark.slow
def test_watch_timeout_with_ignored_interrupt_flushes_files_and_reports_the_kill(hillcar):
    Path("homework.py").write_text(OPEN_OUTPUT_SOURCE + IGNORE_INTERRUPTS_SOURCE)

    message = hillcar.run_expecting_error("watch homework.py --timeout 3")

    assert "it was killed" in message
    assert Path("results.txt").read_text() == "buffered"
    wait_for_script_exit()


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_watch_signal_closes_files_and_reports_the_interrupt(signal_number):
    epilogue = "time.sleep(600)"
    with start_watch_process(f"import time; time.sleep(0.5)\n{OPEN_OUTPUT_SOURCE}{epilogue}") as process:
        process.send_signal(signal_number)
        _, error_output = process.communicate()

    wait_for_script_exit()
    assert "it was interrupted" in error_output
    assert Path("results.txt").read_text() == "buffered"


@pytest.mark.slow
def test_watch_sigkill_terminates_a_script_in_a_c_loop():
    with start_watch_process(OPEN_OUTPUT_SOURCE + C_LOOP_SOURCE) as process:
        time.sleep(0.2)  # An interrupt before the C loop would end the script without the kill.
        process.kill()

    wait_for_script_exit()


def test_watch_sigkill_closes_the_files_of_the_script():
    with start_watch_process(OPEN_OUTPUT_SOURCE + "time.sleep(600)") as process:
        process.kill()

    wait_for_script_exit()
    assert Path("results.txt").read_text() == "buffered"
