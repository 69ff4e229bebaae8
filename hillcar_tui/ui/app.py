"""The app, which connects the session worker, the screens and the terminal driver."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import Any

from textual import events, work
from textual.binding import Binding
from textual.filter import LineFilter
from textual.screen import Screen
from textual.theme import Theme as TextualTheme
from textual.timer import Timer

from hillcar_tui.jit.dispatch import enable_background_compilation
from hillcar_tui.session.session import Session
from hillcar_tui.session.worker import SessionWorker
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.background_cache import BackgroundCache
from hillcar_tui.ui.dialogs import TextDialog
from hillcar_tui.ui.frame_scheduler import FrameScheduler
from hillcar_tui.ui.greedy_evaluator import GreedyEvaluator
from hillcar_tui.ui.main_screen import MainScreen
from hillcar_tui.ui.messages import (
    ProgressReported,
    RepaintRequested,
    ResultReady,
    SessionFailed,
    SnapshotReady,
)
from hillcar_tui.ui.pane import Pane
from hillcar_tui.ui.presenter import Presenter
from hillcar_tui.ui.reloader import FileReloader
from hillcar_tui.ui.terminal.driver import TerminalApp
from hillcar_tui.ui.terminal.flow_control import FlowController
from hillcar_tui.ui.terminal.input_queue import FORCE_QUIT_KEYS, QUEUED_EVENT_TYPES, InputItem, InputQueue
from hillcar_tui.ui.theming import Palette256Filter, apply_theme, create_textual_theme
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.themes import ColourTheme, save_theme_preference
from hillcar_tui.views.screen import fits_large_layout

BUSY_CHECK_INTERVAL_SECONDS = 0.3
BUSY_THRESHOLD_SECONDS = 0.8 * BUSY_CHECK_INTERVAL_SECONDS
"""A job that has run for longer shows the busy notice. A key's job exceeds this by the first check."""
QUIT_REPLY_TIMEOUT_SECONDS = 1.5
SIGNAL_REPLY_TIMEOUT_SECONDS = 0.5
REPLY_POLL_INTERVAL_SECONDS = 0.01
MAX_WORKER_THREADS = 32
"""More than the app has worker groups. With asyncio's default, a slow group could block another."""


class HillcarApp(TerminalApp):
    TITLE = "hillcar"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding(",".join(FORCE_QUIT_KEYS), "quit", priority=True)]

    def __init__(
        self,
        session: Session,
        themes: Mapping[str, ColourTheme],
        theme_name: str,
        terminal_style: TerminalStyle,
        flow_controller: FlowController | None = None,
    ) -> None:
        """`terminal_style` specifies the terminal's colour depth and character set."""
        flow_controller = flow_controller or FlowController()
        super().__init__(
            flow_controller=flow_controller,
            is_ascii=terminal_style.is_ascii,
            ansi_color=None if terminal_style.has_theme_colours else True,
        )
        self._extra_line_filters = [Palette256Filter()] if terminal_style.colour_depth == "256" else []
        self.animation_level = "none"
        self._colour_themes = themes
        self._base_terminal_style = terminal_style
        for colour_theme in themes.values():
            self.register_theme(create_textual_theme(colour_theme, terminal_style.has_theme_colours))
        self.theme = theme_name

        self._busy_check_timer: Timer | None = None
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self._is_quitting = False
        self.background_cache = BackgroundCache(self)
        self.worker = SessionWorker(session, self._post_snapshot, self._post_failure)
        self.reloader = FileReloader(self, self.worker)
        self.presenter = Presenter(
            snapshot=self.worker.last_snapshot,
            terminal_style=apply_theme(terminal_style, self.current_theme, themes),
            background_cache=self.background_cache,
            greedy_evaluator=GreedyEvaluator(self.background_cache, self.worker.copy_displayed_run),
        )
        self.input_queue = InputQueue(self, self._should_defer_input, self._dispatch_input)
        context = AppContext(
            app=self,
            worker=self.worker,
            presenter=self.presenter,
            background_cache=self.background_cache,
            input_queue=self.input_queue,
        )
        self.main_screen = MainScreen(context)
        self.frame_scheduler = FrameScheduler(
            flow_controller=flow_controller,
            build_view_model=self.main_screen.build_view_model,
            list_panes=self._list_panes,
            call_in_app_task=self.call_next,
        )

    def run(self, **options: Any) -> None:
        """Run on a dedicated event loop, since `asyncio.run` would wait for thread workers on exit."""
        super().run(loop=asyncio.new_event_loop(), **options)

    def get_default_screen(self) -> Screen[None]:
        return self.main_screen

    def on_mount(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._event_loop.set_default_executor(ThreadPoolExecutor(MAX_WORKER_THREADS))
        self.presenter.is_large_layout = fits_large_layout(*self.size)
        self.theme_changed_signal.subscribe(self, self._handle_theme_change)
        if driver := self.terminal_driver:
            driver.on_reply = self._handle_terminal_reply
        self.worker.start_thread()
        self.reloader.start_watching()
        self.call_after_refresh(self._preload_modules)

    @work(thread=True, group="warm-up")
    def _preload_modules(self) -> None:
        """Import plotext and the compiler in a thread, so that they do not delay the first frame."""
        import_module("plotext")
        enable_background_compilation()
        self.worker.submit_job(Session.request_compilation, should_keep_notice=True)
        self.presenter.is_warmed_up = True
        self.post_message(RepaintRequested())
        import_module("hillcar_tui.ui.command_menu")

    def on_unmount(self) -> None:
        self.reloader.stop_watching()
        self.worker.request_stop()
        self.frame_scheduler.stop_painting()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_line_filters]

    def _list_panes(self) -> list[Pane]:
        """Return the panes of every screen in the stack, since a dialog only partly covers them."""
        if not self.is_running:
            return []
        return [child for screen in self.screen_stack for child in screen.children if isinstance(child, Pane)]

    @property
    def is_screen_current(self) -> bool:
        """Whether the screen displays the effect of all input so far."""
        return (
            self.input_queue.is_idle
            and self.worker.is_idle
            and self.message_queue_size == 0
            and not self.frame_scheduler.is_frame_requested
            and self.presenter.snapshot is self.worker.last_snapshot
        )

    def _handle_terminal_reply(self) -> None:
        if self.frame_scheduler.is_frame_requested:
            self.call_later(self.frame_scheduler.schedule_frame)

    def _post_snapshot(self, snapshot: SessionSnapshot, job_id: int) -> None:
        self.post_message(SnapshotReady(snapshot, job_id))

    def _post_failure(self, error: Exception) -> None:
        self.post_message(SessionFailed(error))

    def on_snapshot_ready(self, message: SnapshotReady) -> None:
        self.presenter.set_snapshot(message.snapshot, message.job_id)
        self.on_repaint_requested()

    def on_result_ready(self, message: ResultReady) -> None:
        self.background_cache.store_result(message)
        self.on_repaint_requested()

    def on_progress_reported(self, message: ProgressReported) -> None:
        self.presenter.is_worker_busy = True
        self.presenter.progress_description = message.description
        self.on_repaint_requested()

    def on_repaint_requested(self) -> None:
        self.presenter.is_large_layout = fits_large_layout(*self.size)
        self.main_screen.update_lesson()
        self.frame_scheduler.request_frame()

    def on_session_failed(self, message: SessionFailed) -> None:
        """Raise the error in the app's task, so that Textual restores the terminal and reports it."""
        raise message.error

    def show_notice(self, notice: str) -> None:
        """Append `notice` to the displayed notice. Thread-safe."""
        self.worker.submit_job(Session.append_notice, notice, should_keep_notice=True)

    def show_progress(self, description: str) -> None:
        """Display `description` until the worker publishes its next snapshot. Thread-safe."""
        self.post_message(ProgressReported(f"{description[0].upper()}{description[1:]}…"))

    def request_quit(self, exit_code: int) -> None:
        """Quit from a signal handler. On the loop's own thread, `post_message` would not wake the loop."""
        if self._event_loop:
            with suppress(RuntimeError):  # The loop may be closed.
                self._event_loop.call_soon_threadsafe(self.call_next, self.action_quit, exit_code)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and event.key == "ctrl+l":
            self.action_redraw_screen()  # A redraw changes no state, so it bypasses the input queue.
        elif isinstance(event, QUEUED_EVENT_TYPES) and not event.is_forwarded:
            await self.input_queue.enqueue_event(event)
        else:
            await super().on_event(event)

    def _should_defer_input(self, item: InputItem, waited_seconds: float) -> bool:
        """Return whether `item` must wait for the worker to finish the jobs submitted before it."""
        if isinstance(item, events.Key):
            if item.key in FORCE_QUIT_KEYS or isinstance(self.screen, TextDialog):
                return False
            if self.screen is self.main_screen:
                return self.main_screen.should_defer_key(item.key, waited_seconds)
        elif isinstance(item, events.Event) and not isinstance(item, events.MouseDown):
            return False
        return not self.main_screen.context.is_snapshot_current

    async def _dispatch_input(self, event: events.Event) -> None:
        if isinstance(event, events.MouseEvent) and not self.mouse_captured:
            is_on_screen = self.screen.region.contains(*event.screen_offset)
            if not is_on_screen:
                return  # Textual would clear the focus, which disables the active mode's key bindings.
        await super().on_event(event)
        if isinstance(event, events.Key | events.MouseDown):
            self.presenter.record_input()
            if self._busy_check_timer is None:
                self._schedule_busy_check()

    def _schedule_busy_check(self) -> None:
        self._busy_check_timer = self.set_timer(BUSY_CHECK_INTERVAL_SECONDS, self._update_busy_notice)

    def _update_busy_notice(self) -> None:
        """Display the busy notice while a job is slow, as when it builds a large world or compiles."""
        is_worker_busy = self.worker.busy_seconds > BUSY_THRESHOLD_SECONDS
        if is_worker_busy != self.presenter.is_worker_busy:
            self.presenter.is_worker_busy = is_worker_busy
            self.frame_scheduler.request_frame()
        if self.worker.is_idle:
            self._busy_check_timer = None
        else:
            self._schedule_busy_check()

    def post_display_hook(self) -> None:
        if self.frame_scheduler.is_refresh_pending:
            self.call_next(self.frame_scheduler.record_refresh)

    def on_resize(self, event: events.Resize) -> None:
        self.presenter.is_large_layout = fits_large_layout(*event.size)
        self.post_message(RepaintRequested())

    def on_pane_invalidated(self) -> None:
        self.frame_scheduler.request_frame()

    async def on_pane_clicked(self, message: Pane.Clicked) -> None:
        """Run the click's action. Ignore it if it belongs to a mode that is no longer active."""
        action_name, _, _ = message.action.partition("(")
        for namespace in (self.main_screen.mode_switcher.active_mode, self.main_screen, self):
            if hasattr(namespace, f"action_{action_name}"):
                await self.run_action(message.action, namespace)
                return

    def _handle_theme_change(self, _theme: TextualTheme) -> None:
        self.presenter.terminal_style = apply_theme(
            self._base_terminal_style, self.current_theme, self._colour_themes
        )
        save_theme_preference(self.theme)
        self.frame_scheduler.request_frame()

    def action_press_key(self, key: str) -> None:
        self.input_queue.prepend_item(events.Key(key, None))

    def push_screen(self, screen: Any, callback: Any = None, *arguments: Any, **options: Any) -> Any:
        """Push `screen`, and skip `callback` if the app is quitting when the screen is dismissed."""

        def forward_result(result: Any) -> Any:
            if callback and self.is_running and not self._is_quitting:
                return callback(result)
            return None

        return super().push_screen(screen, forward_result, *arguments, **options)

    async def action_quit(self, exit_code: int = 0) -> None:
        """Exit after the terminal's outstanding replies arrive, since the shell would read a late one."""
        self._is_quitting = True
        self.input_queue.close_queue()
        if driver := self.terminal_driver:
            driver.is_query_enabled = False
            timeout = SIGNAL_REPLY_TIMEOUT_SECONDS if exit_code else QUIT_REPLY_TIMEOUT_SECONDS
            deadline = time.monotonic() + timeout
            while driver.flow_controller.is_awaiting_reply and time.monotonic() < deadline:
                await asyncio.sleep(REPLY_POLL_INTERVAL_SECONDS)
        self.exit(return_code=exit_code)
