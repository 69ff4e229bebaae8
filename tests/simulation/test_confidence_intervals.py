"""Confidence intervals use Student's t."""

import subprocess
import sys

import numpy as np
import pytest

from hillcar_tui.simulation.confidence_intervals import compute_margin


@pytest.mark.parametrize(("sample_count", "table_value"), [(2, 12.706), (4, 3.182), (31, 2.042)])
def test_margin_in_standard_errors_matches_the_t_table(sample_count, table_value):
    samples = np.arange(sample_count, dtype=float)
    standard_error = samples.std(ddof=1) / np.sqrt(sample_count)

    assert compute_margin(samples) / standard_error == pytest.approx(table_value, abs=1e-3)


def test_margin_of_four_normal_samples_covers_95_percent():
    samples = np.random.default_rng(0).normal(size=(4, 20_000))

    is_covered = np.abs(samples.mean(axis=0)) <= compute_margin(samples)

    assert is_covered.mean() == pytest.approx(0.95, abs=0.005)


def test_sweep_of_one_seed_shows_no_interval(hillcar):
    assert "±" not in hillcar("sweep --world cliff --episodes 5 --seeds 1 --vary alpha=0.1,0.2,0.3")


def test_sweep_with_json_output_does_not_import_scipy_special():
    script = (
        "import sys; from hillcar_tui.cli.main import main;"
        "main('sweep --episodes 2 --seeds 2 --json'.split()); sys.exit('scipy.special' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0
