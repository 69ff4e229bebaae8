"""Reloads the user's watched script, update rule and world when their files change."""

import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import App

from hillcar_tui.common.local_imports import get_imported_files
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.formats.file_watcher import FileChangeDetector
from hillcar_tui.loaders.setting_files import read_rule
from hillcar_tui.loaders.world_registry import open_world
from hillcar_tui.session.reload import reload_rule, reload_world, update_watched_run
from hillcar_tui.session.session import Session
from hillcar_tui.session.worker import SessionWorker
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation

if TYPE_CHECKING:
    from hillcar_tui.checking.tracing.watch import ScriptWatcher

POLL_INTERVAL_SECONDS = 0.15


def _list_source_files(path: Path) -> list[Path]:
    """Return `path`, and the sibling modules that have been imported from its directory."""
    return [path, *get_imported_files(path.resolve().parent)]


def _reload_rule_file(session: Session, file_name: str) -> None:
    reload_rule(session, read_rule(file_name))


def _reload_world_file(session: Session, file_name: str) -> None:
    reload_world(session, open_world(file_name))


class FileReloader:
    def __init__(self, app: App[None], worker: SessionWorker) -> None:
        self._app = app
        self._worker = worker
        self._stop_event = threading.Event()
        self.script_watcher: ScriptWatcher | None = None

    def start_watching(self) -> None:
        # A thread, not a timer: stat() on a network file system and ScriptWatcher.stop() can both block.
        self._app.run_worker(self._poll_files, group="file polling", thread=True)
        if self.script_watcher:
            self._start_forwarding_updates(self.script_watcher)

    def stop_watching(self) -> None:
        self._stop_event.set()
        if self.script_watcher:
            self.script_watcher.interrupt_script()

    def _poll_files(self) -> None:
        detector = FileChangeDetector()
        while True:
            self._reload_changed_files(detector)
            if self._stop_event.wait(POLL_INTERVAL_SECONDS):
                return

    def _reload_changed_files(self, detector: FileChangeDetector) -> None:
        rule = self._worker.session.active_run.settings.method
        if isinstance(rule, UserRule) and rule.path and detector.poll_changes(_list_source_files(rule.path)):
            self._worker.submit_job(_reload_rule_file, str(rule))

        world = self._worker.session.active_run.config.base_world
        if world.path and detector.poll_changes(_list_source_files(world.path)):
            self._worker.submit_job(_reload_world_file, world.name)

        if self.script_watcher and detector.poll_changes(list(self.script_watcher.source_paths)):
            # The old process must close its files before the new one opens them. Waiting on this thread
            # keeps the worker responsive.
            self.script_watcher.stop_script()
            self._worker.submit_job(self._restart_script)

    def _restart_script(self, session: Session) -> None:
        assert self.script_watcher is not None
        self.script_watcher.stop_script()
        if self._stop_event.is_set():
            return
        interruption = self.script_watcher.describe_interruption("to run again")
        notice = f"{interruption}." if interruption else ""
        self.script_watcher = self.script_watcher.create_rerun()
        session.replace_run(Simulation(self.script_watcher.create_pending_config()), notice)
        self._app.call_later(self._start_forwarding_updates, self.script_watcher)

    def _start_forwarding_updates(self, watcher: "ScriptWatcher") -> None:
        self._app.run_worker(partial(self._forward_updates, watcher), group="script output", thread=True)

    def _forward_updates(self, watcher: "ScriptWatcher") -> None:
        """Submit the script's traced updates to the session worker as they arrive."""
        for config in watcher.iterate_configs():
            self._worker.submit_job(
                self._apply_updates, watcher, config, coalesce_key="script", should_keep_notice=True
            )

    def _apply_updates(self, session: Session, watcher: "ScriptWatcher", config: RunConfig) -> None:
        if watcher is self.script_watcher:  # The script may have been restarted since this job was submitted.
            update_watched_run(session, config)
