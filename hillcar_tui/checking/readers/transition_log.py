"""Reads recorded transitions that include the value written after each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hillcar_tui.checking.readers.artifact import NAME_SEPARATOR, Artifact, ParseCandidate
from hillcar_tui.checking.readers.car_columns import get_new_value_aliases
from hillcar_tui.checking.readers.header_table import parse_column, validate_new_q_cells
from hillcar_tui.checking.readers.precision import infer_precision
from hillcar_tui.checking.updates.logs import TransitionLog
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.array_files import NamedArrays
from hillcar_tui.formats.cell_escaping import parse_names
from hillcar_tui.formats.delimited_text import DelimitedTable, normalize_title
from hillcar_tui.formats.workbook import format_tsv_lines
from hillcar_tui.loaders.recordings.columns import (
    OPTIONAL_COLUMNS,
    REQUIRED_COLUMNS,
    TransitionColumns,
    read_transition_columns,
)
from hillcar_tui.loaders.recordings.transitions import build_recording

NEW_VALUE_ALIASES = get_new_value_aliases(has_new_x=False)
LOG_COLUMNS = REQUIRED_COLUMNS | OPTIONAL_COLUMNS | {"q_new": NEW_VALUE_ALIASES}
ROLES_BY_VARIABLE_NAME = {
    alias + suffix: role for suffix in ("s", "") for role, aliases in LOG_COLUMNS.items() for alias in aliases
}
"""A variable may have a column's alias or its plural. The singular comes last, so it takes precedence."""


def read_transition_log(table: DelimitedTable, world: World, is_world_explicit: bool) -> list[ParseCandidate]:
    """Read a log of transitions. Unless `is_world_explicit`, `world` is used only if the rows fit it."""
    if not table.has_columns({"q_new": NEW_VALUE_ALIASES}):
        raise table.make_error(
            "the transition log has no column q_new (the value written by each update); "
            "add it, or run hillcar replay to compute the expected values"
        )
    columns = read_transition_columns(table, q_new=NEW_VALUE_ALIASES)
    known_world = world if is_world_explicit or _uses_world_names(columns, world) else None
    world, recording, _ = build_recording(table, columns, known_world)

    distinct_cells, cell_indices = columns.extra_columns["q_new"]
    cells = [distinct_cells[index] for index in cell_indices.tolist()]
    line_numbers = columns.line_numbers.tolist()
    q_new = infer_precision(parse_column(table, "q_new", cells, line_numbers), cells)
    validate_new_q_cells(table, cells, line_numbers, np.isnan(q_new.values))

    reward_tolerance = np.zeros(len(columns.rewards))  # Integer rewards, such as −1, are exact.
    if (columns.rewards % 1).any():
        reward_tolerance = infer_precision(columns.rewards).tolerance
    log = TransitionLog(
        world=world,
        recording=recording,
        reward_tolerance=reward_tolerance,
        new_values=q_new.values,
        value_tolerance=q_new.tolerance,
    )
    return [ParseCandidate(log)]


def _uses_world_names(columns: TransitionColumns, world: World) -> bool:
    """Return whether every state and every action in `columns` has a name from `world`."""
    world_state_names = {"", *map(world.cell_name, range(world.state_count))}
    state_names = {name.text.replace(" ", "") for name in parse_names(columns.states.cells)}
    action_names = {name.text.lower() for name in parse_names(columns.actions.cells)}
    return state_names <= world_state_names and action_names <= set(world.actions)


def find_transition_logs(
    path: Path, variables: NamedArrays, world: World, is_world_explicit: bool
) -> Iterator[Artifact]:
    """Yield a log for each group of equally long vectors in one struct that are named like log columns."""
    groups: dict[tuple[str, int], dict[str, str]] = {}
    for name, values in variables.items():
        struct_name, _, field_name = name.rpartition(".")
        role = ROLES_BY_VARIABLE_NAME.get(normalize_title(field_name))
        if values.ndim == 1 and role is not None:
            groups.setdefault((struct_name, len(values)), {})[role] = name

    for names_by_role in groups.values():
        if names_by_role.keys() >= {*REQUIRED_COLUMNS, "q_new"}:
            columns = [[role, *variables[name].astype(str).tolist()] for role, name in names_by_role.items()]
            table = DelimitedTable(path, format_tsv_lines(zip(*columns, strict=True)))
            candidates = read_transition_log(table, world, is_world_explicit)
            yield Artifact(NAME_SEPARATOR.join(names_by_role.values()), candidates)
