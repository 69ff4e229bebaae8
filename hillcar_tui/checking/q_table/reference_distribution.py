"""Measures the distance from a Q-table to each reference distribution.

A reference distribution summarises the tables that one program variant produces over many seeds.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.q_table.faulty_learner import (
    CORRECT_VARIANT_INDEX,
    PROGRAM_VARIANTS,
    ProgramVariant,
)
from hillcar_tui.common.types import Array

MIN_SCALE = 0.002
"""The lower bound on the scale of an entry."""
TAIL_EXPONENT = 1.5
"""An entry's density is (1 + z²)^−TAIL_EXPONENT. The tails are heavy, as seeds find different policies."""
MAX_FITS_PER_CATEGORY = 150
"""The number of (table, distribution) pairs in each category whose exact cost is computed."""


def apply_asinh(tables: Array) -> Array:
    """Flatten each of `tables` and take its arcsinh, since the scale of a large value grows with its size."""
    return np.arcsinh(tables).reshape(len(tables), -1)


class ReferenceDistribution(NamedTuple):
    """The median and scale of each entry over the seeds, quantized to small integers that compress well."""

    interpretation_index: int
    """An index into VALID_INTERPRETATIONS."""
    variant_index: int
    """An index into PROGRAM_VARIANTS."""
    episode_length: int
    """The number of steps in an episode, or 0 for a mixture of lengths."""
    scale_exponents: Array
    """The scale of each entry is MIN_SCALE · 2^scale_exponents."""
    quantized_medians: Array
    """The median of each entry is quantized_medians · scale / 2."""
    mean_distance: float
    """The mean distance to this distribution from the table of a held-out seed."""
    distance_std: float
    """The standard deviation of that distance over the seeds, plus a safety margin."""

    @classmethod
    def from_tables(
        cls, interpretation_index: int, variant_index: int, episode_length: int, tables: Array
    ) -> "ReferenceDistribution":
        values = apply_asinh(tables)
        seed_count = len(tables)
        medians = np.median(values, axis=0)
        deviations = abs(values - medians)
        scale_exponents = np.round(np.log2(1 + deviations.mean(axis=0) / MIN_SCALE))
        scales = MIN_SCALE * 2**scale_exponents
        quantized_medians = np.round(2 * medians / scales)

        # Leave-one-out estimates: each seed is measured with the scale of the others, as a new seed would be.
        held_out_scales = MIN_SCALE + (deviations.sum(axis=0) - deviations) / (seed_count - 1)
        held_out_residuals = (values - quantized_medians * scales / 2) * seed_count / (seed_count - 1)
        distances = _compute_distances(held_out_residuals, held_out_scales)
        mean_distance = float(distances.mean())
        return cls(
            interpretation_index=interpretation_index,
            variant_index=variant_index,
            episode_length=episode_length,
            scale_exponents=scale_exponents.astype(np.uint8),
            quantized_medians=quantized_medians.astype(np.int32),
            mean_distance=mean_distance,
            distance_std=float(distances.std()) + mean_distance / 20 + 1,
        )

    @property
    def variant(self) -> ProgramVariant:
        return PROGRAM_VARIANTS[self.variant_index]


class DistributionFit(NamedTuple):
    """The goodness of fit of one table to one distribution."""

    table_index: int
    distribution: ReferenceDistribution
    cost: float
    """The negative log-likelihood. It includes the normalisation, so distributions can be compared."""
    z_score: float
    """The table's distance minus `mean_distance`, in units of `distance_std`."""
    range_error: float
    """The larger difference between the extreme values of table and distribution, after `apply_asinh`.

    The heavy tails let a few entries differ freely, so `z_score` hardly reflects this.
    """


class ReferenceSet:
    """The reference distributions for tables of one shape."""

    def __init__(self, distributions: Sequence[ReferenceDistribution]) -> None:
        self.distributions = distributions
        scale_exponents = [distribution.scale_exponents for distribution in distributions]
        quantized_medians = [distribution.quantized_medians for distribution in distributions]
        self._scales = MIN_SCALE * 2 ** np.array(scale_exponents, np.float32)
        self._medians = np.array(quantized_medians, np.float32) * self._scales / 2
        self._ranges = _compute_ranges(self._medians)

        variants = [distribution.variant for distribution in distributions]
        is_mistake = np.array([variant.mistake is not None for variant in variants])
        is_other_setting = np.array([variant.setting_override is not None for variant in variants])
        self._category_masks = (~is_mistake & ~is_other_setting, is_mistake, is_other_setting)

    @cached_property
    def _squared_norms(self) -> Array:
        return (self._medians**2).sum(axis=1)

    @cached_property
    def _log_normalizers(self) -> Array:
        return np.log(self._scales).sum(axis=1)

    @cached_property
    def nonpositive_interpretations(self) -> set[int]:
        """The interpretations under which the car stays in the valley, so correct code has no positive Q."""
        return {
            distribution.interpretation_index
            for distribution in self.distributions
            if distribution.variant_index == CORRECT_VARIANT_INDEX
            and distribution.quantized_medians.max() <= 0
        }

    def fit_tables(self, tables: Array) -> list[DistributionFit]:
        """Return the best fits of any of `tables` to any distribution, sorted by cost."""
        values = apply_asinh(tables).astype(np.float32)
        distribution_indices, table_indices = self._select_nearest_pairs(values)
        residuals = values[table_indices] - self._medians[distribution_indices]
        distances = _compute_distances(residuals, self._scales[distribution_indices])
        costs = TAIL_EXPONENT * distances + self._log_normalizers[distribution_indices]
        range_differences = _compute_ranges(values)[table_indices] - self._ranges[distribution_indices]
        range_errors = abs(range_differences).max(axis=1)

        fits = []
        for pair_index, distribution_index in enumerate(distribution_indices.tolist()):
            distribution = self.distributions[distribution_index]
            excess_distance = float(distances[pair_index]) - distribution.mean_distance
            fit = DistributionFit(
                table_index=int(table_indices[pair_index]),
                distribution=distribution,
                cost=float(costs[pair_index]),
                z_score=excess_distance / distribution.distance_std,
                range_error=float(range_errors[pair_index]),
            )
            fits.append(fit)
        # Some interpretations give identical tables, and the one with the lower index is more common.
        fits.sort(key=lambda fit: (round(fit.cost), fit.distribution.interpretation_index, fit.table_index))
        return fits

    def _select_nearest_pairs(self, values: Array) -> tuple[Array, Array]:
        """Return the distribution and table indices of each category's nearest pairs, in Euclidean norm."""
        # The squared norm of the table is omitted, since it is the same for every layout.
        distances = self._squared_norms[:, None] - 2 * np.einsum("de,te->dt", self._medians, values)
        distribution_indices, table_indices = np.unravel_index(
            np.argsort(distances, axis=None), distances.shape
        )
        selected_pairs = np.concatenate(
            [
                np.flatnonzero(mask[distribution_indices])[:MAX_FITS_PER_CATEGORY]
                for mask in self._category_masks
            ]
        )
        return distribution_indices[selected_pairs], table_indices[selected_pairs]


def _compute_ranges(tables: Array) -> Array:
    return np.column_stack([tables.min(axis=1), tables.max(axis=1)])


def _compute_distances(residuals: Array, scales: Array) -> Array:
    return np.log1p((residuals / scales) ** 2).sum(axis=1)
