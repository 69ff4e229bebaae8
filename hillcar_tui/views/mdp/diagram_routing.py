"""Routes a state diagram's edges between its boxes as orthogonal polylines, and positions their labels."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise, product
from typing import NamedTuple

PORT_OFFSETS = (0, -2, 2, -4, 4)
"""The columns, relative to a box's centre, at which an edge may meet its top or bottom."""
LOOP_WIDTH = 4
LANE_COUNT = 3
INLINE_LABEL_MARGIN = 2
"""The minimum columns that a label in a line leaves on each side: a space and a part of the line."""

# The terms of a route's cost. One row of length costs 1.
COLUMN_COST = 0.2
ADJACENCY_COST = 1.5
"""The cost of each point of a vertical line that has a box, a line or a label directly beside it."""
BEND_COST = 6
CROSSING_COST = 25
NEW_ROW_COST = 1
BOX_ROW_COST = 0.5
"""The cost of each row that the boxes span, which favours a wide diagram over a tall one."""
OFF_CENTRE_COST = 0.1
SIDE_LOOP_COST = 3
ADJACENT_LABEL_COST = 1
SPLIT_LABEL_COST = 2

ScreenPoint = tuple[int, int]
"""An x and a y."""


class Rectangle(NamedTuple):
    """A rectangle of characters. All four bounds are inclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left + 1

    @property
    def height(self) -> int:
        return self.bottom - self.top + 1

    def include_points(self, points: Sequence[ScreenPoint]) -> "Rectangle":
        """Return the smallest rectangle that contains this one and `points`."""
        xs, ys = zip((self.left, self.top), (self.right, self.bottom), *points, strict=True)
        return Rectangle(min(xs), min(ys), max(xs), max(ys))


class EdgeSpec(NamedTuple):
    """An edge between two box indices, and the widths of the two parts of its label."""

    origin: int
    target: int
    action_width: int
    numeric_label_width: int

    @property
    def label_width(self) -> int:
        """The width of both parts of the label on one row."""
        if self.numeric_label_width:
            return self.action_width + 1 + self.numeric_label_width
        return self.action_width


class EdgeRoute(NamedTuple):
    corners: tuple[ScreenPoint, ...]
    """The vertices of the polyline, from the border of the origin's box to the arrowhead."""
    action_position: ScreenPoint
    numbers_position: ScreenPoint

    def translate_by(self, dx: int, dy: int) -> "EdgeRoute":
        points = (*self.corners, self.action_position, self.numbers_position)
        *corners, action_position, numbers_position = ((x + dx, y + dy) for x, y in points)
        return EdgeRoute(tuple(corners), action_position, numbers_position)


class _CellContent(Enum):
    HORIZONTAL_LINE = auto()
    VERTICAL_LINE = auto()
    BLOCKED = auto()


class _Port(NamedTuple):
    """A point on a box's border, and the direction that leads away from the box."""

    x: int
    y: int
    dx: int
    dy: int
    cost: float


class _LabelPlacement(NamedTuple):
    cost: float
    action_position: ScreenPoint
    numbers_position: ScreenPoint


class _RouteCandidate(NamedTuple):
    cost: float
    route: EdgeRoute
    crossing_count: int
    bounds: Rectangle


def get_direction(start: ScreenPoint, end: ScreenPoint) -> ScreenPoint:
    """Return the sign of the x and of the y displacement from `start` to `end`."""
    return (end[0] > start[0]) - (end[0] < start[0]), (end[1] > start[1]) - (end[1] < start[1])


def iterate_line_points(corners: Sequence[ScreenPoint]) -> Iterator[tuple[ScreenPoint, bool]]:
    """Yield each point of a polyline after the first, and whether its segment is horizontal."""
    for start, end in pairwise(corners):
        dx, dy = get_direction(start, end)
        x, y = start
        while (x, y) != end:
            x += dx
            y += dy
            yield (x, y), dy == 0


def _list_ports(box: Rectangle) -> list[_Port]:
    centre_x = box.left + box.width // 2
    ports = []
    for offset in PORT_OFFSETS:
        x = centre_x + offset
        if box.left < x < box.right:
            cost = OFF_CENTRE_COST * abs(offset)
            ports += [_Port(x, box.top, 0, -1, cost), _Port(x, box.bottom, 0, 1, cost)]
    for y in range(box.top + 1, box.bottom):
        cost = OFF_CENTRE_COST * (y - box.top)
        ports += [_Port(box.left, y, -1, 0, cost), _Port(box.right, y, 1, 0, cost)]
    return ports


def _list_lanes(start: int, start_sign: int, head: int, head_sign: int) -> range:
    """Return the coordinates at which a polyline can run across two parallel ports' direction."""
    if start_sign == head_sign:
        first_lane = start_sign * (max(start_sign * start, start_sign * head) + 1)
        return range(first_lane, first_lane + start_sign * LANE_COUNT, start_sign)
    return range(start + start_sign, head, start_sign)[:LANE_COUNT]


def _iterate_polylines(origin: _Port, target: _Port) -> Iterator[tuple[ScreenPoint, ...]]:
    """Yield the polylines with at most two bends from `origin` to the point in front of `target`."""
    start = (origin.x, origin.y)
    head_x = target.x + target.dx
    head_y = target.y + target.dy
    head = (head_x, head_y)
    if bool(origin.dx) != bool(target.dx):
        corner = (head_x, origin.y) if origin.dx else (origin.x, head_y)
        is_leaving_origin = get_direction(start, corner) == (origin.dx, origin.dy)
        if is_leaving_origin and get_direction(head, corner) == (target.dx, target.dy):
            yield start, corner, head
    elif get_direction(start, head) == (origin.dx, origin.dy) == (-target.dx, -target.dy):
        yield start, head
    elif origin.dx and origin.y != head_y:
        for x in _list_lanes(origin.x, origin.dx, head_x, target.dx):
            yield start, (x, origin.y), (x, head_y), head
    elif origin.dy and origin.x != head_x:
        for y in _list_lanes(origin.y, origin.dy, head_y, target.dy):
            yield start, (origin.x, y), (head_x, y), head


def _is_loop_port_pair(origin: _Port, target: _Port) -> bool:
    if (origin.dx, origin.dy) != (target.dx, target.dy):
        return False
    return target.x - origin.x == LOOP_WIDTH or target.y - origin.y == 1


def _compute_polyline_cost(corners: Sequence[ScreenPoint]) -> float:
    cost: float = BEND_COST * (len(corners) - 2)
    for start, end in pairwise(corners):
        cost += COLUMN_COST * abs(end[0] - start[0]) + abs(end[1] - start[1])
    return cost


def _create_one_row_label(edge: EdgeSpec, x: int, y: int, cost: float) -> _LabelPlacement:
    return _LabelPlacement(cost, action_position=(x, y), numbers_position=(x + edge.action_width + 1, y))


def _iterate_horizontal_labels(edge: EdgeSpec, left: int, right: int, y: int) -> Iterator[_LabelPlacement]:
    """Yield the labels in, above and below the segment from `left` to `right` on row `y`."""
    length = right - left + 1

    def compute_centred_x(width: int) -> int:
        return left + (length - width) // 2

    x = compute_centred_x(edge.label_width)
    if edge.label_width + 2 * INLINE_LABEL_MARGIN <= length:
        yield _create_one_row_label(edge, x, y, cost=0)
        for label_x in (left + INLINE_LABEL_MARGIN, right + 1 - INLINE_LABEL_MARGIN - edge.label_width):
            yield _create_one_row_label(edge, label_x, y, OFF_CENTRE_COST)
    for adjacent_y in (y - 1, y + 1):
        yield _create_one_row_label(edge, x, adjacent_y, ADJACENT_LABEL_COST)
        if 0 < edge.numeric_label_width <= length - 2:
            action_position = (compute_centred_x(edge.action_width), adjacent_y)
            yield _LabelPlacement(
                SPLIT_LABEL_COST, action_position, (compute_centred_x(edge.numeric_label_width), y)
            )


def _iterate_vertical_labels(edge: EdgeSpec, x: int, top: int, bottom: int) -> Iterator[_LabelPlacement]:
    """Yield the labels on both sides of the segment from `top` to `bottom` in column `x`."""
    for y in range(top, bottom + 1):
        cost = ADJACENT_LABEL_COST + OFF_CENTRE_COST * abs(y - (top + bottom) / 2)
        yield _create_one_row_label(edge, x + 2, y, cost)
        yield _create_one_row_label(edge, x - 1 - edge.label_width, y, cost)
        if edge.numeric_label_width and y < bottom:
            cost += SPLIT_LABEL_COST
            yield _LabelPlacement(cost, (x + 2, y), (x + 2, y + 1))
            yield _LabelPlacement(
                cost, (x - 1 - edge.action_width, y), (x - 1 - edge.numeric_label_width, y + 1)
            )


def _iterate_labels(edge: EdgeSpec, corners: Sequence[ScreenPoint]) -> Iterator[_LabelPlacement]:
    dx, dy = get_direction(corners[0], corners[1])
    first_point = (corners[0][0] + dx, corners[0][1] + dy)
    for index, (start, end) in enumerate(pairwise((first_point, *corners[1:]))):
        left, right = sorted((start[0], end[0]))
        top, bottom = sorted((start[1], end[1]))
        is_horizontal = (index % 2 == 0) == (dy == 0)
        if is_horizontal:
            yield from _iterate_horizontal_labels(edge, left, right, top)
        else:
            yield from _iterate_vertical_labels(edge, left, top, bottom)


def _list_label_points(edge: EdgeSpec, label: _LabelPlacement | EdgeRoute, padding: int) -> list[ScreenPoint]:
    """Return the points of both parts of `label`, with `padding` columns on each side."""
    points = []
    parts = [(label.action_position, edge.action_width), (label.numbers_position, edge.numeric_label_width)]
    if label.action_position[1] == label.numbers_position[1]:
        parts = [(label.action_position, edge.label_width)]
    for (x, y), width in parts:
        if width:
            points += [(column, y) for column in range(x - padding, x + width + padding)]
    return points


class EdgeRouter:
    """Routes edges one at a time, keeping the diagram within `max_width` columns and `max_height` rows."""

    def __init__(self, boxes: Sequence[Rectangle], max_width: int, max_height: int) -> None:
        self._ports = [_list_ports(box) for box in boxes]
        self._max_width = max_width
        self._max_height = max_height
        self._occupancy: dict[ScreenPoint, _CellContent] = {}
        self.bounds = boxes[0]
        self.crossing_count = 0
        for box in boxes:
            points = list(product(range(box.left, box.right + 1), range(box.top, box.bottom + 1)))
            self._occupancy.update(dict.fromkeys(points, _CellContent.BLOCKED))
            self.bounds = self.bounds.include_points(points)
        self.cost = BOX_ROW_COST * self.bounds.height

    def route_edge(self, edge: EdgeSpec) -> EdgeRoute | None:
        """Occupy and return the lowest-cost free route for `edge`, or return None if there is none."""
        best_candidate: _RouteCandidate | None = None
        for base_cost, corners in sorted(self._iterate_costed_polylines(edge)):
            if best_candidate is not None and base_cost >= best_candidate.cost:
                break
            candidate = self._create_candidate(edge, corners, base_cost)
            if candidate is not None and (best_candidate is None or candidate.cost < best_candidate.cost):
                best_candidate = candidate
        if best_candidate is None:
            return None
        for point, is_horizontal in iterate_line_points(best_candidate.route.corners):
            self._occupancy[point] = (
                _CellContent.HORIZONTAL_LINE if is_horizontal else _CellContent.VERTICAL_LINE
            )
        blocked_points = [
            *best_candidate.route.corners,
            *_list_label_points(edge, best_candidate.route, padding=2),
        ]
        self._occupancy.update(dict.fromkeys(blocked_points, _CellContent.BLOCKED))
        self.bounds = best_candidate.bounds
        self.cost += best_candidate.cost
        self.crossing_count += best_candidate.crossing_count
        return best_candidate.route

    def _list_free_ports(self, box_index: int) -> list[_Port]:
        ports = self._ports[box_index]
        return [port for port in ports if (port.x + port.dx, port.y + port.dy) not in self._occupancy]

    def _iterate_costed_polylines(self, edge: EdgeSpec) -> Iterator[tuple[float, tuple[ScreenPoint, ...]]]:
        for origin, target in product(self._list_free_ports(edge.origin), self._list_free_ports(edge.target)):
            port_cost = origin.cost + target.cost
            if edge.origin == edge.target:
                if not _is_loop_port_pair(origin, target):
                    continue
                port_cost += SIDE_LOOP_COST * abs(origin.dx)
            for corners in _iterate_polylines(origin, target):
                yield port_cost + _compute_polyline_cost(corners), corners

    def _is_within_limits(self, bounds: Rectangle) -> bool:
        return bounds.width <= self._max_width and bounds.height <= self._max_height

    def _count_crossings(self, corners: Sequence[ScreenPoint]) -> int | None:
        """Return how many lines the polyline crosses at right angles, or None if it is obstructed."""
        if any(corner in self._occupancy for corner in corners[1:]):
            return None
        crossing_count = 0
        for point, is_horizontal in iterate_line_points(corners):
            content = self._occupancy.get(point)
            if content is None:
                continue
            if content is not (_CellContent.VERTICAL_LINE if is_horizontal else _CellContent.HORIZONTAL_LINE):
                return None
            crossing_count += 1
        return crossing_count

    def _create_candidate(
        self, edge: EdgeSpec, corners: tuple[ScreenPoint, ...], base_cost: float
    ) -> _RouteCandidate | None:
        """Return the polyline with its lowest-cost free label, or None if either is obstructed."""
        crossing_count = self._count_crossings(corners)
        if crossing_count is None:
            return None
        line_bounds = self.bounds.include_points(corners)
        if not self._is_within_limits(line_bounds):
            return None
        protected_points = {
            point for point, is_horizontal in iterate_line_points(corners) if not is_horizontal
        }
        for x, y in protected_points:
            if (x - 1, y) in self._occupancy or (x + 1, y) in self._occupancy:
                base_cost += ADJACENCY_COST
        protected_points.update(corners)
        candidates = []
        for label in _iterate_labels(edge, corners):
            points = _list_label_points(edge, label, padding=0)
            if not protected_points.isdisjoint(points):
                continue
            if not self._occupancy.keys().isdisjoint(_list_label_points(edge, label, padding=1)):
                continue
            bounds = line_bounds.include_points(points)
            if self._is_within_limits(bounds):
                cost = base_cost + label.cost + CROSSING_COST * crossing_count
                cost += NEW_ROW_COST * (bounds.height - self.bounds.height)
                route = EdgeRoute(corners, label.action_position, label.numbers_position)
                candidates.append(_RouteCandidate(cost, route, crossing_count, bounds))
        return min(candidates, default=None)
