"""Infers the columns of a trajectory or a log in a matrix that has no labels."""

import numpy as np

from hillcar_tui.checking.readers.artifact import ParseCandidate
from hillcar_tui.checking.readers.car_columns import CarColumns, parse_car_columns
from hillcar_tui.checking.readers.precision import infer_precision
from hillcar_tui.common.types import Array
from hillcar_tui.formats.delimited_text import MAX_MAGNITUDE

START_X = -0.5
START_X_TOLERANCE = 0.06
"""The distance from START_X within which a first value counts as the start, which may be snapped."""
COLUMN_ORDERS = (
    "u x xdot",
    "x xdot u",
    "x xdot u q_new",
    "step u x xdot",
    "step x xdot u",
    "episode x xdot u q_new",
    "episode u x xdot q_new",
    "step x xdot u q_new",
    "step episode x xdot u q_new",
    "episode step x xdot u q_new",
)
SWAPPED_STATE_NAMES = {"x": "xdot", "xdot": "x"}


def parse_unlabelled_matrix(matrix: Array) -> list[ParseCandidate]:
    """Parse `matrix` by the first of COLUMN_ORDERS that fits its columns, or else its rows."""
    for orientation, vectors in (("columns", matrix.T), ("rows", matrix)):
        for column_order in COLUMN_ORDERS:
            names = column_order.split()
            if len(names) != len(vectors):
                continue
            columns = dict(zip(names, vectors, strict=True))
            if _has_plausible_values(columns) and (candidates := _parse_columns(columns, orientation)):
                return candidates
    return []


def _has_plausible_values(columns: dict[str, Array]) -> bool:
    """Return whether the state, step and episode columns have values that fit their names."""
    x = columns["x"]
    is_in_range = (abs(np.append(x, columns["xdot"])) < MAX_MAGNITUDE).all()
    if len(x) < 2 or not is_in_range or not (x % 1).any():
        return False
    if "step" in columns and not np.median(np.diff(columns["step"])) > 0:
        return False
    if "episode" in columns:
        episode_labels = columns["episode"]
        return bool(not (episode_labels % 1).any() and np.median(np.diff(episode_labels)) == 0)
    return True


def _parse_columns(columns: dict[str, Array], orientation: str) -> list[ParseCandidate]:
    """Parse `columns`, after correcting swapped x and xdot, and a q_new that is really the reward."""
    if abs(columns["xdot"][0] - START_X) < START_X_TOLERANCE < abs(columns["x"][0] - START_X):
        columns = {SWAPPED_STATE_NAMES.get(name, name): column for name, column in columns.items()}
    names = list(columns)
    q_new = None
    if "q_new" in columns:
        if _is_reward_column(columns["q_new"], columns["x"]):
            names[names.index("q_new")] = "r"
        else:
            q_new = infer_precision(columns["q_new"])

    car_columns = CarColumns(
        u=columns["u"].astype(float),
        x=infer_precision(columns["x"]),
        xdot=infer_precision(columns["xdot"]),
        q_new=q_new,
        episode=columns.get("episode"),
    )
    note = f"The {orientation} are read as {', '.join(names)}."
    return [
        ParseCandidate(submission, (note, *assumptions))
        for submission, assumptions in parse_car_columns(car_columns)
    ]


def _is_reward_column(values: Array, x: Array) -> bool:
    """Return whether `values` is the default reward: the x of the same row or of the next row."""
    return bool(np.array_equal(values, x) or np.median(abs(values[:-1] - x[1:])) == 0)
