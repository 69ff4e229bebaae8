"""Translates one call of a user's rule, for a world with a known number of actions."""

from types import FunctionType
from typing import Any

import numpy as np

from hillcar_tui.jit.inlining.code_builder import CodeBuilder, SymbolicValue
from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.scalars import convert_to_float
from hillcar_tui.jit.translation.statements import translate_call
from hillcar_tui.jit.translation.values import (
    TRUE,
    ScalarType,
    SymbolicScalar,
    SymbolicVector,
    TranslationError,
    require_scalar,
)

MAX_VISITS = 2**48
"""At 100 million steps a second, one entry would need a month to reach this count."""


def translate_rule(
    builder: CodeBuilder, arguments: list[Any], rule_adapter: FunctionType, rule_source: str
) -> SymbolicValue:
    """Append code to `builder` that returns the result of `rule_adapter`, or NaN where that raises.

    `arguments` are q, a, r, q_next, a_next, terminal, visits, alpha and gamma. Raises TranslationError if
    the result is not known to equal Python's, apart from the sign of a zero.
    """
    program = SsaProgram(builder)
    (action_count,) = arguments[0].shape
    codes = [program.emit_expression(builder.to_source(argument)) for argument in arguments]
    q, a, r, q_next, a_next, terminal, visits, alpha, gamma = codes
    parameters = [
        _create_row(program, q, action_count),
        SymbolicScalar(a, ScalarType.INT, max_magnitude=action_count - 1, is_nonnegative=True),
        SymbolicScalar(r, ScalarType.FLOAT),
        _create_row(program, q_next, action_count),
        SymbolicScalar(a_next, ScalarType.INT, max_magnitude=action_count),
        SymbolicScalar(terminal, ScalarType.BOOL, is_nonnegative=True),
        SymbolicScalar(visits, ScalarType.INT, max_magnitude=MAX_VISITS, is_nonnegative=True),
        SymbolicScalar(alpha, ScalarType.FLOAT, is_nonnegative=True),
        SymbolicScalar(gamma, ScalarType.FLOAT, is_nonnegative=True),
    ]
    try:
        value = require_scalar(translate_call(program, rule_adapter, parameters, {}, rule_source))
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        # Constants are evaluated during translation. The interpreter reports the error, if it reaches it.
        raise TranslationError(f"an expression that raises {type(error).__name__}") from error
    result = program.emit_select(
        program.failure_condition, "(1e999 - 1e999)", convert_to_float(program, value).code
    )
    builder.block += program.get_lines(result)
    return SymbolicValue(f"({result})")


def _create_row(program: SsaProgram, row_code: str, action_count: int) -> SymbolicVector:
    items = [
        SymbolicScalar(program.emit_expression(f"{row_code}[{action}]"), ScalarType.FLOAT, TRUE)
        for action in range(action_count)
    ]
    return SymbolicVector(items, np.ndarray, write_condition=TRUE, row_code=row_code)
