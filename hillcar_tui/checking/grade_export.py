"""Writes the findings of `hillcar check` as a CSV file."""

from collections.abc import Iterable
from pathlib import Path

from hillcar_tui.checking.finding import Finding
from hillcar_tui.formats.csv_writer import write_csv
from hillcar_tui.formats.printable_text import replace_unprintable

HEADER = ("file", "verdict", "mistake", "first_wrong_step", "return", "goal_step", "cause")


def write_grades(path: Path, findings: Iterable[Finding]) -> None:
    """Write one row for each checked file."""
    write_csv(path, HEADER, map(_create_row, findings))


def _create_row(finding: Finding) -> list[object]:
    episode_return = None
    goal_step = None
    if finding.episode is not None:
        episode_return = float(finding.episode.total)
        goal_step = finding.episode.goal_step
    return [
        replace_unprintable(finding.file),
        finding.verdict,
        finding.mistake,
        finding.first_wrong_step,
        episode_return,
        goal_step,
        replace_unprintable(finding.cause or ""),
    ]
