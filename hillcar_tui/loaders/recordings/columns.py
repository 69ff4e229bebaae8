"""Reads the columns of a transition table, without resolving state and action names against a world."""

import re
from array import array
from collections import defaultdict
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.number_parsing import describe_ambiguity
from hillcar_tui.common.types import Array
from hillcar_tui.formats.delimited_text import (
    MAX_MAGNITUDE,
    MISSING_VALUE_TOKENS,
    UNCLOSED_QUOTE_MESSAGE,
    DelimitedTable,
    TableHeader,
    normalize_title,
    parse_float_or_nan,
)
from hillcar_tui.formats.table_numbers import parse_cells, resolve_ambiguous_cells
from hillcar_tui.loaders.recordings.comment_rows import classify_comment_lines, extract_comments

REQUIRED_COLUMNS = {
    "state": (
        "state", "s", "currentstate", "fromstate", "statefrom", "idstatefrom", "observation", "obs",
    ),
    "action": ("action", "a", "idaction"),
    "reward": ("reward", "r"),
    "next_state": (
        "nextstate", "s'", "state'", "sprime", "snext", "next", "s2", "newstate", "sp", "nexts",
        "tostate", "stateto", "idstateto", "nextobservation", "nextobs",
    ),
}  # fmt: skip
OPTIONAL_COLUMNS = {
    "episode": ("episode", "ep"),
    "done": ("done", "dones", "isdone", "episodedone", "ended", "d"),
    "terminated": ("terminated", "terminal", "isterminal", "isterminated", "terminals", "termination"),
    "truncated": ("truncated", "istruncated", "truncation", "trunc", "timeout", "timeouts"),
}
PROBABILITY_TITLE_PATTERN = re.compile(r"prob(?!lem|e)|chance|likelihood|^(p|pr|ptrans|transp)$")
TRANSITION_FUNCTION_PATTERN = re.compile(r"(?i)\s*t\s*\(s.*a")
"""Matches a title such as T(s,a,s'). A bare T more often denotes time."""
BATCH_SIZE = 500
"""The number of rows that are transposed at once. Larger batches cause more garbage collection."""

FLAG_TRUE = 1
FLAG_FALSE = 0
FLAG_UNSPECIFIED = -1
FLAGS_BY_TOKEN = {
    **dict.fromkeys(("true", "t", "yes", "y"), FLAG_TRUE),
    **dict.fromkeys(("false", "f", "no", "n"), FLAG_FALSE),
}
NO_EPISODE_LABEL = -1


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column: row n holds `cells[codes[n]]`, so a repeated cell is stored once."""

    cells: list[str]
    codes: Array


class TransitionColumns(NamedTuple):
    """The parsed columns of a transition table. Each array has one entry for each row."""

    line_numbers: Array
    states: EncodedColumn
    """Its `codes` has two columns: the state and the next state."""
    actions: EncodedColumn
    rewards: Array
    episodes: Array | None
    is_terminated: Array
    """Whether the row reaches a terminal state, whose value is 0."""
    is_episode_end: Array
    """Whether the row is terminated or truncated."""
    is_marked_nonterminal: Array
    """Whether the row's flags explicitly state that its next state is not terminal."""
    notes: tuple[str, ...]
    extra_columns: dict[str, EncodedColumn]
    comments: dict[int, str]
    """The text of each comment and each row above the header, by line number."""


class _EncodedRows(NamedTuple):
    line_numbers: Array
    states: EncodedColumn
    actions: EncodedColumn
    other_columns: dict[str, EncodedColumn]
    """The reward column and each optional or extra column that is present, by key."""

    def find_line_number(self, column: EncodedColumn, code: int) -> int:
        """Return the line number of the first row in which `column` holds `code`."""
        row = np.argwhere(column.codes == code)[0, 0]
        return int(self.line_numbers[row])


def read_transition_columns(table: DelimitedTable, **extra_aliases: tuple[str, ...]) -> TransitionColumns:
    """Read the columns of a transition table.

    `extra_aliases` gives the titles of further numeric columns, which are required except for `probability`.
    """
    all_aliases = REQUIRED_COLUMNS | OPTIONAL_COLUMNS | extra_aliases
    header = table.find_header(all_aliases, [*OPTIONAL_COLUMNS, "probability"])
    unrequested_indices = _find_unrequested_probability_columns(header)
    header = header._replace(column_indices=header.column_indices | unrequested_indices)
    data_line_numbers, commented_row_count = classify_comment_lines(table, header)
    rows = _encode_rows(table, header, data_line_numbers)

    numeric_keys = [key for key in ("reward", *extra_aliases) if key in rows.other_columns]
    numeric_columns, notes = _resolve_ambiguous_numbers(table, header, rows, numeric_keys)
    rewards = _parse_rewards(table, rows, numeric_columns.pop("reward"))
    _reject_unclosed_quotes(table, header, rows)
    for key, column in rows.other_columns.items():
        if header.separator == " " and "" in column.cells:
            message = "a cell is missing, and spaces cannot show which; write - for an empty one"
            raise table.make_error(message, rows.find_line_number(column, column.cells.index("")))
        if key in unrequested_indices:
            _require_unit_probabilities(table, header, rows, key)

    done_flags = _parse_flags(table, header, rows, "done")
    terminated_flags = _parse_flags(table, header, rows, "terminated")
    truncated_flags = _parse_flags(table, header, rows, "truncated")
    is_terminated_by_done = (
        (done_flags == FLAG_TRUE) & (terminated_flags != FLAG_FALSE) & (truncated_flags != FLAG_TRUE)
    )
    is_terminated = (terminated_flags == FLAG_TRUE) | is_terminated_by_done
    is_episode_end = is_terminated | (done_flags == FLAG_TRUE) | (truncated_flags == FLAG_TRUE)
    has_explicit_flag = is_episode_end | (done_flags == FLAG_FALSE) | (terminated_flags == FLAG_FALSE)

    episode_column = rows.other_columns.get("episode")
    return TransitionColumns(
        line_numbers=rows.line_numbers,
        states=rows.states,
        actions=rows.actions,
        rewards=rewards,
        episodes=None if episode_column is None else _index_episodes(episode_column),
        is_terminated=is_terminated,
        is_episode_end=is_episode_end,
        is_marked_nonterminal=has_explicit_flag & ~is_terminated,
        notes=(*notes, *_describe_ignored_content(header, commented_row_count)),
        extra_columns=numeric_columns,
        comments=extract_comments(table, header, data_line_numbers),
    )


def _find_unrequested_probability_columns(header: TableHeader) -> dict[str, int]:
    """Return the index of each probability column other than the requested one, under a generated key."""
    indices = {}
    for index, title in enumerate(header.cells):
        if index == header.column_indices.get("probability"):
            continue
        if PROBABILITY_TITLE_PATTERN.search(normalize_title(title)) or TRANSITION_FUNCTION_PATTERN.match(
            title
        ):
            indices[f"probability {index}"] = index
    return indices


def _create_encoder() -> defaultdict[str, int]:
    """Return a dict that assigns the next unused code to each new key."""
    return defaultdict(count().__next__)


def _encode_rows(table: DelimitedTable, header: TableHeader, data_line_numbers: set[int]) -> _EncodedRows:
    """Dictionary-encode the columns, so that each distinct cell is parsed once instead of once per row."""
    optional_keys = list(header.column_indices)[len(REQUIRED_COLUMNS) :]
    other_cells: dict[str, list[str]] = {key: [] for key in ("reward", *optional_keys)}
    state_encoder = _create_encoder()
    action_encoder = _create_encoder()
    line_numbers = array("q")
    state_codes = array("q")
    action_codes = array("q")

    rows = table.iterate_rows(header, data_line_numbers=data_line_numbers)
    while batch := list(islice(rows, BATCH_SIZE)):
        batch_line_numbers, batch_cells = zip(*batch, strict=True)
        states, actions, rewards, next_states, *optional_columns = zip(*batch_cells, strict=True)
        interleaved_states = chain.from_iterable(zip(states, next_states, strict=True))
        line_numbers.fromlist(list(batch_line_numbers))
        state_codes.fromlist(list(map(state_encoder.__getitem__, interleaved_states)))
        action_codes.fromlist(list(map(action_encoder.__getitem__, actions)))
        for cells, batch_column in zip(other_cells.values(), [rewards, *optional_columns], strict=True):
            cells.extend(map(str.strip, batch_column))
    return _EncodedRows(
        line_numbers=np.array(line_numbers),
        states=EncodedColumn(list(state_encoder), np.array(state_codes).reshape(-1, 2)),
        actions=EncodedColumn(list(action_encoder), np.array(action_codes)),
        other_columns={key: _encode_column(cells) for key, cells in other_cells.items()},
    )


def _encode_column(cells: list[str]) -> EncodedColumn:
    """Encode `cells`. Skip deduplication if most are distinct, as unrounded probabilities are."""
    if len(set(cells[:BATCH_SIZE])) > BATCH_SIZE // 2:
        return EncodedColumn(cells, np.arange(len(cells)))
    encoder = _create_encoder()
    codes = np.fromiter(map(encoder.__getitem__, cells), np.int64, len(cells))
    return EncodedColumn(list(encoder), codes)


def _resolve_ambiguous_numbers(
    table: DelimitedTable, header: TableHeader, rows: _EncodedRows, keys: list[str]
) -> tuple[dict[str, EncodedColumn], list[str]]:
    """Rewrite cells such as "1.000" by the decimal mark of the columns `keys`. Return those, and notes."""
    columns = {key: rows.other_columns[key] for key in keys}
    resolved_columns = dict(columns)
    notes = []
    for key, column in columns.items():
        if key == "probability":  # Only the decimal interpretation can be at most 1.
            continue
        other_cells = [cell for name, other in columns.items() if name != key for cell in other.cells]
        resolved_cells = resolve_ambiguous_cells(table, header.separator, column.cells, other_cells)
        if not resolved_cells:
            continue
        first_cell, resolved_text = next(iter(resolved_cells.items()))
        if resolved_text is None:
            line_number = rows.find_line_number(column, column.cells.index(first_cell))
            raise table.make_error(f"the {key} {describe_ambiguity(first_cell)}", line_number)
        notes.append(f"the {key} {first_cell} is read as {resolved_text}, by the file's decimal mark")
        cells = [resolved_cells.get(cell) or cell for cell in column.cells]
        resolved_columns[key] = EncodedColumn(cells, column.codes)
    return resolved_columns, notes


def _parse_rewards(table: DelimitedTable, rows: _EncodedRows, column: EncodedColumn) -> Array:
    values = parse_cells(column.cells)
    is_valid = abs(values) < MAX_MAGNITUDE
    if not is_valid.all():
        code = int(is_valid.argmin())
        raise table.make_number_error(column.cells[code], "reward", rows.find_line_number(column, code))
    return values[column.codes]


def _reject_unclosed_quotes(table: DelimitedTable, header: TableHeader, rows: _EncodedRows) -> None:
    """Reject a cell with both a line break and a separator, since it has probably absorbed later rows."""
    if header.separator == " ":
        return
    for column in (rows.states, rows.actions, *rows.other_columns.values()):
        if "\n" not in "".join(column.cells):  # One search is faster than the loop below.
            continue
        for code, cell in enumerate(column.cells):
            if "\n" in cell and header.separator in cell:
                raise table.make_error(UNCLOSED_QUOTE_MESSAGE, rows.find_line_number(column, code))


def _require_unit_probabilities(
    table: DelimitedTable, header: TableHeader, rows: _EncodedRows, key: str
) -> None:
    """Raise BadInput unless every cell of the column `key` equals 1."""
    column = rows.other_columns[key]
    title = header.cells[header.column_indices[key]].strip()
    for code, cell in enumerate(column.cells):
        if parse_float_or_nan(cell) != 1:
            raise table.make_error(
                f"the column {title!r} gives a probability of {cell[:40]!r}, but replay counts "
                "each row as one observed transition, and cannot read a model; give this file to --world",
                rows.find_line_number(column, code),
            )


def _parse_flags(table: DelimitedTable, header: TableHeader, rows: _EncodedRows, key: str) -> Array:
    """Return FLAG_TRUE, FLAG_FALSE or FLAG_UNSPECIFIED for each row of the optional column `key`."""
    column = rows.other_columns.get(key)
    if column is None:
        return np.full(len(rows.line_numbers), FLAG_UNSPECIFIED)
    flags_by_cell = {"": FLAG_UNSPECIFIED, "-": FLAG_UNSPECIFIED}
    for code, cell in enumerate(column.cells):
        if cell in flags_by_cell:
            continue
        flag = FLAGS_BY_TOKEN.get(cell.lower(), parse_float_or_nan(cell))
        if flag not in (FLAG_TRUE, FLAG_FALSE):
            title = normalize_title(header.cells[header.column_indices[key]])
            message = f"{title} must be true or false, yes or no, or 1 or 0, not {cell[:40]!r}"
            raise table.make_error(message, rows.find_line_number(column, code))
        flags_by_cell[cell] = int(flag)
    flags = np.array([flags_by_cell[cell] for cell in column.cells])
    return flags[column.codes]


def _index_episodes(column: EncodedColumn) -> Array | None:
    """Return each row's episode index, or None if no row has a label. Missing labels are forward-filled."""
    encoder = _create_encoder()
    indices_by_code = np.full(len(column.cells), NO_EPISODE_LABEL)
    for code, cell in enumerate(column.cells):
        if cell.lower() not in MISSING_VALUE_TOKENS:
            indices_by_code[code] = encoder[cell.removesuffix(".0")]
    if not encoder:
        return None
    episodes = indices_by_code[column.codes]
    labelled_rows = np.where(episodes == NO_EPISODE_LABEL, 0, np.arange(len(episodes)))
    last_labelled_rows = np.maximum.accumulate(labelled_rows)
    return episodes[last_labelled_rows].clip(0)


def _describe_ignored_content(header: TableHeader, commented_row_count: int) -> list[str]:
    notes = []
    if header.has_row_names:
        notes.append("the first column has no title, and is read as row names")
    if commented_row_count:
        notes.append(f"{format_count(commented_row_count, 'row')} commented out")
    if header.unused_titles:
        notes.append(f"columns not used: {', '.join(header.unused_titles)}")
    return notes
