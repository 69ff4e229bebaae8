"""Compares the assignment's car with the course's values and with a reference implementation."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from support import compute_reference_cell, compute_reference_step, create_trained_run, index_by_state_name

from hillcar_tui import BadInput, HillCar, Simulation, start, sweep
from hillcar_tui.core.learning.exploration import EpsilonGreedy, Softmax
from hillcar_tui.jit.fast_math import cos, exp

OPTIMAL_RETURN = -1.833775
NEAR_OPTIMAL_RETURN = 1.01 * OPTIMAL_RETURN
SEED_COUNT = 304
ALL_CELLS = list(itertools.product(range(20), repeat=2))


class ExpectedUpdate(NamedTuple):
    cell: str
    action: str
    next_x: float
    next_xdot: float
    next_cell: str
    first_q: float
    second_forward_probability: float
    second_q: float


FIRST_UPDATES = [
    ExpectedUpdate("9,9", "back", -0.500000, -0.603984, "9,8", -0.050000, 0.512497, -0.095000),
    ExpectedUpdate("9,8", "back", -0.530199, -1.192868, "9,7", -0.053020, 0.513252, -0.100738),
    ExpectedUpdate("9,7", "back", -0.589843, -1.633940, "9,6", -0.058984, 0.514742, -0.112070),
    ExpectedUpdate("9,6", "forward", -0.671540, -0.802876, "8,8", -0.067154, 0.483218, -0.127593),
]


@pytest.mark.parametrize(
    ("script", "dynamics", "expected_goal_step"),
    [
        ("f10 b1 f20", "real", 24),
        ("f10 b1 f20", "grid", 25),
        ("b4 f16", "real", 15),
        ("b4 f16", "grid", 14),
        ("f60", "real", 45),
        ("f60", "grid", 25),
    ],
)
def test_drive_with_course_script_reaches_goal_at_expected_step(script, dynamics, expected_goal_step):
    assert start(dynamics=dynamics).drive(script).goal_step == expected_goal_step


@pytest.mark.parametrize(("dynamics", "expected_return"), [("real", -1.8338), ("grid", -2.3158)])
def test_drive_past_horizon_sums_only_first_20_rewards(dynamics, expected_return):
    assert start(dynamics=dynamics).drive("b4 f30").total == pytest.approx(expected_return, abs=5e-5)


def test_act_in_first_episode_matches_reference_updates():
    run = Simulation()

    for expected in FIRST_UPDATES:
        step = run.act(expected.action)
        assert step.state == expected.cell
        assert step.next_state == expected.next_cell
        assert run.path.states[-1] == pytest.approx([expected.next_x, expected.next_xdot], abs=1e-6)
        assert step.update.new == pytest.approx(expected.first_q, abs=1e-6)


def test_act_in_second_episode_matches_reference_probabilities_and_updates():
    run = Simulation()
    for expected in FIRST_UPDATES:
        run.act(expected.action)
    run.new_episode()

    for expected in FIRST_UPDATES:
        step = run.act(expected.action)
        assert step.probabilities["forward"] == pytest.approx(expected.second_forward_probability, abs=1e-6)
        assert step.update.new == pytest.approx(expected.second_q, abs=1e-6)


def test_next_state_with_random_constants_matches_reference_equations():
    rng = np.random.default_rng(0)

    for dt, gravity, force, mass, friction in rng.uniform(
        [0.01, 1, 0, 0.01, 0], [0.2, 20, 1, 0.1, 2], (50, 5)
    ):
        car = start(dt=dt, gravity=gravity, force=force, mass=mass, friction=friction).world
        positions = rng.uniform(-1.5, 0.5, 8)
        velocities = rng.uniform(-5, 5, 8)
        actions = itertools.cycle([(-1, "back"), (1, "forward")])
        for x, xdot, (u, action) in zip(positions, velocities, actions, strict=False):
            expected_state = compute_reference_step(x, xdot, u, dt=dt, g=gravity, f=force, m=mass, k=friction)
            assert car.next_state(x, xdot, action) == pytest.approx(expected_state, abs=1e-12)


def test_to_cell_at_start_state_breaks_ties_downward():
    assert HillCar().to_cell(-0.5, 0) == (9, 9)


def test_to_cell_out_of_bounds_clips_to_grid():
    assert HillCar().to_cell(-99, 99) == (0, 19)


@pytest.mark.parametrize(("cell", "expected_state"), [((0, 0), (-1.5, -5)), ((19, 19), (0.5, 5))])
def test_to_state_at_corner_cell_returns_bounds(cell, expected_state):
    assert HillCar().to_state(*cell) == expected_state


def test_to_state_outside_grid_raises_bad_input():
    with pytest.raises(BadInput, match="outside"):
        HillCar().to_state(20, 0)


def test_to_cell_for_every_grid_point_inverts_to_state():
    car = HillCar()

    assert [car.to_cell(*car.to_state(i, j)) for i, j in ALL_CELLS] == ALL_CELLS


def test_next_cell_for_every_cell_matches_reference_equations():
    car = HillCar()

    for i, j in ALL_CELLS:
        next_state = compute_reference_step(x=-1.5 + 2 * i / 19, xdot=-5 + 10 * j / 19, u=1)
        assert car.next_cell(i, j, "forward") == compute_reference_cell(*next_state)


def test_q_learning_with_same_seed_matches_reference_implementation():
    rng = np.random.default_rng(3)
    q = np.zeros((20, 20, 2))
    for _ in range(300):
        x = -0.5
        xdot = 0.0
        rng.random()  # hillcar draws a sample for the start state, even if that is fixed.
        for _ in range(20):
            q_row = q[compute_reference_cell(x, xdot)]
            forward_probability = math.exp(q_row[1]) / (math.exp(q_row[1]) + math.exp(q_row[0]))
            action = int(rng.random() < forward_probability)
            x, xdot = compute_reference_step(x, xdot, 2 * action - 1)
            q_row[action] = 0.9 * q_row[action] + 0.1 * (x + 0.95 * q[compute_reference_cell(x, xdot)].max())

    run = create_trained_run(seed=3, episodes=300)

    assert run.tables.q == pytest.approx(q.reshape(400, 2), abs=1e-9)


def compute_final_exploring_returns(sweep_result):
    """Return each seed's mean exploring return over the last 1,000 of 10,000 episodes."""
    curves = [seed_result.curves["return"] for seed_result in sweep_result.outcomes]
    return [curve.y[curve.x > 9000].mean() for curve in curves]


@pytest.mark.slow
def test_q_learning_sweep_with_real_dynamics_matches_reference_statistics():
    (result,) = sweep({"dynamics": ["real"]}, SEED_COUNT)

    final_returns = compute_final_exploring_returns(result)
    assert result.success > 0.985
    assert result.goal_step.count(17) / SEED_COUNT == pytest.approx(0.81, abs=0.07)
    assert np.median(result.greedy_return) == pytest.approx(-1.9494, abs=1e-4)
    assert np.mean(np.array(result.greedy_return) >= NEAR_OPTIMAL_RETURN) == pytest.approx(0.07, abs=0.045)
    assert np.mean(final_returns) == pytest.approx(-7.92, abs=0.06)
    assert np.std(final_returns) == pytest.approx(0.19, abs=0.05)


@pytest.mark.slow
def test_q_learning_sweep_with_grid_dynamics_matches_reference_statistics():
    (result,) = sweep({"dynamics": ["grid"]}, SEED_COUNT)

    final_returns = compute_final_exploring_returns(result)
    assert result.success == 0
    assert np.median(result.greedy_return) == pytest.approx(-1.7895, abs=1e-4)
    assert np.mean(final_returns) == pytest.approx(-3.58, abs=0.06)
    assert np.std(final_returns) == pytest.approx(0.10, abs=0.05)


def test_q_learning_with_grid_dynamics_stops_one_cell_before_goal():
    final_x = create_trained_run(dynamics="grid").greedy().states[-1, 0]

    assert final_x == pytest.approx(0.395, abs=1e-3)


@pytest.mark.slow
def test_tuned_preset_on_held_out_seeds_is_near_optimal():
    returns = [create_trained_run(preset="tuned", seed=seed).greedy().total for seed in range(5000, 5100)]

    assert np.mean(np.array(returns) >= NEAR_OPTIMAL_RETURN) >= 0.95


@pytest.mark.parametrize(("dynamics", "expected_return"), [("real", OPTIMAL_RETURN), ("grid", -0.842105)])
def test_exhaustive_search_with_default_settings_finds_optimal_return(dynamics, expected_return):
    episode = create_trained_run(method="exhaustive", dynamics=dynamics).greedy()

    assert episode.total == pytest.approx(expected_return, abs=1e-6)


@pytest.mark.parametrize(("dynamics", "earliest_goal_step"), [("real", 15), ("grid", 13)])
def test_reachable_states_first_include_goal_at_expected_step(dynamics, earliest_goal_step):
    car = start(dynamics=dynamics).world
    states = {tuple(car.start_state)}

    for step_number in range(1, earliest_goal_step + 1):
        states = {car.next_state(*state, action) for state in states for action in car.actions}
        max_x, _ = max(states)
        assert (max_x == 0.5) == (step_number == earliest_goal_step)


def test_exhaustive_search_with_custom_force_matches_brute_force():
    def compute_return(controls):
        x = -0.5
        xdot = 0.0
        total_reward = 0.0
        for u in controls:
            x, xdot = compute_reference_step(x, xdot, u, f=0.3)
            total_reward += x
        return total_reward

    expected_return = max(map(compute_return, itertools.product((-1, 1), repeat=12)))

    run = create_trained_run(method="exhaustive", steps=12, force=0.3)

    assert run.greedy().total == pytest.approx(expected_return, abs=1e-9)


@pytest.mark.parametrize(
    ("bins", "start_cell", "expected_value", "expected_return", "expected_goal_step"),
    [("20x20", "9,9", -0.842105, -3.9657, None), ("150x100", "74,49", -1.825503, -1.8338, 15)],
)
def test_finite_horizon_on_hill_matches_reference_solution(
    bins, start_cell, expected_value, expected_return, expected_goal_step
):
    run = create_trained_run(method="finite-horizon", bins=bins)

    episode = run.greedy()
    assert run.world.cell_name(run.world.start_cell) == start_cell
    assert index_by_state_name(run)[start_cell] == pytest.approx(expected_value, abs=1e-6)
    assert episode.total == pytest.approx(expected_return, abs=5e-5)
    assert episode.goal_step == expected_goal_step


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
@pytest.mark.parametrize(
    ("bins", "start_cell", "expected_value"), [("20x20", "9,9", 1.230874), ("150x100", "74,49", 0.667142)]
)
def test_discounted_planner_on_hill_matches_reference_start_value(method, bins, start_cell, expected_value):
    run = create_trained_run(method=method, bins=bins)

    assert index_by_state_name(run)[start_cell] == pytest.approx(expected_value, abs=1e-6)


def test_finite_horizon_on_hill_defaults_to_fine_grid_without_discount():
    settings = start(method="finite-horizon").settings

    assert settings.bins == "150x100"
    assert settings.gamma == 1


def test_fast_cos_over_track_range_matches_math_cos():
    errors = [
        abs(cos(angle) - math.cos(angle)) for angle in np.linspace(-1.5 * math.pi, 1.5 * math.pi, 20001)
    ]

    assert np.max(errors) < 1e-15


def test_fast_exp_for_nonpositive_exponents_matches_math_exp():
    errors = [
        abs(exp(exponent) - math.exp(exponent)) for exponent in [*np.linspace(-50, 0, 20001), -math.inf]
    ]

    assert np.max(errors) < 1e-15


@pytest.mark.parametrize(
    ("strategy", "q", "expected_probabilities"),
    [
        (Softmax(2.0), [0, 2 * math.log(3), -math.inf], [0.25, 0.75, 0]),
        (Softmax(1e-300), [1e9, 1e9, 5], [0.5, 0.5, 0]),
        (Softmax(1e300), [-1e9, 1e9, -math.inf], [0.5, 0.5, 0]),
        (EpsilonGreedy(0.3), [1, 2, 0], [0.1, 0.8, 0.1]),
        (EpsilonGreedy(0.3), [2, 2, 0, -math.inf], [0.45, 0.45, 0.1, 0]),
    ],
)
def test_exploration_action_weights_normalize_to_closed_form(strategy, q, expected_probabilities):
    action_weights = np.zeros(len(q))

    strategy.compute_action_weights(q, 1.0, action_weights)

    assert action_weights / action_weights.sum() == pytest.approx(expected_probabilities)
