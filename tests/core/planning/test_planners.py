"""The planners against each other and against dense linear algebra, on random grids and edge cases."""

import math
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run, index_by_state_name

from hillcar_tui import start

INF = math.inf
ITERATIVE_PLANNERS = ["value-iteration", "policy-iteration"]
CELL_PROBABILITIES = {".": 0.65, "#": 0.17, "1": 0.06, "-1": 0.06, "5": 0.03, "0": 0.03}


def write_grid(text):
    path = Path("grid.toml")
    path.write_text(text)
    return path


def write_random_grid(rng, gamma):
    shape = rng.integers(2, 6, 2)
    cells = rng.choice(list(CELL_PROBABILITIES), shape, p=list(CELL_PROBABILITIES.values()))
    cells[-1, 0] = "S"
    cells[0, -1] = "1"
    rows = "\n".join(map(" ".join, cells))
    noise = rng.choice([0, 0.2, 0.5])
    step_reward = rng.choice([-1, -0.04, 0, 0, 0.1])
    return write_grid(
        f'gamma = {gamma}\nnoise = {noise}\nstep_reward = {step_reward}\ngrid = """\n{rows}\n"""'
    )


def to_dense_arrays(model):
    """Return T[s, a, s′] without the terminal state, and the expected reward R[s, a]."""
    pair_shape = (model.state_count, model.action_count)
    pair_count = math.prod(pair_shape)
    transitions = np.zeros((pair_count, model.state_count + 1))
    np.add.at(transitions, (model.pair_indices, model.next_states), model.probabilities)
    rewards = np.zeros(pair_count)
    np.add.at(rewards, model.pair_indices, model.probabilities * model.rewards)
    return transitions[:, :-1].reshape(*pair_shape, -1), rewards.reshape(pair_shape)


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "grid_count"), [(0, 15), (0.5, 15), (0.95, 15), (1, 60)])
def test_value_iteration_on_random_grids_matches_policy_iteration_and_evaluation(gamma, grid_count):
    rng = np.random.default_rng(int(100 * gamma))
    for _ in range(grid_count):
        path = write_random_grid(rng, gamma)
        value_iteration_run = create_trained_run(path, method="value-iteration")
        expected_values = pytest.approx(value_iteration_run.tables.values, abs=1e-5)

        for evaluation in ("exact", "iterative"):
            policy_iteration_run = create_trained_run(path, method="policy-iteration", evaluation=evaluation)
            assert policy_iteration_run.tables.values == expected_values, path.read_text()

        # The extracted policy must attain the same values.
        evaluation_run = value_iteration_run.variant(method="policy-evaluation", policy="greedy")
        evaluation_run.train()
        assert evaluation_run.tables.values == expected_values, path.read_text()


def test_policy_evaluation_on_random_grids_matches_dense_solve():
    rng = np.random.default_rng(1)
    for _ in range(10):
        run = create_trained_run(write_random_grid(rng, gamma=0.9), method="policy-evaluation")

        transitions, rewards = to_dense_arrays(run.world.model)
        legal_mask = run.world.legal_mask
        move_probability_sums = transitions.sum(axis=2)[:, :4]
        assert move_probability_sums[legal_mask[:, :4]] == pytest.approx(1)
        policy = legal_mask / legal_mask.sum(axis=1, keepdims=True)
        system = np.eye(len(rewards)) - 0.9 * np.einsum("sa,sat->st", policy, transitions)
        expected_values = np.linalg.solve(system, (policy * rewards).sum(axis=1))
        assert run.tables.values == pytest.approx(expected_values)


def test_exact_evaluation_of_large_chain_matches_iterative_evaluation():
    settings = {"method": "policy-evaluation", "bins": "90x90", "tolerance": 1e-13}

    exact_run = create_trained_run(evaluation="exact", **settings)
    iterative_run = create_trained_run(evaluation="iterative", **settings)

    assert exact_run.tables.values == pytest.approx(iterative_run.tables.values, abs=1e-10)


@pytest.mark.parametrize("method", ITERATIVE_PLANNERS)
@pytest.mark.parametrize(
    ("grid_text", "expected_values"),
    [
        ('step_reward = -1\ngrid = "S 2 # b"', {"0,0": 1, "0,1": 2, "b": -INF}),
        ('step_reward = 1\ngrid = "S 2"', {"0,0": INF, "0,1": 2}),
        ('grid = "S -1"', {"0,0": 0, "0,1": -1}),
        ('step_reward = -1\ngrid = "S -500"', {"0,0": -501, "0,1": -500}),
        (
            'bump_reward = -1\ngrid = "S a # b c # d 3"\n'
            'moves = [{from = "S", to = "a", reward = 1}, {from = "b", to = "c", reward = -1}]',
            {"0,0": INF, "a": INF, "b": -INF, "c": -INF, "d": 3, "0,7": 3},
        ),
    ],
)
def test_planner_without_discount_gives_infinity_only_for_divergent_states(
    method, grid_text, expected_values
):
    run = create_trained_run(write_grid(grid_text), method=method, gamma=1)

    assert index_by_state_name(run) == pytest.approx(expected_values, abs=1e-6)


def test_value_iteration_with_oscillating_values_reports_time_averages():
    path = write_grid(
        'bump = false\ngrid = "S a"\n'
        'moves = [{from = "S", to = "a", reward = 1}, {from = "a", to = "S", reward = -1}]'
    )

    snapshot = create_trained_run(path, method="value-iteration", gamma=1).create_snapshot()

    assert "swing" in snapshot.progress.stop_reason
    assert not snapshot.progress.has_converged
    assert snapshot.tables.values == pytest.approx([0.5, -0.5])


@pytest.mark.parametrize("method", [*ITERATIVE_PLANNERS, "finite-horizon", "exhaustive"])
def test_planner_with_tied_actions_breaks_ties_toward_terminal_state(method):
    run = create_trained_run(write_grid('grid = "1 . . S ."'), method=method, gamma=1)

    assert run.greedy().goal_step == 4


def test_value_iteration_in_each_sweep_reads_only_previous_values():
    run = start(write_grid('grid = "1 a S"'), method="value-iteration", gamma=0.5)

    values_by_sweep = []
    for _ in range(3):
        run.episode()
        values_by_sweep.append(run.tables.values.tolist())

    assert values_by_sweep == [[1, 0, 0], [1, 0.5, 0], [1, 0.5, 0.25]]


@pytest.fixture
def run_in_second_sweep():
    """Value iteration after the third backup of its second sweep, which updates the state 0,2."""
    run = start("book", method="value-iteration")
    run.episode()
    for _ in range(3):
        run.step()
    return run


def test_value_iteration_after_backup_explains_best_action_first(run_in_second_sweep):
    backup_equation, best_action_equation, *_ = run_in_second_sweep.create_snapshot().explanation.lines

    assert backup_equation.left_side.startswith("V_2(0,2)")
    assert best_action_equation.result == pytest.approx(0.8 * 0.96 + 0.2 * -0.08)


def test_undo_after_backup_restores_previous_value(run_in_second_sweep):
    run_in_second_sweep.undo()

    assert index_by_state_name(run_in_second_sweep)["0,2"] == pytest.approx(-0.04)


def test_policy_iteration_in_each_round_reports_phases_and_changed_actions():
    run = start("book", method="policy-iteration")

    phases = []
    while not run.finished:
        phase = run.create_snapshot().progress.status.split()[-1]
        phases.append(phase)
        previous_policy = run.tables.policy
        run.episode()
        if phase == "improve" and not run.finished:
            expected_mask = run.tables.policy != previous_policy
            np.testing.assert_array_equal(run.create_snapshot().policy_change_mask, expected_mask)

    assert phases == ["evaluate", "improve"] * run.episodes
    assert "no action changed" in run.create_snapshot().progress.stop_reason


@pytest.mark.parametrize(("time_step", "expected_value"), [(0, 2), (7, 0)])
def test_finite_horizon_at_each_time_step_has_separate_values(time_step, expected_value):
    run = create_trained_run("water-park", method="finite-horizon", steps=10)

    values = run.create_snapshot(time_step).tables.values

    assert index_by_state_name(run, values)["A"] == expected_value


def test_finite_horizon_with_zero_sweeps_maximizes_immediate_reward():
    path = write_grid('grid = "a S b"\nends = ["a"]\nmoves = [{from = "S", to = "a", reward = 3}]')

    run = create_trained_run(path, method="finite-horizon", sweeps=0)

    assert run.greedy().total == 3
