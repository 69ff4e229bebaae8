"""Finds the car's trajectories and update logs among a workspace's variables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.readers.artifact import NAME_SEPARATOR, Artifact
from hillcar_tui.checking.readers.car_columns import (
    EPISODE_ALIASES,
    NEW_X_ALIASES,
    CarColumns,
    get_new_value_aliases,
    parse_car_columns,
)
from hillcar_tui.checking.readers.column_inference import START_X, START_X_TOLERANCE, parse_unlabelled_matrix
from hillcar_tui.checking.readers.precision import infer_precision
from hillcar_tui.checking.readers.variable_names import NameTokens, infer_role
from hillcar_tui.common.types import Array
from hillcar_tui.formats.array_files import NamedArrays
from hillcar_tui.formats.delimited_text import MAX_MAGNITUDE
from hillcar_tui.loaders.recordings.car_episode import TRAJECTORY_COLUMNS, expand_aliases

STATE_ALIASES = expand_aliases("state", "s", "trajectory", "traj", "path", "obs")
ACTION_CODES = (-1, 0, 1, 2)


class NamedVector(NamedTuple):
    """A variable, or one column of a state matrix, with the role that its name implies."""

    name: str
    role: str
    qualifiers: NameTokens
    """The other tokens of `name`, which the vectors of one trajectory usually share."""
    values: Array


def find_car_artifacts(variables: NamedArrays) -> Iterator[Artifact]:
    """Yield the trajectories and logs in `variables`: first groups of named vectors, and then matrices."""
    vectors = list(_iterate_named_vectors(variables))
    for vector in vectors:
        if vector.role == "x" and (artifact := _build_artifact(vector, vectors)):
            yield artifact
    for name, array in variables.items():
        if array.ndim == 2 and (candidates := parse_unlabelled_matrix(array)):
            yield Artifact(name, candidates)


def _build_artifact(x: NamedVector, vectors: list[NamedVector]) -> Artifact | None:
    """Combine `x` with the `vectors` that belong to it. Return None if they form no trajectory or log."""
    vectors_by_role = {}
    for role in CarColumns._fields:
        vector = x if role == "x" else _find_related_vector(x, role, vectors)
        if vector is not None:
            vectors_by_role[role] = vector
    columns = {role: vector.values for role, vector in vectors_by_role.items()}
    if "u" not in columns or "xdot" not in columns or len(columns["xdot"]) != len(x.values):
        return None
    candidates = parse_car_columns(_align_columns(columns))
    if not candidates:
        return None
    variable_names = dict.fromkeys(vector.name for vector in vectors_by_role.values())
    return Artifact(NAME_SEPARATOR.join(variable_names), candidates)


def _iterate_named_vectors(variables: NamedArrays) -> Iterator[NamedVector]:
    has_new_x = any(infer_role(name, {"x_new": NEW_X_ALIASES})[0] for name in variables)
    aliases_by_role = {
        "q_new": get_new_value_aliases(has_new_x),
        **TRAJECTORY_COLUMNS,
        "episode": EPISODE_ALIASES,
        "state": STATE_ALIASES,
    }
    for name, values in variables.items():
        role, qualifiers = infer_role(name, aliases_by_role)
        if values.ndim == 2 and 2 in values.shape:
            x, xdot = values.T if values.shape[1] == 2 else values
            is_state = role in ("state", "x") or (role is None and abs(x[0] - START_X) < START_X_TOLERANCE)
            if is_state and _is_valid_for_role("x", x) and _is_valid_for_role("xdot", xdot):
                yield NamedVector(name, "x", qualifiers, x)
                yield NamedVector(name, "xdot", qualifiers, xdot)
        elif values.ndim == 1 and role is not None and _is_valid_for_role(role, values):
            yield NamedVector(name, role, qualifiers, values)


def _is_valid_for_role(role: str, values: Array) -> bool:
    """Return whether `values` could have `role`. A grid axis or a list of cell indices is not x or xdot."""
    if role == "u":
        return bool(np.isin(values[~np.isnan(values)], ACTION_CODES).all())
    if role not in ("x", "xdot"):
        return True
    differences = np.diff(values.astype(float))
    is_grid_axis = differences[0] > 0 and np.allclose(differences, differences[0], rtol=1e-3)
    if is_grid_axis or not (abs(values) < MAX_MAGNITUDE).all():
        return False
    return role == "xdot" or bool((values % 1).any())


def _find_related_vector(x: NamedVector, role: str, vectors: list[NamedVector]) -> NamedVector | None:
    """Return the vector with `role` that belongs to the same trajectory as `x`.

    That is the one with the same qualifiers, or else the only one of a matching length if `x` is unique too.
    """
    length = len(x.values)
    candidates = [
        vector for vector in vectors if vector.role == role and len(vector.values) in (length, length - 1)
    ]
    if matching_vectors := [vector for vector in candidates if vector.qualifiers == x.qualifiers]:
        return next((vector for vector in matching_vectors if vector.name == x.name), matching_vectors[0])
    x_vectors = [vector for vector in vectors if vector.role == "x" and abs(len(vector.values) - length) <= 1]
    if len(candidates) == 1 and len(x_vectors) == 1:
        return candidates[0]
    return None


def _align_columns(columns: dict[str, Array]) -> CarColumns:
    """Give `columns` one length, without the trailing zeros of arrays that were preallocated too long."""
    length = int(np.flatnonzero(columns["x"])[-1]) + 1
    q_new = None
    if "q_new" in columns:
        q_new = infer_precision(_resize_column(columns["q_new"], length, np.nan))
    episode_labels = None
    if "episode" in columns:
        episode_labels = _resize_column(columns["episode"], length, columns["episode"][-1])
    return CarColumns(
        u=_resize_column(columns["u"], length, np.nan).astype(float),
        x=infer_precision(columns["x"][:length]),
        xdot=infer_precision(columns["xdot"][:length]),
        q_new=q_new,
        episode=episode_labels,
    )


def _resize_column(values: Array, length: int, fill_value: float) -> Array:
    """Truncate `values` to `length`, or append one `fill_value`. Single precision is preserved."""
    if len(values) >= length:
        return values[:length]
    return np.append(values, np.array(fill_value, np.result_type(values, 0.0)))
