"""Explains a user's rule by tracing it: each executed statement becomes an equation with its values."""

import ast
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.syntax_trees import parse_expression, parse_module
from hillcar_tui.core.equations import Equation, ExplanationLine, LineRole, TableEntry, Term, TermRole

MAX_TRACE_LINES = 12
MAX_RESULT_LENGTH = 60

Namespace = dict[str, Any]


class ExecutedStatement(NamedTuple):
    statement: ast.stmt
    namespace: Namespace
    """The globals and locals immediately before the statement ran."""


def trace_rule(
    function: Callable[..., Any], source: str, arguments: Namespace, next_state: int | None
) -> list[ExplanationLine]:
    """Call `function(**arguments)` under a tracer, and return a line for each executed statement.

    The result is empty if `source` is empty.
    """
    executed_statements = _record_executed_statements(function, source, arguments)
    is_truncated = len(executed_statements) > MAX_TRACE_LINES
    if is_truncated:
        executed_statements = [*executed_statements[: MAX_TRACE_LINES - 1], executed_statements[-1]]

    lines: list[ExplanationLine] = []
    for statement, namespace in executed_statements:
        with suppress(Exception), np.errstate(all="ignore"):
            lines.append(_build_statement_equation(statement, namespace, next_state))
    if is_truncated:
        lines.insert(-1, "…")
    return lines


def _record_executed_statements(
    function: Callable[..., Any], source: str, arguments: Namespace
) -> list[ExecutedStatement]:
    statements_by_line = _index_statements_by_line(source)
    executed_statements: list[ExecutedStatement] = []

    def trace_frame(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code is not function.__code__:
            return None
        statement = statements_by_line.get(frame.f_lineno)
        # A statement that spans several lines has a line event for each.
        is_repeated = bool(executed_statements) and executed_statements[-1].statement is statement
        if event == "line" and statement is not None and not is_repeated:
            executed_statements.append(
                ExecutedStatement(statement, function.__globals__ | _copy_locals(frame))
            )
        return trace_frame

    previous_tracer = sys.gettrace()
    sys.settrace(trace_frame)
    try:
        with suppress(Exception), np.errstate(all="ignore"):
            function(**arguments)
    finally:
        sys.settrace(previous_tracer)
    return executed_statements


def _copy_locals(frame: FrameType) -> Namespace:
    """Return the frame's locals. Arrays are copied, since a later statement may mutate them."""
    return {
        name: np.copy(value) if isinstance(value, np.ndarray) else value
        for name, value in frame.f_locals.items()
    }


@lru_cache(4)
def _index_statements_by_line(source: str) -> dict[int, ast.stmt]:
    """Map line numbers to the statements that have a value. `source` must keep its file's line numbers."""
    statements_by_line: dict[int, ast.stmt] = {}
    with suppress(SyntaxError):
        for node in ast.walk(parse_module(textwrap.dedent(source))):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.If):
                last_line = node.test.end_lineno if isinstance(node, ast.If) else node.end_lineno
                for line_number in range(node.lineno, (last_line or node.lineno) + 1):
                    statements_by_line[line_number] = node
    return statements_by_line


def _split_statement(statement: Any) -> tuple[str, Any]:
    """Return the left side of a statement's equation as text, and its right side as an expression node."""
    match statement:
        case ast.If(test):
            return "is", test
        case ast.Return(value):
            return "return", value
        case ast.AugAssign(target, operator, value):
            target_text = ast.unparse(target)
            return target_text, ast.BinOp(parse_expression(target_text).body, operator, value)
        case ast.Assign(targets, value):
            return ast.unparse(targets[0]), value
        case _:
            return ast.unparse(statement.target), statement.value


def _build_statement_equation(statement: ast.stmt, namespace: Namespace, next_state: int | None) -> Equation:
    """Convert `statement` to an equation, with the values in `namespace`."""
    name, expression = _split_statement(statement)
    expression_text = ast.unparse(expression)
    result = eval(expression_text, namespace)
    parts = _split_into_terms(expression_text, namespace, next_state)
    if isinstance(statement, ast.If):
        return Equation(name, (*parts, "?"), "yes" if result else "no", separator="")

    if len(parts) == 1 and isinstance(parts[0], Term) and parts[0].entry is None:
        parts = (expression_text,)  # The term's value would only repeat the result.
    if isinstance(statement, ast.Return):
        return Equation(name, parts, _format_result(result), role=LineRole.RETURN, separator="")
    return Equation(name, parts, _format_result(result))


def _format_result(result: Any) -> float | str:
    if _is_number(result):
        return float(result)
    return " ".join(str(result).split())[:MAX_RESULT_LENGTH]


def _split_into_terms(
    expression_text: str, namespace: Namespace, next_state: int | None
) -> tuple[str | Term, ...]:
    """Return the terms of an expression, and the non-empty text between them."""
    expression = parse_expression(expression_text).body
    encoded_text = expression_text.encode()  # A node's column offsets count UTF-8 bytes.
    parts: list[str | Term] = []
    offset = 0
    for node, term in _iterate_terms(expression, namespace, next_state):
        parts.append(encoded_text[offset : node.col_offset].decode())
        parts.append(term)
        offset = node.end_col_offset or offset
    parts.append(encoded_text[offset:].decode())
    return tuple(part for part in parts if part != "")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def _is_term_candidate(node: ast.expr, namespace: Namespace) -> bool:
    """Return whether `node` is a lookup, or a call with no scalar argument, such as max(q_next)."""
    if isinstance(node, ast.Call):
        return not any(_is_number(_evaluate_node(argument, namespace)) for argument in node.args)
    return isinstance(node, ast.Name | ast.Subscript | ast.Attribute)


def _iterate_terms(
    node: ast.expr, namespace: Namespace, next_state: int | None
) -> Iterator[tuple[ast.expr, Term]]:
    """Yield the subexpressions that are displayed as one number, such as q[a], from left to right."""
    value: Any = None
    if _is_term_candidate(node, namespace):
        value = _evaluate_node(node, namespace)
    if _is_number(value):
        is_reward = isinstance(node, ast.Name) and node.id == "r"
        term = Term(
            symbol=ast.unparse(node),
            value=float(value),
            entry=_find_read_entry(node, value, namespace, next_state),
            role=TermRole.REWARD if is_reward else TermRole.OTHER,
        )
        yield node, term
    elif not isinstance(node, ast.GeneratorExp | ast.ListComp | ast.Lambda):
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        for child in sorted(children, key=lambda child: child.col_offset):
            yield from _iterate_terms(child, namespace, next_state)


def _evaluate_node(node: ast.expr, namespace: Namespace) -> Any:
    """Return the value of `node`, or None if it raises, as the untaken branch of a conditional may."""
    with suppress(Exception):
        return eval(ast.unparse(node), namespace)
    return None


def _find_read_entry(
    node: ast.expr, value: object, namespace: Namespace, next_state: int | None
) -> TableEntry | None:
    """Return the entry of Q(s′,·) that a term such as max(q_next) read, or None if it read none."""
    has_q_next_reference = any(
        isinstance(child, ast.Name) and child.id == "q_next" for child in ast.walk(node)
    )
    if not has_q_next_reference or next_state is None:
        return None
    q_next = namespace["q_next"]
    if isinstance(node, ast.Subscript):
        index = _evaluate_node(node.slice, namespace)
        if isinstance(index, int | np.integer):
            return TableEntry(next_state, int(index) % len(q_next))
    matching_actions = np.flatnonzero(np.asarray(q_next) == value)
    if len(matching_actions) == 0:
        return None
    return TableEntry(next_state, int(matching_actions[-1]))
