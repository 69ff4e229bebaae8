"""Tests what a map's squares display at each window size and colour depth."""

import re
from dataclasses import replace

import pytest
from viewer import TERMINAL_STYLE, HeadlessViewer, get_canvas_text

from hillcar_tui import start
from hillcar_tui.views.grid.grid_screen import draw_table_pane

SMALL_PANE = (80, 15)
LARGE_PANE = (120, 26)
ASCII_STYLE = replace(TERMINAL_STYLE, colour_depth="none", is_ascii=True)


def draw_pane(viewer, size):
    return draw_table_pane(replace(viewer.view_model, is_large_layout=size == LARGE_PANE), *size)


def render_pane(viewer, size=SMALL_PANE):
    return get_canvas_text(draw_pane(viewer, size))


def create_trained_viewer(world, terminal_style=TERMINAL_STYLE, method="q-learning"):
    return HeadlessViewer(
        start(world, method=method), terminal_style=terminal_style
    ).train_and_show_greedy_episode()


@pytest.mark.parametrize("size", [SMALL_PANE, LARGE_PANE])
def test_board_in_windy_shows_the_textbook_wind_under_each_column(size):
    text = render_pane(HeadlessViewer(start("windy")), size)

    assert re.search(" +".join(["0", "0", "0", "▴1", "▴1", "▴1", "▴▴2", "▴▴2", "▴1", "0"]), text)


def test_board_in_small_windy_pane_shows_all_seven_rows():
    text = render_pane(create_trained_viewer("windy"))

    assert re.findall(r"^ {0,5}(\d) ", text, re.MULTILINE) == list("0123456")


def test_explanation_after_move_in_wind_names_the_wind():
    run = start("windy")
    for _ in range(4):
        run.act("east")

    assert "The wind pushed it up, so it is at 2,4." in HeadlessViewer(run).text


@pytest.mark.parametrize("terminal_style", [TERMINAL_STYLE, ASCII_STYLE])
def test_board_in_trained_cliff_shows_minus_the_distance_to_the_goal(terminal_style):
    text = render_pane(create_trained_viewer("cliff", terminal_style)).replace("−", "-")

    assert "max Q" in text
    assert re.search("[ |┃]+".join(str(-distance) for distance in range(12, 0, -1)), text)


def test_board_in_trained_cliff_joins_the_route_along_the_edge():
    assert re.search("(→━+){11}↓", render_pane(create_trained_viewer("cliff")))


@pytest.mark.parametrize("size", [SMALL_PANE, LARGE_PANE])
@pytest.mark.parametrize("world", ["book", "cliff", "windy", "dyna-maze", "jumps"])
def test_route_line_in_trained_world_never_precedes_a_number(world, size):
    assert not re.search(r"━[\d.−]", render_pane(create_trained_viewer(world), size))


def test_board_with_space_for_four_numbers_shows_the_updated_action_value():
    run = start("book", method="q-learning", alpha=0.5, step_reward=-1)
    run.act("north")

    text = render_pane(HeadlessViewer(run))

    assert "max Q" not in text.splitlines()[0]
    assert "◆−0.5" in text


def test_board_before_training_marks_untried_squares_but_not_walls():
    board_lines = render_pane(HeadlessViewer(start("dyna-maze"))).splitlines()[1:-1]

    # The 6 by 9 maze has 7 walls, a start and a goal.
    assert "".join(board_lines).count("·") == 6 * 9 - 7 - 2


@pytest.mark.parametrize("size", [(31, 12), (34, 12), (34, 8), (46, 12), SMALL_PANE])
def test_board_in_narrow_water_park_pane_keeps_every_name(size):
    run = start("water-park", method="q-learning")
    for action in ("north", "north", "east", "east", "west", "east"):
        run.act(action)

    board_text = "\n".join(render_pane(HeadlessViewer(run), size).splitlines()[1:])

    assert sorted(re.findall("[A-G]", board_text)) == list("ABCDEFG")


def test_board_in_planned_frozen_lake_labels_its_four_holes_instead_of_valuing_them():
    pytest.importorskip("gymnasium")
    viewer = create_trained_viewer("gym:FrozenLake-v1", method="value-iteration")

    assert render_pane(viewer, (40, 10)).count("hole") == 4


def test_board_with_tried_action_above_untried_actions_shows_its_arrow():
    run = start("cliff", method="q-learning", step_reward=2, alpha=0.5)
    run.act("north")

    assert "↑" in "".join(render_pane(HeadlessViewer(run)).splitlines()[1:])


def test_board_with_tried_action_below_untried_actions_shows_no_arrow():
    run = start("cliff", method="q-learning")
    run.act("north")

    assert not re.search("[↑↓←→]", render_pane(HeadlessViewer(run)))


def test_board_in_small_pacman_maze_draws_the_outer_wall_as_a_line():
    text = render_pane(HeadlessViewer(start("pacman-maze")), (42, 15))

    assert re.search("╭─+┬─+┬─+╮", text)
    assert re.search("╰─+┴─+┴─+╯", text)


def test_board_in_ascii_with_numbers_has_no_shading_characters():
    text = render_pane(create_trained_viewer("cliff", ASCII_STYLE))

    assert text.isascii()
    assert not re.search("[*%#]", text)
