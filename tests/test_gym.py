"""Compares hillcar with the installed Gymnasium library."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import compute_reference_step, create_trained_run

from hillcar_tui import start

TAXI_EAST_ACTION = 2


@pytest.fixture
def hill_env():
    return gymnasium.make("hillcar_tui.gym:HillCar-v0", render_mode="ansi")


def find_latest_env_id(name):
    return max(spec.id for spec in gymnasium.registry.values() if spec.name == name and not spec.namespace)


def compute_reference_values(transition_table, gamma):
    """Run value iteration on a Gymnasium `P` table. With γ = 0.8, 110 sweeps leave an error below 1e-7."""
    values = np.zeros(len(transition_table))

    def compute_q_value(outcomes):
        q_value = 0.0
        for probability, next_state, reward, is_terminal in outcomes:
            next_value = 0.0 if is_terminal else values[next_state]
            q_value += probability * (reward + gamma * next_value)
        return q_value

    for _ in range(110):
        values[:] = [max(map(compute_q_value, row.values())) for row in transition_table.values()]
    return values


def select_greedy_tile_action(run, weights, observation):
    weight_indices = np.zeros((3, 8), int)
    feature_values = np.zeros((3, 8))
    # A float32 observation can lie slightly outside the float64 bounds.
    state = np.clip(observation.astype(float), (-1.2, -0.07), (0.6, 0.07))
    run.world.physics.write_features(state, weight_indices, feature_values, np.zeros(3))
    q = (weights[weight_indices] * feature_values).sum(axis=1)
    return int(q.argmax())


def test_hill_env_passes_gymnasium_env_checker(hill_env):
    check_env(hill_env.unwrapped)  # It raises AssertionError for any violation of the API.


def test_hill_env_step_matches_reference_and_truncates_at_horizon(hill_env):
    state, _ = hill_env.reset()

    for step_number, action in enumerate([0] * 4 + [1] * 16, start=1):
        expected_state = compute_reference_step(*state, 2 * action - 1)
        state, reward, is_terminated, is_truncated, _ = hill_env.step(action)
        assert tuple(state) == pytest.approx(expected_state)
        assert reward == state[0]
        assert not is_terminated
        assert is_truncated == (step_number == 20)

    assert "(o)=(o)" in hill_env.render()


def test_classic_car_physics_matches_mountain_car_at_every_step():
    env = gymnasium.make("MountainCar-v0").unwrapped
    physics = start("classic-car").world.physics
    rng = np.random.default_rng(0)
    positions = []

    for seed in range(10):
        env.reset(seed=seed)
        state = np.array(env.state, float)
        is_terminated = False
        while not is_terminated:
            # Accelerating along the velocity reaches the goal, and random actions add coverage.
            action = 2 if state[1] >= 0 else 0
            if rng.random() < 0.2:
                action = int(rng.integers(3))
            _, reward, is_terminated, _, _ = env.step(action)
            next_state = np.zeros(2)
            assert physics.apply_action(state, action, 0.0, next_state) == (reward, is_terminated)
            assert next_state.tolist() == list(env.state)
            positions.append(next_state[0])
            state = next_state

    assert min(positions) == -1.2, "no episode reached the left wall"


@pytest.mark.slow
def test_tile_coding_policy_in_mountain_car_reaches_reward_threshold():
    run = create_trained_run("classic-car")
    weights = run.tables.weights
    env = gymnasium.make("MountainCar-v0")
    episode_count = 100
    total_reward = 0

    for seed in range(episode_count):
        observation, _ = env.reset(seed=seed)
        is_done = False
        while not is_done:
            action = select_greedy_tile_action(run, weights, observation)
            observation, reward, is_terminated, is_truncated, _ = env.step(action)
            total_reward += reward
            is_done = is_terminated or is_truncated

    assert env.spec.reward_threshold == -110
    assert total_reward / episode_count >= env.spec.reward_threshold


@pytest.mark.slow
@pytest.mark.parametrize("env_name", ["FrozenLake", "CliffWalking", "Taxi"])
def test_value_iteration_on_gym_table_matches_reference_values(env_name):
    env_id = find_latest_env_id(env_name)
    expected_values = compute_reference_values(gymnasium.make(env_id).unwrapped.P, gamma=0.8)

    run = create_trained_run(f"gym:{env_id}", method="value-iteration", gamma=0.8)

    assert run.tables.values == pytest.approx(expected_values, abs=1e-7)
    layout = run.world.get_layout(run.world.start_state)
    assert layout.cells[layout.agent_square] == run.world.start_cell


def test_taxi_layout_has_right_wall_where_east_is_blocked():
    env_id = find_latest_env_id("Taxi")
    env = gymnasium.make(env_id).unwrapped
    blocked_squares = []
    for row, column in np.ndindex(5, 4):
        state = env.encode(row, column, 0, 1)
        _, next_state, _, _ = env.P[state][TAXI_EAST_ACTION][0]
        if next_state == state:
            blocked_squares.append((row, column))

    world = start(f"gym:{env_id}").world

    assert len(blocked_squares) == 6
    assert world.get_layout(world.start_state).right_walls == blocked_squares


@pytest.mark.parametrize(
    ("env_id", "expected_text"), [("CartPole-v1", "no transition table"), ("Nothing-v0", "gym:Nothing-v0")]
)
def test_solve_unsupported_gym_env_reports_cause(hillcar, env_id, expected_text):
    assert expected_text in hillcar.run_expecting_error(f"solve --world gym:{env_id}")
