"""Tests that no pane truncates text without an ellipsis or an overflow hint."""

import re

import pytest
from viewer import TERMINAL_STYLE, HeadlessViewer

from hillcar_tui import replay, start
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.text_layout import OVERFLOW_HINT, draw_text_blocks
from hillcar_tui.views.screen import ZOOM_MODES

SCREEN_SIZES = [(64, 20), (80, 24), (120, 40), (200, 60)]
ZOOM_TEST_SIZE = (80, 24)
SHORT_RUN_SETTINGS = {"episodes": 4, "steps": 12, "bins": "20x20", "gamma": 0.9, "tolerance": 0.01}
WORLD_METHOD_PAIRS = [
    *((world, "approximate-q" if "pacman" in world else "q-learning") for world in BUILTIN_WORLD_NAMES),
    *((world, "value-iteration") for world in BUILTIN_WORLD_NAMES if world != "pacman-maze"),
    ("gym:FrozenLake-v1", "dyna-q"),
    ("hill", "approximate-q"),
    ("water-park", "policy-evaluation"),
    ("jumps", "policy-iteration"),
    ("book", "model-based"),
    ("recording", "direct-evaluation"),
]
LONG_EXPLANATION_PAIRS = [
    ("pacman-maze", "approximate-q"),
    ("water-park", "policy-evaluation"),
    ("recording", "direct-evaluation"),
]
"""The runs with an equation for each weight or state. At 120x40, only the details box holds them all."""
COMPILED_WORLDS = ["car-rental"]
"""The worlds whose models are too large to interpret. The others finish sooner than they would compile."""
ALPHANUMERIC_PATTERN = re.compile(r"[^\W_]")


def has_ellipsis(canvas, y):
    return 0 <= y < canvas.height and "…" in canvas.chars[y]


@pytest.fixture
def find_clipped_text(monkeypatch):
    """A function that lists the alphanumeric text drawn outside a canvas, in rows that have no ellipsis."""
    clipped_writes = []
    original_write_text = Canvas.write_text
    original_paste_canvas = Canvas.paste_canvas

    def write_text_spy(canvas, x, y, text, role_or_style="text"):
        is_inside = 0 <= x < canvas.width and 0 <= y < canvas.height
        if not is_inside and ALPHANUMERIC_PATTERN.search(text):
            clipped_writes.append((canvas, y, text))
        return original_write_text(canvas, x, y, text, role_or_style)

    def paste_canvas_spy(canvas, x, y, source):
        for target_y, row in enumerate(source.chars, y):
            visible_width = max(canvas.width - x, 0) if 0 <= target_y < canvas.height else 0
            clipped_text = "".join(row[visible_width:])
            if ALPHANUMERIC_PATTERN.search(clipped_text):
                clipped_writes.append((canvas, target_y, clipped_text))
        original_paste_canvas(canvas, x, y, source)

    monkeypatch.setattr(Canvas, "write_text", write_text_spy)
    monkeypatch.setattr(Canvas, "paste_canvas", paste_canvas_spy)
    return lambda: [text for canvas, y, text in clipped_writes if not has_ellipsis(canvas, y)]


def test_find_clipped_text_after_out_of_bounds_writes_lists_those_without_ellipsis(find_clipped_text):
    canvas = Canvas(6, 1, TERMINAL_STYLE)

    canvas.write_text(0, 1, "below")
    canvas.write_spans(0, 0, [("marked", "text"), ("beyond", "text")])
    Canvas(3, 1, TERMINAL_STYLE).paste_canvas(0, 0, canvas)

    assert find_clipped_text() == ["below", "ke…"]


def create_short_run(world, method):
    if world == "recording":
        return replay("four-episodes", method=method)
    return start(world, method=method, **SHORT_RUN_SETTINGS)


def render_zoom_modes(viewer):
    """Yield the screen's text in the default layout and, at `ZOOM_TEST_SIZE`, in every zoom mode."""
    zoom_modes = ZOOM_MODES[::-1] if viewer.size == ZOOM_TEST_SIZE else ZOOM_MODES[:1]
    for zoom_mode in zoom_modes:
        viewer.presenter.zoom = zoom_mode
        yield viewer.text


def render_details_box(viewer):
    viewer.presenter.zoom = "text"
    return viewer.text


@pytest.mark.slow
@pytest.mark.parametrize(("world", "method"), WORLD_METHOD_PAIRS)
def test_screen_at_every_size_and_stage_clips_no_text_silently(world, method, find_clipped_text, request):
    if world not in COMPILED_WORLDS:
        request.getfixturevalue("interpreter_only")
    run = create_short_run(world, method)
    viewers = [HeadlessViewer(run, size) for size in SCREEN_SIZES]
    min_width_without_overflow = 200 if (world, method) == ("hill", "approximate-q") else 120

    for stage in ("initial", "stepped", "trained"):
        for viewer in viewers:
            if stage == "stepped":
                run.step()
            elif stage == "trained":
                viewer.train_and_show_greedy_episode()
            width, _ = viewer.size
            for text in render_zoom_modes(viewer):
                assert find_clipped_text() == [], text
                if width < min_width_without_overflow:
                    continue
                if (world, method) in LONG_EXPLANATION_PAIRS:
                    assert OVERFLOW_HINT not in render_details_box(viewer)
                else:
                    assert OVERFLOW_HINT not in text


@pytest.fixture(scope="module")
def backup_lines():
    """The explanation of one Bellman backup, which has a sum for each action."""
    run = start("book", method="value-iteration")
    run.episode()
    run.step()
    return run.create_snapshot().explanation.lines


def render_joined_rows(lines, width, height):
    canvas = draw_text_blocks(lines, width, height, TERMINAL_STYLE, should_compact_sums=True)
    return "".join("".join(row) for row in canvas.chars)


@pytest.mark.parametrize("width", range(20, 80, 7))
def test_draw_text_blocks_with_unlimited_height_wraps_sums_without_loss(backup_lines, width):
    unwrapped_text = render_joined_rows(backup_lines, width=500, height=None)

    wrapped_text = render_joined_rows(backup_lines, width, height=None)

    assert wrapped_text.replace(" ", "") == unwrapped_text.replace(" ", "")


@pytest.mark.parametrize("width", range(20, 80, 7))
def test_draw_text_blocks_with_insufficient_height_shows_overflow_hint(backup_lines, width):
    assert OVERFLOW_HINT in render_joined_rows(backup_lines, width, height=3)
