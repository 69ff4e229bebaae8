"""Recognises the Q-table of a world other than the hill. Only the hill's tables can be classified."""

import math
from typing import NamedTuple

from hillcar_tui.checking.finding import Finding
from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.worlds.world import World


class WorldTable(NamedTuple):
    """A table whose shape, or whose header, is that of a Q-table of `world`."""

    world: World


def has_q_table_shape(shape: tuple[int, ...], world: World) -> bool:
    """Return whether `shape` has one entry per state and action of `world`, with actions first or last."""
    action_count = len(world.actions)
    if len(shape) < 2 or math.prod(shape) != world.state_count * action_count:
        return False
    return action_count in (shape[0], shape[-1])


def describe_q_table_shape(world: World) -> str:
    return f"{format_count(world.state_count, 'state')} × {format_count(len(world.actions), 'action')}"


def check_world_table(table: WorldTable) -> Finding:
    world = table.world
    cause = "its values were not checked, since a final Q-table can be judged only in the world hill"
    lines = [
        f"Your table is unrecognised: {cause}.",
        f"It has the shape of a Q-table of {world.name}: {describe_q_table_shape(world)}.",
        "An update log would decide. After each update, write a row of state,action,reward,next_state,q_new "
        "under that header, and check that file with the same --world.",
    ]
    return Finding("unrecognised", lines, cause=cause)
