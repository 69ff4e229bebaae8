"""The output path between Textual and the terminal: screen diffs, flow control and cell encoding."""

import random
from collections import deque

import pyte
import pytest
from viewer import TERMINAL_STYLE

from hillcar_tui.ui.terminal.cell_writer import encode_cells
from hillcar_tui.ui.terminal.flow_control import FlowController
from hillcar_tui.ui.terminal.screen_buffer import ScreenBuffer
from hillcar_tui.views.primitives.canvas import Canvas

SGR_PARAMETERS = ["38;5;1;48;5;7", "38;5;9;48;5;7", "1;38;2;1;2;3;48;5;7", "7;31;49", "93;104", ""]


def list_visible_cells(screen):
    """Return the cells of `screen`, without the foreground colour of spaces that do not display it."""
    cells = (screen.buffer[y][x] for y in range(screen.lines) for x in range(screen.columns))
    return [cell._replace(fg="") if cell.data == " " and not cell.reverse else cell for cell in cells]


def generate_frame(rng):
    """Return output that writes 12 random segments to one row. Most use the first of SGR_PARAMETERS."""
    position = f"\x1b[{rng.randint(1, 4)};{rng.choice((1, 4))}H"
    segments = []
    for _ in range(12):
        candidate_count = rng.choice((1, len(SGR_PARAMETERS)))
        parameters = rng.choice(SGR_PARAMETERS[:candidate_count])
        text = rng.choice(["aaa", "a a", "   ", "▄▄▄"])
        segments.append(f"\x1b[{parameters}m{text}\x1b[0m")
    return f"{position}{''.join(segments)}\x1b[1;1H"


@pytest.mark.slow
def test_diff_output_with_random_frames_gives_the_same_screen_in_fewer_bytes():
    rng = random.Random(0)
    screen_buffer = ScreenBuffer()
    expected_screen = pyte.Screen(40, 4)
    actual_screen = pyte.Screen(40, 4)
    expected_stream = pyte.Stream(expected_screen)
    actual_stream = pyte.Stream(actual_screen)
    total_frame_length = 0
    total_diff_length = 0

    for _ in range(1500):
        frame = generate_frame(rng)
        diff = screen_buffer.diff_output(frame)
        expected_stream.feed(frame)
        actual_stream.feed(diff)
        total_frame_length += len(frame)
        total_diff_length += len(diff)
        assert list_visible_cells(actual_screen) == list_visible_cells(expected_screen)

    assert total_diff_length < 0.7 * total_frame_length


def test_diff_output_with_a_repeated_frame_returns_nothing():
    screen_buffer = ScreenBuffer()
    frame = generate_frame(random.Random(0))
    screen_buffer.diff_output(frame)

    assert screen_buffer.diff_output(frame) == ""


def test_diff_output_with_a_mode_sequence_returns_it_unchanged():
    assert ScreenBuffer().diff_output("\x1b[?25h") == "\x1b[?25h"


def test_diff_output_with_wide_or_combining_characters_writes_them_and_invalidates_their_cells():
    screen_buffer = ScreenBuffer()
    for text in ("abcd", "日本", "abcd", "T̂"):
        assert text in screen_buffer.diff_output(f"\x1b[1;1H{text}")


@pytest.mark.parametrize(
    ("bytes_per_second", "round_trip_seconds"), [(125_000, 0.0), (125_000, 0.2), (32_000, 0.05), (8_000, 0.3)]
)
def test_flow_controller_with_continuous_frames_uses_the_bandwidth_without_queueing(
    bytes_per_second, round_trip_seconds
):
    frame_bytes = 4000
    warm_up_seconds = 10
    measured_seconds = 20
    transmission_seconds = frame_bytes / bytes_per_second
    controller = FlowController()
    replies = deque([(round_trip_seconds + 0.001, controller.record_frame(100, now=0.0))])
    transmission_end_time = 0.0
    queueing_delays = []

    for now in (step / 200 for step in range(100, 200 * (warm_up_seconds + measured_seconds))):
        while replies and replies[0][0] <= now:
            reply_time, tag = replies.popleft()
            controller.record_reply(tag, reply_time)
        if controller.get_delay(now) > 0:
            continue
        tag = controller.record_frame(frame_bytes, now)
        if now > warm_up_seconds:
            queueing_delays.append(max(transmission_end_time - now, 0))
        transmission_end_time = max(transmission_end_time, now) + transmission_seconds
        replies.append((transmission_end_time + round_trip_seconds, tag))

    assert max(queueing_delays) < transmission_seconds
    assert len(queueing_delays) * frame_bytes > 0.8 * measured_seconds * bytes_per_second


def record_acknowledged_frame(controller, byte_count, send_time, reply_time):
    tag = controller.record_frame(byte_count, send_time)
    controller.record_reply(tag, reply_time)


def test_flow_controller_after_a_reply_timeout_delays_the_next_frame():
    controller = FlowController()
    record_acknowledged_frame(controller, 100, send_time=0.0, reply_time=0.01)

    controller.record_frame(15_000, now=1.0)

    assert controller.get_delay(now=1.5) > 0


def test_flow_controller_with_a_terminal_that_never_replies_allows_the_next_frame():
    controller = FlowController()

    controller.record_frame(15_000, now=1.0)

    assert controller.get_delay(now=1.01) <= 0


def test_flow_controller_with_a_lost_reply_recovers_after_one_retry_interval():
    controller = FlowController()
    record_acknowledged_frame(controller, 100, send_time=0.0, reply_time=0.01)
    record_acknowledged_frame(controller, 5000, send_time=0.1, reply_time=0.12)

    controller.record_frame(5000, now=1.0)
    assert controller.get_delay(now=2.0) > 0
    assert controller.get_delay(now=3.0) <= 0

    record_acknowledged_frame(controller, 5000, send_time=3.0, reply_time=3.02)
    assert not controller.is_awaiting_reply
    assert controller.get_delay(now=3.03) <= 0


def test_encode_cells_with_random_changes_updates_the_screen_to_the_new_canvas():
    rng = random.Random(1)
    screen = pyte.Screen(14, 5)
    left = 4
    top = 2
    white_style = TERMINAL_STYLE.get_style("text")
    red_style = TERMINAL_STYLE.get_style("bad")
    colour_names = {white_style: "white", red_style: "red"}
    sgr_sequences = {white_style: "\x1b[0;37m", red_style: "\x1b[0;31m"}
    previous_canvas = Canvas(10, 3, TERMINAL_STYLE)
    expected_cells = {}

    for _ in range(50):
        canvas = previous_canvas.copy()
        for _ in range(4):
            x = rng.randrange(10)
            y = rng.randrange(3)
            character = rng.choice("a▄")
            style = rng.choice([white_style, red_style])
            canvas.write_glyphs(x, y, character, style)
            expected_cells[left + x, top + y] = character, colour_names[style]

        changed_columns = canvas.find_changed_cells(previous_canvas)
        pyte.Stream(screen).feed(encode_cells(canvas, changed_columns, (left, top), sgr_sequences))

        cells = {(x, y): screen.buffer[y][x] for x in range(screen.columns) for y in range(screen.lines)}
        actual_cells = {
            position: (cell.data, cell.fg) for position, cell in cells.items() if cell.data != " "
        }
        assert sum(map(len, changed_columns.values())) <= 4
        assert actual_cells == expected_cells
        previous_canvas = canvas
