"""The typed symbolic values that represent a rule's numbers and sequences during translation."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

TRUE = "True"
FALSE = "False"
MAX_EXACT_INTEGER = 2**53
"""Up to this magnitude, Python's int, int64 and float64 hold the same integers."""
MAX_SEQUENCE_LENGTH = 10_000


class TranslationError(Exception):
    """The rule uses a construct whose compiled result is not known to equal Python's."""

    location: str | None = None


class ScalarType(Enum):
    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    INT_OR_FLOAT = auto()
    """The type depends on a run-time branch, as in `max(0, r)`. Machine code holds it as a float."""


@dataclass(frozen=True)
class SymbolicScalar:
    code: str
    """A literal, or the name of a variable of the generated code."""
    scalar_type: ScalarType
    is_numpy: str = FALSE
    """A run-time condition. NumPy scalars give inf or NaN where Python's numbers raise an exception."""
    max_magnitude: int = 1
    """A bound on the absolute value, whenever the value is an integer."""
    is_nonnegative: bool = False
    is_zero_sign_unknown: bool = False
    """Machine code may hold 0.0 where Python holds -0.0, or the reverse."""
    constant: Any = None
    """The Python value, if it is known during translation."""

    def __post_init__(self) -> None:
        if self.scalar_type is not ScalarType.FLOAT and self.max_magnitude > MAX_EXACT_INTEGER:
            raise TranslationError("an integer that may exceed 2**53")

    @property
    def is_integer(self) -> bool:
        return self.scalar_type in (ScalarType.BOOL, ScalarType.INT)


@dataclass(eq=False)
class SymbolicVector:
    """A list, a tuple, a range or a one-dimensional array, whose length is known during translation."""

    items: list[Any]
    container: type
    write_condition: str | None = None
    """The path condition under which the rule created it, or None if it must not be modified."""
    row_code: str | None = None
    """The row of the Q-table that holds the same items, until the rule modifies one."""

    @property
    def is_array(self) -> bool:
        return self.container is np.ndarray


@dataclass(frozen=True)
class FilteredList:
    """The result of a comprehension with an `if`. Each item is paired with the condition for its presence."""

    entries: list[tuple[str, Any]]


_SCALAR_TYPES: dict[type, ScalarType] = {
    bool: ScalarType.BOOL,
    np.bool_: ScalarType.BOOL,
    int: ScalarType.INT,
    np.int64: ScalarType.INT,
    float: ScalarType.FLOAT,
    np.float64: ScalarType.FLOAT,
}


def wrap_constant(value: Any) -> Any:
    """Return the symbolic form of a number or a sequence. Any other object is returned unchanged.

    Types must match exactly, since a subclass may override any operator.
    """
    if type(value) in _SCALAR_TYPES:
        return _wrap_number(value)
    is_array = type(value) is np.ndarray and value.ndim == 1 and value.dtype.type in _SCALAR_TYPES
    # A view may have another stride or alignment, which can change the order of a dot product.
    if (is_array and value.flags.owndata) or type(value) in (list, tuple, range):
        if len(value) > MAX_SEQUENCE_LENGTH:
            raise TranslationError(f"a sequence of more than {MAX_SEQUENCE_LENGTH:,} items")
        return SymbolicVector([wrap_constant(item) for item in value], type(value))
    return value


def _wrap_number(value: Any) -> SymbolicScalar:
    scalar_type = _SCALAR_TYPES[type(value)]
    is_numpy = isinstance(value, np.generic)
    number = value.item() if is_numpy else value
    if scalar_type is ScalarType.FLOAT and math.isnan(number):
        raise TranslationError("a constant NaN")
    return SymbolicScalar(
        code=repr(number).replace("inf", "1e999"),
        scalar_type=scalar_type,
        is_numpy=str(is_numpy),
        max_magnitude=1 if scalar_type is ScalarType.FLOAT else abs(int(number)),
        is_nonnegative=number >= 0,
        constant=value,
    )


def require_scalar(value: object) -> SymbolicScalar:
    if not isinstance(value, SymbolicScalar):
        raise TranslationError("an operand that is not a plain number")
    return value


def require_vector(value: object) -> SymbolicVector:
    if not isinstance(value, SymbolicVector) or not value.items:
        raise TranslationError("an operand that is not a sequence of known, nonzero length")
    return value


def require_constant_integer(value: object) -> int:
    scalar = require_scalar(value)
    if scalar.scalar_type is not ScalarType.INT or scalar.constant is None:
        raise TranslationError("an integer that is known only at run time")
    return int(scalar.constant)


def get_entries(value: object) -> list[tuple[str, Any]]:
    """Return each item of a sequence, after the condition for its presence."""
    if isinstance(value, FilteredList):
        return value.entries
    return [(TRUE, item) for item in require_vector(value).items]
