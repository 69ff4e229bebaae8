"""Checks update logs, which list each transition with the value that the student's program wrote."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.updates.checker import UpdateChecker
from hillcar_tui.checking.updates.reporting import create_finding
from hillcar_tui.checking.updates.rule_verification import (
    ROUNDING_ERRORS_PER_UPDATE,
    TERMINAL,
    LoggedTransition,
    WrittenValues,
)
from hillcar_tui.checking.updates.trajectory_reconstruction import CarState, LogConvention, TransitionMatcher
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.interpretations import Interpretation
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.run_config import RunConfig

SINGLE_PRECISION_DRIFT = 2e-5
"""The maximum error in the state that single precision accumulates over an episode."""


class CarLog(NamedTuple):
    """A log of the car on the hill, with a row for each update."""

    u: Array
    """The action of each row, −1 or +1."""
    states: Array
    """The x and ẋ of each row. They are either all from before the action or all from after it."""
    state_tolerance: Array
    """The maximum rounding error of each element of `states`."""
    episode_labels: Array | None
    """A number that changes when a new episode starts."""
    new_values: Array
    value_tolerance: Array


class TransitionLog(NamedTuple):
    """A log of transitions in any world, with a row for each update."""

    world: World
    """The world that the user named, or else the empirical world of the rows."""
    recording: Recording
    reward_tolerance: Array
    new_values: Array
    value_tolerance: Array


def check_log(log: CarLog | TransitionLog, config: RunConfig) -> Finding:
    values = WrittenValues()
    if isinstance(log, TransitionLog):
        values.append_values(
            log.new_values, log.value_tolerance + log.reward_tolerance / ROUNDING_ERRORS_PER_UPDATE
        )
        sources = [TransitionLogSource(log, has_illegal_action_entries=False)]
        # An empirical world has only the actions that were taken, and the student's table may have more.
        if log.world.is_empirical:
            sources.append(TransitionLogSource(log, has_illegal_action_entries=True))
        checker = UpdateChecker(sources, values, config)
    elif config.base_world is HILL:
        values.append_values(log.new_values, log.value_tolerance)
        checker = UpdateChecker(CarLogObservations(log), values, config)
    else:
        raise BadInput(
            f"world must be hill for a log of x, xdot and u, got {config.world.name}; log transitions"
        )
    return create_finding(checker.diagnose_updates(), title="Your log")


class CarLogObservations:
    """The `Observations` of a `CarLog`."""

    def __init__(self, log: CarLog) -> None:
        self._log = log
        self.actions: list[int] = (log.u > 0).astype(int).tolist()
        self.episode_start_mask: list[bool] | None = None
        if log.episode_labels is not None:
            self.episode_start_mask = np.append(True, np.diff(log.episode_labels) != 0).tolist()
        self._state_columns = log.states.T.tolist()
        self._tolerance_columns = (log.state_tolerance + SINGLE_PRECISION_DRIFT).T.tolist()

    def find_start_indices(self) -> Array:
        """Return the indices of the rows whose x is that of row 0.

        The first step does not change x, so this also works if states are logged after their actions.
        """
        x = self._log.states[:, 0]
        return np.flatnonzero(abs(x - x[0]) <= 2 * self._log.state_tolerance[0, 0])

    def list_conventions(self) -> Sequence[LogConvention]:
        return LogConvention(), LogConvention("each state logged after its move", has_next_states=True)

    def create_matcher(self, convention: LogConvention, states: Sequence[CarState]) -> TransitionMatcher:
        x, xdot = self._state_columns
        x_tolerance, xdot_tolerance = self._tolerance_columns

        def matches_row(index: int, transition: LoggedTransition) -> bool:
            state_index = (
                transition.next_state_index if convention.has_next_states else transition.state_index
            )
            expected_x, expected_xdot = states[state_index]
            return (
                abs(expected_x - x[index]) <= x_tolerance[index]
                and abs(expected_xdot - xdot[index]) <= xdot_tolerance[index]
            )

        return matches_row

    def describe_mismatch(self, update_index: int, expected_state: CarState) -> str:
        actual_text = _format_state(self._log.states[update_index])
        expected_text = _format_state(expected_state)
        return f"In update {update_index + 1:,} your car is at {actual_text}, and ours is at {expected_text}."


def _format_state(state: CarState) -> str:
    x, xdot = state
    return f"x = {format_number(x, 6)}, ẋ = {format_number(xdot, 6)}"


class TransitionLogSource:
    """The `TransitionSource` of a `TransitionLog`, whose rows give the transitions directly."""

    interpretation: Interpretation | None = None
    mismatch_message: str | None = None
    is_forward_first = False
    terminal_conventions = (0,)

    def __init__(self, log: TransitionLog, has_illegal_action_entries: bool) -> None:
        self.has_illegal_action_entries = has_illegal_action_entries
        self.description = "an entry for every action in every state" if has_illegal_action_entries else None
        self.transitions: list[LoggedTransition] = []

        recording = log.recording
        row_count = len(recording.actions)
        cells = np.array([log.world.physics.get_cell(state) for state in recording.states])
        previous_rewards = np.full(row_count, math.nan)  # Only the car has a reward before its action.
        episode_start_mask = np.append(True, recording.episode_end_mask[:-1])
        end_flags = np.where(recording.terminal_mask, TERMINAL, 0)
        self._states = recording.states
        self._columns = (
            cells[recording.state_indices],
            recording.actions,
            recording.rewards,
            previous_rewards,
            cells[recording.next_state_indices],
            episode_start_mask,
            end_flags,
            recording.state_indices,
            recording.next_state_indices,
            np.arange(row_count),
        )

    def extend_transitions(self, transition_count: int) -> int:
        new_columns = (column[len(self.transitions) : transition_count].tolist() for column in self._columns)
        self.transitions += map(LoggedTransition._make, zip(*new_columns, strict=True))
        return len(self.transitions)

    def to_arrays(self) -> tuple[Array, Sequence[Array]]:
        return self._states, self._columns
