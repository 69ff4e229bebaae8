"""Draws a small MDP as a state diagram, with its values in the boxes and the active edges highlighted."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.worlds.layouts import END_NODE, GraphLayout, TransitionEdge
from hillcar_tui.views.mdp.diagram_boxes import StateBoxRenderer
from hillcar_tui.views.mdp.diagram_layout import RoutedDiagram, lay_out_diagram
from hillcar_tui.views.mdp.diagram_routing import (
    EdgeRoute,
    EdgeSpec,
    ScreenPoint,
    get_direction,
    iterate_line_points,
)
from hillcar_tui.views.mdp.state_table import compute_state_table_height, draw_state_table
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, create_active_layer
from hillcar_tui.views.values.legends import attach_legend, get_layer_notes
from hillcar_tui.views.values.marks import (
    AGENT_GLYPH,
    format_agent_legend,
    format_marker_legend,
    get_marker_labels,
)
from hillcar_tui.views.view_model import ViewModel

MAX_ACTION_WIDTH = 12
MAX_DIAGRAM_HEIGHT = 28
LABEL_FORMATS = {2: "action, probability, reward", 1: "action, probability", 0: "action"}
"""The legend text by how many numbers the edge labels include. The first format that fits is used."""
HIGHLIGHTED_ROLE = "accent!"
ROLE_DRAW_ORDER = ("muted", "text", HIGHLIGHTED_ROLE)
LEFTWARD = (-1, 0)
UPWARD = (0, -1)
ARROWHEADS = {(1, 0): "▶", LEFTWARD: "◀", (0, 1): "▼", UPWARD: "▲"}


class _LineGlyphs(NamedTuple):
    horizontal: str
    vertical: str
    top_left: str
    top_right: str
    bottom_left: str
    bottom_right: str


LIGHT_LINE = _LineGlyphs(*"─│╭╮╰╯")
HEAVY_LINE = _LineGlyphs(*"━┃┏┓┗┛")


class _FittedDiagram(NamedTuple):
    """A layout that fits the pane, with the edge labels that it was computed for."""

    layout: RoutedDiagram
    edge_labels: list[tuple[str, str]]
    """The action text and the numbers text of each edge."""
    legend_text: str


def compute_diagram_height(view_model: ViewModel, width: int) -> int:
    """Return the preferred height of the diagram at `width`, or of the table that replaces it."""
    box_renderer = StateBoxRenderer(view_model, create_active_layer(view_model))
    diagram = _fit_diagram(view_model, box_renderer, width, MAX_DIAGRAM_HEIGHT)
    if diagram is None:
        return compute_state_table_height(view_model, width)
    return diagram.layout.bounds.height + 2


def draw_diagram(
    view_model: ViewModel, layer: ValueLayer, width: int, height: int, terminal_style: TerminalStyle
) -> Canvas:
    """Draw the state diagram, or a table if the diagram would not be legible."""
    box_renderer = StateBoxRenderer(view_model, layer)
    diagram = _fit_diagram(view_model, box_renderer, width, height - 1)
    if diagram is None:
        return draw_state_table(view_model, layer, width, height, terminal_style)

    layout = diagram.layout
    canvas = Canvas(width, min(layout.bounds.height + 1, height - 1), terminal_style)
    x_offset = (width - layout.bounds.width) // 2 - layout.bounds.left
    y_offset = -layout.bounds.top
    for node_index, box in enumerate(layout.boxes):
        canvas.paste_canvas(
            x_offset + box.left, y_offset + box.top, box_renderer.draw_box(node_index, box.width)
        )
    roles = _list_edge_roles(view_model)
    edge_indices = sorted(layout.routes, key=lambda index: ROLE_DRAW_ORDER.index(roles[index]))
    routes = {index: layout.routes[index].translate_by(x_offset, y_offset) for index in edge_indices}
    for index, route in routes.items():
        _draw_edge_line(canvas, route, roles[index])
    for index, route in routes.items():
        _draw_edge_label(canvas, route, diagram.edge_labels[index], roles[index])

    legend_entries: list[list[Span]] = []
    if sweep := box_renderer.sweep:
        legend_entries.append([(f"V_{sweep.k} → V_{sweep.k + 1}", "text")])
    legend_entries.append([("─▶", "text"), (f" {diagram.legend_text}", "muted")])
    legend_entries += format_marker_legend(box_renderer.markers.values(), get_marker_labels(view_model))
    if view_model.has_agent:
        legend_entries.append(format_agent_legend(view_model, AGENT_GLYPH))
    legend_entries += get_layer_notes(layer)
    legend_height = 2 if height - canvas.height >= 2 else 1
    return attach_legend(canvas, layer, legend_entries, width, height, legend_height)


def _fit_diagram(
    view_model: ViewModel, box_renderer: StateBoxRenderer, width: int, height: int
) -> _FittedDiagram | None:
    """Return the least complex layout with the most detailed labels that fit, or None if none fits."""
    graph = view_model.get_world_layout(GraphLayout)
    empty_canvas = Canvas(0, 0, view_model.terminal_style)
    node_indices = {state: index for index, state in enumerate(graph.node_order)}
    action_names = view_model.run_snapshot.world.actions
    width_candidates = tuple(box_renderer.list_width_candidates())
    for number_count, legend_text in LABEL_FORMATS.items():
        edge_labels = []
        edge_specs = []
        for edge in graph.edges:
            action_text = empty_canvas.truncate_text(action_names[edge.action], MAX_ACTION_WIDTH)
            numbers_text = " ".join(filter(None, edge.labels[:number_count]))
            edge_labels.append((action_text, numbers_text))
            edge_spec = EdgeSpec(
                origin=node_indices[edge.origin],
                target=node_indices[edge.target],
                action_width=empty_canvas.measure_width(action_text),
                numeric_label_width=empty_canvas.measure_width(numbers_text),
            )
            edge_specs.append(edge_spec)
        layout = lay_out_diagram(tuple(edge_specs), width_candidates, box_renderer.box_height, width, height)
        if layout is not None:
            return _FittedDiagram(layout, edge_labels, legend_text)
    return None


def _list_edge_roles(view_model: ViewModel) -> list[str]:
    """Return the style role of each edge: highlighted if active, normal if greedy, and otherwise muted."""
    graph = view_model.get_world_layout(GraphLayout)
    explanation = view_model.explanation
    if explanation.updated_entry and (not explanation.step or explanation.step.chooser == "earlier"):
        active_edges = _find_backup_edges(view_model, graph, explanation.updated_entry)
    else:
        active_edges = _find_traversed_edges(view_model, graph)
    greedy_mask = view_model.run_snapshot.greedy_action_mask
    roles = []
    for edge in graph.edges:
        if edge in active_edges:
            roles.append(HIGHLIGHTED_ROLE)
        elif greedy_mask[edge.origin, edge.action]:
            roles.append("text")
        else:
            roles.append("muted")
    return roles


def _find_backup_edges(view_model: ViewModel, graph: GraphLayout, entry: TableEntry) -> set[TransitionEdge]:
    """Return the edges that the Bellman backup of `entry` sums over."""
    snapshot = view_model.run_snapshot
    if entry.action != NO_ACTION:
        actions = [entry.action]
    elif snapshot.method.needs_policy:
        actions = np.flatnonzero(snapshot.greedy_action_mask[entry.cell]).tolist()
    else:
        actions = np.flatnonzero(snapshot.world.legal_mask[entry.cell]).tolist()
    return {edge for edge in graph.edges if edge.origin == entry.cell and edge.action in actions}


def _find_traversed_edges(view_model: ViewModel, graph: GraphLayout) -> set[TransitionEdge]:
    """Return the edges of the whole greedy episode if one is displayed, or else of the last transition."""
    episode = view_model.episode
    states = episode.states[:, 0].astype(int).tolist()
    transitions = list(zip(states, episode.actions.tolist(), states[1:], strict=False))
    if view_model.greedy_episode is None:
        transitions = transitions[-1:]
    if episode.is_terminated and transitions:
        last_state, last_action, _ = transitions[-1]
        transitions.append((last_state, last_action, END_NODE))
    transition_set = set(transitions)
    return {edge for edge in graph.edges if (edge.origin, edge.action, edge.target) in transition_set}


def _select_corner_glyph(glyphs: _LineGlyphs, directions: tuple[ScreenPoint, ScreenPoint]) -> str:
    """Return the glyph of a corner whose two line segments extend in `directions`."""
    if UPWARD in directions:
        return glyphs.bottom_right if LEFTWARD in directions else glyphs.bottom_left
    return glyphs.top_right if LEFTWARD in directions else glyphs.top_left


def _draw_edge_line(canvas: Canvas, route: EdgeRoute, role: str) -> None:
    """Draw the segments, the corners and the arrowhead of `route`."""
    glyphs = HEAVY_LINE if role == HIGHLIGHTED_ROLE else LIGHT_LINE
    style = canvas.terminal_style.get_style(role.rstrip("!"))
    corners = route.corners
    for point, is_horizontal in iterate_line_points(corners):
        canvas.write_glyphs(*point, glyphs.horizontal if is_horizontal else glyphs.vertical, style)
    for previous_point, corner, next_point in zip(corners, corners[1:], corners[2:], strict=False):
        directions = (get_direction(corner, previous_point), get_direction(corner, next_point))
        canvas.write_glyphs(*corner, _select_corner_glyph(glyphs, directions), style)
    canvas.write_glyphs(*corners[-1], ARROWHEADS[get_direction(corners[-2], corners[-1])], style)


def _draw_edge_label(canvas: Canvas, route: EdgeRoute, label: tuple[str, str], role: str) -> None:
    """Write both parts of `label`, with a space on each side unless it would erase an end of the line."""
    line_points = [point for point, is_horizontal in iterate_line_points(route.corners) if is_horizontal]
    erasable_points = set(line_points[1:]) - set(route.corners)
    for (x, y), text in zip((route.action_position, route.numbers_position), label, strict=True):
        if not text:
            continue
        for column in (x - 1, x + canvas.measure_width(text)):
            if (column, y) in erasable_points:
                canvas.write_glyphs(column, y, " ", canvas.terminal_style.get_style())
        canvas.write_text(x, y, text, role)
