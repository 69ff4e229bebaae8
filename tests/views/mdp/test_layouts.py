"""Tests that a world without a map gets the layout that the course and the textbook use."""

import re
from dataclasses import replace

import numpy as np
import pytest
from viewer import TERMINAL_STYLE, HeadlessViewer, get_canvas_text

from hillcar_tui import load, replay, save, start
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.layouts import (
    GraphLayout,
    GridLayout,
    LatticeLayout,
    ListLayout,
    NumberLineLayout,
)
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.figures.value_figures import PLOTTERS_BY_LAYOUT
from hillcar_tui.simulation.analysis.policy_display import get_first_greedy_actions
from hillcar_tui.views.mdp.diagram import draw_diagram
from hillcar_tui.views.screen import get_world_renderer
from hillcar_tui.views.values.layers import create_active_layer, list_views

ASCII_STYLE = replace(TERMINAL_STYLE, colour_depth="none", is_ascii=True)
ROW_COLUMN_OFFSETS = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
XY_OFFSETS = {"north": (0, 1), "south": (0, -1), "west": (-1, 0), "east": (1, 0)}


def create_deterministic_world(state_names, action_names, get_next_state):
    """Return a non-terminating world with reward 1 and transitions `get_next_state(state, action)`."""
    outcome_count = len(state_names) * len(action_names)
    states, actions = np.divmod(np.arange(outcome_count), len(action_names))
    next_states = np.vectorize(get_next_state)(states, actions)
    probabilities = np.ones(outcome_count)
    rewards = np.ones(outcome_count)
    terminal_mask = np.zeros(outcome_count, bool)
    outcomes = OutcomeArrays(states, actions, probabilities, next_states, rewards, terminal_mask)
    start_probabilities = np.eye(len(state_names))[0]
    return TabularWorld("custom", action_names, state_names, outcomes, start_probabilities)


def get_start_layout(world):
    return world.get_layout(world.start_state)


def run_value_iteration(world_name):
    run = start(world_name, method="value-iteration")
    run.train()
    return run


@pytest.fixture(scope="module")
def gambler_run():
    return run_value_iteration("gambler")


@pytest.fixture(scope="module")
def blackjack_run():
    return run_value_iteration("blackjack")


@pytest.fixture(scope="module")
def student_run():
    return run_value_iteration("student")


def get_highlighted_labels(viewer):
    """Return the labels that are drawn in the style of an active edge."""
    canvas = viewer.canvas
    active_style = TERMINAL_STYLE.get_style("accent", bold=True)
    lines = []
    for chars, styles in zip(canvas.chars, canvas.styles, strict=True):
        cells = zip(chars, styles, strict=True)
        lines.append("".join(char if style is active_style else " " for char, style in cells))
    return set(re.findall(r"[a-z]+(?: \S+)*", "\n".join(lines)))


def plot_value_figure(run):
    """Plot the value figure of `run`, and return its axes."""
    from matplotlib.figure import Figure

    figure = Figure()
    layout = get_start_layout(run.world)
    PLOTTERS_BY_LAYOUT[type(layout)](figure, run.create_snapshot(), layout)
    return figure.axes


@pytest.mark.parametrize(
    ("state_names", "expected_type"),
    [
        (list("abcdefgh"), GraphLayout),
        (list("abcdefghi"), ListLayout),
        ([str(index / 2 - 3) for index in range(12)], NumberLineLayout),
        ([f"({index // 4}, {index % 4})" for index in range(12)], LatticeLayout),
        ([f"{index // 4},{index // 2 % 2},{index % 2 == 0}" for index in range(12)], LatticeLayout),
        ([f"{index},{index}" for index in range(12)], ListLayout),
        ([f"{index},0,0,0" for index in range(12)], ListLayout),
        (["1", "01", *map(str, range(2, 12))], NumberLineLayout),
    ],
)
def test_layout_inference_from_state_names_selects_layout_type(state_names, expected_type):
    world = create_deterministic_world(state_names, ["go"], lambda state, _: (state + 1) % len(state_names))

    assert type(get_start_layout(world)) is expected_type


@pytest.mark.parametrize(
    ("offsets", "expected_type", "expected_top_left"),
    [(ROW_COLUMN_OFFSETS, GridLayout, "0,0"), (XY_OFFSETS, LatticeLayout, "0,3")],
)
def test_layout_inference_for_either_coordinate_order_puts_north_at_top(
    offsets, expected_type, expected_top_left
):
    def get_next_state(state, action):
        offset = list(offsets.values())[action]
        next_coordinates = np.clip(np.add(divmod(state, 4), offset), 0, 3)
        return np.ravel_multi_index(next_coordinates, (4, 4))

    state_names = [f"{index // 4},{index % 4}" for index in range(16)]
    world = create_deterministic_world(state_names, list(offsets), get_next_state)

    layout = get_start_layout(world)

    assert type(layout) is expected_type
    assert world.state_names[layout.cells[0, 0]] == expected_top_left


def test_grid_layout_after_save_and_load_preserves_shape_and_markers(tmp_path):
    save(start("windy"), tmp_path / "run.npz")

    board = get_start_layout(load(tmp_path / "run.npz").world)

    assert board.cells.shape == (7, 10)
    assert {square: marker.text for square, marker in board.markers.items()} == {(3, 0): "S", (3, 7): "G"}


def test_diagram_during_backup_draws_all_edges_and_highlights_summed_edges():
    viewer = HeadlessViewer(start("racing", method="value-iteration"), (80, 24))

    viewer.run.episode()
    viewer.run.step()

    text = viewer.text
    for expected_text in ("2 → 2.75", "◆cool", "●warm", "fast −10", "terminal"):
        assert expected_text in text
    expected_counts = {"fast 50% +2": 2, "slow 50% +1": 2, "slow +1": 1}
    assert {label: text.count(label) for label in expected_counts} == expected_counts
    assert get_highlighted_labels(viewer) == {"slow +1", "fast 50% +2"}


def test_diagram_after_each_transition_highlights_its_edge_including_edge_to_end_node():
    viewer = HeadlessViewer(replay("four-episodes"), (80, 24))
    for expected_label in ("east −1", "east 75% −1", "exit +10"):
        viewer.run.step()

        assert get_highlighted_labels(viewer) - {"end"} == {expected_label}


def test_diagram_in_q_view_shows_action_values_and_edge_labels(student_run):
    text = HeadlessViewer(student_run, (80, 24), selected_view="q").text

    assert re.search(r"pub +9\.4│", text)
    assert "pub 20% +1" in text


def test_diagram_in_narrow_window_falls_back_to_table(student_run):
    view_model = HeadlessViewer(student_run, selected_view="q").view_model

    text = get_canvas_text(draw_diagram(view_model, create_active_layer(view_model), 63, 8, TERMINAL_STYLE))

    assert "▼" not in text
    assert re.search(r"C3 .* 10◂ .* 9\.4", text)


def test_greedy_actions_for_gambler_capital_51_include_tie_with_smallest_stake_first(gambler_run):
    snapshot = gambler_run.create_snapshot()
    stakes = snapshot.world.actions

    assert [stakes[action] for action in np.flatnonzero(snapshot.greedy_action_mask[51])] == ["1", "49"]
    assert stakes[get_first_greedy_actions(snapshot)[51]] == "1"


def test_list_views_with_many_actions_omits_per_action_views(gambler_run):
    assert len(list_views(gambler_run.config)) < 8


def test_policy_chart_for_gambler_draws_smallest_stake_as_stem_and_tie_as_dot(gambler_run):
    lines = HeadlessViewer(gambler_run, (120, 40), ASCII_STYLE, selected_view="policy").text.splitlines()

    top_line = next(line for line in lines if "50+" in line)
    chart_x = top_line.index("50+") + len("50+")
    assert [x - chart_x for x, char in enumerate(top_line) if char == "#"] == [50]
    assert top_line[chart_x + 51] == "."


def test_backup_text_with_many_actions_shows_best_action_and_summarizes_others():
    run = start("gambler", method="value-iteration")

    run.advance_ticks(51)

    text = HeadlessViewer(run, (80, 24)).text
    assert "action 50 = 0.4·(1 + 1·0) + 0.6·(0 + 1·0) = 0.4" in text
    assert "The other 47 actions come to 0." in text


def test_lattice_for_blackjack_shows_policy_panel_for_each_usable_ace_value(blackjack_run):
    text = HeadlessViewer(blackjack_run, (80, 24)).text

    assert re.search(r"16 hssssshhhh +16 hhhhhhhhhh", text)
    assert re.search(r"18 ssssssssss +18 hssssssshh", text)
    assert re.search(r"no usable ace +usable ace +no usable ace +usable ace", text)
    assert re.search(r"policy +h hit s stick", text)
    assert "↑ player's sum" in text
    assert "→ dealer's card" in text


def test_backup_sum_with_many_outcomes_keeps_most_probable_summands_and_counts_omitted():
    run = start("blackjack", method="value-iteration")

    run.step()

    hit_sum = next(line for line in run.create_snapshot().explanation.lines[1:] if "hit" in line.left_side)
    assert hit_sum.summands[0].parts[0].value == pytest.approx(4 / 13)
    assert len(hit_sum.summands) == 3
    assert hit_sum.omitted_count == 7


@pytest.mark.parametrize(("width", "height"), [(64, 20), (120, 40)])
@pytest.mark.parametrize("world", ["student", "long-walk", "blackjack"])
def test_click_action_at_drawn_cursor_inspects_cursor_cell(world, width, height):
    view_model = replace(HeadlessViewer(start(world), (width, height)).view_model, view="value")
    renderer = get_world_renderer(view_model)
    row_count, column_count = renderer.get_cursor_cells(view_model).shape
    cursor = (row_count - 1, column_count * 2 // 3)
    canvas_without_cursor = renderer.draw_table_pane(view_model, width, height - 5)

    canvas = renderer.draw_table_pane(replace(view_model, cursor=cursor), width, height - 5)

    cursor_actions = [
        canvas.get_action_at(x, y)
        for y, row in enumerate(canvas.styles)
        for x, style in enumerate(row)
        if style.reverse and not canvas_without_cursor.styles[y][x].reverse
    ]
    assert f"inspect_cell{cursor}" in cursor_actions


def test_value_figure_for_gambler_matches_textbook_values_and_stakes(gambler_run):
    value_axes, policy_axes = plot_value_figure(gambler_run)

    first_sweep = value_axes.lines[0].get_ydata()
    last_sweep = value_axes.lines[-1].get_ydata()
    assert [first_sweep[49], first_sweep[50]] == pytest.approx([0, 0.4], abs=1e-6)
    assert [last_sweep[25], last_sweep[51]] == pytest.approx([0.16, 0.403098], abs=1e-6)
    assert [policy_axes.patches[capital - 1].get_height() for capital in (25, 50, 51)] == [25, 50, 1]


@pytest.mark.slow
def test_value_figure_for_blackjack_matches_reference_values(blackjack_run):
    all_axes = plot_value_figure(blackjack_run)

    # The rows start at a player's sum of 12, and the columns at a dealer's card of 1.
    images = {axes.get_title(): axes.images[0].get_array() for axes in all_axes if axes.images}
    assert images["Values, no usable ace"][20 - 12, 10 - 1] == pytest.approx(0.43496, abs=1e-5)
    assert images["Values, usable ace"][13 - 12, 2 - 1] == pytest.approx(0.04664, abs=1e-5)


def test_value_figure_for_student_mdp_labels_states_and_edges(student_run):
    diagram_axes = plot_value_figure(student_run)[0]

    labels = {text.get_text() for text in diagram_axes.texts}
    assert labels >= {"C3\n10", "C2\n8", "pub 20% +1"}
