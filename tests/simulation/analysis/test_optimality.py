"""A policy is compared with the optimum by the objective that its method optimises."""

import re
from pathlib import Path

import numpy as np
import pytest
from viewer import HeadlessViewer

from hillcar_tui import start
from hillcar_tui.simulation.analysis.optimality import Objective, compute_optimality

CYCLE_WORLD = "state,action,next_state,reward\nday,work,night,3\nnight,sleep,day,1\n"


def run_and_normalize_output(hillcar, command):
    return " ".join(hillcar(command).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["value-iteration", "policy-iteration", "value-iteration --tolerance 1e-15"]
)
def test_optimal_gambler_with_high_win_probability_is_reported_as_optimal(hillcar, method):
    text = run_and_normalize_output(
        hillcar, f"solve --world gambler --set p=0.55 --set target=40 --method {method}"
    )

    ruin_ratio = 0.45 / 0.55
    assert f"Optimal at γ = 1: V = V* = {(1 - ruin_ratio**20) / (1 - ruin_ratio**40):.6f}" in text
    assert "The return counts only 100 steps" in text
    assert "gap" not in text


@pytest.mark.slow
def test_optimality_of_a_16_step_path_in_dyna_maze_reports_the_gap_to_14_steps():
    viewer = HeadlessViewer(start("dyna-maze", seed=1), zoom="text").train_and_show_greedy_episode()

    optimality = compute_optimality(viewer.run.create_snapshot())

    assert viewer.run.greedy().goal_step == 16
    assert optimality.actual_value == pytest.approx(0.95**15)
    assert optimality.optimal_value == pytest.approx(0.95**13)
    assert re.search(r"a gap of \S+ \(9\.8%\)", viewer.text)
    assert "equals" not in viewer.text


def test_learner_with_the_shortest_path_is_optimal():
    run = start("cliff")
    run.train()

    assert compute_optimality(run.create_snapshot()) == (Objective.VALUE, -13, -13, True)


def test_policy_that_never_reaches_a_distant_reward_is_not_optimal():
    Path("far.toml").write_text(f'grid = "1 {". " * 30}S"')

    optimality = compute_optimality(start("far.toml", gamma=0.1).create_snapshot())

    assert optimality.actual_value == 0
    assert not optimality.is_optimal


def test_nonterminating_policy_at_gamma_one_has_minus_infinite_value(hillcar):
    assert "V = −∞ from the start, and V* = −13" in run_and_normalize_output(
        hillcar, "train --world cliff --episodes 0"
    )


def test_discounted_finite_horizon_plan_is_optimal_for_its_steps(hillcar):
    text = run_and_normalize_output(
        hillcar, "solve --world racing --method finite-horizon --gamma 0.5 --steps 2"
    )

    assert "Optimal for 2 steps at γ = 0.5: V = 2.75" in text


def test_finite_horizon_plan_with_terminal_rewards_includes_them_in_its_value(hillcar):
    transitions = np.array([np.eye(2), [[0, 1], [0, 1]]])
    np.savez("terminal.npz", P=transitions, R=np.array([[1, 0], [0, 0]]), h=np.array([0, 50]), discount=1)

    text = run_and_normalize_output(
        hillcar, "solve --world terminal.npz --axes ass --method finite-horizon --steps 2"
    )

    assert "Optimal for 2 steps at γ = 1: V = 51" in text
    assert "gap" not in text


def test_optimality_on_the_hill_with_return_objective_is_none():
    assert compute_optimality(start(dynamics="grid").create_snapshot()) is None


def test_optimality_with_infinite_values_compares_average_rewards():
    Path("loops.csv").write_text("state,action,next_state,reward\ns,high,s,3\ns,low,s,1\n")
    run = start("loops.csv", gamma=1)
    run.act("low")

    assert compute_optimality(run.create_snapshot()) == (Objective.AVERAGE_REWARD, 1, 3, False)


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration", "policy-evaluation"])
def test_solve_with_infinite_values_reports_the_average_reward(hillcar, method):
    Path("cycle.csv").write_text(CYCLE_WORLD)
    command = f"solve --world cycle.csv --gamma 1 --method {method}"

    assert "average reward is 2 a step" in run_and_normalize_output(hillcar, command)
    assert hillcar.run_json(command)["average_reward"] == pytest.approx({"day": 2, "night": 2})


def test_water_park_average_reward_is_that_of_its_shortest_cycle(hillcar):
    result = hillcar.run_json("solve --world water-park --gamma 1")

    assert list(result["average_reward"].values()) == pytest.approx([2 / 14] * 14)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "solve --world racing",
        "train --world racing --episodes 2",
        "replay four-episodes",
        "sweep --world racing --episodes 2 --seeds 2",
    ],
)
def test_text_output_with_gamma_option_shows_the_effective_gamma(hillcar, command):
    assert "γ = 0.625" in " ".join(hillcar(f"{command} --gamma 0.625").splitlines()[:3])
