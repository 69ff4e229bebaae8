"""Lays out equations and sums as rows of styled spans."""

from collections.abc import Sequence
from typing import NamedTuple

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.equations import MAX_DISPLAYED_SUMMANDS, Equation, LineRole, SumEquation, Term, TermRole
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.text_wrapping import SUMMAND_SEPARATOR, wrap_spans

EQUALS_SPAN = (" = ", "muted")
PLUS_SPAN = (" + ", "muted")
UPDATED_ROLE = "accent"
READ_ROLE = "line2"
"""The style roles of the entry that an update writes, and of those that it reads."""
NEXT_VALUE_ROLES = (TermRole.NEXT_VALUE, TermRole.MAX_NEXT_VALUE)


class _SubstitutedPart(NamedTuple):
    """A term or an operator of a formula, in symbolic and numeric form."""

    symbol: str
    numeric_text: str
    role: str


def _get_term_role(term: Term, updated_symbol: str | None) -> str:
    if term.entry is not None or term.role in NEXT_VALUE_ROLES:
        return READ_ROLE
    if term.symbol == updated_symbol:
        return UPDATED_ROLE
    return "primary"


def _substitute_values(
    parts: Sequence[str | Term], updated_symbol: str | None = None
) -> list[_SubstitutedPart]:
    """Format each of `parts`. A negative number that follows an operator is parenthesized."""
    substituted_parts = []
    previous_operator = "("
    for part in parts:
        if isinstance(part, Term):
            text = format_number(part.value)
            if part.value < 0 and not previous_operator.endswith("("):
                text = f"({text})"
            role = _get_term_role(part, updated_symbol)
            substituted_parts.append(_SubstitutedPart(part.symbol, text, role))
        else:
            substituted_parts.append(_SubstitutedPart(part, part, "muted"))
            previous_operator = part
    return substituted_parts


def _format_result(result: float | str) -> Span:
    text = result if isinstance(result, str) else format_number(result)
    return text, "good!"


def _centre_text(text: str, width: int, canvas: Canvas) -> str:
    padding = width - canvas.measure_width(text)
    return " " * (padding // 2) + text + " " * (padding - padding // 2)


def lay_out_equation(equation: Equation, canvas: Canvas) -> list[list[Span]]:
    """Lay out the formula above its numeric form, with each number under its symbol if the width allows."""
    parts = _substitute_values(equation.parts)
    result_text, result_role = _format_result(equation.result)
    left_width = canvas.measure_width(equation.left_side)
    indent = left_width - 1
    symbol_row = [(f"{equation.left_side} ", "text")]

    if not any(isinstance(part, Term) for part in equation.parts):
        formula = "".join(part.numeric_text for part in parts)
        if formula != result_text:
            symbol_row += [(formula, "text"), EQUALS_SPAN]
        return wrap_spans([*symbol_row, (result_text, result_role)], canvas, indent)

    column_widths = [
        max(canvas.measure_width(part.symbol), canvas.measure_width(part.numeric_text)) for part in parts
    ]
    is_aligned = left_width + 1 + sum(column_widths) <= canvas.width
    numeric_row = [(" " * indent + "= ", "muted")]
    for (symbol, numeric_text, role), column_width in zip(parts, column_widths, strict=True):
        if is_aligned:
            symbol = _centre_text(symbol, column_width, canvas)
            numeric_text = _centre_text(numeric_text, column_width, canvas)
        symbol_row.append((symbol, "text"))
        numeric_row.append((numeric_text, role))
    numeric_row += [EQUALS_SPAN, (result_text, result_role)]
    return wrap_spans(symbol_row, canvas, indent) + wrap_spans(numeric_row, canvas, indent)


def lay_out_inline_equation(
    equation: Equation, canvas: Canvas, should_show_symbols: bool
) -> list[list[Span]]:
    """Lay out the formula if `should_show_symbols`, then its numeric form and result, on 1 or 2 rows."""
    is_update = equation.role is LineRole.UPDATE
    parts = _substitute_values(equation.parts, equation.name if is_update else None)
    result_text, _ = _format_result(equation.result)
    result_span = (result_text, f"{UPDATED_ROLE}!" if is_update else "primary!")
    numeric_spans = [*((part.numeric_text, part.role) for part in parts), EQUALS_SPAN, result_span]
    left_span = (f"{equation.left_side} ", "text")
    indent = canvas.measure_width(equation.left_side) - 1
    if not should_show_symbols:
        return wrap_spans([left_span, *numeric_spans], canvas, indent)

    symbol_row = [left_span, ("".join(part.symbol for part in parts), "text")]
    single_row = [*symbol_row, EQUALS_SPAN, *numeric_spans]
    if canvas.measure_width(single_row) <= canvas.width:
        return [single_row]
    numeric_row = [("= ", "muted"), *numeric_spans]
    indent = max(0, min(indent, canvas.width - canvas.measure_width(numeric_row)))
    numeric_row.insert(0, (" " * indent, "text"))
    return wrap_spans(symbol_row, canvas, indent) + wrap_spans(numeric_row, canvas, indent)


def lay_out_sum(equation: SumEquation, canvas: Canvas, is_expanded: bool) -> list[list[Span]]:
    """Lay out a sum inline, or with one row per summand if `is_expanded` and the summands have notes."""
    left_span = (f"{equation.left_side} ", "text")
    result_span = _format_result(equation.result)
    summand_rows = [
        [(part.numeric_text, part.role) for part in _substitute_values(summand.parts)]
        for summand in equation.summands[:MAX_DISPLAYED_SUMMANDS]
    ]
    if len(equation.summands) > MAX_DISPLAYED_SUMMANDS:
        summand_rows.append([("…", "muted")])
    notes = [(f"   {summand.note}" if summand.note else "", "muted") for summand in equation.summands]
    if equation.omitted_count:
        summand_rows.append([(f"{equation.omitted_count:,} more terms", "muted")])
        notes.append(("", "muted"))
    indent = min(canvas.measure_width(equation.left_side) - 1, canvas.width // 3)

    if is_expanded and len(summand_rows) > 1 and equation.summands[0].note:
        rows = [[left_span, result_span]]
        operator = "= "
        for summand_row, note in zip(summand_rows, notes, strict=True):
            rows += wrap_spans([(" " * indent + operator, "muted"), *summand_row, note], canvas, indent)
            operator = "+ "
        return rows

    row = [left_span]
    for index, summand_row in enumerate(summand_rows):
        if index > 0:
            row.append(PLUS_SPAN)
        row += summand_row
    row += [EQUALS_SPAN, result_span]
    if len(notes) == 1:
        row += notes
    return wrap_spans(row, canvas, indent, SUMMAND_SEPARATOR)
