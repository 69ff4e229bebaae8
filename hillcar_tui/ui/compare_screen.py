"""The compare screen, which runs a parameter sweep and displays each result as it finishes."""

import threading
from functools import partial

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.metrics import get_next_metric_name
from hillcar_tui.core.settings import NumberParser
from hillcar_tui.jit.dispatch import is_waiting_for_compiler
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.sweep import (
    MAX_RUNS,
    create_sweep_entry,
    expand_combinations,
    parse_vary_arguments,
    run_sweep,
)
from hillcar_tui.simulation.sweep_results import SweepResult
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.bindings import create_binding_button, list_documented_bindings
from hillcar_tui.ui.dialogs import prompt_for_output_path, prompt_for_text
from hillcar_tui.ui.pane import Pane
from hillcar_tui.views.panes.control_bar import draw_controls
from hillcar_tui.views.panes.sweep import draw_sweep_page
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.view_model import ViewModel

DEFAULT_SEED_COUNT = 50
SWEEP_PROMPT = "Settings to vary, as in alpha=0.1,0.3 gamma=0.9,0.99 seeds=50"
MAX_QUOTED_LENGTH = 40


class CompareScreen(ModalScreen[None]):
    title = "Compare (in the : menu)"
    BINDINGS = [
        Binding(
            "v",
            "toggle_curves",
            "curves",
            tooltip="Switch between the curves while learning and the greedy curves",
        ),
        Binding(
            "C", "cycle_metric", "measure", tooltip="Compare again by the return, the steps or the error"
        ),
        Binding("down", "move_selection(1)", "row", key_display="↑ ↓", tooltip="Pick a row"),
        Binding("up", "move_selection(-1)"),
        Binding(
            "enter", "open_result", "open", tooltip="Open that row as a run, with seed 0; the old run is kept"
        ),
        Binding("c", "edit_sweep", "change", tooltip="Change the settings that are compared"),
        Binding(
            "E",
            "export_results",
            "export",
            tooltip="Export the rows (.csv) or the curves (.png, .pdf or .svg)",
        ),
        Binding(
            "escape",
            "cancel_or_close",
            "back",
            tooltip="Stop and keep the finished rows; a second esc goes back",
        ),
        Binding("q", "app.quit", "quit", tooltip="Quit"),
    ]

    def __init__(
        self, context: AppContext, base_config: RunConfig, sweep_text: str, metric_name: str | None = None
    ) -> None:
        """`sweep_text` is a list of NAME=VALUES arguments, as in SWEEP_PROMPT."""
        super().__init__()
        self.context = context
        self.is_sweep_running = True
        self._base_config = base_config
        self._sweep_text = sweep_text
        self._metric_name = metric_name
        self._results: list[SweepResult] = []
        self._status_text = "starting"
        self._cancel_event = threading.Event()
        self._is_greedy_curve_shown = False
        self._selected_index = 0

    def compose(self) -> ComposeResult:
        yield Pane(self._draw_screen, self.context.presenter.build_view_model)

    def on_mount(self) -> None:
        self.context.worker.submit_job(Session.pause_animation)
        self._run_sweep()

    def on_unmount(self) -> None:
        self._cancel_event.set()

    @work(thread=True, group="sweep")
    def _run_sweep(self) -> None:
        try:
            values_by_name, seed_count = _parse_sweep_text(self._sweep_text)
            entries = [
                create_sweep_entry(overrides, self._base_config.derive_config(overrides))
                for overrides in expand_combinations(values_by_name)
            ]
            self._results = run_sweep(
                entries, seed_count, on_progress=self._report_progress, metric=self._metric_name
            )
            status_text = f"{seed_count:,} seeds each"
            if len(self._results) < len(entries):
                status_text = f"stopped after {len(self._results)} of {len(entries)} rows, {status_text}"
            self._status_text = status_text
        except BadInput as error:
            self._status_text = str(error)
        self.is_sweep_running = False
        self.context.request_repaint()

    def _report_progress(self, fraction: float, results: list[SweepResult]) -> bool:
        """Display the partial `results`, and return whether the sweep is cancelled."""
        self._results = results
        self._status_text = f"running {fraction:.0%}"
        if is_waiting_for_compiler():
            self._status_text += ", waiting for the compiler (the first time only)"
        self.context.request_repaint()
        return self._cancel_event.is_set()

    def _draw_screen(self, view_model: ViewModel, width: int, height: int) -> Canvas:
        terminal_style = view_model.terminal_style
        canvas = Canvas(width, height, terminal_style)

        header = Canvas(width, 1, terminal_style, "surface")
        description = f"{self._base_config.world.name}  {self._sweep_text}"
        header.write_spans(1, 0, [("hillcar ", "primary!"), (" compare ", "accent!"), (description, "text")])
        canvas.paste_canvas(0, 0, header)

        status_text = self.context.presenter.snapshot.notice or self._status_text
        status_role = "accent" if self.is_sweep_running or not self._results else "muted"
        canvas.write_text(1, 1, status_text, status_role)

        page = draw_sweep_page(
            self._results,
            self._is_greedy_curve_shown,
            self._selected_index,
            view_model.is_large_layout,
            width,
            height - 3,  # The header, the status and the control bar use one row each.
            terminal_style,
        )
        canvas.paste_canvas(0, 2, page)

        buttons = [create_binding_button(binding) for binding in list_documented_bindings(CompareScreen)]
        canvas.paste_canvas(0, height - 1, draw_controls(buttons, width, terminal_style, "surface"))
        return canvas

    def _restart_sweep(self, sweep_text: str, metric_name: str | None) -> None:
        self.app.switch_screen(CompareScreen(self.context, self._base_config, sweep_text, metric_name))

    def action_toggle_curves(self) -> None:
        self._is_greedy_curve_shown = not self._is_greedy_curve_shown
        self.context.request_repaint()

    def action_cycle_metric(self) -> None:
        if not self.is_active:
            return
        metric_name = self._metric_name or "return"
        if self._results:
            metric_name = self._results[0].metric
        self._restart_sweep(self._sweep_text, get_next_metric_name(metric_name))

    def action_move_selection(self, direction: int) -> None:
        last_index = len(self._results) - 1
        self._selected_index = max(min(self._selected_index + direction, last_index), 0)
        self.context.request_repaint()

    def action_open_result(self) -> None:
        if self._results and self.is_active:
            result = self._results[min(self._selected_index, len(self._results) - 1)]
            seed = 0
            self.context.worker.submit_job(Session.train_new_run, result.config, seed)
            self.dismiss()

    def action_edit_sweep(self) -> None:
        restart_sweep = partial(self._restart_sweep, metric_name=self._metric_name)
        prompt_for_text(self.context, SWEEP_PROMPT, self._sweep_text, restart_sweep)

    def action_export_results(self) -> None:
        from hillcar_tui.session.file_commands import export_sweep  # Deferred to keep startup fast.

        prompt_for_output_path(self.context, "sweep.png", partial(export_sweep, self._results))

    def action_cancel_or_close(self) -> None:
        if self.is_sweep_running and not self._cancel_event.is_set():
            self._cancel_event.set()
        elif self.is_active:
            self.dismiss()


def _parse_sweep_text(sweep_text: str) -> tuple[dict[str, list[str]], int]:
    """Return the values of each varied setting, and the seed count."""
    vary_arguments = []
    seed_count_text = None
    for argument in sweep_text.replace(", ", ",").split():
        if argument.lower().startswith("seeds="):
            _, _, seed_count_text = argument.partition("=")
        else:
            vary_arguments.append(argument)
    seed_count = DEFAULT_SEED_COUNT if seed_count_text is None else _parse_seed_count(seed_count_text)
    values_by_name = parse_vary_arguments(vary_arguments)
    if "world" in values_by_name:
        raise BadInput("world cannot be varied here: select it with w, or use hillcar sweep")
    return values_by_name, seed_count


def _parse_seed_count(text: str) -> int:
    parser = NumberParser(1, MAX_RUNS, is_integer=True)
    try:
        return int(parser(text))
    except ValueError:
        raise BadInput(f"seeds must be {parser}, not {text[:MAX_QUOTED_LENGTH]!r}") from None
