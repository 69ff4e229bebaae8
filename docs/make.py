"""python -m docs.make: regenerate the manual's tables, and record its screenshots from the app."""

import tempfile
import time
from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from docs.reference import DOCS_DIRECTORY, generate_pages
from tests.terminal import PseudoTerminal

CELL_WIDTH = 8
CELL_HEIGHT = 16
CELL_CENTRE = (CELL_WIDTH // 2, CELL_HEIGHT // 2)
FONT_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
FONT_SIZE = 13
DEFAULT_COLOUR = "#121212"
HALF_BLOCK_RECTANGLES = {"▀": (0, 0, CELL_WIDTH, 7), "▄": (0, 8, CELL_WIDTH, CELL_HEIGHT)}
BOX_DRAWING_EDGES = {"─": "we", "━": "we", "│": "ns", "╭": "se", "╮": "sw", "╰": "ne", "╯": "nw", "┤": "nsw"}
"""The cell edges that each character connects. The font's glyphs would leave gaps between cells."""
EDGE_MIDPOINTS = {"n": (4, 0), "s": (4, CELL_HEIGHT), "w": (0, 8), "e": (CELL_WIDTH, 8)}
BRAILLE_CODE_POINTS = range(0x2800, 0x2900)
BRAILLE_BITS_BY_COLUMN = ((0, 1, 2, 6), (3, 4, 5, 7))
BRAILLE_DOT_SPACING = 4
TRAINING_SPEEDUP = 2


def draw_braille_dots(drawing, character, colour):
    dot_mask = ord(character) - BRAILLE_CODE_POINTS.start
    for column, bits in enumerate(BRAILLE_BITS_BY_COLUMN):
        for row, bit in enumerate(bits):
            if dot_mask & (1 << bit):
                left = BRAILLE_DOT_SPACING * column + 1
                top = BRAILLE_DOT_SPACING * row + 1
                drawing.rectangle((left, top, left + 1, top + 1), colour)


@cache
def render_cell(character, foreground, background, is_bold):
    image = Image.new("RGB", (CELL_WIDTH, CELL_HEIGHT), background)
    drawing = ImageDraw.Draw(image)
    if character in HALF_BLOCK_RECTANGLES:
        drawing.rectangle(HALF_BLOCK_RECTANGLES[character], foreground)
    elif character in BOX_DRAWING_EDGES:
        line_width = 2 if character == "━" else 1
        for edge in BOX_DRAWING_EDGES[character]:
            drawing.line([CELL_CENTRE, EDGE_MIDPOINTS[edge]], foreground, line_width)
    elif ord(character[0]) in BRAILLE_CODE_POINTS:  # A cell may also hold combining characters.
        draw_braille_dots(drawing, character[0], foreground)
    else:
        font_name = "DejaVuSansMono-Bold.ttf" if is_bold else "DejaVuSansMono.ttf"
        drawing.text((0, 0), character, foreground, ImageFont.truetype(FONT_DIRECTORY / font_name, FONT_SIZE))
    return image


def capture_cells(terminal):
    screen = terminal.screen
    return [[screen.buffer[row][column] for column in range(screen.columns)] for row in range(screen.lines)]


def convert_colour(pyte_colour):
    return DEFAULT_COLOUR if pyte_colour == "default" else f"#{pyte_colour}"


def render_screen(rows):
    image = Image.new("RGB", (CELL_WIDTH * len(rows[0]), CELL_HEIGHT * len(rows)))
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            foreground = convert_colour(cell.bg if cell.reverse else cell.fg)
            background = convert_colour(cell.fg if cell.reverse else cell.bg)
            cell_image = render_cell(cell.data or " ", foreground, background, cell.bold)
            image.paste(cell_image, (CELL_WIDTH * x, CELL_HEIGHT * y))
    return image


def record_frames(terminal):
    """Drive the car and then train it. Return each frame's cells and its duration in milliseconds."""
    terminal.transfer_data_for(10)
    frames = [(capture_cells(terminal), 1500)]
    for key in ["left"] * 4 + ["right"] * 11:
        terminal.send_keys(key)
        terminal.transfer_data_for(0.3)
        frames.append((capture_cells(terminal), 320))

    terminal.send_keys(":", "restart", "enter", "t")
    while "Result" not in terminal.text:
        start_time = time.monotonic()
        terminal.transfer_data_for(0.35)
        terminal.wait_until_output_idle(0.005)
        elapsed_ms = 1000 * (time.monotonic() - start_time)
        frames.append((capture_cells(terminal), int(elapsed_ms / TRAINING_SPEEDUP)))

    terminal.wait_until_output_idle()
    frames.append((capture_cells(terminal), 4000))
    return frames


def main():
    for path, text in generate_pages():
        path.write_text(text, "utf-8")

    with tempfile.TemporaryDirectory() as user_directory:
        environment = {"XDG_STATE_HOME": user_directory, "XDG_CONFIG_HOME": user_directory}
        with PseudoTerminal("--seed", "1", env=environment) as terminal:
            frames = record_frames(terminal)
    images = [render_screen(rows) for rows, _ in frames]
    durations = [duration for _, duration in frames]
    images[-1].save(DOCS_DIRECTORY / "screen.png", optimize=True)
    images[0].save(
        DOCS_DIRECTORY / "hillcar.gif", save_all=True, append_images=images[1:], duration=durations, loop=0
    )


if __name__ == "__main__":
    main()
