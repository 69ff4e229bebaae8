"""Trains reference Q-tables with the app's training loop, and evaluates their greedy policies."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.q_table.faulty_learner import (
    FAULTY_Q_LEARNING,
    PROGRAM_VARIANTS,
    create_variant_settings,
)
from hillcar_tui.checking.q_table.reference_distribution import ReferenceSet
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import select_greedy_actions
from hillcar_tui.core.assignment.interpretations import (
    DYNAMICS_MODES,
    VALID_INTERPRETATIONS,
    Interpretation,
    InterpretedCar,
)
from hillcar_tui.core.episode import Episode, draw_rollout_samples, make_stochastic_policy
from hillcar_tui.core.learning.q_learning import Q_LEARNING
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.planning.exhaustive import find_optimal_plan, get_search_unsupported_reason
from hillcar_tui.core.process import UNLIMITED, Problem
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import to_action_probabilities

FIRST_SEED = 1_000_000
"""The offset of the reference seeds, which keeps them distinct from those that users choose."""
DIVERGENT_MISTAKE = "missing-brackets"
"""The mistake whose values diverge, and which therefore has no reference distribution."""
NEAR_CORRECT_MISTAKES = ("discounted-reward", "alpha-swapped")
"""The mistakes whose tables are so close to correct ones that their distributions need more seeds."""
CONVERGENT_VARIANT_INDICES = [
    index for index, variant in enumerate(PROGRAM_VARIANTS) if variant.mistake != DIVERGENT_MISTAKE
]


class BaselineStatistics(NamedTuple):
    """The returns and the success rate of the greedy episodes of correct tables, for one interpretation."""

    seed_count: int
    median_return: float
    min_return: float
    max_return: float
    success_rate: float


class TableReference(NamedTuple):
    """The reference data for one choice of settings. The dicts are keyed by interpretation index."""

    reference_set: ReferenceSet
    baselines: dict[int, BaselineStatistics]
    optimal_actions: dict[int, Array | None]
    """The actions of the optimal episode, or None if the search is not supported."""


def get_default_interpretation_index(settings: Settings) -> int:
    """Return the index of the interpretation that hillcar itself uses with `settings`."""
    interpretation = Interpretation()
    if settings.dynamics == "grid":
        interpretation = Interpretation(dynamics=DYNAMICS_MODES[1], has_grid_reward=True)
    return VALID_INTERPRETATIONS.index(interpretation)


def get_reported_interpretation_index(fitted_index: int) -> int:
    """Return the index of the interpretation under which J is reported.

    With real dynamics, Q barely depends on whether the reward used the snapped x, so the real x is assumed.
    """
    interpretation = VALID_INTERPRETATIONS[fitted_index]
    if interpretation.is_snapped:
        return fitted_index
    return VALID_INTERPRETATIONS.index(interpretation._replace(has_grid_reward=False))


def is_q_learning(settings: Settings) -> bool:
    return get_method(settings.method) is Q_LEARNING


def train_tables(
    settings: Settings, interpretation_index: int, variant_index: int, seeds: Iterable[int]
) -> Array:
    """Train a table for each of `seeds`, and return Q[seed, s, a]. Only Q-learning uses `variant_index`."""
    method = get_method(settings.method)
    if is_q_learning(settings):
        method = FAULTY_Q_LEARNING
        settings = create_variant_settings(PROGRAM_VARIANTS[variant_index], settings)
    world = InterpretedCar(settings, VALID_INTERPRETATIONS[interpretation_index])
    tables = []
    for seed in seeds:
        run = method.create_run(Problem(world, replace(settings, seed=FIRST_SEED + seed)))
        while not run.is_finished:
            run.advance_ticks(UNLIMITED, run.target_episode_count)
            run.raise_if_failed()
        tables.append(run.get_tables().q)
    return np.array(tables)


def run_greedy_episode(world: InterpretedCar, q: Array, step_count: int) -> Episode:
    action_probabilities = to_action_probabilities(select_greedy_actions(q), len(world.actions))
    policy = make_stochastic_policy(action_probabilities)
    return world.run_episode(policy, draw_rollout_samples(0, step_count))


def run_action_sequence(world: InterpretedCar, actions: Array) -> Episode:
    return world.run_episode(lambda step, *_: int(actions[step]), draw_rollout_samples(0, len(actions)))


def compute_baseline(settings: Settings, interpretation_index: int, tables: Array) -> BaselineStatistics:
    world = InterpretedCar(settings, VALID_INTERPRETATIONS[interpretation_index])
    episodes = [run_greedy_episode(world, q, settings.steps) for q in tables]
    returns = [episode.total for episode in episodes]
    return BaselineStatistics(
        seed_count=len(episodes),
        median_return=float(np.median(returns)),
        min_return=min(returns),
        max_return=max(returns),
        success_rate=float(np.mean([episode.goal_step is not None for episode in episodes])),
    )


def find_optimal_actions(settings: Settings, interpretation_index: int) -> Array | None:
    """Return the actions of the optimal episode, or None if exhaustive search does not support `settings`."""
    world = InterpretedCar(settings, VALID_INTERPRETATIONS[interpretation_index])
    if get_search_unsupported_reason(world, settings.steps):
        return None
    _, episode = find_optimal_plan(world, settings.steps, draw_rollout_samples(0, settings.steps))
    return episode.actions
