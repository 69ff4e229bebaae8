"""Compares a policy with the optimal one by the objective that its method optimises."""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.planning.policy_improvement import (
    MAX_POLICY_ITERATIONS,
    evaluate_and_find_best_actions,
    evaluate_policy_exactly,
    improve_policy,
)
from hillcar_tui.core.value_tables import Tables, to_action_probabilities
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.analysis.optimal_values import compute_true_tables
from hillcar_tui.simulation.snapshot import RunSnapshot

MAX_STATES = 50_000
"""A larger world is not solved only to assess a policy, since that could take longer than the training."""
RELATIVE_TOLERANCE = 1e-9


class Objective(Enum):
    VALUE = auto()
    """The discounted value at the start, with no step limit."""
    FINITE_HORIZON_VALUE = auto()
    """The discounted value at the start, over the planned number of steps."""
    AVERAGE_REWARD = auto()
    """The long-run reward per step, which ranks policies where the optimal value is infinite."""


class Optimality(NamedTuple):
    objective: Objective
    actual_value: float
    optimal_value: float
    is_optimal: bool


def is_objective_undiscounted_return(snapshot: RunSnapshot) -> bool:
    """Return whether the objective is J, the undiscounted sum of the first T rewards."""
    if snapshot.world.is_scored_by_return:
        return True
    if snapshot.method.has_time_indexed_tables:
        return snapshot.settings.gamma == 1 and snapshot.world.terminal_rewards is None
    return not snapshot.method.has_exact_value_limit


def compute_optimality(snapshot: RunSnapshot) -> Optimality | None:
    """Compare the greedy policy with the optimum at the start.

    Return None if the objective is J, if the policy is fixed, or if the optimum is unknown.
    """
    world = snapshot.world
    method = snapshot.method
    if (
        is_objective_undiscounted_return(snapshot)
        or method.needs_policy
        or world.size_limit_error
        or not world.has_exact_cells
    ):
        return None

    is_converged = method.needs_model and snapshot.is_finished and snapshot.progress.has_converged
    if method.has_time_indexed_tables:
        if not is_converged or not snapshot.episode_count:
            return None
        # `snapshot.tables` may be for a later time step, whereas the curve ends with the value at step 0.
        (curve,) = snapshot.progress.curves.values()
        value = float(curve.y[-1])
        return Optimality(Objective.FINITE_HORIZON_VALUE, value, value, is_optimal=True)
    if is_converged and snapshot.settings.sweeps is None and not snapshot.settings.tolerance:
        value = _compute_start_average(world, snapshot.tables.values)
        return Optimality(Objective.VALUE, value, value, is_optimal=True)
    if world.state_count > MAX_STATES or (snapshot.tables.policy[world.nonterminal_mask] == NO_ACTION).any():
        return None
    optimal_tables = compute_true_tables(snapshot.config)
    assert optimal_tables is not None
    return _compare_with_optimum(world, snapshot.settings.gamma, snapshot.tables.policy, optimal_tables)


def _compare_with_optimum(world: World, gamma: float, policy: Array, optimal_tables: Tables) -> Optimality:
    from hillcar_tui.core.planning.markov_chain import MarkovChain  # SciPy is slow to import.

    action_probabilities = to_action_probabilities(policy, len(world.actions))
    chain = MarkovChain(world.model.induce_markov_chain(action_probabilities), gamma)
    solution = chain.solve_gain_bias(chain.expected_reward, chain.reward_magnitude)
    if np.isfinite(optimal_tables.values[world.start_probabilities > 0]).all():
        objective = Objective.VALUE
        actual = _compute_start_average(world, solution.values)
        optimal = _compute_start_average(world, optimal_tables.values)
        value_magnitudes = chain.compute_value_magnitude(solution, chain.reward_magnitude)
        magnitude = _compute_start_average(world, value_magnitudes[:-1])
    else:
        objective = Objective.AVERAGE_REWARD
        actual = _compute_start_average(world, solution.gain[:-1])
        optimal_gain = _compute_optimal_gain(world, optimal_tables.policy.tobytes())
        optimal = _compute_start_average(world, optimal_gain)
        magnitude = float(chain.reward_magnitude.max())
    is_optimal = optimal - actual <= RELATIVE_TOLERANCE * max(abs(optimal), magnitude)
    return Optimality(objective, actual, optimal, is_optimal)


def _compute_start_average(world: World, values: Array) -> float:
    is_start = world.start_probabilities > 0  # Selecting these avoids 0·∞.
    with np.errstate(invalid="ignore"):
        return float(world.start_probabilities[is_start] @ values[is_start])


@lru_cache(4)
def _compute_optimal_gain(world: World, initial_policy: bytes) -> Array:
    """Return each state's highest average reward, by policy iteration from `initial_policy`.

    Value iteration stops once the sign of each gain is known, so its policy may not have the highest one.
    """
    policy = np.frombuffer(initial_policy, np.int64)
    for _ in range(MAX_POLICY_ITERATIONS):
        action_probabilities = to_action_probabilities(policy, len(world.actions))
        solution, best_actions = evaluate_and_find_best_actions(world.model, action_probabilities, 1.0)
        next_policy = improve_policy(policy, best_actions)
        if (next_policy == policy).all():
            break
        policy = next_policy
    return solution.gain[:-1]


def compute_average_rewards(snapshot: RunSnapshot) -> Array | None:
    """Return each state's long-run reward per step if a planner found infinite values, and otherwise None.

    It is the gain of the fixed policy if there is one, and otherwise the maximum over all policies.
    """
    world = snapshot.world
    has_infinity = snapshot.method.needs_model and np.isinf(snapshot.tables.values).any()
    if not has_infinity or not snapshot.is_finished or world.state_count > MAX_STATES:
        return None
    if snapshot.method.needs_policy and snapshot.config.fixed_policy is not None:
        return evaluate_policy_exactly(world.model, snapshot.config.fixed_policy, 1.0).gain[:-1]
    return _compute_optimal_gain(world, snapshot.tables.policy.tobytes())
