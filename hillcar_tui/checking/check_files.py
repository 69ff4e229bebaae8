"""Checks a student's files against a run configuration."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.q_table.checker import check_table
from hillcar_tui.checking.q_table.world_mismatch import WorldTable, check_world_table
from hillcar_tui.checking.readers.artifact import Artifact, Submission
from hillcar_tui.checking.readers.log_instructions import format_log_instructions
from hillcar_tui.checking.readers.reader import MAX_LISTED_NAMES, SubmissionContents, SubmissionReader
from hillcar_tui.checking.trajectory.checker import check_trajectory
from hillcar_tui.checking.trajectory.interval_tracking import SubmittedTrajectory
from hillcar_tui.checking.updates.logged_run import create_logged_run
from hillcar_tui.checking.updates.logs import CarLog, TransitionLog, check_log
from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation

VERDICTS_BY_SEVERITY = ("wrong", "unreadable", "unrecognised", "right")
SUBMISSION_LABELS = {
    SubmittedTrajectory: "trajectory",
    SubmittedQTable: "Q-table",
    WorldTable: "Q-table",
    CarLog: "update log",
    TransitionLog: "update log",
}
MAX_ERROR_LENGTH = 80


class ArtifactResult(NamedTuple):
    artifact: Artifact
    finding: Finding


def list_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` without duplicates, with each directory replaced by the non-hidden files below it."""
    file_paths = []
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            file_paths += _list_directory_files(path)
        else:
            file_paths.append(path)
    return list(dict.fromkeys(file_paths))


def _list_directory_files(root_directory: Path) -> list[Path]:
    """Return the non-hidden files below `root_directory`, sorted.

    A directory that cannot be opened is included, so that it is reported as unreadable.
    """
    file_paths = []
    errors: list[OSError] = []
    for directory, subdirectory_names, file_names in os.walk(root_directory, onerror=errors.append):
        subdirectory_names[:] = [name for name in subdirectory_names if not name.startswith(".")]
        for name in file_names:
            path = Path(directory, name)
            # Reading a named pipe would block indefinitely.
            is_special_file = not os.path.isfile(path) and os.path.exists(path)  # noqa: PTH110, PTH113
            if not name.startswith(".") and not is_special_file:
                file_paths.append(path)
    unreadable_directories = [Path(error.filename) for error in errors]
    return sorted(file_paths + unreadable_directories)


def check_files(paths: Iterable[Path], config: RunConfig, is_world_explicit: bool) -> Iterator[Finding]:
    """Yield one finding for each of `paths`."""
    for path in paths:
        try:
            yield check_file(path, config, is_world_explicit)
        except Exception as error:  # An unexpected error in one file must not abort the batch.
            description = f"{type(error).__name__}: {str(error)[:MAX_ERROR_LENGTH]}"
            yield _create_unreadable_finding(path, f"could not be checked ({description})")


def check_file(path: Path, config: RunConfig, is_world_explicit: bool = False) -> Finding:
    """Check every artifact in the file at `path`, and return the most severe finding."""
    try:
        contents = SubmissionReader(path, config, is_world_explicit).read_contents()
    except BadInput as error:
        return _create_unreadable_finding(path, str(error))

    results = []
    for artifact in contents.artifacts:
        finding = _check_artifact(path, artifact, config)
        # An auxiliary array that fits neither correct code nor a known mistake is probably not a Q-table.
        if not artifact.is_auxiliary or finding.ok or finding.mistake is not None:
            results.append(ArtifactResult(artifact, finding))
    results.sort(key=lambda result: VERDICTS_BY_SEVERITY.index(result.finding.verdict))

    worst_artifact, worst_finding = results[0]
    lines = worst_finding.lines
    details = worst_finding.details
    if worst_artifact.name:
        lines = [*_format_results(results), *_format_unchecked_names(contents, results)]
        verdicts = [{"name": artifact.name, "verdict": finding.verdict} for artifact, finding in results]
        details = details | {"pieces": verdicts}
    if _should_suggest_log(results):
        lines = [*lines, *format_log_instructions(path)]
    return replace(worst_finding, lines=lines, details=details, file=str(path))


def _should_suggest_log(results: list[ArtifactResult]) -> bool:
    """Return whether the first of `results` is a Q-table that did not pass, and none is an update log."""
    worst_artifact, worst_finding = results[0]
    return (
        worst_artifact.submission_type is SubmittedQTable
        and worst_finding.verdict in ("wrong", "unrecognised")
        and not any(result.artifact.submission_type in (CarLog, TransitionLog) for result in results)
    )


def _create_unreadable_finding(path: Path, message: str) -> Finding:
    cause = message.removeprefix(str(path)).lstrip(":, ")
    if not message.startswith(str(path)):
        message = f"{path}: {message}"
    return Finding("unreadable", [message], cause=cause, file=str(path))


def _check_artifact(path: Path, artifact: Artifact, config: RunConfig) -> Finding:
    """Return the finding of the most likely candidate, unless another passes or matches a known mistake."""
    findings = []
    for submission, assumptions in artifact.candidates:
        try:
            finding = _check_submission(submission, config)
        except BadInput as error:
            prefix = f"{artifact.name}: " if artifact.name else ""
            return _create_unreadable_finding(path, f"{prefix}{error}")
        findings.append(replace(finding, lines=[*finding.lines, *assumptions]))
        if finding.ok:
            break
    return max(findings, key=lambda finding: (finding.ok, finding.mistake is not None))


def _check_submission(submission: Submission, config: RunConfig) -> Finding:
    if isinstance(submission, TransitionLog):
        if submission.world is not config.world:
            config = RunConfig.from_overrides(submission.world, config.overrides)
        return check_log(submission, config)
    if isinstance(submission, WorldTable):
        return check_world_table(submission)
    if config.base_world is not HILL:
        raise BadInput(f"world must be hill to check a car's data, got {config.world.name}")
    if isinstance(submission, CarLog):
        return check_log(submission, config)
    if isinstance(submission, SubmittedQTable):
        return check_table(submission, config)
    return check_trajectory(submission, config)


def _describe_artifact(artifact: Artifact) -> str:
    return f"the {SUBMISSION_LABELS[artifact.submission_type]} in {artifact.name}"


def _format_results(results: list[ArtifactResult]) -> list[str]:
    worst_result, *other_results = results
    lines = [*worst_result.finding.lines, f"That is {_describe_artifact(worst_result.artifact)}."]
    for artifact, finding in other_results:
        lines += ["", f"Also checked, {_describe_artifact(artifact)}:", *finding.lines]
    return lines


def _format_unchecked_names(contents: SubmissionContents, results: list[ArtifactResult]) -> list[str]:
    """Return the lines that list the variables or sheets of `contents` which are not in `results`."""
    checked_names = set()
    for artifact, _ in results:
        checked_names.add(artifact.name)
        checked_names.update(artifact.variable_names)
    unchecked_names = [name for name in contents.names if name and name not in checked_names]

    lines = []
    if unchecked_names:
        names_text = ", ".join(unchecked_names[:MAX_LISTED_NAMES])
        if len(unchecked_names) > MAX_LISTED_NAMES:
            names_text += f" and {len(unchecked_names) - MAX_LISTED_NAMES} more"
        lines.append(f"Not checked: {names_text}.")
    if contents.unreadable_variable_hint:
        lines.append(f"Left out: {contents.unreadable_variable_hint}.")
    return lines


def create_reference_run(finding: Finding) -> Simulation:
    """Return the run on which the app overlays the submission of `finding`.

    For an update log, the run replays the log. For a Q-table, it is trained with the same settings. For a
    trajectory, it applies the submitted actions to the reference dynamics.
    """
    config = finding.config
    if config is not None and config.is_read_only:
        return create_logged_run(config)
    if config is not None and finding.tables is not None:
        run = Simulation(config)
        run.train()
        return run
    if config is not None and finding.episode is not None:
        dynamics = "grid" if finding.is_snapped else "real"
        run = Simulation(config.derive_config({"method": Settings.method, "dynamics": dynamics}))
        run.drive(" ".join(run.world.actions[action] for action in finding.episode.actions))
        return run
    raise BadInput(finding.lines[0])
