"""A seed gives the same run bit for bit: interpreted or compiled, stepped or batched, alone or in a sweep."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from support import create_trained_run, get_fingerprint

from hillcar_tui import replay, start, sweep
from hillcar_tui.core.methods import METHODS, get_method
from hillcar_tui.jit import dispatch

LEARNERS = [name for name in METHODS if not get_method(name).needs_model]
WORLDS_AND_METHODS = [
    *(("random-walk" if get_method(method).needs_policy else "cliff", method) for method in LEARNERS),
    ("hill", "q-learning"),
    ("classic-car", "approximate-q"),
    ("pacman-maze", "approximate-q"),
]
SWEEP_ALPHAS = [0.3, 0.8]


def train_interpreted_by_steps(monkeypatch, create_run):
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "_machine_code", {})
        patch.setattr(dispatch, "COMPILE_THRESHOLD", float("inf"))
        run = create_run()
        while not run.finished:
            run.step()
    assert run.process._machine_code is None
    return run


def train_compiled(monkeypatch, create_run):
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "COMPILE_THRESHOLD", 0)
        run = create_run()
        run.train()
    assert run.process._machine_code
    return run


@pytest.mark.slow
@pytest.mark.parametrize(("world", "method"), WORLDS_AND_METHODS)
def test_compiled_run_with_the_same_seed_matches_the_interpreted_run(monkeypatch, world, method):
    create_run = partial(start, world, method=method, seed=5, episodes=8, steps=20)

    interpreted_run = train_interpreted_by_steps(monkeypatch, create_run)
    compiled_run = train_compiled(monkeypatch, create_run)

    assert get_fingerprint(compiled_run) == get_fingerprint(interpreted_run)


def test_compiled_run_of_a_recording_matches_the_interpreted_run(monkeypatch):
    create_run = partial(replay, "four-episodes")

    interpreted_run = train_interpreted_by_steps(monkeypatch, create_run)
    compiled_run = train_compiled(monkeypatch, create_run)

    assert get_fingerprint(compiled_run) == get_fingerprint(interpreted_run)


def test_training_in_uneven_batches_matches_training_in_one_call():
    run = start(seed=2)

    for tick_count in (1, 7, 19, 33_333, 65_536, 20):
        run.advance_ticks(tick_count)
    run.train(7000)
    run.train(10_000)

    assert get_fingerprint(run) == get_fingerprint(create_trained_run(seed=2))


def test_training_with_another_seed_gives_a_different_run():
    assert get_fingerprint(create_trained_run(seed=2)) != get_fingerprint(create_trained_run(seed=3))


@pytest.fixture(scope="module")
def single_run_returns():
    return [
        [create_trained_run(seed=seed, alpha=alpha, episodes=1500).greedy().total for seed in range(11)]
        for alpha in SWEEP_ALPHAS
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "create_executor",
    [
        pytest.param(partial(ThreadPoolExecutor, 1), id="one-thread"),
        pytest.param(partial(ThreadPoolExecutor, 5), id="five-threads"),
        pytest.param(partial(ProcessPoolExecutor, 1, get_context("spawn")), id="one-process"),
    ],
)
def test_sweep_with_any_executor_matches_the_single_runs(monkeypatch, create_executor, single_run_returns):
    monkeypatch.setattr("hillcar_tui.simulation.sweep.JOB_SECONDS", 1e-3)
    monkeypatch.setattr("hillcar_tui.simulation.sweep.INITIAL_BATCH_TICKS", 5000)

    with create_executor() as executor:
        results = sweep({"alpha": SWEEP_ALPHAS}, 11, episodes=1500, executor=executor)

    assert [result.greedy_return for result in results] == single_run_returns


def test_sweep_with_unequal_episode_lengths_matches_the_single_run_curves():
    (result,) = sweep({}, 9, world="cliff", method="sarsa", episodes=60)

    for seed, outcome in enumerate(result.outcomes):
        run = create_trained_run("cliff", method="sarsa", episodes=60, seed=seed)
        expected_curve = run.create_snapshot().progress.curves["training"]
        np.testing.assert_array_equal(outcome.curves["return"].y, expected_curve.y, f"seed {seed}")
