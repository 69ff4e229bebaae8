"""In a stochastic world, curves, summaries and sweeps give the greedy policy's expected return."""

from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run
from viewer import HeadlessViewer, SynchronousCache

from hillcar_tui import load, save, start, sweep
from hillcar_tui.core.planning.returns import compute_expected_returns
from hillcar_tui.simulation.analysis.expected_return import ReturnEvaluator
from hillcar_tui.simulation.analysis.metric_replay import add_greedy_curve
from hillcar_tui.simulation.analysis.optimal_values import find_optimal_episode
from hillcar_tui.ui.greedy_evaluator import GreedyEvaluator

BETTING_WORLD = """state,action,next_state,probability,reward
s,bet,won,0.25,8
s,bet,lost,0.75,0
s,pass,lost,1,1
"""
"""Betting has an expected return of 2, which no single episode earns."""


def compute_reference_return(world, policy, step_count):
    """Evaluate the policy by backward induction on a dense transition matrix."""
    model = world.model
    transitions = np.zeros((model.state_count + 1, model.state_count + 1))
    rewards = np.zeros(model.state_count + 1)
    for state in np.flatnonzero(world.nonterminal_mask):
        for outcome_index in model.get_outcome_range(state, policy[state]):
            transitions[state, model.next_states[outcome_index]] += model.probabilities[outcome_index]
            rewards[state] += model.probabilities[outcome_index] * model.rewards[outcome_index]
    values = np.zeros(model.state_count + 1)
    for _ in range(step_count):
        values = rewards + transitions @ values
    return world.start_probabilities @ values[:-1]


def get_greedy_curve(run):
    return add_greedy_curve(run.create_snapshot(), run).progress.curves["greedy"]


@pytest.fixture
def betting_world():
    Path("betting.csv").write_text(BETTING_WORLD)
    return "betting.csv"


@pytest.mark.parametrize("world_name", ["book", "racing", "robot", "student", "blackjack"])
def test_expected_returns_of_random_policies_match_backward_induction(world_name):
    world = start(world_name).world
    scores = np.random.default_rng(0).random((5, *world.legal_mask.shape)) * world.legal_mask
    policies = np.where(world.nonterminal_mask, scores.argmax(axis=2), -1)

    returns = compute_expected_returns(world.model, policies[:, None], world.start_probabilities, 12)

    assert returns == pytest.approx([compute_reference_return(world, policy, 12) for policy in policies])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["q-learning", "double-q", "actor-critic", "approximate-q", "model-based"])
def test_greedy_curve_with_stochastic_transitions_is_the_expected_return_at_each_episode(method):
    run = create_trained_run("book", method=method, episodes=24)

    curve = get_greedy_curve(run)

    assert len(curve.x) >= 8
    assert curve.x[-1] == 24
    for episode, actual in zip(curve.x.tolist(), curve.y, strict=True):
        run.rewind(episode)
        assert actual == pytest.approx(compute_reference_return(run.world, run.tables.policy, 100))


def test_greedy_curve_in_blackjack_stays_below_the_optimal_return_and_approaches_it():
    run = create_trained_run("blackjack", episodes=5000)

    curve = get_greedy_curve(run)

    assert curve.y.max() <= find_optimal_episode(run.config).total_reward
    assert curve.y[0] < curve.y[-1]
    assert curve.y[-1] > -0.2


def test_greedy_curve_read_from_checkpoints_matches_the_reference_returns(monkeypatch):
    monkeypatch.setattr("hillcar_tui.core.learning.learning_process.LearnerRun.checkpoint_interval", 40)
    run = create_trained_run("book", episodes=60)
    ticks = {checkpoint.episode_count: checkpoint.tick for checkpoint in run.timeline.checkpoints}

    curve = get_greedy_curve(run)

    assert len(curve.x) >= 16
    for episode, actual in zip(curve.x[:-1].tolist(), curve.y, strict=False):
        run.seek(ticks[episode])
        assert actual == pytest.approx(compute_reference_return(run.world, run.tables.policy, 100))


def test_greedy_curve_of_a_saved_run_without_its_rule_needs_no_replay(betting_world, caplog):
    Path("rule.py").write_text("def update(q, a, r, visits):\n    return q[a] + (r - q[a]) / visits\n")
    save(create_trained_run(betting_world, method="rule.py", epsilon=1, episodes=400), "run.npz")

    curve = get_greedy_curve(load("run.npz"))

    assert curve.y[-1] == 2
    assert not caplog.records


def test_evaluation_curve_with_random_starts_averages_the_values_over_the_starts():
    run = create_trained_run("blackjack", method="td", episodes=300)

    curve = add_greedy_curve(run.create_snapshot(), run).progress.curves["V(start)"]

    assert curve.y[-1] == pytest.approx(run.world.start_probabilities @ run.tables.values)


def test_finite_horizon_plan_is_evaluated_with_its_policy_for_each_step():
    run = create_trained_run("racing", method="finite-horizon", gamma=1, steps=2)

    assert run.estimate_expected_return() == (3.5, 0, True)


def test_uniform_policy_in_a_deterministic_world_has_its_textbook_expected_return():
    run = create_trained_run("random-walk", method="policy-evaluation", steps=500)

    assert run.estimate_expected_return().mean == pytest.approx(0.5)


def test_sampled_return_past_the_exact_limit_is_within_two_margins_of_the_exact_return(monkeypatch):
    monkeypatch.setattr("hillcar_tui.simulation.analysis.expected_return.TERMS_PER_SAMPLED_STEP", 0)
    run = create_trained_run("book", method="value-iteration")

    estimate = ReturnEvaluator(run.config, max_exact_terms=0).compute_estimate(run.process)

    assert not estimate.is_exact
    assert abs(estimate.mean - 0.705308) < 2 * estimate.margin < 0.2


@pytest.mark.parametrize("method", ["approximate-q", "q-learning"])
def test_classic_car_return_is_the_mean_of_greedy_episodes(method, monkeypatch):
    monkeypatch.setattr("hillcar_tui.simulation.analysis.expected_return.SAMPLED_EPISODE_COUNT", 10)
    run = create_trained_run("classic-car", method=method, episodes=3, steps=20, reward="x")

    estimate = run.estimate_expected_return()

    assert estimate.mean == pytest.approx(np.mean([run.greedy(trial).total for trial in range(1, 11)]))
    assert estimate.margin > 0


def test_classic_car_start_probabilities_match_the_sampled_starts():
    world = start("classic-car", dynamics="grid", bins="40x9").world
    counts = np.zeros(world.state_count)
    state = np.zeros(2)
    for sample in (np.arange(1000) + 0.5) / 1000:
        world.physics.write_start_state(sample, state)
        counts[world.physics.get_cell(state)] += 1

    assert world.start_probabilities == pytest.approx(counts / 1000, abs=2e-3)


def test_train_summary_in_a_stochastic_world_starts_with_the_expected_return(hillcar, betting_world):
    lines = hillcar(f"train --world {betting_world} --epsilon 1 --alpha 1/n").splitlines()

    last_border_index = max(index for index, line in enumerate(lines) if "╰" in line)
    assert "expected return = 2 " in lines[last_border_index + 1]


def test_train_json_in_a_stochastic_world_has_the_expected_return(hillcar, betting_world):
    result = hillcar.run_json(f"train --world {betting_world} --epsilon 1 --alpha 1/n")

    assert result["expected_return"] == {"mean": 2, "margin": 0, "is_exact": True}


def test_app_verdict_and_legend_in_a_stochastic_world_show_the_expected_return(betting_world):
    run = start(betting_world, epsilon=1, alpha="1/n")
    evaluator = GreedyEvaluator(SynchronousCache(), run.copy)

    viewer = HeadlessViewer(run, greedy_evaluator=evaluator).train_and_show_greedy_episode()

    assert "expected return = 2 " in viewer.text
    assert "greedy 2 " in viewer.text


def test_sweep_in_a_stochastic_world_matches_the_expected_returns_of_single_runs():
    (result,) = sweep({}, 3, world="book", episodes=50, measure="error")

    runs = [create_trained_run("book", episodes=50, seed=seed) for seed in range(3)]
    expected = [compute_reference_return(run.world, run.tables.policy, 100) for run in runs]
    assert result.expected_return == pytest.approx(expected)
    assert result.greedy_curve.mean[-1] == pytest.approx(np.mean(expected))
    assert result.greedy_return == [run.greedy().total for run in runs]


def test_sweep_of_a_planner_writes_the_expected_return_to_table_and_csv(hillcar, betting_world):
    text = hillcar(f"sweep --world {betting_world} --method value-iteration --seeds 4 --csv rows.csv")

    assert "2 ±0" in text
    assert np.genfromtxt("rows.csv", delimiter=",", names=True)["expected_return"].tolist() == [2] * 4


def test_sweep_success_of_bold_play_is_its_probability_of_winning(hillcar):
    text = hillcar("sweep --world gambler --set target=8 --method value-iteration --seeds 3")

    assert " 40% " in text
