"""The services that screens, modes and menus share, so that none of them imports the app."""

from dataclasses import dataclass

from textual.app import App

from hillcar_tui.session.worker import SessionWorker
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.background_cache import BackgroundCache
from hillcar_tui.ui.messages import RepaintRequested
from hillcar_tui.ui.presenter import Presenter
from hillcar_tui.ui.terminal.input_queue import InputQueue


@dataclass(frozen=True)
class AppContext:
    app: App[None]
    worker: SessionWorker
    presenter: Presenter
    background_cache: BackgroundCache
    input_queue: InputQueue

    @property
    def run_snapshot(self) -> RunSnapshot:
        return self.presenter.snapshot.run

    @property
    def is_snapshot_current(self) -> bool:
        """Whether the presenter's snapshot includes the effect of every submitted job."""
        return self.presenter.snapshot_job_id == self.worker.last_submitted_job_id

    def request_repaint(self) -> None:
        """Post a repaint request to the app. Thread-safe."""
        self.app.post_message(RepaintRequested())
