"""Enumerates the reachable states and outcomes of an MDP that is defined by Python functions."""

import time
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput, progress_logger
from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.formats.cell_escaping import format_name
from hillcar_tui.loaders.mdp.validation import (
    MAX_ACTIONS,
    MAX_OUTCOMES,
    PROBABILITY_SUM_TOLERANCE,
    build_mdp_world,
    check_size_limits,
)

REQUIRED_NAMES = ("start", "actions", "outcomes")
PROGRESS_INTERVAL_SECONDS = 1.5
MAX_NAME_LENGTH = 4_000
MAX_TOTAL_NAME_LENGTH = 100_000_000
"""A name's length is a proxy for its state's size, so these two bound the memory of ever-growing states."""
KEYS_PER_SIZE_CHECK = 1024
STATES_PER_PROGRESS_CHECK = 16


class _KeyIndex(dict[Hashable, int]):
    """Assigns the next index and a display name to each state or action on its first lookup."""

    def __init__(self, world_name: str, kind: str) -> None:
        self.keys_by_index: list[Any] = []
        self._names: list[str] = []
        self._world_name = world_name
        self._kind = kind
        self._total_name_length = 0

    def __missing__(self, key: Hashable) -> int:
        self._names.append(self._format_name(key))
        index = len(self)
        self[key] = index
        self.keys_by_index.append(key)
        if index % KEYS_PER_SIZE_CHECK == 0:
            check_size_limits(self._world_name, state_count=index, action_count=0, outcome_count=0)
        return index

    def add_keys(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self[key]  # The lookup adds a new key, through `__missing__`.

    def sort_names(self) -> tuple[list[str], Array]:
        """Return the names in display order, and the rank in that order of each index.

        Numbers and tuples come first, sorted by value. Strings follow in insertion order. If the keys cannot
        be compared, all stay in insertion order.
        """
        order = list(range(len(self)))
        with suppress(TypeError):
            order = sorted(order, key=self._get_sort_key)
        names = [self._names[index] for index in order]
        if len(set(names)) < len(names):
            duplicate_name, _ = Counter(names).most_common(1)[0]
            raise BadInput(f"{self._world_name}: two states or actions are both named {duplicate_name!r}")
        return names, np.argsort(order)

    def _get_sort_key(self, index: int) -> tuple[int, Any]:
        key = self.keys_by_index[index]
        return (1, index) if isinstance(key, str) else (0, key)

    def _format_name(self, key: Hashable) -> str:
        try:
            name = format_name(key)
        except RecursionError:
            raise self._create_size_error("is nested too deeply") from None
        if len(name) > MAX_NAME_LENGTH:
            raise self._create_size_error(f"has a name of more than {MAX_NAME_LENGTH:,} characters")
        self._total_name_length += len(name)
        if self._total_name_length > MAX_TOTAL_NAME_LENGTH:
            raise self._create_size_error(f"raises the total name length above {MAX_TOTAL_NAME_LENGTH:,}")
        return name

    def _create_size_error(self, problem: str) -> BadInput:
        return BadInput(
            f"{self._world_name}: {self._kind} number {len(self) + 1:,} {problem}; "
            f"check that the set of {self._kind}s is finite"
        )


class MdpEnumerator:
    """Builds a tabular world by a breadth-first search that calls the functions in `namespace`."""

    def __init__(self, world_name: str, namespace: Mapping[str, Any]) -> None:
        self.used_names = {*REQUIRED_NAMES, "states"}
        """The keys of `namespace` that have been consumed."""
        self._world_name = world_name
        self._namespace = namespace
        self._states = _KeyIndex(world_name, "state")
        self._actions = _KeyIndex(world_name, "action")
        self._current_arguments: tuple[Any, ...] = ()
        """The arguments of the user's function that is running: (), (state,) or (state, action)."""

    def format_location(self) -> str:
        """Format the state and the action that are being evaluated, as a suffix for an error message."""
        labelled_arguments = zip(("in state", "action"), self._current_arguments, strict=False)
        return "".join(f", {label} {format_name(argument)[:80]}" for label, argument in labelled_arguments)

    def build_world(self) -> TabularWorld:
        start_probabilities = self._read_start_probabilities()
        declared_states = self._namespace.get("states", ())
        if callable(declared_states):
            declared_states = declared_states()
        self._states.add_keys(islice(declared_states, MAX_OUTCOMES))
        outcomes = self._enumerate_outcomes()

        state_names, state_ranks = self._states.sort_names()
        action_names, action_ranks = self._actions.sort_names()
        start_weights = np.bincount(
            state_ranks[list(start_probabilities)],
            weights=np.array(list(start_probabilities.values()), float),
            minlength=len(state_names),
        )
        world = build_mdp_world(
            name=self._world_name,
            action_names=action_names,
            state_names=state_names,
            outcomes=outcomes._replace(
                states=state_ranks[outcomes.states],
                actions=action_ranks[outcomes.actions],
                next_states=state_ranks[outcomes.next_states],
            ),
            start_distribution=start_weights / start_weights.sum(),
        )
        self._apply_metadata(world, state_ranks)
        self._apply_policies(world, state_ranks)
        return world

    def _read_start_probabilities(self) -> dict[int, Any]:
        """Return the probabilities that `start` defines, by state index."""
        start = self._namespace["start"]
        if callable(start):
            start = start()
        distribution = start if isinstance(start, Mapping) else {start: 1}
        probabilities = {self._states[state]: probability for state, probability in distribution.items()}
        has_valid_sum = abs(sum(probabilities.values()) - 1) <= PROBABILITY_SUM_TOLERANCE
        if not has_valid_sum or min(probabilities.values()) < 0:
            raise BadInput(f"{self._world_name}: the probabilities in start must be nonnegative and sum to 1")
        return probabilities

    def _enumerate_outcomes(self) -> OutcomeArrays:
        """Return the outcomes of every reachable state, with indices in order of discovery."""
        get_outcomes = self._namespace["outcomes"]
        get_state_index = self._states.__getitem__
        pair_records = array("q")  # Flattened triples of state index, action index and outcome count.
        probabilities = array("d")
        next_states = array("q")
        rewards = array("d")
        next_report_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS

        # `get_state_index` appends each new state to this list, so the list is the search queue.
        for state_index, state in enumerate(self._states.keys_by_index):
            is_over_limit = False
            for action in self._list_actions(state):
                self._current_arguments = (state, action)
                pair_probabilities, successors, pair_rewards = self._split_outcomes(
                    get_outcomes(state, action)
                )
                pair_records.extend((state_index, self._actions[action], len(pair_probabilities)))
                probabilities.extend(pair_probabilities)
                rewards.extend(pair_rewards)
                next_states.extend(map(get_state_index, successors))
                is_over_limit = len(probabilities) > MAX_OUTCOMES or len(self._actions) > MAX_ACTIONS
                if is_over_limit:
                    break
            if is_over_limit or state_index % STATES_PER_PROGRESS_CHECK == 0:
                check_size_limits(self._world_name, len(self._states), len(self._actions), len(probabilities))
                if time.monotonic() > next_report_time:
                    next_report_time += PROGRESS_INTERVAL_SECONDS
                    progress = f"{state_index:,} of {len(self._states):,}"
                    progress_logger.warning("reading %s: %s states so far", self._world_name, progress)
        self._current_arguments = ()

        pair_states, pair_actions, outcome_counts = np.frombuffer(pair_records, np.int64).reshape(-1, 3).T
        return OutcomeArrays(
            states=np.repeat(pair_states, outcome_counts),
            actions=np.repeat(pair_actions, outcome_counts),
            probabilities=np.frombuffer(probabilities),
            next_states=np.frombuffer(next_states, np.int64),
            rewards=np.frombuffer(rewards),
            terminal_mask=np.zeros(len(probabilities), bool),
        )

    def _list_actions(self, state: Hashable) -> Iterable[Any]:
        """Call the user's `actions`. It may return None for no actions, or a string for a single one."""
        self._current_arguments = (state,)
        actions = self._namespace["actions"](state)
        if actions is None:
            return ()
        return [actions] if isinstance(actions, str) else actions

    def _split_outcomes(self, outcomes: Any) -> tuple[Sequence[float], Sequence[Any], Sequence[float]]:
        """Transpose `outcomes` to probabilities, next states and rewards.

        An outcome with probability 0 is dropped, since its next state may be invalid.
        """
        triples = list(islice(outcomes or (), MAX_OUTCOMES + 1))
        if len(triples) > MAX_OUTCOMES:  # Raise before the transposition doubles the memory use.
            check_size_limits(self._world_name, state_count=0, action_count=0, outcome_count=len(triples))
        try:
            probabilities, next_states, rewards = zip(*triples, strict=True)
            if 0 in probabilities and any(probabilities):
                return self._split_outcomes([triple for triple in triples if triple[0]])
            return array("d", probabilities), next_states, array("d", rewards)
        except (TypeError, ValueError):
            raise BadInput(
                f"{self._world_name}: outcomes must give (probability, next state, reward) triples, "
                f"and gave {str(triples[:1])[:80]}{self.format_location()}"
            ) from None

    def _apply_metadata(self, world: TabularWorld, state_ranks: Array) -> None:
        """Apply each of the optional names `note`, `parts` and `goal` that has a valid value."""
        namespace = self._namespace
        if isinstance(namespace.get("note"), str):
            world.note = namespace["note"]
            self.used_names.add("note")
        if isinstance(namespace.get("parts"), tuple | list):
            world.component_names = list(map(str, namespace["parts"]))
            self.used_names.add("parts")
        goal = namespace.get("goal")
        if "goal" in namespace and isinstance(goal, Hashable) and goal in self._states:
            world.goal_mask[state_ranks[self._states[goal]]] = True
            self.used_names.add("goal")

    def _apply_policies(self, world: TabularWorld, state_ranks: Array) -> None:
        """Tabulate each function in the optional mapping `policies`."""
        policies = self._namespace.get("policies")
        if not isinstance(policies, Mapping):
            return
        self.used_names.add("policies")
        for policy_name, policy in policies.items():
            actions = np.zeros(world.state_count, np.int64)
            for cell, state in zip(state_ranks.tolist(), self._states.keys_by_index, strict=True):
                self._current_arguments = (state,)
                if world.legal_mask[cell].any():
                    actions[cell] = world.get_action_index(format_name(policy(state)))
            world.policies = {**world.policies, str(policy_name).lower(): actions}
