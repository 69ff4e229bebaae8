"""Labels the axes of a car's heatmap with cell indices, and their ends with the physical limits."""

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.views.car.phase_plane import PhasePlane
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.scales import compute_nice_step
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

MAX_TICK_INTERVALS = 5
VELOCITY_NAME = "ẋ"
NAME_HEIGHT_FRACTION = 0.35
"""The position of `VELOCITY_NAME` from the top, which avoids the indices in the middle of the axis."""
SELECTED_INDEX_ROLE = "accent!"
PHYSICAL_ROLE = "primary"
"""The colour of the names and the signed limits of x and ẋ, which distinguishes them from the indices."""


def _format_limit(value: float) -> str:
    sign = "+" if value > 0 else ""
    return sign + format_number(value)


def _list_inner_ticks(axis: GridAxis) -> range:
    step = max(int(compute_nice_step(axis.point_count / MAX_TICK_INTERVALS)), 1)
    return range(step, axis.point_count - 1, step)


def compute_left_margin(car: CarLayout, terminal_style: TerminalStyle) -> int:
    """Return the width of the velocity axis."""
    labels = (
        _format_limit(car.xdot.low),
        _format_limit(car.xdot.high),
        str(car.xdot.point_count - 1),
    )
    return max(max(map(len, labels)) + 1, len(terminal_style.convert_text(VELOCITY_NAME)))


def draw_velocity_axis(plane: PhasePlane, selected_cell: int) -> Canvas:
    """Draw the labels to the left of `plane`, with the velocity index of `selected_cell` highlighted."""
    axis = plane.car.xdot
    terminal_style = plane.canvas.terminal_style
    canvas = Canvas(compute_left_margin(plane.car, terminal_style), plane.canvas.height, terminal_style)
    labels_by_row: dict[int, Span] = {}

    def add_index_label(index: int, role: str) -> None:
        _, y, _ = plane.locate_entry(TableEntry(index))
        labels_by_row[y] = (str(index), role)

    for index in _list_inner_ticks(axis):
        add_index_label(index, "muted")
    labels_by_row[0] = (_format_limit(axis.high), PHYSICAL_ROLE)
    labels_by_row[canvas.height - 1] = (_format_limit(axis.low), PHYSICAL_ROLE)
    add_index_label(selected_cell % axis.point_count, SELECTED_INDEX_ROLE)
    if free_rows := [y for y in range(canvas.height) if y not in labels_by_row]:
        name_row = min(free_rows, key=lambda y: abs(y - canvas.height * NAME_HEIGHT_FRACTION))
        labels_by_row[name_row] = (VELOCITY_NAME, PHYSICAL_ROLE)

    for y, (text, role) in labels_by_row.items():
        canvas.write_text(max(canvas.width - 1 - canvas.measure_width(text), 0), y, text, role)
    return canvas


def draw_position_axis(plane: PhasePlane, selected_cell: int) -> Canvas:
    """Draw the labels below `plane`, with the position index of `selected_cell` highlighted."""
    axis = plane.car.x
    canvas = Canvas(plane.canvas.width, 1, plane.canvas.terminal_style)

    def write_label_if_free(x: int, text: str, role: str = "muted") -> None:
        x = max(min(x, canvas.width - len(text)), 0)
        if set(canvas.chars[0][max(x - 1, 0) : x + len(text) + 1]) == {" "}:
            canvas.write_text(x, 0, text, role)

    def write_index(index: int, role: str = "muted") -> None:
        x, _, _ = plane.locate_entry(TableEntry(index * plane.row_count))
        write_label_if_free(x, str(index), role)

    # In descending order of priority.
    write_index(selected_cell // plane.row_count, SELECTED_INDEX_ROLE)
    write_label_if_free(0, _format_limit(axis.low), PHYSICAL_ROLE)
    write_label_if_free(canvas.width, _format_limit(axis.high), PHYSICAL_ROLE)
    for index in _list_inner_ticks(axis):
        write_index(index)
    return canvas
