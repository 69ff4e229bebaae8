"""The command `hillcar sweep`, which compares settings over many seeds."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from textwrap import shorten
from typing import Any

from hillcar_tui.api import sweep
from hillcar_tui.cli.messages import print_error, print_note
from hillcar_tui.cli.output_files import validate_output_options, write_requested_file
from hillcar_tui.cli.printing import TerminalPrinter, print_json, show_progress_bar
from hillcar_tui.cli.run_options import parse_overrides, report_unused_settings
from hillcar_tui.cli.signals import signal_handler
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.settings import normalize_setting_name
from hillcar_tui.session.output_dispatch import write_sweep_file
from hillcar_tui.simulation.analysis.expected_return import has_random_return
from hillcar_tui.simulation.sweep import expand_combinations, parse_vary_arguments
from hillcar_tui.simulation.sweep_results import SweepResult, create_parameter_study
from hillcar_tui.views.panes.sweep import (
    draw_curves_pane,
    draw_study_pane,
    draw_sweep_heatmap,
    draw_sweep_table,
    format_score_title,
)

DEFAULT_SEED_COUNT = 100
MAX_WORKERS = 1024
CHART_HEIGHT = 16
MAX_LABEL_LIST_LENGTH = 200


def main(options: Options) -> int:
    printer = TerminalPrinter(options)
    overrides = parse_overrides(options)
    seed_count = options.get("seeds", DEFAULT_SEED_COUNT)
    validate_output_options(options)
    varied_settings = parse_vary_arguments(options.get("vary", []))
    if "seed" in overrides:
        raise BadInput("--seed does not apply: a sweep runs the seeds 0 to N-1, for --seeds N")
    if not 1 <= options.get("workers", 1) <= MAX_WORKERS:
        raise BadInput(f"--workers must be from 1 to {MAX_WORKERS:,}, got {options['workers']}")

    executor = ThreadPoolExecutor(options["workers"]) if "workers" in options else None
    with show_progress_bar("Sweeping") as update_progress:
        results = sweep(
            varied_settings,
            seed_count,
            measure=options.get("measure"),
            executor=executor,
            progress=lambda fraction, _: update_progress(fraction),
            **overrides,
        )

    configs = [result.config for result in results]
    for summary in dict.fromkeys(config.summary for config in configs if config.summary):
        print_note(f"read {summary}")
    report_unused_settings([*overrides, *varied_settings], configs)
    if results:
        with signal_handler.protect_output():
            for kind in ("csv", "plot"):
                write_requested_file(options, kind, partial(write_sweep_file, results))
    if options.get("json"):
        print_json(_serialize_sweep(results, varied_settings, seed_count))
    elif results:
        _print_results(printer, results, seed_count)

    combination_count = len(expand_combinations(varied_settings))
    if len(results) < combination_count:
        print_error(f"stopped after {len(results)} of {format_count(combination_count, 'row')}")
        return signal_handler.exit_code
    return 0


def _serialize_sweep(
    results: list[SweepResult], varied_settings: Mapping[str, Sequence[Any]], seed_count: int
) -> dict[str, object]:
    shared_settings = {}
    if results:
        config = results[0].config
        parameter_specs = config.base_world.parameter_specs
        varied_settings = {
            normalize_setting_name(name, parameter_specs): values for name, values in varied_settings.items()
        }
        shared_settings = {
            name: value
            for name, value in config.used_settings.items()
            if name not in (*varied_settings, "seed")
        }
        shared_settings["measure"] = results[0].metric
    return {
        "settings": shared_settings | {"seeds": seed_count, "vary": varied_settings},
        "rows": list(map(_serialize_result, results)),
    }


def _serialize_result(result: SweepResult) -> dict[str, object]:
    settings = {name: value for name, value in result.config.used_settings.items() if name != "seed"}
    return {
        "settings": settings | dict(result.varied_settings),
        "greedy_return": result.greedy_return,
        "expected_return": result.expected_return,
        "goal_step": result.goal_step,
        "exploring_return": result.exploring_return,
        "diverged": [outcome.has_diverged for outcome in result.outcomes],
        "curve": {"episodes": result.mean_curve.x.tolist(), "mean": result.mean_curve.y.tolist()},
    }


def _describe_results(results: list[SweepResult]) -> list[str]:
    """Return lines that give γ, and that define the greedy return if episodes are random."""
    labels_by_gamma: dict[float, list[str]] = {}
    for result in results:
        if "gamma" in result.config.used_settings and "gamma" not in result.varied_settings:
            labels_by_gamma.setdefault(result.config.settings.gamma, []).append(result.label)
    lines = []
    for gamma, labels in labels_by_gamma.items():
        line = f"γ = {gamma:.12g}"
        if len(labels_by_gamma) > 1:
            line += f" for {shorten('; '.join(labels), MAX_LABEL_LIST_LENGTH, placeholder=' …')}"
        lines.append(f"{line}.")
    if any(has_random_return(result.config) for result in results):
        lines.append("The greedy return is the expected return of each seed's policy.")
    return lines


def _print_results(printer: TerminalPrinter, results: list[SweepResult], seed_count: int) -> None:
    terminal_style = printer.terminal_style
    metric = results[0].metric
    title = f"{format_count(seed_count, 'seed')} a row: means with 95% intervals"
    if metric == "return":
        title += ", and the commonest goal step"
    printer.print_text([(title, "primary!")])
    printer.print_text(*_describe_results(results), "")
    printer.print_canvases(draw_sweep_table(results, printer.width, terminal_style))

    if heatmap := draw_sweep_heatmap(results, printer.width, terminal_style):
        printer.print_heading(format_score_title(results))
        printer.print_canvases(heatmap)
    if any(len(result.curve.episodes) for result in results):
        print()
        greedy_flags = (False, True) if metric == "return" else (False,)
        chart_width = printer.width // len(greedy_flags)
        charts = [
            draw_curves_pane(results, is_greedy, True, chart_width, CHART_HEIGHT, terminal_style)
            for is_greedy in greedy_flags
        ]
        printer.print_canvases(*charts)
    if study := create_parameter_study(results):
        printer.print_canvases(
            draw_study_pane(study, metric, True, printer.width, CHART_HEIGHT, terminal_style)
        )
