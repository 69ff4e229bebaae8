"""Loads the variables of a .npz or .mat file, and finds the ones that define an MDP."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.formats.filesystem import check_unpacked_size, read_bytes, wrap_decoding_errors
from hillcar_tui.formats.mat_validation import validate_mat_file
from hillcar_tui.formats.unsupported_formats import get_unsupported_format_reason

TRANSITION_NAMES = ("P", "T", "transitions", "arr_0", "Q")
"""In order of precedence. QuantEcon's Q is last, since a Q beside a P is a table of action values."""
REWARD_NAMES = ("R", "PR", "reward", "rewards", "arr_1")
MAX_STRUCT_DEPTH = 8

Matrices = Any
"""A dense array, a sparse matrix, or a list that holds one of those for each action."""


class MatrixVariable(NamedTuple):
    name: str
    """A struct's field is named struct.field."""
    value: Any

    @property
    def field_name(self) -> str:
        return self.name.rpartition(".")[2]


def load_variables(path: Path) -> dict[str, Any]:
    data = read_bytes(path)
    if unsupported_reason := get_unsupported_format_reason(path, data):
        raise BadInput(f"{path}: {unsupported_reason}")
    with wrap_decoding_errors(path):
        if path.suffix.lower() == ".mat":
            from scipy.io import loadmat

            validate_mat_file(path, data)
            variables = loadmat(io.BytesIO(data))
            return {name: value for name, value in variables.items() if not name.startswith("__")}
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            check_unpacked_size(path, sum(entry.file_size for entry in arrays.zip.infolist()))
            if "about" in arrays:
                raise BadInput(f"{path}: this is a saved run; open it with --load")
            return dict(arrays)


class VariablePool:
    """Holds the variables that have not been consumed yet, so that the remainder can be reported."""

    def __init__(self, values: Mapping[Any, Any]) -> None:
        self.unused_variables = [
            variable for name, value in values.items() for variable in _flatten_struct(str(name), value)
        ]

    def pop_first(self, names: Sequence[str], is_eligible: Callable[[Any], bool]) -> MatrixVariable | None:
        """Remove and return the eligible variable whose name comes first in `names`, ignoring case.

        The exact spelling precedes other spellings, and a top-level variable precedes a struct's field.
        """

        def get_rank(variable: MatrixVariable) -> tuple[int, bool, int]:
            name_index = lowercase_names.index(variable.field_name.lower())
            return name_index, variable.field_name != names[name_index], variable.name.count(".")

        lowercase_names = [name.lower() for name in names]
        matches = [
            variable
            for variable in self.unused_variables
            if variable.field_name.lower() in lowercase_names and is_eligible(variable.value)
        ]
        if not matches:
            return None
        matches.sort(key=get_rank)
        if len(matches) > 1 and get_rank(matches[0]) == get_rank(matches[1]):
            raise BadInput(f"{names[0]} could be {matches[0].name} or {matches[1].name}; save only one")
        self.remove_variable(matches[0])
        return matches[0]

    def remove_variable(self, variable: MatrixVariable) -> None:
        self.unused_variables = [other for other in self.unused_variables if other is not variable]


def _get_struct_fields(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        return {name: value.ravel()[0][name] for name in value.dtype.names}
    return None


def _flatten_struct(name: str, value: Any, depth: int = 0) -> Iterator[MatrixVariable]:
    fields = _get_struct_fields(value)
    if fields is None or depth > MAX_STRUCT_DEPTH:
        yield MatrixVariable(name, value)
    elif name.rpartition(".")[2] in ("P", "R") and all(map(_is_square_matrix, fields.values())):
        # R.matlab writes a named list, here with one matrix for each action, as a struct.
        yield MatrixVariable(name, _create_cell_array(list(fields.values())))
    else:
        for field_name, field_value in fields.items():
            yield from _flatten_struct(f"{name}.{field_name}", field_value, depth + 1)


def _is_square_matrix(value: Any) -> bool:
    return np.ndim(value) == 2 and value.shape[0] == value.shape[1]


def _create_cell_array(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def is_array(value: Any) -> bool:
    """Return whether `value` is a collection, and not a scalar. MATLAB stores a scalar as a 1 × 1 matrix."""
    if isinstance(value, np.ndarray):
        return value.size > 1 or value.dtype.kind == "O"
    return sparse.issparse(value) or not (np.isscalar(value) or value is None)


def convert_to_matrices(variable: MatrixVariable) -> Matrices:
    """Return a list of matrices for a cell array or a sequence of sparse ones, and otherwise one array."""
    value = variable.value
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        items = value.ravel().tolist()
    elif isinstance(value, list | tuple) and any(map(sparse.issparse, value)):
        items = list(value)
    else:
        return convert_to_array(variable)
    return [convert_to_array(MatrixVariable(variable.name, item)) for item in items]


def convert_to_array(variable: MatrixVariable) -> Any:
    """Return the value as a dense or sparse array of floats."""
    value = variable.value
    try:
        if not np.iscomplexobj(value):
            if sparse.issparse(value):
                return sparse.coo_array(value, dtype=float)
            return np.asarray(value, float)
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadInput(f"{variable.name} must be a rectangular array of real numbers")


def convert_to_vector(variable: MatrixVariable, length: int) -> Array:
    array = convert_to_array(variable)
    if not is_vector(array, length):
        raise BadInput(f"{variable.name} is {format_shape(array)}, and must be a vector of length {length}")
    return np.asarray(array.toarray() if sparse.issparse(array) else array).flatten()


def has_length(value: Any, length: int) -> bool:
    """Return whether `value` is a list, or a row or column vector, with `length` elements."""
    if isinstance(value, Sequence):
        return is_array(value) and len(value) == length
    return is_array(value) and hasattr(value, "shape") and is_vector(value, length)


def is_vector(array: Any, length: int) -> bool:
    return array.shape in ((length,), (length, 1), (1, length))


def format_shape(array: Any) -> str:
    return " × ".join(map(str, array.shape)) or "a scalar"
