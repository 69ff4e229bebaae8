"""Selects an action from a row that has one value per action. The value of an illegal action is −∞."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.jit.primitives import select_max
from hillcar_tui.jit.records import ActionRow

NO_ACTION = -1


def argmax(row: ActionRow) -> int:
    """Return the index of the maximum of `row`. Ties select the last index, which for a car is `forward`."""
    best_action = 0
    max_value = row[0]
    for action in range(1, len(row)):
        best_action = action if row[action] >= max_value else best_action
        max_value = select_max(max_value, row[action])
    return best_action


def sample_action(action_weights: ActionRow, uniform_sample: float) -> int:
    """Sample an action index in proportion to `action_weights`.

    `uniform_sample` is in [0, 1). Low values select the last action, as the assignment specifies.
    """
    last_action = len(action_weights) - 1
    total_weight = action_weights[last_action]
    for offset in range(1, len(action_weights)):
        total_weight += action_weights[last_action - offset]

    threshold = uniform_sample * total_weight
    action = last_action
    cumulative_weight = 0.0
    for offset in range(last_action):
        cumulative_weight += action_weights[last_action - offset]
        action -= threshold >= cumulative_weight  # Branch-free: this runs once per training step.
    return action


def sum_row(row: ActionRow) -> float:
    """Sum `row` from left to right. The rounding of the built-in `sum` depends on the Python version."""
    total = 0.0
    for action in range(len(row)):
        total += row[action]
    return total


def select_greedy_actions(q: Array) -> Array:
    """Return the `argmax` of every row of `q`."""
    last_action = q.shape[-1] - 1
    return last_action - np.argmax(q[..., ::-1], axis=-1)
