"""Plots the values of a car's state space or of a grid as a heatmap, with an episode's path on top."""

from typing import Any

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.worlds.layouts import NO_SQUARE, WALL, GridLayout
from hillcar_tui.figures.style import GREY, ORANGE, get_known_values, get_value_label
from hillcar_tui.simulation.snapshot import RunSnapshot

MAX_LABELLED_GRID_SIZE = 24
"""With more rows or columns than this, the labels of the squares would be illegible."""
MAX_PATH_LENGTH = 3000
PATH_OFFSET = 0.38
"""The path's offset from the centre of a square, so that it does not cover the square's label."""
DARK_BACKGROUND_THRESHOLD = 0.55
"""A square whose normalized value is below this needs white text."""


def plot_value_map(axes: Any, snapshot: RunSnapshot, episode: Episode) -> None:
    if snapshot.world.axes:
        image = _plot_car_values(axes, snapshot, episode)
    else:
        image = _plot_grid_values(axes, snapshot, episode)
    title = "Values, with the path"
    if snapshot.tables.visits is not None:
        title += " (blank: never visited)"
    axes.set_title(title)
    axes.figure.colorbar(image, label=get_value_label(snapshot))
    axes.set_anchor("C")


def _plot_car_values(axes: Any, snapshot: RunSnapshot, episode: Episode) -> Any:
    """Plot the values over position and velocity, and return the image."""
    x, xdot = (axis.get_point(np.arange(axis.point_count)) for axis in snapshot.world.axes.values())
    values = get_known_values(snapshot).reshape(len(x), len(xdot))
    image = axes.pcolormesh(x, xdot, values.T, rasterized=True)
    axes.plot(*episode.states.T, ".-", color=ORANGE, linewidth=1.2)
    axes.set(xlabel="position x", ylabel="velocity ẋ")
    return image


def _plot_grid_values(axes: Any, snapshot: RunSnapshot, episode: Episode) -> Any:
    """Plot the values over the grid of the episode's first state, and return the image."""
    layouts = [snapshot.world.get_layout(state) for state in episode.states[:MAX_PATH_LENGTH]]
    grid_layouts = [layout for layout in layouts if isinstance(layout, GridLayout)]
    first_layout = grid_layouts[0]
    values = get_known_values(snapshot)
    image = axes.imshow(np.where(first_layout.cells == WALL, np.nan, values[first_layout.cells]))
    if max(first_layout.cells.shape) <= MAX_LABELLED_GRID_SIZE:
        _label_squares(axes, snapshot, first_layout, image)

    path = [layout.agent_square for layout in grid_layouts if layout.agent_square != NO_SQUARE]
    rows, columns = np.subtract(path, PATH_OFFSET).T
    axes.plot(columns, rows, ".-", color=ORANGE, linewidth=1.5)
    axes.set(xlabel="column", ylabel="row")
    axes.locator_params(integer=True)
    if winds := first_layout.column_winds:
        labels = [f"{column}\n{wind}" for column, wind in enumerate(winds)]
        axes.set_xticks(range(len(winds)), labels)
        axes.set_xlabel("column, and its upward wind")
    return image


def _label_squares(axes: Any, snapshot: RunSnapshot, layout: GridLayout, image: Any) -> None:
    """Fill the walls, and label each other square with its marker, value and greedy actions."""
    values = get_known_values(snapshot)
    row_count, column_count = layout.cells.shape
    font_size = min(10, 150 / column_count, 60 / row_count)
    for (row, column), cell in np.ndenumerate(layout.cells):
        marker = layout.markers.get((row, column))
        lines = [marker.text] if marker else []
        text_colour = "black"
        if cell == WALL and not marker:
            axes.fill_between([column - 0.5, column + 0.5], row - 0.5, row + 0.5, color=GREY, linewidth=0)
        elif cell != WALL and snapshot.updated_cell_mask[cell]:
            rounded_value = float(f"{snapshot.tables.values[cell]:.3g}")
            greedy_actions = np.flatnonzero(snapshot.greedy_action_mask[cell])
            lines.append(format_number(rounded_value, 3))
            lines.append(" ".join(snapshot.world.action_symbols[action] for action in greedy_actions))
            if image.norm(values[cell]) < DARK_BACKGROUND_THRESHOLD:
                text_colour = "white"
        text = "\n".join(filter(None, lines))
        axes.text(column, row, text, ha="center", va="center", color=text_colour, size=font_size)
