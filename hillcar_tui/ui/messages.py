"""Messages that any thread may post to the app."""

from collections.abc import Hashable
from dataclasses import dataclass

from textual.message import Message

from hillcar_tui.simulation.session_snapshot import SessionSnapshot


@dataclass
class SnapshotReady(Message):
    """The worker has a new snapshot, which includes the effect of every job up to `job_id`."""

    snapshot: SessionSnapshot
    job_id: int

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, SnapshotReady)


class RepaintRequested(Message):
    """State that is displayed, other than the snapshot, has changed."""

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, RepaintRequested)


@dataclass
class ResultReady(Message):
    """A background computation has finished."""

    group: str
    key: Hashable
    result: object


@dataclass
class ProgressReported(Message):
    """A slow job has described its current stage."""

    description: str


@dataclass
class SessionFailed(Message):
    """The worker thread has stopped with an unexpected exception."""

    error: Exception
