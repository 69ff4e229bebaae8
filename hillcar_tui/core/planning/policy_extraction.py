"""Policy extraction: from converged values to a policy that attains them and is the argmax of its own Q."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, select_greedy_actions
from hillcar_tui.core.planning.bellman import compute_expectation, compute_q_table
from hillcar_tui.core.planning.policy_improvement import (
    MAX_POLICY_ITERATIONS,
    evaluate_and_find_best_actions,
    improve_policy,
)
from hillcar_tui.core.planning.tolerances import TIE_TOLERANCE, compute_q_magnitudes, filter_tied_actions
from hillcar_tui.core.planning.undiscounted import GAIN_TOLERANCE, GainBias
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.value_tables import Tables, to_action_probabilities

MIN_DETECTABLE_DISCOUNT = 1e-9
"""If γ^distance to the terminal state is below this, its effect on the values may be lost to rounding."""
DISTANCE_TOLERANCE = 1e-9


def extract_policy(model: TransitionModel, gamma: float, gain_bias: GainBias) -> Tables:
    """Return the tables of an optimal policy, given the values to which the sweeps converged."""
    policy = np.full(model.state_count, NO_ACTION)
    if gamma < 1:
        return build_optimal_tables(model, gamma, gain_bias, policy)
    tied_mask = _find_tied_actions(model, gamma, gain_bias)
    distances = _compute_terminal_distances(model, tied_mask)
    policy = improve_policy(policy, _filter_actions_toward_terminal(model, tied_mask, distances))
    is_nonterminating = distances > model.state_count
    has_finite_nonzero_value = (gain_bias.gain == 0) & (gain_bias.bias != 0)
    if not (is_nonterminating & has_finite_nonzero_value).any():
        return _build_tables_with_equal_ties(model, gamma, gain_bias, policy, tied_mask)

    # Some value depends on a cycle that never terminates. Sweeps may then count a reward whose cost they
    # postpone indefinitely, or tie the cycle with collecting the reward. Only exact evaluation resolves that.
    for _ in range(MAX_POLICY_ITERATIONS):
        probabilities = to_action_probabilities(policy, model.action_count)
        gain_bias, best_action_mask = evaluate_and_find_best_actions(model, probabilities, gamma)
        previous_policy = policy
        policy = improve_policy(previous_policy, best_action_mask)
        if np.array_equal(policy, previous_policy):
            break
    return build_optimal_tables(model, gamma, gain_bias, policy)


def build_optimal_tables(model: TransitionModel, gamma: float, gain_bias: GainBias, policy: Array) -> Tables:
    """Return the tables of an optimal `policy`.

    Where the terminal state is too distant for the values to break a tie, the policy approaches it.
    """
    tied_mask = _find_tied_actions(model, gamma, gain_bias)
    if gamma < 1:
        policy = improve_policy(policy, tied_mask)
    if gamma**model.state_count < MIN_DETECTABLE_DISCOUNT and model.can_terminate:
        distances = _compute_terminal_distances(model, tied_mask)
        is_distant = (gamma**distances < MIN_DETECTABLE_DISCOUNT) & (distances <= model.state_count)
        approaching_mask = _filter_actions_toward_terminal(model, tied_mask, distances)
        policy = np.where(is_distant[:-1], select_greedy_actions(approaching_mask), policy)
    return _build_tables_with_equal_ties(model, gamma, gain_bias, policy, tied_mask)


def _find_tied_actions(model: TransitionModel, gamma: float, gain_bias: GainBias) -> Array:
    """Return a mask [s, a] of the actions that are optimal, to within rounding error."""
    candidate_mask = model.legal_mask
    has_mixed_gain_signs = np.ptp(np.sign(gain_bias.gain[:-1])) > 0
    if has_mixed_gain_signs:
        candidate_mask = gain_bias.find_best_gain_actions(model, GAIN_TOLERANCE)
    q = compute_q_table(model, gamma, gain_bias.bias)
    tolerance = TIE_TOLERANCE * compute_q_magnitudes(model, gamma, gain_bias.bias)
    return filter_tied_actions(candidate_mask, q, tolerance)


def _build_tables_with_equal_ties(
    model: TransitionModel, gamma: float, gain_bias: GainBias, policy: Array, tied_mask: Array
) -> Tables:
    """Return tables in which tied actions have the same Q, so that rounding errors do not appear as ranks."""
    q = gain_bias.compute_q(model, gamma)
    policy_q = q[np.arange(model.state_count), policy]
    equal_mask = np.isfinite(q) & (tied_mask | (q > policy_q[:, None]))
    values = np.where(policy == NO_ACTION, gain_bias.values, policy_q)
    return Tables(values=values, q=np.where(equal_mask, values[:, None], q), policy=policy)


def _compute_terminal_distances(model: TransitionModel, action_mask: Array) -> Array:
    """Return each state's shortest possible path to termination under `action_mask`, or S + 1 if none."""
    size = model.state_count + 1
    if not model.can_terminate:
        return np.append(np.full(model.state_count, size), 0)
    from scipy.sparse import csgraph, csr_array  # SciPy is slow to import.

    pair_indices = model.pair_indices
    outcome_mask = action_mask.ravel()[pair_indices]
    source_states = pair_indices[outcome_mask] // model.action_count
    next_states = model.next_states[outcome_mask]
    reversed_graph = csr_array((np.ones(len(next_states)), (next_states, source_states)), (size, size))
    distances = csgraph.dijkstra(reversed_graph, indices=model.state_count, unweighted=True)
    return np.minimum(distances, size)


def _filter_actions_toward_terminal(model: TransitionModel, tied_mask: Array, distances: Array) -> Array:
    """Keep the tied actions that reduce `distances`, since an endless cycle can tie with terminating."""
    pair_indices = model.pair_indices
    is_outcome_closer = distances[model.next_states] < distances[pair_indices // model.action_count]
    has_closer_outcome = np.bincount(pair_indices, is_outcome_closer, tied_mask.size) > 0
    closer_mask = filter_tied_actions(tied_mask, has_closer_outcome.reshape(tied_mask.shape))
    expected_distances = compute_expectation(model, distances.astype(float))
    return filter_tied_actions(closer_mask, -expected_distances, DISTANCE_TOLERANCE)
