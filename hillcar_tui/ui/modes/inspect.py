"""The mode that puts a cursor on the table, and describes the cell at the cursor."""

from dataclasses import replace

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.layouts import WALL
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.analysis.cell_history import describe_transitions, sample_value_history
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.bindings import KeyBinding
from hillcar_tui.ui.modes.mode import Mode
from hillcar_tui.views.panes.cell_details import describe_cell
from hillcar_tui.views.panes.control_bar import BarRow
from hillcar_tui.views.screen import get_world_renderer
from hillcar_tui.views.view_model import ViewModel

CURSOR_BINDINGS = (
    KeyBinding("right", "move_cursor(0, 1)", "move", key_display="arrows", tooltip="Move the cursor"),
    KeyBinding("left", "move_cursor(0, -1)"),
    KeyBinding("up", "move_cursor(-1, 0)"),
    KeyBinding("down", "move_cursor(1, 0)"),
)


class InspectMode(Mode):
    title = "Ask a cell (i, or click one)"
    BINDINGS = [
        *CURSOR_BINDINGS,
        KeyBinding(
            "f",
            "trace_value_source",
            "follow it back",
            tooltip="Follow the cell's value back to the cell that it came from",
        ),
        KeyBinding(
            "enter",
            "seek_last_update",
            "last update",
            tooltip="Rewind to the last update that changed the cell",
        ),
        KeyBinding("escape,i", "close_mode", "back", tooltip="Go back to where you were"),
    ]

    _cursor = (0, 0)
    _is_tracing = False
    """While this is set, the cursor tracks the snapshot's `traced_entry`."""

    @property
    def cell_grid(self) -> Array:
        """The cell index at each (row, column) position of the cursor."""
        presenter = self.context.presenter
        view_model = ViewModel(presenter.snapshot, presenter.terminal_style)
        return get_world_renderer(view_model).get_cursor_cells(view_model)

    @property
    def traced_entry(self) -> TableEntry | None:
        return self.context.presenter.snapshot.traced_entry if self._is_tracing else None

    @property
    def cursor(self) -> tuple[int, int]:
        """The cursor's (row, column), clipped to `cell_grid`."""
        if self.traced_entry:
            self._move_cursor_to_cell(self.traced_entry.cell)
        last_position = np.subtract(self.cell_grid.shape, 1)
        row, column = np.clip(self._cursor, 0, last_position).tolist()
        return row, column

    @cursor.setter
    def cursor(self, position: tuple[int, int]) -> None:
        self._cursor = position
        self._is_tracing = False
        self.context.request_repaint()

    @property
    def selected_cell(self) -> int:
        """The cell index at the cursor, or WALL."""
        return int(self.cell_grid[self.cursor])

    def _move_cursor_to_cell(self, cell: int) -> None:
        positions = np.argwhere(self.cell_grid == cell)
        if len(positions) > 0:
            row, column = positions[0].tolist()
            self._cursor = row, column

    def enter_mode(self) -> None:
        snapshot = self.context.presenter.snapshot
        updated_entry = snapshot.run.explanation.updated_entry
        self.cursor = 0, 0
        if updated_entry and not snapshot.greedy_episode:
            self._move_cursor_to_cell(updated_entry.cell)
        else:
            self._move_cursor_to_cell(snapshot.run.world.start_cell)
        self.worker.submit_job(Session.pause_animation)

    def action_close_mode(self) -> None:
        self.mode_switcher.close_inspect_mode()

    def action_move_cursor(self, row_offset: int, column_offset: int) -> None:
        row, column = self.cursor
        if len(self.cell_grid) == 1:  # A single row of states may be drawn as a vertical table.
            column_offset += row_offset
        self.cursor = row + row_offset, column + column_offset

    def action_seek_last_update(self) -> None:
        cell = self.selected_cell
        if cell != WALL:
            self.worker.submit_job(Session.seek_to_last_update, TableEntry(cell))
        self.mode_switcher.switch_mode("rewind")

    def action_trace_value_source(self) -> None:
        cell = self.selected_cell
        if cell == WALL:
            return
        entry = self.traced_entry or TableEntry(
            cell, _find_best_updated_action(self.context.run_snapshot, cell)
        )
        self._is_tracing = True
        self.worker.submit_job(Session.trace_value_source, entry)

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        run_snapshot = view_model.run_snapshot
        cell = self.selected_cell
        cell_history = self._get_cell_history(run_snapshot, cell)
        view_model = replace(view_model, mode="cell", cursor=self.cursor, cell_history=cell_history)
        if self._is_tracing:
            return view_model  # Its text already explains the traced update.
        transitions = {} if cell == WALL else describe_transitions(run_snapshot, cell)
        return replace(view_model, heading="This cell", text=describe_cell(run_snapshot, cell, transitions))

    def _get_cell_history(self, run_snapshot: RunSnapshot, cell: int) -> tuple[int, Array, Array] | None:
        """Return `cell`, the sampled episodes and its values at those episodes, or None if unavailable."""
        key = run_snapshot.config, run_snapshot.revision, run_snapshot.tick
        history = self.context.background_cache.get_or_request(
            "value history", key, lambda: sample_value_history(self.worker.copy_displayed_run())
        )
        if history is None or cell == WALL:
            return None
        episodes, values = history
        if values.shape[1] != run_snapshot.world.state_count:
            return None
        return cell, episodes, values[:, cell]

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        buttons = [
            *self.create_buttons("right", "f", "enter", "escape"),
            *self.create_buttons("v", drop_order=2),
            *self.create_buttons("question_mark", "q", drop_order=1),
        ]
        return [buttons]


def _find_best_updated_action(run_snapshot: RunSnapshot, cell: int) -> int:
    """Return the action with the highest Q among those updated in `cell`, or NO_ACTION."""
    tables = run_snapshot.tables
    if tables.q is None or tables.visits is None:
        return NO_ACTION
    is_updated = run_snapshot.updated_entry_mask[cell]
    if not is_updated.any():
        return NO_ACTION
    return int(np.argmax(np.where(is_updated, tables.q[cell], -np.inf)))
