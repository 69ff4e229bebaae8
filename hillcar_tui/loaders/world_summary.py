"""Formats a one-line summary of a loaded world, so that the user can verify how its file was parsed."""

import numpy as np

from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import WALL
from hillcar_tui.core.worlds.pacman import PacmanWorld
from hillcar_tui.core.worlds.tabular import TabularWorld

MAX_LISTED_ITEMS = 5


def summarize_grid(world: TabularWorld) -> str:
    clauses = [_describe_grid_layout(world), f"start {world.cell_name(world.start_cell)}"]
    if "exit" in world.actions:
        clauses.append(f"exits {_format_exits(world)}")
    terminal_states = np.flatnonzero(~world.legal_mask.any(axis=1))
    if len(terminal_states):
        clauses.append(_describe_terminal_states(world, terminal_states))
    if not world.model.can_terminate:
        clauses.append("no terminal state")
    return "; ".join(clauses)


def summarize_board(world: PacmanWorld) -> str:
    row_count, column_count = world.square_indices.shape
    pellet_text = format_count(len(world.pellet_squares), "pellet")
    ghost_text = format_count(int(world.physics.ghost_mask.sum()), "ghost")
    clauses = [
        f"{row_count} × {column_count} board, {pellet_text}, {ghost_text}",
        f"start {world.get_state_name(world.start_state)}",
        "clearing it does not end it" if world.physics.is_continuing else "ends when cleared",
    ]
    return "; ".join(clauses)


def summarize_table(world: TabularWorld) -> str:
    clauses = [
        f"{format_count(world.state_count, 'state')}, {format_count(len(world.actions), 'action')}",
        f"start {_format_states(world, world.physics.start_states)}",
    ]
    is_terminal_outcome = world.model.next_states == world.state_count
    terminal_states = np.unique(world.physics.next_states[is_terminal_outcome])
    if len(terminal_states):
        clauses.append(_describe_terminal_states(world, terminal_states))
    else:
        clauses.append("no terminal state")
    return "; ".join(clauses)


def _describe_terminal_states(world: TabularWorld, states: Array) -> str:
    noun = "terminal state" if len(states) == 1 else "terminal states"
    return f"{noun} {_format_states(world, states)}"


def _describe_grid_layout(world: TabularWorld) -> str:
    (layout,) = world.grid_layouts
    row_count, column_count = layout.cells.shape
    trap_count = sum(marker.kind == "trap" for marker in layout.markers.values())
    # A trap is not a state, so the layout marks it as WALL too.
    wall_count = int((layout.cells == WALL).sum()) - trap_count
    description = f"{row_count} × {column_count} grid, {format_count(wall_count, 'wall')}"
    if trap_count:
        description += f", {format_count(trap_count, 'trap')}"
    return description


def _format_exits(world: TabularWorld) -> str:
    exit_action = world.actions.index("exit")
    descriptions = []
    for state in np.flatnonzero(world.legal_mask[:, exit_action]).tolist():
        outcome_index = world.model.get_outcome_range(state, exit_action)[0]
        reward = world.model.rewards[outcome_index]
        descriptions.append(f"{format_number(reward)} at {world.cell_name(state)}")
    return _format_truncated_list(descriptions)


def _format_states(world: TabularWorld, states: Array) -> str:
    return _format_truncated_list([world.cell_name(state) for state in states.tolist()])


def _format_truncated_list(items: list[str]) -> str:
    """Join the first MAX_LISTED_ITEMS `items`. The separator is "|", since a name may contain commas."""
    text = " | ".join(items[:MAX_LISTED_ITEMS])
    if len(items) > MAX_LISTED_ITEMS:
        text += f" and {len(items) - MAX_LISTED_ITEMS:,} more"
    return text
