"""Plots the values and the policy against a numeric state, as in Sutton and Barto's figure 4.3."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import NumberLineLayout
from hillcar_tui.figures.style import (
    BLUE,
    GRID_OPACITY,
    LIGHT_GREY,
    get_known_values,
    get_value_label,
    iterate_planner_snapshots,
)
from hillcar_tui.simulation.analysis.policy_display import (
    MAX_DISTINCT_ACTIONS,
    get_action_display_order,
    get_action_scale,
    has_informative_policy,
)
from hillcar_tui.simulation.snapshot import RunSnapshot

COLOURS_BY_ITERATION = {1: "#E69F00", 2: "#009E73", 3: "#CC79A7"}
"""The planner iterations whose values are plotted in addition to the current values."""
MAX_MARKER_COUNT = 40


def plot_number_line(figure: Any, snapshot: RunSnapshot, layout: NumberLineLayout) -> None:
    states = layout.cells[0]
    x = np.array(layout.component.labels, float)
    row_count = 2 if has_informative_policy(snapshot) else 1
    subplots = figure.subplots(row_count, 1, sharex=True, squeeze=False)[:, 0]
    _plot_values(subplots[0], snapshot, x, states)
    if row_count == 2:
        _plot_policy(subplots[1], snapshot, x, states)
    for axes in subplots:
        axes.grid(alpha=GRID_OPACITY)
    bottom_axes = subplots[-1]
    bottom_axes.set_xlabel(layout.component.name)
    bottom_axes.locator_params("x", integer=bool((x % 1 == 0).all()))


def _plot_values(axes: Any, snapshot: RunSnapshot, x: Array, states: Array) -> None:
    progress_unit = snapshot.method.progress_unit
    for earlier_snapshot in iterate_planner_snapshots(snapshot, COLOURS_BY_ITERATION):
        axes.plot(
            x,
            get_known_values(earlier_snapshot)[states],
            color=COLOURS_BY_ITERATION[earlier_snapshot.episode_count],
            linewidth=1.2,
            label=f"{progress_unit} {earlier_snapshot.episode_count}",
        )
    line_format = "o-" if len(x) <= MAX_MARKER_COUNT else "-"
    axes.plot(
        x,
        get_known_values(snapshot)[states],
        line_format,
        color=BLUE,
        linewidth=2,
        markersize=4,
        label=f"{progress_unit} {snapshot.episode_count:,}",
    )
    axes.set(ylabel=get_value_label(snapshot), title="Values")
    if len(axes.lines) > 1:
        axes.legend(frameon=False)


def _plot_policy(axes: Any, snapshot: RunSnapshot, x: Array, states: Array) -> None:
    world = snapshot.world
    action_order = get_action_display_order(world)
    action_scale = get_action_scale(world)
    greedy_mask = snapshot.greedy_action_mask[np.ix_(states, action_order)]
    axes.set(ylabel="action", title="Policy")
    if action_scale is None:
        action_names = [world.actions[action] for action in action_order]
        _plot_named_actions(axes, x, greedy_mask, action_names)
    else:
        _plot_numeric_actions(axes, x, greedy_mask, action_scale[action_order])


def _plot_named_actions(axes: Any, x: Array, greedy_mask: Array, action_names: Sequence[str]) -> None:
    """Plot a marker for each true entry of `greedy_mask`, which is indexed by state and action."""
    state_indices, action_indices = np.nonzero(greedy_mask)
    axes.plot(x[state_indices], action_indices, "s", color=BLUE, markersize=5)
    action_count = len(action_names)
    tick_stride = math.ceil(action_count / (2 * MAX_DISTINCT_ACTIONS))
    axes.set_yticks(range(0, action_count, tick_stride), action_names[::tick_stride])
    axes.set_ylim(-0.5, action_count - 0.5)


def _plot_numeric_actions(axes: Any, x: Array, greedy_mask: Array, action_values: Array) -> None:
    """Plot each state's smallest greedy action as a bar, and the actions that tie with it as points."""
    has_greedy_action = greedy_mask.any(axis=1)
    smallest_actions = action_values[greedy_mask.argmax(axis=1)]
    axes.bar(
        x[has_greedy_action],
        smallest_actions[has_greedy_action],
        width=0.8 * np.diff(x).min(),
        color=BLUE,
        label="smallest best action",
    )
    tie_mask = greedy_mask & (greedy_mask.cumsum(axis=1) > 1)
    state_indices, action_indices = np.nonzero(tie_mask)
    if len(action_indices):
        tied_actions = action_values[action_indices]
        axes.plot(x[state_indices], tied_actions, ".", color=LIGHT_GREY, markersize=4, label="equally good")
        axes.legend(frameon=False)
