"""Verifies updates against a rule. The table stores the submitted values, so errors do not add up."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.interpretations import Interpretation
from hillcar_tui.core.learning.agent import create_learning_rate
from hillcar_tui.core.learning.one_step import adapt_rule_for_verification, get_parameter_names
from hillcar_tui.simulation.run_config import RunConfig

AT_GOAL = 1
LAST_STEP = 2
TERMINAL = 4
"""Bit flags for the conditions under which a program may omit the next state's value from an update."""
RELATIVE_TOLERANCE = 1e-5
"""The allowed error, as a fraction of the largest value so far. It covers single precision."""
MIN_TOLERANCE = 1e-12
ROUNDING_ERRORS_PER_UPDATE = 3
"""An update reads two rounded values and writes a third."""
MIN_BATCH_SIZE = 16


class LoggedTransition(NamedTuple):
    """The transition that one submitted update learned from."""

    cell: int
    action: int
    reward: float
    previous_reward: float
    """The reward of the state before the action."""
    next_cell: int
    is_episode_start: bool
    end_flags: int
    """The flags among AT_GOAL, LAST_STEP and TERMINAL that apply to this transition."""
    state_index: int
    next_state_index: int
    cache_index: int
    """The index of this transition among the distinct transitions of its source."""


class TransitionSource(Protocol):
    """One hypothesis about which transition each update learned from."""

    transitions: list[LoggedTransition]
    interpretation: Interpretation | None
    description: str | None
    """A phrase that states the assumptions of this hypothesis."""
    mismatch_message: str | None
    """Why `transitions` cannot be extended further, or None if it can."""
    has_illegal_action_entries: bool
    is_forward_first: bool
    """Whether the submitted action 0 is forward."""

    @property
    def terminal_conventions(self) -> tuple[int, ...]:
        """Each combination of flags for which a correct program may omit the next state's value."""

    def extend_transitions(self, transition_count: int) -> int:
        """Try to extend `transitions` to `transition_count` elements, and return its length."""

    def to_arrays(self) -> tuple[Array, Iterable[Array]]:
        """Return the states, and a column for each field of `LoggedTransition`."""


@dataclass
class WrittenValues:
    """The values that the program wrote, and the allowed error of each. Both arrays may grow."""

    new_values: "array[float]" = field(default_factory=lambda: array("d"))
    tolerances: "array[float]" = field(default_factory=lambda: array("d"))
    has_integer_type: bool = False
    """Whether the program is known to store its values as integers. A log does not show that."""

    @property
    def update_count(self) -> int:
        return len(self.new_values)

    def append_values(self, new_values: Array, rounding_errors: Array | float = 0.0) -> None:
        """Append `new_values`, which were rounded by at most `rounding_errors`."""
        magnitudes = np.abs(np.where(np.isfinite(new_values), new_values, 0.0))
        tolerances = (
            ROUNDING_ERRORS_PER_UPDATE * np.asarray(rounding_errors) + RELATIVE_TOLERANCE * magnitudes
        )
        previous_tolerance = self.tolerances[-1] if self.tolerances else MIN_TOLERANCE
        tolerances = np.maximum.accumulate(np.maximum(tolerances, previous_tolerance))
        self.tolerances.frombytes(tolerances.tobytes())
        self.new_values.frombytes(new_values.astype(float).tobytes())


class UpdateComparison(NamedTuple):
    update_index: int
    expected: Any
    """The result of the rule: the new value, or an `Update`."""
    is_match: bool


class TableReset(NamedTuple):
    """An episode that started from a reinitialised table."""

    episode_start_index: int
    mismatch_index: int
    """The index of the first update that did not match the table without the reset."""


class LazyQTable(dict[int, list[float]]):
    """Maps a cell to its action values, and creates each row on first access."""

    def __init__(self, legal_mask: Array, initial_value: float, has_illegal_action_entries: bool) -> None:
        self._legal_mask = legal_mask
        self._initial_value = initial_value
        self._illegal_action_value = initial_value if has_illegal_action_entries else -math.inf

    def __missing__(self, cell: int) -> list[float]:
        row = [
            self._initial_value if is_legal else self._illegal_action_value
            for is_legal in self._legal_mask[cell].tolist()
        ]
        self[cell] = row
        return row


class RuleVerifier:
    """Counts the leading updates that one rule reproduces. Each call resumes where the previous one ended."""

    def __init__(
        self,
        source: TransitionSource,
        terminal_flags: int,
        rule: Callable[..., Any],
        values: WrittenValues,
        config: RunConfig,
    ) -> None:
        """`terminal_flags` is one of `source.terminal_conventions`."""
        self.source = source
        self.terminal_flags = terminal_flags
        self.rule = rule
        self.values = values
        self.config = config
        self.is_lenient = False
        """Whether to match more loosely, as a faulty rule needs.

        Faulty code may sample a next action without taking it, or have a separate, correct statement for the
        end of an episode.
        """
        self.resets: list[TableReset] = []
        self._has_failed = False
        self._alternatives: dict[Callable[..., float], RuleVerifier] = {}
        self._reset_table(0)

    def clone_verifier(
        self, rule: Callable[..., Any] | None = None, config: RunConfig | None = None
    ) -> "RuleVerifier":
        """Return a verifier of the same updates that starts at update 0, with another `rule` or `config`."""
        return RuleVerifier(
            self.source, self.terminal_flags, rule or self.rule, self.values, config or self.config
        )

    def get_alternative_verifier(self, rule: Callable[..., float]) -> "RuleVerifier":
        """Return the clone for `rule`. It is cached, so that it resumes when more updates arrive."""
        if rule not in self._alternatives:
            self._alternatives[rule] = self.clone_verifier(rule)
        return self._alternatives[rule]

    def _reset_table(self, update_index: int) -> None:
        """Continue from `update_index` with a table of initial values."""
        self._table = LazyQTable(
            self.config.world.legal_mask, self.config.settings.initial, self.source.has_illegal_action_entries
        )
        self.match_count = update_index
        self._alpha_decay_factor = 1.0
        self._visit_counts: dict[tuple[int, int], int] = {}

    def verify_updates(self, update_count: int) -> bool:
        """Return whether the rule reproduces each of the first `update_count` values."""
        while self.match_count < update_count and not self._has_failed:
            # Most verifiers fail early, so the transitions are reconstructed in batches that double in size.
            requested_end = min(update_count, 2 * self.match_count + MIN_BATCH_SIZE)
            available_end = min(self.source.extend_transitions(requested_end), requested_end)
            mismatch = next(self._iterate_comparisons(available_end, should_include_matches=False), None)
            if mismatch is not None:
                self._retry_with_table_reset(mismatch.update_index)
            elif available_end < requested_end:
                self._has_failed = True
        return self.match_count >= update_count

    def _retry_with_table_reset(self, mismatch_index: int) -> None:
        """Assume that the episode of `mismatch_index` started from a reset table, unless that has failed."""
        transitions = self.source.transitions
        start_index = mismatch_index
        while start_index > 0 and not transitions[start_index].is_episode_start:
            start_index -= 1

        if self.resets and self.resets[-1].episode_start_index == start_index:
            self.match_count = self.resets.pop().mismatch_index
            self._has_failed = True
        elif start_index > 0:
            self.resets.append(TableReset(start_index, mismatch_index))
            self._reset_table(start_index)
        else:
            self._has_failed = True

    @property
    def first_mismatch_index(self) -> int:
        """The index of the first update that the rule does not reproduce without a table reset."""
        if self.resets:
            return self.resets[0].mismatch_index
        return self.match_count

    def compare_updates(self, update_count: int) -> list[UpdateComparison]:
        """Compare each of the first `update_count` updates that has a transition, without stopping early."""
        end_index = min(self.source.extend_transitions(update_count), update_count)
        return list(self.clone_verifier()._iterate_comparisons(end_index, should_include_matches=True))

    def _iterate_comparisons(
        self, end_index: int, should_include_matches: bool
    ) -> Iterator[UpdateComparison]:
        """Apply the updates from `match_count` to `end_index`, and yield a comparison for each mismatch."""
        # The loop runs up to millions of times, so it reads local variables only.
        settings = self.config.settings
        table = self._table
        visit_counts = self._visit_counts
        transitions = self.source.transitions
        new_values = self.values.new_values
        tolerances = self.values.tolerances
        rule = adapt_rule_for_verification(self.rule)
        has_next_action_parameter = "a_next" in get_parameter_names(self.rule)
        learning_rate = create_learning_rate(settings.alpha)
        is_alpha_variable = settings.alpha_decay != 1 or isinstance(settings.alpha, str)
        alpha = learning_rate.value
        gamma = settings.gamma
        terminal_flags = self.terminal_flags | TERMINAL
        terminal_row = [0.0] * self.config.world.legal_mask.shape[1]
        start_index = self.match_count

        for index in range(start_index, end_index):
            cell, action, reward, previous_reward, next_cell, is_start, end_flags, _, _, _ = transitions[
                index
            ]
            q = table[cell]
            q_next = terminal_row if end_flags & terminal_flags else table[next_cell]
            actual = new_values[index]
            if is_alpha_variable:
                if is_start and visit_counts:
                    self._alpha_decay_factor *= settings.alpha_decay
                visit_counts[cell, action] = visit_counts.get((cell, action), 0) + 1
                alpha = learning_rate.compute_alpha(visit_counts[cell, action], self._alpha_decay_factor)

            if has_next_action_parameter:
                results = (
                    rule(q, action, reward, q_next, next_action, alpha, gamma, previous_reward)
                    for next_action in self._list_next_actions(index, len(q))
                )
                expected = min(results, key=lambda result: abs(get_new_value(result) - actual))
            else:
                expected = rule(q, action, reward, q_next, 0, alpha, gamma, previous_reward)
            expected_value = expected if type(expected) is float else expected.new  # get_new_value, inlined.
            is_match = abs(expected_value - actual) <= tolerances[index]
            if not is_match and self.is_lenient and end_flags & terminal_flags:
                is_match = abs((1 - alpha) * q[action] + alpha * reward - actual) <= tolerances[index]

            if should_include_matches or not is_match:
                self.match_count = index
                yield UpdateComparison(index, expected, is_match)
            q[action] = actual
        self.match_count = max(start_index, end_index)

    def _list_next_actions(self, update_index: int, action_count: int) -> Sequence[int]:
        """Return the possible values of a′. At an episode's end it is never taken, so it may be any."""
        next_index = update_index + 1
        is_next_action_known = (
            not self.is_lenient
            and self.source.extend_transitions(min(next_index + 1, self.values.update_count)) > next_index
            and not self.source.transitions[next_index].is_episode_start
        )
        if is_next_action_known:
            return [self.source.transitions[next_index].action]
        return range(action_count)


def get_new_value(result: Any) -> float:
    """Return the new value from the `result` of a rule, which is either that value or an `Update`."""
    return result if type(result) is float else result.new
