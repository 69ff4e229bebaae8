"""Parses a table whose header names its columns."""

import math
from collections.abc import Sequence

import numpy as np

from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.readers.artifact import ParseCandidate
from hillcar_tui.checking.readers.car_columns import (
    EPISODE_ALIASES,
    NEW_X_ALIASES,
    CarColumns,
    get_new_value_aliases,
    parse_car_columns,
)
from hillcar_tui.checking.readers.precision import infer_precision
from hillcar_tui.checking.readers.q_tables import Q_REQUIRED_MESSAGE
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.formats.delimited_text import (
    MAX_MAGNITUDE,
    MISSING_VALUE_TOKENS,
    DelimitedTable,
    parse_float_or_nan,
)
from hillcar_tui.loaders.recordings.car_episode import TRAJECTORY_COLUMNS

ACTION_VALUES = {"back": -1, "backward": -1, "b": -1, "left": -1, "forward": 1, "f": 1, "right": 1}
COLUMN_ALIASES = TRAJECTORY_COLUMNS | {
    "i": ("i",),
    "j": ("j",),
    "q": ("q", "qvalue", "value"),
    "coast": ("coast",),
    "back": ("back", "qback", "vback", "backward", "qbackward", "qleft"),
    "forward": ("forward", "qforward", "vforward", "fwd", "qfwd", "vfwd", "qright"),
}
ACTION_COLUMNS = ("back", "forward")
Q_TABLE_SCHEMAS = (
    (("i", "j"), ACTION_COLUMNS),
    (("x", "xdot"), ACTION_COLUMNS),
    (("i", "j", "u"), ("q",)),
    (("x", "xdot", "u"), ("q",)),
)
"""The key columns and the value columns of each supported schema of Q-table."""
UNNAMED_COLUMN = "a cell"
NULLABLE_COLUMNS = ("u", "q_new", "episode", UNNAMED_COLUMN)
UNBOUNDED_COLUMNS = ("q_new", UNNAMED_COLUMN)
CLASSIC_CAR_ADVICE = "; an episode that coasts is for hillcar replay FILE --world classic-car"
CLASSIC_CAR_MAX_SPEED = 0.07
MAX_QUOTED_LENGTH = 40


def parse_labelled_table(table: DelimitedTable) -> list[ParseCandidate]:
    """Return the parses of `table`. There are none unless its header names a trajectory, log or Q-table."""
    column_names = table.find_present_columns(COLUMN_ALIASES)
    is_trajectory = column_names >= set(TRAJECTORY_COLUMNS)
    if "coast" in column_names:
        raise table.make_error(
            "this table has the action coast, as classic-car does; only hill can be checked"
        )
    if column_names >= {"i", "j", "q"} and not column_names & {"u", *ACTION_COLUMNS}:
        raise table.make_error(f"this is a table of V, with one value for each cell; {Q_REQUIRED_MESSAGE}")

    for key_names, value_names in Q_TABLE_SCHEMAS:
        if column_names >= {*key_names, *value_names}:
            if candidates := _parse_q_table(table, key_names, value_names):
                return candidates
            if not is_trajectory:  # A trajectory may have its Q-values in additional columns.
                raise table.make_error(f"a Q-table needs exactly one row for each {', '.join(key_names)}")
    if column_names & set(ACTION_COLUMNS) and not is_trajectory:
        return _parse_q_table(table, key_names=(), value_names=ACTION_COLUMNS)
    if len(column_names & set(TRAJECTORY_COLUMNS)) >= 2:
        return _parse_car_data(table)
    return []


def _parse_q_table(
    table: DelimitedTable, key_names: tuple[str, ...], value_names: tuple[str, ...]
) -> list[ParseCandidate]:
    """Parse a Q-table. Return no candidate unless each combination of keys has exactly one row."""
    names = key_names + value_names
    key_count = len(key_names)
    records = table.read_rows({name: COLUMN_ALIASES[name] for name in names})
    line_numbers = [line_number for line_number, _ in records]
    rows = [cells for _, cells in records]

    axis_lengths = [len({cells[index] for cells in rows}) for index in range(key_count)]
    distinct_keys = {tuple(cells[:key_count]) for cells in rows}
    if key_names and not math.prod(axis_lengths) == len(rows) == len(distinct_keys):
        return []

    text_columns = zip(*rows, strict=True)
    columns = [
        parse_column(table, name, cells, line_numbers)
        for name, cells in zip(names, text_columns, strict=True)
    ]
    values = np.column_stack(columns[key_count:])
    if key_names:
        row_order = np.lexsort(columns[:key_count][::-1])  # lexsort takes the primary key last.
        values = values[row_order].reshape(*axis_lengths[:2], -1)
    return [ParseCandidate(SubmittedQTable(values, has_cell_labels=key_count > 0, has_action_labels=True))]


def _parse_car_data(table: DelimitedTable) -> list[ParseCandidate]:
    """Parse a trajectory or an update log of the car."""
    optional_columns = {
        "q_new": get_new_value_aliases(has_new_x=table.has_columns({"x_new": NEW_X_ALIASES})),
        "episode": EPISODE_ALIASES,
    }
    header = table.find_header(TRAJECTORY_COLUMNS | optional_columns, optional_columns)
    line_numbers, rows = zip(*table.iterate_rows(header, omittable_column="u"), strict=True)
    if len(rows) < 2 and "q_new" not in header.column_indices:
        raise table.make_error(f"a trajectory must have at least 2 rows, got {len(rows)}")
    cells = {name: [row[index] for row in rows] for index, name in enumerate(header.column_indices)}
    values = {name: parse_column(table, name, column, line_numbers) for name, column in cells.items()}

    u = values["u"]
    q_new = None
    if "q_new" in values:
        q_new = infer_precision(values["q_new"], cells["q_new"])
        is_value_missing = np.isnan(q_new.values[:-1]) & (abs(u[:-1]) >= 1)
        validate_new_q_cells(table, cells["q_new"], line_numbers, is_value_missing)
    columns = CarColumns(
        u=u,
        x=infer_precision(values["x"], cells["x"]),
        xdot=infer_precision(values["xdot"], cells["xdot"]),
        q_new=q_new,
        episode=_forward_fill(values["episode"]) if "episode" in values else None,
    )
    is_classic_car = (u[:-1] == 0).any() and 0 < abs(values["xdot"]).max() <= CLASSIC_CAR_MAX_SPEED
    if not is_classic_car and (candidates := parse_car_columns(columns)):
        return candidates
    raise _make_invalid_action_error(table, u, cells["u"], line_numbers)


def _forward_fill(values: Array) -> Array:
    """Replace each NaN by the nearest number above it, or by 0 if there is none."""
    source_indices = np.where(np.isnan(values), 0, np.arange(len(values)))
    return np.nan_to_num(values[np.maximum.accumulate(source_indices)])


def _make_invalid_action_error(
    table: DelimitedTable, u: Array, cells: Sequence[str], line_numbers: Sequence[int]
) -> BadInput:
    """Return the error for the first `u` that is not ±1, preferring a number to an empty cell."""
    invalid_indices = np.flatnonzero(abs(u) != 1).tolist()
    index = min(invalid_indices, key=lambda index: math.isnan(u[index]), default=0)
    message = f"u must be -1 or +1, not {cells[index].strip()[:MAX_QUOTED_LENGTH]!r}"
    if u[index] == 0:
        message += CLASSIC_CAR_ADVICE
    return table.make_error(message, line_numbers[index])


def validate_new_q_cells(
    table: DelimitedTable, cells: Sequence[str], line_numbers: Sequence[int], nan_mask: Array
) -> None:
    """Raise BadInput for an empty q_new in `nan_mask`. The text NaN is valid, as a program may write it."""
    for index in np.flatnonzero(nan_mask).tolist():
        cell = cells[index].strip()
        if cell.lower() != "nan":
            raise table.make_error(f"q_new must be a number, not {cell!r}", line_numbers[index])


def parse_column(
    table: DelimitedTable, name: str, cells: Sequence[str], line_numbers: Sequence[int]
) -> Array:
    """Parse `cells` as numbers. NULLABLE_COLUMNS may be empty (NaN), and UNBOUNDED_COLUMNS of any size."""
    token_values: dict[str, float] = {}
    if name in NULLABLE_COLUMNS:
        token_values |= dict.fromkeys(MISSING_VALUE_TOKENS, math.nan)
    if name == "u":
        token_values |= ACTION_VALUES
    try:
        values = np.array(cells, float)
    except ValueError:
        values_by_cell = {
            cell: token_values.get(cell.strip().lower(), parse_float_or_nan(cell)) for cell in set(cells)
        }
        values = np.array([values_by_cell[cell] for cell in cells])

    is_invalid = np.isnan(values)
    if name not in UNBOUNDED_COLUMNS:
        is_invalid |= abs(values) >= MAX_MAGNITUDE
    for index in np.flatnonzero(is_invalid).tolist():
        cell = cells[index].strip()
        if cell.lower() not in token_values:
            message = f"{name} must be a number, not {cell[:MAX_QUOTED_LENGTH]!r}"
            raise table.make_error(message, line_numbers[index])
    return values
