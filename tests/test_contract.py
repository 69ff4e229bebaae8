"""Invariants that must hold for every combination of a world and a method."""

import numpy as np
import pytest
from support import get_fingerprint

from hillcar_tui import BadInput, load, replay, save, start
from hillcar_tui.core.methods import METHODS, get_method
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_layout import describe_step
from hillcar_tui.views.primitives.themes import load_themes
from hillcar_tui.views.screen import draw_screen, get_world_renderer
from hillcar_tui.views.values.layers import list_views
from hillcar_tui.views.view_model import ViewModel

pytestmark = pytest.mark.usefixtures("interpreter_only")

PLANNERS = [name for name in METHODS if get_method(name).needs_model]
LEARNERS = [name for name in METHODS if name not in PLANNERS]
FAST_SETTINGS = {"episodes": 3, "steps": 6, "bins": "5x4", "gamma": 0.5, "tolerance": 1e-3, "planning": 2}
REPRESENTATIVE_WORLDS = ("hill", "classic-car", "water-park", "pacman", "pacman-maze", "book", "student")
UNSUPPORTED_COMBINATIONS = [
    *(("pacman-maze", method) for method in METHODS if method != "approximate-q"),
    *((world, "exhaustive") for world in ("book", "classic-car", "student", "gym:FrozenLake-v1")),
]
TERMINAL_STYLE = TerminalStyle(load_themes()[0]["dark"].colours, "256", is_opaque=True)
SCREEN_WIDTH = 64
SCREEN_HEIGHT = 20


def list_supported_combinations():
    """Pair each representative world with every method, and each other with one learner and one planner."""
    combinations = []
    for index, world in enumerate([*BUILTIN_WORLD_NAMES, "gym:FrozenLake-v1"]):
        if world in REPRESENTATIVE_WORLDS:
            methods = list(METHODS)
        else:
            methods = [LEARNERS[index % len(LEARNERS)], PLANNERS[index % 3]]
        combinations += [(world, method) for method in methods]
    return [combination for combination in combinations if combination not in UNSUPPORTED_COMBINATIONS]


def assert_valid_results(run, snapshot, is_planner):
    episode = run.greedy()
    assert run.finished
    assert not np.isnan(snapshot.tables.values[snapshot.updated_cell_mask]).any()
    assert run.world.legal_mask[episode.cells[:-1], episode.actions].all()
    assert episode.total == pytest.approx(episode.rewards.sum())
    assert bool(snapshot.progress.stop_reason) == is_planner


def assert_views_fill_screen_width(run, snapshot, is_planner):
    if is_planner:
        text = snapshot.explanation.lines
    else:
        text = describe_step(snapshot.explanation.step, is_large_layout=True)
    for view_index, view in enumerate(list_views(run.config)):
        view_model = ViewModel(SessionSnapshot(snapshot), TERMINAL_STYLE, view=view, text=text)
        if view_index == 0:
            canvas = draw_screen(view_model, [], SCREEN_WIDTH, SCREEN_HEIGHT)
        else:
            canvas = get_world_renderer(view_model).draw_table_pane(view_model, SCREEN_WIDTH, SCREEN_HEIGHT)
        row_widths = {sum(segment.cell_length for segment in row) for row in canvas.render_rows()}
        assert row_widths == {SCREEN_WIDTH}


@pytest.mark.parametrize(("world", "method"), UNSUPPORTED_COMBINATIONS)
def test_start_unsupported_combination_raises_one_line_error(world, method):
    with pytest.raises(BadInput, match=f"^{method} [^\n]+$"):
        start(world, method=method, **FAST_SETTINGS)


@pytest.mark.slow
@pytest.mark.parametrize(("world", "method"), list_supported_combinations())
def test_run_supported_combination_trains_renders_and_reloads(world, method, tmp_path):
    is_planner = method in PLANNERS
    world_parameters = {"cars": 3} if world == "car-rental" else {}
    run = start(world, method=method, **FAST_SETTINGS, **world_parameters)
    initial_fingerprint = get_fingerprint(run)
    if not is_planner:
        assert run.act(run.legal_actions[-1]).lines
    run.step()
    saved_fingerprint = get_fingerprint(run)
    saved_tick = run.tick
    save(run, tmp_path / "run.npz")

    run.train()

    snapshot = run.create_snapshot(include_action_probabilities=True)
    assert_valid_results(run, snapshot, is_planner)
    assert_views_fill_screen_width(run, snapshot, is_planner)

    loaded_run = load(tmp_path / "run.npz")
    assert get_fingerprint(loaded_run) == saved_fingerprint
    loaded_run.train()
    assert get_fingerprint(loaded_run) == get_fingerprint(run)
    loaded_run.seek(saved_tick)
    assert get_fingerprint(loaded_run) == saved_fingerprint
    loaded_run.seek(0)
    assert get_fingerprint(loaded_run) == initial_fingerprint


@pytest.mark.slow
@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize(("recording_name", "world"), [("four-episodes", None), ("water-park", "water-park")])
def test_replay_with_each_learner_visits_every_transition_once(method, recording_name, world, tmp_path):
    run = replay(recording_name, world, method=method)
    assert run.step().chooser == "recording"
    save(run, tmp_path / "run.npz")
    loaded_run = load(tmp_path / "run.npz")

    for current_run in (run, loaded_run):
        current_run.train()
        current_run.step()  # The recording is exhausted, so this must have no effect.

    assert run.create_snapshot().tables.visits.sum() == len(run.config.recording.episode_end_mask)
    assert run.tables.values.any()
    assert get_fingerprint(loaded_run) == get_fingerprint(run)
