"""The app on a pseudo-terminal handles input identically however the connection batches its bytes."""

import itertools
import random
import re

import numpy as np
import pytest
from terminal import KEY_SEQUENCES, assert_terminal_restored, open_app

from hillcar_tui import load

SMALL_RUN_ARGUMENTS = ("--episodes", "3", "--bins", "6x6")
KEY_SCRIPTS = [
    "left left right space 2 1",
    "e e u u : redo enter",
    "s down down down down down escape",
    "? down q right",
    ": 4 é \x7f \x7f s e t t i n g s enter q 1",
    "y right escape y left i right escape 2",
    "e e e r up up down down down up left enter 1",
    "e r j 1 space 3 enter right enter 2",
    "left left i enter enter right",
    ": compare enter up enter \x15 \x1b[200~seeds=0\x1b[201~ escape left",
]
NEW_RUN_KEY_SCRIPTS = ["m down enter e", "y right right down left p enter space"]
"""These are sent first, since they replace the run and would hide the effect of earlier keys."""
NO_OP_SEQUENCES = [b"\x1b[M \x85!\x1b[M#\x85!", b"\x1b[<0;101;1M\x1b[<0;101;1m", b"\x1b[O\x1b[I"]
"""An X10 click and an SGR click on the header, and a focus change."""
CTRL_L = "\x0c"
X10_COORDINATE_OFFSET = 33


def encode_keys(key_script):
    return "".join(KEY_SEQUENCES.get(key, key) for key in key_script.split(" ")).encode()


def generate_input(seed):
    """Return every key script in a random order, each followed by a no-op sequence, and then "q"."""
    rng = random.Random(seed)
    key_scripts = rng.sample(NEW_RUN_KEY_SCRIPTS, len(NEW_RUN_KEY_SCRIPTS))
    key_scripts += rng.sample(KEY_SCRIPTS, len(KEY_SCRIPTS))
    return (
        b"".join(encode_keys(key_script) + rng.choice(NO_OP_SEQUENCES) for key_script in key_scripts) + b"q"
    )


def run_with_input(output_path, data, byte_delays=None):
    """Send `data` to the app, in one write or with `byte_delays`, and return the run that it saves."""
    with open_app(*SMALL_RUN_ARGUMENTS, "--save", output_path) as terminal:
        if byte_delays is None:
            terminal.send_keys(data)
        else:
            terminal.screen.write_process_input = lambda reply: terminal.send_delayed_bytes(
                reply.encode(), byte_delays
            )
            terminal.send_delayed_bytes(data, byte_delays)
        assert terminal.wait_for_exit() == 0
    return load(output_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_app_input_sent_byte_by_byte_gives_the_same_run_as_one_write(seed):
    rng = random.Random(seed)
    byte_delays = (0.15 if rng.random() < 0.005 else 0.001 for _ in itertools.count())
    data = generate_input(seed)

    batched_run = run_with_input("batched.npz", data)
    split_run = run_with_input("split.npz", data, byte_delays)

    assert batched_run.tick > 0
    assert batched_run.settings.method == "sarsa"
    assert batched_run.settings.alpha >= 0.3
    assert split_run.tick == batched_run.tick
    assert split_run.settings == batched_run.settings
    np.testing.assert_array_equal(split_run.tables.q, batched_run.tables.q)


@pytest.mark.slow
def test_rewind_with_typeahead_and_a_delayed_arrow_sequence_reaches_the_expected_step():
    with open_app(*SMALL_RUN_ARGUMENTS, "--save", "run.npz") as terminal:
        terminal.send_keys(encode_keys("e r j 1 space 7 enter enter 2"))
        terminal.wait_until("step 8/20")
        terminal.send_keys("r")
        terminal.wait_until(lambda: "rewind" in terminal.get_line(0))

        # Decoding the sequence's ESC as the Escape key would exit the mode.
        terminal.send_delayed_bytes(encode_keys("left"), delays=[0, 0.2, 0.2])
        terminal.wait_until("step 7/20")
        assert "rewind" in terminal.get_line(0)

        terminal.send_keys("enter")
        terminal.wait_until("u undo")
        terminal.wait_until_output_idle(0.1)
        terminal.wait_until(lambda: "rewind" not in terminal.get_line(0))
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
    assert load("run.npz").tick == 7


def open_help_with_x10_click(terminal):
    row = terminal.screen.lines - 1
    column = terminal.get_line(row).index("? help")
    assert X10_COORDINATE_OFFSET + column > 128, "the report must contain a non-ASCII byte"
    terminal.send_keys(b"\x1b[M " + bytes([X10_COORDINATE_OFFSET + column, X10_COORDINATE_OFFSET + row]))
    terminal.wait_until("Undo a step")


@pytest.mark.slow
def test_ctrl_l_with_and_without_a_dialog_redraws_an_overwritten_screen():
    with open_app(*SMALL_RUN_ARGUMENTS) as terminal:
        open_help_with_x10_click(terminal)

        for close_key in ("escape", "q"):  # The help dialog, and then the main screen.
            terminal.wait_until_output_idle(0.1)
            terminal.screen.alignment_display()  # Fills the screen with "E".
            terminal.send_keys(CTRL_L)
            terminal.wait_until(lambda: "EE" not in terminal.text)
            assert "hillcar" in terminal.get_line(0)
            terminal.send_keys(close_key)

        assert terminal.wait_for_exit() == 0


@pytest.mark.slow
def test_ctrl_c_directly_after_submitting_the_compare_prompt_exits_and_restores_the_terminal():
    with open_app(*SMALL_RUN_ARGUMENTS, size=(80, 24)) as terminal:
        for key, expected_text in (
            (":compare\r", "Compare, over"),
            ("enter", "enter open"),
            ("c", "Settings to vary"),
        ):
            terminal.send_keys(key)
            terminal.wait_until(expected_text)

        terminal.send_keys(b"\r\x03")

        assert terminal.wait_for_exit() == 0
        assert_terminal_restored(terminal)


@pytest.mark.slow
def test_app_leaves_the_kitty_keyboard_protocol_off_and_quits_on_a_cyrillic_ctrl_c():
    with open_app(*SMALL_RUN_ARGUMENTS) as terminal:
        terminal.send_keys(b"\x1b[1089;5u")

        assert terminal.wait_for_exit() == 0
        assert not re.search(rb"\x1b\[>\d+u", terminal.received)
