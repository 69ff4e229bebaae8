"""The main screen's key set, and the command menu that holds every command without a key."""

import string
import threading

import pytest
from textual.theme import BUILTIN_THEMES
from user import SMALL_SIZE, TIMEOUT_SECONDS, async_test, run_app

from hillcar_tui import start
from hillcar_tui.ui.bindings import get_primary_key, list_documented_bindings
from hillcar_tui.ui.dialogs import Dialog, MenuItem, search_items
from hillcar_tui.ui.main_screen import MainScreen
from hillcar_tui.ui.modes.drive import DriveMode
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.themes import load_theme_preference

pytestmark = pytest.mark.usefixtures("fast_animations")

MAIN_BINDINGS = [*DriveMode.BINDINGS, *MainScreen.BINDINGS]
MAIN_KEYS = [key for binding in MAIN_BINDINGS for key in binding.key.split(",")]


def test_main_screen_bindings_document_30_keys():
    assert len(list_documented_bindings(DriveMode)) + len(list_documented_bindings(MainScreen)) == 30


def test_main_screen_bindings_without_a_tooltip_are_only_arrows_and_digits():
    undocumented_keys = {get_primary_key(binding) for binding in MAIN_BINDINGS if not binding.tooltip}

    assert undocumented_keys == {"right", "up", "down", *"23456789"}


def test_main_screen_bindings_bind_each_key_once():
    assert len(MAIN_KEYS) == len(set(MAIN_KEYS))


@async_test
async def test_unbound_letters_on_the_main_screen_change_nothing():
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("right")
        expected_settings = user.active_run.settings

        await user.press_keys(*(letter for letter in string.ascii_letters if letter not in MAIN_KEYS))

        assert user.active_run.settings == expected_settings
        assert user.active_run.tick == 1


@pytest.mark.parametrize(
    ("method", "expected_views"),
    [("q-learning", ["value", "policy", "q"]), ("value-iteration", ["q", "policy", "value"])],
)
@async_test
async def test_view_key_pressed_three_times_returns_to_the_first_view(method, expected_views):
    views = []
    async with run_app(start("book", method=method), SMALL_SIZE) as user:
        for _ in expected_views:
            await user.press_keys("v")
            views.append(user.app.presenter.active_view)

    assert views == expected_views


def test_search_items_with_a_query_ranks_prefixes_then_names_then_descriptions():
    items = [
        MenuItem("Restart", "the old run is kept", print),
        MenuItem("Previous run", "", print),
        MenuItem("Theme", "", print),
        MenuItem("Run all", "", print),
    ]

    assert search_items(items, " RUN") == [3, 1, 0]


@async_test
async def test_command_menu_with_no_match_ignores_enter():
    async with run_app(size=SMALL_SIZE) as user:
        await user.run_command("zzz")

        assert isinstance(user.app.screen, Dialog)


@async_test
async def test_redo_command_after_an_undo_restores_the_step():
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("right", "right", "u")

        await user.run_command("redo")

        assert user.active_run.tick == 2


@async_test
async def test_speed_command_with_the_next_option_doubles_the_speed():
    async with run_app(size=SMALL_SIZE) as user:
        await user.run_command("speed")

        await user.press_keys("down", "enter")

        assert user.app.presenter.snapshot.speed == 2


@async_test
async def test_escape_key_after_the_play_command_pauses():
    async with run_app(size=SMALL_SIZE) as user:
        await user.send_keys("colon", *"play", "enter")
        await user.wait_until(lambda: user.app.presenter.snapshot.activity == "playing")

        await user.press_keys("escape")

        assert user.app.presenter.snapshot.activity == "paused"
        assert not user.active_run.finished


@pytest.mark.slow
@pytest.mark.parametrize(("text", "expected_time_step"), [("3", 3), ("5", 0), ("x", 0)])
@async_test
async def test_time_step_command_selects_only_a_step_within_the_horizon(text, expected_time_step):
    async with run_app(start("book", method="finite-horizon", steps=5), SMALL_SIZE) as user:
        await user.run_command("time step")

        await user.submit_text(text)

        assert user.app.worker.session.time_step == expected_time_step


@pytest.mark.slow
@pytest.mark.parametrize("colour_depth", ["256", "16"])
@async_test
async def test_theme_menu_omits_ansi_themes_and_saves_the_selection(colour_depth):
    ansi_theme_names = {name for name, theme in BUILTIN_THEMES.items() if theme.ansi}
    async with run_app(size=SMALL_SIZE, terminal_style=TerminalStyle(colour_depth=colour_depth)) as user:
        await user.run_command("theme")
        listed_names = {option.prompt.plain.split()[0] for option in user.app.screen.options}

        await user.select_option("light")

    assert "ansi-light" in ansi_theme_names - listed_names
    assert listed_names.isdisjoint(ansi_theme_names)
    assert load_theme_preference() == "light"


@async_test
async def test_help_dialog_explains_the_symbols():
    async with run_app(size=(120, 80)) as user:
        await user.press_keys("question_mark")

        user.assert_displayed("α  The learning rate", "γ  The discount", "◆  The entry that was just updated")


@async_test
async def test_compare_screen_during_a_compilation_displays_the_waiting_status(monkeypatch):
    compiled_event = threading.Event()

    def run_blocked_sweep(entries, seed_count, on_progress, metric):
        on_progress(0.0, [])
        compiled_event.wait(TIMEOUT_SECONDS)
        return []

    monkeypatch.setattr("hillcar_tui.ui.compare_screen.run_sweep", run_blocked_sweep)
    monkeypatch.setattr("hillcar_tui.ui.compare_screen.is_waiting_for_compiler", lambda: True)
    async with run_app(size=SMALL_SIZE) as user:
        await user.run_command("compare")

        await user.press_keys("enter")
        await user.wait_until(lambda: "running" in user.screen_text)

        user.assert_displayed("waiting for the compiler")
        compiled_event.set()
