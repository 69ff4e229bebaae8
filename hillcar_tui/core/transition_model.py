"""A sparse MDP: the next states, probabilities and rewards of each state-action pair."""

from typing import Annotated, NamedTuple

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array


class TransitionModel(NamedTuple):
    """Outcomes in compressed sparse row format, with a row per state-action pair p = s·A + a.

    The outcomes of pair p have the indices from `offsets[p]` up to `offsets[p + 1]`. With
    offsets = [0, 2, 2], pair 0 has outcomes 0 and 1. Pair 1 has none, so its action is illegal.
    """

    offsets: Array
    next_states: Array
    """The next state, or S (`state_count`, whose value is always 0) if the episode terminates."""
    probabilities: Array
    rewards: Array
    actions: tuple[int, ...]
    """The indices 0 to A − 1. A tuple's length is a compile-time constant, so loops over it are unrolled."""
    has_one_outcome_per_pair: bool
    """Whether every pair has exactly one outcome, so that outcome p belongs to pair p."""

    @classmethod
    def from_outcomes(
        cls,
        shape: tuple[int, int],
        pair_indices: Array,
        next_states: Array,
        probabilities: Array,
        rewards: Array,
    ) -> "TransitionModel":
        """Build a model of `shape` (S, A) from arrays that have one element per outcome, in any order."""
        state_count, action_count = shape
        order = np.argsort(pair_indices, kind="stable")
        outcome_counts = np.bincount(pair_indices, minlength=state_count * action_count)
        return cls(
            offsets=np.concatenate([[0], np.cumsum(outcome_counts)]).astype(np.uint32),
            next_states=next_states[order].astype(np.uint32),
            probabilities=probabilities[order].astype(float),
            rewards=rewards[order].astype(float),
            actions=tuple(range(action_count)),
            has_one_outcome_per_pair=bool((outcome_counts == 1).all()),
        )

    @property
    def action_count(self) -> int:
        return len(self.actions)

    @property
    def state_count(self) -> int:
        return (len(self.offsets) - 1) // self.action_count

    @property
    def legal_mask(self) -> Array:
        return (np.diff(self.offsets) > 0).reshape(self.state_count, self.action_count)

    @property
    def can_terminate(self) -> bool:
        return bool((self.next_states == self.state_count).any())

    @property
    def pair_indices(self) -> Array:
        """The pair s·A + a of each outcome."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def get_outcome_range(self, state: int, action: int) -> range:
        pair_index = state * self.action_count + action
        return range(self.offsets[pair_index], self.offsets[pair_index + 1])

    def induce_markov_chain(self, policy: Array) -> "TransitionModel":
        """Return the Markov chain that `policy[s, a]` induces, as a model with one action."""
        pair_probabilities = policy.ravel()
        supported_pairs = np.flatnonzero(pair_probabilities > 0)
        start_offsets = self.offsets[supported_pairs].astype(int)
        outcome_counts = self.offsets[supported_pairs + 1] - start_offsets

        # This concatenates the outcome ranges of all supported pairs, without a Python loop.
        index_shifts = start_offsets + outcome_counts - outcome_counts.cumsum()
        outcome_indices = np.repeat(index_shifts, outcome_counts) + np.arange(outcome_counts.sum())
        pair_indices = np.repeat(supported_pairs, outcome_counts)
        probabilities = self.probabilities[outcome_indices] * pair_probabilities[pair_indices]

        if not probabilities.all():
            is_possible = probabilities > 0
            pair_indices = pair_indices[is_possible]
            outcome_indices = outcome_indices[is_possible]
            probabilities = probabilities[is_possible]
        return TransitionModel.from_outcomes(
            shape=(self.state_count, 1),
            pair_indices=pair_indices // self.action_count,
            next_states=self.next_states[outcome_indices],
            probabilities=probabilities,
            rewards=self.rewards[outcome_indices],
        )


class OutcomeArrays(NamedTuple):
    """Parallel arrays with one element per outcome of a state-action pair."""

    states: Annotated[Array, Key("state")]
    actions: Annotated[Array, Key("action")]
    probabilities: Annotated[Array, Key("probability")]
    next_states: Annotated[Array, Key("landing")]
    rewards: Annotated[Array, Key("reward")]
    terminal_mask: Annotated[Array, Key("ends")]
