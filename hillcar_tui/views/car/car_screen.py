"""Lays out a car world's screen: the hill, the heatmap, the text and the charts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.views.car.heatmap import compute_margins, draw_phase_plane
from hillcar_tui.views.car.hill import draw_hill
from hillcar_tui.views.grid.features import compute_features_width, get_feature_table
from hillcar_tui.views.panes import panes
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.placement import PanePlacement, WeightedPane, lay_out_row
from hillcar_tui.views.values.layers import create_active_layer
from hillcar_tui.views.view_model import ViewModel

HEATMAP_HEIGHTS = (40, 30, 20)
"""The heatmap takes the first of these heights that leaves `MIN_ROWS_BELOW_HEATMAP` for the other panes."""
MIN_HEATMAP_HEIGHT = 10
MIN_ROWS_BELOW_HEATMAP = 12
MAX_HEATMAP_WIDTH = 54
DEFAULT_HEATMAP_WIDTH = 44
MIN_TABLE_WIDTH_PERCENT = 47
DOUBLING_SCREEN_WIDTH = 190
DOUBLING_PANE_HEIGHT = 41
"""From this pane height and `DOUBLING_SCREEN_WIDTH`, each heatmap column is two characters wide."""
MIN_HILL_WIDTH = 27
MIN_WIDTH_FOR_HILL_FORMULA = 37
MIN_STACKED_WIDTH = 57
MIN_STACKED_HEIGHT = 24
"""From this height and `MIN_STACKED_WIDTH`, the text is stacked under the hill instead of at full width."""
MIN_STACKED_TEXT_HEIGHT = 12
MIN_TEXT_HEIGHT = 5
MIN_ROWS_BELOW_SMALL_HEATMAP = 8
MIN_CHART_HEIGHT = 5
CURVE_WEIGHT = 1.6
"""The learning curve's width relative to that of an episode chart."""


def draw_world_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the car on the hill."""
    draw = partial(_draw_hill_pane, view_model, width, height)
    return view_model.get_cached_result_if_greedy(("hill", width, height), draw)


def _draw_hill_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    car = view_model.get_world_layout(CarLayout)
    episode = view_model.episode
    thrust = car.controls[episode.actions[-1]] if len(episode) else 0
    title = [("Hill", "text!")]
    if width >= MIN_WIDTH_FOR_HILL_FORMULA:
        title.append((" sin(3x)", "muted"))
    title += panes.format_goal_title(view_model)
    return panes.draw_pane(view_model, width, height, title, partial(draw_hill, car, thrust))


def _substitute_tables(view_model: ViewModel, submitted_table: Tables) -> ViewModel:
    """Return a copy of `view_model` that displays `submitted_table`, whose zero entries count as untried."""
    tables = replace(submitted_table, visits=np.asarray(submitted_table.q) != 0)
    greedy_episode = view_model.greedy_episode
    if view_model.overlay:
        _, greedy_episode = view_model.overlay
    run_snapshot = replace(view_model.run_snapshot, tables=tables)
    return view_model.replace_snapshot(run=run_snapshot, greedy_episode=greedy_episode)


def draw_table_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    """Draw the heatmap of the run's table, or of the student's submitted table if there is one."""
    if view_model.submitted_table is not None:
        view_model = _substitute_tables(view_model, view_model.submitted_table)
    layer = create_active_layer(view_model)
    title = panes.format_table_title(view_model, layer, width)
    draw_content = partial(draw_phase_plane, view_model, view_model.get_world_layout(CarLayout), layer)
    return panes.draw_pane(view_model, width, height, title, draw_content)


def _can_stack_text(view_model: ViewModel, top_height: int) -> bool:
    return view_model.is_large_layout and top_height >= MIN_STACKED_HEIGHT


def _compute_table_size(view_model: ViewModel, width: int, height: int) -> tuple[int, int]:
    """Return the width and height of the heatmap's pane on a screen of `width` by `height`."""
    car = view_model.get_world_layout(CarLayout)
    margin_width, margin_height = compute_margins(car, view_model.is_large_layout, view_model.terminal_style)
    margin_width += view_model.frame_size
    margin_height += view_model.frame_size

    table_height = min(MIN_HEATMAP_HEIGHT + margin_height, height - MIN_TEXT_HEIGHT)
    min_rows_below = MIN_ROWS_BELOW_HEATMAP if view_model.is_large_layout else MIN_ROWS_BELOW_SMALL_HEATMAP
    for heatmap_height in HEATMAP_HEIGHTS:
        if heatmap_height + margin_height + min_rows_below <= height:
            table_height = heatmap_height + margin_height
            break

    heatmap_width = min(car.x.point_count * len(car.controls), MAX_HEATMAP_WIDTH)
    if width >= DOUBLING_SCREEN_WIDTH and table_height >= DOUBLING_PANE_HEIGHT:
        heatmap_width *= 2
    min_hill_width = MIN_HILL_WIDTH
    if _can_stack_text(view_model, table_height) and heatmap_width <= DEFAULT_HEATMAP_WIDTH:
        min_hill_width = MIN_STACKED_WIDTH
    preferred_width = max(heatmap_width + margin_width, width * MIN_TABLE_WIDTH_PERCENT // 100)
    table_width = min(preferred_width, width - min_hill_width, width * 2 // 3)
    return table_width, table_height


def lay_out_panes(view_model: ViewModel, width: int, height: int) -> Iterator[PanePlacement]:
    """Yield the hill, the heatmap, the text and the charts, at positions that do not depend on the text."""
    table_width, table_height = _compute_table_size(view_model, width, height)
    hill_width = width - table_width
    yield PanePlacement(draw_table_pane, x=hill_width, y=0, width=table_width, height=table_height)
    bottom_height = height - table_height
    chart_panes = [*panes.list_episode_chart_panes(), (panes.draw_curve_pane, CURVE_WEIGHT)]
    feature_table = get_feature_table(view_model) if view_model.is_large_layout else None

    if _can_stack_text(view_model, table_height) and hill_width >= MIN_STACKED_WIDTH:
        text_height = max(MIN_STACKED_TEXT_HEIGHT, table_height * 2 // 5)
        hill_height = table_height - text_height
        yield PanePlacement(draw_world_pane, x=0, y=0, width=hill_width, height=hill_height)
        yield PanePlacement(panes.draw_text_pane, x=0, y=hill_height, width=hill_width, height=text_height)
        if feature_table:
            width_fraction = compute_features_width(view_model, feature_table) / width
            chart_weight = panes.EPISODE_CHART_COUNT + CURVE_WEIGHT
            chart_panes.append(
                (panes.draw_features_pane, chart_weight * width_fraction / (1 - width_fraction))
            )
        yield from lay_out_row(chart_panes, table_height, width, bottom_height)
        return

    # The text is under the heatmap, and the charts form two rows under the hill.
    chart_height = max(MIN_CHART_HEIGHT, height // 5 if feature_table else height * 2 // 7)
    chart_y = height - 2 * chart_height
    hill_height = chart_y // 2 if feature_table else chart_y
    yield PanePlacement(draw_world_pane, x=0, y=0, width=hill_width, height=hill_height)
    if feature_table:
        yield PanePlacement(
            panes.draw_features_pane, x=0, y=hill_height, width=hill_width, height=chart_y - hill_height
        )
    equal_panes: list[WeightedPane] = [(draw_pane, 1) for draw_pane, _ in chart_panes]
    yield from lay_out_row(equal_panes[:2], chart_y, hill_width, chart_height)
    yield from lay_out_row(equal_panes[2:], chart_y + chart_height, hill_width, chart_height)
    yield PanePlacement(
        panes.draw_text_pane, x=hill_width, y=table_height, width=table_width, height=bottom_height
    )
