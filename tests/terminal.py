"""Runs the program on a pseudo-terminal, optionally with simulated bandwidth and latency."""

import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import pyte

HILLCAR_COMMAND = [sys.executable, "-m", "hillcar_tui"]
KEY_SEQUENCES = {
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    "space": " ",
    "enter": "\r",
    "escape": "\x1b",
}
DEFAULT_ENVIRONMENT = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLORTERM": ""}
PACKET_BYTES = 256
BYTES_PER_KILOBIT = 125
MODE_SEQUENCES = {
    "alternate screen": (b"[?1049h", b"[?1049l"),
    "hidden cursor": (b"[?25l", b"[?25h"),
    "mouse reporting": (b"[?1002h", b"[?1002l"),
}
"""The sequences that enable and disable each terminal mode that the app uses."""


class Packet(NamedTuple):
    arrival_time: float
    data: bytes


class PseudoTerminal:
    """An emulated terminal behind a connection with an unbounded buffer, as with SSH.

    `kbit` is the output bandwidth in kbit/s, or None for no limit. `round_trip_seconds` is the latency.
    Without `should_send_replies`, the terminal ignores queries such as the cursor position.
    """

    def __init__(
        self,
        *arguments,
        size=(120, 40),
        env=None,
        kbit=None,
        round_trip_seconds=0.0,
        should_send_replies=True,
        command=HILLCAR_COMMAND,
    ):
        self.screen = pyte.Screen(*size)
        if should_send_replies:
            self.screen.write_process_input = self.send_keys
        self.received = bytearray()
        self._parser = pyte.ByteStream(self.screen)
        self._bytes_per_second = kbit * BYTES_PER_KILOBIT if kbit else float("inf")
        self._one_way_delay = round_trip_seconds / 2
        self._transmission_end_time = 0.0
        self._output_packets = deque()
        self._input_packets = deque()
        self._master_fd, self.slave_fd = os.openpty()
        self.resize(*size)
        self.initial_attributes = termios.tcgetattr(self.slave_fd)
        self.start_time = time.monotonic()
        self.process = subprocess.Popen(
            [*command, *arguments],
            stdin=self.slave_fd,
            stdout=self.slave_fd,
            stderr=self.slave_fd,
            env=os.environ | DEFAULT_ENVIRONMENT | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.slave_fd)

    def hang_up(self):
        """Close the master side, which sends SIGHUP to the process."""
        if self._master_fd is not None:
            os.close(self._master_fd)
            self._master_fd = None

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._master_fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def send_keys(self, *keys):
        """Send each of `keys`, which is a name in KEY_SEQUENCES, literal text or bytes."""
        for key in keys:
            data = key if isinstance(key, bytes) else KEY_SEQUENCES.get(key, key).encode()
            self._input_packets.append(Packet(time.monotonic() + self._one_way_delay, data))
        self._deliver_input()

    def send_delayed_bytes(self, data, delays):
        """Send each byte of `data` after the next of `delays`, in seconds. Later input queues behind them."""
        arrival_time = self._input_packets[-1].arrival_time if self._input_packets else time.monotonic()
        for byte, delay in zip(data, delays, strict=False):
            arrival_time += delay
            self._input_packets.append(Packet(arrival_time, bytes([byte])))

    def get_line(self, row):
        return "".join(self.screen.buffer[row][column].data for column in range(self.screen.columns))

    @property
    def text(self):
        return "\n".join(map(self.get_line, range(self.screen.lines)))

    def assert_displayed(self, *expected_texts):
        screen_text = self.text
        for text in expected_texts:
            assert text in screen_text, f"{text!r} is not displayed:\n{screen_text}"

    @property
    def pending_byte_count(self):
        """The number of bytes that the process has written and the screen has not received."""
        return sum(len(packet.data) for packet in self._output_packets)

    def transfer_data(self):
        """Deliver the packets that are due in both directions. Return whether the screen received any."""
        self._read_output()
        self._deliver_input()
        return self._deliver_output()

    def _read_output(self):
        readable_fds, _, _ = select.select([self._master_fd], [], [], 0.001)
        if not readable_fds:
            return
        with suppress(OSError):
            data = os.read(self._master_fd, 65536)
            self._transmission_end_time = max(self._transmission_end_time, time.monotonic())
            for start in range(0, len(data), PACKET_BYTES):
                payload = data[start : start + PACKET_BYTES]
                self._transmission_end_time += len(payload) / self._bytes_per_second
                self._output_packets.append(
                    Packet(self._transmission_end_time + self._one_way_delay, payload)
                )

    def _deliver_input(self):
        if self._master_fd is not None:
            for data in _pop_arrived_data(self._input_packets):
                os.write(self._master_fd, data)

    def _deliver_output(self):
        data = b"".join(_pop_arrived_data(self._output_packets))
        self.received += data
        self._parser.feed(data)
        return bool(data)

    def transfer_data_for(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.transfer_data()

    def wait_until(self, condition, timeout=60):
        """Wait for `condition`, a predicate or an expected screen text. Return the elapsed seconds."""
        start_time = time.monotonic()
        is_predicate = callable(condition)
        is_met = condition if is_predicate else lambda: condition in self.text
        should_check = True
        while not (should_check and is_met()):
            # Rendering the screen's text is slow, so a text is searched for only after new output.
            should_check = self.transfer_data() or is_predicate
            if time.monotonic() - start_time > timeout:
                raise TimeoutError(f"timed out after {timeout} s waiting for {condition!r}:\n{self.text}")
        return time.monotonic() - start_time

    def wait_until_output_idle(self, seconds=0.5):
        """Wait until no output is pending and none has arrived for `seconds`."""
        last_output_time = time.monotonic()
        while time.monotonic() - last_output_time < seconds or self._output_packets:
            if self.transfer_data():
                last_output_time = time.monotonic()

    def wait_for_exit(self):
        """Wait for the process to exit, read its remaining output, and return its exit code."""
        self.wait_until(lambda: self.process.poll() is not None)
        self.transfer_data_for(0.05)
        return self.process.returncode


def _pop_arrived_data(packets):
    while packets and packets[0].arrival_time <= time.monotonic():
        yield packets.popleft().data


def open_app(*arguments, **options):
    """Start the app, and return its `PseudoTerminal` once the first frame is displayed."""
    terminal = PseudoTerminal(*arguments, **options)
    last_row = terminal.screen.lines - 1
    terminal.wait_until(lambda: "paused" in terminal.get_line(0) and "help" in terminal.get_line(last_row))
    return terminal


def assert_terminal_restored(terminal):
    """Assert that the process restored the terminal's attributes and modes, and printed no traceback."""
    output = terminal.received
    assert termios.tcgetattr(terminal.slave_fd) == terminal.initial_attributes, "termios attributes differ"
    for mode, (enable_sequence, disable_sequence) in MODE_SEQUENCES.items():
        assert output.rfind(disable_sequence) > output.rfind(enable_sequence), f"{mode} is still enabled"
    assert b"Traceback" not in output, terminal.text
