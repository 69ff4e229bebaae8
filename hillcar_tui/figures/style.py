"""Colours, labels and table data that several figures share."""

from collections.abc import Iterable, Iterator

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREY = "#777777"
LIGHT_GREY = "#999999"
GRID_OPACITY = 0.25


def get_known_values(snapshot: RunSnapshot) -> Array:
    """Return each cell's value, or NaN where the value is not finite or was never updated."""
    values = snapshot.tables.values
    return np.where(snapshot.updated_cell_mask & np.isfinite(values), values, np.nan)


def get_value_label(snapshot: RunSnapshot) -> str:
    if snapshot.tables.q is None or snapshot.method.needs_model:
        return "V"
    return "max Q"


def format_greedy_actions(snapshot: RunSnapshot, state: int) -> str:
    greedy_actions = np.flatnonzero(snapshot.greedy_action_mask[state])
    return ", ".join(snapshot.world.actions[action] for action in greedy_actions)


def iterate_planner_snapshots(
    snapshot: RunSnapshot, iteration_counts: Iterable[int]
) -> Iterator[RunSnapshot]:
    """Rerun the planner, and yield a snapshot after each of `iteration_counts` that precedes `snapshot`.

    An iteration is a Bellman sweep or a policy iteration round. A method that is not a planner, or whose
    tables are indexed by time, yields nothing.
    """
    if not snapshot.method.needs_model or snapshot.method.has_time_indexed_tables:
        return
    run = Simulation(snapshot.config)
    for iteration_count in iteration_counts:
        if iteration_count >= snapshot.episode_count:
            continue
        while run.episodes < iteration_count and not run.finished:
            run.advance_ticks(UNLIMITED, iteration_count)
        yield run.create_snapshot()
