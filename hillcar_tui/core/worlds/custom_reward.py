"""Replaces a car's reward with a user-defined expression."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.expressions import Formula, parse_formula
from hillcar_tui.core.settings import REWARD_VARIABLE_NAMES
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.jit.records import ActionRow, StateLike

MAX_REWARD_MAGNITUDE = 1e15
X_SAMPLES_PER_UNIT = 20
XDOT_SAMPLES_PER_SIGN = 10


class UndefinedRewardError(BadInput):
    """A transition reached a state where the reward has no finite value. Its `args` are x, xdot and u."""

    def __str__(self) -> str:
        return f"the reward has no finite value at {_format_variables(self.args)}"


def raise_undefined_reward(x: float, xdot: float, u: float) -> None:
    raise UndefinedRewardError(x, xdot, u)


class CustomRewardPhysics(NamedTuple):
    """The transitions of `base_physics`, with a reward that is a formula of the next x and ẋ, and of u."""

    base_physics: Any
    reward_formula: Formula
    controls: tuple[int, ...]

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        self.base_physics.write_start_state(uniform_sample, out)

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        _, is_terminal = self.base_physics.apply_action(state, action, uniform_sample, out)
        u = float(self.controls[action])
        reward = self.reward_formula.compute_value(out[0], out[1], u)
        if not abs(reward) < MAX_REWARD_MAGNITUDE:  # `validate_reward_is_finite` samples only some states.
            raise_undefined_reward(out[0], out[1], u)
        return reward, is_terminal

    def get_cell(self, state: StateLike) -> int:
        return self.base_physics.get_cell(state)

    def is_goal(self, state: StateLike, terminal: bool) -> bool:
        return self.base_physics.is_goal(state, terminal)

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        self.base_physics.write_features(state, weight_indices, feature_values, action_offsets)


def parse_reward_formula(text: str) -> Formula:
    """Parse `text` into arrays instead of tuples, so that formulas of every length share machine code."""
    opcodes, constants = parse_formula(text, REWARD_VARIABLE_NAMES)
    return Formula(np.array(opcodes), np.array(constants))  # type: ignore[arg-type]


def validate_reward_is_finite(
    text: str, x_axis: GridAxis, xdot_axis: GridAxis, controls: tuple[int, ...]
) -> None:
    """Raise BadInput if the reward `text` is not finite at a sampled state.

    The samples are round numbers, because those are the most likely poles.
    """
    formula = parse_formula(text, REWARD_VARIABLE_NAMES)
    x_indices = np.arange(round(x_axis.low * X_SAMPLES_PER_UNIT), round(x_axis.high * X_SAMPLES_PER_UNIT) + 1)
    x_samples = x_indices / X_SAMPLES_PER_UNIT
    xdot_indices = np.arange(-XDOT_SAMPLES_PER_SIGN, XDOT_SAMPLES_PER_SIGN + 1)
    xdot_samples = xdot_indices * xdot_axis.high / XDOT_SAMPLES_PER_SIGN
    for variables in itertools.product(x_samples.tolist(), xdot_samples.tolist(), controls):
        if not abs(formula.compute_value(*variables)) < MAX_REWARD_MAGNITUDE:
            raise BadInput(f"the reward {text} has no finite value at {_format_variables(variables)}")


def _format_variables(values: tuple[float, ...]) -> str:
    named_values = zip(REWARD_VARIABLE_NAMES, values, strict=True)
    return ", ".join(f"{name} = {format_number(value)}" for name, value in named_values)
