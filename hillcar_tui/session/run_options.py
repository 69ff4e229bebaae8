"""The logic of the menus: which settings carry over to a new run, and which choices to list."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.methods import METHOD_COMPARISONS, get_method
from hillcar_tui.core.planning.policies import (
    BUILTIN_POLICY_NAMES,
    create_table_policy,
    create_uniform_policy,
)
from hillcar_tui.core.process import Method
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.settings import SETTINGS, ChoiceParser
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.core.value_tables import to_action_probabilities
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.core.worlds.world import World
from hillcar_tui.loaders.world_catalog import WORLD_CATALOG
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.run_config import RunConfig, get_method_unsupported_reason
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot

RecordingReader = Callable[[World | None, bool], tuple[World, Recording, tuple[str, ...]]]
"""Reads a recording, given a world (None to infer one) and whether its episodes must be complete."""

SUGGESTED_SWEEP_VALUES = {
    "alpha": "0.05,0.1,0.3,0.8",
    "temperature": "0.1,0.3,1,3",
    "epsilon": "0.01,0.1,0.3",
    "gamma": "0.5,0.8,0.9,0.99",
    "n": "1,2,4,8,16",
    "lambda": "0,0.5,0.8,0.95",
    "planning": "0,5,50",
    "beta": "0.01,0.1,0.5",
    "visits": "first,every",
    "bins": "10x10,20x20,50x50",
}


def get_app_defaults(world_name: str) -> dict[str, Any]:
    """Return the settings with which the app opens `world_name`. Only a built-in world has any."""
    entry = WORLD_CATALOG.get(world_name.lower())
    if entry is None:
        return {}
    return {"method": entry.method}


def change_world(session: Session, world: World) -> None:
    """Start a run in `world` with the same seed.

    A built-in world uses its catalog method, unless the current method is a user's rule or was named by
    --method. Any other world keeps the current method. An unsupported method is replaced, with a notice.
    """
    config = session.active_run.config
    defaults = {"seed": config.settings.seed, **get_app_defaults(world.name)}
    overrides = dict(defaults)
    method = config.overrides.get("method")
    is_explicit = isinstance(method, UserRule) or method == session.explicit_method
    if method is not None and (is_explicit or "method" not in defaults):
        overrides["method"] = method
    notice = ""
    try:
        run = Simulation(RunConfig.from_overrides(world, overrides))
    except BadInput as error:
        run = Simulation(RunConfig.from_overrides(world, defaults))
        notice = f"{error}. Switched to {run.settings.method}."
    session.replace_run(run, notice)


def start_recording_playback(session: Session, read_recording: RecordingReader) -> None:
    """Play a recording in the active run's world if it is compatible, and otherwise in an inferred world."""
    config = session.active_run.config
    overrides = dict(config.overrides)
    if config.method.needs_model:
        overrides.pop("method", None)
    notice = ""
    try:
        world, recording, notes = read_recording(config.world, config.method.needs_whole_episodes)
    except BadInput as error:
        world, recording, notes = read_recording(None, config.method.needs_whole_episodes)
        # The preset and the parameters of the old world do not apply to the inferred one.
        overrides = {name: value for name, value in overrides.items() if name in SETTINGS}
        overrides.pop("preset", None)
        if config.world.source:
            notice = f"It does not fit {config.world.name}, so it plays in a world of its own. {error}."
    playback_config = RunConfig.from_overrides(world, overrides, recording, recording_notes=notes)
    session.replace_run(Simulation(playback_config), notice)


def get_checking_config(config: RunConfig) -> RunConfig:
    """Return `config` if a student's file can be checked against it, and otherwise the assignment's."""
    if config.base_world is HILL and config.is_interactive:
        return config
    return RunConfig.from_overrides(HILL, {})


def get_displayed_policy(snapshot: RunSnapshot) -> Array:
    """Return the editor's initial π[s, a]: the fixed policy, or else greedy where that is determined."""
    world = snapshot.world
    if snapshot.method.needs_policy and snapshot.config.fixed_policy is not None:
        return snapshot.config.fixed_policy.copy()
    if world.size_limit_error:
        return np.zeros(world.legal_mask.shape)
    greedy_policy = to_action_probabilities(snapshot.tables.policy, len(world.actions))
    is_determined = (greedy_policy * snapshot.greedy_action_mask).any(axis=1, keepdims=True)
    return np.where(is_determined, greedy_policy, create_uniform_policy(world))


def create_manual_policy_settings(config: RunConfig, policy: Array, method: str) -> dict[str, Any]:
    """Return the setting changes that run `method` with `policy`, on the grid of `config`."""
    changes: dict[str, Any] = {"method": method, "policy": create_table_policy("by hand", policy.copy())}
    if config.world.axes:
        changes["bins"] = config.settings.bins
    return changes


def get_setting_choices(name: str, config: RunConfig) -> tuple[str, ...]:
    """Return the possible values of the setting `name`, or an empty tuple if it is not an enumeration."""
    if name == "policy":
        return (*BUILTIN_POLICY_NAMES, *config.world.policies, *config.world.actions)
    parser = config.setting_definitions[name].parse
    return parser.choices if isinstance(parser, ChoiceParser) else ()


def suggest_sweeps(config: RunConfig) -> list[str]:
    """Return the sweeps that apply to `config`, each as `--vary` text such as "alpha=0.05,0.1"."""
    unused_names = config.find_unused_settings(SUGGESTED_SWEEP_VALUES)
    suggestions = [
        f"{name}={values}" for name, values in SUGGESTED_SWEEP_VALUES.items() if name not in unused_names
    ]
    for name, spec in config.base_world.parameter_specs.items():
        if spec.step_values:
            value = config.settings[name]
            values = [spec.get_adjacent_value(value, -1), value, spec.get_adjacent_value(value, 1)]
            unique_values = dict.fromkeys(values)
            suggestions.append(f"{name}={','.join(map(str, unique_values))}")
    if "alpha" not in unused_names and "gamma" not in unused_names:
        suggestions.append("alpha=0.05,0.2,0.8 gamma=0.8,0.9,0.99")
    for method_names in METHOD_COMPARISONS:
        if all(_is_comparable_method(get_method(name), config) for name in method_names.split(",")):
            suggestions.append(f"method={method_names}")
    return suggestions


def _is_comparable_method(method: Method, config: RunConfig) -> bool:
    """Return whether `method` can run with `config`, and needs the same inputs as `config.method`."""
    return (
        method.needs_model == config.method.needs_model
        and method.needs_policy == config.method.needs_policy
        and get_method_unsupported_reason(method, config.world, config.recording is not None) is None
    )
