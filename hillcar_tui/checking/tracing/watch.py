"""Runs a student's script once, and checks its updates as they arrive."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.tracing.failure import FailureKind, ScriptFailure, create_exception_failure
from hillcar_tui.checking.tracing.script_process import (
    MAX_WRITE_COUNT,
    ScriptProcess,
    TraceMessage,
    WatchOptions,
)
from hillcar_tui.checking.tracing.supervisor import INTERRUPT_TIMEOUT_SECONDS
from hillcar_tui.checking.updates.reporting import WriteSite, create_empty_log_config
from hillcar_tui.checking.updates.write_trace import HILL_ONLY_ADVICE, TraceResult, WriteTrace
from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.simulation.run_config import RunConfig, UpdateLogConfig

FIRST_WRITE_TIMEOUT_SECONDS = 10.0
TOTAL_TIMEOUT_SECONDS = 120.0
"""Both timeouts apply only without the app, and `--timeout` replaces both."""
RECEIVE_TIMEOUT_SECONDS = 0.05
MIN_REPORT_INTERVAL_SECONDS = 0.4
NO_UPDATE_ADVICE = (
    "watch judges Q-learning on the hill, and looks for a statement such as Q[i, j, a] = ... that writes one "
    "entry of an array, a list or a dict"
)


class ScriptWatcher:
    """One traced run of a script. The constructor starts it."""

    def __init__(self, options: WatchOptions, config: RunConfig) -> None:
        if config.base_world is not HILL:
            raise BadInput(f"world must be hill for watch, got {config.world.name}; check an update log")
        config.get_reference_rule()  # Reject an unsupported method before the script starts.
        self.options = options
        self.trace = WriteTrace(config, options.script_path.name)
        self.source_paths = [options.script_path]
        """The script, and the student's modules that it has imported."""
        self._script_name = options.script_path.name
        self._cancel_event = threading.Event()
        self._process = ScriptProcess(options, config.world.state_count)
        self._failure: ScriptFailure | None = None
        self._final_tables: dict[str, object] = {}
        self._is_tracing = True

    def create_rerun(self) -> "ScriptWatcher":
        return ScriptWatcher(self.options, self.trace.config)

    def interrupt_script(self) -> None:
        """Interrupt the script if it is still running. This does not wait for its exit."""
        self._cancel_event.set()
        self._process.send_interrupt()

    def stop_script(self) -> None:
        """Interrupt the script, and wait until it has exited."""
        self.interrupt_script()
        self._process.stop_script()

    def describe_interruption(self, reason: str = "") -> str | None:
        """Return a message on how the script was stopped, or None if it exited by itself."""
        if not self._process.was_interrupted:
            return None
        description = f"{self._script_name} was stopped {reason}".rstrip()
        if self._process.was_killed:
            return (
                f"{description}: it was killed {INTERRUPT_TIMEOUT_SECONDS:g} s after an interrupt that did "
                "not end it, so its files may be incomplete"
            )
        return f"{description}: it was interrupted, as by ctrl+c, so that it closes its files"

    def create_pending_config(self) -> RunConfig:
        """Return the configuration to display before the first update."""
        lines = [f"{self._script_name} is running, and has made no update yet."]
        config = create_empty_log_config(
            self.trace.config, self._script_name, verdict="", lines=lines, is_running=True
        )
        return replace(config, script_path=self.options.script_path)

    def iterate_configs(self) -> Iterator[RunConfig]:
        """Yield the configuration of the updates so far: periodically, and once more after the exit."""
        try:
            next_report_time = 0.0
            while not self._cancel_event.is_set() and not self._process_messages():
                start_time = time.monotonic()
                if start_time > next_report_time and self.trace.has_unchecked_writes:
                    if result := self.trace.check_writes(is_running=True):
                        yield self._get_display_config(result.finding, is_running=True)
                    # Checking a long trace is slow, so the interval grows with its duration.
                    check_seconds = time.monotonic() - start_time
                    next_report_time = time.monotonic() + max(MIN_REPORT_INTERVAL_SECONDS, 2 * check_seconds)
        finally:
            self._process.stop_script()
        if not self._cancel_event.is_set():
            yield self._get_display_config(self._create_final_finding(), is_running=False)

    def _get_display_config(self, finding: Finding, is_running: bool) -> RunConfig:
        config = finding.config
        if not isinstance(config, UpdateLogConfig):
            config = create_empty_log_config(
                self.trace.config, self._script_name, finding.verdict, finding.lines, is_running
            )
        return replace(config, script_path=self.options.script_path)

    def wait_for_finding(self, timeout: float | None = None) -> Finding:
        """Wait until the script exits or `timeout` seconds pass. Tracing stops once the verdict is final."""
        start_time = time.monotonic()
        try:
            while not self._process_messages():
                is_at_write_limit = self.trace.write_count >= MAX_WRITE_COUNT
                if self._is_tracing and (is_at_write_limit or self.trace.is_verdict_final()):
                    self._is_tracing = False
                    self._process.stop_tracing()
                elapsed_seconds = time.monotonic() - start_time
                if elapsed_seconds > (timeout or self._get_default_timeout()):
                    self._stop_at_timeout(elapsed_seconds)
                    break
        finally:
            self._process.send_interrupt()
        return self._create_final_finding()

    def _get_default_timeout(self) -> float:
        return TOTAL_TIMEOUT_SECONDS if self.trace.write_count else FIRST_WRITE_TIMEOUT_SECONDS

    def _stop_at_timeout(self, elapsed_seconds: float) -> None:
        self._process.stop_script()
        reason = f"after {elapsed_seconds:.0f} s"
        if not self.trace.write_count:
            reason += " with no update"
        if description := self.describe_interruption(reason):
            message = f"{description}; increase --timeout"
            self._failure = self._failure or ScriptFailure(FailureKind.TIMEOUT, message)
        else:  # The script exited before the timeout, and its last messages are still queued.
            self._process_messages()

    def _process_messages(self) -> bool:
        """Add the script's new messages to the trace, and return whether the script has exited."""
        for message in self._process.receive_messages(RECEIVE_TIMEOUT_SECONDS):
            if "exit_code" in message:
                if message["exit_code"] != 0:
                    description = (
                        f"{self._script_name} terminated abnormally, with exit code {message['exit_code']}"
                    )
                    self._failure = ScriptFailure(FailureKind.ERROR, description)
                return True
            self.source_paths += map(Path, message["files"])
            sites = [WriteSite(*site) for site in message["sites"]]
            self.trace.append_records(sites, message["entries"], message["writes"])
            if "failure" in message:
                self._process_final_message(message)
        return False

    def _process_final_message(self, message: TraceMessage) -> None:
        self._final_tables = message["final_tables"]
        if message["failure"] is not None:
            self._failure = create_exception_failure(**message["failure"])
        elif message["has_exceeded_table_limit"]:
            description = f"{self._script_name} creates more tables than watch can trace"
            self._failure = ScriptFailure(FailureKind.ERROR, description)

    def _create_final_finding(self) -> Finding:
        finding = self._check_script()
        failure = self._failure
        lines = finding.lines
        if self.trace.write_count >= MAX_WRITE_COUNT:
            lines = [*lines, f"Only the first {MAX_WRITE_COUNT:,} writes were watched."]
        line_number = finding.line
        if line_number is None and failure and not finding.ok:
            line_number = failure.line_number
        config = finding.config
        if isinstance(config, UpdateLogConfig):
            updates = replace(config.updates, verdict=finding.verdict, verdict_lines=lines)
            config = replace(config, updates=updates)
        return replace(
            finding,
            lines=lines,
            line=line_number,
            config=config,
            file=str(self.options.script_path),
            details=finding.details | {"error": failure.message if failure else None},
        )

    def _check_script(self) -> Finding:
        result = self.trace.check_writes(is_running=False)
        is_hill_world = result is not None and result.is_hill_world
        if not is_hill_world and (table_finding := self._check_final_table()):
            return table_finding
        if result is None:
            return self._report_no_update()
        if self._failure:
            return self._add_failure(result, self._failure)
        return result.finding

    def _add_failure(self, result: TraceResult, failure: ScriptFailure) -> Finding:
        """Report `failure` below the verdict, or as the verdict if the trace was too short to decide."""
        finding = result.finding
        headline, *reasons = finding.lines
        recording = finding.config.recording if finding.config else None
        is_trained = recording is not None and recording.episode_count >= self.trace.config.settings.episodes
        is_conclusive = (
            finding.verdict == "wrong"
            or finding.first_wrong_step is not None
            or not result.is_hill_world
            or is_trained
            or failure.kind is FailureKind.INPUT_REQUESTED
            or (failure.kind is FailureKind.TIMEOUT and not self._is_tracing)
        )
        if is_conclusive:
            lines = [headline, f"The script did not finish: {failure.message}.", *reasons]
            return replace(finding, lines=lines)
        lines = [f"Unrecognised: {failure.message}.", f"Until then: {result.summary}.", *reasons]
        return replace(finding, verdict="unrecognised", lines=lines, cause=failure.message)

    def _check_final_table(self) -> Finding | None:
        """Check the script's only table, if it was trained by whole-array writes or by compiled code."""
        if self._failure or len(self._final_tables) != 1:
            return None
        ((name, table),) = self._final_tables.items()
        if name in self.trace.find_updated_tables():
            return None
        from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
        from hillcar_tui.checking.q_table.checker import check_table
        from hillcar_tui.checking.q_table.training import DIVERGENT_MISTAKE

        try:
            finding = check_table(SubmittedQTable(np.array(table)), self.trace.config)
        except BadInput:  # The array has as many entries as a Q-table of the hill, but another shape.
            return None
        note = f"No single update could be seen, so this is about the final table, {name}."
        if finding.ok or (finding.mistake and finding.mistake != DIVERGENT_MISTAKE):
            return replace(finding, lines=[*finding.lines, note])
        if finding.verdict == "unrecognised":
            advice = f"It may be that {self._script_name} is not the hill. {HILL_ONLY_ADVICE}"
            return replace(finding, lines=[*finding.lines, note, advice])
        # Only a match with a reference table is evidence that the script's world is the hill.
        cause = f"{self._script_name} is not the hill, or else its table is not right"
        lines = [
            f"Unrecognised: {cause}.",
            note,
            f"As a table of the hill, {finding.cause}.",
            HILL_ONLY_ADVICE,
        ]
        return replace(finding, verdict="unrecognised", lines=lines, cause=cause, mistake=None)

    def _report_no_update(self) -> Finding:
        if self._failure:
            cause = self._failure.message
        else:
            target = f" to {' or '.join(self.options.variable_names)}" if self.options.variable_names else ""
            cause = f"{self._script_name} made no update{target}; {NO_UPDATE_ADVICE}"
        return Finding("unreadable", [f"{cause}."], cause=cause)
