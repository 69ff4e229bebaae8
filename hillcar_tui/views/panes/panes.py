"""The panes that all world types share: the text, the table's frame, the features and the charts."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from hillcar_tui.core.equations import TableKind
from hillcar_tui.core.results import MetricCurve
from hillcar_tui.views.grid.features import draw_features, get_feature_table
from hillcar_tui.views.panes import charts
from hillcar_tui.views.primitives.canvas import Canvas, DrawFunction, Span, draw_framed_pane
from hillcar_tui.views.primitives.placement import PanePlacement, WeightedPane, lay_out_row
from hillcar_tui.views.primitives.text_layout import abbreviate_state, draw_text_blocks
from hillcar_tui.views.values.layers import ValueLayer
from hillcar_tui.views.values.marks import format_updated_value
from hillcar_tui.views.view_model import ViewModel

SMALL_LAYOUT_TEXT_HEIGHT = 6
LARGE_LAYOUT_TEXT_HEIGHT = 11
PLANNER_EXTRA_ROWS = 3
"""A backup has a sum for each action, and four sums of two rows need this many more rows."""
TITLE_PADDING = 7
"""The columns that the frame and the separators add to a table's title."""
GOAL_TITLE_WIDTH = 24
"""The free columns that a title needs in order to include the goal step."""
CURVE_WIDTH_FRACTION = 0.4
"""The learning curve's fraction of the width when it is beside the text pane."""
EPISODE_CHART_COUNT = 3


def draw_pane(
    view_model: ViewModel, width: int, height: int, title: list[Span], draw_content: DrawFunction
) -> Canvas:
    """Draw a titled frame in the view model's style, and call `draw_content` for its interior."""
    return draw_framed_pane(
        width, height, view_model.terminal_style, view_model.is_large_layout, title, draw_content
    )


def _count_characters(spans: Sequence[Span]) -> int:
    return sum(len(text) for text, _ in spans)


def get_text_height(view_model: ViewModel, height: int, min_table_height: int = 0) -> int:
    """Return the height of a text pane that is below a table. It never depends on the text.

    A method with longer equations gets extra rows, as far as the table retains `min_table_height`.
    """
    if view_model.is_large_layout:
        text_height = max(LARGE_LAYOUT_TEXT_HEIGHT, height // 4)
    else:
        text_height = max(SMALL_LAYOUT_TEXT_HEIGHT, height // 3 - 1)
    method = view_model.run_snapshot.method
    extra_row_count = 0
    if method.needs_model:
        extra_row_count = PLANNER_EXTRA_ROWS
    elif method.has_weights:
        extra_row_count = 1
    return max(text_height, min(text_height + extra_row_count, height - min_table_height))


def lay_out_text_row(
    view_model: ViewModel, features_width: int, y: int, width: int, height: int
) -> Iterator[PanePlacement]:
    """Yield the text pane, beside the features if `features_width` is positive, or else any curve."""
    side_panes: list[WeightedPane] = []
    if features_width:
        side_panes.append((draw_features_pane, features_width))
    elif view_model.is_large_layout and not view_model.run_snapshot.method.needs_model:
        side_panes.append((draw_curve_pane, int(width * CURVE_WIDTH_FRACTION)))
    text_width = width - sum(side_width for _, side_width in side_panes)
    has_curve_pane = any(draw is draw_curve_pane for draw, _ in side_panes)
    draw_text = draw_text_pane if has_curve_pane else _draw_text_and_curve_pane
    yield from lay_out_row([(draw_text, text_width), *side_panes], y, width, height)


def _draw_text_and_curve_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the text. While no update is explained, the curve takes the columns that equations would need."""
    if not (view_model.is_explanation_hidden and has_curve(view_model)):
        return draw_text_pane(view_model, width, height)
    curve_width = int(width * CURVE_WIDTH_FRACTION)
    canvas = Canvas(width, height, view_model.terminal_style)
    canvas.paste_canvas(0, 0, draw_text_pane(view_model, width - curve_width, height))
    canvas.paste_canvas(width - curve_width, 0, draw_curve_pane(view_model, curve_width, height))
    return canvas


def is_text_truncated(view_model: ViewModel, placement: PanePlacement) -> bool:
    """Return whether `placement` is the text pane, and is too small for the text."""
    if placement.draw_pane not in (draw_text_pane, _draw_text_and_curve_pane):
        return False
    border_total = 2 * view_model.border_size
    blocks = [block for block in view_model.text_blocks if block]
    text_width = placement.width - border_total
    canvas = draw_text_blocks(blocks, text_width, None, view_model.terminal_style, should_compact_sums=True)
    return canvas.height + border_total > placement.height


def draw_details_box(view_model: ViewModel, width: int, max_height: int) -> Canvas:
    """Draw the whole text in a box that is as tall as the text, up to `max_height`."""
    blocks = view_model.text_blocks
    terminal_style = view_model.terminal_style
    height = min(draw_text_blocks(blocks, width - 2, None, terminal_style).height + 2, max_height)
    title = [(view_model.heading, "text!")]
    return draw_framed_pane(width, height, terminal_style, True, title, partial(draw_text_blocks, blocks))


def draw_text_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the notice and the text of `view_model`."""
    draw = partial(_draw_uncached_text_pane, view_model, width, height)
    return view_model.get_cached_result_if_greedy(("text", width, height), draw)


def _draw_uncached_text_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    blocks = view_model.text_blocks
    if not view_model.is_large_layout:
        if view_model.zoom == "text":
            blocks = []  # The details box overlaps this pane, and would leave a truncated copy of the text.
        return draw_text_blocks(blocks, width, height, view_model.terminal_style, background="surface")
    title = [(view_model.heading, "text!")]
    return draw_pane(view_model, width, height, title, partial(draw_text_blocks, blocks))


def _format_table_name(view_model: ViewModel, layer: ValueLayer, width: int) -> list[Span]:
    """Format the table's name and the layer's title, omitting whichever is redundant or does not fit."""
    snapshot = view_model.run_snapshot
    if view_model.submitted_table is not None:
        name = "Yours"
    elif snapshot.method.has_time_indexed_tables and snapshot.progress.bellman_sweep is None:
        name = f"Time {snapshot.time_step}"
    elif snapshot.tables.q is not None and not snapshot.method.needs_model:
        name = "Q-table"
        if layer.table_kind is TableKind.Q:
            return [(name, "text!")]
    else:
        name = "Values"
    if len(name) + len(layer.title) + TITLE_PADDING < width:
        return [(f"{name}: ", "text!"), (layer.title, "primary")]
    return [(layer.title, "primary")]


def format_table_title(view_model: ViewModel, layer: ValueLayer, width: int) -> list[Span]:
    """Format the table pane's title, followed by the last updated value if it fits in `width`."""
    title = _format_table_name(view_model, layer, width)
    updated_value = format_updated_value(view_model)
    if updated_value is not None:
        empty_canvas = Canvas(0, 0, view_model.terminal_style)
        if empty_canvas.measure_width([*title, (updated_value, "accent")]) + TITLE_PADDING <= width:
            title.append((f"  {updated_value}", "accent"))
    return title


def draw_table_pane(
    view_model: ViewModel, layer: ValueLayer, width: int, height: int, draw_content: DrawFunction
) -> Canvas:
    """Draw a table that also displays the agent, so its title includes the goal step if that fits."""
    title = format_table_title(view_model, layer, width)
    if _count_characters(title) + GOAL_TITLE_WIDTH < width:
        title += format_goal_title(view_model)
    return draw_pane(view_model, width, height, title, draw_content)


def format_goal_title(view_model: ViewModel) -> list[Span]:
    """Format the step at which the displayed episode reached the goal, or return no spans if it did not."""
    goal_step = view_model.episode.goal_step
    if goal_step is None:
        return []
    return [(f"  goal at step {goal_step}", "good!")]


def draw_features_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the feature table of the last state in which an action was chosen."""
    table = get_feature_table(view_model)
    assert table is not None
    state_name = view_model.run_snapshot.world.get_state_name(view_model.episode.last_decision_state)
    title = [
        ("Features" if table.has_shared_weights else "Weights", "text!"),
        (f" at {abbreviate_state(state_name)}", "muted"),
    ]
    return draw_pane(view_model, width, height, title, partial(draw_features, view_model, table))


def list_episode_chart_panes() -> list[WeightedPane]:
    """Return a pane of weight 1 for each series of an episode."""
    return [(partial(draw_episode_chart_pane, series_index=index), 1) for index in range(EPISODE_CHART_COUNT)]


def draw_episode_chart_pane(view_model: ViewModel, width: int, height: int, series_index: int) -> Canvas:
    """Draw series `series_index` of the displayed episode, over that of the overlay episode if any."""
    draw = partial(_draw_uncached_episode_chart_pane, view_model, width, height, series_index)
    return view_model.get_cached_result(("chart", series_index, width, height), draw)


def _draw_uncached_episode_chart_pane(
    view_model: ViewModel, width: int, height: int, series_index: int
) -> Canvas:
    snapshot = view_model.run_snapshot
    series = snapshot.world.build_episode_series(view_model.episode)[series_index]
    coloured_series = [(series, "line0")]
    min_width_for_label = 25 if view_model.overlay else 16
    title = [(series.label if width >= min_width_for_label else series.name, "text!")]
    if view_model.overlay:
        overlay_name, overlay_episode = view_model.overlay
        overlay_series = snapshot.world.build_episode_series(overlay_episode)[series_index]
        overlay_colour = "best" if overlay_name == "best" else "line2"
        coloured_series.insert(0, (overlay_series, overlay_colour))
        title += charts.format_legend([(overlay_name, overlay_colour)], view_model.terminal_style)
    if not view_model.is_plotext_loaded:
        coloured_series = [(series._replace(values=np.zeros(0)), "line0")]
    draw_chart = partial(charts.draw_episode_chart, coloured_series, snapshot.settings.steps)
    return draw_pane(view_model, width, height, title, draw_chart)


def has_curve(view_model: ViewModel) -> bool:
    """Return whether to display the curve pane: always for a learner, and from two points for a planner."""
    snapshot = view_model.run_snapshot
    if view_model.mode == "policy":
        return False  # Each policy edit is evaluated from scratch, so a cell has no history.
    if snapshot.metric_curve or view_model.cursor is not None:
        return True
    return snapshot.episode_target is not None or snapshot.progress.has_curve


def draw_curve_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the selected metric, the method's own curve, or the history of the cell under the cursor."""
    metric_curve = view_model.run_snapshot.metric_curve
    if metric_curve and view_model.cursor is None:
        draw = partial(_draw_metric_pane, view_model, metric_curve, width, height)
    else:
        draw = partial(_draw_progress_pane, view_model, width, height)
    return view_model.get_cached_result(("curve", width, height), draw)


def _draw_metric_pane(view_model: ViewModel, metric_curve: MetricCurve, width: int, height: int) -> Canvas:
    snapshot = view_model.run_snapshot
    if metric_curve.metric_name == "steps":
        title = "Steps"
    elif snapshot.world.has_exact_cells:
        title = "RMS error"
    else:
        title = "Gridded error"
    if width > 26:
        title += f" by {snapshot.method.progress_unit}"
    draw_chart = partial(charts.draw_metric_chart, metric_curve, view_model)
    return draw_pane(view_model, width, height, [(title, "text!")], draw_chart)


def _draw_progress_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    method = view_model.run_snapshot.method
    named_traces = charts.get_curve_traces(view_model)
    has_space_for_legend = height - view_model.frame_size >= charts.MIN_HEIGHT_FOR_LEGEND
    if has_space_for_legend or len(named_traces) <= 1:
        curve_name = method.curve_name if view_model.cursor is None else "its values"
        title = [(f"{curve_name[0].upper()}{curve_name[1:]} by {method.progress_unit}", "text!")]
    else:
        # The title serves as the legend.
        title = [("Return" if view_model.cursor is None else "Q", "text!")]
        for label, trace in reversed(named_traces):
            if label is None:
                continue
            if _count_characters(title) + len(label) + 4 > width:
                break
            title.append((f" {label}", trace.colour))
    draw_chart = partial(charts.draw_curve_chart, named_traces, view_model)
    return draw_pane(view_model, width, height, title, draw_chart)
