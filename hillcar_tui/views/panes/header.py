"""Draws the header row: the run's description on the left, and its counters on the right."""

from functools import partial
from pathlib import PurePath

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.simulation.analysis.run_summary import get_return_name
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.view_model import ViewModel

PROGRESS_BAR_WIDTH = 10


def draw_header(view_model: ViewModel, width: int) -> Canvas:
    """Draw the most detailed header that fits in `width` columns."""
    canvas = Canvas(width, 1, view_model.terminal_style, "surface")
    name_spans = [(" hillcar ", "primary!")]
    if view_model.mode:
        name_spans.append((f" {view_model.mode} ", "accent!"))
    activity_role = "muted" if view_model.activity == "paused" else "good!"
    activity_span = (f"  {view_model.activity:>8} ", activity_role)

    descriptions = _list_run_descriptions(view_model)
    counters, short_counters = _format_counters(view_model)
    progress_spans = _format_progress(view_model)
    counters_and_progress = counters + progress_spans
    candidates = [
        (4, counters_and_progress),
        (3, counters_and_progress),
        (2, counters_and_progress),
        (2, short_counters + progress_spans),
        (2, counters),
        (2, short_counters),
        (1, counters),
        (0, counters),
        (0, short_counters),
    ]
    for description_count, counter_spans in candidates:
        description = " · ".join(filter(None, descriptions[:description_count]))
        left_spans = [*name_spans, (f" {description}", "text")]
        right_spans = [*counter_spans, activity_span]
        right_x = width - canvas.measure_width(right_spans)
        if canvas.measure_width(left_spans) <= right_x:
            break
    canvas.write_spans(0, 0, left_spans)
    canvas.write_spans(max(right_x, canvas.measure_width(name_spans)), 0, right_spans)
    return canvas


def _list_run_descriptions(view_model: ViewModel) -> list[str]:
    """Return the world's name, the method, the main settings and the seed, in descending priority."""
    snapshot = view_model.run_snapshot
    descriptions = [
        PurePath(snapshot.world.name).name,
        snapshot.config.title,
        view_model.get_cached_result("main settings", partial(_format_main_settings, view_model)),
    ]
    if not snapshot.config.is_read_only:
        descriptions.append(f"seed {snapshot.settings.seed}")
    return descriptions


def _format_main_settings(view_model: ViewModel) -> str:
    """Format the settings that have their own key bindings, at their values after any decay."""
    snapshot = view_model.run_snapshot
    used_settings = snapshot.config.used_settings
    texts = []
    for name in ("alpha", "gamma", snapshot.settings.exploration_setting_name):
        if name in used_settings:
            value = snapshot.progress.decayed_settings.get(name, snapshot.settings[name])
            value_text = value if isinstance(value, str) else format_number(value, 3)
            texts.append(f"{SETTINGS[name].symbol} {value_text}")
    return " ".join(texts)


def _format_counters(view_model: ViewModel) -> tuple[list[Span], list[Span]]:
    """Format the status and the episode and step counters, with and without the episode limit."""
    snapshot = view_model.run_snapshot
    counters: list[Span] = []
    if snapshot.progress.status:
        counters.append((f"  {snapshot.progress.status}", "text"))
    short_counters = list(counters)
    if snapshot.episode_target is not None:
        episode_number = snapshot.episode_number
        episode_limit = max(snapshot.episode_target, episode_number)
        counters += [("  episode ", "muted"), (f"{episode_number:,}/{episode_limit:,}", "text")]
        short_counters += [("  episode ", "muted"), (f"{episode_number:,}", "text")]
    if view_model.has_agent:
        step_count = len(view_model.episode)
        counters += [("  step ", "muted"), (f"{step_count:,}/{snapshot.settings.steps:,}", "text")]
        short_counters += counters[-2:]
    return counters, short_counters


def _format_progress(view_model: ViewModel) -> list[Span]:
    """Format a progress bar during training, or else the displayed episode's return."""
    snapshot = view_model.run_snapshot
    if view_model.activity == "training" and snapshot.episode_target:
        filled_width = PROGRESS_BAR_WIDTH * snapshot.episode_count // snapshot.episode_target
        filled_width = min(filled_width, PROGRESS_BAR_WIDTH)
        return [("  " + "▮" * filled_width, "good"), ("▯" * (PROGRESS_BAR_WIDTH - filled_width), "muted")]
    if view_model.has_agent:
        return_text = format_number(round(view_model.episode.total, 2), 2)
        return [(f"  {get_return_name(snapshot.world)} ", "muted"), (f"{return_text:<5}", "text")]
    return []
