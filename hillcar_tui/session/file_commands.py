"""The session commands that read or write files. Each runs as a job on the worker thread."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from hillcar_tui.checking.check_files import check_file, create_reference_run
from hillcar_tui.checking.finding import Finding
from hillcar_tui.core.episode import Episode
from hillcar_tui.formats.backups import format_backup_notice
from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.formats.output_paths import write_output
from hillcar_tui.loaders.policy_file import read_policy
from hillcar_tui.loaders.recordings.transitions import find_recording, read_recording
from hillcar_tui.loaders.setting_files import read_rule
from hillcar_tui.loaders.world_registry import open_world
from hillcar_tui.session import run_options
from hillcar_tui.session.output_dispatch import FigureData, RunExporter, write_sweep_file
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.analysis.metric_replay import add_metric_curve
from hillcar_tui.simulation.sweep_results import SweepResult
from hillcar_tui.storage import run_file

EpisodeSource = Literal["greedy", "current"]
EPISODE_TITLES = {"greedy": "Greedy run", "current": "This episode"}


def change_world(session: Session, name: str) -> None:
    run_options.change_world(session, open_world(name))


def load_rule(session: Session, name: str) -> None:
    session.apply_settings({"method": read_rule(name)})


def load_policy(session: Session, name: str) -> None:
    session.apply_settings({"policy": read_policy(name)})


def load_run(session: Session, name: str) -> None:
    session.replace_run(run_file.load(name))


def play_recording(session: Session, name: str) -> None:
    run_options.start_recording_playback(session, partial(read_recording, find_recording(name)))


def check_submission(session: Session, name: str) -> Finding:
    """Check the student's file `name`, and make the corresponding reference run the active run."""
    config = run_options.get_checking_config(session.active_run.config)
    finding = check_file(expand_path(name), config)
    session.replace_run(create_reference_run(finding))
    return finding


def export_run(kind: str, episode_source: EpisodeSource, session: Session, path: Path) -> None:
    run = session.displayed_run

    def get_episode() -> Episode:
        return run.greedy() if episode_source == "greedy" else run.path

    def get_figure_data() -> FigureData:
        snapshot = add_metric_curve(session.create_snapshot().run, run, session.metric)
        return FigureData(snapshot, EPISODE_TITLES[episode_source], get_episode())

    exporter = RunExporter(
        run=run,
        get_episode=get_episode,
        get_tables=lambda: session.create_snapshot().run.tables,
        get_figure_data=get_figure_data,
    )
    _write_and_notify(session, kind, path, partial(exporter.write_file, kind))


def export_sweep(rows: list[SweepResult], session: Session, path: Path) -> None:
    _write_and_notify(session, "sweep", path, partial(write_sweep_file, rows))


def _write_and_notify(session: Session, kind: str, path: Path, writer: Callable[[Path], None]) -> None:
    backup_path = write_output(kind, path, writer)
    session.notice = f"Wrote {path.absolute()}"
    if backup_path:
        session.notice += f". {format_backup_notice(path, backup_path)}"
