"""Detects a wind in a grid's transitions: a vertical displacement that depends only on the column."""

import numpy as np

from hillcar_tui.common.types import Array


def infer_column_winds(
    shape: tuple[int, ...], origins: Array, intended_offsets: Array, targets: Array
) -> tuple[int, ...]:
    """Return the upward displacement in each column of a grid of `shape`, or () if there is no wind.

    The arrays hold one (row, column) pair per outcome. A wind is reported only if it explains every outcome,
    given that a move stops at the border of the grid.
    """
    columns = origins[:, 1]
    displacements = origins[:, 0] - targets[:, 0]
    is_horizontal = intended_offsets[:, 0] == 0
    # The border can only shorten a displacement, so the longest one in a column is its wind.
    upward_winds = np.zeros(shape[1], int)
    downward_winds = np.zeros(shape[1], int)
    np.maximum.at(upward_winds, columns[is_horizontal], displacements[is_horizontal])
    np.minimum.at(downward_winds, columns[is_horizontal], displacements[is_horizontal])
    winds = upward_winds + downward_winds

    expected_targets = origins + intended_offsets
    expected_targets[:, 0] -= winds[columns]
    expected_targets = np.clip(expected_targets, 0, np.subtract(shape, 1))
    if not winds.any() or not np.array_equal(expected_targets, targets):
        return ()
    return tuple(winds.tolist())
