"""The limits of the colour scale of Q and V. They include 0, are round, and only widen during a run."""

import itertools
import math
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.world import World
from hillcar_tui.views.primitives.scales import RELATIVE_TOLERANCE

LIMIT_MANTISSAS = (1, 2, 3, 4, 6, 8, 10)
FRACTIONAL_LIMIT_MANTISSAS = (1, 3, 10)
"""Limits below 1 have fewer steps, because the first updates of a run pass through them quickly."""
MIN_LIMIT = 1e-300
MAX_LIMIT = 1e300
MIN_OPPOSITE_REWARD_RATIO = 0.15
"""A sign whose largest reward is below this fraction of the other sign's does not make a scale symmetric."""
REWARD_SAMPLES_PER_AXIS = 5
DIVERGENCE_RATIO = 1e4
"""Rewinding discards limits that exceed the required ones by this factor, since the values had diverged."""


class ScaleLimits(NamedTuple):
    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


SYMMETRIC_UNIT_LIMITS = ScaleLimits(-1.0, 1.0)


def round_limit_up(magnitude: float) -> float:
    """Return the smallest round number that is at least `magnitude`, or 0 if `magnitude` is 0."""
    if magnitude == 0:
        return 0.0
    magnitude = min(max(magnitude, MIN_LIMIT), MAX_LIMIT) * (1 - RELATIVE_TOLERANCE)
    exponent = math.floor(math.log10(magnitude))
    mantissas = FRACTIONAL_LIMIT_MANTISSAS if exponent < 0 else LIMIT_MANTISSAS
    limits = (float(f"{mantissa}e{exponent}") for mantissa in mantissas)
    return next(limit for limit in limits if limit >= magnitude)


def _sample_rewards(world: World) -> Array:
    """Return the reward of each action on a coarse grid of continuous states."""
    axis_points = [np.linspace(axis.low, axis.high, REWARD_SAMPLES_PER_AXIS) for axis in world.axes.values()]
    next_state = np.zeros(world.state_dimensions)
    rewards = []
    for *state, action in itertools.product(*axis_points, range(len(world.actions))):
        with suppress(BadInput):  # The user's reward may be undefined at a state that the run never visits.
            reward, _ = world.physics.apply_action(state, action, 0.0, next_state)
            rewards.append(reward)
    return np.array(rewards)


@lru_cache(4)
def compute_reward_signs(world: World) -> ScaleLimits:
    """Return the limits (0, 1), (−1, 0) or (−1, 1), according to the signs of the rewards of `world`."""
    if world.size_limit_error:  # There is no model to read.
        return SYMMETRIC_UNIT_LIMITS
    rewards = _sample_rewards(world) if world.axes else world.model.rewards
    max_penalty = -rewards.min(initial=0.0)
    max_reward = rewards.max(initial=0.0)
    if max_penalty < MIN_OPPOSITE_REWARD_RATIO * max_reward:
        return ScaleLimits(0.0, 1.0)
    if max_reward < MIN_OPPOSITE_REWARD_RATIO * max_penalty:
        return ScaleLimits(-1.0, 0.0)
    return SYMMETRIC_UNIT_LIMITS


def compute_anchored_limits(values: Array, is_symmetric: bool) -> ScaleLimits:
    """Return round limits that include 0 and the finite `values`. Both are 0 if all `values` are.

    The limits are symmetric if `is_symmetric` or if `values` have both signs.
    """
    finite_values = values[np.isfinite(values)]
    low = float(finite_values.min(initial=0.0))
    high = float(finite_values.max(initial=0.0))
    limit = round_limit_up(max(-low, high))
    # A value that differs from 0 only by rounding error has no sign.
    is_negative = low < -RELATIVE_TOLERANCE * limit
    is_positive = high > RELATIVE_TOLERANCE * limit
    return ScaleLimits(
        low=-limit if is_symmetric or is_negative else 0.0,
        high=limit if is_symmetric or is_positive else 0.0,
    )


class ScaleHistory:
    """The widest limits so far of each scale. It persists across frames, so a colour keeps its value."""

    def __init__(self) -> None:
        self._limits_and_ticks: dict[object, tuple[ScaleLimits, int]] = {}

    def widen_limits(self, key: object, required_limits: ScaleLimits, tick: int) -> ScaleLimits:
        """Widen the limits of the scale `key` to include `required_limits` at `tick`, and return them."""
        previous_limits, previous_tick = self._limits_and_ticks.get(key, (required_limits, tick))
        has_diverged = previous_limits.magnitude > DIVERGENCE_RATIO * required_limits.magnitude > 0
        if tick < previous_tick and has_diverged:
            previous_limits = required_limits
        limits = compute_anchored_limits(np.array([*previous_limits, *required_limits]), is_symmetric=False)
        self._limits_and_ticks[key] = (limits, tick)
        return limits
