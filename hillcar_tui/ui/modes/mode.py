"""The base class of the modes, and the switching between them."""

from functools import partial
from typing import ClassVar

from textual.screen import Screen
from textual.widget import Widget

from hillcar_tui.session.inspection import InspectionStack
from hillcar_tui.session.session import Session, SnapshotOption
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.bindings import create_binding_button, get_primary_key, list_documented_bindings
from hillcar_tui.views.panes.control_bar import BarControl, BarRow
from hillcar_tui.views.view_model import ViewModel

PREVIEW_MODES = ("what-if", "policy", "practice")
"""The modes that display a run other than the user's."""
INSPECTION_MODES = ("rewind", "inspect")
"""The modes that seek in the user's run, and restore its position when they exit."""


class ModeSwitcher:
    """Holds the active mode.

    Switching is a direct call, not a message, because the jobs of `exit_mode` and `enter_mode` must be queued
    before the caller's next job.
    """

    def __init__(self, screen: Screen[None], context: AppContext) -> None:
        self.screen = screen
        self._context = context
        self.modes: dict[str, Mode] = {}
        self._active_name = "drive"
        self._inspection_stack = InspectionStack()
        self._is_inspection_nested = False
        """Whether the inspect mode was entered from the rewind mode."""

    @property
    def active_mode(self) -> "Mode":
        return self.modes[self._active_name]

    def switch_mode(self, name: str, should_keep_position: bool = False) -> None:
        """Activate the mode `name`. With `should_keep_position`, an inspection stays at its current tick."""
        if name == self._active_name:
            return
        is_inspecting = self._active_name in INSPECTION_MODES
        is_leaving_preview = self._active_name in PREVIEW_MODES and name != "drive"
        if is_leaving_preview or (is_inspecting and name in PREVIEW_MODES):
            # The snapshot is still the previous mode's, and the next mode needs one of the user's run.
            self.switch_mode("drive")
            self._context.input_queue.prepend_item(partial(self.switch_mode, name))
            return
        self._update_inspection_stack(name, should_keep_position)
        self._activate_mode(name)

    def close_inspect_mode(self) -> None:
        """Return to the mode and the position from which the inspect mode was entered."""
        if self._is_inspection_nested:
            self._context.worker.submit_job(self._inspection_stack.restore_last_position)
            self._activate_mode("rewind")
        else:
            self.switch_mode("drive")

    def _update_inspection_stack(self, next_name: str, should_keep_position: bool) -> None:
        stack = self._inspection_stack
        submit_job = self._context.worker.submit_job
        self._is_inspection_nested = self._active_name == "rewind" and next_name == "inspect"
        if self._active_name == "inspect" and next_name == "rewind":
            submit_job(stack.merge_positions, should_keep_notice=True)
        elif next_name in INSPECTION_MODES:
            submit_job(stack.push_position)
        elif self._active_name in INSPECTION_MODES:
            # The quiz asks about the update that follows the displayed step.
            if should_keep_position or next_name == "quiz":
                submit_job(stack.discard_positions)
            else:
                submit_job(stack.restore_first_position)

    def _activate_mode(self, name: str) -> None:
        previous_mode = self.active_mode
        self._active_name = name
        previous_mode.exit_mode()
        self.active_mode.enter_mode()
        self.screen.set_focus(self.active_mode)
        self.update_snapshot_options()

    def update_snapshot_options(self) -> None:
        """Request the expensive snapshot fields that the active view and mode need."""
        view = self._context.presenter.active_view
        options: set[SnapshotOption] = set()
        if view == "odds" or self._active_name == "inspect":
            options.add("action_probabilities")
        if view == "change":
            options.add("past_tables")
        self._context.worker.submit_job(Session.set_snapshot_options, options, should_keep_notice=True)


class Mode(Widget, can_focus=True):
    """An invisible widget that holds the focus, binds keys, and supplies the rows of the control bar."""

    title: ClassVar[str]
    has_text_input: ClassVar[bool] = False

    def __init__(self, name: str, context: AppContext, mode_switcher: ModeSwitcher) -> None:
        super().__init__(id=name)
        self.context = context
        self.worker = context.worker
        self.mode_switcher = mode_switcher

    @property
    def is_active_mode(self) -> bool:
        return self.mode_switcher.active_mode is self

    def allow_focus(self) -> bool:
        """Prevent Textual's tab binding from focusing an inactive mode."""
        return self.is_active_mode

    def enter_mode(self) -> None:
        """Initialize the mode, which has just become active."""

    def exit_mode(self) -> None:
        """Clean up the mode, which has just become inactive."""

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        """Return `view_model` with this mode's additions."""
        return view_model

    def create_buttons(self, *keys: str, drop_order: int = 0) -> list[BarControl]:
        """Return a button for each of `keys`, from this mode's bindings or else the screen's.

        If the bar is too narrow, the buttons with the highest `drop_order` are omitted first.
        """
        bindings = list_documented_bindings(type(self.mode_switcher.screen))
        bindings += list_documented_bindings(type(self))
        binding_by_key = {get_primary_key(binding): binding for binding in bindings}
        return [create_binding_button(binding_by_key[key], drop_order) for key in keys]

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        """Return the rows of the control bar, from top to bottom."""
        raise NotImplementedError
