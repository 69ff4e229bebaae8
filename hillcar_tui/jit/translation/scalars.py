"""The operators on numbers, each for the operand types on which machine code agrees with Python."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from hillcar_tui.jit.translation.native import LIBM_FUNCTIONS
from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.values import (
    FALSE,
    TRUE,
    ScalarType,
    SymbolicScalar,
    TranslationError,
    require_scalar,
    wrap_constant,
)

OPERATORS: dict[type[ast.AST], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}
_FUNCTIONS_BY_SYMBOL = dict(OPERATORS.values())
MAX_INTEGER_EXPONENT = 53


def fold_constants(function: Callable[..., Any], *operands: SymbolicScalar) -> SymbolicScalar | None:
    """Return the result of `function` if all `operands` are constants, or else None."""
    if any(operand.constant is None for operand in operands):
        return None
    try:
        with np.errstate(all="ignore"):
            result = function(*(operand.constant for operand in operands))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise TranslationError(f"an expression that raises {type(error).__name__}") from None
    return require_scalar(wrap_constant(result))


def create_bool(condition: str, is_numpy: str = FALSE) -> SymbolicScalar:
    if condition in (TRUE, FALSE) and is_numpy == FALSE:
        return require_scalar(wrap_constant(condition == TRUE))
    return SymbolicScalar(condition, ScalarType.BOOL, is_numpy, is_nonnegative=True)


def emit_truth_test(program: SsaProgram, value: SymbolicScalar) -> str:
    if value.constant is not None:
        return str(bool(value.constant))
    if value.scalar_type is ScalarType.BOOL:
        return value.code
    return program.emit_expression(f"{value.code} != 0")


def convert_to_float(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
    """Translate `float(value)`."""
    if folded_value := fold_constants(float, value):
        return folded_value
    code = program.emit_expression(f"1.0 * {value.code}") if value.is_integer else value.code
    return replace(value, code=code, scalar_type=ScalarType.FLOAT, is_numpy=FALSE)


def convert_to_int(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
    """Translate `int(value)`."""
    if folded_value := fold_constants(int, value):
        return folded_value
    if not value.is_integer:
        raise TranslationError("a conversion from float to int")
    code = (
        program.emit_expression(f"1 * {value.code}") if value.scalar_type is ScalarType.BOOL else value.code
    )
    return replace(value, code=code, scalar_type=ScalarType.INT, is_numpy=FALSE)


def convert_to_numpy(value: SymbolicScalar) -> SymbolicScalar:
    if value.constant is not None:
        return require_scalar(wrap_constant(np.array(value.constant)[()]))
    return replace(value, is_numpy=TRUE)


def _promote_operands(program: SsaProgram, left: SymbolicScalar, right: SymbolicScalar) -> tuple[str, str]:
    """Return the code of both operands, converted to int64 if both are integers and otherwise to float64."""
    convert = convert_to_int if left.is_integer and right.is_integer else convert_to_float
    return convert(program, left).code, convert(program, right).code


def select_scalar(
    program: SsaProgram, condition: str, if_true: SymbolicScalar, if_false: SymbolicScalar
) -> SymbolicScalar:
    if condition == TRUE or if_true is if_false:
        return if_true
    if condition == FALSE:
        return if_false
    if if_true.scalar_type is if_false.scalar_type:
        scalar_type = if_true.scalar_type
        codes = (if_true.code, if_false.code)
    elif ScalarType.BOOL in (if_true.scalar_type, if_false.scalar_type):
        raise TranslationError("a value that is a bool on one branch and a number on another")
    else:
        scalar_type = ScalarType.INT_OR_FLOAT
        codes = _promote_operands(program, if_true, if_false)
    magnitudes = [
        value.max_magnitude for value in (if_true, if_false) if value.scalar_type is not ScalarType.FLOAT
    ]
    return SymbolicScalar(
        code=program.emit_select(condition, *codes),
        scalar_type=scalar_type,
        is_numpy=program.emit_select(condition, if_true.is_numpy, if_false.is_numpy),
        max_magnitude=max(magnitudes, default=1),
        is_nonnegative=if_true.is_nonnegative and if_false.is_nonnegative,
        is_zero_sign_unknown=if_true.is_zero_sign_unknown or if_false.is_zero_sign_unknown,
    )


def negate_scalar(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
    if value.scalar_type is ScalarType.BOOL:
        raise TranslationError("the negative of a bool")
    return apply_operator(program, "*", require_scalar(wrap_constant(-1)), value)


def compute_absolute_value(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
    if value.scalar_type is ScalarType.BOOL:
        raise TranslationError("the absolute value of a bool")
    if folded_value := fold_constants(abs, value):
        return folded_value
    code = program.emit_expression(f"abs({value.code})")
    return replace(value, code=code, is_nonnegative=True, is_zero_sign_unknown=False)


def apply_operator(
    program: SsaProgram, symbol: str, left: SymbolicScalar, right: SymbolicScalar
) -> SymbolicScalar:
    """Translate `left <symbol> right`, for a symbol in OPERATORS."""
    if symbol == "**":
        return _raise_to_power(program, left, right)
    if folded_value := fold_constants(_FUNCTIONS_BY_SYMBOL[symbol], left, right):
        return folded_value
    is_numpy = program.emit_or(left.is_numpy, right.is_numpy)
    has_bool_operands = left.scalar_type is ScalarType.BOOL and right.scalar_type is ScalarType.BOOL
    match symbol:
        case "+" | "-" | "*" if not has_bool_operands:  # NumPy's bools add as `or`, and Python's as integers.
            return _apply_arithmetic_operator(program, symbol, left, right, is_numpy)
        case "/":
            return _divide_scalars(program, left, right, is_numpy)
        case "//" | "%" if (
            left.scalar_type is ScalarType.INT
            and right.scalar_type is ScalarType.INT
            and (right.constant or 0) > 0
        ):
            return SymbolicScalar(
                code=program.emit_expression(f"{left.code} {symbol} {right.code}"),
                scalar_type=ScalarType.INT,
                is_numpy=is_numpy,
                max_magnitude=left.max_magnitude if symbol == "//" else right.max_magnitude,
                is_nonnegative=left.is_nonnegative,
            )
        case "&" | "|" if has_bool_operands:
            return create_bool(program.emit_expression(f"{left.code} {symbol} {right.code}"), is_numpy)
        case "==" | "!=" | "<" | "<=" | ">" | ">=":
            return create_bool(
                program.emit_expression(f" {symbol} ".join(_promote_operands(program, left, right))), is_numpy
            )
    raise TranslationError(f"the operator {symbol} on these types")


def _apply_arithmetic_operator(
    program: SsaProgram, symbol: str, left: SymbolicScalar, right: SymbolicScalar, is_numpy: str
) -> SymbolicScalar:
    if ScalarType.FLOAT in (left.scalar_type, right.scalar_type):
        scalar_type = ScalarType.FLOAT
    elif left.is_integer and right.is_integer:
        scalar_type = ScalarType.INT
    else:
        scalar_type = ScalarType.INT_OR_FLOAT

    is_zero_sign_unknown = left.is_zero_sign_unknown or right.is_zero_sign_unknown
    if symbol == "*":
        max_magnitude = left.max_magnitude * right.max_magnitude
        is_zero_sign_unknown |= scalar_type is ScalarType.INT_OR_FLOAT  # -1 * 0 is 0, but -1 * 0.0 is -0.0.
    else:
        max_magnitude = left.max_magnitude + right.max_magnitude
        is_zero_sign_unknown &= not (left.constant or right.constant)
    return SymbolicScalar(
        code=program.emit_expression(f" {symbol} ".join(_promote_operands(program, left, right))),
        scalar_type=scalar_type,
        is_numpy=is_numpy,
        max_magnitude=1 if scalar_type is ScalarType.FLOAT else max_magnitude,
        is_nonnegative=symbol != "-" and left.is_nonnegative and right.is_nonnegative,
        is_zero_sign_unknown=is_zero_sign_unknown,
    )


def _divide_scalars(
    program: SsaProgram, dividend: SymbolicScalar, divisor: SymbolicScalar, is_numpy: str
) -> SymbolicScalar:
    if divisor.is_zero_sign_unknown and is_numpy != FALSE:
        raise TranslationError("a divisor that may be either 0.0 or -0.0")
    is_zero = program.emit_not(emit_truth_test(program, divisor))
    program.record_failure(is_zero, program.emit_not(is_numpy))
    dividend_code = convert_to_float(program, dividend).code
    divisor_code = convert_to_float(program, divisor).code
    return SymbolicScalar(
        code=program.emit_expression(f"{dividend_code} / {divisor_code}"),
        scalar_type=ScalarType.FLOAT,
        is_numpy=is_numpy,
        is_nonnegative=dividend.is_nonnegative and divisor.is_nonnegative,
        is_zero_sign_unknown=dividend.is_zero_sign_unknown,
    )


def _raise_to_power(program: SsaProgram, base: SymbolicScalar, exponent: SymbolicScalar) -> SymbolicScalar:
    for operand in (base, exponent):
        if operand.scalar_type is not ScalarType.FLOAT and (
            operand.scalar_type is not ScalarType.INT or operand.is_numpy != FALSE
        ):
            raise TranslationError("the operator ** on these types")
    if base.scalar_type is ScalarType.INT and exponent.scalar_type is ScalarType.INT:
        if exponent.constant is None or exponent.constant > MAX_INTEGER_EXPONENT:
            raise TranslationError("an integer power that may exceed 2**53")
        if exponent.constant >= 0:
            factors = [base] * exponent.constant
            return reduce(partial(apply_operator, program, "*"), factors, wrap_constant(1))
    if folded_value := fold_constants(operator.pow, base, exponent):
        return folded_value

    is_numpy = program.emit_or(base.is_numpy, exponent.is_numpy)
    if not (base.is_nonnegative or exponent.scalar_type is ScalarType.INT or is_numpy == TRUE):
        raise TranslationError("a power that may be a complex number")
    return call_math_function(program, "pow", [base, exponent], is_numpy)


def emit_is_finite(program: SsaProgram, code: str) -> str:
    return program.emit_expression(f"abs({code}) < 1e999")


def call_math_function(
    program: SsaProgram, name: str, operands: list[SymbolicScalar], is_numpy: str = FALSE
) -> SymbolicScalar:
    """Translate a call of the C function `name`, with the exceptions that Python raises for it."""
    if name == "pow" and operands[0].is_zero_sign_unknown and not operands[1].is_nonnegative:
        raise TranslationError("a negative power of a base that may be either 0.0 or -0.0")
    codes = [convert_to_float(program, operand).code for operand in operands]
    result = program.emit_call(LIBM_FUNCTIONS[name], *codes)

    is_python = program.emit_not(is_numpy)
    finite_conditions = [emit_is_finite(program, code) for code in codes]
    program.record_failure(is_python, *finite_conditions, program.emit_not(emit_is_finite(program, result)))
    not_nan_conditions = [program.emit_expression(f"{code} == {code}") for code in codes]
    program.record_failure(is_python, *not_nan_conditions, program.emit_expression(f"{result} != {result}"))
    return SymbolicScalar(
        code=result,
        scalar_type=ScalarType.FLOAT,
        is_numpy=is_numpy,
        is_nonnegative=name in ("exp", "sqrt") or (name == "pow" and operands[0].is_nonnegative),
        is_zero_sign_unknown=name != "exp" and operands[0].is_zero_sign_unknown,
    )
