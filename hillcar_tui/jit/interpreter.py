"""Executes a kernel in Python, on list-based views of its arrays.

Python indexes a list several times as fast as a NumPy array. So each record is converted on first access to
an object that holds lists, and is written back after the call. The cost is proportional to the number of rows
accessed, not to the size of the table.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from hillcar_tui.common.types import Array

T = TypeVar("T")
WriteBackList = list[tuple[Array, Any, "_SlottedView"]]
"""The source array, the index and the view of each record that has been converted."""
CONVERSION_SECONDS_PER_RECORD = 1e-5
"""The approximate time to convert one record and to write it back."""
MAX_EAGER_CONVERSION_FRACTION = 0.1
"""A whole array is converted in advance only if that takes less than this fraction of the call's time."""


def interpret_kernel(kernel: Callable[..., T], *arguments: object, estimated_seconds: float = 0) -> T:
    """Call `kernel` on views of `arguments`, and write the modified records back.

    Record arrays that are small relative to `estimated_seconds` become lists, which are faster to index.
    """
    write_backs: WriteBackList = []
    views = [_create_view(argument, write_backs) for argument in arguments]
    for argument_index, view in enumerate(views):
        if _should_convert_eagerly(view, estimated_seconds):
            views[argument_index] = _convert_to_lists(view)
    result = kernel(*views)
    for array, index, record_view in write_backs:
        array[index] = _convert_to_tuple(record_view)
    return result


def create_read_view(value: T) -> T:
    """Return the view of `value` that a kernel would receive. Changes to its records are not written back."""
    return _create_view(value, [])


def get_column(records: Any, field: str) -> Array:
    """Return `field` of all `records`, a view from `create_read_view`, without converting any record."""
    return records.array[field]


def _create_view(value: Any, write_backs: WriteBackList) -> Any:
    if isinstance(value, np.void):
        return _load_record(np.asarray(value), (), write_backs)
    if isinstance(value, np.ndarray):
        if value.ndim == 1 and not value.dtype.names:
            return value.data
        return _LazyArrayView(value, write_backs)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        field_views = [_create_view(field, write_backs) for field in value]
        return _instantiate_view(_get_view_class(type(value)), field_views)
    if isinstance(value, np.generic):
        return value.item()
    return value


class _LazyArrayView(dict[int, Any]):
    """A view of an array of rows or of records, which converts each item on first access."""

    __slots__ = ("_write_backs", "array")

    def __init__(self, array: Array, write_backs: WriteBackList) -> None:
        self.array = array
        self._write_backs = write_backs

    def __len__(self) -> int:
        return len(self.array)

    def __missing__(self, index: int) -> Any:
        if self.array.ndim > 1:
            item_view = _create_view(self.array[index], self._write_backs)
        else:
            item_view = _load_record(self.array, index, self._write_backs)
        self[index] = item_view
        return item_view


def _should_convert_eagerly(view: object, estimated_seconds: float) -> bool:
    if not isinstance(view, _LazyArrayView) or not view.array.dtype.names:
        return False
    conversion_seconds = view.array.size * CONVERSION_SECONDS_PER_RECORD
    return conversion_seconds < MAX_EAGER_CONVERSION_FRACTION * estimated_seconds


def _convert_to_lists(view: Any) -> Any:
    if not isinstance(view, _LazyArrayView):
        return view
    return [_convert_to_lists(view[index]) for index in range(len(view))]


class _SlottedView:
    """The base class of record and NamedTuple views. Slots are Python's fastest attributes."""

    __slots__: tuple[str, ...] = ()


@cache
def _get_view_class(source_type: Any) -> type[_SlottedView]:
    """Return a class with the fields and methods of `source_type`, a structured dtype or a NamedTuple."""
    if isinstance(source_type, np.dtype):
        return type("Record", (_SlottedView,), {"__slots__": source_type.names})
    methods = {
        name: member
        for name, member in vars(source_type).items()
        if isinstance(member, FunctionType) and not name.startswith("_")
    }
    return type(source_type.__name__, (_SlottedView,), {"__slots__": source_type._fields, **methods})


def _instantiate_view(view_class: type[_SlottedView], field_values: list[Any]) -> _SlottedView:
    view = view_class()
    for name, value in zip(view_class.__slots__, field_values, strict=True):
        setattr(view, name, value)
    return view


def _load_record(array: Array, index: Any, write_backs: WriteBackList) -> _SlottedView:
    """Return a view of the record `array[index]`, and append it to `write_backs`."""
    record_view = _create_record_view(array.dtype, array[index].item())
    write_backs.append((array, index, record_view))
    return record_view


def _create_record_view(dtype: np.dtype[Any], values: tuple[Any, ...]) -> _SlottedView:
    field_values = list(values)
    for field_index, value in enumerate(values):
        if type(value) is np.ndarray:
            field_values[field_index] = value.tolist()
        elif type(value) is tuple:
            field_values[field_index] = _create_record_view(dtype[field_index], value)
    return _instantiate_view(_get_view_class(dtype), field_values)


def _convert_to_tuple(record_view: _SlottedView) -> tuple[Any, ...]:
    values = [getattr(record_view, name) for name in record_view.__slots__]
    return tuple([_convert_to_tuple(value) if isinstance(value, _SlottedView) else value for value in values])
