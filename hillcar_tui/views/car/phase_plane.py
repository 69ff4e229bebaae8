"""Maps a car's cells and continuous states to the characters of its heatmap."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.views.primitives.raster import NO_SHADE, map_pixels_to_cells, rasterize_matrix, resample_axis
from hillcar_tui.views.primitives.terminal_style import Shade, TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer

TIE_OFFSET = 1e-9
"""Moves a state that is exactly between two cells into the lower one, as `find_nearest_index` does."""


def _to_cell_units(axis: GridAxis, values: Array) -> Array:
    """Map `values` to a coordinate in which cell i spans the interval from i to i + 1."""
    return (values - axis.low) / axis.spacing + 0.5 - TIE_OFFSET


class PhasePlane:
    """A layer rasterized over position and velocity. Where cells are merged, each action keeps its column."""

    def __init__(
        self, car: CarLayout, layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle
    ) -> None:
        self.car = car
        position_count = car.x.point_count
        self.row_count = car.xdot.point_count
        self.columns_per_group = len(car.controls) if layer.is_per_action else 1

        # A group is a run of adjacent positions that share the same matrix columns.
        group_count = min(position_count, max(width // self.columns_per_group, 1))
        self.first_positions = map_pixels_to_cells(position_count, group_count)
        self.position_groups = np.searchsorted(self.first_positions, np.arange(position_count), "right") - 1
        values = layer.values.reshape(position_count, self.row_count, self.columns_per_group)
        group_values = resample_axis(values, self.first_positions, axis=0)
        matrix = group_values.transpose(1, 0, 2)[::-1].reshape(self.row_count, -1)
        self.raster = rasterize_matrix(matrix, layer, width, height, terminal_style)
        self.canvas = self.raster.canvas
        self.group_width = max(self.canvas.width // group_count, 1)
        self.geometry = (car.x, car.xdot, self.columns_per_group, width, height)
        """A cache key for anything that depends on the positions of the cells but not on their values."""

    def locate_entry(self, entry: TableEntry) -> tuple[int, int, int]:
        """Return the canvas x, the canvas y and the pixel row of `entry`. NO_ACTION is the first column."""
        position, velocity = divmod(entry.cell, self.row_count)
        column = int(self.position_groups[position]) * self.columns_per_group + max(entry.action, 0)
        return self.raster.locate_cell(self.row_count - 1 - velocity, column)

    def locate_states(self, states: Array) -> tuple[Array, Array]:
        """Return the fractional canvas column and row of each of `states`."""
        group_edges = np.append(self.first_positions, self.car.x.point_count)
        edge_columns = np.linspace(0, self.canvas.width, len(group_edges))
        columns = np.interp(_to_cell_units(self.car.x, states[:, 0]), group_edges, edge_columns)

        first_rows = [*self.raster.y_axis.first_cells, self.row_count]
        row_edges, edge_pixels = np.unique(first_rows, return_index=True)
        matrix_rows = self.row_count - _to_cell_units(self.car.xdot, states[:, 1])
        pixel_rows = np.interp(matrix_rows, row_edges, edge_pixels)
        return columns, pixel_rows / self.canvas.terminal_style.pixels_per_row

    def locate_state(self, state: Array) -> tuple[int, int]:
        """Return the canvas column and row that contain `state`."""
        columns, rows = self.locate_states(state[None])
        return min(int(columns[0]), self.canvas.width - 1), min(int(rows[0]), self.canvas.height - 1)

    def get_character_shades(self) -> Array:
        """Return one shade index per character: the mean of its pixels that have values, or NO_SHADE."""
        pixel_shades = self.raster.shade_indices
        pixels_per_row = self.canvas.terminal_style.pixels_per_row
        top_rows = np.arange(0, len(pixel_shades), pixels_per_row)
        top = pixel_shades[top_rows]
        bottom = pixel_shades.take(top_rows + pixels_per_row - 1, axis=0, mode="clip")
        has_one_value = np.minimum(top, bottom) == NO_SHADE
        return np.where(has_one_value, np.maximum(top, bottom), (top + bottom) // 2)

    def get_pixel_shade(self, x: int, pixel_row: int) -> Shade:
        return self.raster.shades[self.raster.shade_indices[pixel_row, x]]

    def get_click_action(self, x: int, y: int) -> str:
        row, column = self.raster.get_cell_at(x, y)
        return f"inspect_cell({row}, {self.first_positions[column // self.columns_per_group]})"
