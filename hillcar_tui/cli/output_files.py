"""Validates and writes the files that --save, --plot, --csv and --table name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from hillcar_tui.cli.messages import print_note
from hillcar_tui.cli.parser import format_flag
from hillcar_tui.cli.signals import signal_handler
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.results import MetricCurve
from hillcar_tui.formats.backups import format_backup_notice
from hillcar_tui.formats.filesystem import expand_path, is_same_file
from hillcar_tui.formats.output_paths import check_output_path, write_output
from hillcar_tui.simulation.simulation import Simulation

OUTPUT_OPTION_NAMES = ("save", "plot", "csv", "table")
INPUT_OPTION_NAMES = ("file", "world", "load", "method", "policy")


def validate_output_options(options: Options) -> None:
    """Raise BadInput, before any work is done, if an output cannot be written or would replace an input."""
    output_paths = {name: expand_path(options[name]) for name in OUTPUT_OPTION_NAMES if name in options}
    input_paths = {name: expand_path(options[name]) for name in INPUT_OPTION_NAMES if name in options}
    for name, path in output_paths.items():
        check_output_path(name, path)
        for other_name, other_path in (output_paths | input_paths).items():
            is_shared_path_allowed = other_name == name or (name, other_name) == ("save", "load")
            if not is_shared_path_allowed and is_same_file(path, other_path):
                raise BadInput(
                    f"{format_flag(name)} would overwrite {other_path}, which this command also uses"
                )
    if "plot" in output_paths:
        from hillcar_tui.figures.run_figure import import_matplotlib

        import_matplotlib()


def write_requested_file(options: Options, kind: str, write_file: Callable[[Path], object]) -> None:
    """Call `write_file` if `options` has the output `kind`, and report any backup of the old contents."""
    if kind not in options:
        return
    path = expand_path(options[kind])
    backup_path = write_output(kind, path, write_file)
    if backup_path:
        print_note(format_backup_notice(path, backup_path))


def write_run_outputs(
    options: Options,
    run: Simulation,
    *,
    episode: Episode | None = None,
    episode_title: str = "Greedy run",
    metric_curve: MetricCurve | None = None,
) -> None:
    """Write each requested output of `run`. `episode` is by default the greedy episode."""
    if options.keys().isdisjoint(OUTPUT_OPTION_NAMES):
        return
    from hillcar_tui.session.output_dispatch import RUN_OUTPUT_KINDS, FigureData, RunExporter
    from hillcar_tui.simulation.analysis.metric_replay import add_greedy_curve

    def get_episode() -> Episode:
        return run.greedy() if episode is None else episode

    def get_figure_data() -> FigureData:
        should_include_optimal_episode = (
            run.episodes > 1 and run.config.is_interactive and not signal_handler.is_interrupted()
        )
        snapshot = replace(run.create_snapshot(), metric_curve=metric_curve)
        if metric_curve is None:
            snapshot = add_greedy_curve(snapshot, run, signal_handler.is_interrupted)
        return FigureData(snapshot, episode_title, get_episode(), should_include_optimal_episode)

    exporter = RunExporter(
        run=run, get_episode=get_episode, get_tables=lambda: run.tables, get_figure_data=get_figure_data
    )
    with signal_handler.protect_output():
        for kind in RUN_OUTPUT_KINDS:
            write_requested_file(options, kind, partial(exporter.write_file, kind))
