"""Tests the display of an update as value moving from s′ to s."""

import re

import pytest
from support import create_trained_run
from viewer import TERMINAL_STYLE, HeadlessViewer

from hillcar_tui import start
from hillcar_tui.common.formatting import format_number
from hillcar_tui.views.primitives.text_layout import draw_text_blocks

SMALL_SIZE = (80, 24)
SIZES = [SMALL_SIZE, (120, 40)]


def collapse_spaces(text):
    return re.sub(" +", " ", text)


@pytest.mark.parametrize("size", SIZES)
def test_q_learning_update_after_training_shows_both_rows_the_sample_and_the_new_value(size):
    run = create_trained_run(episodes=300)
    run.new_episode()
    q = run.tables.q.copy()
    viewer = HeadlessViewer(run, size)

    step = run.act("back")

    cell, next_cell = viewer.view_model.episode.cells
    next_value = q[next_cell].max()
    sample = step.reward + 0.95 * next_value
    text = collapse_spaces(viewer.text)
    assert next_value != 0
    assert f"◆ back {format_number(q[cell, 0])} ◀─" in text
    assert f"forward {format_number(q[cell, 1])}" in text
    assert f"{format_number(next_value)} max" in text
    assert format_number(q[next_cell].min()) in text
    assert f"0.95·({format_number(next_value)}) = {format_number(sample)}" in text
    assert f"0.1·({format_number(sample)}) = {format_number(0.9 * q[cell, 0] + 0.1 * sample)}" in text


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("world", ["hill", "cliff", "racing"])
@pytest.mark.parametrize("method", ["q-learning", "sarsa", "expected-sarsa", "td", "dyna-q", "sarsa-lambda"])
def test_update_in_every_step_fits_and_marks_the_previous_value(method, world, size):
    run = create_trained_run(world, method=method, episodes=3)
    viewer = HeadlessViewer(run, size)
    for _ in range(6):
        previous_values = (run.tables.values if run.tables.q is None else run.tables.q).copy()

        run.step()

        entry = viewer.view_model.explanation.updated_entry
        previous_value = previous_values[entry.cell if run.tables.q is None else entry]
        text = viewer.text
        assert re.search(rf"◆ \w+ +{re.escape(format_number(previous_value))}\s", text)
        assert "z more" not in text


def test_update_numbers_have_the_colours_of_their_markers():
    run = start("cliff", initial=7)
    run.act("north")
    canvas = draw_text_blocks(HeadlessViewer(run).view_model.text, 100, None, TERMINAL_STYLE)
    characters = "".join("".join(row) for row in canvas.chars)
    colours = [style.color for row in canvas.styles for style in row]

    old_value_index = characters.index("·7 + ") + 1
    next_value_index = characters.index("·7 = ") + 1

    assert colours[old_value_index] == colours[characters.index("◆")]
    assert colours[next_value_index] == colours[characters.index("●")]
    assert colours[old_value_index] != colours[next_value_index]


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
def test_uniform_sample_comparison_in_every_step_is_true_and_selects_the_action(size):
    viewer = HeadlessViewer(create_trained_run(episodes=50), size)
    for _ in range(20):
        viewer.run.step()

        match = re.search(r"coin (\S+) ([<>]) P\(forward\) (\S+) → (\w+)", viewer.text)

        coin, operator, probability, action = match.groups()
        assert (operator, action) == (("<", "forward") if float(coin) < float(probability) else (">", "back"))


@pytest.mark.parametrize(("forward_count", "is_next_to_goal"), [(11, False), (12, True), (13, False)])
def test_first_drive_past_the_step_limit_reports_the_limit_and_the_last_step(forward_count, is_next_to_goal):
    viewer = HeadlessViewer(start(), SMALL_SIZE)

    for action in ["forward"] * 10 + ["back"] + ["forward"] * forward_count:
        viewer.run.act(action)

    assert "The return stopped counting at step 20." in viewer.text
    assert ("more step reaches the goal" in viewer.text) == is_next_to_goal
