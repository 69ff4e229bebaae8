"""Sums, extrema and means, each with the order of operations and the NaN handling of the original."""

import sys
from dataclasses import replace
from typing import Any

from hillcar_tui.jit.inlining.targets import get_row_maximum
from hillcar_tui.jit.translation.native import UFUNCS
from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.scalars import (
    apply_operator,
    convert_to_float,
    convert_to_int,
    convert_to_numpy,
    create_bool,
    emit_is_finite,
    emit_truth_test,
    select_scalar,
)
from hillcar_tui.jit.translation.values import (
    FALSE,
    TRUE,
    ScalarType,
    SymbolicScalar,
    SymbolicVector,
    TranslationError,
    get_entries,
    require_scalar,
    require_vector,
    wrap_constant,
)
from hillcar_tui.jit.translation.vectors import create_array

MAX_UNROLLED_ROW_LENGTH = 8
PAIRWISE_SUM_LENGTH = 8
"""NumPy adds a shorter array from left to right."""
MAX_DOT_LENGTH = 12
"""Python compiles a call with more than 30 arguments to bytecode that the minimal pipeline cannot type."""
HAS_COMPENSATED_SUM = sys.version_info >= (3, 12)


def find_python_extremum(program: SsaProgram, symbol: str, *arguments: Any) -> SymbolicScalar:
    """Translate the built-in `max`, if `symbol` is ">", or `min`, if it is "<"."""
    sequence = arguments[0] if len(arguments) == 1 else SymbolicVector(list(arguments), tuple)
    row_code = sequence.row_code if isinstance(sequence, SymbolicVector) else None
    if row_code is not None and symbol == ">" and len(sequence.items) > MAX_UNROLLED_ROW_LENGTH:
        return replace(sequence.items[0], code=program.emit_call(get_row_maximum, row_code))

    (has_extremum, first_item), *other_entries = get_entries(sequence)
    extremum = require_scalar(first_item)
    for is_present, item in other_entries:
        is_more_extreme = emit_truth_test(
            program, apply_operator(program, symbol, require_scalar(item), extremum)
        )
        should_replace = program.emit_and(
            is_present, program.emit_or(is_more_extreme, program.emit_not(has_extremum))
        )
        extremum = select_scalar(program, should_replace, item, extremum)
        has_extremum = program.emit_or(has_extremum, is_present)
    program.record_failure(program.emit_not(has_extremum))
    return extremum


def _emit_replacement_condition(
    program: SsaProgram, symbol: str, item: SymbolicScalar, extremum: SymbolicScalar
) -> str:
    """Emit the condition that `item` replaces `extremum`. NumPy's extrema select the first NaN."""
    is_more_extreme = emit_truth_test(program, apply_operator(program, symbol, item, extremum))
    is_nan = program.emit_expression(f"{item.code} != {item.code}")
    return program.emit_and(
        program.emit_or(is_more_extreme, is_nan),
        program.emit_expression(f"{extremum.code} == {extremum.code}"),
    )


def find_numpy_extremum(program: SsaProgram, symbol: str, sequence: Any) -> SymbolicScalar:
    """Translate `np.max` or `np.min`. Which of 0.0 and -0.0 they return depends on the processor."""
    if require_vector(sequence).row_code is not None:  # The Q-table never holds a NaN.
        extremum = find_python_extremum(program, symbol, sequence)
    else:
        extremum, *other_items = create_array(program, sequence.items).items
        for item in other_items:
            extremum = select_scalar(
                program, _emit_replacement_condition(program, symbol, item, extremum), item, extremum
            )
    return replace(extremum, is_zero_sign_unknown=extremum.scalar_type is ScalarType.FLOAT, constant=None)


def find_extremum_index(program: SsaProgram, symbol: str, sequence: Any) -> SymbolicScalar:
    """Translate `np.argmax` or `np.argmin`."""
    extremum, *other_items = create_array(program, require_vector(sequence).items).items
    extremum_index = wrap_constant(0)
    for index, item in enumerate(other_items, start=1):
        should_replace = _emit_replacement_condition(program, symbol, item, extremum)
        extremum = select_scalar(program, should_replace, item, extremum)
        extremum_index = select_scalar(program, should_replace, wrap_constant(index), extremum_index)
    return convert_to_numpy(extremum_index)


def _sum_entries_sequentially(program: SsaProgram, entries: list[tuple[str, Any]]) -> SymbolicScalar:
    total: SymbolicScalar = wrap_constant(0)
    for is_present, item in entries:
        total = select_scalar(program, is_present, apply_operator(program, "+", total, item), total)
    return total


def compute_python_sum(program: SsaProgram, sequence: Any) -> SymbolicScalar:
    """Translate the built-in `sum`, which compensates the rounding of Python's own floats from 3.12 on."""
    entries = get_entries(sequence)
    items = [require_scalar(item) for _, item in entries]
    if not HAS_COMPENSATED_SUM or all(item.is_integer or item.is_numpy == TRUE for item in items):
        return _sum_entries_sequentially(program, entries)
    if isinstance(sequence, SymbolicVector) and all(
        item.scalar_type is ScalarType.FLOAT and item.is_numpy == FALSE for item in items
    ):
        return _compute_compensated_sum(program, items)
    raise TranslationError("a sum of numbers of mixed types")


def _compute_compensated_sum(program: SsaProgram, items: list[SymbolicScalar]) -> SymbolicScalar:
    """Sum `items` by Neumaier's algorithm."""
    total = "0.0"
    compensation = "0.0"
    for item in items:
        new_total = program.emit_expression(f"{total} + {item.code}")
        rounding_error = program.emit_select(
            program.emit_expression(f"abs({total}) >= abs({item.code})"),
            program.emit_expression(f"({total} - {new_total}) + {item.code}"),
            program.emit_expression(f"({item.code} - {new_total}) + {total}"),
        )
        compensation = program.emit_expression(f"{compensation} + {rounding_error}")
        total = new_total
    compensated_total = program.emit_expression(f"{total} + {compensation}")
    return SymbolicScalar(
        program.emit_select(emit_is_finite(program, compensation), compensated_total, total), ScalarType.FLOAT
    )


def compute_numpy_sum(program: SsaProgram, sequence: Any) -> SymbolicScalar:
    array = create_array(program, require_vector(sequence).items)
    if array.items[0].scalar_type is ScalarType.FLOAT and len(array.items) >= PAIRWISE_SUM_LENGTH:
        raise TranslationError(f"NumPy's sum of {PAIRWISE_SUM_LENGTH} or more floats")
    return _sum_entries_sequentially(program, get_entries(array))


def compute_numpy_mean(program: SsaProgram, sequence: Any) -> SymbolicScalar:
    total = compute_numpy_sum(program, sequence)
    # NumPy adds integers as floats here, so the total must be exact, which `max_magnitude` ensures.
    return apply_operator(program, "/", total, wrap_constant(len(sequence.items)))


def compute_dot_product(program: SsaProgram, left: Any, right: Any) -> SymbolicScalar:
    arrays = [create_array(program, require_vector(sequence).items) for sequence in (left, right)]
    length = len(arrays[0].items)
    is_float = any(array.items[0].scalar_type is ScalarType.FLOAT for array in arrays)
    if not (is_float and len(arrays[1].items) == length and 2 <= length <= MAX_DOT_LENGTH):
        raise TranslationError("a dot product of these sequences")
    codes = [convert_to_float(program, item).code for array in arrays for item in array.items]
    return SymbolicScalar(
        program.emit_call(UFUNCS["matmul"], *codes), ScalarType.FLOAT, TRUE, is_zero_sign_unknown=True
    )


def count_items(program: SsaProgram, sequence: Any) -> SymbolicScalar:
    """Translate `len`."""
    if isinstance(sequence, SymbolicVector):
        return require_scalar(wrap_constant(len(sequence.items)))
    presence_flags = [(TRUE, create_bool(is_present)) for is_present, _ in get_entries(sequence)]
    return convert_to_int(program, _sum_entries_sequentially(program, presence_flags))
