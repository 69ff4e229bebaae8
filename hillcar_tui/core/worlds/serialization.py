"""Serializes a world, so that a saved run needs neither the world's file nor its source library."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from hillcar_tui.common.stored_keys import deserialize_fields, serialize_fields
from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.classic_car import CLASSIC_CAR
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.core.worlds.layouts import GridEdge, GridLayout, SquareMarker
from hillcar_tui.core.worlds.pacman import PacmanRewards, PacmanWorld
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.core.worlds.world import World

POLICY_KEY_PREFIX = "policy."
CARS_BY_KIND = {"hill": HILL, "classic-car": CLASSIC_CAR}


def serialize_world(world: World) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the JSON metadata and the named arrays of `world`."""
    if isinstance(world, PacmanWorld):
        metadata, arrays = _serialize_pacman_world(world)
    elif isinstance(world, TabularWorld):
        metadata, arrays = _serialize_tabular_world(world)
    else:
        return {"kind": world.name}, {}
    common_metadata = {
        "name": world.name,
        "is_user_defined": world.is_user_defined,
        "is_empirical": world.is_empirical,
        "note": world.note,
        "source": world.source,
        "summary": world.summary,
        "settings": world.settings,
    }
    return common_metadata | metadata, arrays


def _serialize_pacman_world(world: PacmanWorld) -> tuple[dict[str, Any], dict[str, Array]]:
    metadata = {
        "kind": "pacman",
        "weights": world.initial_weights,
        "endless": world.physics.is_continuing,
        "rewards": serialize_fields(world.rewards),
    }
    return metadata, {"squares": world.squares}


def _serialize_tabular_world(world: TabularWorld) -> tuple[dict[str, Any], dict[str, Array]]:
    metadata = {
        "kind": "table",
        "values": world.parameter_values,
        "parts": world.component_names,
        "actions": world.actions,
        "states": world.state_names,
        "pages": [_serialize_grid_layout(layout) for layout in world.grid_layouts],
    }
    arrays = {
        "starts": world.start_probabilities,
        "goals": world.goal_mask,
        "meant": world.intended_next_states,
        "cells": np.array([layout.cells for layout in world.grid_layouts], int),
        **serialize_fields(world.outcomes),
    }
    for policy_name, policy in world.policies.items():
        arrays[POLICY_KEY_PREFIX + policy_name] = policy
    if world.terminal_rewards is not None:
        arrays["terminal_rewards"] = world.terminal_rewards
    return metadata, arrays


def _serialize_grid_layout(layout: GridLayout) -> dict[str, Any]:
    return {
        "marks": [[*square, marker.kind, marker.text] for square, marker in layout.markers.items()],
        "figure": layout.agent_sprite,
        "caption": layout.caption,
        "fences": layout.right_walls,
        "edges": [[edge.origin, edge.target, edge.reward, edge.is_one_way] for edge in layout.edges],
    }


def deserialize_world(
    metadata: Mapping[str, Any], arrays: Mapping[str, Array], rebuild: Callable[..., World]
) -> World:
    """Restore a world from the `metadata` and `arrays` that `serialize_world` returned.

    If its parameters are changed later, `rebuild` is called with the restored world and their new values.
    """
    world: World
    if metadata["kind"] == "pacman":
        world = _deserialize_pacman_world(metadata, arrays)
    elif metadata["kind"] == "table":
        world = _deserialize_tabular_world(metadata, arrays, rebuild)
    else:
        return CARS_BY_KIND[metadata["kind"]]
    world.is_user_defined = metadata["is_user_defined"]
    world.is_empirical = metadata["is_empirical"]
    world.note = metadata["note"]
    world.source = metadata["source"]
    world.summary = metadata["summary"]
    world.settings = metadata["settings"]
    return world


def _deserialize_pacman_world(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> PacmanWorld:
    return PacmanWorld(
        name=metadata["name"],
        squares=arrays["squares"],
        weights=metadata["weights"],
        is_continuing=metadata["endless"],
        rewards=deserialize_fields(PacmanRewards, metadata["rewards"]),
    )


def _deserialize_tabular_world(
    metadata: Mapping[str, Any], arrays: Mapping[str, Array], rebuild: Callable[..., World]
) -> TabularWorld:
    world = TabularWorld(
        name=metadata["name"],
        actions=metadata["actions"],
        state_names=metadata["states"],
        outcomes=deserialize_fields(OutcomeArrays, arrays),
        start_probabilities=arrays["starts"],
    )
    world.grid_layouts = [
        _deserialize_grid_layout(layout_metadata, cells)
        for layout_metadata, cells in zip(metadata["pages"], arrays["cells"], strict=True)
    ]
    world.goal_mask[:] = arrays["goals"]  # In place, because the world's physics shares this array.
    world.intended_next_states = arrays["meant"]
    world.component_names = metadata["parts"]
    world.terminal_rewards = arrays.get("terminal_rewards")
    world.policies = {
        key.removeprefix(POLICY_KEY_PREFIX): arrays[key]
        for key in arrays
        if key.startswith(POLICY_KEY_PREFIX)
    }
    world.declare_parameters(metadata["values"], partial(rebuild, world))
    return world


def _deserialize_grid_layout(metadata: Mapping[str, Any], cells: Array) -> GridLayout:
    return GridLayout(
        cells=cells,
        markers={(row, column): SquareMarker(kind, text) for row, column, kind, text in metadata["marks"]},
        agent_sprite=metadata["figure"],
        caption=metadata["caption"],
        right_walls=[(row, column) for row, column in metadata["fences"]],
        edges=[
            GridEdge(origin=tuple(origin), target=tuple(target), reward=reward, is_one_way=is_one_way)
            for origin, target, reward, is_one_way in metadata["edges"]
        ],
    )
