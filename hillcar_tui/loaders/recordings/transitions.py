"""Reads a table of recorded transitions as a Recording."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.worlds.empirical import build_empirical_world
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.cell_escaping import ParsedName, normalize_name, parse_names
from hillcar_tui.formats.delimited_text import (
    MISSING_VALUE_TOKENS,
    SPREADSHEET_ERRORS,
    DelimitedTable,
    read_delimited_table,
)
from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.loaders.comment_settings import read_comment_settings
from hillcar_tui.loaders.recordings.car_episode import TRAJECTORY_COLUMNS, read_car_episode
from hillcar_tui.loaders.recordings.columns import (
    REQUIRED_COLUMNS,
    TransitionColumns,
    read_transition_columns,
)

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
MAX_ACTIONS = 64
MAX_STATE_ACTION_PAIRS = 10_000_000
EMPTY_NAME_INDEX = -1
RECORDING_SETTINGS = ("gamma", "alpha")
"""The settings that a recording's comments may give. The rows already fix the actions and the episodes."""


class IndexedTransitions(NamedTuple):
    """Transitions whose states and actions are indices into `state_names` and `action_names`."""

    state_names: list[str]
    action_names: list[str]
    """Each action in the letter case of its first occurrence."""
    state_pairs: Array
    """Each row's state and next state. An empty next state is EMPTY_NAME_INDEX."""
    actions: Array
    next_states: Array
    """Each row's next state, with an empty one replaced by the row's state."""
    terminal_mask: Array

    @property
    def states(self) -> Array:
        return self.state_pairs[:, 0]


class LoadedRecording(NamedTuple):
    world: World
    recording: Recording
    notes: tuple[str, ...]
    """Summary notes on the content of the file that `recording` omits."""


def find_recording(name: str) -> Path:
    """Return the path of the file `name` or, if it does not exist, of the built-in example `name`."""
    example_path = EXAMPLES_DIRECTORY / f"{name.removesuffix('.csv')}.csv"
    if example_path in EXAMPLES_DIRECTORY.iterdir() and not Path(name).exists():
        return example_path
    return expand_path(name)


def read_recording(
    path: Path, world: World | None = None, require_contiguous_episodes: bool = False
) -> LoadedRecording:
    """Read a recording for `world`. If `world` is None, build an empirical world from the rows.

    A row whose state differs from the previous row's next state starts a new episode. With
    `require_contiguous_episodes`, that is an error inside a numbered episode, as it would truncate returns.
    """
    table = read_delimited_table(path, REQUIRED_COLUMNS, TRAJECTORY_COLUMNS)
    has_next_states = "next_state" in table.find_present_columns(REQUIRED_COLUMNS)
    if not has_next_states and table.has_columns(TRAJECTORY_COLUMNS):
        return _read_car_recording(table, world)

    columns = read_transition_columns(table)
    loaded_recording = build_recording(table, columns, world, require_contiguous_episodes)
    # An explicit world has its own defaults, so the recording's comments are then reported as unused.
    supported_names = RECORDING_SETTINGS if world is None else ()
    comment_settings = read_comment_settings(table, columns.comments, supported_names)
    if comment_settings.values:
        loaded_recording.world.settings = {**loaded_recording.world.settings, **comment_settings.values}
    return loaded_recording._replace(notes=(*loaded_recording.notes, *comment_settings.summary_notes))


def _read_car_recording(table: DelimitedTable, world: World | None) -> LoadedRecording:
    recording = read_car_episode(table, world)
    assert world is not None
    unused_titles = table.find_header(TRAJECTORY_COLUMNS).unused_titles
    notes = (f"columns not used: {', '.join(unused_titles)}",) if unused_titles else ()
    return LoadedRecording(world, recording, notes)


def build_recording(
    table: DelimitedTable,
    columns: TransitionColumns,
    world: World | None,
    require_contiguous_episodes: bool = False,
) -> LoadedRecording:
    """Build a recording from parsed columns. See `read_recording` for the last two parameters."""
    return _TransitionResolver(table, columns).build_recording(world, require_contiguous_episodes)


def index_transitions(table: DelimitedTable, columns: TransitionColumns) -> IndexedTransitions:
    """Index the states and the actions of `columns` in order of first occurrence, without a world."""
    return _TransitionResolver(table, columns).index_transitions(should_reject_similar_names=True)


class _TransitionResolver(NamedTuple):
    """Resolves the state and action names of `columns` to indices, and reports errors by line number."""

    table: DelimitedTable
    columns: TransitionColumns

    def index_transitions(self, *, should_reject_similar_names: bool) -> IndexedTransitions:
        columns = self.columns
        state_names, state_pairs = self._index_names(
            "state", self._parse_state_names(), columns.states.codes, should_reject_similar_names
        )
        action_names, actions = self._index_names(
            "action", self._parse_action_names(), columns.actions.codes, should_reject_similar_names
        )
        states, next_states = state_pairs.T
        is_next_state_empty = next_states == EMPTY_NAME_INDEX
        self._reject_rows("the state is empty", states == EMPTY_NAME_INDEX)
        self._reject_rows("the action is empty", actions == EMPTY_NAME_INDEX)
        self._reject_rows(
            "the next state is empty, which ends the episode, but the row is flagged as nonterminal",
            is_next_state_empty & columns.is_marked_nonterminal,
        )
        return IndexedTransitions(
            state_names=state_names,
            action_names=action_names,
            state_pairs=state_pairs,
            actions=actions,
            next_states=np.where(is_next_state_empty, states, next_states),
            terminal_mask=columns.is_terminated | is_next_state_empty,
        )

    def build_recording(self, world: World | None, require_contiguous_episodes: bool) -> LoadedRecording:
        transitions = self.index_transitions(should_reject_similar_names=world is None)
        state_names = transitions.state_names
        action_names = [name.lower() for name in transitions.action_names]
        states = transitions.states
        next_states = transitions.next_states
        if world is None:
            self._check_size_limits(len(state_names), len(action_names))
            state_vectors = np.arange(len(state_names), dtype=float)[:, None]
            actions = transitions.actions
            has_actions = np.bincount(states, minlength=len(state_names)) > 0
        else:
            state_vectors = self._resolve_states(world, transitions)
            actions = self._resolve_actions(world, action_names, transitions.actions)
            cells = np.array([world.physics.get_cell(vector) for vector in state_vectors])
            self._reject_illegal_actions(world, transitions, cells, actions)
            has_actions = world.legal_mask[cells].any(axis=1)
            canonical_indices = _find_canonical_indices(state_vectors)
            states = canonical_indices[states]
            next_states = canonical_indices[next_states]

        is_implicitly_terminal = ~has_actions[transitions.next_states]
        terminal_mask = transitions.terminal_mask | is_implicitly_terminal
        recording = Recording(
            states=state_vectors,
            state_indices=states.copy(),  # Kernels need contiguous arrays.
            actions=actions,
            rewards=self.columns.rewards.copy(),
            next_state_indices=next_states,
            terminal_mask=terminal_mask,
            episode_end_mask=self._find_episode_ends(
                states, next_states, terminal_mask, require_contiguous_episodes
            ),
        )
        notes = self.columns.notes
        has_contradictory_flag = is_implicitly_terminal & self.columns.is_marked_nonterminal
        if has_contradictory_flag.any():
            state_name = state_names[next_states[np.argmax(has_contradictory_flag)]]
            notes = (f"{state_name} has no actions, so it counts as an end", *notes)
        if world is None:
            world = build_empirical_world(action_names, state_names, recording)
        return LoadedRecording(world, recording, notes)

    def _make_row_error(self, message: object, invalid_mask: Array) -> BadInput:
        """Return an error with the line number of the first row that `invalid_mask` selects."""
        row = np.argwhere(invalid_mask)[0, 0]
        return self.table.make_error(message, int(self.columns.line_numbers[row]))

    def _reject_rows(self, message: str, invalid_mask: Array) -> None:
        if invalid_mask.any():
            raise self._make_row_error(message, invalid_mask)

    def _check_size_limits(self, state_count: int, action_count: int) -> None:
        if action_count > MAX_ACTIONS or state_count * action_count > MAX_STATE_ACTION_PAIRS:
            raise self.table.make_error(
                f"the recording has {state_count:,} states and {action_count:,} actions; "
                f"the limit is {MAX_ACTIONS} actions and {MAX_STATE_ACTION_PAIRS:,} state-action pairs"
            )

    def _parse_state_names(self) -> list[ParsedName]:
        """Parse the state cells. A token such as "none" is an empty cell, unless it is some row's state."""
        cells, codes = self.columns.states
        names = parse_names(cells)
        origin_codes = np.flatnonzero(np.bincount(codes[:, 0]))
        origin_names = {names[code].text.lower() for code in origin_codes.tolist()}
        for code, (text, is_exact) in enumerate(names):
            if is_exact:
                continue
            if text.lower() in MISSING_VALUE_TOKENS and text.lower() not in origin_names:
                names[code] = ParsedName("", is_exact=False)
            elif text in SPREADSHEET_ERRORS:
                raise self._make_row_error(f"{text} is a formula that failed, and not a state", codes == code)
        return names

    def _parse_action_names(self) -> list[ParsedName]:
        """Parse the action cells. Names that differ only in case take the case of the first occurrence."""
        first_occurrences: dict[str, str] = {}
        names = []
        for text, is_exact in parse_names(self.columns.actions.cells):
            first_text = first_occurrences.setdefault(text.lower(), text)
            names.append(ParsedName(first_text, is_exact))
        return names

    def _index_names(
        self, kind: str, names: list[ParsedName], codes: Array, should_reject_similar_names: bool
    ) -> tuple[list[str], Array]:
        """Return the distinct `names`, and `codes` mapped to their indices or to EMPTY_NAME_INDEX."""
        indices: dict[str, int] = {}
        indices_by_code = [
            indices.setdefault(text, len(indices)) if text else EMPTY_NAME_INDEX for text, _ in names
        ]
        if should_reject_similar_names and len(set(map(normalize_name, indices))) < len(indices):
            self._reject_similar_names(kind, names, codes)
        return list(indices), np.array(indices_by_code)[codes]

    def _reject_similar_names(self, kind: str, names: list[ParsedName], codes: Array) -> None:
        """Reject names such as b and B, unless both are exact: without a world, they could be a typo."""
        names_by_normalized_text: dict[str, list[ParsedName]] = {}
        for code, name in enumerate(names):
            if not name.text:
                continue
            similar_names = names_by_normalized_text.setdefault(normalize_name(name.text), [])
            for other in similar_names:
                if other.text != name.text and not (name.is_exact and other.is_exact):
                    raise self._make_row_error(
                        f"the {kind}s {other.text[:40]!r} and {name.text[:40]!r} differ only in case, "
                        "spacing or punctuation; make them identical or, if they are distinct, "
                        "start each with an apostrophe",
                        codes == code,
                    )
            similar_names.append(name)

    def _resolve_states(self, world: World, transitions: IndexedTransitions) -> Array:
        """Return the state vector in `world` for each of `transitions.state_names`."""
        state_vectors = np.zeros((len(transitions.state_names), world.state_dimensions))
        for index, name in enumerate(transitions.state_names):
            try:
                state_vectors[index] = world.parse_state(name)
            except BadInput as error:
                raise self._make_row_error(error, transitions.state_pairs == index) from None
        return state_vectors

    def _resolve_actions(self, world: World, action_names: list[str], actions: Array) -> Array:
        """Convert `actions` from indices into `action_names` to action indices of `world`."""
        world_actions = np.zeros(len(action_names), np.int64)
        for index, name in enumerate(action_names):
            try:
                world_actions[index] = world.get_action_index(name)
            except BadInput as error:
                raise self._make_row_error(error, actions == index) from None
        return world_actions[actions]

    def _reject_illegal_actions(
        self, world: World, transitions: IndexedTransitions, cells: Array, world_actions: Array
    ) -> None:
        """Reject a row whose action is illegal. `cells` holds the cell of each state name."""
        is_illegal = ~world.legal_mask[cells[transitions.states], world_actions]
        if is_illegal.any():
            row = np.argmax(is_illegal)
            action_name = world.actions[world_actions[row]]
            state_name = transitions.state_names[transitions.states[row]]
            raise self._make_row_error(f"{action_name} is illegal in state {state_name}", is_illegal)

    def _find_episode_ends(
        self, states: Array, next_states: Array, terminal_mask: Array, require_contiguous_episodes: bool
    ) -> Array:
        """Return a mask of the rows that are the last of their episode."""
        is_before_discontinuity = np.append(next_states[:-1] != states[1:], True)
        is_declared_end = terminal_mask | self.columns.is_episode_end
        if self.columns.episodes is not None:
            is_declared_end |= np.append(np.diff(self.columns.episodes) != 0, True)
            if require_contiguous_episodes:
                is_after_discontinuity = np.roll(is_before_discontinuity & ~is_declared_end, 1)
                message = "state differs from next_state in the previous row of the same episode"
                self._reject_rows(message, is_after_discontinuity)
        return is_declared_end | is_before_discontinuity


def _find_canonical_indices(state_vectors: Array) -> Array:
    """Return, for each of `state_vectors`, the index of the first vector that equals it."""
    _, first_indices, inverse = np.unique(state_vectors, axis=0, return_index=True, return_inverse=True)
    return first_indices[inverse]
