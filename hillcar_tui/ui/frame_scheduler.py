"""Paints the newest view model when flow control allows a frame. Intermediate states are never drawn."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from hillcar_tui.ui.pane import Pane
from hillcar_tui.ui.terminal.flow_control import FlowController
from hillcar_tui.views.view_model import ViewModel

MIN_FRAME_INTERVAL_SECONDS = 1 / 36
REFRESH_TIMEOUT_SECONDS = 0.2
"""How long a frame waits for Textual to write the previous one."""


class FrameScheduler:
    def __init__(
        self,
        flow_controller: FlowController,
        build_view_model: Callable[[], ViewModel],
        list_panes: Callable[[], Sequence[Pane]],
        call_in_app_task: Callable[[Callable[[], None]], Any],
    ) -> None:
        """`call_in_app_task` runs a callback in the app's own task, where Textual reports its exceptions."""
        self._flow_controller = flow_controller
        self._build_view_model = build_view_model
        self._list_panes = list_panes
        self._call_in_app_task = call_in_app_task
        self._timer: asyncio.TimerHandle | None = None
        self._last_paint_time = 0.0
        self._is_stopped = False
        self.is_frame_requested = False
        self.is_refresh_pending = False
        """Textual has not yet written the last painted frame."""

    def request_frame(self) -> None:
        self.is_frame_requested = True
        self.schedule_frame()

    def record_refresh(self) -> None:
        """Record that Textual has written the last painted frame."""
        self.is_refresh_pending = False
        self.schedule_frame()

    def schedule_frame(self) -> None:
        """Paint the requested frame if it is due, or else set a timer for it. An idle app has no timer."""
        if self._timer:
            self._timer.cancel()
        if self._is_stopped or not self.is_frame_requested:
            return
        now = time.monotonic()
        interval = REFRESH_TIMEOUT_SECONDS if self.is_refresh_pending else MIN_FRAME_INTERVAL_SECONDS
        delay = max(self._flow_controller.get_delay(now), self._last_paint_time + interval - now)
        if delay > 0:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(delay, self._call_in_app_task, self.schedule_frame)
        else:
            self._paint_frame()

    def stop_painting(self) -> None:
        self._is_stopped = True
        if self._timer:
            self._timer.cancel()

    def _paint_frame(self) -> None:
        self.is_frame_requested = False
        self._last_paint_time = time.monotonic()
        view_model = self._build_view_model()
        pending_refreshes = [pane.paint_frame(view_model) for pane in self._list_panes()]
        self.is_refresh_pending = any(pending_refreshes)
