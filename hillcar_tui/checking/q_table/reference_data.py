"""The reference data for the assignment's settings. Training takes minutes, so the package bundles it.

`python -m hillcar_tui.checking.q_table.reference_data` regenerates it.
"""

import io
import json
import lzma
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.checking.q_table.faulty_learner import CORRECT_VARIANT_INDEX, PROGRAM_VARIANTS
from hillcar_tui.checking.q_table.reference_distribution import ReferenceDistribution, ReferenceSet
from hillcar_tui.checking.q_table.reference_fingerprint import create_fingerprint, validate_fingerprint
from hillcar_tui.checking.q_table.training import (
    CONVERGENT_VARIANT_INDICES,
    NEAR_CORRECT_MISTAKES,
    BaselineStatistics,
    TableReference,
    compute_baseline,
    find_optimal_actions,
    train_tables,
)
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS
from hillcar_tui.core.settings import Settings

REFERENCE_PATH = Path(__file__).with_name("reference_data.npz.xz")
ASSIGNMENT_SETTINGS = Settings()
EPISODE_LENGTHS = (ASSIGNMENT_SETTINGS.steps, ASSIGNMENT_SETTINGS.steps - 1)
"""Both lengths are valid, since an episode of 20 states has 19 actions."""
MIXED_EPISODE_LENGTH = 0
CORRECT_SEED_COUNT = 48
NEAR_CORRECT_SEED_COUNT = 32
DEFAULT_SEED_COUNT = 8
"""The seed counts are per episode length."""
STORED_KEYS = {
    "clouds": ["reading", "form", "steps", "doublings", "halves", "typical", "scatter"],
    "usual": ["seeds", "median", "lowest", "highest", "success"],
}
"""The stored names of the distributions' arrays ("clouds"), and of the baselines' columns ("usual")."""


def has_bundled_reference(settings: Settings) -> bool:
    """Return whether `settings` are the assignment's, ignoring `seed` and `dynamics`."""
    normalized_settings = replace(
        settings, seed=ASSIGNMENT_SETTINGS.seed, dynamics=ASSIGNMENT_SETTINGS.dynamics
    )
    return normalized_settings == ASSIGNMENT_SETTINGS


@cache
def load_bundled_reference() -> TableReference:
    archive = io.BytesIO(lzma.decompress(REFERENCE_PATH.read_bytes()))
    with np.load(archive) as arrays:
        validate_fingerprint(json.loads(arrays["stamp"].item()), STORED_KEYS)
        columns = [arrays[key] for key in STORED_KEYS["clouds"]]
        baseline_rows = arrays["usual"].tolist()
        optimal_actions = arrays["best"]

    distributions = [
        _decode_distribution(dict(zip(STORED_KEYS["clouds"], row, strict=True)))
        for row in zip(*columns, strict=True)
    ]
    baselines = [_decode_baseline(dict(zip(STORED_KEYS["usual"], row, strict=True))) for row in baseline_rows]
    return TableReference(
        reference_set=ReferenceSet(distributions),
        baselines=dict(enumerate(baselines)),
        optimal_actions=dict(enumerate(optimal_actions)),
    )


def _decode_distribution(record: dict[str, Any]) -> ReferenceDistribution:
    return ReferenceDistribution(
        interpretation_index=int(record["reading"]),
        variant_index=int(record["form"]),
        episode_length=int(record["steps"]),
        scale_exponents=record["doublings"],
        quantized_medians=record["halves"],
        mean_distance=float(record["typical"]),
        distance_std=float(record["scatter"]),
    )


def _encode_distribution(distribution: ReferenceDistribution) -> dict[str, Any]:
    return {
        "reading": distribution.interpretation_index,
        "form": distribution.variant_index,
        "steps": distribution.episode_length,
        "doublings": distribution.scale_exponents,
        "halves": distribution.quantized_medians,
        "typical": distribution.mean_distance,
        "scatter": distribution.distance_std,
    }


def _decode_baseline(record: dict[str, float]) -> BaselineStatistics:
    return BaselineStatistics(
        seed_count=int(record["seeds"]),
        median_return=record["median"],
        min_return=record["lowest"],
        max_return=record["highest"],
        success_rate=record["success"],
    )


def _encode_baseline(baseline: BaselineStatistics) -> dict[str, float]:
    return {
        "seeds": baseline.seed_count,
        "median": baseline.median_return,
        "lowest": baseline.min_return,
        "highest": baseline.max_return,
        "success": baseline.success_rate,
    }


def write_reference(
    path: Path,
    distributions: Sequence[ReferenceDistribution],
    baselines: Iterable[BaselineStatistics],
    optimal_actions: Array,
) -> None:
    """Write the reference data to `path`, with the fingerprint of the current code."""
    distribution_records = [_encode_distribution(distribution) for distribution in distributions]
    baseline_records = [_encode_baseline(baseline) for baseline in baselines]
    arrays: dict[str, Array] = {}
    for key in STORED_KEYS["clouds"]:
        # In column-major order, neighbouring numbers are similar and compress better.
        arrays[key] = np.asfortranarray([record[key] for record in distribution_records])
    arrays["usual"] = np.array([[record[key] for key in STORED_KEYS["usual"]] for record in baseline_records])
    arrays["best"] = optimal_actions
    arrays["stamp"] = np.array(json.dumps(create_fingerprint(STORED_KEYS)))
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    path.write_bytes(lzma.compress(buffer.getvalue()))


def _get_seed_count(variant_index: int) -> int:
    if variant_index == CORRECT_VARIANT_INDEX:
        return CORRECT_SEED_COUNT
    if PROGRAM_VARIANTS[variant_index].mistake in NEAR_CORRECT_MISTAKES:
        return NEAR_CORRECT_SEED_COUNT
    return DEFAULT_SEED_COUNT


def train_distributions(
    interpretation_index: int, variant_index: int
) -> Iterator[tuple[ReferenceDistribution, Array]]:
    """Train the distributions of one program variant, and yield each with the tables that it summarises."""
    seed_count = _get_seed_count(variant_index)
    tables_by_length = {}
    for length in EPISODE_LENGTHS:
        settings = replace(ASSIGNMENT_SETTINGS, steps=length)
        tables_by_length[length] = train_tables(
            settings, interpretation_index, variant_index, range(seed_count)
        )
    if seed_count == DEFAULT_SEED_COUNT:
        tables_by_length = {MIXED_EPISODE_LENGTH: np.concatenate(list(tables_by_length.values()))}
    for length, tables in tables_by_length.items():
        yield ReferenceDistribution.from_tables(interpretation_index, variant_index, length, tables), tables


def main() -> None:
    distributions = []
    baselines = []
    interpretation_indices = range(len(VALID_INTERPRETATIONS))
    for variant_index in CONVERGENT_VARIANT_INDICES:
        print(f"Variant {variant_index + 1} of {len(PROGRAM_VARIANTS)}", flush=True)
        for interpretation_index in interpretation_indices:
            for distribution, tables in train_distributions(interpretation_index, variant_index):
                distributions.append(distribution)
                has_default_length = distribution.episode_length == ASSIGNMENT_SETTINGS.steps
                if variant_index == CORRECT_VARIANT_INDEX and has_default_length:
                    baselines.append(compute_baseline(ASSIGNMENT_SETTINGS, interpretation_index, tables))
    optimal_actions = [find_optimal_actions(ASSIGNMENT_SETTINGS, index) for index in interpretation_indices]
    write_reference(REFERENCE_PATH, distributions, baselines, np.array(optimal_actions))


if __name__ == "__main__":
    main()
