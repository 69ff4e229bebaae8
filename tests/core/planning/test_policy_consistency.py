"""A converged policy attains its values and is the argmax of its own Q, at any scale of the rewards."""

from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import create_trained_run, index_by_state_name

from hillcar_tui import Simulation
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.simulation.run_config import RunConfig

VALUE_ITERATION = {"method": "value-iteration"}
EXACT_POLICY_ITERATION = {"method": "policy-iteration"}
ITERATIVE_POLICY_ITERATION = {"method": "policy-iteration", "evaluation": "iterative"}
PLANNER_SETTINGS = [VALUE_ITERATION, EXACT_POLICY_ITERATION, ITERATIVE_POLICY_ITERATION]

REWARD_POOLS = [[0, 0, 0, 0, 1, -1], [0, 0, 0, -1, -1, -2], [0, 0, 0, 0, 0, 3], [-1, -1, -1, 1, -3, 0]]
"""Integer rewards, mostly 0, so that ties, zero-reward self-loops and endless cycles are all common."""
OUTCOME_DISTRIBUTIONS = [[1], [1], [0.5, 0.5], [0.8, 0.1, 0.1]]


class Outcome(NamedTuple):
    state: int
    action: int
    probability: float
    next_state: int
    reward: float
    terminal: bool


def solve_outcomes(outcomes, state_count, action_count, **settings):
    """Return a finished planner run on the world that `outcomes` define, which starts in state 0."""
    outcome_arrays = OutcomeArrays(*map(np.array, zip(*outcomes, strict=True)))
    state_names = [f"s{state}" for state in range(state_count)]
    action_names = [f"a{action}" for action in range(action_count)]
    start_probabilities = np.eye(state_count)[0]
    world = TabularWorld("custom", action_names, state_names, outcome_arrays, start_probabilities)
    run = Simulation(RunConfig.from_overrides(world, settings))
    run.train()
    return run


def generate_random_outcomes(rng, state_count, action_count):
    reward_pool = rng.choice(REWARD_POOLS)
    for state in range(state_count):
        legal_action_count = rng.integers(1, action_count + 1)
        for action in rng.choice(action_count, legal_action_count, replace=False):
            for probability in OUTCOME_DISTRIBUTIONS[rng.integers(len(OUTCOME_DISTRIBUTIONS))]:
                yield Outcome(
                    state=state,
                    action=action,
                    probability=probability,
                    next_state=rng.integers(state_count),
                    reward=rng.choice(reward_pool),
                    terminal=rng.random() < 0.1,
                )


def evaluate_with_fractions(outcomes, state_count, policy, gamma):
    """Return the values of `policy` by exact Gauss–Jordan elimination. γ = 1 is taken as a left limit."""
    discount = Fraction(str(gamma))
    if gamma == 1:
        discount -= Fraction(1, 10**30)

    # The augmented matrix [I − γT | R].
    system = np.full((state_count, state_count + 1), Fraction(0))
    np.fill_diagonal(system, Fraction(1))
    for outcome in outcomes:
        if policy[outcome.state] == outcome.action:
            probability = Fraction(str(outcome.probability))
            system[outcome.state, -1] += probability * int(outcome.reward)
            if not outcome.terminal:
                system[outcome.state, outcome.next_state] -= discount * probability

    for pivot in range(state_count):
        system[pivot] /= system[pivot, pivot]
        for row in range(state_count):
            if row != pivot:
                system[row] -= system[row, pivot] * system[pivot]
    values = system[:, -1].astype(float)
    return np.where(abs(values) > 1e15, np.copysign(np.inf, values), values)


def assert_policy_is_argmax(tables):
    has_action = tables.policy >= 0
    policy_q = tables.q[np.arange(len(tables.q)), tables.policy][has_action]
    assert policy_q.tolist() == tables.q.max(axis=1)[has_action].tolist()
    assert policy_q.tolist() == tables.values[has_action].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "world_count"), [(0, 15), (0.3, 15), (0.9, 15), (0.99, 15), (1, 120)])
def test_planners_on_random_worlds_of_any_reward_scale_match_exact_values(gamma, world_count):
    rng = np.random.default_rng(int(1000 * gamma))
    for _ in range(world_count):
        state_count = rng.integers(2, 8)
        action_count = rng.integers(2, 4)
        scale = 10.0 ** rng.integers(-15, 12)
        outcomes = list(generate_random_outcomes(rng, state_count, action_count))
        scaled_outcomes = [outcome._replace(reward=outcome.reward * scale) for outcome in outcomes]

        solutions = [
            solve_outcomes(scaled_outcomes, state_count, action_count, gamma=gamma, **settings).tables
            for settings in PLANNER_SETTINGS
        ]

        optimal_values = solutions[PLANNER_SETTINGS.index(EXACT_POLICY_ITERATION)].values / scale
        for tables in solutions:
            assert_policy_is_argmax(tables)
            assert tables.values / scale == pytest.approx(optimal_values, abs=1e-9), outcomes
            policy_values = evaluate_with_fractions(outcomes, state_count, tables.policy, gamma)
            assert tables.values / scale == pytest.approx(policy_values, abs=1e-9), outcomes


def generate_gambler_outcomes(win_probability, loss_probability):
    """Yield the gambler's problem with a goal of 100. State s is capital s + 1, and action a stakes a + 1."""
    for capital in range(1, 100):
        for stake in range(1, min(capital, 100 - capital) + 1):
            results = [(win_probability, capital + stake), (loss_probability, capital - stake)]
            for probability, next_capital in results:
                yield Outcome(
                    state=capital - 1,
                    action=stake - 1,
                    probability=probability,
                    next_state=(next_capital - 1) % 99,
                    reward=float(next_capital == 100),
                    terminal=next_capital in (0, 100),
                )


@pytest.mark.parametrize("settings", [VALUE_ITERATION, EXACT_POLICY_ITERATION])
def test_planner_on_favourable_gambler_problem_selects_minimum_stake(settings):
    outcomes = list(generate_gambler_outcomes(win_probability=0.55, loss_probability=0.45))

    tables = solve_outcomes(outcomes, state_count=99, action_count=50, gamma=1, **settings).tables

    loss_ratio = 0.45 / 0.55
    expected_values = (1 - loss_ratio ** np.arange(1, 100)) / (1 - loss_ratio**100)
    assert tables.policy.tolist() == [0] * 99
    assert tables.values == pytest.approx(expected_values, abs=1e-10)


@pytest.mark.parametrize("settings", PLANNER_SETTINGS)
def test_planner_with_nearly_equal_rewards_selects_larger_reward(settings):
    Path("grid.toml").write_text('gamma = 1\nbump = false\ngrid = "1.00000005 . . S 1"')

    run = create_trained_run("grid.toml", **settings)

    assert run.greedy().total == 1.00000005


@pytest.mark.parametrize("settings", PLANNER_SETTINGS)
@pytest.mark.parametrize(("distance", "step_reward"), [(240, 0), (240, -1), (600, -1)])
def test_planner_with_distant_goal_propagates_value_to_start(settings, distance, step_reward):
    Path("grid.toml").write_text(f'step_reward = {step_reward}\ngrid = "1 {". " * (distance - 1)}S"')

    run = create_trained_run("grid.toml", steps=1000, **settings)

    expected_value = step_reward * (1 - 0.9**distance) / 0.1 + 0.9**distance
    assert run.tables.values[-1] == pytest.approx(expected_value, rel=1e-11, abs=0)
    assert run.greedy().goal_step == distance + 1
    assert_policy_is_argmax(run.tables)


@pytest.mark.parametrize("settings", [VALUE_ITERATION, EXACT_POLICY_ITERATION])
def test_planner_in_undiscounted_pacman_collects_pellet(settings):
    run = create_trained_run("pacman", gamma=1, **settings)

    assert index_by_state_name(run)["2,2"] == 250
    assert run.greedy().total == 250


def test_value_iteration_with_reward_before_larger_cost_includes_both():
    outcomes = [
        Outcome(state=0, action=0, probability=1, next_state=0, reward=0, terminal=False),
        Outcome(state=0, action=1, probability=1, next_state=1, reward=5, terminal=False),
        Outcome(state=1, action=0, probability=1, next_state=1, reward=-7, terminal=True),
    ]

    run = solve_outcomes(outcomes, state_count=2, action_count=2, gamma=1, **VALUE_ITERATION)

    assert run.tables.values.tolist() == [0, -7]
    assert "stop before its cost" in run.create_snapshot().progress.stop_reason


@pytest.mark.slow
@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
def test_solve_command_with_default_settings_reaches_goal(hillcar, method):
    result = hillcar.run_json(f"solve --method {method}")

    assert result["episode"]["goal_step"]
    assert result["values"]["74,49"] == pytest.approx(0.667142, abs=1e-6)
