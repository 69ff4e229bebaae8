"""Separates correct tables from those of `discounted-reward` by their Bellman residuals.

That mistake scales the values by about γ, which can be less than the spread between seeds. But a snapped car
is deterministic in its cells, so each converged entry equals the target of the rule that wrote it.
"""

import itertools

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.interpretations import Interpretation
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.hill import HillCar

RESIDUAL_TOLERANCE = 0.006
MIN_MATCH_COUNT = 30
"""Under the assignment's settings, up to about 25 entries of a faulty table match by chance."""
MIN_MATCH_RATIO = 3


def excludes_discounted_reward(q: Array, settings: Settings, interpretation: Interpretation) -> bool:
    """Return whether far more entries of Q[x, ẋ, u] equal r + γ·max Q(s′,·) than equal γ times that."""
    if not interpretation.is_snapped:
        return False
    physics = interpretation.create_physics(HillCar(settings))
    q_rows = q.reshape(-1, 2)
    next_state = np.zeros(2)
    correct_count = 0
    faulty_count = 0
    for i, j, action in itertools.product(*map(range, q.shape)):
        x = physics.x.first_point + i * physics.x.cell_width
        xdot = physics.xdot.first_point + j * physics.xdot.cell_width
        state = np.array([x, xdot])
        value = q_rows[physics.get_cell(state), action]
        if value == settings.initial:
            continue
        reward, _ = physics.apply_action(state, action, 0.0, next_state)
        target = reward + settings.gamma * q_rows[physics.get_cell(next_state)].max()
        if abs(value - target) < RESIDUAL_TOLERANCE:
            correct_count += 1
        if abs(value - settings.gamma * target) < RESIDUAL_TOLERANCE:
            faulty_count += 1
    return correct_count >= max(MIN_MATCH_COUNT, MIN_MATCH_RATIO * faulty_count)
