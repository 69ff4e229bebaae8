"""Tests that no text moves or resizes a pane."""

import re
from dataclasses import replace

import pytest
from viewer import HeadlessViewer, get_canvas_text

from hillcar_tui import start
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.screen import FOOTER_HEIGHT, HEADER_HEIGHT, draw_screen, lay_out_panes

SMALL_SIZE = (80, 24)
SIZES = [(64, 20), SMALL_SIZE, (100, 30), (120, 40)]
LONG_TEXT = "A long sentence that wraps. " * 20
RUNS = [
    ("hill", "q-learning"),
    ("hill", "monte-carlo"),
    ("hill", "value-iteration"),
    ("book", "value-iteration"),
    ("book", "policy-iteration"),
    ("cliff", "expected-sarsa"),
    ("pacman", "approximate-q"),
    ("racing", "q-learning"),
    ("random-walk", "td"),
    ("blackjack", "monte-carlo"),
]


def iterate_view_models(world, method, size):
    """Yield the screen at the start, after steps and after training, each with and without extra text."""
    viewer = HeadlessViewer(start(world, method=method, episodes=5), size)
    for advance in (lambda: None, viewer.run.step, viewer.run.episode, viewer.train_and_show_greedy_episode):
        advance()
        view_model = viewer.view_model
        yield view_model
        yield view_model.replace_snapshot(notice=LONG_TEXT)
        yield view_model.replace_snapshot(activity="training")
        yield replace(view_model, banner=LONG_TEXT)
        yield replace(view_model, text=[])


def draw_lines(view_model, size, bar_row_count=1):
    width, height = size
    bar_rows = [Canvas(width, 1, view_model.terminal_style)] * bar_row_count
    return get_canvas_text(draw_screen(view_model, bar_rows, width, height)).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("world", "method"), RUNS)
def test_pane_rectangles_in_every_state_of_a_run_are_identical(world, method, size):
    width, height = size
    pane_height = height - HEADER_HEIGHT - FOOTER_HEIGHT

    layouts = {
        tuple(placement[1:] for placement in lay_out_panes(view_model, width, pane_height))
        for view_model in iterate_view_models(world, method, size)
    }

    (rectangles,) = layouts
    assert sum(columns * rows for _, _, columns, rows in rectangles) == width * pane_height


@pytest.mark.parametrize("method", ["q-learning", "value-iteration"])
def test_episode_charts_at_80x24_in_every_state_have_four_rows(method):
    for view_model in iterate_view_models("hill", method, SMALL_SIZE):
        lines = draw_lines(view_model, SMALL_SIZE)

        for symbol in "uxẋ":
            pattern = re.compile(rf"─ (\w+ )?{symbol} ─")
            ((y, match),) = [(y, match) for y, line in enumerate(lines) if (match := pattern.search(line))]
            x = match.start()
            assert all({"│", "┤"} & set(line[x : x + 6]) for line in lines[y + 1 : y + 5])


@pytest.mark.parametrize("size", SIZES)
def test_header_and_timeline_in_every_state_are_displayed(size):
    for view_model in iterate_view_models("hill", "q-learning", size):
        header, *_, timeline, _ = draw_lines(view_model, size)

        for expected in ("hillcar", "episode ", f"step {len(view_model.episode)}/20", view_model.activity):
            assert expected in header
        assert timeline.startswith(" episode 0 ")


def test_panes_with_a_second_bar_row_do_not_move():
    view_model = HeadlessViewer(start(), SMALL_SIZE).view_model

    lines = draw_lines(view_model, SMALL_SIZE, bar_row_count=2)

    assert lines[:-FOOTER_HEIGHT] == draw_lines(view_model, SMALL_SIZE)[:-FOOTER_HEIGHT]


def test_result_without_zoom_omits_the_details():
    text = HeadlessViewer(start(episodes=5), SMALL_SIZE).train_and_show_greedy_episode().text

    assert "Greedy run: J = " in text
    assert "z details" in text
    assert "Optimal in 20 steps" not in text


def test_result_in_the_large_layout_compares_with_the_optimum():
    text = HeadlessViewer(start(episodes=5), (120, 40)).train_and_show_greedy_episode().text

    assert "Optimal in 20 steps: J = −1.8338" in text


def test_result_with_text_zoom_shows_the_details_below_the_heatmap():
    text = HeadlessViewer(start(episodes=5), SMALL_SIZE, zoom="text").train_and_show_greedy_episode().text

    assert "Optimal in 20 steps: J = −1.8338" in text
    assert "Q-table" in text


def test_required_text_that_exceeds_its_pane_is_displayed_in_full():
    view_model = HeadlessViewer(start(), SMALL_SIZE).view_model

    lines = draw_lines(replace(view_model, text=[LONG_TEXT, "Last given"], is_text_required=True), SMALL_SIZE)

    assert "Last given" in "".join(lines)
