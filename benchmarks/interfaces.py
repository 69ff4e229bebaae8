"""Each feature through Python, the command line and the app, at a typical size and at ten times that.

Python's time excludes start-up. The command's and the app's run from process start to the result. Each job
runs once before it is timed, so no time includes compilation.
"""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hillcar_tui
from benchmarks.harness import (
    ResourceUsage,
    measure_command,
    read_peak_megabytes,
    time_interleaved,
)
from benchmarks.user_code import RULE_SOURCE
from tests import homework
from tests.student import train_student_table
from tests.support import create_trained_run
from tests.terminal import PseudoTerminal

SEED = 31337


class BenchmarkJob(NamedTuple):
    """One job in each interface that supports it."""

    command_arguments: list[object]
    python_call: Callable[[], object] | None = None
    app_arguments: list[object] | None = None
    app_keys: tuple[str, ...] = ()
    completion_texts: tuple[str, ...] = ("Greedy run", "Result")
    """The app has finished once it shows any of these."""


def write_file(name, text):
    Path(name).write_text(text)
    return name


def write_random_world(state_count):
    rng = np.random.default_rng(SEED)
    rows = (
        f"s{state},{action},s{rng.integers(state_count)},{probability},{rng.normal():.2f}"
        for state in range(state_count)
        for action in "abcd"
        for probability in (0.5, 0.25, 0.25)
    )
    return write_file("world.csv", "\n".join(["state,action,next_state,probability,reward", *rows]))


def write_update_log(episodes):
    rows = (",".join(map(str, row[:5])) for row in homework.collect_update_log(episodes=episodes))
    return write_file("log.csv", "\n".join(["episode,x,xdot,u,new_q", *rows]))


def format_scaled_bins(scale, x_bins, xdot_bins):
    """Return a value of --bins with `scale` times as many cells."""
    return f"{round(x_bins * math.sqrt(scale))}x{round(xdot_bins * math.sqrt(scale))}"


def create_training_job(**settings):
    options = [f"--{name}={value}" for name, value in {"seed": SEED, **settings}.items()]
    return BenchmarkJob(
        command_arguments=["train", *options],
        python_call=lambda: create_trained_run(seed=SEED, **settings).tables,
        app_arguments=options,
        app_keys=("f",),
    )


def create_check_job(path):
    return BenchmarkJob(
        command_arguments=["check", path],
        python_call=lambda: hillcar_tui.check(path),
        app_arguments=["check", path, "--app"],
        completion_texts=("Right",),
    )


def create_class_check_job(student_count):
    directory = Path(f"class-of-{student_count}")
    directory.mkdir()
    for index in range(student_count):
        np.save(directory / f"{index}.npy", train_student_table(seed=SEED + index % 10))
    return create_check_job(directory)._replace(app_arguments=None)


def create_watch_job(episodes):
    script = homework.write_script(episodes=episodes)
    return BenchmarkJob(
        command_arguments=["watch", script, "--json"],
        app_arguments=["watch", script],
        completion_texts=(f"{20 * episodes:,} updates",),
    )


def create_replay_job(step_count):
    episode_length = 50
    episode_count = step_count // episode_length
    states = np.random.default_rng(SEED).integers(200, size=step_count + 1)
    rows = (
        f"{step // episode_length},s{states[step]},a{step % 3},{step % 7 - 3},s{states[step + 1]}"
        for step in range(step_count)
    )
    path = write_file("transitions.csv", "\n".join(["episode,state,action,reward,next_state", *rows]))
    return BenchmarkJob(
        command_arguments=["replay", path],
        python_call=lambda: hillcar_tui.replay(path).train(),
        app_arguments=["replay", path, "--app"],
        app_keys=("f",),
        completion_texts=(f"{episode_count:,}/{episode_count:,}",),
    )


def create_load_job(episodes):
    path = f"{episodes}.npz"
    hillcar_tui.save(create_trained_run(seed=SEED, episodes=episodes), path)
    return BenchmarkJob(
        command_arguments=["train", "--load", path],
        python_call=lambda: hillcar_tui.load(path).tables,
        app_arguments=["--load", path],
        completion_texts=(f"{episodes:,}/{episodes:,}",),
    )


def create_error_curve_job(episodes):
    training_job = create_training_job(world="cliff", episodes=episodes)
    return BenchmarkJob(
        command_arguments=[*training_job.command_arguments, "--measure=error"],
        app_arguments=training_job.app_arguments,
        app_keys=("f", "V", "end", "up", "enter"),
        completion_texts=("━error",),
    )


def create_sweep_job(seed_count):
    methods = ["n-step-sarsa", "q-lambda", "dyna-q"]
    options = ["--world=dyna-maze", f"--seeds={seed_count}", f"--vary=method={','.join(methods)}"]
    return BenchmarkJob(
        command_arguments=["sweep", *options],
        python_call=lambda: hillcar_tui.sweep({"method": methods}, seed_count, world="dyna-maze"),
    )


JOB_FACTORIES = {
    "SARSA(λ) on the hill": lambda scale: create_training_job(method="sarsa-lambda", episodes=10_000 * scale),
    "Monte Carlo on blackjack": lambda scale: create_training_job(
        world="blackjack", method="monte-carlo", episodes=100_000 * scale
    ),
    "Tile coding on the classic car": lambda scale: create_training_job(
        world="classic-car", episodes=20_000 * scale
    ),
    "Policy iteration on the classic car": lambda scale: create_training_job(
        world="classic-car", method="policy-iteration", bins=format_scaled_bins(scale, 181, 141)
    ),
    "A user's rule": lambda scale: create_training_job(
        method=write_file("rule.py", RULE_SOURCE), episodes=10_000 * scale
    ),
    "A user's reward": lambda scale: create_training_job(reward="x - 0.1*abs(xdot)", episodes=10_000 * scale),
    "Solving a user's table": lambda scale: create_training_job(
        world=write_random_world(1000 * scale), method="value-iteration"
    ),
    "Replaying transitions": lambda scale: create_replay_job(10_000 * scale),
    "Checking a log": lambda scale: create_check_job(write_update_log(1000 * scale)),
    "Checking a class's tables": lambda scale: create_class_check_job(30 * scale),
    "Watching a script": lambda scale: create_watch_job(10_000 * scale),
    "Opening a saved run": lambda scale: create_load_job(10_000 * scale),
    "The error curve": lambda scale: create_error_curve_job(500 * scale),
    "Comparing three methods": lambda scale: create_sweep_job(100 * scale),
}


def measure_app(job):
    with PseudoTerminal(*map(str, job.app_arguments)) as terminal:
        terminal.wait_until("help")
        terminal.send_keys(*job.app_keys)
        terminal.wait_until(lambda: any(text in terminal.text for text in job.completion_texts))
        return ResourceUsage(time.monotonic() - terminal.start_time, read_peak_megabytes(terminal))


def measure_job(job):
    """Return the report's columns for `job`."""
    columns = " " * 9
    if job.python_call:
        columns = f"{time_interleaved({'python': job.python_call}, rounds=2)['python']:>9.3f}"
    usage = min(measure_command(*job.command_arguments) for _ in range(3))
    columns += f"{usage.seconds:>11.2f}{usage.peak_megabytes:>5.0f}"
    if job.app_arguments:
        usage = min(measure_app(job) for _ in range(2))
        columns += f"{usage.seconds:>8.2f}{usage.peak_megabytes:>5.0f}"
    return columns


def main():
    print(f"{'feature':<38}{'size':<6}{'Python s':>9}{'command s':>11}{'MB':>5}{'app s':>8}{'MB':>5}")
    for feature, create_job in JOB_FACTORIES.items():
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
                columns = measure_job(create_job(scale))
            print(f"{feature:<38}×{scale:<5}{columns}", flush=True)
