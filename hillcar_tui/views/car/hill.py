"""Draws the hill, the flag and the car."""

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

Sprite = tuple[str, ...]
"""Rows of pixels, each half a character high and so roughly square. The last row marks the wheels."""
SMALL_CAR = (
    "  BwwB  ",
    "BBBBBBBB",
    " o    o ",
)
MEDIUM_CAR = (
    "   BBBBB   ",
    "  BwwwwwB  ",
    "BBBBBBBBBBB",
    "BBBBBBBBBBB",
    "  o     o  ",
)
LARGE_CAR = (
    "     BBBBBBB     ",
    "    BwwwBwwwB    ",
    "   BwwwwBwwwwB   ",
    "BBBBBBBBBBBBBBBBB",
    "BBBBBBBBBBBBBBBBB",
    "BBBBBBBBBBBBBBBBB",
    "   o         o   ",
)
TEXT_CAR = (" _/^\\_ ", "(o)=(o)")
SPRITE_COLOURS = {"B": "body", "w": "window"}
MAX_SLOPE = 0.6
"""The maximum gradient of the drawn hill, in vertical pixels per horizontal pixel."""
MIN_TILT_PIXELS = 2
"""The car is drawn level if its wheels differ less in height, since a slight rotation only blurs it."""
FLAG_WIDTH = 3
FLAG_HEIGHT = 2
START_X = -0.5
READOUT_WIDTH = 30
THRUST_READOUT_WIDTH = 7
THRUST_LABELS = {-1: "−1 ◀", 0: "0", 1: "+1 ▶"}
MAX_VELOCITY_BAR_LENGTH = 3


def _select_sprite(width: int, height: int) -> Sprite:
    if width >= 90 and height >= 20:
        return LARGE_CAR
    if width >= 40 and height >= 10:
        return MEDIUM_CAR
    return SMALL_CAR


def draw_hill(car: CarLayout, thrust: int, width: int, height: int, terminal_style: TerminalStyle) -> Canvas:
    """Draw the car on a hill of height sin(3x). `thrust` is the control u of the last action, or 0."""
    sprite = _select_sprite(width, height)
    margin = len(sprite[0]) // 2 + 1
    columns_per_unit = max(width - 1 - 2 * margin, 1) / (car.x.high - car.x.low)

    def to_column(x: float) -> int:
        return round(margin + (x - car.x.low) * columns_per_unit)

    def to_visible_column(x: float) -> int:
        return min(max(to_column(x), 0), width - 1)

    pixel_height = 2 * (height - 1)
    amplitude = max(1.0, min((pixel_height - len(sprite) - 3) / 2, MAX_SLOPE * columns_per_unit / 3))
    min_elevation = max(1.0, (pixel_height - len(sprite) - 2 - 2 * amplitude) / 3)
    column_positions = car.x.low + (np.arange(width) - margin) / columns_per_unit
    elevations = min_elevation + amplitude * (1 + np.sin(3 * column_positions))
    surface_rows = np.clip(pixel_height - 1 - np.floor(elevations), 0, None).astype(int)

    canvas = _draw_terrain_and_car(
        surface_rows=tuple(surface_rows.tolist()),
        flag_column=to_visible_column(car.goal_x),
        sprite=sprite,
        car_column=to_visible_column(car.x.clip_value(car.state[0])),
        thrust=thrust,
        height=height,
        terminal_style=terminal_style,
    ).copy()
    for x in (car.x.low, START_X, car.goal_x):
        label = format_number(x)
        canvas.write_text(to_column(x) - len(label) // 2, height - 1, label, "muted")
    _draw_state_readout(canvas, car, thrust)
    return canvas


@lru_cache(128)
def _draw_terrain_and_car(
    surface_rows: tuple[int, ...],
    flag_column: int,
    sprite: Sprite,
    car_column: int,
    thrust: int,
    height: int,
    terminal_style: TerminalStyle,
) -> Canvas:
    """Draw the terrain, the flag and the car. `surface_rows` is the surface's pixel row in each column."""
    canvas = Canvas(len(surface_rows), height, terminal_style)
    if terminal_style.has_half_blocks:
        _draw_with_half_blocks(canvas, np.array(surface_rows), flag_column, sprite, car_column, thrust)
    else:
        _draw_with_characters(canvas, np.array(surface_rows) // 2, flag_column, car_column, thrust)
    return canvas


def _draw_with_half_blocks(
    canvas: Canvas, surface_rows: Array, flag_column: int, sprite: Sprite, car_column: int, thrust: int
) -> None:
    """Draw the terrain, the flag and the car at two pixels per cell."""
    depths = np.arange(2 * (canvas.height - 1))[:, None] - surface_rows
    pixels = np.where(depths < 0, "background", np.where(depths == 0, "grass", "ground"))
    flag_pixels = _iterate_flag_pixels(flag_column, surface_rows[flag_column], pole_height=len(sprite) + 2)
    car_pixels = _iterate_car_pixels(sprite, surface_rows, car_column, thrust)
    for x, y, colour in itertools.chain(flag_pixels, car_pixels):
        if 0 <= y < pixels.shape[0] and 0 <= x < pixels.shape[1]:
            pixels[y, x] = colour

    get_style = canvas.terminal_style.get_style
    for y, (top_row, bottom_row) in enumerate(zip(pixels[::2].tolist(), pixels[1::2].tolist(), strict=True)):
        for x, (top, bottom) in enumerate(zip(top_row, bottom_row, strict=True)):
            # In printed output, the terminal's default background cannot be used as a foreground colour.
            if bottom == "background":
                glyph = "▀"
                canvas.styles[y][x] = get_style(top, bottom)
            else:
                glyph = "▄"
                canvas.styles[y][x] = get_style(bottom, top)
            canvas.chars[y][x] = " " if top == bottom else glyph


def _iterate_flag_pixels(column: int, surface_row: int, pole_height: int) -> Iterator[tuple[int, int, str]]:
    """Yield the x, y and colour of each pixel of the flag and its pole."""
    top = surface_row - pole_height
    for y in range(top, surface_row):
        yield column, y, "muted"
    for x_offset, y_offset in itertools.product(range(FLAG_WIDTH), range(FLAG_HEIGHT)):
        yield column + 1 + x_offset, top + y_offset, "flag"


def _iterate_car_pixels(
    sprite: Sprite, surface_rows: Array, car_column: int, thrust: int
) -> Iterator[tuple[int, int, str]]:
    """Yield the x, y and colour of each pixel of the car, rotated so that both wheels touch the surface."""
    body_width = len(sprite[0])
    body_height = len(sprite) - 1
    wheel_size = (body_height + 1) // 2
    half_wheelbase = (sprite[-1].rindex("o") - sprite[-1].index("o")) // 2
    wheel_columns = [
        car_column - half_wheelbase - wheel_size // 2,
        car_column + half_wheelbase - (wheel_size - 1) // 2,
    ]
    contact_rows = [
        surface_rows[np.clip(range(x, x + wheel_size), 0, len(surface_rows) - 1)].max() for x in wheel_columns
    ]
    if abs(contact_rows[0] - contact_rows[1]) < MIN_TILT_PIXELS:
        contact_rows = [min(contact_rows)] * 2

    angle = math.atan2(contact_rows[0] - contact_rows[1], wheel_columns[1] - wheel_columns[0])
    cosine = math.cos(angle)
    sine = math.sin(angle)
    pivot_x = (sum(wheel_columns) + wheel_size - 1) / 2
    pivot_y = sum(contact_rows) / 2 - 1
    exhaust_columns = {1: (-2, -1), -1: (body_width, body_width + 1), 0: ()}[thrust]
    y_range = range(round(pivot_y) - 2 * body_height - 2, round(pivot_y) + body_height + 2)
    x_range = range(round(pivot_x) - body_width, round(pivot_x) + body_width + 1)
    for y, x in itertools.product(y_range, x_range):
        # The inverse rotation maps each screen pixel to a sprite pixel, which leaves no holes.
        dx = x - pivot_x
        dy = pivot_y - y
        column = math.floor(dx * cosine + dy * sine + body_width / 2)
        row = body_height - math.floor(dy * cosine - dx * sine + 0.5)
        if 0 <= row < body_height and 0 <= column < body_width and sprite[row][column] in SPRITE_COLOURS:
            yield x, y, SPRITE_COLOURS[sprite[row][column]]
        elif row == body_height - 1 and column in exhaust_columns:
            yield x, y, "thrust"

    for wheel_column, contact_row in zip(wheel_columns, contact_rows, strict=True):
        for x_offset, y_offset in itertools.product(range(wheel_size), repeat=2):
            yield wheel_column + x_offset, contact_row - 1 - y_offset, "wheel"


def _draw_with_characters(
    canvas: Canvas, surface_rows: Array, flag_column: int, car_column: int, thrust: int
) -> None:
    """Draw the terrain, the flag and the car as whole characters, for a terminal without half blocks."""
    get_style = canvas.terminal_style.get_style
    for x, surface_row in enumerate(surface_rows.tolist()):
        for y in range(surface_row, canvas.height - 1):
            canvas.write_glyphs(x, y, "▓" if y == surface_row else "░", get_style("grass"))
    canvas.write_glyphs(flag_column, surface_rows[flag_column] - 1, "│", get_style())
    canvas.write_glyphs(flag_column, surface_rows[flag_column] - 2, "⚑", get_style("flag", bold=True))

    car_width = len(TEXT_CAR[0])
    left = car_column - car_width // 2
    contact_row = surface_rows[max(car_column - 2, 0) : car_column + 3].min()
    for y, glyphs in enumerate(TEXT_CAR, contact_row - len(TEXT_CAR)):
        canvas.write_glyphs(left, y, glyphs, get_style("body", bold=True))
    if thrust > 0:
        canvas.write_glyphs(left - 2, contact_row - 1, "▶▶", get_style("thrust"))
    elif thrust < 0:
        canvas.write_glyphs(left + car_width, contact_row - 1, "◀◀", get_style("thrust"))


def _format_velocity_arrow(xdot: float, max_speed: float) -> str:
    """Return an arrow in the direction of `xdot`, whose length is proportional to the speed."""
    if xdot == 0:
        return ""
    shaft = "━" * round(MAX_VELOCITY_BAR_LENGTH * min(abs(xdot) / max_speed, 1))
    return f"{shaft}▶" if xdot > 0 else f"◀{shaft}"


def _draw_state_readout(canvas: Canvas, car: CarLayout, thrust: int) -> None:
    """Write the position, the velocity and, if it fits, a nonzero `thrust` in the top row."""
    x, xdot = car.state
    decimals = 2 if car.xdot.high > 1 else 3
    spans = [
        ("x ", "muted"),
        (f"{format_number(round(x, 2), 2):<6}", "text"),
        ("ẋ ", "muted"),
        (f"{format_number(round(xdot, decimals), decimals)} ", "text"),
        (f"{_format_velocity_arrow(xdot, car.xdot.high):<4}", "primary"),
    ]
    left = max(0, (canvas.width - READOUT_WIDTH) // 2)
    if thrust and left + canvas.measure_width(spans) + THRUST_READOUT_WIDTH <= canvas.width:
        spans += [(" u ", "muted"), (THRUST_LABELS[thrust], "thrust")]
    canvas.write_spans(left, 0, spans)
