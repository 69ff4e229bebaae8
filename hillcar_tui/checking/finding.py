"""The result of checking a student's submission."""

from dataclasses import dataclass, field
from typing import Literal

from hillcar_tui.core.episode import Episode
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.simulation.run_config import RunConfig

Verdict = Literal["right", "wrong", "unrecognised", "unreadable"]


@dataclass(frozen=True)
class Finding:
    """The verdict on a submission, with its reasons."""

    verdict: Verdict
    lines: list[str]
    """The headline, followed by the evidence and the assumptions."""
    config: RunConfig | None = None
    """The run configuration that fits the submission."""
    mistake: str | None = None
    """The key in MISTAKES of the known mistake that explains the submission."""
    cause: str | None = None
    """A clause that justifies `verdict`, or None if `verdict` is "right"."""
    first_wrong_step: int | None = None
    line: int | None = None
    """The number of the line at which a watched script made a wrong update or failed."""
    file: str = ""
    details: dict[str, object] = field(default_factory=dict)
    """Additional keys for the JSON output."""
    episode: Episode | None = None
    """The submitted episode, which the app overlays on the reference run."""
    tables: Tables | None = None
    is_snapped: bool = False
    """Whether the state in `episode` is snapped to the grid after each step."""

    @property
    def ok(self) -> bool:
        return self.verdict == "right"
