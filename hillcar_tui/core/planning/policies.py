"""The fixed policies that can be evaluated, each as a table π[s, a]."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, select_greedy_actions
from hillcar_tui.core.planning.value_iteration import solve_model
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import to_action_probabilities
from hillcar_tui.core.worlds.world import World

BUILTIN_POLICY_NAMES = ("uniform", "optimal", "greedy")


class UserPolicy(str):
    """The name of a user's policy, with an attached function that builds its π[s, a] for a world."""

    build_table: Callable[[World], Array]


def create_user_policy(name: str, build_table: Callable[[World], Array]) -> UserPolicy:
    policy = UserPolicy(name)
    policy.build_table = build_table
    return policy


def create_table_policy(name: str, table: Array) -> UserPolicy:
    return create_user_policy(name, partial(_validate_policy_table, name, table))


def _validate_policy_table(name: str, table: Array, world: World) -> Array:
    """Return `table` if it has the shape of `world` and gives no probability to an illegal action."""
    if table.shape != world.legal_mask.shape or table[~world.legal_mask].any():
        raise BadInput(
            f"policy {name} does not match the states and legal actions of {world.name}; "
            "select another policy first"
        )
    return table


def create_uniform_policy(world: World) -> Array:
    legal_action_counts = world.legal_mask.sum(axis=1, keepdims=True)
    return world.legal_mask / np.maximum(legal_action_counts, 1)


def resolve_fixed_policy(world: World, settings: Settings, inherited_actions: Array | None) -> Array:
    """Return π[s, a] for `settings.policy`. A state in which its action is illegal gets a uniform row.

    `inherited_actions` holds each cell's greedy action in the previous run, if any, for the policy "greedy".
    """
    if isinstance(settings.policy, UserPolicy):
        return settings.policy.build_table(world)
    name = settings.policy.lower()
    if name == "uniform":
        return create_uniform_policy(world)
    actions = _resolve_policy_actions(name, world, settings.gamma, inherited_actions)
    is_legal = (actions != NO_ACTION) & world.legal_mask[np.arange(world.state_count), actions]
    probabilities = to_action_probabilities(actions, len(world.actions))
    return np.where(is_legal[:, None], probabilities, create_uniform_policy(world))


def _resolve_policy_actions(name: str, world: World, gamma: float, inherited_actions: Array | None) -> Array:
    """Return each cell's action under the deterministic policy `name`, which may be the name of an action."""
    if name == "optimal":
        return solve_model(world.model, gamma).policy
    if name == "greedy":
        if inherited_actions is None:
            return select_greedy_actions(world.legal_mask)
        return inherited_actions
    if name in world.policies:
        return world.policies[name]
    try:
        return np.full(world.state_count, world.get_action_index(name))
    except BadInput:
        known_names = (*BUILTIN_POLICY_NAMES, *world.policies, *world.actions)
        raise make_unknown_name_error("policy", name, known_names) from None
