"""Indexing, broadcasting and merging of sequences, unrolled into operations on their items."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.scalars import (
    apply_operator,
    convert_to_float,
    convert_to_numpy,
    select_scalar,
)
from hillcar_tui.jit.translation.values import (
    FALSE,
    MAX_SEQUENCE_LENGTH,
    TRUE,
    ScalarType,
    SymbolicScalar,
    SymbolicVector,
    TranslationError,
    require_constant_integer,
    require_scalar,
    require_vector,
    wrap_constant,
)


def is_array(value: object) -> bool:
    return isinstance(value, SymbolicVector) and value.is_array


def create_array(program: SsaProgram, items: list[Any]) -> SymbolicVector:
    """Translate `np.array(items)`."""
    scalars = [require_scalar(item) for item in items]
    scalar_types = {scalar.scalar_type for scalar in scalars}
    if ScalarType.FLOAT in scalar_types:
        scalars = [convert_to_float(program, scalar) for scalar in scalars]
    elif scalar_types not in ({ScalarType.INT}, {ScalarType.BOOL}):
        raise TranslationError("an array whose dtype is known only at run time")
    return SymbolicVector(
        [convert_to_numpy(scalar) for scalar in scalars], np.ndarray, program.path_condition
    )


def broadcast_function(
    program: SsaProgram, function: Callable[..., SymbolicScalar], *operands: Any
) -> SymbolicScalar | SymbolicVector:
    """Apply `function` as a ufunc does: to NumPy scalars, item by item if any operand is a sequence."""
    lengths = {len(operand.items) for operand in operands if isinstance(operand, SymbolicVector)}
    if len(lengths) > 1:
        raise TranslationError("sequences of different lengths")
    columns = []
    for operand in operands:
        if isinstance(operand, SymbolicVector):
            columns.append(create_array(program, operand.items).items)
        else:
            columns.append([convert_to_numpy(require_scalar(operand))] * max(lengths, default=1))
    results = [function(*row) for row in zip(*columns, strict=True)]
    return create_array(program, results) if lengths else results[0]


def apply_binary_operator(
    program: SsaProgram, symbol: str, left: Any, right: Any
) -> SymbolicScalar | SymbolicVector:
    """Translate a binary operator on numbers, arrays or lists."""
    if is_array(left) or is_array(right):
        if symbol != "**":
            return broadcast_function(program, partial(apply_operator, program, symbol), left, right)
        # NumPy multiplies for a square, and its other powers of arrays depend on the processor.
        if require_constant_integer(right) != 2:
            raise TranslationError("a power of an array")
        return apply_binary_operator(program, "*", left, left)
    if symbol == "*" and isinstance(left, SymbolicVector) and left.container is list:
        repeat_count = require_constant_integer(right)
        # A NumPy integer would turn the list into an array.
        if right.is_numpy == FALSE and repeat_count * len(left.items) <= MAX_SEQUENCE_LENGTH:
            return SymbolicVector(left.items * repeat_count, list, program.path_condition)
    return apply_operator(program, symbol, require_scalar(left), require_scalar(right))


def select_value(program: SsaProgram, condition: str, if_true: Any, if_false: Any) -> Any:
    """Return one value that represents `if_true if condition else if_false`."""
    if condition == TRUE or if_true is if_false:
        return if_true
    if condition == FALSE:
        return if_false
    if isinstance(if_true, SymbolicScalar) and isinstance(if_false, SymbolicScalar):
        return select_scalar(program, condition, if_true, if_false)
    has_vector_operands = isinstance(if_true, SymbolicVector) and isinstance(if_false, SymbolicVector)
    if not has_vector_operands or if_true.container is not if_false.container:
        raise TranslationError("a value whose type differs between branches")
    if len(if_true.items) != len(if_false.items):
        raise TranslationError("a sequence whose length differs between branches")
    # The result is an alias of either one, so a later write to any of the three could not be tracked.
    if_true.write_condition = None
    if_false.write_condition = None
    pairs = zip(if_true.items, if_false.items, strict=True)
    return SymbolicVector([select_value(program, condition, *pair) for pair in pairs], if_true.container)


def _match_index(program: SsaProgram, vector: SymbolicVector, index: Any) -> list[str]:
    """Return, for each item, the condition that `index` refers to it. Python fails if none does."""
    length = len(vector.items)
    if require_scalar(index).scalar_type is not ScalarType.INT:
        raise TranslationError("an index that is not an integer")
    if index.constant is not None:
        if not -length <= index.constant < length:
            raise TranslationError("an index that is out of range")
        return [str(item_index == index.constant % length) for item_index in range(length)]
    program.record_failure(program.emit_not(_emit_is_in_range(program, index, length)))
    index_code = index.code
    if not index.is_nonnegative:
        index_code = program.emit_expression(f"{index.code} % {length}")
    return [program.emit_expression(f"{index_code} == {item_index}") for item_index in range(length)]


def _emit_is_in_range(program: SsaProgram, index: SymbolicScalar, length: int) -> str:
    if index.max_magnitude < length:
        return TRUE
    return program.emit_expression(f"({index.code} >= {-length}) & ({index.code} < {length})")


def get_item(program: SsaProgram, vector: SymbolicVector, index: Any) -> Any:
    matches = _match_index(program, vector, index)
    if vector.row_code is not None and index.constant is None:
        # Machine code has no bounds checks, and it also evaluates the branches that Python skips.
        is_in_range = _emit_is_in_range(program, index, len(vector.items))
        safe_index = program.emit_select(is_in_range, index.code, "0")
        return replace(vector.items[0], code=program.emit_expression(f"{vector.row_code}[{safe_index}]"))
    result = vector.items[0]
    for match, item in zip(matches[1:], vector.items[1:], strict=True):
        result = select_value(program, match, item, result)
    return result


def get_write_condition(program: SsaProgram, vector: SymbolicVector) -> str:
    """Return the condition under which a write to `vector` takes effect."""
    if vector.write_condition is None or vector.container not in (list, np.ndarray):
        raise TranslationError("a write to a sequence that may be shared")
    return TRUE if vector.write_condition == program.path_condition else program.path_condition


def set_item(program: SsaProgram, vector: SymbolicVector, index: Any, value: Any) -> None:
    _write_items(program, vector, _match_index(program, vector, index), [value] * len(vector.items))


def set_items(
    program: SsaProgram, array: SymbolicVector, values: Any, mask: SymbolicVector | None = None
) -> None:
    """Translate `array[:] = values`. With a `mask`, only the items where it is true are written."""
    new_items = require_vector(broadcast_function(program, lambda _, value: value, array, values)).items
    if mask is None:
        _write_items(program, array, [TRUE] * len(new_items), new_items)
    else:
        _write_items(program, array, [item.code for item in mask.items], new_items)


def is_boolean_mask(array: SymbolicVector, index: object) -> bool:
    if not (array.is_array and isinstance(index, SymbolicVector) and index.is_array):
        return False
    return len(index.items) == len(array.items) and index.items[0].scalar_type is ScalarType.BOOL


def _write_items(
    program: SsaProgram, vector: SymbolicVector, conditions: list[str], values: list[Any]
) -> None:
    write_condition = get_write_condition(program, vector)
    if vector.is_array:
        if vector.items[0].scalar_type is not ScalarType.FLOAT:
            raise TranslationError("a write to an array whose dtype is not float")
        values = create_array(program, [*values, wrap_constant(0.0)]).items[:-1]
    for item_index, (condition, value) in enumerate(zip(conditions, values, strict=True)):
        is_written = program.emit_and(write_condition, condition)
        vector.items[item_index] = select_value(program, is_written, value, vector.items[item_index])
    vector.row_code = None
