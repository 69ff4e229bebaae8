"""The tables that a method has computed, with one row per cell."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, select_greedy_actions


@dataclass(frozen=True)
class Tables:
    """The values and the policy of a run. A table that the method does not have is None."""

    values: Annotated[Array, Key("values")]
    """The value V[s] of each cell."""
    q: Annotated[Array | None, Key("q")]
    """The action values Q[s, a]. The value of an illegal action is −∞."""
    policy: Annotated[Array, Key("policy")]
    """The action index for each cell, or NO_ACTION."""
    weights: Annotated[Array | None, Key("weights")] = None
    model: Annotated[Array | None, Key("model")] = None
    """The outcomes that a model-based learner has observed, as records of s, a, s′, the count, T̂ and R̂."""
    probabilities: Annotated[Array | None, Key("probabilities")] = None
    """The action probabilities π[s, a], if the method follows or learns a stochastic policy."""
    visits: Annotated[Array | None, Key("visits")] = None
    """The number of times that each action has been taken in each cell."""
    last_change_ticks: Annotated[Array | None, Key("changed")] = None
    """For each cell and action, the last tick at which an update of that pair changed the cell."""

    @classmethod
    def from_q(cls, q: Array, legal_mask: Array, weights: Array | None = None) -> "Tables":
        """Derive the tables from `q`: V is the maximum of each row, and the policy is its argmax."""
        nonterminal_mask = legal_mask.any(axis=1)
        policy = np.where(nonterminal_mask, select_greedy_actions(q), NO_ACTION)
        values = np.where(nonterminal_mask, q[np.arange(len(q)), policy], 0.0)
        return cls(values=values, q=q, policy=policy, weights=weights)


def find_deterministic_actions(probabilities: Array) -> Array:
    """Return for each cell the action whose value in `probabilities[s, a]` is 1, or else NO_ACTION."""
    return np.where(probabilities.max(axis=1) == 1, probabilities.argmax(axis=1), NO_ACTION)


def to_action_probabilities(policy: Array, action_count: int) -> Array:
    """One-hot encode `policy` as π[s, a]. With two actions, [1, 0] becomes [[0, 1], [1, 0]]."""
    return (policy[:, None] == np.arange(action_count)).astype(float)
