"""Finds a function's syntax tree, and normalizes it for inlining."""

import ast
import linecache
from collections.abc import Iterator
from functools import cache
from inspect import CO_GENERATOR
from types import CodeType, FunctionType
from typing import NamedTuple

from hillcar_tui.common.syntax_trees import parse_expression, parse_module

LoopNode = ast.For | ast.While
RESULT_VARIABLE = "_result"
RETURNED_FLAG = "_returned"
"""These two synthetic variables replace a `return` inside a loop."""


class InliningError(Exception):
    """A function cannot be inlined, so its call remains."""


class FunctionAnalysis(NamedTuple):
    body: list[ast.stmt]
    """The function's statements, rewritten so that no loop contains a `return`."""
    mutable_names: set[str]
    """The locals that need a variable. Any other local is an alias of the value assigned to it."""


def is_package_function(function: FunctionType) -> bool:
    return (function.__module__ or "").startswith("hillcar_tui.")


def analyze_function(function: FunctionType) -> FunctionAnalysis:
    """Analyze `function`. Raise InliningError if it is variadic, is a generator, or has no source."""
    code = function.__code__
    return _analyze_code(code, code.co_filename, getattr(function, "source", None))


@cache
def _analyze_code(code: CodeType, path: str, lambda_source: str | None) -> FunctionAnalysis:
    node: ast.AST | None
    if lambda_source:
        node = parse_expression(lambda_source).body
    else:
        node = _index_function_nodes(path).get(code)
    if not isinstance(node, ast.FunctionDef | ast.Lambda) or node.args.vararg or node.args.kwarg:
        raise InliningError
    if code.co_flags & CO_GENERATOR:
        raise InliningError

    body = _hoist_returns([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
    parameter_names = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    local_names = {*code.co_varnames, RESULT_VARIABLE, RETURNED_FLAG}
    return FunctionAnalysis(body, local_names.intersection(_iterate_mutable_names(body, parameter_names)))


@cache
def _index_function_nodes(path: str) -> dict[CodeType, ast.AST]:
    """Index the functions in `path` by code object, so that one edited since its import is not found."""
    try:
        source = "".join(linecache.getlines(path))
        tree = parse_module(source)
        module_code = compile(tree, path, "exec", dont_inherit=True)
    except SyntaxError:
        return {}
    nodes_by_location = {
        (node.name, get_first_line_number(node)): node for node in _iterate_function_nodes(tree.body)
    }
    nodes_by_code: dict[CodeType, ast.AST] = {}
    for code in walk_code_objects(module_code):
        location = (code.co_name, code.co_firstlineno)
        if location in nodes_by_location:
            nodes_by_code[code] = nodes_by_location[location]
    return nodes_by_code


def get_first_line_number(node: ast.FunctionDef) -> int:
    """Return the `co_firstlineno` of `node`, which is the line of its first decorator, if any."""
    if node.decorator_list:
        return node.decorator_list[0].lineno
    return node.lineno


def _iterate_function_nodes(body: list[ast.stmt]) -> Iterator[ast.FunctionDef]:
    for node in body:
        if isinstance(node, ast.FunctionDef):
            yield node
        for block in _get_child_blocks(node):
            yield from _iterate_function_nodes(block)


def walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and every code object that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code_objects(constant)


def contains_statement(body: list[ast.stmt], *statement_types: type[ast.stmt]) -> bool:
    """Return whether `body` has a statement of any of `statement_types`, at any depth."""
    for node in body:
        if isinstance(node, statement_types):
            return True
        if any(contains_statement(block, *statement_types) for block in _get_child_blocks(node)):
            return True
    return False


def _get_child_blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    blocks = [getattr(node, name) for name in ("body", "orelse") if hasattr(node, name)]
    return blocks + [handler.body for handler in getattr(node, "handlers", ())]


def _hoist_returns(body: list[ast.stmt], is_in_loop: bool = False) -> list[ast.stmt]:
    """Replace each `return` in a loop with code that stores the result and breaks out of every loop."""
    new_body: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Return) and is_in_loop:
            result = ast.unparse(node.value) if node.value else "None"
            new_body += parse_module(f"{RESULT_VARIABLE} = {result}; {RETURNED_FLAG} = True; break").body
            continue
        is_returning_loop = isinstance(node, LoopNode) and contains_statement(node.body, ast.Return)
        for block in _get_child_blocks(node):
            block[:] = _hoist_returns(block, is_in_loop or isinstance(node, LoopNode))
        if is_returning_loop:
            exit_statement = "break" if is_in_loop else f"return {RESULT_VARIABLE}"
            new_body += parse_module(f"{RETURNED_FLAG} = False").body
            new_body.append(node)
            new_body += parse_module(f"if {RETURNED_FLAG}: {exit_statement}").body
        else:
            new_body.append(node)
    return new_body


def _iterate_mutable_names(body: list[ast.stmt], outer_names: set[str]) -> Iterator[str]:
    """Yield each name that `body` rebinds, or reads outside the block that binds it.

    `outer_names` are bound on entry to `body`.
    """
    bound_names = set(outer_names)
    for node in body:
        expressions = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        name_nodes = [
            child
            for expression in expressions
            for child in ast.walk(expression)
            if isinstance(child, ast.Name)
        ]
        loaded_names = {name.id for name in name_nodes if isinstance(name.ctx, ast.Load)}
        stored_names = {name.id for name in name_nodes if isinstance(name.ctx, ast.Store)}
        yield from loaded_names - bound_names
        if isinstance(node, ast.AugAssign):
            yield from stored_names
        else:
            yield from stored_names & bound_names
        for block in _get_child_blocks(node):
            yield from _iterate_mutable_names(block, bound_names | stored_names)
        if not isinstance(node, ast.For):
            bound_names |= stored_names
