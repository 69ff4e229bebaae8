"""Manual actions, setting changes, resets and variants of a `Simulation`."""

import numpy as np
import pytest
from support import create_trained_run, get_fingerprint

from hillcar_tui import BadInput, Simulation


@pytest.fixture
def run_past_step_limit():
    run = Simulation(steps=20)
    for _ in range(24):
        run.act("forward")
    return run


@pytest.fixture(scope="module")
def finite_horizon_run():
    return create_trained_run(method="finite-horizon", steps=3)


def test_simulation_with_positional_world_name_raises():
    with pytest.raises(BadInput):
        Simulation("book")


def test_act_past_the_step_limit_continues_the_episode(run_past_step_limit):
    assert len(run_past_step_limit.path) == 24
    assert run_past_step_limit.episodes == 0


def test_step_past_the_step_limit_starts_a_new_episode(run_past_step_limit):
    run_past_step_limit.step()

    assert len(run_past_step_limit.path) == 1
    assert run_past_step_limit.episodes == 1


def test_greedy_in_a_stochastic_world_leaves_the_run_unchanged():
    run = create_trained_run("book", episodes=20)
    expected_state = get_fingerprint(run)

    run.greedy()

    assert get_fingerprint(run) == expected_state


def test_reset_after_accepted_and_rejected_changes_keeps_only_the_accepted_one():
    run = Simulation()
    run.step()
    run.change(alpha=0.5)
    with pytest.raises(BadInput, match="mass"):
        run.change(mass=1)

    run.reset()

    assert get_fingerprint(run) == get_fingerprint(Simulation(alpha=0.5))


def test_variant_after_train_with_episode_target_uses_the_configured_episodes():
    run = Simulation(episodes=5)
    run.train(2)

    assert run.variant().settings.episodes == 5


def test_reset_after_train_with_episode_target_uses_the_configured_episodes():
    run = Simulation(episodes=5)
    run.train(2)

    run.reset()

    assert run.settings.episodes == 5


def test_variant_with_only_epsilon_selects_epsilon_exploration():
    run = Simulation()
    run.change(alpha=0.2)

    assert run.variant(epsilon=0.3).settings.explore == "epsilon"


def test_change_with_only_epsilon_selects_epsilon_exploration():
    run = Simulation()
    run.change(alpha=0.2)

    run.change(epsilon=0.3)

    assert run.settings.explore == "epsilon"


def test_change_with_temperature_and_explicit_explore_keeps_that_exploration():
    run = Simulation()
    run.change(alpha=0.2)
    run.change(epsilon=0.3)

    run.change(temperature=2, explore="epsilon")

    assert run.variant().settings.explore == "epsilon"


@pytest.mark.slow
def test_variant_with_greedy_policy_inherits_the_policy_and_its_grid(finite_horizon_run):
    evaluation_run = finite_horizon_run.variant(method="td", policy="greedy")

    np.testing.assert_array_equal(evaluation_run.tables.policy, finite_horizon_run.tables.policy)


def test_variant_with_inherited_policy_and_other_bins_raises(finite_horizon_run):
    evaluation_run = finite_horizon_run.variant(method="td", policy="greedy")

    with pytest.raises(BadInput, match="bins cannot change"):
        evaluation_run.variant(bins="9x9")
