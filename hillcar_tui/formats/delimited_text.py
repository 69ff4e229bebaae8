"""Reads a table as a spreadsheet, MATLAB, pandas or a text editor saves it."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress, count, islice, repeat
from operator import contains, itemgetter
from pathlib import Path
from typing import NamedTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.number_parsing import parse_number_candidates
from hillcar_tui.formats.filesystem import decode_text, read_bytes
from hillcar_tui.formats.workbook import read_workbook

SEPARATORS = (",", ";", "\t", "|", " ")
HEADER_SEARCH_LINE_COUNT = 50
ROW_NAME_SAMPLE_SIZE = 50
MAX_ROW_COUNT = 2_000_000
MAX_TABLE_BYTES = 120_000_000
MAX_MAGNITUDE = 1e15
MAX_FAST_PATH_LINE_LENGTH = 100_000
"""A longer line may exceed the csv module's field size limit, and the fast path does not catch csv.Error."""
MISSING_VALUE_TOKENS = ("", "nan", "na", "n/a", "#n/a", "<na>", "none", "null", "-")
"""The texts, in lower case, that programs write for an empty cell."""
SPREADSHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!")
"""The texts that a spreadsheet writes for a formula that failed."""
_SPREADSHEET_ERROR_PATTERN = "|".join(map(re.escape, SPREADSHEET_ERRORS))
COMMENT_PATTERN = re.compile(rf' *"?(?!{_SPREADSHEET_ERROR_PATTERN})([#%]|---|===|```|\| *:?---)')
"""Matches the start of a comment, a horizontal rule or a code fence."""
UNCLOSED_QUOTE_MESSAGE = 'a quote (") opens a cell that does not close where it should; close it or remove it'

ColumnAliases = Mapping[str, Sequence[str]]
"""Maps each requested column to its accepted titles, in normalized form and in order of preference."""


class TableHeader(NamedTuple):
    line_number: int
    last_line_number: int
    separator: str
    cells: list[str]
    column_indices: dict[str, int]
    """The index of each requested column that is present."""
    has_row_names: bool = False
    """Whether each row starts with a label that has no title. `cells` then starts with an empty title."""

    @property
    def unused_titles(self) -> list[str]:
        """The non-empty titles of the columns that are not in `column_indices`."""
        used_indices = self.column_indices.values()
        titles = [cell for index, cell in enumerate(self.cells) if index not in used_indices]
        return [_collapse_whitespace(title) for title in titles if title.strip()]


def normalize_title(cell: str) -> str:
    """Remove case, separators and a bracketed unit from a column title: "X_dot (m/s)" gives "xdot"."""
    title = unicodedata.normalize("NFKC", cell).strip().lower()
    title = re.sub(r"\s*[(\[].*[)\]]$", "", title)
    title = title.replace("’", "'").replace("′", "'")
    return re.sub(r"[\s_\-.#%?\u200b\ufeff]", "", title)


class DelimitedTable:
    """The lines of a text file or a worksheet. The header line and the separator are detected on demand."""

    def __init__(
        self, path: Path, lines: list[str], sheet_name: str = "", text_cells: set[str] | None = None
    ) -> None:
        self.path = path
        self.lines = lines
        self.text_cells = text_cells
        """For a source with typed cells, such as a workbook, those that are strings. None for a text file."""
        self.sheet_name = sheet_name
        """The worksheet's name, which is empty unless the file holds several worksheets."""
        if len(self.lines) > MAX_ROW_COUNT + HEADER_SEARCH_LINE_COUNT:
            raise self.make_error(f"more than the limit of {MAX_ROW_COUNT:,} rows")

    def make_error(self, message: object, line_number: int | None = None) -> BadInput:
        """Return a BadInput that prefixes `message` with the path, the sheet name and `line_number`."""
        location = str(self.path)
        if self.sheet_name:
            location += f", sheet {self.sheet_name}"
        if line_number:
            location += f", line {line_number}"
        return BadInput(f"{location}: {message}")

    @cached_property
    def comment_line_numbers(self) -> set[int]:
        """The numbers of the lines that match COMMENT_PATTERN."""
        return set(compress(count(1), map(COMMENT_PATTERN.match, self.lines)))

    def iterate_records(
        self,
        lines: Sequence[str],
        separator: str,
        first_line_number: int = 1,
        skipped_line_numbers: Collection[int] = (),
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each non-empty CSV record in `lines`.

        `lines` are numbered from `first_line_number`. Those in `skipped_line_numbers` are ignored.
        """
        if not _supports_fast_path(lines, separator):
            return self._iterate_quoted_records(lines, separator, first_line_number, skipped_line_numbers)
        # Without quotes each line is one record, so a million can be parsed with no Python-level loop.
        data_lines = list(lines)
        line_numbers = range(first_line_number, first_line_number + len(lines))
        for line_number in filter(line_numbers.__contains__, skipped_line_numbers):
            data_lines[line_number - first_line_number] = ""
        reader = csv.reader(data_lines, delimiter=separator, skipinitialspace=True)
        return filter(itemgetter(1), enumerate(reader, first_line_number))

    def _iterate_quoted_records(
        self,
        lines: Sequence[str],
        separator: str,
        first_line_number: int,
        skipped_line_numbers: Collection[int],
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield records as `iterate_records` does, where a quoted cell may span lines."""
        record_start = first_line_number

        def iterate_input_lines() -> Iterator[str]:
            for line_number, line in enumerate(lines, first_line_number):
                # A line inside a quoted cell is never a comment, so only a record's first line is skipped.
                if line_number == record_start and line_number in skipped_line_numbers:
                    line = ""
                elif separator == " ":
                    line = _collapse_whitespace(line)
                yield line + "\n"
            if record_start < first_line_number + len(lines):
                raise self.make_error(UNCLOSED_QUOTE_MESSAGE, record_start)

        reader = csv.reader(iterate_input_lines(), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                line_number = record_start
                record_start = first_line_number + reader.line_num
                if record_start > line_number + 1:
                    record_lines = lines[line_number - first_line_number : reader.line_num]
                    if _contains_multiple_rows(record_lines, separator, len(cells)):
                        raise self.make_error(UNCLOSED_QUOTE_MESSAGE, line_number)
                if cells:
                    yield line_number, cells
        except csv.Error:
            raise self.make_error(f"a cell is too long, or {UNCLOSED_QUOTE_MESSAGE}", record_start) from None

    def iterate_rows(
        self,
        header: TableHeader,
        omittable_column: str | None = None,
        data_line_numbers: Container[int] = (),
    ) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yield each row's line number, and its untrimmed cells in the order of `header.column_indices`.

        Space-separated text cannot show which cell is empty, so a row that is one cell short is assumed to
        lack `omittable_column`. The lines in `data_line_numbers` are rows even if they match COMMENT_PATTERN.
        """
        column_count = len(header.cells)
        select_cells = itemgetter(*header.column_indices.values())
        records = self.iterate_records(
            lines=self.lines[header.last_line_number :],
            separator=header.separator,
            first_line_number=header.last_line_number + 1,
            skipped_line_numbers={
                line_number
                for line_number in self.comment_line_numbers
                if line_number not in data_line_numbers
            },
        )
        has_rows = False
        for line_number, cells in records:
            if len(cells) != column_count:
                cells = self._resize_row(cells, header, omittable_column, line_number)
            selected_cells = select_cells(cells)
            # Testing the first cell alone avoids the join for most rows.
            has_content = selected_cells[0].strip() or "".join(selected_cells).strip()
            if has_content and cells != header.cells:
                has_rows = True
                yield line_number, selected_cells
        if not has_rows:
            raise self.make_error("there are no rows below the header", header.line_number)

    def _resize_row(
        self, cells: list[str], header: TableHeader, omittable_column: str | None, line_number: int
    ) -> list[str]:
        """Pad or truncate `cells` to the length of `header`. Raise BadInput if an extra cell is not empty."""
        column_count = len(header.cells)
        if any(cell.strip() for cell in cells[column_count:]):
            message = f"{len(cells)} cells, but the header has {column_count}"
            if header.separator == ",":
                message += "; put a value that has a comma in quotes"
            raise self.make_error(message, line_number)
        if omittable_column and header.separator == " " and len(cells) == column_count - 1:
            cells.insert(header.column_indices[omittable_column], "")
        padded_cells = cells + [""] * column_count
        return padded_cells[:column_count]

    def read_rows(
        self, columns: ColumnAliases, omittable_column: str | None = None
    ) -> list[tuple[int, list[str]]]:
        """Return each row's line number, and its trimmed cells in the order of `columns`."""
        rows = self.iterate_rows(self.find_header(columns), omittable_column)
        return [(line_number, [cell.strip() for cell in cells]) for line_number, cells in rows]

    def find_header(self, columns: ColumnAliases, optional_columns: Container[str] = ()) -> TableHeader:
        """Return the header for `columns`. Raise BadInput for a duplicate or missing required column."""
        header = self._select_best_header(columns)
        required_columns = [column for column in columns if column not in optional_columns]
        for column in required_columns:
            if column not in header.column_indices:
                raise self.make_error(
                    f"the column {column} is missing; the header must name {', '.join(required_columns)}",
                    header.line_number,
                )
        titles = list(map(normalize_title, header.cells))
        for column, index in header.column_indices.items():
            if titles.count(titles[index]) > 1:
                raise self.make_error(f"the header has two columns named {column}", header.line_number)
        if self._has_row_names(header):
            shifted_indices = {column: index + 1 for column, index in header.column_indices.items()}
            return header._replace(
                cells=["", *header.cells], column_indices=shifted_indices, has_row_names=True
            )
        return header

    def _has_row_names(self, header: TableHeader) -> bool:
        """Return whether the first rows have one cell more than `header`, as R's write.table saves them."""
        records = self._iterate_quoted_records(
            lines=self.lines[header.last_line_number :],
            separator=header.separator,
            first_line_number=header.last_line_number + 1,
            skipped_line_numbers=self.comment_line_numbers,
        )
        rows = dict(islice(records, ROW_NAME_SAMPLE_SIZE))
        if {len(cells) for cells in rows.values()} != {len(header.cells) + 1}:
            return False
        if not any(cells[-1].strip() for cells in rows.values()):  # Each row ends with a separator.
            return False
        labels = [cells[0].strip() for cells in rows.values()]
        if all(self.lines[line_number - 1].startswith('"') for line_number in (header.line_number, *rows)):
            return len(set(labels)) == len(labels)
        # Between commas, an extra unquoted cell is more likely to be half of a number with a decimal comma.
        if header.separator == ",":
            return False
        return any(labels == list(map(str, range(start, start + len(labels)))) for start in (0, 1))

    @cached_property
    def _header_candidates(self) -> list[tuple[TableHeader, list[str]]]:
        """Each of the first lines parsed as a header with each separator, and its normalized titles."""
        lines = self.lines[: 2 * HEADER_SEARCH_LINE_COUNT]
        candidates = []
        for separator in SEPARATORS:
            for index, line in enumerate(lines[:HEADER_SEARCH_LINE_COUNT]):
                uncommented_line = re.sub(r"^[#%] +", "", line)  # np.savetxt writes its header as a comment.
                with suppress(BadInput, StopIteration):  # A caption may contain an unmatched quote.
                    records = self.iterate_records(
                        [uncommented_line, *lines[index + 1 :]], separator, index + 1
                    )
                    line_number, cells = next(records)
                    header = TableHeader(
                        line_number=line_number,
                        last_line_number=line_number + "".join(cells).count("\n"),
                        separator=separator,
                        cells=cells,
                        column_indices={},
                    )
                    candidates.append((header, list(map(normalize_title, cells))))
        return candidates

    def _select_best_header(self, columns: ColumnAliases) -> TableHeader:
        """Return the candidate that has the most of `columns`. A tie goes to one that is not a comment."""
        headers = [
            header._replace(column_indices=_find_column_indices(titles, columns))
            for header, titles in self._header_candidates
        ]
        if not headers:
            raise self.make_error("the file is empty, or starts with no header")

        def rank_header(header: TableHeader) -> tuple[int, bool]:
            return len(header.column_indices), header.line_number not in self.comment_line_numbers

        return max(headers, key=rank_header)

    def find_present_columns(self, columns: ColumnAliases) -> set[str]:
        """Return the keys of `columns` that the header has."""
        return set(self._select_best_header(columns).column_indices)

    def has_columns(self, columns: ColumnAliases) -> bool:
        return len(self.find_present_columns(columns)) == len(columns)

    def parse_cell(self, text: str, column: str, line_number: int) -> float:
        """Parse `text` as a number of magnitude under MAX_MAGNITUDE, or raise BadInput."""
        value = parse_float_or_nan(text)
        if not abs(value) < MAX_MAGNITUDE:  # The negated comparison also rejects NaN.
            raise self.make_number_error(text, column, line_number)
        return value

    def make_number_error(self, text: str, column: str, line_number: int) -> BadInput:
        """Return the error for a cell that is not a number, or whose magnitude is MAX_MAGNITUDE or more."""
        requirement = "a number"
        if not math.isnan(parse_float_or_nan(text)):
            requirement += f" of magnitude under {MAX_MAGNITUDE:g}"
        return self.make_error(f"{column} must be {requirement}, not {text[:40]!r}", line_number)


def parse_tables(path: Path, data: bytes) -> list[DelimitedTable]:
    """Return the one table of a text file, or a table for each non-empty sheet of a workbook."""
    if path.suffix.lower() != ".xlsx":
        return [DelimitedTable(path, decode_text(path, data).split("\n"))]
    sheets = read_workbook(path, data)
    return [
        DelimitedTable(
            path, rows.lines, sheet_name=name if len(sheets) > 1 else "", text_cells=rows.text_cells
        )
        for name, rows in sheets.items()
    ]


def read_delimited_table(path: Path, *column_sets: ColumnAliases) -> DelimitedTable:
    """Read the table in `path`. From a workbook, select the one sheet that has any of `column_sets`."""
    tables = parse_tables(path, read_bytes(path, MAX_TABLE_BYTES))
    matching_tables = [table for table in tables if any(map(table.has_columns, column_sets))]
    if not matching_tables:
        return tables[0]
    if len(matching_tables) > 1:
        sheet_names = " and ".join(table.sheet_name for table in matching_tables[:2])
        raise BadInput(f"{path}: the sheets {sheet_names} both have the required columns; keep one")
    return matching_tables[0]


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _supports_fast_path(lines: Sequence[str], separator: str) -> bool:
    """Return whether each of `lines` is one record that `csv.reader` can parse without preprocessing."""
    if separator == " " or any(map(contains, lines, repeat('"'))):
        return False
    return max(map(len, lines), default=0) < MAX_FAST_PATH_LINE_LENGTH


def _contains_multiple_rows(record_lines: Sequence[str], separator: str, cell_count: int) -> bool:
    """Return whether `record_lines` are several rows that two unmatched quotes have joined."""
    if separator == " ":
        record_lines = [_collapse_whitespace(line) for line in record_lines]
    full_rows = [line for line in record_lines if line.count(separator) >= cell_count - 1]
    return len(full_rows) > 1


def _find_column_indices(titles: list[str], columns: ColumnAliases) -> dict[str, int]:
    """Return the index in `titles` of each of `columns` that is present, by its first matching alias."""
    column_indices = {}
    for column, aliases in columns.items():
        if title := next((alias for alias in aliases if alias in titles), None):
            column_indices[column] = titles.index(title)
    return column_indices


def normalize_number(text: str) -> str:
    """Convert `text` to a Python float literal: "−1,5" and "(1.5)" both give "-1.5"."""
    candidates = parse_number_candidates(text)
    if candidates and candidates[0].literal is not None:
        return candidates[0].literal
    return repr(parse_float_or_nan(text))


def parse_float_or_nan(text: str) -> float:
    """Parse `text` as a number, or return NaN. An ambiguous separator is taken as a decimal mark."""
    with suppress(ValueError):  # Fast path: `float` is several times faster than `parse_number_candidates`.
        return float(text.replace(",", "."))
    candidates = parse_number_candidates(text)
    if not candidates:
        return math.nan
    return candidates[0].value
