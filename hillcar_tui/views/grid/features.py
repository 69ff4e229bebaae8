"""Draws approximate Q-learning's feature table: each action's features, their weights, and its Q value."""

from hillcar_tui.core.features import FeatureTable, compute_feature_table
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.scales import format_compact_number
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.view_model import ViewModel

GHOST_NOTES = (
    "A: ghosts within a step of s",
    "B: ghosts touched by the move",
    "C: ghosts within a step of s′",
)
NUMBER_WIDTHS = (6, 5, 4)
FIXED_COLUMNS_WIDTH = 18
ACTION_COLUMN_WIDTH = 6
MAX_RESERVED_ACTION_COLUMNS = 4
MAX_COLUMN_PADDING = 2
EMPTY_CELL = ("", "text")


def get_feature_table(view_model: ViewModel) -> FeatureTable | None:
    """Return the features of the last state in which an action was chosen, or None if there are none."""
    weights = view_model.run_snapshot.tables.weights
    world = view_model.run_snapshot.world
    if weights is None:
        return None
    if world.active_feature_count == 1 and world.weight_count > 1:
        return None  # With one-hot features, the table would duplicate the Q-table.
    return compute_feature_table(world, weights, view_model.episode.last_decision_state)


def _format_feature_rows(view_model: ViewModel, table: FeatureTable, number_width: int) -> list[list[Span]]:
    """Format a row per feature and a column per action.

    An action's column holds its feature values if the weights are shared, and otherwise its weights.
    """
    world = view_model.run_snapshot.world
    has_shared_weights = table.has_shared_weights
    shared_values = table.weights if has_shared_weights else table.feature_values
    action_values = table.feature_values if has_shared_weights else table.weights
    action_headings = [(world.action_symbols[action], "accent!") for action in table.actions]
    rows = [[("", "muted"), ("w" if has_shared_weights else "f", "muted"), *action_headings]]

    feature_count = table.weight_indices.shape[1] if table.actions else 0
    for feature_index in range(feature_count):
        name = f"tile {feature_index}"
        if has_shared_weights:
            name = world.get_feature_name(int(table.weight_indices[0, feature_index]))
        shared_cell = (format_compact_number(shared_values[0, feature_index], number_width), "primary")
        action_cells = [
            (format_compact_number(value, number_width), "text") for value in action_values[:, feature_index]
        ]
        rows.append([(name, "text"), shared_cell, *action_cells])
        if table.feature_summands[0][feature_index]:
            sums = ["+".join(map(str, summands[feature_index])) for summands in table.feature_summands]
            rows.append([(text, "muted") for text in (" A+B+C", "", *sums)])

    max_q = max(table.q, default=0)
    q_cells = [(format_compact_number(q, number_width), "good!" if q == max_q else "text") for q in table.q]
    rows.append([("Q = Σ w·f", "text!"), EMPTY_CELL, *q_cells])
    return rows


def _measure_columns(rows: list[list[Span]], terminal_style: TerminalStyle) -> list[int]:
    """Return the width of each column of `rows`, including a one-column gap."""
    return [
        max(len(terminal_style.convert_text(text)) for text, _ in column) + 1
        for column in zip(*rows, strict=True)
    ]


def _truncate_rows(rows: list[list[Span]], height: int) -> list[list[Span]]:
    """Reduce `rows` to `height`, keeping the last row and replacing the omitted rows with their count."""
    if len(rows) <= height or height <= 2:
        return rows
    omitted_count = len(rows) - height + 1
    count_row = [(f"{omitted_count} more", "muted")] + [EMPTY_CELL] * (len(rows[0]) - 1)
    return [*rows[: height - 2], count_row, rows[-1]]


def compute_features_width(view_model: ViewModel, table: FeatureTable) -> int:
    """Return the pane's width. It reserves columns for illegal actions, so it is stable between states."""
    reserved_count = min(len(view_model.run_snapshot.world.actions), MAX_RESERVED_ACTION_COLUMNS)
    action_count = max(len(table.actions), reserved_count)
    return FIXED_COLUMNS_WIDTH + ACTION_COLUMN_WIDTH * action_count + 2 * view_model.border_size


def draw_features(
    view_model: ViewModel, table: FeatureTable, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw `table` with the widest number format that fits in `width`."""
    for number_width in NUMBER_WIDTHS:
        rows = _format_feature_rows(view_model, table, number_width)
        free_width = width - sum(_measure_columns(rows, terminal_style))
        if free_width >= -1:  # The left margin can be omitted.
            break
    rows = _truncate_rows(rows, height)
    name_width, *column_widths = _measure_columns(rows, terminal_style)
    name_width += min(free_width, 0)
    padding = min(max(free_width, 0) // len(rows[0]), MAX_COLUMN_PADDING)
    left_margin = 1 if free_width >= 0 else 0
    notes_height = len(GHOST_NOTES) + 1
    row_spacing = 2 if 2 * len(rows) + notes_height <= height else 1

    canvas = Canvas(width, height, terminal_style)
    for row_index, ((name, name_role), *cells) in enumerate(rows):
        y = row_index * row_spacing
        canvas.write_text(left_margin, y, canvas.truncate_text(name, max(name_width, 1)), name_role)
        column_end = name_width
        for (text, role), column_width in zip(cells, column_widths, strict=True):
            column_end += column_width + padding
            canvas.write_text(column_end - canvas.measure_width(text), y, text, role)

    has_summands = any(any(action_summands) for action_summands in table.feature_summands)
    if has_summands and row_spacing * len(rows) + notes_height <= height:
        last_row_y = row_spacing * (len(rows) - 1)
        for y, note in enumerate(GHOST_NOTES, last_row_y + 2):
            canvas.write_text(1, y, note, "muted")
    return canvas
