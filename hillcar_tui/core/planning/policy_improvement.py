"""The two steps of policy iteration: exact policy evaluation, and policy improvement."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, select_greedy_actions
from hillcar_tui.core.planning.bellman import compute_expectation, compute_q_table
from hillcar_tui.core.planning.tolerances import TIE_TOLERANCE, compute_q_magnitudes, filter_tied_actions
from hillcar_tui.core.planning.undiscounted import GainBias
from hillcar_tui.core.transition_model import TransitionModel

MAX_POLICY_ITERATIONS = 10_000
SOLVER_TOLERANCE = 1e-9
"""The relative tolerance for ties between gains, or second-order biases, from a linear solve."""


def evaluate_policy_exactly(model: TransitionModel, policy: Array, gamma: float) -> GainBias:
    """Return the values of the policy π[s, a], by a linear solve."""
    from hillcar_tui.core.planning.markov_chain import MarkovChain  # SciPy is slow to import.

    chain = MarkovChain(model.induce_markov_chain(policy), gamma)
    return chain.solve_gain_bias(chain.expected_reward, chain.reward_magnitude)


def evaluate_and_find_best_actions(
    model: TransitionModel, policy: Array, gamma: float, ranks: Array | None = None
) -> tuple[GainBias, Array]:
    """Return the exact values of π[s, a], and a mask [s, a] of the actions that are greedy for those values.

    `ranks` affects only the speed. See `MarkovChain`.
    """
    from hillcar_tui.core.planning.markov_chain import MarkovChain  # SciPy is slow to import.

    chain = MarkovChain(model.induce_markov_chain(policy), gamma, ranks)
    gain_bias = chain.solve_gain_bias(chain.expected_reward, chain.reward_magnitude)
    value_magnitude = chain.compute_value_magnitude(gain_bias, chain.reward_magnitude)

    best_action_mask = model.legal_mask
    if gain_bias.gain.any():
        best_action_mask = gain_bias.find_best_gain_actions(model, SOLVER_TOLERANCE)
    q = compute_q_table(model, gamma, gain_bias.bias)
    q_tolerance = TIE_TOLERANCE * compute_q_magnitudes(model, gamma, value_magnitude)
    best_action_mask = filter_tied_actions(best_action_mask, q, q_tolerance)
    if gamma == 1:
        # After gain and bias, rank by the second-order bias, which measures how soon the value is collected
        # (Veinott, 1966). Otherwise a zero-reward self-loop would tie with an exit that has a cost.
        second_order = chain.solve_gain_bias(-gain_bias.bias, value_magnitude)
        second_order_magnitude = chain.compute_value_magnitude(second_order, value_magnitude)
        tolerance = SOLVER_TOLERANCE * np.maximum(compute_expectation(model, second_order_magnitude), 0.0)
        scores = compute_expectation(model, second_order.bias)
        best_action_mask = filter_tied_actions(best_action_mask, scores, tolerance)
    return gain_bias, best_action_mask


def improve_policy(policy: Array, best_action_mask: Array) -> Array:
    """Return a copy of `policy` that takes an action from `best_action_mask` in each state.

    A state keeps its action if the mask includes it, since policy iteration might otherwise never terminate.
    """
    has_candidate = best_action_mask.any(axis=1)
    is_already_best = (policy != NO_ACTION) & best_action_mask[np.arange(len(policy)), policy]
    should_change = has_candidate & ~is_already_best
    improved_policy = policy.copy()
    improved_policy[should_change] = select_greedy_actions(best_action_mask[should_change])
    return improved_policy
