"""Trains reference distributions for non-default settings, only for the interpretation that a table fits."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.q_table.classifier import MAX_CORRECT_Z_SCORE
from hillcar_tui.checking.q_table.faulty_learner import (
    CORRECT_VARIANT_INDEX,
    PROGRAM_VARIANTS,
    ProgramVariant,
    create_variant_settings,
)
from hillcar_tui.checking.q_table.reference_distribution import (
    DistributionFit,
    ReferenceDistribution,
    ReferenceSet,
    apply_asinh,
)
from hillcar_tui.checking.q_table.training import (
    CONVERGENT_VARIANT_INDICES,
    NEAR_CORRECT_MISTAKES,
    BaselineStatistics,
    TableReference,
    compute_baseline,
    find_optimal_actions,
    get_default_interpretation_index,
    get_reported_interpretation_index,
    is_q_learning,
    train_tables,
)
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.hill import HILL

SEED_COUNT = 24
ALTERNATIVE_SEED_COUNT = 6
PLANNER_SEED_COUNT = 2
"""A planner is deterministic, so it gets the minimum that a distribution needs."""
MAX_TRAINING_STEPS = 2_500_000
"""The maximum cost of one run, in steps, for which distributions are trained."""
MAX_SEARCH_STEPS = 1_000_000
"""The maximum cost of one run, in steps, for which non-default interpretations are searched."""
STEPS_PER_CELL = 10
"""The cost of storing and comparing one cell, in training steps."""
MAX_STEP_RATIO = 3
"""The maximum ratio of a variant's step count to that of the given settings."""
CANDIDATE_COUNT = 3
MIN_SEARCH_Z_SCORE = 2.0
"""The z-score of the default interpretation above which other interpretations are searched."""


class CorrectReference(NamedTuple):
    """The statistics of correct code under one interpretation."""

    distribution: ReferenceDistribution
    baseline: BaselineStatistics


def train_reference(settings: Settings, tables: Array) -> TableReference | None:
    """Train the reference for `tables`. Return None if a run would cost more than MAX_TRAINING_STEPS."""
    is_planner = get_method(settings.method).needs_model
    step_count = STEPS_PER_CELL * math.prod(settings.grid_shape)
    if not is_planner:
        step_count += settings.episodes * settings.steps
    if step_count > MAX_TRAINING_STEPS:
        return None

    default_index = get_default_interpretation_index(settings)
    best_fit = _fit_correct_code(settings, tables, [default_index])
    if step_count <= MAX_SEARCH_STEPS and not is_planner and best_fit.z_score > MIN_SEARCH_Z_SCORE:
        candidate_indices = _find_candidate_interpretations(settings, tables)
        best_fit = _fit_correct_code(settings, tables, [default_index, *candidate_indices])
    best_index = best_fit.distribution.interpretation_index

    # A mistake may obscure the interpretation, in which case the default is the most likely.
    plausible_indices = {best_index}
    if not best_fit.z_score < MAX_CORRECT_Z_SCORE:
        plausible_indices.add(default_index)
    distributions = [best_fit.distribution]
    for index in plausible_indices:
        distributions += _train_alternatives(settings, index)

    reported_indices = {default_index, get_reported_interpretation_index(best_index)}
    return TableReference(
        reference_set=ReferenceSet(distributions),
        baselines={index: _train_correct_code(settings, index).baseline for index in reported_indices},
        optimal_actions={index: _find_cached_optimal_actions(settings, index) for index in reported_indices},
    )


_find_cached_optimal_actions = lru_cache(16)(find_optimal_actions)


def _fit_correct_code(
    settings: Settings, tables: Array, interpretation_indices: list[int]
) -> DistributionFit:
    """Return the best fit of any of `tables` to correct code under any of `interpretation_indices`."""
    distributions = [_train_correct_code(settings, index).distribution for index in interpretation_indices]
    return ReferenceSet(distributions).fit_tables(tables)[0]


def _find_candidate_interpretations(settings: Settings, tables: Array) -> list[int]:
    """Return the indices of the CANDIDATE_COUNT interpretations whose sample is nearest to `tables`."""
    values = apply_asinh(tables)
    distances = [np.sqrt(abs(values - sample)).sum(axis=1).min() for sample in _train_sample_tables(settings)]
    return np.argsort(distances)[:CANDIDATE_COUNT].tolist()


@lru_cache(2)
def _train_sample_tables(settings: Settings) -> list[Array]:
    """Train one correct table for each interpretation, which is much cheaper than a distribution for each."""
    return [
        apply_asinh(train_tables(settings, index, CORRECT_VARIANT_INDEX, seeds=[0])).astype(np.float32)
        for index in range(len(VALID_INTERPRETATIONS))
    ]


@lru_cache(64)
def _train_correct_code(settings: Settings, interpretation_index: int) -> CorrectReference:
    seed_count = PLANNER_SEED_COUNT if get_method(settings.method).needs_model else SEED_COUNT
    tables = train_tables(settings, interpretation_index, CORRECT_VARIANT_INDEX, range(seed_count))
    distribution = ReferenceDistribution.from_tables(
        interpretation_index, CORRECT_VARIANT_INDEX, settings.steps, tables
    )
    return CorrectReference(distribution, compute_baseline(settings, interpretation_index, tables))


def _should_train_variant(variant: ProgramVariant, settings: Settings) -> bool:
    """Return whether `variant` is a mistake, or overrides a training setting within MAX_STEP_RATIO."""
    if variant.setting_override is None:
        return variant.mistake is not None
    setting_name, _ = variant.setting_override
    variant_settings = create_variant_settings(variant, settings)
    step_count = variant_settings.episodes * variant_settings.steps
    max_step_count = MAX_STEP_RATIO * settings.episodes * settings.steps
    return step_count <= max_step_count and setting_name not in HILL.setting_names


@lru_cache(16)
def _train_alternatives(settings: Settings, interpretation_index: int) -> list[ReferenceDistribution]:
    """Train the distributions of the mistakes, and of the other settings that resemble them."""
    if not is_q_learning(settings):
        return []
    (correct_table,) = train_tables(settings, interpretation_index, CORRECT_VARIANT_INDEX, seeds=[0])
    distributions = []
    for variant_index in CONVERGENT_VARIANT_INDICES:
        variant = PROGRAM_VARIANTS[variant_index]
        if not _should_train_variant(variant, settings):
            continue
        seed_count = SEED_COUNT if variant.mistake in NEAR_CORRECT_MISTAKES else ALTERNATIVE_SEED_COUNT
        tables = train_tables(settings, interpretation_index, variant_index, range(seed_count))
        # Some settings make a mistake equal to correct code, as γ = 1 does for `no-discount`.
        if not np.allclose(tables[0], correct_table):
            distributions.append(
                ReferenceDistribution.from_tables(interpretation_index, variant_index, settings.steps, tables)
            )
    return distributions
