"""Builds a tabular world from the map and the rules of a grid world."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_signed_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.layouts import WALL, GridEdge, GridLayout, Square, SquareMarker
from hillcar_tui.core.worlds.tabular import TabularWorld

DIRECTION_OFFSETS = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
DIRECTION_INDICES = {offset: index for index, offset in enumerate(DIRECTION_OFFSETS.values())}
PERPENDICULAR_DIRECTIONS = ((2, 3), (2, 3), (0, 1), (0, 1))
"""For each direction, the indices of the two directions that noise can substitute for it."""
EXIT_ACTION = len(DIRECTION_OFFSETS)


@dataclass
class GridSpec:
    """The parsed contents of a grid world's file."""

    walls: Array
    start: Square
    square_names: dict[Square, str] = field(default_factory=dict)
    exit_rewards: dict[Square, float] = field(default_factory=dict)
    """The reward of each exit square. Its only action, `exit`, yields that reward and terminates."""
    terminal_squares: list[Square] = field(default_factory=list)
    """The squares that terminate the episode when they are entered."""
    goal_squares: list[Square] | None = None
    """None selects each exit with a positive reward, and each terminal square with no extra cost to enter."""
    traps: dict[Square, tuple[Square, float]] = field(default_factory=dict)
    """For each trap, the destination and the reward of entering it."""
    jumps: dict[Square, tuple[Square, float]] = field(default_factory=dict)
    """For each jump, the destination and the reward of every action in it."""
    move_rewards: dict[tuple[Square, Square], float] = field(default_factory=dict)
    blocked_moves: list[tuple[Square, Square]] = field(default_factory=list)
    """The (origin, target) pairs of adjacent squares between which movement is blocked."""
    decorations: dict[Square, Literal["ladder", "slide"]] = field(default_factory=dict)
    noise: float = 0.0
    step_reward: float = 0.0
    is_blocked_move_legal: bool = True
    """Whether a blocked move is legal and leaves the state unchanged. Otherwise it is illegal."""
    blocked_move_reward: float = 0.0


class _MoveTable(NamedTuple):
    """The noise-free result of each move. Every array is indexed by [state, direction]."""

    next_states: Array
    rewards: Array
    unblocked_mask: Array


def build_grid_world(name: str, spec: GridSpec) -> TabularWorld:
    """Build the world that `spec` describes.

    A move takes its intended direction with probability 1 − noise, and each perpendicular one with noise/2.
    """
    state_mask = ~spec.walls
    for square in spec.traps:
        state_mask[square] = False
    cells = np.where(state_mask, np.cumsum(state_mask).reshape(state_mask.shape) - 1, WALL)
    state_names = [
        spec.square_names.get((row, column), f"{row},{column}")
        for row, column in np.argwhere(state_mask).tolist()
    ]
    action_names = list(DIRECTION_OFFSETS)
    if spec.exit_rewards:
        action_names.append("exit")

    moves = _build_move_table(spec, cells)
    outcome_columns = zip(
        _build_move_outcomes(spec, cells, moves), _build_exit_outcomes(spec, cells), strict=True
    )
    world = TabularWorld(
        name=name,
        actions=action_names,
        state_names=state_names,
        outcomes=OutcomeArrays(*map(np.concatenate, outcome_columns)),
        start_probabilities=(np.arange(len(state_names)) == cells[spec.start]).astype(float),
    )

    goal_squares = _find_goal_squares(spec)
    world.goal_mask[[cells[square] for square in goal_squares]] = True
    markers = _build_markers(spec, goal_squares)
    world.grid_layouts = [GridLayout(cells, markers, caption=_format_caption(spec), edges=_build_edges(spec))]
    if spec.noise:
        world.intended_next_states = moves.next_states
    return world


def _find_goal_squares(spec: GridSpec) -> list[Square]:
    if spec.goal_squares is not None:
        return spec.goal_squares
    penalized_squares = {
        target for (_, target), reward in spec.move_rewards.items() if reward < min(spec.step_reward, 0)
    }
    goal_exits = [square for square, reward in spec.exit_rewards.items() if reward > 0]
    goal_terminals = [square for square in spec.terminal_squares if square not in penalized_squares]
    return goal_exits + goal_terminals


def _build_move_table(spec: GridSpec, cells: Array) -> _MoveTable:
    rows, columns = np.nonzero(cells != WALL)
    padded_cells = np.pad(cells, 1, constant_values=WALL)
    neighbors_by_direction = [
        padded_cells[rows + 1 + row_offset, columns + 1 + column_offset]
        for row_offset, column_offset in DIRECTION_OFFSETS.values()
    ]
    next_states = np.stack(neighbors_by_direction, axis=1)
    rewards = np.full(next_states.shape, spec.step_reward)

    for (row, column), (destination, reward) in spec.traps.items():
        for direction, (row_offset, column_offset) in enumerate(DIRECTION_OFFSETS.values()):
            origin_state = padded_cells[row + 1 - row_offset, column + 1 - column_offset]
            if origin_state != WALL:
                next_states[origin_state, direction] = cells[destination]
                rewards[origin_state, direction] = reward
    for (origin, target), reward in spec.move_rewards.items():
        rewards[cells[origin], _get_direction_index(origin, target)] = reward
    for origin, target in spec.blocked_moves:
        next_states[cells[origin], _get_direction_index(origin, target)] = WALL
    for square, (destination, reward) in spec.jumps.items():
        next_states[cells[square]] = cells[destination]
        rewards[cells[square]] = reward

    unblocked_mask = next_states != WALL
    states = np.arange(len(rows))
    return _MoveTable(
        next_states=np.where(unblocked_mask, next_states, states[:, None]),
        rewards=np.where(unblocked_mask, rewards, spec.blocked_move_reward),
        unblocked_mask=unblocked_mask,
    )


def _get_direction_index(origin: Square, target: Square) -> int:
    return DIRECTION_INDICES[target[0] - origin[0], target[1] - origin[1]]


def _build_move_outcomes(spec: GridSpec, cells: Array, moves: _MoveTable) -> OutcomeArrays:
    """Return the three outcomes of each legal move, merging those with equal next state and reward."""
    legal_mask = moves.unblocked_mask | spec.is_blocked_move_legal
    legal_mask[[cells[square] for square in (*spec.exit_rewards, *spec.terminal_squares)]] = False

    # These arrays are indexed by [state, action, outcome].
    outcome_directions = np.column_stack([range(len(DIRECTION_OFFSETS)), PERPENDICULAR_DIRECTIONS])
    next_states = moves.next_states[:, outcome_directions]
    rewards = moves.rewards[:, outcome_directions]
    probabilities = np.where(legal_mask[:, :, None], [1 - spec.noise, spec.noise / 2, spec.noise / 2], 0.0)
    for first, second in ((0, 1), (0, 2), (1, 2)):
        is_duplicate = next_states[..., first] == next_states[..., second]
        is_duplicate &= rewards[..., first] == rewards[..., second]
        probabilities[is_duplicate, first] += probabilities[is_duplicate, second]
        probabilities[is_duplicate, second] = 0.0

    is_possible = probabilities > 0
    states, actions, _ = np.nonzero(is_possible)
    return OutcomeArrays(
        states=states,
        actions=actions,
        probabilities=probabilities[is_possible],
        next_states=next_states[is_possible],
        rewards=rewards[is_possible],
        terminal_mask=np.zeros(len(states), bool),
    )


def _build_exit_outcomes(spec: GridSpec, cells: Array) -> OutcomeArrays:
    exit_states = np.array([cells[square] for square in spec.exit_rewards], int)
    return OutcomeArrays(
        states=exit_states,
        actions=np.full(len(exit_states), EXIT_ACTION),
        probabilities=np.ones(len(exit_states)),
        next_states=exit_states,
        rewards=np.array(list(spec.exit_rewards.values())),
        terminal_mask=np.ones(len(exit_states), bool),
    )


def _build_markers(spec: GridSpec, goal_squares: list[Square]) -> dict[Square, SquareMarker]:
    """Return the marker of each square. If a square has several, the one assigned last takes precedence."""
    markers = {spec.start: SquareMarker("name", "S")}
    for square, name in spec.square_names.items():
        markers[square] = SquareMarker("name", name)
    for square, decoration in spec.decorations.items():
        markers[square] = SquareMarker(decoration, spec.square_names.get(square, ""))
    for square in spec.terminal_squares:
        if square in goal_squares:
            markers[square] = SquareMarker("good", spec.square_names.get(square, "⚑"))
        else:
            markers[square] = SquareMarker("end", spec.square_names.get(square, "end"))
    for square, (_, reward) in spec.traps.items():
        markers[square] = SquareMarker("trap", format_signed_number(reward))
    for jump_index, (square, (destination, reward)) in enumerate(spec.jumps.items()):
        letter = chr(ord("A") + jump_index % 26)
        markers[destination] = SquareMarker("name", letter + "′")
        markers[square] = _build_reward_marker(reward, prefix=letter)
    for square, reward in spec.exit_rewards.items():
        markers[square] = _build_reward_marker(reward)
    return markers


def _build_reward_marker(reward: float, prefix: str = "") -> SquareMarker:
    text = prefix + format_signed_number(reward)
    if reward > 0:
        return SquareMarker("good", text)
    if reward < 0:
        return SquareMarker("bad", text)
    return SquareMarker("end", text)


def _build_edges(spec: GridSpec) -> list[GridEdge]:
    return [
        GridEdge(
            origin=origin,
            target=target,
            reward=None if reward == spec.step_reward else reward,
            is_one_way=(target, origin) in spec.blocked_moves,
        )
        for (origin, target), reward in spec.move_rewards.items()
    ]


def _format_caption(spec: GridSpec) -> str:
    clauses = []
    if spec.step_reward:
        clauses.append(f"step reward {format_signed_number(spec.step_reward)}")
    if spec.is_blocked_move_legal and spec.blocked_move_reward != spec.step_reward:
        clauses.append(f"bump reward {format_signed_number(spec.blocked_move_reward)}")
    if spec.noise:
        clauses.append(f"{100 * spec.noise:g}% of moves slip")
    return ", ".join(clauses)
