"""A checker's conclusion, and its formatting as a Finding."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from hillcar_tui.checking.finding import Finding, Verdict

Evidence = TypeVar("Evidence")


class Diagnosis(NamedTuple, Generic[Evidence]):
    verdict: Verdict
    evidence: Evidence
    """The interpretation of the submission that fits it best."""
    cause: str
    """A clause that justifies `verdict`."""
    mistake: str | None = None
    """The key in MISTAKES of the known mistake that explains the submission."""
    first_wrong_update: int | None = None
    """The number of the first wrong update, counted from 1."""
    reasons: Sequence[str] = ()
    """Sentences that follow the headline."""
    deciding_settings: tuple[str, ...] = ()
    """The assumed settings whose values would turn "unrecognised" into a verdict."""

    @property
    def summary(self) -> str:
        if self.mistake is None:
            return self.cause
        return f"{self.cause} ({self.mistake})"


def format_diagnosis(
    diagnosis: Diagnosis[Evidence],
    *,
    subject: str | None = None,
    location_lines: Sequence[str] = (),
    context_lines: Sequence[str] = (),
) -> Finding:
    """Return a Finding whose lines are the headline, `location_lines`, the reasons and `context_lines`.

    `subject`, such as "Your table", starts the headline.
    """
    prefix = diagnosis.verdict.capitalize()
    if subject is not None:
        prefix = f"{subject} is {diagnosis.verdict}"
    return Finding(
        verdict=diagnosis.verdict,
        lines=[f"{prefix}: {diagnosis.summary}.", *location_lines, *diagnosis.reasons, *context_lines],
        mistake=diagnosis.mistake,
        cause=None if diagnosis.verdict == "right" else diagnosis.cause,
        first_wrong_step=diagnosis.first_wrong_update,
    )
