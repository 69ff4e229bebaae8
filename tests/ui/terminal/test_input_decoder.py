"""Decoding the terminal's input bytes to events, for any split of the bytes into reads."""

import random

import pytest
from textual import events

from hillcar_tui.ui.terminal.driver import EventParser
from hillcar_tui.ui.terminal.input_decoder import InputDecoder

EVENTS_BY_INPUT = {
    b"q": ["q"],
    b"R": ["R"],
    b"2": ["2"],
    b"\r": ["enter"],
    b"\x03": ["ctrl+c"],
    b"\x1b[1089;5u": ["ctrl+c"],
    "α日".encode(): ["α", "日"],
    b"\xff": [],
    b"\x1bx": ["escape", "x"],
    b"\x1b\r": ["escape", "enter"],
    b"\x1b\x1b[A": ["escape", "up"],
    b"\x1b[D": ["left"],
    b"\x1bOP": ["f1"],
    b"\x1b[[A": ["f1"],
    b"\x1b[5~": ["pageup"],
    b"\x1b[1;5C": ["ctrl+right"],
    b"\x1b[27u": ["escape"],
    b"\x1b[2;13R": [("CursorPosition", 12, 1)],
    b"\x1b[<0;101;7M": [("MouseDown", 100, 6)],
    b"\x1b[32;101;7M": [("MouseDown", 100, 6)],
    b"\x1b[M \x85A": [("MouseDown", 100, 32)],
    b"\x1b[M#\xc3\xa9": [("MouseUp", 162, 136)],
    b"\x1b[M@\xff!": [("MouseMove", 222, 0)],
    b"\x1b[M`!!": [("MouseScrollUp", 0, 0)],
    b"\x1b[M \x00R": [],
    b"\x1b[I": ["AppFocus"],
    b"\x1b[O": ["AppBlur"],
    b"\x1b[?2026;2$y": ["TerminalSupportsSynchronizedOutput"],
    b"\x1b[?1;2c": [],
    b"\x1b[?64;1;2;6;9;15;16;17;18;21;22;28;29c": [],
    b"\x1b[99999999999u": [],
    b"\x1b]11;rgb:0000/0000/0000\x1b\\": [],
    b"\x1bP>|tmux 3.3a\x1b\\": [],
    "\x1b[200~qé\x1b[A\r\x1b[201~".encode(): [("Paste", "qé\r")],
    b"\x1b[200~a\x1b[2;1Rb\x1b[201~": [("CursorPosition", 0, 1), ("Paste", "ab")],
    b"\x1b[200~never ended\x03": ["ctrl+c"],
    b"\x1b[2;1\x1b[B": ["down"],
}
ESCAPE_TIMEOUT = object()
"""In place of a chunk of input: a delay after which a lone ESC is the Escape key."""


def summarize_event(message):
    """Return a key's name, or else the message's class name with its text or its position."""
    class_name = type(message).__name__
    if isinstance(message, events.Key):
        return message.key
    if isinstance(message, events.Paste):
        return class_name, message.text
    if isinstance(message, events.MouseEvent | events.CursorPosition):
        return class_name, message.x, message.y
    return class_name


def decode_events(*chunks):
    decoder = InputDecoder()
    parser = EventParser()
    tokens = []
    for chunk in chunks:
        if chunk is ESCAPE_TIMEOUT:
            tokens += decoder.flush_escape()
        else:
            tokens += decoder.decode_bytes(chunk)
    return [summarize_event(message) for token in tokens for message in parser.parse_token(token)]


def split_input(data, rng):
    """Split `data` into random chunks, with an ESCAPE_TIMEOUT after each that does not end in ESC."""
    chunks = []
    while data:
        chunk_length = rng.choice([1, 1, 2, 5, 100])
        chunks.append(data[:chunk_length])
        data = data[chunk_length:]
        if not chunks[-1].endswith(b"\x1b"):
            chunks.append(ESCAPE_TIMEOUT)
    return chunks


def test_decoder_with_randomly_split_input_gives_the_same_events():
    rng = random.Random(0)
    for _ in range(300):
        inputs = rng.choices(list(EVENTS_BY_INPUT), k=12)
        expected_events = [event for data in inputs for event in EVENTS_BY_INPUT[data]]
        chunks = split_input(b"".join(inputs), rng)

        assert decode_events(*chunks) == expected_events, chunks


@pytest.mark.parametrize(
    "sequence", [b"\x1b[2;13R", b"\x1b[M \x85A", b"\x1b[<0;101;7M", b"\x1b[D", b"\x1bOP"]
)
def test_decoder_with_a_timeout_after_the_escape_byte_still_decodes_the_sequence(sequence):
    assert decode_events(sequence[:1], ESCAPE_TIMEOUT, sequence[1:]) == ["escape", *EVENTS_BY_INPUT[sequence]]


@pytest.mark.parametrize(
    ("chunks", "expected_keys"),
    [([b"O", ESCAPE_TIMEOUT, b"q"], ["O", "q"]), ([b"2[A"], ["2", "left_square_bracket", "A"])],
)
def test_decoder_with_characters_after_the_escape_key_emits_them_as_keys(chunks, expected_keys):
    assert decode_events(b"\x1b", ESCAPE_TIMEOUT, *chunks) == ["escape", *expected_keys]


def test_decoder_after_random_bytes_still_emits_ctrl_c():
    rng = random.Random(0)
    for _ in range(500):
        random_bytes = bytes(rng.choices(b"\x1b\x1b\x1b[[[O]PM<;;:0129$?~uRt\\\xc3\xff\x00", k=40))
        assert decode_events(random_bytes, b"\x03")[-1] == "ctrl+c", random_bytes
