"""The display form of a snapshot's policy, shared by the views and the figures."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.worlds.layout_inference import parse_numeric_names
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.snapshot import RunSnapshot

MAX_DISTINCT_ACTIONS = 6
"""The maximum number of actions that each get their own view, colour or curve."""


def has_informative_policy(snapshot: RunSnapshot) -> bool:
    """Return False if the world has one action, or if the fixed policy takes every legal action."""
    if len(snapshot.world.actions) <= 1:
        return False
    if not snapshot.method.needs_policy:
        return True
    return not (snapshot.greedy_action_mask == snapshot.world.legal_mask).all()


def get_action_display_order(world: World) -> Array:
    """Return the action indices in display order, which is ascending if the action names are numbers."""
    action_values = parse_numeric_names(world.actions)
    if action_values is None:
        return np.arange(len(world.actions))
    return np.argsort(action_values, kind="stable")


def get_action_scale(world: World) -> Array | None:
    """Return the action names as numbers if all are numeric and there are more than MAX_DISTINCT_ACTIONS."""
    if len(world.actions) <= MAX_DISTINCT_ACTIONS:
        return None
    return parse_numeric_names(world.actions)


def get_first_greedy_actions(snapshot: RunSnapshot) -> Array:
    """Return each cell's first greedy action in display order, or NO_ACTION if it has none."""
    display_order = get_action_display_order(snapshot.world)
    greedy_mask = snapshot.greedy_action_mask
    first_actions = display_order[greedy_mask[:, display_order].argmax(axis=1)]
    return np.where(greedy_mask.any(axis=1), first_actions, NO_ACTION)
