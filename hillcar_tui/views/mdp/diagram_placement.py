"""Assigns a state diagram's nodes to the slots of a grid, so that connected nodes are close together."""

import math
import random
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, product

MAX_ROW_COUNT = 3
MIN_NODES_FOR_SEVERAL_ROWS = 3
RESTART_COUNT = 24
PLACEMENTS_PER_SHAPE = 6
DISTANCE_COST = 4
BEND_COST = 4
LEFTWARD_COST = 1

Slot = tuple[int, int]
"""A (row, column) of the grid."""
Placement = tuple[Slot, ...]
"""The slot of each node, by node index."""
Link = tuple[int, int]
"""The node indices of an edge's origin and target."""


@lru_cache(32)
def list_placements(node_count: int, links: tuple[Link, ...]) -> list[Placement]:
    """Return the candidate placements: one row in index order, then the best few for each larger grid."""
    placements = [tuple((0, column) for column in range(node_count))]
    if node_count < MIN_NODES_FOR_SEVERAL_ROWS:
        return placements
    for row_count, column_count in _list_grid_shapes(node_count):
        slots = list(product(range(row_count), range(column_count)))
        generator = random.Random(0)  # A fixed seed draws a world identically in every session.
        local_minima = {
            _normalize_placement(_minimize_cost(generator.sample(slots, len(slots)), node_count, links))
            for _ in range(RESTART_COUNT)
        }
        ranked_minima = sorted(local_minima, key=lambda minimum: (_compute_cost(minimum, links), minimum))
        placements += ranked_minima[:PLACEMENTS_PER_SHAPE]
    return list(dict.fromkeys(placements))


def _list_grid_shapes(node_count: int) -> list[tuple[int, int]]:
    """Return the row and column counts of the narrowest grids for `node_count`, and of one column wider."""
    shapes = []
    for row_count in range(2, min(MAX_ROW_COUNT, math.ceil(node_count / 2)) + 1):
        column_count = math.ceil(node_count / row_count)
        shapes += [(row_count, column_count), (row_count, column_count + 1)]
    return shapes


def _normalize_placement(placement: Placement) -> Placement:
    """Remove the empty rows and columns of `placement`, and select one of its two vertical mirror images."""
    rows = sorted({row for row, _ in placement})
    columns = sorted({column for _, column in placement})
    return min(
        tuple((row_order.index(row), columns.index(column)) for row, column in placement)
        for row_order in (rows, rows[::-1])
    )


def _minimize_cost(slots: list[Slot], node_count: int, links: Sequence[Link]) -> Placement:
    """Swap pairs of `slots` until no swap lowers the cost. The entries past `node_count` are empty slots."""
    cost = _compute_cost(slots[:node_count], links)
    has_improved = True
    while has_improved:
        has_improved = False
        for first_index, second_index in combinations(range(len(slots)), 2):
            swapped_slots = list(slots)
            swapped_slots[first_index] = slots[second_index]
            swapped_slots[second_index] = slots[first_index]
            swapped_cost = _compute_cost(swapped_slots[:node_count], links)
            if swapped_cost < cost:
                slots = swapped_slots
                cost = swapped_cost
                has_improved = True
    return tuple(slots[:node_count])


def _compute_cost(placement: Sequence[Slot], links: Sequence[Link]) -> int:
    """Return a cost that penalizes long links most, then their bends, and then links that point left."""
    occupied_slots = set(placement)
    cost = 0
    for origin, target in links:
        origin_row, origin_column = placement[origin]
        target_row, target_column = placement[target]
        distance = abs(target_row - origin_row) + abs(target_column - origin_column)
        cost += DISTANCE_COST * distance
        if distance > 1:
            corner_slots = {(origin_row, target_column), (target_row, origin_column)}
            bend_count = 2 if corner_slots <= occupied_slots else 1
            cost += BEND_COST * bend_count
        if target_column < origin_column:
            cost += LEFTWARD_COST
    return cost
