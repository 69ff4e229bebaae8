"""The menus that keys and commands open. Most items submit a job to the session worker."""

from collections.abc import Callable
from functools import partial

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.methods import METHODS
from hillcar_tui.loaders.world_catalog import WORLD_GROUPS
from hillcar_tui.practice.lesson import Lesson
from hillcar_tui.practice.lesson_loader import list_lesson_summaries, read_lesson
from hillcar_tui.session import file_commands
from hillcar_tui.session.run_options import get_setting_choices, suggest_sweeps
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.analysis.cell_history import describe_transitions
from hillcar_tui.storage.autosave_summaries import iterate_autosave_entries, select_offered_autosave
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.compare_screen import DEFAULT_SEED_COUNT, SWEEP_PROMPT, CompareScreen
from hillcar_tui.ui.dialogs import (
    MenuItem,
    create_heading,
    prompt_for_job,
    prompt_for_text,
    show_menu,
)
from hillcar_tui.ui.export_menu import list_export_items


class MenuController:
    def __init__(self, context: AppContext, start_lesson: Callable[[Lesson], None]) -> None:
        self._context = context
        self._start_lesson = start_lesson

    def show_world_menu(self) -> None:
        items = []
        for group_name, descriptions in WORLD_GROUPS.items():
            items.append(create_heading(group_name))
            for name, description in descriptions.items():
                items.append(MenuItem(name, description, self._bind_job(file_commands.change_world, name)))
        prompt_for_world = self._bind_prompt("A world's file, or gym:ID", "", file_commands.change_world)
        items.append(create_heading("Your own"))
        items.append(MenuItem("other…", "a .toml, .csv, .npz, .mat or .py file, or gym:ID", prompt_for_world))
        show_menu(self._context, "World", items, current_name=self._context.run_snapshot.world.name)

    def show_lesson_menu(self, variant_number: int = 0) -> None:
        open_variant = partial(self.open_lesson, variant_number=variant_number)
        items = [
            MenuItem(name, summary, partial(open_variant, name))
            for name, summary in list_lesson_summaries(variant_number)
        ]
        prompt_for_lesson = partial(prompt_for_text, self._context, "A lesson's TOML file", "", open_variant)
        items.append(MenuItem("other…", "       a file from your instructor", prompt_for_lesson))
        show_menu(self._context, "Lessons", items)

    def open_lesson(self, name: str, variant_number: int = 0) -> None:
        try:
            self._start_lesson(read_lesson(name, variant_number))
        except BadInput as error:
            self._context.worker.submit_job(Session.set_notice, str(error))

    def show_action_menu(self) -> None:
        run_snapshot = self._context.run_snapshot
        world = run_snapshot.world
        if run_snapshot.progress.is_episode_over:
            cell = world.start_cell
        else:
            cell = int(run_snapshot.trajectory.cells[-1])
        items = []
        for action, description in describe_transitions(run_snapshot, cell).items():
            action_name = world.actions[action]
            items.append(MenuItem(action_name, description, self._bind_job(Session.take_action, action_name)))
        show_menu(self._context, f"Act in {world.cell_name(cell)}", items)

    def show_method_menu(self) -> None:
        items = [
            MenuItem(name, description, self._bind_job(Session.change_setting, "method", name))
            for name, (_, description) in METHODS.items()
        ]
        prompt_for_rule = self._bind_prompt(
            "A Python file that defines update(...)", "rule.py", file_commands.load_rule
        )
        items.append(MenuItem("your own…", "an update rule in a Python file", prompt_for_rule))
        show_menu(self._context, "Method", items, current_name=self._context.run_snapshot.settings.method)

    def show_settings_menu(self) -> None:
        config = self._context.run_snapshot.config
        items = []
        for name, value in config.used_settings.items():
            description = f"{_format_setting_value(value):<11} {config.setting_definitions[name].help}"
            items.append(MenuItem(name, description, partial(self._edit_setting, name)))
        show_menu(self._context, "Settings: α, γ and exploration change live; others start a new run", items)

    def _edit_setting(self, name: str) -> None:
        run_snapshot = self._context.run_snapshot
        setting = run_snapshot.config.setting_definitions[name]
        title = f"{name}: {setting.help}"
        value_text = _format_setting_value(run_snapshot.settings[name])
        if name == "world":
            self.show_world_menu()
        elif name == "method":
            self.show_method_menu()
        elif choices := get_setting_choices(name, run_snapshot.config):
            items = [
                MenuItem(choice, "", self._bind_job(Session.change_setting, name, choice))
                for choice in choices
            ]
            if name == "policy":
                items.insert(0, self._create_policy_file_item())
            show_menu(self._context, title, items, current_name=value_text.lower())
        else:
            prompt_for_job(
                self._context, f"{title} ({setting.parse})", value_text, Session.change_setting, name
            )

    def _create_policy_file_item(self) -> MenuItem:
        return MenuItem(
            name="from a file…",
            description="or press : on the main screen, and pick Set a policy",
            callback=self._bind_prompt(
                "A table with the columns state and action", "", file_commands.load_policy
            ),
        )

    def show_compare_menu(self) -> None:
        config = self._context.run_snapshot.config
        suggestions = suggest_sweeps(config)

        def open_compare_screen(sweep_text: str) -> None:
            self._context.app.push_screen(CompareScreen(self._context, config, sweep_text))

        items = [
            MenuItem(sweep_text, "", partial(open_compare_screen, sweep_text)) for sweep_text in suggestions
        ]
        default_text = suggestions[0] if suggestions else ""
        prompt_for_sweep = partial(
            prompt_for_text, self._context, SWEEP_PROMPT, default_text, open_compare_screen
        )
        items.append(MenuItem("other…", "", prompt_for_sweep))
        show_menu(self._context, f"Compare, over {DEFAULT_SEED_COUNT} seeds", items)

    def show_file_menu(self) -> None:
        """Open the menu with the run that a new launch offers highlighted."""
        items = self.list_import_items()
        entries = list(iterate_autosave_entries())
        offered_summary = select_offered_autosave(entries)
        offered_index = None
        if entries:
            items.append(create_heading("Saved runs"))
        for entry in entries:
            if entry is offered_summary:
                offered_index = len(items)
            # An unreadable entry stays selectable, because loading it reports the cause.
            load_run = self._bind_job(file_commands.load_run, entry.path)
            items.append(MenuItem(f"{entry.save_time:%d %b %H:%M}", entry.description, load_run))
        show_menu(self._context, "Open", items, initial_index=offered_index)

    def _check_file(self, session: Session, file_name: str) -> None:
        finding = file_commands.check_submission(session, file_name)
        self._context.presenter.show_finding(finding, session.active_run)

    def list_import_items(self) -> list[MenuItem]:
        recording_prompt = "A table of transitions, or the example water-park or four-episodes"
        return [
            MenuItem(
                name="Load a run…",
                description="A run that was saved as a .npz file",
                callback=self._bind_prompt("The run to load", "run.npz", file_commands.load_run),
            ),
            MenuItem(
                name="Check my work…",
                description="Compare your trajectory or Q-table with ours",
                callback=self._bind_prompt("The file to check", "", self._check_file),
            ),
            MenuItem(
                name="Replay transitions…",
                description="Learn from recorded moves, one for each key press",
                callback=self._bind_prompt(recording_prompt, "four-episodes", file_commands.play_recording),
            ),
        ]

    def show_export_menu(self) -> None:
        show_menu(self._context, "Save or export", list_export_items(self._context))

    def _bind_job(self, command: Callable[..., object], *arguments: object) -> Callable[[], None]:
        """Return a callback that submits `command(session, *arguments)`."""
        return partial(self._context.worker.submit_job, command, *arguments)

    def _bind_prompt(
        self, title: str, default: str, command: Callable[[Session, str], object]
    ) -> Callable[[], None]:
        """Return a callback that prompts for text and submits `command(session, text)`."""
        return partial(prompt_for_job, self._context, title, default, command)


def _format_setting_value(value: object) -> str:
    return "auto" if value is None else str(value)
