"""The searchable menu that `:` opens. It lists every command that has no key."""

from collections.abc import Callable
from functools import partial

from textual.theme import BUILTIN_THEMES

from hillcar_tui.common.formatting import format_number
from hillcar_tui.session.session import SPEED_FACTORS, Session
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.dialogs import MenuItem, prompt_for_job, show_menu, show_search_menu
from hillcar_tui.ui.export_menu import list_export_items
from hillcar_tui.ui.menus import MenuController


def show_command_menu(context: AppContext, menus: MenuController, screen_items: list[MenuItem]) -> None:
    """Open the menu. `screen_items` are the commands that the main screen implements."""
    items = [
        *_list_run_items(context, menus),
        MenuItem("Compare…", "Compare settings over many seeds", menus.show_compare_menu),
        MenuItem("Theme…", "Change the colours", partial(_show_theme_menu, context)),
        MenuItem("Settings…", "Edit α, γ or any other setting (s)", menus.show_settings_menu),
        MenuItem("World…", "Pick a world, or open your own (w)", menus.show_world_menu),
        MenuItem("Method…", "Pick a way to learn or plan (m)", menus.show_method_menu),
        MenuItem("Lessons…", "Pick a lesson, or the tour (L)", menus.show_lesson_menu),
        *menus.list_import_items(),
        *list_export_items(context),
        *screen_items,
    ]
    show_search_menu(context, "Commands", items)


def _list_run_items(context: AppContext, menus: MenuController) -> list[MenuItem]:
    def bind_job(command: Callable[..., object], *arguments: object) -> Callable[[], None]:
        return partial(context.worker.submit_job, command, *arguments)

    run_snapshot = context.run_snapshot
    items = []
    for name, script in run_snapshot.world.demo_scripts.items():
        play_script = bind_job(Session.play_action_script, script)
        items.append(MenuItem("Scripted drive", name, play_script))
    if run_snapshot.config.is_interactive:
        items.append(MenuItem("Take an action…", "Pick an action from a list", menus.show_action_menu))
    if run_snapshot.method.has_time_indexed_tables:
        title = f"The time step to show, from 0 to {run_snapshot.settings.steps - 1}"
        prompt = partial(prompt_for_job, context, title, "", Session.select_time_step)
        items.append(MenuItem("Time step…", "Show another step of the plan", prompt))
    return [
        *items,
        MenuItem("Restart", "Start again from nothing; the old run is kept", bind_job(Session.reset_run)),
        MenuItem("Previous run", "Go back to the run before this", bind_job(Session.restore_previous_run)),
        MenuItem("Redo", "Redo a step that you undid", bind_job(Session.redo_tick)),
        MenuItem("Play", "Play one step after another, until esc", bind_job(Session.toggle_playback)),
        MenuItem("Speed…", "Play and train faster or slower", partial(_show_speed_menu, context)),
    ]


def _format_speed(speed: float) -> str:
    return f"{format_number(speed, 3)}×"


def _show_speed_menu(context: AppContext) -> None:
    items = [
        MenuItem(_format_speed(speed), "", partial(context.worker.submit_job, Session.set_speed, speed))
        for speed in SPEED_FACTORS
    ]
    show_menu(context, "Speed", items, current_name=_format_speed(context.presenter.snapshot.speed))


def _show_theme_menu(context: AppContext) -> None:
    """List every theme except Textual's ANSI themes, whose colours the terminal defines."""
    app = context.app
    ansi_theme_names = {name for name, theme in BUILTIN_THEMES.items() if theme.ansi}
    items = [
        MenuItem(name, "dark" if theme.dark else "light", partial(setattr, app, "theme", name))
        for name, theme in app.available_themes.items()
        if name not in ansi_theme_names
    ]
    items.sort(key=lambda item: (item.name in BUILTIN_THEMES, item.name))
    show_menu(context, "Theme", items, current_name=app.theme)
