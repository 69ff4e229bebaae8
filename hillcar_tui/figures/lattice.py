"""Plots the policy and the values over a 2-D state space, as in Sutton and Barto's figures 4.2 and 5.2."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.worlds.layouts import WALL, LatticeLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.figures.style import get_known_values, get_value_label, iterate_planner_snapshots
from hillcar_tui.simulation.analysis.policy_display import (
    MAX_DISTINCT_ACTIONS,
    get_action_scale,
    get_first_greedy_actions,
    has_informative_policy,
)
from hillcar_tui.simulation.snapshot import RunSnapshot

MAX_EARLIER_POLICIES = 4
"""With the final policy and the values, these fill two rows of three subplots."""
MAX_SINGLE_ROW_SUBPLOTS = 3
MAX_CONSECUTIVE_TICKS = 11
ACTION_COLOURS = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2")


def plot_lattice(figure: Any, snapshot: RunSnapshot, layout: LatticeLayout) -> None:
    """Plot a heatmap of each policy and then of the values, with a subplot for each of `layout.panels`."""
    policy_snapshots = _select_policy_snapshots(snapshot, layout)
    panel_count = len(layout.panel_titles)
    subplot_count = (len(policy_snapshots) + 1) * panel_count
    if subplot_count <= MAX_SINGLE_ROW_SUBPLOTS:
        row_count = 1
        aspect = "equal"
        colorbar_scale = 0.7
    else:
        row_count = 2
        aspect = "auto"
        colorbar_scale = 1
    column_count = math.ceil(subplot_count / row_count)
    subplots = figure.subplots(row_count, column_count, squeeze=False).ravel().tolist()
    for unused_axes in subplots[subplot_count:]:
        unused_axes.remove()

    for index, (title, policy_snapshot) in enumerate(policy_snapshots):
        policy_subplots = subplots[index * panel_count : (index + 1) * panel_count]
        options = {"aspect": aspect, **_get_policy_colour_options(snapshot.world)}
        image = _plot_panels(policy_subplots, layout, _encode_greedy_actions(policy_snapshot), title, options)
        if index == len(policy_snapshots) - 1:
            colorbar = figure.colorbar(image, ax=policy_subplots, label="action", shrink=colorbar_scale)
            _set_action_ticks(colorbar, snapshot.world)

    value_subplots = subplots[subplot_count - panel_count : subplot_count]
    values = get_known_values(snapshot)
    options = {"aspect": aspect, **_get_value_colour_options(values)}
    image = _plot_panels(value_subplots, layout, values, "Values", options)
    figure.colorbar(image, ax=value_subplots, label=get_value_label(snapshot), shrink=colorbar_scale)


def _select_policy_snapshots(snapshot: RunSnapshot, layout: LatticeLayout) -> list[tuple[str, RunSnapshot]]:
    """Return the title and snapshot of each policy to plot. Policy iteration includes its first rounds."""
    if snapshot.progress.previous_policy is None or len(layout.panel_titles) != 1:
        return [("Policy", snapshot)] if has_informative_policy(snapshot) else []

    final_round = snapshot.episode_count
    if snapshot.progress.has_converged:
        final_round -= 1  # The round that detected convergence left the policy unchanged.
    earlier_rounds = range(min(final_round, MAX_EARLIER_POLICIES))
    policy_snapshots = []
    for earlier_snapshot in iterate_planner_snapshots(snapshot, earlier_rounds):
        if (get_first_greedy_actions(earlier_snapshot) != NO_ACTION).any():
            policy_snapshots.append((f"Policy π{earlier_snapshot.episode_count}", earlier_snapshot))
    policy_snapshots.append((f"Policy π{final_round}", snapshot))
    return policy_snapshots


def _plot_panels(
    subplots: Sequence[Any], layout: LatticeLayout, cell_values: Array, title: str, options: dict[str, Any]
) -> Any:
    """Plot `cell_values` in each panel, passing `options` to `imshow`. Return the last image."""
    for axes, cells, panel_title in zip(subplots, layout.panels, layout.panel_titles, strict=True):
        matrix = np.where(cells == WALL, np.nan, cell_values[cells])
        image = axes.imshow(matrix[::-1], origin="lower", **options)
        _label_axes(axes, layout, f"{title}, {panel_title}" if panel_title else title)
    return image


def _encode_greedy_actions(snapshot: RunSnapshot) -> Array:
    """Return each cell's first greedy action as its numeric value, or else its index. NaN means no action."""
    actions = get_first_greedy_actions(snapshot)
    action_scale = get_action_scale(snapshot.world)
    codes = actions if action_scale is None else action_scale[actions]
    return np.where(actions == NO_ACTION, np.nan, codes)


def _get_value_colour_options(values: Array) -> dict[str, Any]:
    """Return the options of `imshow` that give every panel the same colour range."""
    known_values = values[~np.isnan(values)]
    if not len(known_values):
        return {}
    return {"vmin": known_values.min(), "vmax": known_values.max()}


def _get_policy_colour_options(world: World) -> dict[str, Any]:
    """Return the options of `imshow` that give each action a distinct colour."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    action_count = len(world.actions)
    action_scale = get_action_scale(world)
    if action_scale is None:
        is_within_palette = action_count <= len(ACTION_COLOURS)
        colormap = ListedColormap(ACTION_COLOURS[:action_count]) if is_within_palette else "turbo"
        return {"cmap": colormap, "vmin": -0.5, "vmax": action_count - 0.5}

    if action_scale.min() < 0 < action_scale.max():
        colormap_name = "RdBu_r"
        maximum = abs(action_scale).max()
        minimum = -maximum
    else:
        colormap_name = "cividis"
        maximum = action_scale.max()
        minimum = action_scale.min()
    half_step = (maximum - minimum) / (action_count - 1) / 2
    return {
        "cmap": colormaps[colormap_name].resampled(action_count),
        "vmin": minimum - half_step,
        "vmax": maximum + half_step,
    }


def _set_action_ticks(colorbar: Any, world: World) -> None:
    if len(world.actions) > 2 * MAX_DISTINCT_ACTIONS:
        return
    action_scale = get_action_scale(world)
    if action_scale is None:
        colorbar.set_ticks(range(len(world.actions)), labels=world.actions)
    else:
        colorbar.set_ticks(action_scale, labels=map(format_number, action_scale))


def _label_axes(axes: Any, layout: LatticeLayout, title: str) -> None:
    axes.set(title=title, xlabel=layout.horizontal_component.name, ylabel=layout.vertical_component.name)
    axes.spines[:].set_visible(True)
    axes.set_xticks(*_select_ticks(layout.horizontal_component.labels))
    axes.set_yticks(*_select_ticks(layout.vertical_component.labels))


def _select_ticks(labels: Sequence[str]) -> tuple[range, Sequence[str]]:
    """Return tick positions and labels. A long axis gets at most six ticks, at a stride divisible by 5."""
    stride = 1
    if len(labels) > MAX_CONSECUTIVE_TICKS:
        stride = 5 * math.ceil(len(labels) / 30)
    return range(0, len(labels), stride), labels[::stride]
