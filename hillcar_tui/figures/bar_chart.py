"""Plots the values of states that have no spatial layout as a bar chart."""

from typing import Any

import numpy as np

from hillcar_tui.core.worlds.layouts import ListLayout
from hillcar_tui.figures.style import (
    BLUE,
    GRID_OPACITY,
    format_greedy_actions,
    get_known_values,
    get_value_label,
)
from hillcar_tui.simulation.snapshot import RunSnapshot

MAX_LABELLED_STATES = 40
MAX_LABEL_LENGTH = 24


def plot_bar_chart(figure: Any, snapshot: RunSnapshot, layout: ListLayout) -> None:
    """Plot a labelled bar for each state, or an unlabelled point above MAX_LABELLED_STATES states."""
    values = get_known_values(snapshot)
    value_label = get_value_label(snapshot)
    states = [state for state in layout.cells[:, 0].tolist() if not np.isnan(values[state])]
    axes = figure.subplots()
    axes.grid(alpha=GRID_OPACITY, axis="y")
    axes.set_axisbelow(True)
    if len(states) > MAX_LABELLED_STATES:
        axes.plot(states, values[states], ".", color=BLUE, markersize=3, rasterized=True)
        axes.set(xlabel="state, in the order given", ylabel=value_label, title="Values")
        return

    action_labels = [_truncate_label(format_greedy_actions(snapshot, state)) for state in states]
    state_labels = [_truncate_label(snapshot.world.cell_name(state)) for state in states]
    bars = axes.bar(range(len(states)), values[states], color=BLUE)
    axes.bar_label(bars, action_labels, padding=3, rotation=90, size=8)
    axes.set_xticks(range(len(states)), state_labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="state", ylabel=value_label, title="Values, with the best actions")
    axes.margins(y=0.2)


def _truncate_label(label: str) -> str:
    if len(label) <= MAX_LABEL_LENGTH:
        return label
    return f"{label[: MAX_LABEL_LENGTH - 1]}…"
