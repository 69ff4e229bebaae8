"""Time and memory for a large grid and a large recording, through the command line."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_command, print_result

SEED = 5
WALL_PROBABILITY = 0.12
GRID_METHOD_OPTIONS = (
    "value-iteration",
    "value-iteration --gamma 1",
    "policy-evaluation",
    "policy-iteration",
    "q-learning",
    "model-based",
)
RECORDING_METHODS = ("q-learning", "model-based", "direct-evaluation")


def write_random_grid(path, side_length):
    rng = np.random.default_rng(SEED)
    cells = np.where(rng.random((side_length, side_length)) < WALL_PROBABILITY, "#", ".").astype("U2")
    cells[0, -2:] = (".", "1")
    cells[1, -1] = "-1"
    cells[-1, :2] = ("S", ".")
    grid_text = "\n".join(map(" ".join, cells))
    path.write_text(f'gamma = 0.95\nnoise = 0.2\nstep_reward = -0.04\ngrid = """\n{grid_text}\n"""\n')


def write_random_transitions(path, transition_count):
    rng = np.random.default_rng(SEED)
    states = np.abs(rng.integers(-3, 4, transition_count + 1).cumsum()) % 2000
    actions = rng.choice(["left", "right", "wait"], transition_count)
    rewards = rng.normal(size=transition_count).round(3)
    transitions = zip(states[:-1], actions, rewards, states[1:], strict=True)
    lines = [
        f"s{state},{action},{reward},s{next_state}\n" for state, action, reward, next_state in transitions
    ]
    path.write_text("state,action,reward,next_state\n" + "".join(lines))


def report_command(label, *arguments):
    usage = min(measure_command(*arguments, "--json") for _ in range(2))
    print_result(f"{label} ({usage.seconds:.1f} s): peak memory", usage.peak_megabytes, "MB", at_most=1000)


def main():
    with tempfile.TemporaryDirectory() as directory:
        grid_path = Path(directory, "grid.toml")
        write_random_grid(grid_path, side_length=300)
        for options in GRID_METHOD_OPTIONS:
            report_command(
                f"300x300 grid, {options}", "train", "--world", grid_path, "--method", *options.split()
            )

        recording_path = Path(directory, "transitions.csv")
        write_random_transitions(recording_path, transition_count=1_000_000)
        for method in RECORDING_METHODS:
            report_command(
                f"1,000,000 transitions, {method}",
                "replay",
                recording_path,
                "--method",
                method,
                "--gamma",
                0.9,
            )
