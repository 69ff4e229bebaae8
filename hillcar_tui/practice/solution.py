"""The solution to a lesson's question, and parsers for the states and actions in a quantity's name."""

from collections.abc import Sequence
from typing import NamedTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.worlds.world import World
from hillcar_tui.practice.quantity_keys import QuantityKey
from hillcar_tui.practice.question import Question
from hillcar_tui.simulation.simulation import Simulation


class Solution(NamedTuple):
    question: Question
    run: Simulation
    """The run, at the tick that computes the answer. It is shared, so copy it before changing it."""
    unanswered_tick: int = 0
    """The tick to show while the question is unanswered."""
    should_show_table: bool = False
    """Whether the table at that tick is needed, and does not reveal the answer."""
    key: QuantityKey | None = None
    """The requested quantity, or None if no other question's solution can show it."""
    related_keys: Sequence[QuantityKey] = ()
    """The quantities that the question's solution lines, hints and known values may show."""
    initial_value: float | None = None
    """The value before any update, if the quantity is an entry of the run's table."""


def parse_cell_index(world: World, name: str) -> int:
    return int(world.physics.get_cell(world.parse_state(name.strip())))


def parse_state_action(world: World, text: str) -> tuple[int, int]:
    """Parse `text` as "state, action". A state name may contain commas, so split at the last one."""
    state_name, comma, action_name = text.rpartition(",")
    if not comma:
        raise BadInput(f"the arguments must be 'state, action', got {text[:40]!r}")
    return parse_cell_index(world, state_name), world.get_action_index(action_name)
