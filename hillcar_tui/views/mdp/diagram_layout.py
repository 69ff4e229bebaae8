"""Lays a state diagram out in two dimensions: routes each candidate placement, and selects the simplest."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from hillcar_tui.views.mdp.diagram_placement import Placement, list_placements
from hillcar_tui.views.mdp.diagram_routing import EdgeRoute, EdgeRouter, EdgeSpec, Rectangle

MIN_COLUMN_GAP = 3
LABEL_GAP_PADDING = 8
"""The columns that a gap needs beyond a label's width, to show the line and its arrowhead."""
MIN_ROW_GAP = 2
ROW_GAP = 3
OUTER_LANE_ROWS = 4
"""The rows that self-loops need above and below the boxes."""
EDGES_PER_CROSSING = 6
"""A diagram with more than one crossing for this many edges is rejected as illegible."""


class RoutedDiagram(NamedTuple):
    boxes: list[Rectangle]
    """The box of each node, by node index."""
    routes: dict[int, EdgeRoute]
    """The route of each edge, by edge index."""
    bounds: Rectangle
    cost: float
    """A weighted sum of lengths, bends and crossings. Lower is more legible."""


@lru_cache(256)
def lay_out_diagram(
    edges: tuple[EdgeSpec, ...],
    width_candidates: tuple[tuple[int, ...], ...],
    box_height: int,
    width: int,
    height: int,
) -> RoutedDiagram | None:
    """Return the lowest-cost layout within `width` and `height`, or None if none is legible.

    `width_candidates` holds alternatives for the widths of all boxes, from widest to narrowest.
    """
    links = tuple((edge.origin, edge.target) for edge in edges if edge.origin != edge.target)
    best_diagram: RoutedDiagram | None = None
    for placement in list_placements(len(width_candidates[0]), links):
        columns = _select_columns(edges, placement, width_candidates, width)
        row_tops = _compute_row_tops(placement, box_height, height)
        if columns is None or row_tops is None:
            continue
        boxes = []
        for (row, column), box_width in zip(placement, columns.box_widths, strict=True):
            left = columns.centres[column] - box_width // 2
            boxes.append(Rectangle(left, row_tops[row], left + box_width - 1, row_tops[row] + box_height - 1))
        cost_limit = math.inf if best_diagram is None else best_diagram.cost
        best_diagram = _route_edges(edges, placement, boxes, width, height, cost_limit) or best_diagram
    return best_diagram


class _Columns(NamedTuple):
    box_widths: tuple[int, ...]
    centres: list[int]
    """The x of each grid column's centre."""


def _select_columns(
    edges: Sequence[EdgeSpec], placement: Placement, width_candidates: Sequence[tuple[int, ...]], width: int
) -> _Columns | None:
    """Use the widest boxes that leave space for split labels between them, or else the narrowest."""
    column_count = 1 + max(column for _, column in placement)
    label_part_width = max(max(edge.action_width, edge.numeric_label_width) for edge in edges)
    max_gap = max(edge.label_width for edge in edges) + LABEL_GAP_PADDING
    columns = None
    for box_widths in width_candidates:
        column_widths = [0] * column_count
        for (_, column), box_width in zip(placement, box_widths, strict=True):
            column_widths[column] = max(column_widths[column], box_width)
        gap = min((width - sum(column_widths)) // max(column_count - 1, 1), max_gap)
        if gap < MIN_COLUMN_GAP:
            continue
        lefts = accumulate((column_width + gap for column_width in column_widths), initial=0)
        centres = [left + column_width // 2 for left, column_width in zip(lefts, column_widths, strict=False)]
        columns = _Columns(box_widths, centres)
        if gap >= label_part_width + 2:
            break
    return columns


def _compute_row_tops(placement: Placement, box_height: int, height: int) -> list[int] | None:
    """Return the y of each grid row, or None if the rows exceed `height`."""
    row_count = 1 + max(row for row, _ in placement)
    free_height = height - row_count * box_height
    if free_height < MIN_ROW_GAP * (row_count - 1):
        return None
    gap = ROW_GAP if free_height >= ROW_GAP * (row_count - 1) + OUTER_LANE_ROWS else MIN_ROW_GAP
    return [row * (box_height + gap) for row in range(row_count)]


def _route_edges(
    edges: Sequence[EdgeSpec],
    placement: Placement,
    boxes: list[Rectangle],
    width: int,
    height: int,
    cost_limit: float,
) -> RoutedDiagram | None:
    """Route `edges` from the shortest to the longest, and self-loops last. Return None on failure."""

    def get_routing_order(index: int) -> tuple[bool, float, bool]:
        origin = placement[edges[index].origin]
        target = placement[edges[index].target]
        return origin == target, math.dist(origin, target), target < origin

    router = EdgeRouter(boxes, width, height)
    routes = {}
    for index in sorted(range(len(edges)), key=get_routing_order):
        route = router.route_edge(edges[index])
        if route is None or router.cost >= cost_limit:
            return None
        if router.crossing_count > len(edges) // EDGES_PER_CROSSING:
            return None
        routes[index] = route
    return RoutedDiagram(boxes, routes, router.bounds, router.cost)
