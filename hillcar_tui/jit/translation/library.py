"""The allowlist of built-in, `math` and NumPy functions. A rule that calls any other one is interpreted."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hillcar_tui.jit.translation import reductions, scalars
from hillcar_tui.jit.translation.native import LIBM_FUNCTIONS, UFUNCS
from hillcar_tui.jit.translation.program import SsaProgram
from hillcar_tui.jit.translation.values import (
    FALSE,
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
from hillcar_tui.jit.translation.vectors import (
    broadcast_function,
    create_array,
    get_write_condition,
    is_array,
)

CallTranslator = Callable[..., Any]
"""Takes the program and the call's symbolic arguments, and returns its symbolic result."""
CLASSIFIERS = {"isfinite": "abs({0}) < 1e999", "isinf": "abs({0}) == 1e999", "isnan": "{0} != {0}"}


def _compute_absolute_value(program: SsaProgram, value: Any) -> SymbolicScalar | SymbolicVector:
    if is_array(value):
        return broadcast_function(program, lambda item: scalars.compute_absolute_value(program, item), value)
    return scalars.compute_absolute_value(program, require_scalar(value))


def _create_range(program: SsaProgram, *arguments: Any) -> Any:
    return wrap_constant(range(*map(require_constant_integer, arguments)))


def _create_list(program: SsaProgram, sequence: Any) -> SymbolicVector:
    return SymbolicVector(list(require_vector(sequence).items), list, program.path_condition)


def _append_item(program: SsaProgram, sequence: SymbolicVector, item: Any) -> None:
    if get_write_condition(program, sequence) != TRUE:
        raise TranslationError("a list whose length is known only at run time")
    sequence.items.append(item)


def _convert_array(program: SsaProgram, sequence: Any, dtype: object = None) -> SymbolicVector:
    items = require_vector(sequence).items
    if dtype is float or dtype is np.float64:
        items = [scalars.convert_to_float(program, require_scalar(item)) for item in items]
    elif dtype is not None:
        raise TranslationError("a dtype other than float")
    return replace(create_array(program, items), row_code=sequence.row_code)


def _alias_array(program: SsaProgram, sequence: Any) -> Any:
    return sequence if is_array(sequence) else _convert_array(program, sequence)


def _fill_array(program: SsaProgram, shape: Any, fill_value: Any, dtype: object = None) -> SymbolicVector:
    if isinstance(shape, SymbolicVector) and len(shape.items) == 1:
        shape = shape.items[0]
    indices = _create_range(program, shape)
    return _convert_array(program, SymbolicVector([fill_value] * len(indices.items), list), dtype)


def _fill_array_like(
    program: SsaProgram, template: Any, fill_value: Any, dtype: object = None
) -> SymbolicVector:
    items = _convert_array(program, template, dtype).items
    if items[0].scalar_type is not ScalarType.FLOAT:
        raise TranslationError("a dtype other than float")
    return _fill_array(program, wrap_constant(len(items)), fill_value, float)


def _select_items(program: SsaProgram, condition: Any, if_true: Any, if_false: Any) -> SymbolicVector:
    """Translate `np.where`. Of three scalars it makes a 0-d array, which has no symbolic form."""

    def select_item(test: SymbolicScalar, *options: SymbolicScalar) -> SymbolicScalar:
        truth_condition = scalars.emit_truth_test(program, test)
        return scalars.select_scalar(program, truth_condition, *create_array(program, list(options)).items)

    return require_vector(broadcast_function(program, select_item, condition, if_true, if_false))


def _find_pairwise_extremum(
    program: SsaProgram, symbol: str, left: Any, right: Any
) -> SymbolicScalar | SymbolicVector:
    def find_extremum(*pair: SymbolicScalar) -> SymbolicScalar:
        return reductions.find_numpy_extremum(program, symbol, SymbolicVector(list(pair), tuple))

    return broadcast_function(program, find_extremum, left, right)


def _clip_values(program: SsaProgram, values: Any, lower: Any, upper: Any) -> SymbolicScalar | SymbolicVector:
    return _find_pairwise_extremum(program, "<", _find_pairwise_extremum(program, ">", values, lower), upper)


def _compute_numpy_sqrt(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
    """Translate `np.sqrt`. IEEE 754 fixes every bit of a square root, so libm's equals NumPy's."""
    if value.scalar_type is ScalarType.BOOL:
        raise TranslationError("the square root of a bool")
    return scalars.call_math_function(program, "sqrt", [value], is_numpy=TRUE)


def _make_ufunc(function: Callable[[SsaProgram, SymbolicScalar], SymbolicScalar]) -> CallTranslator:
    return lambda program, values: broadcast_function(program, lambda item: function(program, item), values)


def _make_native_ufunc(name: str) -> CallTranslator:
    def call_loop(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
        if value.scalar_type is ScalarType.BOOL:  # NumPy computes this in float16.
            raise TranslationError(f"{name} of a bool")
        return SymbolicScalar(
            code=program.emit_call(UFUNCS[name], scalars.convert_to_float(program, value).code),
            scalar_type=ScalarType.FLOAT,
            is_numpy=TRUE,
            is_zero_sign_unknown=name == "tanh" and value.is_zero_sign_unknown,
        )

    return _make_ufunc(call_loop)


def _make_scalar_function(function: Callable[[SsaProgram, SymbolicScalar], SymbolicScalar]) -> CallTranslator:
    return lambda program, value: function(program, require_scalar(value))


def _make_libm_function(name: str) -> CallTranslator:
    return _make_scalar_function(lambda program, value: scalars.call_math_function(program, name, [value]))


def _make_classifier(template: str, is_numpy: str) -> Callable[[SsaProgram, SymbolicScalar], SymbolicScalar]:
    def classify_float(program: SsaProgram, value: SymbolicScalar) -> SymbolicScalar:
        code = scalars.convert_to_float(program, value).code
        return scalars.create_bool(program.emit_expression(template.format(code)), is_numpy)

    return classify_float


def _make_reduction(
    function: Callable[[SsaProgram, str, Any], SymbolicScalar], symbol: str
) -> CallTranslator:
    return lambda program, sequence: function(program, symbol, sequence)


def _make_fill_function(function: CallTranslator, fill_value: float) -> CallTranslator:
    return lambda program, shape, dtype=None: function(program, shape, wrap_constant(fill_value), dtype)


ARRAY_METHODS: dict[str, CallTranslator] = {
    "max": _make_reduction(reductions.find_numpy_extremum, ">"),
    "min": _make_reduction(reductions.find_numpy_extremum, "<"),
    "argmax": _make_reduction(reductions.find_extremum_index, ">"),
    "argmin": _make_reduction(reductions.find_extremum_index, "<"),
    "sum": reductions.compute_numpy_sum,
    "mean": reductions.compute_numpy_mean,
    "dot": reductions.compute_dot_product,
    "copy": lambda program, sequence: _convert_array(program, sequence),
}
"""Each is also a function of the `numpy` module."""
LIST_METHODS: dict[str, CallTranslator] = {"append": _append_item, "copy": _create_list}

_TRANSLATIONS: list[tuple[object, CallTranslator]] = [
    (abs, _compute_absolute_value),
    (
        bool,
        _make_scalar_function(
            lambda program, value: scalars.create_bool(scalars.emit_truth_test(program, value))
        ),
    ),
    (float, _make_scalar_function(scalars.convert_to_float)),
    (int, _make_scalar_function(scalars.convert_to_int)),
    (len, reductions.count_items),
    (list, _create_list),
    (max, lambda program, *values: reductions.find_python_extremum(program, ">", *values)),
    (min, lambda program, *values: reductions.find_python_extremum(program, "<", *values)),
    (
        pow,
        lambda program, base, exponent: scalars.apply_operator(
            program, "**", require_scalar(base), require_scalar(exponent)
        ),
    ),
    (range, _create_range),
    (sum, reductions.compute_python_sum),
    *((getattr(math, name), _make_libm_function(name)) for name in LIBM_FUNCTIONS if name != "pow"),
    (
        math.pow,
        lambda program, base, exponent: scalars.call_math_function(
            program, "pow", [*map(require_scalar, (base, exponent))]
        ),
    ),
    *(
        (getattr(math, name), _make_scalar_function(_make_classifier(template, FALSE)))
        for name, template in CLASSIFIERS.items()
    ),
    *((getattr(np, name), _make_ufunc(_make_classifier(text, TRUE))) for name, text in CLASSIFIERS.items()),
    *((getattr(np, name), translation) for name, translation in ARRAY_METHODS.items()),
    *((getattr(np, name), _make_native_ufunc(name)) for name in ("exp", "log", "tanh")),
    (np.matmul, reductions.compute_dot_product),
    (np.amax, ARRAY_METHODS["max"]),
    (np.amin, ARRAY_METHODS["min"]),
    (np.abs, _make_ufunc(scalars.compute_absolute_value)),
    (np.sqrt, _make_ufunc(_compute_numpy_sqrt)),
    (np.maximum, lambda program, left, right: _find_pairwise_extremum(program, ">", left, right)),
    (np.minimum, lambda program, left, right: _find_pairwise_extremum(program, "<", left, right)),
    (np.clip, _clip_values),
    (np.where, _select_items),
    (np.array, _convert_array),
    (np.asarray, _alias_array),
    (np.full, _fill_array),
    (np.zeros, _make_fill_function(_fill_array, 0.0)),
    (np.ones, _make_fill_function(_fill_array, 1.0)),
    (np.full_like, _fill_array_like),
    (np.zeros_like, _make_fill_function(_fill_array_like, 0.0)),
    (np.ones_like, _make_fill_function(_fill_array_like, 1.0)),
]
_FUNCTIONS_WITH_DTYPE = (np.array, np.full, np.zeros, np.ones, np.full_like, np.zeros_like, np.ones_like)


def call_library_function(
    program: SsaProgram, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    translation = next(
        (translation for supported, translation in _TRANSLATIONS if supported is function), None
    )
    if translation is None:
        raise TranslationError(f"a call of {name}")
    if function is float and len(arguments) == 1 and type(arguments[0]) is str and not keywords:
        return wrap_constant(float(arguments[0]))
    if keywords and not (keywords.keys() == {"dtype"} and function in _FUNCTIONS_WITH_DTYPE):
        raise TranslationError(f"a keyword argument of {name}")
    return _apply_translation(translation, name, [program, *arguments], keywords)


def call_method(program: SsaProgram, sequence: SymbolicVector, name: str, arguments: list[Any]) -> Any:
    methods = {np.ndarray: ARRAY_METHODS, list: LIST_METHODS}.get(sequence.container, {})
    if name not in methods:
        raise TranslationError(f"a call of {name}")
    return _apply_translation(methods[name], name, [program, sequence, *arguments], {})


def _apply_translation(
    translation: CallTranslator, name: str, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    try:
        inspect.signature(translation).bind(*arguments, **keywords)
    except TypeError:
        raise TranslationError(f"these arguments of {name}") from None
    return translation(*arguments, **keywords)
