"""Loads a Gymnasium environment that has a transition table as a world."""

import inspect
import json
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput, import_optional_module
from hillcar_tui.common.local_imports import allow_local_imports, cache_until_imports_change
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.core.world_parameters import freeze_value, infer_parameter_spec, thaw_value
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.loaders import world_summary
from hillcar_tui.loaders.gym_conformance import check_conformance, get_wrapper_chain, is_from_gymnasium
from hillcar_tui.loaders.gym_layouts import add_grid_layouts
from hillcar_tui.loaders.gym_table import GymTable, to_state_key
from hillcar_tui.loaders.mdp.file_settings import format_unused_names
from hillcar_tui.loaders.mdp.validation import add_summary_notes

ACTION_NAMES_BY_CLASS = {
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "TaxiEnv": ("south", "north", "east", "west", "pickup", "dropoff"),
}
MAX_ACTIONS = 256
RESET_COUNT = 10_000
"""With this many samples, each start probability has a standard error of at most 0.005."""
START_ATTRIBUTES = ("initial_state_distrib", "isd")
MAX_KEYWORD_LENGTH = 10_000
"""A keyword whose value prints longer than this is data, such as a whole table, and not a parameter."""
DEFAULT_STEP_LIMIT = 200


def open_gym_world(name: str) -> TabularWorld:
    """Open gym:ID or gym:MODULE:ID. The module may be a file in the working directory."""
    has_module = ":" in name.removeprefix("gym:")
    return _open_environment(name, Path.cwd() if has_module else None, ())


@cache_until_imports_change
def _open_environment(
    name: str, directory: Path | None, keywords: tuple[tuple[str, Any], ...]
) -> TabularWorld:
    """Open the environment with `keywords`, which holds only the overrides of its registered defaults."""
    gymnasium = import_optional_module("gymnasium", "gym", f"the world {name}")
    import_context: AbstractContextManager[None] = (
        allow_local_imports(directory) if directory else nullcontext()
    )
    try:
        with import_context, warnings.catch_warnings(action="ignore"):
            env = _make_environment(name, dict(keywords))
            world = _read_environment(name, env)
            unused_keywords = [
                key for key, _ in keywords if _is_keyword_unused(name, env, dict(keywords), key)
            ]
            values = _get_keyword_values(env)
    except BadInput:
        raise
    except gymnasium.error.Error as error:
        raise BadInput(f"{name}: {' '.join(str(error).split())}") from None
    except (Exception, SystemExit) as error:  # Third-party code may raise any exception.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise BadInput(f"{name}: cannot be opened ({cause[:200]})") from None
    add_summary_notes(world, format_unused_names("keyword", unused_keywords))
    parameters = {_get_parameter_name(key): value for key, value in values.items()}
    world.declare_parameters(
        parameters, partial(_reopen_environment, name, directory, dict(keywords), values)
    )
    return world


def _reopen_environment(
    name: str,
    directory: Path | None,
    keywords: Mapping[str, Any],
    current_values: Mapping[str, Any],
    parameters: Mapping[str, Any],
) -> TabularWorld:
    new_keywords = dict(keywords)
    for key, current_value in current_values.items():
        value = parameters[_get_parameter_name(key)]
        # JSON does not tell a list from a tuple, and a saved run holds a tuple as a list.
        if value != current_value and json.dumps(value) != json.dumps(current_value):
            new_keywords[key] = value
    return _open_environment(name, directory, tuple(new_keywords.items()))


def _make_environment(name: str, keywords: Mapping[str, Any]) -> Any:
    import gymnasium

    arguments = {key: thaw_value(value) for key, value in keywords.items()}
    return gymnasium.make(name.removeprefix("gym:"), disable_env_checker=True, **arguments)


def _get_parameter_name(keyword: str) -> str:
    """Return `keyword` in upper case if it collides with a setting's name, and otherwise in lower case."""
    return keyword.upper() if keyword.lower() in SETTINGS else keyword.lower()


def _get_keyword_values(env: Any) -> dict[str, Any]:
    """Return the keywords of the environment's entry point whose values a parameter can hold."""
    from gymnasium.envs.registration import load_env_creator

    spec = env.unwrapped.spec
    creator = spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)
    parameters = dict(inspect.signature(creator).parameters)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        parameters = {**inspect.signature(type(env.unwrapped)).parameters, **parameters}
    defaults = {key: parameter.default for key, parameter in parameters.items()}
    values = {}
    for key, value in (defaults | spec.kwargs).items():
        with suppress(ValueError):
            frozen_value = freeze_value(value)
            if key != "render_mode" and len(repr(frozen_value)) <= MAX_KEYWORD_LENGTH:
                infer_parameter_spec(key, frozen_value).parse(frozen_value)
                values[key] = frozen_value
    return values


def _is_keyword_unused(name: str, env: Any, keywords: Mapping[str, Any], keyword: str) -> bool:
    """Return whether leaving `keyword` at its default gives the same table, starts and time limit."""
    other_keywords = {key: value for key, value in keywords.items() if key != keyword}
    try:
        baseline_env = _make_environment(name, other_keywords)
        np.testing.assert_equal(_get_definition(baseline_env), _get_definition(env))
    except Exception:  # The definitions differ, or the other keywords need this one.
        return False
    return True


def _get_definition(env: Any) -> tuple[Any, ...]:
    layer = _find_table_layer(env)
    start_distribution, _ = _find_start_distribution(env, layer)
    return layer.P, start_distribution, env.spec.max_episode_steps


def _find_table_layer(env: Any) -> Any:
    """Return the outermost layer that has P, as `get_wrapper_attr` would, or None."""
    return next((layer for layer in get_wrapper_chain(env) if getattr(layer, "P", None) is not None), None)


def _find_start_distribution(env: Any, table_layer: Any) -> tuple[Any, bool]:
    """Return the start distribution, and whether it is exact.

    Without a declared distribution, it is estimated from RESET_COUNT seeded calls of reset().
    """
    for layer in get_wrapper_chain(env):
        if layer is not table_layer and layer.observation_space != table_layer.observation_space:
            continue  # Its states are not those of the table.
        for attribute in START_ATTRIBUTES:
            if (distribution := getattr(layer, attribute, None)) is not None:
                return distribution, True
    counts = Counter(to_state_key(table_layer.reset(seed=seed)[0]) for seed in range(RESET_COUNT))
    frequencies = {state: count / RESET_COUNT for state, count in counts.items()}
    return frequencies, len(counts) == 1


def _read_environment(name: str, env: Any) -> TabularWorld:
    layer = _find_table_layer(env)
    if layer is None:
        raise BadInput(
            f"{name}: the environment has no transition table; try gym:FrozenLake-v1 or classic-car"
        )
    actions = _get_discrete_range(layer.action_space)
    if actions is None:
        space_name = type(layer.action_space).__name__
        raise BadInput(f"{name}: action_space must be Discrete, not {space_name}")
    if len(actions) > MAX_ACTIONS:
        raise BadInput(f"{name}: action_space has {len(actions):,} actions, and the limit is {MAX_ACTIONS}")
    table = GymTable(name, layer.P, _get_discrete_range(layer.observation_space), actions)
    distribution, is_start_exact = _find_start_distribution(env, layer)
    # A third-party class may have the name of one of Gymnasium's, with different actions and layout.
    class_name = type(layer).__name__ if is_from_gymnasium(layer) else None
    world = TabularWorld(
        name=name,
        actions=_get_action_names(class_name, len(actions)),
        state_names=table.state_names,
        outcomes=table.outcomes,
        start_probabilities=table.read_start_distribution(distribution),
    )
    step_limit = env.spec.max_episode_steps or DEFAULT_STEP_LIMIT
    world.settings = {"gamma": 0.99, "episodes": 10_000, "steps": step_limit}
    world.summary = world_summary.summarize_table(world)
    if not is_start_exact:
        add_summary_notes(world, [f"the start probabilities are estimated from {RESET_COUNT:,} resets"])
    add_summary_notes(world, check_conformance(env, table, world, should_check_start=is_start_exact))
    if class_name is not None:
        add_grid_layouts(world, class_name, layer)
    return world


def _get_discrete_range(space: Any) -> range | None:
    """Return the values of a Discrete `space`, or None for any other space."""
    from gymnasium.spaces import Discrete

    if not isinstance(space, Discrete):
        return None
    return range(int(space.start), int(space.start + space.n))


def _get_action_names(class_name: str | None, action_count: int) -> Sequence[str]:
    if class_name in ACTION_NAMES_BY_CLASS:
        return ACTION_NAMES_BY_CLASS[class_name]
    # An action script would parse a trailing digit as a repeat count.
    return [f"action-{_format_alphabetic_index(action)}" for action in range(action_count)]


def _format_alphabetic_index(index: int) -> str:
    """Format `index` as a to z, then aa, ab and so on."""
    quotient, remainder = divmod(index, len(ascii_lowercase))
    prefix = _format_alphabetic_index(quotient - 1) if quotient else ""
    return prefix + ascii_lowercase[remainder]
