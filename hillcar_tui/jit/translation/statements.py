"""Translates the statements of one function call. Loops are unrolled, and branches become selections."""

import ast
import inspect
import math
from pathlib import PurePath
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.signatures import get_signature
from hillcar_tui.jit.translation import vectors
from hillcar_tui.jit.translation.expressions import UNBOUND, ExpressionTranslator
from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.source import find_definition
from hillcar_tui.jit.translation.values import (
    FALSE,
    SymbolicScalar,
    SymbolicVector,
    TranslationError,
    require_scalar,
    require_vector,
    wrap_constant,
)

IMPORTABLE_MODULES = {"math": math, "numpy": np}
"""A function may import these itself, because importing them again has no side effect."""
UNSUPPORTED_CODE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR


class PathState(NamedTuple):
    """The local variables at the end of one control-flow path, and the condition for taking that path."""

    condition: str
    variables: dict[str, Any]


def translate_call(
    program: SsaProgram,
    function: FunctionType,
    arguments: list[Any],
    keywords: dict[str, Any],
    rule_source: str,
    callers: tuple[FunctionType, ...] = (),
) -> Any:
    """Translate a call of a user's function, and return its symbolic result."""
    if function in callers:
        raise TranslationError("recursion")
    if function.__code__.co_flags & UNSUPPORTED_CODE_FLAGS or "__signature__" in vars(function):
        raise TranslationError("a generator, or a function with *args such as print")
    definition = find_definition(function, rule_source)
    # A `global` statement applies to the whole function, even from a branch that is never taken.
    if any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(definition)):
        raise TranslationError("a global statement")

    signature = get_signature(function, follow_wrapped=False)
    try:
        bound_arguments = signature.bind(*arguments, **keywords).arguments
    except TypeError:
        raise TranslationError(f"these arguments of {function.__name__}") from None
    translator = _FunctionTranslator(program, function, rule_source, (*callers, function))
    for name, parameter in signature.parameters.items():
        if name in bound_arguments:
            translator.variables[name] = bound_arguments[name]
        else:
            translator.variables[name] = wrap_constant(parameter.default)

    if isinstance(definition, ast.Lambda):
        return translator.evaluate_expression(definition.body)
    return translator.translate_body(definition.body)


class _FunctionTranslator(ExpressionTranslator):
    def __init__(
        self, program: SsaProgram, function: FunctionType, rule_source: str, callers: tuple[FunctionType, ...]
    ) -> None:
        super().__init__(program, function)
        self._rule_source = rule_source
        self._callers = callers
        self._returns: list[tuple[str, Any]] = []
        self._breaks: list[PathState] = []
        self._continues: list[PathState] = []

    def call_function(self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        return translate_call(self.program, function, arguments, keywords, self._rule_source, self._callers)

    def translate_body(self, body: list[ast.stmt]) -> Any:
        program = self.program
        entry_condition = program.path_condition
        self._execute_block(body)
        if program.path_condition != FALSE:
            self._returns.append((program.path_condition, None))
        program.path_condition = entry_condition
        if not self._returns:
            raise TranslationError(f"the function {self.function.__name__}, which never returns")
        _, result = self._returns.pop()
        for condition, value in reversed(self._returns):
            result = vectors.select_value(program, condition, value, result)
        return result

    def _execute_block(self, body: list[ast.stmt]) -> None:
        for node in body:
            if self.program.path_condition == FALSE:
                return
            try:
                self._execute_statement(node)
            except TranslationError as error:
                file_name = PurePath(self.function.__code__.co_filename).name
                error.location = error.location or f"{file_name}, line {node.lineno}"
                raise

    def _execute_statement(self, node: ast.stmt) -> None:
        program = self.program
        program.count_node()
        match node:
            case ast.Pass() | ast.AnnAssign(ast.Name(), _, None):
                pass
            case ast.Expr(expression):
                self.evaluate_expression(expression)
            case ast.Assign(targets, expression):
                value = self.evaluate_expression(expression)
                for target in targets:
                    self.assign_target(target, value)
            case ast.AnnAssign(ast.Name() as target, _, ast.expr() as expression):
                self.assign_target(target, self.evaluate_expression(expression))
            case ast.AugAssign(target, operator, expression):
                self._execute_augmented_assignment(target, operator, expression)
            case ast.If(test, if_true, if_false):
                self._execute_branches(self.evaluate_condition(test), if_true, if_false)
            case ast.For(target, iterable, body, []):
                self._execute_loop(target, iterable, body)
            case ast.Return(expression):
                result = self.evaluate_expression(expression) if expression else None
                self._returns.append((self._leave_path().condition, result))
            case ast.Break():
                self._breaks.append(self._leave_path())
            case ast.Continue():
                self._continues.append(self._leave_path())
            case ast.Assert(test) if __debug__:
                program.record_failure(program.emit_not(self.evaluate_condition(test)))
            case ast.Raise():
                program.record_failure()
                self._leave_path()
            case ast.Import([ast.alias(name, alias)]) if name in IMPORTABLE_MODULES:
                self.variables[alias or name] = IMPORTABLE_MODULES[name]
            case _:
                raise TranslationError(f"the statement {ast.unparse(node).splitlines()[0][:40]}")

    def assign_target(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(targets) if len(require_vector(value).items) == len(targets):
                for item_target, item in zip(targets, list(value.items), strict=True):
                    self.assign_target(item_target, item)
            case ast.Subscript(owner, index):
                self._store_item(
                    require_vector(self.evaluate_expression(owner)), self.evaluate_expression(index), value
                )
            case _:
                raise TranslationError(f"an assignment to {ast.unparse(target)[:40]}")

    def _store_item(self, vector: SymbolicVector, index: Any, value: Any) -> None:
        if vectors.is_boolean_mask(vector, index):
            vectors.set_items(self.program, vector, require_scalar(value), mask=index)
        else:
            vectors.set_item(self.program, vector, index, value)

    def _execute_augmented_assignment(
        self, target: ast.expr, operator: ast.operator, expression: ast.expr
    ) -> None:
        if isinstance(target, ast.Subscript):
            vector = require_vector(self.evaluate_expression(target.value))
            index = self.evaluate_expression(target.slice)
            if vectors.is_boolean_mask(vector, index):
                old_values = SymbolicVector(list(vector.items), np.ndarray)
                mask = SymbolicVector(list(index.items), np.ndarray)
                new_values = self.apply_operator(
                    operator, old_values, require_scalar(self.evaluate_expression(expression))
                )
                vectors.set_items(self.program, vector, new_values, mask)
            else:
                old_item = require_scalar(self.load_item(vector, index))
                new_item = self.apply_operator(operator, old_item, self.evaluate_expression(expression))
                vectors.set_item(self.program, vector, index, new_item)
            return

        old_value = self.evaluate_expression(target)
        new_value = self.apply_operator(operator, old_value, self.evaluate_expression(expression))
        if isinstance(old_value, SymbolicScalar):
            self.assign_target(target, new_value)
        elif isinstance(target, ast.Name) and vectors.is_array(old_value):
            vectors.set_items(self.program, old_value, require_vector(new_value))
        else:
            raise TranslationError("an augmented assignment to a list")

    def _leave_path(self) -> PathState:
        state = PathState(self.program.path_condition, self.variables)
        self.program.path_condition = FALSE
        return state

    def _enter_path(self, state: PathState, condition: str) -> str:
        self.program.path_condition = self.program.emit_and(state.condition, condition)
        self.variables = dict(state.variables)
        return self.program.path_condition

    def _join_paths(self, states: list[PathState]) -> None:
        """Continue from whichever of the mutually exclusive `states` was reached."""
        states = [state for state in states if state.condition != FALSE]
        self.program.path_condition = self.program.emit_or(*(state.condition for state in states))
        if not states:
            return
        self.variables = dict(states[-1].variables)
        for state in states[:-1]:
            for name, value in self.variables.items():
                try:
                    value = vectors.select_value(self.program, state.condition, state.variables[name], value)
                except TranslationError:
                    value = UNBOUND  # This matters only if the variable is read later.
                self.variables[name] = value

    def _execute_branches(self, condition: str, if_true: list[ast.stmt], if_false: list[ast.stmt]) -> None:
        entry = self._leave_path()
        exits = []
        has_jump = False
        for branch_condition, body in ((condition, if_true), (self.program.emit_not(condition), if_false)):
            path_condition = self._enter_path(entry, branch_condition)
            self._execute_block(body)
            has_jump |= self.program.path_condition != path_condition
            exits.append(self._leave_path())
        self._join_paths(exits)
        if not has_jump:
            self.program.path_condition = entry.condition

    def _execute_loop(self, target: ast.expr, iterable: ast.expr, body: list[ast.stmt]) -> None:
        outer_breaks = self._breaks
        outer_continues = self._continues
        self._breaks = []
        for is_present, item in self.iterate_entries(iterable):
            if self.program.path_condition == FALSE:
                break
            entry = self._leave_path()
            self._enter_path(entry, self.program.emit_not(is_present))
            self._continues = [self._leave_path()]
            if self._enter_path(entry, is_present) != FALSE:
                self.assign_target(target, item)
                self._execute_block(body)
            self._join_paths([*self._continues, self._leave_path()])
        self._join_paths([*self._breaks, self._leave_path()])
        self._breaks = outer_breaks
        self._continues = outer_continues
