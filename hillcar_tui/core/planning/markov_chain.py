"""Exact values of a fixed policy, by sparse linear solves."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from hillcar_tui.common.types import Array
from hillcar_tui.core.planning.solvers import (
    KrylovSolver,
    LinearSolver,
    PointerDoublingSolver,
    SccOrderedSolver,
    compute_ordering_ranks,
    factorize_lu,
)
from hillcar_tui.core.planning.tolerances import zero_rounding_errors
from hillcar_tui.core.planning.undiscounted import GainBias
from hillcar_tui.core.transition_model import TransitionModel

LARGE_STATE_COUNT = 5_000
"""Below this state count, a plain LU factorization is fast for any chain."""
MAX_NONLOCAL_TARGETS = 100
"""A model is local if fewer states than this are reached from states with distant indices."""


class MarkovChain:
    """The linear equations of a model with one action. The terminal state is a state with no outcomes."""

    def __init__(self, model: TransitionModel, gamma: float, ranks: Array | None = None) -> None:
        """`ranks`, from `compute_elimination_ranks`, save time when many policies of one model are solved."""
        size = model.state_count + 1
        source_states = model.pair_indices
        self.expected_reward = np.bincount(source_states, model.probabilities * model.rewards, size)
        self.reward_magnitude = np.bincount(source_states, model.probabilities * np.abs(model.rewards), size)
        self._transition_matrix = _build_transition_matrix(model, gamma)

        # At γ = 1, I − T is singular on each recurrent class, which is a component that no transition leaves.
        self._recurrent_mask = np.zeros(size, bool)
        if gamma == 1:
            _, components = csgraph.connected_components(self._transition_matrix, connection="strong")
            source_components = components[source_states]
            open_components = source_components[source_components != components[model.next_states]]
            has_outcomes = np.isin(np.arange(size), source_states)
            self._recurrent_mask = ~np.isin(components, open_components) & has_outcomes
            if self._recurrent_mask.any():
                self._factorize_recurrent_classes(components[self._recurrent_mask])
        self._transient_solver = self._create_transient_solver(model, gamma, ranks)

    def _factorize_recurrent_classes(self, components: Array) -> None:
        """Factorize the equations of the recurrent states, whose component labels are `components`."""
        # Each class fixes the bias of one reference state at 0, and solves for its gain in that column.
        _, self._reference_indices, self._class_indices = np.unique(
            components, return_index=True, return_inverse=True
        )
        state_count = len(components)
        rows = np.arange(state_count)
        reference_indicator = np.isin(rows, self._reference_indices).astype(float)
        columns = self._reference_indices[self._class_indices]
        gain_columns = sparse.csr_array((np.ones(state_count), (rows, columns)), (state_count, state_count))
        bias_columns = self._build_system(self._recurrent_mask) @ sparse.diags_array(1 - reference_indicator)
        self._recurrent_solver = linalg.splu(sparse.csc_array(bias_columns + gain_columns))
        self._stationary_distribution = self._recurrent_solver.solve(reference_indicator, trans="T")

    def _build_system(self, state_mask: Array) -> sparse.csr_array:
        """Return I − γT, restricted to the states in `state_mask`."""
        matrix = self._transition_matrix
        if not state_mask.all():
            matrix = matrix[state_mask][:, state_mask]
        return sparse.eye_array(matrix.shape[0], format="csr") - matrix

    def _create_transient_solver(
        self, model: TransitionModel, gamma: float, ranks: Array | None
    ) -> LinearSolver:
        """Return the fastest solver for the states that are in no recurrent class."""
        if gamma < 1 and model.has_one_outcome_per_pair:
            return PointerDoublingSolver(model.next_states, gamma)
        transient_mask = ~self._recurrent_mask
        system = self._build_system(transient_mask)
        if model.has_one_outcome_per_pair:
            ranks = np.arange(len(transient_mask))  # Any order is efficient for a deterministic chain.
        if ranks is not None:
            return SccOrderedSolver(system, ranks[transient_mask])
        if gamma < 1 and len(transient_mask) > LARGE_STATE_COUNT and not _has_local_transitions(model):
            return KrylovSolver(system)
        return factorize_lu(system)

    def solve_gain_bias(self, reward: Array, magnitude: Array) -> GainBias:
        """Solve gain + V = reward + γ·T·V. The gain is 0 unless γ = 1 and the chain has a recurrent class.

        `magnitude` is the size of the terms in each reward, which distinguishes a gain from a rounding error.
        """
        gain = np.zeros(len(reward))
        bias = np.zeros(len(reward))
        recurrent_mask = self._recurrent_mask
        transient_mask = ~recurrent_mask
        if recurrent_mask.any():
            solution = self._recurrent_solver.solve(reward[recurrent_mask])
            class_gains = solution[self._reference_indices]
            gain_magnitude = self._compute_stationary_mean(magnitude[recurrent_mask])
            gain[recurrent_mask] = zero_rounding_errors(class_gains[self._class_indices], gain_magnitude)
            solution[self._reference_indices] = 0.0
            bias[recurrent_mask] = solution - self._compute_stationary_mean(solution)
            transient_gain = self._compute_transient_gain(gain)
            transient_magnitude = self._compute_transient_gain(np.abs(gain))
            gain[transient_mask] = zero_rounding_errors(transient_gain, transient_magnitude)
        right_side = reward - gain + self._transition_matrix @ bias
        bias[transient_mask] = self._transient_solver.solve(right_side[transient_mask])
        return GainBias(gain, bias)

    def compute_value_magnitude(self, gain_bias: GainBias, magnitude: Array) -> Array:
        """Return the size of the terms in each value, to which its rounding error is proportional."""
        absolute_bias = np.abs(gain_bias.bias)
        if isinstance(self._transient_solver, KrylovSolver):
            return np.full(len(magnitude), absolute_bias.max())
        value_magnitude = np.zeros(len(magnitude))
        recurrent_mask = self._recurrent_mask
        transient_mask = ~recurrent_mask
        if recurrent_mask.any():
            mean_magnitude = self._compute_stationary_mean((absolute_bias + magnitude)[recurrent_mask])
            value_magnitude[recurrent_mask] = absolute_bias[recurrent_mask] + mean_magnitude
        right_side = magnitude + np.abs(gain_bias.gain) + self._transition_matrix @ value_magnitude
        value_magnitude[transient_mask] = self._transient_solver.solve(right_side[transient_mask])
        return value_magnitude

    def _compute_stationary_mean(self, values: Array) -> Array:
        """Return each recurrent state's mean of `values` under its class's stationary distribution."""
        class_means = np.bincount(self._class_indices, self._stationary_distribution * values)
        return class_means[self._class_indices]

    def _compute_transient_gain(self, gain: Array) -> Array:
        """Return each transient state's gain, which is the expected `gain` of the class that absorbs it."""
        right_side = self._transition_matrix @ gain
        return self._transient_solver.solve(right_side[~self._recurrent_mask])


def compute_elimination_ranks(model: TransitionModel) -> Array | None:
    """Return an elimination order for every policy's chain, or None unless `model` is large and local."""
    if model.state_count < LARGE_STATE_COUNT:
        return None
    # The sparsity pattern of a policy that takes every legal action includes that of any other policy.
    union_chain = model.induce_markov_chain(model.legal_mask / model.action_count)
    if not _has_local_transitions(union_chain):
        return None
    system = sparse.eye_array(model.state_count + 1) - _build_transition_matrix(union_chain, gamma=0.5)
    return compute_ordering_ranks(system)


def _build_transition_matrix(model: TransitionModel, gamma: float) -> sparse.csr_array:
    """Return γ·T as a sparse matrix, for a model with one action."""
    size = model.state_count + 1
    row_offsets = np.append(model.offsets, model.offsets[-1]).astype(np.int32)
    column_indices = model.next_states.astype(np.int32)
    matrix = sparse.csr_array((gamma * model.probabilities, column_indices, row_offsets), (size, size))
    matrix.sum_duplicates()
    return matrix


def _has_local_transitions(model: TransitionModel) -> bool:
    """Return whether each transition leads to a nearby state index or to one of a few fixed states."""
    index_distances = np.abs(model.next_states.astype(int) - model.pair_indices)
    nonlocal_mask = index_distances > 4 * np.sqrt(model.state_count)
    return len(np.unique(model.next_states[nonlocal_mask])) < MAX_NONLOCAL_TARGETS
