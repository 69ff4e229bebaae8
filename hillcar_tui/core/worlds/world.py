"""The interface that every world provides to the learners, the planners and the views."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import (
    Episode,
    EpisodeSeries,
    Physics,
    Policy,
    TrajectoryStep,
    allocate_trajectory,
    call_policy,
    run_rollout,
)
from hillcar_tui.core.equations import ExplanationLine
from hillcar_tui.core.settings import Settings, SettingSpec
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.layouts import WorldLayout
from hillcar_tui.jit.dispatch import SECONDS_PER_STEP, execute_kernel
from hillcar_tui.jit.interpreter import interpret_kernel
from hillcar_tui.jit.records import get_field_name

ARROW_KEY_SYMBOLS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
MAX_FORMATTED_ACTION_GROUPS = 200
MAX_ACTION_SEQUENCE_WIDTH = 280


class World(ABC):
    """An MDP. A state is a vector of floats, and its cell is the index of the table row that it maps to."""

    name: str
    actions: tuple[str, ...]
    arrow_key_actions: Mapping[str, str]
    """The name of the action that each arrow key takes."""
    physics: Physics
    state_count: int
    """The number of cells."""
    state_dimensions: int
    """The length of a state vector."""
    active_feature_count: int
    """The number of features that are active for one state-action pair."""
    weight_count: int
    setting_names: tuple[str, ...] = ()
    """The settings that affect this world."""
    feature_setting_names: tuple[str, ...] = ()
    """The settings that affect only its features."""
    settings: Mapping[str, Any] = {}
    """The default settings that its file or its library specifies."""
    is_user_defined = False
    """Whether the user wrote it. If so, its `settings` take precedence over a method's defaults."""
    is_empirical = False
    """Whether its states, actions and probabilities were estimated from a recording."""
    terminal_rewards: Array | None = None
    """The reward for each cell at the horizon of a finite-horizon plan."""
    parameter_specs: Mapping[str, SettingSpec] = {}
    """The settings that only this world has, such as a grid's noise."""
    parameter_values: Mapping[str, Any] = {}
    """The parameter values with which this instance was built."""
    path: Path | None = None
    """The user's file that this instance was loaded from."""
    policies: Mapping[str, Array] = {}
    """Predefined policies by name, each as an action index per cell."""
    presets: Mapping[str, Mapping[str, Any]] = {}
    demo_scripts: Mapping[str, str] = {}
    """Action scripts for demonstration, by display name."""
    axes: Mapping[str, GridAxis] = {}
    """The name and the discretization of each state variable, if the state is continuous."""
    size_limit_error = ""
    """Why the world is too large for a table, or "" if it is not."""
    has_exact_cells = True
    """Whether each cell is a single state, rather than a region of states."""
    has_stochastic_transitions = False
    has_single_start = True
    is_scored_by_return = False
    """Whether a policy is scored by the return J, as in the assignment, instead of its discounted value."""
    max_reward = np.inf
    """An upper bound on the reward of a step, which lets a search prune branches."""
    note = ""
    """A line of text for the opening screen."""
    source = ""
    """The text of its file, if it has one."""
    summary = ""
    """A sentence on how its file or table was interpreted. A built-in world has none."""

    def get_default_settings(self, method_name: str) -> dict[str, Any]:
        """Return the defaults for `method_name` in this world that differ from those of `Settings`."""
        return dict(self.settings)

    def apply_settings(self, settings: Settings) -> "World":
        """Return this world as configured by `settings`, for example with another grid or noise."""
        return self

    @abstractmethod
    def get_cell_states(self, reference_state: Array) -> Array:
        """Return one state per cell. `reference_state` supplies any components that a cell omits."""

    @abstractmethod
    def cell_name(self, cell: int) -> str: ...

    @abstractmethod
    def get_feature_name(self, index: int) -> str: ...

    @abstractmethod
    def find_goal_step(self, states: Array, actions: Array, rewards: Array) -> int | None:
        """Return the number of actions taken when the goal was first reached, or None if it was not."""

    @abstractmethod
    def get_layout(self, state: Array) -> WorldLayout: ...

    @property
    def has_goal(self) -> bool:
        """Whether the world defines a goal for `find_goal_step`."""
        return True

    @property
    def goal_outcome_mask(self) -> Array | None:
        """A mask of the model's outcomes that terminate at a goal, or None if the model lacks that."""
        return None

    @property
    def is_stochastic(self) -> bool:
        return self.has_stochastic_transitions or not self.has_single_start

    def get_state_columns(self, episode: Episode) -> dict[str, list[Any]]:
        """Return the states of `episode` as columns, under the course's names for the state variables."""
        return {"states": [self.get_state_name(state) for state in episode.states]}

    def explain_transition(self, state: Array, action: int, next_state: Array) -> list[ExplanationLine]:
        """Return the lines that explain how `action` led from `state` to `next_state`."""
        state_name = self.get_state_name(state)
        next_state_name = self.get_state_name(next_state)
        return [f"{self.actions[action]} leads from {state_name} to {next_state_name}."]

    def describe_unexpected_transition(self, state: Array, action: int, next_state: Array) -> str:
        """Return a sentence if `next_state` is not the intended result of `action`, and otherwise ""."""
        return ""

    def get_feature_summands(self, state: Array, action: int, index: int) -> tuple[int, ...]:
        """Return the summands of the feature with weight `index`, if the course presents it as a sum."""
        return ()

    def describe_missed_goal(self, episode: Episode) -> str:
        """Describe the final state of an `episode` that did not reach the goal."""
        final_state_name = self.get_state_name(episode.states[-1])
        if episode.is_terminated:
            return f"It reaches the terminal state {final_state_name}"
        has_repeated_state = len(np.unique(episode.states, axis=0)) < len(episode.states)
        if has_repeated_state:
            return f"It keeps coming back to {final_state_name}"
        return f"It runs out of steps at {final_state_name}"

    def create_initial_weights(self, initial_q: float) -> Array:
        """Return weights for which every Q equals `initial_q`, if each feature is 1/√active_feature_count."""
        return np.full(self.weight_count, initial_q / np.sqrt(self.active_feature_count))

    @cached_property
    def start_state(self) -> Array:
        """The start state, or the median one if the start is random."""
        state = np.zeros(self.state_dimensions)
        self.physics.write_start_state(0.5, state)
        return state

    @property
    def start_cell(self) -> int:
        return int(self.physics.get_cell(self.start_state))

    @cached_property
    def start_probabilities(self) -> Array:
        """The probability that an episode starts in each cell."""
        return (np.arange(self.state_count) == self.start_cell).astype(float)

    def compute_start_value(self, values: Array) -> float:
        """Return the expectation of `values` over the start distribution."""
        return float(values[self.start_cell])

    @cached_property
    def legal_mask(self) -> Array:
        return np.ones((self.state_count, len(self.actions)), bool)

    @cached_property
    def nonterminal_mask(self) -> Array:
        """Whether each cell has a legal action."""
        return np.asarray(self.legal_mask.any(axis=1))

    @cached_property
    def model(self) -> TransitionModel:
        """The transitions between cells, found by applying each legal action to the state of each cell."""
        pair_indices = np.flatnonzero(self.legal_mask)
        pair_count = len(pair_indices)
        next_cells = np.zeros(pair_count, np.int64)
        rewards = np.zeros(pair_count)
        execute_kernel(
            _tabulate_transitions,
            self.cell_physics,
            self.get_cell_states(self.start_state),
            pair_indices,
            len(self.actions),
            np.zeros(self.state_dimensions),
            next_cells,
            rewards,
            estimated_seconds=pair_count * SECONDS_PER_STEP / 3,
        )
        return TransitionModel.from_outcomes(
            shape=(self.state_count, len(self.actions)),
            pair_indices=pair_indices,
            next_states=next_cells,
            probabilities=np.ones(pair_count),
            rewards=rewards,
        )

    @property
    def cell_physics(self) -> Physics:
        """The physics that planners use, in which every transition goes from a cell to a cell."""
        return self.physics

    @property
    def max_outcome_count(self) -> int:
        """An upper bound on the number of distinct (cell, action, next cell) triples."""
        return int(self.legal_mask.sum())

    def get_state_name(self, state: Array) -> str:
        return self.cell_name(int(self.physics.get_cell(state)))

    def parse_state(self, name: str) -> Array:
        """Return the state called `name`. Case and whitespace matter only if they distinguish two states."""
        normalized_matches = self._cells_by_normalized_name.get(_normalize_state_name(name), [])
        exact_matches = [cell for cell in normalized_matches if self.cell_name(cell) == name]
        cells = exact_matches or normalized_matches
        if not cells:
            valid_names = map(self.cell_name, range(self.state_count))
            raise make_unknown_name_error(f"state of {self.name}", name, valid_names)
        if len(cells) > 1:
            raise BadInput(f"state {name!r} could be {' or '.join(map(self.cell_name, cells))}")
        return self._cell_states[cells[0]]

    @cached_property
    def _cell_states(self) -> Array:
        return self.get_cell_states(self.start_state)

    @cached_property
    def _cells_by_normalized_name(self) -> dict[str, list[int]]:
        cells_by_name: dict[str, list[int]] = {}
        for cell in range(self.state_count):
            cells_by_name.setdefault(_normalize_state_name(self.cell_name(cell)), []).append(cell)
        return cells_by_name

    def get_action_index(self, action: str | int) -> int:
        """Return the index of `action`, which is a name, a unique prefix of a name, or an arrow key."""
        query = str(action).strip()
        if query in self.actions:
            return self.actions.index(query)

        query = query.lower()
        lowercase_names = [name.lower() for name in self.actions]
        if query not in lowercase_names:
            query = self.arrow_key_actions.get(query, query).lower()
        if query in lowercase_names:
            return lowercase_names.index(query)

        prefix_matches = [name for name in lowercase_names if query and name.startswith(query)]
        if len(prefix_matches) > 1:
            raise BadInput(f"action {query!r} could be {' or '.join(prefix_matches)}")
        if not prefix_matches:
            raise make_unknown_name_error("action", query, lowercase_names)
        return lowercase_names.index(prefix_matches[0])

    @property
    def action_symbols(self) -> list[str]:
        """The arrow symbol of each action, or its name if it has no arrow key."""
        symbols = {action_name: ARROW_KEY_SYMBOLS[key] for key, action_name in self.arrow_key_actions.items()}
        return [symbols.get(action_name, action_name) for action_name in self.actions]

    def build_episode_series(self, episode: Episode) -> list[EpisodeSeries]:
        """Return the series to plot for `episode`."""
        return [
            EpisodeSeries(
                name="action",
                label="action",
                values=episode.actions,
                ticks=tuple(enumerate(self.action_symbols)),
                is_piecewise_constant=True,
            ),
            EpisodeSeries(name="reward", label="reward", values=episode.rewards, is_piecewise_constant=True),
            EpisodeSeries(
                name="return", label="return so far", values=np.append(0.0, episode.rewards.cumsum())
            ),
        ]

    def format_action_sequence(self, actions: Array) -> str:
        """Format `actions` with run-length encoding, such as "back ×4, forward ×16"."""
        group_texts = []
        for action, group in islice(groupby(actions), MAX_FORMATTED_ACTION_GROUPS):
            repeat_count = len(list(group))
            suffix = f" ×{repeat_count}" if repeat_count > 1 else ""
            group_texts.append(self.actions[action] + suffix)
        return shorten(", ".join(group_texts), MAX_ACTION_SEQUENCE_WIDTH, placeholder=" …") or "none"

    def build_episode(self, trajectory: Array, horizon: int, is_terminated: bool) -> Episode:
        """Copy `trajectory` into an episode, whose return counts only the first `horizon` rewards."""
        states = trajectory[get_field_name(TrajectoryStep.state)].copy()
        actions = trajectory[get_field_name(TrajectoryStep.action)][:-1].copy()
        rewards = trajectory[get_field_name(TrajectoryStep.reward)][:-1].copy()
        # Unlike `sum`, `cumsum` adds from left to right, so it rounds as the kernels do.
        total_reward = float(np.cumsum(rewards[:horizon])[-1]) if len(rewards) else 0.0
        return Episode(
            states=states,
            cells=trajectory[get_field_name(TrajectoryStep.cell)].copy(),
            actions=actions,
            rewards=rewards,
            total=total_reward,
            goal_step=self.find_goal_step(states, actions, rewards),
            is_terminated=is_terminated,
        )

    def run_episode(self, policy: Policy, uniform_samples: Array, physics: Any = None) -> Episode:
        """Run one episode of `policy` without learning. `physics`, if given, replaces the world's."""
        horizon = len(uniform_samples) - 1
        trajectory = allocate_trajectory(horizon, self.state_dimensions)
        step_count, _, is_terminated = interpret_kernel(
            run_rollout, physics or self.physics, call_policy, policy, trajectory, uniform_samples
        )
        return self.build_episode(trajectory[: step_count + 1], horizon, bool(is_terminated))


def _normalize_state_name(name: str) -> str:
    return "".join(name.split()).casefold()


def _tabulate_transitions(
    physics: Physics,
    cell_states: Array,
    pair_indices: Array,
    action_count: int,
    state_buffer: Array,
    next_cells: Array,
    rewards: Array,
) -> None:
    """Fill `next_cells` and `rewards` for each of `pair_indices`. A terminal outcome gets the cell count."""
    for index in range(len(pair_indices)):
        state = cell_states[pair_indices[index] // action_count]
        action = pair_indices[index] % action_count
        rewards[index], is_terminal = physics.apply_action(state, action, 0.0, state_buffer)
        next_cells[index] = len(cell_states) if is_terminal else physics.get_cell(state_buffer)
