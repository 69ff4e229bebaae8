"""Interprets some of a script's traced writes as the updates of one Q-table."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis
from hillcar_tui.checking.updates.checker import UpdateChecker
from hillcar_tui.checking.updates.rule_verification import LoggedTransition, RuleVerifier, WrittenValues
from hillcar_tui.checking.updates.trajectory_reconstruction import CarState, LogConvention, TransitionMatcher
from hillcar_tui.common.types import Array
from hillcar_tui.simulation.run_config import RunConfig

CONCLUSIVE_TRANSITION_COUNT = 40
"""If the written cells match the car's for this many transitions, chance is excluded."""
FIT_UPDATE_COUNT = 5 * CONCLUSIVE_TRANSITION_COUNT
"""The number of updates on which candidates are compared."""
MAX_INITIAL_MAGNITUDE = 1e9
BACK_LABEL_FRAGMENTS = ("back", "left", "neg", "min", "rev", "bw")
NO_CELL = -1


class TracedEntry(NamedTuple):
    """A container element that a statement writes."""

    site_index: int
    table_name: str
    """The name of the variable that holds the table."""
    keys: tuple[Any, ...]
    table_shape: tuple[int, ...]
    """The shape of the whole table, or () if it has none."""
    initial_value: float
    """The value of the entry before the statement first wrote it."""
    has_integer_type: bool
    """Whether the array, or the first value that was written to the entry, has an integer type."""

    @property
    def full_key(self) -> tuple[Any, ...]:
        """`table_name` followed by `keys`. The name selects the action if each action has its own table."""
        return self.table_name, *self.keys


class TableSelection(NamedTuple):
    """The hypothesis that certain variables hold the Q-table, and that certain statements update it."""

    table_names: tuple[str, ...]
    site_indices: set[int]
    action_key_index: int
    """The index of the action in `TracedEntry.full_key`.

    The other keys only identify a cell, so neither the axis order nor the index base matters.
    """

    def includes_entry(self, entry: TracedEntry) -> bool:
        return (
            entry.table_name in self.table_names
            and entry.site_index in self.site_indices
            and len(entry.keys) >= self.action_key_index
        )


class TableCandidate:
    """The `Observations` and the values that one `TableSelection` extracts from a trace."""

    episode_start_mask = None

    def __init__(
        self,
        entries: list[TracedEntry],
        writes: "array[float]",
        selection: TableSelection,
        config: RunConfig,
    ) -> None:
        """`entries` and `writes` are those of a `WriteTrace`, which keeps appending to them."""
        self._entries = entries
        self._writes = writes
        self._selection = selection
        self._config = config
        self.table_names = selection.table_names
        self.actions: list[int] = []
        self.site_indices = np.zeros(0, np.int64)
        self._cell_ids = array("q")
        self._cell_ids_by_key = defaultdict[tuple[Any, ...], int](itertools.count().__next__)
        self._decoded_entries = array("q")
        """The concatenated (cell id, action, site index) of each entry."""
        self._write_offset = 0

        selected_entries = [entry for entry in entries if selection.includes_entry(entry)]
        action_labels = {entry.full_key[selection.action_key_index] for entry in selected_entries}
        self._back_label = min(action_labels, key=_get_action_sort_key)
        self._values = WrittenValues(
            has_integer_type=all(entry.has_integer_type for entry in selected_entries)
        )
        self.read_new_writes()

        self._initial_value = selected_entries[0].initial_value
        if (
            self._initial_value != config.settings.initial
            and abs(self._initial_value) < MAX_INITIAL_MAGNITUDE
        ):
            config = config.replace_settings({"initial": self._initial_value})
        self._checker = UpdateChecker(self, self._values, config)

    @property
    def update_count(self) -> int:
        return len(self._cell_ids)

    def _decode_entry(self, entry: TracedEntry) -> tuple[int, int, int]:
        """Return the cell id, action and site index of `entry`. An unselected entry has NO_CELL."""
        if not self._selection.includes_entry(entry):
            return NO_CELL, 0, entry.site_index
        cell_key = list(entry.full_key)
        action_label = cell_key.pop(self._selection.action_key_index)
        action = int(action_label != self._back_label)
        return self._cell_ids_by_key[tuple(cell_key)], action, entry.site_index

    def read_new_writes(self) -> None:
        """Append the selected writes that the trace has received since the previous call."""
        for entry in self._entries[len(self._decoded_entries) // 3 :]:
            self._decoded_entries.extend(self._decode_entry(entry))
        entry_indices, new_values = np.array(self._writes[self._write_offset :]).reshape(-1, 2).T
        self._write_offset = len(self._writes)

        decoded_entries = np.array(self._decoded_entries).reshape(-1, 3)
        cell_ids, actions, site_indices = decoded_entries[entry_indices.astype(int)].T
        is_selected = cell_ids != NO_CELL
        self._cell_ids.frombytes(cell_ids[is_selected].tobytes())
        self.actions += actions[is_selected].tolist()
        self.site_indices = np.append(self.site_indices, site_indices[is_selected])
        self._values.append_values(new_values[is_selected])

    def find_start_indices(self) -> Array:
        return np.flatnonzero(np.array(self._cell_ids) == self._cell_ids[0])

    def list_conventions(self) -> Sequence[LogConvention]:
        description = f"the table {' and '.join(self.table_names)}"
        return LogConvention(description), LogConvention(description, is_forward_first=True)

    def create_matcher(self, convention: LogConvention, states: Sequence[CarState]) -> TransitionMatcher:
        """Return a matcher that requires a one-to-one mapping between cell ids and simulated cells."""
        cell_ids = self._cell_ids
        cells_by_id: dict[int, int] = {}
        ids_by_cell: dict[int, int] = {}

        def matches_write(index: int, transition: LoggedTransition) -> bool:
            cell = transition.cell
            cell_id = cell_ids[index]
            return (
                cells_by_id.setdefault(cell_id, cell) == cell
                and ids_by_cell.setdefault(cell, cell_id) == cell_id
            )

        return matches_write

    def describe_mismatch(self, update_index: int, expected_state: CarState) -> str:
        return (
            f"In update {update_index + 1:,} your car is in another cell than ours. The cause may be its "
            "equations, its start, or a grid for which you need --bins."
        )

    def measure_fit(self) -> tuple[int, int]:
        """Of the first FIT_UPDATE_COUNT updates, return how many match and how many have a transition.

        Writes that never repeat a cell, such as those to a log, fit any trajectory that enters new cells.
        Their transitions count only if a value matches too.
        """
        match_count, transition_count = self._checker.measure_fit(min(self.update_count, FIT_UPDATE_COUNT))
        if match_count == 0 and len(set(self._cell_ids[:transition_count])) == transition_count:
            return 0, 0
        return match_count, transition_count

    def resembles_hill(self) -> bool:
        """Return whether the first value matches the hill's, or enough of the cells match its car's."""
        match_count, transition_count = self.measure_fit()
        return match_count > 0 or transition_count >= min(self.update_count, CONCLUSIVE_TRANSITION_COUNT)

    def diagnose_updates(self, is_running: bool) -> Diagnosis[RuleVerifier]:
        if self._checker.config is self._config:
            return self._checker.diagnose_updates(is_running)
        default_checker = UpdateChecker(self, self._values, self._config)
        return default_checker.diagnose_changed_settings({"initial": self._initial_value}, self._checker)


def _get_action_sort_key(label: Any) -> tuple[bool, float, str]:
    """Return a key that sorts back before forward, whether `label` is a number or a name."""
    if isinstance(label, str):
        is_back = any(fragment in label.lower() for fragment in BACK_LABEL_FRAGMENTS)
        return not is_back, 0, label
    return False, label, ""
