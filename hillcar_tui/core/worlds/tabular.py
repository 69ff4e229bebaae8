"""A world that is defined by its outcome arrays, such as a grid, a recording or a Gymnasium table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import MAX_DISPLAYED_SUMMANDS, ExplanationLine
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.settings import SAMPLE_AVERAGE, Settings, validate_and_infer_exploration
from hillcar_tui.core.transition_model import OutcomeArrays, TransitionModel
from hillcar_tui.core.world_parameters import infer_parameter_spec
from hillcar_tui.core.worlds.layout_inference import infer_layout
from hillcar_tui.core.worlds.layouts import ARROW_KEY_OFFSETS, NO_SQUARE, WALL, GridLayout, TabularLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionRow, StateLike

COMPASS_DIRECTIONS = {"up": "north", "down": "south", "left": "west", "right": "east"}
MAX_DISPLAYED_OUTCOMES = 2 * MAX_DISPLAYED_SUMMANDS


class TabularPhysics(NamedTuple):
    """Samples transitions from a `TransitionModel`. The only component of a state is its index."""

    model: TransitionModel
    next_states: Array
    """The next state of each outcome. Unlike `model.next_states`, it also identifies terminal states."""
    start_states: Array
    cumulative_start_probabilities: Array
    goal_mask: Array

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        index = 0
        while (
            index < len(self.start_states) - 1
            and uniform_sample >= self.cumulative_start_probabilities[index]
        ):
            index += 1
        out[0] = self.start_states[index]

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        model = self.model
        pair_index = int(state[0]) * len(model.actions) + action
        outcome_index = int(model.offsets[pair_index])
        last_outcome_index = int(model.offsets[pair_index + 1]) - 1
        while outcome_index < last_outcome_index and uniform_sample >= model.probabilities[outcome_index]:
            uniform_sample -= model.probabilities[outcome_index]
            outcome_index += 1
        out[0] = self.next_states[outcome_index]
        # This compares with `model.state_count` without the division in that property.
        is_terminal = int(model.next_states[outcome_index]) * len(model.actions) == len(model.offsets) - 1
        return model.rewards[outcome_index], is_terminal

    def get_cell(self, state: StateLike) -> int:
        return int(state[0])

    def is_goal(self, state: StateLike, terminal: bool) -> bool:
        return terminal and self.goal_mask[int(state[0])]

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        """Write a one-hot encoding of the state-action pair, so that the weights equal a Q-table."""
        for action in range(len(action_offsets)):
            pair_index = int(state[0]) * len(action_offsets) + action
            weight_indices[action][0] = pair_index
            feature_values[action][0] = 1.0
            is_legal = self.model.offsets[pair_index] < self.model.offsets[pair_index + 1]
            action_offsets[action] = 0.0 if is_legal else -math.inf


class TabularWorld(World):
    """A finite MDP with named states."""

    state_dimensions = 1
    active_feature_count = 1
    component_names: Sequence[str] = ()
    """The meaning of each comma-separated component of a state name."""
    grid_layouts: Sequence[GridLayout] = ()
    """The layouts that the world declares, if any. Each state has one square in one of them."""
    summary_notes: tuple[str, ...] = ()
    """The loader's part of the summary, such as the names in the file that were not used."""
    ambiguity_error: str | None = None
    """If the file has several interpretations, the error for a run whose parameters select none of them."""
    rebuild: Callable[[Mapping[str, Any]], World]
    """Builds the world again with other parameter values."""

    def __init__(
        self,
        name: str,
        actions: Sequence[str],
        state_names: Sequence[str],
        outcomes: OutcomeArrays,
        start_probabilities: Array,
    ) -> None:
        """Build the world. An outcome whose next state has no legal action is also terminal."""
        self.name = name
        self.actions = tuple(actions)
        self.state_names = state_names
        self.state_count = len(state_names)
        self.weight_count = self.state_count * len(actions)
        self.arrow_key_actions = {
            key: action_name
            for key, direction in COMPASS_DIRECTIONS.items()
            for action_name in actions
            if action_name.lower() in (key, direction)
        }

        pair_indices = outcomes.states.astype(np.int64) * len(actions) + outcomes.actions
        has_no_actions = np.bincount(outcomes.states, minlength=self.state_count) == 0
        terminal_mask = outcomes.terminal_mask | has_no_actions[outcomes.next_states]
        self.model = TransitionModel.from_outcomes(
            shape=(self.state_count, len(actions)),
            pair_indices=pair_indices,
            next_states=np.where(terminal_mask, self.state_count, outcomes.next_states),
            probabilities=outcomes.probabilities,
            rewards=outcomes.rewards,
        )
        self.legal_mask = self.model.legal_mask
        self.has_stochastic_transitions = bool((outcomes.probabilities < 1).any())
        self.goal_mask = np.zeros(self.state_count, bool)
        """An episode that terminates in one of these states has reached the goal."""
        self.intended_next_states = np.zeros((0, 0), int)
        """The noise-free next state of each [state, action]. It is empty unless the world is a noisy grid."""
        self._next_states = outcomes.next_states[np.argsort(pair_indices, kind="stable")].astype(np.uint32)
        self.set_start_distribution(start_probabilities)

    def set_start_distribution(self, start_probabilities: Array) -> None:
        start_states = np.flatnonzero(start_probabilities)
        self.start_probabilities = start_probabilities
        self.has_single_start = len(start_states) == 1
        self.physics: TabularPhysics = TabularPhysics(
            model=self.model,
            next_states=self._next_states,
            start_states=start_states,
            cumulative_start_probabilities=start_probabilities[start_states].cumsum(),
            goal_mask=self.goal_mask,
        )
        for cached_property_name in ("start_state", "_layouts"):
            vars(self).pop(cached_property_name, None)

    def declare_parameters(
        self, values: Mapping[str, Any], rebuild: Callable[[Mapping[str, Any]], World]
    ) -> None:
        """Expose `values` as settings. `rebuild` is called with their new values when one changes."""
        self.parameter_values = values
        self.parameter_specs = {name: infer_parameter_spec(name, value) for name, value in values.items()}
        self.rebuild = rebuild

    def apply_settings(self, settings: Settings) -> World:
        values = {**self.parameter_values, **dict(settings.parameters)}
        if values == self.parameter_values and self.ambiguity_error is None:
            return self
        return self.rebuild(values)

    @property
    def outcomes(self) -> OutcomeArrays:
        model = self.model
        states, actions = np.divmod(model.pair_indices.astype(np.uint32), model.action_count)
        return OutcomeArrays(
            states=states,
            actions=actions,
            probabilities=model.probabilities,
            next_states=self.physics.next_states,
            rewards=model.rewards,
            terminal_mask=model.next_states == self.state_count,
        )

    @property
    def has_goal(self) -> bool:
        return bool(self.goal_mask.any())

    @property
    def goal_outcome_mask(self) -> Array:
        return (self.model.next_states == self.state_count) & self.goal_mask[self.physics.next_states]

    def get_default_settings(self, method_name: str) -> dict[str, Any]:
        defaults = {"steps": 100, "episodes": 1000, "gamma": 0.9, "explore": "epsilon"}
        overrides = validate_and_infer_exploration(self.settings)
        if overrides.get("alpha") == SAMPLE_AVERAGE and method_name and get_method(method_name).has_weights:
            del overrides["alpha"]  # A sample average needs visit counts, which weights do not have.
        return defaults | overrides

    def compute_start_value(self, values: Array) -> float:
        start_states = self.physics.start_states
        return float(self.start_probabilities[start_states] @ values[start_states])

    @property
    def max_outcome_count(self) -> int:
        return len(self.model.next_states)

    def get_cell_states(self, reference_state: Array) -> Array:
        return np.arange(self.state_count, dtype=float)[:, None]

    def cell_name(self, cell: int) -> str:
        return self.state_names[cell]

    def get_feature_name(self, index: int) -> str:
        cell, action = divmod(int(index), len(self.actions))
        return f"{self.state_names[cell]} {self.actions[action]}"

    def create_initial_weights(self, initial_q: float) -> Array:
        return np.where(self.legal_mask.ravel(), initial_q, 0.0)

    def find_goal_step(self, states: Array, actions: Array, rewards: Array) -> int | None:
        final_state = int(states[-1, 0])
        if len(actions) == 0 or not self.goal_mask[final_state]:
            return None
        outcome_range = self.model.get_outcome_range(int(states[-2, 0]), int(actions[-1]))
        is_terminal = self.model.next_states[outcome_range] == self.state_count
        is_final_state = self.physics.next_states[outcome_range] == final_state
        return len(actions) if (is_terminal & is_final_state).any() else None

    def describe_unexpected_transition(self, state: Array, action: int, next_state: Array) -> str:
        layout = self.get_layout(state)
        next_layout = self.get_layout(next_state)
        if not isinstance(layout, GridLayout) or not isinstance(next_layout, GridLayout):
            return ""
        intended_offset = self._get_action_offset(self.actions[action])
        if intended_offset is None or next_layout.agent_square == NO_SQUARE:
            return ""

        cell = int(state[0])
        next_cell = int(next_state[0])
        next_state_name = self.state_names[next_cell]
        row, column = layout.agent_square
        next_row, next_column = next_layout.agent_square
        actual_direction = self._find_action_with_offset((next_row - row, next_column - column))

        if len(self.intended_next_states) and next_cell != self.intended_next_states[cell, action]:
            if actual_direction:
                result = f"went {actual_direction}"
            elif next_cell == cell:
                result = "stayed put"
            else:
                result = f"is at {next_state_name}"
            return f"It slipped: it meant to go {self.actions[action]}, and {result}."

        if layout.column_winds:
            windless_row = min(max(row + intended_offset[0], 0), len(layout.cells) - 1)
            if next_row != windless_row:
                direction = "up" if next_row < windless_row else "down"
                return f"The wind pushed it {direction}, so it is at {next_state_name}."

        target_marker = layout.markers.get((row + intended_offset[0], column + intended_offset[1]))
        if target_marker and target_marker.kind == "trap":
            return f"It fell, and is put back at {next_state_name}."
        if actual_direction:
            return ""
        if next_cell == cell:
            return "It was blocked, and stayed put."
        return f"It jumped to {next_state_name}."

    def _get_action_offset(self, action_name: str) -> tuple[int, int] | None:
        """Return the (row, column) offset of `action_name`, or None if it has no arrow key."""
        for key, key_action_name in self.arrow_key_actions.items():
            if key_action_name == action_name:
                return ARROW_KEY_OFFSETS[key]
        return None

    def _find_action_with_offset(self, offset: tuple[int, int]) -> str | None:
        return next((name for name in self.actions if self._get_action_offset(name) == offset), None)

    def explain_transition(self, state: Array, action: int, next_state: Array) -> list[ExplanationLine]:
        model = self.model
        cell = int(state[0])
        lines: list[ExplanationLine] = [f"From {self.state_names[cell]}, {self.actions[action]} leads to:"]
        for outcome_index in model.get_outcome_range(cell, action)[:MAX_DISPLAYED_OUTCOMES]:
            outcome_state = self.physics.next_states[outcome_index]
            bullet = "▸" if outcome_state == next_state[0] else "·"
            details = [
                f"T = {format_number(model.probabilities[outcome_index])}",
                f"R = {format_number(model.rewards[outcome_index])}",
            ]
            if model.next_states[outcome_index] == self.state_count:
                details.append("the episode ends")
            lines.append(f"{bullet} {self.state_names[outcome_state]}: {', '.join(details)}")
        return lines

    def get_layout(self, state: Array) -> TabularLayout:
        if not isinstance(self._layouts[0], GridLayout):
            return self._layouts[0]
        layout_index, row, column = self._state_positions[int(state[0])].tolist()
        layout = self._layouts[layout_index]
        assert isinstance(layout, GridLayout)
        return replace(layout, agent_square=(row, column))

    @cached_property
    def _layouts(self) -> Sequence[TabularLayout]:
        return self.grid_layouts or [infer_layout(self)]

    @cached_property
    def _state_positions(self) -> Array:
        """The (layout index, row, column) of each state."""
        cells = np.stack([layout.cells for layout in self._layouts])
        positions = np.tile((0, *NO_SQUARE), (self.state_count, 1))
        positions[cells[cells != WALL]] = np.argwhere(cells != WALL)
        return positions
