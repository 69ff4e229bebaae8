"""Enumerates the axis orders in which an array may store Q[x, ẋ, u]."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array

ACTION_AXIS_TEMPLATES = {2: "[{}, {}, u]", 0: "[u, {}, {}]", 1: "[{}, u, {}]"}
"""The description for each index of the action axis, the most likely first. Each {} is x or ẋ."""
MIN_ENTRY_COUNT = 8
"""The size of a table with two cells on each axis."""


class SubmittedQTable(NamedTuple):
    values: Array
    has_cell_labels: bool = False
    """Whether the file specifies which axis is x."""
    has_action_labels: bool = False


class TableLayout(NamedTuple):
    axis_description: str
    q: Array
    """Q[x, ẋ, u], with u = −1 first."""
    is_forward_first: bool = False
    """Whether the file has u = +1 first."""

    def __str__(self) -> str:
        first_action = "+1" if self.is_forward_first else "−1"
        return f"{self.axis_description}, with u = {first_action} first"

    @property
    def bins(self) -> tuple[int, int]:
        return self.q.shape[0], self.q.shape[1]

    def reverse_actions(self) -> "TableLayout":
        return TableLayout(self.axis_description, self.q[..., ::-1], not self.is_forward_first)


def list_layouts(table: SubmittedQTable, bins: tuple[int, int]) -> list[TableLayout]:
    """Return the possible layouts of `table`, the most likely first. If any has `bins`, return only those."""
    arrangements = []
    for template, q in _iterate_arrangements(table.values, bins):
        if _is_one_based(q, bins):
            arrangements.append((f"{template}, counted from 1", q[1:, 1:]))
        else:
            arrangements.append((template, q))

    layouts = [TableLayout(template.format("x", "ẋ"), q) for template, q in arrangements]
    if not table.has_cell_labels:
        for template, q in arrangements:
            layouts.append(TableLayout(template.format("ẋ", "x"), q.transpose(1, 0, 2)))
    layouts = [layout for layout in layouts if layout.bins == bins] or layouts
    return layouts + [layout.reverse_actions() for layout in layouts]


def _is_one_based(q: Array, bins: tuple[int, int]) -> bool:
    """Return whether `q` has an extra, unused row 0 and column 0, as when indexed by `digitize`."""
    return q.shape[:2] == (bins[0] + 1, bins[1] + 1) and not (q[0].any() or q[:, 0].any())


def _iterate_arrangements(values: Array, bins: tuple[int, int]) -> Iterator[tuple[str, Array]]:
    """Yield each view of `values` as a 3-D array with the action last, and its description template."""
    if values.ndim == 3:
        for action_axis, template in ACTION_AXIS_TEMPLATES.items():
            q = np.moveaxis(values, action_axis, -1)
            if q.shape[2] == 2 and min(q.shape) > 1:
                yield template, q
                return
    if values.ndim != 2 or values.size < MIN_ENTRY_COUNT:
        return

    x_count, xdot_count = bins
    if values.size != 2 * x_count * xdot_count:
        x_count = xdot_count = math.isqrt(values.size // 2)
    q_shape = (x_count, xdot_count, 2)
    if values.shape == (x_count * xdot_count, 2):
        yield "a row for each [{}, {}], a column for each u", values.reshape(q_shape)
    elif values.shape == (2, x_count * xdot_count):
        yield "a row for each u, a column for each [{}, {}]", values.T.reshape(q_shape)
    elif values.shape == (x_count, 2 * xdot_count):
        horizontal_blocks = values.reshape(x_count, 2, xdot_count).transpose(0, 2, 1)
        yield "rows {}, columns {}, a block for each u side by side", horizontal_blocks
        yield "rows {}, a pair of columns (one for each u) for each {}", values.reshape(q_shape)
    elif values.shape == (2 * x_count, xdot_count):
        vertical_blocks = values.reshape(2, x_count, xdot_count).transpose(1, 2, 0)
        yield "rows {}, columns {}, a block for each u one below the other", vertical_blocks
