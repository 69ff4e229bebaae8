"""Finds the syntax tree of a function, and proves that it is the code that Python runs."""

import ast
import linecache
import warnings
from functools import lru_cache
from types import CodeType, FunctionType

from hillcar_tui.common.syntax_trees import parse_module
from hillcar_tui.jit.inlining.source_analysis import get_first_line_number, walk_code_objects
from hillcar_tui.jit.translation.values import TranslationError

FunctionNode = ast.FunctionDef | ast.Lambda


def find_definition(function: FunctionType, rule_source: str) -> FunctionNode:
    """Return the node that compiles to `function`'s code object. A file may have been edited since."""
    code = function.__code__
    file_source = "".join(linecache.getlines(code.co_filename))
    for source in (getattr(function, "source", ""), rule_source, file_source):
        if definition := _index_definitions(source).get(code):
            return definition
    raise TranslationError(f"the function {function.__name__}, whose source is not available")


@lru_cache(16)
def _index_definitions(source: str) -> dict[CodeType, FunctionNode]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Running the file has already shown its warnings.
            tree = parse_module(source)
            # A notebook compiles each statement by itself, which can give other bytecode.
            modules = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            module_codes = [compile(module, "<rule>", "exec", dont_inherit=True) for module in modules]
    except (SyntaxError, ValueError):
        return {}

    nodes: dict[tuple[str, int], list[FunctionNode]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            nodes.setdefault((node.name, get_first_line_number(node)), []).append(node)

    definitions = {}
    for module_code in module_codes:
        for code in walk_code_objects(module_code):
            candidates = nodes.get((code.co_name, code.co_firstlineno), [])
            if len(candidates) == 1:
                definitions[code] = candidates[0]
    return definitions
