"""Builds a trajectory or an update log from a car's columns, independently of the file format."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.readers.artifact import ParseCandidate
from hillcar_tui.checking.readers.precision import RoundedColumn
from hillcar_tui.checking.trajectory.interval_tracking import SubmittedTrajectory
from hillcar_tui.checking.updates.logs import CarLog
from hillcar_tui.common.types import Array
from hillcar_tui.loaders.recordings.car_episode import expand_aliases

NEW_Q_ALIASES = expand_aliases(
    "qnew", "newq", "qupdated", "updatedq", "qafter", "qwritten", "newvalue", "newqvalue"
)
NEW_V_ALIASES = expand_aliases("vnew", "newv", "vupdated", "updatedv")
NEW_X_ALIASES = expand_aliases("xnew", "newx", "xupdated", "updatedx")
EPISODE_ALIASES = expand_aliases("episode", "ep")
LAST_EPISODE_NOTE = (
    "This is the last of several episodes. Without a column q_new, the learning is not checked."
)
MIN_EPISODE_LENGTH = 15
INDEX_ENCODINGS = ((0, 1, 0), (1, 2, 2))
"""For each encoding of u as an index: its two codes, and the code that distinguishes it from ±1."""


class CarColumns(NamedTuple):
    """A car's columns, all of one length. An empty cell is NaN."""

    u: Array
    x: RoundedColumn
    xdot: RoundedColumn
    q_new: RoundedColumn | None = None
    episode: Array | None = None

    @property
    def states(self) -> Array:
        return np.column_stack([self.x.values, self.xdot.values])

    @property
    def state_tolerance(self) -> Array:
        return np.column_stack([self.x.tolerance, self.xdot.tolerance])


def get_new_value_aliases(has_new_x: bool) -> tuple[str, ...]:
    """Return the aliases of q_new. The assignment's table is V, but beside x_new, v_new is a velocity."""
    if has_new_x:
        return NEW_Q_ALIASES
    return NEW_Q_ALIASES + NEW_V_ALIASES


def parse_car_columns(columns: CarColumns) -> list[ParseCandidate]:
    """Return the parses of `columns` as a trajectory or a log. There are none unless u encodes actions."""
    if columns.q_new is None:
        return _parse_trajectory(columns)
    return _parse_log(columns, columns.q_new)


def _parse_trajectory(columns: CarColumns) -> list[ParseCandidate]:
    start_index = _find_last_episode_start(columns.states, columns.episode)
    states = columns.states[start_index:]
    tolerance = columns.state_tolerance[start_index:]
    notes = (LAST_EPISODE_NOTE,) if start_index > 0 else ()
    candidates = []
    for u, assumptions in _iterate_action_decodings(columns.u[start_index:]):
        # Either the first or the last row may lack an action.
        if u[1:-1].all() and (u[0] or u[-1]):
            trajectory = SubmittedTrajectory(u, states, tolerance)
            candidates.append(ParseCandidate(trajectory, (*notes, *assumptions)))
    return candidates


def _parse_log(columns: CarColumns, q_new: RoundedColumn) -> list[ParseCandidate]:
    candidates = []
    for u, assumptions in _iterate_action_decodings(columns.u, columns.episode):
        is_update = u != 0
        if np.isnan(q_new.values[-1]):
            is_update[-1] = False
        if not is_update.any():
            continue
        log = CarLog(
            u=u[is_update],
            states=columns.states[is_update],
            state_tolerance=columns.state_tolerance[is_update],
            episode_labels=None if columns.episode is None else columns.episode[is_update],
            new_values=q_new.values[is_update],
            value_tolerance=q_new.tolerance[is_update],
        )
        candidates.append(ParseCandidate(log, assumptions))
    return candidates


def _iterate_action_decodings(
    u: Array, episode_labels: Array | None = None
) -> Iterator[tuple[Array, tuple[str, ...]]]:
    """Yield each decoding of `u` to ±1, with its assumptions. A row without an action decodes to 0."""
    if episode_labels is None:
        is_episode_start = np.arange(len(u)) == 0
    else:
        is_episode_start = np.diff(episode_labels, prepend=np.nan) != 0
    is_episode_boundary = is_episode_start | np.roll(is_episode_start, -1)
    is_placeholder = np.isnan(u) | ((u == 0) & is_episode_boundary)

    is_signed = abs(u) == 1
    if is_signed.any() and (is_signed | is_placeholder).all():
        yield np.where(is_signed, u, 0).astype(int), ()
    for low_code, high_code, distinguishing_code in INDEX_ENCODINGS:
        is_encoded = (u == low_code) | (u == high_code)
        if (is_encoded | is_placeholder).all() and (u[:-1] == distinguishing_code).any():
            signs = np.select([u == low_code, u == high_code], [-1, 1], default=0)
            yield signs, (f"u is read as {low_code} for back and {high_code} for forward.",)
            if low_code in u and high_code in u:
                yield -signs, (f"u is read as {low_code} for forward and {high_code} for back.",)


def _find_last_episode_start(states: Array, episode_labels: Array | None) -> int:
    """Return the index of the last episode's first row.

    Without `episode_labels`, episodes are assumed to have one length and to start in the same state.
    """
    row_count = len(states)
    if episode_labels is not None:
        end_indices = np.flatnonzero(np.diff(episode_labels))
        if 0 < len(end_indices) < row_count // 2:
            return int(end_indices[-1]) + 1

    is_start_state = (states == states[0]).all(axis=1)
    start_indices = np.flatnonzero(is_start_state)
    episode_length = int(start_indices[start_indices >= MIN_EPISODE_LENGTH].min(initial=row_count))
    is_periodic = row_count % episode_length == 0 and is_start_state[::episode_length].all()
    if is_periodic and not is_start_state[episode_length - 1]:
        return row_count - episode_length
    return 0
