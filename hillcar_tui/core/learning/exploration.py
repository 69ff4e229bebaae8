"""Exploration strategies, which map a row of action values to unnormalized action probabilities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hillcar_tui.core.learning.agent import ExplorationStrategy
from hillcar_tui.core.settings import Settings
from hillcar_tui.jit.fast_math import exp
from hillcar_tui.jit.primitives import copy_row, select_max, select_min
from hillcar_tui.jit.records import ActionRow

MAX_INVERSE_TEMPERATURE = 1e308
"""A finite bound on 1/τ, since an infinite one multiplied by a difference of 0 is NaN."""


class Softmax(NamedTuple):
    """P(a) ∝ e^(Q(s,a)/τ)."""

    temperature: float

    def compute_action_weights(self, q: ActionRow, decay_factor: float, action_weights: ActionRow) -> None:
        # Subtracting max Q makes every exponent non-positive, so nothing overflows at any temperature.
        inverse_temperature = select_min(1 / (self.temperature * decay_factor), MAX_INVERSE_TEMPERATURE)
        if len(q) == 2:
            # The greedy action's weight is 1, so one exponential suffices. The boolean arithmetic avoids a
            # branch in code that runs once per training step.
            smaller_weight = exp(-abs(q[1] - q[0]) * inverse_temperature)
            is_second_greedy = q[1] >= q[0]
            action_weights[0] = select_max(smaller_weight, 1.0 - is_second_greedy)
            action_weights[1] = select_max(smaller_weight, 0.0 + is_second_greedy)
        else:
            max_q = max(q)
            for action in range(len(q)):
                action_weights[action] = exp((q[action] - max_q) * inverse_temperature)


class EpsilonGreedy(NamedTuple):
    """With probability ε select any legal action, and otherwise any greedy action, uniformly."""

    epsilon: float

    def compute_action_weights(self, q: ActionRow, decay_factor: float, action_weights: ActionRow) -> None:
        # The boolean arithmetic avoids branches in code that runs once per training step.
        epsilon = self.epsilon * decay_factor
        max_q = max(q)
        legal_count = 0
        greedy_count = 0
        for action in range(len(q)):
            legal_count += q[action] > -math.inf
            greedy_count += q[action] == max_q
        # Each weight is the probability multiplied by legal_count · greedy_count, which needs no division.
        # The two terms stay in one expression, since a local would add a line for each unrolled action.
        for action in range(len(q)):
            action_weights[action] = (
                epsilon * greedy_count * (q[action] > -math.inf)  # Exploration.
                + (1 - epsilon) * legal_count * (q[action] == max_q)  # Exploitation.
            )


class FixedPolicy(NamedTuple):
    """Follow a fixed policy, whose row already holds the probability of each action."""

    unused: bool = True
    """numba cannot call a method of an empty tuple."""

    def compute_action_weights(self, q: ActionRow, decay_factor: float, action_weights: ActionRow) -> None:
        copy_row(q, action_weights)


def compute_all_action_weights(
    exploration: ExplorationStrategy,
    q: Sequence[ActionRow],
    decay_factor: float,
    action_weights: Sequence[ActionRow],
) -> None:
    for state in range(len(q)):
        exploration.compute_action_weights(q[state], decay_factor, action_weights[state])


def create_exploration_strategy(settings: Settings) -> ExplorationStrategy:
    if settings.explore == "softmax":
        return Softmax(settings.temperature)
    return EpsilonGreedy(settings.epsilon)
