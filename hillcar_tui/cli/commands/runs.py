"""The commands that create one run: drive, train, solve and replay."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from hillcar_tui.cli.messages import print_error, print_note
from hillcar_tui.cli.output_files import validate_output_options, write_requested_file, write_run_outputs
from hillcar_tui.cli.printing import TerminalPrinter, print_json, show_progress_bar
from hillcar_tui.cli.run_json import serialize_evaluation, serialize_run
from hillcar_tui.cli.run_options import open_run
from hillcar_tui.cli.run_report import (
    MAX_PRINTED_STEPS,
    format_run_title,
    print_drive_report,
    print_tables,
    print_training_report,
)
from hillcar_tui.cli.signals import signal_handler
from hillcar_tui.cli.usage import PLANNER_NAMES, Options
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.core.methods import DEFAULT_PLANNER
from hillcar_tui.core.metrics import parse_metric_name
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.results import EMPTY_CURVE, MetricCurve
from hillcar_tui.simulation.analysis.metric_replay import MetricReplayer
from hillcar_tui.simulation.simulation import Simulation

EMERGENCY_COPY_INTERVAL_SECONDS = 1


def main(options: Options) -> int:
    printer = TerminalPrinter(options)
    validate_output_options(options)
    run = _open_planner_run(options) if options["command"] == "solve" else open_run(options)
    metric = parse_metric_name(options.get("measure", "return"))
    # A run stores its returns. Any other metric needs a replay.
    metric_replayer = None if metric == "return" else MetricReplayer(run, metric)

    if run.config.summary and options.get("json"):
        print_note(f"read {run.config.summary}")
    elif run.config.summary:
        printer.print_text([(f"Read {run.config.summary}", "muted")])
    if options["command"] == "drive":
        _drive_and_report(options, printer, run)
    else:
        _train_and_report(options, printer, run, metric_replayer)
    return signal_handler.exit_code if signal_handler.is_interrupted() else 0


def _open_planner_run(options: Options) -> Simulation:
    run = open_run(options, method=DEFAULT_PLANNER)
    if not run.config.method.needs_model:
        raise BadInput(
            f"method {run.settings.method} is not a planner: use hillcar train, "
            f"or one of {', '.join(PLANNER_NAMES)}"
        )
    return run


def _drive_and_report(options: Options, printer: TerminalPrinter, run: Simulation) -> None:
    episode = run.drive(" ".join(options["script"]))
    write_run_outputs(options, run, episode=episode, episode_title="Scripted drive")
    if options.get("json"):
        print_json(serialize_run(run, episode))
    else:
        print_drive_report(printer, run, episode)


def _train_and_report(
    options: Options, printer: TerminalPrinter, run: Simulation, metric_replayer: MetricReplayer | None
) -> None:
    if options["command"] == "replay" and not options.get("json"):
        _replay_first_transitions(printer, run)
    metric_curve = None
    with signal_handler.defer_signals():
        _train_run(options, run)
        if metric_replayer and not signal_handler.is_interrupted():
            metric_curve = metric_replayer.compute_curve(run.copy(), signal_handler.is_interrupted)
        write_run_outputs(options, run, metric_curve=metric_curve)

    episode = run.greedy() if run.config.recording is None else None
    if options.get("json"):
        result = serialize_run(run, episode)
        if episode is not None:
            result |= serialize_evaluation(run)
        if "measure" in options:
            result["curve"] = _serialize_curve(run, metric_curve)
        print_json(result)
    elif episode is None:
        print_tables(printer, run.world, run.tables)
    else:
        print_training_report(printer, run, episode, metric_curve)


def _train_run(options: Options, run: Simulation) -> None:
    """Train with a progress bar. A signal stops training early, and the completed work is kept."""
    target_count = run.process.target_episode_count
    has_target = target_count != UNLIMITED
    last_copy_time = 0.0

    def refresh_emergency_save() -> None:
        nonlocal last_copy_time
        if "save" in options and time.monotonic() > last_copy_time + EMERGENCY_COPY_INTERVAL_SECONDS:
            signal_handler.emergency_save = partial(_save_run, options, run.copy())
            last_copy_time = time.monotonic()

    def report_progress(episode_count: int) -> bool:
        update_progress(episode_count / max(target_count, 1) if has_target else None)
        refresh_emergency_save()
        return signal_handler.is_interrupted()

    refresh_emergency_save()
    initial_tick = run.tick
    try:
        with show_progress_bar("Training" if has_target else "Planning") as update_progress:
            run.train(progress=report_progress)
    except BadInput as error:
        if "save" not in options:
            raise
        _advance_to_error(run)
        if run.tick == initial_tick:
            raise
        partial_path = _save_partial_run(options, run)
        raise BadInput(
            f"{error}; the run is saved in {partial_path}, after {_format_progress(run)}"
        ) from None
    if not run.finished:
        print_error(f"stopped after {_format_progress(run)}")


def _format_progress(run: Simulation) -> str:
    return format_count(run.episodes, run.config.method.progress_unit)


def _advance_to_error(run: Simulation) -> None:
    """Bisect to the last tick before an error, which rolled back up to one checkpoint interval."""
    for exponent in reversed(range(run.timeline.checkpoint_interval.bit_length())):
        with suppress(BadInput):
            run.advance_ticks(1 << exponent, run.process.target_episode_count)


def _save_run(options: Options, run: Simulation) -> None:
    from hillcar_tui.storage.run_file import write_run

    write_requested_file(options, "save", partial(write_run, run))


def _save_partial_run(options: Options, run: Simulation) -> Path:
    """Save a run that an error stopped. It gets its own path, so that it never replaces a complete run."""
    partial_path = Path(options["save"]).with_suffix(".partial.npz")
    with signal_handler.protect_output():
        _save_run({"save": str(partial_path)}, run)
    return partial_path


def _serialize_curve(run: Simulation, metric_curve: MetricCurve | None) -> dict[str, object]:
    if metric_curve:
        curve = metric_curve.curve
    elif run.config.method.needs_model or signal_handler.is_interrupted():
        curve = EMPTY_CURVE
    else:
        curve = next(iter(run.process.get_progress().curves.values()))
    return {"episodes": curve.x.astype(int).tolist(), "mean": curve.y.tolist()}


def _replay_first_transitions(printer: TerminalPrinter, run: Simulation) -> None:
    """Learn from up to MAX_PRINTED_STEPS recorded transitions, and print each update's equations."""
    assert run.config.recording is not None
    transition_count = len(run.config.recording.episode_end_mask)
    title = f"{format_run_title(run)}: {format_count(transition_count, 'transition')}"
    printer.print_text([(title, "primary!")])
    for transition_number in range(1, min(transition_count, MAX_PRINTED_STEPS) + 1):
        step = run.step()
        assert step is not None
        next_state = step.next_state or "the end"
        heading = (
            f"{transition_number}. {step.state}, {step.action}, {format_number(step.reward)}, {next_state}"
        )
        printer.print_text("", [(heading, "accent!")], *step.lines)
        while run.process.pending_update_count and (deferred_step := run.step()):
            printer.print_text(*deferred_step.lines)
    if transition_count > MAX_PRINTED_STEPS:
        remaining_count = transition_count - MAX_PRINTED_STEPS
        printer.print_text("", f"The other {remaining_count:,} are learned without their working.")
