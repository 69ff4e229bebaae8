"""Tests that a state diagram's edges join the right boxes, and overlap nothing."""

import random
from collections import Counter
from itertools import product

import pytest

from hillcar_tui.views.mdp.diagram_layout import lay_out_diagram
from hillcar_tui.views.mdp.diagram_routing import EdgeSpec, get_direction, iterate_line_points

BOX_HEIGHT = 4
# The nodes are FB, C1, C2, C3 and the terminal state.
STUDENT_LINKS = [(0, 0), (0, 1), (1, 0), (1, 2), (2, 3), (2, 4), (3, 1), (3, 2), (3, 3), (3, 4)]


def create_edges(links):
    return tuple(EdgeSpec(origin, target, action_width=5, numeric_label_width=2) for origin, target in links)


def get_box_points(box):
    return set(product(range(box.left, box.right + 1), range(box.top, box.bottom + 1)))


def get_label_points(route, edge):
    parts = [(route.action_position, edge.action_width), (route.numbers_position, edge.numeric_label_width)]
    return {(x + offset, y) for (x, y), width in parts for offset in range(width)}


def test_lay_out_diagram_student_in_small_pane_uses_two_rows_without_crossings():
    diagram = lay_out_diagram(create_edges(STUDENT_LINKS), ((15, 15, 15, 15, 7),), BOX_HEIGHT, 79, 12)

    assert len({box.top for box in diagram.boxes}) == 2
    points = [point for route in diagram.routes.values() for point, _ in iterate_line_points(route.corners)]
    assert len(points) == len(set(points))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_lay_out_diagram_random_graph_joins_boxes_without_overlap(seed):
    generator = random.Random(seed)
    node_count = generator.randint(2, 6)
    edges = create_edges((node, generator.randrange(node_count)) for node in [*range(node_count), 0, 1])

    diagram = lay_out_diagram(edges, ((13,) * node_count,), BOX_HEIGHT, 100, 24)

    assert diagram.bounds.width <= 100
    assert diagram.bounds.height <= 24
    point_counts = Counter(point for box in diagram.boxes for point in get_box_points(box))
    exclusive_points = set(point_counts)
    segment_counts = Counter()
    for index, edge in enumerate(edges):
        route = diagram.routes[index]
        head_x, head_y = route.corners[-1]
        dx, dy = get_direction(*route.corners[-2:])
        assert route.corners[0] in get_box_points(diagram.boxes[edge.origin])
        assert (head_x + dx, head_y + dy) in get_box_points(diagram.boxes[edge.target])
        label_points = get_label_points(route, edge)
        line = list(iterate_line_points(route.corners))
        segment_counts.update(line)
        point_counts.update(label_points | {point for point, _ in line})
        exclusive_points |= label_points | set(route.corners[1:])
    assert max(segment_counts.values()) == 1
    assert {point_counts[point] for point in exclusive_points} == {1}
