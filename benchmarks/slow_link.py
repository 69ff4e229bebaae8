"""Frame rate, key latency and bytes sent while the app trains at 120x40 behind a simulated link."""

import time
from statistics import median
from typing import NamedTuple

from benchmarks.harness import measure_cpu_fraction, open_idle_app, print_result, time_call

CURSOR_QUERY = b"[6n"
"""The app sends this after each frame."""
SAMPLE_INTERVAL_SECONDS = 0.02
FRAME_COUNT_SECONDS = 4
PHYSICS_HEADING = "The physics step"
DRIVE_KEYS = [*["left"] * 4, *["right"] * 16]


class LinkProfile(NamedTuple):
    name: str
    kbit: int | None
    round_trip_seconds: float
    max_latency_ms: int
    min_frame_rate: int | None


LINK_PROFILES = (
    LinkProfile("local", None, 0, max_latency_ms=100, min_frame_rate=25),
    LinkProfile("1 Mbit/s", 1000, 0, max_latency_ms=150, min_frame_rate=8),
    LinkProfile("1 Mbit/s, 200 ms round trip", 1000, 0.2, max_latency_ms=350, min_frame_rate=8),
    LinkProfile("256 kbit/s", 256, 0, max_latency_ms=500, min_frame_rate=None),
)


def read_heatmap_cells(terminal):
    return [[terminal.screen.buffer[row][column] for column in range(66, 106)] for row in range(2, 22)]


def measure_frame_rate(terminal):
    """Return how many times a second the heatmap changes."""
    frame_count = 0
    previous_cells = None
    last_sample_time = 0.0
    last_query_count = terminal.received.count(CURSOR_QUERY)
    start_time = time.monotonic()
    while time.monotonic() - start_time < FRAME_COUNT_SECONDS:
        terminal.transfer_data()
        query_count = terminal.received.count(CURSOR_QUERY)
        # tmux does not forward the queries, so the screen is then sampled on a timer.
        is_timer_due = (
            query_count < 5
            and time.monotonic() - last_sample_time > SAMPLE_INTERVAL_SECONDS
            and not terminal.pending_byte_count
        )
        if query_count > last_query_count or is_timer_due:
            last_sample_time = time.monotonic()
            last_query_count = query_count
            cells = read_heatmap_cells(terminal)
            if cells != previous_cells:
                frame_count += 1
            previous_cells = cells
    return frame_count / FRAME_COUNT_SECONDS


def measure_key_latencies(terminal):
    """Return the milliseconds that each of 12 presses of `h` takes to show or hide the physics step."""
    latencies = []
    for is_expected in (True, False) * 6:
        terminal.send_keys("h")
        seconds = terminal.wait_until(
            lambda is_expected=is_expected: (PHYSICS_HEADING in terminal.text) == is_expected
        )
        latencies.append(seconds * 1e3)
        terminal.transfer_data_for(0.13)
    return latencies


def report_training_responsiveness(label, terminal, max_latency_ms=None, min_frame_rate=None):
    with terminal:
        terminal.send_keys("t")
        terminal.transfer_data_for(6)
        frame_rate = measure_frame_rate(terminal)
        latencies = measure_key_latencies(terminal)
    print_result(f"{label}: heatmap", frame_rate, "frames/s", at_least=min_frame_rate)
    latency_label = f"  key to screen, slowest of 12 (median {median(latencies):.0f})"
    print_result(latency_label, max(latencies), "ms", at_most=max_latency_ms)


def measure_key_kilobytes(terminal, key):
    initial_byte_count = len(terminal.received)
    terminal.send_keys(key)
    terminal.wait_until_output_idle(0.2)
    return (len(terminal.received) - initial_byte_count) / 1024


def report_bytes_sent():
    with open_idle_app() as terminal:
        step_sizes = [measure_key_kilobytes(terminal, key) for key in DRIVE_KEYS]
        measure_key_kilobytes(terminal, "f")
        step_sizes += [measure_key_kilobytes(terminal, key) for key in DRIVE_KEYS]
        label = f"a step by hand, largest of 40 (median {median(step_sizes):.1f})"
        print_result(label, max(step_sizes), "KB", at_most=4)

        terminal.transfer_data_for(3)
        initial_byte_count = len(terminal.received)
        print_result("idle: processor", 100 * measure_cpu_fraction(terminal, 10), "%", at_most=1)
        print_result("idle: sent in 10 s", len(terminal.received) - initial_byte_count, "bytes", at_most=0)


def main():
    for bins in ("20x20", "150x100"):
        for link in LINK_PROFILES:
            terminal = open_idle_app(
                "--bins", bins, kbit=link.kbit, round_trip_seconds=link.round_trip_seconds
            )
            report_training_responsiveness(
                f"{bins}, {link.name}", terminal, link.max_latency_ms, link.min_frame_rate
            )
    report_bytes_sent()
    with open_idle_app() as terminal:
        terminal.send_keys("t")
        print_result("t, from the key to the verdict", terminal.wait_until("Result"), "s")
    with open_idle_app(should_send_replies=False) as terminal:
        terminal.send_keys("t")
        time.sleep(6)  # Nothing is read, so the app's writes block.
        terminal.hang_up()
        label = "from a hang-up on a stalled link to the end of the process"
        print_result(label, time_call(terminal.process.wait), "s", at_most=2)
