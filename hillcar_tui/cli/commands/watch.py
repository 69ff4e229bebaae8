"""The command `hillcar watch`, which runs a student's script and checks its updates."""

import sys
from dataclasses import replace

from hillcar_tui.checking.tracing.script_process import WatchOptions
from hillcar_tui.checking.tracing.watch import ScriptWatcher
from hillcar_tui.cli.messages import print_note
from hillcar_tui.cli.run_options import create_config
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.filesystem import expand_path


def start_watcher(options: Options) -> ScriptWatcher:
    script_path = expand_path(options["file"])
    interpreter = str(expand_path(options.get("python", sys.executable)))
    variable_names = tuple(options.get("variable", "").replace(",", " ").split())
    return ScriptWatcher(WatchOptions(script_path, interpreter, variable_names), create_config(options))


def report_interruption(watcher: ScriptWatcher) -> None:
    if description := watcher.describe_interruption():
        print_note(description)


def main(options: Options) -> int:
    if not options.get("timeout", 1) > 0:
        raise BadInput(f"--timeout must be a number of seconds above 0, got {options['timeout']:g}")
    watcher = start_watcher(options)
    try:
        # Imported here, so that the script starts up in parallel with the import.
        from hillcar_tui.cli.commands.check import report_finding

        finding = watcher.wait_for_finding(options.get("timeout"))
    except KeyboardInterrupt:
        watcher.interrupt_script()
        report_interruption(watcher)  # Before `stop` blocks, since hillcar exits within a second of SIGINT.
        watcher.stop_script()
        raise
    if source_line := finding.details.get("source"):  # The app shows it with each update instead.
        headline, *reasons = finding.lines
        finding = replace(finding, lines=[headline, str(source_line), *reasons])
    return report_finding(options, finding)
