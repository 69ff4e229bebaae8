"""Lays out an update as value moving from s′ to s: both rows of the table, and then the equations."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from hillcar_tui.core.equations import Equation, SumEquation
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.equation_layout import lay_out_inline_equation, lay_out_sum
from hillcar_tui.views.primitives.text_wrapping import wrap_spans

MIN_ARROW_WIDTH = 4
MAX_ARROW_WIDTH = 16
Rows = list[list[Span]]


class DisplayedEntry(NamedTuple):
    """One entry of a table row, as it was before the update."""

    name: str
    value_text: str
    marker: str | None = None
    role: str = "text"
    annotation: str | None = None
    """Why the update read this entry, such as "max"."""


class DisplayedRow(NamedTuple):
    """A state and its row of the table. A terminal state has no entries."""

    symbol: str
    state_name: str
    coordinates: str | None
    entries: Sequence[DisplayedEntry]


class UpdateDiagram(NamedTuple):
    """A text block that uses the most detailed layout that fits in the available rows."""

    selection_variants: Sequence[list[Span]]
    """Descriptions of how the action was selected, in descending order of width."""
    row: DisplayedRow
    next_row: DisplayedRow
    reward_text: str
    equations: Sequence[Equation | SumEquation]


def lay_out_update(diagram: UpdateDiagram, canvas: Canvas, max_row_count: int | None) -> Rows:
    """Return the most detailed layout of at most `max_row_count` rows, or else the shortest layout."""
    for rows in _iterate_layouts(diagram, canvas):
        if max_row_count is None or len(rows) <= max_row_count:
            break
    return rows


def _iterate_layouts(diagram: UpdateDiagram, canvas: Canvas) -> Iterator[Rows]:
    """Yield the layouts of `diagram` in descending order of detail."""
    selection = wrap_spans(_select_widest_variant(diagram.selection_variants, canvas), canvas)
    equations = _lay_out_equations(diagram, canvas, should_show_symbols=True)
    if columns := _lay_out_columns(diagram, canvas):
        yield [*selection, [], *columns, [], *equations]
        yield [*selection, *columns, [], *equations]
        yield [*selection, *columns, *equations]
    inline_rows = _lay_out_inline_rows(diagram, canvas)
    yield [*selection, *inline_rows, *equations]
    yield [*inline_rows, *equations]
    numeric_equations = _lay_out_equations(diagram, canvas, should_show_symbols=False)
    yield [*inline_rows, *numeric_equations]
    main_equations = [equation for equation in diagram.equations if isinstance(equation, Equation)]
    main_diagram = diagram._replace(equations=main_equations)
    yield [*inline_rows, *_lay_out_equations(main_diagram, canvas, should_show_symbols=False)]
    yield numeric_equations


def _select_widest_variant(variants: Sequence[list[Span]], canvas: Canvas) -> list[Span]:
    """Return the first of `variants` that fits in `canvas.width`, or else the last."""
    return next((spans for spans in variants if canvas.measure_width(spans) <= canvas.width), variants[-1])


def _lay_out_equations(diagram: UpdateDiagram, canvas: Canvas, should_show_symbols: bool) -> Rows:
    rows: Rows = []
    for equation in diagram.equations:
        if isinstance(equation, SumEquation):
            rows += lay_out_sum(equation, canvas, is_expanded=False)
        else:
            rows += lay_out_inline_equation(equation, canvas, should_show_symbols)
    return rows


def _pad_spans(spans: list[Span], width: int, canvas: Canvas) -> list[Span]:
    return [*spans, (" " * (width - canvas.measure_width(spans)), "text")]


def _format_entry(entry: DisplayedEntry, gap_width: int = 1) -> list[Span]:
    spans = [
        (f"{entry.marker} " if entry.marker else "", entry.role),
        (entry.name + " " * gap_width, "text" if entry.marker else "muted"),
        (entry.value_text, entry.role),
    ]
    if entry.annotation:
        spans.append((f" {entry.annotation}", "muted"))
    return spans


def _format_column(row: DisplayedRow, canvas: Canvas, should_show_coordinates: bool) -> Rows:
    """Return the heading of `row` above one line for each entry, with the values aligned."""
    heading = [(f"{row.symbol} ", "muted"), (row.state_name, "text!")]
    if should_show_coordinates and row.coordinates:
        heading.append((f"  {row.coordinates}", "muted"))
    name_width = max((canvas.measure_width(entry.name) for entry in row.entries), default=0)
    lines = [heading]
    for entry in row.entries:
        indent_span = ("" if entry.marker else "  ", "text")
        lines.append([indent_span, *_format_entry(entry, name_width - canvas.measure_width(entry.name) + 1)])
    return lines


def _lay_out_columns(diagram: UpdateDiagram, canvas: Canvas) -> Rows | None:
    """Return s beside s′, with an arrow to the updated entry, or None if `canvas` is too narrow."""
    reward_spans = [("  r ", "muted"), (diagram.reward_text, "primary"), ("  ", "text")]
    for should_show_coordinates in (True, False):
        heading, *lines = _format_column(diagram.row, canvas, should_show_coordinates)
        next_column = _format_column(diagram.next_row, canvas, should_show_coordinates)
        entry_width = max(map(canvas.measure_width, lines))
        max_next_x = canvas.width - max(map(canvas.measure_width, next_column))
        min_next_x = max(entry_width + MIN_ARROW_WIDTH, canvas.measure_width([*heading, *reward_spans]))
        if min_next_x > max_next_x:
            continue
        next_x = max(min_next_x, min(max_next_x, entry_width + MAX_ARROW_WIDTH))
        column = [_pad_spans(heading, next_x - canvas.measure_width(reward_spans), canvas) + reward_spans]
        arrow_span = (f" ◀{'─' * (next_x - entry_width - 3)} ", "primary")
        for entry, line in zip(diagram.row.entries, lines, strict=True):
            column.append([*_pad_spans(line, entry_width, canvas), arrow_span] if entry.marker else line)
        return [
            _pad_spans(list(line), next_x, canvas) + list(next_line)
            for line, next_line in zip_longest(column, next_column, fillvalue=())
        ]
    return None


def _lay_out_inline_rows(diagram: UpdateDiagram, canvas: Canvas) -> Rows:
    """Return one line for s above one for s′. Unmarked entries are omitted from the end to fit."""
    name_width = max(canvas.measure_width(row.state_name) for row in (diagram.row, diagram.next_row))
    rows = []
    for row, arrow in ((diagram.row, "╭▶"), (diagram.next_row, "╰─")):
        name_spans = _pad_spans([(row.state_name, "text!")], name_width, canvas)
        heading = [(arrow, "primary"), (f"{row.symbol:<2} ", "muted"), *name_spans]
        variants = _list_inline_variants(heading, row.entries)
        rows += wrap_spans(_select_widest_variant(variants, canvas), canvas)
    return rows


def _list_inline_variants(heading: list[Span], entries: Sequence[DisplayedEntry]) -> Rows:
    """Return `heading` and `entries` on one line, in variants of descending detail."""

    def join_entries(visible_entries: Sequence[DisplayedEntry], gap: str) -> list[Span]:
        line = list(heading)
        for entry in visible_entries:
            line += [(gap, "text"), *_format_entry(entry)]
        return line

    unannotated_entries = [entry._replace(annotation=None) for entry in entries]
    variants = [
        join_entries(entries, "  "),
        join_entries(entries, " "),
        join_entries(unannotated_entries, " "),
    ]
    remaining_entries = list(entries)
    for entry in reversed(entries):
        if entry.marker is None:
            remaining_entries.remove(entry)
            variants.append([*join_entries(remaining_entries, " "), (" …", "muted")])
    return variants
