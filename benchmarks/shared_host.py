"""The CPU time and memory that one student uses on a shared machine while watching `t` on the hill."""

import re
import time

from benchmarks.harness import open_idle_app, print_result, read_cpu_seconds, read_process_file
from benchmarks.slow_link import CURSOR_QUERY

FRAME_COUNT_SECONDS = 10


def read_memory_megabytes(terminal):
    """Return the resident memory, and the part of it that no other process shares."""
    fields = re.findall(r"(\w+): +(\d+) kB", read_process_file(terminal, "smaps_rollup"))
    megabytes = {name: int(kilobytes) / 1024 for name, kilobytes in fields}
    return megabytes["Rss"], megabytes["Private_Clean"] + megabytes["Private_Dirty"]


def measure_training_animation(terminal):
    """Return the CPU fraction from `t` to the verdict, and the frame rate after the first slow episodes."""
    start_time = time.monotonic()
    initial_cpu_seconds = read_cpu_seconds(terminal)
    terminal.send_keys("t")
    terminal.transfer_data_for(6)

    initial_frame_count = terminal.received.count(CURSOR_QUERY)
    terminal.transfer_data_for(FRAME_COUNT_SECONDS)
    frame_rate = (terminal.received.count(CURSOR_QUERY) - initial_frame_count) / FRAME_COUNT_SECONDS

    terminal.wait_until("Greedy run: J")
    cpu_fraction = (read_cpu_seconds(terminal) - initial_cpu_seconds) / (time.monotonic() - start_time)
    return cpu_fraction, frame_rate


def main():
    with open_idle_app():  # A second student, whose process shares the libraries' pages.
        for columns, rows in ((80, 24), (120, 40)):
            with open_idle_app("--seed", "77", size=(columns, rows)) as terminal:
                cpu_fraction, frame_rate = measure_training_animation(terminal)
                resident_megabytes, private_megabytes = read_memory_megabytes(terminal)
            print_result(f"watching t at {columns}x{rows}: processor", 100 * cpu_fraction, "%", at_most=15)
            print_result("  frame rate", frame_rate, "frames/s", at_least=25)
            print_result(
                f"  private memory (of {resident_megabytes:.0f} MB resident)", private_megabytes, "MB"
            )
