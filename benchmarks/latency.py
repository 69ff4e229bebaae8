"""The latency of rewinding, what-if, saving and key presses in the app."""

import random
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    open_idle_app,
    print_result,
    read_peak_megabytes,
    time_call,
    time_interleaved,
)
from hillcar_tui import load, save
from tests.support import create_trained_run

HEADER_ROWS = [0]
HEATMAP_ROWS = range(2, 22)
ALL_ROWS = range(40)
WHAT_IF_ROW_OFFSETS = {"α": 0, "the grid": 4, "the force": 2}
"""How many rows below the previous setting each one is."""
KEY_SEQUENCES = {
    "a step": ["space"],
    "undo": ["u"],
    "a view": ["v"],
    "help": ["?"],
    "settings": ["escape", "s"],
    "the method list": ["escape", "m"],
    "a change of method": ["down", "enter"],
    "a change of world": ["w", "down", "down", "enter"],
    "reset": ["space", ":", "restart", "enter"],
}


def measure_key_latency(terminal, keys, rows):
    """Return the milliseconds from the last of `keys` until any of the screen's `rows` changes."""
    terminal.send_keys(*keys[:-1])
    terminal.wait_until_output_idle(0.3)
    initial_lines = list(map(terminal.get_line, rows))
    terminal.send_keys(keys[-1])
    return 1e3 * terminal.wait_until(lambda: list(map(terminal.get_line, rows)) != initial_lines)


def rewind_and_snapshot(run, episode, step):
    run.rewind(episode, step)
    run.create_snapshot()


def report_rewind_latency():
    rng = random.Random(1)
    for episodes, target in ((10_000, 50), (10_000_000, 200)):
        run = create_trained_run(seed=77, episodes=episodes)
        latencies = [
            1e3 * time_call(partial(rewind_and_snapshot, run, rng.randint(1, episodes), rng.randint(1, 20)))
            for _ in range(40)
        ]
        label = f"slowest of 40 jumps in {episodes:,} episodes (median {median(latencies):.1f})"
        print_result(label, max(latencies), "ms", at_most=target)


def report_storage_latency():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "run.npz")
        operations = {"save": partial(save, create_trained_run(), path), "load": partial(load, path)}
        for name, seconds in time_interleaved(operations, rounds=9).items():
            print_result(f"{name} the assignment", seconds * 1e3, "ms", at_most=50)


def report_key_latency():
    with open_idle_app("--seed", "77") as terminal:
        terminal.send_keys("y")
        terminal.wait_until("Greedy run: J")
        for setting, row_offset in WHAT_IF_ROW_OFFSETS.items():
            terminal.send_keys(*["down"] * row_offset)
            latencies = [
                measure_key_latency(terminal, [key], HEATMAP_ROWS)
                for key in ("right", "right", "left", "left", "left")
            ]
            label = f"what-if on {setting}: key to new heatmap, median"
            print_result(label, median(latencies), "ms", at_most=100)

        terminal.send_keys("enter", "r")
        latencies = [measure_key_latency(terminal, ["pageup"], HEADER_ROWS) for _ in range(9)]
        print_result("rewind in the app: key to screen, median", median(latencies), "ms", at_most=100)

        terminal.send_keys("enter")
        for name, keys in KEY_SEQUENCES.items():
            latency = measure_key_latency(terminal, keys, ALL_ROWS)
            print_result(f"key to screen: {name}", latency, "ms", at_most=100)


def report_long_training_memory():
    with open_idle_app("--episodes", "1e7") as terminal:
        terminal.send_keys("f")
        seconds = terminal.wait_until("Greedy run: J", timeout=300)
        label = f"the app, 10,000,000 episodes ({seconds:.1f} s): peak memory"
        print_result(label, read_peak_megabytes(terminal), "MB", at_most=300)


def main():
    report_rewind_latency()
    report_storage_latency()
    report_key_latency()
    report_long_training_memory()
