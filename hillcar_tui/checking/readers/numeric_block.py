"""Parses a table of unlabelled numbers, or of rows that each start with a label."""

import itertools
import math
from statistics import mode

import numpy as np

from hillcar_tui.checking.readers.artifact import ParseCandidate
from hillcar_tui.checking.readers.column_inference import parse_unlabelled_matrix
from hillcar_tui.checking.readers.header_table import UNNAMED_COLUMN, parse_column
from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.types import Array
from hillcar_tui.formats.delimited_text import (
    MISSING_VALUE_TOKENS,
    SPREADSHEET_ERRORS,
    DelimitedTable,
    normalize_title,
    parse_float_or_nan,
)
from hillcar_tui.loaders.recordings.car_episode import TRAJECTORY_COLUMNS

MAX_VECTOR_COUNT = 6
"""The maximum number of columns, or of rows, for each to be parsed as one vector such as x."""
MAX_LABELLED_ROW_COUNT = 4 * MAX_VECTOR_COUNT
DELIMITERS = ";\t|,"
"""In order of precedence. Without any of them, the delimiter is a space."""
Record = tuple[int, list[str]]
"""A line number and the cells of that line."""


class NumericBlock:
    """The numeric rows of a table, without any title or header."""

    def __init__(self, table: DelimitedTable) -> None:
        self.table = table
        self._all_records = _read_records(table)
        data_start = _find_data_start(self._all_records)
        self._header_cells = self._all_records[data_start - 1][1] if data_start > 0 else []
        self.records = self._all_records[data_start:]

    @property
    def has_action_labels(self) -> bool:
        return sorted(_parse_numeric_cells(self._header_cells)) == [-1, 1]

    def parse_labelled_rows(self) -> dict[str, Array]:
        """Return the rows by label if the labels include u, x and xdot. Otherwise return an empty dict."""
        rows_by_label = {}
        for _, cells in self._all_records[:MAX_LABELLED_ROW_COUNT]:
            label_index = next((index for index, cell in enumerate(cells) if cell), 0)
            label, *value_cells = cells[label_index:]
            if not _is_header_row(value_cells):
                rows_by_label[label.strip(" :=")] = np.array(list(map(parse_float_or_nan, value_cells)))
        labels = set(map(normalize_title, rows_by_label))
        if all(labels.intersection(aliases) for aliases in TRAJECTORY_COLUMNS.values()):
            return rows_by_label
        return {}

    def parse_car_data(self) -> list[ParseCandidate]:
        """Parse the block as a trajectory or a log. The last row may lack its action, and so may be short."""
        line_numbers = [line_number for line_number, _ in self.records]
        rows = [cells for _, cells in self.records]
        if len(rows) < 2 or min(len(rows), len(rows[0])) > MAX_VECTOR_COUNT:
            return []
        column_count = max(map(len, rows))
        if column_count < 3:
            return []
        # With spaces as the delimiter, an empty u in the first column is indistinguishable from a short row.
        if column_count == 3 and len(rows[-1]) == 2 and parse_float_or_nan(rows[0][0]).is_integer():
            rows[-1] = ["", *rows[-1]]

        padded_rows = (row + [""] * (column_count - len(row)) for row in rows)
        cells = list(itertools.chain.from_iterable(padded_rows))
        cell_line_numbers = np.repeat(line_numbers, column_count).tolist()
        matrix = parse_column(self.table, UNNAMED_COLUMN, cells, cell_line_numbers).reshape(-1, column_count)
        first_used_column = np.argmax(~np.isnan(matrix).all(axis=0))
        return parse_unlabelled_matrix(matrix[:, first_used_column:])

    def parse_matrix(self) -> Array:
        """Parse the block as a table, without any index column. A header of +1, −1 swaps the columns."""
        if not self.records:
            return np.zeros((0, 0))
        column_count = mode(len(cells) for _, cells in self.records)
        for line_number, cells in self.records:
            if len(cells) != column_count:
                message = f"{format_count(len(cells), 'cell')}, but most rows have {column_count}"
                raise self.table.make_error(message, line_number)

        used_columns = (
            index for index in range(column_count) if any(cells[index] for _, cells in self.records)
        )
        first_used_column = next(used_columns, 0)
        rows = []
        for line_number, cells in self.records:
            rows.append(
                [self.table.parse_cell(cell, "a Q-value", line_number) for cell in cells[first_used_column:]]
            )
        matrix = np.array(rows)
        if _is_index_sequence(matrix[:, 0].tolist()):
            matrix = matrix[:, 1:]
        if _parse_numeric_cells(self._header_cells) == [1, -1]:
            matrix = matrix[:, ::-1]
        return matrix


def _read_records(table: DelimitedTable) -> list[Record]:
    """Split the non-empty, non-comment lines of `table` at the delimiter of its last such line."""
    lines = []
    for line_number, line in enumerate(table.lines, 1):
        has_content = line.strip(" ,;\t") and line_number not in table.comment_line_numbers
        lines.append(line if has_content else "")
    last_line = next((line.strip() for line in reversed(lines) if line.strip()), None)
    if last_line is None:
        raise table.make_error("the file is empty")
    delimiter = next((delimiter for delimiter in DELIMITERS if delimiter in last_line), " ")
    return list(table.iterate_records([line.rstrip(" \t" + delimiter) for line in lines], delimiter))


def _find_data_start(records: list[Record]) -> int:
    """Return the index of the first record after any title and header rows."""
    rows = [cells for _, cells in records]
    index = next((index for index, cells in enumerate(rows) if not _is_header_row(cells)), len(rows))
    if index > 0 and _is_data_row_with_typo(rows[index - 1], column_count=len(rows[-1])):
        return index - 1
    return index


def _parse_numeric_cells(cells: list[str]) -> list[float]:
    """Return the values of those `cells` that are numbers."""
    return [value for value in map(parse_float_or_nan, cells) if not math.isnan(value)]


def _is_header_row(cells: list[str]) -> bool:
    """Return whether `cells` has text, indices or action labels. Empty and error cells are not text."""
    non_numeric_cells = {cell.strip() for cell in cells if math.isnan(parse_float_or_nan(cell))}
    has_text = any(
        cell.lower() not in MISSING_VALUE_TOKENS and cell not in SPREADSHEET_ERRORS
        for cell in non_numeric_cells
    )
    return has_text or _is_numeric_header(_parse_numeric_cells(cells))


def _is_numeric_header(values: list[float]) -> bool:
    return _is_index_sequence(values) or sorted(values) == [-1, 1]


def _is_data_row_with_typo(cells: list[str], column_count: int) -> bool:
    """Return whether `cells` is a full data row with exactly one non-numeric cell."""
    values = _parse_numeric_cells(cells)
    is_full_row = len(cells) == column_count and column_count > 2
    return is_full_row and len(values) == column_count - 1 and not _is_numeric_header(values)


def _is_index_sequence(values: list[float]) -> bool:
    """Return whether `values` are consecutive integers from 0 or 1, as row or column indices are."""
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
