"""Translates the expressions of one function call. Unsupported syntax raises TranslationError."""

import ast
import builtins
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, EnumType
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from hillcar_tui.jit.translation import library, scalars, vectors
from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.values import (
    FALSE,
    TRUE,
    FilteredList,
    ScalarType,
    SymbolicScalar,
    SymbolicVector,
    TranslationError,
    get_entries,
    require_scalar,
    require_vector,
    wrap_constant,
)

UNBOUND = object()
"""The value of a local variable that is unassigned, or of no single type, on some path."""


class ExpressionTranslator(ABC):
    def __init__(self, program: SsaProgram, function: FunctionType) -> None:
        self.program = program
        self.function = function
        code = function.__code__
        self.variables: dict[str, Any] = dict.fromkeys((*code.co_varnames, *code.co_cellvars), UNBOUND)

    @abstractmethod
    def call_function(self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Translate the body of a user's function, and return its result."""

    @abstractmethod
    def assign_target(self, target: ast.expr, value: Any) -> None: ...

    def evaluate_expression(self, node: ast.expr) -> Any:
        program = self.program
        program.count_node()
        match node:
            case ast.Constant(value):
                return wrap_constant(value)
            case ast.Name(name):
                return self._load_name(name)
            case ast.Attribute(owner, name):
                return _load_attribute(self.evaluate_expression(owner), name)
            case ast.Subscript(owner, index):
                return self.load_item(self.evaluate_expression(owner), self.evaluate_expression(index))
            case ast.Tuple(items):
                return SymbolicVector([self.evaluate_expression(item) for item in items], tuple)
            case ast.List(items):
                return SymbolicVector(
                    [self.evaluate_expression(item) for item in items], list, program.path_condition
                )
            case ast.ListComp(item, [generator]):
                return self._evaluate_comprehension(item, generator)
            case ast.UnaryOp(ast.Not(), operand):
                return scalars.create_bool(program.emit_not(self.evaluate_condition(operand)))
            case ast.UnaryOp(ast.USub(), operand):
                value = self.evaluate_expression(operand)
                if vectors.is_array(value):
                    return vectors.broadcast_function(
                        program, lambda item: scalars.negate_scalar(program, item), value
                    )
                return scalars.negate_scalar(program, require_scalar(value))
            case ast.BinOp(left, operator, right):
                return self.apply_operator(
                    operator, self.evaluate_expression(left), self.evaluate_expression(right)
                )
            case ast.Compare(left, operators, operands):
                return self._evaluate_comparison(self.evaluate_expression(left), operators, operands)
            case ast.BoolOp(operator, operands):
                return self._evaluate_boolean_operation(operator, operands)
            case ast.IfExp(test, if_true, if_false):
                condition = self.evaluate_condition(test)
                true_value = self._evaluate_guarded_expression(condition, if_true)
                false_value = self._evaluate_guarded_expression(program.emit_not(condition), if_false)
                return vectors.select_value(program, condition, true_value, false_value)
            case ast.Call():
                return self._evaluate_call(node)
        raise TranslationError(f"the expression {ast.unparse(node)[:40]}")

    def evaluate_condition(self, node: ast.expr) -> str:
        value = self.evaluate_expression(node)
        return FALSE if value is None else scalars.emit_truth_test(self.program, require_scalar(value))

    def _evaluate_guarded_expression(self, condition: str, node: ast.expr) -> Any:
        if condition == FALSE:
            return UNBOUND
        with self.program.assume_condition(condition):
            return self.evaluate_expression(node)

    def _load_name(self, name: str) -> Any:
        if name in self.variables:
            if self.variables[name] is UNBOUND:
                raise TranslationError(f"the variable {name}, which may be unassigned or of mixed type")
            return self.variables[name]
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return wrap_constant(cells[name].cell_contents)
        for namespace in (function.__globals__, vars(builtins)):
            if name in namespace:
                return wrap_constant(namespace[name])
        raise TranslationError(f"the undefined name {name}")

    def load_item(self, owner: Any, index: Any) -> Any:
        if type(owner) is dict and type(index) is str and index in owner:
            return wrap_constant(owner[index])
        return vectors.get_item(self.program, require_vector(owner), index)

    def apply_operator(self, operator: ast.AST, left: Any, right: Any) -> Any:
        program = self.program
        match operator:
            case ast.MatMult() if vectors.is_array(left) or vectors.is_array(right):
                return library.call_library_function(program, np.matmul, [left, right], {})
            case ast.Is() | ast.IsNot() if right is None:
                return wrap_constant((left is None) == isinstance(operator, ast.Is))
            case ast.In() | ast.NotIn():
                is_member = self._emit_membership_test(require_scalar(left), right)
                return scalars.create_bool(
                    is_member if type(operator) is ast.In else program.emit_not(is_member)
                )
            case ast.Eq() | ast.NotEq() if type(left) is str and type(right) is str:
                return wrap_constant((left == right) == isinstance(operator, ast.Eq))
        if type(operator) not in scalars.OPERATORS:
            raise TranslationError(f"the operator {type(operator).__name__}")
        symbol, _ = scalars.OPERATORS[type(operator)]
        return vectors.apply_binary_operator(program, symbol, left, right)

    def _emit_membership_test(self, value: SymbolicScalar, sequence: Any) -> str:
        if value.scalar_type is not ScalarType.INT:  # `in` tests identity first, which matters for NaN.
            raise TranslationError("a membership test of a number that is not an integer")
        matches = []
        for is_present, item in get_entries(sequence):
            equality = scalars.apply_operator(self.program, "==", value, require_scalar(item))
            matches.append(self.program.emit_and(is_present, equality.code))
        return self.program.emit_or(*matches)

    def _evaluate_comparison(self, left: Any, operators: list[ast.cmpop], operands: list[ast.expr]) -> Any:
        right = self.evaluate_expression(operands[0])
        result = self.apply_operator(operators[0], left, right)
        if len(operators) == 1:
            return result
        condition = scalars.emit_truth_test(self.program, require_scalar(result))
        with self.program.assume_condition(condition):
            remainder = self._evaluate_comparison(right, operators[1:], operands[1:])
        return vectors.select_value(self.program, condition, remainder, result)

    def _evaluate_boolean_operation(self, operator: ast.boolop, operands: list[ast.expr]) -> Any:
        first = self.evaluate_expression(operands[0])
        if len(operands) == 1:
            return first
        should_evaluate_remainder = scalars.emit_truth_test(self.program, require_scalar(first))
        if isinstance(operator, ast.Or):
            should_evaluate_remainder = self.program.emit_not(should_evaluate_remainder)
        remainder = self._evaluate_guarded_expression(
            should_evaluate_remainder, ast.BoolOp(operator, operands[1:])
        )
        return vectors.select_value(self.program, should_evaluate_remainder, remainder, first)

    def iterate_entries(self, node: ast.expr) -> Iterator[tuple[str, Any]]:
        """Evaluate an iterable now. Its items are read lazily, since a loop's body may modify them."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
            function = self._load_name(node.func.id)
            if function is zip or (function is enumerate and len(node.args) == 1):
                columns = [require_vector(self.evaluate_expression(argument)).items for argument in node.args]
                if function is enumerate:
                    rows: Any = ((wrap_constant(index), item) for index, item in enumerate(columns[0]))
                else:
                    rows = zip(*columns, strict=False)
                return ((TRUE, SymbolicVector(list(row), tuple)) for row in rows)
        sequence = self.evaluate_expression(node)
        if isinstance(sequence, FilteredList):
            return iter(sequence.entries)
        return ((TRUE, item) for item in require_vector(sequence).items)

    def _evaluate_comprehension(
        self, item: ast.expr, generator: ast.comprehension
    ) -> SymbolicVector | FilteredList:
        program = self.program
        source_entries = self.iterate_entries(generator.iter)
        outer_variables = self.variables
        self.variables = dict(outer_variables)
        entries = []
        for is_present, source_item in source_entries:
            with program.assume_condition(is_present):
                self.assign_target(generator.target, source_item)
            for test in generator.ifs:
                with program.assume_condition(is_present):
                    is_present = program.emit_and(is_present, self.evaluate_condition(test))
            if is_present != FALSE:
                entries.append((is_present, self._evaluate_guarded_expression(is_present, item)))
        self.variables = outer_variables
        if all(is_present == TRUE for is_present, _ in entries):
            return SymbolicVector([value for _, value in entries], list, program.path_condition)
        return FilteredList(entries)

    def _evaluate_call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Attribute):
            owner = self.evaluate_expression(node.func.value)
            if isinstance(owner, SymbolicVector) and not node.keywords:
                arguments = [self.evaluate_expression(argument) for argument in node.args]
                return library.call_method(self.program, owner, node.func.attr, arguments)
            function = _load_attribute(owner, node.func.attr)
        else:
            function = self.evaluate_expression(node.func)

        match node.args:
            # These consume a generator at once and completely, so it is equivalent to a list.
            case [ast.GeneratorExp(item, [generator])] if any(
                function is reducer for reducer in (sum, max, min)
            ):
                arguments = [self._evaluate_comprehension(item, generator)]
            case _:
                arguments = [self.evaluate_expression(argument) for argument in node.args]
        keywords = {}
        for keyword in node.keywords:
            if keyword.arg is None:
                raise TranslationError("a call with ** arguments")
            keywords[keyword.arg] = self.evaluate_expression(keyword.value)

        if type(function) is FunctionType and not (function.__module__ or "").startswith("numpy"):
            return self.call_function(function, arguments, keywords)
        return library.call_library_function(self.program, function, arguments, keywords)


def _load_attribute(owner: Any, name: str) -> Any:
    """Read an attribute that is stored, not computed: a property could return another value each time."""
    if vectors.is_array(owner) and name in ("size", "shape"):
        length = len(owner.items)
        return wrap_constant(length if name == "size" else (length,))
    if isinstance(owner, EnumType) and name in owner.__members__:
        return owner.__members__[name]
    if isinstance(owner, Enum) and name == "value":
        return wrap_constant(owner.value)
    if not isinstance(owner, SymbolicScalar | SymbolicVector | FilteredList):
        stored_value = inspect.getattr_static(owner, name, UNBOUND)
        is_tuple_field = isinstance(owner, tuple) and name in getattr(owner, "_fields", ())
        if stored_value is not UNBOUND and (is_tuple_field or isinstance(stored_value, MemberDescriptorType)):
            return wrap_constant(getattr(owner, name))
        is_property = inspect.isdatadescriptor(stored_value)
        if stored_value is not UNBOUND and not is_property and getattr(owner, name) is stored_value:
            return wrap_constant(stored_value)
    raise TranslationError(f"the attribute {name}")
