"""Tests that the rendered screen reflects each update."""

import re

import numpy as np
import pytest
from support import compute_reference_step, create_trained_run
from viewer import HeadlessViewer

from hillcar_tui import start
from hillcar_tui.common.formatting import format_number
from hillcar_tui.session import animations
from hillcar_tui.session.forecast import ValueRangeEstimator
from hillcar_tui.views.screen import get_world_renderer
from hillcar_tui.views.values.layers import create_active_layer

SMALL_SIZE = (80, 24)
LARGE_SIZE = (120, 40)


@pytest.fixture
def long_estimator_budget(monkeypatch):
    """Let the value range estimator finish even on a slow machine."""
    monkeypatch.setattr("hillcar_tui.session.forecast.COMPILED_BUDGET_SECONDS", 60)
    monkeypatch.setattr("hillcar_tui.session.forecast.INTERPRETED_BUDGET_SECONDS", 60)


def capture_table_pane(viewer):
    """Return the active layer's values as bytes, and the table pane's characters and styles."""
    view_model = viewer.view_model
    value_bytes = np.nan_to_num(create_active_layer(view_model).values, nan=np.inf).tobytes()
    canvas = get_world_renderer(view_model).draw_table_pane(view_model, 46, 13)
    # A move into a wall may change only the title's text. The title's style alone does not count.
    return value_bytes, (canvas.chars, canvas.styles[1:])


@pytest.mark.slow
@pytest.mark.parametrize("world", ["hill", "cliff", "book"])
def test_table_pane_in_default_view_changes_after_every_update(world):
    viewer = HeadlessViewer(start(world, seed=3), SMALL_SIZE)
    previous_values, previous_cells = capture_table_pane(viewer)
    for _ in range(60):
        viewer.run.step()

        values, cells = capture_table_pane(viewer)

        assert values != previous_values
        assert cells != previous_cells
        previous_values = values
        previous_cells = cells


def test_cliff_screen_after_move_into_cliff_reports_fall_and_extends_colour_scale():
    viewer = HeadlessViewer(start("cliff"), SMALL_SIZE)

    viewer.run.act("east")

    assert "It fell" in viewer.text
    assert "Q(3,0, east) = −10" in viewer.text
    assert create_active_layer(viewer.view_model).low == -10


def test_step_text_in_stochastic_grid_reports_only_an_unintended_transition():
    observed_results = set()
    for seed in range(25):
        viewer = HeadlessViewer(start("book", seed=seed), SMALL_SIZE)

        step = viewer.run.act("north")

        reports_slip = "It slipped" in viewer.text
        assert reports_slip == (step.next_state != "1,0")
        observed_results.add(reports_slip)
    assert observed_results == {True, False}


def test_change_layer_after_training_holds_q_difference_over_last_five_percent_of_episodes():
    viewer = HeadlessViewer(create_trained_run(episodes=200), selected_view="change")
    viewer.session.snapshot_options = {"past_tables"}
    expected_changes = viewer.run.tables.q - create_trained_run(episodes=190).tables.q

    layer = create_active_layer(viewer.view_model)

    assert layer.title == "change in the last 10 episodes"
    assert np.nan_to_num(layer.values) == pytest.approx(expected_changes)


@pytest.mark.usefixtures("long_estimator_budget")
def test_colour_scale_during_training_animation_stays_constant(monkeypatch):
    monkeypatch.setattr(animations, "TRAINING_SECONDS", 0.5)
    monkeypatch.setattr(animations, "ESTIMATE_TIMEOUT_SECONDS", 60)
    viewer = HeadlessViewer(start(episodes=300))
    limits_by_episode = {}

    viewer.session.toggle_training()
    while viewer.session.activity == "training":
        viewer.session.advance_animation()
        if viewer.run.tick:
            layer = create_active_layer(viewer.view_model)
            limits_by_episode[viewer.run.episodes] = (layer.low, layer.high)

    assert len(limits_by_episode) > 1
    assert len(set(limits_by_episode.values())) == 1


@pytest.mark.usefixtures("long_estimator_budget")
def test_training_schedule_for_default_run_allocates_most_time_to_largest_value_changes():
    estimator = ValueRangeEstimator(start())
    while estimator.run_slice():
        pass

    episodes, time_fractions = animations.compute_training_schedule(10_000, 18, estimator)

    assert np.diff(time_fractions).min() > 0
    assert time_fractions[[0, -1]] == pytest.approx([0, 1])
    # Most of the change in Q occurs between these two episodes.
    start_fraction, end_fraction = np.interp([500, 7000], episodes, time_fractions)
    assert end_fraction - start_fraction > 0.5


def test_physics_pane_after_two_moves_matches_reference_dynamics():
    viewer = HeadlessViewer(start(), is_physics_shown=True)
    x, xdot = compute_reference_step(-0.5, 0, -1)
    expected_x, expected_xdot = compute_reference_step(x, xdot, -1)

    viewer.run.act("back")
    viewer.run.act("back")

    assert f"= {format_number(expected_x)}" in viewer.text
    assert f"= {format_number(expected_xdot)}" in viewer.text


def test_value_iteration_screen_during_sweep_shows_both_tables_with_markers_and_no_charts():
    viewer = HeadlessViewer(start("book", method="value-iteration"))

    viewer.run.episode()
    for _ in range(3):
        viewer.run.step()

    text = viewer.text
    assert "V_1 is read" in text
    assert "V_2 is written" in text
    assert "[1]" in text
    assert "◆0.752" in text
    assert text.count("[−0.04]") == 3
    chart_glyphs = re.findall("[\u2800-\u28ff┤]", text)
    assert chart_glyphs == []


def test_board_with_tied_greedy_actions_draws_arrow_for_each():
    # The number of optimal actions in each square of Sutton and Barto's figure 3.5, row by row.
    greedy_action_counts = [1, 4, 1, 4, 1] + [2, 1, 2, 1, 1] + [2, 1, 2, 2, 2] * 3

    text = HeadlessViewer(create_trained_run("jumps", method="value-iteration"), zoom="table").text

    assert sum(map(text.count, "↑↓←→")) == sum(greedy_action_counts)


def test_policy_iteration_screen_after_evaluation_shows_bellman_equation():
    viewer = HeadlessViewer(start("jumps", method="policy-iteration"))

    viewer.run.episode()

    assert "V(0,1) = 10 + 0.9·V(4,1) = 8.7893" in viewer.text


def test_policy_iteration_screen_after_improvement_shows_policy_change_legend():
    viewer = HeadlessViewer(start("jumps", method="policy-iteration"))

    viewer.run.episode()
    viewer.run.episode()

    assert "↑ changed" in viewer.text


def test_pacman_screen_at_start_shows_features_pane():
    text = HeadlessViewer(start("pacman"), SMALL_SIZE).text

    assert "Features" in text
    assert "ghosts" in text
    assert "A+B+C" in text
    assert "2+0+0" in text


def test_pacman_value_caption_in_world_zoom_is_omitted():
    run = start("pacman")

    assert "values with" in HeadlessViewer(run, SMALL_SIZE).text
    assert "values with" not in HeadlessViewer(run, zoom="world").text


def test_pacman_screen_after_move_onto_pellet_reports_eaten_pellet():
    viewer = HeadlessViewer(start("pacman"), SMALL_SIZE)

    viewer.run.act("up")

    assert "He ate a pellet" in viewer.text


def test_pacman_maze_in_value_view_shows_number_in_every_square_except_agent_square():
    viewer = HeadlessViewer(create_trained_run("pacman-maze", episodes=2), selected_view="value")
    viewer.run.new_episode()
    view_model = viewer.view_model
    renderer = get_world_renderer(view_model)
    cells = renderer.get_cursor_cells(view_model)
    value_count = np.isfinite(create_active_layer(view_model).values[cells[cells >= 0]]).sum()

    canvas = renderer.draw_table_pane(view_model, 120, 27)

    # The slices exclude the frame, the row and column indices, and the legend.
    board_text = " ".join("".join(row[7:]) for row in canvas.chars[3:-4])
    assert len(re.findall(r"[\d.]+", board_text)) == value_count - 1
