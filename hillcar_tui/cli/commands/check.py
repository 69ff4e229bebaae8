"""The command `hillcar check`, for one file or for a directory of submissions."""

import os
from collections import Counter
from typing import Any

from hillcar_tui.checking.check_files import check_file, check_files, list_files
from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.grade_export import write_grades
from hillcar_tui.cli.messages import print_error
from hillcar_tui.cli.output_files import validate_output_options, write_requested_file
from hillcar_tui.cli.printing import TerminalPrinter, print_json, show_progress_bar
from hillcar_tui.cli.run_json import serialize_episode
from hillcar_tui.cli.run_options import create_config
from hillcar_tui.cli.signals import signal_handler
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.formats.filesystem import expand_path, is_same_file
from hillcar_tui.views.primitives.canvas import Canvas

VERDICT_COLOURS = {"right": "good", "wrong": "bad", "unrecognised": "accent", "unreadable": "muted"}
COLUMN_GAP = 2
MIN_CAUSE_WIDTH = 30


def main(options: Options) -> int:
    validate_output_options(options)
    findings = _check_paths(options)
    with signal_handler.protect_output():
        write_requested_file(options, "csv", lambda path: write_grades(path, findings))
    if _is_single_file(options):
        return report_finding(options, findings[0])
    if options.get("json"):
        print_json({"files": list(map(serialize_finding, findings))})
    else:
        _print_verdict_list(TerminalPrinter(options), findings)
    return 0 if all(finding.ok for finding in findings) else 1


def report_finding(options: Options, finding: Finding) -> int:
    """Print `finding` as text or as JSON, and return the exit code."""
    if options.get("json"):
        print_json(serialize_finding(finding))
    if finding.verdict == "unreadable":
        print_error(" ".join(finding.lines))
        return 2
    if not options.get("json"):
        headline, *reasons = finding.lines
        TerminalPrinter(options).print_text([(headline, VERDICT_COLOURS[finding.verdict])], *reasons)
    return 0 if finding.ok else 1


def check_single_file(options: Options) -> Finding:
    """Check the file of `check --app`."""
    if not _is_single_file(options) or "csv" in options:
        raise BadInput("check --app takes one file, and no --csv")
    return check_file(expand_path(options["paths"][0]), create_config(options), "world" in options)


def serialize_finding(finding: Finding) -> dict[str, Any]:
    config = finding.config
    episode = None
    if config is not None and finding.episode is not None:
        episode = serialize_episode(config.world, finding.episode)
    return {
        "file": finding.file,
        "verdict": finding.verdict,
        "ok": finding.ok,
        "mistake": finding.mistake,
        "first_wrong_step": finding.first_wrong_step,
        "line": finding.line,
        "cause": finding.cause,
        "lines": finding.lines,
        "settings": None if config is None else config.used_settings,
        **finding.details,
        "episode": episode,
    }


def _is_single_file(options: Options) -> bool:
    paths = options["paths"]
    return len(paths) == 1 and not os.path.isdir(expand_path(paths[0]))  # noqa: PTH112 (Path.is_dir can raise)


def _check_paths(options: Options) -> list[Finding]:
    config = create_config(options)
    files = list_files(map(expand_path, options["paths"]))
    if "csv" in options:
        files = [file for file in files if not is_same_file(file, expand_path(options["csv"]))]
        if not files and _is_single_file(options):
            raise BadInput(f"--csv would overwrite {options['csv']}, which this command also uses")
    if not files:
        raise BadInput(f"{options['paths'][0]}: there are no files to check")
    findings = []
    with show_progress_bar("Checking") as update_progress:
        for finding in check_files(files, config, "world" in options):
            findings.append(finding)
            update_progress(len(findings) / len(files))
    return findings


def _print_verdict_list(printer: TerminalPrinter, findings: list[Finding]) -> None:
    """Print a line for each file. A file name is never truncated, since its end may identify the student."""
    measure_width = Canvas(0, 0, printer.terminal_style).measure_width
    verdict_x = max(measure_width(finding.file) for finding in findings) + COLUMN_GAP
    cause_x = verdict_x + max(map(len, VERDICT_COLOURS)) + COLUMN_GAP
    canvas = Canvas(max(printer.width, cause_x + MIN_CAUSE_WIDTH), len(findings), printer.terminal_style)
    for y, finding in enumerate(findings):
        canvas.write_text(0, y, finding.file)
        canvas.write_text(verdict_x, y, finding.verdict, VERDICT_COLOURS[finding.verdict])
        canvas.write_text(cause_x, y, finding.mistake or finding.cause or "")
    printer.print_canvases(canvas)

    counts = Counter[str](finding.verdict for finding in findings)
    totals = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICT_COLOURS if counts[verdict])
    file_count = format_count(len(findings), "file")
    printer.print_text("", f"{file_count}: {totals}. Check one file alone to see all its reasons.")
