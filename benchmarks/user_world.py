"""Time and memory to load a world of a million outcomes, in each file format."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_command, print_result

STATE_COUNT = 50_000
ACTION_COUNT = 4
OUTCOMES_PER_ACTION = 5
DENSE_STATE_COUNT = 500
PYTHON_WORLD = f"""\
start = 0
def actions(state):
    return ("a", "b", "c", "d")
def outcomes(state, action):
    return [(0.2, (state * 7 + ord(action) * k + 1) % {STATE_COUNT}, k) for k in range({OUTCOMES_PER_ACTION})]
"""


def write_table_world(path, rng):
    probabilities = rng.dirichlet(np.ones(OUTCOMES_PER_ACTION), STATE_COUNT * ACTION_COUNT).ravel().tolist()
    next_states = rng.integers(STATE_COUNT, size=len(probabilities)).tolist()
    rewards = rng.normal(size=len(probabilities)).tolist()
    lines = ["state,action,next_state,probability,reward"]
    for index, (state, action, _) in enumerate(np.ndindex(STATE_COUNT, ACTION_COUNT, OUTCOMES_PER_ACTION)):
        lines.append(f"s{state},a{action},s{next_states[index]},{probabilities[index]},{rewards[index]:.3f}")
    path.write_text("\n".join(lines))


def write_matrix_world(path, rng):
    transitions = rng.dirichlet(np.ones(DENSE_STATE_COUNT), (ACTION_COUNT, DENSE_STATE_COUNT))
    np.savez(path, P=transitions, R=rng.normal(size=(DENSE_STATE_COUNT, ACTION_COUNT)))


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        write_table_world(Path(directory, "world.csv"), rng)
        write_matrix_world(Path(directory, "world.npz"), rng)
        Path(directory, "world.py").write_text(PYTHON_WORLD)
        for path in sorted(Path(directory).iterdir()):
            usage = min(
                measure_command("train", "--world", path, "--episodes", 0, "--steps", 1) for _ in range(2)
            )
            label = f"a million outcomes from {path.name}, to the end of the command"
            print_result(label, usage.seconds, "s", at_most=3)
            print_result("  peak memory", usage.peak_megabytes, "MB", at_most=500)
