"""The artifacts that a student's file may contain: trajectories, Q-tables and update logs."""

from typing import NamedTuple

from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.q_table.world_mismatch import WorldTable
from hillcar_tui.checking.trajectory.interval_tracking import SubmittedTrajectory
from hillcar_tui.checking.updates.logs import CarLog, TransitionLog

Submission = SubmittedTrajectory | SubmittedQTable | WorldTable | CarLog | TransitionLog
NAME_SEPARATOR = ", "


class ParseCandidate(NamedTuple):
    """One possible parse of an artifact."""

    submission: Submission
    assumptions: tuple[str, ...] = ()
    """Sentences that state what this parse assumes beyond the file's content."""


class Artifact(NamedTuple):
    """One trajectory, table or log."""

    name: str
    """The name of its sheet, or its variables joined by NAME_SEPARATOR. Empty if it is the whole file."""
    candidates: list[ParseCandidate]
    """Its possible parses, the most likely first."""
    is_auxiliary: bool = False
    """Whether it may be derived from the file's Q-table, as `Q_scaled` beside `Q` may be."""

    @property
    def variable_names(self) -> list[str]:
        return self.name.split(NAME_SEPARATOR)

    @property
    def submission_type(self) -> type[Submission]:
        return type(self.candidates[0].submission)
