"""Draws a car's table as a heatmap over position and velocity, with one column per action in each cell."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from rich.style import Style

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.views.car.axes import (
    PHYSICAL_ROLE,
    compute_left_margin,
    draw_position_axis,
    draw_velocity_axis,
)
from hillcar_tui.views.car.phase_plane import PhasePlane
from hillcar_tui.views.car.trails import (
    MAIN_TRAIL_STYLE,
    TRAIL_STYLES,
    Trail,
    TrailStyle,
    draw_trail_characters,
    rasterize_trails,
)
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.raster import NO_SHADE, get_fill_style, get_text_style
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.first_actions import format_return
from hillcar_tui.views.values.layers import ValueLayer
from hillcar_tui.views.values.legends import draw_horizontal_legend, draw_vertical_legend
from hillcar_tui.views.values.marks import (
    ALSO_UPDATED_MARKER,
    MARKER_DRAW_ORDER,
    MARKER_ROLES,
    READ_MARKER,
    UPDATED_MARKER,
    get_marker_labels,
    get_marker_style,
    get_markers,
)
from hillcar_tui.views.view_model import ViewModel

SIDE_LEGEND_WIDTH = 14
BOTTOM_MARGIN_HEIGHT = 2
MIN_COLOUR_BAR_HEIGHT = 3
MAX_COLOUR_BAR_HEIGHT = 13
START_MARKER = "S"
THRUST_ARROWS = {-1: "‹", 0: "·", 1: "›"}
POLICY_CHANGE_MARKER = "×"
UPDATED_POINTERS = ("▸", "◂")
"""Where a shade is a character, one of these points at the updated entry instead of replacing it."""
MIN_PIXELS_PER_POLICY_CHANGE = 8
"""Policy changes are marked only up to this density, so that they do not hide the values."""
MIN_GRID_DOT_SPACING = 2
PLAIN_GRID_COLUMN_FACTOR = 5
"""Where the shades are characters, the grid is sparser so that it does not resemble them."""


class LegendEntry(NamedTuple):
    glyphs: str
    label: str
    role: str = "text"
    """The colour of `glyphs`."""


def compute_margins(car: CarLayout, is_large_layout: bool, terminal_style: TerminalStyle) -> tuple[int, int]:
    """Return the total number of columns and of rows that the axes and the legend occupy."""
    margin_width = compute_left_margin(car, terminal_style)
    if is_large_layout:
        margin_width += SIDE_LEGEND_WIDTH
    return margin_width, BOTTOM_MARGIN_HEIGHT


def draw_phase_plane(
    view_model: ViewModel,
    car: CarLayout,
    layer: ValueLayer,
    width: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw the heatmap of `layer` with its axes and legend."""
    margin_width, margin_height = compute_margins(car, view_model.is_large_layout, terminal_style)
    plane = PhasePlane(car, layer, width - margin_width, height - margin_height, terminal_style)
    legend_entries = _OverlayRenderer(view_model, plane, layer).draw_overlays()
    heatmap = plane.canvas
    heatmap.set_click_handler(plane.get_click_action)

    selected_cell = _get_selected_cell(view_model, car)
    velocity_axis, position_axis = view_model.get_cached_result(
        ("axes", plane.geometry, selected_cell),
        lambda: (draw_velocity_axis(plane, selected_cell), draw_position_axis(plane, selected_cell)),
    )
    left = velocity_axis.width + max(0, width - margin_width - heatmap.width) // 2
    top = max(0, height - margin_height - heatmap.height) // 2
    axis_y = top + heatmap.height
    canvas = Canvas(width, height, terminal_style)
    canvas.paste_canvas(left, top, heatmap)
    canvas.paste_canvas(left - velocity_axis.width, top, velocity_axis)
    canvas.paste_canvas(left, axis_y, position_axis)
    canvas.write_text(left - 2, axis_y, "x", PHYSICAL_ROLE)

    captions = []
    if layer.is_per_action:
        captions.append(f"a cell is {'│'.join(view_model.run_snapshot.world.actions)}")
    if view_model.snapshot.first_action_results:
        _draw_comparison_legend(canvas, view_model, axis_y + 1)
    elif not view_model.is_large_layout:
        spans: list[list[Span]] = [
            [(entry.glyphs, f"{entry.role}!"), (f" {entry.label}", "muted")] for entry in legend_entries
        ]
        spans += [[(caption, "muted")] for caption in captions]
        canvas.paste_canvas(0, axis_y + 1, draw_horizontal_legend(layer, spans, width, 1, terminal_style))
    elif layer.note is not None:
        canvas.write_centred_text(axis_y + 1, layer.note, "muted")
    elif captions:
        canvas.write_text(
            left + max(heatmap.width - len(captions[0]), 0) // 2, axis_y + 1, captions[0], "muted"
        )
    if view_model.is_large_layout:
        if np.isnan(layer.values).any():
            missing_label = "unchanged" if view_model.view == "change" else "untried"
            legend_entries.append(LegendEntry(_get_grid_glyph(terminal_style), missing_label, "border"))
        _draw_side_legend(canvas, layer, legend_entries, left + heatmap.width + 1, top, heatmap.height)
    return canvas


def _draw_comparison_legend(canvas: Canvas, view_model: ViewModel, y: int) -> None:
    """Identify the trail of each first action in row `y`, with its return."""
    terminal_style = canvas.terminal_style
    actions = view_model.run_snapshot.world.actions
    results = view_model.snapshot.first_action_results
    darkest_shade = terminal_style.get_shades("sequential")[0]
    suffix = " first" if len(results) == 2 else ""
    row = Canvas(canvas.width, 1, terminal_style)
    x = 0
    for result, trail_style in zip(results, TRAIL_STYLES, strict=False):
        sample = trail_style.format_sample(terminal_style)
        row.write_glyphs(x, 0, sample, trail_style.get_text_style(darkest_shade, terminal_style))
        x = row.write_text(x + len(sample) + 1, 0, f"{actions[result.action]}{suffix} ", "muted")
        x = row.write_text(x, 0, format_return(result), "text!") + 1
    row.width = min(x - 1, canvas.width)
    canvas.paste_canvas((canvas.width - row.width) // 2, y, row)


def _get_selected_cell(view_model: ViewModel, car: CarLayout) -> int:
    """Return the cell whose indices the axes highlight: the cursor's, the updated one, or the start."""
    if view_model.cursor is not None:
        row, position = view_model.cursor
        velocity = max(car.xdot.point_count - 1 - row, 0)
        return min(position, car.x.point_count - 1) * car.xdot.point_count + velocity
    if view_model.explanation.updated_entry is not None:
        return view_model.explanation.updated_entry.cell
    return int(view_model.episode.cells[0])


def _get_grid_glyph(terminal_style: TerminalStyle) -> str:
    return "`" if terminal_style.is_ascii else "·"  # In ASCII, "." is the lowest shade.


def _get_grid_style(terminal_style: TerminalStyle) -> Style:
    return terminal_style.get_style(
        "border", "unvisited" if terminal_style.has_theme_colours else "background"
    )


def _draw_side_legend(
    canvas: Canvas, layer: ValueLayer, entries: Sequence[LegendEntry], x: int, top: int, height: int
) -> None:
    """Draw the colour bar of `layer` at (`x`, `top`), and `entries` at the bottom of `height` rows."""
    terminal_style = canvas.terminal_style
    reserved_height = max(MIN_COLOUR_BAR_HEIGHT, min(height - 7, MAX_COLOUR_BAR_HEIGHT))
    if not np.isnan(layer.values).all():
        bar_height = reserved_height
        if bar_height > 6 and bar_height % 2 == 0:
            bar_height -= 1  # An odd height has a row for the midpoint's label.
        bar = draw_vertical_legend(layer, SIDE_LEGEND_WIDTH - 1, bar_height, terminal_style)
        canvas.paste_canvas(x, top, bar)
    first_y = top + max(reserved_height, height - len(entries))
    for y, entry in enumerate(entries, first_y):
        canvas.write_glyphs(x, y, entry.glyphs, terminal_style.get_style(entry.role))
        canvas.write_text(x + len(entry.glyphs) + 1, y, entry.label, "muted")


class _OverlayRenderer:
    """Draws the grid, the trail, the markers and the cursor over the shades of a `PhasePlane`."""

    def __init__(self, view_model: ViewModel, plane: PhasePlane, layer: ValueLayer) -> None:
        self.view_model = view_model
        self.plane = plane
        self.layer = layer
        self.canvas = plane.canvas
        self.terminal_style = plane.canvas.terminal_style
        self.character_shades = plane.get_character_shades()
        self.marked_characters: set[tuple[int, int]] = set()
        alternatives = [result.episode for result in view_model.snapshot.first_action_results[1:]]
        episode_states = [episode.states for episode in (view_model.episode, *alternatives)]
        self.trails = list(map(Trail, episode_states, TRAIL_STYLES))

    def draw_overlays(self) -> list[LegendEntry]:
        """Draw everything, and return the legend's entries in descending order of priority."""
        view_model = self.view_model
        self._draw_grid()
        if view_model.run_snapshot.method.needs_policy:
            self._draw_fixed_policy()
        if view_model.has_agent:
            self._draw_trails()
        has_policy_changes = self._draw_policy_changes()
        entries = self._draw_entry_markers()
        if has_policy_changes:
            entries.append(LegendEntry(POLICY_CHANGE_MARKER, "changed"))

        episode = view_model.episode
        if len(episode) and self._draw_trail_end(episode.states[-1], MAIN_TRAIL_STYLE):
            entries.append(LegendEntry(MAIN_TRAIL_STYLE.get_end_glyph(self.terminal_style), "car"))
        for states, trail_style in self.trails[1:]:
            self._draw_trail_end(states[-1], trail_style)
        self._draw_start(episode.states[0])
        entries.append(LegendEntry(START_MARKER, "start"))
        if view_model.cursor is not None:
            self._draw_cursor()
        return entries

    def _draw_grid(self) -> None:
        """Draw a dot in each cell without a value, or in every other character if cells are narrower."""
        glyph = _get_grid_glyph(self.terminal_style)
        style = _get_grid_style(self.terminal_style)
        column_step = max(self.plane.group_width, MIN_GRID_DOT_SPACING)
        row_step = max(self.canvas.height // self.plane.row_count, 1)
        if not self.terminal_style.has_theme_colours:
            column_step *= PLAIN_GRID_COLUMN_FACTOR
        is_empty = self.character_shades[::row_step, ::column_step] == NO_SHADE
        for y, x in (np.argwhere(is_empty) * (row_step, column_step)).tolist():
            self.canvas.chars[y][x] = glyph
            self.canvas.styles[y][x] = style

    def _draw_fixed_policy(self) -> None:
        """Draw the action of each cell over its value V, if the policy is deterministic there and it fits."""
        plane = self.plane
        has_space = self.canvas.width >= 2 * plane.car.x.point_count and self.canvas.height >= plane.row_count
        if self.layer.table_kind is None or not (has_space and self.terminal_style.has_half_blocks):
            return
        action_mask = self.view_model.run_snapshot.greedy_action_mask
        for cell, action in np.argwhere(action_mask & (action_mask.sum(axis=1) == 1)[:, None]).tolist():
            x, y, pixel_row = plane.locate_entry(TableEntry(cell))
            style = get_text_style(plane.get_pixel_shade(x, pixel_row), self.terminal_style)
            self.canvas.write_glyphs(x + 1, y, THRUST_ARROWS[plane.car.controls[action]], style)

    def _draw_trails(self) -> None:
        episode = self.view_model.episode
        # Only the last entries are located, because an episode may be much longer than the heatmap is large.
        visible_count = self.character_shades.size if self.view_model.greedy_episode is None else 0
        first_step = max(len(episode) - visible_count, 0)
        actions = episode.actions if self.layer.is_per_action else np.full(len(episode), NO_ACTION)
        entries = map(TableEntry, episode.cells[first_step:-1].tolist(), actions[first_step:].tolist())
        updated_characters = set()
        for entry in entries:
            x, y, pixel_row = self.plane.locate_entry(entry)
            shade_index = self.plane.raster.shade_indices[pixel_row, x]
            if shade_index != NO_SHADE:
                self.character_shades[y, x] = shade_index
                updated_characters.add((x, y))

        rasterize = partial(rasterize_trails, self.plane, self.trails)
        characters = self.view_model.get_cached_result_if_greedy(("trails", self.plane.geometry), rasterize)
        draw_trail_characters(self.plane, characters, self.character_shades)
        if not self.terminal_style.has_theme_colours:
            for x, y in updated_characters:
                self._restore_shade(x, y)

    def _restore_shade(self, x: int, y: int) -> None:
        """Redraw a character's shade. Without the theme's colours, any mark replaces it entirely."""
        shade = self.plane.raster.shades[self.character_shades[y, x]]
        self.canvas.write_glyphs(x, y, shade.glyph, get_fill_style(shade, self.terminal_style))

    def _draw_policy_changes(self) -> bool:
        """Mark the cells whose action has just changed, and return whether any were marked."""
        change_mask = self.view_model.run_snapshot.policy_change_mask
        max_change_count = self.plane.raster.shade_indices.size // MIN_PIXELS_PER_POLICY_CHANGE
        if change_mask is None or not 0 < change_mask.sum() <= max_change_count:
            return False
        for cell in np.flatnonzero(change_mask).tolist():
            self._draw_entry_marker(TableEntry(cell), POLICY_CHANGE_MARKER)
        return True

    def _draw_entry_markers(self) -> list[LegendEntry]:
        """Mark the entries that the last update wrote and read, and return their legend entries."""
        if self.view_model.greedy_episode is not None:
            return []
        markers = get_markers(self.view_model, self.layer)
        glyphs_by_marker = {}
        for entry, marker in sorted(markers.items(), key=lambda item: MARKER_DRAW_ORDER.index(item[1])):
            glyphs_by_marker[marker] = marker
            if marker == UPDATED_MARKER and not self.terminal_style.has_theme_colours:
                glyphs_by_marker[marker] = self._draw_pointer(entry)
            else:
                self._draw_entry_marker(entry, marker)
        labels = get_marker_labels(self.view_model) | {ALSO_UPDATED_MARKER: "also"}
        return [
            LegendEntry(glyphs_by_marker[marker], labels[marker], MARKER_ROLES.get(marker, "text"))
            for marker in (UPDATED_MARKER, READ_MARKER, ALSO_UPDATED_MARKER)
            if marker in glyphs_by_marker
        ]

    def _draw_entry_marker(self, entry: TableEntry, glyph: str) -> None:
        """Draw `glyph` with the shade of `entry` as the background of its whole character."""
        x, y, pixel_row = self.plane.locate_entry(entry)
        shade = self.plane.get_pixel_shade(x, pixel_row)
        style = get_marker_style(glyph, shade, self.terminal_style)
        self.canvas.write_glyphs(x, y, glyph, style)
        self.marked_characters.add((x, y))

    def _draw_pointer(self, entry: TableEntry) -> str:
        """Draw the shade of `entry` with a pointer beside it, and return the pointer's glyph."""
        x, y, _ = self.plane.locate_entry(entry)
        self._restore_shade(x, y)
        pointer_x = x - 1
        glyph = UPDATED_POINTERS[0]
        is_left_blocked = x == 0 or (pointer_x, y) in self.marked_characters
        if is_left_blocked and x + 1 < self.canvas.width:
            pointer_x = x + 1
            glyph = UPDATED_POINTERS[1]
        self.canvas.write_glyphs(
            pointer_x, y, glyph, self.terminal_style.get_style(MARKER_ROLES[UPDATED_MARKER], bold=True)
        )
        self.marked_characters |= {(x, y), (pointer_x, y)}
        return glyph

    def _draw_point(self, x: int, y: int, glyph: str, trail_style: TrailStyle) -> bool:
        """Draw `glyph` unless the character is already marked, and return whether it was drawn."""
        if (x, y) in self.marked_characters:
            return False
        shade = self.plane.raster.shades[self.character_shades[y, x]]
        self.canvas.write_glyphs(x, y, glyph, trail_style.get_text_style(shade, self.terminal_style))
        self.marked_characters.add((x, y))
        return True

    def _draw_trail_end(self, state: Array, trail_style: TrailStyle) -> bool:
        x, y = self.plane.locate_state(state)
        return self._draw_point(x, y, trail_style.get_end_glyph(self.terminal_style), trail_style)

    def _draw_start(self, state: Array) -> None:
        """Mark `state`, or else the nearest unmarked character of its cell."""
        x, y = self.plane.locate_state(state)
        first_column = x - x % self.plane.group_width
        cell_columns = range(first_column, min(first_column + self.plane.group_width, self.canvas.width))
        for column in sorted(cell_columns, key=lambda column: abs(column - x)):
            if self._draw_point(column, y, START_MARKER, MAIN_TRAIL_STYLE):
                return

    def _draw_cursor(self) -> None:
        plane = self.plane
        x, y, _ = plane.locate_entry(TableEntry(_get_selected_cell(self.view_model, plane.car)))
        glyphs = "┼"
        if plane.group_width >= 2:
            glyphs = "[" + " " * (plane.group_width - 2) + "]"
        style = self.terminal_style.get_style("text", bold=True, reverse=True)
        self.canvas.write_glyphs(x - x % plane.group_width, y, glyphs, style)
