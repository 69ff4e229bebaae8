"""Parses a user's arithmetic expression into postfix operations. The text is never executed as code."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hillcar_tui.common.syntax_trees import parse_expression

MAX_EXPRESSION_LENGTH = 200
MAX_STACK_DEPTH = 6
"""The number of stack variables in `Formula.compute_value`."""
MAX_EXPONENT = 700
"""The exclusive bound on the natural logarithm of a result. `math.exp` overflows slightly above it."""

# The opcodes are plain integers for the compiler. Their order matters, because the evaluator tests ranges:
# operands come first, then unary operations, then binary operations.
CONSTANT, FIRST_VARIABLE, SECOND_VARIABLE, THIRD_VARIABLE = range(4)
NEGATE, ABS, SQRT, EXP, LOG, SIN, COS, TANH = range(4, 12)
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX = range(12, 19)
LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, EQUAL = range(19, 24)

UNARY_FUNCTIONS = {"abs": ABS, "sqrt": SQRT, "exp": EXP, "log": LOG, "sin": SIN, "cos": COS, "tanh": TANH}
VARIADIC_FUNCTIONS = {"min": MIN, "max": MAX}
BINARY_OPERATORS: dict[type, int] = {
    ast.Add: ADD,
    ast.Sub: SUBTRACT,
    ast.Mult: MULTIPLY,
    ast.Div: DIVIDE,
    ast.Pow: POWER,
    ast.Lt: LESS,
    ast.LtE: LESS_EQUAL,
    ast.Gt: GREATER,
    ast.GtE: GREATER_EQUAL,
    ast.Eq: EQUAL,
}
MATH_SYMBOLS_TO_PYTHON = str.maketrans(
    {
        "−": "-",
        "–": "-",
        "×": "*",
        "·": "*",
        "÷": "/",
        "^": "**",
        "²": "**2",
        "≥": ">=",
        "≤": "<=",
        "ẋ": "xdot",
    }
)


class Formula(NamedTuple):
    """An expression in postfix order: 2*x is CONSTANT, FIRST_VARIABLE, MULTIPLY.

    Since it is data, a different expression needs no recompilation.
    """

    opcodes: Sequence[int]
    constants: Sequence[float]
    """For each CONSTANT opcode, its value at the same index."""

    def compute_value(self, first: float, second: float, third: float) -> float:
        """Return the value for the variables `first`, `second` and `third`, or NaN where it is undefined."""
        # A kernel cannot allocate, so the stack is a fixed set of locals. `stack_0` is the top.
        stack_0 = stack_1 = stack_2 = stack_3 = stack_4 = stack_5 = 0.0
        for index in range(len(self.opcodes)):
            opcode = self.opcodes[index]
            if opcode <= THIRD_VARIABLE:
                stack_5 = stack_4
                stack_4 = stack_3
                stack_3 = stack_2
                stack_2 = stack_1
                stack_1 = stack_0
                if opcode <= FIRST_VARIABLE:
                    stack_0 = first if opcode == FIRST_VARIABLE else self.constants[index]
                else:
                    stack_0 = second if opcode == SECOND_VARIABLE else third
            elif opcode < ADD:
                stack_0 = _apply_unary_operation(opcode, stack_0)
            else:
                stack_0 = _apply_binary_operation(opcode, stack_1, stack_0)
                stack_1 = stack_2
                stack_2 = stack_3
                stack_3 = stack_4
                stack_4 = stack_5
        return stack_0


def _apply_unary_operation(opcode: int, operand: float) -> float:
    if opcode <= ABS:
        return -operand if opcode == NEGATE else abs(operand)
    if opcode == SQRT:
        return math.sqrt(operand) if operand >= 0 else math.nan
    if opcode == EXP:
        return math.exp(operand) if operand < MAX_EXPONENT else math.nan
    if opcode == LOG:
        return math.log(operand) if operand > 0 else math.nan
    if opcode == TANH:
        return math.tanh(operand)
    if not abs(operand) < math.inf:
        return math.nan
    return math.sin(operand) if opcode == SIN else math.cos(operand)


def _apply_binary_operation(opcode: int, left: float, right: float) -> float:
    if opcode == MULTIPLY:
        return left * right
    if opcode <= SUBTRACT:
        return left + right if opcode == ADD else left - right
    if left != left or right != right:  # Comparisons, `min` and `max` would not propagate a NaN.
        return math.nan
    if opcode == DIVIDE:
        return left / right if right else math.nan
    if opcode == POWER:
        return math.pow(left, right) if _is_power_defined(left, right) else math.nan
    if opcode <= MAX:
        return min(left, right) if opcode == MIN else max(left, right)
    return 1.0 if _compare_operands(opcode, left, right) else 0.0


def _is_power_defined(base: float, exponent: float) -> bool:
    """Return whether `base` to the power `exponent` is real and does not overflow."""
    if base == 0:
        return exponent >= 0
    return (base > 0 or exponent % 1 == 0) and exponent * math.log(abs(base)) < MAX_EXPONENT


def _compare_operands(opcode: int, left: float, right: float) -> bool:
    if opcode <= LESS_EQUAL:
        return left < right if opcode == LESS else left <= right
    if opcode <= GREATER_EQUAL:
        return left > right if opcode == GREATER else left >= right
    return left == right


class _Instruction(NamedTuple):
    opcode: int
    constant: float = 0.0


def parse_formula(text: str, variable_names: Sequence[str] = ()) -> Formula:
    """Parse `text` as an expression of up to three `variable_names`.

    Raise ValueError, with the reason as its message, if `text` is anything but arithmetic.
    """
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ValueError(
            f"the expression is longer than {MAX_EXPRESSION_LENGTH} characters (got {len(text):,})"
        )
    source = text.translate(MATH_SYMBOLS_TO_PYTHON).lower().strip()
    source = re.sub(r"\b(np|numpy|math)\.", "", source)
    try:
        tree = parse_expression(source)
        instructions = list(_compile_node(tree.body, variable_names))
    except (SyntaxError, OverflowError):
        raise ValueError("the expression's syntax is invalid; write each product with *") from None
    opcodes, constants = zip(*instructions, strict=True)
    _validate_stack_depth(opcodes)
    return Formula(opcodes, constants)


def _validate_stack_depth(opcodes: Sequence[int]) -> None:
    stack_depth = 0
    for opcode in opcodes:
        if opcode <= THIRD_VARIABLE:
            stack_depth += 1
        elif opcode >= ADD:
            stack_depth -= 1
        if stack_depth > MAX_STACK_DEPTH:
            raise ValueError(f"the parentheses are nested too deeply (stack depth above {MAX_STACK_DEPTH})")


def _compile_node(node: ast.expr, variable_names: Sequence[str]) -> Iterator[_Instruction]:
    """Yield the instructions of the expression `node` in postfix order."""
    match node:
        case ast.Constant(int() | float() as constant):
            yield _Instruction(CONSTANT, float(constant))
        case ast.Name("pi"):
            yield _Instruction(CONSTANT, math.pi)
        case ast.Name(name) if name in variable_names:
            yield _Instruction(FIRST_VARIABLE + variable_names.index(name))
        case ast.UnaryOp(ast.UAdd(), operand):
            yield from _compile_node(operand, variable_names)
        case ast.UnaryOp(ast.USub(), operand):
            yield from _compile_node(operand, variable_names)
            yield _Instruction(NEGATE)
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
            type(operator) in BINARY_OPERATORS
        ):
            yield from _compile_node(left, variable_names)
            yield from _compile_node(right, variable_names)
            yield _Instruction(BINARY_OPERATORS[type(operator)])
        case ast.Call(ast.Name(name), [operand], []) if name in UNARY_FUNCTIONS:
            yield from _compile_node(operand, variable_names)
            yield _Instruction(UNARY_FUNCTIONS[name])
        case ast.Call(ast.Name(name), [first_operand, *other_operands], []) if (
            name in VARIADIC_FUNCTIONS and other_operands
        ):
            yield from _compile_node(first_operand, variable_names)
            for operand in other_operands:
                yield from _compile_node(operand, variable_names)
                yield _Instruction(VARIADIC_FUNCTIONS[name])
        case _:
            supported_syntax = [
                *variable_names,
                "numbers",
                "+ - * / ^",
                "comparisons such as (x >= 0.5)",
                *UNARY_FUNCTIONS,
                *VARIADIC_FUNCTIONS,
            ]
            raise ValueError(f"{ast.unparse(node)[:40]!r} is none of {', '.join(supported_syntax)}")
