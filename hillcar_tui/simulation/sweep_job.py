"""One job of a parameter sweep: trains a batch of seeds of one configuration for a limited time."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.metrics import compute_point_episodes
from hillcar_tui.core.process import MethodRun, StateArrays
from hillcar_tui.core.results import EMPTY_CURVE, Curve, SeedResult
from hillcar_tui.simulation.analysis.expected_return import ReturnEvaluator, has_random_return
from hillcar_tui.simulation.analysis.optimal_values import compute_rms_error
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.time_slicing import AdaptiveBatchSize

MAX_GREEDY_POINTS = 25
GREEDY_TERM_BUDGET = 500_000
"""Each seed's greedy curve costs about this many terms, so an expensive one has fewer points."""
MAX_EXACT_TERMS = 4_000_000
"""This is lower than a single run's limit, since a sweep evaluates every seed."""


class SuspendedJobState(NamedTuple):
    process_state: StateArrays
    batch_size: AdaptiveBatchSize
    points_by_metric: dict[str, list[Array]]
    """The points that each `CurveReader` has read. A point has a value for each seed."""


class SweepJob(NamedTuple):
    entry_index: int
    """The index of the combination of settings in the sweep."""
    config: RunConfig
    seeds: range
    metric: str
    true_values: Array | None
    """The reference values of the `error` metric, or None if no error is computed."""
    runs_sharing_kernel: int
    time_slice_seconds: float
    initial_batch_ticks: int
    """The size of the first batch of ticks, summed over `seeds`."""
    suspended_state: SuspendedJobState | None = None


class CurveReader(NamedTuple):
    """Reads a curve that the training loop does not record, so the seeds pause at each of `episodes`."""

    episodes: Array
    read_values: Callable[[MethodRun], Array]


def run_sweep_job(job: SweepJob) -> list[SeedResult] | SuspendedJobState:
    """Train `job.seeds`. Return their results, or the state to resume from if the time slice expires."""
    process = job.config.create_process(job.seeds)
    process.kernel_run_count = job.runs_sharing_kernel
    evaluator = None
    if has_random_return(job.config):
        evaluator = ReturnEvaluator(job.config, MAX_EXACT_TERMS)
    readers = _create_curve_readers(job, process.target_episode_count, evaluator)
    if job.suspended_state:
        process_state, batch_size, points_by_metric = job.suspended_state
        process.restore_state(process_state)
    else:
        ticks_per_seed = max(job.initial_batch_ticks // len(job.seeds), 1)
        batch_size = AdaptiveBatchSize(job.time_slice_seconds, ticks_per_seed)
        points_by_metric = {metric: [] for metric in readers}

    def get_next_read_episodes() -> dict[str, int]:
        next_episodes = {}
        for metric, reader in readers.items():
            point_count = len(points_by_metric[metric])
            if point_count < len(reader.episodes):
                next_episodes[metric] = int(reader.episodes[point_count])
        return next_episodes

    def run_ticks(max_ticks: int) -> int:
        """Advance all seeds, and read each curve whose next episode they have all reached."""
        next_episodes = get_next_read_episodes()
        process.advance_ticks(max_ticks, min(next_episodes.values(), default=process.target_episode_count))
        due_metrics = [name for name, episode in next_episodes.items() if process.episode_count >= episode]
        for metric in due_metrics:
            points_by_metric[metric].append(readers[metric].read_values(process))
        # A batch that stopped early must not affect the adaptive batch size.
        return 0 if due_metrics else max_ticks

    deadline = time.perf_counter() + job.time_slice_seconds
    while get_next_read_episodes() or not process.is_finished:
        if time.perf_counter() > deadline:
            return SuspendedJobState(process.export_state(), batch_size, points_by_metric)
        batch_size.run_batch(run_ticks)

    results = _attach_curves(process.compute_seed_results(), job.metric, readers, points_by_metric)
    if evaluator is None:
        return results
    return _add_expectations(results, evaluator, process)


def _create_curve_readers(
    job: SweepJob, episode_count: int, evaluator: ReturnEvaluator | None
) -> dict[str, CurveReader]:
    world = job.config.world
    true_values = job.true_values
    readers = {}
    if true_values is not None:
        readers["error"] = CurveReader(
            episodes=compute_point_episodes(episode_count),
            read_values=lambda process: compute_rms_error(process.get_state_values(), true_values, world),
        )
    if evaluator and job.config.method.has_sampled_score(world):
        point_count = evaluator.get_point_count(GREEDY_TERM_BUDGET, MAX_GREEDY_POINTS)
        readers["greedy"] = CurveReader(
            episodes=compute_point_episodes(episode_count, point_count),
            read_values=evaluator.compute_scores,
        )
    return readers


def _attach_curves(
    results: list[SeedResult],
    metric: str,
    readers: dict[str, CurveReader],
    points_by_metric: dict[str, list[Array]],
) -> list[SeedResult]:
    """Return `results` with only the curves of `metric` and the greedy return. A planner has neither."""
    values_by_metric = {
        name: np.reshape(points, (len(points), len(results))) for name, points in points_by_metric.items()
    }
    results_with_curves = []
    for seed_index, result in enumerate(results):
        if result.curves:
            curves = {"error": EMPTY_CURVE, **result.curves}
            for name, values in values_by_metric.items():
                curves[name] = Curve(readers[name].episodes, values[:, seed_index])
            result = result._replace(curves={metric: curves[metric], "greedy": curves["greedy"]})
        results_with_curves.append(result)
    return results_with_curves


def _add_expectations(
    results: list[SeedResult], evaluator: ReturnEvaluator, process: MethodRun
) -> list[SeedResult]:
    # A plan or a fixed policy gives one value, which is broadcast to all the seeds.
    expected_returns = np.broadcast_to(evaluator.compute_means(process), len(results)).tolist()
    probabilities = evaluator.compute_goal_probabilities(process)
    if probabilities is None:
        goal_probabilities = [None] * len(results)
    else:
        goal_probabilities = np.broadcast_to(probabilities, len(results)).tolist()
    return [
        result._replace(expected_return=expected_returns[index], goal_probability=goal_probabilities[index])
        for index, result in enumerate(results)
    ]
