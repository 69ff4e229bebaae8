"""Parameter sweeps: expands the combinations of settings, and schedules their seeds on an executor."""

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.metrics import parse_metric_name
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.results import SeedResult
from hillcar_tui.core.settings import normalize_setting_name
from hillcar_tui.simulation.analysis.optimal_values import compute_true_values
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.sweep_job import SuspendedJobState, SweepJob, run_sweep_job
from hillcar_tui.simulation.sweep_results import SweepResult

MAX_RUNS = 1_000_000
MAX_COMBINATIONS = 2_000
JOB_SECONDS = 0.1
"""A job is suspended after about this long, which bounds the latency of cancellation."""
INITIAL_BATCH_TICKS = 1 << 17
"""The size of a job's first batch of ticks, summed over its seeds."""
POLL_INTERVAL_SECONDS = 0.1


class SweepEntry(NamedTuple):
    """One combination of settings to train."""

    varied_settings: Mapping[str, Any]
    config: RunConfig


def _split_at_top_level_commas(text: str) -> list[str]:
    """Split `text` at each comma that is outside parentheses and brackets."""
    values: list[str] = []
    for fragment in text.split(","):
        if values and _has_unclosed_bracket(values[-1]):
            values[-1] += f",{fragment}"
        else:
            values.append(fragment)
    return values


def _has_unclosed_bracket(text: str) -> bool:
    return text.count("(") + text.count("[") > text.count(")") + text.count("]")


def _parse_vary_argument(argument: str) -> tuple[str, list[str]]:
    name, _, values_text = argument.partition("=")
    values = [value.strip() for value in _split_at_top_level_commas(values_text) if value.strip()]
    if not values:
        raise BadInput(f"vary must be NAME=VALUES, such as alpha=0.1,0.3, not {argument[:40]!r}")
    return name.strip(), values


def parse_vary_arguments(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Parse each NAME=VALUES argument. A repeated name accumulates its values."""
    values_by_name: dict[str, list[str]] = {}
    for name, values in map(_parse_vary_argument, arguments):
        values_by_name.setdefault(name, []).extend(values)
    return values_by_name


def expand_combinations(vary: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return the Cartesian product of the values in `vary`. A scalar counts as one value."""
    if any(name.strip().lower() == "seed" for name in vary):
        raise BadInput("vary must not include seed: each combination runs seeds 0 to seeds − 1")
    value_lists = [[values] if np.isscalar(values) else list(values) for values in vary.values()]
    combination_count = math.prod(map(len, value_lists))
    if combination_count > MAX_COMBINATIONS:
        raise BadInput(f"vary gives {combination_count:,} combinations, more than {MAX_COMBINATIONS:,}")
    return [dict(zip(vary, values, strict=True)) for values in itertools.product(*value_lists)]


def create_sweep_entry(names: Iterable[str], config: RunConfig) -> SweepEntry:
    """Return the entry for `config`, with the canonical name and parsed value of each setting in `names`."""
    canonical_names = [normalize_setting_name(name, config.base_world.parameter_specs) for name in names]
    return SweepEntry({name: config.settings[name] for name in canonical_names}, config)


def run_sweep(
    entries: Sequence[SweepEntry],
    seed_count: int,
    executor: Executor | None = None,
    on_progress: Callable[[float, list[SweepResult]], bool | None] | None = None,
    metric: str | None = None,
) -> list[SweepResult]:
    """Train each of `entries` with seeds 0 to `seed_count` − 1, and return a result for each.

    `on_progress` receives the completed fraction and the completed results. If it returns True, or on
    KeyboardInterrupt, the sweep stops and returns those results. `metric` defaults to the error if all the
    methods evaluate a policy, and otherwise to the return.
    """
    if not isinstance(seed_count, Integral) or not 1 <= seed_count <= MAX_RUNS // max(len(entries), 1):
        raise BadInput(
            f"seeds must be a positive integer that gives at most {MAX_RUNS:,} runs, not {seed_count!r}"
        )
    core_count = _count_available_cores()
    worker_count = getattr(executor, "_max_workers", core_count)
    max_running_jobs = 2 * max(core_count, worker_count)
    configs = [config for _, config in entries]
    queue = _create_job_queue(configs, seed_count, worker_count, metric)
    collector = SweepResultCollector(entries, seed_count)
    running_jobs: dict[Future[Any], SweepJob] = {}

    def cancel_running_jobs() -> None:
        for future in running_jobs:
            future.cancel()

    with ExitStack() as stack:
        if executor is None:
            # Each method needs a thread, since its first job may block on the compiler.
            method_count = len({config.settings.method for config in configs})
            executor = ThreadPoolExecutor(max(core_count, method_count))
            stack.callback(executor.shutdown, wait=False)
        stack.callback(cancel_running_jobs)
        stack.enter_context(suppress(KeyboardInterrupt))
        while queue or running_jobs:
            while queue and len(running_jobs) < max_running_jobs:
                job = queue.popleft()
                running_jobs[executor.submit(run_sweep_job, job)] = job
            for future in wait(running_jobs, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                job = running_jobs.pop(future)
                job_result = future.result()
                if isinstance(job_result, SuspendedJobState):
                    queue.appendleft(job._replace(suspended_state=job_result))
                else:
                    collector.add_outcomes(job, job_result)
            if on_progress and on_progress(collector.completed_fraction, collector.completed_results):
                break
    return collector.completed_results


class SweepResultCollector:
    """Collects the outcomes of jobs, in any order, into one `SweepResult` for each entry."""

    def __init__(self, entries: Sequence[SweepEntry], seed_count: int) -> None:
        self._entries = entries
        self._seed_count = seed_count
        self._outcomes: list[dict[int, SeedResult]] = [{} for _ in entries]
        """For each entry, the outcome of each completed seed."""
        self._results_by_index: dict[int, SweepResult] = {}

    def add_outcomes(self, job: SweepJob, outcomes: list[SeedResult]) -> None:
        outcomes_by_seed = self._outcomes[job.entry_index]
        outcomes_by_seed.update(zip(job.seeds, outcomes, strict=True))
        if len(outcomes_by_seed) == self._seed_count:
            varied_settings, config = self._entries[job.entry_index]
            self._results_by_index[job.entry_index] = SweepResult(
                config=config,
                varied_settings=varied_settings,
                outcomes=[outcomes_by_seed[seed] for seed in range(self._seed_count)],
                metric=job.metric,
            )

    @property
    def completed_fraction(self) -> float:
        return sum(map(len, self._outcomes)) / (self._seed_count * len(self._entries))

    @property
    def completed_results(self) -> list[SweepResult]:
        return [self._results_by_index[index] for index in sorted(self._results_by_index)]


def _count_available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _create_job_queue(
    configs: Sequence[RunConfig], seed_count: int, worker_count: int, metric: str | None
) -> deque[SweepJob]:
    """Split the seeds of `configs` into jobs. Each method's first job leads, so they compile concurrently."""
    # Creating each process here also rejects an invalid configuration before any job starts.
    max_batch_sizes = [config.create_process([0]).max_batch_size for config in configs]
    metric, true_values = _resolve_metric(configs, metric)
    methods = [config.settings.method for config in configs]
    first_jobs = []
    other_jobs = []
    for index, config in enumerate(configs):
        min_job_count = math.ceil(worker_count / len(configs))
        seeds_per_job = _compute_seeds_per_job(seed_count, max_batch_sizes[index], min_job_count)
        runs_sharing_kernel = seed_count * methods.count(config.settings.method)
        is_first_of_method = methods.index(config.settings.method) == index
        for first_seed in range(0, seed_count, seeds_per_job):
            job = SweepJob(
                entry_index=index,
                config=config,
                seeds=range(first_seed, min(first_seed + seeds_per_job, seed_count)),
                metric=metric,
                true_values=true_values[index],
                runs_sharing_kernel=runs_sharing_kernel,
                time_slice_seconds=JOB_SECONDS,
                initial_batch_ticks=INITIAL_BATCH_TICKS,
            )
            if is_first_of_method and first_seed == 0:
                first_jobs.append(job)
            else:
                other_jobs.append(job)
    return deque(first_jobs + other_jobs)


def _compute_seeds_per_job(seed_count: int, max_batch_size: int, min_job_count: int) -> int:
    if max_batch_size == UNLIMITED:  # A planner computes one plan for all its seeds.
        return seed_count
    job_count = max(min_job_count, math.ceil(seed_count / max_batch_size))
    return math.ceil(seed_count / job_count)


def _resolve_metric(configs: Sequence[RunConfig], metric: str | None) -> tuple[str, list[Array | None]]:
    """Return the canonical or default metric, and the true values of each configuration that needs them."""
    if metric is None:
        if all(config.method.needs_policy for config in configs):
            with suppress(BadInput):
                return "error", _compute_all_true_values(configs)
        metric = "return"
    metric = parse_metric_name(metric)
    if metric == "error":
        return metric, _compute_all_true_values(configs)
    return metric, [None] * len(configs)


def _compute_all_true_values(configs: Sequence[RunConfig]) -> list[Array | None]:
    """Return each learner's true values, and None for other methods. Each problem is solved once."""
    cache: dict[object, Array] = {}

    def get_true_values(config: RunConfig) -> Array | None:
        if config.method.needs_model or config.is_read_only:
            return None
        policy_bytes = None
        if config.method.needs_policy and config.fixed_policy is not None:
            policy_bytes = config.fixed_policy.tobytes()
        key = (config.world, config.settings.gamma, policy_bytes)
        if key not in cache:
            cache[key] = compute_true_values(config)
        return cache[key]

    return [get_true_values(config) for config in configs]
