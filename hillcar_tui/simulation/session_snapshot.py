"""The immutable state that the session publishes and the views read."""

from dataclasses import dataclass
from typing import Literal

from hillcar_tui.core.episode import Episode
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.simulation.analysis.first_actions import FirstActionResult
from hillcar_tui.simulation.analysis.provenance import PastTables
from hillcar_tui.simulation.snapshot import RunSnapshot

Activity = Literal["paused", "playing", "training"]


@dataclass(frozen=True)
class SessionSnapshot:
    """A snapshot of the displayed run, with the animation state and the notice."""

    run: RunSnapshot
    activity: Activity = "paused"
    greedy_episode: Episode | None = None
    """The prefix of the greedy episode that is displayed instead of the current episode."""
    is_greedy_episode_complete: bool = True
    """Whether `greedy_episode` is the whole episode, so that its summary may be displayed."""
    first_action_results: tuple[FirstActionResult, ...] = ()
    """The first actions being compared, if any. The first result's episode is `greedy_episode`."""
    speed: float = 1.0
    metric: str = "return"
    """The metric of the learning curve."""
    notice: str = ""
    value_range: tuple[Tables, Tables] | None = None
    """The minimum and maximum tables that training will reach, which fix the colour scale."""
    past_tables: PastTables | None = None
    traced_entry: TableEntry | None = None
