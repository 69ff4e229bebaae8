"""The reference solutions that a run is compared with: the optimal episode and the true values."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode, draw_rollout_samples
from hillcar_tui.core.planning.exhaustive import find_optimal_plan, get_search_unsupported_reason
from hillcar_tui.core.planning.policy_improvement import evaluate_policy_exactly
from hillcar_tui.core.planning.value_iteration import solve_model
from hillcar_tui.core.value_tables import Tables, find_deterministic_actions
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.run_config import RunConfig


class OptimalEpisode(NamedTuple):
    """The maximum undiscounted return in T steps. In a stochastic world it is an expectation."""

    total_reward: float
    episode: Episode


def get_optimal_episode_unsupported_reason(config: RunConfig) -> str | None:
    """Return why the optimal episode cannot be computed exactly, or None if it can."""
    if config.recording is not None:
        return "the moves are recorded"
    return get_search_unsupported_reason(config.world, config.settings.steps) or None


def find_optimal_episode(config: RunConfig) -> OptimalEpisode | None:
    if get_optimal_episode_unsupported_reason(config) is not None:
        return None
    # The seed is part of the cache key, and has no effect in a deterministic world.
    seed = config.settings.seed if config.world.is_stochastic else 0
    return _search_optimal_episode(config.world, config.settings.steps, seed)


@lru_cache(8)
def _search_optimal_episode(world: World, step_count: int, seed: int) -> OptimalEpisode:
    total_reward, episode = find_optimal_plan(world, step_count, draw_rollout_samples(seed, step_count))
    return OptimalEpisode(total_reward, episode)


def compute_true_values(config: RunConfig) -> Array:
    """Return V* or the fixed policy's exact V. Raise BadInput with the reason if neither is available."""
    world = config.world
    if world.size_limit_error:
        reason = world.size_limit_error
    elif not config.method.has_exact_value_limit:
        reason = f"{config.settings.method} plans for T steps, and V* has no step limit"
    elif (true_tables := compute_true_tables(config)) is None:
        reason = "a recording does not specify the policy that generated it"
    elif not np.isfinite(true_tables.values[world.nonterminal_mask]).all():
        reason = f"at γ = {config.settings.gamma:g} some of them are infinite; lower gamma"
    else:
        return true_tables.values
    raise BadInput(f"there are no true values to measure an error against: {reason}")


def compute_rms_error(values: Array, true_values: Array, world: World) -> Array:
    """Return each seed's root-mean-square error of `values[seed, s]` over the nonterminal states."""
    errors = values.compress(world.nonterminal_mask, axis=1) - true_values[world.nonterminal_mask]
    return np.sqrt(np.einsum("ns,ns->n", errors, errors) / errors.shape[1])


def compute_true_tables(config: RunConfig) -> Tables | None:
    """Return the exact tables of the optimal or the fixed policy. A car uses its discretized model."""
    world = config.world
    gamma = config.settings.gamma
    if world.size_limit_error:
        return None
    if not config.method.needs_policy:
        return _compute_optimal_tables(world, gamma)
    if config.fixed_policy is None or config.recording is not None:
        return None
    solution = evaluate_policy_exactly(world.model, config.fixed_policy, gamma)
    return Tables(
        values=solution.values,
        q=solution.compute_q(world.model, gamma),
        policy=find_deterministic_actions(config.fixed_policy),
    )


@lru_cache(4)
def _compute_optimal_tables(world: World, gamma: float) -> Tables:
    return solve_model(world.model, gamma)
