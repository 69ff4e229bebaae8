"""The layouts that a world can declare. They are plain data, which the views render."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_number, format_signed_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.axis import GridAxis

WALL = -1
"""The cell index of a square that has no state."""
END_NODE = -1
"""The graph node for a termination that is not a named state."""
ARROW_KEY_OFFSETS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""The (row, column) offset of each arrow key on a grid."""
Square = tuple[int, int]
"""A (row, column) position, from the top left."""
NO_SQUARE = (-1, -1)


class CarLayout(NamedTuple):
    """A car on a track of height sin(3x), whose table is a plane over position and velocity."""

    x: GridAxis
    xdot: GridAxis
    controls: tuple[int, ...]
    """The control u of each action."""
    goal_x: float
    state: Array


class SquareMarker(NamedTuple):
    """The label that is drawn on one square of a grid."""

    kind: Literal["name", "good", "bad", "end", "trap", "ladder", "slide", "ghost", "pellet"]
    text: str


class GridEdge(NamedTuple):
    """A transition between adjacent squares that has its own reward, or is one-way."""

    origin: Square
    target: Square
    reward: float | None
    is_one_way: bool


@dataclass(frozen=True)
class GridLayout:
    """A grid of squares, each of which displays one cell of the table."""

    cells: Array
    """The cell index at each square, or WALL."""
    markers: Mapping[Square, SquareMarker]
    agent_square: Square = (0, 0)
    agent_sprite: Literal["agent", "pacman", "taxi"] = "agent"
    caption: str = ""
    right_walls: Sequence[Square] = ()
    """The squares whose right side cannot be crossed."""
    edges: Sequence[GridEdge] = ()
    column_winds: Sequence[int] = ()
    """The rows by which the wind lifts a move out of each column. It is inferred, and so is never stored."""


class TransitionEdge(NamedTuple):
    """One outcome of an action, as an edge of a `GraphLayout`."""

    origin: int
    action: int
    target: int
    probability: float
    reward: float

    @property
    def labels(self) -> tuple[str, str]:
        """The probability label, which is empty for 1, and the reward label, which is empty for 0."""
        probability_label = ""
        if self.probability < 1:
            is_near_bound = min(self.probability, 1 - self.probability) < 0.1
            decimals = 1 if is_near_bound else 0
            probability_label = f"{format_number(100 * self.probability, decimals)}%"
        reward_label = format_signed_number(self.reward) if self.reward else ""
        return probability_label, reward_label


class GraphLayout(NamedTuple):
    """A state diagram for a small MDP, with one edge per outcome."""

    node_order: tuple[int, ...]
    """The states and any END_NODE, in an order that keeps the edges short."""
    edges: tuple[TransitionEdge, ...]

    @property
    def cells(self) -> Array:
        return np.array([self.node_order])


class StateComponent(NamedTuple):
    """One component of the state names, such as the player's sum, with its values in ascending order."""

    name: str
    labels: Sequence[str]


class NumberLineLayout(NamedTuple):
    """A layout for states whose names are numbers."""

    cells: Array
    """The cells as one row, in ascending order of their names."""
    component: StateComponent


class LatticeLayout(NamedTuple):
    """A layout for states whose names are pairs of numbers, with a panel per value of any third component."""

    cells: Array
    """The cells of all panels, concatenated horizontally. `vertical_component` increases upwards."""
    vertical_component: StateComponent
    horizontal_component: StateComponent
    panel_titles: Sequence[str]

    @property
    def panels(self) -> list[Array]:
        return np.hsplit(self.cells, len(self.panel_titles))


class ListLayout(NamedTuple):
    """A layout for states whose names imply no coordinates."""

    cells: Array
    """The cells as one column."""


TabularLayout = GridLayout | GraphLayout | NumberLineLayout | LatticeLayout | ListLayout
WorldLayout = CarLayout | TabularLayout
