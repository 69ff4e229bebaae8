"""The app on a pseudo-terminal, under the conditions of SSH and tmux sessions."""

import os
import re
import signal
import subprocess
import time

import pytest
from terminal import HILLCAR_COMMAND, PseudoTerminal, assert_terminal_restored, open_app

from hillcar_tui import load
from hillcar_tui.cli.terminal_detection import detect_colour_depth
from hillcar_tui.formats.directories import list_autosaves

HILLCAR_SHELL_COMMAND = " ".join(HILLCAR_COMMAND)
CTRL_C = "\x03"


def load_autosaves():
    """Return the autosaved runs, newest first."""
    return [load(path) for _, path in list_autosaves()]


@pytest.mark.slow
@pytest.mark.parametrize(("size", "quit_key"), [((80, 24), "q"), ((120, 40), CTRL_C)])
def test_resume_after_training_and_quitting_opens_the_same_step(size, quit_key):
    with open_app(size=size) as terminal:
        terminal.assert_displayed("hillcar", "episode 1/10,000", "step 0/20", "Press")
        terminal.send_keys("left", "left")
        terminal.wait_until("−0.053")
        terminal.send_keys("f")
        terminal.wait_until("Greedy run: J = ")
        terminal.send_keys("space", "space", quit_key)
        assert terminal.wait_for_exit() == 0
        assert_terminal_restored(terminal)

    with open_app("--resume", size=size) as terminal:
        terminal.assert_displayed("episode 10,001", "step 2/20")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "environment", "expected_pattern", "forbidden_pattern"),
    [
        ([], {"COLORTERM": "truecolor"}, rb"48;2;", rb"48;5;"),
        ([], {"TERM": "alacritty"}, rb"48;5;", rb"48;2;"),
        ([], {"TERM": "linux"}, rb"[\[;]3[1-6][;m]", rb"8;[25];"),
        (["--colors", "256"], {"TERM": "xterm", "NO_COLOR": "1"}, rb"48;5;", rb"48;2;"),
        ([], {"NO_COLOR": "1"}, "▓".encode(), rb"8;[25];|[\[;][349][0-7][;m]"),
    ],
    ids=["truecolor", "256", "16", "option-overrides-no-color", "no-color"],
)
def test_app_output_at_each_colour_depth_uses_only_its_sgr_codes(
    arguments, environment, expected_pattern, forbidden_pattern
):
    with open_app(*arguments, env=environment, size=(80, 24)) as terminal:
        terminal.send_keys("e", "?")
        terminal.wait_until("Undo a step")

    output_without_positions = re.sub(rb"\[\d+;\d+H", b"", terminal.received)
    assert re.search(expected_pattern, terminal.received)
    assert not re.search(forbidden_pattern, output_without_positions)


@pytest.mark.parametrize(
    ("term", "expected_depth"),
    [("xterm", "16"), ("screen", "16"), ("xterm-ghostty", "256"), ("tmux-256color", "256")],
)
def test_colour_depth_without_an_option_is_detected_from_term(term, expected_depth):
    assert detect_colour_depth({}, {"TERM": term}) == expected_depth


@pytest.mark.parametrize(("options", "expected_depth"), [({}, "256"), ({"colors": "true"}, "true")])
def test_colour_depth_in_gnu_screen_is_true_colour_only_with_the_option(options, expected_depth):
    environment = {"TERM": "screen", "COLORTERM": "truecolor", "STY": "1.pts-0.host"}
    assert detect_colour_depth(options, environment) == expected_depth


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "environment"), [(["--ascii"], {}), ([], {"LANG": "C"}), ([], {"LC_ALL": "POSIX"})]
)
def test_app_output_in_ascii_mode_is_ascii_without_replacement_characters(arguments, environment):
    with open_app(*arguments, env=environment) as terminal:
        terminal.send_keys("e")
        terminal.wait_until("alpha")
        terminal.wait_until("***")
        assert "?" not in terminal.text.replace("? help", "")

        terminal.send_keys(":")
        terminal.wait_until("4 back, then forward")
        assert terminal.received.isascii()


@pytest.mark.slow
def test_resize_with_columns_and_lines_exported_follows_the_window_size():
    with open_app(env={"COLUMNS": "80", "LINES": "24"}) as terminal:
        terminal.assert_displayed("Start here")
        terminal.send_keys("t")

        terminal.resize(40, 10)
        terminal.wait_until("too small")

        terminal.resize(150, 50)
        terminal.wait_until(
            lambda: "training" in terminal.get_line(0)[130:] and "quit" in terminal.get_line(49)
        )


def test_app_without_a_terminal_exits_2_and_suggests_alternatives():
    result = subprocess.run(
        HILLCAR_COMMAND, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30
    )

    assert result.returncode == 2
    assert result.stdout == ""
    assert "ssh -t" in result.stderr
    assert "hillcar train" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command_template", ["TERM=dumb {}", "{} >out.txt", "{} </dev/null"])
def test_app_with_a_dumb_terminal_or_a_redirected_stream_exits_2(command_template):
    with PseudoTerminal(command_template.format(HILLCAR_SHELL_COMMAND), command=["sh", "-c"]) as terminal:
        assert terminal.wait_for_exit() == 2


@pytest.mark.slow
def test_app_with_redirected_stderr_invalid_input_and_no_replies_handles_keys():
    with open_app(
        f"{HILLCAR_SHELL_COMMAND} 2>errors.txt", command=["sh", "-c"], should_send_replies=False
    ) as terminal:
        terminal.send_keys(b"\xff", b"\x1b[M\xa0\xfe\xc3", "right")
        terminal.wait_until("step 1/20")

        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_output_blocked", [False, True])
def test_app_on_hangup_exits_and_autosaves_the_run(is_output_blocked):
    with open_app(should_send_replies=not is_output_blocked) as terminal:
        terminal.send_keys("left", "left", "left")
        terminal.wait_until("step 3/20")
        if is_output_blocked:
            terminal.send_keys("t", *"vz" * 40)
            time.sleep(1.5)  # The output is not read meanwhile, so the app's writes block.

        terminal.hang_up()

        assert terminal.process.wait(10) == 128 + signal.SIGHUP
    run = load_autosaves()[0]
    run.seek(3)
    assert run.path.actions.tolist() == [0, 0, 0]


@pytest.mark.slow
def test_app_on_sigterm_restores_the_terminal_and_saves_the_run():
    with open_app("--save", "run.npz") as terminal:
        terminal.send_keys("right")
        terminal.wait_until("step 1/20")

        terminal.process.terminate()

        assert terminal.wait_for_exit() == 128 + signal.SIGTERM
        assert_terminal_restored(terminal)
    assert load_autosaves()[0].tick == 1
    assert load("run.npz").tick == 1


@pytest.mark.slow
def test_autosave_with_concurrent_apps_saves_each_modified_run_separately():
    with open_app() as first_app, open_app("--seed", "1") as second_app, open_app() as unmodified_app:
        for terminal, step_count in ((first_app, 1), (second_app, 2), (unmodified_app, 0)):
            terminal.send_keys(*["left"] * step_count, "q")
            assert terminal.wait_for_exit() == 0

    assert [run.tick for run in load_autosaves()] == [2, 1]


@pytest.mark.slow
def test_app_with_an_unwritable_home_directory_still_trains_and_resumes(tmp_path):
    (tmp_path / "file").touch()
    unwritable_directory = str(tmp_path / "file" / "directory")
    environment = dict.fromkeys(
        ("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR"), unwritable_directory
    )
    environment["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"

    with open_app("--method", "value-iteration", env=environment) as terminal:
        terminal.send_keys("f")
        terminal.wait_until("z details")
        terminal.send_keys("z")
        terminal.wait_until("Converged after")
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0

    with open_app("--resume", env=environment) as terminal:
        terminal.wait_until("Converged after")


def measure_peak_backlog(terminal, seconds):
    """Return the maximum `pending_byte_count` during the next `seconds`."""
    peak_byte_count = 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        terminal.transfer_data()
        peak_byte_count = max(peak_byte_count, terminal.pending_byte_count)
    return peak_byte_count


@pytest.mark.slow
def test_app_output_at_500_kbit_stays_bounded_while_training_idle_and_stepping():
    with open_app(kbit=500) as terminal:
        terminal.wait_until_output_idle()
        terminal.send_keys(":", "speed", "enter", "down", "down", "enter", "t")
        assert measure_peak_backlog(terminal, seconds=3) < 40_000

        terminal.send_keys(":", "restart", "enter", *["right"] * 200)
        terminal.wait_until("step 200/20")
        terminal.wait_until_output_idle(1)
        byte_count_before_idle = len(terminal.received)
        terminal.transfer_data_for(1)
        assert len(terminal.received) == byte_count_before_idle

        terminal.send_keys(":", "restart", "enter", "left", "left")
        terminal.wait_until("step 2/20")
        terminal.wait_until_output_idle()
        byte_count_before_step = len(terminal.received)
        terminal.send_keys("left")
        terminal.wait_until("step 3/20")
        terminal.wait_until_output_idle()
        assert len(terminal.received) - byte_count_before_step <= 8192


@pytest.mark.slow
def test_train_command_on_sigint_saves_the_partial_run():
    with PseudoTerminal("train", "--episodes", "1e9", "--save", "partial.npz") as terminal:
        terminal.wait_until("Training")

        os.kill(terminal.process.pid, signal.SIGINT)

        assert terminal.wait_for_exit() == 128 + signal.SIGINT
    assert load("partial.npz").episodes > 0


@pytest.mark.slow
def test_save_option_after_resetting_the_loaded_run_does_not_overwrite_its_file(hillcar):
    hillcar("drive b4 --save original.npz")

    with open_app("--load", "original.npz", "--save", "original.npz") as terminal:
        terminal.send_keys(":", "restart", "enter", "space", "q")
        assert terminal.wait_for_exit() == 0
        terminal.assert_displayed("left original.npz as it was")

    assert load("original.npz").path.actions.tolist() == [0] * 4
