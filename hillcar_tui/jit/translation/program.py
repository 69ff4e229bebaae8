"""The generated code: assignments in static single assignment form, with no branches and no exceptions.

Both sides of each `if` are evaluated, and conditional expressions select the results. Where Python would
raise an exception, the code sets a failure flag instead.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hillcar_tui.jit.inlining.code_builder import CodeBuilder
from hillcar_tui.jit.translation.values import FALSE, TRUE, TranslationError

MAX_LINE_COUNT = 1000
"""Beyond this, compiling would take longer than interpreting usually does."""
MAX_NODE_COUNT = 30_000
"""This limits the time that unrolling a long loop can take."""


class SsaProgram:
    def __init__(self, builder: CodeBuilder) -> None:
        self._builder = builder
        self._variables: dict[str, str] = {}
        """Maps each expression to its variable, which also eliminates common subexpressions."""
        self._node_count = 0
        self.path_condition = TRUE
        """True at run time if Python would execute the code that is now being translated."""
        self.failure_condition = FALSE
        """True at run time if Python would have raised an exception."""

    def count_node(self) -> None:
        self._node_count += 1
        if self._node_count + len(self._variables) > MAX_NODE_COUNT:
            raise TranslationError("a loop that is too long to unroll")

    def emit_expression(self, expression: str) -> str:
        """Assign `expression` to a variable, and return the variable's name."""
        if expression not in self._variables:
            self._variables[expression] = self._builder.generate_name("rule_value")
        return self._variables[expression]

    def emit_call(self, function: Callable[..., object], *arguments: str) -> str:
        return self.emit_expression(f"{self._builder.to_source(function)}({', '.join(arguments)})")

    def emit_not(self, condition: str) -> str:
        if condition in (TRUE, FALSE):
            return str(condition == FALSE)
        return self.emit_expression(f"not {condition}")

    def emit_and(self, *conditions: str) -> str:
        return self._emit_boolean_operation(" & ", conditions, identity=TRUE, absorbing=FALSE)

    def emit_or(self, *conditions: str) -> str:
        return self._emit_boolean_operation(" | ", conditions, identity=FALSE, absorbing=TRUE)

    def _emit_boolean_operation(
        self, symbol: str, conditions: tuple[str, ...], identity: str, absorbing: str
    ) -> str:
        if absorbing in conditions:
            return absorbing
        operands = [condition for condition in dict.fromkeys(conditions) if condition != identity]
        if len(operands) > 1:
            return self.emit_expression(symbol.join(operands))
        return operands[0] if operands else identity

    def emit_select(self, condition: str, if_true: str, if_false: str) -> str:
        if condition == TRUE or if_true == if_false:
            return if_true
        if condition == FALSE:
            return if_false
        return self.emit_expression(f"{if_true} if {condition} else {if_false}")

    def record_failure(self, *conditions: str) -> None:
        """Record that Python raises an exception here if all the `conditions` hold."""
        raise_condition = self.emit_and(self.path_condition, *conditions)
        self.failure_condition = self.emit_or(self.failure_condition, raise_condition)

    @contextmanager
    def assume_condition(self, condition: str) -> Iterator[None]:
        """Translate an expression that Python evaluates only if `condition` holds."""
        outer_condition = self.path_condition
        self.path_condition = self.emit_and(outer_condition, condition)
        yield
        self.path_condition = outer_condition

    def get_lines(self, result: str) -> list[str]:
        """Return the assignments on which the variable `result` depends."""
        live_names = {result}
        lines = []
        for expression, name in reversed(self._variables.items()):
            if name in live_names:
                live_names.update(re.findall(r"\w+", expression))
                lines.append(f"{name} = {expression}")
        if len(lines) > MAX_LINE_COUNT:
            raise TranslationError(f"more than {MAX_LINE_COUNT:,} operations in one update")
        return lines[::-1]
