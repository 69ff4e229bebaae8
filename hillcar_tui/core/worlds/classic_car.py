"""Sutton and Barto's mountain car."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import ExplanationLine, LineRole, build_equation
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.car import GOAL_X, Car, StateGrid
from hillcar_tui.jit.records import ActionRow, StateLike

FORCE = 0.001
GRAVITY = 0.0025
X_BOUNDS = (-1.2, 0.6)
MAX_SPEED = 0.07
MIN_START_X = -0.6
START_WIDTH = 0.2


class ClassicPhysics(NamedTuple):
    """ẋ′ = ẋ + 0.001·u − 0.0025·cos(3x), then x′ = x + ẋ′. The reward of every step is −1."""

    grid: StateGrid
    is_snapped: bool
    stagger: int

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        out[0] = MIN_START_X + START_WIDTH * uniform_sample
        out[1] = 0.0
        if self.is_snapped:
            self.grid.snap_state(out)

    def compute_next_velocity(self, x: float, xdot: float, action: int) -> float:
        """Return ẋ′ before clipping."""
        return xdot + ((action - 1) * FORCE - GRAVITY * math.cos(3 * x))

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        xdot = self.grid.xdot.clip_value(self.compute_next_velocity(state[0], state[1], action))
        x = self.grid.x.clip_value(state[0] + xdot)
        out[0] = x
        out[1] = 0.0 if x == self.grid.x.low and xdot < 0 else xdot  # The left wall is inelastic.
        if self.is_snapped:
            self.grid.snap_state(out)
        return -1.0, out[0] >= GOAL_X and out[1] >= 0

    def get_cell(self, state: StateLike) -> int:
        return self.grid.get_cell(state)

    def is_goal(self, state: StateLike, terminal: bool) -> bool:
        return state[0] >= GOAL_X

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        self.grid.write_tile_features(self.stagger, state, weight_indices, feature_values, action_offsets)


class ClassicCar(Car):
    """The mountain car. It starts at rest in [−0.6, −0.4], stops at the left wall, and terminates at 0.5."""

    name = "classic-car"
    actions = ("back", "coast", "forward")
    controls = (-1, 0, 1)
    base_physics: ClassicPhysics
    default_reward = "-1"
    setting_names = ("bins", "dynamics", "reward")
    has_single_start = False

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings(reward=self.default_reward)
        super().__init__(settings, x_bounds=X_BOUNDS, max_speed=MAX_SPEED)
        self.arrow_key_actions = {"left": "back", "down": "coast", "right": "forward"}
        self.base_physics = ClassicPhysics(self.grid, is_snapped=self.has_exact_cells, stagger=self.stagger)
        self.physics = self._apply_custom_reward(self.base_physics)

    def get_default_settings(self, method_name: str) -> dict[str, Any]:
        common_defaults = {
            "method": "approximate-q",
            "steps": 200,
            "gamma": 0.99,
            "explore": "epsilon",
            "reward": self.default_reward,
        }
        if method_name and get_method(method_name).needs_model:
            # On a coarser grid one action changes the state by less than a cell, so the snapped car is stuck.
            return common_defaults | {"bins": "181x141"}
        if method_name == "approximate-q":
            return common_defaults | {
                "bins": "16x16",
                "episodes": 20_000,
                "alpha": 0.3,
                "alpha_decay": 0.9998,
                "epsilon": 0.2,
            }
        return common_defaults | {"bins": "30x30", "explore_decay": 0.999}

    def explain_transition(self, state: Array, action: int, next_state: Array) -> list[ExplanationLine]:
        x, xdot = state.tolist()
        unclipped_xdot = self.base_physics.compute_next_velocity(x, xdot, action)
        next_xdot = self.grid.xdot.clip_value(unclipped_xdot)
        unclipped_x = x + next_xdot
        return [
            build_equation(
                "ẋ′ = {ẋ} + 0.001·{u} − 0.0025·{cos(3x)}",
                xdot,
                self.controls[action],
                math.cos(3 * x),
                unclipped_xdot,
                role=LineRole.NEXT_VELOCITY,
            ),
            build_equation("x′ = {x} + {ẋ′}", x, next_xdot, unclipped_x, role=LineRole.NEXT_POSITION),
            *self._explain_step_result((unclipped_x, unclipped_xdot), action, next_state),
        ]

    def apply_settings(self, settings: Settings) -> "ClassicCar":
        return ClassicCar(settings)

    @cached_property
    def start_probabilities(self) -> Array:
        x_axis, xdot_axis = self.grid
        cell_boundaries = x_axis.get_point(np.arange(x_axis.point_count + 1) - 0.5)
        cumulative_probabilities = np.clip((cell_boundaries - MIN_START_X) / START_WIDTH, 0, 1)
        probabilities = np.zeros((x_axis.point_count, xdot_axis.point_count))
        probabilities[:, xdot_axis.find_nearest_index(0.0)] = np.diff(cumulative_probabilities)
        return probabilities.ravel()

    @property
    def jacobian_bound(self) -> Array:
        return np.array([[1 + 3 * GRAVITY, 1], [3 * GRAVITY, 1]])

    @property
    def max_outcome_count(self) -> int:
        # The left wall and the terminal state each add one possible outcome to every state-action pair.
        return super().max_outcome_count + 2 * self.state_count * len(self.actions)


CLASSIC_CAR = ClassicCar()
