"""Records: the structs that kernels read and write.

A record is declared as a class of annotations. That one declaration gives its types to mypy, its dtype to
the compiler, and its keys to a saved run.
"""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from hillcar_tui.common.stored_keys import Key, get_stored_keys
from hillcar_tui.common.types import Array

T = TypeVar("T")

ActionRow = Annotated[list[float], "actions"]
"""A number for each action. Its length is part of the dtype, so the compiler unrolls loops over it."""
ActionCounts = Annotated[list[int], "actions"]
StateVector = Annotated[list[float], "dimensions"]
StateLike = list[float] | Array
"""A state argument of a world's kernels, from a record or from NumPy."""
UnsignedIndex = Annotated[int, "unsigned"]
"""An index that is never negative, so compiled code omits its check for a negative index."""
Scratch = Annotated[T, "scratch"]
"""A temporary field, whose value is undefined between ticks. It is never saved."""
SettingField = Annotated[T, "scratch", "setting"]
"""A field that holds the setting of the same name."""

_FIELD_FLAGS = ("unsigned", "scratch", "setting")
_SCALAR_DTYPES = {float: np.float64, int: np.int64, bool: np.bool_}


class Record:
    """To declare a record, subclass this and annotate the fields, each with a `Key` unless it is scratch."""

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            setattr(cls, name, name)


def get_field_name(field: object) -> str:
    """Return the name of `field`, an attribute of a Record class, to index a structured array with.

    Unlike a string literal, such a reference is visible to mypy and to refactoring tools.
    """
    return field  # type: ignore[return-value]  # On its class, a field evaluates to its own name.


class _FieldSpec(NamedTuple):
    name: str
    element_type: type
    """A scalar type, or a nested Record class."""
    axes: list[str | int]
    """For each axis, its length or the name of its length, such as "actions"."""
    flags: set[str]
    stored_key: str | None


@cache
def _get_field_specs(record: Any) -> list[_FieldSpec]:
    stored_keys = get_stored_keys(record, should_skip_unkeyed=True)
    field_specs = []
    for name, annotation in get_type_hints(record, include_extras=True).items():
        element_type = annotation
        metadata: list[Any] = []
        if get_origin(annotation) is Annotated:
            element_type, *metadata = get_args(annotation)
        while get_origin(element_type) is list:
            (element_type,) = get_args(element_type)
        field_spec = _FieldSpec(
            name=name,
            element_type=element_type,
            axes=[item for item in metadata if item not in _FIELD_FLAGS and not isinstance(item, Key)],
            flags={item for item in metadata if item in _FIELD_FLAGS},
            stored_key=stored_keys.get(name),
        )
        field_specs.append(field_spec)
    return field_specs


def get_record_dtype(record: type[Record], **axis_lengths: int) -> np.dtype[np.void]:
    """Return the structured dtype of `record`. `axis_lengths` gives the length of each named axis."""
    return _build_dtype(cast(Any, record), **axis_lengths)


@cache
def _build_dtype(record: Any, **axis_lengths: int) -> np.dtype[np.void]:
    dtype_fields = []
    for field in _get_field_specs(record):
        shape = tuple(axis_lengths[axis] if isinstance(axis, str) else axis for axis in field.axes)
        element_dtype: Any
        if "unsigned" in field.flags:
            element_dtype = np.uint32
        elif field.element_type in _SCALAR_DTYPES:
            element_dtype = _SCALAR_DTYPES[field.element_type]
        else:
            element_dtype = get_record_dtype(field.element_type, **axis_lengths)
        dtype_fields.append((field.name, element_dtype, shape))
    return np.dtype(dtype_fields, align=True)


def iterate_stored_fields(record: type[Record], array: Array, prefix: str) -> Iterator[tuple[str, Array]]:
    """Yield each non-scratch field of `record`, as a dotted key such as "table.q" and a view of `array`."""
    for field in _get_field_specs(cast(Any, record)):
        if "scratch" in field.flags:
            continue
        if field.stored_key is None:
            raise TypeError(f"{record.__name__}.{field.name} needs a Key annotation, or must be Scratch")
        dotted_key = f"{prefix}.{field.stored_key}"
        if field.element_type in _SCALAR_DTYPES:
            yield dotted_key, array[field.name]
        else:
            yield from iterate_stored_fields(field.element_type, array[field.name], dotted_key)


def get_scratch_field_names(record: type[Record]) -> list[str]:
    """Return the names of the Scratch fields of `record`, without its SettingFields."""
    return [
        field.name
        for field in _get_field_specs(cast(Any, record))
        if "scratch" in field.flags and "setting" not in field.flags
    ]


def get_setting_field_names(record: type[Record]) -> list[str]:
    return [field.name for field in _get_field_specs(cast(Any, record)) if "setting" in field.flags]
