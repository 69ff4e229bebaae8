"""Distinguishes data rows whose first cell is a name such as #1 from comments and commented-out rows."""

import csv
import math
import re
from collections.abc import Set

from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.delimited_text import DelimitedTable, TableHeader, parse_float_or_nan

NUMBERED_NAME_PATTERN = re.compile(r"[#%]\d+")
MAX_COMMENT_LENGTH = 2000
MAX_CONTINUATION_LINES = 50
"""The number of further lines to read for a record whose quoted cell contains line breaks."""


def extract_comments(
    table: DelimitedTable, header: TableHeader, data_line_numbers: Set[int]
) -> dict[int, str]:
    """Return the text of each comment and each row above the header, by line number.

    The comment prefix is removed, as are the quotes and empty cells that a spreadsheet adds.
    `data_line_numbers` holds the lines that start with a comment prefix but are data rows.
    """
    line_numbers = table.comment_line_numbers.union(range(1, header.line_number))
    line_numbers -= {*data_line_numbers, header.line_number}
    comments = {}
    for line_number in sorted(line_numbers):
        line = table.lines[line_number - 1][:MAX_COMMENT_LENGTH]
        (cells,) = csv.reader([line], delimiter=header.separator)
        comments[line_number] = header.separator.join(cells).lstrip('#%＃/" \t,;|').rstrip(" \t,;|")
    return comments


def classify_comment_lines(table: DelimitedTable, header: TableHeader) -> tuple[set[int], int]:
    """Return the numbers of the comment-like lines that are data rows, and the commented-out row count."""
    candidates = _find_candidate_rows(table, header)
    if not candidates:
        return set(), 0
    known_names = _collect_first_column_names(table, header, set(candidates))
    has_numeric_names = any(name.isdigit() for name in known_names)
    data_line_numbers = set()
    for line_number, name in candidates.items():
        unprefixed_name = name.lstrip("#%")
        if name in known_names:
            data_line_numbers.add(line_number)
        elif unprefixed_name[:1] in ("", " ") or unprefixed_name in known_names or unprefixed_name == name:
            continue
        elif NUMBERED_NAME_PATTERN.fullmatch(name) and not has_numeric_names:
            data_line_numbers.add(line_number)
        else:
            advice = f"put a space after the {name[0]} for a comment, or write '{name[:40]} for a name"
            raise table.make_error(f"this could be a comment or a row; {advice}", line_number)
    return data_line_numbers, len(candidates) - len(data_line_numbers)


def _find_candidate_rows(table: DelimitedTable, header: TableHeader) -> dict[int, str]:
    """Return the first cell of each comment line that also parses as a transition, by line number."""
    reward_index = header.column_indices["reward"]
    candidates = {}
    for line_number in sorted(table.comment_line_numbers):
        if line_number <= header.last_line_number:
            continue
        lines = table.lines[line_number - 1 : line_number + MAX_CONTINUATION_LINES]
        try:
            _, cells = next(table.iterate_records(lines, header.separator))
        except BadInput:  # A comment may contain an unmatched quote.
            continue
        if reward_index >= len(cells):
            continue
        name = cells[0].strip()
        has_numeric_reward = not math.isnan(parse_float_or_nan(cells[reward_index]))
        if has_numeric_reward or NUMBERED_NAME_PATTERN.fullmatch(name):
            candidates[line_number] = name
    return candidates


def _collect_first_column_names(
    table: DelimitedTable, header: TableHeader, candidate_line_numbers: set[int]
) -> set[str]:
    """Return the first cells of the unambiguous rows, plus all next states if column 0 holds states."""
    next_state_index = header.column_indices["next_state"]
    is_state_first = header.column_indices["state"] == 0
    records = table.iterate_records(
        table.lines[header.last_line_number :],
        header.separator,
        first_line_number=header.last_line_number + 1,
        skipped_line_numbers=table.comment_line_numbers - candidate_line_numbers,
    )
    names = set()
    for line_number, cells in records:
        if line_number not in candidate_line_numbers:
            names.add(cells[0].strip())
        if is_state_first and next_state_index < len(cells):
            names.add(cells[next_state_index].strip())
    return names
