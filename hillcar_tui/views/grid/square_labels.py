"""Lays out the text within a board square: its values, arrows, label and markers, and the agent."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.layouts import Square
from hillcar_tui.views.grid.background import MIN_PIXELS_FOR_SPRITE_AND_VALUES
from hillcar_tui.views.grid.geometry import SquareRect
from hillcar_tui.views.grid.label_writer import ALIGN_CENTRE, ALIGN_LEFT, ALIGN_RIGHT, HIGHLIGHT, LabelWriter
from hillcar_tui.views.grid.number_layout import (
    MIN_ACTION_VALUE_WIDTH,
    MIN_NUMBER_WIDTH,
    MIN_PADDED_WIDTH,
    is_large_square,
)
from hillcar_tui.views.grid.route import Route
from hillcar_tui.views.primitives.raster import format_layer_number
from hillcar_tui.views.values.marks import AGENT_GLYPHS, READ_MARKER

DIRECTION_ARROWS = {(-1, 0): "↑", (1, 0): "↓", (0, -1): "←", (0, 1): "→"}
LABEL_COLOURS: dict[str | None, str] = {
    "good": "good",
    "bad": "bad",
    "trap": "bad",
    "ghost": "bad",
    "ladder": "accent",
    "slide": "primary",
}
TEXTURE_GLYPHS = {"ladder": "╫", "slide": "≈"}
MAX_TEXTURE_WIDTH = 5
UNTRIED_GLYPH = "·"
UPWARD_WIND_GLYPH = "▴"
DOWNWARD_WIND_GLYPH = "▾"


class _SquareContent(NamedTuple):
    cell: int
    kind: str | None
    label: str
    agent_glyph: str
    """The agent's glyph, or an empty string to draw no agent."""
    wind: int


class _ValueAnnotation(NamedTuple):
    """The text of a square that displays a single value."""

    text: str
    """The value, in brackets if the update read it and the board has space for them."""
    marker: str
    """The marker, or an empty string if there is none or the brackets replace it."""
    greedy_directions: list[tuple[int, int]]
    greedy_action_names: list[str]
    """The greedy actions that have no direction."""
    action_colour: str | None
    value_colour: str | None

    def format_compact_actions(self, max_width: int) -> str:
        """Return one character per greedy action, or "+" if that exceeds `max_width`."""
        arrows = [DIRECTION_ARROWS[direction] for direction in self.greedy_directions]
        initials = [name[0] for name in self.greedy_action_names]
        text = "".join(arrows + initials)
        return text if len(text) <= max_width else "+"


def format_wind_glyphs(wind: int, max_width: int) -> str:
    """Return one arrowhead for each row of the upward displacement `wind`, up to `max_width`."""
    glyph = UPWARD_WIND_GLYPH if wind > 0 else DOWNWARD_WIND_GLYPH
    return glyph * min(abs(wind), max_width)


def _pad_glyph(glyph: str, rect: SquareRect) -> str:
    if glyph and rect.width >= MIN_PADDED_WIDTH:
        return f" {glyph} "
    return glyph


def _inset_rect(rect: SquareRect, column_count: int) -> SquareRect:
    return rect._replace(x=rect.x + column_count, width=rect.width - 2 * column_count)


def _get_direction_alignment(column_offset: int) -> float:
    """Return the left, centre or right alignment for a `column_offset` of -1, 0 or 1."""
    return ALIGN_CENTRE + column_offset / 2


class SquareLabeller:
    """Writes the content of each square, choosing the arrangement by the square's size."""

    def __init__(self, writer: LabelWriter, markers: dict[TableEntry, str], route: Route) -> None:
        self.writer = writer
        self.route = route
        self.write_label = writer.write_label
        self.canvas = writer.canvas
        self.rasterizer = writer.rasterizer
        self.layer = writer.rasterizer.layer
        self.snapshot = writer.rasterizer.view_model.run_snapshot
        self.markers_by_cell: dict[int, dict[int, str]] = defaultdict(dict)
        for (cell, action), marker in markers.items():
            self.markers_by_cell[cell][action] = marker
        self.numbers = writer.rasterizer.numbers

    def _format_value(self, value: float) -> str:
        if self.layer is None or not self.numbers.width or math.isnan(value):
            return ""
        return format_layer_number(value, self.layer, self.numbers.width)

    def _has_value_or_marker(self, cell: int) -> bool:
        assert self.layer
        values = self.layer.values[cell : cell + 1].ravel().tolist()
        return bool(self.markers_by_cell[cell]) or not all(map(math.isnan, values))

    def write_square(self, square: Square, cell: int, kind: str | None, label: str) -> None:
        """Write the content of `square`, which displays `cell` and has a marker of `kind` with `label`."""
        board = self.rasterizer.board
        rect = self.rasterizer.viewport.get_rect(square)
        has_sprite = square in self.rasterizer.sprite_squares
        if kind == "pellet" and self.rasterizer.is_maze and self.canvas.terminal_style.is_ascii:
            label = "."  # The pellet's usual fallback is "+", which is also a junction of walls.
        agent_glyph = ""
        if has_sprite:
            if min(rect.width, rect.pixel_height) < MIN_PIXELS_FOR_SPRITE_AND_VALUES:
                return
            label = ""
        elif square == board.agent_square and self.rasterizer.view_model.has_agent:
            agent_glyph = AGENT_GLYPHS[board.agent_sprite]
        wind = board.column_winds[square[1]] if board.column_winds else 0
        content = _SquareContent(cell=cell, kind=kind, label=label, agent_glyph=agent_glyph, wind=wind)

        legal_mask = self.snapshot.world.legal_mask
        layer = self.layer
        if (
            layer is None
            or self.rasterizer.is_terminal_square(cell, kind)
            or not self._has_value_or_marker(cell)
        ):
            self._write_label_only(rect, content)
        elif layer.is_per_action and legal_mask[cell].sum() > 1:
            self._write_action_values(rect, cell)
            self._write_label_between_actions(rect, content)
        elif has_sprite:
            self._write_single_value(rect._replace(y=rect.y + rect.height - 1, height=1), content)
        else:
            self._write_single_value(rect, content)

    def _write_label_only(self, rect: SquareRect, content: _SquareContent) -> None:
        """Write a square that has no value: its label, its texture and the agent."""
        _, kind, label, agent_glyph, wind = content
        middle_row = (rect.height - 1) // 2
        if kind == "trap":
            for row in range(rect.height):
                # In ASCII the texture is a dot, which would resemble a decimal point beside the reward.
                if row != middle_row or not self.canvas.terminal_style.is_ascii:
                    self.write_label(rect, row, ALIGN_LEFT, "░" * rect.width, colour="bad")
        # A truncated reward would be misread, so it is written whole or omitted.
        if kind not in ("good", "bad", "trap") or self.canvas.measure_width(label) <= rect.width:
            colour = LABEL_COLOURS.get(kind, "text")
            self.write_label(rect, middle_row, ALIGN_CENTRE, label, colour=colour, bold=kind != "name")
        # In ASCII, the wind's glyph equals a policy's arrow.
        if not label and wind and not self.canvas.terminal_style.is_ascii:
            wind_text = format_wind_glyphs(wind, rect.width)
            self.write_label(rect, middle_row, ALIGN_CENTRE, wind_text, colour="primary")
        elif not label and not self.rasterizer.is_maze:  # In a maze, the dot would resemble a pellet.
            self.write_label(rect, middle_row, ALIGN_CENTRE, UNTRIED_GLYPH, colour="muted")
        if kind in TEXTURE_GLYPHS and rect.height > 1:
            texture = TEXTURE_GLYPHS[kind] * min(rect.width, MAX_TEXTURE_WIDTH)
            self.write_label(rect, rect.height - 1, ALIGN_CENTRE, texture, colour=LABEL_COLOURS[kind])

        agent_text = _pad_glyph(agent_glyph, rect)
        if not label:
            self.write_label(rect, middle_row, ALIGN_CENTRE, agent_text, colour=HIGHLIGHT)
        elif rect.height > 2:
            self.write_label(rect, 0, ALIGN_CENTRE, agent_text, colour=HIGHLIGHT)
        else:
            self.write_label(rect, middle_row, ALIGN_LEFT, agent_glyph, colour=HIGHLIGHT)

    def _write_corner_label(self, rect: SquareRect, row: int, content: _SquareContent, max_width: int) -> int:
        """Write the label at the left of `row`, and return its width. A reward is never truncated."""
        text = content.label
        if content.kind in TEXTURE_GLYPHS:
            text += f" {TEXTURE_GLYPHS[content.kind]}"
        if self.canvas.measure_width(text) > max_width:
            has_space_for_initial = max_width > 1 or self.canvas.measure_width(content.label) == 1
            if content.kind in ("good", "bad") or not has_space_for_initial:
                return 0
            text = self.canvas.truncate_text(content.label, max(max_width, 1))
        colour = LABEL_COLOURS.get(content.kind, "text")
        self.write_label(rect, row, ALIGN_LEFT, text, colour=colour, bold=True)
        return self.canvas.measure_width(text)

    def _write_label_between_actions(self, rect: SquareRect, content: _SquareContent) -> None:
        """Write the label and the agent where they do not overlap any action's text."""
        middle_row = (rect.height - 1) // 2
        if content.kind == "pellet":
            self.write_label(rect, middle_row, ALIGN_CENTRE, content.label, bold=True)
        else:
            max_width = rect.width // 3
            if self.numbers.width:
                max_width = min(max_width, (rect.width - self.numbers.width) // 2 - 2)
            self._write_corner_label(rect, 0, content, max_width)
        if self._is_staggered(rect):
            self.write_label(rect, 0, ALIGN_RIGHT, content.agent_glyph, colour=HIGHLIGHT)
        elif rect.height > 2:
            self.write_label(rect, middle_row, ALIGN_CENTRE, content.agent_glyph, colour=HIGHLIGHT)
        else:
            self.write_label(rect, rect.height - 1, ALIGN_LEFT, content.agent_glyph, colour=HIGHLIGHT)

    def _is_staggered(self, rect: SquareRect) -> bool:
        """Return whether the numbers of the moves left and right need separate rows in `rect`."""
        return bool(self.numbers.width) and rect.width < MIN_ACTION_VALUE_WIDTH

    def _format_action_symbol(self, action: int, region_width: int) -> str:
        """Return the arrow of a move, or else the name of `action` if it fits, or else its initial."""
        if direction := self.rasterizer.directions[action]:
            return DIRECTION_ARROWS[direction]
        name = self.snapshot.world.actions[action]
        return f" {name}" if len(name) + self.numbers.width + 3 <= region_width else name[0]

    def _write_action_values(self, rect: SquareRect, cell: int) -> None:
        """Write each legal action's marker, value and greedy symbol in its region of the square."""
        assert self.layer
        directions = self.rasterizer.directions
        markers = self.markers_by_cell[cell]
        shade_indices = self.rasterizer.compute_shade_indices(cell)
        legal_actions = np.flatnonzero(self.snapshot.world.legal_mask[cell]).tolist()
        strip_actions = [action for action in legal_actions if directions[action] is None]
        strip_region_width = rect.width // max(len(strip_actions), 1)
        last_move_row = rect.height - 1
        if strip_actions and rect.height > 3:
            last_move_row -= 1
        rows_by_offset = {-1: 0, 0: last_move_row // 2, 1: last_move_row}
        has_left_move = any(directions[action] == (0, -1) for action in legal_actions)

        for action in legal_actions:
            is_greedy = bool(self.snapshot.greedy_action_mask[cell, action])
            is_on_route = self.route.actions_by_cell.get(cell) == action
            symbol = (
                self._format_action_symbol(action, strip_region_width) if is_greedy or is_on_route else ""
            )
            marker = markers.get(action, markers.get(NO_ACTION, ""))
            if self.numbers.width or rect.width >= MIN_PADDED_WIDTH:
                text = self._format_value(self.layer.values[cell, action]) + symbol
            else:
                text = "" if marker else symbol

            if direction := directions[action]:
                row = rows_by_offset[direction[0]]
                if direction == (0, 1) and has_left_move and self._is_staggered(rect):
                    row += 1
                alignment = _get_direction_alignment(direction[1])
            else:
                row = rect.height - 1
                alignment = (strip_actions.index(action) + 0.5) / len(strip_actions)
            is_padded = rect.width >= MIN_PADDED_WIDTH and len(marker + text) + 1 < rect.width // 2
            text_rect = _inset_rect(rect, 1) if is_padded else rect
            shade = self.rasterizer.shades[shade_indices[action]]
            colour = HIGHLIGHT if is_on_route else None
            is_bold = is_greedy or bool(marker)
            self.write_label(
                text_rect, row, alignment, text, marker=marker, shade=shade, colour=colour, bold=is_bold
            )

    def _get_single_value(self, cell: int) -> float:
        """Return the value of `cell`, or of its only legal action if the layer is per action."""
        assert self.layer
        values = self.layer.values[cell]
        if self.layer.is_per_action:
            return float(values[self.snapshot.world.legal_mask[cell]][0])
        return float(values)

    def _list_best_actions(self, cell: int) -> list[int]:
        """Return the greedy actions of `cell`, or none while an untried action's initial Q is the largest."""
        snapshot = self.snapshot
        is_best = snapshot.greedy_action_mask[cell]
        if not any(is_best.tolist()) and snapshot.tables.q is not None:
            legal_mask = snapshot.world.legal_mask[cell]
            q = snapshot.tables.q[cell]
            is_max = legal_mask & (q == q[legal_mask].max())
            if snapshot.updated_entry_mask[cell, is_max].all() and not is_max[legal_mask].all():
                is_best = is_max
        return is_best.nonzero()[0].tolist()

    def _annotate_value(self, cell: int) -> _ValueAnnotation:
        """Return the value and marker of `cell`, and its action on the route or else its greedy actions."""
        assert self.layer
        world = self.snapshot.world
        value = self._get_single_value(cell)
        is_on_route = cell in self.route.actions_by_cell
        actions = []
        if is_on_route:
            actions = [self.route.actions_by_cell[cell]]
        elif self.layer.should_show_arrows and not math.isnan(value):
            actions = self._list_best_actions(cell)
        greedy_directions = []
        greedy_action_names = []
        for action in actions:
            if direction := self.rasterizer.directions[action]:
                greedy_directions.append(direction)
            elif world.legal_mask[cell].sum() > 1:
                greedy_action_names.append(world.actions[action])

        marker = next(iter(self.markers_by_cell[cell].values()), "")
        text = self._format_value(value)
        if marker == READ_MARKER and text and self.numbers.has_read_brackets:
            text = f"[{text}]"
            marker = ""
        change_mask = self.snapshot.policy_change_mask
        has_policy_changed = change_mask is not None and change_mask[cell]
        return _ValueAnnotation(
            text=text,
            marker=marker,
            greedy_directions=greedy_directions,
            greedy_action_names=greedy_action_names,
            action_colour=HIGHLIGHT if has_policy_changed or is_on_route else None,
            value_colour=HIGHLIGHT if is_on_route and not self.numbers.has_route_line else None,
        )

    def _write_single_value(self, rect: SquareRect, content: _SquareContent) -> None:
        """Write a square's one value, with its greedy actions around it, above it or beside it."""
        annotation = self._annotate_value(content.cell)
        if is_large_square(rect):
            self._write_large_value(rect, content, annotation)
        elif rect.height >= 2:
            self._write_two_row_value(rect, content, annotation)
        elif self.numbers.width:
            self._write_one_row_value(rect, content, annotation)
        else:
            self._write_one_symbol(rect, content, annotation)

    def _write_centred_value(self, rect: SquareRect, row: int, annotation: _ValueAnnotation) -> None:
        marker = annotation.marker
        colour = annotation.value_colour
        self.write_label(
            rect, row, ALIGN_CENTRE, annotation.text, marker=marker, colour=colour, bold=bool(marker)
        )

    def _write_large_value(
        self, rect: SquareRect, content: _SquareContent, annotation: _ValueAnnotation
    ) -> None:
        """Write the value in the centre, with an arrow on each side that a greedy move points to."""
        middle_row = (rect.height - 1) // 2
        half_width = rect.width // 2 - 1
        has_greedy_actions = annotation.greedy_directions or annotation.greedy_action_names
        self._write_corner_label(rect, 0, content, half_width if has_greedy_actions else rect.width)
        self._write_centred_value(rect, middle_row, annotation)

        min_inset = 1 if rect.width >= len(annotation.marker + annotation.text) + 5 else 0
        arrow_rect = _inset_rect(rect, max((rect.width - 14) // 2, min_inset))
        colour = annotation.action_colour
        for direction in annotation.greedy_directions:
            row = middle_row + direction[0]
            alignment = _get_direction_alignment(direction[1])
            arrow = DIRECTION_ARROWS[direction]
            self.write_label(arrow_rect, row, alignment, arrow, colour=colour, bold=True)

        has_arrow_in_last_row = (1, 0) in annotation.greedy_directions and rect.height == 3
        names_width = half_width if has_arrow_in_last_row else rect.width
        names = self.canvas.truncate_text(" ".join(annotation.greedy_action_names), names_width)
        self.write_label(rect, rect.height - 1, ALIGN_RIGHT, names, colour=colour)
        self.write_label(rect, 0, ALIGN_RIGHT, _pad_glyph(content.agent_glyph, rect), colour=HIGHLIGHT)

    def _write_two_row_value(
        self, rect: SquareRect, content: _SquareContent, annotation: _ValueAnnotation
    ) -> None:
        """Write the label, the greedy actions and the agent in one row, and the value below them."""
        top_row = (rect.height - 1) // 2
        actions_text = annotation.format_compact_actions(max(rect.width - 2, 1))
        if len(annotation.marker + annotation.text) > rect.width:
            alignment = ALIGN_LEFT if content.agent_glyph else ALIGN_RIGHT
            self.write_label(rect, top_row, alignment, "", marker=annotation.marker)
            annotation = annotation._replace(marker="")
        if top_row == 0 and actions_text:
            label_width = (rect.width - len(actions_text)) // 2
        else:
            label_width = rect.width
        self._write_corner_label(rect, 0, content, label_width)
        colour = annotation.action_colour
        self.write_label(rect, top_row, ALIGN_CENTRE, actions_text, colour=colour, bold=True)
        self._write_centred_value(rect, top_row + 1, annotation)
        self.write_label(rect, 0, ALIGN_RIGHT, content.agent_glyph, colour=HIGHLIGHT)

    def _write_one_row_value(
        self, rect: SquareRect, content: _SquareContent, annotation: _ValueAnnotation
    ) -> None:
        """Write the label, the agent or the marker, the value and the arrow. The value is narrowed first."""
        assert self.layer
        arrow_offset = rect.width - (2 if rect.width >= self.numbers.width + 3 else 1)
        arrow_rect = rect._replace(x=rect.x + arrow_offset, width=rect.width - arrow_offset)
        # An initial directly after a number would resemble a unit.
        actions_text = annotation._replace(greedy_action_names=[]).format_compact_actions(arrow_rect.width)
        self.write_label(arrow_rect, 0, ALIGN_LEFT, actions_text, colour=annotation.action_colour, bold=True)

        symbol = content.agent_glyph or annotation.marker
        max_label_width = max(arrow_offset - len(symbol) - MIN_NUMBER_WIDTH - 1, 1)
        label_width = self._write_corner_label(rect, 0, content, max_label_width)
        symbol_rect = rect._replace(x=rect.x + label_width, width=1)
        self.write_label(symbol_rect, 0, ALIGN_LEFT, "", marker=annotation.marker)
        self.write_label(symbol_rect, 0, ALIGN_LEFT, content.agent_glyph, colour=HIGHLIGHT)

        prefix_width = label_width + len(symbol)
        if label_width and not symbol and arrow_offset - prefix_width > MIN_NUMBER_WIDTH:
            prefix_width += 1  # A space separates the label from the value.
        number_rect = rect._replace(x=rect.x + prefix_width, width=arrow_offset - prefix_width)
        text = annotation.text
        if len(text) > number_rect.width:
            text = format_layer_number(self._get_single_value(content.cell), self.layer, number_rect.width)
        self.write_label(
            number_rect, 0, ALIGN_RIGHT, text, colour=annotation.value_colour, bold=bool(annotation.marker)
        )

    def _write_one_symbol(
        self, rect: SquareRect, content: _SquareContent, annotation: _ValueAnnotation
    ) -> None:
        """Write the first available of the agent, the marker and the greedy actions, and the label."""
        assert self.layer
        colour = None
        marker = ""
        text = ""
        if content.agent_glyph:
            text = content.agent_glyph.center(rect.width) if self.rasterizer.is_maze else content.agent_glyph
            colour = HIGHLIGHT
        elif annotation.marker:
            marker = annotation.marker
        elif content.kind == "pellet":
            text = content.label
        elif (
            self.rasterizer.is_maze
            and self.canvas.terminal_style.has_theme_colours
            and not self.layer.classes
        ):
            return  # An arrow in every empty square would conceal the pellets.
        else:
            text = annotation.format_compact_actions(max(rect.width - 2, 1))
            colour = annotation.action_colour
        if content.kind != "pellet":
            self._write_corner_label(rect, 0, content, (rect.width - len(marker + text)) // 2)
        self.write_label(rect, 0, ALIGN_CENTRE, text, marker=marker, colour=colour, bold=True)
