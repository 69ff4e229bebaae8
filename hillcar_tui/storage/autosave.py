"""Saves the app's runs automatically. Each run has its own file, and no other file is modified."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.settings import Settings
from hillcar_tui.formats.directories import list_autosaves, make_autosave_path
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.storage.run_file import load, write_run


def load_latest_autosave(on_warning: Callable[[str], None]) -> Simulation:
    """Load the newest readable autosave. Call `on_warning` if a newer one is unreadable."""
    first_error = None
    for timestamp, path in list_autosaves():
        try:
            run = load(path)
        except BadInput as error:
            first_error = first_error or error
            continue
        if first_error:
            save_time = datetime.fromtimestamp(timestamp)
            on_warning(f"{first_error}. Resumed the run of {save_time:%d %b %H:%M} instead.")
        return run
    raise first_error or BadInput("resume: the app has not saved a run yet")


class RunVersion(NamedTuple):
    """Identifies a run's state, to detect a change since the last save."""

    run: Simulation
    tick: int
    revision: int
    settings: Settings

    @classmethod
    def from_run(cls, run: Simulation) -> "RunVersion":
        return cls(run=run, tick=run.tick, revision=run.history.revision, settings=run.settings)


class Autosaver:
    def __init__(self) -> None:
        self._paths_by_run: WeakKeyDictionary[Simulation, Path] = WeakKeyDictionary()
        self._saved_version: RunVersion | None = None

    def mark_saved(self, run: Simulation) -> None:
        """Record the current state of `run` as the latest save, for example after resuming it."""
        self._saved_version = RunVersion.from_run(run)

    def save_if_changed(self, run: Simulation) -> None:
        """Save `run` unless it is read-only or unchanged since the last save."""
        if run.config.is_read_only:  # The script or the log already contains all of its data.
            return
        if RunVersion.from_run(run) == self._saved_version:
            return
        if self._saved_version is None and run.timeline.end_tick == 0:
            return  # An empty first run must not become the one that --resume loads.
        if run not in self._paths_by_run:
            world_name = Path(run.world.name).stem
            method_name = Path(run.settings.method).stem
            self._paths_by_run[run] = make_autosave_path(f"{world_name}-{method_name}")
        write_run(run, self._paths_by_run[run])
        self.mark_saved(run)
