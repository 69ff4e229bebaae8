"""Decides which names of a Python world are settings, which belong to its model, and which go unused."""

import ast
from collections.abc import Iterable, Mapping
from numbers import Number
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.settings import SETTINGS, WORLD_FILE_SETTING_NAMES
from hillcar_tui.jit.inlining.source_analysis import walk_code_objects
from hillcar_tui.loaders.mdp.file_settings import BETA_NAMES, FileSettings, get_setting_name

INTERFACE_NAMES = ("start", "actions", "outcomes", "states", "goal", "parts", "policies", "note")
UNAMBIGUOUS_GAMMA_NAMES = ("gamma", "GAMMA", "DISCOUNT", "γ")
"""These set γ even if the model reads them, as a shaping reward does."""
MDP_WORDS = ("reward", "terminal", "transition", "horizon", "goal", "start", "initial", "done", "absorbing")
"""A name that contains one of these was probably meant to define part of the MDP."""
DefinitionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class NameUsage(NamedTuple):
    model_names: frozenset[str]
    """The names that the model's code may read."""
    unused_names: tuple[str, ...]
    """The names to report, unless they turn out to be settings."""


def analyse_module(tree: ast.Module, namespace: Mapping[str, Any]) -> NameUsage:
    """Find the name usage of a world's file, given its syntax `tree` and the `namespace` that it defined."""
    definitions = {node.name: node for node in tree.body if isinstance(node, DefinitionNode)}
    statements = [
        node for node in tree.body if not isinstance(node, DefinitionNode) and not _is_main_guard(node)
    ]
    model_names = set(_find_names(statements, ast.Load))
    pending_names = [*INTERFACE_NAMES, *model_names]
    while pending_names:
        if definition := definitions.pop(pending_names.pop(), None):
            found_names = _find_names([definition], ast.Load)
            model_names.update(found_names)
            pending_names.extend(found_names)

    loaded_names = set(_find_names([tree], ast.Load))
    assignments = [node for node in statements if isinstance(node, ast.Assign | ast.AnnAssign)]
    unread_names = set(_find_names(assignments, ast.Store)) - loaded_names
    defined_names = {*definitions, *_find_names(statements, ast.Store)}
    unused_names = [
        name
        for name in _get_candidate_names(namespace, model_names)
        if name in unread_names or (name in defined_names and _is_mdp_name(name))
    ]
    return NameUsage(frozenset(model_names), tuple(unused_names))


def analyse_namespace(namespace: Mapping[str, Any], *, should_report_all: bool) -> NameUsage:
    """Find the name usage of an object or a dict, from its functions' bytecode.

    Unless `should_report_all` is set, only names that suggest a setting or a part of an MDP count as unused.
    """
    model_names: set[str] = set()
    for value in namespace.values():
        code = getattr(value, "__code__", None)
        if code and code.co_name != "__init__":  # A constructor names the attributes that it writes.
            model_names.update(name for nested in walk_code_objects(code) for name in nested.co_names)
    candidates = _get_candidate_names(namespace, model_names)
    unused_names = [name for name in candidates if should_report_all or _is_mdp_name(name)]
    return NameUsage(frozenset(model_names), tuple(unused_names))


def _is_discount_name(name: str, model_names: frozenset[str]) -> bool:
    """Return whether `name` may set γ. A β that the model reads is one of its own parameters."""
    return get_setting_name(name, is_beta_gamma_alias=name not in model_names) == "gamma"


def read_settings(namespace: Mapping[str, Any], usage: NameUsage) -> tuple[dict[str, Any], list[str]]:
    """Return the settings that `namespace` gives, and the names that gave them."""
    variables = {name: value for name, value in namespace.items() if _is_variable(name, value)}
    source_names = _select_gamma_names(variables, usage.model_names)
    for name, value in variables.items():
        setting_name = get_setting_name(name)
        # An upper-case name is a parameter of the model.
        if setting_name in (None, "gamma") or name.isupper() or not _is_scalar(value):
            continue
        if name in WORLD_FILE_SETTING_NAMES or name not in usage.model_names:
            source_names.append(name)
    settings = FileSettings(is_beta_gamma_alias=True)
    for name in source_names:
        settings.add_value(name, variables[name])
    return settings.values, source_names


def _select_gamma_names(variables: Mapping[str, Any], model_names: frozenset[str]) -> list[str]:
    names = [name for name in variables if _is_discount_name(name, model_names)]
    beta_names = [name for name in names if name.lower() in BETA_NAMES]
    shared_names = [name for name in names if name in model_names]
    unambiguous_names = [name for name in UNAMBIGUOUS_GAMMA_NAMES if name in names]
    dedicated_names = [name for name in names if name not in (*beta_names, *shared_names)]
    if unambiguous_names or dedicated_names:
        return [*unambiguous_names[:1], *dedicated_names]
    for name in shared_names:
        if _is_in_unit_interval(variables[name]):
            raise BadInput(
                f"{name} = {variables[name]} could be γ or a value of the model, which reads it; "
                f"add gamma = {name}, or another value of gamma"
            )
    return [name for name in beta_names if _is_in_unit_interval(variables[name])]


def _get_candidate_names(namespace: Mapping[str, Any], model_names: set[str]) -> list[str]:
    return [
        name
        for name, value in namespace.items()
        if not (name in model_names or name.startswith("_") or isinstance(value, ModuleType | type))
    ]


def _is_mdp_name(name: str) -> bool:
    lower_name = name.lower()
    if lower_name in (*SETTINGS, *INTERFACE_NAMES) or get_setting_name(name, is_beta_gamma_alias=True):
        return True
    return any(word in lower_name for word in MDP_WORDS)


def _is_variable(name: str, value: Any) -> bool:
    return not (name.startswith("_") or callable(value) or isinstance(value, ModuleType))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Number | str) or (isinstance(value, np.ndarray) and value.size == 1)


def _is_in_unit_interval(value: Any) -> bool:
    return _is_scalar(value) and not isinstance(value, str | complex) and bool(0 <= value <= 1)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in _find_names([node.test], ast.Load)


def _find_names(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> list[str]:
    return [
        child.id
        for node in nodes
        for child in ast.walk(node)
        if isinstance(child, ast.Name) and isinstance(child.ctx, context)
    ]
