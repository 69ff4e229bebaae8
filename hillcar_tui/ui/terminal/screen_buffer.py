"""Reduces Textual's output to the cells that differ from what the terminal displays.

Textual writes a changed row in full, and repeats both colours for every segment. A diff against a copy of
the screen needs about a quarter of the bytes.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len


class SgrState(NamedTuple):
    """The SGR parameters that are in effect. `attributes` holds those that are not colours, such as bold."""

    attributes: str
    foreground: str
    background: str


DEFAULT_SGR_STATE = SgrState(attributes="", foreground="39", background="49")
SGR_PARAMETER_PATTERN = re.compile(r"[34]8;5;\d+|[34]8;2;\d+;\d+;\d+|\d+")
TOKEN_PATTERN = re.compile(r"\x1b\[(\d+);(\d+)H|\x1b\[([\d;]*)m|([^\x1b\n]+)|(\n)")
FRAME_PATTERN = re.compile(r"\x1b\[\d+;\d+H(?:[^\x1b]+|\x1b\[[\d;]*[Hm])*+")
FIRST_CJK_CHARACTER = "\u2e80"
MAX_REWRITTEN_CELLS = 4
"""Up to this many unchanged cells take fewer bytes to rewrite than to skip with a cursor movement."""
UNKNOWN_ROW = 0
"""Terminal rows start at 1, so a cursor in this row is always repositioned."""


@lru_cache(4096)
def _parse_sgr(parameters: str) -> SgrState:
    attributes = []
    foreground = DEFAULT_SGR_STATE.foreground
    background = DEFAULT_SGR_STATE.background
    for parameter in SGR_PARAMETER_PATTERN.findall(parameters):
        code = int(parameter.partition(";")[0])
        if 30 <= code <= 39 or 90 <= code <= 97:
            foreground = parameter
        elif 40 <= code <= 49 or 100 <= code <= 107:
            background = parameter
        elif code != 0:
            attributes.append(parameter)
    return SgrState(";".join(attributes), foreground, background)


@lru_cache(4096)
def _encode_sgr_change(old_state: SgrState, new_state: SgrState) -> str:
    if old_state.attributes != new_state.attributes:
        parameters = ["0", *filter(None, new_state)]
    else:
        parameters = [new for new, old in zip(new_state, old_state, strict=True) if new != old]
    return f"\x1b[{';'.join(parameters)}m"


@lru_cache(4096)
def _normalize_space_state(state: SgrState) -> SgrState:
    """Drop the foreground colour if `state` has no attributes, since a space then does not display it."""
    return state if state.attributes else state._replace(foreground="")


def _encode_forward_move(
    cells: dict[int, tuple[str, SgrState]], start_x: int, end_x: int, state: SgrState
) -> str:
    """Move the cursor along a row, by rewriting the unchanged `cells` if that is shorter and needs no SGR."""
    cursor_movement = f"\x1b[{end_x}G"
    if end_x - start_x > MAX_REWRITTEN_CELLS:
        return cursor_movement
    text = ""
    for x in range(start_x, end_x):
        character, cell_state = cells.get(x, ("", None))
        expected_state = _normalize_space_state(state) if character == " " else state
        if cell_state != expected_state:
            return cursor_movement
        text += character
    return min(text, cursor_movement, key=lambda output: len(output.encode()))


class ScreenBuffer:
    def __init__(self) -> None:
        self._rows: dict[int, dict[int, tuple[str, SgrState]]] = {}

    def invalidate_cells(self) -> None:
        """Discard the copy of the screen, when the terminal's contents are unknown, as after a resize."""
        self._rows.clear()

    def diff_output(self, data: str) -> str:
        """Return shorter output with the same effect as `data`, which is unchanged unless it is a frame."""
        if FRAME_PATTERN.fullmatch(data):
            return self._diff_frame(data)
        if "H" in data:  # It may move the cursor and overwrite cells.
            self.invalidate_cells()
        return data

    def _diff_frame(self, frame: str) -> str:
        # A single function with local state, since the inner loop runs for every cell of every frame.
        output: list[str] = []
        x = y = 1
        input_state = output_state = DEFAULT_SGR_STATE
        cursor_x = 0
        cursor_y = UNKNOWN_ROW
        for row, column, parameters, text, newline in TOKEN_PATTERN.findall(frame):
            if not text:
                if row:
                    x = int(column)
                    y = int(row)
                elif newline:
                    x = 1
                    y += 1
                else:
                    input_state = _parse_sgr(parameters)
                continue

            cells = self._rows.setdefault(y, {})
            space_state = _normalize_space_state(input_state)
            is_single_width = text.isascii() or (
                max(text) < FIRST_CJK_CHARACTER and cell_len(text) == len(text)
            )
            # Text with wide or combining characters is written as one unit, and is never buffered.
            units = text if is_single_width else [text]
            width = 1 if is_single_width else cell_len(text)
            for unit in units:
                if is_single_width:
                    cell = (unit, space_state if unit == " " else input_state)
                    if cells.get(x) == cell:
                        x += 1
                        continue
                    cells[x] = cell
                else:
                    for covered_x in range(x, x + width):
                        cells.pop(covered_x, None)

                if cursor_y != y or cursor_x > x:
                    output.append(f"\x1b[{y};{x}H")
                elif cursor_x < x:
                    output.append(_encode_forward_move(cells, cursor_x, x, output_state))

                if output_state != input_state:
                    required_state = input_state
                    if unit == " " and not input_state.attributes and not output_state.attributes:
                        required_state = SgrState("", output_state.foreground, input_state.background)
                    if output_state != required_state:
                        output.append(_encode_sgr_change(output_state, required_state))
                        output_state = required_state

                output.append(unit)
                x += width
                cursor_x = x
                cursor_y = y if is_single_width else UNKNOWN_ROW
        if not output:
            return ""
        return "".join(output) + f"\x1b[0m\x1b[{y};{x}H"
