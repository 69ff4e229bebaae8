"""A run's results as the JSON data that docs/commands.md specifies."""

import math
from typing import Any, NamedTuple

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.analysis.expected_return import has_random_return
from hillcar_tui.simulation.analysis.optimality import compute_average_rewards
from hillcar_tui.simulation.simulation import Simulation


class LearnedOutcome(NamedTuple):
    """One row of a learned model, with names in place of indices."""

    state: str
    action: str
    next_state: str
    """Empty if the transition ends the episode."""
    sample_count: int
    probability: float
    reward: float


def list_learned_outcomes(world: World, model: Array) -> list[LearnedOutcome]:
    return [
        LearnedOutcome(
            state=world.cell_name(state),
            action=world.actions[action],
            next_state=world.cell_name(next_state) if next_state < world.state_count else "",
            sample_count=sample_count,
            probability=probability,
            reward=reward,
        )
        for state, action, next_state, sample_count, probability, reward in model.tolist()
    ]


def serialize_episode(world: World, episode: Episode) -> dict[str, Any]:
    return {
        "actions": [world.actions[action] for action in episode.actions],
        "rewards": episode.rewards.tolist(),
        "return": float(episode.total),
        "goal_step": episode.goal_step,
        **world.get_state_columns(episode),
    }


def serialize_run(run: Simulation, episode: Episode | None) -> dict[str, Any]:
    world = run.world
    snapshot = run.create_snapshot(reference_state=world.start_state)
    tables = snapshot.tables
    state_names = [world.cell_name(state) for state in range(world.state_count)]

    result: dict[str, Any] = {"settings": run.config.used_settings}
    named_values = zip(state_names, tables.values.tolist(), strict=True)
    result["values"] = {name: value for name, value in named_values if not math.isnan(value)}
    if tables.q is not None:
        result["q"] = _serialize_action_table(world, state_names, tables.q)
    named_actions = zip(state_names, tables.policy.tolist(), strict=True)
    result["policy"] = {name: world.actions[action] for name, action in named_actions if action != NO_ACTION}
    if tables.probabilities is not None and not run.config.method.needs_policy:
        result["probabilities"] = _serialize_action_table(world, state_names, tables.probabilities)
    if tables.weights is not None:
        weights = enumerate(tables.weights.tolist())
        result["weights"] = {world.get_feature_name(index): weight for index, weight in weights}
    if tables.model is not None:
        result["model"] = _serialize_model(world, tables.model)
    if episode is not None:
        result["episode"] = serialize_episode(world, episode)
    if snapshot.episode_target is None:
        result["sweeps"] = run.episodes
        result["converged"] = snapshot.progress.has_converged
        result["reason"] = snapshot.progress.stop_reason
    return result


def serialize_evaluation(run: Simulation) -> dict[str, Any]:
    """Return the keys that evaluate the final policy: its expected return, and any average rewards."""
    result: dict[str, Any] = {}
    if has_random_return(run.config):
        result["expected_return"] = run.estimate_expected_return()._asdict()
    if run.config.method.needs_model and run.settings.gamma == 1:
        average_rewards = compute_average_rewards(run.create_snapshot())
        if average_rewards is not None:
            state_names = map(run.world.cell_name, range(run.world.state_count))
            result["average_reward"] = dict(zip(state_names, average_rewards.tolist(), strict=True))
    return result


def _serialize_action_table(
    world: World, state_names: list[str], table: Array
) -> dict[str, dict[str, float]]:
    """Return `table[state][action]` by name, for the legal actions only."""
    result = {}
    for name, row, legal_row in zip(state_names, table.tolist(), world.legal_mask.tolist(), strict=True):
        entries = zip(world.actions, row, legal_row, strict=True)
        result[name] = {action: value for action, value, is_legal in entries if is_legal}
    return result


def _serialize_model(world: World, model: Array) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for outcome in list_learned_outcomes(world, model):
        outcomes_by_next_state = result.setdefault(outcome.state, {}).setdefault(outcome.action, {})
        outcomes_by_next_state[outcome.next_state] = {
            "count": outcome.sample_count,
            "probability": outcome.probability,
            "reward": outcome.reward,
        }
    return result
