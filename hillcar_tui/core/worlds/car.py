"""The base class of both cars, with its grid over position and velocity, and tile coding."""

import itertools
import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode, EpisodeSeries
from hillcar_tui.core.equations import Equation, ExplanationLine
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.custom_reward import (
    CustomRewardPhysics,
    parse_reward_formula,
    validate_reward_is_finite,
)
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionRow, StateLike

GOAL_X = 0.5
STATIONARY_STATE_COUNT = 4
"""A car is reported as stationary if this many final states of an episode have the same x."""
ROUNDING_TOLERANCE = 1e-12
"""A change of a state variable by no more than this is not reported as clipping or snapping."""


class StateGrid(NamedTuple):
    """The discretization of a car's state (x, ẋ)."""

    x: GridAxis
    xdot: GridAxis

    def get_cell(self, state: StateLike) -> int:
        """Return the row-major index of the grid point nearest to `state`."""
        # There are no intermediate variables, because this runs once per training step.
        return (
            self.x.find_nearest_index(state[0]) * self.xdot.point_count
            + self.xdot.find_nearest_index(state[1])
        )  # fmt: skip

    def snap_state(self, state: StateLike) -> None:
        """Round `state` to the nearest grid point, in place."""
        state[0] = self.x.get_point(self.x.find_nearest_index(state[0]))
        state[1] = self.xdot.get_point(self.xdot.find_nearest_index(state[1]))

    def write_tile_features(
        self,
        stagger: int,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        """Write the tile coding of `state`: one active feature per tiling, which is a shifted grid.

        Each feature value is 1/√tilings, so an update changes Q(s,a) by α·td_error, as it does in a table.
        """
        action_count = len(action_offsets)
        tiling_count = len(weight_indices[0])
        x_units = self.x.to_grid_units(state[0])
        xdot_units = self.xdot.to_grid_units(state[1])
        for tiling in range(tiling_count):
            x_index = int(x_units + tiling / tiling_count)
            xdot_index = int(xdot_units + stagger * tiling % tiling_count / tiling_count)
            tile_index = (tiling * self.x.point_count + x_index) * self.xdot.point_count + xdot_index
            for action in range(action_count):
                weight_indices[action][tiling] = tile_index * action_count + action
                feature_values[action][tiling] = 1 / math.sqrt(tiling_count)
        for action in range(action_count):
            action_offsets[action] = 0.0


class Car(World):
    """A car on a track of height sin(3x). Its state is (x, ẋ)."""

    base_physics: Any
    """The physics with the default reward. `physics` is the same with the user's reward, if there is one."""
    default_reward: str
    controls: tuple[int, ...]
    """The control u of each action."""
    state_dimensions = 2
    feature_setting_names = ("tilings", "stagger")

    def __init__(self, settings: Settings, x_bounds: tuple[float, float], max_speed: float) -> None:
        x_count, xdot_count = settings.grid_shape
        self.grid = StateGrid(
            x=GridAxis(*x_bounds, x_count), xdot=GridAxis(-max_speed, max_speed, xdot_count)
        )
        self.axes = {"x": self.grid.x, "xdot": self.grid.xdot}
        self.state_count = x_count * xdot_count
        self.has_exact_cells = settings.dynamics == "grid"

        self.reward_expression = settings.reward
        if self.has_custom_reward:
            validate_reward_is_finite(self.reward_expression, self.grid.x, self.grid.xdot, self.controls)
            self.max_reward = np.inf

        self.active_feature_count = settings.tilings
        self.stagger = settings.stagger or _find_default_stagger(settings.tilings)
        self.weight_count = settings.tilings * self.state_count * len(self.actions)

    @property
    def has_custom_reward(self) -> bool:
        return self.reward_expression != self.default_reward

    def _apply_custom_reward(self, physics: Any) -> Any:
        """Wrap `physics` so that it returns the user's reward, if there is one."""
        if not self.has_custom_reward:
            return physics
        return CustomRewardPhysics(physics, parse_reward_formula(self.reward_expression), self.controls)

    @property
    @abstractmethod
    def jacobian_bound(self) -> Array:
        """A matrix of upper bounds on |∂(x′, ẋ′)/∂(x, ẋ)|."""

    def get_action_index(self, action: str | int) -> int:
        """Return the index of `action`, which for a car may also be given as its control u."""
        if action in self.controls:
            return self.controls.index(action)
        return super().get_action_index(str(action))

    def to_cell(self, x: float, xdot: float) -> tuple[int, int]:
        """Return the grid cell (i, j) that is nearest to the continuous state (`x`, `xdot`)."""
        x_axis, xdot_axis = self.grid
        x_index = x_axis.find_nearest_index(x_axis.clip_value(x))
        xdot_index = xdot_axis.find_nearest_index(xdot_axis.clip_value(xdot))
        return x_index, xdot_index

    def to_state(self, i: int, j: int) -> tuple[float, float]:
        """Return the continuous state (x, ẋ) at the grid point of cell (`i`, `j`)."""
        x_axis, xdot_axis = self.grid
        if not (0 <= i < x_axis.point_count and 0 <= j < xdot_axis.point_count):
            raise BadInput(f"cell {i},{j} is outside the {x_axis.point_count}x{xdot_axis.point_count} grid")
        return x_axis.get_point(i), xdot_axis.get_point(j)

    def next_state(self, x: float, xdot: float, action: str | int) -> tuple[float, float]:
        """Return the continuous state after taking `action` in the state (`x`, `xdot`)."""
        out = np.zeros(2)
        self.physics.apply_action([x, xdot], self.get_action_index(action), 0.0, out)
        return float(out[0]), float(out[1])

    def next_cell(self, i: int, j: int, action: str | int) -> tuple[int, int]:
        """Return the cell after taking `action` at the grid point of cell (`i`, `j`)."""
        x, xdot = self.to_state(i, j)
        return self.to_cell(*self.next_state(x, xdot, action))

    @property
    def cell_physics(self) -> Any:
        return self._apply_custom_reward(self.base_physics._replace(is_snapped=True))

    @property
    def max_outcome_count(self) -> int:
        spacings = np.array([axis.spacing for axis in self.grid])
        point_counts = [axis.point_count for axis in self.grid]
        # The image of one cell under one action spans at most this many cells along each axis.
        cell_spans = np.minimum(np.ceil(self.jacobian_bound @ spacings / spacings) + 1, point_counts)
        return self.state_count * len(self.actions) * int(cell_spans.prod())

    def build_episode_series(self, episode: Episode) -> list[EpisodeSeries]:
        x, xdot = episode.states.T
        x_axis, xdot_axis = self.grid
        return [
            EpisodeSeries(
                name="u",
                label="control u",
                values=np.take(self.controls, episode.actions),
                ticks=((-1, "−1"), (1, "+1")),
                is_piecewise_constant=True,
            ),
            EpisodeSeries(
                name="x",
                label="position x",
                values=x,
                ticks=_build_ticks(x_axis.low, -0.5, x_axis.high),
                goal=GOAL_X,
            ),
            EpisodeSeries(
                name="ẋ",
                label="velocity ẋ",
                values=xdot,
                ticks=_build_ticks(xdot_axis.low, 0, xdot_axis.high),
            ),
        ]

    def get_layout(self, state: Array) -> CarLayout:
        return CarLayout(
            x=self.grid.x, xdot=self.grid.xdot, controls=self.controls, goal_x=GOAL_X, state=state
        )

    def get_state_columns(self, episode: Episode) -> dict[str, list[Any]]:
        x, xdot = episode.states.T.tolist()
        return {"u": [self.controls[action] for action in episode.actions], "x": x, "xdot": xdot}

    def _explain_step_result(
        self, unclipped_state: tuple[float, float], action: int, next_state: Array
    ) -> list[ExplanationLine]:
        """Explain any clipping or snapping of `unclipped_state`, the next cell, and any custom reward."""
        adjustments = [
            f"{symbol} becomes {format_number(final_value, 6)}"
            for symbol, raw_value, final_value in zip(("x′", "ẋ′"), unclipped_state, next_state, strict=True)
            if abs(raw_value - final_value) > ROUNDING_TOLERANCE
        ]
        text = f"The nearest grid point is cell {self.get_state_name(next_state)}."
        if adjustments:
            cause = "Snapped to the grid" if self.has_exact_cells else "Kept within its bounds"
            text = f"{cause}, {' and '.join(adjustments)}. {text}"

        lines: list[ExplanationLine] = [text]
        if self.has_custom_reward:
            formula = parse_reward_formula(self.reward_expression)
            reward = formula.compute_value(next_state[0], next_state[1], self.controls[action])
            lines.append(Equation(name="r", parts=(self.reward_expression,), result=reward))
        return lines

    def describe_missed_goal(self, episode: Episode) -> str:
        x = episode.states[:, 0]
        is_stationary = len(x) > STATIONARY_STATE_COUNT and np.ptp(x[-STATIONARY_STATE_COUNT:]) == 0
        if not is_stationary:
            return f"The car gets no further than x = {format_number(x.max(), 3)} of {GOAL_X}"
        description = f"The car parks at x = {format_number(x[-1], 3)}"
        if not self.has_exact_cells:
            return description
        cell_width = format_number(self.grid.x.spacing, 3)
        return f"{description}: a step moves it less than half a cell ({cell_width} wide), so it snaps back"

    def get_cell_states(self, reference_state: Array) -> Array:
        x_indices, xdot_indices = np.divmod(np.arange(self.state_count), self.grid.xdot.point_count)
        return np.stack([self.grid.x.get_point(x_indices), self.grid.xdot.get_point(xdot_indices)], axis=1)

    def cell_name(self, cell: int) -> str:
        x_index, xdot_index = divmod(cell, self.grid.xdot.point_count)
        return f"{x_index},{xdot_index}"

    def get_feature_name(self, index: int) -> str:
        tile_index, action = divmod(index, len(self.actions))
        tiling, cell = divmod(tile_index, self.state_count)
        return f"tile {tiling}:{self.cell_name(cell)} {self.actions[action]}"

    def find_goal_step(self, states: Array, actions: Array, rewards: Array) -> int | None:
        goal_steps = np.flatnonzero(states[:, 0] >= GOAL_X)
        return int(goal_steps[0]) if len(goal_steps) else None


def _find_default_stagger(tiling_count: int) -> int:
    """Return the smallest odd number from 3 that is coprime with `tiling_count`.

    With a common factor, several tilings would have the same offset along ẋ.
    """
    return next(stagger for stagger in itertools.count(3, 2) if math.gcd(stagger, tiling_count) == 1)


def _build_ticks(*values: float) -> tuple[tuple[float, str], ...]:
    return tuple((value, format_number(value)) for value in values)
