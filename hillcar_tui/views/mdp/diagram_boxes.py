"""Draws the boxes of a state diagram. Each has a state's name and marker, and its V or its Q values."""

import numpy as np

from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.layouts import END_NODE, GraphLayout
from hillcar_tui.views.primitives.canvas import Canvas, ClickRegion
from hillcar_tui.views.primitives.raster import (
    format_layer_value,
    get_layer_shades,
    get_text_style,
    quantize_values,
)
from hillcar_tui.views.values.layers import ValueLayer, get_displayed_sweep
from hillcar_tui.views.values.marks import AGENT_GLYPH, get_markers
from hillcar_tui.views.view_model import ViewModel

MAX_NAME_WIDTH = 14
NAME_PADDING = 5
"""The columns that the corners, two spaces and a marker add to a non-terminal state's name."""
MAX_ACTION_WIDTH = 10
MIN_ACTION_WIDTH = 5
NUMBER_WIDTH = 5
ACTION_ROW_PADDING = 4
"""The columns that the two borders, the greedy indicator and a marker add to an action's row."""
VALUE_BOX_WIDTH = 15
MIN_TERMINAL_BOX_WIDTH = 7
WIDTH_REDUCTIONS = (0, 1, 2, 4, 6)
"""The numbers of columns by which boxes may be narrowed to make space for the edges."""
SINGLE_BORDER = "╭─╮│╰╯"
DOUBLE_BORDER = "╔═╗║╚╝"
GREEDY_INDICATOR = "▸"
END_NODE_NAME = "end"


class StateBoxRenderer:
    """Measures and draws the box of each node of a state diagram."""

    def __init__(self, view_model: ViewModel, layer: ValueLayer) -> None:
        self.view_model = view_model
        self.layer = layer
        self.world = view_model.run_snapshot.world
        self.node_order = view_model.get_world_layout(GraphLayout).node_order
        self.markers = get_markers(view_model, layer)
        self.shades = get_layer_shades(layer, view_model.terminal_style)
        self.sweep = get_displayed_sweep(view_model)
        self._measure_width = Canvas(0, 0, view_model.terminal_style).measure_width
        content_height = 2
        if layer.is_per_action:
            content_height = max(content_height, int(self.world.legal_mask.sum(axis=1).max()))
        self.box_height = content_height + 2

    def _is_terminal(self, state: int) -> bool:
        return state == END_NODE or not self.world.legal_mask[state].any()

    def _get_state_name(self, state: int) -> str:
        return END_NODE_NAME if state == END_NODE else self.world.cell_name(state)

    def list_width_candidates(self) -> list[tuple[int, ...]]:
        """Return the distinct alternatives for the widths of all boxes, from widest to narrowest."""
        candidates = (
            tuple(self._compute_box_width(state, reduction) for state in self.node_order)
            for reduction in WIDTH_REDUCTIONS
        )
        return list(dict.fromkeys(candidates))

    def _compute_box_width(self, state: int, reduction: int) -> int:
        name_width = min(self._measure_width(self._get_state_name(state)), MAX_NAME_WIDTH)
        if self._is_terminal(state):
            padding = 2 if reduction else 4
            return max(name_width + padding, MIN_TERMINAL_BOX_WIDTH)
        if not self.layer.is_per_action:
            return max(VALUE_BOX_WIDTH - reduction, name_width + NAME_PADDING)
        legal_actions = np.flatnonzero(self.world.legal_mask[state])
        full_width = max(self._measure_width(self.world.actions[action]) for action in legal_actions)
        reduced_width = min(full_width, MAX_ACTION_WIDTH) + 1 - reduction
        action_width = max(reduced_width, min(full_width, MIN_ACTION_WIDTH))
        return max(action_width + NUMBER_WIDTH + ACTION_ROW_PADDING, name_width + NAME_PADDING)

    def draw_box(self, node_index: int, width: int) -> Canvas:
        """Draw the box of the state at `node_index` of the diagram's node order."""
        state = self.node_order[node_index]
        terminal_style = self.view_model.terminal_style
        canvas = Canvas(width, self.box_height, terminal_style)
        self._draw_border(canvas, state)
        self._draw_name(canvas, state, is_selected=self.view_model.cursor == (0, node_index))
        if self._is_agent_at(state):
            agent_text = f" {AGENT_GLYPH} "
            canvas.write_glyphs(width // 2 - 1, canvas.height - 1, agent_text, terminal_style.highlight_style)
        if self._is_terminal(state):
            self._draw_terminal_caption(canvas, state)
        elif self.layer.is_per_action:
            self._draw_action_values(canvas, state)
        else:
            self._draw_state_value(canvas, state)
        if state != END_NODE:
            action = f"inspect_cell(0, {node_index})"
            canvas.click_regions.append(ClickRegion(0, 0, width=width, height=canvas.height, action=action))
        return canvas

    def _is_agent_at(self, state: int) -> bool:
        """Return whether the agent is at `state`. It is at `END_NODE` after an unnamed ending."""
        if not self.view_model.has_agent:
            return False
        episode = self.view_model.episode
        last_state = int(episode.states[-1, 0])
        if episode.is_terminated and not self._is_terminal(last_state):
            return state == END_NODE
        return state == last_state

    def _get_border_colour(self, state: int) -> str:
        """Return the accent colour for the agent's state or, if there is no agent, the updated state."""
        entry = self.view_model.explanation.updated_entry
        is_updated = entry is not None and entry.cell == state
        if self._is_agent_at(state) or (is_updated and not self.view_model.has_agent):
            return "accent"
        return "muted" if self._is_terminal(state) else "text"

    def _draw_border(self, canvas: Canvas, state: int) -> None:
        glyphs = DOUBLE_BORDER if self._is_terminal(state) else SINGLE_BORDER
        top_left, horizontal, top_right, vertical, bottom_left, bottom_right = tuple(glyphs)
        style = canvas.terminal_style.get_style(self._get_border_colour(state))
        inner_width = canvas.width - 2
        canvas.write_glyphs(0, 0, top_left + horizontal * inner_width + top_right, style)
        for y in range(1, canvas.height - 1):
            canvas.write_glyphs(0, y, vertical + " " * inner_width + vertical, style)
        bottom_border = bottom_left + horizontal * inner_width + bottom_right
        canvas.write_glyphs(0, canvas.height - 1, bottom_border, style)

    def _draw_name(self, canvas: Canvas, state: int, is_selected: bool) -> None:
        """Write the name in the top border, or inside the box of a terminal state."""
        name = self._get_state_name(state)
        if self._is_terminal(state):
            text = canvas.truncate_text(name, canvas.width - 2)
            y = 1
        else:
            marker = self.markers.get(TableEntry(state), "")
            text = f" {marker}{canvas.truncate_text(name, canvas.width - NAME_PADDING)} "
            y = 0
        colour = "accent" if is_selected else "text"
        style = canvas.terminal_style.get_style(colour, bold=True, reverse=is_selected)
        canvas.write_text((canvas.width - canvas.measure_width(text)) // 2, y, text, style)

    def _draw_terminal_caption(self, canvas: Canvas, state: int) -> None:
        if self._get_state_name(state) == END_NODE_NAME:
            return  # The caption would repeat the name.
        caption = "terminal" if canvas.width >= len("terminal") + 2 else END_NODE_NAME
        canvas.write_text((canvas.width - len(caption)) // 2, 2, caption, "muted")

    def _draw_shaded_row(self, canvas: Canvas, y: int, text: str, value: float, bold: bool = False) -> None:
        """Fill row `y` of a box with the shade of `value`, and centre `text` in it."""
        shade = self.shades[quantize_values(np.array(value), self.layer, len(self.shades) - 1)]
        style = get_text_style(shade, canvas.terminal_style, bold)
        inner_width = canvas.width - 2
        text = canvas.truncate_text(text, inner_width)
        canvas.write_glyphs(1, y, " " * inner_width, style)
        canvas.write_text(1 + (inner_width - canvas.measure_width(text)) // 2, y, text, style)

    def _format_state_value(self, state: int, value: float, width: int) -> str:
        """Format `value`, preceded by the previous value if the sweep in progress has updated `state`."""
        if self.sweep and state < self.sweep.updated_cell_count:
            number_width = min((width - 1) // 2, NUMBER_WIDTH)
            old_text = format_layer_value(self.sweep.previous_values[state], self.layer, number_width)
            new_text = format_layer_value(value, self.layer, number_width)
            if old_text and new_text:
                arrow = " → " if len(old_text) + len(new_text) + 3 <= width else "→"
                return old_text + self.view_model.terminal_style.convert_glyphs(arrow) + new_text
        return format_layer_value(value, self.layer)

    def _format_greedy_actions(self, state: int, width: int) -> str:
        """Format the greedy actions of `state`, or "any" if all legal actions tie and exceed `width`."""
        if not self.layer.should_show_arrows or self.layer.classes:
            return ""
        greedy_actions = np.flatnonzero(self.view_model.run_snapshot.greedy_action_mask[state])
        text = " ".join(self.world.actions[action] for action in greedy_actions)
        are_all_tied = len(greedy_actions) == self.world.legal_mask[state].sum() > 1
        return "any" if are_all_tied and self._measure_width(text) > width else text

    def _draw_state_value(self, canvas: Canvas, state: int) -> None:
        value = float(self.layer.values[state])
        inner_width = canvas.width - 2
        value_text = self._format_state_value(state, value, inner_width)
        self._draw_shaded_row(canvas, 1, value_text, value, bold=True)
        self._draw_shaded_row(canvas, 2, self._format_greedy_actions(state, inner_width), value)
        change_mask = self.view_model.run_snapshot.policy_change_mask
        if change_mask is not None and change_mask[state]:
            style = canvas.terminal_style.get_style("accent", bold=True)
            canvas.write_glyphs(canvas.width - 1, 2, "×", style)

    def _draw_action_values(self, canvas: Canvas, state: int) -> None:
        max_name_width = canvas.width - ACTION_ROW_PADDING - NUMBER_WIDTH
        for y, action in enumerate(np.flatnonzero(self.world.legal_mask[state]).tolist(), 1):
            value = float(self.layer.values[state, action])
            is_greedy = bool(self.view_model.run_snapshot.greedy_action_mask[state, action])
            indicator = GREEDY_INDICATOR if is_greedy else " "
            name = canvas.truncate_text(self.world.actions[action], max_name_width)
            marker = self.markers.get(TableEntry(state, action), "")
            value_text = marker + format_layer_value(value, self.layer, NUMBER_WIDTH)
            padding = " " * (canvas.width - 3 - canvas.measure_width(name + value_text))
            self._draw_shaded_row(canvas, y, indicator + name + padding + value_text, value, bold=is_greedy)
