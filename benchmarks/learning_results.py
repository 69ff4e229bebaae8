"""The returns that the default settings reach, with seeds on which they were not tuned."""

import numpy as np

from benchmarks.harness import print_result, time_call
from hillcar_tui import start, sweep
from tests.support import create_trained_run

TUNING_SEED_COUNT = 200


def report_hill_presets():
    optimal_return = create_trained_run(method="exhaustive").greedy().total
    results = sweep({"preset": ["none", "tuned"]}, seeds=TUNING_SEED_COUNT + 1000)
    for result, target in zip(results, (None, 95), strict=True):
        # The optimal return is negative.
        is_near_optimal = np.array(result.greedy_return[TUNING_SEED_COUNT:]) >= 1.01 * optimal_return
        label = f"{result.label}: of 1,000 seeds, within 1% of the best J"
        print_result(label, 100 * is_near_optimal.mean(), "%", at_least=target)


def report_classic_car():
    create_trained_run("classic-car")  # Compiles the loop.
    runs = [start("classic-car", seed=TUNING_SEED_COUNT + offset) for offset in range(20)]
    max_seconds = max(time_call(run.train) for run in runs)
    print_result("classic-car: slowest training of 20 seeds", max_seconds, "s", at_most=2)
    mean_returns = [np.mean([run.greedy(trial).total for trial in range(100)]) for run in runs]
    print_result("  the worst mean return over 100 greedy episodes", min(mean_returns), "", at_least=-110)


def main():
    report_hill_presets()
    report_classic_car()
