"""Gives Gymnasium's own Taxi, FrozenLake and CliffWalking environments their grid layouts and goals."""

from typing import Any

import numpy as np

from hillcar_tui.core.worlds.layouts import GridLayout, Square, SquareMarker
from hillcar_tui.core.worlds.tabular import TabularWorld

START_MARKER = SquareMarker("name", "S")
GOAL_MARKER = SquareMarker("good", "⚑")
FROZEN_LAKE_MARKERS = {b"S": START_MARKER, b"H": SquareMarker("bad", "hole"), b"G": GOAL_MARKER}

TAXI_GRID_SIZE = 5
TAXI_LOCATION_NAMES = "RGYB"
PASSENGER_IN_TAXI = 4
"""The passenger index after pickup. The lower indices are those of TAXI_LOCATION_NAMES."""
TAXI_LAYOUT_COUNT = 20
"""There is one layout for each pair of 5 passenger indices and 4 destinations."""


def add_grid_layouts(world: TabularWorld, class_name: str, env: Any) -> None:
    """Set the layouts and the goals of `world`, if `class_name` is one of the three supported classes."""
    if class_name == "TaxiEnv":
        world.grid_layouts = [_create_taxi_layout(env, index) for index in range(TAXI_LAYOUT_COUNT)]
        is_terminal_outcome = world.model.next_states == world.state_count
        world.goal_mask[world.physics.next_states[is_terminal_outcome]] = True
    elif class_name == "FrozenLakeEnv":
        markers = {}
        for (row, column), tile in np.ndenumerate(env.desc):
            if tile in FROZEN_LAKE_MARKERS:
                markers[row, column] = FROZEN_LAKE_MARKERS[tile]
        _set_single_layout(world, env.desc.shape, markers)
    elif class_name == "CliffWalkingEnv":
        markers = {(3, column): SquareMarker("trap", "−100") for column in range(1, 11)}
        markers[3, 0] = START_MARKER
        markers[3, 11] = GOAL_MARKER
        _set_single_layout(world, env.shape, markers)


def _set_single_layout(
    world: TabularWorld, shape: tuple[int, int], markers: dict[Square, SquareMarker]
) -> None:
    cells = np.arange(world.state_count).reshape(shape)
    caption = "moves may slip" if world.has_stochastic_transitions else ""
    world.grid_layouts = [GridLayout(cells, markers, caption=caption)]
    goal_states = [cells[square] for square, marker in markers.items() if marker == GOAL_MARKER]
    world.goal_mask[goal_states] = True
    if world.has_stochastic_transitions:
        padded_cells = np.pad(cells, 1, mode="edge")
        neighbours = {
            "up": padded_cells[:-2, 1:-1],
            "down": padded_cells[2:, 1:-1],
            "left": padded_cells[1:-1, :-2],
            "right": padded_cells[1:-1, 2:],
        }
        world.intended_next_states = np.column_stack([neighbours[name].ravel() for name in world.actions])


def _create_taxi_layout(env: Any, layout_index: int) -> GridLayout:
    """Return the layout for the passenger index and the destination that `layout_index` encodes."""
    passenger, destination = divmod(layout_index, len(TAXI_LOCATION_NAMES))
    locations = [tuple(location) for location in env.locs]
    markers = {
        location: SquareMarker("name", name)
        for location, name in zip(locations, TAXI_LOCATION_NAMES, strict=True)
    }
    markers[locations[destination]] = GOAL_MARKER
    if passenger == PASSENGER_IN_TAXI:
        passenger_text = "aboard"
    else:
        passenger_text = f"at {TAXI_LOCATION_NAMES[passenger]}"
        markers[locations[passenger]] = SquareMarker("pellet", "fare")

    square_indices = np.arange(TAXI_GRID_SIZE**2).reshape(TAXI_GRID_SIZE, TAXI_GRID_SIZE)
    has_right_wall = env.desc[1:-1, 2:-1:2] == b"|"
    return GridLayout(
        cells=square_indices * TAXI_LAYOUT_COUNT + layout_index,
        markers=markers,
        agent_sprite="taxi",
        caption=f"fare {passenger_text}, for {TAXI_LOCATION_NAMES[destination]}",
        right_walls=[(row, column) for row, column in np.argwhere(has_right_wall).tolist()],
    )
