"""Opens the app, and saves the run however the app ends.

Most imports are inside functions: Textual reads environment variables as it is imported, and a watched script
starts up in parallel with those imports.
"""

import os
import signal
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING

from hillcar_tui.cli.messages import print_error, print_note
from hillcar_tui.cli.platform import (
    HANG_UP_SIGNAL,
    STDIN_FD,
    STDOUT_FD,
    TERMINATE_SIGNAL,
    is_terminal,
    send_hang_up_signal,
)
from hillcar_tui.cli.process_tuning import tune_input_latency
from hillcar_tui.cli.signals import get_signal_exit_code
from hillcar_tui.cli.usage import Options
from hillcar_tui.common.errors import BadInput, make_unknown_name_error, set_log_callbacks

if TYPE_CHECKING:
    from hillcar_tui.checking.finding import Finding
    from hillcar_tui.checking.tracing.watch import ScriptWatcher
    from hillcar_tui.simulation.simulation import Simulation
    from hillcar_tui.storage.autosave import Autosaver
    from hillcar_tui.ui.app import HillcarApp
    from hillcar_tui.ui.main_screen import MainScreen
    from hillcar_tui.ui.terminal.flow_control import FlowController

TEXTUAL_COLOR_SYSTEMS = {"true": "truecolor", "256": "256", "16": "standard", "none": "standard"}
MIN_KBIT = 8
MAX_KBIT = 10_000_000
BYTES_PER_KILOBIT = 125
QUIT_TIMEOUT_SECONDS = 1.0
"""How long an orderly quit may take after SIGTERM or SIGINT, before it is handled as a hang-up."""
HANG_UP_SAVE_TIMEOUT_SECONDS = 1.2
FINAL_SAVE_TIMEOUT_SECONDS = 60


def main(options: Options) -> int:
    _require_terminal(options)
    from hillcar_tui.cli.terminal_detection import detect_terminal_style

    terminal_style = detect_terminal_style(options)
    _configure_textual(terminal_style.colour_depth)
    watcher = None
    if options.get("command") == "watch":
        from hillcar_tui.cli.commands.watch import start_watcher

        watcher = start_watcher(options)

    from hillcar_tui.cli.output_files import validate_output_options
    from hillcar_tui.session.session import Session
    from hillcar_tui.storage.autosave import Autosaver
    from hillcar_tui.ui.app import HillcarApp
    from hillcar_tui.views.primitives.themes import load_themes

    themes, notices = load_themes()
    theme_name = _select_theme(options, themes, error_messages=notices)
    validate_output_options(options)
    run, finding = _open_initial_run(options, watcher, notices)

    autosaver = Autosaver()
    if options.get("resume"):
        autosaver.mark_saved(run)
    session = Session(run, autosaver.save_if_changed)
    if "method" in options:
        session.explicit_method = run.settings.method
    if options.get("command") is None and options.keys().isdisjoint(("load", "resume")):
        notices += _list_autosave_offers()
    session.notice = " ".join(notices + _list_overwrite_warnings(options))
    app = HillcarApp(session, themes, theme_name, terminal_style, _create_flow_controller(options))
    app.reloader.script_watcher = watcher
    if options.get("command") == "practice":
        _schedule_lesson(app.main_screen, options)
    set_log_callbacks(app.show_notice, app.show_progress)
    if finding:
        app.presenter.show_finding(finding, run)

    shutdown_handler = ShutdownHandler(app, autosaver, options)
    shutdown_handler.install_signal_handlers()
    tune_input_latency()
    app.run()
    shutdown_handler.finish_shutdown()
    return app.return_code or 0


class ShutdownHandler:
    """Saves the run and writes the requested outputs after a quit or a signal."""

    def __init__(self, app: "HillcarApp", autosaver: "Autosaver", options: Options) -> None:
        self._app = app
        self._autosaver = autosaver
        self._options = options
        self._session = app.worker.session
        self._initial_run = self._session.active_run

    def install_signal_handlers(self) -> None:
        signal.signal(HANG_UP_SIGNAL, self._handle_hang_up)
        signal.signal(TERMINATE_SIGNAL, self._handle_termination)
        signal.signal(signal.SIGINT, self._handle_termination)

    def finish_shutdown(self) -> None:
        """Stop any watched script and save the run, after the app has exited."""
        from hillcar_tui.cli.output_files import OUTPUT_OPTION_NAMES

        set_log_callbacks(print_note)
        signal.signal(HANG_UP_SIGNAL, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if watcher := self._app.reloader.script_watcher:
            from hillcar_tui.cli.commands.watch import report_interruption

            watcher.stop_script()
            report_interruption(watcher)
        try:
            self._save_run(self._options, timeout=FINAL_SAVE_TIMEOUT_SECONDS)
        except BadInput as error:
            if not self._options.keys().isdisjoint(OUTPUT_OPTION_NAMES):
                raise
            print_error(str(error))
            return
        run = self._session.active_run
        if run.timeline.end_tick and not run.config.is_read_only:
            with suppress(OSError):
                print("Saved. hillcar --resume comes back to this step.")

    def _handle_hang_up(self, signal_number: int, frame: FrameType | None) -> None:
        """Save and exit immediately, since Textual's own exit would block on the closed connection."""
        signal.signal(HANG_UP_SIGNAL, signal.SIG_IGN)
        save_options = {name: self._options[name] for name in self._options.keys() & {"load", "save"}}
        with suppress(BadInput):
            self._save_run(save_options, timeout=HANG_UP_SAVE_TIMEOUT_SECONDS)
        os._exit(get_signal_exit_code(signal_number))

    def _handle_termination(self, signal_number: int, frame: FrameType | None) -> None:
        """Request an orderly quit, and fall back to a hang-up if the connection is stalled."""
        self._app.request_quit(get_signal_exit_code(signal_number))
        timer = threading.Timer(QUIT_TIMEOUT_SECONDS, send_hang_up_signal)
        timer.daemon = True
        timer.start()

    def _save_run(self, options: Options, timeout: float) -> None:
        from hillcar_tui.cli.output_files import write_run_outputs

        if not self._app.worker.shut_down(timeout):
            raise BadInput(f"the worker timed out after {timeout:g} s, so the last steps could not be saved")
        try:
            self._autosaver.save_if_changed(self._session.active_run)
        finally:
            write_run_outputs(self._remove_unsafe_outputs(options), self._session.active_run)

    def _remove_unsafe_outputs(self, options: Options) -> Options:
        """Remove each output that would replace a file with an empty run, or --load's with another run."""
        from hillcar_tui.cli.output_files import OUTPUT_OPTION_NAMES
        from hillcar_tui.formats.filesystem import expand_path, is_same_file

        run = self._session.active_run
        loaded_path = expand_path(options.get("load", ""))
        safe_options = dict(options)
        for name in options.keys() & OUTPUT_OPTION_NAMES:
            path = expand_path(options[name])
            if not path.exists():
                continue
            if not run.timeline.end_tick:
                run_description = "empty"
            elif run is not self._initial_run and is_same_file(path, loaded_path):
                run_description = "another"
            else:
                continue
            del safe_options[name]
            print_error(f"left {path} as it was: the run on the screen was {run_description}")
        return safe_options


def _require_terminal(options: Options) -> None:
    if options.get("json"):
        raise BadInput("--json needs a command, such as hillcar train --json")
    is_dumb_terminal = os.environ.get("TERM", "dumb") in ("dumb", "unknown", "")
    if is_dumb_terminal or not is_terminal(STDIN_FD) or not is_terminal(STDOUT_FD):
        raise BadInput(
            "the app needs a terminal: connect with ssh -t, or run hillcar train, which needs none"
        )
    if not MIN_KBIT <= options.get("kbit", MIN_KBIT) <= MAX_KBIT:
        raise BadInput(f"--kbit must be from {MIN_KBIT} to {MAX_KBIT:,}, got {options['kbit']:g}")


def _configure_textual(colour_depth: str) -> None:
    """Set the environment variables that Textual reads as it is imported."""
    # With COLUMNS or LINES exported, Textual ignores the window's size.
    for name in ("COLUMNS", "LINES", "NO_COLOR"):
        os.environ.pop(name, None)
    os.environ["TEXTUAL_COLOR_SYSTEM"] = TEXTUAL_COLOR_SYSTEMS[colour_depth]
    os.environ["TEXTUAL_FPS"] = "240"
    # With Kitty's keyboard protocol, keypad keys have their own codes, and ctrl+c depends on the layout.
    os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    if colour_depth == "none":
        os.environ["NO_COLOR"] = "1"


def _select_theme(options: Options, theme_names: Collection[str], error_messages: list[str]) -> str:
    """Return the theme to use, and store --theme as the preference. An invalid file gives the default."""
    from textual.theme import BUILTIN_THEMES

    from hillcar_tui.views.primitives.themes import (
        DEFAULT_THEME_NAME,
        load_theme_preference,
        save_theme_preference,
    )

    theme_name = options.get("theme") or load_theme_preference()
    known_names = [*theme_names, *BUILTIN_THEMES]
    if theme_name in known_names:
        if "theme" in options:
            save_theme_preference(theme_name)
        return theme_name
    has_invalid_file = any(f"{theme_name}.toml" in message for message in error_messages)
    if "theme" in options and not has_invalid_file:
        raise make_unknown_name_error("theme", theme_name, known_names)
    return DEFAULT_THEME_NAME


def _open_initial_run(
    options: Options, watcher: "ScriptWatcher | None", notices: list[str]
) -> tuple["Simulation", "Finding | None"]:
    """Return the run to show, and the finding of `check --app`. Append any note to `notices`."""
    from hillcar_tui.cli.run_options import open_run
    from hillcar_tui.session.run_options import get_app_defaults
    from hillcar_tui.simulation.simulation import Simulation

    if options.get("command") == "check":
        from hillcar_tui.checking.check_files import create_reference_run
        from hillcar_tui.cli.commands.check import check_single_file

        finding = check_single_file(options)
        return create_reference_run(finding), finding
    if options.get("command") == "practice":
        return Simulation(), None
    if watcher:
        return Simulation(watcher.create_pending_config()), None
    defaults = get_app_defaults(options["world"]) if "world" in options else {}
    return open_run(options, on_note=notices.append, **defaults), None


def _list_autosave_offers() -> list[str]:
    from hillcar_tui.storage.autosave_summaries import iterate_autosave_entries, select_offered_autosave

    summary = select_offered_autosave(iterate_autosave_entries())
    if summary is None:
        return []
    return [f"o reopens your {summary.world_name} run: {summary.progress_text}"]


def _list_overwrite_warnings(options: Options) -> list[str]:
    from hillcar_tui.formats.filesystem import expand_path

    if "save" not in options or "load" in options or not expand_path(options["save"]).is_file():
        return []
    return [f"Quitting replaces {options['save']}, and keeps a copy of it. --load would go on with that run."]


def _create_flow_controller(options: Options) -> "FlowController":
    from hillcar_tui.ui.terminal.flow_control import MULTIPLEXED_BYTES_PER_SECOND, FlowController

    if "kbit" in options:
        return FlowController(options["kbit"] * BYTES_PER_KILOBIT)
    # tmux and screen answer cursor queries themselves, so the replies do not measure the SSH connection.
    is_multiplexed = "TMUX" in os.environ or "STY" in os.environ
    if is_multiplexed and "SSH_CONNECTION" in os.environ:
        return FlowController(MULTIPLEXED_BYTES_PER_SECOND)
    return FlowController(None)


def _schedule_lesson(screen: "MainScreen", options: Options) -> None:
    """Make the app start at the lesson or at the lesson menu. Raise BadInput for an invalid lesson."""
    from hillcar_tui.cli.commands.worksheet import get_lesson_version, validate_solutions
    from hillcar_tui.practice.lesson_loader import BUILTIN_LESSON_NAMES, read_lesson

    version = get_lesson_version(options)
    if "lesson" not in options:
        screen.startup_action = partial(screen.menus.show_lesson_menu, version)
        return
    lesson = read_lesson(options["lesson"], version)
    if lesson.name not in BUILTIN_LESSON_NAMES:
        validate_solutions(lesson)
    screen.startup_action = partial(screen.practice_mode.start_lesson, lesson)
