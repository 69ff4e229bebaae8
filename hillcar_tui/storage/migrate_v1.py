"""Converts a run in format 1, which stored the training loop's raw records, to the keys of format 2."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.stored_keys import deserialize_fields
from hillcar_tui.common.types import Array
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.settings import SETTINGS, Settings, validate_settings
from hillcar_tui.core.worlds.empirical import build_empirical_world
from hillcar_tui.core.worlds.world import World
from hillcar_tui.loaders.world_registry import is_safe_name, open_world, parse_map_world
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.timeline import Checkpoint, Timeline, TimelineEvent

StateDict = dict[str, Array]

RENAMED_KEYS = {
    "now.stride": "now.per_point",
    "now.used_index": "now.used.index",
    "now.used_amount": "now.used.amount",
    "now.used_weight": "now.used.weight",
    "table.return": "table.latest",
    "memory.s2": "memory.s_next",
}
APPROXIMATE_LEARNER_KEYS = frozenset(
    {
        "table.changed",
        "table.updates",
        "now.updated",
        "now.first_goal",
        "now.working",
        "now.since",
        "now.choice.action",
        "now.next.values",
        "now.next.odds",
    }
)
"""The state that format 1 stored imprecisely or left stale. None of it affects the learned values."""
APPROXIMATE_PLANNER_KEYS = frozenset({"change", "change_at_probe", "long_term"})
TILING_STAGGER = 3
"""Format 1 used this stagger for every number of tilings."""
GAIN_TOLERANCE = 1e-9
"""Format 1 stored gains with rounding errors, and treated those up to this magnitude as 0."""


def migrate_v1(
    metadata: Mapping[str, Any], arrays: Mapping[str, Array], world: World | None
) -> tuple[RunConfig, Timeline, int]:
    """Return the configuration, the timeline and the current tick of a run in format 1."""
    config = _read_config(metadata, arrays, world)
    old_states = _read_checkpoint_states(arrays, len(metadata["checkpoints"]))
    is_learner = "table" in old_states[0]
    if is_learner and config.method.needs_policy:
        config = replace(config, saved_policy=old_states[0]["table"]["policy"][0].copy())

    if is_learner:
        update_field_count = len(config.create_process().export_state().get("now.working", ()))
        states = [_convert_learner_state(state, update_field_count) for state in old_states]
        approximate_keys = APPROXIMATE_LEARNER_KEYS
    else:
        states = [_convert_planner_state(state) for state in old_states]
        approximate_keys = APPROXIMATE_PLANNER_KEYS
    checkpoints_by_tick = {
        tick: Checkpoint(tick, episode_count, state)
        for (tick, episode_count), state in zip(metadata["checkpoints"], states, strict=True)
    }
    timeline = Timeline(
        checkpoints=[checkpoints_by_tick[tick] for tick in sorted(checkpoints_by_tick)],
        checkpoint_interval=metadata["stride"],
        events=[TimelineEvent.from_list(event) for event in metadata["events"]],
        final_episode_count=metadata["last_episode"],
        approximate_keys=approximate_keys,
    )
    current_tick, _ = metadata["checkpoints"][-1]
    return config, timeline, current_tick


def _read_config(metadata: Mapping[str, Any], arrays: Mapping[str, Array], world: World | None) -> RunConfig:
    # Format 1 stored every setting, including the unused ones, so no defaults need to be resolved.
    values = _filter_known_settings(metadata["settings"])
    values["stagger"] = TILING_STAGGER
    settings = Settings.from_values(values)
    if settings.world == "classic-car":
        settings = replace(settings, reward="-1")
    recording = None
    if "tape.last" in arrays:
        recording = deserialize_fields(Recording, arrays, "tape.")
    base_world = _resolve_world(metadata, settings.world, recording, world)
    return RunConfig(
        base_world=base_world,
        settings=replace(settings, parameters=tuple(base_world.parameter_values.items())),
        overrides=validate_settings(_filter_known_settings(metadata["chosen"])),
        recording=recording,
        inherited_policy=arrays.get("inherited"),
    )


def _filter_known_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in SETTINGS}


def _resolve_world(
    metadata: Mapping[str, Any], name: str, recording: Recording | None, supplied_world: World | None
) -> World:
    if recording is not None and "states" in metadata:
        return build_empirical_world(metadata["actions"], metadata["states"], recording)
    if metadata["world"]:
        return parse_map_world(name, metadata["world"], is_literal=True)
    if supplied_world and supplied_world.name == name:
        return supplied_world
    if not is_safe_name(name):
        raise BadInput(f"format 1 stores only the world's name; to import the world, add --world {name[:80]}")
    return open_world(name)


def _read_checkpoint_states(arrays: Mapping[str, Array], checkpoint_count: int) -> list[StateDict]:
    """Split each concatenated `state.NAME` array into one array for each checkpoint."""
    states: list[StateDict] = [{} for _ in range(checkpoint_count)]
    names = [key.removeprefix("state.") for key in arrays if key.startswith("state.")]
    for name in names:
        shapes = arrays[f"shape.{name}"]
        split_indices = shapes.prod(axis=1).cumsum()[:-1]
        flat_arrays = np.split(arrays[f"state.{name}"], split_indices)
        for state, flat_array, shape in zip(states, flat_arrays, shapes, strict=True):
            state[name] = flat_array.reshape(shape)
    return states


def _flatten_records(records: Array, key: str) -> StateDict:
    """Return a plain array for each leaf field of the structured array `records`, under its dotted key."""
    if not records.dtype.names:
        return {RENAMED_KEYS.get(key, key): records.copy()}
    state = {}
    for field_name in records.dtype.names:
        state.update(_flatten_records(records[field_name], f"{key}.{field_name}"))
    return state


def _convert_learner_state(old_state: StateDict, update_field_count: int) -> StateDict:
    """Convert a learner's state. `update_field_count` is the length of the rule's current result tuple."""
    state: StateDict = {}
    for prefix, records in old_state.items():
        state.update(_flatten_records(records[0, ...], prefix))
    agent = old_state["now"][0]
    step_count = int(agent["step"])

    updated_step_index = -1
    if agent["explained"]:
        is_monte_carlo = "table.sum" in state
        if not is_monte_carlo:
            updated_step_index = step_count - 1
        elif agent["over"]:
            updated_step_index = 0

    state["path.action"][-1] = 0
    state["path.reward"][-1] = 0
    if "table.pair" in state:  # Format 1 did not count double Q-learning's updates of each table.
        state["table.updates"] = np.zeros(state["table.pair"].shape, np.int64)
    state.setdefault("now.since", np.array(0))  # Format 1 stored it only for eligibility traces.
    return state | {
        "now.coins": np.array(int(agent["drawn"]) + int(agent["tossed"])),
        "now.moved": state["now.explained"],
        "now.first_goal": np.array(-1 if agent["episodes"] else 0),
        "now.ending": np.array(False),
        "now.updated": np.array(updated_step_index),
        "now.working": state["now.working"][:update_field_count],
        "path.onward": np.zeros(step_count + 1),
        "table.changed": np.where(state["table.visits"] > 0, state["table.changed"][:, None], 0),
    }


def _convert_planner_state(old_state: StateDict) -> StateDict:
    planner = old_state["now"][0]
    state = {key: array for key, array in old_state.items() if key != "now"}
    for key in ("sweeps", "stop", "change", "backups"):
        state[key] = np.array(planner[key])
    state["ticks"] = np.array(planner["tick"])
    state["improving"] = np.array(planner["phase"] == 1)
    state["curve"] = planner["history"][: planner["noted"]].copy()
    if "gain" in old_state:  # Only policy iteration stored this key.
        state["swept"] = old_state["tables"]
        state["gain"] = _zero_negligible_gains(old_state["gain"])
    elif "tables" in old_state:
        gain, bias = old_state["long_run"]
        state["long_term"] = np.stack([_zero_negligible_gains(gain), bias])
        state["values"] = old_state["tables"]
        state["change_at_probe"] = old_state["change_at_probe"][0, ...]
    return state


def _zero_negligible_gains(gain: Array) -> Array:
    return np.where(np.abs(gain) > GAIN_TOLERANCE, gain, 0.0)
