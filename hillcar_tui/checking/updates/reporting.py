"""Formats a diagnosis of updates as a Finding, with the run configuration that displays them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis, format_diagnosis
from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.updates.rule_verification import (
    AT_GOAL,
    LAST_STEP,
    TERMINAL,
    LoggedTransition,
    RuleVerifier,
)
from hillcar_tui.common.formatting import format_count, format_distinct_numbers
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.logged_updates import LoggedUpdates
from hillcar_tui.core.recording import Recording
from hillcar_tui.simulation.run_config import RunConfig, UpdateLogConfig

END_FLAG_DESCRIPTIONS = {AT_GOAL: "at the goal", LAST_STEP: "at an episode's last step"}


class WriteSite(NamedTuple):
    """An assignment statement in a traced script."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}  {self.text}"


def create_finding(
    diagnosis: Diagnosis[RuleVerifier],
    title: str,
    sites: Sequence[WriteSite] = (),
    site_indices: Array | None = None,
    is_running: bool = False,
) -> Finding:
    """Format `diagnosis`. For a script, `sites[site_indices[n]]` is the statement that wrote update n."""
    verifier = diagnosis.evidence
    update_number = diagnosis.first_wrong_update
    config = _create_log_config(diagnosis, title, sites, site_indices, is_running)
    recording = config.recording
    assert recording is not None

    details: dict[str, object] = {"updates": verifier.values.update_count}
    line_number = None
    location_lines = []
    if update_number and site_indices is not None:
        site = sites[site_indices[update_number - 1]]
        line_number = site.line
        details["source"] = str(site)
    if update_number and (mismatch := _find_mismatched_values(config, update_number)):
        details["yours"], details["right"] = mismatch
        actual_text, expected_text = format_distinct_numbers(*mismatch)
        position = _format_update_position(recording, update_number)
        label = "wrong one" if diagnosis.verdict == "wrong" else "that differs"
        location_lines.append(
            f"Update {update_number:,} ({position}) is the first {label}: "
            f"yours is {actual_text}, and ours is {expected_text}."
        )

    context_lines = [_describe_assumptions(verifier, recording)]
    if verifier.source.interpretation is not None:
        details["reading"] = str(verifier.source.interpretation)
        expected_episode_count = verifier.config.settings.episodes
        if (
            recording.episode_count < expected_episode_count
            and diagnosis.verdict == "right"
            and not is_running
        ):
            context_lines.append(
                f"That is {format_count(recording.episode_count, 'episode')}, "
                f"where a whole training has {expected_episode_count:,}."
            )

    finding = format_diagnosis(diagnosis, location_lines=location_lines, context_lines=context_lines)
    updates = replace(
        config.updates,
        verdict=diagnosis.verdict,
        verdict_lines=finding.lines,
        first_mismatch_number=update_number or 0,
    )
    return replace(finding, config=replace(config, updates=updates), line=line_number, details=details)


def create_empty_log_config(
    config: RunConfig, title: str, verdict: str, lines: Sequence[str], is_running: bool
) -> UpdateLogConfig:
    """Return the configuration of a run that has no updates and only displays `lines`."""
    empty_column = np.zeros(0, np.int64)
    updates = LoggedUpdates(
        title=title,
        verdict=verdict,
        verdict_lines=lines,
        is_running=is_running,
        cells=empty_column,
        next_cells=empty_column,
        new_values=empty_column,
        tolerances=empty_column,
        source_indices=empty_column,
        reset_mask=empty_column,
    )
    recording = Recording(
        states=np.zeros((0, 2)),
        state_indices=empty_column,
        actions=empty_column,
        rewards=empty_column,
        next_state_indices=empty_column,
        terminal_mask=empty_column,
        episode_end_mask=empty_column,
    )
    return UpdateLogConfig.from_config(replace(config, recording=recording), updates)


def _find_mismatched_values(config: RunConfig, update_number: int) -> tuple[float, float] | None:
    """Return the actual and the expected value of update `update_number`, counted from 1.

    Return None if they match, or if the transitions could not be reconstructed up to that update.
    """
    run = config.create_process()
    run.advance_ticks(update_number)
    if run.tick != update_number:
        return None
    step = run.explain_last_update().step
    if step is None or step.logged_value is None or step.logged_value.is_match:
        return None
    return step.logged_value.new_value, step.update.new


def _format_update_position(recording: Recording, update_number: int) -> str:
    previous_episode_ends = np.flatnonzero(recording.episode_end_mask[: update_number - 1]) + 1
    episode_number = len(previous_episode_ends) + 1
    step_number = update_number - previous_episode_ends.max(initial=0)
    return f"episode {episode_number:,}, step {step_number}"


def _describe_assumptions(verifier: RuleVerifier, recording: Recording) -> str:
    settings = verifier.config.settings
    source = verifier.source
    assumptions = [f"α = {settings.alpha}, γ = {settings.gamma:g}"]
    if source.interpretation is not None:
        assumptions.append(f"a {settings.bins} grid: {source.interpretation}")
        if recording.episode_count > 1:
            assumptions.append(f"episodes of {format_count(recording.max_episode_length, 'step')}")
    for flag, description in END_FLAG_DESCRIPTIONS.items():
        if verifier.terminal_flags & flag:
            assumptions.append(f"no future {description}")
    if source.description is not None:
        assumptions.append(source.description)
    return f"Read with {'; '.join(assumptions)}."


def _create_log_config(
    diagnosis: Diagnosis[RuleVerifier],
    title: str,
    sites: Sequence[WriteSite],
    site_indices: Array | None,
    is_running: bool,
) -> UpdateLogConfig:
    """Return the configuration of a run that displays each update whose transition is known."""
    verifier = diagnosis.evidence
    source = verifier.source
    values = verifier.values
    update_count = min(source.extend_transitions(values.update_count), values.update_count)
    is_incomplete = is_running and update_count == values.update_count

    states, raw_columns = source.to_arrays()
    column_types = LoggedTransition.__annotations__.values()
    columns = (
        column[:update_count].astype(column_type)
        for column, column_type in zip(raw_columns, column_types, strict=True)
    )
    cells, actions, rewards, _, next_cells, start_mask, end_flags, state_indices, next_state_indices, _ = (
        columns
    )
    episode_end_mask = np.ones(update_count, bool)
    episode_end_mask[:-1] = start_mask[1:]
    if is_incomplete:
        episode_end_mask[-1:] = (end_flags[-1:] & LAST_STEP) > 0
    recording = Recording(
        states=states,
        state_indices=state_indices,
        actions=actions,
        rewards=rewards,
        next_state_indices=next_state_indices,
        terminal_mask=(end_flags & (verifier.terminal_flags | TERMINAL)) > 0,
        episode_end_mask=episode_end_mask,
    )

    reset_mask = np.zeros(update_count, bool)
    for reset in verifier.resets:
        if (diagnosis.first_wrong_update or 0) <= reset.episode_start_index < update_count:
            reset_mask[reset.episode_start_index] = True
    if site_indices is None:
        site_indices = np.zeros(update_count, np.int64)
    updates = LoggedUpdates(
        title=title,
        cells=cells,
        next_cells=next_cells,
        new_values=np.array(values.new_values[:update_count]),
        tolerances=np.array(values.tolerances[:update_count]),
        source_indices=site_indices[:update_count],
        reset_mask=reset_mask,
        source_lines=[str(site) for site in sites] or [""],
        interpretation_fields=source.interpretation or (),
        has_illegal_action_entries=source.has_illegal_action_entries,
        is_running=is_incomplete,
    )

    overrides = dict(verifier.config.overrides)
    if source.interpretation is not None:
        overrides["dynamics"] = "grid" if source.interpretation.is_snapped else "real"
    config = RunConfig.from_overrides(verifier.config.base_world, overrides, recording)
    return UpdateLogConfig.from_config(config, updates)
