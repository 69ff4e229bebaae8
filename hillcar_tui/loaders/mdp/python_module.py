"""Loads an MDP from Python code that defines `start`, `actions(state)` and `outcomes(state, action)`.

Loading a file executes it.
"""

import ast
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.local_imports import allow_local_imports
from hillcar_tui.common.syntax_trees import parse_module
from hillcar_tui.common.user_code import execute_user_module, wrap_user_code_error
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.loaders.mdp.file_settings import format_unused_names
from hillcar_tui.loaders.mdp.python_enumeration import REQUIRED_NAMES, MdpEnumerator
from hillcar_tui.loaders.mdp.python_names import NameUsage, analyse_module, analyse_namespace, read_settings
from hillcar_tui.loaders.mdp.validation import DEFAULT_START, add_summary_notes, apply_start_state

DISCOUNT_NAMES = ("GAMMA", "DISCOUNT")
CONSTANT_EXPRESSION_NODES = (ast.Constant, ast.UnaryOp, ast.BinOp, ast.operator, ast.unaryop)


def read_python_world(
    name: str, source: str, overrides: Mapping[str, Any] | None = None, directory: Path | None = None
) -> TabularWorld:
    """Execute `source` with `overrides` substituted for its parameter values, and build its world.

    The code may import the modules in `directory`.
    """
    overrides = overrides or {}
    try:
        tree = parse_module(source, name)
    except (SyntaxError, ValueError) as error:
        raise wrap_user_code_error(error, name) from None
    parameters = _substitute_parameters(tree, overrides)

    import_context = allow_local_imports(directory) if directory else nullcontext()
    with import_context:
        namespace = execute_user_module(tree, name)
        world = _build_world(name, namespace, analyse_module(tree, namespace))
    world.source = source
    rebuild_world = partial(read_python_world, name, source, directory=directory)
    world.declare_parameters({**parameters, "start": DEFAULT_START}, rebuild_world)
    return apply_start_state(world, overrides.get("start", DEFAULT_START))


def _substitute_parameters(tree: ast.Module, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Write `overrides` into `tree`, and return the value of every parameter.

    A parameter is a top-level upper-case name that is assigned a constant number. Substituting it in the
    syntax tree also updates every value that the code derives from it.
    """
    parameters = {}

    def substitute_value(target: ast.expr, value: ast.expr) -> ast.expr:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            if len(target.elts) == len(value.elts):
                value.elts = list(map(substitute_value, target.elts, value.elts))
            return value
        if not isinstance(target, ast.Name) or not target.id.isupper() or target.id in DISCOUNT_NAMES:
            return value
        default = _evaluate_constant_number(value)
        if default is None:
            return value
        parameter_name = _get_parameter_name(target.id)
        parameters[parameter_name] = overrides.get(parameter_name, default)
        return ast.copy_location(ast.Constant(parameters[parameter_name]), value)

    for node in tree.body:
        if isinstance(node, ast.Assign):
            node.value = substitute_value(node.targets[0], node.value)
        elif isinstance(node, ast.AnnAssign) and node.value:
            node.value = substitute_value(node.target, node.value)
    return parameters


def _get_parameter_name(variable_name: str) -> str:
    """Return `variable_name` in lower case, unless that would collide with a setting or with `start`."""
    lowercase_name = variable_name.lower()
    return variable_name if lowercase_name in (*SETTINGS, "start") else lowercase_name


def _evaluate_constant_number(expression: ast.expr) -> float | None:
    """Return the value of `expression` if it is arithmetic on literals that yields an int or a float."""
    if not all(isinstance(node, CONSTANT_EXPRESSION_NODES) for node in ast.walk(expression)):
        return None
    try:
        value = eval(ast.unparse(expression), {})
    except (ArithmeticError, TypeError):  # Executing the module reports the error with its line number.
        return None
    return value if isinstance(value, int | float) else None


def create_python_world(name: str, source: Any) -> TabularWorld:
    """Build a world from the keys of a dict, or from the attributes of a module or another object."""
    if isinstance(source, Mapping):
        namespace = {str(key): value for key, value in source.items()}
    else:
        namespace = {key: getattr(source, key) for key in dir(source)}
    is_plain_dict = isinstance(source, Mapping) and "__name__" not in namespace
    return _build_world(name, namespace, analyse_namespace(namespace, should_report_all=is_plain_dict))


def _build_world(name: str, namespace: Mapping[str, Any], usage: NameUsage) -> TabularWorld:
    _validate_interface(name, namespace)
    try:
        settings, setting_names = read_settings(namespace, usage)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None

    enumerator = MdpEnumerator(name, namespace)
    try:
        world = enumerator.build_world()
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        code = getattr(namespace["outcomes"], "__code__", None)
        file_name = code.co_filename if code else name
        message = f"{wrap_user_code_error(error, file_name)}{enumerator.format_location()}"
        if "unhashable" in str(error):
            message += "; each state and action must be a number, a string or a tuple"
        raise BadInput(message) from None

    world.settings = settings
    used_names = {*setting_names, *enumerator.used_names}
    unused_names = [key for key in usage.unused_names if key not in used_names]
    add_summary_notes(world, format_unused_names("variable", unused_names))
    return world


def _validate_interface(name: str, namespace: Mapping[str, Any]) -> None:
    for key in REQUIRED_NAMES:
        is_defined = key in namespace if key == "start" else callable(namespace.get(key))
        if not is_defined:
            interface = "start, actions(state) and outcomes(state, action)"
            raise BadInput(f"{name}: {key} is not defined; a world must define {interface}")
