"""Loads an MDP from a table that has one row for each outcome."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.settings import WORLD_FILE_SETTING_NAMES
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.formats.cell_escaping import format_name
from hillcar_tui.formats.delimited_text import DelimitedTable
from hillcar_tui.formats.table_numbers import parse_cells
from hillcar_tui.formats.workbook import serialize_rows
from hillcar_tui.loaders.comment_settings import read_comment_settings
from hillcar_tui.loaders.mdp.validation import add_summary_notes, build_mdp_world
from hillcar_tui.loaders.recordings.columns import TransitionColumns, read_transition_columns
from hillcar_tui.loaders.recordings.transitions import index_transitions

DEFAULT_HEADER = ("state", "action", "next_state", "probability", "reward")
PROBABILITY_ALIASES = (
    "probability",
    "prob",
    "p",
    "t",
    "pr",
    "chance",
    "probabilities",
    "transitionprobability",
)


def read_transition_table(name: str, table: DelimitedTable) -> TabularWorld:
    columns = read_transition_columns(table, probability=PROBABILITY_ALIASES)
    transitions = index_transitions(table, columns)
    state_order = _order_states_by_first_row(transitions.states, len(transitions.state_names))
    state_ranks = np.argsort(state_order)
    outcomes = OutcomeArrays(
        states=state_ranks[transitions.states],
        actions=transitions.actions,
        probabilities=_parse_probabilities(table, columns),
        next_states=state_ranks[transitions.next_states],
        rewards=columns.rewards,
        terminal_mask=transitions.terminal_mask,
    )
    world = build_mdp_world(
        name=name,
        action_names=transitions.action_names,
        state_names=[transitions.state_names[state] for state in state_order],
        outcomes=outcomes,
        format_location=lambda row: f", line {columns.line_numbers[row]}",
    )
    comment_settings = read_comment_settings(table, columns.comments, WORLD_FILE_SETTING_NAMES)
    world.settings = {**world.settings, **comment_settings.values}
    world.note = comment_settings.note or world.note
    add_summary_notes(world, [*columns.notes, *comment_settings.summary_notes])
    return world


def _order_states_by_first_row(row_states: Array, state_count: int) -> Array:
    """Return the state indices, sorted by first occurrence in `row_states`. Absent states come last."""
    row_count = len(row_states)
    first_rows = np.full(state_count, row_count)
    # The last assignment to a repeated index takes effect, so assign in reverse order.
    first_rows[row_states[::-1]] = np.arange(row_count)[::-1]
    return np.argsort(first_rows, kind="stable")


def _parse_probabilities(table: DelimitedTable, columns: TransitionColumns) -> Array:
    """Return each row's probability, which is 1 if the table has no probability column."""
    column = columns.extra_columns.get("probability")
    if column is None:
        return np.ones(len(columns.line_numbers))
    probabilities = parse_cells(column.cells)[column.codes]
    is_finite = np.isfinite(probabilities)
    if not is_finite.all():
        row = is_finite.argmin()
        cell = column.cells[column.codes[row]]
        message = f"probability must be a number such as 0.5, 1/2 or 50%, not {cell[:40]!r}"
        raise table.make_error(message, int(columns.line_numbers[row]))
    return probabilities


def create_world_from_rows(name: str, rows: Iterable[Any]) -> TabularWorld:
    """Create a world from `rows`: sequences in the order of DEFAULT_HEADER, or mappings by column name."""
    rows = list(rows)
    if not all(isinstance(row, Iterable) for row in rows):
        raise BadInput(f"{name}: each row must list {', '.join(DEFAULT_HEADER)}")
    header = list(rows[0]) if rows and isinstance(rows[0], Mapping) else DEFAULT_HEADER
    serialized_rows = serialize_rows([header, *(_convert_to_cells(row, header) for row in rows)])
    table = DelimitedTable(Path(name), serialized_rows.lines, text_cells=serialized_rows.text_cells)
    return read_transition_table(name, table)


def _convert_to_cells(row: Iterable[Any], header: Iterable[Any]) -> list[Any]:
    """Return the values of `row` in the order of `header`, with each tuple formatted as a name."""
    if isinstance(row, Mapping):
        row = [row.get(key) for key in header]
    return [format_name(value) if isinstance(value, tuple) else value for value in row]
