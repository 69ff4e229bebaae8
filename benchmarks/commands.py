"""Start-up and total times of the hillcar program, with an empty compile cache and a warm one."""

import tempfile
import time
from functools import partial
from statistics import median

from benchmarks.harness import measure_command, open_idle_app, print_result
from tests.terminal import PseudoTerminal

WARM_TARGET_SECONDS = {
    "--help": 0.15,
    "drive b4 f16": 0.5,
    "worksheet water-park": 0.5,
    "worksheet pacman": 0.5,
    "train": 1,
}
COLD_CASES = {
    "hillcar train": ("train", 1.5),
    "training on the cliff": ("train --world cliff --method sarsa", 0.6),
    "training in the Pacman maze": ("train --world pacman-maze", 3),
    "a sweep of three methods": ("sweep --world cliff --seeds 20 --vary method=q-learning,sarsa,double-q", 3),
}
"""Each label's command and target in seconds."""


def measure_app_startup(env):
    """Return the seconds to the first frame, and the latencies of the first and the slowest of 20 keys."""
    with PseudoTerminal(env=env) as terminal:
        terminal.wait_until(lambda: "help" in terminal.get_line(39))
        first_frame_seconds = time.monotonic() - terminal.start_time
        latencies = []
        for step in range(1, 21):  # These keys span the background compilation.
            terminal.send_keys("right")
            latencies.append(terminal.wait_until(lambda step=step: f"step {step}/" in terminal.get_line(0)))
            terminal.transfer_data_for(0.15)
    return first_frame_seconds, latencies[0], max(latencies)


def time_training_after_method_change(env):
    with open_idle_app(env=env) as terminal:
        terminal.send_keys("m")
        terminal.wait_until("dyna-q")
        terminal.send_keys("down", "enter")
        terminal.wait_until(lambda: "SARSA" in terminal.get_line(0))
        terminal.send_keys("f")
        return terminal.wait_until(lambda: "10,000/10,000" in terminal.get_line(0))


def sample_with_empty_cache(measure):
    """Return three results of `measure(env=...)`, each with its own empty compile cache."""
    samples = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as directory:
            samples.append(measure(env={"NUMBA_CACHE_DIR": directory, "XDG_CACHE_HOME": directory}))
    return samples


def main():
    for command, target in WARM_TARGET_SECONDS.items():
        measure_command(*command.split())
        seconds = median(measure_command(*command.split()).seconds for _ in range(7))
        print_result(f"hillcar {command}", seconds, "s", at_most=target)
    for label, (command, target) in COLD_CASES.items():
        samples = sample_with_empty_cache(partial(measure_command, *command.split()))
        seconds = median(usage.seconds for usage in samples)
        print_result(f"{label}, nothing compiled yet", seconds, "s", at_most=target)

    seconds = median(sample_with_empty_cache(time_training_after_method_change))
    print_result("f just after a change of method, nothing compiled yet", seconds, "s", at_most=1.5)
    samples = sample_with_empty_cache(measure_app_startup)
    first_frame_seconds, first_latency, max_latency = map(median, zip(*samples, strict=True))
    print_result("first frame, nothing compiled yet", first_frame_seconds, "s", at_most=0.7)
    print_result("  the first key", first_latency * 1e3, "ms", at_most=100)
    print_result("  the slowest of 20 keys while it compiles", max_latency * 1e3, "ms", at_most=100)

    for episodes in (10_000, 10_000_000):
        usage = measure_command("train", "--episodes", episodes)
        label = f"hillcar train, {episodes:,} episodes ({usage.seconds:.1f} s): peak memory"
        print_result(label, usage.peak_megabytes, "MB", at_most=300)
