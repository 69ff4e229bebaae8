"""Restores the user's position in the run after a rewind or a trace of a cell's value."""

from typing import NamedTuple

from hillcar_tui.core.episode import Episode
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.simulation import Simulation


class RunPosition(NamedTuple):
    run: Simulation
    tick: int
    greedy_episode: Episode | None


class InspectionStack:
    """The position at which each open inspection began. The methods run as jobs on the worker thread."""

    def __init__(self) -> None:
        self._positions: list[RunPosition] = []

    def push_position(self, session: Session) -> None:
        session.pause_animation()
        run = session.active_run
        self._positions.append(RunPosition(run, run.tick, session.greedy_episode))

    def restore_last_position(self, session: Session) -> None:
        _restore_position(session, self._positions.pop())

    def restore_first_position(self, session: Session) -> None:
        """Close every inspection, and return to where the outermost one began."""
        _restore_position(session, self._positions[0])
        self._positions.clear()

    def merge_positions(self, session: Session) -> None:
        """Continue as one inspection that began where the outermost one did."""
        del self._positions[1:]

    def discard_positions(self, session: Session) -> None:
        """Close every inspection, and stay at the current tick."""
        self._positions.clear()
        session.notify_if_rewound()


def _restore_position(session: Session, position: RunPosition) -> None:
    if session.active_run is not position.run:  # An edit of a watched file has replaced the run.
        return
    if position.run.tick != position.tick:
        session.stop_animation().seek(position.tick)
    session.traced_entry = None
    session.display_greedy_episode(position.greedy_episode)
