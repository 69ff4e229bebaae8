"""Plots a state diagram: a node for each state, placed on an ellipse, and an edge for each outcome.

Positions and paths are complex numbers throughout this module.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.layouts import END_NODE, GraphLayout, TransitionEdge
from hillcar_tui.figures.style import BLUE, get_known_values, get_value_label
from hillcar_tui.simulation.snapshot import RunSnapshot

NODE_RADIUS = 0.24
ELLIPSE_ASPECT_RATIO = 1.75
"""The ellipse's width divided by its height, which is 2."""
EDGE_SPACING = 0.16
"""The distance between the midpoints of parallel edges."""
SELF_LOOP_RADIUS = 0.17
LABEL_LINE_HEIGHT = 0.085
CIRCLE_POINT_COUNT = 90
EDGE_POINT_COUNT = 200
NON_GREEDY_COLOUR = "#666666"
NONTERMINAL_FILL_COLOUR = "#E3F0F8"


class _EdgeLabel(NamedTuple):
    text: str
    colour: str


def plot_diagram(figure: Any, snapshot: RunSnapshot, layout: GraphLayout) -> None:
    axes = figure.subplots()
    positions = _compute_node_positions(layout.node_order)
    for state, position in positions.items():
        _draw_node(axes, snapshot, state, position)

    labels_by_endpoints = defaultdict[tuple[int, int], list[_EdgeLabel]](list)
    for edge in layout.edges:
        labels_by_endpoints[edge.origin, edge.target].append(_create_edge_label(snapshot, edge))
    for (origin, target), labels in labels_by_endpoints.items():
        if origin == target:
            _draw_self_loop(axes, positions[origin], labels)
        else:
            has_reverse_edge = (target, origin) in labels_by_endpoints
            _draw_parallel_edges(axes, positions[origin], positions[target], labels, has_reverse_edge)

    title = f"{get_value_label(snapshot)} in each state, with the best actions in blue"
    axes.set(aspect="equal", title=title)
    axes.margins(0.08)
    axes.set_axis_off()


def _compute_node_positions(states: Sequence[int]) -> dict[int, complex]:
    """Place `states` clockwise on the ellipse, starting from its leftmost point."""
    unit_circle = -np.exp(-2j * np.pi * np.arange(len(states)) / len(states))
    positions = ELLIPSE_ASPECT_RATIO * unit_circle.real + 1j * unit_circle.imag
    return dict(zip(states, positions.tolist(), strict=True))


def _create_edge_label(snapshot: RunSnapshot, edge: TransitionEdge) -> _EdgeLabel:
    words = (snapshot.world.actions[edge.action], *edge.labels)
    is_greedy = snapshot.greedy_action_mask[edge.origin, edge.action]
    return _EdgeLabel(text=" ".join(filter(None, words)), colour=BLUE if is_greedy else NON_GREEDY_COLOUR)


def _draw_node(axes: Any, snapshot: RunSnapshot, state: int, position: complex) -> None:
    """Draw a filled circle with the state's name and value, or a double circle for a terminal state."""
    name = "end" if state == END_NODE else snapshot.world.cell_name(state)
    text = name
    if state == END_NODE or not snapshot.world.legal_mask[state].any():
        _draw_circle(axes, position, NODE_RADIUS, "white")
        _draw_circle(axes, position, 0.9 * NODE_RADIUS, "white")
    else:
        _draw_circle(axes, position, NODE_RADIUS, NONTERMINAL_FILL_COLOUR)
        value = get_known_values(snapshot)[state]
        if not np.isnan(value):
            rounded_value = float(f"{value:.4g}")
            text = f"{name}\n{format_number(rounded_value)}"
    font_size = min(11, 80 / max(len(name), 1))
    axes.text(
        position.real, position.imag, text, ha="center", va="center", size=font_size, weight="bold", zorder=4
    )


def _draw_circle(axes: Any, centre: complex, radius: float, fill_colour: str) -> None:
    outline = centre + radius * np.exp(2j * np.pi * np.linspace(0, 1, CIRCLE_POINT_COUNT))
    axes.fill(outline.real, outline.imag, facecolor=fill_colour, edgecolor="black", zorder=3)


def _draw_self_loop(axes: Any, position: complex, labels: Sequence[_EdgeLabel]) -> None:
    """Draw one loop for all `labels`: above the node, or below it in the lower half of the ellipse."""
    is_in_upper_half = (position / abs(position)).imag > -0.1
    direction = 1j if is_in_upper_half else -1j
    has_greedy_action = any(label.colour == BLUE for label in labels)
    colour = BLUE if has_greedy_action else NON_GREEDY_COLOUR
    _draw_arrow(axes, position + direction * _compute_self_loop_path(), colour)
    for index, label in enumerate(labels):
        distance = NODE_RADIUS + 2 * SELF_LOOP_RADIUS + index * LABEL_LINE_HEIGHT
        _draw_edge_label(axes, position + direction * distance, label)


def _draw_parallel_edges(
    axes: Any, origin: complex, target: complex, labels: Sequence[_EdgeLabel], has_reverse_edge: bool
) -> None:
    # A straight edge would overlap the straight edge in the reverse direction.
    first_index = 1 if has_reverse_edge else 0
    for index, label in enumerate(labels, first_index):
        path = _compute_edge_path(origin, target, midpoint_offset=EDGE_SPACING * index)
        _draw_arrow(axes, path, label.colour)
        _draw_edge_label(axes, path[len(path) * 2 // 5], label)


def _compute_self_loop_path() -> Array:
    """Return the path of a loop on the right side of a node at position 0."""
    centre = NODE_RADIUS + 0.6 * SELF_LOOP_RADIUS
    circle = centre - SELF_LOOP_RADIUS * np.exp(-2j * np.pi * np.linspace(0, 1, CIRCLE_POINT_COUNT))
    return circle[abs(circle) > NODE_RADIUS]


def _compute_edge_path(origin: complex, target: complex, midpoint_offset: float) -> Array:
    """Return a parabola between two nodes' outlines, with its midpoint `midpoint_offset` to the left."""
    fraction = np.linspace(0, 1, EDGE_POINT_COUNT)
    chord = target - origin
    offset = 4j * midpoint_offset * fraction * (1 - fraction) * chord / abs(chord)
    path = origin + chord * fraction + offset
    is_outside_nodes = (abs(path - origin) > NODE_RADIUS) & (abs(path - target) > NODE_RADIUS)
    return path[is_outside_nodes]


def _draw_arrow(axes: Any, path: Array, colour: str) -> None:
    line_width = 2 if colour == BLUE else 1
    axes.plot(path.real[:-2], path.imag[:-2], color=colour, linewidth=line_width)
    head_style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 16}
    head_tip = path[-1]
    head_base = path[-5]
    axes.annotate("", (head_tip.real, head_tip.imag), (head_base.real, head_base.imag), arrowprops=head_style)


def _draw_edge_label(axes: Any, position: complex, label: _EdgeLabel) -> None:
    background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    axes.update_datalim([(position.real, position.imag)])
    axes.text(
        position.real,
        position.imag,
        label.text,
        ha="center",
        va="center",
        color=label.colour,
        bbox=background,
    )
