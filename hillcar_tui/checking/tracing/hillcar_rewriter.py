"""Makes each statement of the form `a[b] = c` report what it writes. It runs in the child process."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

IN_PLACE_OPERATORS = {ast.Add: "iadd", ast.Sub: "isub", ast.Mult: "imul", ast.Div: "itruediv"}
STATEMENT_TEMPLATE = """
if __hillcar__.is_site_disabled[{site}]:
    ORIGINAL_STATEMENT
else:
    __hillcar__.write_item({site}, {arguments})
"""
ASSIGN_ARGUMENTS = "VALUE, CONTAINER, KEY"
AUGMENTED_ASSIGN_ARGUMENTS = (
    "__hillcar__.operator.{operator}((__container__ := CONTAINER)[(__key__ := KEY)], VALUE), "
    "__container__, __key__"
)
TARGET_TEMPLATE = "__hillcar__.TracedTarget(__hillcar__, {site}, CONTAINER)"
"""In the templates, `__hillcar__` is the `WriteTracer`, and upper-case names are placeholders."""


class PlaceholderSubstituter(ast.NodeTransformer):
    """Replaces the placeholder names in a parsed template with expressions from the script."""

    def __init__(self, expressions: dict[str, ast.expr]) -> None:
        self._expressions = expressions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._expressions.get(node.id, node)


class AssignmentRewriter(ast.NodeTransformer):
    """Rewrites a script's assignments. Each keeps its semantics, its evaluation order and its line number."""

    def __init__(self, add_site: Callable[[str, int, str], int], file_name: str, source: str) -> None:
        self._add_site = add_site
        self._file_name = file_name
        self._source_lines = source.split("\n")
        self._compiled_definitions: set[ast.AST] = set()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Module):
            self._compiled_definitions = _find_compiled_definitions(node)
        if node in self._compiled_definitions:  # numba cannot compile a rewritten statement.
            return node
        return super().visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if len(node.targets) == 1 and isinstance(node.targets[0], ast.Subscript):
            return self._instrument_statement(node, node.targets[0], ASSIGN_ARGUMENTS)
        for target_group in node.targets:
            for target in _list_elements(target_group):
                if isinstance(target, ast.Subscript) and _should_trace(node, target):
                    source = TARGET_TEMPLATE.format(site=self._register_site(node))
                    target.value = _expand_template(source, node, {"CONTAINER": target.value}).value
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        operator_name = IN_PLACE_OPERATORS.get(type(node.op))
        if operator_name is None or not isinstance(node.target, ast.Subscript):
            return node
        arguments = AUGMENTED_ASSIGN_ARGUMENTS.format(operator=operator_name)
        return self._instrument_statement(node, node.target, arguments)

    def _register_site(self, node: ast.stmt) -> int:
        text = " ".join(line.strip() for line in self._source_lines[node.lineno - 1 : node.end_lineno])
        return self._add_site(self._file_name, node.lineno, text)

    def _instrument_statement(
        self, node: ast.Assign | ast.AugAssign, target: ast.Subscript, arguments: str
    ) -> ast.stmt:
        if not _should_trace(node, target):
            return node
        source = STATEMENT_TEMPLATE.format(site=self._register_site(node), arguments=arguments)
        expressions = {"VALUE": node.value, "CONTAINER": target.value, "KEY": target.slice}
        statement = _expand_template(source, node, expressions)
        statement.body = [node]
        return statement


def _expand_template(source: str, original: ast.stmt, expressions: dict[str, ast.expr]) -> Any:
    """Parse the statement `source` at the location of `original`, and substitute `expressions` into it."""
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, original)
    return PlaceholderSubstituter(expressions).visit(statement)


def _find_compiled_definitions(module: ast.Module) -> set[ast.AST]:
    """Return the functions and classes that numba may compile.

    A wrapper is a decorator, or a callable that receives the definition by name. Any wrapper counts in a
    module that imports numba, since it may be an alias. Elsewhere, its name must contain "jit".
    """
    nodes = list(ast.walk(module))
    has_numba_import = any(map(_is_numba_import, nodes))

    def may_compile_definition(wrapper: ast.expr) -> bool:
        return has_numba_import or "jit" in ast.unparse(wrapper)

    wrapped_names = {
        argument.id
        for node in nodes
        if isinstance(node, ast.Call)
        for argument in node.args
        if isinstance(argument, ast.Name) and may_compile_definition(node.func)
    }
    return {
        node
        for node in nodes
        if isinstance(node, (ast.FunctionDef, ast.ClassDef))
        and (node.name in wrapped_names or any(map(may_compile_definition, node.decorator_list)))
    }


def _is_numba_import(node: ast.AST) -> bool:
    if isinstance(node, ast.Import):
        module_names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        module_names = [node.module or ""]
    else:
        return False
    return any(name.partition(".")[0] == "numba" for name in module_names)


def _list_elements(node: ast.expr) -> list[ast.expr]:
    """Return the elements of a tuple or list display, or else `node` alone."""
    return getattr(node, "elts", [node])


def _should_trace(node: ast.Assign | ast.AugAssign, target: ast.Subscript) -> bool:
    """Return whether `node` writes one entry. A constant value only initialises or counts, so is skipped."""
    if isinstance(node.value, ast.Constant):
        return False
    return not any(isinstance(index, ast.Slice) for index in _list_elements(target.slice))
