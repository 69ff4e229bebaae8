"""Partially evaluates expressions: constants are folded, and code is generated for the remainder."""

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from hillcar_tui.jit.inlining.code_builder import (
    CodeBlock,
    CodeBuilder,
    SymbolicValue,
    copy_common_layout,
    is_number,
)
from hillcar_tui.jit.inlining.source_analysis import InliningError

OPERATOR_SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.BitOr: "|", ast.BitXor: "^", ast.BitAnd: "&"},
    **{ast.UAdd: "+", ast.USub: "-", ast.Invert: "~", ast.Not: "not ", ast.And: "and", ast.Or: "or"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
}
PURE_BUILTINS = (abs, bool, float, int, max, min, range)
DEFERRED_ERRORS = (AttributeError, LookupError, TypeError, ValueError)
"""If inlining a function raises one of these, the call remains, so that it raises only if it is executed."""


class ExpressionInliner(ABC):
    """Partially evaluates the expressions in one call of `function`."""

    def __init__(self, builder: CodeBuilder, function: FunctionType) -> None:
        self.builder = builder
        self.function = function
        self.locals: dict[str, Any] = {}

    @abstractmethod
    def inline_call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Emit the body of `function` and return its result, or raise InliningError."""

    def evaluate_expression(self, node: ast.expr | None) -> Any:
        """Return the value of `node`, and emit any lines that must precede it."""
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._load_name(name)
            case ast.Attribute(owner, name):
                return self._load_attribute(self.evaluate_expression(owner), name)
            case ast.Subscript(owner, ast.Slice(lower, upper, step)):
                container, *bounds = self.evaluate_operands([owner, lower, upper, step])
                return self.load_item(container, slice(*bounds))
            case ast.Subscript(owner, index):
                return self.load_item(*self.evaluate_operands([owner, index]))
            case ast.Tuple(items):
                return tuple(self.evaluate_operands(items))
            case ast.UnaryOp(operator, operand):
                template = f"({OPERATOR_SYMBOLS[type(operator)]}{{}})"
                return self.apply_template(template, self.evaluate_expression(operand))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATOR_SYMBOLS:
                template = f"({{}} {OPERATOR_SYMBOLS[type(operator)]} {{}})"
                return self.apply_template(template, *self.evaluate_operands([left, right]))
            # A chained comparison short-circuits, so its later operands must not emit lines.
            case ast.Compare(left, operators, operands) if not any(
                map(self._has_emitted_lines, operands[1:])
            ):
                template = "".join(f" {OPERATOR_SYMBOLS[type(operator)]} {{}}" for operator in operators)
                return self.apply_template(f"({{}}{template})", *self.evaluate_operands([left, *operands]))
            case ast.BoolOp(operator, [left, *operands]):
                right = ast.BoolOp(operator, operands) if len(operands) > 1 else operands[0]
                return self._evaluate_boolean_operation(self.evaluate_expression(left), operator, right)
            case ast.IfExp(test, if_true, if_false):
                return self._evaluate_conditional(self.evaluate_expression(test), if_true, if_false)
            case ast.Call() if all(keyword.arg for keyword in node.keywords):
                return self._evaluate_call(node)
        raise InliningError

    def evaluate_operands(self, nodes: Sequence[ast.expr | None]) -> list[Any]:
        """Evaluate `nodes` from left to right, and expand the starred ones.

        Before a node emits lines, the earlier values are bound to locals, to preserve the evaluation order.
        """
        values: list[Any] = []
        for node in nodes:
            block, value = self.evaluate_isolated_expression(
                node.value if isinstance(node, ast.Starred) else node
            )
            if block:
                values = [self.builder.bind_local(earlier_value) for earlier_value in values]
                self.builder.block += block
            if not isinstance(node, ast.Starred):
                values.append(value)
            elif isinstance(value, tuple):
                values += value
            else:
                raise InliningError
        return values

    def evaluate_isolated_expression(self, node: ast.expr | None) -> tuple[CodeBlock, Any]:
        """Return the lines that must precede `node`, without emitting them, and its value."""
        with self.builder.redirect_output([]) as block:
            return block, self.evaluate_expression(node)

    def _has_emitted_lines(self, node: ast.expr) -> bool:
        block, _ = self.evaluate_isolated_expression(node)
        return bool(block)

    def apply_template(self, template: str, *operands: Any) -> Any:
        """Substitute `operands` into the expression `template`, and fold it if they are all constants."""
        if not any(isinstance(operand, SymbolicValue | tuple) for operand in operands):
            with suppress(ArithmeticError):  # The kernel raises it at run time, if this code is reached.
                references = (f"operands[{index}]" for index in range(len(operands)))
                return eval(template.format(*references), {"operands": operands})
        return SymbolicValue(template.format(*map(self.builder.to_source, operands)))

    def load_item(self, container: Any, index: Any) -> Any:
        """Return the value of `container[index]`, where `index` may be a slice."""
        bounds = (index.start, index.stop, index.step) if isinstance(index, slice) else (index,)
        if isinstance(container, tuple) and not any(isinstance(bound, SymbolicValue) for bound in bounds):
            return self.builder.bind_local(container)[index]
        index_source = ":".join("" if bound is None else self.builder.to_source(bound) for bound in bounds)
        if isinstance(container, SymbolicValue) and not isinstance(index, slice | tuple):
            return container.get_item(index_source)
        return SymbolicValue(f"{self.builder.to_source(container)}[{index_source}]")

    def _evaluate_call(self, node: ast.Call) -> Any:
        keyword_nodes = [keyword.value for keyword in node.keywords]
        function, *values = self.evaluate_operands([node.func, *node.args, *keyword_nodes])
        positional_count = len(values) - len(node.keywords)
        keyword_names = [str(keyword.arg) for keyword in node.keywords]
        keywords = dict(zip(keyword_names, values[positional_count:], strict=True))
        return self.call_function(function, values[:positional_count], keywords)

    def call_function(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Return the result of a call, which is folded if possible, or else inlined, or else emitted."""
        if isinstance(function, MethodType):
            arguments = [function.__self__, *arguments]
            function = function.__func__
        if isinstance(function, type) and hasattr(function, "_fields"):
            return function(*arguments, **keywords)
        if function is len and (length := _get_static_length(arguments[0])) is not None:
            return length
        if function in PURE_BUILTINS and all(map(is_number, arguments)) and not keywords:
            with suppress(ArithmeticError):
                return function(*arguments)
        with suppress(InliningError, *DEFERRED_ERRORS):
            with self.builder.redirect_output([]) as block:
                result = self.inline_call(function, arguments, keywords)
            self.builder.block += block
            return result
        return self._emit_call(function, arguments, keywords)

    def _emit_call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        to_source = self.builder.to_source
        argument_sources = [to_source(argument) for argument in arguments]
        argument_sources += [f"{name}={to_source(value)}" for name, value in keywords.items()]
        result = SymbolicValue(f"{to_source(function)}({', '.join(argument_sources)})")
        if isinstance(function, FunctionType):  # It may have side effects, so it is evaluated here and once.
            return self.builder.bind_local(result)
        return result

    def _load_name(self, name: str) -> Any:
        if name in self.locals:
            return self.locals[name]
        function = self.function
        code = function.__code__
        if name in code.co_freevars and function.__closure__:
            return function.__closure__[code.co_freevars.index(name)].cell_contents
        if name in code.co_varnames:  # The local variable is unassigned.
            raise InliningError
        if name in function.__globals__:
            return function.__globals__[name]
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise InliningError

    def _load_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, SymbolicValue):
            return owner.get_field(name)
        class_member = getattr(type(owner), name, None)
        if isinstance(class_member, property):
            return self.call_function(class_member.fget, [owner], {})
        return getattr(self.builder.bind_local(owner), name)

    def _evaluate_boolean_operation(self, left: Any, operator: ast.boolop, right_node: ast.expr) -> Any:
        """Return the value of `left and right_node` or `left or right_node`, with short-circuiting."""
        is_and = isinstance(operator, ast.And)
        if not isinstance(left, SymbolicValue):
            if bool(left) == is_and:
                return self.evaluate_expression(right_node)
            return left

        right_block, right = self.evaluate_isolated_expression(right_node)
        if not right_block:
            symbol = OPERATOR_SYMBOLS[type(operator)]
            return SymbolicValue(f"({left.text} {symbol} {self.builder.to_source(right)})")
        left = self.builder.bind_local(left)
        condition = left.text if is_and else f"not {left.text}"
        left_block: CodeBlock = []
        self.builder.block += [f"if {condition}:", right_block, "else:", left_block]
        return self.builder.merge_branches([(right_block, right), (left_block, left)], "logical")

    def _evaluate_conditional(self, condition: Any, if_true: ast.expr, if_false: ast.expr) -> Any:
        if not isinstance(condition, SymbolicValue):
            return self.evaluate_expression(if_true if condition else if_false)
        true_block, true_value = self.evaluate_isolated_expression(if_true)
        false_block, false_value = self.evaluate_isolated_expression(if_false)
        if true_block or false_block or isinstance(true_value, tuple):
            self.builder.block += [f"if {condition.text}:", true_block, "else:", false_block]
            branches = [(true_block, true_value), (false_block, false_value)]
            return self.builder.merge_branches(branches, "conditional")
        result = self.apply_template("({} if {} else {})", true_value, condition, false_value)
        return copy_common_layout(result, [true_value, false_value])


def _get_static_length(value: Any) -> int | None:
    """Return `len(value)`, or None if it is known only at run time."""
    if isinstance(value, tuple | np.ndarray):
        return len(value)
    if isinstance(value, SymbolicValue) and value.shape:
        return value.shape[0]
    return None
