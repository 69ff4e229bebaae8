"""Watching a script and reloading an update rule, in the app on a pseudo-terminal."""

import os
import signal
from pathlib import Path

import homework
import pytest
from support import wait_for_process_exit
from terminal import PseudoTerminal, assert_terminal_restored, open_app

SCRIPT_PROLOGUE = "import os; print('\\x1b[2J' * 999); open('pid', 'w').write(str(os.getpid()))"
"""Prints clear-screen sequences, and writes the script's process id to the file "pid"."""
APPENDING_SCRIPT = """\
import time
output = open("results.txt", "a")
output.write("row\\n")
open("started_{run}", "w").close()
time.sleep(600)
"""


def read_script_pid():
    return int(Path("pid").read_text())


@pytest.mark.slow
def test_watch_with_a_faulty_script_pauses_at_the_first_wrong_update_and_reruns_after_each_edit():
    wrong_update_number = homework.find_first_wrong_update(homework.collect_update_log(mistake="no-discount"))
    homework.write_script(mistake="no-discount", imports=SCRIPT_PROLOGUE)
    with PseudoTerminal("watch", "homework.py", size=(80, 24)) as terminal:
        terminal.wait_until(f"Update {wrong_update_number} (episode")
        terminal.wait_until("paused")
        terminal.assert_displayed("(no-discount)", "homework.py:24  Q[i][j]", "is not our")
        terminal.send_keys("u")
        terminal.wait_until("agrees")
        terminal.send_keys("f")  # Finishing also pauses at the wrong update.
        terminal.wait_until(f"Update {wrong_update_number} (episode")

        Path("homework.py").write_text("\n\nQ = (")
        terminal.wait_until("line 3: SyntaxError")

        homework.write_script(imports=SCRIPT_PROLOGUE, after="while True: pass")
        terminal.wait_until("So far right: all 2,000 updates")
        terminal.wait_until("playing")
        terminal.send_keys("space", "r", "end")
        terminal.wait_until("episode 100/")

        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
        assert_terminal_restored(terminal)
    assert wait_for_process_exit(read_script_pid())
    assert b"\x1b[2J" * 9 not in terminal.received


@pytest.mark.slow
def test_watch_when_the_app_is_killed_terminates_the_script():
    Path("homework.py").write_text(f"{SCRIPT_PROLOGUE}\nwhile True: pass")
    with PseudoTerminal("watch", "homework.py") as terminal:
        terminal.wait_until("has made no update yet")
        terminal.wait_until(lambda: Path("pid").exists() and Path("pid").read_text())

        os.kill(terminal.process.pid, signal.SIGKILL)

        assert wait_for_process_exit(read_script_pid())


@pytest.mark.slow
def test_app_quit_with_running_script_closes_its_files_and_reports_the_interruption():
    Path("homework.py").write_text(APPENDING_SCRIPT.format(run=1))
    with PseudoTerminal("watch", "homework.py") as terminal:
        terminal.wait_until("has made no update yet")
        terminal.wait_until(Path("started_1").exists)

        terminal.send_keys("q")

        assert terminal.wait_for_exit() == 0
    assert Path("results.txt").read_text() == "row\n"
    assert b"it was interrupted" in terminal.received


@pytest.mark.slow
def test_app_reload_with_running_script_closes_its_files_before_the_next_run():
    Path("homework.py").write_text(APPENDING_SCRIPT.format(run=1))
    with PseudoTerminal("watch", "homework.py", size=(120, 40)) as terminal:
        terminal.wait_until("has made no update yet")
        terminal.wait_until(Path("started_1").exists)

        Path("homework.py").write_text(APPENDING_SCRIPT.format(run=22))

        terminal.wait_until(Path("started_22").exists)
        assert Path("results.txt").read_text() == "row\n"
        terminal.wait_until("it was interrupted")


def write_rule(expression):
    Path("rule.py").write_text(f"def update(r):\n    return {expression}\n")


@pytest.mark.slow
def test_rule_reload_after_invalid_edits_preserves_the_run_and_retrains_once_valid():
    write_rule("2 * r")
    with open_app("--method", "rule.py", "--episodes", "30", size=(80, 24)) as terminal:
        terminal.send_keys("left")
        terminal.wait_until("return 2 *")

        for expression, expected_error in (("(", "line 2: SyntaxError"), ("r.x", "line 2: AttributeError")):
            write_rule(expression)
            terminal.wait_until(expected_error)
            terminal.assert_displayed("step 1/20", "Q(9,9, back) = −1")

        write_rule("3 * r")
        terminal.wait_until("episode 30/30")

        terminal.send_keys(":", "previous run", "enter")
        terminal.wait_until("return 2 *")


@pytest.mark.slow
def test_rule_reload_after_editing_a_sibling_module_retrains():
    Path("constants.py").write_text("SCALE = 2\n")
    Path("rule.py").write_text("from constants import SCALE\ndef update(r):\n    return SCALE * r\n")
    with open_app("--method", "rule.py", "--episodes", "30", size=(80, 24)) as terminal:
        terminal.send_keys("left")
        terminal.wait_until("step 1/20")

        Path("constants.py").write_text("SCALE = 30\n")

        terminal.wait_until("episode 30/30")
