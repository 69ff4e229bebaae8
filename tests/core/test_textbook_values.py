"""Compares the textbook worlds with values that were computed independently of hillcar."""

from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run, index_by_state_name

from hillcar_tui import start

POLICY_EVALUATION = {"method": "policy-evaluation"}


def solve_world(world, method="value-iteration", **settings):
    return create_trained_run(world, method=method, **settings)


@pytest.mark.parametrize(
    ("world", "settings", "expected_values"),
    [
        ("racing", {"gamma": 1, "sweeps": 1}, {"cool": 2, "warm": 1}),
        ("racing", {"gamma": 1, "sweeps": 2}, {"cool": 3.5, "warm": 2.5}),
        ("racing", {"sweeps": 2}, {"cool": 2.75, "warm": 1.75}),
        ("racing", {}, {"cool": 3.5, "warm": 2.5, "overheated": 0}),
        ("student", POLICY_EVALUATION, {"FB": -2.307692, "C1": -1.307692, "C2": 2.692308, "C3": 7.384615}),
        ("student", {}, {"FB": 6, "C1": 6, "C2": 8, "C3": 10}),
        ("robot", {}, {"high": 42.372881, "low": 38.135593}),
        ("gambler", {}, {"1": 0.002066, "25": 0.16, "51": 0.403098}),
        ("windy", {}, {"3,0": -15}),
        ("windy", {"wind": 0}, {"3,0": -7}),
        ("dyna-maze", {}, {"2,0": 0.513342}),
        ("long-walk", POLICY_EVALUATION, {str(state): (state - 10) / 10 for state in range(1, 20)}),
        ("long-walk", {**POLICY_EVALUATION, "length": 3}, {"1": -0.5, "2": 0, "3": 0.5}),
        ("bridge", {"noise": 0}, {"1,1": 10 * 0.9**5}),
    ],
)
def test_planner_on_textbook_world_matches_reference_values(world, settings, expected_values):
    values = index_by_state_name(solve_world(world, **settings))

    assert {name: values[name] for name in expected_values} == pytest.approx(expected_values, abs=1e-6)


def test_value_iteration_on_student_world_matches_reference_q_value():
    run = solve_world("student")

    q_row = index_by_state_name(run, run.tables.q)["C3"]
    assert q_row[run.world.get_action_index("pub")] == pytest.approx(9.4)


def test_value_iteration_on_discount_grid_matches_reference_start_value():
    values = index_by_state_name(solve_world("discount"))

    assert values["3,0"] == pytest.approx(2.9289, abs=1e-4)


def test_value_iteration_on_gambler_with_capital_51_ties_stakes_1_and_49():
    run = solve_world("gambler")

    greedy_mask = index_by_state_name(run, run.create_snapshot().greedy_action_mask)["51"]
    greedy_stakes = np.flatnonzero(greedy_mask) + 1
    assert greedy_stakes.tolist() == [1, 49]


def test_value_iteration_on_gambler_with_win_probability_above_half_always_stakes_1():
    run = solve_world("gambler", p=0.55)

    assert {run.world.actions[action] for action in run.tables.policy[1:100]} == {"1"}


@pytest.mark.slow
def test_policy_iteration_on_car_rental_matches_reference_rounds_and_values():
    run = solve_world("car-rental", method="policy-iteration")

    values = index_by_state_name(run)
    assert run.create_snapshot().progress.curves["actions changed"].y.tolist() == [318, 272, 79, 8, 0]
    assert values["0,0"] == pytest.approx(421.4141, abs=1e-4)
    assert values["10,10"] == pytest.approx(574.9483, abs=1e-4)
    assert values["20,20"] == pytest.approx(636.9896, abs=1e-4)


def test_value_iteration_on_blackjack_matches_reference_values():
    values = index_by_state_name(solve_world("blackjack"))

    assert values["20,10,0"] == pytest.approx(0.43496, abs=1e-5)
    assert values["16,10,0"] == pytest.approx(-0.56931, abs=1e-5)
    assert values["13,2,1"] == pytest.approx(0.04664, abs=1e-5)


def test_policy_evaluation_of_blackjack_stick_on_20_matches_reference_value():
    values = index_by_state_name(solve_world("blackjack", policy="stick-on-20", **POLICY_EVALUATION))

    assert values["13,2,1"] == pytest.approx(-0.27720, abs=1e-5)


def test_blackjack_world_has_200_nonterminal_states():
    assert start("blackjack").world.legal_mask.any(axis=1).sum() == 200


@pytest.mark.parametrize(("noise", "expected_action"), [(0.2, "west"), (0.001, "east")])
def test_value_iteration_on_bridge_selects_start_action_by_noise(noise, expected_action):
    run = solve_world("bridge", noise=noise)

    assert run.world.actions[run.tables.policy[run.world.start_cell]] == expected_action


@pytest.mark.parametrize(("settings", "expected_reward"), [({}, 2), ({"noise": True}, 7)])
def test_python_world_with_boolean_noise_parameter_receives_a_boolean(settings, expected_reward):
    Path("world.py").write_text(
        "NOISE = False\nstates, start = ['a', 'b'], 'a'\n"
        "def actions(state): return ['go'] if state == 'a' else []\n"
        "def outcomes(state, action): return [(1, 'b', 7 if NOISE is True else 2)]\n"
    )

    assert start("world.py", **settings).act("go").reward == expected_reward
