"""The main screen, with its modes and the key bindings that all of them share."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from textual.app import ComposeResult
from textual.screen import Screen

from hillcar_tui.session.session import Session
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.bindings import KeyBinding, find_binding, get_key_label, list_documented_bindings
from hillcar_tui.ui.compare_screen import CompareScreen
from hillcar_tui.ui.dialogs import MenuItem, TextDialog, create_plain_text
from hillcar_tui.ui.help_page import SYMBOL_SECTION, HelpSection, format_help
from hillcar_tui.ui.metric_overlay import MetricOverlay
from hillcar_tui.ui.modes.drive import DriveMode
from hillcar_tui.ui.modes.inspect import InspectMode
from hillcar_tui.ui.modes.mode import PREVIEW_MODES, Mode, ModeSwitcher
from hillcar_tui.ui.modes.policy import ManualPolicyMode
from hillcar_tui.ui.modes.practice import PracticeMode
from hillcar_tui.ui.modes.quiz import QuizMode
from hillcar_tui.ui.modes.rewind import RewindMode
from hillcar_tui.ui.modes.what_if import WhatIfMode
from hillcar_tui.ui.pane import Pane
from hillcar_tui.ui.view_menu import get_next_view, show_view_menu
from hillcar_tui.views.panes.control_bar import draw_controls
from hillcar_tui.views.panes.hints import should_offer_tour
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.screen import ZOOM_MODES, draw_screen
from hillcar_tui.views.view_model import ViewModel

if TYPE_CHECKING:
    from hillcar_tui.ui.menus import MenuController


MODE_CLASSES: dict[str, type[Mode]] = {
    "drive": DriveMode,
    "rewind": RewindMode,
    "what-if": WhatIfMode,
    "inspect": InspectMode,
    "policy": ManualPolicyMode,
    "quiz": QuizMode,
    "practice": PracticeMode,
}
"""The modes by name, in the order of the help page."""
HELP_KEYS = ("question_mark", "f1")
TRAINING_TIMEOUT_SECONDS = 5.0
"""How long a key waits for training or evaluation to finish."""


class MainScreen(Screen[None]):
    title = "Anywhere"
    BINDINGS = [
        KeyBinding("v", "cycle_view", "view", tooltip="Switch the table between Q, max Q and the policy"),
        KeyBinding("V", "open_view_menu", tooltip="Pick any view of the table, or what the charts show"),
        KeyBinding(
            "h",
            "toggle_physics",
            tooltip="Work out how the world made the last move, or the update again",
            waits_for="nothing",
        ),
        KeyBinding(
            "b",
            "compare_first_actions",
            tooltip="Why this first move? Compare each first move, followed greedily",
        ),
        KeyBinding(
            "z",
            "cycle_zoom",
            tooltip="Enlarge the working, the table, the charts or the world, in turn",
            waits_for="nothing",
        ),
        KeyBinding("r", "set_mode('rewind')", "rewind", tooltip="Rewind to any earlier step"),
        KeyBinding(
            "y", "set_mode('what-if')", "what if", tooltip="See what would have happened with another setting"
        ),
        KeyBinding(
            "i", "set_mode('inspect')", "cell", tooltip="Ask a cell for its values and where they came from"
        ),
        KeyBinding("k", "set_mode('quiz')", "ask me", tooltip="Work out the next update or backup yourself"),
        KeyBinding("L", "open_lesson_menu", tooltip="Pick a lesson"),
        KeyBinding("w", "open_world_menu", "world", tooltip="Pick a world"),
        KeyBinding("m", "open_method_menu", "method", tooltip="Pick a method"),
        KeyBinding("s", "open_settings_menu", tooltip="Edit any setting"),
        KeyBinding("o", "open_file_menu", tooltip="Load a run, check your own work, or replay transitions"),
        KeyBinding(
            "E", "open_export_menu", "export", tooltip="Save the run, or export its figure, episode or table"
        ),
        KeyBinding(
            "colon,ctrl+p",
            "open_command_menu",
            "more",
            tooltip="Search every other command, such as Restart, Compare, Speed or Theme (also ctrl+p)",
        ),
        KeyBinding(
            ",".join(HELP_KEYS), "show_help", "help", tooltip="List every key and symbol", waits_for="nothing"
        ),
        KeyBinding("ctrl+l", "app.redraw_screen", tooltip="Draw the whole screen again"),
        KeyBinding(
            "q,ctrl+c,ctrl+q",
            "app.quit",
            "quit",
            tooltip="Quit (also ctrl+c); hillcar --resume returns to this step",
            waits_for="nothing",
        ),
    ]

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.context = context
        self.mode_switcher = ModeSwitcher(self, context)
        for name, mode_class in MODE_CLASSES.items():
            self.mode_switcher.modes[name] = mode_class(name, context, self.mode_switcher)
        self.practice_mode = cast(PracticeMode, self.mode_switcher.modes["practice"])
        self._rewind_mode = cast(RewindMode, self.mode_switcher.modes["rewind"])
        self._metric_overlay = MetricOverlay(context)
        self.startup_action: Callable[[], None] | None = None
        """A callback that runs once the screen is mounted, before any input."""

    @cached_property
    def menus(self) -> "MenuController":
        from hillcar_tui.ui.menus import MenuController  # A top-level import would delay the first frame.

        return MenuController(self.context, self.practice_mode.start_lesson)

    def compose(self) -> ComposeResult:
        yield Pane(self._draw_screen, self.build_view_model)
        yield from self.mode_switcher.modes.values()

    def on_mount(self) -> None:
        self.set_focus(self.mode_switcher.active_mode)
        if self.startup_action:
            self.context.input_queue.prepend_item(self.startup_action)

    def build_view_model(self) -> ViewModel:
        """Return the presenter's view model with the selected metric and the active mode's additions."""
        view_model = self.context.presenter.build_view_model(self.practice_mode.format_banner())
        view_model = self._metric_overlay.extend_view_model(view_model)
        return self.mode_switcher.active_mode.extend_view_model(view_model)

    def update_lesson(self) -> None:
        if self.practice_mode.is_awaiting_completion:
            self.practice_mode.advance_if_completed(self.build_view_model())

    def _draw_screen(self, view_model: ViewModel, width: int, height: int) -> Canvas:
        bar_rows = view_model.get_cached_result(
            ("bar", width), partial(self._draw_control_bar, view_model, width)
        )
        return draw_screen(view_model, bar_rows, width, height)

    def _draw_control_bar(self, view_model: ViewModel, width: int) -> list[Canvas]:
        rows = self.mode_switcher.active_mode.build_bar_rows(view_model, width)
        canvases = []
        for row in rows:
            if isinstance(row, Canvas):
                canvases.append(row)
            else:
                background = "surface" if row is rows[-1] else "background"
                canvases.append(draw_controls(row, width, view_model.terminal_style, background))
        return canvases

    def should_defer_key(self, key: str, waited_seconds: float) -> bool:
        """Return whether the action of `key` would read state that earlier keys have made stale."""
        is_stale = not self.context.is_snapshot_current
        active_mode = self.mode_switcher.active_mode
        if active_mode.has_text_input and key not in HELP_KEYS:
            return is_stale
        binding = find_binding(type(active_mode), key) or find_binding(MainScreen, key)
        if binding is None:
            return False
        is_training = self.context.presenter.snapshot.activity != "paused"
        has_timed_out = waited_seconds >= TRAINING_TIMEOUT_SECONDS
        match binding.waits_for:
            case "nothing":
                return False
            case "snapshot":
                return is_stale
            case "episode":
                return is_stale and self._rewind_mode.target_episode is None
            case "training":
                return is_stale or (is_training and not has_timed_out)
            case "evaluation":
                is_busy = is_training or not self.context.background_cache.is_idle
                return is_stale or (is_busy and not has_timed_out)

    def action_set_mode(self, name: str) -> None:
        self.mode_switcher.switch_mode(name)

    def action_seek_episode(self, episode: int) -> None:
        """Rewind to `episode`, after a click on the timeline outside the rewind mode."""
        if self.mode_switcher.active_mode.id == "drive":
            self.action_set_mode("rewind")
            self._rewind_mode.action_seek_episode(episode)

    def action_inspect_cell(self, row: int, column: int) -> None:
        if self.mode_switcher.active_mode.id not in (*PREVIEW_MODES, "quiz"):
            self.action_set_mode("inspect")
        active_mode = self.mode_switcher.active_mode
        if isinstance(active_mode, InspectMode):
            active_mode.cursor = row, column

    def _show_in_drive_mode(self, show_menu: Callable[[], None]) -> None:
        if self.mode_switcher.active_mode.id == "drive":
            show_menu()
        else:
            self.action_set_mode("drive")
            self.context.input_queue.prepend_item(show_menu)  # It needs a snapshot of the user's run.

    def action_open_action_menu(self) -> None:
        self._show_in_drive_mode(self.menus.show_action_menu)

    def action_open_lesson_menu(self) -> None:
        self._show_in_drive_mode(self.menus.show_lesson_menu)

    def action_open_command_menu(self) -> None:
        from hillcar_tui.ui.command_menu import show_command_menu  # Deferred, as in `menus`.

        items = [
            MenuItem("Set a policy", "Set a policy by hand", partial(self.action_set_mode, "policy")),
            MenuItem("Views…", "Pick a view of the table or the charts (V)", self.action_open_view_menu),
            MenuItem("Ask me", "Work out the next update (k)", partial(self.action_set_mode, "quiz")),
            MenuItem("Help", "List every key and symbol (?)", self.action_show_help),
            MenuItem("Quit", "Leave the app (q)", self.app.action_quit),
        ]
        self._show_in_drive_mode(partial(show_command_menu, self.context, self.menus, items))

    def action_open_view_menu(self) -> None:
        show_view_menu(
            context=self.context,
            select_view=self._select_view,
            select_metric=self._metric_overlay.select_metric,
            toggle_optimal_episode=self.action_toggle_optimal_episode,
        )

    def action_open_world_menu(self) -> None:
        self._show_in_drive_mode(self.menus.show_world_menu)

    def action_open_method_menu(self) -> None:
        self._show_in_drive_mode(self.menus.show_method_menu)

    def action_open_settings_menu(self) -> None:
        self._show_in_drive_mode(self.menus.show_settings_menu)

    def action_open_file_menu(self) -> None:
        self._show_in_drive_mode(self.menus.show_file_menu)

    def action_open_export_menu(self) -> None:
        self.menus.show_export_menu()

    def action_show_help(self) -> None:
        drive_keys, shared_keys, *mode_keys = list_key_groups()
        text = format_help(self.context, [drive_keys, shared_keys, SYMBOL_SECTION, *mode_keys])
        heading = create_plain_text(self.context, "hillcar help: keys and symbols")
        self.app.push_screen(TextDialog(heading, text))

    def action_cycle_view(self) -> None:
        presenter = self.context.presenter
        self._select_view(get_next_view(presenter.available_views, presenter.active_view))

    def _select_view(self, view: str) -> None:
        presenter = self.context.presenter
        is_default_view = view == presenter.default_view
        presenter.selected_view = None if is_default_view else view
        self.mode_switcher.update_snapshot_options()

    def action_compare_first_actions(self) -> None:
        self.context.worker.submit_job(Session.toggle_first_action_comparison)

    def action_toggle_optimal_episode(self) -> None:
        presenter = self.context.presenter
        presenter.is_optimal_episode_shown = not presenter.is_optimal_episode_shown
        self.context.worker.submit_job(Session.explain_missing_optimal_episode)

    def action_toggle_physics(self) -> None:
        presenter = self.context.presenter
        presenter.is_physics_shown = not presenter.is_physics_shown
        self.context.request_repaint()

    def action_cycle_zoom(self) -> None:
        presenter = self.context.presenter
        next_index = (ZOOM_MODES.index(presenter.zoom) + 1) % len(ZOOM_MODES)
        presenter.zoom = ZOOM_MODES[next_index]
        self.context.request_repaint()

    def action_resume_lesson(self) -> None:
        """Resume the lesson. Enter also closes dialogs, so it starts the tour only while that is offered."""
        if self.practice_mode.lesson:
            self.practice_mode.resume_lesson()
        elif should_offer_tour(self.context.run_snapshot):
            self.menus.open_lesson("tour")

    def action_close_overlays(self) -> None:
        """Pause playback, and close each overlay. If there is nothing to close, end the lesson."""
        presenter = self.context.presenter
        if presenter.snapshot.activity == "playing":
            self.context.worker.submit_job(Session.pause_animation)
        elif presenter.snapshot.first_action_results:
            self.context.worker.submit_job(Session.toggle_first_action_comparison)
        elif not (presenter.submission or presenter.zoom or presenter.is_physics_shown):
            self.practice_mode.end_lesson()
        presenter.submission = None
        presenter.zoom = ""
        presenter.is_physics_shown = False
        self.context.request_repaint()


def list_key_groups() -> list[HelpSection]:
    drive_mode, *other_modes = MODE_CLASSES.values()
    declaring_classes: list[type[Mode | Screen[None]]] = [drive_mode, MainScreen, *other_modes, CompareScreen]
    groups = []
    for declaring_class in declaring_classes:
        entries = [
            (get_key_label(binding), binding.tooltip) for binding in list_documented_bindings(declaring_class)
        ]
        groups.append(HelpSection(str(declaring_class.title), entries))
    return groups
