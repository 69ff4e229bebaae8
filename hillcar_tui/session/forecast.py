"""Trains a copy of a run in advance, to fix the colour scale and the schedule of the training animation."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.time_slicing import TimeSlicedRunner

COMPILED_BUDGET_SECONDS = 1.0
"""Estimation stops after this much compiled training, by which time the range has mostly converged."""
INTERPRETED_BUDGET_SECONDS = 6.0
MIN_SAMPLES = 4
MAX_SAMPLES = 24
MAX_SAMPLED_VALUES = 4_000_000
"""The limit on state values over all linearly spaced samples, so a large world gets fewer samples."""
PLANNER_SAMPLE_COUNT = 21
"""A planner has no episode target, so it is sampled after this many powers of two."""
ROUNDING_TOLERANCE = 1e-6


class ValueRangeEstimator:
    def __init__(self, run: Simulation) -> None:
        self.settings = run.settings
        self.value_range: tuple[Tables, Tables] | None = None
        """The minimum and maximum of each entry during training, or None until estimation has finished."""
        self.sampled_episodes = np.zeros(0)
        self.convergence_fractions = np.zeros(0)
        """At each of `sampled_episodes`, the fraction of the total change of the values that is complete."""
        self._slices = self._estimate_in_slices(run.copy())

    def run_slice(self) -> bool:
        """Run one time slice, and return whether any work remains."""
        return next(self._slices, False)

    def _estimate_in_slices(self, run_copy: Simulation) -> Iterator[bool]:
        runner = TimeSlicedRunner(run_copy)
        used_budget_fraction = 0.0
        minimum = run_copy.tables
        maximum = minimum
        episodes = [run_copy.episodes]
        sampled_values = [minimum.values]
        with suppress(BadInput):  # If the values diverge, the animation itself reports it.
            for sample_episode in _select_sample_episodes(run_copy):
                while not _has_reached_episode(run_copy, sample_episode) and used_budget_fraction < 1:
                    start_time = time.perf_counter()
                    runner.run_slice(UNLIMITED, sample_episode)
                    if _has_reached_episode(run_copy, sample_episode):
                        tables = run_copy.tables
                        minimum = _update_bounds(np.fmin, minimum, tables)
                        maximum = _update_bounds(np.fmax, maximum, tables)
                        episodes.append(run_copy.episodes)
                        sampled_values.append(tables.values)
                    budget = INTERPRETED_BUDGET_SECONDS if runner.pause_seconds else COMPILED_BUDGET_SECONDS
                    used_budget_fraction += (time.perf_counter() - start_time) / budget
                    yield True
        self.sampled_episodes = np.array(episodes)
        self.convergence_fractions = _compute_convergence_fractions(np.array(sampled_values))
        self.value_range = (minimum, maximum)


def _has_reached_episode(run: Simulation, episode: int) -> bool:
    return run.episodes >= episode or run.finished


def _select_sample_episodes(run: Simulation) -> list[int]:
    """Return the episodes at which to sample the tables, spaced both geometrically and linearly."""
    episode_target = run.process.target_episode_count
    if episode_target == UNLIMITED:
        return [run.episodes + 2**exponent for exponent in range(PLANNER_SAMPLE_COUNT)]
    remaining_count = max(episode_target - run.episodes, 1)
    sample_count = int(np.clip(MAX_SAMPLED_VALUES // run.world.state_count, MIN_SAMPLES, MAX_SAMPLES))
    geometric_offsets = np.geomspace(1, remaining_count, sample_count // 2)
    linear_offsets = np.linspace(0, remaining_count, sample_count + 1)[1:]
    offsets = np.ceil(np.union1d(geometric_offsets, linear_offsets) - ROUNDING_TOLERANCE).astype(int)
    return np.unique(run.episodes + offsets).tolist()


def _update_bounds(reducer: np.ufunc, bounds: Tables, tables: Tables) -> Tables:
    """Combine `bounds` and `tables` with `reducer`, ignoring non-finite values, which no scale can hold."""

    def combine_arrays(old_bounds: Array, values: Array) -> Array:
        return np.where(np.isfinite(values), reducer(old_bounds, values), old_bounds)

    q_bounds = None
    if bounds.q is not None and tables.q is not None:
        q_bounds = combine_arrays(bounds.q, tables.q)
    return replace(tables, values=combine_arrays(bounds.values, tables.values), q=q_bounds)


def _compute_convergence_fractions(values: Array) -> Array:
    """Return, for each sample of `values[sample, s]`, the relative decrease in distance to the last sample.

    The distance is squared, so that a few large changes outweigh many small ones.
    """
    finite_values = np.where(np.isfinite(values), values, 0.0)
    squared_distances = ((finite_values - finite_values[-1]) ** 2).sum(axis=1)
    min_distances = np.minimum.accumulate(squared_distances)
    if min_distances[0] == 0:
        return np.linspace(0, 1, len(values))
    return 1 - min_distances / min_distances[0]
