"""Tests that the verdicts, legends and labels on the screen are accurate."""

from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run
from viewer import TERMINAL_STYLE, HeadlessViewer, get_canvas_text

from hillcar_tui import BadInput, start
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.analysis.provenance import find_milestones
from hillcar_tui.simulation.sweep import run_sweep
from hillcar_tui.views.panes.charts import format_legend
from hillcar_tui.views.panes.control_bar import create_button, draw_controls
from hillcar_tui.views.panes.sweep import draw_sweep_page
from hillcar_tui.views.primitives.terminal_style import PLAIN_STYLE
from hillcar_tui.views.primitives.text_layout import LabelledList, draw_text_blocks


def write_world_file(world_toml):
    """Write `world_toml` to a file in the working directory, and return the file's name."""
    Path("world.toml").write_text(world_toml)
    return "world.toml"


def get_verdict_span(world_toml, **settings):
    """Train in the world `world_toml`, and return the text and style role of the verdict's first line."""
    viewer = HeadlessViewer(start(write_world_file(world_toml), **settings)).train_and_show_greedy_episode()
    (span,) = viewer.view_model.text[0]
    return span


def render_trained_screen(run):
    """Return the screen after training, with the result's details."""
    return HeadlessViewer(run, zoom="text").train_and_show_greedy_episode().text


def test_verdict_with_optimal_lower_reward_exit_reports_success():
    text, role = get_verdict_span('grid = "1 S . . . . 2"\nstep_reward = -1', method="value-iteration")

    assert "not reached" not in text
    assert role == "good!"


def test_verdict_with_negative_reward_exit_reports_no_goal():
    text, role = get_verdict_span('grid = "5 . . . . S -10"', episodes=0)

    assert "goal at" not in text
    assert role != "good!"


def test_verdict_with_flat_curve_gives_reason_and_suggestion():
    world_file = write_world_file(f'grid = "S {". " * 30}1"')

    screen_text = render_trained_screen(start(world_file, episodes=20, steps=10))

    unwrapped_text = " ".join(screen_text.split())
    assert "No episode has earned a reward yet" in unwrapped_text
    assert "allow more steps" in unwrapped_text


def test_verdict_with_improving_curve_omits_flat_curve_reason():
    assert "No episode has" not in render_trained_screen(start("cliff"))


def test_verdict_for_td_learner_labels_value_as_estimate():
    assert "The estimate of its" in render_trained_screen(start("random-walk", method="td", episodes=5))


def test_verdict_for_policy_evaluation_does_not_label_value_as_estimate():
    assert "estimate" not in render_trained_screen(start("random-walk", method="policy-evaluation"))


def test_greedy_action_mask_for_actor_critic_with_untried_actions_is_empty():
    run = start("book", method="actor-critic")

    run.act("west")

    assert not run.create_snapshot().greedy_action_mask[run.world.start_cell].any()


def test_greedy_curve_after_training_ends_at_greedy_episode_return():
    viewer = HeadlessViewer(start(episodes=777)).train_and_show_greedy_episode()

    greedy_curve = viewer.view_model.run_snapshot.progress.curves["greedy"]

    assert greedy_curve.y[-1] == viewer.run.greedy().total


def test_sweep_page_with_curve_below_y_limit_shows_overflow_marker_and_minimum():
    config = start("cliff", episodes=200).config
    results = run_sweep([({"alpha": 0.1}, config)], seed_count=5)

    canvas = draw_sweep_page(
        results,
        should_show_greedy=False,
        selected_index=0,
        is_large_layout=True,
        width=120,
        height=36,
        terminal_style=TERMINAL_STYLE,
    )

    assert "▼" in get_canvas_text(canvas)
    assert "down to −" in get_canvas_text(canvas)


def test_find_milestones_after_training_returns_first_goal_and_last_greedy_return_change():
    run = start("cliff", episodes=400)
    goal_episodes = []
    greedy_returns = []
    while not run.finished:
        run.episode()
        if run.path.goal_step:
            goal_episodes.append(run.episodes)
        greedy_returns.append(run.greedy().total)
    # Difference n compares episodes n + 1 and n + 2.
    last_change_episode = np.flatnonzero(np.diff(greedy_returns))[-1] + 2

    goal_milestone, change_milestone = find_milestones(run.create_snapshot().progress)

    assert goal_milestone.episode == goal_episodes[0]
    assert 0 <= change_milestone.episode - last_change_episode < 4


def test_trace_value_source_applied_repeatedly_reaches_originating_reward():
    run = start(write_world_file('grid = "S . . 1"'), alpha=1, gamma=0.5)
    for _ in range(4):
        for action in ("east", "east", "east", "exit"):
            run.act(action)
    session = Session(run)

    traced_updates = []
    entry = TableEntry(0, run.world.actions.index("east"))
    while entry:
        session.trace_value_source(entry)
        traced_updates.append((run.last_step.state, run.tables.q[entry]))
        entry = session.traced_entry

    assert traced_updates == [("0,0", 0.125), ("0,1", 0.25), ("0,2", 0.5), ("0,3", 1)]


def test_trace_value_source_without_updates_raises_bad_input():
    session = Session(create_trained_run(write_world_file('grid = "S . . 1"'), episodes=0))

    with pytest.raises(BadInput, match="no update had changed"):
        session.trace_value_source(TableEntry(0, 0))


@pytest.mark.parametrize(
    ("width", "expected_text"), [(19, "a one  b two  c six"), (18, "a one   c six"), (11, "a one c six")]
)
def test_draw_controls_in_narrow_row_drops_optional_control_before_reducing_gap(width, expected_text):
    controls = [create_button("a", "one"), create_button("b", "two", drop_order=1), create_button("c", "six")]

    canvas = draw_controls(controls, width, TERMINAL_STYLE)

    assert get_canvas_text(canvas).strip() == expected_text


def test_draw_text_blocks_with_long_list_wraps_between_items_with_hanging_indent():
    block = LabelledList([("up → ", "text")], "0,1 80%  1,0 10%  0,0 10%")

    canvas = draw_text_blocks([block], 28, None, TERMINAL_STYLE)

    lines = [line.rstrip() for line in get_canvas_text(canvas).splitlines()]
    assert lines == [" up → 0,1 80%  1,0 10%", "      0,0 10%"]


def test_format_legend_with_letter_marker_separates_marker_from_label():
    spans = format_legend([("n 2", "line1")], PLAIN_STYLE)

    assert "".join(text for text, _ in spans) == " o n 2"
