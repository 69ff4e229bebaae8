"""Infers a layout for a world that declares none, mainly from its state names."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays, TransitionModel
from hillcar_tui.core.worlds.layouts import (
    ARROW_KEY_OFFSETS,
    END_NODE,
    WALL,
    GraphLayout,
    GridLayout,
    LatticeLayout,
    ListLayout,
    NumberLineLayout,
    SquareMarker,
    StateComponent,
    TabularLayout,
    TransitionEdge,
)
from hillcar_tui.core.worlds.wind import infer_column_winds

MAX_GRAPH_NODES = 10
MAX_GRAPH_NONTERMINAL_NODES = 8
MAX_GRAPH_EDGES = 40
MAX_NUMBER_LINE_STATES = 5_000
MAX_PARSED_STATES = 40_000
MAX_LATTICE_PANELS = 6
MAX_COMPONENT_COUNT = 3
MIN_DENSITY = 0.25
"""The fraction of a layout's positions that must hold a state."""
EDGE_LENGTH_COST = 4
NONADJACENT_EDGE_COST = 4
BACKWARD_EDGE_COST = 1
NUMBER_PATTERN = re.compile(r"[-+]?\d{1,9}(\.\d{1,17})?")

ComponentsByState = dict[int, list[str]]
"""Maps a state index to the components of its name: "3,0" has the components ["3", "0"]."""


class NamedMdp(Protocol):
    """The attributes of a TabularWorld from which its layout is inferred."""

    @property
    def state_count(self) -> int: ...
    @property
    def state_names(self) -> Sequence[str]: ...
    @property
    def component_names(self) -> Sequence[str]: ...
    @property
    def actions(self) -> Sequence[str]: ...
    @property
    def arrow_key_actions(self) -> Mapping[str, str]: ...
    @property
    def nonterminal_mask(self) -> Array: ...
    @property
    def goal_mask(self) -> Array: ...
    @property
    def has_single_start(self) -> bool: ...
    @property
    def start_cell(self) -> int: ...
    @property
    def model(self) -> TransitionModel: ...
    @property
    def outcomes(self) -> OutcomeArrays: ...


class _ComponentAxis(NamedTuple):
    """A component of the state names, and each state's index into the labels of that component."""

    component: StateComponent
    label_indices: list[int]


def parse_numeric_names(names: Sequence[str]) -> Array | None:
    """Return `names` as numbers, or None if any of them is not a number."""
    if not all(NUMBER_PATTERN.fullmatch(name) for name in names):
        return None
    return np.array([float(name) for name in names])


def infer_layout(world: NamedMdp) -> TabularLayout:
    """Return the first applicable layout of: grid, graph, number line, lattice and list."""
    components = _parse_state_names(world)
    component_count = _count_components(components)
    if component_count == 2 and (grid := _infer_grid_layout(world, components)):
        return grid
    if graph := _infer_graph_layout(world):
        return graph
    if component_count == 1 and (number_line := _infer_number_line_layout(world, components)):
        return number_line
    if component_count > 1 and (lattice := _infer_lattice_layout(world, components)):
        return lattice
    return ListLayout(np.arange(world.state_count)[:, None])


def _parse_state_names(world: NamedMdp) -> ComponentsByState:
    """Split the state names into components.

    The result is empty unless every nonterminal state has a name like "3", "3,0" or "3,0,ace".
    """
    nonterminal_states = np.flatnonzero(world.nonterminal_mask).tolist()
    if world.state_count > MAX_PARSED_STATES or not nonterminal_states:
        return {}
    split_names = [[part.strip() for part in name.strip("()[]").split(",")] for name in world.state_names]
    component_count = len(split_names[nonterminal_states[0]])
    if component_count > MAX_COMPONENT_COUNT:
        return {}
    components = {
        state: parts
        for state, parts in enumerate(split_names)
        if len(parts) == component_count and all(map(NUMBER_PATTERN.fullmatch, parts[:2]))
    }
    if not all(state in components for state in nonterminal_states):
        return {}
    return components


def _count_components(components: ComponentsByState) -> int:
    """Return the number of components in each name, or 0 if `components` is empty."""
    return len(next(iter(components.values()), ()))


def _scatter_states(shape: Sequence[int], coordinates: Array, states: list[int]) -> Array | None:
    """Return an array of `shape` with `states` at `coordinates`, and WALL elsewhere.

    Return None if its density would be below MIN_DENSITY, or if two states have the same coordinates.
    """
    if len(states) < MIN_DENSITY * np.prod(shape, dtype=float):
        return None
    cells = np.full(shape, WALL)
    cells[tuple(coordinates.T)] = states
    if (cells != WALL).sum() != len(states):
        return None
    return cells


def _infer_grid_layout(world: NamedMdp, components: ComponentsByState) -> GridLayout | None:
    if not all(part.isdigit() for parts in components.values() for part in parts):
        return None
    squares = {state: (int(row), int(column)) for state, (row, column) in components.items()}
    states = list(squares)
    coordinates = np.array(list(squares.values()))
    cells = _scatter_states(coordinates.max(axis=0) + 1, coordinates, states)
    if cells is None or not _has_consistent_directions(world, states, coordinates):
        return None

    state_markers = {}
    for state in np.flatnonzero(~world.nonterminal_mask).tolist():
        is_goal = world.goal_mask[state]
        state_markers[state] = SquareMarker("good", "G") if is_goal else SquareMarker("end", "end")
    if world.has_single_start:
        state_markers[world.start_cell] = SquareMarker("name", "S")
    markers = {squares[state]: marker for state, marker in state_markers.items() if state in squares}
    return GridLayout(cells, markers, column_winds=_infer_winds(world, cells.shape, states, coordinates))


def _get_action_offsets(world: NamedMdp) -> Array:
    """Return the (row, column) offset of each action, which is zero for an action without an arrow key."""
    action_offsets = np.zeros((len(world.actions), 2), int)
    for key, action_name in world.arrow_key_actions.items():
        action_offsets[world.actions.index(action_name)] = ARROW_KEY_OFFSETS[key]
    return action_offsets


def _infer_winds(
    world: NamedMdp, shape: tuple[int, ...], states: list[int], coordinates: Array
) -> tuple[int, ...]:
    """Return the wind in each column, from the arrow-key moves among `states`, which are at `coordinates`."""
    squares = np.zeros((world.state_count, 2), int)
    squares[states] = coordinates
    outcomes = world.outcomes
    offsets = _get_action_offsets(world)[outcomes.actions]
    is_move = offsets.any(axis=1) & np.isin(outcomes.next_states, states)
    return infer_column_winds(
        shape,
        origins=squares[outcomes.states[is_move]],
        intended_offsets=offsets[is_move],
        targets=squares[outcomes.next_states[is_move]],
    )


def _has_consistent_directions(world: NamedMdp, states: list[int], coordinates: Array) -> bool:
    """Return whether `world` has all four arrow-key actions, and they mostly move in their own directions.

    `coordinates` holds the (row, column) of each of `states`.
    """
    if len(world.arrow_key_actions) < len(ARROW_KEY_OFFSETS):
        return False
    action_offsets = _get_action_offsets(world)
    squares = np.full((world.state_count, 2), np.nan)
    squares[states] = coordinates

    outcomes = world.outcomes
    displacements = np.nan_to_num(np.sign(squares[outcomes.next_states] - squares[outcomes.states]))
    displacements *= outcomes.probabilities[:, None]
    # This 2x2 matrix correlates the intended (row, column) offsets with the actual ones.
    correlation = action_offsets[outcomes.actions].T @ displacements
    max_cross_correlation = abs(correlation[::-1].diagonal()).max()
    return bool((correlation.diagonal() > max_cross_correlation).all())


def _infer_graph_layout(world: NamedMdp) -> GraphLayout | None:
    if (
        world.state_count > MAX_GRAPH_NODES
        or world.nonterminal_mask.sum() > MAX_GRAPH_NONTERMINAL_NODES
        or len(world.model.next_states) > MAX_GRAPH_EDGES
    ):
        return None
    edges = _build_transition_edges(world)
    end_nodes = {edge.target for edge in edges} & {END_NODE}
    numeric_names = parse_numeric_names(world.state_names)
    if numeric_names is not None:
        return GraphLayout((*np.argsort(numeric_names).tolist(), *end_nodes), edges)

    node_order = _optimize_node_order([*range(world.state_count), *end_nodes], edges)
    is_start_in_right_half = node_order.index(world.start_cell) > (len(node_order) - 1) / 2
    if is_start_in_right_half and not world.model.can_terminate:
        node_order.reverse()
    return GraphLayout(tuple(node_order), edges)


def _build_transition_edges(world: NamedMdp) -> tuple[TransitionEdge, ...]:
    edges = []
    outcome_rows = zip(*(column.tolist() for column in world.outcomes), strict=True)
    for state, action, probability, next_state, reward, is_terminal in outcome_rows:
        target = END_NODE if is_terminal and world.nonterminal_mask[next_state] else next_state
        edges.append(
            TransitionEdge(origin=state, action=action, target=target, probability=probability, reward=reward)
        )
    return tuple(edges)


def _optimize_node_order(node_order: list[int], edges: Sequence[TransitionEdge]) -> list[int]:
    """Return a local minimum of `_compute_order_cost`, found by steepest descent from `node_order`."""
    while True:
        candidates = [node_order, *_list_neighbor_orders(node_order)]
        best_order = min(candidates, key=partial(_compute_order_cost, edges))
        if best_order == node_order:
            return node_order
        node_order = best_order


def _list_neighbor_orders(node_order: list[int]) -> list[list[int]]:
    """Return every order that results from moving one node of `node_order`."""
    neighbor_orders = []
    for node in node_order:
        other_nodes = [other_node for other_node in node_order if other_node != node]
        for index in range(len(node_order)):
            neighbor_orders.append([*other_nodes[:index], node, *other_nodes[index:]])
    return neighbor_orders


def _compute_order_cost(edges: Sequence[TransitionEdge], node_order: list[int]) -> int:
    """Return the cost of `node_order`. It penalizes long edges most, and then edges that point left."""
    node_indices = {node: index for index, node in enumerate(node_order)}
    cost = 0
    for edge in edges:
        displacement = node_indices[edge.target] - node_indices[edge.origin]
        cost += EDGE_LENGTH_COST * abs(displacement)
        if abs(displacement) > 1:
            cost += NONADJACENT_EDGE_COST
        if displacement < 0:
            cost += BACKWARD_EDGE_COST
    return cost


def _build_component_axis(
    world: NamedMdp, components: ComponentsByState, component_index: int, default_name: str
) -> _ComponentAxis:
    state_labels = [parts[component_index] for parts in components.values()]
    labels = list(dict.fromkeys(state_labels))
    labels.sort(key=str if parse_numeric_names(labels) is None else float)
    label_indices = {label: index for index, label in enumerate(labels)}
    has_name = component_index < len(world.component_names)
    name = world.component_names[component_index] if has_name else default_name
    return _ComponentAxis(StateComponent(name, labels), [label_indices[label] for label in state_labels])


def _infer_number_line_layout(world: NamedMdp, components: ComponentsByState) -> NumberLineLayout | None:
    axis = _build_component_axis(world, components, component_index=0, default_name="state")
    coordinates = np.array(axis.label_indices)[:, None]
    cells = _scatter_states([len(axis.component.labels)], coordinates, list(components))
    if cells is None or len(cells) > MAX_NUMBER_LINE_STATES:
        return None
    return NumberLineLayout(cells[None], axis.component)


def _infer_lattice_layout(world: NamedMdp, components: ComponentsByState) -> LatticeLayout | None:
    states = list(components)
    first_axis = _build_component_axis(world, components, component_index=0, default_name="first part")
    second_axis = _build_component_axis(world, components, component_index=1, default_name="second part")

    # If the transitions show that the components are (x, y), the first one is the horizontal axis.
    xy_coordinates = np.column_stack([np.negative(second_axis.label_indices), first_axis.label_indices])
    if _has_consistent_directions(world, states, xy_coordinates):
        horizontal_axis = first_axis
        vertical_axis = second_axis
    else:
        vertical_axis = first_axis
        horizontal_axis = second_axis

    if _count_components(components) == MAX_COMPONENT_COUNT:
        panel_axis = _build_component_axis(world, components, component_index=2, default_name="third part")
    else:
        panel_axis = _ComponentAxis(StateComponent(name="", labels=[""]), label_indices=[0] * len(states))

    axes = (panel_axis, vertical_axis, horizontal_axis)
    shape = [len(axis.component.labels) for axis in axes]
    panels = _scatter_states(shape, np.column_stack([axis.label_indices for axis in axes]), states)
    if panels is None or len(panels) > MAX_LATTICE_PANELS:
        return None
    return LatticeLayout(
        cells=np.hstack(list(panels[:, ::-1])),
        vertical_component=vertical_axis.component,
        horizontal_component=horizontal_axis.component,
        panel_titles=_format_panel_titles(panel_axis.component),
    )


def _format_panel_titles(component: StateComponent) -> list[str]:
    """Return a title for each label. A name that ends in "?" declares a component of 0 or 1 as a flag."""
    name = component.name.removesuffix("?")
    if name != component.name and list(component.labels) == ["0", "1"]:
        return [f"no {name}", name]
    return [f"{name} {label}".strip() for label in component.labels]
