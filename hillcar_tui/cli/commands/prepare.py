"""The command `hillcar prepare`, which fills the compile cache for every user of an install."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from hillcar_tui.api import start
from hillcar_tui.cli.printing import show_progress_bar
from hillcar_tui.cli.usage import BUILTIN_CHOICES, Options
from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.settings import EXPLORATION_STRATEGIES
from hillcar_tui.jit import code_cache, dispatch
from hillcar_tui.simulation.analysis.optimal_values import compute_true_tables, find_optimal_episode

MAX_WORKERS = 8
WARM_UP_TICKS = 10


def main(options: Options) -> int:
    pairs = list(product(_select_names(options, "world"), _select_names(options, "method")))
    cache_directory = code_cache.get_shared_directory()
    if not code_cache.create_directory(cache_directory):
        raise BadInput(
            f"{cache_directory} must be writable by you and by no other account; "
            "run this as the user who installed hillcar"
        )
    count_text = format_count(_compile_pairs(pairs), "pairing")
    print(f"Machine code for {count_text} of world and method is in {cache_directory}")
    return 0


def _select_names(options: Options, option_name: str) -> list[str]:
    """Return the built-in names that the option lists, or all of them if it is not given."""
    known_names = BUILTIN_CHOICES[option_name]
    if option_name not in options:
        return known_names
    names = options[option_name].split(",")
    for name in names:
        if name not in known_names:
            raise make_unknown_name_error(option_name, name, known_names)
    return names


def _compile_pairs(pairs: list[tuple[str, str]]) -> int:
    """Compile each (world, method) pair, and return how many are supported."""
    original_threshold = dispatch.COMPILE_THRESHOLD
    dispatch.COMPILE_THRESHOLD = 0
    compiled_count = 0
    executor = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS))
    try:
        with show_progress_bar("Compiling") as update_progress:
            for finished_count, is_supported in enumerate(executor.map(_call_kernels, pairs), 1):
                if is_supported:
                    compiled_count += 1
                update_progress(finished_count / len(pairs))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        dispatch.COMPILE_THRESHOLD = original_threshold
    return compiled_count


def _call_kernels(world_method_pair: tuple[str, str]) -> bool:
    """Call each kernel that the app and the commands use. Return whether the pair is supported."""
    world, method = world_method_pair
    try:
        default_run = start(world, method=method)
    except BadInput:
        return False
    find_optimal_episode(default_run.config)
    compute_true_tables(default_run.config)

    runs = [default_run]
    if "explore" in default_run.config.used_settings:
        runs = [start(world, method=method, explore=strategy) for strategy in EXPLORATION_STRATEGIES]
    for run in runs:
        run.advance_ticks(WARM_UP_TICKS)
        run.create_snapshot(include_action_probabilities=True)
        run.greedy()
        run.estimate_expected_return()
        run.config.create_process(range(2)).advance_ticks(WARM_UP_TICKS)  # The loop of a parameter sweep.
    return True
