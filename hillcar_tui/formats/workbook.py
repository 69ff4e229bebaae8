"""Converts the worksheets of an Excel workbook to tab-separated text."""

import csv
import io
import unicodedata
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.filesystem import check_unpacked_size, wrap_decoding_errors

MAX_CELL_COUNT = 12_000_000


class SerializedRows(NamedTuple):
    lines: list[str]
    text_cells: set[str]
    """The trimmed cells that were strings, and not numbers, before they were written as `lines`."""


def format_tsv_lines(rows: Iterable[Iterable[object]]) -> list[str]:
    """Format `rows` as lines of tab-separated text, which a DelimitedTable can parse."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(rows)
    return buffer.getvalue().split("\n")


def serialize_rows(rows: Iterable[Iterable[object]]) -> SerializedRows:
    """Format `rows` as `format_tsv_lines` does, and record which cells were strings."""
    text_cells: set[str] = set()

    def record_text_cells(row: Iterable[object]) -> list[object]:
        cells = list(row)
        text_cells.update(cell.strip() for cell in cells if isinstance(cell, str))
        return cells

    return SerializedRows(format_tsv_lines(map(record_text_cells, rows)), text_cells)


def read_workbook(path: Path, data: bytes) -> dict[str, SerializedRows]:
    """Return the rows of each non-empty sheet in `data`, by sheet name."""
    from python_calamine import CalamineWorkbook, CellError

    def normalize_cell(cell: object) -> object:
        if isinstance(cell, float):
            return int(cell) if cell.is_integer() else cell
        if isinstance(cell, str):
            # As for a text file, so that an accent has one encoding.
            return unicodedata.normalize("NFC", cell)
        if isinstance(cell, CellError):
            return cell.value
        return cell

    rows_by_sheet = {}
    cell_count = 0
    with wrap_decoding_errors(path):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_unpacked_size(path, sum(member.file_size for member in members))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet_name in workbook.sheet_names:
            worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            if worksheet.end is None:
                continue
            last_row, last_column = worksheet.end
            cell_count += (last_row + 1) * (last_column + 1)
            if cell_count > MAX_CELL_COUNT:
                raise BadInput(f"{path}: more than the limit of {MAX_CELL_COUNT:,} cells")
            rows = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows_by_sheet[sheet_name] = serialize_rows(map(normalize_cell, row) for row in rows)
    if not rows_by_sheet:
        raise BadInput(f"{path}: the file is empty")
    return rows_by_sheet
