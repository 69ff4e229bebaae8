"""Undo, seek and rewind reproduce the states of a run without seeks."""

import random

import numpy as np
import pytest
from support import create_trained_run, get_fingerprint

from hillcar_tui import BadInput, Simulation, start
from hillcar_tui.simulation import timeline

WORLDS_AND_METHODS = [("hill", "q-learning"), ("book", "sarsa"), ("book", "dyna-q"), ("hill", "q-lambda")]


def create_random_operation(rng):
    """Return a random operation on a run, which has the same effect on any run in the same state."""
    uniform_sample = rng.random()
    value = rng.choice([0.2, 0.5, 0.9])
    explore = "softmax" if uniform_sample < 0.5 else "epsilon"
    return rng.choice([
        lambda run: run.step(),
        lambda run: run.act(run.legal_actions[int(uniform_sample * len(run.legal_actions))]),
        lambda run: run.act(run.legal_actions[0]),
        lambda run: run.new_episode(),
        lambda run: run.episode(),
        lambda run: run.advance_ticks(int(uniform_sample * 40)),
        lambda run: run.change(alpha=value),
        lambda run: run.change(gamma=value, explore=explore),
    ])  # fmt: skip


@pytest.fixture(scope="module")
def shared_trained_run():
    return create_trained_run()


@pytest.fixture
def trained_run(shared_trained_run):
    return shared_trained_run.copy()


@pytest.mark.slow
@pytest.mark.usefixtures("interpreter_only")
@pytest.mark.parametrize("seed", range(8))
def test_history_with_random_operations_and_seeks_matches_a_run_without_seeks(seed, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_CHECKPOINTS", 6)
    rng = random.Random(seed)
    world, method = WORLDS_AND_METHODS[seed % 4]
    settings = {"method": method, "seed": seed, "steps": 5, "planning": 2}
    run = start(world, **settings)
    run.timeline.checkpoint_interval = 7
    operations = []
    ticks = [0]  # ticks[n] is the tick after n operations.

    for _ in range(70):
        if operations and rng.random() < 0.2:
            expected_state = get_fingerprint(run)
            earlier_index, later_index = sorted(rng.choices(range(len(ticks)), k=2))
            for tick in (ticks[later_index], ticks[earlier_index], ticks[-1]):
                run.seek(tick)
            assert get_fingerprint(run) == expected_state

            retained_count = max(earlier_index, len(ticks) - 8)
            run.seek(ticks[retained_count])
            del operations[retained_count:]
            del ticks[retained_count + 1 :]
        operation = create_random_operation(rng)
        operation(run)
        operations.append(operation)
        ticks.append(run.tick)

    reference_run = start(world, **settings)
    for operation, tick in zip(operations, ticks[1:], strict=True):
        operation(reference_run)
        run.seek(tick)
        assert get_fingerprint(run) == get_fingerprint(reference_run)
    assert len(run.timeline.checkpoints) <= 6


def test_undo_across_episodes_restores_the_tables_and_the_random_stream():
    run = Simulation()
    expected_states = []
    for _ in range(45):
        expected_states.append(get_fingerprint(run))
        run.step()
    final_state = get_fingerprint(run)

    for expected_state in reversed(expected_states):
        run.undo()
        assert get_fingerprint(run) == expected_state

    run.undo()  # At tick 0, this has no effect.
    run.advance_ticks(45)
    assert get_fingerprint(run) == final_state


def test_rewind_to_episode_and_step_matches_a_run_stopped_there(trained_run):
    reference_run = Simulation()
    reference_run.advance_ticks(20 * 6122 + 7)

    trained_run.rewind(6123, 7)

    assert get_fingerprint(trained_run) == get_fingerprint(reference_run)


def test_rewind_without_step_seeks_to_the_episode_end_and_keeps_the_timeline(trained_run):
    trained_run.rewind(6123, 7)

    trained_run.rewind(3)

    assert trained_run.tick == 60
    assert trained_run.timeline.final_episode_count == 10_000


def test_rewind_past_the_last_episode_seeks_to_the_end(trained_run, shared_trained_run):
    trained_run.rewind(3)

    trained_run.rewind(10**9)

    assert get_fingerprint(trained_run) == get_fingerprint(shared_trained_run)


@pytest.mark.parametrize(("method_name", "argument"), [("rewind", 1.5), ("drive", ["f"])])
def test_rewound_run_given_a_wrong_argument_type_raises_and_is_unchanged(trained_run, method_name, argument):
    trained_run.rewind(3)

    with pytest.raises(BadInput):
        getattr(trained_run, method_name)(argument)

    assert trained_run.tick == 60
    assert trained_run.timeline.final_episode_count == 10_000


def test_history_of_a_long_run_has_bounded_size(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_CHECKPOINTS", 8)

    run = create_trained_run(episodes=100_000)

    assert len(run.timeline.checkpoints) <= 8
    assert len(run.timeline.events) == 1
    assert len(run.create_snapshot().progress.curves["greedy"].x) <= 256


def test_rewind_with_numpy_integers_seeks_to_that_step():
    run = create_trained_run(episodes=5)

    run.rewind(np.int64(2), np.int64(3))

    assert run.tick == 20 + 3
