"""Compares results with the values published in the course's worksheets and textbooks."""

import math

import numpy as np
import pytest
from support import create_trained_run, index_by_state_name

from hillcar_tui import replay, start, sweep
from hillcar_tui.practice.lesson_loader import read_lesson

PLANNER_SETTINGS = [
    {"method": "value-iteration"},
    {"method": "policy-iteration"},
    {"method": "policy-iteration", "evaluation": "iterative"},
]
JUMPS_OPTIMAL_TOP_ROW = [22.0, 24.4, 22.0, 19.4, 17.5]
JUMPS_UNIFORM_TOP_ROW = [3.3, 8.8, 4.4, 5.3, 1.5]
RANDOM_WALK_VALUES = np.arange(1, 6) / 6
RANDOM_WALK_TD_SETTINGS = {"method": "td", "alpha": 0.1, "initial": 0.5}


def get_random_walk_values(run):
    values = index_by_state_name(run)
    return [values[name] for name in "ABCDE"]


def test_water_park_state_move_and_policy_counts_match_worksheet():
    action_counts = start("water-park").world.legal_mask.sum(axis=1)

    assert len(action_counts) == 14
    assert action_counts.sum() == 25
    assert action_counts.prod() == 2048


@pytest.mark.parametrize(
    ("sweeps", "gamma", "expected_a", "expected_e"),
    [(3, 1, 0, 4), (10, 1, 2, 4), (10, 0.1, 0, 2.2), (None, 1, math.inf, math.inf), (None, 0.1, 0, 2.2)],
)
def test_value_iteration_on_water_park_matches_worksheet_values(sweeps, gamma, expected_a, expected_e):
    run = create_trained_run("water-park", method="value-iteration", sweeps=sweeps, gamma=gamma)

    values = index_by_state_name(run)
    assert values["A"] == pytest.approx(expected_a, abs=1e-8)
    assert values["E"] == pytest.approx(expected_e, abs=1e-8)


@pytest.mark.parametrize(("sweeps", "expected_q"), [(1, 0), (10, 3)])
def test_solve_water_park_with_fixed_sweeps_matches_worksheet_q_values(hillcar, sweeps, expected_q):
    result = hillcar.run_json(f"solve --world water-park --gamma 1 --sweeps {sweeps}")

    assert result["q"]["E"]["west"] == expected_q
    assert result["sweeps"] == sweeps
    assert result["converged"] is False
    assert "west" not in result["q"]["A"]


def test_worksheet_water_park_json_matches_course_answers(hillcar):
    questions = hillcar.run_json("worksheet water-park")["questions"]

    policy_count, *answers = (question["answer"] for question in questions)
    assert policy_count == 2048
    assert list(zip(answers[0:14:2], answers[1:14:2], strict=True)) == [
        (0, 4), (2, 4), (0, 2.2), ("illegal", 0), ("illegal", 3), ("inf", "inf"), (0, 2.2),
    ]  # fmt: skip
    assert np.reshape(answers[14:], (4, 4)).tolist() == [
        [0, -0.5, 0, 0], [0, -0.5, 0, 1], [0, -0.5, 0, 1], [0, -0.25, 0, 1],
    ]  # fmt: skip


def test_worksheet_water_park_text_contains_course_answers(hillcar):
    output = hillcar("worksheet water-park")

    for expected_text in ("2048", "V_10(E)", "illegal", "∞", "= −0.25"):
        assert expected_text in output


def test_worksheet_pacman_json_matches_course_answers(hillcar):
    questions = hillcar.run_json("worksheet pacman")["questions"]

    start_answers = {question["ask"]: question["answer"] for question in questions[:12]}
    expected_start_answers = {"left": [4, 1, 60], "right": [4, 1, 60], "stay": [4, 1, 60], "up": [2, 3, 280]}
    for action, expected in expected_start_answers.items():
        assert [start_answers[f"{name}({action})"] for name in ("f[ghosts]", "f[pellets]", "Q")] == expected

    update_answers = {question["ask"]: question["answer"] for question in questions[12:]}
    next_q_values = {name: answer for name, answer in update_answers.items() if name.startswith("Q(")}
    assert next_q_values == {"Q(down)": -20, "Q(stay)": 0}
    assert update_answers["sample"] == 250
    assert update_answers["diff"] == -30
    assert update_answers["w[ghosts]"] == -40
    assert update_answers["w[pellets]"] == 55


def test_pacman_lesson_last_transition_yields_pellet_reward():
    *_, last_question = read_lesson("pacman", 0).questions

    assert last_question.scenario.run.path.rewards[-1] == 250


def test_worksheet_pacman_text_contains_weight_update(hillcar):
    assert "w[ghosts] ← −10 + 0.5·(−30)·2 = −40" in hillcar("worksheet pacman")


def test_approximate_q_in_maze_above_table_limit_collects_all_pellets():
    run = create_trained_run("pacman-maze")

    remaining_pellet_count = run.greedy().states[-1, 1]
    assert run.world.size_limit_error
    assert remaining_pellet_count == 0


@pytest.mark.parametrize("settings", PLANNER_SETTINGS)
def test_planner_on_book_grid_matches_russell_and_norvig(settings):
    expected_values = {
        "0,0": 0.811558, "0,1": 0.867808, "0,2": 0.917808, "0,3": 1,
        "1,0": 0.761558, "1,2": 0.660274, "1,3": -1,
        "2,0": 0.705308, "2,1": 0.655308, "2,2": 0.611416, "2,3": 0.387925,
    }  # fmt: skip

    run = create_trained_run("book", **settings)

    assert index_by_state_name(run) == pytest.approx(expected_values, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected_top_row"),
    [
        *((settings, JUMPS_OPTIMAL_TOP_ROW) for settings in PLANNER_SETTINGS),
        ({"method": "policy-evaluation"}, JUMPS_UNIFORM_TOP_ROW),
        ({"method": "policy-evaluation", "evaluation": "iterative"}, JUMPS_UNIFORM_TOP_ROW),
        ({"method": "policy-evaluation", "policy": "optimal"}, JUMPS_OPTIMAL_TOP_ROW),
    ],
)
def test_planner_on_jumps_grid_matches_sutton_and_barto(settings, expected_top_row):
    run = create_trained_run("jumps", **settings)

    assert run.tables.values[:5] == pytest.approx(expected_top_row, abs=0.05)


@pytest.mark.parametrize(
    "settings", [*PLANNER_SETTINGS, {"method": "exhaustive"}, {"method": "finite-horizon"}]
)
def test_planner_on_cliff_finds_13_step_path(settings):
    run = create_trained_run("cliff", **settings)

    assert index_by_state_name(run)["3,0"] == pytest.approx(-13)
    assert run.greedy().total == -13


def test_sweep_on_cliff_ranks_q_learning_first_when_greedy_and_sarsa_when_exploring():
    q_learning, sarsa = sweep({"method": ["q-learning", "sarsa"]}, 40, world="cliff", epsilon=0.1)

    assert set(q_learning.greedy_return) == {-13}
    assert max(sarsa.greedy_return) < -13
    assert np.mean(sarsa.exploring_return) > np.mean(q_learning.exploring_return) + 10


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"method": "policy-evaluation"}, 1e-12),
        ({"method": "policy-evaluation", "evaluation": "iterative"}, 1e-7),
        ({"method": "td", "episodes": 20_000, "alpha_decay": 0.9997}, 0.02),
        ({"method": "direct-evaluation", "episodes": 20_000}, 0.02),
    ],
)
def test_evaluation_method_on_random_walk_converges_to_closed_form(settings, tolerance):
    run = create_trained_run("random-walk", **settings)

    assert get_random_walk_values(run) == pytest.approx(RANDOM_WALK_VALUES, abs=tolerance)


def test_direct_evaluation_on_four_episodes_matches_course_values(hillcar):
    result = hillcar.run_json("replay four-episodes --method direct-evaluation")

    assert result["values"] == {"A": -10, "B": 8, "C": 4, "D": 10, "E": -2}


def test_model_based_on_four_episodes_matches_course_values_and_model(hillcar):
    result = hillcar.run_json("replay four-episodes --method model-based")

    assert result["values"] == pytest.approx({"A": -10, "B": 3, "C": 4, "D": 10, "E": 3})
    assert result["model"]["C"]["east"]["D"] == {"count": 3, "probability": 0.75, "reward": -1}


def test_td_on_four_episodes_matches_reference_implementation():
    expected_values = dict.fromkeys("ABCDE", 0.0)
    for states, exit_reward in (("BCD", 10), ("BCD", 10), ("ECD", 10), ("ECA", -10)):
        for state, next_state in zip(states, [*states[1:], None], strict=True):
            target = exit_reward if next_state is None else -1 + expected_values[next_state]
            expected_values[state] += 0.5 * (target - expected_values[state])
    run = replay("four-episodes", method="td", alpha=0.5)

    run.train()

    assert index_by_state_name(run) == expected_values


def test_td_on_random_walk_after_one_episode_changes_only_the_last_state():
    run = start("random-walk", **RANDOM_WALK_TD_SETTINGS)

    run.drive("west3")

    assert get_random_walk_values(run) == [0.45, 0.5, 0.5, 0.5, 0.5]


def test_td_on_random_walk_after_25_episodes_matches_textbook_rms_error():
    rms_errors = []
    for seed in range(100):
        run = create_trained_run("random-walk", **RANDOM_WALK_TD_SETTINGS, episodes=25, seed=seed)
        errors = run.tables.values[1:6] - RANDOM_WALK_VALUES
        rms_errors.append(np.sqrt(np.mean(errors**2)))

    assert np.mean(rms_errors) == pytest.approx(0.054, abs=0.015)
