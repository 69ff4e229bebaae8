"""Reads a Gymnasium transition table P, where P[s][a] lists (probability, next state, reward, terminated)."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.formats.cell_escaping import format_name
from hillcar_tui.loaders.mdp.validation import (
    NORMALIZATION_THRESHOLD,
    PROBABILITY_SUM_TOLERANCE,
    build_mdp_world,
    validate_outcomes,
)

MAX_STATES = 2_000_000


class GymTable:
    """A validated table P, with its states indexed and its outcomes flattened to arrays."""

    def __init__(self, name: str, table: Any, states: range | None, actions: range | list[Any]) -> None:
        """Parse `table`. If `states` is None, the states are the keys of `table`, in order."""
        self.name = name
        self.actions = actions
        self.rows = {to_state_key(state): row for state, row in _iterate_items(table)}
        if states is not None and not all(isinstance(state, int) for state in self.rows):
            states = None
        if states is not None and len(states) > MAX_STATES:
            raise self._create_error(
                f"the observation space has {len(states):,} states, and the limit is {MAX_STATES:,}"
            )
        if states and not isinstance(table, Mapping) and len(self.rows) == len(states):
            self.rows = dict(zip(states, self.rows.values(), strict=True))
        self.observation_range = states
        self.state_indices: dict[Any, int] = {state: index for index, state in enumerate(states or self.rows)}
        outcomes = self._read_outcomes()
        self.state_names = [format_name(state) for state in self.state_indices]
        self.action_names = [format_name(action) for action in actions]
        self.outcomes = validate_outcomes(name, self.action_names, self.state_names, outcomes)
        self.nonterminal_mask = np.bincount(self.outcomes.states, minlength=len(self.state_names)) > 0
        self._validate_next_states()

    def _validate_next_states(self) -> None:
        """Require a row for each state that a nonterminal outcome leads to."""
        next_states = set(self.outcomes.next_states[~self.outcomes.terminal_mask].tolist())
        for state, index in self.state_indices.items():
            if index in next_states and state not in self.rows:
                raise self._create_error(f"P leads to state {format_name(state)}, but has no entry for it")

    def _create_error(self, problem: str) -> BadInput:
        return BadInput(f"{self.name}: {problem}")

    def _get_state_index(self, state: Hashable, *, terminated: bool = False) -> int:
        """Return the index of `state`. If `terminated`, it may be any value, such as -1 or None."""
        if self.observation_range and not terminated and state not in self.observation_range:
            raise self._create_error(
                f"P has the state {format_name(state)}, which is not in the observation space"
            )
        return self.state_indices.setdefault(state, len(self.state_indices))

    def _read_outcomes(self) -> OutcomeArrays:
        entries = []
        for state, row in self.rows.items():
            state_index = self._get_state_index(state)
            for action, outcome_list in self._iterate_actions(row):
                location = f"state {format_name(state)}, action {action}"
                if action not in self.actions:
                    raise self._create_error(f"{location}: the action is not in the action space")
                action_index = self.actions.index(action)
                outcomes = self._parse_outcomes(outcome_list, location)
                for probability, next_state, reward, terminated in outcomes:
                    # An outcome of probability 0 may name any state. It stays for its pair's validation.
                    next_index = state_index
                    if probability:
                        next_index = self._get_state_index(next_state, terminated=terminated)
                    finite_reward = reward if probability else 0.0
                    entries.append(
                        (state_index, action_index, probability, next_index, finite_reward, terminated)
                    )
        if not entries:
            raise self._create_error("the transition table P is empty")
        return OutcomeArrays(*map(np.array, zip(*entries, strict=True)))

    def _iterate_actions(self, row: Any) -> Iterable[tuple[Any, Any]]:
        """Return (action, outcome list) pairs. A sequence with an item for each action is positional."""
        if not isinstance(row, Mapping) and len(row) == len(self.actions):
            return zip(self.actions, row, strict=True)
        return _iterate_items(row)

    def _parse_outcomes(self, outcome_list: Any, location: str) -> list[tuple[float, Hashable, float, bool]]:
        """Convert `outcome_list` to plain Python types. An empty list marks an illegal action."""
        try:
            return [
                (float(probability), to_state_key(next_state), float(reward), bool(terminated))
                for probability, next_state, reward, terminated in outcome_list
            ]
        except (TypeError, ValueError):
            raise self._create_error(
                f"{location}: P must list (probability, next state, reward, terminated)"
            ) from None

    def read_start_distribution(self, distribution: Any) -> Array:
        """Return each state's start probability. `distribution` is a dict or an array."""
        probabilities = np.zeros(len(self.state_names))
        if isinstance(distribution, Mapping):
            for state, probability in distribution.items():
                key = to_state_key(state)
                if key not in self.state_indices:
                    raise self._create_error(f"the start state {format_name(key)} is not a state of P")
                probabilities[self.state_indices[key]] = probability
        elif np.ndim(distribution) > 1 and self.observation_range is None:
            probabilities_by_state = dict(np.ndenumerate(distribution))
            probabilities[:] = [probabilities_by_state.get(state, 0.0) for state in self.state_indices]
        else:
            probabilities[self._get_start_indices(np.size(distribution))] = np.ravel(distribution)
        probabilities /= self._get_start_total(probabilities.tolist())
        is_terminal_start = (probabilities > 0) & ~self.nonterminal_mask
        if is_terminal_start.any():
            state_name = self.state_names[np.argmax(is_terminal_start)]
            raise self._create_error(f"the start state {state_name} has no actions")
        return probabilities

    def _get_start_indices(self, probability_count: int) -> list[int]:
        for states in (self.observation_range or (), self.state_indices, self.rows):
            if len(states) == probability_count:
                return [self.state_indices[state] for state in states]
        raise self._create_error(
            f"the start distribution has {probability_count} probabilities for {len(self.state_names)} states"
        )

    def _get_start_total(self, probabilities: list[float]) -> float:
        """Validate start `probabilities`, and return the divisor that undoes their rounding."""
        for probability in probabilities:
            if not 0 <= probability < math.inf:
                raise self._create_error(
                    f"a start probability must be finite and non-negative, not {probability:g}"
                )
        total = math.fsum(probabilities)
        if abs(total - 1) > PROBABILITY_SUM_TOLERANCE:
            raise self._create_error(f"the start probabilities sum to {total:.6g}, and must sum to 1")
        return total if abs(total - 1) > NORMALIZATION_THRESHOLD else 1.0


def is_gym_table(value: Mapping[Any, Any]) -> bool:
    """Return whether a dict is a table P[s][a], as opposed to named arrays such as P and R."""
    if not value or "P" in value:
        return False
    rows = value.values()
    if any(isinstance(state, str) for state in value):
        return all(isinstance(row, Mapping) for row in rows)
    return all(isinstance(row, Mapping | list | tuple) for row in rows)


def create_table_world(name: str, table: Mapping[Any, Any]) -> TabularWorld:
    """Build a world from P alone. Its actions are named by their keys, and it starts in the first state."""
    actions = list(dict.fromkeys(action for row in table.values() for action, _ in _iterate_items(row)))
    if all(isinstance(action, int | np.integer) for action in actions):
        actions.sort()
    gym_table = GymTable(name, table, None, actions)
    return build_mdp_world(name, gym_table.action_names, gym_table.state_names, gym_table.outcomes)


def to_state_key(state: Any) -> Any:
    """Make a state hashable, and equal whether Python's or NumPy's types hold it."""
    if isinstance(state, np.ndarray | np.generic):
        state = state.tolist()
    if isinstance(state, Mapping):
        state = list(state.values())
    return tuple(map(to_state_key, state)) if isinstance(state, list | tuple) else state


def _iterate_items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
