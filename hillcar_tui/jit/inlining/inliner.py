"""Rewrites a kernel as one function, with no calls into the package, no NamedTuples and no constant branches.

Python runs the result several times as fast, and numba compiles it several times as fast. A function from
outside the package, or one with unsupported syntax, remains a call, so inlining a kernel never fails.
"""

import ast
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple, cast

import numpy as np

from hillcar_tui.jit.inlining.code_builder import (
    CodeBlock,
    CodeBuilder,
    SymbolicValue,
    count_lines,
    rebuild_tuple,
)
from hillcar_tui.jit.inlining.expressions import OPERATOR_SYMBOLS, ExpressionInliner
from hillcar_tui.jit.inlining.source_analysis import (
    RESULT_VARIABLE,
    RETURNED_FLAG,
    InliningError,
    analyze_function,
    contains_statement,
    is_package_function,
)

GENERATED_FUNCTION_NAME = "inlined_kernel"


class InliningTarget(NamedTuple):
    """The options that differ between inlining for Python and for numba."""

    substitutions: Mapping[tuple[Callable[..., Any], int], Callable[..., Any]]
    """Maps a function and its argument count to the function to inline instead."""
    max_unrolled_lines: int
    """A loop over a constant range is unrolled if the result has at most this many lines."""
    is_machine_code: bool = False


class TranslatedFunction(ABC):
    """A callable that the interpreter calls directly, and that generates its own code for the compiler."""

    @abstractmethod
    def write_machine_code(self, builder: CodeBuilder, arguments: list[Any]) -> SymbolicValue:
        """Append the lines of one call to `builder`, and return its result."""


class InlinedKernel(NamedTuple):
    source: str
    """Python source that defines the function GENERATED_FUNCTION_NAME."""
    globals: dict[str, Any]
    select_arguments: Callable[[tuple[Any, ...]], tuple[Any, ...]]
    """Converts the kernel's arguments to those of the generated function."""

    def create_function(self) -> FunctionType:
        namespace: dict[str, Any] = self.globals | {"__name__": __name__}
        exec(compile(self.source, "<kernel>", "exec"), namespace)
        return namespace[GENERATED_FUNCTION_NAME]


def inline_kernel(
    kernel: Callable[..., Any], arguments: tuple[Any, ...], target: InliningTarget
) -> InlinedKernel:
    """Inline `kernel` for `target`. The result is valid for any arguments with the types of `arguments`."""
    builder = CodeBuilder()
    access_paths: dict[str, str] = {}

    def create_parameters(value: Any, access_path: str, prefix: str) -> Any:
        """Return `value` with a symbolic parameter in place of each leaf, and record the leaves' paths."""
        if value is None:
            return None
        if hasattr(value, "_fields"):
            fields = [
                create_parameters(value[index], f"{access_path}[{index}]", field_name)
                for index, field_name in enumerate(value._fields)
            ]
            return rebuild_tuple(value, fields)
        name = builder.generate_name(prefix)
        access_paths[name] = access_path
        if isinstance(value, np.ndarray | np.void):
            return SymbolicValue(name, value.dtype, shape=(None,) * value.ndim)
        if isinstance(value, tuple):
            return SymbolicValue(name, shape=(len(value),))
        return SymbolicValue(name)

    parameters = [
        create_parameters(value, f"arguments[{index}]", "argument") for index, value in enumerate(arguments)
    ]
    # The root inliner only makes the call, so it never resolves a name in the function that it is given.
    root_inliner = _FunctionInliner(builder, cast(FunctionType, inline_kernel), target, call_stack=())
    result = root_inliner.call_function(kernel, parameters, {})
    builder.block.append(f"return {builder.to_source(result)}")

    body = "\n".join(builder.render_lines())
    used_names = set(re.findall(r"\w+", body))
    used_parameters = [name for name in access_paths if name in used_names]
    selected_paths = "".join(f"{access_paths[name]}, " for name in used_parameters)
    return InlinedKernel(
        source=f"def {GENERATED_FUNCTION_NAME}({', '.join(used_parameters)}):\n{body}\n",
        globals={name: value for name, value in builder.globals.items() if name in used_names},
        select_arguments=eval(f"lambda arguments: ({selected_paths})"),
    )


class _FunctionInliner(ExpressionInliner):
    """Emits the statements of one call of `function`."""

    def __init__(
        self,
        builder: CodeBuilder,
        function: FunctionType,
        target: InliningTarget,
        call_stack: tuple[Any, ...],
    ) -> None:
        super().__init__(builder, function)
        self._target = target
        self._call_stack = call_stack
        self._mutable_names: set[str] = set()
        self._returns: list[tuple[CodeBlock, Any]] = []

    def inline_call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if self._target.is_machine_code and isinstance(function, TranslatedFunction):
            return function.write_machine_code(self.builder, arguments)
        argument_count = len(arguments) + len(keywords)
        callee = self._target.substitutions.get((function, argument_count), function)
        if not (isinstance(callee, FunctionType) and is_package_function(callee)):
            raise InliningError
        if callee in self._call_stack:
            raise InliningError
        callee_inliner = _FunctionInliner(self.builder, callee, self._target, (*self._call_stack, callee))
        return callee_inliner.inline_body(arguments, keywords)

    def inline_body(self, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Bind the parameters of `function`, emit its body, and return its result."""
        analysis = analyze_function(self.function)
        self._mutable_names = analysis.mutable_names
        signature = inspect.signature(self.function, follow_wrapped=False)
        bound_arguments = signature.bind(*arguments, **keywords)
        bound_arguments.apply_defaults()
        for name, value in bound_arguments.arguments.items():
            if name in self._mutable_names:
                self._assign_target(ast.Name(name), value)
            else:
                self.locals[name] = self.builder.bind_local(value, name)
        self._emit_statements([*analysis.body, ast.Return(None)])
        return self.builder.merge_branches(self._returns, self.function.__name__.strip("<>"))

    def _emit_statements(self, statements: list[ast.stmt]) -> None:
        for index, node in enumerate(statements):
            match node:
                case ast.Return(expression):
                    self._returns.append((self.builder.block, self.evaluate_expression(expression)))
                    return
                case ast.If(ast.Name(name)) if name == RETURNED_FLAG and RESULT_VARIABLE not in self.locals:
                    pass  # The loop's `return` was in a branch that constant folding removed.
                case ast.If(test, if_true, if_false) if contains_statement([node], ast.Return):
                    # Inlined code cannot return early, so the remaining statements move into both branches.
                    remainder = statements[index + 1 :]
                    self._emit_if(self.evaluate_expression(test), if_true + remainder, if_false + remainder)
                    return
                case _:
                    self._emit_statement(node)

    def _emit_statement(self, node: ast.stmt) -> None:
        """Emit `node`, which must not contain a `return`."""
        builder = self.builder
        match node:
            case ast.If(test, if_true, if_false):
                self._emit_if(self.evaluate_expression(test), if_true, if_false)
            case ast.Assign([target], expression) | ast.AnnAssign(target, _, ast.expr() as expression):
                self._assign_target(target, self.evaluate_expression(expression))
            case ast.Assign(targets, expression):
                value = builder.bind_local(self.evaluate_expression(expression), is_permanent=True)
                for target in targets:
                    self._assign_target(target, value)
            case ast.AugAssign(target, operator, expression) if type(operator) in OPERATOR_SYMBOLS:
                self._emit_augmented_assignment(target, OPERATOR_SYMBOLS[type(operator)], expression)
            case ast.Expr(expression):
                value = self.evaluate_expression(expression)
                if isinstance(value, SymbolicValue) and not value.text.isidentifier():
                    builder.block.append(value.text)
            case ast.For(target, iterable, body, []):
                self._emit_for(target, self.evaluate_expression(iterable), body)
            case ast.While(test, body, []):
                self._emit_while(test, body)
            case ast.Try(body, [ast.ExceptHandler(ast.Name("Exception"), None, handler)], [], []):
                if contains_statement([node], ast.Return):
                    raise InliningError
                builder.block += ["try:", self._build_block(body)]
                builder.block += ["except Exception:", self._build_block(handler)]
            case ast.Break() | ast.Continue() | ast.Pass():
                builder.block.append(ast.unparse(node))
            case _:
                raise InliningError

    def _assign_target(self, target: ast.expr, value: Any) -> None:
        builder = self.builder
        match target:
            case ast.Name(name) if name in self._mutable_names:
                if name not in self.locals:
                    self.locals[name] = builder.allocate_variables(value, name)
                builder.emit_assignment(self.locals[name], value)
            case ast.Name(name):
                self.locals[name] = builder.bind_local(value, name, is_permanent=True)
            case ast.Tuple(item_targets):
                items = value
                if not isinstance(value, tuple):
                    items = builder.allocate_variables(tuple(item_targets), "item")
                    builder.emit_assignment(items, value)
                items = builder.bind_local(items, is_permanent=True)
                for item_target, item in zip(item_targets, items, strict=True):
                    self._assign_target(item_target, item)
            case _:
                target_block, destination = self.evaluate_isolated_expression(target)
                if target_block:  # Python evaluates the value before the target.
                    value = builder.bind_local(value)
                builder.block += target_block
                builder.emit_assignment(destination, value)

    def _emit_augmented_assignment(self, target: ast.expr, symbol: str, expression: ast.expr) -> None:
        builder = self.builder
        operand_block, operand = self.evaluate_isolated_expression(expression)
        if not operand_block:
            destination = self.evaluate_expression(target)
            builder.block.append(f"{builder.to_source(destination)} {symbol}= {builder.to_source(operand)}")
            return
        # Side effects in `operand_block` must change neither the destination nor its old value.
        match target:
            case ast.Attribute(owner, name):
                destination = builder.bind_local(self.evaluate_expression(owner)).get_field(name)
            case ast.Subscript(owner, index):
                container, index_value = builder.bind_local(tuple(self.evaluate_operands([owner, index])))
                destination = self.load_item(container, index_value)
            case _:
                destination = self.evaluate_expression(target)
        old_value = builder.bind_local(destination)
        builder.block += operand_block
        builder.emit_assignment(destination, self.apply_template(f"{{}} {symbol} {{}}", old_value, operand))

    def _build_block(self, statements: list[ast.stmt]) -> CodeBlock:
        with self.builder.redirect_output([]) as block:
            self._emit_statements(statements)
        return block

    def _emit_if(self, condition: Any, if_true: list[ast.stmt], if_false: list[ast.stmt]) -> None:
        if not isinstance(condition, SymbolicValue):
            self._emit_statements(if_true if condition else if_false)
            return
        self.builder.block += [f"if {condition.text}:", self._build_block(if_true)]
        if if_false:
            self.builder.block += ["else:", self._build_block(if_false)]

    def _emit_for(self, target: ast.expr, iterable: Any, body: list[ast.stmt]) -> None:
        loop_variable = self.builder.generate_name(getattr(target, "id", "item"))
        with self.builder.redirect_output([]) as body_block:
            self._assign_target(target, SymbolicValue(loop_variable))
            self._emit_statements(body)
        should_unroll = (
            isinstance(iterable, range)
            and len(iterable) * count_lines(body_block) <= self._target.max_unrolled_lines
            and not contains_statement(body, ast.Break, ast.Continue)
        )
        if should_unroll:
            for item in iterable:
                self._assign_target(target, item)
                self._emit_statements(body)
        else:
            self.builder.block += [f"for {loop_variable} in {self.builder.to_source(iterable)}:", body_block]

    def _emit_while(self, test: ast.expr, body: list[ast.stmt]) -> None:
        test_block, condition = self.evaluate_isolated_expression(test)
        condition_source = self.builder.to_source(condition)
        body_block = self._build_block(body)
        if test_block:
            exit_block: CodeBlock = [f"if not {condition_source}:", ["break"]]
            self.builder.block += ["while True:", test_block + exit_block + body_block]
        else:
            self.builder.block += [f"while {condition_source}:", body_block]
