"""Pacman with stationary ghosts."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.settings import validate_and_infer_exploration
from hillcar_tui.core.worlds.layouts import WALL, GridLayout, SquareMarker
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionRow, StateLike

ACTION_OFFSETS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0), "stay": (0, 0)}
FEATURE_NAMES = ("ghosts", "pellets", "caught", "eaten", "closeness", "bias")
GHOSTS_FEATURE, PELLETS_FEATURE, CAUGHT_FEATURE, EATEN_FEATURE, CLOSENESS_FEATURE = range(5)
SQUARE_INDEX, PELLET_COUNT_INDEX, BITMASK_INDEX = range(3)
"""The indices of a state's components. The words of the pellet bitmask start at BITMASK_INDEX."""
BITS_PER_WORD = 32
NO_PELLET = -1
MAX_TABULAR_STATES = 200_000


class PacmanPhysics(NamedTuple):
    """A state is Pacman's square, the number of remaining pellets, and a bitmask of those pellets."""

    next_squares: Array
    """The result of each [square, action], or WALL."""
    ghost_mask: Array
    nearby_ghost_counts: Array
    pellet_indices: Array
    """The index of the pellet that starts on each square, or NO_PELLET."""
    pellets_by_distance: Array
    """For each square, the pellet indices in ascending order of distance."""
    sorted_pellet_distances: Array
    feature_ids: Array
    """The indices in FEATURE_NAMES of the features in use."""
    start_state: Array
    is_tabular: bool
    is_continuing: bool
    step_reward: float
    pellet_reward: float
    ghost_reward: float

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        for dimension in range(len(out)):
            out[dimension] = self.start_state[dimension]

    def get_pellet_bit(self, state: StateLike, pellet_index: int) -> int:
        """Return 1 if `pellet_index` remains in `state`, and 0 if it was eaten or is NO_PELLET."""
        if pellet_index < 0:
            return 0
        return (
            int(state[BITMASK_INDEX + pellet_index // BITS_PER_WORD]) >> (int(pellet_index) % BITS_PER_WORD)
            & 1
        )

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        for dimension in range(len(out)):
            out[dimension] = state[dimension]
        next_square = self.next_squares[int(state[SQUARE_INDEX])][action]
        out[SQUARE_INDEX] = next_square
        pellet_index = self.pellet_indices[next_square]
        if self.ghost_mask[next_square]:
            return self.ghost_reward, True
        if not self.get_pellet_bit(state, pellet_index):
            return self.step_reward, False
        out[PELLET_COUNT_INDEX] -= 1
        out[BITMASK_INDEX + pellet_index // BITS_PER_WORD] -= 1 << (pellet_index % BITS_PER_WORD)
        return self.pellet_reward, out[PELLET_COUNT_INDEX] == 0 and not self.is_continuing

    def get_cell(self, state: StateLike) -> int:
        if self.is_tabular:
            return int(state[SQUARE_INDEX]) + int(state[BITMASK_INDEX]) * len(self.next_squares)
        return int(state[SQUARE_INDEX])

    def is_goal(self, state: StateLike, terminal: bool) -> bool:
        return state[PELLET_COUNT_INDEX] == 0

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        square = int(state[SQUARE_INDEX])
        nearby_pellet_count = 0
        for action in range(len(action_offsets)):
            if self.next_squares[square][action] != WALL:
                pellet_index = self.pellet_indices[self.next_squares[square][action]]
                nearby_pellet_count += self.get_pellet_bit(state, pellet_index)

        for action in range(len(action_offsets)):
            next_square = self.next_squares[square][action]
            is_legal = next_square != WALL and not self.ghost_mask[square]
            action_offsets[action] = 0.0 if is_legal else -math.inf
            for index in range(len(self.feature_ids)):
                weight_indices[action][index] = index
                if is_legal:
                    feature_values[action][index] = self.compute_feature(
                        self.feature_ids[index], state, next_square, nearby_pellet_count
                    )
                else:
                    feature_values[action][index] = 0.0

    def count_ghosts(self, square: int, next_square: int) -> tuple[int, int, int]:
        """Return the worksheet's A, B and C: the ghosts near `square`, on `next_square`, and near it."""
        return (
            self.nearby_ghost_counts[square],
            self.ghost_mask[next_square],
            self.nearby_ghost_counts[next_square],
        )

    def compute_feature(
        self, feature_id: int, state: StateLike, next_square: int, nearby_pellet_count: int
    ) -> float:
        """Return one feature of the move to `next_square`. "Nearby" is a Manhattan distance of at most 1."""
        if feature_id == GHOSTS_FEATURE:
            count_before, collision_count, count_after = self.count_ghosts(
                int(state[SQUARE_INDEX]), next_square
            )
            return float(count_before + collision_count + count_after)
        if feature_id == PELLETS_FEATURE:
            return float(
                nearby_pellet_count + 2 * self.get_pellet_bit(state, self.pellet_indices[next_square])
            )
        if feature_id == CAUGHT_FEATURE:
            return float(self.ghost_mask[next_square])
        if feature_id == EATEN_FEATURE:
            return float(self.get_pellet_bit(state, self.pellet_indices[next_square]))
        if feature_id == CLOSENESS_FEATURE:
            for rank in range(len(self.pellets_by_distance[next_square])):
                if self.get_pellet_bit(state, self.pellets_by_distance[next_square][rank]):
                    return 1 / (1 + self.sorted_pellet_distances[next_square][rank])
            return 0.0
        return 1.0  # The bias feature.


class PacmanRewards(NamedTuple):
    step_reward: Annotated[float, Key("step_reward")] = 0.0
    pellet_reward: Annotated[float, Key("pellet_reward")] = 250.0
    ghost_reward: Annotated[float, Key("ghost_reward")] = -500.0


class PacmanWorld(World):
    """A maze with rewards for pellets. A collision with a ghost terminates, and so does the last pellet."""

    actions = tuple(ACTION_OFFSETS)
    physics: PacmanPhysics

    def __init__(
        self,
        name: str,
        squares: Array,
        weights: Mapping[str, float],
        is_continuing: bool,
        rewards: PacmanRewards,
    ) -> None:
        """Build the maze from `squares`, whose elements are #, P, G, . or _.

        `weights` maps the name of each feature in use to its initial weight.
        """
        self.name = name
        self.squares = squares
        self.initial_weights = dict(weights)
        self.rewards = rewards
        self.arrow_key_actions = {key: key for key in ("left", "right", "up", "down")}
        self.active_feature_count = len(weights)
        self.weight_count = len(weights)

        open_mask = squares != "#"
        self.square_indices = np.where(open_mask, np.cumsum(open_mask).reshape(squares.shape) - 1, WALL)
        self.square_coordinates = np.argwhere(open_mask)
        square_symbols = squares[open_mask]
        self.pellet_squares = np.flatnonzero(square_symbols == ".")

        square_count = len(square_symbols)
        pellet_count = len(self.pellet_squares)
        self.state_dimensions = BITMASK_INDEX + math.ceil(pellet_count / BITS_PER_WORD)
        self.state_count = square_count << pellet_count
        if self.state_count > MAX_TABULAR_STATES:
            self.size_limit_error = (
                f"{name} has {square_count} × 2^{pellet_count} states, too many for a table"
            )
            self.state_count = square_count
        self.physics = self._build_physics(square_symbols, is_continuing)

    def _build_physics(self, square_symbols: Array, is_continuing: bool) -> PacmanPhysics:
        padded_indices = np.pad(self.square_indices, 1, constant_values=WALL)
        neighbors_by_action = [
            padded_indices[tuple((self.square_coordinates + offset + 1).T)]
            for offset in ACTION_OFFSETS.values()
        ]
        next_squares = np.stack(neighbors_by_action, axis=1)
        ghost_mask = (square_symbols == "G").astype(int)
        pellet_mask = square_symbols == "."
        if "closeness" in self.initial_weights:
            pellet_order, distances = _sort_pellets_by_distance(next_squares, ghost_mask, self.pellet_squares)
        else:
            pellet_order = np.zeros((0, 0), np.int32)
            distances = np.zeros((0, 0))
        start_square = int(np.argmax(square_symbols == "P"))
        full_bitmask = (1 << len(self.pellet_squares)) - 1
        return PacmanPhysics(
            next_squares=next_squares,
            ghost_mask=ghost_mask,
            # WALL is −1, so it indexes the appended 0.
            nearby_ghost_counts=np.append(ghost_mask, 0)[next_squares].sum(axis=1),
            pellet_indices=np.where(pellet_mask, np.cumsum(pellet_mask) - 1, NO_PELLET),
            pellets_by_distance=pellet_order,
            sorted_pellet_distances=distances,
            feature_ids=np.array(
                [FEATURE_NAMES.index(feature_name) for feature_name in self.initial_weights]
            ),
            start_state=self._encode_state(start_square, full_bitmask),
            is_tabular=not self.size_limit_error,
            is_continuing=is_continuing,
            step_reward=self.rewards.step_reward,
            pellet_reward=self.rewards.pellet_reward,
            ghost_reward=self.rewards.ghost_reward,
        )

    def _encode_state(self, square: int, pellet_bitmask: int) -> Array:
        word_mask = (1 << BITS_PER_WORD) - 1
        word_count = self.state_dimensions - BITMASK_INDEX
        words = [pellet_bitmask >> (BITS_PER_WORD * index) & word_mask for index in range(word_count)]
        return np.array([square, pellet_bitmask.bit_count(), *words], float)

    def _decode_pellet_bitmask(self, state: Array) -> int:
        return sum(int(word) << (BITS_PER_WORD * index) for index, word in enumerate(state[BITMASK_INDEX:]))

    def get_default_settings(self, method_name: str) -> dict[str, Any]:
        defaults = {
            "method": "approximate-q",
            "steps": 4 * len(self.square_coordinates),
            "episodes": 300,
            "gamma": 0.8,
            "explore": "epsilon",
            "alpha": 0.01 if method_name == "approximate-q" else 0.2,
        }
        return defaults | validate_and_infer_exploration(self.settings)

    @cached_property
    def legal_mask(self) -> Array:
        square_count = len(self.square_coordinates)
        legal_by_square = (self.physics.next_squares != WALL) & (self.physics.ghost_mask == 0)[:, None]
        legal_mask = np.tile(legal_by_square, (self.state_count // square_count, 1))
        if self.physics.is_tabular and not self.physics.is_continuing:
            legal_mask[:square_count] = False  # These cells have no remaining pellet, so they are terminal.
        return legal_mask

    def get_cell_states(self, reference_state: Array) -> Array:
        if self.physics.is_tabular:
            bitmasks, squares = np.divmod(np.arange(self.state_count), len(self.square_coordinates))
            return np.column_stack([squares, np.bitwise_count(bitmasks), bitmasks]).astype(float)
        reference_bitmask = self._decode_pellet_bitmask(reference_state)
        states = []
        for square, pellet_index in enumerate(self.physics.pellet_indices.tolist()):
            eaten_bit = 0 if pellet_index == NO_PELLET else 1 << pellet_index
            states.append(self._encode_state(square, reference_bitmask & ~eaten_bit))
        return np.array(states)

    def cell_name(self, cell: int) -> str:
        pellet_bitmask, square = divmod(int(cell), len(self.square_coordinates))
        if not self.physics.is_tabular:
            pellet_bitmask = self._decode_pellet_bitmask(self.start_state)
        return self._format_state_name(square, pellet_bitmask)

    def get_state_name(self, state: Array) -> str:
        return self._format_state_name(int(state[SQUARE_INDEX]), self._decode_pellet_bitmask(state))

    def _format_state_name(self, square: int, pellet_bitmask: int) -> str:
        """Return "row,column", followed by `pellet_bitmask` in hex once a pellet is eaten, as in "1,2:5"."""
        row, column = self.square_coordinates[square]
        if pellet_bitmask.bit_count() == len(self.pellet_squares):
            return f"{row},{column}"
        return f"{row},{column}:{pellet_bitmask:x}"

    def parse_state(self, name: str) -> Array:
        try:
            square, pellet_bitmask = self._parse_state_name(name)
        except (ValueError, IndexError):
            example = self.get_state_name(self.start_state)
            raise BadInput(f"{name[:60]!r} is not a state of {self.name}, such as {example}") from None
        return self._encode_state(square, pellet_bitmask)

    def _parse_state_name(self, name: str) -> tuple[int, int]:
        """Invert `_format_state_name`. Raise ValueError or IndexError if `name` is not a valid state."""
        coordinate_text, _, bitmask_text = name.partition(":")
        row, column = map(int, coordinate_text.split(","))
        if min(row, column) < 0 or self.square_indices[row, column] == WALL:
            raise ValueError(f"square {row},{column} is a wall or is outside the maze")
        pellet_bitmask = (
            int(bitmask_text, 16) if bitmask_text else self._decode_pellet_bitmask(self.start_state)
        )
        if not 0 <= pellet_bitmask < 1 << len(self.pellet_squares):
            raise ValueError(f"pellet bitmask {pellet_bitmask:x} is out of range")
        return self.square_indices[row, column], pellet_bitmask

    def get_feature_name(self, index: int) -> str:
        return list(self.initial_weights)[index]

    def get_feature_summands(self, state: Array, action: int, index: int) -> tuple[int, ...]:
        if self.physics.feature_ids[index] != GHOSTS_FEATURE:
            return ()
        square = int(state[SQUARE_INDEX])
        ghost_counts = self.physics.count_ghosts(square, self.physics.next_squares[square, action])
        return tuple(map(int, ghost_counts))

    def describe_unexpected_transition(self, state: Array, action: int, next_state: Array) -> str:
        if self.physics.ghost_mask[int(next_state[SQUARE_INDEX])]:
            return "A ghost caught him."
        if next_state[PELLET_COUNT_INDEX] < state[PELLET_COUNT_INDEX]:
            return "He ate a pellet, so the map now shows the values without it."
        return ""

    def create_initial_weights(self, initial_q: float) -> Array:
        return np.array(list(self.initial_weights.values()), float)

    def find_goal_step(self, states: Array, actions: Array, rewards: Array) -> int | None:
        goal_steps = np.flatnonzero(states[:, PELLET_COUNT_INDEX] == 0)
        return int(goal_steps[0]) if len(goal_steps) else None

    def get_layout(self, state: Array) -> GridLayout:
        pellet_bitmask = self._decode_pellet_bitmask(state)
        markers = {}
        for pellet_index, square in enumerate(self.pellet_squares):
            if pellet_bitmask >> pellet_index & 1:
                markers[tuple(self.square_coordinates[square])] = SquareMarker("pellet", "•")
        for coordinates in self.square_coordinates[self.physics.ghost_mask > 0]:
            markers[tuple(coordinates)] = SquareMarker("ghost", "Ω")

        square_cells = np.arange(len(self.square_coordinates))
        if self.physics.is_tabular:
            # A square displays the state with Pacman on it, in which the pellet of that square is eaten.
            pellet_indices = self.physics.pellet_indices
            eaten_bits = np.where(pellet_indices == NO_PELLET, 0, 1 << pellet_indices.clip(0))
            square_cells += (pellet_bitmask & ~eaten_bits) * len(square_cells)
        row, column = self.square_coordinates[int(state[SQUARE_INDEX])].tolist()
        return GridLayout(
            cells=np.append(square_cells, WALL)[self.square_indices],
            markers=markers,
            agent_square=(row, column),
            agent_sprite="pacman",
            caption=f"values with {format_count(int(state[PELLET_COUNT_INDEX]), 'pellet')} left",
        )


def _sort_pellets_by_distance(
    next_squares: Array, ghost_mask: Array, pellet_squares: Array
) -> tuple[Array, Array]:
    """Return for each square the pellets sorted by shortest ghost-free path, and those path lengths."""
    from scipy.sparse import csgraph, csr_array

    square_count = len(next_squares)
    origins, actions = np.nonzero((next_squares != WALL) & (ghost_mask == 0)[:, None])
    # The edges are reversed, so that one search from each pellet gives the distances from all squares.
    reversed_graph = csr_array(
        (np.ones(len(origins)), (next_squares[origins, actions], origins)), shape=(square_count, square_count)
    )
    distances = csgraph.dijkstra(reversed_graph, indices=pellet_squares, unweighted=True).T
    pellet_order = np.argsort(distances, axis=1, kind="stable")
    sorted_distances = np.take_along_axis(distances, pellet_order, axis=1)
    return pellet_order.astype(np.int32, order="C"), sorted_distances.astype(float, order="C")
