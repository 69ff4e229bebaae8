"""Converts each layout of P and R to one form: a row of probabilities for each state-action pair."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.loaders.mdp.matrix_variables import (
    Matrices,
    MatrixVariable,
    convert_to_vector,
    format_shape,
    is_vector,
)
from hillcar_tui.loaders.mdp.validation import PROBABILITY_SUM_TOLERANCE, check_size_limits

SHAPE_LABELS = {"ass": "A × S × S", "sas": "S × A × S", "ssa": "S × S × A"}
"""By axis order. In each order, the current state's axis precedes the next state's."""


class MatrixMdp(NamedTuple):
    """An MDP as the nonzero entries of P. The pair index of state s and action a is s·action_count + a."""

    state_count: int
    action_count: int
    pair_indices: Array
    """The pair index of each non-zero entry of P. The next three arrays are parallel to this one."""
    next_states: Array
    probabilities: Array
    rewards: Array
    pair_rewards: Array
    """R by pair index, or 0 where R depends on the next state. −∞ marks an illegal action."""
    has_state_rewards: bool = False
    """Whether R has one entry for each state, which its illegal actions then share."""

    def get_outcomes(self) -> OutcomeArrays:
        """Return the outcomes of the legal actions, ordered by pair index."""
        illegal_pairs = self.pair_rewards == -np.inf
        illegal_pairs[self.pair_indices[self.rewards == -np.inf]] = True
        entries = np.flatnonzero(~illegal_pairs[self.pair_indices])
        entries = entries[np.argsort(self.pair_indices[entries], kind="stable")]
        state, action = np.divmod(self.pair_indices[entries], self.action_count)
        return OutcomeArrays(
            states=state,
            actions=action,
            probabilities=self.probabilities[entries],
            next_states=self.next_states[entries],
            rewards=self.rewards[entries],
            terminal_mask=np.zeros(len(entries), bool),
        )

    def get_zero_rows(self) -> Array:
        """Return a mask [s, a] of the pairs whose row of P is all zeros."""
        entry_counts = np.bincount(self.pair_indices, minlength=len(self.pair_rewards))
        return (entry_counts == 0).reshape(self.state_count, self.action_count)

    def count_invalid_rows(self) -> int:
        """Count the legal actions whose probabilities do not sum to 1."""
        outcomes = self.get_outcomes()
        pair = outcomes.states * self.action_count + outcomes.actions
        row_sums = np.bincount(pair, outcomes.probabilities)[np.unique(pair)]
        return int((~(abs(row_sums - 1) <= PROBABILITY_SUM_TOLERANCE)).sum())

    def has_state_changes(self) -> bool:
        return bool((self.pair_indices // self.action_count != self.next_states).any())

    def has_same_outcomes(self, other: "MatrixMdp") -> bool:
        return all(map(np.array_equal, self.get_outcomes(), other.get_outcomes()))


def create_shape_error(transitions: Matrices) -> BadInput:
    if isinstance(transitions, list):
        shapes = ", ".join(map(format_shape, transitions[:5]))
        return BadInput(f"P must list square matrices of one size, and its items are: {shapes or 'none'}")
    return BadInput(
        f"P is {format_shape(transitions)}, and must be A × S × S, S × A × S or S × S × A, "
        "or have one row for each entry of s_indices and a_indices"
    )


def is_dense_3d(matrices: Matrices) -> bool:
    return isinstance(matrices, np.ndarray) and matrices.ndim == 3


def find_axis_orders(array: Array) -> list[str]:
    """Return the axis orders under which the two state axes of a 3-D array have the same length."""
    return [order for order in SHAPE_LABELS if len(set(np.delete(array.shape, order.index("a")))) == 1]


def infer_axis_orders(
    mdps_by_order: Mapping[str, MatrixMdp], default_order: str, is_quantecon: bool
) -> list[str]:
    """Return an order for each distinct MDP that the row sums and the names allow.

    If the row sums allow none, return the order with the fewest invalid rows, for the error message.
    """
    if len(mdps_by_order) == 1:
        return list(mdps_by_order)
    invalid_counts = {order: mdp.count_invalid_rows() for order, mdp in mdps_by_order.items()}
    valid_orders = [order for order in mdps_by_order if not invalid_counts[order]]
    if not valid_orders:
        return [min(mdps_by_order, key=invalid_counts.__getitem__)]
    if is_quantecon and "sas" in valid_orders:
        return ["sas"]

    # An MDP in which no action ever changes the state is not evidence against the conventional order.
    plausible_orders = [
        order for order in valid_orders if order == default_order or mdps_by_order[order].has_state_changes()
    ]
    distinct_orders: list[str] = []
    for order in plausible_orders or valid_orders:
        if not any(mdps_by_order[order].has_same_outcomes(mdps_by_order[other]) for other in distinct_orders):
            distinct_orders.append(order)
    return distinct_orders


def _split_by_action(matrices: Matrices, axis_order: str) -> list[Any]:
    if isinstance(matrices, list):
        return matrices
    if is_dense_3d(matrices):
        return list(np.moveaxis(matrices, axis_order.index("a"), 0))
    return [matrices]


def read_product_form(name: str, transitions: Matrices, rewards: Matrices, axis_order: str) -> MatrixMdp:
    """Read a P that has a row for every state and action. `axis_order` applies to 3-D arrays."""
    action_matrices = _split_by_action(transitions, axis_order)
    if not action_matrices or action_matrices[0].ndim != 2 or 0 in action_matrices[0].shape:
        raise create_shape_error(transitions)
    state_count = action_matrices[0].shape[0]
    action_count = len(action_matrices)
    if any(matrix.shape != (state_count, state_count) for matrix in action_matrices):
        raise create_shape_error(transitions)
    check_size_limits(name, state_count, action_count, sum(map(_count_nonzero, action_matrices)))

    entries = [_find_nonzero_entries(matrix) for matrix in action_matrices]
    pair = np.concatenate([entry.row * action_count + action for action, entry in enumerate(entries)])
    has_state_rewards = False
    if _has_outcome_rewards(rewards, state_count, action_count):
        reward = _get_outcome_rewards(rewards, entries, state_count, axis_order)
        pair_reward = np.zeros(state_count * action_count)
    else:
        has_state_rewards = is_vector(rewards, state_count)
        pair_reward = _get_pair_rewards(rewards, state_count, action_count)
        reward = pair_reward[pair]
    return MatrixMdp(
        state_count=state_count,
        action_count=action_count,
        pair_indices=pair,
        next_states=np.concatenate([entry.column for entry in entries]),
        probabilities=np.concatenate([entry.value for entry in entries]),
        rewards=reward,
        pair_rewards=pair_reward,
        has_state_rewards=has_state_rewards,
    )


class _SparseEntries(NamedTuple):
    row: Array
    column: Array
    value: Array


def _count_nonzero(matrix: Any) -> int:
    return int(matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix))


def _find_nonzero_entries(matrix: Any) -> _SparseEntries:
    coo_matrix = sparse.coo_array(matrix)
    is_nonzero = coo_matrix.data != 0
    return _SparseEntries(
        row=coo_matrix.row[is_nonzero].astype(np.int64),
        column=coo_matrix.col[is_nonzero].astype(np.int64),
        value=coo_matrix.data[is_nonzero],
    )


def _has_outcome_rewards(rewards: Matrices, state_count: int, action_count: int) -> bool:
    if isinstance(rewards, list) or is_dense_3d(rewards):
        return True
    # MATLAB stores S × S × 1 as S × S.
    return action_count == 1 and state_count > 1 and rewards.shape == (state_count, state_count)


def _get_outcome_rewards(
    rewards: Matrices, entries: Sequence[_SparseEntries], state_count: int, axis_order: str
) -> Array:
    if is_dense_3d(rewards):
        # Beside a list of matrices P, R may have any order that its shape identifies.
        possible_orders = find_axis_orders(rewards)
        if len(possible_orders) == 1:
            axis_order = possible_orders[0]
    reward_matrices = _split_by_action(rewards, axis_order)
    if [matrix.shape for matrix in reward_matrices] != [(state_count, state_count)] * len(entries):
        raise BadInput("R has three axes, so it must have the shape of P")
    action_rewards = [
        sparse.csr_array(matrix)[entry.row, entry.column]
        for matrix, entry in zip(reward_matrices, entries, strict=True)
        if len(entry.row)  # With empty indices, SciPy returns a sparse array.
    ]
    return np.concatenate([np.zeros(0), *action_rewards])


def _get_pair_rewards(rewards: Any, state_count: int, action_count: int) -> Array:
    if rewards.shape != (state_count, action_count) and not is_vector(rewards, state_count):
        raise BadInput(
            f"R is {format_shape(rewards)}, and must be {state_count} × {action_count}, "
            f"{state_count} long, or the shape of P"
        )
    if sparse.issparse(rewards):
        rewards = rewards.toarray()
    return np.broadcast_to(rewards.reshape(state_count, -1), (state_count, action_count)).flatten()


def read_pair_form(
    name: str,
    transitions: Matrices,
    rewards: MatrixVariable,
    state_indices: MatrixVariable,
    action_indices: MatrixVariable,
) -> MatrixMdp:
    """Read QuantEcon's state-action pair form, in which P and R have a row for each legal pair."""
    if isinstance(transitions, list) or transitions.ndim != 2 or 0 in transitions.shape:
        raise BadInput(
            "with s_indices and a_indices, P must be a matrix with one row for each of their entries"
        )
    row_count, state_count = transitions.shape
    row_rewards = convert_to_vector(rewards, row_count)
    states = _convert_to_indices(state_indices, row_count)
    actions = _convert_to_indices(action_indices, row_count)
    is_one_based = states.max() == state_count and min(states.min(), actions.min()) >= 1
    if is_one_based:  # Julia and MATLAB index from 1.
        states -= 1
        actions -= 1
    if states.max() >= state_count:
        raise BadInput(f"{state_indices.name} holds {states.max()}, and P has only {state_count} columns")
    action_count = int(actions.max()) + 1
    check_size_limits(name, state_count, action_count, _count_nonzero(transitions))

    row_pairs = states * action_count + actions
    pair_counts = np.bincount(row_pairs)
    if pair_counts.max() > 1:
        state, action = divmod(int(pair_counts.argmax()), action_count)
        raise BadInput(f"state {state}, action {action}: s_indices and a_indices list this pair twice")
    pair_reward = np.full(state_count * action_count, -np.inf)
    pair_reward[row_pairs] = row_rewards
    entries = _find_nonzero_entries(transitions)
    return MatrixMdp(
        state_count=state_count,
        action_count=action_count,
        pair_indices=row_pairs[entries.row],
        next_states=entries.column,
        probabilities=entries.value,
        rewards=row_rewards[entries.row],
        pair_rewards=pair_reward,
    )


def _convert_to_indices(variable: MatrixVariable, length: int) -> Array:
    values = convert_to_vector(variable, length)
    is_index = (values >= 0) & (values < 2**31) & (values == np.floor(values))
    if not is_index.all():
        raise BadInput(f"{variable.name} must hold non-negative integers, not {values[is_index.argmin()]:g}")
    return values.astype(np.int64)
