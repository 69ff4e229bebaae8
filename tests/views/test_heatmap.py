"""The car's heatmap: its trail, marks, grid and axes."""

from dataclasses import replace

import numpy as np
import pytest
from support import compute_reference_cell, compute_reference_step, create_trained_run
from viewer import TERMINAL_STYLE, HeadlessViewer, get_canvas_text

from hillcar_tui import start
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.views.car.heatmap import compute_margins, draw_phase_plane
from hillcar_tui.views.primitives.braille import sample_polyline
from hillcar_tui.views.primitives.terminal_style import compute_contrast_ratio
from hillcar_tui.views.primitives.themes import load_themes
from hillcar_tui.views.values.layers import create_active_layer

SMALL_SIZE = (80, 24)
LEFT_MARGIN = 3
HEATMAP_WIDTH = 40


def draw_heatmap(viewer, row_count=20):
    """Draw the heatmap with two columns per cell and `row_count` rows, at the top left of its margins."""
    view_model = viewer.view_model
    style = view_model.terminal_style
    car = view_model.get_world_layout(CarLayout)
    margin_width, margin_height = compute_margins(car, view_model.is_large_layout, style)
    layer = create_active_layer(view_model)
    return draw_phase_plane(
        view_model, car, layer, HEATMAP_WIDTH + margin_width, row_count + margin_height, style
    )


def find_characters(canvas, is_match, row_count=20):
    """Return the canvas column and row of each matching character of the heatmap itself."""
    columns = range(LEFT_MARGIN, LEFT_MARGIN + HEATMAP_WIDTH)
    return {(x, y) for y in range(row_count) for x in columns if is_match(canvas.chars[y][x])}


def find_cells(canvas, glyph):
    positions = find_characters(canvas, lambda character: character == glyph)
    return [((x - LEFT_MARGIN) // 2, 19 - y) for x, y in positions]


def is_braille(character):
    return "\u2800" < character <= "\u28ff"


def find_connected_positions(positions, origin):
    connected = {origin}
    for _ in positions:
        connected |= {
            (x, y) for x, y in positions for i, j in connected if abs(x - i) <= 1 and abs(y - j) <= 1
        }
    return connected


def test_polyline_with_random_vertices_has_adjacent_pixels_and_includes_every_vertex():
    x, y = np.random.default_rng(0).random((2, 50)) * 80

    columns, rows, _ = sample_polyline(x, y, width=80, height=80)

    assert np.abs(np.diff([columns, rows])).max() == 1
    assert set(zip(x.astype(int), y.astype(int), strict=True)) <= set(zip(columns, rows, strict=True))


def test_heatmap_in_first_frame_has_grid_and_start_at_labelled_cell_9_9():
    canvas = draw_heatmap(HeadlessViewer(start()))

    assert find_cells(canvas, "S") == [(9, 9)]
    assert len(find_cells(canvas, "·")) == 400
    assert "".join(canvas.chars[19 - 9][:LEFT_MARGIN]).strip() == "9"
    assert canvas.chars[20][LEFT_MARGIN + 2 * 9] == "9"


def test_heatmap_after_three_moves_marks_the_cells_of_the_reference_dynamics():
    viewer = HeadlessViewer(start())
    states = [(-0.5, 0)]
    for _ in range(3):
        viewer.run.act("back")
        states.append(compute_reference_step(*states[-1], -1))

    canvas = draw_heatmap(viewer)

    assert find_cells(canvas, "◆") == [compute_reference_cell(*states[-2])]
    assert find_cells(canvas, "●") == [compute_reference_cell(*states[-1])]
    assert "● max Q(s′,·)" in get_canvas_text(canvas)


@pytest.mark.parametrize("row_count", [10, 20])
@pytest.mark.parametrize("settings", [{}, {"method": "value-iteration"}])
def test_trail_of_greedy_episode_connects_start_to_car(settings, row_count):
    viewer = HeadlessViewer(start(**settings), SMALL_SIZE).train_and_show_greedy_episode()

    canvas = draw_heatmap(viewer, row_count)

    trail = find_characters(canvas, lambda character: is_braille(character) or character in "S◉", row_count)
    (start_position,) = find_characters(canvas, "S".__eq__, row_count)
    assert len(find_characters(canvas, "◉".__eq__, row_count)) == 1
    assert len(trail) > 25
    assert find_connected_positions(trail, start_position) == trail


def test_trail_after_undo_equals_the_earlier_trail():
    viewer = HeadlessViewer(start())
    viewer.run.drive("b4 f4")
    viewer.run.rewind(1, step=6)
    expected_viewer = HeadlessViewer(start())
    for action in ["back"] * 4 + ["forward"] * 2:
        expected_viewer.run.act(action)

    trail = find_characters(draw_heatmap(viewer), is_braille)

    assert trail
    assert trail == find_characters(draw_heatmap(expected_viewer), is_braille)


@pytest.mark.parametrize("view", ["q", "value"])
def test_heatmap_of_learned_values_has_no_arrows(view):
    viewer = HeadlessViewer(create_trained_run(episodes=100), selected_view=view)

    assert not find_characters(draw_heatmap(viewer), lambda character: character in "‹›")


def test_heatmap_of_fixed_policy_has_an_arrow_in_its_cells():
    run = create_trained_run(episodes=100).variant(method="policy-evaluation", policy="greedy")
    run.train()

    arrows = find_characters(draw_heatmap(HeadlessViewer(run)), lambda character: character in "‹›")

    assert len(arrows) > 390


@pytest.mark.parametrize("row_count", [10, 20])
def test_updated_marker_after_each_step_has_the_new_value_as_background(row_count):
    viewer = HeadlessViewer(start(seed=1), SMALL_SIZE)
    ramp = [
        "00005f",
        "000087",
        "005f87",
        "005faf",
        "008787",
        "00af87",
        "5fd787",
        "87d75f",
        "afd75f",
        "d7d75f",
        "ffff5f",
    ]
    for _ in range(60):
        new_value = viewer.run.step().update.new
        limit = create_active_layer(viewer.view_model).high

        canvas = draw_heatmap(viewer, row_count)

        ((x, y),) = find_characters(canvas, "◆".__eq__, row_count)
        level = min(int((new_value + limit) / (2 * limit) * len(ramp)), len(ramp) - 1)
        assert canvas.styles[y][x].bgcolor.name == f"#{ramp[level]}"


@pytest.mark.parametrize("colour_depth", ["16", "none"])
def test_updated_entry_without_theme_colours_keeps_its_shade_beside_a_pointer(colour_depth):
    viewer = HeadlessViewer(start(), terminal_style=replace(TERMINAL_STYLE, colour_depth=colour_depth))

    viewer.run.act("back")

    # On a scale of ±0.1 with six shades, −0.05 has the second.
    assert "▸:S" in "".join(draw_heatmap(viewer).chars[19 - 9])


@pytest.mark.parametrize("theme_name", ["dark", "light", "high-contrast", "colour-blind"])
@pytest.mark.parametrize("colour_depth", ["256", "true"])
def test_trail_in_every_theme_contrasts_with_its_background(theme_name, colour_depth):
    colours = load_themes()[0][theme_name].colours
    style = replace(TERMINAL_STYLE, colours=colours, colour_depth=colour_depth)
    viewer = HeadlessViewer(start(), terminal_style=style)
    viewer.run.drive("b4 f16")

    canvas = draw_heatmap(viewer)

    styles = [canvas.styles[y][x] for x, y in find_characters(canvas, is_braille)]
    assert min(compute_contrast_ratio(style.color.name, style.bgcolor.name) for style in styles) >= 4


def test_heatmap_in_ascii_draws_the_trail_with_strokes():
    style = replace(TERMINAL_STYLE, colour_depth="none", is_ascii=True)
    viewer = HeadlessViewer(start(), terminal_style=style).train_and_show_greedy_episode()

    text = get_canvas_text(draw_heatmap(viewer))

    assert text.isascii()
    assert set("S|/~\\O") <= set(text)
    assert "?" not in text
