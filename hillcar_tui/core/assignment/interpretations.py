"""The valid interpretations of the assignment: the ways in which a correct program may discretize it."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from hillcar_tui.common.types import Array
from hillcar_tui.core.expressions import Formula
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.car import GOAL_X
from hillcar_tui.core.worlds.custom_reward import parse_reward_formula
from hillcar_tui.core.worlds.hill import HillCar, HillPhysics
from hillcar_tui.jit.records import ActionRow, StateLike

TIE_BREAK_OFFSET = 1e-9
"""The fraction of a cell that is added to or subtracted from a value to break a tie.

It is much larger than any rounding error.
"""

# The following strings are stored in saved runs and in the reference tables.
NEAREST_POINT = "nearest point"
EQUAL_BINS = "equal bins"
DIGITIZE_MINUS_ONE = "digitize − 1"
DIGITIZE = "digitize"
DIGITIZE_TWICE = "digitize again after snapping"
"""`np.digitize` maps a grid point to the next higher cell, so a second lookup changes the result."""
DISCRETIZATIONS = (NEAREST_POINT, EQUAL_BINS, DIGITIZE_MINUS_ONE, DIGITIZE, DIGITIZE_TWICE)
DISCRETIZATIONS_WITH_TIES = (NEAREST_POINT, EQUAL_BINS)

TIE_BREAKS = {
    "down": (-1, -1),
    "up": (1, 1),
    "down in x and up in ẋ": (-1, 1),
    "up in x and down in ẋ": (1, -1),
}
"""The tie-break signs for x and ẋ. The start state is a tie in both, which rounding may break differently."""

CONTINUOUS_DYNAMICS = "real dynamics"
SNAPPED_DYNAMICS = "snapped to the grid"
SNAPPED_DYNAMICS_EXACT_START = "snapped to the grid from the exact start"
DYNAMICS_MODES = (CONTINUOUS_DYNAMICS, SNAPPED_DYNAMICS, SNAPPED_DYNAMICS_EXACT_START)


class AxisDiscretizer(NamedTuple):
    """Converts between a continuous value and its cell index along one axis."""

    low: float
    cell_width: float
    rounding_offset: float
    """The fraction of a cell that is added before rounding down. It is 0.5 to select the nearest point."""
    first_point: float
    """The value that represents cell 0."""
    cell_count: int

    def get_cell_index(self, value: float) -> int:
        index = math.floor((value - self.low) / self.cell_width + self.rounding_offset)
        return min(max(index, 0), self.cell_count - 1)

    def snap_value(self, value: float) -> float:
        """Return the value that represents the cell of `value`."""
        return self.first_point + self.get_cell_index(value) * self.cell_width


class Interpretation(NamedTuple):
    """One interpretation of the assignment: a choice from DISCRETIZATIONS, TIE_BREAKS and DYNAMICS_MODES."""

    discretization: str = NEAREST_POINT
    tie_break: str = "down"
    dynamics: str = CONTINUOUS_DYNAMICS
    has_grid_reward: bool = False
    """Whether the reward is evaluated at the cell's grid point, instead of at the continuous state."""

    def __str__(self) -> str:
        tie_text = f", ties {self.tie_break}" if self.discretization in DISCRETIZATIONS_WITH_TIES else ""
        reward_text = "the grid's x" if self.has_grid_reward else "the real x"
        return f"{self.discretization}{tie_text}, {self.dynamics}, reward from {reward_text}"

    @property
    def is_snapped(self) -> bool:
        return self.dynamics != CONTINUOUS_DYNAMICS

    def _create_discretizer(self, axis: GridAxis, tie_sign: int) -> AxisDiscretizer:
        if self.discretization == EQUAL_BINS:
            cell_width = (axis.high - axis.low) / axis.point_count
            rounding_offset = 0.0
            first_point = axis.low + cell_width / 2
        else:
            cell_width = (axis.high - axis.low) / (axis.point_count - 1)
            rounding_offset = {NEAREST_POINT: 0.5, DIGITIZE_MINUS_ONE: 0.0}.get(self.discretization, 1.0)
            first_point = axis.low
        if self.discretization == DIGITIZE:
            # Snapping to just below the grid point keeps the state in the cell that it was snapped to.
            first_point -= 2 * TIE_BREAK_OFFSET * cell_width
        return AxisDiscretizer(
            low=axis.low,
            cell_width=cell_width,
            rounding_offset=rounding_offset + tie_sign * TIE_BREAK_OFFSET,
            first_point=first_point,
            cell_count=axis.point_count,
        )

    def create_physics(self, car: HillCar) -> "InterpretedPhysics":
        """Return the physics of `car` under this interpretation."""
        x_tie_sign, xdot_tie_sign = TIE_BREAKS[self.tie_break]
        return InterpretedPhysics(
            base_physics=car.base_physics._replace(is_snapped=False),
            x=self._create_discretizer(car.grid.x, x_tie_sign),
            xdot=self._create_discretizer(car.grid.xdot, xdot_tie_sign),
            is_snapped=self.is_snapped,
            is_start_snapped=self.dynamics == SNAPPED_DYNAMICS,
            has_grid_reward=self.has_grid_reward,
            reward_formula=parse_reward_formula(car.reward_expression),
        )


class InterpretedPhysics(NamedTuple):
    """The hill's physics under one interpretation. All interpretations share this type's machine code."""

    base_physics: HillPhysics
    x: AxisDiscretizer
    xdot: AxisDiscretizer
    is_snapped: bool
    is_start_snapped: bool
    has_grid_reward: bool
    reward_formula: Formula

    def snap_state(self, state: StateLike) -> None:
        state[0] = self.x.snap_value(state[0])
        state[1] = self.xdot.snap_value(state[1])

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        self.base_physics.write_start_state(uniform_sample, out)
        if self.is_start_snapped:
            self.snap_state(out)

    def compute_reward(self, state: StateLike, action: int) -> float:
        """Return the reward for reaching `state` by `action`."""
        x = state[0]
        xdot = state[1]
        if self.has_grid_reward:
            x = self.x.snap_value(x)
            xdot = self.xdot.snap_value(xdot)
        return self.reward_formula.compute_value(x, xdot, 2.0 * action - 1)

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        self.base_physics.apply_action(state, action, uniform_sample, out)
        reward = self.compute_reward(out, action)
        if self.is_snapped:
            self.snap_state(out)
        return reward, False

    def get_cell(self, state: StateLike) -> int:
        return self.x.get_cell_index(state[0]) * self.xdot.cell_count + self.xdot.get_cell_index(state[1])

    def is_goal(self, state: StateLike, terminal: bool) -> bool:
        if self.is_snapped:
            # A snapped x cannot exceed the point of the last cell, so that point counts as the goal.
            return state[0] >= self.x.snap_value(GOAL_X) - TIE_BREAK_OFFSET
        return state[0] >= GOAL_X

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        self.base_physics.write_features(state, weight_indices, feature_values, action_offsets)


class InterpretedCar(HillCar):
    """The hill under one interpretation, as a world that any method can run in."""

    def __init__(self, settings: Settings, interpretation: Interpretation) -> None:
        super().__init__(replace(settings, dynamics="real"))
        self.physics = interpretation.create_physics(self)

    def find_goal_step(self, states: Array, actions: Array, rewards: Array) -> int | None:
        for step_index, state in enumerate(states):
            if self.physics.is_goal(state, False):
                return step_index
        return None


def _generate_valid_interpretations() -> Iterator[Interpretation]:
    for dynamics, discretization in itertools.product(DYNAMICS_MODES, DISCRETIZATIONS):
        if dynamics == CONTINUOUS_DYNAMICS and discretization == DIGITIZE_TWICE:
            continue
        tie_breaks = list(TIE_BREAKS) if discretization in DISCRETIZATIONS_WITH_TIES else ["up"]
        for tie_break, has_grid_reward in itertools.product(tie_breaks, (False, True)):
            yield Interpretation(discretization, tie_break, dynamics, has_grid_reward)


VALID_INTERPRETATIONS = list(_generate_valid_interpretations())
"""Every interpretation that counts as correct. The first is the one that hillcar implements."""
