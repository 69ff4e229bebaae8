"""A widget that displays a canvas, and writes only its changed cells."""

from collections.abc import Callable
from typing import Any

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from hillcar_tui.ui.terminal.driver import TerminalApp
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.view_model import ViewModel

DRAG_ACTIONS = ("seek_episode", "inspect_cell")
"""The click actions that also run while the mouse is dragged."""


class Pane(Widget):
    ALLOW_SELECT = False

    class Invalidated(Message):
        """The pane was resized and needs a new frame."""

    class Clicked(Message):
        """A cell with a click action was clicked."""

        def __init__(self, action: str) -> None:
            super().__init__()
            self.action = action

    def __init__(
        self,
        draw_canvas: Callable[[ViewModel, int, int], Canvas],
        build_view_model: Callable[[], ViewModel],
        **options: Any,
    ) -> None:
        """`draw_canvas(view_model, width, height)` returns the pane's contents."""
        super().__init__(**options)
        self._draw_canvas = draw_canvas
        self._build_view_model = build_view_model
        self._canvas: Canvas | None = None

    def paint_frame(self, view_model: ViewModel) -> bool:
        """Draw `view_model`. Return whether the output is deferred to Textual's next refresh."""
        size = self.size
        if not (self.display and size.area):
            return False
        previous_canvas = self._canvas
        canvas = self._draw_canvas(view_model, size.width, size.height)
        self._canvas = canvas
        if previous_canvas is None or _get_size(previous_canvas) != _get_size(canvas):
            self.refresh()
            return True

        changed_columns = canvas.find_changed_cells(previous_canvas)
        if not changed_columns:
            return False
        # The second cell of a wide character is "". It cannot be written or overwritten on its own.
        has_wide_characters = any(
            "" in previous_canvas.chars[y] or "" in canvas.chars[y] for y in changed_columns
        )
        app = self.app
        if (
            not has_wide_characters
            and isinstance(app, TerminalApp)
            and app.write_cells(self, canvas, changed_columns)
        ):
            return False
        self.refresh(*(Region(0, y, size.width, 1) for y in changed_columns))
        return True

    def render_line(self, y: int) -> Strip:
        size = self.size
        if self._canvas is None or _get_size(self._canvas) != size:
            # Textual is about to write the whole pane, so it cannot wait for the next scheduled frame.
            self._canvas = self._draw_canvas(self._build_view_model(), size.width, size.height)
        if y >= self._canvas.height:
            return Strip.blank(size.width, self.rich_style)
        return Strip(self._canvas.render_row(y), size.width)

    def on_resize(self) -> None:
        self.post_message(self.Invalidated())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self._canvas and (action := self._canvas.get_action_at(event.x, event.y)):
            self.post_message(self.Clicked(action))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._canvas is None or not event.button:
            return
        action = self._canvas.get_action_at(event.x, event.y)
        if action and action.startswith(DRAG_ACTIONS):
            self.post_message(self.Clicked(action))


def _get_size(canvas: Canvas) -> tuple[int, int]:
    return canvas.width, canvas.height
