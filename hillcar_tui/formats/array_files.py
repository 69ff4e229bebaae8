"""Reads the named arrays of a .mat, .npy or .npz file, without unpickling."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.formats.filesystem import check_unpacked_size, wrap_decoding_errors
from hillcar_tui.formats.mat_validation import validate_mat_file
from hillcar_tui.formats.unsupported_formats import MATLAB_TABLE_MESSAGE, OBJECT_ARRAY_MESSAGE

ARRAY_FILE_SUFFIXES = (".mat", ".npy", ".npz")
MAX_VARIABLE_COUNT = 2000
MAX_CELL_ARRAY_LENGTH = 8
"""A longer MATLAB cell array is assumed to be a training history, and is skipped."""
ZIP_SIGNATURE = b"PK"
SAVED_RUN_MEMBERS = {"format.npy", "about.npy", "q.npy"}
"""An archive with these members is a run that hillcar saved."""

NamedArrays = dict[str, Array]


def read_variables(path: Path, data: bytes) -> tuple[NamedArrays, str | None]:
    """Return the arrays in `data` by name, and a message if any variable is unreadable.

    A struct's field is named struct.field.
    """
    if path.suffix.lower() == ".mat":
        load_variables = _load_matlab_variables
        unreadable_message = MATLAB_TABLE_MESSAGE
    else:
        load_variables = _load_numpy_variables
        unreadable_message = OBJECT_ARRAY_MESSAGE

    flat_variables: dict[str, Array | None] = {}
    with wrap_decoding_errors(path), warnings.catch_warnings(action="ignore"):
        for name, value in load_variables(path, data).items():
            flat_variables.update(_flatten_variable(name, value))
    if len(flat_variables) > MAX_VARIABLE_COUNT:
        raise BadInput(f"{path}: more than the limit of {MAX_VARIABLE_COUNT:,} variables")

    arrays = {name: array for name, array in flat_variables.items() if array is not None}
    if len(arrays) < len(flat_variables):
        return arrays, unreadable_message
    return arrays, None


def _load_numpy_variables(path: Path, data: bytes) -> dict[str, Any]:
    """Return the arrays of a .npz file, or the one array of a .npy file under the name ""."""
    if not data.startswith(ZIP_SIGNATURE):
        return {"": _parse_npy(data)}
    archive = zipfile.ZipFile(io.BytesIO(data))
    member_names = archive.namelist()
    if SAVED_RUN_MEMBERS.issubset(member_names):
        member_names = ["q.npy"]  # A saved run's history arrays would be mistaken for a trajectory.
    check_unpacked_size(path, sum(archive.getinfo(name).file_size for name in member_names))
    return {name.removesuffix(".npy"): _parse_npy(archive.read(name)) for name in member_names}


def _parse_npy(data: bytes) -> Array | None:
    """Parse one .npy array, or return None if its dtype is object."""
    header = data.partition(b"\n")[0]
    if b"'|O'" in header:
        return None
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def _load_matlab_variables(path: Path, data: bytes) -> dict[str, Any]:
    """Return the variables of a .mat file, with None for each MATLAB object."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatlabOpaque

    validate_mat_file(path, data)
    variables = loadmat(io.BytesIO(data), squeeze_me=True)
    return {
        name: None if isinstance(value, MatlabOpaque) else value
        for name, value in variables.items()
        if not name.startswith("__")
    }


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Array | None]]:
    """Yield the name and value of each non-scalar array nested in `value`, with None if it is unreadable."""
    if value is None:
        yield name, None
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for field_name in value.dtype.names:
            yield from _flatten_variable(f"{name}.{field_name}".lstrip("."), value[field_name])
    elif value.dtype.kind in "fiubU":
        if value.size > 1:
            yield name, value.squeeze()
    elif value.dtype.kind == "O":
        yield from _flatten_cell_array(name, value.ravel().tolist())


def _flatten_cell_array(name: str, items: list[Any]) -> Iterator[tuple[str, Array | None]]:
    """Yield the arrays in `items`. Scalar items form one array, with NaN for each empty item."""
    if len(items) == 1:
        yield from _flatten_variable(name, items[0])
    elif all(np.isscalar(item) or not np.size(item) for item in items):
        scalars = [item if np.size(item) else np.nan for item in items]
        yield from _flatten_variable(name, np.array(scalars))
    elif len(items) <= MAX_CELL_ARRAY_LENGTH:
        for index, item in enumerate(items, start=1):
            yield from _flatten_variable(f"{name}{{{index}}}", item)
