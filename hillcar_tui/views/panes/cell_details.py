"""Describes one cell: its value, and each action's value and outcomes."""

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.layouts import WALL
from hillcar_tui.simulation.analysis.policy_display import MAX_DISTINCT_ACTIONS
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.text_layout import LabelledList, SpanRow, TextBlock


def _format_bin_range(axis: GridAxis, index: int) -> str:
    """Format the interval of values that `axis` rounds to grid point `index`."""
    low = axis.clip_value(axis.get_point(index - 0.5))
    high = axis.clip_value(axis.get_point(index + 0.5))
    return f"{format_number(low, 3)} to {format_number(high, 3)}"


def _format_cell_heading(snapshot: RunSnapshot, cell: int) -> SpanRow:
    """Format the name and value of `cell`, and for a car its position and velocity intervals."""
    world = snapshot.world
    value = snapshot.tables.values[cell]
    value_text = "none" if np.isnan(value) else format_number(value)
    row = [(world.cell_name(cell), "accent!"), ("  V ", "muted"), (value_text, "text")]
    if world.axes:
        x_index, xdot_index = divmod(cell, world.axes["xdot"].point_count)
        row += [("  x ", "muted"), (_format_bin_range(world.axes["x"], x_index), "text")]
        row += [("  ẋ ", "muted"), (_format_bin_range(world.axes["xdot"], xdot_index), "text")]
    return row


def _format_action_statistics(snapshot: RunSnapshot, cell: int, action: int) -> SpanRow:
    """Format the Q value, probability and visit count of `action` in `cell`, where the run has them."""
    tables = snapshot.tables
    row: SpanRow = []
    if tables.q is not None:
        row += [(" Q ", "muted"), (f"{format_number(tables.q[cell, action]):<7}", "text")]
    if snapshot.action_probabilities is not None and tables.visits is not None:
        row += [(" P ", "muted"), (f"{snapshot.action_probabilities[cell, action]:.2f}", "text")]
        row += [(" visits ", "muted"), (f"{tables.visits[cell, action]:<5,}", "text")]
    return row


def describe_cell(snapshot: RunSnapshot, cell: int, outcomes_by_action: dict[int, str]) -> list[TextBlock]:
    """Return a heading for `cell`, and a line for each legal action with its `outcomes_by_action` text."""
    if cell == WALL:
        return ["No state is here."]
    world = snapshot.world
    tables = snapshot.tables
    blocks: list[TextBlock] = [_format_cell_heading(snapshot, cell)]
    legal_actions = np.flatnonzero(world.legal_mask[cell]).tolist()
    if not legal_actions:
        return [*blocks, "The episode ends here."]

    is_policy_action = np.arange(len(world.actions)) == tables.policy[cell]
    is_greedy = snapshot.compute_greedy_action_mask(np.array([cell]))[0] | is_policy_action
    if len(legal_actions) > MAX_DISTINCT_ACTIONS and tables.q is not None:
        # Sort by descending value, since the pane may truncate the list.
        q = tables.q[cell]
        legal_actions.sort(key=lambda action: -np.inf if is_greedy[action] else -q[action])
    name_width = max(len(world.actions[action]) for action in legal_actions)
    for action in legal_actions:
        name_span = (world.actions[action].ljust(name_width), "good!" if is_greedy[action] else "text")
        label = [name_span, *_format_action_statistics(snapshot, cell, action), (" → ", "muted")]
        blocks.append(LabelledList(label, outcomes_by_action.get(action, "…")))
    if not world.has_exact_cells:
        blocks += ["", [("→ starts at the cell's grid point. The real car may land elsewhere.", "muted")]]
    return blocks
