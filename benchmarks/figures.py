"""The commands of docs/figures.md, compared with plain NumPy scripts for the same figures."""

import io
import tempfile
from contextlib import redirect_stdout
from functools import partial

import numpy as np

from benchmarks import reference_figures
from benchmarks.harness import measure_command, print_result, time_call, time_interleaved
from hillcar_tui import sweep
from hillcar_tui.cli.main import main as run_hillcar
from tests.support import read_figure_command

REFERENCE_SCRIPTS = {
    "6.2": reference_figures.compute_random_walk_errors,
    "6.6": reference_figures.compute_cliff_returns,
    "7.2": reference_figures.compute_long_walk_errors,
    "8.2": reference_figures.compute_dyna_maze_steps,
}


def run_json_command(arguments):
    with redirect_stdout(io.StringIO()):
        assert run_hillcar([*arguments, "--json"]) == 0


def report_figure(figure_name, reference_script):
    arguments = read_figure_command(figure_name)
    with tempfile.TemporaryDirectory() as directory:
        plot_arguments = [*arguments, "--plot", f"{directory}/figure.png"]
        cold_usage = measure_command(*plot_arguments, env={"NUMBA_CACHE_DIR": directory})
        warm_usage = measure_command(*plot_arguments, env={"NUMBA_CACHE_DIR": directory})
    print_result(f"{figure_name}: the whole command, with an empty cache", cold_usage.seconds, "s", at_most=5)
    print_result("  and again", warm_usage.seconds, "s")

    hillcar_seconds = time_interleaved({"hillcar": partial(run_json_command, arguments)}, rounds=3)["hillcar"]
    reference_seconds = time_call(reference_script)
    print_result("  its numbers alone, once compiled", hillcar_seconds, "s")
    print_result("  the plain script's numbers", reference_seconds, "s")
    print_result("  speed-up", reference_seconds / hillcar_seconds, "times", at_least=20)


def main():
    np.random.seed(0)
    for figure_name, reference_script in REFERENCE_SCRIPTS.items():
        report_figure(figure_name, reference_script)

    sweep_cliff = partial(
        sweep, {"method": ["q-learning", "sarsa"]}, seeds=50, world="cliff", alpha=0.5, episodes=500
    )
    times = time_interleaved(
        {steps: partial(sweep_cliff, steps=steps) for steps in (1000, 100_000)}, rounds=5
    )
    label = "cliff: a sweep with --steps 100000, against 1000"
    print_result(label, times[100_000] / times[1000], "times", at_most=2)
