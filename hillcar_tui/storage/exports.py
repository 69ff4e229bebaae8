"""Exports episodes, tables and sweep results as CSV, NumPy or MATLAB files."""

import io
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.results import EMPTY_CURVE
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.cell_escaping import escape_names
from hillcar_tui.formats.csv_writer import write_csv
from hillcar_tui.formats.filesystem import open_atomic
from hillcar_tui.simulation.analysis.expected_return import has_random_return
from hillcar_tui.simulation.sweep_results import SweepResult


def write_episode(path: Path, world: World, episode: Episode) -> None:
    """Write a car's `episode` as u, x and xdot, and any other as transitions. `replay` reads both."""
    if world.axes:
        columns = world.get_state_columns(episode)
        write_csv(path, list(columns), zip_longest(*columns.values()))
        return
    state_names = [world.get_state_name(state) for state in episode.states]
    escaped_state_names = escape_names(state_names)
    escaped_action_names = escape_names(world.actions)
    states = [escaped_state_names[name] for name in state_names]
    actions = [escaped_action_names[world.actions[action]] for action in episode.actions]
    final_state = "" if episode.is_terminated else states[-1]
    next_states = [*states[1:-1], final_state]
    rows = zip(states, actions, episode.rewards.tolist(), next_states, strict=False)
    write_csv(path, ("state", "action", "reward", "next_state"), rows)


def write_table(path: Path, world: World, tables: Tables) -> None:
    """Write Q, or V if there is no Q. A car's array is indexed [x, ẋ, action]. An illegal action is NaN."""
    if tables.q is None:
        table = tables.values
        variable_name = "V"
        column_names: Sequence[str] = ("value",)
    else:
        table = np.where(world.legal_mask, tables.q, np.nan)
        variable_name = "Q"
        column_names = world.actions

    if path.suffix.lower() == ".csv":
        _write_csv_table(path, world, table.reshape(len(table), -1), column_names)
        return
    if world.axes:
        table = table.reshape(_get_grid_shape(world) + table.shape[1:])
    _write_binary_table(path, table, variable_name)


def _get_grid_shape(world: World) -> tuple[int, ...]:
    return tuple(axis.point_count for axis in world.axes.values())


def _write_csv_table(path: Path, world: World, table: Array, column_names: Sequence[str]) -> None:
    """Write one row for each cell of `table[cell, column]`, with an empty field for NaN."""
    value_rows = [[None if np.isnan(value) else value for value in row] for row in table.tolist()]
    if world.axes:
        header = ("i", "j", *world.axes, *column_names)
        cell_states = world.get_cell_states(world.start_state).tolist()
        cells = zip(np.ndindex(_get_grid_shape(world)), cell_states, value_rows, strict=True)
        rows = ([*grid_index, *state, *values] for grid_index, state, values in cells)
    else:
        header = ("state", *column_names)
        rows = ([world.cell_name(cell), *values] for cell, values in enumerate(value_rows))
    write_csv(path, header, rows)


def _write_binary_table(path: Path, table: Array, variable_name: str) -> None:
    """Write `table` as a .npy file, or else as a MATLAB file that contains `variable_name`."""
    buffer = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(buffer, table)
    else:
        from scipy.io import savemat  # SciPy is slow to import.

        savemat(buffer, {variable_name: table})
    with open_atomic(path) as file:
        file.write(buffer.getvalue())


def write_sweep(path: Path, results: Sequence[SweepResult]) -> None:
    """Write a row for each seed of each result, ending with its curve in columns such as steps_1."""
    varied_names = list(results[0].varied_settings) if results else []
    episodes = sorted({episode for result in results for episode in result.mean_curve.x.tolist()})
    has_expected_return = any(has_random_return(result.config) for result in results)

    header = [*varied_names, "seed", "greedy_return", "goal_step", "exploring_return"]
    if has_expected_return:
        header.append("expected_return")
    header += [f"{results[0].metric}_{episode}" for episode in episodes]

    def build_row(result: SweepResult, seed: int) -> list[Any]:
        outcome = result.outcomes[seed]
        row = [*result.varied_settings.values(), seed]
        row += [outcome.greedy_return, outcome.goal_step, outcome.exploring_return]
        if has_expected_return:
            row.append(result.get_expected_return(seed))
        curve = EMPTY_CURVE if outcome.has_diverged else outcome.curves.get(result.metric, EMPTY_CURVE)
        values_by_episode = dict(zip(curve.x.tolist(), curve.y.tolist(), strict=True))
        return row + [values_by_episode.get(episode) for episode in episodes]

    rows = (build_row(result, seed) for result in results for seed in range(len(result.outcomes)))
    write_csv(path, header, rows)
